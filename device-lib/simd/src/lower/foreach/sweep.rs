//! Runs a loop's body over one run: first several registers at a time, then one, and last under a mask.

use oxacc_ir::IntCondition::{Eq, LtS, LtU, Ne};
use oxacc_ir::IntOp::{Add, And, Mul, Sub};
use oxacc_ir::{Builder, Edge, Function, Op, Terminator, Type, Value};
use oxacc_passes::copy::Copies;

use super::plan::Plan;
use super::runs::Run;
use super::{advance, block_like, edge};
use crate::lower::ops;
use crate::lower::regions::Sweep;

/// What the sweeps of one run have in common.
pub struct Sweeps<'a> {
    pub original: &'a Function,
    pub plan: &'a Plan<'a>,
    pub run: &'a Run,
    /// Of each of the plan's variables.
    pub starts: &'a [Value],
    pub strides: &'a [Value],
}

impl Sweeps<'_> {
    /// Returns the reductions after the run.
    pub fn build(&self, builder: &mut Builder<'_>, sums: &[Value]) -> Vec<Value> {
        let (zero, length) = (builder.constant(Type::I64, 0), self.run.length);
        if self.plan.is_large(self.original) {
            let width = Sweep::width(builder);
            return self.sweep(builder, Sweep::All, width, [zero, length], sums);
        }
        let mut has_units = builder.constant(Type::Bool, 1);
        for &factor in &self.run.unit_factors {
            let is_unit = builder.compare_const(Eq, factor, 1);
            has_units = builder.int(And, has_units, is_unit);
        }
        let (mut from, mut sums) = (zero, sums.to_vec());
        // A run that is not cut is long, so its end matters little.
        for sweep in [Sweep::Wide, Sweep::Narrow].into_iter().take(1 + usize::from(self.run.cuts_at_quotients)) {
            let width = Sweep::width(builder);
            let step = builder.resize(Type::I64, false, width);
            let alignment = builder.int_const(Mul, step, -1);
            let whole = builder.int(And, length, alignment);
            let to = builder.select(has_units, whole, zero);
            sums = self.sweep(builder, sweep, width, [from, to], &sums);
            from = to;
        }
        let width = Sweep::width(builder);
        self.sweep(builder, Sweep::Remainder, width, [from, length], &sums)
    }

    /// One region, over the places from `from` up to `to`.
    fn sweep(
        &self,
        builder: &mut Builder<'_>,
        sweep: Sweep,
        width: Value,
        [from, to]: [Value; 2],
        sums: &[Value],
    ) -> Vec<Value> {
        let reductions = &self.plan.reductions;
        let identities: Vec<_> = reductions.iter().map(|reduction| reduction.identity(builder.function)).collect();
        let state = [&[from], &identities[..]].concat();
        let ((again, at_again), (end, at_end)) = (block_like(builder, &state), block_like(builder, sums));
        let (joined, at_joined) = block_like(builder, sums);
        let [enter, body, leave] = [(); 3].map(|()| builder.function.add_block());
        let has_any = builder.compare(Ne, from, to);
        builder.branch(has_any, enter, edge(end, &[sums]));

        builder.block = enter;
        let kind = builder.constant(Type::I32, sweep as u64);
        let lane = builder.inst(ops::ENTER_REGION, Type::I32, &[width, kind]);
        builder.jump(edge(again, &[&state]));

        builder.block = again;
        let (place, partial_sums) = (at_again[0], &at_again[1..]);
        let left = builder.int(Sub, to, place);
        let left = builder.resize(Type::I32, false, left);
        let is_on = if sweep.is_whole() { builder.constant(Type::Bool, 1) } else { builder.compare(LtS, lane, left) };
        builder.branch(is_on, body, edge(joined, &[partial_sums]));

        builder.block = body;
        let partial_sums = self.body(builder, sweep, [place, lane], partial_sums);
        builder.jump(edge(joined, &[&partial_sums]));

        builder.block = joined;
        let step = builder.resize(Type::I64, false, width);
        let place = builder.int(Add, place, step);
        let more = builder.compare(LtU, place, to);
        builder.branch(more, edge(again, &[&[place], &at_joined]), leave);

        builder.block = leave;
        let mut totals = Vec::new();
        for ((reduction, &partial), &sum) in reductions.iter().zip(&at_joined).zip(sums) {
            let gathered = builder.inst(Op::WarpReduce(reduction.combine), builder.ty(sum), &[partial]);
            totals.push(builder.inst(reduction.combine.op(), builder.ty(sum), &[sum, gathered]));
        }
        builder.effect(ops::LEAVE_REGION, &[]);
        builder.jump(edge(end, &[&totals]));
        builder.block = end;
        at_end
    }

    /// Copies the body for the elements from `place` in the run, and returns the reductions after it.
    fn body(&self, builder: &mut Builder<'_>, sweep: Sweep, [place, lane]: [Value; 2], sums: &[Value]) -> Vec<Value> {
        let (plan, mut copies) = (self.plan, Copies::default());
        let mut progress = |builder: &mut Builder<'_>, value, start, stride| {
            let first = advance(builder, start, stride, place);
            copies.values.insert(value, advance(builder, first, stride, lane));
        };
        for ((variable, &start), &stride) in plan.variables.iter().zip(self.starts).zip(self.strides) {
            progress(builder, variable.value, start, stride);
        }
        for &(value, progression) in self.run.replaced.iter().filter(|(_, it)| it.stride != 0) {
            let stride = builder.constant(builder.ty(value), progression.stride as u64);
            progress(builder, value, progression.start, stride);
        }
        let constants = self.run.replaced.iter().filter(|(_, it)| it.stride == 0);
        copies.values.extend(constants.map(|&(value, progression)| (value, progression.start)));
        copies.values.extend(plan.reductions.iter().map(|reduction| reduction.param).zip(sums.iter().copied()));
        if sweep.is_whole() {
            let one = builder.constant(Type::I64, 1);
            copies.values.extend(self.run.unit_factors.iter().map(|&factor| (factor, one)));
        }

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
}
