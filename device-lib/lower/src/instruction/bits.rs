//! Logic, shifts and bit fields. They lean on the IR's shifts, which clamp their amount as PTX's do.

use oxacc_ir::{IntCondition, IntOp, IntUnaryOp, Op, Type, Value};
use oxacc_ptx::ast::Type::{B32, B64, Pred, S32, S64, U32, U64};
use oxacc_ptx::ast::{Literal, Operand};

use super::decode::{BITS, INTEGERS, Inst, WORDS};
use crate::function::Lowering;
use crate::problem::{Result, invalid};

/// For each mode of `prmt`, the selector that each value of its control's two low bits stands for.
const PERMUTE_MODES: &[(&str, [u16; 4])] = &[
    ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
    ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
    ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
    ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
    ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
    ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
];

impl<'a> Lowering<'_, 'a> {
    /// `and`, `or` and `xor`.
    pub(super) fn logic(&mut self, inst: &mut Inst<'a>, op: IntOp) -> Result {
        let (ty, [d, a, b]) = (inst.ty(&[BITS, &[Pred]])?, inst.operands()?);
        let [a, b] = self.read_all([a, b], ty)?;
        let result = self.b.int(op, a, b);
        self.write(d, result)
    }

    /// `not` and `cnot`.
    pub(super) fn not(&mut self, inst: &mut Inst<'a>) -> Result {
        let (ty, [d, a]) = (inst.ty(&[BITS, &[Pred]])?, inst.operands()?);
        let a = self.read(a, ty)?;
        let result = if inst.mnemonic == "not" || ty == Pred {
            self.b.not(a)
        } else {
            let is_zero = self.b.compare_const(IntCondition::Eq, a, 0);
            self.b.resize(self.b.ty(a), false, is_zero)
        };
        self.write(d, result)
    }

    pub(super) fn lop3(&mut self, inst: &mut Inst<'a>) -> Result {
        let (ty, [d, a, b, c, table]) = (inst.ty(&[&[B32]])?, inst.operands()?);
        let &Operand::Literal(Literal::Int(table @ 0..=255)) = table else {
            return invalid("the truth table of `lop3` must be a number from 0 to 255");
        };
        let inputs = self.read_all([a, b, c], ty)?.map(|value| [self.b.not(value), value]);
        let mut result = self.b.constant(Type::I32, 0);
        for row in (0..8usize).filter(|row| table >> row & 1 == 1) {
            let both = self.b.int(IntOp::And, inputs[0][row >> 2], inputs[1][row >> 1 & 1]);
            let all = self.b.int(IntOp::And, both, inputs[2][row & 1]);
            result = self.b.int(IntOp::Or, result, all);
        }
        self.write(d, result)
    }

    /// `shl` and `shr`.
    pub(super) fn shift(&mut self, inst: &mut Inst<'a>) -> Result {
        let (ty, [d, a, amount]) = (inst.ty(&[BITS, INTEGERS])?, inst.operands()?);
        let (a, amount) = (self.read(a, ty)?, self.read(amount, U32)?);
        let op = if inst.mnemonic == "shl" { IntOp::Shl } else { shift_right(ty.is_signed()) };
        let result = self.shift_by(op, a, amount);
        self.write(d, result)
    }

    /// A shift by a 32-bit amount.
    fn shift_by(&mut self, op: IntOp, a: Value, mut amount: Value) -> Value {
        let ty = self.b.ty(a);
        if let Some(amount) = self.b.function.as_const(amount) {
            return self.b.int_const(op, a, amount.min(ty.bits().into()).cast_signed());
        }
        if ty.bits() < 32 {
            amount = self.b.int_const(IntOp::MinU, amount, ty.bits().into());
        }
        let amount = self.b.resize(ty, false, amount);
        self.b.int(op, a, amount)
    }

    /// A count of bits under `.clamp` or `.wrap`.
    fn bit_count(&mut self, operand: &'a Operand, clamp: bool) -> Result<Value> {
        let count = self.read(operand, U32)?;
        Ok(if clamp { self.b.int_const(IntOp::MinU, count, 32) } else { self.b.int_const(IntOp::And, count, 31) })
    }

    /// The `ty` whose lowest `count` bits are set.
    fn low_bits(&mut self, ty: Type, count: Value) -> Value {
        let ones = self.b.constant(ty, u64::MAX);
        let high = self.shift_by(IntOp::Shl, ones, count);
        self.b.not(high)
    }

    pub(super) fn shf(&mut self, inst: &mut Inst<'a>) -> Result {
        let (op, kept) = inst.required(&[("l", (IntOp::Shl, 32)), ("r", (IntOp::ShrU, 0))])?;
        let (ty, [d, low, high, amount]) = (inst.ty(&[&[B32]])?, inst.operands()?);
        let (halves, amount) = (self.read_all([low, high], ty)?, self.bit_count(amount, clamps(inst)?)?);
        let whole = self.pack(&halves, Type::I64);
        let shifted = self.shift_by(op, whole, amount);
        let result = self.field(shifted, kept, Type::I32);
        self.write(d, result)
    }

    /// `popc`, `clz` and `brev`.
    pub(super) fn count_or_reverse(&mut self, inst: &mut Inst<'a>) -> Result {
        let (ty, [d, a]) = (inst.ty(&[&[B32, B64]])?, inst.operands()?);
        let a = self.read(a, ty)?;
        let result = match inst.mnemonic {
            "popc" => self.count(IntUnaryOp::CountOnes, a),
            "clz" => self.count(IntUnaryOp::LeadingZeros, a),
            _ => self.b.inst(Op::IntUnary(IntUnaryOp::ReverseBits), self.b.ty(a), &[a]),
        };
        self.write(d, result)
    }

    fn count(&mut self, op: IntUnaryOp, a: Value) -> Value {
        let count = self.b.inst(Op::IntUnary(op), self.b.ty(a), &[a]);
        self.b.resize(Type::I32, false, count)
    }

    pub(super) fn bfind(&mut self, inst: &mut Inst<'a>) -> Result {
        let (ty, [d, a]) = (inst.ty(&[&[U32, U64, S32, S64]])?, inst.operands()?);
        let mut a = self.read(a, ty)?;
        let top = self.b.ty(a).bits() - 1;
        if ty.is_signed() {
            let signs = self.b.int_const(IntOp::ShrS, a, top.into());
            a = self.b.int(IntOp::Xor, a, signs);
        }
        let zeros = self.count(IntUnaryOp::LeadingZeros, a);
        let result = if inst.flag("shiftamt") {
            let (found, none) = (self.b.compare_const(IntCondition::Ne, a, 0), self.b.constant(Type::I32, u64::MAX));
            self.b.select(found, zeros, none)
        } else {
            let top = self.b.constant(Type::I32, top.into());
            self.b.int(IntOp::Sub, top, zeros)
        };
        self.write(d, result)
    }

    /// The position and length of a bit field, of which only the low bytes count.
    fn position_and_length(&mut self, operands: [&'a Operand; 2]) -> Result<[Value; 2]> {
        Ok(self.read_all(operands, U32)?.map(|value| self.b.int_const(IntOp::And, value, 0xff)))
    }

    /// The lowest `length` bits of `a`, extended.
    fn extend_from(&mut self, a: Value, length: Value, signed: bool) -> Value {
        let ty = self.b.ty(a);
        let (width, length) =
            (self.b.constant(Type::I32, ty.bits().into()), self.b.int_const(IntOp::MinU, length, ty.bits().into()));
        let unused = self.b.int(IntOp::Sub, width, length);
        let raised = self.shift_by(IntOp::Shl, a, unused);
        self.shift_by(shift_right(signed), raised, unused)
    }

    pub(super) fn bfe(&mut self, inst: &mut Inst<'a>) -> Result {
        let (ty, [d, a, position, length]) = (inst.ty(&[&[U32, U64, S32, S64]])?, inst.operands()?);
        let (a, [position, length]) = (self.read(a, ty)?, self.position_and_length([position, length])?);
        let lowered = self.shift_by(shift_right(ty.is_signed()), a, position);
        let result = self.extend_from(lowered, length, ty.is_signed());
        self.write(d, result)
    }

    pub(super) fn bfi(&mut self, inst: &mut Inst<'a>) -> Result {
        let (ty, [d, field, base, position, length]) = (inst.ty(&[&[B32, B64]])?, inst.operands()?);
        let [field, base] = self.read_all([field, base], ty)?;
        let [position, length] = self.position_and_length([position, length])?;
        let mask = self.low_bits(self.b.ty(base), length);
        let [field, mask] = [field, mask].map(|value| self.shift_by(IntOp::Shl, value, position));
        let result = self.merge(base, field, mask);
        self.write(d, result)
    }

    /// `base`, with the bits of `field` wherever `mask` is set.
    pub(super) fn merge(&mut self, base: Value, field: Value, mask: Value) -> Value {
        let difference = self.b.int(IntOp::Xor, base, field);
        let changes = self.b.int(IntOp::And, difference, mask);
        self.b.int(IntOp::Xor, base, changes)
    }

    pub(super) fn bmsk(&mut self, inst: &mut Inst<'a>) -> Result {
        let (clamp, _, [d, position, length]) = (clamps(inst)?, inst.ty(&[&[B32]])?, inst.operands()?);
        let (position, length) = (self.bit_count(position, clamp)?, self.bit_count(length, clamp)?);
        let mask = self.low_bits(Type::I32, length);
        let result = self.b.int(IntOp::Shl, mask, position);
        self.write(d, result)
    }

    pub(super) fn szext(&mut self, inst: &mut Inst<'a>) -> Result {
        let (ty, [d, a, length]) = (inst.ty(&[WORDS])?, inst.operands()?);
        let (a, length) = (self.read(a, ty)?, self.bit_count(length, clamps(inst)?)?);
        let result = self.extend_from(a, length, ty.is_signed());
        self.write(d, result)
    }

    pub(super) fn prmt(&mut self, inst: &mut Inst<'a>) -> Result {
        let (ty, [d, low, high, control]) = (inst.ty(&[&[B32]])?, inst.operands()?);
        let [low, high, mut selector] = self.read_all([low, high, control], ty)?;
        if let Some(selectors) = inst.choice(PERMUTE_MODES) {
            let table = selectors.iter().rev().fold(0, |table, &selector| table << 16 | u64::from(selector));
            let table = self.b.constant(Type::I64, table);
            let row = self.b.int_const(IntOp::And, selector, 3);
            let shift = self.b.int_const(IntOp::Shl, row, 4);
            let chosen = self.shift_by(IntOp::ShrU, table, shift);
            selector = self.field(chosen, 0, Type::I32);
        }
        let source = self.pack(&[low, high], Type::I64);
        let bytes = [0, 4, 8, 12].map(|shift| {
            let nibble = self.field(selector, shift, Type::I32);
            let [index, sign_only] = [7, 8].map(|mask| self.b.int_const(IntOp::And, nibble, mask));
            let shift = self.b.int_const(IntOp::Shl, index, 3);
            let shifted = self.shift_by(IntOp::ShrU, source, shift);
            let byte = self.field(shifted, 0, Type::I8);
            self.shift_by(IntOp::ShrS, byte, sign_only)
        });
        let result = self.pack(&bytes, Type::I32);
        self.write(d, result)
    }
}

fn shift_right(signed: bool) -> IntOp {
    if signed { IntOp::ShrS } else { IntOp::ShrU }
}

fn clamps(inst: &mut Inst) -> Result<bool> {
    inst.required(&[("clamp", true), ("wrap", false)])
}
