//! Finds a missing `reduction` where it causes no race in memory.
//!
//! GCC gives each thread its own copy of a scalar that is in no clause. The lanes then add up their own parts, and
//! nothing combines them. That shows only in the code: a total that differs between lanes is dropped, or lane 0 stores
//! its own. If the optimiser has dropped the total, a kernel may be left that does nothing.

use oxacc_ir::analysis::{Cfg, Dominators, Loops};
use oxacc_ir::{
    Axis, Block, Combine, EntitySet, FloatOp, Function, IntCondition, Op, SecondaryMap, ShuffleMode, Special,
    Terminator, Value,
};

/// What is wrong with a kernel's code.
pub enum Loss {
    /// The total to which this instruction adds is never combined.
    Total(Value),
    /// The kernel has no effect.
    Everything,
}

/// Looks at one of GCC's OpenACC kernels.
pub fn find(kernel: &Function) -> Vec<Loss> {
    let flow = Flow::new(kernel);
    let effects = flow.cfg.insts(kernel).filter(|(_, op, _)| !op.is_removable() && !op.is_collective());
    let effects: Vec<_> = effects.map(|(inst, ..)| inst).collect();
    let terminators = || flow.cfg.order().iter().map(|&block| &kernel.blocks[block].terminator);
    if effects.is_empty() && !terminators().any(|end| matches!(end, Terminator::Trap(_))) {
        return vec![Loss::Everything];
    }
    let needed = flow.sources(effects.iter().copied().chain(terminators().filter_map(Terminator::operand)), |_| true);

    let (dominators, homes) = (Dominators::new(&flow.cfg), flow.cfg.homes(kernel));
    let entries: Vec<_> = flow.cfg.order().iter().filter_map(|&block| flow.lane_zero_successor(block)).collect();
    let is_in_lane_zero = |block: Block| entries.iter().any(|&entry| dominators.dominates(entry, block));
    let stored = effects.iter().filter(|&&inst| {
        kernel.op(inst).is_some_and(|op| op.access().is_some()) && is_in_lane_zero(homes[inst].unwrap())
    });
    let is_ladder = |value| matches!(kernel.op(value), Some(Op::Shuffle(ShuffleMode::Down | ShuffleMode::Butterfly)));
    let ladders = flow.cfg.insts(kernel).map(|(inst, ..)| inst).filter(|&inst| is_ladder(inst));
    let combined = flow.sources(ladders, |value| !is_load(kernel, value));
    let kept_by_lane_zero =
        flow.sources(stored.flat_map(|&store| &kernel.operands(store)[1..]).copied(), |value| !is_load(kernel, value));

    let loops = Loops::new(&flow.cfg, &dominators);
    let mut losses = Vec::new();
    for id in loops.inner_first().filter(|&id| !is_in_lane_zero(loops[id].header)) {
        let is_inside = |value: Value| homes[value].expand().is_some_and(|home| loops.contains(id, home));
        for &total in &kernel.blocks[loops[id].header].params {
            let is_lost = !needed.contains(total) || kept_by_lane_zero.contains(total) && !combined.contains(total);
            let carried = flow.sources(flow.inputs(total).into_iter().filter(|&value| is_inside(value)), |value| {
                value != total && is_inside(value)
            });
            let adds_own_part = |&inst: &Value| {
                let Some((op, operands)) = kernel.inst(inst).filter(|_| is_inside(inst)) else { return false };
                let is_own_part = |&part: &Value| part != total && is_inside(part) && flow.differs_between_lanes(part);
                (Combine::of(op).is_some() || matches!(op, Op::Float(FloatOp::Fma | FloatOp::Sub, _)))
                    && operands.contains(&total)
                    && operands.iter().any(is_own_part)
            };
            losses.extend(is_lost.then(|| carried.iter().find(adds_own_part)).flatten().map(Loss::Total));
        }
    }
    losses
}

fn is_load(kernel: &Function, value: Value) -> bool {
    matches!(kernel.op(value), Some(Op::Load(_)))
}

/// What each value is made from.
struct Flow<'a> {
    kernel: &'a Function,
    cfg: Cfg,
    arguments: SecondaryMap<Value, Vec<Value>>,
}

impl<'a> Flow<'a> {
    fn new(kernel: &'a Function) -> Self {
        let (cfg, mut arguments) = (Cfg::new(kernel), SecondaryMap::<Value, Vec<Value>>::new());
        for edge in cfg.order().iter().flat_map(|&block| kernel.blocks[block].terminator.edges()) {
            kernel.blocks[edge.target]
                .params
                .iter()
                .zip(&edge.args)
                .for_each(|(&param, &arg)| arguments[param].push(arg));
        }
        Self { kernel, cfg, arguments }
    }

    fn inputs(&self, value: Value) -> Vec<Value> {
        [self.kernel.operands(value), &self.arguments[value]].concat()
    }

    /// The values and all that they are made from, looking only into those that pass a test.
    fn sources(&self, values: impl IntoIterator<Item = Value>, look_into: impl Fn(Value) -> bool) -> EntitySet<Value> {
        let (mut found, mut work) = (EntitySet::new(), Vec::from_iter(values));
        while let Some(value) = work.pop() {
            if found.insert(value) && look_into(value) {
                work.extend(self.inputs(value));
            }
        }
        found
    }

    fn is_lane(&self, value: Value) -> bool {
        self.kernel.op(value) == Some(Op::Special(Special::Thread(Axis::X)))
    }

    fn differs_between_lanes(&self, value: Value) -> bool {
        self.sources([value], |value| !matches!(self.kernel.op(value), Some(Op::Shuffle(_))))
            .iter()
            .any(|source| self.is_lane(source))
    }

    /// Where lane 0 goes alone, if the block ends in GCC's test for it.
    fn lane_zero_successor(&self, block: Block) -> Option<Block> {
        let Terminator::Branch { condition, edges, .. } = &self.kernel.blocks[block].terminator else { return None };
        let (Op::IntCompare(IntCondition::Ne), &[lane, zero]) = self.kernel.inst(*condition)? else { return None };
        let is_test = self.is_lane(lane) && self.kernel.as_const(zero) == Some(0);
        Some(edges[1].target).filter(|&target| is_test && self.cfg.incoming(target).len() == 1)
    }
}
