//! Lets a small value that the kernel only reads travel as a parameter, which saves a launch its upload.
//!
//! **Safe when** the kernel uses a slot only for plain loads from its first eight bytes, and cannot reach the slot by
//! any other way. Each load goes behind a test of whether this launch has passed the value, so the kernel also works
//! when the value is in device memory, or absent.
//!
//! In a gang of one warp, the loads that lane 0 starts with move to just before it branches off, under one test for them
//! all. Every lane then has their values, so `hoist` can remove their broadcasts.

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{
    Builder, Edge, Function, IntCondition, IntOp, Op, Ordering, ShuffleMode, Substitution, Terminator, Type, Value,
    WARP_SIZE,
};
use rustc_hash::FxHashMap;

use super::Kernel;
use crate::analysis::{Paths, Pointers, Threads};
use crate::edit::{replace_each, unless};
use crate::plan::Word;
use crate::{Outcome, ValueSlot};

/// A load through a value slot.
#[derive(Clone, Copy)]
struct Read {
    op: Op,
    ty: Type,
    slot: Value,
    offset: i64,
    /// The parameter that may hold the value.
    word: Value,
    /// Its bit in [`Word::Passed`].
    bit: u64,
}

pub(super) fn run(kernel: &mut Kernel) -> Outcome {
    if kernel.plan.table_beyond.is_some() {
        return Err("the kernel still reads its table through a pointer").into();
    }
    let pointers = Pointers::new(kernel.function(), &Cfg::new(kernel.function()));
    let (mut outcome, mut reads) = (Outcome::default(), FxHashMap::default());
    for (slot, position) in kernel.word_loads() {
        let (Word::Slot(index), uses) = (kernel.plan.words[position], pointers.uses(slot)) else { continue };
        let is_small_read = uses.iter().all(|it| {
            matches!(it.op, Op::Load(access) if access.ordering == Ordering::Plain)
                && (0..=8 - it.size).contains(&it.offset)
        });
        let Some(end) = uses.iter().map(|it| it.offset.saturating_add(it.size)).max() else { continue };
        if pointers.escapes(slot) || !is_small_read {
            continue;
        }
        let entry = kernel.plan.value_slots.len();
        let bit = 1u64.checked_shl(entry as u32).filter(|_| kernel.has_room(2));
        let Some(bit) = outcome.count(bit.ok_or("it has too many arguments")) else { continue };
        kernel.plan.value_slots.push(ValueSlot { index, size: end as usize });
        let word = kernel.add_word(Word::Value(entry));
        for it in uses {
            reads.insert(
                it.inst,
                Read { op: it.op, ty: kernel.function().ty(it.inst), slot, offset: it.offset, word, bit },
            );
        }
    }
    if !reads.is_empty() {
        let passed = kernel.add_word(Word::Passed);
        read_early(kernel, passed, &reads);
        replace_each(kernel.function_mut(), |b, load, _, _| Some(reads.get(&load)?.either_way(b, passed)));
    }
    outcome
}

impl Read {
    fn as_passed(&self, b: &mut Builder) -> Value {
        let shifted = b.int_const(IntOp::ShrU, self.word, 8 * self.offset);
        let bits = b.resize(self.ty.as_int(), false, shifted);
        b.bitcast(self.ty, bits)
    }

    fn either_way(&self, b: &mut Builder, passed: Value) -> Value {
        let (is_passed, value) = (has_bits(b, passed, self.bit), self.as_passed(b));
        unless(b, is_passed, value, |b| {
            let address = b.int_const(IntOp::Add, self.slot, self.offset);
            b.inst(self.op, self.ty, &[address])
        })
    }
}

fn has_bits(b: &mut Builder, mask: Value, bits: u64) -> Value {
    let present = b.int_const(IntOp::And, mask, bits.cast_signed());
    b.compare_const(IntCondition::Eq, present, bits.cast_signed())
}

/// The instructions that only lane 0 runs, once, straight after the entry block and before any effect.
fn prologue<'a>(kernel: &Kernel, function: &'a Function) -> Option<impl Iterator<Item = Value> + use<'a>> {
    let Terminator::Branch { condition, edges, .. } = &function.blocks[function.entry].terminator else { return None };
    let block = edges[usize::from(!Threads::First.decide(function, kernel.dims, *condition)?)].target;
    let is_alone = !Paths::new(function, kernel.dims, Threads::OtherLanes).reach(block);
    let is_one_warp = kernel.dims.is_one_warp_wide() && kernel.dims.workers == Some(1);
    (is_one_warp && is_alone && Cfg::new(function).incoming(block).len() == 1)
        .then(|| function.insts(block).take_while(|(_, op, _)| op.is_removable()).map(|(inst, ..)| inst))
}

fn read_early(kernel: &mut Kernel, passed: Value, reads: &FxHashMap<Value, Read>) {
    let loads = prologue(kernel, kernel.function()).into_iter().flatten();
    let early: Vec<_> =
        loads.filter_map(|load| Some((load, *reads.get(&load).filter(|read| read.ty.bits() >= 32)?))).collect();
    if early.is_empty() {
        return;
    }
    let (in_lockstep, function) = (kernel.target.in_lockstep, &mut kernel.module.functions[kernel.id]);
    let (entry, [some_in_memory, after]) = (function.entry, [(); 2].map(|()| function.add_block()));
    function.blocks[after].terminator = std::mem::take(&mut function.blocks[entry].terminator);
    let b = &mut Builder::new(function, entry);
    let all_passed = has_bits(b, passed, early.iter().fold(0, |bits, (_, read)| bits | read.bit));
    let args = early.iter().map(|(_, read)| read.as_passed(b)).collect();
    b.branch(all_passed, Edge { target: after, args }, some_in_memory);

    // Another gang may be writing that memory, so the lanes still take lane 0's word for it.
    b.block = some_in_memory;
    let [first, last, all] = [0, WARP_SIZE - 1, u32::MAX].map(|number| b.constant(Type::I32, number.into()));
    let (mut args, mut substitution) = (Vec::new(), Substitution::default());
    for (load, read) in early {
        b.location = b.function.values[load].location;
        let own = read.either_way(b, passed);
        let members = if in_lockstep { b.inst(Op::ActiveMask, Type::I32, &[]) } else { all };
        args.push(b.inst(Op::Shuffle(ShuffleMode::Index), read.ty, &[own, first, last, members]));
        let value = b.function.add_param(after, read.ty);
        substitution.replace(load, value);
        kernel.same_in_gang.insert(value);
    }
    b.jump(Edge { target: after, args });
    substitution.apply(function);
}
