//! Finds where threads wait for each other.
//!
//! A warp runs as one vector, and lanes that took another way stand still until the running ones reach them. That is
//! only right if the running lanes never wait for those. Where they might, each thread runs on its own instead.

use std::collections::BTreeSet;
use std::mem::discriminant;

use oxacc_ir::analysis::{Cfg, Dominators, Loop, Loops};
use oxacc_ir::{
    Block, Def, EntitySet, Function, FunctionId, IntCondition, Op, Ordering, Space, Terminator, Type, Value,
};
use oxacc_passes::atomics::uncast;
use oxacc_passes::{Program, loop_form, params};

use super::ops;

/// Whether a function does what cannot be done for one lane after another.
pub fn needs_warp(function: &Function) -> bool {
    exits(function) || Cfg::new(function).insts(function).any(|(_, op, _)| op.is_collective())
}

/// Whether a function ends its thread other than by returning from the kernel.
pub fn exits(function: &Function) -> bool {
    Cfg::new(function).order().iter().any(|&block| function.blocks[block].terminator == Terminator::Exit)
}

/// Whether the kernel is only right with a stack for each thread.
pub fn needs_threads(program: &mut Program) -> bool {
    let polling = program.reaching_op(polls);
    let kernel_id = program.kernel;
    let mut callees = program.functions.iter_mut().filter(|&(&id, _)| id != kernel_id);
    if callees.any(|(_, callee)| needs_warp(callee) || !spinning_latches(callee, &polling).is_empty()) {
        return true;
    }

    let kernel = program.main_mut();
    let divergence = super::analyse(kernel, &EntitySet::new());
    let schedule = &divergence.schedule;
    let is_alive = |block: &Block| !schedule.doomed.contains(*block);
    let leaves_some = |block: &Block| divergence.waiting(*block).next().is_some();
    if spinning_latches(kernel, &polling).iter().any(leaves_some) {
        return true;
    }
    let meets = |(_, op, operands): (Value, Op, &[Value])| match op {
        Op::Barrier { aligned, .. } => (!aligned).then_some(op),
        Op::Shuffle(_) | Op::Vote(_) | Op::WarpSync => {
            operands.last().is_some_and(|&members| kernel.op(members) != Some(Op::ActiveMask)).then_some(op)
        }
        _ => None,
    };
    schedule.order.iter().copied().filter(is_alive).filter(leaves_some).any(|block| {
        let kinds: Vec<_> = kernel.insts(block).filter_map(meets).map(|op| discriminant(&op)).collect();
        let (mut seen, mut work) = (EntitySet::new(), divergence.waiting(block).collect::<Vec<_>>());
        while let Some(later) = work.pop().filter(|_| !kinds.is_empty()) {
            if is_alive(&later) && seen.insert(later) {
                if kernel.insts(later).any(|(_, op, _)| kinds.contains(&discriminant(&op))) {
                    return true;
                }
                work.extend(kernel.successors(later));
            }
        }
        false
    })
}

/// Adds [`ops::YIELD`] to each loop that may be waiting for another thread.
pub fn add_yields(program: &mut Program) {
    let polling = program.reaching_op(polls);
    for function in program.functions.values_mut() {
        for latch in spinning_latches(function, &polling) {
            oxacc_ir::Builder::new(function, latch).inst(ops::YIELD, Type::Void, &[]);
        }
    }
}

/// Whether an operation can see what another thread does meanwhile.
fn polls(op: Op) -> bool {
    let is_shared = |access: oxacc_ir::Access| access.ordering != Ordering::Plain && access.space != Space::Local;
    !matches!(op, Op::Store(_)) && op.access().is_some_and(is_shared)
}

fn spinning_latches(function: &mut Function, polling: &BTreeSet<FunctionId>) -> Vec<Block> {
    loop_form::shape_loops(function);
    let cfg = Cfg::new(function);
    let dominators = Dominators::new(&cfg);
    let loops = Loops::new(&cfg, &dominators);
    let is_poll = |op| if let Op::Call(callee) = op { polling.contains(&callee) } else { polls(op) };
    let spins = |&id: &Loop| {
        let latch = loops[id].back_edges[0].from;
        let ends_anyway = |from: Block| {
            let condition = function.blocks[from].terminator.operand().filter(|_| dominators.dominates(from, latch));
            condition.is_some_and(|condition| {
                is_retry(function, &loops, id, from) || counts(function, &cfg, &loops, id, condition)
            })
        };
        loops[id].blocks.iter().any(|&block| function.insts(block).any(|(_, op, _)| is_poll(op)))
            && !loops.exits(function, id).into_iter().any(|exit| ends_anyway(exit.from))
    };
    loops.inner_first().filter(spins).map(|id| loops[id].back_edges[0].from).collect()
}

/// Whether `from` leaves the loop once a compare-and-swap succeeds, which otherwise tries again with what it found.
/// Some thread always gets through such a loop.
fn is_retry(function: &Function, loops: &Loops, id: Loop, from: Block) -> bool {
    let Terminator::Branch { condition, edges, .. } = &function.blocks[from].terminator else { return false };
    let (exit, a, b) = match function.inst(*condition) {
        Some((Op::IntCompare(IntCondition::Eq), &[a, b])) => (&edges[0], a, b),
        Some((Op::IntCompare(IntCondition::Ne), &[a, b])) => (&edges[1], a, b),
        _ => return false,
    };
    let (header, latch) = (loops[id].header, loops[id].back_edges[0]);
    let retries = |swap: Value, guess: Value| {
        let Some((Op::CompareExchange(_), &[_, expected, _])) = function.inst(swap) else { return false };
        let position = function.blocks[header].params.iter().position(|&param| param == uncast(function, guess));
        uncast(function, expected) == uncast(function, guess)
            && position.is_some_and(|position| uncast(function, function.edge(latch).args[position]) == swap)
    };
    !loops.contains(id, exit.target) && (retries(a, b) || retries(b, a))
}

/// Whether a condition changes from trip to trip by the thread's own doing.
fn counts(function: &Function, cfg: &Cfg, loops: &Loops, id: Loop, condition: Value) -> bool {
    let homes = cfg.homes(function);
    let (mut seen, mut work, mut advances) = (EntitySet::new(), vec![condition], false);
    while let Some(value) = work.pop() {
        let Some(home) = homes[value].expand().filter(|&home| loops.contains(id, home) && seen.insert(value)) else {
            continue;
        };
        match &function.values[value].def {
            Def::Param if home == loops[id].header => {
                let position =
                    function.blocks[home].params.iter().position(|&param| param == value).expect("its block");
                work.extend(params::incoming(function, cfg, home, position));
                advances = true;
            }
            Def::Inst(op, operands) if op.is_pure() => work.extend(operands),
            Def::Inst(op @ Op::Load(access), operands) if !polls(*op) && access.space != Space::Local => {
                work.extend(operands);
            }
            _ => return false,
        }
    }
    advances
}
