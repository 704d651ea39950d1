//! Runs several gangs in one block, along `z`. With one warp to a block, a multiprocessor runs out of blocks before it
//! is half full.
//!
//! **Safe when** a gang is one warp, and nothing that it runs uses what a block's threads share: shared memory, a
//! barrier or a warp's number. The gang's number and count are computed so that they also hold when `z` is one thread.

use std::collections::BTreeSet;

use oxacc_ir::Special::{Block, BlockSize, GridSize, Thread, Warp};
use oxacc_ir::{Axis, FunctionId, IntOp, Module, Op, Space};

use super::Kernel;
use crate::Outcome;
use crate::analysis::Calls;
use crate::edit::replace_each;

pub(super) fn run(kernel: &mut Kernel) -> Outcome {
    let is_shared = |op| match op {
        Op::VariableAddress(id) => kernel.module.variables[id].space == Space::Shared,
        Op::Barrier { .. } | Op::Special(Warp | Thread(Axis::Z) | BlockSize(Axis::Z)) => true,
        _ => false,
    };
    if kernel.dims.workers != Some(1) || !kernel.dims.is_one_warp_wide() {
        Err("a gang may be more than one warp").into()
    } else if kernel.reaches(is_shared) {
        Err("it uses shared memory or barriers").into()
    } else if kernel.function().kernel.as_ref().is_some_and(|info| info.max_block.or(info.required_block).is_some()) {
        Err("it names its block size").into()
    } else {
        kernel.plan.allow_packing(kernel.gpu.multiprocessors);
        Ok(()).into()
    }
}

/// Gives the packed kernels, and the functions that they share with others, each gang's own number.
pub(super) fn renumber_gangs(module: &mut Module, calls: &Calls, is_packed: impl Fn(FunctionId) -> bool) {
    let kernels = module.functions.keys().filter(|&id| is_packed(id));
    for id in kernels.flat_map(|id| calls.below(id).into_iter().chain([id])).collect::<BTreeSet<_>>() {
        replace_each(&mut module.functions[id], |b, _, op, _| {
            let Op::Special(special @ (Block(Axis::X) | GridSize(Axis::X))) = op else { return None };
            let (blocks, per_block) = (b.special(special), b.special(BlockSize(Axis::Z)));
            let gangs = b.int(IntOp::Mul, blocks, per_block);
            if special == GridSize(Axis::X) {
                return Some(gangs);
            }
            let within = b.special(Thread(Axis::Z));
            Some(b.int(IntOp::Add, gangs, within))
        });
    }
}
