//! Control flow. Blocks run in the order of the schedule, each with the lanes that wait for it.

use oxacc_ir::{Block, Edge, IntOp, Op, Special, Terminator, Type, WARP_SIZE};

use super::mask::Mask;
use super::text::{Label, Odds, Operand, Ty, Variable};
use super::{Emitter, Holds};
use crate::lower::ops;
use crate::run::Failure;

/// A block of up to this many cheap instructions costs less than testing whether any lane wants it.
const MOST_UNTESTED: usize = 6;

impl Emitter<'_> {
    /// Writes the body, and returns the parameters.
    pub(super) fn emit_blocks(&mut self) -> Vec<Operand> {
        let function = self.function;
        let mut parameters = vec![Self::context()];
        for &param in function.params() {
            parameters.push(Operand { ty: Ty::scalar(function.ty(param)), name: format!("%{param}") });
            self.define(param, parameters[parameters.len() - 1].clone());
        }
        self.text.suffix = self.sites.attachment(Default::default());
        if self.mask.ty.lanes > 1 && !self.shape.volume().is_multiple_of(WARP_SIZE.into()) {
            let warp = self.special(Special::Warp);
            let before = self.text.binary("mul", &warp, &Operand::i32(WARP_SIZE));
            let left = self.text.binary("sub", &Operand::i32(self.shape.volume() as u32), &before);
            let exists = self.text.compare("slt", &self.mask.lane_numbers(), &left);
            self.mask = self.mask.narrowed(&mut self.text, &exists);
        }
        for &block in &self.divergence.schedule.order {
            self.block = block;
            if block != function.entry {
                self.enter(block);
            }
            self.masks[block] = Some(self.mask.clone());
            function.insts(block).for_each(|(inst, op, operands)| self.emit_inst(inst, op, operands));
            self.terminate(&function.blocks[block].terminator);
        }
        parameters
    }

    fn label(&mut self, block: Block) -> Label {
        *self.labels[block].get_or_insert_with(|| self.text.label())
    }

    fn mask_type(&self, block: Block) -> Ty {
        let outside = self.masks[self.function.entry].as_ref().expect("the entry comes first").ty;
        self.regions.of(block).map_or(outside, |region| self.region_masks[&region])
    }

    fn waiting_variable(&mut self, block: Block) -> Variable {
        self.variable(Holds::Waiting(block), self.mask_type(block))
    }

    fn param_variable(&mut self, block: Block, param: oxacc_ir::Value) -> Variable {
        let lanes = if self.divergence.varies(param) { self.mask_type(block).lanes } else { 1 };
        let ty = Ty::vector(self.function.ty(param), lanes);
        self.variables.entry(Holds::Param(param)).or_insert_with(|| self.text.variable(ty)).clone()
    }

    fn enter(&mut self, block: Block) {
        let (label, schedule) = (self.label(block), &self.divergence.schedule);
        self.text.start(label);
        let ancestor = schedule.ancestors[block].expect("only the entry has no ancestor");
        let inherited = self.masks[ancestor].clone().expect("an ancestor comes first");
        self.mask = match (self.regions.of(ancestor), self.function.insts(block).next()) {
            (_, Some((region, ops::ENTER_REGION, _))) => {
                self.outer_masks.insert(region, inherited);
                Mask::all(self.mask_type(block))
            }
            (Some(region), Some((_, ops::LEAVE_REGION, _))) => self.outer_masks[&region].clone(),
            _ if self.divergence.blocks[block].inherits_lanes => inherited,
            _ => self.gather_lanes(block),
        };
        for &param in &self.function.blocks[block].params {
            let variable = self.param_variable(block, param);
            let value = self.text.read(&variable);
            self.text.write(&variable, &Operand::undefined(variable.ty));
            self.define(param, value);
        }
    }

    /// Takes the lanes that wait at a block, and skips it if there are none.
    fn gather_lanes(&mut self, block: Block) -> Mask {
        let variable = self.waiting_variable(block);
        let mask = Mask::of(self.text.read(&variable));
        self.text.write(&variable, &Operand::constant(variable.ty, 0));
        let is_header = self.divergence.schedule.loops.headed_by(block).is_some();
        if let Some(next) = self.divergence.next(block, []).filter(|_| !is_header && !self.is_cheap(block)) {
            let (any, body, next) = (mask.any(&mut self.text), self.text.label(), self.label(next));
            self.text.branch(&any, Odds::Unknown, body, next);
            self.text.start(body);
        }
        mask
    }

    /// Whether a block may as well run with no lane on.
    fn is_cheap(&self, block: Block) -> bool {
        let schedule = &self.divergence.schedule;
        let Terminator::Jump(edge) = &self.function.blocks[block].terminator else { return false };
        let is_quick = |op: Op| match op {
            Op::Int(op) => !matches!(op, IntOp::DivS | IntOp::DivU | IntOp::RemS | IntOp::RemU),
            Op::Float(op, mode) => arithmetic_is_quick(op) && mode.rounding() == oxacc_ir::Rounding::Nearest,
            _ => op.is_pure(),
        };
        schedule.dominators.children(block).is_empty()
            && schedule.positions[edge.target] > schedule.positions[block]
            && !schedule.doomed.contains(block)
            && self.function.blocks[block].insts.len() <= MOST_UNTESTED
            && self.function.insts(block).all(|(_, op, _)| is_quick(op))
    }

    fn terminate(&mut self, terminator: &Terminator) {
        let (block, mask) = (self.block, self.mask.clone());
        match terminator {
            Terminator::Jump(edge) => self.go(edge, &mask),
            Terminator::Branch { condition, edges, .. } => {
                let condition = self.value(*condition);
                if self.divergence.blocks[block].splits {
                    return self.split(&condition, edges);
                }
                let fatal = edges.iter().position(|edge| self.divergence.schedule.is_fatal(block, edge.target));
                // One lane is enough to end the kernel; otherwise the lanes agree.
                let [deciding, other] = if fatal == Some(1) { [&edges[1], &edges[0]] } else { edges.each_ref() };
                let condition = if fatal == Some(1) { self.text.not(&condition) } else { condition };
                let taking =
                    if condition.is_scalar() { mask.clone() } else { mask.narrowed(&mut self.text, &condition) };
                let decision = if condition.is_scalar() { condition } else { taking.any(&mut self.text) };
                let [taken, not_taken] = [(); 2].map(|()| self.text.label());
                self.text.branch(
                    &decision,
                    if fatal.is_some() { Odds::Rarely } else { Odds::Unknown },
                    taken,
                    not_taken,
                );
                self.text.start(taken);
                self.go(deciding, if fatal.is_some() { &taking } else { &mask });
                self.text.start(not_taken);
                self.go(other, &mask);
            }
            Terminator::Return(_) if self.function.returns == Type::Void => self.text.effect(format_args!("ret void")),
            Terminator::Return(value) => {
                let zero = Operand::constant(Ty::scalar(self.function.returns), 0);
                let value = value.map_or(zero, |value| self.value(value));
                self.text.effect(format_args!("ret {value}"));
            }
            Terminator::Exit | Terminator::Trap(_) | Terminator::Unreachable => {
                match *terminator {
                    Terminator::Exit => drop(self.service("oxacc_exit", Type::Void, &[])),
                    Terminator::Trap(location) => self.fail(Failure::Trap, None, location),
                    _ => self.fail(Failure::Trap, None, Default::default()),
                }
                self.text.effect(format_args!("unreachable"));
            }
        }
    }

    /// Sends all the block's lanes one way.
    fn go(&mut self, edge: &Edge, mask: &Mask) {
        self.pass(edge, mask, false);
        let is_fatal = self.divergence.schedule.is_fatal(self.block, edge.target);
        let next = self.divergence.next(self.block, [edge.target]).filter(|_| !is_fatal).unwrap_or(edge.target);
        let label = self.label(next);
        let suffix = self.text.suffix.clone();
        if self.closes_vector_loop(next) {
            self.text.suffix += &self.sites.vector_loop();
        }
        self.text.jump(label);
        self.text.suffix = suffix;
    }

    fn closes_vector_loop(&self, next: Block) -> bool {
        let loops = &self.divergence.schedule.loops;
        let mut blocks = loops
            .headed_by(next)
            .filter(|&id| loops.contains(id, self.block))
            .into_iter()
            .flat_map(|id| &loops[id].blocks);
        blocks.any(|&block| self.function.insts(block).any(|(inst, ..)| self.divergence.varies(inst)))
    }

    fn split(&mut self, condition: &Operand, [if_true, if_false]: &[Edge; 2]) {
        let taking = self.mask.narrowed(&mut self.text, condition);
        let others = self.mask.without(&mut self.text, &taking);
        self.pass(if_true, &taking, false);
        self.pass(if_false, &others, if_true.target == if_false.target);
        let next = self.divergence.next(self.block, [if_true.target, if_false.target]).expect("there are targets");
        let label = self.label(next);
        self.text.jump(label);
    }

    /// Leaves lanes waiting at an edge's target, with its arguments.
    fn pass(&mut self, edge: &Edge, mask: &Mask, is_second: bool) {
        let target = edge.target;
        let others_wait = is_second || self.divergence.waiting(self.block).any(|waiting| waiting == target);
        if !self.divergence.blocks[target].inherits_lanes {
            let variable = self.waiting_variable(target);
            let mut lanes = mask.value();
            if others_wait {
                let waiting = self.text.read(&variable);
                lanes = self.text.binary("or", &waiting, &lanes);
            }
            self.text.write(&variable, &lanes);
        }
        for (&param, &arg) in self.function.blocks[target].params.iter().zip(&edge.args) {
            if self.function.is_undefined(arg) {
                continue;
            }
            let variable = self.param_variable(target, param);
            let mut value = if variable.ty.lanes == 1 { self.uniform(arg) } else { self.value(arg) };
            if others_wait {
                let (theirs, on) = (self.text.read(&variable), mask.predicates(&mut self.text));
                value = self.text.select(&on, &value, &theirs);
            }
            self.text.write(&variable, &value);
        }
    }
}

fn arithmetic_is_quick(op: oxacc_ir::FloatOp) -> bool {
    use oxacc_ir::FloatOp::*;
    matches!(op, Add | Sub | Mul | Fma | Min | Max | CopySign | Neg | Abs | Round)
}
