//! Turns a compare-and-swap loop into the atomic operation that it performs.
//!
//! The loop must be one block that combines the value it expects with something that does not depend on it, tries to
//! store that, and goes round with the value it found until the two agree. Its last trip is then exactly the atomic
//! operation, and earlier trips have no effect.

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{
    Access, AtomicOp, Block, Builder, Combine, Conversion, Edge, EntitySet, FloatOp, Function, IntCondition, IntOp, Op,
    Rounding, Terminator, Value,
};

/// Returns whether any loop was replaced. The atomic instruction keeps the number of the compare-and-swap.
pub fn run(function: &mut Function) -> bool {
    let mut changed = false;
    for &block in Cfg::new(function).order() {
        if let Some(retry) = Retry::of(function, block) {
            // The loop before may have led straight into this one, by an edge that has now changed.
            retry.replace(function, &Cfg::new(function), block);
            changed = true;
        }
    }
    changed
}

/// The value with the same bits, before any casts.
pub fn uncast(function: &Function, value: Value) -> Value {
    match function.inst(value) {
        Some((Op::Convert(Conversion::Bitcast), &[source])) => uncast(function, source),
        _ => value,
    }
}

struct Retry {
    swap: Value,
    access: Access,
    combine: Combine,
    /// What the old value is combined with.
    operand: Value,
    /// The loop subtracts it.
    negate: bool,
    /// The parameter and the instructions that depend on it.
    dependent: EntitySet<Value>,
    exit: Edge,
}

impl Retry {
    fn of(function: &Function, block: Block) -> Option<Self> {
        let data = &function.blocks[block];
        let (&[guess], Terminator::Branch { condition, edges, .. }) = (&data.params[..], &data.terminator) else {
            return None;
        };
        let (again, exit, a, b) = match function.inst(*condition)? {
            (Op::IntCompare(IntCondition::Ne), &[a, b]) => (&edges[0], &edges[1], a, b),
            (Op::IntCompare(IntCondition::Eq), &[a, b]) => (&edges[1], &edges[0], a, b),
            _ => return None,
        };
        let mut effects = function.insts(block).filter(|(_, op, _)| !op.is_pure());
        let (swap, Op::CompareExchange(access), &[address, expected, new]) = effects.next()? else { return None };
        let is_guess = |value| uncast(function, value) == guess;
        let retries = again.target == block && exit.target != block && uncast(function, again.args[0]) == swap;
        let compares = (a == swap && is_guess(b)) || (b == swap && is_guess(a));
        if effects.next().is_some() || !retries || !compares || !is_guess(expected) {
            return None;
        }

        let mut dependent = EntitySet::new();
        dependent.insert(guess);
        for (inst, _, operands) in function.insts(block) {
            if operands.iter().any(|&operand| dependent.contains(operand)) {
                dependent.insert(inst);
            }
        }
        let (op, &[x, y]) = function.inst(uncast(function, new))? else { return None };
        let (combine, operand, negate) = match op {
            Op::Int(IntOp::Sub) if is_guess(x) => (Combine::Int(IntOp::Add), y, true),
            Op::Float(FloatOp::Sub, mode) if is_guess(x) && !mode.flush && mode.rounding() == Rounding::Nearest => {
                (Combine::Float(FloatOp::Add), y, true)
            }
            _ if is_guess(x) => (Combine::of(op)?, y, false),
            _ if is_guess(y) => (Combine::of(op)?, x, false),
            _ => return None,
        };
        let is_steady = !dependent.contains(operand) && !dependent.contains(address);
        is_steady.then(|| Self { swap, access, combine, operand, negate, dependent, exit: exit.clone() })
    }

    fn replace(self, function: &mut Function, cfg: &Cfg, block: Block) {
        let Self { swap, mut operand, .. } = self;
        let (address, bits, ty) = (function.operands(swap)[0], function.ty(swap), function.ty(operand));
        let location = function.values[swap].location;
        let guess = function.blocks[block].params[0];
        crate::params::retain_params(function, cfg, block, |_| false);
        let later: Vec<_> =
            function.blocks[block].insts.extract_if(.., |inst| self.dependent.contains(*inst)).collect();

        let builder = &mut Builder { function, block, location };
        if self.negate && ty.is_float() {
            operand = builder.inst(Op::Float(FloatOp::Neg, Default::default()), ty, &[operand]);
        } else if self.negate {
            operand = builder.int_const(IntOp::Mul, operand, -1);
        }
        builder.function.values[swap].ty = ty;
        builder.function.replace_inst(
            swap,
            Op::Atomic(AtomicOp::Combine(self.combine), self.access),
            &[address, operand],
        );
        builder.function.blocks[block].insts.push(swap);
        let start = builder.function.blocks[block].insts.len();
        let (found, guessed) = (builder.bitcast(bits, swap), builder.bitcast(builder.ty(guess), swap));
        builder.jump(self.exit);

        // The casts must keep their operand, so they stay out of the block while the uses change.
        let casts = function.blocks[block].insts.split_off(start);
        function.blocks[block].insts.extend(later.into_iter().filter(|&inst| inst != swap));
        for &user in cfg.order() {
            function.map_uses(user, |value| match value {
                _ if value == swap => found,
                _ if value == guess => guessed,
                _ => value,
            });
        }
        function.blocks[block].insts.splice(start..start, casts);
    }
}
