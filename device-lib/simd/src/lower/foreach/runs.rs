//! Cuts the elements into runs, within which quotients are constant and remainders and extensions are progressions.

use oxacc_ir::IntOp::{Add, And, DivS, DivU, MinU, Mul, RemS, RemU, Shl, ShrS, ShrU, Sub};
use oxacc_ir::{Builder, Conversion, Function, IntCondition, Op, Type, Value};
use rustc_hash::FxHashMap;

use super::plan::Plan;

/// Dividing by less would make runs too short to pay.
pub const LEAST_DIVISOR: u64 = 10;

/// `start + stride * place`, for each place in a run.
#[derive(Clone, Copy, Debug)]
pub struct Progression {
    pub start: Value,
    pub stride: i64,
}

/// What is known within one run.
pub struct Run {
    /// Its number of elements, as an `I64`: at least 1. Everything holds of a single element.
    pub length: Value,
    known: FxHashMap<Value, Progression>,
    /// The instructions that are to be replaced by their progressions.
    pub replaced: Vec<(Value, Progression)>,
    /// The 64-bit invariants that multiply an index. They are usually the strides of Fortran arrays, and 1.
    pub unit_factors: Vec<Value>,
    /// Whether it ends where a quotient by something other than a constant changes, and the invariants that it so divides by.
    pub cuts_at_quotients: bool,
    pub divisors: Vec<Value>,
}

impl Run {
    /// Builds the start of a run of at most `limit` elements, where the plan's variables have the values `starts`.
    pub fn new(
        builder: &mut Builder<'_>,
        original: &Function,
        plan: &Plan<'_>,
        starts: &[Value],
        limit: Value,
        cuts_at_quotients: bool,
    ) -> Self {
        let mut run = Self {
            length: limit,
            known: FxHashMap::default(),
            replaced: Vec::new(),
            unit_factors: Vec::new(),
            divisors: Vec::new(),
            cuts_at_quotients,
        };
        for (variable, &start) in plan.variables.iter().zip(starts) {
            run.known.extend(variable.stride.map(|stride| (variable.value, Progression { start, stride })));
        }
        let in_loop = plan.blocks.iter().flat_map(|&block| original.insts(block));
        for (inst, op, operands) in in_loop.filter(|&(inst, ..)| plan.view.inside.contains(inst)) {
            let ty = original.ty(inst);
            let of = |&operand: &Value| {
                let is_constant = !plan.view.inside.contains(operand) && !plan.view.divergence.varies(operand);
                is_constant.then_some(Progression { start: operand, stride: 0 }).or(run.known.get(&operand).copied())
            };
            if (op, ty) == (Op::Int(Mul), Type::I64) && plan.used.contains(inst) {
                let factor =
                    [[0, 1], [1, 0]].into_iter().map(|order| order.map(|at| operands[at])).find(|[index, factor]| {
                        of(index).is_some_and(|index| index.stride != 0)
                            && matches!(original.op(*factor), Some(Op::Load(_)))
                            && of(factor).is_some_and(|it| it.start == *factor)
                    });
                run.unit_factors.extend(factor.map(|[_, factor]| factor));
            }
            if plan.used.contains(inst)
                && op.is_arithmetic()
                && let Some(parts) = operands.iter().map(of).collect::<Option<Vec<_>>>()
                && let Some((stride, is_cut)) = run.stride(builder, op, ty, &parts)
            {
                let starts: Vec<_> = parts.iter().map(|part| part.start).collect();
                let stride = ty.sign_extend(stride as u64);
                let progression = Progression { start: builder.inst(op, ty, &starts), stride };
                run.known.insert(inst, progression);
                let is_unknown =
                    |&divisor: &Value| !plan.view.inside.contains(divisor) && original.as_const(divisor).is_none();
                run.divisors.extend(operands.get(1).copied().filter(|divisor| is_cut && is_unknown(divisor)));
                run.replaced.extend((is_cut || stride == 0).then_some((inst, progression)));
            }
        }
        run
    }

    /// The stride of an operation's result, and whether the run had to be cut for that.
    fn stride(&mut self, builder: &mut Builder<'_>, op: Op, ty: Type, parts: &[Progression]) -> Option<(i64, bool)> {
        let constant = |builder: &Builder<'_>, part: Progression| {
            builder.function.as_signed(part.start).filter(|_| part.stride == 0)
        };
        let stride = match (op, parts) {
            _ if parts.iter().all(|part| part.stride == 0) => 0,
            (Op::Int(Add), [a, b]) => a.stride.wrapping_add(b.stride),
            (Op::Int(Sub), [a, b]) => a.stride.wrapping_sub(b.stride),
            (Op::Int(Mul), &[a, b]) => a.stride.wrapping_mul(constant(builder, b)?),
            (Op::Int(Shl), &[a, b]) => a.stride.checked_shl(constant(builder, b)?.try_into().ok()?)?,
            (Op::Convert(Conversion::Truncate), [a]) => a.stride,
            (Op::Convert(extension @ (Conversion::ZeroExtend | Conversion::SignExtend)), &[a]) => {
                // Narrow types wrap too often.
                (builder.ty(a.start) == Type::I32).then_some(())?;
                self.end_before_wrap(builder, a, extension == Conversion::SignExtend);
                return Some((a.stride, true));
            }
            (Op::Int(op), &[a @ Progression { stride: 1, .. }, b @ Progression { stride: 0, .. }]) => {
                let bits = builder.function.as_const(b.start);
                let divisor = match op {
                    DivU | DivS | RemU | RemS => b.start,
                    ShrU | ShrS => builder.constant(ty, 1 << bits.filter(|&bits| bits < u64::from(ty.bits() - 1))?),
                    And => builder.constant(ty, bits?.checked_add(1).filter(|divisor| divisor.is_power_of_two())?),
                    _ => return None,
                };
                if builder.function.as_const(divisor).map_or(!self.cuts_at_quotients, |divisor| divisor < LEAST_DIVISOR)
                {
                    return None;
                }
                self.end_with_quotient(builder, a.start, divisor, matches!(op, DivS | RemS));
                self.end_before_wrap(builder, a, matches!(op, DivS | RemS));
                return Some((matches!(op, RemU | RemS | And).into(), true));
            }
            _ => return None,
        };
        Some((stride, false))
    }

    /// Allows at most `more` elements after the first.
    fn allow(&mut self, builder: &mut Builder<'_>, more: Value) {
        let more = builder.resize(Type::I64, false, more);
        let already = builder.int_const(Sub, self.length, 1);
        let least = builder.int(MinU, already, more);
        self.length = builder.int_const(Add, least, 1);
    }

    fn end_before_wrap(&mut self, builder: &mut Builder<'_>, of: Progression, signed: bool) {
        let sign = if signed { 1 << (builder.ty(of.start).bits() - 1) } else { 0 };
        let from_bottom = builder.int_const(Add, of.start, sign);
        let room = if of.stride > 0 { builder.not(from_bottom) } else { from_bottom };
        let more = builder.int_const(DivU, room, of.stride.wrapping_abs());
        self.allow(builder, more);
    }

    fn end_with_quotient(&mut self, builder: &mut Builder<'_>, dividend: Value, divisor: Value, signed: bool) {
        let remainder = builder.int(RemU, dividend, divisor);
        let left = builder.int(Sub, divisor, remainder);
        let more = builder.int_const(Sub, left, 1);
        let mut is_plain = builder.compare_const(IntCondition::Ne, divisor, 0);
        if signed {
            let signs = builder.int(oxacc_ir::IntOp::Or, dividend, divisor);
            let unsigned = builder.compare_const(IntCondition::GeS, signs, 0);
            is_plain = builder.int(And, is_plain, unsigned);
        }
        let none = builder.constant(builder.ty(more), 0);
        let more = builder.select(is_plain, more, none);
        self.allow(builder, more);
    }
}
