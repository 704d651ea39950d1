//! The order in which a warp whose lanes disagree runs its blocks.

use oxacc_ir::analysis::{Cfg, Dominators, Loops};
use oxacc_ir::{Block, EntitySet, Function, SecondaryMap};

/// An order of the blocks in which only a latch leads backwards, each loop is in one piece, and so is what a block
/// dominates within its loop. Running the earliest block at which any lane waits then joins lanes as soon as possible.
///
/// Doomed blocks come last. A lane that heads for one runs it at once, since the kernel ends there.
#[derive(Clone, Debug)]
pub struct Schedule {
    /// The control-flow graph.
    pub cfg: Cfg,
    /// Its dominator tree.
    pub dominators: Dominators,
    /// Its loops.
    pub loops: Loops,
    /// As from [`super::doomed_blocks`].
    pub doomed: EntitySet<Block>,
    /// The blocks, in order.
    pub order: Vec<Block>,
    /// Each block's place in the order.
    pub positions: SecondaryMap<Block, usize>,
    /// Each block's nearest dominator that is in no loop which the block is not in.
    pub ancestors: SecondaryMap<Block, Option<Block>>,
}

impl Schedule {
    /// Orders a function that is in [`crate::loop_form`].
    pub fn new(function: &Function) -> Self {
        let cfg = Cfg::new(function);
        let dominators = Dominators::new(&cfg);
        let loops = Loops::new(&cfg, &dominators);
        let doomed = super::doomed_blocks(function, &cfg);

        let mut ancestors = SecondaryMap::new();
        // For each block, what follows it within its loop, and for a header what follows its loop.
        let mut children = SecondaryMap::<Block, [Vec<Block>; 2]>::new();
        for &block in &cfg.order()[1..] {
            let parent = dominators.parent(block).expect("only the entry has no dominator");
            match loops.around(parent).take_while(|&id| !loops.contains(id, block)).last() {
                Some(left) => {
                    children[loops[left].header][1].push(block);
                    ancestors[block] = dominators.parent(loops[left].header);
                }
                None => {
                    children[parent][0].push(block);
                    ancestors[block] = Some(parent);
                }
            }
        }
        let (mut order, mut stack) = (Vec::new(), vec![function.entry]);
        while let Some(block) = stack.pop() {
            order.push(block);
            stack.extend(children[block].iter().flatten().rev());
        }
        order.sort_by_key(|&block| doomed.contains(block));

        let mut positions = SecondaryMap::new();
        order.iter().enumerate().for_each(|(position, &block)| positions[block] = position);
        Self { cfg, dominators, loops, doomed, order, positions, ancestors }
    }

    /// Whether lanes that take the edge abandon the others.
    pub fn is_fatal(&self, from: Block, to: Block) -> bool {
        self.doomed.contains(to) && !self.doomed.contains(from)
    }
}
