//! Lets a small value that the kernel only reads travel as a parameter, which saves a launch its upload.
//!
//! **Safe when** the kernel uses a slot only for plain loads from its first eight bytes, and cannot reach the slot by
//! any other way. Each load stays where it is, behind a test of whether this launch has passed the value, so the kernel
//! also works when the value is in device memory, or absent.

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{IntCondition, IntOp, Op, Ordering};
use rustc_hash::FxHashMap;

use super::Kernel;
use crate::analysis::Pointers;
use crate::edit::{replace_each, unless};
use crate::plan::{PASSED_BY_VALUE, Word};
use crate::{Outcome, ValueSlot};

pub(super) fn run(kernel: &mut Kernel) -> Outcome {
    if kernel.plan.table_beyond.is_some() {
        return Err("the kernel still reads its table through a pointer").into();
    }
    let pointers = Pointers::new(kernel.function(), &Cfg::new(kernel.function()));
    let (mut outcome, mut loads) = (Outcome::default(), FxHashMap::default());
    for (address, position) in kernel.word_loads() {
        let (Word::Slot(index), uses) = (kernel.plan.words[position], pointers.uses(address)) else { continue };
        let is_small_read = uses.iter().all(|it| {
            matches!(it.op, Op::Load(access) if access.ordering == Ordering::Plain)
                && (0..=8 - it.size).contains(&it.offset)
        });
        let Some(end) = uses.iter().map(|it| it.offset.saturating_add(it.size)).max() else { continue };
        if pointers.escapes(address) || !is_small_read {
            continue;
        }
        if outcome.count(if kernel.has_room(1) { Ok(()) } else { Err("it has too many arguments") }).is_some() {
            let entry = kernel.plan.value_slots.len();
            kernel.plan.value_slots.push(ValueSlot { index, size: end as usize });
            kernel.plan.words[position] = Word::Address(entry);
            let word = kernel.add_word(Word::Value(entry));
            loads.extend(uses.iter().map(|it| (it.inst, (address, word, it.offset))));
        }
    }
    replace_each(kernel.function_mut(), |b, load, op, operands| {
        let (&(address, word, offset), ty) = (loads.get(&load)?, b.ty(load));
        let shifted = b.int_const(IntOp::ShrU, word, 8 * offset);
        let bits = b.resize(ty.as_int(), false, shifted);
        let (passed, is_passed) =
            (b.bitcast(ty, bits), b.compare_const(IntCondition::Eq, address, PASSED_BY_VALUE.cast_signed()));
        Some(unless(b, is_passed, passed, |b| b.inst(op, ty, operands)))
    });
    outcome
}
