//! The blocks that the entry reaches, in order, and the edges into each.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntitySet, SecondaryMap};
use smallvec::SmallVec;

use crate::{Block, Edge, Function, Op, Value};

/// Names one edge of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EdgeId {
    /// The block that it leaves.
    pub from: Block,
    /// Its position in that block's terminator.
    pub index: usize,
}

impl Function {
    /// The edge of that name.
    pub fn edge(&self, id: EdgeId) -> &Edge {
        &self.blocks[id.from].terminator.edges()[id.index]
    }

    /// As [`Self::edge`], to change it.
    pub fn edge_mut(&mut self, id: EdgeId) -> &mut Edge {
        &mut self.blocks[id.from].terminator.edges_mut()[id.index]
    }
}

/// The control-flow graph.
#[derive(Clone, Debug)]
pub struct Cfg {
    order: Vec<Block>,
    positions: SecondaryMap<Block, Option<u32>>,
    incoming: SecondaryMap<Block, SmallVec<EdgeId, 2>>,
}

impl Cfg {
    /// Walks the function from its entry.
    pub fn new(function: &Function) -> Self {
        let mut order = Vec::new();
        let mut seen = EntitySet::new();
        let mut stack = vec![(function.entry, function.successors(function.entry))];
        seen.insert(function.entry);
        while let Some((block, successors)) = stack.last_mut() {
            match successors.next_back() {
                Some(next) if seen.insert(next) => stack.push((next, function.successors(next))),
                Some(_) => {}
                None => {
                    order.push(*block);
                    stack.pop();
                }
            }
        }
        order.reverse();

        let mut cfg = Self { order, positions: SecondaryMap::new(), incoming: SecondaryMap::new() };
        for (position, &from) in (0..).zip(&cfg.order) {
            cfg.positions[from] = Some(position);
            for (index, target) in function.successors(from).enumerate() {
                cfg.incoming[target].push(EdgeId { from, index });
            }
        }
        cfg
    }

    /// The reachable blocks in reverse postorder: each comes after its dominators.
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// A block's place in [`Self::order`], if it is reachable.
    pub fn position(&self, block: Block) -> Option<u32> {
        self.positions[block]
    }

    /// The edges from reachable blocks to a block.
    pub fn incoming(&self, block: Block) -> &[EdgeId] {
        &self.incoming[block]
    }

    /// The source of each edge of [`Self::incoming`].
    pub fn predecessors(&self, block: Block) -> impl Iterator<Item = Block> {
        self.incoming[block].iter().map(|edge| edge.from)
    }

    /// Every instruction of the reachable blocks, in order.
    pub fn insts<'a>(&'a self, function: &'a Function) -> impl Iterator<Item = (Value, Op, &'a [Value])> {
        self.order.iter().flat_map(|&block| function.insts(block))
    }

    /// The block that defines each parameter and instruction.
    pub fn homes(&self, function: &Function) -> SecondaryMap<Value, PackedOption<Block>> {
        let mut homes = SecondaryMap::with_capacity(function.values.len());
        for &block in &self.order {
            let data = &function.blocks[block];
            for &value in data.params.iter().chain(&data.insts) {
                homes[value] = block.into();
            }
        }
        homes
    }

    /// How often each value is used.
    pub fn use_counts(&self, function: &Function) -> SecondaryMap<Value, u32> {
        let mut counts = SecondaryMap::with_capacity(function.values.len());
        for &block in &self.order {
            let operands = function.insts(block).flat_map(|(_, _, operands)| operands.iter().copied());
            for value in operands.chain(function.blocks[block].terminator.uses()) {
                counts[value] += 1;
            }
        }
        counts
    }
}
