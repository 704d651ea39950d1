//! Divides by a loop's invariant with a multiplication. `collapse` takes a quotient and a remainder of each index, and
//! a GPU has no instruction for either.
//!
//! **Safe always.** With `m = (2^w - 1) / d`, computed before the loop, the high half of `n * m` is the quotient or one
//! less, for any `w`-bit `n` and `d`, and the remainder tells which. A signed division divides the magnitudes. Division
//! by zero keeps its result of all ones.

use oxacc_ir::analysis::{Cfg, Dominators, Loops};
use oxacc_ir::{Block, Builder, Function, IntCondition, IntOp, IntUnaryOp, Op, Type, Value};
use rustc_hash::FxHashMap;

use crate::Outcome;
use crate::edit::replace_each;

/// What is computed from a divisor ahead of the loop.
#[derive(Clone, Copy)]
struct Divisor {
    magnitude: Value,
    reciprocal: Value,
    /// All ones if the divisor is zero, and otherwise zero.
    if_zero: Value,
}

pub(super) fn run(function: &mut Function) -> Outcome {
    let cfg = Cfg::new(function);
    let (dominators, homes) = (Dominators::new(&cfg), cfg.homes(function));
    let loops = Loops::new(&cfg, &dominators);
    let (mut outcome, mut prepared, mut divisions) = (Outcome::default(), FxHashMap::default(), FxHashMap::default());
    for &block in cfg.order().iter().filter(|&&block| loops.innermost(block).is_some()) {
        for inst in function.blocks[block].insts.clone() {
            let Some((Op::Int(op @ (IntOp::DivS | IntOp::DivU | IntOp::RemS | IntOp::RemU)), &[_, divisor])) =
                function.inst(inst)
            else {
                continue;
            };
            // The assembler does as well with a constant.
            let Some(home) = homes[divisor].expand().filter(|_| matches!(function.ty(inst), Type::I32 | Type::I64))
            else {
                continue;
            };
            let outermost = loops.around(block).take_while(|&id| !loops.contains(id, home)).last();
            let before = outermost.and_then(|id| dominators.parent(loops[id].header));
            let Some(before) = outcome.count(before.ok_or("a divisor changes within its loop")) else { continue };
            // The way into one loop may be the last block of another.
            let is_in_other_loop =
                |&block: &Block, inner: Block| loops.innermost(block).is_some_and(|id| !loops.contains(id, inner));
            let mut candidates =
                std::iter::successors(Some(before), |&at| dominators.parent(at).filter(|_| at != home));
            let before = candidates.find(|at| !is_in_other_loop(at, block)).unwrap_or(before);
            let signed = matches!(op, IntOp::DivS | IntOp::RemS);
            let prepare = || Divisor::prepare(&mut Builder::new(function, before), divisor, signed);
            divisions.insert(inst, *prepared.entry((before, divisor, signed)).or_insert_with(prepare));
        }
    }
    replace_each(function, |b, inst, op, operands| Some(divisions.get(&inst)?.divide(b, op, operands[0], operands[1])));
    outcome
}

impl Divisor {
    fn prepare(b: &mut Builder, divisor: Value, signed: bool) -> Self {
        let (ty, magnitude) = (b.ty(divisor), magnitude(b, divisor, signed));
        let (ones, is_zero) = (b.constant(ty, u64::MAX), b.compare_const(IntCondition::Eq, divisor, 0));
        Self { magnitude, reciprocal: b.int(IntOp::DivU, ones, magnitude), if_zero: b.resize(ty, true, is_zero) }
    }

    fn divide(self, b: &mut Builder, op: Op, dividend: Value, divisor: Value) -> Value {
        let signed = matches!(op, Op::Int(IntOp::DivS | IntOp::RemS));
        let whole = magnitude(b, dividend, signed);
        let estimate = b.int(IntOp::MulHighU, whole, self.reciprocal);
        let taken = b.int(IntOp::Mul, estimate, self.magnitude);
        let left = b.int(IntOp::Sub, whole, taken);
        let is_short = b.compare(IntCondition::GeU, left, self.magnitude);
        if matches!(op, Op::Int(IntOp::RemS | IntOp::RemU)) {
            let less = b.int(IntOp::Sub, left, self.magnitude);
            let remainder = b.select(is_short, less, left);
            return if signed { with_sign_of(b, remainder, dividend) } else { remainder };
        }
        let more = b.int_const(IntOp::Add, estimate, 1);
        let mut quotient = b.select(is_short, more, estimate);
        if signed {
            let sign = b.int(IntOp::Xor, dividend, divisor);
            quotient = with_sign_of(b, quotient, sign);
        }
        b.int(IntOp::Or, quotient, self.if_zero)
    }
}

fn magnitude(b: &mut Builder, value: Value, signed: bool) -> Value {
    if signed { b.inst(Op::IntUnary(IntUnaryOp::Abs), b.ty(value), &[value]) } else { value }
}

fn with_sign_of(b: &mut Builder, magnitude: Value, sign: Value) -> Value {
    let (zero, is_negative) = (b.constant(b.ty(sign), 0), b.compare_const(IntCondition::LtS, sign, 0));
    let negated = b.int(IntOp::Sub, zero, magnitude);
    b.select(is_negative, negated, magnitude)
}
