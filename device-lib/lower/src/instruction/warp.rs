//! Instructions that involve the other threads of a warp or block.

use oxacc_ir::{BarrierKind, IntCondition, IntOp, Op, ShuffleMode, Special, Type, Value, VoteMode, WARP_SIZE};
use oxacc_ptx::ast::Operand;
use oxacc_ptx::ast::Type::{B32, B64, Pred, U32};

use super::decode::{Inst, WORDS};
use super::memory::combining_op;
use crate::function::Lowering;
use crate::problem::Result;
use crate::spelling::{SHUFFLES, VOTES};

impl<'a> Lowering<'_, 'a> {
    /// The first `N` operands, and the lanes that take part: the last operand with `.sync`, or else the active ones.
    fn with_members<const N: usize>(&mut self, inst: &mut Inst<'a>) -> Result<([&'a Operand; N], Value)> {
        if !inst.flag("sync") {
            return Ok((inst.operands()?, self.b.inst(Op::ActiveMask, Type::I32, &[])));
        }
        match inst.operands.split_first_chunk() {
            Some((operands, [members])) => Ok((operands.each_ref(), self.read(members, B32)?)),
            _ => inst.wrong_count(N + 1),
        }
    }

    pub(super) fn shfl(&mut self, inst: &mut Inst<'a>) -> Result {
        let mode = inst.required(SHUFFLES)?;
        let (ty, ([d, a, b, c], members)) = (inst.ty(&[&[B32]])?, self.with_members(inst)?);
        let [a, b, c] = self.read_all([a, b, c], ty)?;
        let value = self.b.inst(Op::Shuffle(mode), Type::I32, &[a, b, c, members]);
        let Operand::Pair(pair) = d else { return self.write(d, value) };
        let in_range = self.source_in_range(mode, b, c);
        self.write(&pair[0], value)?;
        self.write(&pair[1], in_range)
    }

    /// The predicate that `shfl` gives, as the manual computes it.
    fn source_in_range(&mut self, mode: ShuffleMode, b: Value, c: Value) -> Value {
        let (lane, segment) = (self.b.special(Special::Lane), self.field(c, 8, Type::I32));
        let [b, clamp, segment] = [b, c, segment].map(|value| self.b.int_const(IntOp::And, value, 31));
        let bound = self.merge(clamp, lane, segment);
        let source = match mode {
            ShuffleMode::Up => self.b.int(IntOp::Sub, lane, b),
            ShuffleMode::Down => self.b.int(IntOp::Add, lane, b),
            ShuffleMode::Butterfly => self.b.int(IntOp::Xor, lane, b),
            ShuffleMode::Index => self.merge(b, lane, segment),
        };
        self.b.compare(if mode == ShuffleMode::Up { IntCondition::GeS } else { IntCondition::LeS }, source, bound)
    }

    pub(super) fn vote(&mut self, inst: &mut Inst<'a>) -> Result {
        let mode = inst.required(VOTES)?;
        let (name, ty) = if mode == VoteMode::Ballot { (B32, Type::I32) } else { (Pred, Type::Bool) };
        let (_, ([d, a], members)) = (inst.ty(&[&[name]])?, self.with_members(inst)?);
        let a = self.read(a, Pred)?;
        let result = self.b.inst(Op::Vote(mode), ty, &[a, members]);
        self.write(d, result)
    }

    /// Folds `step` over the `value` of each lane in `members`.
    fn fold_members(
        &mut self,
        value: Value,
        members: Value,
        first: Value,
        step: impl Fn(&mut Self, Value, u32, Value) -> Value,
    ) -> Value {
        (0..WARP_SIZE).fold(first, |so_far, lane| {
            let [source, clamp] = [lane, WARP_SIZE - 1].map(|number| self.b.constant(Type::I32, number.into()));
            let theirs =
                self.b.inst(Op::Shuffle(ShuffleMode::Index), self.b.ty(value), &[value, source, clamp, members]);
            let bit = self.b.int_const(IntOp::And, members, 1 << lane);
            let (is_member, next) = (self.b.compare_const(IntCondition::Ne, bit, 0), step(self, so_far, lane, theirs));
            self.b.select(is_member, next, so_far)
        })
    }

    /// The lanes among `members` that have not exited.
    fn present(&mut self, members: Value) -> Value {
        let yes = self.b.constant(Type::Bool, 1);
        self.b.inst(Op::Vote(VoteMode::Ballot), Type::I32, &[yes, members])
    }

    /// `match`.
    pub(super) fn match_lanes(&mut self, inst: &mut Inst<'a>) -> Result {
        let all = inst.required(&[("any", false), ("all", true)])?;
        let (ty, ([d, a], members)) = (inst.ty(&[&[B32, B64]])?, self.with_members(inst)?);
        let (own, members, none) = (self.read(a, ty)?, self.present(members), self.b.constant(Type::I32, 0));
        let alike = self.fold_members(own, members, none, |this, alike, lane, theirs| {
            let (same, with) =
                (this.b.compare(IntCondition::Eq, own, theirs), this.b.int_const(IntOp::Or, alike, 1 << lane));
            this.b.select(same, with, alike)
        });
        if !all {
            return self.write(d, alike);
        }
        let unanimous = self.b.compare(IntCondition::Eq, alike, members);
        let mask = self.b.select(unanimous, members, none);
        let Operand::Pair(pair) = d else { return self.write(d, mask) };
        self.write(&pair[0], mask)?;
        self.write(&pair[1], unanimous)
    }

    pub(super) fn redux(&mut self, inst: &mut Inst<'a>) -> Result {
        let ty = inst.ty(&[WORDS, &[B32]])?;
        let Some(op) = inst.take(|name| combining_op(name, ty)) else { return inst.refuse() };
        let ([d, a], members) = self.with_members(inst)?;
        let (own, members) = (self.read(a, ty)?, self.present(members));
        // The other operations give the same result if a lane is counted twice.
        let first = if matches!(op, IntOp::Add | IntOp::Xor) { self.b.constant(Type::I32, 0) } else { own };
        let result = self.fold_members(own, members, first, |this, total, _, theirs| this.b.int(op, total, theirs));
        self.write(d, result)
    }

    pub(super) fn activemask(&mut self, inst: &mut Inst<'a>) -> Result {
        let (_, [d]) = (inst.ty(&[&[B32]])?, inst.operands()?);
        let mask = self.b.inst(Op::ActiveMask, Type::I32, &[]);
        self.write(d, mask)
    }

    /// `bar` and `barrier`.
    pub(super) fn barrier(&mut self, inst: &mut Inst<'a>) -> Result {
        use BarrierKind::{All, Any, Arrive, Count, Sync};
        if inst.flag("warp") {
            let ([], members) = self.with_members(inst)?;
            self.b.effect(Op::WarpSync, &[members]);
            return Ok(());
        }
        inst.flag("cta");
        let aligned = inst.flag("aligned") || inst.mnemonic == "bar";
        if !inst.flag("red") {
            let kind = inst.required(&[("sync", Sync), ("arrive", Arrive)])?;
            let operands = self.barrier_and_threads(inst, inst.operands)?;
            self.b.effect(Op::Barrier { kind, aligned }, &operands);
            return Ok(());
        }
        let kind = inst.required(&[("popc", Count), ("and", All), ("or", Any)])?;
        let (name, ty) = if kind == Count { (U32, Type::I32) } else { (Pred, Type::Bool) };
        inst.ty(&[&[name]])?;
        let [d, middle @ .., predicate] = inst.operands else { return inst.wrong_count(3) };
        let ([barrier, threads], predicate) = (self.barrier_and_threads(inst, middle)?, self.read(predicate, Pred)?);
        let result = self.b.inst(Op::Barrier { kind, aligned }, ty, &[barrier, threads, predicate]);
        self.write(d, result)
    }

    fn barrier_and_threads(&mut self, inst: &Inst, operands: &'a [Operand]) -> Result<[Value; 2]> {
        match operands {
            [barrier] => Ok([self.read(barrier, U32)?, self.b.constant(Type::I32, 0)]),
            [barrier, threads] => self.read_all([barrier, threads], U32),
            _ => inst.wrong_count(inst.operands.len() - operands.len() + 2),
        }
    }

    pub(super) fn nanosleep(&mut self, inst: &mut Inst<'a>) -> Result {
        let (ty, [duration]) = (inst.ty(&[&[U32]])?, inst.operands()?);
        let duration = self.read(duration, ty)?;
        self.b.effect(Op::Sleep, &[duration]);
        Ok(())
    }
}
