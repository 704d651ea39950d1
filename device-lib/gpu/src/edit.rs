//! Editing a function in place.

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Builder, Edge, Function, Op, Operands, Substitution, Value};

/// Offers each instruction to `replace`, with a builder that stands just before it. If that returns a value, the value
/// takes the instruction's place. It may add blocks, and leaves the builder where the code goes on.
pub(crate) fn replace_each(
    function: &mut Function,
    mut replace: impl FnMut(&mut Builder, Value, Op, &[Value]) -> Option<Value>,
) {
    let mut substitution = Substitution::default();
    for &block in Cfg::new(function).order() {
        let data = &mut function.blocks[block];
        let (insts, terminator) = (std::mem::take(&mut data.insts), std::mem::take(&mut data.terminator));
        let b = &mut Builder::new(function, block);
        for inst in insts {
            let Some((op, operands)) = b.function.inst(inst).map(|(op, operands)| (op, Operands::from(operands)))
            else {
                continue;
            };
            b.location = b.function.values[inst].location;
            match replace(b, inst, op, &operands) {
                Some(value) => substitution.replace(inst, value),
                None => b.function.blocks[b.block].insts.push(inst),
            }
        }
        b.terminate(terminator);
    }
    substitution.apply(function);
}

/// Builds at the start of the function, where a value reaches every use.
pub(crate) fn at_start<T>(function: &mut Function, build: impl FnOnce(&mut Builder) -> T) -> T {
    let entry = function.entry;
    let rest = std::mem::take(&mut function.blocks[entry].insts);
    let result = build(&mut Builder::new(function, entry));
    function.blocks[entry].insts.extend(rest);
    result
}

/// `if condition { if_true } else { compute() }`, with a branch.
pub(crate) fn unless(
    b: &mut Builder,
    condition: Value,
    if_true: Value,
    compute: impl FnOnce(&mut Builder) -> Value,
) -> Value {
    let (otherwise, after) = (b.function.add_block(), b.function.add_block());
    let result = b.function.add_param(after, b.ty(if_true));
    b.branch(condition, Edge { target: after, args: vec![if_true] }, otherwise);
    b.block = otherwise;
    let computed = compute(b);
    b.jump(Edge { target: after, args: vec![computed] });
    b.block = after;
    result
}
