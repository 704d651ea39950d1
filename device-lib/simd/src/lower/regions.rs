//! The regions that [`super::foreach`] makes: which blocks are in them, and how many lanes each gets.

use std::collections::{BTreeMap, BTreeSet};

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Block, Builder, EntitySet, Function, IntOp, Op, SecondaryMap, Type, Value, WARP_SIZE};
use oxacc_passes::analysis::Divergence;
use oxacc_passes::copy::split_block;
use oxacc_passes::slots::accessed_type;

use rustc_hash::FxHashMap;

use super::{accesses, ops};
use crate::Target;

/// Which elements of a run a region takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sweep {
    /// As many as fill its vectors, each of several registers.
    Wide,
    /// As many more as fill single registers.
    Narrow,
    /// The rest, under a mask.
    Remainder,
    /// All, under a mask.
    All,
}

impl Sweep {
    /// That of the region which an instruction enters.
    pub fn of(kernel: &Function, region: Value) -> Self {
        let code = kernel.as_const(kernel.operands(region)[1]);
        [Self::Wide, Self::Narrow, Self::Remainder, Self::All]
            .into_iter()
            .find(|&it| code == Some(it as u64))
            .expect("a sweep")
    }

    /// Whether all its lanes are always on.
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Wide | Self::Narrow)
    }

    /// Stands for the width of a new region.
    pub fn width(builder: &mut Builder<'_>) -> Value {
        let name = builder.constant(Type::I32, builder.function.values.len() as u64);
        builder.inst(ops::REGION_WIDTH, Type::I32, &[name])
    }
}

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

    /// What each region does.
    pub fn work(&self, kernel: &Function, divergence: &Divergence) -> BTreeMap<Value, Work> {
        let mut work = BTreeMap::<Value, Work>::new();
        for &block in &divergence.schedule.order {
            if let Some(work) = self.of(block).map(|region| work.entry(region).or_default())
                && !divergence.schedule.doomed.contains(block)
            {
                work.add_block(kernel, divergence, block);
            }
        }
        work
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
    let (mut replacements, mut previous) = (FxHashMap::default(), WARP_SIZE);
    for (lane, work) in regions.work(kernel, &divergence) {
        let (width, sweep) = (kernel.operands(lane)[0], Sweep::of(kernel, lane));
        // A narrower sweep goes on where the last one stopped, so its width must divide that one's.
        let chosen = work.width(target, sweep).min(if sweep == Sweep::Narrow { previous } else { WARP_SIZE });
        previous = chosen;
        replacements.insert(width, kernel.constant(Type::I32, chosen.into()));
        replacements.extend((chosen == 1).then(|| (lane, kernel.constant(Type::I32, 0))));
    }
    for &block in &divergence.schedule.order {
        kernel.map_uses(block, |value| replacements.get(&value).copied().unwrap_or(value));
    }
}

/// What a region does with varying values, weighted by how deep in loops it does it.
#[derive(Debug, Default)]
pub struct Work {
    /// Instructions that vectors speed up.
    parallel: u64,
    /// Accesses and calls that go lane by lane.
    serial: u64,
    /// Those of them that are atomic operations or calls.
    atomics: u64,
    /// The number of instructions that vectors speed up.
    size: usize,
    /// The most varying floats that any block has alive at once.
    pressure: usize,
    /// Lanes leave some loop at different times.
    diverges: bool,
    /// Some of its data is 64 bits wide.
    pub has_doubles: bool,
}

fn weight(depth: usize) -> u64 {
    4u64.pow(depth.min(16) as u32)
}

impl Work {
    /// Whether nothing in it goes lane by lane.
    pub fn is_contiguous(&self) -> bool {
        self.serial == 0
    }

    /// Whether it is mostly scattered accesses, and more than one of them at the given depth of loops.
    pub fn is_scattered(&self, depth: usize) -> bool {
        self.serial >= 2 * weight(depth) && self.parallel <= 2 * self.serial
    }

    /// Counts a block in.
    pub fn add_block(&mut self, kernel: &Function, divergence: &Divergence, block: Block) {
        let loops = &divergence.schedule.loops;
        let weight = weight(loops.around(block).count());
        let leaves = |id| kernel.successors(block).any(|next| !loops.contains(id, next));
        self.diverges |= divergence.blocks[block].splits && loops.innermost(block).is_some_and(leaves);
        let is_vector = |value: &Value| kernel.ty(*value).is_float() && divergence.varies(*value);
        let mut alive: BTreeSet<Value> = kernel.blocks[block].terminator.uses().filter(is_vector).collect();
        for (inst, _, operands) in kernel.insts(block).rev() {
            alive.remove(&inst);
            alive.extend(operands.iter().copied().filter(is_vector));
            self.pressure = self.pressure.max(alive.len());
        }
        for (inst, op, operands) in kernel.insts(block).filter(|&(inst, ..)| divergence.varies(inst)) {
            let is_parallel = match op {
                Op::Load(_) | Op::Store(_) => {
                    let size = accessed_type(kernel, inst).bytes();
                    let stride = accesses::progression(op, operands).map(|[_, stride, _]| kernel.as_signed(stride));
                    let is_near = |stride: i64| stride.unsigned_abs() <= 2 * u64::from(size);
                    self.has_doubles |= size == 8;
                    !divergence.varies(operands[0]) || stride.is_some_and(|stride| stride.is_none_or(is_near))
                }
                _ if op.is_call() || op.access().is_some() => {
                    self.atomics += weight;
                    false
                }
                Op::Float(..) | Op::FloatCompare(_) | Op::Select => true,
                Op::Int(op) if !matches!(op, IntOp::Add | IntOp::Sub | IntOp::Mul | IntOp::Shl) => true,
                _ => continue,
            };
            *if is_parallel { &mut self.parallel } else { &mut self.serial } += weight;
            self.size += usize::from(is_parallel);
            self.has_doubles |= kernel.ty(inst) == Type::F64;
        }
    }

    fn width(&self, target: &Target, sweep: Sweep) -> u32 {
        let per_register = target.vector_bytes / if self.has_doubles { 8 } else { 4 };
        let registers = if target.has_mask_registers { 32 } else { 16 };
        let width = match self {
            _ if let Some(width) = target.region_width => width,
            // Taking vectors apart would cost more than they save.
            _ if self.atomics > 0 && self.parallel < 8 * self.serial => 1,
            Self { serial: 1.., .. } if sweep == Sweep::Remainder && !target.has_mask_registers && self.size < 16 => 1,
            _ if matches!(sweep, Sweep::Narrow | Sweep::Remainder) => per_register,
            _ if 4 * self.pressure > registers => 2 * per_register,
            Self { serial: 1.., .. } | Self { diverges: true, .. } => 2 * per_register,
            _ => 4 * per_register,
        };
        width.min(WARP_SIZE)
    }
}
