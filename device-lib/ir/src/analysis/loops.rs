//! Natural loops and their nesting. A cycle with several entries is not one.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};

use super::{Cfg, Dominators, EdgeId};
use crate::{Block, Function};

/// A natural loop.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Loop(u32);
entity_impl!(Loop, "loop");

/// The shape of a [`Loop`].
#[derive(Clone, Debug)]
pub struct LoopData {
    /// The block through which it is entered.
    pub header: Block,
    /// The next loop out.
    pub parent: Option<Loop>,
    /// Its blocks and those of the loops within, in the order of the [`Cfg`].
    pub blocks: Vec<Block>,
    /// The edges to the header from outside.
    pub entries: Vec<EdgeId>,
    /// The edges to the header from inside.
    pub back_edges: Vec<EdgeId>,
}

/// All the loops of a function.
#[derive(Clone, Debug, Default)]
pub struct Loops {
    loops: PrimaryMap<Loop, LoopData>,
    innermost: SecondaryMap<Block, PackedOption<Loop>>,
}

impl Loops {
    /// Finds the loops.
    pub fn new(cfg: &Cfg, dominators: &Dominators) -> Self {
        let mut found = Self::default();
        for &header in cfg.order().iter().rev() {
            let (back_edges, entries): (Vec<EdgeId>, _) =
                cfg.incoming(header).iter().partition(|edge| dominators.dominates(header, edge.from));
            if back_edges.is_empty() {
                continue;
            }
            let mut work: Vec<Block> = back_edges.iter().map(|edge| edge.from).collect();
            let id = found.loops.push(LoopData { header, parent: None, blocks: Vec::new(), entries, back_edges });
            found.innermost[header] = id.into();
            while let Some(block) = work.pop() {
                match found.around(block).last() {
                    Some(outermost) if outermost == id => {}
                    Some(inner) => {
                        found.loops[inner].parent = Some(id);
                        work.extend(found.loops[inner].entries.iter().map(|edge| edge.from));
                    }
                    None => {
                        found.innermost[block] = id.into();
                        work.extend(cfg.predecessors(block));
                    }
                }
            }
        }
        for &block in cfg.order() {
            let mut next = found.innermost(block);
            while let Some(id) = next {
                found.loops[id].blocks.push(block);
                next = found.loops[id].parent;
            }
        }
        found
    }

    /// Every loop, each before the loops around it.
    pub fn inner_first(&self) -> impl DoubleEndedIterator<Item = Loop> + use<> {
        self.loops.keys()
    }

    /// The smallest loop around a block.
    pub fn innermost(&self, block: Block) -> Option<Loop> {
        self.innermost[block].expand()
    }

    /// The loops around a block, from the inside out.
    pub fn around(&self, block: Block) -> impl Iterator<Item = Loop> {
        std::iter::successors(self.innermost(block), |&id| self.loops[id].parent)
    }

    /// The loop that a block is the header of.
    pub fn headed_by(&self, block: Block) -> Option<Loop> {
        self.innermost(block).filter(|&id| self.loops[id].header == block)
    }

    /// Whether a block is in a loop, or in one within it.
    pub fn contains(&self, id: Loop, block: Block) -> bool {
        self.around(block).any(|around| around == id)
    }

    /// The edges that leave a loop.
    pub fn exits(&self, function: &Function, id: Loop) -> Vec<EdgeId> {
        let edges = self.loops[id].blocks.iter().flat_map(|&from| {
            function.successors(from).enumerate().map(move |(index, target)| (EdgeId { from, index }, target))
        });
        edges.filter(|&(_, target)| !self.contains(id, target)).map(|(edge, _)| edge).collect()
    }
}

impl std::ops::Index<Loop> for Loops {
    type Output = LoopData;

    fn index(&self, id: Loop) -> &LoopData {
        &self.loops[id]
    }
}
