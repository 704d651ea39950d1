//! Integer arithmetic.

use oxacc_ir::{IntCondition, IntOp, IntUnaryOp, Op, Type, Value};
use oxacc_ptx::ast;

use super::decode::{INTEGERS, Inst, WORDS};
use crate::function::Lowering;
use crate::problem::Result;
use crate::signature::ptx_type;

/// Which part of a product an instruction keeps.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Low,
    High,
    Wide,
}

impl<'a> Lowering<'_, 'a> {
    /// `add`, `sub`, `addc` and `subc`.
    pub(super) fn add(&mut self, inst: &mut Inst<'a>, op: IntOp) -> Result {
        let (ty, [d, a, b]) = (inst.ty(&[INTEGERS])?, inst.operands()?);
        let [a, b] = self.read_all([a, b], ty)?;
        let result = self.sum(inst, ty, op, a, b)?;
        self.write(d, result)
    }

    /// `a op b`, with the saturation and the carries in and out that `inst` asks for.
    fn sum(&mut self, inst: &mut Inst, ty: ast::Type, op: IntOp, a: Value, b: Value) -> Result<Value> {
        let has_carry_in = inst.mnemonic.ends_with('c');
        if self.b.ty(a) == Type::I32 && ty == ast::Type::S32 && !has_carry_in && inst.flag("sat") {
            let [a, b] = [a, b].map(|value| self.b.resize(Type::I64, true, value));
            let exact = self.b.int(op, a, b);
            return Ok(self.saturate(exact, true, Type::I32, true));
        }
        let partial = self.b.int(op, a, b);
        let mut result = partial;
        if has_carry_in {
            let carry = self.b.get(self.carry);
            let carry = self.b.resize(self.b.ty(a), false, carry);
            result = self.b.int(op, partial, carry);
        }
        if inst.flag("cc") {
            let wrapped = if op == IntOp::Add { IntCondition::LtU } else { IntCondition::GtU };
            let (first, second) = (self.b.compare(wrapped, partial, a), self.b.compare(wrapped, result, partial));
            let carry = self.b.int(IntOp::Or, first, second);
            self.write_register(self.carry, carry)?;
        }
        Ok(result)
    }

    /// `mul` and `mul24`.
    pub(super) fn mul(&mut self, inst: &mut Inst<'a>) -> Result {
        let (ty, [d, a, b]) = (inst.ty(&[INTEGERS])?, inst.operands()?);
        let [a, b] = self.read_all([a, b], ty)?;
        let product = self.product(inst, ty, a, b)?;
        self.write(d, product)
    }

    /// `mad`, `mad24` and `madc`.
    pub(super) fn mad(&mut self, inst: &mut Inst<'a>) -> Result {
        let (ty, [d, a, b, c]) = (inst.ty(&[INTEGERS])?, inst.operands()?);
        let [a, b] = self.read_all([a, b], ty)?;
        let product = self.product(inst, ty, a, b)?;
        let c = self.read(c, ptx_type(self.b.ty(product)))?;
        let result = self.sum(inst, ty, IntOp::Add, product, c)?;
        self.write(d, result)
    }

    fn product(&mut self, inst: &mut Inst, ty: ast::Type, a: Value, b: Value) -> Result<Value> {
        let part = inst.required(&[("lo", Part::Low), ("hi", Part::High), ("wide", Part::Wide)])?;
        let signed = ty.is_signed();
        let wide = match (part, self.b.ty(a), inst.mnemonic.ends_with("24")) {
            (Part::Low, _, false) => return Ok(self.b.int(IntOp::Mul, a, b)),
            (Part::High, _, false) => {
                return Ok(self.b.int(if signed { IntOp::MulHighS } else { IntOp::MulHighU }, a, b));
            }
            (Part::Wide, Type::I16, false) => Type::I32,
            (Part::Wide, Type::I32, false) => Type::I64,
            (Part::Low | Part::High, Type::I32, true) => {
                let [a, b] = [a, b].map(|value| {
                    let raised = self.b.int_const(IntOp::Shl, value, 8);
                    let low = self.b.int_const(if signed { IntOp::ShrS } else { IntOp::ShrU }, raised, 8);
                    self.b.resize(Type::I64, signed, low)
                });
                let product = self.b.int(IntOp::Mul, a, b);
                return Ok(self.field(product, if part == Part::High { 16 } else { 0 }, Type::I32));
            }
            _ => return inst.refuse(),
        };
        let [a, b] = [a, b].map(|value| self.b.resize(wide, signed, value));
        Ok(self.b.int(IntOp::Mul, a, b))
    }

    /// `div`, `rem`, `min` and `max`.
    pub(super) fn by_sign(&mut self, inst: &mut Inst<'a>, signed: IntOp, unsigned: IntOp) -> Result {
        let (ty, [d, a, b]) = (inst.ty(&[INTEGERS])?, inst.operands()?);
        let [a, b] = self.read_all([a, b], ty)?;
        let mut result = self.b.int(if ty.is_signed() { signed } else { unsigned }, a, b);
        if ty == ast::Type::S32 && signed.is_order_free() && inst.flag("relu") {
            result = self.b.int_const(IntOp::MaxS, result, 0);
        }
        self.write(d, result)
    }

    pub(super) fn abs_or_neg(&mut self, inst: &mut Inst<'a>) -> Result {
        let (ty, [d, a]) = (inst.ty(&[&[ast::Type::S16, ast::Type::S32, ast::Type::S64]])?, inst.operands()?);
        let a = self.read(a, ty)?;
        let result = if inst.mnemonic == "abs" {
            self.b.inst(Op::IntUnary(IntUnaryOp::Abs), self.b.ty(a), &[a])
        } else {
            let zero = self.b.constant(self.b.ty(a), 0);
            self.b.int(IntOp::Sub, zero, a)
        };
        self.write(d, result)
    }

    pub(super) fn sad(&mut self, inst: &mut Inst<'a>) -> Result {
        let (ty, [d, a, b, c]) = (inst.ty(&[INTEGERS])?, inst.operands()?);
        let [a, b, c] = self.read_all([a, b, c], ty)?;
        let ops = if ty.is_signed() { [IntOp::MaxS, IntOp::MinS] } else { [IntOp::MaxU, IntOp::MinU] };
        let [larger, smaller] = ops.map(|op| self.b.int(op, a, b));
        let distance = self.b.int(IntOp::Sub, larger, smaller);
        let result = self.b.int(IntOp::Add, distance, c);
        self.write(d, result)
    }

    /// `dp4a` and `dp2a`.
    pub(super) fn dot_product(&mut self, inst: &mut Inst<'a>) -> Result {
        let (a_type, b_type, [d, a, b, c]) = (inst.ty(&[WORDS])?, inst.ty(&[WORDS])?, inst.operands()?);
        let [a, b, mut sum] = self.read_all([a, b, c], ast::Type::B32)?;
        let (element, first_byte) =
            if inst.mnemonic == "dp4a" { (Type::I8, 0) } else { (Type::I16, inst.required(&[("lo", 0), ("hi", 2)])?) };
        for i in 0..4 / element.bytes() {
            let (x, y) = (self.field(a, i * element.bits(), element), self.field(b, (first_byte + i) * 8, Type::I8));
            let x = self.b.resize(Type::I32, a_type.is_signed(), x);
            let y = self.b.resize(Type::I32, b_type.is_signed(), y);
            let product = self.b.int(IntOp::Mul, x, y);
            sum = self.b.int(IntOp::Add, sum, product);
        }
        self.write(d, sum)
    }

    /// `vadd` and `vsub` on whole words, which GCC uses for a sum of three.
    pub(super) fn video(&mut self, inst: &mut Inst<'a>, op: IntOp) -> Result {
        for _ in ["destination", "a", "b"] {
            inst.ty(&[WORDS])?;
        }
        let (d, a, b, c) = match (inst.flag("add"), inst.operands) {
            (true, [d, a, b, c]) => (d, a, b, Some(c)),
            (false, [d, a, b]) => (d, a, b, None),
            _ => return inst.refuse(),
        };
        let [a, b] = self.read_all([a, b], ast::Type::B32)?;
        let mut result = self.b.int(op, a, b);
        if let Some(c) = c {
            let c = self.read(c, ast::Type::B32)?;
            result = self.b.int(IntOp::Add, result, c);
        }
        self.write(d, result)
    }

    /// The number of type `to` that is nearest to `value`.
    pub(super) fn saturate(&mut self, value: Value, from_signed: bool, to: Type, to_signed: bool) -> Value {
        let largest = to.truncate(u64::MAX) >> u32::from(to_signed);
        let mut wide = self.b.resize(Type::I64, from_signed, value);
        if from_signed {
            wide = self.b.int_const(IntOp::MaxS, wide, if to_signed { (!largest).cast_signed() } else { 0 });
        }
        let least_of = if from_signed && to_signed { IntOp::MinS } else { IntOp::MinU };
        let clamped = self.b.int_const(least_of, wide, largest.cast_signed());
        self.b.resize(to, false, clamped)
    }
}
