//! Replaces the body of newlib's square root, which works bit by bit, with the instruction.
//!
//! IEEE 754 fixes the result, so it is the same. GCC calls the function without optimisation, and so do `pow`, `hypot`
//! and `acos`.

use oxacc_ir::{Builder, FloatMode, FloatOp, Function, Op, Rounding, Terminator};

/// Does nothing to any other function.
pub fn run(function: &mut Function) {
    let ty = function.returns;
    let is_root = matches!(function.name.as_str(), "__ieee754_sqrt" | "__ieee754_sqrtf");
    if is_root && ty.is_float() && function.params().iter().map(|&param| function.ty(param)).eq([ty]) {
        *function = Function::new(function.name.clone(), &[ty], ty);
        let (operand, entry) = (function.params()[0], function.entry);
        let builder = &mut Builder::new(function, entry);
        let root = builder.inst(Op::Float(FloatOp::Sqrt, FloatMode::rounded(Rounding::Nearest)), ty, &[operand]);
        builder.terminate(Terminator::Return(Some(root)));
    }
}
