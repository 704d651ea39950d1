//! Works out how many elements a loop has, and whether its lanes' trips cover exactly the first so many.
//!
//! They do if the first lanes make one number of trips and the rest one fewer. Lane 0's count is computed, and the
//! others' are only checked against it.

use oxacc_ir::IntCondition::{self, Eq, GeS, GeU, GtS, GtU, LeS, LeU, LtU, Ne};
use oxacc_ir::IntOp::{Add, And, DivU, MinU, Mul, Or, Shl, ShrU, Sub, Xor};
use oxacc_ir::{Builder, Conversion, IntUnaryOp, Op, Type, Value, VoteMode, WARP_SIZE};
use oxacc_passes::analysis::Linear;

use crate::lower::induction::Test;
use crate::lower::ops;
use crate::lower::strides::{Stride, Strides};

/// Both are uniform.
pub struct Trips {
    /// Whether the lanes fit the pattern.
    pub regular: Value,
    /// If so, the number of elements, as an `I64`.
    pub total: Value,
}

impl Trips {
    /// Builds the computation, for the lanes in `active`.
    pub fn new(builder: &mut Builder<'_>, test: &Test, strides: &Strides, active: Value) -> Self {
        let distance = Distance::new(builder, test);
        let Some((total, is_valid)) = distance.as_count(builder, test, strides) else {
            return Self::checked(builder, test, distance, active);
        };
        let (all, entering) = (builder.constant(Type::I64, u64::MAX), builder.int_const(MinU, total, WARP_SIZE.into()));
        let absent = builder.int(Shl, all, entering);
        let absent = builder.resize(Type::I32, false, absent);
        let present = builder.not(absent);
        let (all_there, is_sane) = (builder.compare(Eq, present, active), builder.compare_const(LtU, total, 1 << 60));
        let is_valid = builder.int(And, is_valid, is_sane);
        Self { regular: builder.int(And, all_there, is_valid), total }
    }

    fn checked(builder: &mut Builder<'_>, test: &Test, distance: Distance, active: Value) -> Self {
        let Distance { distance, step, is_valid } = distance;
        let first = ops::broadcast(builder, distance);
        let last = builder.int_const(Sub, first, 1);
        let full_trips = builder.int(DivU, last, step);
        let covered = builder.int(Mul, full_trips, step);

        // What is left for the last trip is more than nothing and at most a step. A test for equality must hit exactly.
        let left = builder.int(Sub, distance, covered);
        let one_fewer = builder.int(Add, left, step);
        let [long, short] = [left, one_fewer].map(|left| {
            let fits = if test.condition == Ne {
                builder.compare(Eq, left, step)
            } else {
                let less = builder.int_const(Sub, left, 1);
                builder.compare(LtU, less, step)
            };
            let fits = builder.int(And, fits, is_valid);
            builder.inst(Op::Vote(VoteMode::Ballot), Type::I32, &[fits, active])
        });

        let full_trips = builder.resize(Type::I64, false, full_trips);
        let above = builder.int_const(Add, long, 1);
        let gaps = builder.int(And, long, above);
        let (both, is_single) = (builder.int(Or, long, short), builder.compare_const(Eq, full_trips, 0));
        let (all_long, all_there) = (builder.compare(Eq, long, active), builder.compare_const(Eq, both, -1));
        let conditions = [
            builder.select(is_single, all_long, all_there),
            builder.compare_const(Eq, gaps, 0),
            builder.compare_const(Ne, long, 0),
            builder.compare_const(Ne, first, 0),
            builder.compare_const(GtS, step, 0),
            builder.compare_const(LtU, full_trips, 1 << 56),
        ];
        let regular = conditions.into_iter().reduce(|a, b| builder.int(And, a, b)).expect("there are conditions");

        let in_last_trip = builder.inst(Op::IntUnary(IntUnaryOp::CountOnes), Type::I32, &[long]);
        let in_last_trip = builder.resize(Type::I64, false, in_last_trip);
        let before = builder.int_const(Mul, full_trips, WARP_SIZE.into());
        Self { regular, total: builder.int(Add, before, in_last_trip) }
    }
}

/// A lane makes `distance / step` trips, rounded up, where `is_valid`. Both are unsigned.
struct Distance {
    distance: Value,
    step: Value,
    is_valid: Value,
}

impl Distance {
    /// The number of elements, and whether it is right, where that follows from lane 0 alone. This spares short loops
    /// all work on vectors.
    fn as_count(&self, builder: &mut Builder<'_>, test: &Test, strides: &Strides) -> Option<(Value, Value)> {
        let kernel = &*builder.function;
        let step = Linear::of(kernel, test.evolution.step, &|_| false).as_constant()?;
        let (ramp, stride, is_valid) = if test.condition == Ne {
            // GCC computes where a pointer ends from the number of further trips, `(elements - 1 - lane) / 32`.
            let mut span = Linear::of(kernel, test.bound, &|_| false);
            span.add(kernel, test.evolution.start, u64::MAX, &|_| false);
            let (trips, factor) = span.terms.pop_first().filter(|_| span.terms.is_empty() && span.constant == 0)?;
            let trips = match kernel.inst(trips)? {
                (Op::Convert(Conversion::ZeroExtend), &[narrow]) => narrow,
                _ => trips,
            };
            let (Op::Int(ShrU), &[ramp, shift]) = kernel.inst(trips)? else { return None };
            let is_trips =
                span.ty.sign_extend(factor) == step && kernel.as_const(shift) == Some(WARP_SIZE.ilog2().into());
            (is_trips && step != 0 && strides.of(ramp) == Stride::Constant(-1)).then_some(())?;
            // The pointer must not get to its end early by wrapping.
            let (first, room) =
                (ops::broadcast(builder, ramp), (span.ty.truncate(u64::MAX) >> 1) / step.unsigned_abs());
            let first = builder.resize(Type::I64, false, first);
            (ramp, 1, builder.compare_const(LtU, first, room as i64))
        } else {
            let Stride::Constant(stride @ (..=-1 | 1..)) = strides.of(test.tested) else { return None };
            let is_towards = matches!(test.condition, GtS | GeS | GtU | GeU) == (stride < 0);
            let is_seamless = stride.checked_mul(WARP_SIZE.into()) == Some(step);
            (is_towards && is_seamless && strides.of(test.bound) == Stride::Constant(0)).then_some(())?;
            let (is_valid, holds) = (
                ops::broadcast(builder, self.is_valid),
                builder.inst(ops::IS_PROGRESSION, Type::Bool, &[test.evolution.start]),
            );
            (builder.int_const(Sub, self.distance, 1), stride.abs(), builder.int(And, is_valid, holds))
        };
        let holds = match test.condition {
            Ne => builder.inst(ops::IS_PROGRESSION, Type::Bool, &[ramp]),
            _ => builder.constant(Type::Bool, 1),
        };
        let first = ops::broadcast(builder, ramp);
        let further = builder.int_const(DivU, first, stride);
        let further = builder.resize(Type::I64, false, further);
        Some((builder.int_const(Add, further, 1), builder.int(And, is_valid, holds)))
    }

    fn new(builder: &mut Builder<'_>, test: &Test) -> Self {
        let (mut start, mut step, mut bound) = (test.evolution.start, test.evolution.step, test.bound);
        let ty = builder.ty(start);
        let counts_down = match test.condition {
            GtS | GeS | GtU | GeU => builder.constant(Type::Bool, 1),
            Ne => builder.compare_const(IntCondition::LtS, step, 0),
            _ => builder.constant(Type::Bool, 0),
        };
        // Complementing both sides turns counting down into counting up, and adding the sign bit drops the sign.
        let flip = builder.resize(ty, true, counts_down);
        let sign = if test.condition.is_signed() { 1 << (ty.bits() - 1) } else { 0 };
        for side in [&mut start, &mut bound] {
            let flipped = builder.int(Xor, *side, flip);
            *side = builder.int_const(Add, flipped, sign);
        }
        let negated = builder.int_const(Mul, step, -1);
        step = builder.select(counts_down, negated, step);

        let inclusive = builder.int_const(Add, step, matches!(test.condition, LeS | LeU | GeS | GeU).into());
        let end = builder.int(Add, bound, inclusive);
        let is_valid = match test.condition {
            Ne => builder.constant(Type::Bool, 1),
            Eq => builder.constant(Type::Bool, 0),
            _ => {
                let (never_wraps, starts_before) = (builder.compare(LtU, bound, end), builder.compare(LtU, start, end));
                builder.int(And, never_wraps, starts_before)
            }
        };
        Self { distance: builder.int(Sub, end, start), step, is_valid }
    }
}
