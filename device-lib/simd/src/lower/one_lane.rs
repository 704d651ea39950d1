//! Computes varying values for a single lane, whose number is uniform.

use oxacc_ir::{Builder, Function, Op, Special, Value};
use oxacc_passes::analysis::Divergence;
use rustc_hash::FxHashMap;

use super::ops;

/// Index arithmetic is done again on scalars, so that it need not exist as vectors. The rest is picked out of those.
pub struct OneLane<'a> {
    divergence: &'a Divergence,
    lane: Value,
    known: FxHashMap<Value, Value>,
}

impl<'a> OneLane<'a> {
    /// For values that dominate wherever they will be asked for.
    pub fn new(divergence: &'a Divergence, lane: Value) -> Self {
        Self { divergence, lane, known: FxHashMap::default() }
    }

    /// The lane's value.
    pub fn value(&mut self, builder: &mut Builder<'_>, value: Value) -> Value {
        let computed = match builder.function.inst(value).map(|(op, operands)| (op, operands.to_vec())) {
            _ if is_uniform(builder.function, self.divergence, value) => return value,
            _ if let Some(&known) = self.known.get(&value) => return known,
            Some((Op::Special(Special::Lane) | ops::ENTER_REGION, _)) => self.lane,
            Some((op @ (Op::Int(_) | Op::Convert(_)), operands)) if builder.ty(operands[0]).is_int() => {
                let operands: Vec<_> = operands.into_iter().map(|operand| self.value(builder, operand)).collect();
                builder.inst(op, builder.ty(value), &operands)
            }
            _ => ops::from_lane(builder, value, self.lane),
        };
        self.known.insert(value, computed);
        computed
    }
}

/// Whether a value is the same in every lane. It may have been computed since the analysis.
pub fn is_uniform(kernel: &Function, divergence: &Divergence, value: Value) -> bool {
    match divergence.knows(value) {
        true => !divergence.varies(value),
        false => kernel.operands(value).iter().all(|&operand| is_uniform(kernel, divergence, operand)),
    }
}
