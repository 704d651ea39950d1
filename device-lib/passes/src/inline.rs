//! Replaces calls with the bodies of their callees, callees first.

use std::collections::BTreeMap;

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Block, Edge, Function, FunctionId, Op, Operands, Slot, Terminator, Value};

use crate::analysis::doomed_blocks;
use crate::copy::{Copies, split_around};
use crate::{Program, optimize};

/// What is known of a call when deciding whether to inline it.
#[derive(Clone, Copy, Debug)]
pub struct Site<'a> {
    /// The callee.
    pub id: FunctionId,
    /// Its body, optimised and with its own calls settled.
    pub callee: &'a Function,
    /// Its number of instructions.
    pub callee_size: usize,
    /// The caller's, with what has been inlined so far.
    pub caller_size: usize,
    /// Whether every path from the call ends in a trap.
    pub doomed: bool,
}

/// Optimises every function, and inlines the calls that `wanted` picks, except those that close a cycle.
pub fn run(program: &mut Program, wanted: impl Fn(&Site<'_>) -> bool) {
    let recursive = program.cycle_breakers();
    let mut sizes = BTreeMap::new();
    for id in program.callees_first(program.kernel) {
        let mut caller = program.functions.remove(&id).expect("the function is in the program");
        optimize(&mut caller);
        let cfg = Cfg::new(&caller);
        let doomed = doomed_blocks(&caller, &cfg);
        let original_size = cfg.insts(&caller).count();
        let mut caller_size = original_size;
        for &block in cfg.order() {
            for at in (0..caller.blocks[block].insts.len()).rev() {
                if let Some(Op::Call(id)) = caller.op(caller.blocks[block].insts[at])
                    && !recursive.contains(&id)
                    && let (callee, callee_size) = (&program.functions[&id], sizes[&id])
                    && wanted(&Site { id, callee, callee_size, caller_size, doomed: doomed.contains(block) })
                {
                    inline_call(&mut caller, block, at, callee);
                    caller_size += callee_size + 1;
                }
            }
        }
        if caller_size != original_size {
            optimize(&mut caller);
        }
        sizes.insert(id, Cfg::new(&caller).insts(&caller).count());
        program.functions.insert(id, caller);
    }
    program.drop_unreachable();
}

/// Inlines the call at position `at` of a block.
pub fn inline_call(caller: &mut Function, block: Block, at: usize, callee: &Function) {
    let call = caller.blocks[block].insts[at];
    let arguments = Operands::from(caller.operands(call));
    let location = caller.values[call].location;
    let after = split_around(caller, block, at);
    let result = caller.blocks[after].params.first().map(|&param| caller.ty(param));

    let cfg = Cfg::new(callee);
    let mut copies = Copies::default();
    copies.copy(callee, cfg.order(), caller);
    let entry = copies.blocks[&callee.entry];
    caller.blocks[block].terminator = Terminator::Jump(Edge { target: entry, args: arguments.to_vec() });

    let mut slots = BTreeMap::<Slot, Slot>::new();
    let mut stack_level = None;
    for (inst, op, _) in cfg.insts(callee) {
        let copy = copies.value(inst);
        // Library code has no lines of its own that a user would know.
        let source = &mut caller.values[copy].location.source;
        *source = source.or(location.source);
        match op {
            Op::SlotAddress(slot) => {
                let slot = *slots.entry(slot).or_insert_with(|| caller.slots.push(callee.slots[slot]));
                caller.replace_inst(copy, Op::SlotAddress(slot), &[]);
            }
            Op::StackAllocate(_) if stack_level.is_none() => {
                let level = caller.new_inst(Op::StackSave, oxacc_ir::Type::I64, &[], location);
                let restore = caller.new_inst(Op::StackRestore, oxacc_ir::Type::Void, &[level], location);
                caller.blocks[block].insts.push(level);
                caller.blocks[after].insts.insert(0, restore);
                stack_level = Some(level);
            }
            _ => {}
        }
    }
    for original in cfg.order() {
        let copy = copies.blocks[original];
        if let Terminator::Return(value) = caller.blocks[copy].terminator {
            let args: Option<Value> = result.map(|ty| value.unwrap_or_else(|| caller.undefined(ty)));
            caller.blocks[copy].terminator = Terminator::Jump(Edge { target: after, args: args.into_iter().collect() });
        }
    }
}
