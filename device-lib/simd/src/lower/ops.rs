//! The operations that only this compiler knows. Operands are in brackets.

use oxacc_ir::{Builder, IntOp, IntUnaryOp, Op, ShuffleMode, Terminator, Type, Value, WARP_SIZE};

const fn pure(code: u8) -> Op {
    Op::Backend { code, pure: true }
}

const fn effect(code: u8) -> Op {
    Op::Backend { code, pure: false }
}

/// The address of the module's memory.
pub const MEMORY_BASE: Op = pure(0);
/// The address of the block's shared memory.
pub const SHARED_BASE: Op = pure(1);
/// The address of the kernel's parameters.
pub const PARAMETER_BASE: Op = pure(2);
/// The address of the warp's local memory.
pub const LOCAL_BASE: Op = pure(3);
/// `[value]`: how much it grows from lane to lane, if it [`IS_PROGRESSION`].
pub const STRIDE_OF: Op = pure(4);
/// `[value]`: true only if it grows by the same amount from each lane to the next.
pub const IS_PROGRESSION: Op = pure(5);
/// `[region: constant]`: its number of lanes, until that is chosen.
pub const REGION_WIDTH: Op = pure(6);

/// `[width, sweep: constant]`: starts a region, which runs once for the warp with `width` lanes of its own. Gives their numbers.
pub const ENTER_REGION: Op = effect(7);
/// Ends the region. Only uniform values come out of one.
pub const LEAVE_REGION: Op = effect(8);
/// `[cell: constant, value]`: keeps a uniform value for the whole warp, whichever of its lanes are on.
pub const STASH: Op = effect(9);
/// `[cell: constant]`: gives it back.
pub const UNSTASH: Op = effect(10);
/// Lets the rest of the block run, in a loop that may be waiting for it.
pub const YIELD: Op = effect(11);
/// Ends the kernel: the thread has no more local memory.
pub const STACK_OVERFLOW: Op = effect(12);
/// `[address]`: ends the kernel, since no function is there to call.
pub const BAD_CALL: Op = effect(13);

/// The address of the words through which an OpenMP thread and its `simd` loops pass values.
pub const MAILBOX: Op = pure(32);
/// `[loop: constant]`: has the whole warp run one of those loops.
pub const RUN_LANES: Op = effect(33);

/// Whether all lanes doing it alike would differ from one lane doing it, as a load or store would not.
pub fn must_not_repeat(op: Op) -> bool {
    op.is_call() || matches!(op, Op::Atomic(..) | Op::CompareExchange(_))
}

/// Ends the block with one of the operations that end the kernel.
pub fn fail(builder: &mut Builder<'_>, fault: Op, operands: &[Value]) {
    builder.effect(fault, operands);
    builder.terminate(Terminator::Unreachable);
}

/// What one lane has, for every lane.
pub fn from_lane(builder: &mut Builder<'_>, value: Value, lane: Value) -> Value {
    let last = builder.constant(Type::I32, (WARP_SIZE - 1).into());
    let all = builder.constant(Type::I32, u64::MAX);
    builder.inst(Op::Shuffle(ShuffleMode::Index), builder.ty(value), &[value, lane, last, all])
}

/// The number of the lowest bit that is set in a mask.
pub fn lowest_lane(builder: &mut Builder<'_>, mask: Value) -> Value {
    let negated = builder.int_const(IntOp::Mul, mask, -1);
    let lowest = builder.int(IntOp::And, mask, negated);
    let above = builder.inst(Op::IntUnary(IntUnaryOp::LeadingZeros), Type::I32, &[lowest]);
    builder.int_const(IntOp::Xor, above, (WARP_SIZE - 1).into())
}

/// What lane 0 has, for every lane.
pub fn broadcast(builder: &mut Builder<'_>, value: Value) -> Value {
    let zero = builder.constant(Type::I32, 0);
    from_lane(builder, value, zero)
}
