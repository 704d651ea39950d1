//! The operations that lanes do together: on vectors for a warp, and through the scheduler for a lone thread.

use oxacc_ir::{BarrierKind, Combine, Op, ShuffleMode, Type, Value, VoteMode, WARP_SIZE, shuffle_source};

use super::Emitter;
use super::text::{Operand, Ty};
use crate::run::Meeting;

impl Emitter<'_> {
    pub(super) fn collective(&mut self, op: Op, ty: Type, operands: &[Value]) -> Operand {
        match op {
            Op::Barrier { kind, .. } => self.barrier(kind, ty, operands),
            _ if self.by_thread => self.meet(op, ty, operands),
            Op::Shuffle(mode) => self.shuffle(mode, operands),
            Op::Vote(mode) => {
                let [predicate, members] = [operands[0], operands[1]].map(|operand| self.value(operand));
                self.vote(mode, &predicate, &members)
            }
            Op::WarpReduce(combine) => self.reduce(combine, operands[0]),
            Op::ActiveMask => self.mask.bits(&mut self.text),
            _ => unreachable!("lanes in step need no {op}"),
        }
    }

    fn shuffle(&mut self, mode: ShuffleMode, operands: &[Value]) -> Operand {
        let source = self.defined(operands[0]);
        let [b, c] = [operands[1], operands[2]].map(|operand| self.value(operand));
        let [known_b, known_c] = [operands[1], operands[2]].map(|operand| self.function.as_const(operand));
        let is_whole_warp = known_c.is_some_and(|c| c & 0x1f1f == 0x1f);
        if source.is_scalar() {
            source
        } else if mode == ShuffleMode::Index && is_whole_warp && b.is_scalar() {
            let lane = self.text.binary("and", &b, &b.like((source.ty.lanes - 1).into()));
            self.text.extract(&source, &lane)
        } else if let (Some(b), Some(c)) = (known_b, known_c) {
            let lanes = (0..WARP_SIZE).map(|lane| shuffle_source(mode, lane, b as u32, c as u32).unwrap_or(lane));
            self.text.permute(&source, lanes)
        } else {
            let mode = Operand::i32(Meeting::Shuffle(mode).code());
            self.each_lane(&[self.mask.lane_numbers(), b, c], source.ty.element, |this, own| {
                let lane =
                    this.text.call_external("oxacc_shuffle_source", mode.ty, &[&mode, &own[0], &own[1], &own[2]]);
                this.text.extract(&source, &lane)
            })
        }
    }

    fn vote(&mut self, mode: VoteMode, predicate: &Operand, members: &Operand) -> Operand {
        let negated = self.text.not(predicate);
        let [ayes, noes] = [predicate, &negated].map(|predicate| {
            let bits = self.mask.narrowed(&mut self.text, predicate).bits(&mut self.text);
            self.text.binary("and", &bits, members)
        });
        let [no_ayes, no_noes] = [&ayes, &noes].map(|bits| self.text.compare("eq", bits, &bits.like(0)));
        match mode {
            VoteMode::Ballot => ayes,
            VoteMode::All => no_noes,
            VoteMode::Any => self.text.not(&no_ayes),
            VoteMode::Uniform => self.text.binary("or", &no_ayes, &no_noes),
        }
    }

    /// In the order of a shuffle ladder.
    fn reduce(&mut self, combine: Combine, value: Value) -> Operand {
        let value = self.value(value);
        let mut partial = self.text.spread(&value, self.mask.ty.lanes);
        while !partial.is_scalar() {
            let half = partial.ty.lanes / 2;
            let halves = [0, half].map(|start| self.text.permute(&partial, start..start + half));
            partial = self.arithmetic(combine.op(), partial.ty.element, &halves);
        }
        partial
    }

    fn barrier(&mut self, kind: BarrierKind, ty: Type, operands: &[Value]) -> Operand {
        let [barrier, threads] = [operands[0], operands[1]].map(|operand| self.uniform(operand));
        let mut votes = Operand::i32(0);
        if let Some(&predicate) = operands.get(2) {
            // All are true when none is false.
            let predicate = self.value(predicate);
            let counted = if kind == BarrierKind::All { self.text.not(&predicate) } else { predicate };
            let bits = self.mask.narrowed(&mut self.text, &counted).bits(&mut self.text);
            votes = self.text.intrinsic("ctpop", [&bits], &[]);
        }
        let waits = Operand::i32((kind != BarrierKind::Arrive).into());
        let total = self.service("oxacc_barrier", Type::I32, &[&barrier, &threads, &votes, &waits]);
        match (kind, ty) {
            (BarrierKind::All, _) => self.text.compare("eq", &total, &total.like(0)),
            (_, Type::Bool) => self.text.compare("ne", &total, &total.like(0)),
            _ => total,
        }
    }

    fn meet(&mut self, op: Op, ty: Type, operands: &[Value]) -> Operand {
        let operands: Vec<_> = operands.iter().map(|&operand| self.value(operand)).collect();
        let zero = Operand::i32(0);
        let (meeting, [value, b, c, members]) = match (op, &operands[..]) {
            (Op::Shuffle(mode), [value, b, c, members]) => (Meeting::Shuffle(mode), [value, b, c, members]),
            (Op::Vote(mode), [predicate, members]) => (Meeting::Vote(mode), [predicate, &zero, &zero, members]),
            (Op::WarpSync, [members]) => (Meeting::Sync, [&zero, &zero, &zero, members]),
            _ => {
                // Lanes that are behind in a function get the chance to catch up.
                let place = self.divergence.schedule.positions[self.block];
                return self.service("oxacc_converge", Type::I32, &[&Operand::i32(place as u32)]);
            }
        };
        let value = self.text.bits(value, Type::I64);
        let result = self.service("oxacc_meet", Type::I64, &[&Operand::i32(meeting.code()), &value, b, c, members]);
        if ty == Type::Void { Operand::undefined(Ty::VOID) } else { self.text.with_bits(&result, ty) }
    }
}
