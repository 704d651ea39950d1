//! The passes that take a kernel from the shared IR to the form that [`crate::emit`] writes out.

pub mod accesses;
mod butterflies;
mod counted;
mod deferral;
mod foreach;
mod frames;
mod induction;
mod lanes;
mod last_words;
mod neutering;
mod one_lane;
pub mod openmp;
pub mod ops;
mod pointees;
mod regions;
mod report;
mod serial;
mod spaces;
mod specialize;
mod strides;
mod waiting;

pub use deferral::Deferral;
pub use last_words::{LastWords, is_mostly_printing};
use oxacc_ir::analysis::Cfg;
use oxacc_ir::{BarrierKind, EntitySet, Function, Op, Special, Type, Value, WARP_SIZE};
use oxacc_machine::Dim3;
use oxacc_passes::analysis::Divergence;
use oxacc_passes::{Program, atomics, hoist, inline, ladders, lagging, loop_form, optimize, reroll, unroll};
pub use regions::Regions;
pub use specialize::specialize;

use crate::run::Needs;
use crate::{Optimization, Target};

/// A kernel that is ready to be written out.
#[derive(Debug)]
pub struct Lowered {
    /// The code. Every function but the kernel runs one lane at a time.
    pub program: Program,
    /// The size of a block.
    pub block: Dim3,
    /// The kernel's instructions that lane 0 runs alone, giving its result to the rest.
    pub once: EntitySet<Value>,
    /// What running it takes.
    pub needs: Needs,
}

/// Which lanes of each warp run a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lanes {
    /// All of them.
    All,
    /// Only lane 0, as [`openmp`] arranges.
    First,
}

/// Lowers a program that went through [`specialize`].
pub fn lower(mut program: Program, block: Dim3, lanes: Lanes, target: &Target) -> Lowered {
    if lanes == Lanes::All {
        for function in program.functions.values_mut().filter(|_| target.allows(Optimization::Reroll)) {
            optimize(function);
            reroll::run(function);
        }
        inline_calls(&mut program);
        unroll::run(program.main_mut());
    }
    let local_bytes = frames::run(&mut program);
    spaces::run(&mut program);
    pass_lane(&mut program);
    program.functions.values_mut().for_each(optimize);

    let by_thread = lanes == Lanes::First || block.volume() == 1 || waiting::needs_threads(&mut program);
    let mut once = if by_thread { EntitySet::new() } else { simplify_warp(program.main_mut(), block, target) };
    waiting::add_yields(&mut program);
    if !by_thread {
        vectorize(program.main_mut(), &mut once, block, target);
    }
    program.drop_unreachable();

    let suspends = |op| op == ops::YIELD || matches!(op, Op::Barrier { .. }) || (by_thread && op.is_collective());
    let needs = Needs {
        by_thread,
        suspends: !program.reaching_op(suspends).is_empty() || program.functions.values().any(waiting::exits),
        recurses: !program.cycle_breakers().is_empty(),
        local_bytes,
    };
    let lowered = Lowered { program, block, once, needs };
    tracing::debug!("compiled {}", report::report(&lowered, target));
    lowered
}

/// Undoes what GCC did for the sake of a GPU. Returns [`Lowered::once`].
fn simplify_warp(kernel: &mut Function, block: Dim3, target: &Target) -> EntitySet<Value> {
    drop_lockstep_barriers(kernel, block);
    let once = if target.allows(Optimization::ScalarCode) { neutering::run(kernel) } else { EntitySet::new() };
    optimize(kernel);
    lanes::push_broadcasts(kernel, &once);
    optimize(kernel);
    ladders::run(kernel);
    butterflies::run(kernel);
    atomics::run(kernel);
    optimize(kernel);
    once
}

fn vectorize(kernel: &mut Function, once: &mut EntitySet<Value>, block: Dim3, target: &Target) {
    lagging::run(kernel);
    counted::run(kernel, once);
    optimize(kernel);
    if target.allows(Optimization::VectorLoops) && block.volume().is_multiple_of(WARP_SIZE.into()) {
        foreach::run(kernel, once);
        optimize(kernel);
    }
    accesses::run(kernel, once);
    optimize(kernel);
    serial::run(kernel, once);
    optimize(kernel);
    regions::choose_widths(kernel, once, target);
    optimize(kernel);
}

/// Brings a kernel into loop form, and finds what varies in it.
pub fn analyse(kernel: &mut Function, once: &EntitySet<Value>) -> Divergence {
    // This also keeps an invariant from seeming to vary after a loop that lanes leave at different times.
    hoist::run(kernel);
    regions::split_at_markers(kernel);
    loop_form::run(kernel);
    Divergence::new(kernel, |inst, op| match op {
        ops::ENTER_REGION => Some(true),
        ops::STRIDE_OF | ops::IS_PROGRESSION => Some(false),
        _ => once.contains(inst).then_some(false),
    })
}

/// A call that stays is made for one lane at a time. So all is inlined that runs often or works with other lanes.
fn inline_calls(program: &mut Program) {
    /// Past this many instructions, compiling takes too long.
    const MOST_SIZE: usize = 12_000;
    /// Such a callee costs no more than its call.
    const TINY_SIZE: usize = 12;

    let needs_warp = program.reaching(|_, function| waiting::needs_warp(function));
    let calls_system = program.reaching_op(|op| matches!(op, Op::CallSystem(_)));
    let wanted = |site: &inline::Site<'_>| {
        let size = site.caller_size + site.callee_size;
        if needs_warp.contains(&site.id) {
            return size < 4 * MOST_SIZE;
        }
        // Printing is slow anyway, and large frames belong to rare paths such as the reduction of huge angles.
        let is_cold = site.doomed || calls_system.contains(&site.id) || frames::size(site.callee) > 512;
        site.callee_size <= TINY_SIZE || (!is_cold && size < MOST_SIZE)
    };
    inline::run(program, wanted);
}

/// Makes the lane's number the last argument of every call, since a region runs threads in other places than their own.
fn pass_lane(program: &mut Program) {
    for function in program.functions.values_mut() {
        let given = function.kernel.is_none().then(|| function.add_param(function.entry, Type::I32));
        specialize::rewrite(function, |builder, inst, op, operands| {
            if op.is_call() {
                let lane = given.unwrap_or_else(|| builder.special(Special::Lane));
                builder.function.replace_inst(inst, op, &[operands, &[lane]].concat());
            }
            given.filter(|_| op == Op::Special(Special::Lane))
        });
    }
}

/// The lanes of one warp are in step already.
fn drop_lockstep_barriers(kernel: &mut Function, block: Dim3) {
    let one_warp = block.volume() <= WARP_SIZE.into();
    for &block in Cfg::new(kernel).order() {
        let mut insts = std::mem::take(&mut kernel.blocks[block].insts);
        insts.retain(|&inst| match kernel.op(inst) {
            Some(Op::WarpSync) => false,
            Some(Op::Barrier { kind: BarrierKind::Sync | BarrierKind::Arrive, .. }) => !one_warp,
            _ => true,
        });
        kernel.blocks[block].insts = insts;
    }
}
