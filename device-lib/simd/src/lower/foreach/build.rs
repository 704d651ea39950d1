//! Builds what replaces a loop:
//!
//! ```text
//! element = 0
//! do
//!     find the variables at `element`, and the length of the run that starts there
//!     sweep the run's whole vectors, then what remains
//!     element += length
//! while elements remain
//! ```

use oxacc_ir::IntCondition::{Eq, GeU, LtU, Ne};
use oxacc_ir::IntOp::{Add, And, MinU, Mul, Shl, ShrU, Sub};
use oxacc_ir::{Builder, EntityRef, Function, Op, Type, Value, WARP_SIZE};

use super::plan::Plan;
use super::runs::{LEAST_DIVISOR, Run};
use super::sweep::Sweeps;
use super::trips::Trips;
use super::{advance, block_like, edge};
use crate::lower::induction::Evolution;
use crate::lower::one_lane::OneLane;
use crate::lower::ops;
use crate::lower::strides::Strides;

/// Keeps places in a run within 32 bits.
const LONGEST_RUN: i64 = 1 << 30;

/// Replaces the loop in `kernel`, of which `original` is an earlier clone.
pub fn build(kernel: &mut Function, original: &Function, plan: &Plan<'_>, analysis: &Strides) {
    let builder = &mut Builder::new(kernel, plan.view.entry.from);
    let active = builder.inst(Op::ActiveMask, Type::I32, &[]);
    let Trips { mut regular, total } = Trips::new(builder, &plan.test, analysis, active);
    let (mut firsts, mut strides) = (Vec::new(), Vec::new());
    for variable in &plan.variables {
        let (start, ty) = (variable.evolution.start, builder.ty(variable.value));
        let holds = builder.inst(ops::IS_PROGRESSION, Type::Bool, &[start]);
        regular = builder.int(And, regular, holds);
        firsts.push(ops::broadcast(builder, start));
        strides.push(match variable.stride {
            Some(stride) => builder.constant(ty, stride as u64),
            None => builder.inst(ops::STRIDE_OF, ty, &[start]),
        });
    }

    let zero = builder.constant(Type::I64, 0);
    let identities: Vec<_> = plan.reductions.iter().map(|reduction| reduction.identity(builder.function)).collect();
    // The next element, the lanes that have trips left, and the reductions so far.
    let state = [&[zero, active], &identities[..]].concat();
    let ((head, at_head), (next, at_next)) = (block_like(builder, &state), block_like(builder, &state));
    // The most elements, the lanes that have trips left, and the variables.
    let (run, at_run) = block_like(builder, &[&[zero, active], &firsts[..]].concat());
    let [by_run, by_element, done] = [(); 3].map(|()| builder.function.add_block());
    builder.jump(edge(head, &[&state]));
    builder.block = head;
    builder.branch(regular, by_run, by_element);
    let (element, live, sums) = (at_head[0], at_head[1], &at_head[2..]);

    builder.block = by_run;
    let (limit, starts) = start_run(builder, plan, element, &firsts, &strides);
    let left = builder.int(Sub, total, element);
    let limit = builder.int(MinU, limit, left);
    builder.jump(edge(run, &[&[limit, live], &starts]));

    builder.block = by_element;
    let (is_live, still_live, starts) = start_element(builder, plan, element, live);
    let (one, following) = (builder.constant(Type::I64, 1), builder.int_const(Add, element, 1));
    builder.branch(is_live, edge(run, &[&[one, still_live], &starts]), edge(next, &[&[following, live], sums]));

    builder.block = run;
    let starts = &at_run[2..];
    let take_run = |builder: &mut Builder<'_>, cuts_at_quotients| {
        let run = Run::new(builder, original, plan, starts, at_run[0], cuts_at_quotients);
        let following = builder.int(Add, element, run.length);
        let sums = Sweeps { original, plan, run: &run, starts, strides: &strides }.build(builder, sums);
        builder.jump(edge(next, &[&[following, at_run[1]], &sums]));
        run.divisors
    };
    let [cut, uncut] = [(); 2].map(|()| builder.function.add_block());
    builder.block = cut;
    let divisors = take_run(builder, true);
    builder.block = run;
    if divisors.is_empty() || plan.is_large(original) {
        builder.jump(cut);
    } else {
        let is_enough = divisors.into_iter().map(|divisor| builder.compare_const(GeU, divisor, LEAST_DIVISOR as i64));
        let is_enough =
            Vec::from_iter(is_enough).into_iter().reduce(|a, b| builder.int(And, a, b)).expect("there is one");
        builder.branch(is_enough, cut, uncut);
        builder.block = uncut;
        take_run(builder, false);
    }

    builder.block = next;
    let elements_left = builder.compare(LtU, at_next[0], total);
    let lanes_left = builder.compare_const(Ne, at_next[1], 0);
    let goes_on = builder.select(regular, elements_left, lanes_left);
    builder.branch(goes_on, edge(head, &[&at_next]), done);
    builder.block = done;
    leave(builder, original, plan, &at_next[2..]);
}

/// The most elements that a run from `element` can have, and the variables there.
fn start_run(
    builder: &mut Builder<'_>,
    plan: &Plan<'_>,
    element: Value,
    firsts: &[Value],
    strides: &[Value],
) -> (Value, Vec<Value>) {
    let (trip, lane) = split(builder, element);
    let mut is_seamless = builder.constant(Type::Bool, 1);
    let mut starts = Vec::new();
    for ((variable, &first), &stride) in plan.variables.iter().zip(firsts).zip(strides) {
        let across = builder.int_const(Mul, stride, WARP_SIZE.into());
        let continues = builder.compare(Eq, across, variable.evolution.step);
        is_seamless = builder.int(And, is_seamless, continues);
        let in_lane = advance(builder, first, stride, lane);
        let by_trip = advance(builder, in_lane, variable.evolution.step, trip);
        let seamless = advance(builder, first, stride, element);
        starts.push(builder.select(continues, seamless, by_trip));
    }
    let [longest, warp] = [LONGEST_RUN, WARP_SIZE.into()].map(|length| builder.constant(Type::I64, length as u64));
    let in_trip = builder.int(Sub, warp, lane);
    (builder.select(is_seamless, longest, in_trip), starts)
}

/// Whether `element` exists, the lanes that have trips left after it, and the variables there.
fn start_element(
    builder: &mut Builder<'_>,
    plan: &Plan<'_>,
    element: Value,
    live: Value,
) -> (Value, Value, Vec<Value>) {
    let (trip, lane) = split(builder, element);
    let lane = builder.resize(Type::I32, false, lane);
    let mut one_lane = OneLane::new(plan.view.divergence, lane);
    let bound = one_lane.value(builder, plan.test.bound);
    let mut at = |evolution: &Evolution| {
        let start = one_lane.value(builder, evolution.start);
        advance(builder, start, evolution.step, trip)
    };
    let starts = plan.variables.iter().map(|variable| at(&variable.evolution)).collect();
    let tested = at(&plan.test.evolution);
    let goes_on = builder.compare(plan.test.condition, tested, bound);
    let one = builder.constant(Type::I32, 1);
    let bit = builder.int(Shl, one, lane);
    let own = builder.int(And, live, bit);
    let without = builder.int(Sub, live, own);
    (builder.compare_const(Ne, own, 0), builder.select(goes_on, live, without), starts)
}

/// Each lane leaves with the value that it came with, and what was gathered joins the warp's total.
fn leave(builder: &mut Builder<'_>, original: &Function, plan: &Plan<'_>, sums: &[Value]) {
    let mut exit = original.edge(plan.exit).clone();
    for (reduction, &sum) in plan.reductions.iter().zip(sums) {
        let cell = builder.constant(Type::I32, reduction.param.index() as u64);
        builder.effect(ops::STASH, &[cell, sum]);
        let start = plan.view.argument(original, plan.view.entry, reduction.param).expect("a parameter");
        exit.args.iter_mut().filter(|arg| **arg == reduction.next).for_each(|arg| *arg = start);

        let ((total, block), function) = (reduction.total, &mut *builder.function);
        let (ty, identity) = (function.ty(total), reduction.identity(function));
        let gathered = function.new_inst(ops::UNSTASH, ty, &[cell], Default::default());
        let [first_reset, reset] =
            [(); 2].map(|()| function.new_inst(ops::STASH, Type::Void, &[cell, identity], Default::default()));
        let rest = function.values.push(function.values[total].clone());
        function.replace_inst(total, reduction.combine.op(), &[rest, gathered]);
        let insts = &mut function.blocks[block].insts;
        let at = insts.iter().position(|&inst| inst == total).expect("the block has it");
        insts.splice(at..at, [rest, gathered, reset]);
        function.blocks[function.entry].insts.insert(0, first_reset);
    }
    builder.jump(exit);
}

/// An element's trip and lane.
fn split(builder: &mut Builder<'_>, element: Value) -> (Value, Value) {
    let trip = builder.int_const(ShrU, element, WARP_SIZE.ilog2().into());
    (trip, builder.int_const(And, element, (WARP_SIZE - 1).into()))
}
