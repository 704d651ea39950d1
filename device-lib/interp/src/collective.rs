//! Shuffles, votes and the other operations for which lanes of a warp wait for each other.
//!
//! As on Volta, the lanes that a mask names may reach different instructions, provided those are the same operation
//! with the same mask. Lanes that have exited are not waited for.

use oxacc_ir::{Op, VoteMode, evaluate, shuffle_source};

use crate::block::Machine;
use crate::decode::Inst;
use crate::frames::Position;
use crate::warp::{Group, State, Warp};
use crate::{Lanes, Mark, Mask};

impl Machine<'_> {
    /// Brings lanes to the instruction. Gives true if it is done, and false if they are parked.
    pub fn join_collective(&mut self, warp: &mut Warp, inst: &Inst, at: Position, lanes: Mask) -> bool {
        let mut rest = lanes;
        while !rest.is_empty() {
            let (members, together) = match inst.op {
                Op::Shuffle(_) => self.first_members(inst, 3, at, rest),
                Op::Vote(_) => self.first_members(inst, 1, at, rest),
                Op::WarpSync => self.first_members(inst, 0, at, rest),
                _ => (Mask::ALL, rest),
            };
            if together == lanes && ((members & warp.live) - lanes).is_empty() {
                self.perform(warp, &[Group { lanes, at, state: State::Ready }]);
                return true;
            }
            warp.park(together, at, State::AwaitsLanes(members));
            rest -= together;
        }
        self.release_collectives(warp);
        false
    }

    /// The mask that the first lane gives in an operand, and the lanes that give the same.
    fn first_members(&self, inst: &Inst, operand: usize, at: Position, lanes: Mask) -> (Mask, Mask) {
        let masks = self.frames[at.frame].get(inst.operands[operand]);
        let first = masks[lanes.first()];
        (Mask(first as u32), lanes.filter(|lane| masks[lane] == first))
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
                self.perform(warp, &groups);
                groups.iter().for_each(|group| warp.park(group.lanes, group.at.next(), State::Ready));
                index = 0;
            }
        }
    }

    fn perform(&mut self, warp: &Warp, groups: &[Group]) {
        if let Some(observer) = &mut self.observer {
            observer.synchronise_warp(warp.index);
        }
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
                Op::Shuffle(mode) => {
                    let (result, [_, b, c]) = frame.split(inst);
                    let marked = lanes.filter(|lane| {
                        let source = shuffle_source(mode, lane as u32, b[lane] as u32, c[lane] as u32);
                        let source = source.map_or(lane, |source| source as usize);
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
