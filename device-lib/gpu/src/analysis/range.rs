//! Interval arithmetic on the IR's operations.

use oxacc_ir::{Conversion, IntCondition, IntOp, Op, Type, evaluate};

/// The values from `low` to `high`. Bits are read as a signed number of their type's width, and a `Bool` as 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Range {
    pub low: i64,
    pub high: i64,
}

impl Range {
    pub fn exactly(ty: Type, bits: u64) -> Self {
        let value = if ty == Type::Bool { (bits & 1).cast_signed() } else { ty.sign_extend(bits) };
        Self { low: value, high: value }
    }

    /// Every value of a type.
    pub fn any(ty: Type) -> Self {
        let high = (ty.truncate(u64::MAX) >> 1).cast_signed();
        if ty == Type::Bool { Self { low: 0, high: 1 } } else { Self { low: !high, high } }
    }

    /// The `I32`s from `first` up to but not including `end`.
    pub fn between(first: u32, end: u32) -> Self {
        Self::fitting(Type::I32, first.into(), i128::from(end.max(first.saturating_add(1))) - 1)
    }

    /// These bounds, unless arithmetic in `ty` would wrap before it reached them.
    fn fitting(ty: Type, low: i128, high: i128) -> Self {
        let any = Self::any(ty);
        if low >= any.low.into() && high <= any.high.into() { Self { low: low as i64, high: high as i64 } } else { any }
    }

    pub fn single(self) -> Option<i64> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn union(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// The results of an arithmetic `op` of type `ty`, whose first operand has the type `from`.
    pub fn apply(op: Op, ty: Type, from: Type, operands: &[Range]) -> Self {
        if operands.iter().all(|operand| operand.low == operand.high) {
            let bits = |index: usize| {
                let ty = if op == Op::Select && index > 0 { ty } else { from };
                operands.get(index).map_or(0, |operand| ty.truncate(operand.low.cast_unsigned()))
            };
            return Self::exactly(ty, evaluate(op, ty, from, std::array::from_fn(bits)));
        }
        let bounded = match (op, operands) {
            (Op::Int(op), &[a, b]) => Self::int(op, ty, a, b),
            (Op::IntCompare(condition), &[a, b]) => Self::compare(condition, a, b),
            (Op::Select, &[condition, a, b]) => {
                Some(condition.single().map_or(a.union(b), |holds| if holds == 1 { a } else { b }))
            }
            (Op::Convert(Conversion::ZeroExtend), &[a]) if a.low >= 0 => Some(a),
            (Op::Convert(Conversion::SignExtend), &[a]) if from != Type::Bool => Some(a),
            (Op::Convert(Conversion::Truncate), &[a]) => Some(Self::fitting(ty, a.low.into(), a.high.into())),
            _ => None,
        };
        bounded.unwrap_or(Self::any(ty))
    }

    fn int(op: IntOp, ty: Type, a: Self, b: Self) -> Option<Self> {
        let (unsigned, shift) = (a.low >= 0 && b.low >= 0, b.low >= 0 && b.high < ty.bits().into());
        // Each of these is monotonic in either operand, so its extremes lie at the corners.
        let function: fn(i128, i128) -> i128 = match op {
            IntOp::And if ty == Type::Bool => i128::min,
            IntOp::Or if ty == Type::Bool => i128::max,
            IntOp::Add => |a, b| a + b,
            IntOp::Sub => |a, b| a - b,
            IntOp::Mul => |a, b| a * b,
            IntOp::DivS if b.low > 0 => |a, b| a / b,
            IntOp::DivU if unsigned && b.low > 0 => |a, b| a / b,
            IntOp::Shl if shift => |a, b| a << b,
            IntOp::ShrS if shift => |a, b| a >> b,
            IntOp::ShrU if shift && unsigned => |a, b| a >> b,
            IntOp::MinS => i128::min,
            IntOp::MaxS => i128::max,
            IntOp::MinU if unsigned => i128::min,
            IntOp::MaxU if unsigned => i128::max,
            _ => return None,
        };
        let corners = [(a.low, b.low), (a.low, b.high), (a.high, b.low), (a.high, b.high)];
        let corners = corners.map(|(a, b)| function(a.into(), b.into()));
        Some(Self::fitting(ty, corners.into_iter().min()?, corners.into_iter().max()?))
    }

    fn compare(condition: IntCondition, a: Self, b: Self) -> Option<Self> {
        use IntCondition::*;
        let always = |condition| match condition {
            Eq => false,
            Ne => a.high < b.low || b.high < a.low,
            _ if !condition.is_signed() && (a.low < 0 || b.low < 0) => false,
            LtS | LtU => a.high < b.low,
            LeS | LeU => a.high <= b.low,
            GtS | GtU => a.low > b.high,
            GeS | GeU => a.low >= b.high,
        };
        let holds = always(condition);
        (holds || always(condition.negated())).then(|| Self::exactly(Type::Bool, holds.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Bytes are few enough to try every operand in each of these intervals.
    #[test]
    fn every_result_lies_in_its_interval() {
        use {IntCondition::*, IntOp::*};
        let ends = [-128, -127, -9, -1, 0, 1, 3, 7, 8, 126, 127];
        let ranges: Vec<_> = ends
            .iter()
            .flat_map(|&low| ends.map(|high| Range { low, high }))
            .filter(|it| (0..20).contains(&(it.high - it.low)))
            .collect();
        let ints = [Add, Sub, Mul, DivS, DivU, RemS, Shl, ShrS, ShrU, MinS, MinU, MaxS, MaxU, And, Or];
        let ints = ints.map(|op| (Op::Int(op), Type::I8));
        let comparisons = [Eq, Ne, LtS, LeS, GtS, GeS, LtU, LeU, GtU, GeU].map(|it| (Op::IntCompare(it), Type::Bool));
        for (op, ty) in ints.into_iter().chain(comparisons) {
            for (a, b) in ranges.iter().flat_map(|&a| ranges.iter().map(move |&b| (a, b))) {
                let range = Range::apply(op, ty, Type::I8, &[a, b]);
                for (x, y) in (a.low..=a.high).flat_map(|x| (b.low..=b.high).map(move |y| (x, y))) {
                    let bits = [x, y, 0].map(|value| Type::I8.truncate(value.cast_unsigned()));
                    let result = Range::exactly(ty, evaluate(op, ty, Type::I8, bits));
                    assert_eq!(range.union(result), range, "{op} of {x} and {y}, within {a:?} and {b:?}");
                }
            }
        }
    }
}
