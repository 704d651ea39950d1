//! Leaves uncompiled the large library code that a kernel runs only on its way to a trap.
//!
//! Fortran's `stop` and C's `assert` print a message first, and from GCC 14 on that reaches all of libgfortran's input
//! and output: minutes of compiling for each kernel. So such a call becomes a fault that says which call it was. Once
//! the kernel has ended with that fault, another engine makes the call, in a thread of its own.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Access, Builder, Extent, Function, FunctionId, IntOp, KernelInfo, KernelParameter, Module, Op};
use oxacc_ir::{Space, Terminator, Type, Value};
use oxacc_machine::{Dim3, Engine, Fault, FaultKind, Kernel, Launch, LaunchShape, LoadedModule};
use oxacc_passes::Program;
use rustc_hash::FxHashMap;

use super::ops;

/// A callee that reaches fewer values than this is as well compiled.
const LARGE: usize = 2000;
/// The fault is a bad call whose address has this in its top 16 bits, then the call's number, then one argument.
const MARK: u64 = 0x570b;
/// How deep an expression may be that gives an argument.
const DEEPEST: u32 = 4;
/// Where OpenMP's device code finds the top of each warp's stack.
const SOFT_STACKS: &str = "__nvptx_stacks";
const SOFT_STACK_BYTES: u64 = 128 << 10;

/// The calls that were taken out of one kernel, each as a kernel that takes the one argument which may vary.
#[derive(Default)]
pub struct LastWords {
    calls: Vec<Function>,
    is_large: FxHashMap<FunctionId, bool>,
}

impl LastWords {
    /// Takes the calls out of one function of `module`.
    pub fn take_from(&mut self, function: &mut Function, module: &Module) {
        for &block in Cfg::new(function).order() {
            let data = &function.blocks[block];
            if let (Terminator::Trap(_), Some(&call)) = (&data.terminator, data.insts.last())
                && let Some(Op::Call(callee)) = function.op(call)
                && let Ok(number) = u16::try_from(self.calls.len())
                && *self.is_large.entry(callee).or_insert_with(|| reaches_much(module, callee))
                && let Some((kernel, varying)) = as_kernel(function, call, module)
            {
                self.calls.push(kernel);
                function.blocks[block].insts.pop();
                let builder = &mut Builder { location: function.values[call].location, function, block };
                let varying = varying.unwrap_or_else(|| builder.constant(Type::I32, 0));
                let varying = builder.resize(Type::I64, false, varying);
                let address = builder.int_const(IntOp::Or, varying, (MARK << 48 | u64::from(number) << 32) as i64);
                ops::fail(builder, ops::BAD_CALL, &[address]);
            }
        }
    }

    /// The compiled kernel, with `engine` to make the calls that it lacks.
    pub fn attach(
        self,
        kernel: Arc<dyn Kernel>,
        module: &Arc<LoadedModule>,
        engine: &Arc<dyn Engine>,
    ) -> Arc<dyn Kernel> {
        if self.calls.is_empty() {
            return kernel;
        }
        Arc::new(WithLastWords { kernel, calls: self.calls, module: Arc::clone(module), engine: Arc::clone(engine) })
    }
}

/// Whether a kernel that does go on after printing reaches all that library, as Fortran's `print` does.
pub fn is_mostly_printing(program: &Program) -> bool {
    const HUGE: usize = 20_000;
    let printing = program.reaching_op(|op| matches!(op, Op::CallSystem(_)));
    let callees = printing.iter().filter(|&&id| id != program.kernel);
    callees.map(|id| program.functions[id].values.len()).sum::<usize>() > HUGE
}

fn reaches_much(module: &Module, callee: FunctionId) -> bool {
    let (mut seen, mut work, mut size) = (BTreeSet::from([callee]), vec![callee], 0);
    while let Some(function) = work.pop().filter(|_| size < LARGE).map(|id| &module.functions[id]) {
        size += function.values.len();
        let callees = function.values.keys().filter_map(|value| match function.op(value)? {
            Op::Call(callee) => Some(callee),
            _ => None,
        });
        work.extend(callees.filter(|&callee| seen.insert(callee)));
    }
    size >= LARGE
}

/// A kernel that makes the call, and the argument that it must be given. All the others have to be fixed.
fn as_kernel(caller: &Function, call: Value, module: &Module) -> Option<(Function, Option<Value>)> {
    let parameter = KernelParameter { scalar: Some(Type::I32), extent: Extent { size: 4, align: 4 } };
    let mut kernel =
        Function::new_kernel(&*caller.name, KernelInfo { parameters: vec![parameter], ..KernelInfo::default() });
    let (entry, location) = (kernel.entry, caller.values[call].location);
    let builder = &mut Builder { function: &mut kernel, block: entry, location };
    if let Some((stacks, _)) = module.variables.iter().find(|(_, variable)| variable.name == SOFT_STACKS) {
        let slot = builder.function.slots.push(Extent { size: SOFT_STACK_BYTES, align: 16 });
        let bottom = builder.inst(Op::SlotAddress(slot), Type::I64, &[]);
        let bottom = builder.inst(Op::ToGeneric(Space::Local), Type::I64, &[bottom]);
        let top = builder.int_const(IntOp::Add, bottom, SOFT_STACK_BYTES as i64);
        let stacks = builder.inst(Op::VariableAddress(stacks), Type::I64, &[]);
        builder.store(Access::plain(Space::Shared), stacks, top);
    }
    let (op, arguments) = caller.inst(call)?;
    let mut varying = None;
    let mut argument = |&argument: &Value| {
        copy_fixed(builder, caller, argument, module, DEEPEST).or_else(|| {
            (caller.ty(argument) == Type::I32 && varying.replace(argument).is_none()).then(|| {
                let address = builder.inst(Op::ParameterAddress(0), Type::I64, &[]);
                builder.load(Access::plain(Space::Param), Type::I32, address)
            })
        })
    };
    let arguments = arguments.iter().map(&mut argument).collect::<Option<Vec<_>>>()?;
    builder.inst(op, caller.ty(call), &arguments);
    builder.terminate(Terminator::Trap(location));
    Some((kernel, varying))
}

/// Copies a value that is the same in any thread of any kernel: a constant, or an address in the module's memory.
fn copy_fixed(builder: &mut Builder<'_>, from: &Function, value: Value, module: &Module, depth: u32) -> Option<Value> {
    if let Some(bits) = from.as_const(value) {
        return Some(builder.constant(from.ty(value), bits));
    }
    let (op, operands) = from.inst(value).filter(|&(op, _)| match op {
        Op::VariableAddress(variable) => module.variables[variable].space != Space::Shared,
        _ => matches!(op, Op::ToGeneric(Space::Global | Space::Const) | Op::Int(IntOp::Add)),
    })?;
    let operands = operands.iter().map(|&operand| copy_fixed(builder, from, operand, module, depth.checked_sub(1)?));
    let operands = operands.collect::<Option<Vec<_>>>()?;
    Some(builder.inst(op, from.ty(value), &operands))
}

struct WithLastWords {
    kernel: Arc<dyn Kernel>,
    calls: Vec<Function>,
    module: Arc<LoadedModule>,
    engine: Arc<dyn Engine>,
}

impl WithLastWords {
    /// Makes the call that a fault stands for, if it does, and gives the trap that follows the call.
    #[cold]
    fn finish(&self, fault: Box<Fault>, dynamic_shared: u32) -> Box<Fault> {
        let FaultKind::BadCall(address) = fault.kind else { return fault };
        let call = self.calls.get(usize::from((address >> 32) as u16)).filter(|_| address >> 48 == MARK);
        let Some(call) = call else { return fault };

        let LoadedModule { module, layout, memory } = &*self.module;
        let mut module = module.clone();
        let (kernel, one) = (module.functions.push(call.clone()), Dim3::new(1, 1, 1));
        let module = Arc::new(LoadedModule { module, layout: layout.clone(), memory: *memory });
        // A `u128` has the alignment that parameters need.
        let parameter = u128::from(address as u32);
        let parameters = &bytemuck::bytes_of(&parameter)[..size_of::<u32>()];
        let shape = LaunchShape { grid: one, block: one, dynamic_shared };
        if let Ok(kernel) = self.engine.prepare(&module, kernel, one) {
            // SAFETY: the kernel that has just ended was about to make this very call.
            unsafe { kernel.run_blocks(&Launch { shape, parameters, cancelled: &AtomicBool::new(false) }, 0..1) }.ok();
        }
        Box::new(Fault { kind: FaultKind::Trap, ..*fault })
    }
}

impl Kernel for WithLastWords {
    unsafe fn run_blocks(&self, launch: &Launch<'_>, blocks: Range<u64>) -> Result<(), Box<Fault>> {
        // SAFETY: the caller vouches for it.
        unsafe { self.run_ranges(launch, &mut std::iter::once(blocks)) }
    }

    unsafe fn run_ranges(
        &self,
        launch: &Launch<'_>,
        ranges: &mut dyn Iterator<Item = Range<u64>>,
    ) -> Result<(), Box<Fault>> {
        // SAFETY: the caller vouches for it.
        unsafe { self.kernel.run_ranges(launch, ranges) }
            .map_err(|fault| self.finish(fault, launch.shape.dynamic_shared))
    }
}
