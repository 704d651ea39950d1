//! Floating-point operations: on the host's hardware when they round to nearest, and otherwise in software.

use super::soft;
use crate::{FloatCondition, FloatMode, FloatOp, Rounding, Type};

/// Defines a function that computes an operation in one of the host's float types.
macro_rules! on_hardware {
    ($name:ident, $float:ty) => {
        #[inline(always)]
        fn $name(op: FloatOp, rounding: Rounding, operands: [u64; 3]) -> u64 {
            let value = |bits: u64| <$float>::from_bits(bits as _);
            let (a, b, c) = (value(operands[0]), value(operands[1]), value(operands[2]));
            let result = match op {
                FloatOp::Add => a + b,
                FloatOp::Sub => a - b,
                FloatOp::Mul => a * b,
                FloatOp::Div => a / b,
                FloatOp::Fma => a.mul_add(b, c),
                FloatOp::Min if b.is_nan() || a < b || (a == b && a.is_sign_negative()) => a,
                FloatOp::Max if b.is_nan() || a > b || (a == b && b.is_sign_negative()) => a,
                FloatOp::Min | FloatOp::Max => b,
                FloatOp::CopySign => a.copysign(b),
                FloatOp::Neg => -a,
                FloatOp::Abs => a.abs(),
                FloatOp::Sqrt => a.sqrt(),
                FloatOp::Reciprocal => a.recip(),
                FloatOp::ReciprocalSqrt => a.sqrt().recip(),
                // Not the system's maths library, whose last bits differ between versions.
                FloatOp::Sin => libm::Libm::<$float>::sin(a),
                FloatOp::Cos => libm::Libm::<$float>::cos(a),
                FloatOp::Tanh => libm::Libm::<$float>::tanh(a),
                FloatOp::Log2 => libm::Libm::<$float>::log2(a),
                FloatOp::Exp2 => libm::Libm::<$float>::exp2(a),
                FloatOp::Round => match rounding {
                    Rounding::Nearest => a.round_ties_even(),
                    Rounding::Zero => a.trunc(),
                    Rounding::Down => a.floor(),
                    Rounding::Up => a.ceil(),
                },
            };
            result.to_bits().into()
        }
    };
}
on_hardware!(single, f32);
on_hardware!(double, f64);

/// Computes [`crate::Op::Float`].
#[inline(always)]
pub fn float(op: FloatOp, mode: FloatMode, ty: Type, [a, b, c]: [u64; 3]) -> u64 {
    let operands = [flushed(mode, ty, a), flushed(mode, ty, b), flushed(mode, ty, c)];
    let rounding = mode.rounding();
    let directed = if rounding == Rounding::Nearest { None } else { soft::arithmetic(op, rounding, ty, operands) };
    let result = match directed {
        Some(result) => result,
        None if ty == Type::F32 => single(op, rounding, operands),
        None => double(op, rounding, operands),
    };
    flushed(mode, ty, result)
}

/// Computes [`crate::Op::FloatCompare`] on operands of type `ty`.
#[inline(always)]
pub fn float_compare(condition: FloatCondition, ty: Type, a: u64, b: u64) -> bool {
    let (a, b) = (widened(ty, a), widened(ty, b));
    let unordered = a.is_nan() | b.is_nan();
    match condition {
        FloatCondition::Eq => a == b,
        FloatCondition::Ne => !unordered & (a != b),
        FloatCondition::Lt => a < b,
        FloatCondition::Le => a <= b,
        FloatCondition::Gt => a > b,
        FloatCondition::Ge => a >= b,
        FloatCondition::EqU => unordered | (a == b),
        FloatCondition::NeU => a != b,
        FloatCondition::LtU => unordered | (a < b),
        FloatCondition::LeU => unordered | (a <= b),
        FloatCondition::GtU => unordered | (a > b),
        FloatCondition::GeU => unordered | (a >= b),
        FloatCondition::Ordered => !unordered,
        FloatCondition::Unordered => unordered,
    }
}

#[inline(always)]
pub(super) fn from_int(to: Type, from: Type, signed: bool, rounding: Rounding, a: u64) -> u64 {
    let signed_a = from.sign_extend(a);
    match (rounding, to, signed) {
        (Rounding::Nearest, Type::F32, true) => (signed_a as f32).to_bits().into(),
        (Rounding::Nearest, Type::F32, false) => (a as f32).to_bits().into(),
        (Rounding::Nearest, _, true) => (signed_a as f64).to_bits(),
        (Rounding::Nearest, _, false) => (a as f64).to_bits(),
        _ => soft::from_int(to, rounding, if signed { signed_a.into() } else { a.into() }),
    }
}

#[inline(always)]
pub(super) fn to_int(to: Type, from: Type, signed: bool, rounding: Rounding, a: u64) -> u64 {
    let value = widened(from, a);
    let top_bit = 1u64 << (to.bits() - 1);
    if value.is_nan() {
        return if from == Type::F64 || to == Type::I64 { top_bit } else { 0 };
    }
    // The casts below round towards zero themselves, and saturate at 64 bits.
    let whole = match rounding {
        Rounding::Zero => value,
        _ => f64::from_bits(double(FloatOp::Round, rounding, [value.to_bits(), 0, 0])),
    };
    if signed {
        let greatest = (top_bit - 1) as i64;
        to.truncate((whole as i64).clamp(!greatest, greatest) as u64)
    } else {
        (whole as u64).min(to.truncate(u64::MAX))
    }
}

/// Converts between the two float types. As in `cvt`, only the single-precision side is flushed.
#[inline(always)]
pub(super) fn resize(to: Type, from: Type, mode: FloatMode, a: u64) -> u64 {
    let value = widened(from, if from == Type::F32 { flushed(mode, from, a) } else { a });
    match (to, mode.rounding()) {
        (Type::F64, _) => value.to_bits(),
        (_, Rounding::Nearest) => flushed(mode, to, (value as f32).to_bits().into()),
        (_, rounding) => flushed(mode, to, soft::narrow(rounding, value)),
    }
}

/// The same number as a double, which holds either type exactly.
#[inline(always)]
pub(super) fn widened(ty: Type, bits: u64) -> f64 {
    if ty == Type::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

#[inline(always)]
fn flushed(mode: FloatMode, ty: Type, bits: u64) -> u64 {
    let exponent = if ty == Type::F32 { f32::INFINITY.to_bits().into() } else { f64::INFINITY.to_bits() };
    if mode.flush && bits & exponent == 0 { bits & (1 << (ty.bits() - 1)) } else { bits }
}
