//! Values that grow by the same step on every trip of a loop, and the tests that end loops.

use oxacc_ir::analysis::{EdgeId, Loop};
use oxacc_ir::{Block, Builder, Conversion, Def, EntitySet, Function, IntCondition, IntOp, Op, Terminator, Value};
use oxacc_passes::analysis::{Divergence, Linear};

use super::one_lane::is_uniform;

/// A loop of a kernel in loop form, with its invariants hoisted.
pub struct LoopView<'a> {
    /// The analysis that found it.
    pub divergence: &'a Divergence,
    /// The loop.
    pub id: Loop,
    /// Its first block.
    pub header: Block,
    /// The jump from the preheader.
    pub entry: EdgeId,
    /// The jump from the latch.
    pub back_edge: EdgeId,
    /// The values that it defines.
    pub inside: EntitySet<Value>,
}

/// `start + step * trip`, where both are computed in the preheader.
#[derive(Clone, Copy, Debug)]
pub struct Evolution {
    /// The value on the first trip.
    pub start: Value,
    /// Uniform.
    pub step: Value,
}

/// A loop goes on while `tested` compares so with the invariant `bound`.
#[derive(Clone, Copy, Debug)]
pub struct Test {
    /// The comparison that the branch uses.
    pub comparison: Value,
    /// Under which the loop goes on.
    pub condition: IntCondition,
    /// The left side.
    pub tested: Value,
    /// How that changes.
    pub evolution: Evolution,
    /// The right side.
    pub bound: Value,
}

impl<'a> LoopView<'a> {
    /// Looks at one loop.
    pub fn new(kernel: &Function, divergence: &'a Divergence, id: Loop) -> Self {
        let data = &divergence.schedule.loops[id];
        let mut inside = EntitySet::new();
        for &block in &data.blocks {
            inside.extend(kernel.blocks[block].params.iter().chain(&kernel.blocks[block].insts).copied());
        }
        Self { divergence, id, header: data.header, entry: data.entries[0], back_edge: data.back_edges[0], inside }
    }

    /// What a parameter of the header gets on an edge.
    pub fn argument(&self, kernel: &Function, edge: EdgeId, param: Value) -> Option<Value> {
        let position = kernel.blocks[self.header].params.iter().position(|&other| other == param)?;
        Some(kernel.edge(edge).args[position])
    }

    /// Whether a sum is the same in every lane and on every trip.
    pub fn is_constant(&self, kernel: &Function, sum: &Linear) -> bool {
        sum.terms.keys().all(|&term| !self.inside.contains(term) && is_uniform(kernel, self.divergence, term))
    }

    /// How a value changes, if it does so evenly.
    pub fn evolve(&self, kernel: &mut Function, value: Value) -> Option<Evolution> {
        let ty = kernel.ty(value);
        let is_outside = |value| !self.inside.contains(value);
        if is_outside(value) {
            return Some(Evolution { start: value, step: kernel.constant(ty, 0) });
        }
        if kernel.values[value].def == Def::Param && ty.is_int() {
            let mut step = Linear::of(kernel, self.argument(kernel, self.back_edge, value)?, &is_outside);
            step.add(kernel, value, u64::MAX, &is_outside);
            let start = self.argument(kernel, self.entry, value).filter(|_| self.is_constant(kernel, &step))?;
            return Some(Evolution { start, step: step.emit(&mut Builder::new(kernel, self.entry.from)) });
        }
        let (op, operands) = kernel.inst(value).map(|(op, operands)| (op, operands.to_vec()))?;
        let is_scaled = matches!(op, Op::Int(IntOp::Mul | IntOp::Shl)) && kernel.as_const(operands[1]).is_some();
        if !is_scaled && !matches!(op, Op::Int(IntOp::Add | IntOp::Sub) | Op::Convert(Conversion::Truncate)) {
            return None;
        }
        let parts = operands.iter().map(|&operand| self.evolve(kernel, operand)).collect::<Option<Vec<_>>>()?;
        let (starts, mut steps): (Vec<_>, Vec<_>) = parts.iter().map(|part| (part.start, part.step)).unzip();
        if is_scaled {
            steps[1] = operands[1];
        }
        let builder = &mut Builder::new(kernel, self.entry.from);
        Some(Evolution { start: builder.inst(op, ty, &starts), step: builder.inst(op, ty, &steps) })
    }

    /// The test behind an exit, if it runs on every trip and is of that form.
    pub fn test(&self, kernel: &mut Function, exit: EdgeId) -> Option<Test> {
        let Terminator::Branch { condition: comparison, .. } = kernel.blocks[exit.from].terminator else { return None };
        let (Op::IntCompare(condition), &[a, b]) = kernel.inst(comparison)? else { return None };
        let schedule = &self.divergence.schedule;
        if schedule.loops.innermost(exit.from) != Some(self.id)
            || !schedule.dominators.dominates(exit.from, self.back_edge.from)
        {
            return None;
        }
        let condition = if exit.index == 0 { condition.negated() } else { condition };
        let (condition, tested, bound) = match (self.inside.contains(a), self.inside.contains(b)) {
            (true, false) => (condition, a, b),
            (false, true) => (condition.swapped(), b, a),
            _ => return None,
        };
        Some(Test { comparison, condition, tested, evolution: self.evolve(kernel, tested)?, bound })
    }
}
