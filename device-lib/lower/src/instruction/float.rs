//! Floating-point arithmetic. Half precision is computed in double precision, where it is exact enough to round once.

use oxacc_ir::{Conversion, FloatCondition, FloatMode, FloatOp, Op, Precision, Rounding, Type, Value};
use oxacc_ptx::ast;
use smallvec::SmallVec;

use super::decode::{FLOATS, HALVES, Inst};
use crate::function::Lowering;
use crate::problem::Result;

/// What is done to a result once it is rounded.
#[derive(Clone, Copy)]
struct Finish {
    /// `.NaN`: a NaN operand of `min` or `max` wins.
    propagate_nan: bool,
    /// `.sat`
    saturate: bool,
}

impl<'a> Lowering<'_, 'a> {
    pub(super) fn float(&mut self, inst: &mut Inst<'a>, op: FloatOp) -> Result {
        let ty = inst.ty(&[FLOATS, HALVES])?;
        let Some((d, sources)) = inst.operands.split_first().filter(|(_, sources)| sources.len() == op.arity()) else {
            return inst.wrong_count(op.arity() + 1);
        };
        let mut operands = sources.iter().map(|source| self.read(source, ty)).collect::<Result<SmallVec<_, 3>>>()?;
        if op == FloatOp::CopySign {
            operands.swap(0, 1);
        }
        let finish = Finish {
            propagate_nan: matches!(op, FloatOp::Min | FloatOp::Max) && inst.flag("NaN"),
            saturate: inst.flag("sat"),
        };
        let precision = precision(inst, op);
        let result = if FLOATS.contains(&ty) {
            self.compute(op, FloatMode { precision, flush: inst.flag("ftz") }, finish, &operands)
        } else if (FloatMode { precision, flush: false }).rounding() == Rounding::Nearest {
            let halves = (0..ty.size() / 2).map(|half| {
                let widen = |&packed: &Value| {
                    let bits = self.field(packed, 16 * half, Type::I16);
                    self.widen_half(bits, Type::F64)
                };
                let operands: SmallVec<_, 3> = operands.iter().map(widen).collect();
                let exact = self.compute(op, FloatMode::rounded(Rounding::Nearest), finish, &operands);
                self.b.convert(Conversion::FloatToHalf(Rounding::Nearest), Type::I16, exact)
            });
            let halves: SmallVec<_, 2> = halves.collect();
            self.pack(&halves, self.b.ty(operands[0]))
        } else {
            return inst.refuse();
        };
        self.write(d, result)
    }

    fn compute(&mut self, op: FloatOp, mode: FloatMode, finish: Finish, operands: &[Value]) -> Value {
        let ty = self.b.ty(operands[0]);
        let mut result = self.b.inst(Op::Float(op, mode), ty, operands);
        if finish.propagate_nan {
            let unordered = self.b.inst(Op::FloatCompare(FloatCondition::Unordered), Type::Bool, operands);
            let nan = self.b.constant(ty, ty.truncate(u64::MAX) >> 1);
            result = self.b.select(unordered, nan, result);
        }
        if finish.saturate { self.clamp_to_unit(result) } else { result }
    }

    pub(super) fn widen_half(&mut self, bits: Value, to: Type) -> Value {
        let single = self.b.convert(Conversion::HalfToFloat, Type::F32, bits);
        if to == Type::F32 {
            single
        } else {
            self.b.convert(Conversion::FloatToFloat(FloatMode::default()), to, single)
        }
    }

    /// `.sat`: the nearest number from 0 to 1, and 0 for NaN.
    pub(super) fn clamp_to_unit(&mut self, value: Value) -> Value {
        [(FloatOp::Max, 0.0), (FloatOp::Min, 1.0)].into_iter().fold(value, |value, (op, bound)| {
            let bound = self.float_constant(self.b.ty(value), bound);
            self.plain_float(op, &[value, bound])
        })
    }

    /// `.ftz` on an operand: a subnormal becomes a zero of its sign.
    pub(super) fn flush(&mut self, value: Value) -> Value {
        let ty = self.b.ty(value);
        let (magnitude, least) = (self.plain_float(FloatOp::Abs, &[value]), self.least_normal(ty));
        let is_tiny = self.float_compare(FloatCondition::Lt, magnitude, least);
        let zero = self.b.constant(ty, 0);
        let zero = self.plain_float(FloatOp::CopySign, &[zero, value]);
        self.b.select(is_tiny, zero, value)
    }

    pub(super) fn plain_float(&mut self, op: FloatOp, operands: &[Value]) -> Value {
        self.b.inst(Op::Float(op, FloatMode::default()), self.b.ty(operands[0]), operands)
    }

    pub(super) fn float_compare(&mut self, condition: FloatCondition, a: Value, b: Value) -> Value {
        self.b.inst(Op::FloatCompare(condition), Type::Bool, &[a, b])
    }

    pub(super) fn float_constant(&mut self, ty: Type, value: f64) -> Value {
        self.b.constant(ty, if ty == Type::F32 { (value as f32).to_bits().into() } else { value.to_bits() })
    }

    pub(super) fn least_normal(&mut self, ty: Type) -> Value {
        self.float_constant(ty, if ty == Type::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE })
    }
}

/// Takes the modifier that says how exact `op` is, if it is one that `op` can have.
fn precision(inst: &mut Inst, op: FloatOp) -> Precision {
    use FloatOp::*;
    if matches!(op, Add | Sub | Mul | Div | Fma | Sqrt | Reciprocal)
        && let Some(rounding) = inst.rounding("")
    {
        Precision::Rounded(rounding)
    } else if matches!(op, Div | Sqrt | Reciprocal | ReciprocalSqrt | Sin | Cos | Tanh | Log2 | Exp2)
        && inst.flag("approx")
    {
        Precision::Approximate
    } else if op == Div && inst.flag("full") {
        Precision::FullRange
    } else {
        Precision::Unspecified
    }
}

/// Whether values of `ty` are floating-point numbers.
pub(super) fn is_float(ty: ast::Type) -> bool {
    matches!(ty, ast::Type::F16 | ast::Type::F32 | ast::Type::F64)
}
