//! Running one block: its warps take turns, and meet at barriers.

use std::sync::atomic::Ordering::Relaxed;

use oxacc_ir::{BarrierKind, Op, WARP_SIZE};
use oxacc_machine::{Dim3, Fault, FaultKind, Launch};

use crate::frames::{Frames, Position};
use crate::memory::BlockMemory;
use crate::warp::{State, Warp};
use crate::{InterpretedKernel, Mask, Observer};

pub type Result<T = ()> = std::result::Result<T, Box<Fault>>;

/// The number of barriers that a block has.
pub const BARRIERS: u32 = 16;

/// Runs the blocks of a launch one after another.
pub struct BlockRunner<'a> {
    machine: Machine<'a>,
    warps: Vec<Warp>,
    barriers: [Barrier; BARRIERS as usize],
}

/// All that a warp needs in order to run.
pub struct Machine<'a> {
    pub kernel: &'a InterpretedKernel,
    pub launch: Launch<'a>,
    pub block: Dim3,
    pub frames: Frames<'a>,
    pub memory: BlockMemory,
    pub observer: Option<&'a mut dyn Observer>,
    /// How many back edges have been taken since a group last gave way.
    pub trips: u32,
    /// How often a group has looked for news since then, or since memory was last changed.
    pub polls: u32,
}

#[derive(Clone, Copy, Default)]
struct Barrier {
    /// Where the latest warp arrived.
    at: Option<Position>,
    /// Zero for the whole block.
    expected_threads: u64,
    arrived_warps: Mask,
    arrivals: u64,
    /// How many threads have given a predicate, and how many a true one.
    votes: u32,
    true_votes: u32,
}

impl<'a> BlockRunner<'a> {
    /// # Safety
    ///
    /// The kernel may access whatever its addresses lead to, for as long as the runner lives.
    pub unsafe fn new(
        kernel: &'a InterpretedKernel,
        launch: Launch<'a>,
        observer: Option<&'a mut dyn Observer>,
    ) -> Self {
        let threads = launch.shape.block.volume() as usize;
        let memory =
            BlockMemory::new(threads, kernel.loaded.layout.shared_size + u64::from(launch.shape.dynamic_shared));
        let machine = Machine {
            kernel,
            launch,
            block: Dim3::default(),
            frames: Frames::default(),
            memory,
            observer,
            trips: 0,
            polls: 0,
        };
        let warps = (0..threads.div_ceil(WARP_SIZE as usize)).map(|index| Warp { index, ..Warp::default() }).collect();
        Self { machine, warps, barriers: Default::default() }
    }

    pub fn run(&mut self, block: u64) -> Result {
        self.start(block)?;
        while let Some(stuck) = self.warps.iter().position(|warp| !warp.live.is_empty()) {
            let mut moved = false;
            // Warp 0 goes last. GCC's code lets it overwrite the broadcast buffer soon after a barrier, and counts on
            // the others having read it by then.
            for index in (0..self.warps.len()).rev() {
                if self.machine.launch.cancelled.load(Relaxed) {
                    return Err(self.machine.block_fault(FaultKind::Cancelled));
                }
                moved |= self.take_turn(index)?;
            }
            if !moved {
                let warp = &self.warps[stuck];
                return Err(self.machine.fault(
                    FaultKind::Deadlock,
                    warp,
                    warp.groups[0].lanes.first(),
                    warp.groups[0].at,
                ));
            }
        }
        Ok(())
    }

    fn start(&mut self, block: u64) -> Result {
        let machine = &mut self.machine;
        machine.block = machine.launch.shape.grid.position(block);
        if let Some(observer) = &mut machine.observer {
            observer.start_block(block, machine.memory.shared(), machine.memory.local());
        }
        self.barriers = Default::default();
        let threads = machine.launch.shape.block.volume() as usize;
        for warp in &mut self.warps {
            warp.live = Mask::ALL.filter(|lane| warp.index * WARP_SIZE as usize + lane < threads);
            warp.stack_levels.fill(0);
            machine.enter(warp, warp.live, machine.kernel.kernel, None)?;
        }
        Ok(())
    }

    /// Runs a warp until all its groups wait or have had their share. Tells whether any of them ran.
    fn take_turn(&mut self, index: usize) -> Result<bool> {
        let warp = &mut self.warps[index];
        warp.start_turn();
        let mut moved = false;
        while let Some(group) = warp.next(&self.machine.frames) {
            self.machine.run_group(warp, group)?;
            self.machine.break_stalemate(warp);
            moved = true;
        }
        if moved {
            self.arrive(index);
            (0..BARRIERS).for_each(|number| self.release(number));
        }
        Ok(moved)
    }

    /// Counts a warp in at a barrier if all its lanes are there.
    fn arrive(&mut self, index: usize) {
        let warp = &mut self.warps[index];
        let Some(state @ State::AwaitsWarp(number)) = warp.groups.first().map(|group| group.state) else { return };
        if warp.lanes_in(state) != warp.live {
            return;
        }
        let barrier = &mut self.barriers[number as usize];
        barrier.arrived_warps |= Mask::only(index);
        barrier.arrivals += 1;
        for group in warp.take(state) {
            let (frame, inst) = (&self.machine.frames[group.at.frame], self.machine.frames.inst(group.at));
            barrier.at = Some(group.at);
            barrier.expected_threads = frame.get(inst.operands[1])[group.lanes.first()];
            barrier.votes += group.lanes.0.count_ones();
            barrier.true_votes += group.lanes.filter(|lane| frame.get(inst.operands[2])[lane] != 0).0.count_ones();
            match inst.op {
                Op::Barrier { kind: BarrierKind::Arrive, .. } => warp.park(group.lanes, group.at.next(), State::Ready),
                _ => warp.park(group.lanes, group.at, State::AwaitsBlock(number)),
            }
        }
    }

    /// Opens a barrier that has enough warps, or that only exited threads have not reached.
    fn release(&mut self, number: u32) {
        let barrier = self.barriers[number as usize];
        let Some(at) = barrier.at else { return };
        let waiting = State::AwaitsBlock(number);
        let is_full =
            barrier.expected_threads != 0 && barrier.arrivals * u64::from(WARP_SIZE) >= barrier.expected_threads;
        if !is_full && self.warps.iter().any(|warp| warp.lanes_in(waiting) != warp.live) {
            return;
        }
        self.barriers[number as usize] = Barrier::default();
        let Machine { frames, observer, launch, .. } = &mut self.machine;
        if let Some(observer) = observer {
            let threads = launch.shape.block.volume();
            let expected = if barrier.expected_threads == 0 { threads } else { barrier.expected_threads.min(threads) };
            let absent = (expected as u32).saturating_sub(barrier.votes);
            observer.pass_barrier(frames.site(at), barrier.arrived_warps, absent);
        }
        for warp in &mut self.warps {
            for group in warp.take(waiting) {
                let inst = frames.inst(group.at);
                let outcome = match inst.op {
                    Op::Barrier { kind: BarrierKind::All, .. } => (barrier.true_votes == barrier.votes).into(),
                    Op::Barrier { kind: BarrierKind::Any, .. } => (barrier.true_votes != 0).into(),
                    _ => barrier.true_votes.into(),
                };
                frames[group.at.frame].set(inst.result, group.lanes, |_| outcome);
                warp.park(group.lanes, group.at.next(), State::Ready);
            }
        }
    }
}

impl Machine<'_> {
    /// A lane's position in its block.
    pub fn thread(&self, warp: &Warp, lane: usize) -> Dim3 {
        self.launch.shape.block.position((warp.index * WARP_SIZE as usize + lane) as u64)
    }

    #[cold]
    pub fn fault(&self, kind: FaultKind, warp: &Warp, lane: usize, at: Position) -> Box<Fault> {
        let location = self.frames.location(&self.kernel.loaded.module, at);
        Box::new(Fault { thread: Some(self.thread(warp, lane)), location: Some(location), ..*self.block_fault(kind) })
    }

    #[cold]
    pub fn block_fault(&self, kind: FaultKind) -> Box<Fault> {
        Box::new(Fault { kind, block: self.block, thread: None, location: None })
    }
}
