//! What the passes know beyond the control flow.

mod divergence;
mod linear;
mod schedule;

pub use divergence::{BlockFacts, Divergence};
pub use linear::Linear;
use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Block, EntitySet, Function, Terminator};
pub use schedule::Schedule;

/// The blocks from which no path returns or exits: they lead to a trap, or run for ever.
pub fn doomed_blocks(function: &Function, cfg: &Cfg) -> EntitySet<Block> {
    let mut doomed = EntitySet::new();
    doomed.extend(cfg.order().iter().copied());
    let ends = |block: &Block| matches!(function.blocks[*block].terminator, Terminator::Return(_) | Terminator::Exit);
    let mut work: Vec<Block> = cfg.order().iter().copied().filter(ends).collect();
    while let Some(block) = work.pop() {
        if doomed.remove(block) {
            work.extend(cfg.predecessors(block));
        }
    }
    doomed
}
