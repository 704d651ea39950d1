//! Takes turns among the warps or threads of a block that wait for each other.
//!
//! Each is a coroutine, which runs until it must wait and says what for. When none can run, the waits are settled.

use std::mem::ManuallyDrop;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};
use oxacc_ir::{ShuffleMode, VoteMode, WARP_SIZE, shuffle_source};
use oxacc_machine::FaultKind;

use super::Context;
use super::kernel::Entry;

/// How a coroutine suspends itself.
pub type Yielder = corosensei::Yielder<u64, Wait>;

/// Why a coroutine stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// It can go on, with this answer to its last wait.
    Ready(u64),
    /// It polls memory, and can go on once the others have had a turn.
    Polling,
    /// For the lanes in `members`, with the operands of a shuffle.
    Meet { meeting: Meeting, members: u32, value: u64, b: u32, c: u32 },
    /// To learn which lanes are at the same place, once no more can come.
    Converge { place: u32 },
    /// For the rest of its warp, to arrive at a barrier together.
    Arrive { barrier: u32, threads: u32, votes: u32, waits: bool },
    /// For the other warps.
    AtBarrier(u32),
    /// It has ended.
    Done,
}

/// What lanes meet for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meeting {
    Sync,
    Shuffle(ShuffleMode),
    Vote(VoteMode),
}

impl Meeting {
    const ALL: [Self; 9] = {
        use {Meeting::*, ShuffleMode::*, VoteMode::*};
        [
            Sync,
            Shuffle(Up),
            Shuffle(Down),
            Shuffle(Butterfly),
            Shuffle(Index),
            Vote(All),
            Vote(Any),
            Vote(Uniform),
            Vote(Ballot),
        ]
    };

    /// The number by which compiled code names it.
    pub fn code(self) -> u32 {
        Self::ALL.iter().position(|&meeting| meeting == self).expect("all are listed") as u32
    }

    /// The inverse of [`Self::code`].
    pub fn from_code(code: u32) -> Self {
        Self::ALL[code as usize]
    }
}

/// The arrivals at one of a block's barriers.
#[derive(Clone, Copy, Debug, Default)]
struct Barrier {
    warps: u32,
    /// How many threads it waits for; zero is all.
    threads: u32,
    votes: u32,
}

/// The state of one block.
#[derive(Default)]
pub struct Scheduler {
    /// Never dropped, since that would unwind through compiled code. They own nothing.
    coroutines: Vec<ManuallyDrop<Coroutine<u64, Wait, (), &'static mut DefaultStack>>>,
    waits: Vec<Wait>,
    barriers: [Barrier; 16],
    /// The coroutine that ran last.
    pub current: usize,
}

impl Scheduler {
    /// Runs a block to its end. Each `group` of contexts in a row is one warp.
    ///
    /// # Safety
    ///
    /// `entry` must be safe to call with each context, and the stacks must outlive the call.
    pub unsafe fn run(
        &mut self,
        entry: Entry,
        contexts: &mut [Context],
        stacks: &mut [DefaultStack],
        group: usize,
    ) -> Result<(), FaultKind> {
        self.coroutines.clear();
        self.barriers = Default::default();
        self.waits.clear();
        self.waits.resize(contexts.len(), Wait::Ready(0));
        for (context, stack) in contexts.iter_mut().map(std::ptr::from_mut).zip(stacks) {
            // SAFETY: a coroutine is resumed only within this call, while the stack and the context are borrowed.
            let coroutine = unsafe {
                Coroutine::with_stack(&mut *std::ptr::from_mut(stack), move |yielder: &Yielder, _| {
                    (*context).yielder = yielder;
                    entry(context);
                })
            };
            self.coroutines.push(ManuallyDrop::new(coroutine));
        }
        loop {
            // Warp 0 goes last. GCC lets it overwrite a broadcast that a card's other warps have read by then.
            let count = self.waits.len();
            for index in (0..count).step_by(group).rev().flat_map(|first| first..count.min(first + group)) {
                let (coroutine, wait) = (&mut self.coroutines[index], &mut self.waits[index]);
                let answer = match *wait {
                    Wait::Ready(answer) => answer,
                    Wait::Polling => 0,
                    _ => continue,
                };
                self.current = index;
                *wait = match coroutine.resume(answer) {
                    CoroutineResult::Yield(wait) => wait,
                    CoroutineResult::Return(()) => Wait::Done,
                };
            }
            if self.waits.iter().all(|&wait| wait == Wait::Done) {
                return Ok(());
            }
            self.settle(group);
            if !self.waits.iter().any(|wait| matches!(wait, Wait::Ready(_) | Wait::Polling)) {
                return Err(FaultKind::Deadlock);
            }
        }
    }

    fn settle(&mut self, group: usize) {
        let mut live_warps = 0;
        for warp in self.waits.chunks_mut(group) {
            live_warps += u32::from(warp.iter().any(|&wait| wait != Wait::Done));
            (0..warp.len()).for_each(|lane| meet(warp, lane));
            arrive(warp, &mut self.barriers);
            converge(warp);
        }
        for (number, barrier) in (0..).zip(&mut self.barriers).filter(|(_, barrier)| barrier.warps > 0) {
            let expected = if barrier.threads == 0 { live_warps } else { barrier.threads.div_ceil(WARP_SIZE) };
            if barrier.warps >= expected.min(live_warps) {
                let votes = std::mem::take(barrier).votes;
                let waiting = self.waits.iter_mut().filter(|wait| **wait == Wait::AtBarrier(number));
                waiting.for_each(|wait| *wait = Wait::Ready(votes.into()));
            }
        }
    }
}

/// The lanes of a warp whose waits pass a test, as bits.
fn lanes_where(warp: &[Wait], test: impl Fn(Wait) -> bool) -> u32 {
    (0..).zip(warp).fold(0, |bits, (lane, &wait)| bits | u32::from(test(wait)) << lane)
}

/// Holds the meeting that a lane waits for, if all its members that still run have come.
fn meet(warp: &mut [Wait], lane: usize) {
    let Wait::Meet { meeting, members, .. } = warp[lane] else { return };
    let is_here =
        |wait| matches!(wait, Wait::Meet { meeting: other, members: with, .. } if (other, with) == (meeting, members));
    let present = lanes_where(warp, is_here);
    if members & lanes_where(warp, |wait| wait != Wait::Done) & !present != 0 {
        return;
    }
    let ayes = lanes_where(warp, |wait| matches!(wait, Wait::Meet { value: 1.., .. })) & present & members;
    let noes = present & members & !ayes;
    let mut values = [0; WARP_SIZE as usize];
    for (slot, wait) in values.iter_mut().zip(&*warp) {
        *slot = if let Wait::Meet { value, .. } = *wait { value } else { 0 };
    }
    for (lane, wait) in (0..).zip(warp).filter(|(lane, _)| present >> lane & 1 != 0) {
        let Wait::Meet { b, c, .. } = *wait else { continue };
        *wait = Wait::Ready(match meeting {
            Meeting::Sync => 0,
            Meeting::Shuffle(mode) => values[shuffle_source(mode, lane, b, c).unwrap_or(lane) as usize],
            Meeting::Vote(VoteMode::Ballot) => ayes.into(),
            Meeting::Vote(VoteMode::All) => (noes == 0).into(),
            Meeting::Vote(VoteMode::Any) => (ayes != 0).into(),
            Meeting::Vote(VoteMode::Uniform) => (ayes == 0 || noes == 0).into(),
        });
    }
}

/// Counts a warp in at a barrier once all its lanes that still run are there.
fn arrive(warp: &mut [Wait], barriers: &mut [Barrier; 16]) {
    let Some(&Wait::Arrive { barrier: number, threads, .. }) = warp.iter().find(|&&wait| wait != Wait::Done) else {
        return;
    };
    if !warp.iter().all(|&wait| matches!(wait, Wait::Arrive { barrier, .. } if barrier == number) || wait == Wait::Done)
    {
        return;
    }
    let barrier = &mut barriers[number as usize];
    (barrier.warps, barrier.threads) = (barrier.warps + 1, threads);
    for wait in warp {
        if let Wait::Arrive { votes, waits, .. } = *wait {
            barrier.votes += votes;
            *wait = if waits { Wait::AtBarrier(number) } else { Wait::Ready(0) };
        }
    }
}

/// Lets the lanes at the earliest place go on together, unless others are still on their way.
fn converge(warp: &mut [Wait]) {
    let places = warp.iter().filter_map(|wait| if let Wait::Converge { place } = *wait { Some(place) } else { None });
    if let Some(place) = places.min().filter(|_| !warp.iter().any(|wait| matches!(wait, Wait::Ready(_)))) {
        let together = lanes_where(warp, |wait| wait == Wait::Converge { place });
        warp.iter_mut()
            .filter(|wait| **wait == Wait::Converge { place })
            .for_each(|wait| *wait = Wait::Ready(together.into()));
    }
}
