//! Lets `exit`, and so Fortran's `stop`, be seen to end in a trap.
//!
//! Newlib's `exit` stores its status through `__exitval_ptr` and ends the thread, or aborts if that is null. Only the
//! start-up code of a stand-alone program sets it. Where the module never does, its loads are zero.

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Function, Module, Op, Substitution, Symbol, Value, VariableId};

/// The variable, if the module leaves it null.
pub fn find_unset(module: &Module) -> Option<VariableId> {
    let id = module.variable_named("__exitval_ptr")?;
    let variable = &module.variables[id];
    let mut relocations = module.variables.values().flat_map(|variable| &variable.relocations);
    let starts_null = variable.relocations.is_empty() && variable.initial.iter().all(|&byte| byte == 0);
    let only_loaded = |function: &Function| {
        let is_it = |&value: &Value| is_address(function, value, id);
        let reads = |op| matches!(op, Op::Load(_) | Op::ToGeneric(_));
        function.blocks.iter().all(|(block, data)| {
            function.insts(block).all(|(_, op, operands)| reads(op) || !operands.iter().any(is_it))
                && !data.terminator.uses().any(|value| is_it(&value))
        })
    };
    (starts_null
        && relocations.all(|relocation| relocation.target != Symbol::Variable(id))
        && module.functions.values().all(only_loaded))
    .then_some(id)
}

/// Replaces the loads of the variable that [`find_unset`] gave.
pub fn run(function: &mut Function, unset: VariableId) {
    let cfg = Cfg::new(function);
    let loads =
        cfg.insts(function).filter(|(_, op, args)| matches!(op, Op::Load(_)) && is_address(function, args[0], unset));
    let mut substitution = Substitution::default();
    for load in loads.map(|(load, ..)| load).collect::<Vec<_>>() {
        substitution.replace(load, function.constant(function.ty(load), 0));
    }
    substitution.apply(function);
}

fn is_address(function: &Function, value: Value, variable: VariableId) -> bool {
    match function.inst(value) {
        Some((Op::ToGeneric(_), &[address])) => is_address(function, address, variable),
        inst => inst.is_some_and(|(op, _)| op == Op::VariableAddress(variable)),
    }
}
