//! Which varying integers are progressions: a first value plus the lane's number times a stride.
//!
//! Extending a progression to a wider type gives one only if it did not wrap between lanes. Where lanes that parted
//! join again with equal strides, they have one only if they all came the same way. Both are assumed here, and
//! [`super::lanes`] builds the tests.

use oxacc_ir::{Conversion, Function, IntOp, Op, SecondaryMap, Special, Value};
use oxacc_passes::analysis::Divergence;
use oxacc_passes::params;

use super::ops;

/// How a value changes from one lane to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stride {
    /// Not yet known, while a loop is analysed.
    #[default]
    Pending,
    /// By this much. A uniform value changes by 0.
    Constant(i64),
    /// By a uniform amount.
    Dynamic,
    /// In no known way.
    Irregular,
}

use Stride::{Constant, Dynamic, Irregular, Pending};

impl Stride {
    fn join(self, other: Self) -> Self {
        self.combine(other, |a, b| (a == b).then_some(a)).or(self).or(other)
    }

    fn or(self, other: Self) -> Self {
        if self == Pending { other } else { self }
    }

    fn combine(self, other: Self, constant: impl Fn(i64, i64) -> Option<i64>) -> Self {
        match (self, other) {
            (Irregular, _) | (_, Irregular) => Irregular,
            (Pending, _) | (_, Pending) => Pending,
            (Constant(a), Constant(b)) => constant(a, b).map_or(Dynamic, Constant),
            _ => Dynamic,
        }
    }
}

/// The stride of every value that [`Divergence`] saw.
pub struct Strides(SecondaryMap<Value, Stride>);

impl Strides {
    /// Analyses a kernel.
    pub fn new(kernel: &Function, divergence: &Divergence) -> Self {
        let mut this = Self(SecondaryMap::new());
        kernel.values.keys().filter(|&value| !divergence.varies(value)).for_each(|value| this.0[value] = Constant(0));
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &divergence.schedule.order {
                let data = &kernel.blocks[block];
                for (position, &value) in data.params.iter().chain(&data.insts).enumerate() {
                    let stride = match kernel.inst(value) {
                        _ if !divergence.varies(value) => continue,
                        _ if !kernel.ty(value).is_int() => Irregular,
                        Some((op, operands)) => this.computed(kernel, divergence, op, operands),
                        None => match params::incoming(kernel, &divergence.schedule.cfg, block, position)
                            .fold(Pending, |all, arg| all.join(this.of(arg)))
                        {
                            Constant(0) | Dynamic if divergence.blocks[block].merges => Irregular,
                            stride => stride,
                        },
                    };
                    let stride = match stride {
                        Constant(stride) => Constant(kernel.ty(value).sign_extend(stride as u64)),
                        other => other,
                    };
                    let joined = this.of(value).join(stride);
                    changed |= std::mem::replace(&mut this.0[value], joined) != joined;
                }
            }
        }
        this
    }

    /// The stride of a value.
    pub fn of(&self, value: Value) -> Stride {
        self.0[value]
    }

    /// Whether a value is uniform or a progression.
    pub fn is_regular(&self, value: Value) -> bool {
        matches!(self.of(value), Constant(_) | Dynamic)
    }

    fn computed(&self, kernel: &Function, divergence: &Divergence, op: Op, operands: &[Value]) -> Stride {
        let factor = |value| kernel.as_signed(value).map_or(Dynamic, Constant);
        let times = |a, b| self.of(a).combine(factor(b), |a, b| Some(a.wrapping_mul(b)));
        match (op, operands) {
            (Op::Special(Special::Lane) | ops::ENTER_REGION, _) => Constant(1),
            (Op::Int(IntOp::Add), &[a, b]) => self.of(a).combine(self.of(b), |a, b| Some(a.wrapping_add(b))),
            (Op::Int(IntOp::Sub), &[a, b]) => self.of(a).combine(self.of(b), |a, b| Some(a.wrapping_sub(b))),
            (Op::Int(IntOp::Mul), &[a, b]) if !divergence.varies(b) => times(a, b),
            (Op::Int(IntOp::Mul), &[a, b]) if !divergence.varies(a) => times(b, a),
            (Op::Int(IntOp::Shl), &[a, b]) if !divergence.varies(b) => {
                self.of(a).combine(factor(b), |a, b| a.checked_shl(u32::try_from(b).ok()?))
            }
            (Op::Convert(Conversion::Truncate | Conversion::ZeroExtend | Conversion::SignExtend), &[a]) => self.of(a),
            (Op::Select, &[condition, a, b]) if !divergence.varies(condition) => self.of(a).join(self.of(b)),
            _ => Irregular,
        }
    }
}
