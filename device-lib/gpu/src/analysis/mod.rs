//! What the rewrites need to know about GCC's OpenACC code. Analyses that the CPU compiler shares are in
//! `oxacc-passes`.

mod broadcast;
mod calls;
mod idleness;
mod pointers;
mod range;
mod threads;

pub(crate) use broadcast::{Buffer, broadcast_source, is_broadcast_buffer, is_roll_call};
pub(crate) use calls::{Calls, contains};
pub(crate) use idleness::Idleness;
use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Combine, EntitySet, FloatOp, Function, IntOp, Op, Space, Special, Type, Value};
pub(crate) use pointers::{Pointers, base_and_offset};
pub(crate) use threads::{Dims, Paths, Threads};

/// The values of a kernel's entry block that all threads of a block agree on, and the constants.
pub(crate) struct Invariants(EntitySet<Value>);

impl Invariants {
    pub fn new(kernel: &Function) -> Self {
        let mut invariants = Self(EntitySet::new());
        for (inst, op, operands) in kernel.insts(kernel.entry) {
            let is_same_for_all = match op {
                Op::Load(access) => access.space == Space::Param,
                Op::Special(special) => {
                    matches!(special, Special::BlockSize(_) | Special::GridSize(_) | Special::Block(_))
                }
                _ => op.is_pure(),
            };
            if is_same_for_all && operands.iter().all(|&operand| invariants.contains(kernel, operand)) {
                invariants.0.insert(inst);
            }
        }
        invariants
    }

    pub fn contains(&self, kernel: &Function, value: Value) -> bool {
        self.0.contains(value) || kernel.as_const(value).is_some()
    }
}

/// The atomic operations that only accumulate: they order nothing, and nothing uses the old value.
pub(crate) fn accumulations(function: &Function, cfg: &Cfg) -> rustc_hash::FxHashMap<Value, Combine> {
    let uses = cfg.use_counts(function);
    let accumulation = |(inst, op, _)| match op {
        Op::Atomic(oxacc_ir::AtomicOp::Combine(combine), access) if access.ordering == oxacc_ir::Ordering::Relaxed => {
            (uses[inst] == 0).then_some((inst, combine))
        }
        _ => None,
    };
    cfg.insts(function).filter_map(accumulation).collect()
}

/// The operand with which GCC starts a reduction. Combining it twice is the same as combining it once.
pub(crate) fn identity(combine: Combine, ty: Type) -> u64 {
    let float = |value: f64| if ty == Type::F32 { (value as f32).to_bits().into() } else { value.to_bits() };
    let ones = ty.truncate(u64::MAX);
    match combine {
        Combine::Int(IntOp::Mul) => 1,
        Combine::Int(IntOp::And | IntOp::MinU) => ones,
        Combine::Int(IntOp::MinS) => ones >> 1,
        Combine::Int(IntOp::MaxS) => ones ^ ones >> 1,
        Combine::Float(FloatOp::Mul) => float(1.0),
        Combine::Float(FloatOp::Min) => float(f64::INFINITY),
        Combine::Float(FloatOp::Max) => float(f64::NEG_INFINITY),
        Combine::Int(_) | Combine::Float(_) => 0,
    }
}
