//! Turns code that only lane 0 runs into uniform code.
//!
//! GCC runs everything outside a vector loop behind a test for lane 0. Where the whole warp reaches that test, all
//! lanes can take lane 0's way with lane 0's values: they then load the same, store the same, and the emitter does
//! each once. Atomics and calls must happen once too, so they are listed.

use oxacc_ir::WARP_SIZE;
use oxacc_ir::analysis::EdgeId;
use oxacc_ir::{Block, Builder, Edge, EntitySet, Function, IntCondition, IntOp, Op, Special, Terminator, Value};
use oxacc_passes::analysis::Divergence;
use rustc_hash::FxHashMap;

use super::ops;

/// Returns the instructions that lane 0 must still run alone.
pub fn run(kernel: &mut Function) -> EntitySet<Value> {
    let mut once = EntitySet::new();
    let divergence = super::analyse(kernel, &once);
    for &block in divergence.schedule.order.iter().filter(|&&block| divergence.blocks[block].converged) {
        if let Some(region) = Region::behind(kernel, &divergence, block) {
            region.make_uniform(kernel, &divergence, &mut once);
        }
    }
    once
}

/// The blocks between a test for lane 0 and the block where the other lanes go.
struct Region {
    /// Lane 0's way in.
    entry: EdgeId,
    blocks: Vec<Block>,
    /// The other lanes' way.
    bypass: Edge,
}

impl Region {
    fn behind(kernel: &Function, divergence: &Divergence, from: Block) -> Option<Self> {
        let Terminator::Branch { condition, edges, .. } = &kernel.blocks[from].terminator else { return None };
        let (index, thread, zero) = match kernel.inst(*condition)? {
            (Op::IntCompare(IntCondition::Eq), &[thread, zero]) => (0, thread, zero),
            (Op::IntCompare(IntCondition::Ne), &[thread, zero]) => (1, thread, zero),
            _ => return None,
        };
        let (first, bypass) = (edges[index].target, edges[1 - index].clone());
        let schedule = &divergence.schedule;
        if kernel.as_const(zero) != Some(0) || !is_lane_plus_warps(kernel, thread) {
            return None;
        }
        if schedule.cfg.incoming(first).len() != 1 {
            return None;
        }
        let blocks: Vec<Block> = schedule.dominators.preorder(first).collect();
        let stays = |to| to == bypass.target || schedule.dominators.dominates(first, to);
        let is_closed = |&block: &Block| {
            !matches!(kernel.blocks[block].terminator, Terminator::Return(_))
                && kernel.successors(block).all(stays)
                && !kernel.insts(block).any(|(_, op, _)| op.is_collective())
        };
        blocks.iter().all(is_closed).then_some(Self { entry: EdgeId { from, index }, blocks, bypass })
    }

    fn make_uniform(self, kernel: &mut Function, divergence: &Divergence, once: &mut EntitySet<Value>) {
        let from = self.entry.from;
        let condition = kernel.blocks[from].terminator.operand().expect("a branch");
        let mut own = EntitySet::new();
        for &block in &self.blocks {
            own.extend(kernel.blocks[block].params.iter().copied());
            for (inst, op, _) in kernel.insts(block) {
                if ops::must_not_repeat(op) {
                    once.insert(inst);
                }
                if op != Op::Special(Special::Lane) {
                    own.insert(inst);
                }
            }
        }

        let mut used: Vec<Value> = kernel.edge(self.entry).args.clone();
        for &block in &self.blocks {
            used.extend(kernel.insts(block).flat_map(|(_, _, operands)| operands));
            used.extend(kernel.blocks[block].terminator.uses());
        }
        let builder = &mut Builder::new(kernel, from);
        let mut uniform = FxHashMap::default();
        for value in used.into_iter().filter(|&value| !own.contains(value) && divergence.varies(value)) {
            uniform.entry(value).or_insert_with(|| match builder.function.op(value) {
                Some(Op::Special(Special::Lane)) => builder.constant(builder.ty(value), 0),
                _ => ops::broadcast(builder, value),
            });
        }
        let decision = ops::broadcast(builder, condition);
        if let Terminator::Branch { condition, .. } = &mut kernel.blocks[from].terminator {
            *condition = decision;
        }

        let make_uniform = |value| uniform.get(&value).copied().unwrap_or(value);
        kernel.edge_mut(self.entry).args.iter_mut().for_each(|arg| *arg = make_uniform(*arg));
        for &block in &self.blocks {
            kernel.map_uses(block, make_uniform);
            for index in 0..kernel.blocks[block].terminator.edges().len() {
                let edge = EdgeId { from: block, index };
                if kernel.edge(edge).target == self.bypass.target {
                    self.restore_other_lanes(kernel, edge, condition);
                }
            }
        }
    }

    /// Gives the other lanes, on an edge out of the region, what they would have had by passing it.
    fn restore_other_lanes(&self, kernel: &mut Function, edge: EdgeId, condition: Value) {
        let (mut onward, between) = (kernel.edge(edge).clone(), kernel.add_block());
        *kernel.edge_mut(edge) = between.into();
        let builder = &mut Builder::new(kernel, between);
        for (arg, &other) in onward.args.iter_mut().zip(&self.bypass.args) {
            let [if_true, if_false] = if self.entry.index == 0 { [*arg, other] } else { [other, *arg] };
            *arg = builder.select(condition, if_true, if_false);
        }
        builder.jump(onward);
    }
}

/// Whether a value is the lane plus a multiple of the warp size, and so can be zero only in lane 0.
fn is_lane_plus_warps(kernel: &Function, value: Value) -> bool {
    let is_lane = |value| kernel.op(value) == Some(Op::Special(Special::Lane));
    let is_warps = |value| matches!(kernel.inst(value), Some((Op::Int(IntOp::Mul), &[_, b])) if kernel.as_const(b) == Some(WARP_SIZE.into()));
    match kernel.inst(value) {
        Some((Op::Int(IntOp::Add), &[a, b])) => (is_lane(a) && is_warps(b)) || (is_lane(b) && is_warps(a)),
        _ => is_lane(value),
    }
}
