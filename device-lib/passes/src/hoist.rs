//! Moves pure instructions out of the loops in which their operands do not change.

use oxacc_ir::Function;
use oxacc_ir::analysis::{Cfg, Dominators, Loops};

/// Does it, giving each loop a preheader first.
pub fn run(function: &mut Function) {
    crate::loop_form::shape_loops(function);
    let cfg = Cfg::new(function);
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    let mut homes = cfg.homes(function);
    for &block in cfg.order().iter().filter(|&&block| loops.innermost(block).is_some()) {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let (op, operands) = function.inst(inst).expect("an instruction");
            let is_invariant = |&id: &_| {
                operands.iter().all(|&operand| homes[operand].expand().is_none_or(|home| !loops.contains(id, home)))
            };
            let outermost = loops.around(block).take_while(|id| op.is_pure() && is_invariant(id)).last();
            let home = outermost.map_or(block, |id| loops[id].entries[0].from);
            homes[inst] = home.into();
            function.blocks[home].insts.push(inst);
        }
    }
}
