//! Rolls up again a loop that GCC has unrolled, as releases from 13 do at `-O2`.
//!
//! GCC repeats the body some power of two times, and before the loop runs as many single copies as the trip count
//! leaves over. Lanes disagree about that count, which hides from every later analysis that they move together.
//!
//! The rolled loop is a guess: the first copy, with the steps divided. It is kept only if `trips` shows that the
//! copies before the loop number what they should, and `simulation` that both forms do the same, step by step.

mod guess;
mod simulation;
mod symbols;
mod trips;

use oxacc_ir::analysis::{Cfg, Dominators, EdgeId, Loop, Loops};
use oxacc_ir::{Block, Function, IntCondition, IntOp, Op, Terminator, Value};

/// Returns whether any loop was rolled up. The function must have been through [`crate::optimize`].
pub fn run(function: &mut Function) -> bool {
    let cfg = Cfg::new(function);
    let dominators = Dominators::new(&cfg);
    let loops = Loops::new(&cfg, &dominators);
    let mut changed = false;
    // Such loops are innermost, so replacing one leaves what is known of the others true.
    for id in loops.inner_first() {
        if let Some(unrolled) = Unrolled::find(function, &dominators, &loops, id)
            && let Some(rolled) = guess::roll(function, &unrolled)
            && let Some(lag) = trips::lag(function, &cfg, &unrolled, &rolled)
            && simulation::agree(function, &unrolled, &rolled, lag)
        {
            *function = rolled.function;
            changed = true;
        }
    }
    changed
}

/// A loop that looks unrolled.
struct Unrolled {
    blocks: Vec<Block>,
    header: Block,
    /// From the block that tests whether to go on.
    back_edge: EdgeId,
    /// Where that block leads otherwise.
    exit: Block,
    /// The block that starts to choose how many single copies to run.
    chooser: Block,
    /// What it chooses by: `count` modulo the number of copies.
    selector: Value,
    count: Value,
    copies: u64,
}

impl Unrolled {
    fn find(function: &Function, dominators: &Dominators, loops: &Loops, id: Loop) -> Option<Self> {
        let (data, header) = (&loops[id], loops[id].header);
        let (&[back_edge], chooser) = (&data.back_edges[..], dominators.parent(header)?) else { return None };
        let Terminator::Branch { edges, .. } = &function.blocks[back_edge.from].terminator else { return None };
        let choice = function.inst(function.blocks[chooser].terminator.operand()?)?;
        let (Op::IntCompare(IntCondition::Eq | IntCondition::Ne), &[selector, _]) = choice else { return None };
        let (Op::Int(IntOp::And), &[count, mask]) = function.inst(selector)? else { return None };
        let copies = function.as_const(mask).filter(|mask| matches!(mask, 1 | 3 | 7 | 15))? + 1;
        let exit = edges[1 - back_edge.index].target;
        // Nothing after the loop may use its values, other than through the exit's parameters.
        let is_closed = dominators.parent(exit).is_some_and(|above| dominators.dominates(above, chooser));
        let is_innermost = data.blocks.iter().all(|&block| loops.innermost(block) == Some(id));
        let blocks = data.blocks.clone();
        (is_closed && is_innermost).then_some(Self {
            blocks,
            header,
            back_edge,
            exit,
            chooser,
            selector,
            count,
            copies,
        })
    }
}
