//! Directed rounding and half precision, which Rust cannot ask of the hardware.

use rustc_apfloat::ieee::{Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

use super::float::widened;
use crate::{FloatOp, Rounding, Type};

/// The result of an operation whose rounding matters, or `None` for any other.
pub fn arithmetic(op: FloatOp, rounding: Rounding, ty: Type, operands: [u64; 3]) -> Option<u64> {
    match (op, ty) {
        (FloatOp::Sqrt, _) => Some(sqrt(ty, rounding, operands[0])),
        (_, Type::F32) => basic::<Single>(op, direction(rounding), operands),
        _ => basic::<Double>(op, direction(rounding), operands),
    }
}

fn basic<F: Float>(op: FloatOp, round: Round, operands: [u64; 3]) -> Option<u64> {
    let [a, b, c] = operands.map(|bits| F::from_bits(bits.into()));
    let result = match op {
        FloatOp::Add => a.add_r(b, round),
        FloatOp::Sub => a.sub_r(b, round),
        FloatOp::Mul => a.mul_r(b, round),
        FloatOp::Div => a.div_r(b, round),
        FloatOp::Fma => a.mul_add_r(b, c, round),
        FloatOp::Reciprocal => F::from_u128(1).value.div_r(a, round),
        _ => return None,
    };
    Some(result.value.to_bits() as u64)
}

/// Takes the nearest root, and steps to its neighbour if squaring shows it to lie on the wrong side.
fn sqrt(ty: Type, rounding: Rounding, bits: u64) -> u64 {
    let square = widened(ty, bits);
    let nearest = if ty == Type::F32 { (square as f32).sqrt().to_bits().into() } else { square.sqrt().to_bits() };
    // Scaling keeps the error of a tiny root from underflowing to zero.
    let scale = if square < 1.0 { 2f64.powi(256) } else { 1.0 };
    let root = widened(ty, nearest) * scale;
    let excess = root.mul_add(root, -(square * scale * scale));
    match rounding {
        Rounding::Zero | Rounding::Down if excess > 0.0 => nearest - 1,
        Rounding::Up if excess < 0.0 => nearest + 1,
        _ => nearest,
    }
}

pub fn from_int(to: Type, rounding: Rounding, value: i128) -> u64 {
    match to {
        Type::F32 => Single::from_i128_r(value, direction(rounding)).value.to_bits() as u64,
        _ => Double::from_i128_r(value, direction(rounding)).value.to_bits() as u64,
    }
}

pub fn narrow(rounding: Rounding, value: f64) -> u64 {
    convert::<Double, Single>(rounding, value.to_bits())
}

pub fn from_half(to: Type, bits: u64) -> u64 {
    match to {
        Type::F32 => convert::<Half, Single>(Rounding::Nearest, bits),
        _ => convert::<Half, Double>(Rounding::Nearest, bits),
    }
}

pub fn to_half(from: Type, rounding: Rounding, bits: u64) -> u64 {
    let value = widened(from, bits);
    // The bits of a half are an integer to the IR, so even a NaN needs one answer: that of `cvt`.
    if value.is_nan() { 0x7fff } else { convert::<Double, Half>(rounding, value.to_bits()) }
}

fn convert<From: FloatConvert<To>, To: Float>(rounding: Rounding, bits: u64) -> u64 {
    From::from_bits(bits.into()).convert_r(direction(rounding), &mut false).value.to_bits() as u64
}

fn direction(rounding: Rounding) -> Round {
    match rounding {
        Rounding::Nearest => Round::NearestTiesToEven,
        Rounding::Zero => Round::TowardZero,
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
    }
}
