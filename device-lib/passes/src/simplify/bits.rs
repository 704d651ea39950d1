//! Identities of conversions, of fields within words, and of 64-bit values that PTX splits into halves and joins again.

use oxacc_ir::Conversion::{self, Bitcast, SignExtend, Truncate, ZeroExtend};
use oxacc_ir::{Function, IntOp, Op, Type, Value};

use super::Simplifier;

impl Simplifier<'_> {
    pub(super) fn convert(&mut self, outer: Conversion, ty: Type, a: Value) -> Option<Value> {
        if matches!(outer, Bitcast | Truncate) && self.function.is_undefined(a) {
            return Some(self.function.undefined(ty));
        }
        if (outer, ty) == (Truncate, Type::I32) {
            let halves = |value| halves(self.function, value);
            let high = shifted(self.function, a, IntOp::ShrU).and_then(halves).map(|(_, high)| high);
            if let Some(half) = high.or(halves(a).map(|(low, _)| low)) {
                return Some(half);
            }
        }
        if let Some(part) = (outer == Truncate).then(|| supplier(self.function, a, ty.truncate(u64::MAX))).flatten() {
            return Some(self.make(Op::Convert(Truncate), ty, &[part]));
        }
        let (Op::Convert(inner), &[x]) = self.function.inst(a)? else { return None };
        let from = self.function.ty(x);
        let conversion = match (outer, inner) {
            (Bitcast, Bitcast) => return Some(x),
            (Truncate, ZeroExtend | SignExtend) if from == ty => return Some(x),
            (Truncate, ZeroExtend | SignExtend) if from.bits() < ty.bits() => inner,
            (Truncate, ZeroExtend | SignExtend | Truncate) => Truncate,
            (ZeroExtend | SignExtend, ZeroExtend) | (SignExtend, SignExtend) => inner,
            _ => return None,
        };
        Some(self.make(Op::Convert(conversion), ty, &[x]))
    }

    /// Takes a field out of a word that it was put into.
    pub(super) fn shift_right(&mut self, word: Value, amount: u64) -> Option<Value> {
        let ones = self.function.ty(word).truncate(u64::MAX);
        let lost = ones & !ones.checked_shr(amount.try_into().ok()?)?;
        match self.function.inst(word)? {
            (Op::Int(IntOp::Shl), &[field, by]) if self.function.as_const(by) == Some(amount) => {
                (possible_bits(self.function, field) & lost == 0).then_some(field)
            }
            _ => supplier(self.function, word, ones & ones << amount)
                .map(|part| self.make_int(IntOp::ShrU, part, amount)),
        }
    }

    /// The value whose halves `low | high` puts together, if both went the same way.
    pub(super) fn rejoin_halves(&mut self, low: Value, high: Value) -> Option<Value> {
        let (low, high) = packed(self.function, low, high)?;
        if let Some(whole) = self.whole(low, high) {
            return Some(whole);
        }
        let (op @ Op::Shuffle(_), &[low_source, lane, clamp, members]) = self.function.inst(low)? else { return None };
        let (high_op, &[high_source, high_lane, high_clamp, high_members]) = self.function.inst(high)? else {
            return None;
        };
        let same_members = members == high_members
            || [members, high_members].iter().all(|&mask| self.function.op(mask) == Some(Op::ActiveMask));
        // The one shuffle runs here, so the same lanes must have run the two.
        let recent = || self.function.blocks[self.block].insts.iter().rev().take(16);
        let is_here = [low, high].iter().all(|half| recent().any(|inst| inst == half));
        if (op, lane, clamp) != (high_op, high_lane, high_clamp) || !same_members || !is_here {
            return None;
        }
        let whole = self.whole(low_source, high_source)?;
        Some(self.make(op, Type::I64, &[whole, lane, clamp, members]))
    }

    /// The 64-bit value with these halves, if there is one already.
    fn whole(&self, low: Value, high: Value) -> Option<Value> {
        let (Op::Convert(Truncate), &[upper]) = self.function.inst(high)? else { return None };
        let whole = shifted(self.function, upper, IntOp::ShrU)?;
        let is_low = match (self.function.inst(low), self.function.inst(whole)) {
            (Some((Op::Convert(Truncate), &[source])), _) if source == whole => true,
            (_, Some((Op::Convert(ZeroExtend | SignExtend), &[source]))) => source == low,
            _ => false,
        };
        is_low.then_some(whole)
    }
}

/// An operand of `value` that alone gives it the `wanted` bits.
fn supplier(function: &Function, value: Value, wanted: u64) -> Option<Value> {
    match function.inst(value)? {
        (Op::Int(IntOp::And), &[a, mask]) if function.as_const(mask)? & wanted == wanted => Some(a),
        (Op::Int(IntOp::Or), &[a, b]) if possible_bits(function, a) & wanted == 0 => Some(b),
        (Op::Int(IntOp::Or), &[a, b]) if possible_bits(function, b) & wanted == 0 => Some(a),
        _ => None,
    }
}

/// The bits that may be set in a value.
fn possible_bits(function: &Function, value: Value) -> u64 {
    let known = match function.inst(value) {
        Some((Op::Convert(ZeroExtend), &[narrow])) => Some(function.ty(narrow).truncate(u64::MAX)),
        Some((Op::Int(IntOp::And), &[_, mask])) => function.as_const(mask),
        Some((Op::Int(IntOp::Shl), &[a, by])) if let Some(by @ ..64) = function.as_const(by) => {
            Some(possible_bits(function, a) << by)
        }
        _ => function.as_const(value),
    };
    function.ty(value).truncate(known.unwrap_or(u64::MAX))
}

/// The `I64` that `value` shifts by 32.
fn shifted(function: &Function, value: Value, shift: IntOp) -> Option<Value> {
    let (op, &[a, amount]) = function.inst(value)? else { return None };
    (op == Op::Int(shift) && function.ty(a) == Type::I64 && function.as_const(amount) == Some(32)).then_some(a)
}

/// The two `I32`s that `low | high` packs.
fn packed(function: &Function, low: Value, high: Value) -> Option<(Value, Value)> {
    let widened = |value| match function.inst(value)? {
        (Op::Convert(ZeroExtend), &[half]) if function.ty(half) == Type::I32 => Some(half),
        _ => None,
    };
    Some((widened(low)?, widened(shifted(function, high, IntOp::Shl)?)?))
}

fn halves(function: &Function, value: Value) -> Option<(Value, Value)> {
    let (Op::Int(IntOp::Or), &[a, b]) = function.inst(value)? else { return None };
    packed(function, a, b).or_else(|| packed(function, b, a))
}
