//! Gives every cycle a single entry, so that it is a natural loop.
//!
//! All edges to the entries of a cycle that has several go to a new header instead, with a number that says where
//! they were bound.

use oxacc_ir::analysis::{Cfg, Dominators};
use oxacc_ir::{Block, Builder, Edge, EntitySet, Function, IntCondition, Type, ssa};

/// Returns whether the function had such a cycle.
pub fn run(function: &mut Function) -> bool {
    let mut changed = false;
    loop {
        let cfg = Cfg::new(function);
        let Some(entries) = find_entries(function, &cfg) else { return changed };
        ssa::demote_params(function, &cfg, entries.iter().copied());
        let header = function.add_block();
        let choice = function.add_param(header, Type::I32);
        let builder = &mut Builder::new(function, header);
        for (number, &entry) in (0..).zip(&entries) {
            let args = vec![builder.constant(Type::I32, number)];
            for &edge in cfg.incoming(entry) {
                *builder.function.edge_mut(edge) = Edge { target: header, args: args.clone() };
            }
            if Some(&entry) == entries.last() {
                builder.jump(entry);
            } else {
                let next = builder.function.add_block();
                let chosen = builder.compare(IntCondition::Eq, choice, args[0]);
                builder.branch(chosen, entry, next);
                builder.block = next;
            }
        }
        ssa::promote_registers(function);
        changed = true;
    }
}

/// The entries of some cycle that has several.
fn find_entries(function: &Function, cfg: &Cfg) -> Option<Vec<Block>> {
    let dominators = Dominators::new(cfg);
    let (from, to) = cfg.order().iter().find_map(|&to| {
        let retreats = |&from: &Block| cfg.position(from) >= cfg.position(to) && !dominators.dominates(to, from);
        cfg.predecessors(to).find(retreats).map(|from| (from, to))
    })?;
    let above = std::iter::successors(Some(to), |&block| dominators.parent(block))
        .find(|&block| dominators.dominates(block, from))
        .expect("the entry dominates every block");

    let reach = |neighbours: &dyn Fn(Block) -> Vec<Block>| {
        let (mut reached, mut work) = (EntitySet::new(), vec![to]);
        while let Some(block) = work.pop() {
            if block != above && dominators.dominates(above, block) && reached.insert(block) {
                work.extend(neighbours(block));
            }
        }
        reached
    };
    let forwards = reach(&|block| function.successors(block).collect());
    let backwards = reach(&|block| cfg.predecessors(block).collect());
    let in_cycle = |block| forwards.contains(block) && backwards.contains(block);
    let is_entry = |&block: &Block| in_cycle(block) && !cfg.predecessors(block).all(in_cycle);
    Some(cfg.order().iter().copied().filter(is_entry).collect())
}
