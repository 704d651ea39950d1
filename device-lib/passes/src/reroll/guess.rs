//! Guesses the loop that was unrolled. Nothing here needs to be right, since the guess is checked.

use oxacc_ir::analysis::{Cfg, Dominators};
use oxacc_ir::{Block, Builder, Def, Edge, EntitySet, Function, IntCondition, Op, Terminator, Value};

use super::Unrolled;
use crate::analysis::Linear;
use crate::copy::split_block;

/// A copy of the function in which the loop is rolled up.
pub struct Rolled {
    pub function: Function,
    /// The block that tests whether to go on, which it does along its first edge.
    pub latch: Block,
    /// It goes on while `tested` compares so with `bound`.
    pub condition: IntCondition,
    pub bound: Value,
    /// The tested value on the first trip, and its step.
    pub start: Linear,
    pub step: i64,
}

pub fn roll(original: &Function, unrolled: &Unrolled) -> Option<Rolled> {
    let mut inside = EntitySet::new();
    for &block in &unrolled.blocks {
        inside.extend(original.blocks[block].params.iter().chain(&original.blocks[block].insts).copied());
    }
    let is_outside = |value| !inside.contains(value);
    let (latch, at) = end_of_first_copy(original, unrolled)?;
    let entry = direct_entry(original, unrolled)?;
    let (params, again) = (&original.blocks[unrolled.header].params, &original.edge(unrolled.back_edge).args);
    let steps: Vec<_> = (params.iter().zip(again))
        .map(|(&param, &next)| {
            let mut step = original.ty(param).is_int().then(|| Linear::of(original, next, &is_outside))?;
            step.add(original, param, u64::MAX, &is_outside);
            step.terms.keys().all(|&term| is_outside(term)).then_some(step)?.divided(unrolled.copies as i64)
        })
        .collect();

    let branch = &original.blocks[unrolled.back_edge.from].terminator;
    let (Op::IntCompare(condition), &[a, b]) = original.inst(branch.operand()?)? else { return None };
    let condition = if unrolled.back_edge.index == 0 { condition } else { condition.negated() };
    let (condition, tested, bound) = if is_outside(b) { (condition, a, b) } else { (condition.swapped(), b, a) };
    let mut tested = Linear::of(original, tested, &is_outside);
    let (&induction, &1) = tested.terms.iter().find(|&(&term, _)| !is_outside(term))? else { return None };
    let position = params.iter().position(|&param| param == induction)?;
    let step = steps[position].as_ref()?.as_constant()?;
    tested.constant = tested.ty.truncate(tested.constant.wrapping_sub((unrolled.copies - 1).wrapping_mul(step as u64)));
    let mut start = Linear { terms: Default::default(), ..tested };
    for (&term, &factor) in &tested.terms {
        let value = if term == induction { entry.args[position] } else { Some(term).filter(|&it| is_outside(it))? };
        start.add(original, value, factor, &|_| false);
    }

    let mut function = original.clone();
    split_block(&mut function, latch, at);
    let builder = &mut Builder::new(&mut function, latch);
    let mut next = Vec::new();
    for (&param, step) in params.iter().zip(steps) {
        next.push(match step {
            Some(mut sum) => {
                sum.terms.insert(param, 1);
                sum.emit(builder)
            }
            None => after_first_copy(original, unrolled, param)?,
        });
    }
    let mut exit = branch.edges()[1 - unrolled.back_edge.index].clone();
    for arg in exit.args.iter_mut().filter(|arg| !is_outside(**arg)) {
        *arg = next[again.iter().position(|other| other == arg)?];
    }
    let tested = tested.emit(builder);
    let goes_on = builder.compare(condition, tested, bound);
    builder.branch(goes_on, Edge { target: unrolled.header, args: next }, exit);
    function.blocks[unrolled.chooser].terminator = Terminator::Jump(entry);
    (is_outside(bound) && is_well_formed(&function)).then_some(Rolled {
        function,
        latch,
        condition,
        bound,
        start,
        step,
    })
}

/// Whether every value is defined before it is used.
fn is_well_formed(function: &Function) -> bool {
    let cfg = Cfg::new(function);
    let (dominators, homes) = (Dominators::new(&cfg), cfg.homes(function));
    cfg.order().iter().all(|&block| {
        let operands = function.insts(block).flat_map(|(_, _, operands)| operands.iter().copied());
        operands.chain(function.blocks[block].terminator.uses()).all(|value| match homes[value].expand() {
            Some(home) => dominators.dominates(home, block),
            None => matches!(function.values[value].def, Def::Const(_) | Def::Undefined),
        })
    })
}

/// The edge into the loop that is taken when no single copy is needed.
fn direct_entry(function: &Function, unrolled: &Unrolled) -> Option<Edge> {
    let mut block = unrolled.chooser;
    for _ in 0..unrolled.copies {
        let edges = function.blocks[block].terminator.edges();
        if let Some(edge) = edges.iter().find(|edge| edge.target == unrolled.header) {
            return Some(edge.clone());
        }
        block =
            edges.iter().map(|edge| edge.target).find(|&next| function.insts(next).all(|(_, op, _)| op.is_pure()))?;
    }
    None
}

/// The block and the place in it where the second copy's first effect or branch stands.
fn end_of_first_copy(function: &Function, unrolled: &Unrolled) -> Option<(Block, usize)> {
    let mut events = Vec::new();
    for &block in &unrolled.blocks {
        let effects = function.insts(block).enumerate().filter(|(_, (_, op, _))| !op.is_pure());
        events.extend(effects.map(|(at, _)| (block, at)));
        if block != unrolled.back_edge.from && function.blocks[block].terminator.edges().len() == 2 {
            events.push((block, function.blocks[block].insts.len()));
        }
    }
    events.get(events.len() / unrolled.copies as usize).copied()
}

/// What a parameter that is no induction variable has become after one copy.
fn after_first_copy(function: &Function, unrolled: &Unrolled, param: Value) -> Option<Value> {
    let mut dependents = vec![param];
    for &block in &unrolled.blocks {
        for (inst, _, operands) in function.insts(block) {
            dependents.extend(operands.iter().any(|operand| dependents.contains(operand)).then_some(inst));
        }
        let inner = |edge: &&Edge| edge.target != unrolled.header && unrolled.blocks.contains(&edge.target);
        for edge in function.blocks[block].terminator.edges().iter().filter(inner) {
            for (&merged, arg) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                if dependents.contains(arg) {
                    dependents.retain(|&other| other != merged);
                    dependents.push(merged);
                }
            }
        }
    }
    dependents.get((dependents.len() - 1) / unrolled.copies as usize).copied()
}
