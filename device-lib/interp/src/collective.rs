//! Shuffles, votes and the other operations for which lanes of a warp wait for each other.
//!
//! As on Volta, the lanes that a mask names may reach different instructions, provided those are the same operation
//! with the same mask. Lanes that have exited are not waited for.

use oxacc_ir::{Function, Op, ShuffleMode, Value, VoteMode, WARP_SIZE, evaluate, shuffle_source};

use crate::block::Machine;
use crate::decode::Inst;
use crate::frames::Position;
use crate::warp::{Group, State, Warp};
use crate::{Lanes, Mark, Mask};

/// What is known of an operation before it runs.
#[derive(Default)]
pub struct Plan {
    /// The position of the operand that names the lanes, unless it is the constant in `members`.
    members_operand: Option<usize>,
    members: Mask,
    /// The lane that each lane reads in a shuffle.
    sources: Option<Box<[u8; WARP_SIZE as usize]>>,
}

impl Plan {
    pub fn new(function: &Function, op: Op, operands: &[Value]) -> Self {
        let constant = |index: usize| function.as_const(operands[index]).map(|bits| bits as u32);
        let mut plan = Self { members: Mask::ALL, ..Self::default() };
        if let Op::Shuffle(_) | Op::Vote(_) | Op::WarpSync = op {
            match constant(operands.len() - 1) {
                Some(members) => plan.members = Mask(members),
                None => plan.members_operand = Some(operands.len() - 1),
            }
        }
        if let Op::Shuffle(mode) = op
            && let Some((b, c)) = constant(1).zip(constant(2))
        {
            plan.sources = Some(Box::new(std::array::from_fn(|lane| source(mode, lane, b, c) as u8)));
        }
        plan
    }
}

fn source(mode: ShuffleMode, lane: usize, b: u32, c: u32) -> usize {
    shuffle_source(mode, lane as u32, b, c).map_or(lane, |source| source as usize)
}

impl Machine<'_> {
    /// Brings lanes to the instruction. Gives true if it is done, and false if they are parked.
    pub fn join_collective(&mut self, warp: &mut Warp, inst: &Inst, at: Position, lanes: Mask) -> bool {
        let mut rest = lanes;
        while !rest.is_empty() {
            let (members, together) = inst.plan.members_operand.map_or((inst.plan.members, rest), |operand| {
                let masks = self.frames[at.frame].get(inst.operands[operand]);
                let first = masks[rest.first()];
                (Mask(first as u32), rest.filter(|lane| masks[lane] == first))
            });
            if together == lanes && ((members & warp.live) - lanes).is_empty() {
                self.perform(warp, inst.op, &[Group { lanes, at, state: State::Ready }]);
                return true;
            }
            warp.park(together, at, State::AwaitsLanes(members));
            rest -= together;
        }
        self.release_collectives(warp);
        false
    }

    /// Performs every operation whose lanes have all come.
    pub fn release_collectives(&mut self, warp: &mut Warp) {
        let mut index = 0;
        while let Some(&waiting) = warp.groups.get(index) {
            index += 1;
            let State::AwaitsLanes(members) = waiting.state else { continue };
            let op = self.frames.inst(waiting.at).op;
            let is_partner = |group: &Group| group.state == waiting.state && self.frames.inst(group.at).op == op;
            let partners = warp.groups.iter().filter(|group| is_partner(group));
            if partners.fold(members & warp.live, |missing, group| missing - group.lanes).is_empty() {
                let groups: Vec<_> = warp.groups.extract_if(.., |group| is_partner(group)).collect();
                self.perform(warp, op, &groups);
                groups.iter().for_each(|group| warp.park(group.lanes, group.at.next(), State::Ready));
                index = 0;
            }
        }
    }

    /// If all lanes wait for each other at different operations, lets the earliest go ahead without the rest. PTX leaves
    /// that undefined, but GCC's `ordered simd` votes in a loop that some lanes have left.
    #[inline]
    pub fn break_stalemate(&mut self, warp: &mut Warp) {
        if warp.groups.iter().all(|group| matches!(group.state, State::AwaitsLanes(_)))
            && let Some(index) = warp.earliest(&self.frames, |_| true)
        {
            let group = warp.groups.swap_remove(index);
            self.perform(warp, self.frames.inst(group.at).op, &[group]);
            warp.park(group.lanes, group.at.next(), State::Ready);
        }
    }

    #[inline(always)]
    fn perform(&mut self, warp: &Warp, op: Op, groups: &[Group]) {
        if let Some(observer) = &mut self.observer {
            observer.synchronise_warp(warp.index);
        }
        if op != Op::WarpSync {
            self.exchange(groups);
        }
    }

    fn exchange(&mut self, groups: &[Group]) {
        let (mut values, mut mark, mut present) = (Lanes::default(), Mark::default(), Mask::NONE);
        for &Group { lanes, at, .. } in groups {
            let (frame, source) = (&self.frames[at.frame], self.frames.inst(at).operands[0]);
            let given = frame.get(source);
            lanes.each(|lane| values[lane] = given[lane]);
            mark.overwrite(lanes, frame.mark(source));
            present |= lanes;
        }
        for &Group { lanes, at, .. } in groups {
            let inst = self.frames.inst(at);
            let frame = &mut self.frames[at.frame];
            let outcome = match inst.op {
                Op::Shuffle(_) if let Some(sources) = &inst.plan.sources => {
                    let (result, _) = frame.split(inst);
                    let source = |lane: usize| usize::from(sources[lane]) % WARP_SIZE as usize;
                    lanes.each(|lane| result[lane] = values[source(lane)]);
                    let marked = if mark.lanes.is_empty() {
                        mark.lanes
                    } else {
                        lanes.filter(|lane| mark.lanes.contains(source(lane)))
                    };
                    frame.set_mark(inst.result, lanes, Mark { lanes: marked, ..mark });
                    continue;
                }
                Op::Shuffle(mode) => {
                    let (result, [_, b, c]) = frame.split(inst);
                    let marked = lanes.filter(|lane| {
                        let source = source(mode, lane, b[lane] as u32, c[lane] as u32);
                        result[lane] = values[source];
                        mark.lanes.contains(source)
                    });
                    frame.set_mark(inst.result, lanes, Mark { lanes: marked, ..mark });
                    continue;
                }
                Op::Vote(mode) => vote(mode, present, present.filter(|lane| values[lane] != 0)),
                Op::WarpReduce(combine) => {
                    let combined = |a, b| evaluate(combine.op(), inst.ty, inst.ty, [a, b, 0]);
                    present.iter().map(|lane| values[lane]).reduce(combined).unwrap_or(0)
                }
                _ => continue,
            };
            frame.set(inst.result, lanes, |_| outcome);
        }
    }
}

fn vote(mode: VoteMode, present: Mask, in_favour: Mask) -> u64 {
    match mode {
        VoteMode::All => (in_favour == present).into(),
        VoteMode::Any => (!in_favour.is_empty()).into(),
        VoteMode::Uniform => (in_favour == present || in_favour.is_empty()).into(),
        VoteMode::Ballot => in_favour.0.into(),
    }
}
