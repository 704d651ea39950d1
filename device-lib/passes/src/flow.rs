//! Tidies the control flow: decides constant branches, skips empty blocks and joins blocks that follow each other.

use oxacc_ir::analysis::{Cfg, EdgeId};
use oxacc_ir::{Block, Builder, Edge, Function, IntOp, Op, Substitution, Terminator, ssa};

/// Returns whether anything changed.
pub fn run(function: &mut Function) -> bool {
    let mut changed = false;
    let cfg = Cfg::new(function);
    for &block in cfg.order() {
        changed |= simplify_branch(function, block) | select_arguments(function, block);
    }
    changed |= skip_empty_blocks(function, &cfg);
    changed | join_blocks(function)
}

fn simplify_branch(function: &mut Function, block: Block) -> bool {
    let Terminator::Branch { condition, uniform, edges: [if_true, if_false] } = &function.blocks[block].terminator
    else {
        return false;
    };
    function.blocks[block].terminator = match (function.as_const(*condition), function.inst(*condition)) {
        (Some(0), _) => Terminator::Jump(if_false.clone()),
        (Some(_), _) => Terminator::Jump(if_true.clone()),
        _ if if_true == if_false || function.is_undefined(*condition) => Terminator::Jump(if_false.clone()),
        (_, Some((Op::Int(IntOp::Xor), &[negated, one]))) if function.as_const(one) == Some(1) => {
            Terminator::Branch { condition: negated, uniform: *uniform, edges: [if_false.clone(), if_true.clone()] }
        }
        _ => return false,
    };
    true
}

/// Replaces a branch whose edges differ only in their arguments.
fn select_arguments(function: &mut Function, block: Block) -> bool {
    let Terminator::Branch { condition, edges: [if_true, if_false], .. } = &function.blocks[block].terminator else {
        return false;
    };
    if if_true.target != if_false.target {
        return false;
    }
    let (condition, mut edge, others) = (*condition, if_true.clone(), if_false.args.clone());
    let builder = &mut Builder::new(function, block);
    edge.args.iter_mut().zip(others).for_each(|(arg, other)| *arg = builder.select(condition, *arg, other));
    builder.jump(edge);
    true
}

/// A block with parameters is skipped only if it passes on exactly those, and nothing else uses them.
fn skip_empty_blocks(function: &mut Function, cfg: &Cfg) -> bool {
    let uses = cfg.use_counts(function);
    let mut changed = false;
    for &from in cfg.order().iter().rev() {
        for index in 0..function.blocks[from].terminator.edges().len() {
            let edge = EdgeId { from, index };
            let target = function.edge(edge).target;
            let data = &function.blocks[target];
            if let Terminator::Jump(onward) = &data.terminator
                && (data.params.is_empty() || onward.args == data.params)
                && data.params.iter().all(|&param| uses[param] == 1)
                && data.insts.is_empty()
                && onward.target != target
            {
                let args = if data.params.is_empty() { &onward.args } else { &function.edge(edge).args };
                *function.edge_mut(edge) = Edge { target: onward.target, args: args.clone() };
                changed = true;
            }
        }
    }
    changed
}

fn join_blocks(function: &mut Function) -> bool {
    let cfg = Cfg::new(function);
    ssa::clear_unreachable(function, &cfg);
    let mut substitution = Substitution::default();
    let mut changed = false;
    for &block in cfg.order() {
        while let Terminator::Jump(edge) = function.blocks[block].terminator.clone()
            && cfg.incoming(edge.target).len() == 1
        {
            let next = std::mem::take(&mut function.blocks[edge.target]);
            next.params.iter().zip(edge.args).for_each(|(&param, arg)| substitution.replace(param, arg));
            function.blocks[block].insts.extend(next.insts);
            function.blocks[block].terminator = next.terminator;
            changed = true;
        }
    }
    substitution.apply(function);
    changed
}
