//! Which loads and stores go through which pointer at a constant offset, and whether those are all its uses.

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Block, EntitySet, Function, IntOp, Op, Value};
use oxacc_passes::slots::accessed_type;
use rustc_hash::FxHashMap;

/// A load or a store.
#[derive(Clone, Copy)]
pub(crate) struct Use {
    pub inst: Value,
    pub block: Block,
    pub offset: i64,
    pub size: i64,
    pub op: Op,
}

pub(crate) struct Pointers {
    uses: FxHashMap<Value, Vec<Use>>,
    escaped: EntitySet<Value>,
}

/// The pointer that `address` is computed from by adding constants and changing the state space.
pub(crate) fn base_and_offset(function: &Function, mut address: Value) -> (Value, i64) {
    let mut offset = 0i64;
    while let Some((inner, more)) = step(function, address) {
        (address, offset) = (inner, offset.wrapping_add(more));
    }
    (address, offset)
}

fn step(function: &Function, address: Value) -> Option<(Value, i64)> {
    match function.inst(address)? {
        (Op::Int(IntOp::Add), &[base, offset]) => Some((base, function.as_signed(offset)?)),
        (Op::ToGeneric(_) | Op::FromGeneric(_), &[base]) => Some((base, 0)),
        _ => None,
    }
}

impl Pointers {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let mut pointers = Self { uses: FxHashMap::default(), escaped: EntitySet::new() };
        let base = |value| base_and_offset(function, value).0;
        for &block in cfg.order() {
            for (inst, op, operands) in function.insts(block).filter(|&(inst, ..)| step(function, inst).is_none()) {
                let is_access = matches!(op, Op::Load(_) | Op::Store(_));
                if is_access {
                    let ((base, offset), size) =
                        (base_and_offset(function, operands[0]), accessed_type(function, inst).bytes().into());
                    pointers.uses.entry(base).or_default().push(Use { inst, block, offset, size, op });
                }
                pointers.escaped.extend(operands.iter().copied().skip(is_access.into()).map(base));
            }
            pointers.escaped.extend(function.blocks[block].terminator.uses().map(base));
        }
        pointers
    }

    pub fn uses(&self, base: Value) -> &[Use] {
        self.uses.get(&base).map_or(&[], Vec::as_slice)
    }

    /// Whether `base` has uses other than [`Self::uses`].
    pub fn escapes(&self, base: Value) -> bool {
        self.escaped.contains(base)
    }
}
