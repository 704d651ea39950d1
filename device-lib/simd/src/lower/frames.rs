//! Lays out local memory. Each device function gets one more parameter: where its caller's frame ends.

use std::collections::BTreeMap;

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Block, Builder, Function, IntCondition, IntOp, Op, Register, Slot, Substitution, Type, Value, ssa};
use oxacc_machine::STACK_BYTES;
use oxacc_passes::Program;
use oxacc_passes::copy::split_block;

use super::ops;

/// What each level of a recursion is charged, so that it runs out of local memory before it runs out of real stack.
const RECURSION_BYTES: u64 = 32;

/// Returns the most local memory that a thread can use.
pub fn run(program: &mut Program) -> u64 {
    let recursive = program.cycle_breakers();
    let allocates = !program.reaching_op(|op| matches!(op, Op::StackAllocate(_))).is_empty();
    let total: u64 = program.functions.values().map(|function| Frame::of(function).padded_size()).sum();
    let is_bounded = recursive.is_empty() && !allocates && total <= STACK_BYTES;
    for (id, function) in &mut program.functions {
        let mut frame = Frame::of(function);
        frame.size += if recursive.contains(id) { RECURSION_BYTES } else { 0 };
        frame.lower(function, !is_bounded);
    }
    if is_bounded { total } else { STACK_BYTES }
}

/// The size of the slots that a function still uses.
pub fn size(function: &Function) -> u64 {
    Frame::of(function).size
}

struct Frame {
    offsets: BTreeMap<Slot, u64>,
    size: u64,
    align: u64,
}

impl Frame {
    fn of(function: &Function) -> Self {
        let mut frame = Self { offsets: BTreeMap::new(), size: 0, align: 8 };
        for (_, op, _) in Cfg::new(function).insts(function) {
            if let Op::SlotAddress(slot) = op {
                frame.offsets.entry(slot).or_insert_with(|| {
                    let extent = function.slots[slot];
                    let offset = frame.size.next_multiple_of(extent.align.into());
                    frame.size = offset.saturating_add(extent.size).min(2 * STACK_BYTES);
                    frame.align = frame.align.max(extent.align.into());
                    offset
                });
            }
        }
        frame
    }

    fn padded_size(&self) -> u64 {
        if self.offsets.is_empty() { 0 } else { self.size + self.align }
    }

    fn lower(&self, function: &mut Function, is_checked: bool) {
        let (entry, order) = (function.entry, Cfg::new(function).order().to_vec());
        let body = split_block(function, entry, 0);
        let top = function.registers.push(Type::I64);
        let callers_top = if function.kernel.is_some() {
            function.constant(Type::I64, 0)
        } else {
            function.add_param(entry, Type::I64)
        };
        let builder = &mut Builder::new(function, entry);
        builder.set(top, callers_top);
        let size = builder.constant(Type::I64, self.size);
        let base =
            (self.size > 0 || !self.offsets.is_empty()).then(|| allocate(builder, top, size, self.align, is_checked));
        builder.jump(body);

        let mut substitution = Substitution::default();
        for block in order.into_iter().map(|block: Block| if block == entry { body } else { block }) {
            let data = &mut builder.function.blocks[block];
            let (insts, terminator) = (std::mem::take(&mut data.insts), std::mem::take(&mut data.terminator));
            builder.block = block;
            for inst in insts {
                let (op, mut operands) =
                    builder.function.inst(inst).map(|(op, args)| (op, args.to_vec())).expect("inst");
                builder.location = builder.function.values[inst].location;
                match op {
                    Op::SlotAddress(slot) => {
                        let base = base.expect("a function with slots has a frame");
                        substitution.replace(inst, builder.int_const(IntOp::Add, base, self.offsets[&slot] as i64));
                    }
                    Op::StackAllocate(align) => {
                        substitution.replace(inst, allocate(builder, top, operands[0], align.max(8).into(), true));
                    }
                    Op::StackSave => substitution.replace(inst, builder.get(top)),
                    Op::StackRestore => builder.set(top, operands[0]),
                    _ => {
                        if let Op::Call(_) = op {
                            operands.push(builder.get(top));
                            builder.function.replace_inst(inst, op, &operands);
                        }
                        builder.function.blocks[builder.block].insts.push(inst);
                    }
                }
            }
            builder.terminate(terminator);
        }
        substitution.apply(function);
        ssa::promote_registers(function);
    }
}

/// Moves `top` past `size` more bytes, and returns where they start.
fn allocate(builder: &mut Builder<'_>, top: Register, size: Value, align: u64, is_checked: bool) -> Value {
    let old = builder.get(top);
    let padded = builder.int_const(IntOp::Add, old, align as i64 - 1);
    let start = builder.int_const(IntOp::And, padded, -(align as i64));
    let size = builder.int_const(IntOp::MinU, size, 2 * STACK_BYTES as i64);
    let end = builder.int(IntOp::Add, start, size);
    builder.set(top, end);
    if is_checked {
        let (overflow, fits) = (builder.function.add_block(), builder.function.add_block());
        let overflows = builder.compare_const(IntCondition::GtU, end, STACK_BYTES as i64);
        builder.branch(overflows, overflow, fits);
        builder.block = overflow;
        ops::fail(builder, ops::STACK_OVERFLOW, &[]);
        builder.block = fits;
    }
    start
}
