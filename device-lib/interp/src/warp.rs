//! The groups of a warp, and which of them runs next.
//!
//! The one in the deepest call runs first, and of those the earliest, so that lanes which part wait for each other
//! where their paths meet. A group that loops for long, or only polls memory, sits out the rest of the warp's turn:
//! what it waits for may be up to other lanes.

use std::cmp::Reverse;

use crate::decode::Pc;
use crate::frames::{Frames, Position};
use crate::{Lanes, Mask};

/// Lanes that stand at one step.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    pub lanes: Mask,
    pub at: Position,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    /// It was busy in a loop, and goes on in the next turn.
    Preempted,
    /// It was waiting for something, and looks again in the next turn.
    Polling,
    /// At a shuffle, a vote or the like, until these lanes are too.
    AwaitsLanes(Mask),
    /// At a barrier, until the rest of its warp is too.
    AwaitsWarp(u32),
    /// At a barrier, until enough other warps are too.
    AwaitsBlock(u32),
}

#[derive(Debug, Default)]
pub struct Warp {
    /// Its number in the block.
    pub index: usize,
    /// The lanes that have not exited.
    pub live: Mask,
    /// Those that are not running now.
    pub groups: Vec<Group>,
    /// How much of each lane's local memory is in use.
    pub stack_levels: Lanes,
}

impl Warp {
    /// Adds a group, merged with any other that stands at the same step in the same state.
    pub fn park(&mut self, lanes: Mask, at: Position, state: State) {
        match self.groups.iter_mut().find(|group| group.at == at && group.state == state) {
            Some(group) => group.lanes |= lanes,
            None => self.groups.push(Group { lanes, at, state }),
        }
    }

    /// Takes out the groups in a state.
    pub fn take(&mut self, state: State) -> Vec<Group> {
        self.groups.extract_if(.., |group| group.state == state).collect()
    }

    /// The lanes in a state.
    pub fn lanes_in(&self, state: State) -> Mask {
        self.groups.iter().filter(|group| group.state == state).fold(Mask::NONE, |lanes, group| lanes | group.lanes)
    }

    pub fn start_turn(&mut self) {
        for group in
            [State::Preempted, State::Polling].into_iter().flat_map(|state| self.take(state)).collect::<Vec<_>>()
        {
            self.park(group.lanes, group.at, State::Ready);
        }
    }

    /// Takes out the group that should run next.
    pub fn next(&mut self, frames: &Frames<'_>) -> Option<Group> {
        self.earliest(frames, |state| state == State::Ready).map(|index| self.groups.swap_remove(index))
    }

    /// The position of the earliest group whose state passes a test.
    pub fn earliest(&self, frames: &Frames<'_>, test: impl Fn(State) -> bool) -> Option<usize> {
        let groups = self.groups.iter().enumerate().filter(|(_, group)| test(group.state));
        groups.min_by_key(|(_, group)| (Reverse(frames[group.at.frame].depth), group.at.pc)).map(|(index, _)| index)
    }

    /// The step at which a group that runs from `at` must stop, to join another or let it go first.
    pub fn horizon(&self, at: Position) -> Pc {
        let rivals = self.groups.iter().filter(|group| group.state == State::Ready && group.at.frame == at.frame);
        rivals.map(|group| group.at.pc).min().unwrap_or(Pc::MAX)
    }
}
