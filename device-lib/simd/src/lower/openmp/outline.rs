//! Moves each `simd` loop into a kernel of its own.
//!
//! GCC opens one by storing -1 in the warp's flag in shared memory, and closes it by storing 0 there and loading the
//! thread's stack pointer back. A function that calls nothing leaves the flag alone, so all of it becomes the kernel.
//! What goes in and comes out is the same in every lane, and passes through the mailbox.

use std::collections::BTreeSet;

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{
    Access, Block, BlockData, Builder, Def, EntitySet, Function, IntCondition, IntOp, KernelInfo, Op, Register, Space,
    Special, Terminator, Type, Value, ssa,
};
use oxacc_passes::copy::{Copies, split_block};

use crate::lower::ops;
use crate::run::MAILBOX_WORDS;

const PARTED: u64 = u32::MAX as u64;
const JOINED: u64 = 0;

/// Adds a kernel to `kernels` for each loop in `function`. `None` means that a loop has another shape than GCC's.
pub fn run(function: &mut Function, kernels: &mut Vec<Function>) -> Option<()> {
    let first = kernels.len();
    while let Some((block, at, flag)) = find_opening(function) {
        let simd = Loop::find(function, block, at, Some(flag))?;
        kernels.push(simd.outline(function, block, kernels.len())?);
    }
    if kernels.len() == first && tells_lanes_apart(function) {
        if Cfg::new(function).insts(function).any(|(_, op, _)| op.is_call()) {
            return None;
        }
        let whole = Loop::find(function, function.entry, 0, None)?;
        kernels.push(whole.outline(function, function.entry, first)?);
    }
    Some(())
}

/// The block and position of a store that opens a loop, and the flag's address.
fn find_opening(function: &Function) -> Option<(Block, usize, Value)> {
    let opening = |&block: &Block| find_store(function, block, PARTED, None).map(|(at, flag)| (block, at, flag));
    Cfg::new(function).order().iter().find_map(opening)
}

/// Whether the lane's number is used for more than `(flag & lane) == lane`, which picks the lane that does an atomic.
fn tells_lanes_apart(function: &Function) -> bool {
    let is_lane = |value| function.op(value) == Some(Op::Special(Special::Lane));
    let is_flag = |value| matches!(function.op(value), Some(Op::Load(Access { space: Space::Shared, .. })));
    let is_master = |value| matches!(function.inst(value), Some((Op::Int(IntOp::And), &[flag, lane])) if is_flag(flag) && is_lane(lane));
    let picks = |inst, op, operands: &[Value]| {
        is_master(inst) || (op == Op::IntCompare(IntCondition::Eq) && is_master(operands[0]))
    };
    let cfg = Cfg::new(function);
    let others = cfg.insts(function).filter(|&(inst, op, operands)| !picks(inst, op, operands));
    let passed_on = cfg.order().iter().flat_map(|&block| function.blocks[block].terminator.uses());
    others.flat_map(|(_, _, operands)| operands.iter().copied()).chain(passed_on).any(is_lane)
}

/// The position and address of a block's first store of `bits` to shared memory, at `address` if one is given.
fn find_store(function: &Function, block: Block, bits: u64, address: Option<Value>) -> Option<(usize, Value)> {
    function.insts(block).enumerate().find_map(|(at, (_, op, operands))| match (op, operands) {
        (Op::Store(Access { space: Space::Shared, .. }), &[place, value])
            if function.ty(value) == Type::I32
                && function.as_const(value) == Some(bits)
                && address.is_none_or(|address| address == place) =>
        {
            Some((at, place))
        }
        _ => None,
    })
}

/// Splits a block at a position, and returns the second half.
fn cut(function: &mut Function, block: Block, at: usize) -> Block {
    let rest = split_block(function, block, at);
    Builder::new(function, block).jump(rest);
    rest
}

struct Loop {
    /// The first is where it starts.
    blocks: Vec<Block>,
    /// Each last block, and the one that follows it.
    exits: Vec<(Block, Block)>,
}

impl Loop {
    /// The loop that opens at a position in a block. Without a flag to close it, it lasts until the function returns.
    fn find(function: &mut Function, before: Block, at: usize, flag: Option<Value>) -> Option<Self> {
        let mut this = Self { blocks: Vec::new(), exits: Vec::new() };
        let (mut seen, mut work) = (EntitySet::new(), vec![cut(function, before, at)]);
        while let Some(block) = work.pop() {
            if !seen.insert(block) {
                continue;
            }
            this.blocks.push(block);
            let end = match (flag.and_then(|_| find_store(function, block, JOINED, flag)), &function.blocks[block]) {
                (Some((at, _)), _) => {
                    at + 1 + function.insts(block).skip(at).position(|(_, op, _)| matches!(op, Op::Load(_)))?
                }
                (None, BlockData { terminator: Terminator::Return(_), insts, .. }) => {
                    flag.is_none().then_some(insts.len())?
                }
                (None, _) => {
                    work.extend(function.successors(block));
                    continue;
                }
            };
            this.exits.push((block, cut(function, block, end)));
        }
        Some(this)
    }

    /// Makes `caller` run the loop as kernel `number`, which is returned.
    fn outline(self, function: &mut Function, caller: Block, number: usize) -> Option<Function> {
        let cfg = Cfg::new(function);
        let per_lane = per_lane_values(function, &cfg);
        // The registers that the caller still reads once the loop is gone are its results.
        ssa::demote_uses(function, &cfg, &self.blocks, |_, _| true);
        let mut kernel = Function::new_kernel(format!("{}$simd{number}", function.name), KernelInfo::default());
        (kernel.slots, kernel.registers) = (function.slots.clone(), function.registers.clone());

        let mut inputs = Inputs { source: function, per_lane, copies: Copies::default(), passed: Vec::new() };
        let entry = kernel.entry;
        for value in self.uses_from_outside(function) {
            inputs.provide(&mut Builder::new(&mut kernel, entry), value)?;
        }
        let Inputs { mut copies, passed, .. } = inputs;
        copies.copy(function, &self.blocks, &mut kernel);
        Builder::new(&mut kernel, entry).jump(copies.blocks[&self.blocks[0]]);

        let (exit_word, rest) = (passed.len(), function.add_block());
        let builder = &mut Builder::new(function, rest);
        let taken = receive(builder, ops::MAILBOX, exit_word, Type::I32);
        builder.terminate(Terminator::Unreachable);
        for (index, &(_, after)) in (0..).zip(&self.exits) {
            let (next, is_it) = (builder.function.add_block(), builder.compare_const(IntCondition::Eq, taken, index));
            builder.branch(is_it, after, next);
            builder.block = next;
        }
        Builder::new(function, caller).jump(rest);
        let results: Vec<_> = (exit_word + 1..).zip(registers_read(function)).collect();

        let builder = &mut Builder::new(function, caller);
        passed.iter().enumerate().for_each(|(word, &value)| send(builder, word, value));
        let number = builder.constant(Type::I32, number as u64);
        builder.effect(ops::RUN_LANES, &[number]);
        for &(word, register) in &results {
            let value = receive(builder, ops::MAILBOX, word, builder.function.registers[register]);
            builder.set(register, value);
        }
        for (index, (last, _)) in (0..).zip(&self.exits) {
            let builder = &mut Builder::new(&mut kernel, copies.blocks[last]);
            let index = builder.constant(Type::I32, index);
            send(builder, exit_word, index);
            for &(word, register) in &results {
                let value = builder.get(register);
                send(builder, word, value);
            }
            builder.terminate(Terminator::Return(None));
        }
        ssa::promote_registers(function);
        ssa::promote_registers(&mut kernel);
        (exit_word + results.len() < MAILBOX_WORDS).then_some(kernel)
    }

    fn uses_from_outside(&self, function: &Function) -> BTreeSet<Value> {
        let blocks = || self.blocks.iter().map(|&block| &function.blocks[block]);
        let own: BTreeSet<Value> = blocks().flat_map(|data| data.params.iter().chain(&data.insts).copied()).collect();
        let operands = blocks().flat_map(|data| &data.insts).flat_map(|&inst| function.operands(inst)).copied();
        operands.chain(blocks().flat_map(|data| data.terminator.uses())).filter(|value| !own.contains(value)).collect()
    }
}

/// Brings a loop's inputs into its kernel.
struct Inputs<'a> {
    source: &'a Function,
    per_lane: EntitySet<Value>,
    copies: Copies,
    /// What the caller puts in the mailbox, in order.
    passed: Vec<Value>,
}

impl Inputs<'_> {
    /// The caller has only lane 0's value, so what differs between lanes is computed again.
    fn provide(&mut self, builder: &mut Builder<'_>, value: Value) -> Option<Value> {
        if let Some(&copy) = self.copies.values.get(&value) {
            return Some(copy);
        }
        let ty = self.source.ty(value);
        let copy = match &self.source.values[value].def {
            Def::Const(bits) => builder.constant(ty, *bits),
            Def::Undefined => builder.function.undefined(ty),
            _ if !self.per_lane.contains(value) => {
                self.passed.push(value);
                receive(builder, ops::PARAMETER_BASE, self.passed.len() - 1, ty)
            }
            Def::Inst(op, operands) => {
                let operands: Option<Vec<_>> = operands.iter().map(|&operand| self.provide(builder, operand)).collect();
                builder.inst(*op, ty, &operands?)
            }
            Def::Param => return None,
        };
        self.copies.values.insert(value, copy);
        Some(copy)
    }
}

/// The values that are computed from the lane's number or from an address in its own memory.
fn per_lane_values(function: &Function, cfg: &Cfg) -> EntitySet<Value> {
    let (mut found, mut changed) = (EntitySet::new(), true);
    while std::mem::take(&mut changed) {
        for &block in cfg.order() {
            for (inst, op, operands) in function.insts(block) {
                let is_source = matches!(op, Op::Special(Special::Lane) | Op::SlotAddress(_));
                if is_source || (op.is_pure() && operands.iter().any(|&operand| found.contains(operand))) {
                    changed |= found.insert(inst);
                }
            }
            for edge in function.blocks[block].terminator.edges() {
                for (&argument, &param) in edge.args.iter().zip(&function.blocks[edge.target].params) {
                    changed |= found.contains(argument) && found.insert(param);
                }
            }
        }
    }
    found
}

fn registers_read(function: &Function) -> BTreeSet<Register> {
    let read = |(_, op, _)| if let Op::Get(register) = op { Some(register) } else { None };
    Cfg::new(function).insts(function).filter_map(read).collect()
}

fn word_address(builder: &mut Builder<'_>, base: Op, word: usize) -> Value {
    let base = builder.inst(base, Type::I64, &[]);
    builder.int_const(IntOp::Add, base, 8 * word as i64)
}

fn send(builder: &mut Builder<'_>, word: usize, value: Value) {
    let address = word_address(builder, ops::MAILBOX, word);
    let value = if builder.ty(value) == Type::Bool { builder.resize(Type::I32, false, value) } else { value };
    builder.store(Access::plain(Space::Global), address, value);
}

/// A loop's kernel has the mailbox for its parameters, which tells later passes that they do not change.
fn receive(builder: &mut Builder<'_>, base: Op, word: usize, ty: Type) -> Value {
    let address = word_address(builder, base, word);
    let access = Access::plain(if base == ops::PARAMETER_BASE { Space::Param } else { Space::Global });
    if ty != Type::Bool {
        return builder.load(access, ty, address);
    }
    let number = builder.load(access, Type::I32, address);
    builder.compare_const(IntCondition::Ne, number, 0)
}
