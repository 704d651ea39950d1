//! Makes the address of every access a plain device address.
//!
//! The lanes of a warp share local memory in cells of eight bytes, as on a card, so that lanes which use the same
//! local address touch neighbouring cells. An access keeps its space, as a note of where it goes.

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{AtomicOp, Builder, Edge, Function, IntCondition, IntOp, Op, Space, Type, Value, WARP_SIZE};
use oxacc_machine::DeviceAddress;
use oxacc_passes::Program;
use oxacc_passes::copy::split_around;
use oxacc_passes::slots::accessed_type;

use super::pointees::{Kinds, LOCAL, Pointees, SHARED};
use super::{ops, specialize};
use crate::run::LOCAL_CELL;

/// Does it.
pub fn run(program: &mut Program) {
    let pointees = Pointees::new(program);
    for (&id, function) in &mut program.functions {
        for &block in Cfg::new(function).order() {
            for at in (0..function.blocks[block].insts.len()).rev() {
                let inst = function.blocks[block].insts[at];
                let (op, operands) = function.inst(inst).expect("an instruction");
                if op.access().is_some_and(|access| access.space == Space::Generic) {
                    let reached = pointees.reached(id, function, Space::Generic, operands[0]);
                    resolve(function, block, at, reached);
                }
            }
        }
        flatten(function);
    }
}

/// Gives a generic access its space, testing the address where that matters and is not known.
fn resolve(function: &mut Function, block: oxacc_ir::Block, at: usize, reached: Kinds) {
    let inst = function.blocks[block].insts[at];
    let (op, operands) = function.inst(inst).map(|(op, args)| (op, args.to_vec())).expect("an instruction");
    let space = match reached {
        _ if reached & LOCAL != 0 => Space::Local,
        SHARED => Space::Shared,
        _ if reached & SHARED != 0 && matches!(op, Op::Atomic(AtomicOp::AddFlushing, _)) => Space::Shared,
        _ => return,
    };
    let (ty, location) = (function.ty(inst), function.values[inst].location);
    let after = split_around(function, block, at);
    let [inside, outside] = [(); 2].map(|()| function.add_block());
    let builder = &mut Builder { function, block, location };
    let is_inside = match reached {
        LOCAL | SHARED => builder.constant(Type::Bool, 1),
        _ if space == Space::Local => specialize::is_local(builder, operands[0]),
        _ => {
            let offset = builder.inst(Op::FromGeneric(space), Type::I64, &operands[..1]);
            builder.compare_const(IntCondition::LtU, offset, crate::run::MOST_SHARED as i64)
        }
    };
    builder.branch(is_inside, inside, outside);
    for (way, space) in [(inside, space), (outside, Space::Generic)] {
        builder.block = way;
        let mut operands = operands.clone();
        if way == inside {
            operands[0] = builder.inst(Op::FromGeneric(space), Type::I64, &operands[..1]);
        }
        let result = builder.inst(in_space(op, space), ty, &operands);
        builder.jump(Edge { target: after, args: (ty != Type::Void).then_some(result).into_iter().collect() });
    }
}

fn in_space(mut op: Op, space: Space) -> Op {
    if let Op::Load(access) | Op::Store(access) | Op::Atomic(_, access) | Op::CompareExchange(access) = &mut op {
        access.space = space;
    }
    op
}

fn flatten(function: &mut Function) {
    for &block in Cfg::new(function).order() {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let (op, operands) = function.inst(inst).expect("an instruction");
            if let Some(access) = op.access() {
                let (address, size, location) =
                    (operands[0], accessed_type(function, inst).bytes(), function.values[inst].location);
                let builder = &mut Builder { function, block, location };
                let flat = match access.space {
                    Space::Shared => builder.inst(Op::ToGeneric(Space::Shared), Type::I64, &[address]),
                    Space::Local => local_address(builder, address, size),
                    _ => address,
                };
                function.operands_mut(inst)[0] = flat;
            }
            function.blocks[block].insts.push(inst);
        }
    }
    specialize::rewrite(function, |builder, _, op, operands| {
        let (direction, space) = match op {
            Op::ToGeneric(space) => (IntOp::Add, space),
            Op::FromGeneric(space) => (IntOp::Sub, space),
            _ => return None,
        };
        let base = match space {
            Space::Local => builder.constant(Type::I64, DeviceAddress::LOCAL_WINDOW.0),
            _ => builder.inst(ops::SHARED_BASE, Type::I64, &[]),
        };
        Some(builder.int(direction, operands[0], base))
    });
}

/// As [`crate::run::local_address`].
fn local_address(builder: &mut Builder<'_>, address: Value, size: u32) -> Value {
    let cell = LOCAL_CELL as i64;
    // An access is aligned, so one of a whole cell starts where the cell does.
    let within = builder.int_const(IntOp::And, address, if i64::from(size) == cell { 0 } else { cell - 1 });
    let cells = builder.int(IntOp::Sub, address, within);
    let row = builder.int_const(IntOp::Mul, cells, WARP_SIZE.into());
    let base = builder.inst(ops::LOCAL_BASE, Type::I64, &[]);
    let lane = builder.special(oxacc_ir::Special::Lane);
    let lane = builder.resize(Type::I64, false, lane);
    let column = builder.int_const(IntOp::Mul, lane, cell);
    [row, within, column].into_iter().fold(base, |sum, part| builder.int(IntOp::Add, sum, part))
}
