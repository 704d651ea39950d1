//! Turns each indirect call into a choice among direct calls.
//!
//! A module is a whole program, so the callee is one of the functions of the right type whose address it takes.

use std::collections::BTreeSet;

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Builder, Edge, Function, FunctionId, IntCondition, Module, Op, Symbol, Type, Value};

use crate::copy::split_around;

/// The device functions whose address a module takes, in code or in a variable's initial value.
pub fn address_taken(module: &Module) -> BTreeSet<FunctionId> {
    let in_code = module.functions.values().flat_map(|function| {
        function.values.keys().filter_map(|value| match function.op(value)? {
            Op::FunctionAddress(id) => Some(id),
            _ => None,
        })
    });
    let relocations = module.variables.values().flat_map(|variable| &variable.relocations);
    let in_data = relocations.filter_map(|relocation| match relocation.target {
        Symbol::Function(id) => Some(id),
        Symbol::Variable(_) => None,
    });
    in_code.chain(in_data).filter(|&id| module.functions[id].kernel.is_none()).collect()
}

/// `candidates` gives [`address_taken`] when it is needed. `no_match` ends the block that any other address reaches.
pub fn run<'c>(
    function: &mut Function,
    module: &Module,
    candidates: impl Fn() -> &'c BTreeSet<FunctionId>,
    no_match: impl Fn(&mut Builder<'_>, Value),
) {
    for &block in Cfg::new(function).order() {
        for at in (0..function.blocks[block].insts.len()).rev() {
            let call = function.blocks[block].insts[at];
            let Some((Op::CallIndirect, &[address, ref arguments @ ..])) = function.inst(call) else { continue };
            let (arguments, result, location) = (arguments.to_vec(), function.ty(call), function.values[call].location);
            let after = split_around(function, block, at);
            let builder = &mut Builder { function, block, location };
            for &id in candidates() {
                let callee = &module.functions[id];
                let parameters = || callee.params().iter().map(|&param| callee.ty(param));
                let fits = parameters().map(Type::bits).eq(arguments.iter().map(|&arg| builder.ty(arg).bits()));
                if !fits || (result != Type::Void && result.bits() != callee.returns.bits()) {
                    continue;
                }
                let (matched, next) = (builder.function.add_block(), builder.function.add_block());
                let expected = builder.inst(Op::FunctionAddress(id), Type::I64, &[]);
                let is_it = builder.compare(IntCondition::Eq, address, expected);
                builder.branch(is_it, matched, next);
                builder.block = matched;
                let passed: Vec<_> = parameters().zip(&arguments).map(|(ty, &arg)| builder.bitcast(ty, arg)).collect();
                let returned = builder.inst(Op::Call(id), callee.returns, &passed);
                let args = (result != Type::Void).then(|| builder.bitcast(result, returned)).into_iter().collect();
                builder.jump(Edge { target: after, args });
                builder.block = next;
            }
            no_match(builder, address);
        }
    }
}
