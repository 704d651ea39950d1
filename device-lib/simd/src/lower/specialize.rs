//! Takes a kernel out of its module, and fixes what is known before it runs: the size of a block, where variables and
//! parameters lie, and what indirect calls can reach. The result alone determines the machine code.

use std::cell::LazyCell;

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Axis, Builder, Function, FunctionId, IntCondition, IntOp, Module, Op, Space, Special, Substitution};
use oxacc_ir::{Terminator, Type, Value, WARP_SIZE};
use oxacc_machine::{DeviceAddress, Dim3, Layout};
use oxacc_passes::{Program, devirtualize, exit_pointer, square_root};

use super::{openmp, ops};

/// Does it. `first` may change each function before its calls are followed.
pub fn specialize(
    module: &Module,
    layout: &Layout,
    kernel: FunctionId,
    block: Dim3,
    mut first: impl FnMut(&mut Function),
) -> Program {
    let info = module.functions[kernel].kernel.as_ref();
    let parameters = info.into_iter().flat_map(|info| info.parameter_ranges()).collect();
    let known = Known { module, layout, block, parameters };
    // These look through the whole module, so only a kernel that needs them pays.
    let address_taken =
        LazyCell::new(|| openmp::drop_other_bodies(module, kernel, devirtualize::address_taken(module)));
    let unset = LazyCell::new(|| exit_pointer::find_unset(module));
    Program::extract(module, kernel, |function| {
        square_root::run(function);
        first(function);
        let bad_call = |builder: &mut Builder<'_>, address| ops::fail(builder, ops::BAD_CALL, &[address]);
        devirtualize::run(function, module, || &*address_taken, bad_call);
        if function.blocks.values().any(|data| data.terminator == Terminator::Exit) && function.kernel.is_none() {
            unset.into_iter().for_each(|variable| exit_pointer::run(function, variable));
        }
        rewrite(function, |builder, _, op, operands| known.replacement(builder, op, operands));
    })
}

/// Offers each instruction to `replacement`, which may build a value to stand for it.
pub fn rewrite(
    function: &mut Function,
    mut replacement: impl FnMut(&mut Builder<'_>, Value, Op, &[Value]) -> Option<Value>,
) {
    let mut substitution = Substitution::default();
    for &block in Cfg::new(function).order() {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let (op, operands) = function.inst(inst).map(|(op, args)| (op, args.to_vec())).expect("an instruction");
            let location = function.values[inst].location;
            match replacement(&mut Builder { function, block, location }, inst, op, &operands) {
                Some(value) => substitution.replace(inst, value),
                None => function.blocks[block].insts.push(inst),
            }
        }
    }
    substitution.apply(function);
}

struct Known<'a> {
    module: &'a Module,
    layout: &'a Layout,
    block: Dim3,
    parameters: Vec<std::ops::Range<usize>>,
}

impl Known<'_> {
    fn replacement(&self, builder: &mut Builder<'_>, op: Op, operands: &[Value]) -> Option<Value> {
        let mut at = |base, offset| {
            let base = builder.inst(base, Type::I64, &[]);
            builder.int_const(IntOp::Add, base, offset as i64)
        };
        Some(match op {
            Op::ParameterAddress(position) => at(ops::PARAMETER_BASE, self.parameters[position as usize].start as u64),
            Op::VariableAddress(id) if self.module.variables[id].space != Space::Shared => {
                at(ops::MEMORY_BASE, self.layout.offsets[id])
            }
            Op::VariableAddress(id) => builder.constant(Type::I64, self.layout.offsets[id]),
            Op::FunctionAddress(id) => builder.constant(Type::I64, Layout::function_address(id)),
            Op::ToGeneric(space) | Op::FromGeneric(space) if !matches!(space, Space::Shared | Space::Local) => {
                operands[0]
            }
            Op::InSpace(space) => self.in_space(builder, space, operands[0]),
            Op::Special(Special::BlockSize(axis)) => builder.constant(Type::I32, self.block.along(axis).into()),
            Op::Special(Special::Thread(axis)) => self.thread(builder, axis),
            Op::Special(Special::Warp) => self.warp(builder),
            Op::Special(Special::Processor) => builder.constant(Type::I32, 0),
            Op::Special(Special::ProcessorCount) => builder.constant(Type::I32, 1),
            _ => return None,
        })
    }

    fn warp(&self, builder: &mut Builder<'_>) -> Value {
        let is_only = self.block.volume() <= WARP_SIZE.into();
        if is_only { builder.constant(Type::I32, 0) } else { builder.special(Special::Warp) }
    }

    /// Where rows are whole warps, only `x` depends on the lane, and it is the lane plus a uniform value.
    fn thread(&self, builder: &mut Builder<'_>, axis: Axis) -> Value {
        let Dim3 { x, y, z } = self.block;
        if self.block.along(axis) == 1 {
            return builder.constant(Type::I32, 0);
        }
        let (warp, lane) = (self.warp(builder), builder.special(Special::Lane));
        let first = builder.int_const(IntOp::Mul, warp, WARP_SIZE.into());
        let whole_warps = x.is_multiple_of(WARP_SIZE);
        let index = if whole_warps { first } else { builder.int(IntOp::Add, first, lane) };
        match axis {
            Axis::X if x == WARP_SIZE => lane,
            Axis::X if y * z == 1 => builder.int(IntOp::Add, first, lane),
            Axis::X if whole_warps => {
                let warp = builder.int_const(IntOp::RemU, warp, (x / WARP_SIZE).into());
                let first = builder.int_const(IntOp::Mul, warp, WARP_SIZE.into());
                builder.int(IntOp::Add, first, lane)
            }
            Axis::X => builder.int_const(IntOp::RemU, index, x.into()),
            Axis::Y => {
                let row = builder.int_const(IntOp::DivU, index, x.into());
                builder.int_const(IntOp::RemU, row, y.into())
            }
            Axis::Z => builder.int_const(IntOp::DivU, index, (x * y).into()),
        }
    }

    fn in_space(&self, builder: &mut Builder<'_>, space: Space, address: Value) -> Value {
        let layout = self.layout;
        let (base, size) = match space {
            Space::Generic => return builder.constant(Type::Bool, 1),
            Space::Local => return is_local(builder, address),
            Space::Global => {
                let [shared, local] = [Space::Shared, Space::Local].map(|other| self.in_space(builder, other, address));
                let either = builder.int(IntOp::Or, shared, local);
                return builder.not(either);
            }
            Space::Shared => (ops::SHARED_BASE, layout.shared_size),
            Space::Const => (ops::MEMORY_BASE, layout.memory_size),
            Space::Param => (ops::PARAMETER_BASE, self.parameters.last().map_or(0, |last| last.end as u64)),
        };
        let mut size = builder.constant(Type::I64, size);
        if space == Space::Shared {
            let dynamic = builder.special(Special::DynamicSharedSize);
            let dynamic = builder.resize(Type::I64, false, dynamic);
            size = builder.int(IntOp::Add, size, dynamic);
        }
        let base = builder.inst(base, Type::I64, &[]);
        let offset = builder.int(IntOp::Sub, address, base);
        builder.compare(IntCondition::LtU, offset, size)
    }
}

/// Whether a generic address lies in local memory.
pub fn is_local(builder: &mut Builder<'_>, address: Value) -> Value {
    let offset = builder.int_const(IntOp::Sub, address, DeviceAddress::LOCAL_WINDOW.0 as i64);
    builder.compare_const(IntCondition::LtU, offset, oxacc_machine::STACK_BYTES as i64)
}
