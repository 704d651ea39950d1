//! Identities of arithmetic, comparisons and selections. None changes the rounding of a float.

use oxacc_ir::{Conversion, Def, Function, IntCondition, IntOp, Op, Type, Value, evaluate};

use super::Simplifier;
use crate::analysis::Linear;

/// Puts a constant on the right, and otherwise the older value on the left, where the order is free.
pub fn order_operands(function: &mut Function, inst: Value) {
    let Some((op, &[a, b])) = function.inst(inst) else { return };
    let is_const = |value| function.as_const(value).is_some();
    match op {
        Op::Int(int) if int.is_order_free() && (is_const(a), a) > (is_const(b), b) => {
            function.replace_inst(inst, op, &[b, a]);
        }
        Op::IntCompare(condition) if is_const(a) && !is_const(b) => {
            function.replace_inst(inst, Op::IntCompare(condition.swapped()), &[b, a]);
        }
        _ => {}
    }
}

impl Simplifier<'_> {
    pub(super) fn apply_rules(&mut self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        match (op, operands) {
            (Op::Int(op), &[a, b]) if let Some(bits) = self.function.as_const(b) => self.int_const(op, ty, a, b, bits),
            (Op::Int(IntOp::Sub | IntOp::Xor), &[a, b]) if a == b => Some(self.function.constant(ty, 0)),
            (Op::Int(IntOp::And | IntOp::Or), &[a, b]) if a == b => Some(a),
            (Op::Int(IntOp::Or), &[a, b]) => self.rejoin_halves(a, b).or_else(|| self.rejoin_halves(b, a)),
            (Op::Int(IntOp::Add), &[a, b]) => self.undivided(a, b).or_else(|| self.undivided(b, a)),
            (Op::IntCompare(condition), &[a, b]) => self.compare(condition, a, b),
            (Op::Select, &[condition, if_true, if_false]) => self.select(ty, condition, if_true, if_false),
            (Op::Convert(conversion), &[a]) => self.convert(conversion, ty, a),
            (Op::FromGeneric(space), &[a]) if self.function.op(a) == Some(Op::ToGeneric(space)) => {
                Some(self.function.operands(a)[0])
            }
            (Op::Shuffle(_), &[a, ..]) => self.shuffle(op, ty, a, operands),
            _ => None,
        }
    }

    fn int_const(&mut self, op: IntOp, ty: Type, a: Value, b: Value, bits: u64) -> Option<Value> {
        use IntOp::*;
        let ones = ty.truncate(u64::MAX);
        match (op, bits) {
            (Add | Sub | Or | Xor | Shl | ShrS | ShrU | MaxU, 0) | (Mul | DivS | DivU, 1) => return Some(a),
            (And | MinU, _) if bits == ones => return Some(a),
            (Mul | And | MinU, 0) => return Some(b),
            (Or, _) if bits == ones => return Some(b),
            (RemS | RemU, 1) => return Some(self.function.constant(ty, 0)),
            (Sub, _) => return Some(self.make_int(Add, a, bits.wrapping_neg())),
            (ShrU, _) => return self.shift_right(a, bits),
            _ => {}
        }
        match self.function.inst(a)? {
            (Op::Int(inner), &[x, c]) if inner == op && op.is_order_free() => {
                let merged = evaluate(Op::Int(op), ty, ty, [self.function.as_const(c)?, bits, 0]);
                Some(self.make_int(op, x, merged))
            }
            (Op::IntCompare(condition), &[x, y]) if op == Xor => {
                Some(self.make(Op::IntCompare(condition.negated()), ty, &[x, y]))
            }
            _ => None,
        }
    }

    pub(super) fn make_int(&mut self, op: IntOp, a: Value, bits: u64) -> Value {
        let ty = self.function.ty(a);
        let b = self.function.constant(ty, bits);
        self.make(Op::Int(op), ty, &[a, b])
    }

    /// `x / d * d + x % d`, as a collapsed loop computes for a dense array.
    fn undivided(&self, whole: Value, remainder: Value) -> Option<Value> {
        let (Op::Int(IntOp::RemU), parts @ &[x, divisor]) = self.function.inst(remainder)? else { return None };
        let is_quotient = |value| self.function.inst(value) == Some((Op::Int(IntOp::DivU), parts));
        let is_whole = match (self.function.as_const(divisor), self.function.inst(whole)?) {
            (Some(divisor), _) => {
                let sum = Linear::of(self.function, whole, &|_| false);
                sum.constant == 0
                    && matches!(Vec::from_iter(sum.terms)[..], [(term, factor)] if is_quotient(term) && factor == divisor)
            }
            (_, (Op::Int(IntOp::Mul), &[a, b])) => (is_quotient(a) && b == divisor) || (is_quotient(b) && a == divisor),
            _ => false,
        };
        is_whole.then_some(x)
    }

    fn compare(&mut self, condition: IntCondition, a: Value, b: Value) -> Option<Value> {
        let ty = self.function.ty(a);
        let holds = |x, y| evaluate(Op::IntCompare(condition), Type::Bool, ty, [x, y, 0]);
        if a == b {
            return Some(self.function.constant(Type::Bool, holds(0, 0)));
        }
        let split = |value| match self.function.inst(value) {
            Some((Op::Int(IntOp::Add), &[base, offset])) if let Some(offset) = self.function.as_const(offset) => {
                (base, offset)
            }
            _ => (value, 0),
        };
        if let (IntCondition::Eq | IntCondition::Ne, (a_base, x), (b_base, y)) = (condition, split(a), split(b))
            && a_base == b_base
        {
            return Some(self.function.constant(Type::Bool, holds(x, y)));
        }
        // A predicate that was turned into a number, as GCC does to broadcast one.
        let (predicate, if_true, if_false) = match self.function.inst(a)? {
            (Op::Select, &[predicate, x, y]) => (predicate, self.function.as_const(x)?, self.function.as_const(y)?),
            (Op::Convert(Conversion::ZeroExtend), &[x]) if self.function.ty(x) == Type::Bool => (x, 1, 0),
            (Op::Convert(Conversion::SignExtend), &[x]) if self.function.ty(x) == Type::Bool => {
                (x, ty.truncate(u64::MAX), 0)
            }
            _ => return None,
        };
        let bits = self.function.as_const(b)?;
        let [if_true, if_false] = [if_true, if_false].map(|x| self.function.constant(Type::Bool, holds(x, bits)));
        Some(self.make(Op::Select, Type::Bool, &[predicate, if_true, if_false]))
    }

    fn select(&mut self, ty: Type, condition: Value, if_true: Value, if_false: Value) -> Option<Value> {
        let function = &*self.function;
        match (function.as_const(condition), function.as_const(if_true), function.as_const(if_false)) {
            (Some(0), ..) => Some(if_false),
            (Some(_), ..) => Some(if_true),
            _ if if_true == if_false || function.is_undefined(if_false) => Some(if_true),
            _ if function.is_undefined(if_true) => Some(if_false),
            (_, Some(1), Some(0)) if ty == Type::Bool => Some(condition),
            (_, Some(0), Some(1)) if ty == Type::Bool => Some(self.make_int(IntOp::Xor, condition, 1)),
            _ => None,
        }
    }

    fn shuffle(&mut self, op: Op, ty: Type, value: Value, operands: &[Value]) -> Option<Value> {
        if self.fixed.contains(value) || matches!(self.function.values[value].def, Def::Const(_) | Def::Undefined) {
            return Some(value);
        }
        // A float is shuffled as a float, so that what is computed from it stays recognisable.
        let (Op::Convert(Conversion::Bitcast), &[float]) = self.function.inst(value)? else { return None };
        let float_ty = self.function.ty(float);
        float_ty.is_float().then(|| {
            let shuffled = self.make(op, float_ty, &[float, operands[1], operands[2], operands[3]]);
            self.make(Op::Convert(Conversion::Bitcast), ty, &[shuffled])
        })
    }
}
