//! Builds the region that replaces a loop:
//!
//! ```text
//! element = 0
//! do
//!     find the variables at `element`, and the length of the run that starts there
//!     for each whole vector of the run: the body, with every lane on
//!     the body, for the lanes of what remains
//!     element += length
//! while elements remain
//! ```

use oxacc_ir::IntCondition::{Eq, LtU, Ne};
use oxacc_ir::IntOp::{Add, And, MinU, Mul, Shl, ShrU, Sub};
use oxacc_ir::{Block, Builder, Edge, EntityRef, Function, Op, Terminator, Type, Value, WARP_SIZE};
use oxacc_passes::copy::Copies;

use super::plan::Plan;
use super::runs::Run;
use super::trips::Trips;
use crate::lower::ops;

/// Keeps places in a run within 32 bits.
const LONGEST_RUN: i64 = 1 << 30;
/// A larger body gains too little from a second copy without a mask.
const MOST_DOUBLED_SIZE: usize = 400;

/// Replaces the loop in `kernel`, of which `original` is an earlier clone.
pub fn build(kernel: &mut Function, original: &Function, plan: &Plan<'_>) {
    let mut builder = Builder::new(kernel, plan.view.entry.from);
    let active = builder.inst(Op::ActiveMask, Type::I32, &[]);
    let Trips { mut regular, total } = Trips::new(&mut builder, &plan.test, active);
    let (mut firsts, mut strides) = (Vec::new(), Vec::new());
    for variable in &plan.variables {
        let (start, ty) = (variable.evolution.start, builder.ty(variable.value));
        let holds = builder.inst(ops::IS_PROGRESSION, Type::Bool, &[start]);
        regular = builder.int(And, regular, holds);
        firsts.push(ops::broadcast(&mut builder, start));
        strides.push(match variable.stride {
            Some(stride) => builder.constant(ty, stride as u64),
            None => builder.inst(ops::STRIDE_OF, ty, &[start]),
        });
    }
    let name = builder.constant(Type::I32, plan.view.header.index() as u64);
    let width = builder.inst(ops::REGION_WIDTH, Type::I32, &[name]);
    let lane = builder.inst(ops::ENTER_REGION, Type::I32, &[width]);
    let width = builder.resize(Type::I64, false, width);
    Region { builder, original, plan, lane, width, regular, total, firsts, strides }.build(active);
}

struct Region<'a> {
    builder: Builder<'a>,
    original: &'a Function,
    plan: &'a Plan<'a>,
    lane: Value,
    width: Value,
    regular: Value,
    total: Value,
    /// Of each variable.
    firsts: Vec<Value>,
    strides: Vec<Value>,
}

/// Starts a new block whose parameters have the types of `like`.
fn block_like(builder: &mut Builder<'_>, like: &[Value]) -> (Block, Vec<Value>) {
    let block = builder.function.add_block();
    (block, like.iter().map(|&value| builder.function.add_param(block, builder.ty(value))).collect())
}

fn edge(target: Block, parts: &[&[Value]]) -> Edge {
    Edge { target, args: parts.concat() }
}

impl Region<'_> {
    fn build(mut self, active: Value) {
        let plan = self.plan;
        let builder = &mut self.builder;
        let zero = builder.constant(Type::I64, 0);
        let identities: Vec<_> = plan
            .reductions
            .iter()
            .map(|it| builder.constant(builder.ty(it.param), it.identity(builder.ty(it.param))))
            .collect();
        // The next element, the lanes that have trips left, and the reductions so far.
        let state = [&[zero, active], &identities[..]].concat();
        let ((head, at_head), (next, at_next)) = (block_like(builder, &state), block_like(builder, &state));
        let (run, at_run) = block_like(builder, &[&[zero, active], &self.firsts[..]].concat());
        let [regular, irregular, done] = [(); 3].map(|()| builder.function.add_block());
        builder.jump(edge(head, &[&state]));
        builder.block = head;
        builder.branch(self.regular, regular, irregular);
        let (element, live, sums) = (at_head[0], at_head[1], &at_head[2..]);

        self.builder.block = regular;
        let (limit, starts) = self.start_regular(element);
        self.builder.jump(edge(run, &[&[limit, live], &starts]));

        self.builder.block = irregular;
        let (is_live, still_live, starts) = self.start_irregular(element, live);
        let builder = &mut self.builder;
        let (one, following) = (builder.constant(Type::I64, 1), builder.int_const(Add, element, 1));
        builder.branch(is_live, edge(run, &[&[one, still_live], &starts]), edge(next, &[&[following, live], sums]));

        builder.block = run;
        let this_run = Run::new(builder, self.original, plan, &at_run[2..], at_run[0]);
        let following = builder.int(Add, element, this_run.length);
        let sums = self.take_run(&this_run, &at_run[2..], sums);
        let builder = &mut self.builder;
        builder.jump(edge(next, &[&[following, at_run[1]], &sums]));

        builder.block = next;
        let (elements_left, lanes_left) =
            (builder.compare(LtU, at_next[0], self.total), builder.compare_const(Ne, at_next[1], 0));
        let goes_on = builder.select(self.regular, elements_left, lanes_left);
        builder.branch(goes_on, edge(head, &[&at_next]), done);
        builder.block = done;
        self.leave(&at_next[2..], &identities);
    }

    /// The most elements that a run from `element` can have, and the variables there.
    fn start_regular(&mut self, element: Value) -> (Value, Vec<Value>) {
        let builder = &mut self.builder;
        let (trip, lane) = split(builder, element);
        let mut is_seamless = builder.constant(Type::Bool, 1);
        let mut starts = Vec::new();
        for ((variable, &first), &stride) in self.plan.variables.iter().zip(&self.firsts).zip(&self.strides) {
            let across = builder.int_const(Mul, stride, WARP_SIZE.into());
            let continues = builder.compare(Eq, across, variable.evolution.step);
            is_seamless = builder.int(And, is_seamless, continues);
            let in_lane = advance(builder, first, stride, lane);
            let (by_trip, seamless) =
                (advance(builder, in_lane, variable.evolution.step, trip), advance(builder, first, stride, element));
            starts.push(builder.select(continues, seamless, by_trip));
        }
        let [longest, warp] = [LONGEST_RUN, WARP_SIZE.into()].map(|length| builder.constant(Type::I64, length as u64));
        let (in_trip, left) = (builder.int(Sub, warp, lane), builder.int(Sub, self.total, element));
        let limit = builder.select(is_seamless, longest, in_trip);
        (builder.int(MinU, limit, left), starts)
    }

    /// Whether `element` exists, the lanes that have trips left after it, and the variables there.
    fn start_irregular(&mut self, element: Value, live: Value) -> (Value, Value, Vec<Value>) {
        let (builder, test) = (&mut self.builder, &self.plan.test);
        let (trip, lane) = split(builder, element);
        let lane = builder.resize(Type::I32, false, lane);
        let mut at = |evolution: &crate::lower::induction::Evolution| {
            let start = ops::from_lane(builder, evolution.start, lane);
            advance(builder, start, evolution.step, trip)
        };
        let starts = self.plan.variables.iter().map(|variable| at(&variable.evolution)).collect();
        let (tested, bound) = (at(&test.evolution), ops::from_lane(builder, test.bound, lane));
        let goes_on = builder.compare(test.condition, tested, bound);
        let one = builder.constant(Type::I32, 1);
        let bit = builder.int(Shl, one, lane);
        let own = builder.int(And, live, bit);
        let without = builder.int(Sub, live, own);
        (builder.compare_const(Ne, own, 0), builder.select(goes_on, live, without), starts)
    }

    /// Runs the body over a run, and returns the reductions after it.
    fn take_run(&mut self, run: &Run, starts: &[Value], sums: &[Value]) -> Vec<Value> {
        let size: usize = self.plan.blocks.iter().map(|&block| self.original.blocks[block].insts.len()).sum();
        let builder = &mut self.builder;
        let zero = builder.constant(Type::I64, 0);
        let state = [&[zero], sums].concat();
        let ((whole, at_whole), (rest, at_rest)) = (block_like(builder, &state), block_like(builder, &state));
        let (partial, at_partial) = block_like(builder, &state);
        let ((joined, at_joined), (end, at_end)) = (block_like(builder, sums), block_like(builder, sums));
        let masked = builder.function.add_block();

        let is_doubled = size <= MOST_DOUBLED_SIZE;
        let alignment = builder.int_const(Mul, self.width, if is_doubled { -1 } else { 0 });
        let in_whole = builder.int(And, run.length, alignment);
        let has_whole = builder.compare_const(Ne, in_whole, 0);
        builder.branch(has_whole, edge(whole, &[&state]), edge(rest, &[&state]));

        builder.block = whole;
        let sums = self.body(run, starts, at_whole[0], &at_whole[1..]);
        let builder = &mut self.builder;
        let place = builder.int(Add, at_whole[0], self.width);
        let more = builder.compare(Ne, place, in_whole);
        builder.branch(more, edge(whole, &[&[place], &sums]), edge(rest, &[&[in_whole], &sums]));

        builder.block = rest;
        let has_rest = builder.compare(Ne, in_whole, run.length);
        builder.branch(has_rest, edge(partial, &[&at_rest]), edge(end, &[&at_rest[1..]]));

        builder.block = partial;
        let left = builder.int(Sub, run.length, at_partial[0]);
        let left = builder.resize(Type::I32, false, left);
        let is_on = builder.compare(oxacc_ir::IntCondition::LtS, self.lane, left);
        builder.branch(is_on, masked, edge(joined, &[&at_partial[1..]]));

        builder.block = masked;
        let sums = self.body(run, starts, at_partial[0], &at_partial[1..]);
        let builder = &mut self.builder;
        builder.jump(edge(joined, &[&sums]));

        builder.block = joined;
        let place = builder.int(Add, at_partial[0], self.width);
        let more = if is_doubled { builder.constant(Type::Bool, 0) } else { builder.compare(LtU, place, run.length) };
        builder.branch(more, edge(partial, &[&[place], &at_joined]), edge(end, &[&at_joined]));
        builder.block = end;
        at_end
    }

    /// Copies the body for the elements from `place` in the run, and returns the reductions after it.
    fn body(&mut self, run: &Run, starts: &[Value], place: Value, sums: &[Value]) -> Vec<Value> {
        let (builder, plan) = (&mut self.builder, self.plan);
        let mut copies = Copies::default();
        let variables = plan
            .variables
            .iter()
            .zip(starts)
            .zip(&self.strides)
            .map(|((it, &start), &stride)| (it.value, start, stride));
        let mut progressions: Vec<_> = variables.collect();
        for &(value, progression) in &run.replaced {
            if progression.stride == 0 {
                copies.values.insert(value, progression.start);
            } else {
                progressions.push((
                    value,
                    progression.start,
                    builder.constant(builder.ty(value), progression.stride as u64),
                ));
            }
        }
        for (value, start, stride) in progressions {
            let first = advance(builder, start, stride, place);
            copies.values.insert(value, advance(builder, first, stride, self.lane));
        }
        copies.values.extend(plan.reductions.iter().map(|reduction| reduction.param).zip(sums.iter().copied()));

        copies.copy(self.original, &plan.blocks, builder.function);
        for &copy in copies.blocks.values() {
            // That promise was about the lanes as they were.
            if let Terminator::Branch { uniform, .. } = &mut builder.function.blocks[copy].terminator {
                *uniform = false;
            }
        }
        // Only what is unused still reads the header's own parameters.
        let header = copies.blocks[&plan.view.header];
        let params = builder.function.blocks[header].params.clone();
        let args = params.into_iter().map(|param| builder.function.undefined(builder.ty(param))).collect();
        builder.jump(Edge { target: header, args });
        builder.block = copies.blocks[&plan.exit.from];
        plan.reductions.iter().map(|reduction| copies.value(reduction.next)).collect()
    }

    /// Each lane leaves with the value that it came with, and what the region gathered joins the warp's total.
    fn leave(&mut self, sums: &[Value], identities: &[Value]) {
        let (builder, plan) = (&mut self.builder, self.plan);
        let mut exit = self.original.edge(plan.exit).clone();
        let cells: Vec<_> =
            plan.reductions.iter().map(|it| builder.constant(Type::I32, it.param.index() as u64)).collect();
        for ((reduction, &sum), &cell) in plan.reductions.iter().zip(sums).zip(&cells) {
            let gathered = builder.inst(Op::WarpReduce(reduction.combine), builder.ty(sum), &[sum]);
            builder.effect(ops::STASH, &[cell, gathered]);
            let start = plan.view.argument(self.original, plan.view.entry, reduction.param).expect("a parameter");
            exit.args.iter_mut().filter(|arg| **arg == reduction.next).for_each(|arg| *arg = start);
        }
        builder.effect(ops::LEAVE_REGION, &[]);
        builder.jump(exit);

        for ((reduction, &identity), cell) in plan.reductions.iter().zip(identities).zip(cells) {
            let (total, block) = reduction.total;
            let (ty, function) = (builder.ty(total), &mut *builder.function);
            let mut make = |op, ty, operands: &[Value]| function.new_inst(op, ty, operands, Default::default());
            let (gathered, first_reset) =
                (make(ops::UNSTASH, ty, &[cell]), make(ops::STASH, Type::Void, &[cell, identity]));
            let reset = make(ops::STASH, Type::Void, &[cell, identity]);
            let rest = function.values.push(function.values[total].clone());
            function.replace_inst(total, reduction.combine.op(), &[rest, gathered]);
            let insts = &mut function.blocks[block].insts;
            let at = insts.iter().position(|&inst| inst == total).expect("the block has it");
            insts.splice(at..at, [rest, gathered, reset]);
            function.blocks[function.entry].insts.insert(0, first_reset);
        }
    }
}

/// An element's trip and lane.
fn split(builder: &mut Builder<'_>, element: Value) -> (Value, Value) {
    (
        builder.int_const(ShrU, element, WARP_SIZE.ilog2().into()),
        builder.int_const(And, element, (WARP_SIZE - 1).into()),
    )
}

/// `start + step * count`, in the type of `start`.
fn advance(builder: &mut Builder<'_>, start: Value, step: Value, count: Value) -> Value {
    let count = builder.resize(builder.ty(start), false, count);
    let distance = builder.int(Mul, count, step);
    builder.int(Add, start, distance)
}
