//! The rewrites, and the order in which they run. Each is one file that opens with its safety condition.

mod arguments;
mod atomics;
mod combine;
mod division;
mod gangs;
mod hoist;
mod pack;
mod spaces;
mod values;

use std::collections::BTreeSet;

use oxacc_ir::{
    Access, Builder, EntitySet, Extent, Function, FunctionId, KernelParameter, Module, Op, SecondaryMap, Space, Type,
    Value, VariableId,
};
use oxacc_passes::optimize;
use rustc_hash::FxHashMap;

use crate::analysis::{Calls, Dims, contains};
use crate::edit::{at_start, replace_each};
use crate::plan::Word;
use crate::target::Target;
use crate::{Gpu, Options, Outcome, Plan, Report, Rewrite};

/// The name that GCC gives its broadcast buffer. The linker may add a suffix.
const BROADCAST_BUFFER: &str = "__oacc_bcast";

/// The words that fit in the 4 KiB of parameters that every GPU allows.
const MAX_WORDS: usize = 512;

/// A block of up to so many threads has room for the most registers that a thread can have.
const THREADS_THAT_ALWAYS_FIT: u32 = 256;
const MAX_THREADS: u32 = 1024;

/// An OpenACC kernel being rewritten.
pub(crate) struct Kernel<'a> {
    module: &'a mut Module,
    id: FunctionId,
    /// The functions that its calls lead to.
    callees: BTreeSet<FunctionId>,
    dims: Dims,
    gpu: Gpu,
    target: Target,
    /// The broadcast buffers that none of those functions uses.
    private_buffers: Vec<VariableId>,
    /// Values that a gang's threads agree on, and that are defined before all code but the entry block's and their own.
    same_in_gang: EntitySet<Value>,
    plan: Plan,
}

/// A rewrite of one kernel.
type Pass = fn(&mut Kernel) -> Outcome;

/// `hoist` brings the table to its loads, then the addresses that those give to theirs, then the values to their uses.
const KERNEL_PASSES: [(Rewrite, Pass); 8] = [
    (Rewrite::Hoist, hoist::run),
    (Rewrite::Arguments, arguments::run),
    (Rewrite::Hoist, hoist::run),
    (Rewrite::Values, values::run),
    (Rewrite::Hoist, hoist::run),
    (Rewrite::Gangs, gangs::run),
    (Rewrite::Pack, pack::run),
    (Rewrite::Combine, combine::run),
];

/// Rewrites `module`, and gives the plan and report of each of its kernels in order.
pub(crate) fn run(module: &mut Module, options: &Options, target: Target) -> Vec<(Option<Plan>, Report)> {
    let is_on = |rewrite| options.rewrites.contains(rewrite);
    let is_buffer = |id: &VariableId| {
        module.variables[*id].space == Space::Shared && module.variables[*id].name.starts_with(BROADCAST_BUFFER)
    };
    let buffers: Vec<_> = module.variables.keys().filter(is_buffer).collect();
    let mut reports = SecondaryMap::<FunctionId, Report>::new();
    for (id, function) in &mut module.functions {
        keep_convergence(function, target);
        optimize(function);
        if is_on(Rewrite::Atomics) {
            record(&mut reports[id], Rewrite::Atomics, atomics::run(function, &buffers), function);
        }
    }

    let calls = Calls::new(module);
    let mut plans = SecondaryMap::<FunctionId, Option<Plan>>::new();
    let listed: FxHashMap<_, _> = options.openacc.iter().map(|described| (described.name, described)).collect();
    for id in module.functions.keys() {
        let function = &module.functions[id];
        let Some(described) = listed.get(function.name.as_str()).filter(|_| takes_table(function)) else { continue };
        let callees = calls.below(id);
        let is_private = |buffer: &VariableId| {
            !callees.iter().any(|&id| contains(&module.functions[id], |op| op == Op::VariableAddress(*buffer)))
        };
        let private_buffers = buffers.iter().copied().filter(is_private).collect();
        let dims = Dims { workers: described.workers, vector: described.vector };
        let mut kernel = Kernel {
            module,
            id,
            callees,
            dims,
            gpu: options.gpu,
            target,
            private_buffers,
            same_in_gang: EntitySet::new(),
            plan: Plan::new(),
        };
        kernel.bound_registers();
        for (rewrite, pass) in KERNEL_PASSES.into_iter().filter(|&(rewrite, _)| is_on(rewrite)) {
            record(&mut reports[id], rewrite, pass(&mut kernel), kernel.function_mut());
        }
        plans[id] = Some(kernel.plan);
    }
    pack::renumber_gangs(module, &calls, |id| plans[id].as_ref().is_some_and(|plan| plan.fewest_blocks.is_some()));

    if is_on(Rewrite::Division) {
        for (id, function) in &mut module.functions {
            record(&mut reports[id], Rewrite::Division, division::run(function), function);
        }
    }
    if is_on(Rewrite::Spaces) {
        for (id, outcome) in spaces::run(module, &calls) {
            record(&mut reports[id], Rewrite::Spaces, outcome, &mut module.functions[id]);
        }
    }

    let kernels = module.functions.keys().filter(|&id| module.functions[id].kernel.is_some());
    let finish = |id: FunctionId| {
        let mut report = reports[id].clone();
        for (&rewrite, outcome) in calls.below(id).into_iter().flat_map(|callee| &reports[callee]) {
            report.entry(rewrite).or_default().merge(outcome);
        }
        (plans[id].take(), report)
    };
    kernels.map(finish).collect()
}

/// Notes what a rewrite did, and tidies up after it.
fn record(report: &mut Report, rewrite: Rewrite, outcome: Outcome, function: &mut Function) {
    if outcome.applied > 0 {
        optimize(function);
    }
    report.entry(rewrite).or_default().merge(&outcome);
}

fn takes_table(function: &Function) -> bool {
    function
        .kernel
        .as_ref()
        .is_some_and(|info| matches!(info.parameters[..], [KernelParameter { scalar: Some(Type::I64), .. }]))
}

/// A `shfl.sync` also brings a warp's lanes together, and GCC counts on that after a vector loop. So that a shuffle can
/// be removed, this puts a `bar.warp.sync` before each run of them, which costs nothing if they are together already.
fn keep_convergence(function: &mut Function, target: Target) {
    let mut synchronized = None;
    replace_each(function, |b, _, op, operands| {
        let members = operands.last().map(|&members| (b.block, members));
        match op {
            Op::Shuffle(_) if synchronized != members && !target.in_lockstep => {
                b.effect(Op::WarpSync, &operands[3..]);
                synchronized = members;
            }
            Op::WarpSync => synchronized = members,
            _ if op.access().is_some() || op.is_call() => synchronized = None,
            _ => {}
        }
        None
    });
}

impl Kernel<'_> {
    fn function(&self) -> &Function {
        &self.module.functions[self.id]
    }

    fn function_mut(&mut self) -> &mut Function {
        &mut self.module.functions[self.id]
    }

    /// The functions that the kernel's calls lead to.
    fn callees(&self) -> impl Iterator<Item = &Function> {
        self.callees.iter().map(|&id| &self.module.functions[id])
    }

    /// Whether the kernel or one of its callees has an instruction that passes `test`.
    fn reaches(&self, test: impl Fn(Op) -> bool) -> bool {
        self.callees().chain([self.function()]).any(|function| contains(function, &test))
    }

    /// Inlining across modules can raise the count of registers, so tell the driver how many threads must share them.
    fn bound_registers(&mut self) {
        let Dims { workers: Some(workers), vector: Some(vector) } = self.dims else { return };
        if (THREADS_THAT_ALWAYS_FIT + 1..=MAX_THREADS).contains(&workers.saturating_mul(vector))
            && let Some(info) = &mut self.function_mut().kernel
        {
            info.max_block.get_or_insert([vector, workers, 1]);
        }
    }

    /// Whether there is room for so many more words of parameters.
    fn has_room(&self, words: usize) -> bool {
        self.plan.words.len() + words <= MAX_WORDS
    }

    /// Adds a parameter that holds `words`, and gives the instruction that takes its address.
    fn add_parameter(&mut self, words: impl IntoIterator<Item = Word>) -> Op {
        let before = self.plan.words.len();
        self.plan.words.extend(words);
        let size = 8 * (self.plan.words.len() - before) as u64;
        let parameters = &mut self.function_mut().kernel.get_or_insert_default().parameters;
        parameters
            .push(KernelParameter { scalar: (size == 8).then_some(Type::I64), extent: Extent { size, align: 8 } });
        Op::ParameterAddress(parameters.len() as u32 - 1)
    }

    /// Adds a parameter of one word, and loads it at the start of the kernel.
    fn add_word(&mut self, word: Word) -> Value {
        let address = self.add_parameter([word]);
        at_start(self.function_mut(), |b| load_parameter(b, address))
    }

    /// The instructions that load a whole one-word parameter, each with the position of its word in the plan.
    fn word_loads(&self) -> Vec<(Value, usize)> {
        let function = self.function();
        let ranges: Vec<_> = function.kernel.iter().flat_map(|info| info.parameter_ranges()).collect();
        let word = |(inst, op, operands): (Value, Op, &[Value])| match (op, function.op(*operands.first()?)?) {
            (Op::Load(_), Op::ParameterAddress(index)) if function.ty(inst) == Type::I64 => {
                Some((inst, ranges[index as usize].start / 8))
            }
            _ => None,
        };
        function.blocks.keys().flat_map(|block| function.insts(block)).filter_map(word).collect()
    }
}

fn load_parameter(b: &mut Builder, address: Op) -> Value {
    let address = b.inst(address, Type::I64, &[]);
    b.load(Access::plain(Space::Param), Type::I64, address)
}
