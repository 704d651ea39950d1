//! Tells each load and store whose address is a progression what that progression is.
//!
//! It gets three more operands: the first address, the stride, and whether the two hold.

use oxacc_ir::{EntitySet, Function, Op, Ordering, Value};

use super::lanes::{Aspect, Lanes};

/// Does it, and answers what earlier passes asked about progressions.
pub fn run(kernel: &mut Function, once: &EntitySet<Value>) {
    let divergence = super::analyse(kernel, once);
    let plain = divergence.schedule.cfg.insts(kernel).filter(|(_, op, operands)| {
        matches!(op, Op::Load(access) | Op::Store(access) if access.ordering == Ordering::Plain)
            && divergence.varies(operands[0])
    });
    let plain: Vec<_> = plain.map(|(inst, op, operands)| (inst, op, operands.to_vec())).collect();
    let mut lanes = Lanes::new(kernel, &divergence);
    lanes.answer_queries();
    for (inst, op, mut operands) in plain {
        let address = operands[0];
        if lanes.strides.is_regular(address) {
            operands.extend([Aspect::First, Aspect::Stride, Aspect::Holds].map(|aspect| lanes.get(address, aspect)));
            lanes.kernel.replace_inst(inst, op, &operands);
        }
    }
    lanes.finish();
}

/// The first address, the stride and whether they hold, if a load or store has them.
pub fn progression(op: Op, operands: &[Value]) -> Option<[Value; 3]> {
    match op {
        Op::Load(_) => operands[1..].try_into().ok(),
        Op::Store(_) => operands[2..].try_into().ok(),
        _ => None,
    }
}
