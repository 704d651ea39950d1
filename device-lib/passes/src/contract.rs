//! Fuses a product into the sum that is its only use, as NVIDIA's assembler does.
//!
//! PTX allows that unless either instruction names a rounding. GCC 12 fuses them itself; later releases leave it to the
//! assembler. It changes results, so it runs before an engine is chosen, and all engines still agree.

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Builder, Conversion, FloatMode, FloatOp, Function, Op, Rounding};

/// Does it.
pub fn run(function: &mut Function) {
    let is = |function: &Function, value, op| function.op(value) == Some(Op::Float(op, FloatMode::default()));
    if !function.values.keys().any(|value| is(function, value, FloatOp::Mul)) {
        return;
    }
    let cfg = Cfg::new(function);
    let uses = cfg.use_counts(function);
    for &block in cfg.order() {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let subtracts = is(function, inst, FloatOp::Sub);
            if let (true, &[a, b]) = (subtracts || is(function, inst, FloatOp::Add), function.operands(inst))
                && let Some(side) = [a, b].iter().position(|&it| is(function, it, FloatOp::Mul) && uses[it] == 1)
                // A sum with what a compare-and-swap found may yet become an atomic operation.
                && function.op([b, a][side]) != Some(Op::Convert(Conversion::Bitcast))
            {
                let (factors, ty) = (function.operands([a, b][side]), function.ty(inst));
                let mut operands = [factors[0], factors[1], [b, a][side]];
                if subtracts {
                    let (negated, location) = (&mut operands[[2, 0][side]], function.values[inst].location);
                    *negated = Builder { function, block, location }.inst(
                        Op::Float(FloatOp::Neg, FloatMode::default()),
                        ty,
                        &[*negated],
                    );
                }
                function.replace_inst(inst, Op::Float(FloatOp::Fma, FloatMode::rounded(Rounding::Nearest)), &operands);
            }
            function.blocks[block].insts.push(inst);
        }
    }
}
