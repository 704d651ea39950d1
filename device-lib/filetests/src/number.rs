//! Numbers in case files and in messages.

use anyhow::{Context, Result, bail};
use oxacc_ir::Type;

/// The type that PTX spells so.
pub fn parse_type(name: &str) -> Result<Type> {
    Ok(match name {
        "pred" => Type::Bool,
        "b8" | "u8" | "s8" => Type::I8,
        "b16" | "u16" | "s16" => Type::I16,
        "b32" | "u32" | "s32" => Type::I32,
        "b64" | "u64" | "s64" => Type::I64,
        "f32" => Type::F32,
        "f64" => Type::F64,
        _ => bail!("`{name}` is not a type"),
    })
}

/// The bits of a decimal number, or of anything given in hexadecimal.
pub fn parse(ty: Type, text: &str) -> Result<u64> {
    let bits = match (text.strip_prefix("0x"), ty) {
        (Some(digits), _) => u64::from_str_radix(&digits.replace('_', ""), 16).ok(),
        (_, Type::F32) => text.parse().ok().map(|number: f32| number.to_bits().into()),
        (_, Type::F64) => text.parse().ok().map(f64::to_bits),
        _ => text.parse().ok().map(|number: i128| number as u64),
    };
    bits.map(|bits| ty.truncate(bits)).with_context(|| format!("`{text}` is not a number of type {ty}"))
}

/// The value of a float.
pub fn as_float(ty: Type, bits: u64) -> Option<f64> {
    match ty {
        Type::F32 => Some(f32::from_bits(bits as u32).into()),
        Type::F64 => Some(f64::from_bits(bits)),
        _ => None,
    }
}

/// Whether two values are the same. All NaNs are, since PTX leaves their bits open.
pub fn same(ty: Type, a: u64, b: u64) -> bool {
    a == b || [a, b].into_iter().all(|bits| as_float(ty, bits).is_some_and(f64::is_nan))
}

/// A value for a message.
pub fn show(ty: Type, bits: u64) -> String {
    match as_float(ty, bits) {
        Some(number) => format!("{number:?} ({bits:#x})"),
        None => format!("{} ({bits:#x})", ty.sign_extend(bits)),
    }
}

/// A value as an operand in PTX.
pub fn literal(ty: Type, bits: u64) -> String {
    match ty {
        Type::F32 => format!("0f{bits:08x}"),
        Type::F64 => format!("0d{bits:016x}"),
        Type::Bool => bits.to_string(),
        _ if ty.sign_extend(bits).unsigned_abs() < 1 << 15 => ty.sign_extend(bits).to_string(),
        _ => format!("{bits:#x}"),
    }
}

/// How PTX spells a type without a sign.
pub fn suffix(ty: Type) -> String {
    match ty {
        Type::Bool => "pred".to_owned(),
        _ => format!("{}{}", if ty.is_float() { 'f' } else { 'u' }, ty.bits()),
    }
}
