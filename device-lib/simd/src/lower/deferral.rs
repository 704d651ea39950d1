//! Picks the atomic operations that a processor may gather privately, and apply together later.
//!
//! That is a reduction into an array: the operations can be regrouped, and nothing uses their results. It is safe
//! when no thread could notice the delay. Other processors cannot, if the kernel orders no memory. This one could,
//! through any other access to the same place, so [`crate::emit`] makes each of those check first.

use oxacc_ir::analysis::{Cfg, Dominators, Loops};
use oxacc_ir::{AtomicOp, Function, Op, Ordering, Space, Value};
use oxacc_passes::analysis::doomed_blocks;
use rustc_hash::FxHashMap;

use super::ops;
use crate::run::{Gathering, WINDOWS};

/// The chosen operations. The copies of one instruction share a window.
#[derive(Debug, Default)]
pub struct Deferral {
    /// What each window gathers.
    pub windows: Vec<Gathering>,
    /// The window of each chosen instruction.
    pub chosen: FxHashMap<Value, usize>,
}

impl Deferral {
    /// Chooses among a kernel's operations.
    pub fn new(kernel: &Function) -> Self {
        let cfg = Cfg::new(kernel);
        let (loops, doomed) = (Loops::new(&cfg, &Dominators::new(&cfg)), doomed_blocks(kernel, &cfg));
        let alive = || cfg.order().iter().copied().filter(|&block| !doomed.contains(block));
        let could_notice = |(_, op, _): (Value, Op, &[Value])| match op {
            Op::Atomic(_, access) | Op::CompareExchange(access) => access.ordering != Ordering::Relaxed,
            Op::Load(access) | Op::Store(access) => access.ordering != Ordering::Plain,
            _ => matches!(op, Op::Fence(_) | ops::YIELD) || op.is_call(),
        };
        let mut deferral = Self::default();
        if alive().flat_map(|block| kernel.insts(block)).any(could_notice) {
            return deferral;
        }

        let (uses, mut origins) = (cfg.use_counts(kernel), Vec::new());
        for (inst, op, _) in alive().filter(|&block| loops.innermost(block).is_some()).flat_map(|at| kernel.insts(at)) {
            let Op::Atomic(op @ (AtomicOp::Combine(_) | AtomicOp::AddFlushing), access) = op else { continue };
            if uses[inst] > 0 || matches!(access.space, Space::Shared | Space::Local) {
                continue;
            }
            let origin = (Gathering { op, ty: kernel.ty(inst) }, kernel.values[inst].location);
            let window = origins.iter().position(|&other| other == origin).unwrap_or(origins.len());
            if window < WINDOWS && origin.0.code().is_some() {
                origins.extend((window == origins.len()).then_some(origin));
                deferral.chosen.insert(inst, window);
            }
        }
        deferral.windows = origins.into_iter().map(|(gathering, _)| gathering).collect();
        deferral
    }
}
