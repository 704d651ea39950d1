//! What compiled code calls, by name.
//!
//! Each function here trusts its caller: the context is the live one, and the call is inside [`guard::guarded`].

use std::sync::LazyLock;
use std::sync::atomic::Ordering;

use oxacc_ir::{Conversion, FloatMode, FloatOp, Op, Rounding, Type};
use oxacc_machine::{DeviceAddress, FaultKind, guard, system};

use super::scheduler::Wait;
use super::{Context, Failure, Meeting, Window};

unsafe extern "C" {
    // LLVM calls these where the processor lacks an instruction.
    fn fma();
    fn fmaf();
    fn rint();
    fn rintf();
    fn trunc();
    fn truncf();
    fn floor();
    fn floorf();
    fn ceil();
    fn ceilf();
}

/// The address of a function that compiled code may call.
pub fn resolve(name: &str) -> Option<*const ()> {
    macro_rules! functions {
        ($($name:literal => $function:path,)* ; $($same:ident)*) => {
            match name {
                $($name => $function as *const (),)*
                $(stringify!($same) => $same as *const (),)*
                _ => return None,
            }
        };
    }
    Some(functions! {
        "oxacc_fail" => fail,
        "oxacc_exit" => exit,
        "oxacc_yield" => give_way,
        "oxacc_run_lanes" => super::kernel::run_lanes,
        "oxacc_barrier" => barrier,
        "oxacc_meet" => meet,
        "oxacc_converge" => converge,
        "oxacc_shuffle_source" => shuffle_source,
        "oxacc_note_miss" => note_miss,
        "oxacc_bar_window" => bar_window,
        "oxacc_evaluate" => evaluate,
        "oxacc_vprintf" => vprintf,
        "oxacc_assert_fail" => assert_fail,
        "oxacc_malloc" => system::malloc,
        "oxacc_free" => system::free,
        "oxacc_clock" => system::clock,
        "oxacc_timer" => system::global_timer,
        "oxacc_sleep" => system::sleep,
        "memcpy" => libc::memcpy,
        "memmove" => libc::memmove,
        "memset" => libc::memset,
        ; fma fmaf rint rintf trunc truncf floor floorf ceil ceilf
    })
}

extern "C" fn fail(context: &mut Context, failure: Failure, detail: u64, lane: u32, site: u32) -> ! {
    context.failed_at = Some((lane, site));
    abandon(match failure {
        Failure::Trap => FaultKind::Trap,
        Failure::StackOverflow => FaultKind::StackOverflow,
        Failure::BadCall => FaultKind::BadCall(detail),
    })
}

fn abandon(kind: FaultKind) -> ! {
    // SAFETY: kernels run guarded, and the frames between own nothing.
    unsafe { guard::abandon(kind) }
}

fn suspend(context: *const Context, wait: Wait) -> u64 {
    // SAFETY: code that can get here runs as a coroutine, whose yielder is in its context.
    unsafe { (*(*context).yielder).suspend(wait) }
}

extern "C" fn exit(context: *const Context) {
    suspend(context, Wait::Done);
}

extern "C" fn give_way(context: *const Context) {
    // SAFETY: the context is live, and the launch with its flag outlasts the kernel.
    if unsafe { &*(*context).cancelled }.load(Ordering::Relaxed) {
        abandon(FaultKind::Cancelled);
    }
    std::hint::spin_loop();
    suspend(context, Wait::Polling);
}

extern "C" fn barrier(context: *const Context, barrier: u32, threads: u32, votes: u32, waits: u32) -> u32 {
    suspend(context, Wait::Arrive { barrier: barrier % 16, threads, votes, waits: waits != 0 }) as u32
}

extern "C" fn meet(context: *const Context, code: u32, value: u64, b: u32, c: u32, members: u32) -> u64 {
    suspend(context, Wait::Meet { meeting: Meeting::from_code(code), members, value, b, c })
}

extern "C" fn converge(context: *const Context, place: u32) -> u32 {
    suspend(context, Wait::Converge { place }) as u32
}

extern "C" fn shuffle_source(code: u32, lane: u32, b: u32, c: u32) -> u32 {
    let Meeting::Shuffle(mode) = Meeting::from_code(code) else { return lane };
    oxacc_ir::shuffle_source(mode, lane, b, c).unwrap_or(lane)
}

extern "C" fn note_miss(window: &mut Window, code: u32, address: u64) {
    // SAFETY: the kernel is running.
    unsafe { window.note_miss(code, address) }
}

extern "C" fn bar_window(window: &mut Window) {
    // SAFETY: the kernel is running.
    unsafe { window.bar() }
}

extern "C" fn vprintf(context: &Context, template: DeviceAddress, arguments: DeviceAddress, lane: u32) -> i32 {
    // SAFETY: a bad pointer faults, and the call is guarded.
    unsafe { system::vprintf(template, arguments, &|address| context.locate(lane, address)) }
}

extern "C" fn assert_fail(context: &Context, message: u64, file: u64, line: u32, function: u64, _: u64, lane: u32) {
    let (arguments, locate) = ([message, file, line.into(), function], |address| context.locate(lane, address));
    // SAFETY: a bad pointer faults, and the call is guarded.
    unsafe { system::assert_fail(arguments, context.block, context.thread(lane), &locate) };
    abandon(FaultKind::Trap);
}

/// An operation that compiled code leaves to [`oxacc_ir::evaluate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Evaluation {
    /// The operation.
    pub op: Op,
    /// The type of its result.
    pub result: Type,
    /// The type of its operands.
    pub operand: Type,
}

const TYPES: [Type; 7] = [Type::Bool, Type::I8, Type::I16, Type::I32, Type::I64, Type::F32, Type::F64];

static EVALUATED: LazyLock<Vec<Op>> = LazyLock::new(|| {
    use FloatOp::*;
    let mut ops = vec![Op::Convert(Conversion::HalfToFloat)];
    for rounding in [Rounding::Nearest, Rounding::Zero, Rounding::Down, Rounding::Up] {
        ops.push(Op::Convert(Conversion::FloatToHalf(rounding)));
        for flag in [false, true] {
            let mode = FloatMode { flush: flag, ..FloatMode::rounded(rounding) };
            ops.extend(
                [Conversion::FloatToFloat(mode), Conversion::IntToFloat { signed: flag, rounding }].map(Op::Convert),
            );
            let floats = [Add, Sub, Mul, Div, Fma, Sqrt, Reciprocal, ReciprocalSqrt, Sin, Cos, Tanh, Log2, Exp2];
            ops.extend(floats.map(|op| Op::Float(op, mode)));
        }
    }
    ops
});

impl Evaluation {
    /// The number by which compiled code names it.
    pub fn code(self) -> u32 {
        let definite = |mode: FloatMode| FloatMode { flush: mode.flush, ..FloatMode::rounded(mode.rounding()) };
        let op = match self.op {
            Op::Float(op, mode) => Op::Float(op, definite(mode)),
            Op::Convert(Conversion::FloatToFloat(mode)) => Op::Convert(Conversion::FloatToFloat(definite(mode))),
            other => other,
        };
        let [result, operand] =
            [self.result, self.operand].map(|ty| TYPES.iter().position(|&it| it == ty).expect("a type"));
        let op = EVALUATED.iter().position(|&it| it == op).expect("the emitter writes the other operations itself");
        (op << 16 | result << 8 | operand) as u32
    }
}

extern "C" fn evaluate(code: u32, a: u64, b: u64, c: u64) -> u64 {
    let [result, operand] = [8, 0].map(|shift| TYPES[usize::from((code >> shift) as u8)]);
    oxacc_ir::evaluate(EVALUATED[code as usize >> 16], result, operand, [a, b, c])
}
