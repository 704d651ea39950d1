//! Recognises a value that a loop only accumulates into, and that is then only reduced across the warp.
//!
//! No one can tell which lane added what to such a value, except by the rounding of a float sum.

use oxacc_ir::analysis::EdgeId;
use oxacc_ir::{Block, Combine, EntitySet, FloatCondition, FloatOp, Function, IntCondition, IntOp, Op, Terminator};
use oxacc_ir::{Rounding, Type, Value};
use oxacc_passes::params;

use crate::lower::induction::LoopView;

pub struct Reduction {
    /// The header's parameter.
    pub param: Value,
    /// Its value at the end of a trip.
    pub next: Value,
    pub combine: Combine,
    /// The reduction across the warp, and its block.
    pub total: (Value, Block),
}

impl Reduction {
    pub fn of(kernel: &Function, view: &LoopView<'_>, exit: EdgeId, param: Value) -> Option<Self> {
        let next = view.argument(kernel, view.back_edge, param)?;
        let (combine, total) = follow(kernel, view, exit, next)?;
        let start = view.argument(kernel, view.entry, param)?;
        // A lane that starts with NaN keeps it or drops it, depending on how the loop compares.
        let is_safe = !matches!(combine, Combine::Float(FloatOp::Min | FloatOp::Max)) || is_number(kernel, start);
        let reduction = Self { param, next, combine, total };
        (is_safe && reduction.only_accumulates(kernel, view, exit)).then_some(reduction)
    }

    /// The value that changes nothing. A loop that compares would never get away from NaN, so that is not used.
    pub fn identity(&self, kernel: &mut Function) -> Value {
        let ty = kernel.ty(self.param);
        let bits = match self.combine {
            Combine::Float(FloatOp::Min) => ty.float_bits(f64::INFINITY),
            Combine::Float(FloatOp::Max) => ty.float_bits(f64::NEG_INFINITY),
            other => other.identity(ty),
        };
        kernel.constant(ty, bits)
    }

    fn only_accumulates(&self, kernel: &Function, view: &LoopView<'_>, exit: EdgeId) -> bool {
        let schedule = &view.divergence.schedule;
        let blocks = &schedule.loops[view.id].blocks;
        let mut dependent = EntitySet::new();
        dependent.insert(self.param);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in blocks {
                for (inst, _, operands) in kernel.insts(block) {
                    changed |= operands.iter().any(|&operand| dependent.contains(operand)) && dependent.insert(inst);
                }
                for edge in kernel.blocks[block].terminator.edges() {
                    for (&param, &arg) in kernel.blocks[edge.target].params.iter().zip(&edge.args) {
                        changed |= dependent.contains(arg) && dependent.insert(param);
                    }
                }
            }
        }

        let carries = |value| dependent.contains(value);
        let is_sound = |&block: &Block| {
            let data = &kernel.blocks[block];
            let param_is_sound = |(position, &param): (usize, &Value)| match block == view.header {
                true => param == self.param || !carries(param),
                false => !carries(param) || params::incoming(kernel, &schedule.cfg, block, position).all(carries),
            };
            let escapes = data.terminator.edges().iter().enumerate().any(|(index, edge)| {
                let allowed = (EdgeId { from: block, index } == exit).then_some(self.next);
                !schedule.loops.contains(view.id, edge.target)
                    && edge.args.iter().any(|&arg| carries(arg) && Some(arg) != allowed)
            });
            data.params.iter().enumerate().all(param_is_sound)
                && data.insts.iter().all(|&inst| !carries(inst) || self.accumulates(kernel, inst, &carries))
                && !data.terminator.operand().is_some_and(carries)
                && !escapes
        };
        carries(self.next) && blocks.iter().all(is_sound)
    }

    /// Whether an instruction that depends on the running value keeps it a running value.
    fn accumulates(&self, kernel: &Function, inst: Value, carries: &impl Fn(Value) -> bool) -> bool {
        let (op, operands) = kernel.inst(inst).expect("an instruction");
        let is_sum = matches!(self.combine, Combine::Int(IntOp::Add) | Combine::Float(FloatOp::Add));
        let is_plain = |mode: oxacc_ir::FloatMode| !mode.flush && mode.rounding() == Rounding::Nearest;
        let is_running = |value| carries(value) && kernel.ty(value) != Type::Bool;
        match (op, operands) {
            // It is checked at the selections that use it, since nothing else may.
            (Op::IntCompare(_) | Op::FloatCompare(_), _) => true,
            (Op::Select, &[condition, a, b]) if carries(condition) => {
                is_running(a) != is_running(b) && picked(kernel, condition, a, b) == Some(self.combine)
            }
            (Op::Select, &[_, a, b]) => is_running(a) && is_running(b),
            (Op::Int(IntOp::Sub), &[_, b]) => is_sum && !carries(b),
            (Op::Float(FloatOp::Sub, mode), &[_, b]) => is_sum && is_plain(mode) && !carries(b),
            (Op::Float(FloatOp::Fma, mode), &[a, b, _]) => is_sum && is_plain(mode) && !carries(a) && !carries(b),
            (_, &[a, b]) => Combine::of(op) == Some(self.combine) && carries(a) != carries(b) && is_running(inst),
            _ => false,
        }
    }
}

/// Whether a float cannot be NaN.
fn is_number(kernel: &Function, value: Value) -> bool {
    use FloatCondition::{Ge, Gt, Le, Lt, Ordered};
    let ty = kernel.ty(value);
    match kernel.inst(value) {
        Some((Op::Float(FloatOp::Min | FloatOp::Max, _), operands)) => operands.iter().any(|&it| is_number(kernel, it)),
        Some((Op::Select, &[condition, a, b])) => {
            let compared = kernel.inst(condition).filter(|(op, _)| matches!(op, Op::FloatCompare(Lt | Le | Gt | Ge)));
            compared.is_some_and(|(_, operands)| operands.contains(&a)) && is_number(kernel, b)
        }
        _ => kernel.as_const(value).is_some_and(|bits| oxacc_ir::eval::float_compare(Ordered, ty, bits, bits)),
    }
}

/// What `condition ? a : b` is, if it picks the lesser or the greater of the two.
fn picked(kernel: &Function, condition: Value, a: Value, b: Value) -> Option<Combine> {
    use {FloatCondition as F, IntCondition as I};
    let (op, &[x, y]) = kernel.inst(condition)? else { return None };
    let (if_less, if_greater, is_less) = match op {
        Op::FloatCompare(compare @ (F::Lt | F::Le | F::LtU | F::LeU | F::Gt | F::Ge | F::GtU | F::GeU)) => {
            let is_less = matches!(compare, F::Lt | F::Le | F::LtU | F::LeU);
            (Combine::Float(FloatOp::Min), Combine::Float(FloatOp::Max), is_less)
        }
        Op::IntCompare(compare) if compare.is_signed() => {
            (Combine::Int(IntOp::MinS), Combine::Int(IntOp::MaxS), matches!(compare, I::LtS | I::LeS))
        }
        Op::IntCompare(compare @ (I::LtU | I::LeU | I::GtU | I::GeU)) => {
            (Combine::Int(IntOp::MinU), Combine::Int(IntOp::MaxU), matches!(compare, I::LtU | I::LeU))
        }
        _ => return None,
    };
    let same_order = (x, y) == (a, b);
    (same_order || (x, y) == (b, a)).then_some(if same_order == is_less { if_less } else { if_greater })
}

/// Follows the value out of the loop, along jumps alone, to the reduction that is its only use.
fn follow(kernel: &Function, view: &LoopView<'_>, exit: EdgeId, mut value: Value) -> Option<(Combine, (Value, Block))> {
    let schedule = &view.divergence.schedule;
    let uses = schedule.cfg.use_counts(kernel);
    let mut edge = kernel.edge(exit);
    loop {
        let block = edge.target;
        let mut positions =
            edge.args.iter().enumerate().filter(|&(_, &arg)| arg == value).map(|(position, _)| position);
        match (positions.next(), positions.next()) {
            (Some(position), None) => value = kernel.blocks[block].params[position],
            (None, _) if !view.inside.contains(value) => {}
            _ => return None,
        }
        if uses[value] != 1 || schedule.loops.headed_by(block).is_some() {
            return None;
        }
        if let Some((inst, op, _)) = kernel.insts(block).find(|(_, _, operands)| operands.contains(&value)) {
            let Op::WarpReduce(combine) = op else { return None };
            return view.divergence.blocks[block].converged.then_some((combine, (inst, block)));
        }
        let Terminator::Jump(onward) = &kernel.blocks[block].terminator else { return None };
        edge = onward;
    }
}
