//! Comparison and selection.

use oxacc_ir::{FloatCondition, FloatOp, IntCondition, IntOp, Type, Value};
use oxacc_ptx::ast::Type::{F16, F32, Pred, S32};
use oxacc_ptx::ast::{self, Operand};

use super::decode::{BITS, FLOATS, INTEGERS, Inst, WORDS};
use super::float::is_float;
use crate::function::Lowering;
use crate::problem::Result;
use crate::spelling::FLOAT_CONDITIONS;

/// Each condition, on signed operands and on unsigned ones.
const INT_CONDITIONS: &[(&str, [IntCondition; 2])] = {
    use IntCondition::*;
    &[
        ("eq", [Eq, Eq]),
        ("ne", [Ne, Ne]),
        ("lt", [LtS, LtU]),
        ("le", [LeS, LeU]),
        ("gt", [GtS, GtU]),
        ("ge", [GeS, GeU]),
        ("lo", [LtU, LtU]),
        ("ls", [LeU, LeU]),
        ("hi", [GtU, GtU]),
        ("hs", [GeU, GeU]),
    ]
};

#[derive(Clone, Copy)]
enum Class {
    Finite,
    Infinite,
    Number,
    NotANumber,
    Normal,
    Subnormal,
}

/// The `.and`, `.or` or `.xor` of a comparison, and the predicate that it joins on.
type Join = Option<(IntOp, Value)>;

impl<'a> Lowering<'_, 'a> {
    pub(super) fn setp(&mut self, inst: &mut Inst<'a>) -> Result {
        let (d, holds, join) = self.comparison(inst)?;
        let result = self.join(holds, join);
        let Operand::Pair(pair) = d else { return self.write(d, result) };
        let fails = self.b.not(holds);
        let complement = self.join(fails, join);
        self.write(&pair[0], result)?;
        self.write(&pair[1], complement)
    }

    pub(super) fn set(&mut self, inst: &mut Inst<'a>) -> Result {
        let ty = inst.ty(&[WORDS, &[F32]])?;
        let (d, holds, join) = self.comparison(inst)?;
        let holds = self.join(holds, join);
        let result = if ty == F32 {
            let [one, zero] = [1.0, 0.0].map(|value| self.float_constant(Type::F32, value));
            self.b.select(holds, one, zero)
        } else {
            self.b.resize(Type::I32, true, holds)
        };
        self.write(d, result)
    }

    /// What `set` and `setp` share: the destination, the comparison and the join.
    fn comparison(&mut self, inst: &mut Inst<'a>) -> Result<(&'a Operand, Value, Join)> {
        let ty = inst.ty(&[INTEGERS, BITS, FLOATS, &[F16]])?;
        let ([d, a, b], join) = match inst.choice(&[("and", IntOp::And), ("or", IntOp::Or), ("xor", IntOp::Xor)]) {
            None => (inst.operands()?, None),
            Some(op) => {
                let [d, a, b, c] = inst.operands()?;
                ([d, a, b], Some((op, self.read(c, Pred)?)))
            }
        };
        let [a, b] = self.read_all([a, b], ty)?;
        let holds = if is_float(ty) {
            let flush = ty == F32 && inst.flag("ftz");
            let [a, b] = [a, b].map(|value| self.comparable(value, ty, flush));
            self.float_compare(inst.required(FLOAT_CONDITIONS)?, a, b)
        } else {
            self.b.compare(inst.required(INT_CONDITIONS)?[usize::from(!ty.is_signed())], a, b)
        };
        Ok((d, holds, join))
    }

    fn comparable(&mut self, value: Value, ty: ast::Type, flush: bool) -> Value {
        match ty {
            F16 => self.widen_half(value, Type::F32),
            _ if flush => self.flush(value),
            _ => value,
        }
    }

    fn join(&mut self, holds: Value, join: Join) -> Value {
        join.map_or(holds, |(op, other)| self.b.int(op, holds, other))
    }

    pub(super) fn selp(&mut self, inst: &mut Inst<'a>) -> Result {
        let (ty, [d, a, b, condition]) = (inst.ty(&[INTEGERS, BITS, FLOATS])?, inst.operands()?);
        let ([a, b], condition) = (self.read_all([a, b], ty)?, self.read(condition, Pred)?);
        let result = self.b.select(condition, a, b);
        self.write(d, result)
    }

    pub(super) fn slct(&mut self, inst: &mut Inst<'a>) -> Result {
        let (ty, sign_type) = (inst.ty(&[INTEGERS, BITS, FLOATS])?, inst.ty(&[&[S32, F32]])?);
        let [d, a, b, sign] = inst.operands()?;
        let ([a, b], sign) = (self.read_all([a, b], ty)?, self.read(sign, sign_type)?);
        let not_negative = if sign_type == F32 {
            let (sign, zero) = (self.comparable(sign, F32, inst.flag("ftz")), self.b.constant(Type::F32, 0));
            self.float_compare(FloatCondition::Ge, sign, zero)
        } else {
            self.b.compare_const(IntCondition::GeS, sign, 0)
        };
        let result = self.b.select(not_negative, a, b);
        self.write(d, result)
    }

    pub(super) fn testp(&mut self, inst: &mut Inst<'a>) -> Result {
        let class = inst.required(&[
            ("finite", Class::Finite),
            ("infinite", Class::Infinite),
            ("number", Class::Number),
            ("notanumber", Class::NotANumber),
            ("normal", Class::Normal),
            ("subnormal", Class::Subnormal),
        ])?;
        let (ty, [d, a]) = (inst.ty(&[FLOATS])?, inst.operands()?);
        let a = self.read(a, ty)?;
        let (ty, magnitude) = (self.b.ty(a), self.plain_float(FloatOp::Abs, &[a]));
        let infinity = self.float_constant(ty, f64::INFINITY);
        let result = match class {
            Class::Finite => self.float_compare(FloatCondition::Lt, magnitude, infinity),
            Class::Infinite => self.float_compare(FloatCondition::Eq, magnitude, infinity),
            Class::Number => self.float_compare(FloatCondition::Ordered, a, a),
            Class::NotANumber => self.float_compare(FloatCondition::Unordered, a, a),
            Class::Subnormal => self.is_subnormal(magnitude),
            // PTX counts the zeros as normal.
            Class::Normal => {
                let (finite, tiny) =
                    (self.float_compare(FloatCondition::Lt, magnitude, infinity), self.is_subnormal(magnitude));
                self.b.int(IntOp::Xor, finite, tiny)
            }
        };
        self.write(d, result)
    }

    fn is_subnormal(&mut self, magnitude: Value) -> Value {
        let ty = self.b.ty(magnitude);
        let (zero, least) = (self.b.constant(ty, 0), self.least_normal(ty));
        let above = self.float_compare(FloatCondition::Gt, magnitude, zero);
        let below = self.float_compare(FloatCondition::Lt, magnitude, least);
        self.b.int(IntOp::And, above, below)
    }
}
