//! Rewrites the operations that PTX has no instruction for.

use oxacc_ir::{
    Access, AtomicOp, Builder, Combine, Edge, FloatCondition, FloatMode, FloatOp, Function, IntCondition, IntOp, Op,
    Ordering, Rounding, Type, Value,
};

use crate::edit::replace_each;
use crate::target::Target;

/// `atom.add.f32` flushes subnormals. With an addend of at least this size that cannot matter: a subnormal is less than
/// half a unit in its last place, and no sum of it and a normal number is subnormal.
const LEAST_FLUSH_PROOF_ADDEND: f32 = f32::from_bits((127 - 100) << 23);

pub(super) fn run(function: &mut Function, target: Target) {
    replace_each(function, |b, inst, op, operands| match (op, operands) {
        (Op::Atomic(AtomicOp::Combine(combine), access), &[address, operand]) => {
            let update = Update { combine, access, address, operand };
            match (combine, b.ty(inst)) {
                (Combine::Int(IntOp::Mul), _) | (_, Type::I8 | Type::I16) => Some(update.by_swapping(b)),
                (Combine::Int(IntOp::Add), _) | (Combine::Int(_), Type::I32) => None,
                (Combine::Int(_), _) if target.has_long_atomics() => None,
                (Combine::Float(FloatOp::Add), Type::F64) if target.has_double_atomics() => None,
                (Combine::Float(FloatOp::Add), Type::F32) => Some(update.add_single(b)),
                _ => Some(update.by_swapping(b)),
            }
        }
        (Op::Int(_) | Op::IntCompare(_), &[x, y]) if b.ty(x) == Type::I8 => on_words(b, op, x, y),
        (Op::Select, &[condition, if_true, if_false]) if b.ty(inst) == Type::Bool => {
            let otherwise = b.not(condition);
            let (first, second) = (b.int(IntOp::And, condition, if_true), b.int(IntOp::And, otherwise, if_false));
            Some(b.int(IntOp::Or, first, second))
        }
        _ => None,
    });
}

/// An operation on bytes, done on their extensions.
fn on_words(b: &mut Builder, op: Op, x: Value, y: Value) -> Option<Value> {
    use IntOp::{DivS, MaxS, MinS, MulHighS, MulHighU, RemS, ShrS};
    let (x_signed, y_signed) = match op {
        Op::Int(MulHighS | MulHighU) => return None,
        Op::Int(ShrS) => (true, false),
        Op::Int(DivS | RemS | MinS | MaxS) => (true, true),
        Op::IntCompare(condition) if condition.is_signed() => (true, true),
        _ => (false, false),
    };
    let operands = [b.resize(Type::I32, x_signed, x), b.resize(Type::I32, y_signed, y)];
    if matches!(op, Op::IntCompare(_)) {
        return Some(b.inst(op, Type::Bool, &operands));
    }
    let word = b.inst(op, Type::I32, &operands);
    Some(b.resize(Type::I8, false, word))
}

struct Update {
    combine: Combine,
    access: Access,
    address: Value,
    operand: Value,
}

impl Update {
    /// The native instruction where it is exact, and a loop for a tiny addend.
    fn add_single(&self, b: &mut Builder) -> Value {
        let size = b.inst(Op::Float(FloatOp::Abs, FloatMode::default()), Type::F32, &[self.operand]);
        let least = b.constant(Type::F32, LEAST_FLUSH_PROOF_ADDEND.to_bits().into());
        let is_large = b.inst(Op::FloatCompare(FloatCondition::Ge), Type::Bool, &[size, least]);
        let [native, looping, after] = [(); 3].map(|()| b.function.add_block());
        b.branch(is_large, native, looping);
        b.block = native;
        let old = b.inst(Op::Atomic(AtomicOp::AddFlushing, self.access), Type::F32, &[self.address, self.operand]);
        b.jump(Edge { target: after, args: vec![old] });
        b.block = looping;
        let old = self.by_swapping(b);
        b.jump(Edge { target: after, args: vec![old] });
        b.block = after;
        b.function.add_param(after, Type::F32)
    }

    /// A compare-and-swap loop. It starts from the present value, and does not swap if that would change nothing, which
    /// is the usual case for a minimum or maximum.
    fn by_swapping(&self, b: &mut Builder) -> Value {
        let ty = b.ty(self.operand);
        let [head, swap, after] = [(); 3].map(|()| b.function.add_block());
        let first = b.load(Access { ordering: Ordering::Volatile, ..self.access }, ty.as_int(), self.address);
        b.jump(Edge { target: head, args: vec![first] });

        b.block = head;
        let expected = b.function.add_param(head, ty.as_int());
        let old = b.bitcast(ty, expected);
        let op = match self.combine {
            Combine::Float(op @ (FloatOp::Add | FloatOp::Mul)) => Op::Float(op, FloatMode::rounded(Rounding::Nearest)),
            other => other.op(),
        };
        let new = b.inst(op, ty, &[old, self.operand]);
        let new = b.bitcast(ty.as_int(), new);
        if self.access.ordering == Ordering::Relaxed {
            let changes = b.compare(IntCondition::Ne, new, expected);
            b.branch(changes, swap, after);
        } else {
            b.jump(swap);
        }

        b.block = swap;
        let found = b.inst(Op::CompareExchange(self.access), ty.as_int(), &[self.address, expected, new]);
        let failed = b.compare(IntCondition::Ne, found, expected);
        b.branch(failed, Edge { target: head, args: vec![found] }, after);
        b.block = after;
        old
    }
}
