//! Integer values as sums of multiples of other values, modulo the width of their type.

use std::collections::BTreeMap;

use oxacc_ir::{Builder, Function, IntOp, Op, Type, Value};

/// `constant + Σ factor · value`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Linear {
    /// The type of every part.
    pub ty: Type,
    /// The constant part.
    pub constant: u64,
    /// No factor is zero.
    pub terms: BTreeMap<Value, u64>,
}

impl Linear {
    /// Looks through sums, differences, complements, and products and shifts by constants, except at the values that are `opaque`.
    pub fn of(function: &Function, value: Value, opaque: &impl Fn(Value) -> bool) -> Self {
        let mut sum = Self { ty: function.ty(value), constant: 0, terms: BTreeMap::new() };
        sum.add(function, value, 1, opaque);
        sum
    }

    /// Adds `factor` times a value, looked through likewise.
    pub fn add(&mut self, function: &Function, value: Value, factor: u64, opaque: &impl Fn(Value) -> bool) {
        /// Bounds the work on expressions that share their parts.
        const MOST_STEPS: usize = 256;

        let mut work = vec![(value, factor)];
        for step in 0.. {
            let Some((value, factor)) = work.pop() else { break };
            let inst = function.inst(value).filter(|_| step < MOST_STEPS && !opaque(value));
            match inst {
                _ if let Some(bits) = function.as_const(value) => {
                    self.constant = self.ty.truncate(self.constant.wrapping_add(bits.wrapping_mul(factor)));
                }
                Some((Op::Int(IntOp::Add), &[a, b])) => work.extend([(a, factor), (b, factor)]),
                Some((Op::Int(IntOp::Sub), &[a, b])) => work.extend([(a, factor), (b, factor.wrapping_neg())]),
                Some((Op::Int(IntOp::Xor), &[a, b])) if function.as_signed(b) == Some(-1) => {
                    work.extend([(a, factor.wrapping_neg()), (b, factor)]);
                }
                Some((Op::Int(IntOp::Mul), &[a, b])) if let Some(bits) = function.as_const(b) => {
                    work.push((a, factor.wrapping_mul(bits)));
                }
                Some((Op::Int(IntOp::Shl), &[a, b])) if let Some(bits @ 0..64) = function.as_const(b) => {
                    work.push((a, factor << bits));
                }
                _ => {
                    let total = self.ty.truncate(self.terms.remove(&value).unwrap_or(0).wrapping_add(factor));
                    self.terms.extend((total != 0).then_some((value, total)));
                }
            }
        }
    }

    /// The sum as a signed number, if it is a constant.
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then(|| self.ty.sign_extend(self.constant))
    }

    /// The sum with every part divided, if that leaves no remainder.
    pub fn divided(mut self, divisor: i64) -> Option<Self> {
        for part in self.terms.values_mut().chain([&mut self.constant]) {
            let signed = Some(self.ty.sign_extend(*part)).filter(|signed| signed % divisor == 0)?;
            *part = self.ty.truncate((signed / divisor) as u64);
        }
        Some(self)
    }

    /// Computes the sum.
    pub fn emit(&self, builder: &mut Builder<'_>) -> Value {
        let constant = builder.constant(self.ty, self.constant);
        self.terms.iter().fold(constant, |sum, (&value, &factor)| {
            let product = builder.int_const(IntOp::Mul, value, factor as i64);
            builder.int(IntOp::Add, sum, product)
        })
    }
}
