//! The regions that [`super::foreach`] makes: which blocks are in them, and how many lanes each gets.

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Block, EntitySet, Function, Op, SecondaryMap, Type, Value, WARP_SIZE};
use oxacc_passes::analysis::Divergence;
use oxacc_passes::copy::split_block;
use oxacc_passes::slots::accessed_type;

use super::{accesses, ops};
use crate::Target;

/// For each block in a region, the instruction that enters that region.
pub struct Regions(SecondaryMap<Block, Option<Value>>);

impl Regions {
    /// Finds them in a kernel whose markers start their blocks.
    pub fn new(kernel: &Function, cfg: &Cfg) -> Self {
        let mut regions = SecondaryMap::<Block, Option<Value>>::new();
        for &block in cfg.order() {
            regions[block] = match kernel.insts(block).next() {
                Some((inst, ops::ENTER_REGION, _)) => Some(inst),
                Some((_, ops::LEAVE_REGION, _)) => None,
                _ => cfg.predecessors(block).next().and_then(|from| regions[from]),
            };
        }
        Self(regions)
    }

    /// The region that a block is in.
    pub fn of(&self, block: Block) -> Option<Value> {
        self.0[block]
    }
}

/// Makes each marker start a block that only a jump leads to.
pub fn split_at_markers(kernel: &mut Function) {
    for &block in Cfg::new(kernel).order() {
        for at in (0..kernel.blocks[block].insts.len()).rev() {
            if let Some(ops::ENTER_REGION | ops::LEAVE_REGION) = kernel.op(kernel.blocks[block].insts[at]) {
                let rest = split_block(kernel, block, at);
                kernel.blocks[block].terminator = oxacc_ir::Terminator::Jump(rest.into());
            }
        }
    }
}

/// Gives each region the width that suits its work.
pub fn choose_widths(kernel: &mut Function, once: &EntitySet<Value>, target: &Target) {
    let divergence = super::analyse(kernel, once);
    let regions = Regions::new(kernel, &divergence.schedule.cfg);
    let entries = divergence.schedule.cfg.insts(kernel).filter(|&(_, op, _)| op == ops::ENTER_REGION);
    for (lane, width) in entries.map(|(inst, _, operands)| (inst, operands[0])).collect::<Vec<_>>() {
        let blocks: Vec<_> =
            divergence.schedule.order.iter().copied().filter(|&at| regions.of(at) == Some(lane)).collect();
        let chosen = Work::of(kernel, &divergence, &blocks).width(target);
        let [chosen_value, zero] = [chosen.into(), 0].map(|bits| kernel.constant(Type::I32, bits));
        for &block in &divergence.schedule.order {
            kernel.map_uses(block, |value| match value {
                _ if value == width => chosen_value,
                _ if value == lane && chosen == 1 => zero,
                _ => value,
            });
        }
    }
}

/// What a region does, weighted by how deep in loops it does it.
#[derive(Debug, Default)]
struct Work {
    /// Instructions that vectors speed up.
    parallel: u64,
    /// Accesses and calls that go lane by lane.
    serial: u64,
    /// The number of varying instructions.
    size: usize,
    has_doubles: bool,
}

impl Work {
    fn of(kernel: &Function, divergence: &Divergence, blocks: &[Block]) -> Self {
        let schedule = &divergence.schedule;
        let mut work = Self::default();
        let mut needed = EntitySet::new();
        for &block in blocks.iter().rev().filter(|&&block| !schedule.doomed.contains(block)) {
            let weight = 4u64.saturating_pow(schedule.loops.around(block).count().min(16) as u32);
            needed.extend(kernel.blocks[block].terminator.operand());
            for (inst, op, operands) in kernel.insts(block).rev() {
                let is_varying = divergence.varies(inst) && !matches!(op, Op::Backend { .. });
                match op {
                    _ if !is_varying => {}
                    Op::Load(_) | Op::Store(_) => {
                        let ty = accessed_type(kernel, inst);
                        let stride = accesses::progression(op, operands).map(|[_, stride, _]| kernel.as_const(stride));
                        let is_near =
                            stride.is_some_and(|stride| stride.is_none_or(|it| it <= 2 * u64::from(ty.bytes())));
                        *if is_near || !divergence.varies(operands[0]) {
                            &mut work.parallel
                        } else {
                            &mut work.serial
                        } += weight;
                        work.has_doubles |= ty.bytes() == 8;
                    }
                    _ if op.is_call() || op.access().is_some() => work.serial += weight,
                    Op::Float(..) | Op::FloatCompare(_) | Op::Select => {
                        work.parallel += weight;
                        work.size += 1;
                        work.has_doubles |= kernel.ty(inst) == Type::F64;
                    }
                    _ => {}
                }
            }
        }
        work
    }

    fn width(&self, target: &Target) -> u32 {
        if let Some(width) = target.region_width {
            return width;
        }
        let per_register = target.vector_bytes / if self.has_doubles { 8 } else { 4 };
        let registers = if self.size > 60 || self.serial > 0 { 2 } else { 4 };
        (per_register * registers).min(WARP_SIZE)
    }
}
