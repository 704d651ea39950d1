//! Runs GCC's OpenMP code with one lane of each warp.
//!
//! An OpenMP thread is a warp whose lanes all do the same, in step, and part only inside `simd` loops. Running them one
//! after another would repeat every `x++`, and running them as a vector would need vector calls. So outside those loops
//! only lane 0 runs, and each loop becomes a small kernel of its own that a whole warp runs.

mod outline;

use std::collections::{BTreeMap, BTreeSet};

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{BarrierKind, Function, FunctionId, Module, Op, Special, Type, VoteMode, WARP_SIZE};
use oxacc_machine::Dim3;
use oxacc_passes::Program;

use super::ops;
use super::specialize::rewrite;

/// Says for each warp whether its lanes have parted. Every `target` region's kernel starts by clearing it.
const PARTED: &str = "__nvptx_uni";
/// In the names of the functions that GCC makes of a construct's body.
const OUTLINED: &str = "$_omp_fn$";

/// An OpenMP kernel, taken apart.
#[derive(Debug)]
pub struct Parts {
    /// What lane 0 of each warp runs.
    pub threads: Program,
    /// What [`ops::RUN_LANES`] runs, by its operand.
    pub loops: Vec<Program>,
}

/// Whether a kernel is an OpenMP `target` region, launched with whole warps.
pub fn applies(module: &Module, kernel: FunctionId, block: Dim3) -> bool {
    let kernel = &module.functions[kernel];
    let is_parted = |op| matches!(op, Op::VariableAddress(id) if module.variables[id].name == PARTED);
    block.x == WARP_SIZE && kernel.values.keys().filter_map(|value| kernel.op(value)).any(is_parted)
}

/// Drops from the targets of indirect calls the bodies of constructs that this kernel cannot come to. Only the code
/// that starts a construct takes its address, and a program cannot keep it.
pub fn drop_other_bodies(
    module: &Module,
    kernel: FunctionId,
    mut targets: BTreeSet<FunctionId>,
) -> BTreeSet<FunctionId> {
    let mut work: Vec<_> =
        targets.iter().copied().filter(|&id| !module.functions[id].name.contains(OUTLINED)).collect();
    work.push(kernel);
    let mut reached = BTreeSet::new();
    while let Some(id) = work.pop() {
        if reached.insert(id) {
            let function = &module.functions[id];
            work.extend(function.values.keys().filter_map(|value| match function.op(value)? {
                Op::Call(other) | Op::FunctionAddress(other) => Some(other),
                _ => None,
            }));
        }
    }
    targets.retain(|id| reached.contains(id));
    targets
}

/// Takes apart a program that went through [`super::specialize`], unless its lanes meet in a way that GCC's do not.
pub fn split(mut program: Program) -> Option<Parts> {
    let counts_lanes = |op| matches!(op, Op::Barrier { kind: BarrierKind::Count | BarrierKind::All, .. });
    if !program.reaching_op(counts_lanes).is_empty() {
        return None;
    }
    let mut kernels = Vec::new();
    for function in program.functions.values_mut() {
        outline::run(function, &mut kernels)?;
        assume_lanes_agree(function);
    }
    let loops = kernels.into_iter().map(|kernel| with_callees(&mut program, kernel)).collect::<Option<_>>()?;
    for function in program.functions.values_mut() {
        rewrite(function, |builder, _, op, _| {
            (op == Op::Special(Special::Lane)).then(|| builder.constant(Type::I32, 0))
        });
    }
    Some(Parts { threads: program, loops })
}

/// Outside a `simd` loop all lanes hold the same, and in a function that one calls, each lane shuffles with itself.
fn assume_lanes_agree(function: &mut Function) {
    rewrite(function, |builder, _, op, operands| match op {
        Op::Shuffle(_) | Op::Vote(VoteMode::All | VoteMode::Any) => Some(operands[0]),
        Op::Vote(VoteMode::Uniform) => Some(builder.constant(Type::Bool, 1)),
        Op::Vote(VoteMode::Ballot) => Some(builder.resize(Type::I32, true, operands[0])),
        Op::ActiveMask => Some(builder.constant(Type::I32, u64::MAX)),
        _ => None,
    });
    for &block in Cfg::new(function).order() {
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        insts.retain(|&inst| function.op(inst) != Some(Op::WarpSync));
        function.blocks[block].insts = insts;
    }
}

/// A loop's kernel as a program, unless it leads to another loop.
fn with_callees(program: &mut Program, kernel: Function) -> Option<Program> {
    let region = std::mem::replace(program.main_mut(), kernel);
    let reached = program.callees_first(program.kernel).into_iter();
    let functions: BTreeMap<_, _> = reached.map(|id| (id, program.functions[&id].clone())).collect();
    *program.main_mut() = region;
    Some(Program { kernel: program.kernel, functions })
        .filter(|it| it.reaching_op(|op| op == ops::RUN_LANES).is_empty())
}
