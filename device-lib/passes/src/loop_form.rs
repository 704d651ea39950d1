//! Brings a function into the form that [`crate::analysis::Divergence`] needs:
//!
//! - every cycle is a natural loop, entered by one jump from its preheader and continued by one jump from its latch;
//! - a value leaves the loop that defines it only through a parameter of a block outside;
//! - edges that pass the same arguments to a block meet before it, so that lanes which part and rejoin on them do not
//!   make its parameters vary;
//! - one block returns, and in a kernel that stands for `exit` too.
//!
//! [`crate::flow`] and [`crate::params`] undo this.

use std::collections::BTreeMap;

use oxacc_ir::analysis::{Cfg, Dominators, EdgeId, Loops};
use oxacc_ir::{Block, Edge, Function, SecondaryMap, Terminator, Type, ssa};

/// Does it.
pub fn run(function: &mut Function) {
    shape_loops(function);
    join_returns(function);
    join_equal_edges(function);
    close_loops(function);
}

/// Does the first part only.
pub fn shape_loops(function: &mut Function) {
    crate::reducible::run(function);
    let cfg = Cfg::new(function);
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    for id in loops.inner_first() {
        funnel(function, loops[id].header, &loops[id].entries);
        funnel(function, loops[id].header, &loops[id].back_edges);
    }
}

fn close_loops(function: &mut Function) {
    let cfg = Cfg::new(function);
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    let mut exits = SecondaryMap::<_, Vec<Block>>::new();
    for id in loops.inner_first() {
        exits[id] = loops.exits(function, id).into_iter().map(|edge| function.edge(edge).target).collect();
    }
    let in_loops: Vec<Block> = cfg.order().iter().copied().filter(|&block| loops.innermost(block).is_some()).collect();
    ssa::demote_uses(function, &cfg, &in_loops, |home, user| {
        loops.innermost(home).is_some_and(|id| !loops.contains(id, user))
    });
    ssa::promote_registers_through(function, |home| loops.around(home).flat_map(|id| exits[id].clone()).collect());
}

/// Leads `edges` to `target` through one block that jumps there, unless they are that already.
pub fn funnel(function: &mut Function, target: Block, edges: &[EdgeId]) {
    if let [edge] = edges
        && matches!(function.blocks[edge.from].terminator, Terminator::Jump(_))
    {
        return;
    }
    let between = function.add_block();
    let args = if let [edge] = edges {
        std::mem::take(&mut function.edge_mut(*edge).args)
    } else {
        let params = function.blocks[target].params.clone();
        params.into_iter().map(|param| function.add_param(between, function.ty(param))).collect()
    };
    function.blocks[between].terminator = Terminator::Jump(Edge { target, args });
    edges.iter().for_each(|&edge| function.edge_mut(edge).target = between);
}

fn join_equal_edges(function: &mut Function) {
    let cfg = Cfg::new(function);
    for &target in cfg.order().iter().filter(|&&block| cfg.incoming(block).len() > 2) {
        let mut groups = BTreeMap::<_, Vec<EdgeId>>::new();
        cfg.incoming(target)
            .iter()
            .for_each(|&edge| groups.entry(function.edge(edge).args.clone()).or_default().push(edge));
        let has_choice = groups.len() > 1;
        for (args, edges) in groups.into_iter().filter(|(_, edges)| has_choice && edges.len() > 1) {
            let between = function.add_block();
            function.blocks[between].terminator = Terminator::Jump(Edge { target, args });
            edges.into_iter().for_each(|edge| *function.edge_mut(edge) = between.into());
        }
    }
}

fn join_returns(function: &mut Function) {
    let is_kernel = function.kernel.is_some();
    let mut returning = Cfg::new(function).order().to_vec();
    returning.retain(|&block| match function.blocks[block].terminator {
        Terminator::Return(_) => true,
        Terminator::Exit => is_kernel,
        _ => false,
    });
    if let [only] = returning[..]
        && function.blocks[only].terminator != Terminator::Exit
    {
        return;
    }
    let end = function.add_block();
    let result = (function.returns != Type::Void).then(|| function.add_param(end, function.returns));
    function.blocks[end].terminator = Terminator::Return(result);
    for block in returning {
        let value = function.blocks[block].terminator.operand();
        let args = result.map(|_| value.unwrap_or_else(|| function.undefined(function.returns))).into_iter().collect();
        function.blocks[block].terminator = Terminator::Jump(Edge { target: end, args });
    }
}
