//! The one definition of what each operation computes, after the PTX manual.
//!
//! Values are bits, zero above their type's width. The function for each family of operations is always inlined, so a
//! caller that passes a constant operation and type gets just the instructions for that case.

mod float;
mod soft;

pub use float::{float, float_compare};

use crate::{
    AtomicOp, Conversion, FloatMode, FloatOp, IntCondition, IntOp, IntUnaryOp, Op, ShuffleMode, Space, Type, WARP_SIZE,
};

/// Computes an operation that [`Op::is_arithmetic`]. `operand` is the type of its first operand.
///
/// # Panics
///
/// On any other operation.
pub fn evaluate(op: Op, result: Type, operand: Type, operands: [u64; 3]) -> u64 {
    let [a, b, c] = operands;
    match op {
        Op::Int(op) => int(op, result, a, b),
        Op::IntUnary(op) => int_unary(op, result, a),
        Op::IntCompare(condition) => int_compare(condition, operand, a, b).into(),
        Op::Float(op, mode) => float(op, mode, result, operands),
        Op::FloatCompare(condition) => float_compare(condition, operand, a, b).into(),
        Op::Convert(conversion) => convert(conversion, result, operand, a),
        Op::Select if a != 0 => b,
        Op::Select => c,
        _ => panic!("{op:?} is not arithmetic"),
    }
}

/// Computes [`Op::Int`].
#[inline(always)]
pub fn int(op: IntOp, ty: Type, a: u64, b: u64) -> u64 {
    let (signed_a, signed_b) = (ty.sign_extend(a), ty.sign_extend(b));
    let width = u64::from(ty.bits());
    ty.truncate(match op {
        IntOp::Add => a.wrapping_add(b),
        IntOp::Sub => a.wrapping_sub(b),
        IntOp::Mul => a.wrapping_mul(b),
        IntOp::MulHighS => (i128::from(signed_a).wrapping_mul(signed_b.into()) >> width) as u64,
        IntOp::MulHighU => (u128::from(a).wrapping_mul(b.into()) >> width) as u64,
        IntOp::DivS | IntOp::DivU if b == 0 => u64::MAX,
        IntOp::RemS | IntOp::RemU if b == 0 => a,
        IntOp::DivS => signed_a.wrapping_div(signed_b) as u64,
        IntOp::DivU => a / b,
        IntOp::RemS => signed_a.wrapping_rem(signed_b) as u64,
        IntOp::RemU => a % b,
        IntOp::And => a & b,
        IntOp::Or => a | b,
        IntOp::Xor => a ^ b,
        IntOp::Shl | IntOp::ShrU if b >= width => 0,
        IntOp::Shl => a.wrapping_shl(b as u32),
        IntOp::ShrU => a.wrapping_shr(b as u32),
        IntOp::ShrS => signed_a.wrapping_shr(b.min(63) as u32) as u64,
        IntOp::MinS => signed_a.min(signed_b) as u64,
        IntOp::MinU => a.min(b),
        IntOp::MaxS => signed_a.max(signed_b) as u64,
        IntOp::MaxU => a.max(b),
    })
}

/// Computes [`Op::IntUnary`].
#[inline(always)]
pub fn int_unary(op: IntUnaryOp, ty: Type, a: u64) -> u64 {
    let unused = 64 - ty.bits();
    match op {
        IntUnaryOp::Abs => ty.sign_extend(a).unsigned_abs(),
        IntUnaryOp::CountOnes => a.count_ones().into(),
        IntUnaryOp::LeadingZeros => (a.leading_zeros() - unused).into(),
        IntUnaryOp::ReverseBits => a.reverse_bits() >> unused,
    }
}

/// Computes [`Op::IntCompare`] on operands of type `ty`.
#[inline(always)]
pub fn int_compare(condition: IntCondition, ty: Type, a: u64, b: u64) -> bool {
    let (signed_a, signed_b) = (ty.sign_extend(a), ty.sign_extend(b));
    match condition {
        IntCondition::Eq => a == b,
        IntCondition::Ne => a != b,
        IntCondition::LtS => signed_a < signed_b,
        IntCondition::LeS => signed_a <= signed_b,
        IntCondition::GtS => signed_a > signed_b,
        IntCondition::GeS => signed_a >= signed_b,
        IntCondition::LtU => a < b,
        IntCondition::LeU => a <= b,
        IntCondition::GtU => a > b,
        IntCondition::GeU => a >= b,
    }
}

/// Computes [`Op::Convert`].
#[inline(always)]
pub fn convert(conversion: Conversion, to: Type, from: Type, a: u64) -> u64 {
    match conversion {
        Conversion::Truncate => to.truncate(a),
        Conversion::ZeroExtend | Conversion::Bitcast => a,
        Conversion::SignExtend => to.truncate(from.sign_extend(a) as u64),
        Conversion::IntToFloat { signed, rounding } => float::from_int(to, from, signed, rounding, a),
        Conversion::FloatToInt { signed, rounding } => float::to_int(to, from, signed, rounding, a),
        Conversion::FloatToFloat(mode) => float::resize(to, from, mode, a),
        Conversion::HalfToFloat => soft::from_half(to, a),
        Conversion::FloatToHalf(rounding) => soft::to_half(from, rounding, a),
    }
}

/// What an atomic instruction leaves in memory that held `old`. `space` is where that memory lies: for a generic
/// address, the space that it leads into.
pub fn atomic_update(op: AtomicOp, space: Space, ty: Type, old: u64, operand: u64) -> u64 {
    match op {
        AtomicOp::Combine(combine) => evaluate(combine.op(), ty, ty, [old, operand, 0]),
        AtomicOp::AddFlushing => {
            let mode = FloatMode { flush: space != Space::Shared, ..FloatMode::default() };
            float(FloatOp::Add, mode, ty, [old, operand, 0])
        }
        AtomicOp::Exchange => operand,
        AtomicOp::Increment if old >= operand => 0,
        AtomicOp::Increment => old + 1,
        AtomicOp::Decrement if old == 0 || old > operand => operand,
        AtomicOp::Decrement => old - 1,
    }
}

/// The lane that `lane` reads in a shuffle with the operands `b` and `c`, or `None` if that is out of range.
#[inline]
pub fn shuffle_source(mode: ShuffleMode, lane: u32, b: u32, c: u32) -> Option<u32> {
    let (b, clamp, segment) = (b % WARP_SIZE, c % WARP_SIZE, (c >> 8) % WARP_SIZE);
    let first = lane & segment;
    let limit = first | (clamp & !segment);
    match mode {
        ShuffleMode::Up => lane.checked_sub(b).filter(|&source| source >= limit),
        ShuffleMode::Down => Some(lane + b).filter(|&source| source <= limit),
        ShuffleMode::Butterfly => Some(lane ^ b).filter(|&source| source <= limit),
        ShuffleMode::Index => Some(first | (b & !segment)).filter(|&source| source <= limit),
    }
}
