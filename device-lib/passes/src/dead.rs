//! Removes the instructions and block parameters that no effect depends on.

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Def, EntitySet, Function};

use crate::params::retain_params;

/// Returns whether anything was removed.
pub fn run(function: &mut Function) -> bool {
    let cfg = Cfg::new(function);
    let homes = cfg.homes(function);
    let effects = cfg.insts(function).filter(|(_, op, _)| !op.is_removable()).map(|(inst, ..)| inst);
    let decisions = cfg.order().iter().filter_map(|&block| function.blocks[block].terminator.operand());
    let mut work: Vec<_> = effects.chain(decisions).chain(function.params().iter().copied()).collect();

    let mut live = EntitySet::with_capacity(function.values.len());
    while let Some(value) = work.pop() {
        if !live.insert(value) {
            continue;
        }
        work.extend(function.operands(value));
        if function.values[value].def == Def::Param {
            let block = homes[value].unwrap();
            let position = function.blocks[block].params.iter().position(|&param| param == value).expect("its block");
            work.extend(cfg.incoming(block).iter().map(|&edge| function.edge(edge).args[position]));
        }
    }

    let mut changed = false;
    for &block in cfg.order() {
        changed |= function.blocks[block].insts.extract_if(.., |inst| !live.contains(*inst)).count() > 0;
        changed |= retain_params(function, &cfg, block, |param| live.contains(param));
    }
    changed
}
