//! Shows that the number by which single copies are chosen follows the rolled loop's trip count.

use oxacc_ir::IntCondition::{Eq, GeS, GeU, GtS, GtU, LeS, LeU, LtS, LtU, Ne};
use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Conversion, Function, IntOp, Op, Terminator, Value};

use super::Unrolled;
use super::guess::Rolled;
use crate::analysis::Linear;

/// The trip count less the selector, modulo the number of copies, if that is a constant whenever the loop ends.
pub fn lag(function: &Function, cfg: &Cfg, unrolled: &Unrolled, rolled: &Rolled) -> Option<u64> {
    let sum = |value| Linear::of(function, value, &|_| false);
    let (size, direction) = (rolled.step.unsigned_abs(), rolled.step.signum() as u64);
    let (shift, odd) = (size.trailing_zeros(), size.checked_shr(size.trailing_zeros())?);
    // The loop makes `distance / size + first_trips` trips.
    let (short_by, first_trips) = match rolled.condition {
        Ne => (0, 1),
        LeS | LeU if rolled.step > 0 => (0, 2),
        GeS | GeU if rolled.step < 0 => (0, 2),
        LtS | LtU if rolled.step > 0 => (1, 2),
        GtS | GtU if rolled.step < 0 => (1, 2),
        Eq | LeS | LeU | GeS | GeU | LtS | LtU | GtS | GtU => return None,
    };
    // With such a step, a loop that wraps past its bound never ends.
    if rolled.condition != Ne && !(odd == 1 && is_guarded(function, cfg, unrolled, rolled)) {
        return None;
    }

    let count = match function.inst(unrolled.count) {
        Some((Op::Convert(Conversion::Truncate | Conversion::ZeroExtend), &[count])) => sum(count),
        _ => sum(unrolled.count),
    };
    let (mut excess, factor, constant) = match count.terms.first_key_value() {
        _ if shift == 0 => (count, 1, 0),
        Some((&term, &factor)) if count.terms.len() == 1 => match function.inst(term)? {
            (Op::Int(IntOp::ShrU), &[of, by]) if function.as_const(by) == Some(shift.into()) => {
                (sum(of), factor, count.constant)
            }
            _ => return None,
        },
        _ => return None,
    };
    // What is shifted must be the distance, give or take whole steps.
    (excess.ty == rolled.start.ty && shift + unrolled.copies.ilog2() <= excess.ty.bits()).then_some(())?;
    excess.add(function, rolled.bound, direction.wrapping_neg(), &|_| false);
    rolled
        .start
        .terms
        .iter()
        .for_each(|(&term, &by)| excess.add(function, term, by.wrapping_mul(direction), &|_| false));
    excess.constant =
        excess.constant.wrapping_add(rolled.start.constant.wrapping_mul(direction)).wrapping_add(short_by);
    let extra_trips = excess.as_constant().filter(|excess| excess % size as i64 == 0)? / size as i64;
    (factor.wrapping_mul(odd) % unrolled.copies == 1)
        .then(|| (first_trips as u64).wrapping_sub(extra_trips as u64).wrapping_sub(constant) % unrolled.copies)
}

/// Whether the only way to the loop is through its own test, one step before the start.
fn is_guarded(function: &Function, cfg: &Cfg, unrolled: &Unrolled, rolled: &Rolled) -> bool {
    let &[edge] = cfg.incoming(unrolled.chooser) else { return false };
    let Terminator::Branch { condition, .. } = function.blocks[edge.from].terminator else { return false };
    let Some((Op::IntCompare(condition), &[a, b])) = function.inst(condition) else { return false };
    let condition = if edge.index == 0 { condition } else { condition.negated() };
    let is_before_start = |value: Value| {
        let sum = Linear::of(function, value, &|_| false);
        rolled.start == Linear { constant: sum.ty.truncate(sum.constant.wrapping_add(rolled.step as u64)), ..sum }
    };
    (condition == rolled.condition && b == rolled.bound && is_before_start(a))
        || (condition.swapped() == rolled.condition && a == rolled.bound && is_before_start(b))
}
