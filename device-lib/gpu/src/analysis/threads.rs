//! Which threads of a block can run which code. GCC guards single-lane and single-worker code with tests of `%tid`.

use oxacc_ir::analysis::EdgeId;
use oxacc_ir::{Axis, Block, EntitySet, Function, Op, Special, Terminator, Value, WARP_SIZE};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::range::Range;

/// The most threads in a block.
const MAX_THREADS: u32 = 1024;

/// How far into a condition to look for a test of `%tid`.
const MAX_DEPTH: u32 = 4;

/// The dimensions of a block, as far as every launch agrees on them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Dims {
    pub workers: Option<u32>,
    pub vector: Option<u32>,
}

impl Dims {
    pub fn is_one_warp_wide(self) -> bool {
        self.vector == Some(WARP_SIZE)
    }
}

/// A class of the threads in a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Threads {
    All,
    /// `%tid.x == 0`: the first lane of each worker.
    FirstLanes,
    /// `%tid.x == 0` and `%tid.y == 0`.
    First,
    /// `%tid.x != 0`
    OtherLanes,
    /// `%tid.y != 0`
    OtherWorkers,
}

impl Threads {
    /// The positions along `axis` in a block that is `size` threads long there.
    pub fn positions(self, axis: Axis, size: u32) -> Range {
        match (self, axis) {
            (Self::FirstLanes, Axis::X) | (Self::First, Axis::X | Axis::Y) => Range::between(0, 1),
            (Self::OtherLanes, Axis::X) | (Self::OtherWorkers, Axis::Y) => Range::between(1, size),
            _ => Range::between(0, size),
        }
    }

    /// The truth of `condition`, if these threads' positions decide it.
    pub fn decide(self, function: &Function, dims: Dims, condition: Value) -> Option<bool> {
        self.range(function, dims, condition, MAX_DEPTH).single().map(|holds| holds == 1)
    }

    fn range(self, function: &Function, dims: Dims, value: Value, depth: u32) -> Range {
        let ty = function.ty(value);
        match function.inst(value) {
            Some((Op::Special(Special::Thread(axis)), _)) => {
                let size = [dims.vector, dims.workers, None][axis as usize];
                self.positions(axis, size.unwrap_or(MAX_THREADS))
            }
            Some((op, operands)) if op.is_arithmetic() && depth > 0 => {
                let ranges = operands.iter().map(|&operand| self.range(function, dims, operand, depth - 1));
                Range::apply(op, ty, function.ty(operands[0]), &ranges.collect::<SmallVec<_, 3>>())
            }
            _ => function.as_const(value).map_or(Range::any(ty), |bits| Range::exactly(ty, bits)),
        }
    }
}

/// The blocks and edges that a class of threads can reach.
pub(crate) struct Paths {
    blocks: EntitySet<Block>,
    edges: FxHashSet<EdgeId>,
}

impl Paths {
    pub fn new(function: &Function, dims: Dims, threads: Threads) -> Self {
        Self::avoiding(function, dims, threads, None)
    }

    /// As [`Self::new`], without going on past `barrier`.
    pub fn avoiding(function: &Function, dims: Dims, threads: Threads, barrier: Option<Block>) -> Self {
        let mut paths = Self { blocks: EntitySet::new(), edges: FxHashSet::default() };
        let are_none = threads == Threads::OtherWorkers && dims.workers == Some(1);
        let mut work = Vec::from_iter((!are_none).then_some(function.entry));
        while let Some(from) = work.pop() {
            if Some(from) == barrier || !paths.blocks.insert(from) {
                continue;
            }
            let terminator = &function.blocks[from].terminator;
            let only = match terminator {
                Terminator::Branch { condition, .. } => threads.decide(function, dims, *condition),
                _ => None,
            };
            for (index, edge) in terminator.edges().iter().enumerate() {
                if only.is_none_or(|holds| holds == (index == 0)) {
                    paths.edges.insert(EdgeId { from, index });
                    work.push(edge.target);
                }
            }
        }
        paths
    }

    pub fn reach(&self, block: Block) -> bool {
        self.blocks.contains(block)
    }

    pub fn take(&self, edge: EdgeId) -> bool {
        self.edges.contains(&edge)
    }
}
