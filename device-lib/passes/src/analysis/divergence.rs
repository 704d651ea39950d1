//! Which values differ between the lanes of a warp, and where lanes wait while others run.
//!
//! The two depend on each other. A branch on a varying value leaves lanes waiting, and a parameter varies when lanes
//! arrive at its block while others already wait there. This follows Moll and Hack's partial linearisation: the set of
//! blocks at which lanes may wait is worked out for each point, so a branch on a uniform value stays a branch.

use std::collections::BTreeMap;

use oxacc_ir::{
    Block, Edge, EntityRef, EntitySet, Function, Op, SecondaryMap, ShuffleMode, Special, Terminator, Value,
};

use super::Schedule;

/// By their places in the [`Schedule`]: the blocks at which lanes may wait, each with the latest block that they left.
type Waiting = BTreeMap<usize, usize>;

/// How the lanes of a warp pass through one block.
#[derive(Clone, Debug, Default)]
pub struct BlockFacts {
    waiting: Waiting,
    /// It runs with exactly the lanes that its ancestor in the [`Schedule`] ran with.
    pub inherits_lanes: bool,
    /// It runs with all the lanes that entered the function.
    pub converged: bool,
    /// Lanes may arrive while others wait here, so each needs its own copy of the parameters.
    pub merges: bool,
    /// Its lanes may take both ways out.
    pub splits: bool,
}

/// The result of the analysis.
#[derive(Clone, Debug)]
pub struct Divergence {
    /// The order that it assumes.
    pub schedule: Schedule,
    /// The facts of each block.
    pub blocks: SecondaryMap<Block, BlockFacts>,
    varying: EntitySet<Value>,
    value_count: usize,
}

impl Divergence {
    /// Analyses a kernel that is in [`crate::loop_form`]. `known` may say of an instruction whether it varies;
    /// it must for a load that can reach local memory, and for a uniform `%tid`.
    pub fn new(function: &Function, known: impl Fn(Value, Op) -> Option<bool>) -> Self {
        let mut this = Self {
            schedule: Schedule::new(function),
            blocks: SecondaryMap::new(),
            varying: EntitySet::new(),
            value_count: function.values.len(),
        };
        this.spread_values(function, &known);
        loop {
            this.spread_waiting(function);
            if !this.spread_values(function, &known) {
                break;
            }
        }
        this.blocks[function.entry].converged = true;
        for &block in &this.schedule.order[1..] {
            let ancestor = this.schedule.ancestors[block].expect("only the entry has no ancestor");
            let since = this.schedule.positions[ancestor];
            let inherits = !this.schedule.is_fatal(ancestor, block)
                && this.blocks[block].waiting.values().all(|&left| left < since);
            this.blocks[block].inherits_lanes = inherits;
            this.blocks[block].converged = inherits && this.blocks[ancestor].converged;
        }
        this
    }

    /// Whether lanes that compute the value together may get different results.
    pub fn varies(&self, value: Value) -> bool {
        self.varying.contains(value)
    }

    /// Whether a value existed when the function was analysed.
    pub fn knows(&self, value: Value) -> bool {
        value.index() < self.value_count
    }

    /// The blocks at which other lanes may wait while `block` runs, earliest first.
    pub fn waiting(&self, block: Block) -> impl Iterator<Item = Block> {
        self.blocks[block].waiting.keys().map(|&position| self.schedule.order[position])
    }

    /// The block that runs after `block` once its lanes have left for `targets`.
    pub fn next(&self, block: Block, targets: impl IntoIterator<Item = Block>) -> Option<Block> {
        self.waiting(block).take(1).chain(targets).min_by_key(|&next| self.schedule.positions[next])
    }

    /// Returns whether more values were found to vary.
    fn spread_values(&mut self, function: &Function, known: &impl Fn(Value, Op) -> Option<bool>) -> bool {
        let mut any = false;
        loop {
            let mut changed = false;
            for &block in &self.schedule.order {
                for (position, &param) in function.blocks[block].params.iter().enumerate() {
                    let mut args = crate::params::incoming(function, &self.schedule.cfg, block, position);
                    if self.blocks[block].merges || args.any(|arg| self.varying.contains(arg)) {
                        changed |= self.varying.insert(param);
                    }
                }
                for (inst, op, operands) in function.insts(block) {
                    if !self.varies(inst) && known(inst, op).unwrap_or_else(|| self.inst_varies(function, op, operands))
                    {
                        changed |= self.varying.insert(inst);
                    }
                }
            }
            if !changed {
                return any;
            }
            any = true;
        }
    }

    fn inst_varies(&self, function: &Function, op: Op, operands: &[Value]) -> bool {
        /// The bits of a shuffle's third operand that divide the warp into segments, and those of its last lane.
        const BOUNDS: u64 = 0x1f1f;
        match op {
            Op::Special(Special::Lane | Special::Thread(_)) => true,
            Op::Atomic(..) | Op::CompareExchange(_) | Op::StackAllocate(_) | Op::StackSave => true,
            Op::Call(_) | Op::CallIndirect | Op::CallSystem(_) => true,
            Op::WarpReduce(_) | Op::ActiveMask | Op::Barrier { .. } => false,
            Op::Vote(_) => self.varies(operands[1]),
            Op::Shuffle(mode) => {
                let whole_warp = function.as_const(operands[2]).is_some_and(|c| c & BOUNDS == 0x1f);
                self.varies(operands[0]) && !(mode == ShuffleMode::Index && whole_warp && !self.varies(operands[1]))
            }
            _ => operands.iter().any(|&operand| self.varies(operand)),
        }
    }

    fn spread_waiting(&mut self, function: &Function) {
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for position in 0..self.schedule.order.len() {
                let block = self.schedule.order[position];
                let terminator = &function.blocks[block].terminator;
                let edges: Vec<&Edge> =
                    terminator.edges().iter().filter(|edge| !self.schedule.is_fatal(block, edge.target)).collect();
                let splits = edges.len() == 2
                    && matches!(*terminator, Terminator::Branch { condition, uniform: false, .. } if self.varies(condition));
                self.blocks[block].splits = splits;
                for ways in edges.chunks(if splits { 2 } else { 1 }) {
                    changed |= self.leave(block, ways);
                }
                // No lane may have come after all.
                changed |= self.leave(block, &[]);
            }
        }
    }

    /// Sends a block's lanes along `ways`. Returns whether that changes a block that was already visited.
    fn leave(&mut self, block: Block, ways: &[&Edge]) -> bool {
        let position = self.schedule.positions[block];
        let mut waiting = self.blocks[block].waiting.clone();
        for edge in ways {
            self.blocks[edge.target].merges |= waiting.insert(self.schedule.positions[edge.target], position).is_some();
        }
        let Some((next, _)) = waiting.pop_first() else { return false };
        let is_backwards = next <= position;
        let known = &mut self.blocks[self.schedule.order[next]].waiting;
        let mut changed = false;
        for (target, mut left) in waiting {
            // To the next trip, lanes that left in this one are like lanes that never entered the loop.
            if is_backwards {
                left = left.min(next - 1);
            }
            if known.get(&target) < Some(&left) {
                known.insert(target, left);
                changed = true;
            }
        }
        changed && is_backwards
    }
}
