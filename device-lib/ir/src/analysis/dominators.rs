//! The dominator tree, by the iterative algorithm of Cooper, Harvey and Kennedy.

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use smallvec::SmallVec;

use super::Cfg;
use crate::Block;

/// Which blocks lie on every path from the entry to which.
#[derive(Clone, Debug)]
pub struct Dominators {
    parents: SecondaryMap<Block, PackedOption<Block>>,
    children: SecondaryMap<Block, SmallVec<Block, 3>>,
    /// Each block's subtree, as a range of preorder numbers.
    subtrees: SecondaryMap<Block, (u32, u32)>,
}

impl Dominators {
    /// Builds the tree.
    pub fn new(cfg: &Cfg) -> Self {
        let (&entry, rest) = cfg.order().split_first().expect("the entry is reachable");
        let mut parents = SecondaryMap::<Block, PackedOption<Block>>::new();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in rest {
                let known = cfg.predecessors(block).filter(|&from| from == entry || parents[from].is_some());
                let parent = known.reduce(|mut a, mut b| {
                    while a != b {
                        let later = if cfg.position(a) > cfg.position(b) { &mut a } else { &mut b };
                        *later = parents[*later].unwrap();
                    }
                    a
                });
                changed |= parents[block].expand() != parent;
                parents[block] = parent.into();
            }
        }

        let mut sizes = SecondaryMap::with_default(1);
        for &block in rest.iter().rev() {
            sizes[parents[block].unwrap()] += sizes[block];
        }
        let mut tree = Self { parents, children: SecondaryMap::new(), subtrees: SecondaryMap::new() };
        tree.subtrees[entry] = (0, sizes[entry]);
        for &block in rest {
            let parent = tree.parents[block].unwrap();
            let start = tree.children[parent].last().map_or(tree.subtrees[parent].0 + 1, |&last| tree.subtrees[last].1);
            tree.subtrees[block] = (start, start + sizes[block]);
            tree.children[parent].push(block);
        }
        tree
    }

    /// The immediate dominator, which the entry lacks.
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.parents[block].expand()
    }

    /// The blocks whose immediate dominator this is, in the order of the [`Cfg`].
    pub fn children(&self, block: Block) -> &[Block] {
        &self.children[block]
    }

    /// Whether every path to the reachable block `b` passes through `a`. A block dominates itself.
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        let (start, end) = self.subtrees[a];
        (start..end).contains(&self.subtrees[b].0)
    }

    /// `root` and the blocks that it dominates, each followed at once by those that it dominates in turn.
    pub fn preorder(&self, root: Block) -> impl Iterator<Item = Block> {
        let mut stack = vec![root];
        std::iter::from_fn(move || {
            let block = stack.pop()?;
            stack.extend(self.children[block].iter().rev());
            Some(block)
        })
    }

    /// For each block, the blocks where its dominance ends.
    pub fn frontiers(&self, cfg: &Cfg) -> SecondaryMap<Block, Vec<Block>> {
        let mut frontiers = SecondaryMap::<Block, Vec<Block>>::new();
        for &join in cfg.order() {
            for mut block in cfg.predecessors(join) {
                while Some(block) != self.parent(join) && frontiers[block].last() != Some(&join) {
                    frontiers[block].push(join);
                    block = self.parents[block].unwrap();
                }
            }
        }
        frontiers
    }
}
