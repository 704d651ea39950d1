//! Decides whether a loop can become a region, and gathers what that takes.

use oxacc_ir::analysis::EdgeId;
use oxacc_ir::{Block, EntitySet, Function, Value, WARP_SIZE};
use oxacc_passes::analysis::Linear;

use super::reduction::Reduction;
use crate::lower::induction::{Evolution, LoopView, Test};
use crate::lower::ops;
use crate::lower::strides::{Stride, Strides};

/// A loop that qualifies.
pub struct Plan<'a> {
    pub view: LoopView<'a>,
    /// Its blocks, then the doomed ones that they lead to.
    pub blocks: Vec<Block>,
    /// The only way out, at the end of a trip.
    pub exit: EdgeId,
    pub test: Test,
    pub variables: Vec<Variable>,
    pub reductions: Vec<Reduction>,
    /// What a trip needs, apart from the test.
    pub used: EntitySet<Value>,
}

/// A value that tells elements apart: an induction variable, or a varying invariant.
pub struct Variable {
    pub value: Value,
    pub evolution: Evolution,
    /// From lane to lane, if it is a constant.
    pub stride: Option<i64>,
}

impl<'a> Plan<'a> {
    pub fn new(kernel: &mut Function, view: LoopView<'a>, strides: &Strides, once: &EntitySet<Value>) -> Option<Self> {
        let schedule = &view.divergence.schedule;
        let mut exits = schedule.loops.exits(kernel, view.id);
        let fatal: Vec<_> = exits.extract_if(.., |exit| schedule.doomed.contains(kernel.edge(*exit).target)).collect();
        let [exit] = exits[..] else { return None };
        let latch = view.back_edge.from;
        let ends_trip = kernel.successors(exit.from).any(|next| next == latch)
            && schedule.cfg.incoming(latch).len() == 1
            && kernel.insts(latch).all(|(_, op, _)| op.is_pure());
        let test = view.test(kernel, exit).filter(|_| ends_trip)?;

        let mut blocks = schedule.loops[view.id].blocks.clone();
        blocks.retain(|&block| block != latch);
        let (mut seen, mut work): (EntitySet<_>, Vec<_>) = (EntitySet::new(), Vec::new());
        work.extend(fatal.iter().map(|&edge| kernel.edge(edge).target));
        while let Some(block) = work.pop() {
            if seen.insert(block) {
                blocks.push(block);
                work.extend(kernel.successors(block));
            }
        }
        let mut plan = Self { view, blocks, exit, test, variables: vec![], reductions: vec![], used: EntitySet::new() };
        let mut insts = plan.blocks.iter().flat_map(|&block| kernel.insts(block));
        if insts.any(|(inst, op, _)| op.is_collective() || op == ops::YIELD || once.contains(inst)) {
            return None;
        }

        drop(insts);

        let params = kernel.blocks[plan.view.header].params.clone();
        plan.reductions = params.iter().filter_map(|&param| Reduction::of(kernel, &plan.view, exit, param)).collect();
        let is_result = |&arg: &Value| plan.reductions.iter().any(|reduction| reduction.next == arg);
        if kernel.edge(exit).args.iter().any(|arg| plan.view.inside.contains(*arg) && !is_result(arg)) {
            return None;
        }
        for value in plan.mark_used(kernel) {
            let evolution = plan.view.evolve(kernel, value)?;
            let stride = match strides.of(evolution.start) {
                Stride::Constant(stride) => Some(stride),
                Stride::Dynamic => None,
                Stride::Pending | Stride::Irregular => return None,
            };
            plan.variables.push(Variable { value, evolution, stride });
        }
        plan.shares_trips(kernel, strides).then_some(plan)
    }

    /// Whether the body is too large for more copies of it to pay.
    pub fn is_large(&self, kernel: &Function) -> bool {
        self.blocks.iter().map(|&block| kernel.blocks[block].insts.len()).sum::<usize>() > 300
    }

    /// Fills in [`Self::used`], and returns those of them that come from outside a trip and differ between elements.
    fn mark_used(&mut self, kernel: &Function) -> Vec<Value> {
        let (divergence, mut work) = (self.view.divergence, Vec::new());
        let mut own = EntitySet::new();
        for &block in &self.blocks {
            let data = &kernel.blocks[block];
            own.extend(data.insts.iter().chain(data.params.iter().filter(|_| block != self.view.header)).copied());
            work.extend(kernel.insts(block).filter(|(_, op, _)| !op.is_removable()).map(|(inst, ..)| inst));
            if block != self.exit.from {
                work.extend(data.terminator.uses());
            }
        }
        work.extend(self.reductions.iter().map(|reduction| reduction.next));
        let mut variables = Vec::new();
        while let Some(value) = work.pop() {
            if !self.used.insert(value) || self.reductions.iter().any(|reduction| reduction.param == value) {
                continue;
            }
            if own.contains(value) {
                work.extend(kernel.operands(value));
            } else if self.view.inside.contains(value) || divergence.varies(value) {
                variables.push(value);
            }
        }
        variables
    }

    /// Whether the lanes interleave, as opposed to each running a loop of its own.
    fn shares_trips(&self, kernel: &Function, strides: &Strides) -> bool {
        let constant = |value| Linear::of(kernel, value, &|_| false).as_constant();
        let is_contiguous = self.variables.iter().any(|variable| {
            let across = variable.stride.filter(|&stride| stride != 0).map(|it| it.wrapping_mul(WARP_SIZE.into()));
            across.is_some() && across == constant(variable.evolution.step)
        });
        let leaps = match (strides.of(self.test.tested), constant(self.test.evolution.step)) {
            (Stride::Constant(0) | Stride::Irregular, _) => false,
            (Stride::Constant(stride), Some(step)) => {
                step.unsigned_abs() / u64::from(WARP_SIZE) >= stride.unsigned_abs()
            }
            (_, step) => step.is_none(),
        };
        let is_divergent = self.view.divergence.blocks[self.exit.from].splits;
        let tested_varies = self.view.divergence.varies(self.test.tested);
        if is_divergent && tested_varies { leaps } else { is_contiguous }
    }
}
