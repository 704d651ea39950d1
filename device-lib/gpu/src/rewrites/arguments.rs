//! Passes the table of arguments as kernel parameters, which saves a launch its allocation and its copy.
//!
//! **Safe when** the table does not change while the kernel runs, which GCC declares: a load at a constant offset then
//! equals a parameter. If the table's address has other uses, as it does without optimisation, it is pointed at a copy
//! of the table among the parameters, provided that the GPU can address those and the table is short enough.

use std::collections::BTreeMap;

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{IntCondition, Op, Space, Substitution, Type};

use super::{Kernel, load_parameter};
use crate::Outcome;
use crate::analysis::Pointers;
use crate::edit::at_start;
use crate::plan::Word;

/// The length of the copy among the parameters. Few constructs map more variables.
const COPIED_SLOTS: usize = 64;

pub(super) fn run(kernel: &mut Kernel) -> Outcome {
    let function = kernel.function();
    let (cfg, tables) = (Cfg::new(function), kernel.word_loads());
    let pointers = Pointers::new(function, &cfg);
    let reads_in_parts = cfg.insts(function).any(|(address, op, _)| {
        matches!(op, Op::ParameterAddress(_))
            && (pointers.escapes(address) || pointers.uses(address).len() != tables.len())
    });
    if reads_in_parts {
        return Err("it reads its parameter in parts").into();
    }

    let mut is_still_used = tables.iter().any(|&(table, _)| pointers.escapes(table));
    let mut loads = BTreeMap::<usize, Vec<_>>::new();
    for access in tables.iter().flat_map(|&(table, _)| pointers.uses(table)) {
        match (access.op, usize::try_from(access.offset)) {
            (Op::Store(_), _) => return Err("it writes to its table").into(),
            (_, Ok(offset)) if offset % 8 == 0 && function.ty(access.inst) == Type::I64 => {
                loads.entry(offset / 8).or_default().push(access.inst);
            }
            _ => is_still_used = true,
        }
    }
    if !kernel.has_room(loads.len() + COPIED_SLOTS) {
        return Err("it has too many arguments").into();
    }

    let mut substitution = Substitution::default();
    for (index, loads) in loads {
        let slot = kernel.add_word(Word::Slot(index));
        loads.into_iter().for_each(|load| substitution.replace(load, slot));
    }
    let mut outcome = Outcome { applied: 1, ..Outcome::default() };
    if !is_still_used {
        kernel.plan.table_beyond = None;
    } else if kernel.target.has_generic_parameters() {
        kernel.plan.table_beyond = Some(COPIED_SLOTS);
        let copy = kernel.add_parameter((0..COPIED_SLOTS).map(Word::Slot));
        let table = at_start(kernel.function_mut(), |b| {
            let (in_memory, copy) = (load_parameter(b, Op::ParameterAddress(0)), b.inst(copy, Type::I64, &[]));
            let copy = b.inst(Op::ToGeneric(Space::Param), Type::I64, &[copy]);
            let is_absent = b.compare_const(IntCondition::Eq, in_memory, 0);
            b.select(is_absent, copy, in_memory)
        });
        tables.into_iter().for_each(|(old, _)| substitution.replace(old, table));
    } else {
        outcome.refusals.insert("the table's address escapes, and the target cannot address parameters");
    }
    substitution.apply(kernel.function_mut());
    outcome
}
