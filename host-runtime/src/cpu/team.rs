//! The threads that share the blocks of a launch, or the pieces of a large copy.
//!
//! - Member `i` starts on the `i`th contiguous share of every job, so that it meets the same memory at each launch.
//!   When it runs out it steals from the far end of the others' shares.
//! - The caller is member 0, and steals too. It waits only for ranges that somebody is running, never for a thread
//!   to wake. So a job also finishes when no thread could be started, or in the child of a `fork`.
//! - A job that was short last time starts on the caller alone, and is shared only if it turns out long.
//! - Jobs from several queues run side by side, each in a slot of its own.

use std::any::Any;
use std::iter;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use crate::sync::{self, Signal};

/// How many jobs can be shared at once. A further one runs on its caller until a slot is free.
const SLOTS: usize = 8;
/// Handing out less work than this costs more than it saves.
const WORTH_SHARING: Duration = Duration::from_micros(4);
/// About what a member spends on taking part, mostly on cache misses. Counting it would keep a short job shared.
const COST_OF_JOINING: Duration = Duration::from_micros(1);
/// A member with more work than this can afford to take it in small pieces, and to look everywhere for more.
const WORTH_BALANCING: Duration = Duration::from_micros(100);

/// What a job cost the last time, over all threads. Kept by the caller, one for each kind of job.
#[derive(Debug)]
pub(crate) struct Cost(AtomicU64);

impl Cost {
    /// Unknown work is taken to be long.
    pub const fn unknown() -> Self {
        Self(AtomicU64::new(u64::MAX))
    }

    pub const fn of(cost: Duration) -> Self {
        Self(AtomicU64::new(cost.as_nanos() as u64))
    }

    fn get(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }

    fn set(&self, cost: Duration) {
        self.0.store(cost.as_nanos() as u64, Relaxed);
    }
}

/// A fixed number of threads, started by the first job that is worth sharing.
pub(crate) struct Team {
    shared: Arc<Shared>,
    started: Once,
}

struct Shared {
    members: usize,
    slots: [Slot; SLOTS],
    /// Raised for each new job.
    news: CachePadded<Signal>,
    dismissed: AtomicBool,
}

struct Slot {
    taken: CachePadded<AtomicBool>,
    state: CachePadded<SlotState>,
    /// The unclaimed part of each member's share.
    shares: Box<[CachePadded<Share>]>,
}

#[derive(Default)]
struct SlotState {
    /// Valid for whoever has claimed a range and not yet subtracted it from `unfinished`.
    job: AtomicPtr<Job<'static>>,
    /// Whether the job is long. Only a hint.
    balance: AtomicBool,
    unfinished: AtomicU32,
    nanoseconds: AtomicU64,
    finished: Signal,
}

/// What a member does with its part of a job. Each range is claimed only when it is asked for.
pub(crate) type Work<'a> = dyn Fn(&mut dyn Iterator<Item = Range<u32>>) + Sync + 'a;

struct Job<'a> {
    work: &'a Work<'a>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Team {
    /// A team of `members` threads, counting the caller of [`run`](Self::run).
    pub fn new(members: usize) -> Self {
        let members = members.max(1);
        let slots = std::array::from_fn(|_| Slot {
            taken: CachePadded::default(),
            state: CachePadded::default(),
            shares: (0..members).map(|_| CachePadded::default()).collect(),
        });
        let shared = Shared { members, slots, news: CachePadded::default(), dismissed: AtomicBool::new(false) };
        Self { shared: Arc::new(shared), started: Once::new() }
    }

    pub fn members(&self) -> usize {
        self.shared.members
    }

    /// Calls `work` on ranges that cover `0..count` exactly once, and returns when all calls have.
    pub fn run_each(&self, count: u32, cost: &Cost, work: impl Fn(Range<u32>) + Sync) {
        self.run(count, cost, &|ranges| ranges.for_each(&work));
    }

    /// Likewise, with one call for all that a member takes. A call that returns early abandons the rest of the job.
    pub fn run(&self, count: u32, cost: &Cost, work: &Work<'_>) {
        if count <= 1 || self.shared.members == 1 {
            return work(&mut iter::once(0..count));
        }
        let expected = cost.get();
        let (mut done, mut spent) = (0, Duration::ZERO);
        if expected < WORTH_SHARING {
            (done, spent) = self.run_while_short(count, work);
        }
        while done < count {
            if let Some(slot) = self.shared.slots.iter().find(|slot| !slot.taken.swap(true, Acquire)) {
                // A job that outgrew its history may be of any length.
                let balance = done > 0 || expected > WORTH_BALANCING * self.shared.members as u32;
                spent += self.share(slot, done..count, balance, work);
                break;
            }
            let step = (count - done).div_ceil(16);
            work(&mut iter::once(done..done + step));
            done += step;
            spent = WORTH_BALANCING;
        }
        cost.set(spent);
    }

    /// Runs growing pieces on the caller, until the job is done or proves worth sharing. Returns how far it got.
    fn run_while_short(&self, count: u32, work: &Work<'_>) -> (u32, Duration) {
        let (start, mut done, mut spent) = (Instant::now(), 0, Duration::ZERO);
        work(&mut iter::from_fn(|| {
            let end = if done == 0 {
                count.div_ceil(16 * self.shared.members as u32)
            } else {
                spent = start.elapsed();
                // Each piece costs a look at the clock, so take as much as cannot go badly wrong at this rate.
                let growth = if spent > WORTH_SHARING { 1 } else { (4 * WORTH_SHARING).div_duration_f32(spent) as u32 };
                count.min(u32::saturating_mul(done, growth))
            };
            (end > done).then(|| std::mem::replace(&mut done, end)..end)
        }));
        (done, spent)
    }

    /// Runs `range`, the end of a job, with the whole team. Returns the time that the members spent on it.
    fn share(&self, slot: &Slot, range: Range<u32>, balance: bool, work: &Work<'_>) -> Duration {
        self.started.call_once(|| self.start_threads());
        let job = Job { work, panic: Mutex::new(None) };
        let state = &slot.state;
        state.job.store((&raw const job).cast_mut().cast(), Relaxed);
        state.balance.store(balance, Relaxed);
        state.nanoseconds.store(0, Relaxed);
        state.unfinished.store(range.end - range.start, Relaxed);
        let members = self.shared.members as u64;
        let boundary = |member: u64| ((u64::from(range.end) * member).div_ceil(members) as u32).max(range.start);
        for (member, share) in (0..).zip(&slot.shares) {
            share.set(boundary(member)..boundary(member + 1));
        }
        // Each thread that wakes rouses two more, so the caller pays for two however large the team is.
        self.shared.news.raise(2);

        slot.take_part(0, true);
        state.finished.wait_until(|| state.unfinished.load(Acquire) == 0);
        let spent = Duration::from_nanos(state.nanoseconds.load(Relaxed));
        slot.taken.store(false, Release);
        if let Some(payload) = job.panic.lock().take() {
            panic::resume_unwind(payload);
        }
        spent
    }

    fn start_threads(&self) {
        for member in 1..self.shared.members {
            let shared = Arc::clone(&self.shared);
            if let Err(error) = sync::spawn(format!("oxacc-cpu-{member}"), move || shared.serve(member)) {
                tracing::warn!("the CPU device runs on {member} threads, as no more could be started: {error}");
                break;
            }
        }
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.shared.dismissed.store(true, Release);
        self.shared.news.raise(Signal::ALL);
    }
}

impl Shared {
    fn serve(&self, member: usize) {
        loop {
            let seen = self.news.count();
            if self.dismissed.load(Acquire) {
                return;
            }
            let open = || self.slots.iter().filter(|slot| slot.state.unfinished.load(Relaxed) != 0);
            open().for_each(|slot| slot.take_part(member, false));
            if self.news.wait_past(seen) == sync::Waited::Asleep && open().next().is_some() {
                self.news.wake(2);
            }
        }
    }
}

impl Slot {
    /// Runs `member`'s share, then what can be stolen. The job's `owner` leaves nothing unclaimed.
    fn take_part(&self, member: usize, owner: bool) {
        let state = &self.state;
        let balance = state.balance.load(Relaxed);
        let pieces = if balance { 16 } else { 2 };
        // Looking at a share takes its cache line from its member, which a short job cannot afford everywhere.
        let reach = if balance || owner { self.shares.len() } else { 3 };
        let (before, after) = self.shares.split_at(member);
        let mut shares = after.iter().chain(before).take(reach).enumerate().peekable();
        let mut claimed = 0;
        let mut claims = iter::from_fn(|| {
            while let Some(&(distance, share)) = shares.peek() {
                if let Some(range) = share.claim(pieces, distance == 0) {
                    claimed += range.end - range.start;
                    return Some(range);
                }
                shares.next().filter(|_| state.unfinished.load(Relaxed) != claimed)?;
            }
            None
        })
        .fuse()
        .peekable();
        if claims.peek().is_none() {
            return;
        }
        let start = Instant::now();
        // SAFETY: the first claim acquired what the owner stored before it filled the share. The owner keeps the job
        // alive until `unfinished` is zero, and that claim counts in it until the end of this function.
        let job = unsafe { &*state.job.load(Relaxed) };
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| (job.work)(&mut claims))) {
            *job.panic.lock() = Some(payload);
        }
        claims.for_each(drop);
        state.nanoseconds.fetch_add(start.elapsed().saturating_sub(COST_OF_JOINING).as_nanos() as u64, Relaxed);
        if state.unfinished.fetch_sub(claimed, Release) == claimed && !owner {
            state.finished.raise(Signal::ALL);
        }
    }
}

/// A range in one word, so that both of its ends can be claimed atomically.
#[derive(Default)]
struct Share(AtomicU64);

impl Share {
    fn set(&self, range: Range<u32>) {
        self.0.store(Self::pack(range), Release);
    }

    /// Takes one of `pieces` parts of what is left.
    fn claim(&self, pieces: u32, from_front: bool) -> Option<Range<u32>> {
        let split = |word: u64| {
            let (start, end) = (word as u32, (word >> 32) as u32);
            let size = (end - start).div_ceil(pieces);
            let (claimed, left) = if from_front {
                (start..start + size, start + size..end)
            } else {
                (end - size..end, start..end - size)
            };
            (size > 0).then_some((claimed, Self::pack(left)))
        };
        let before = self.0.try_update(Acquire, Relaxed, |word| Some(split(word)?.1)).ok()?;
        Some(split(before)?.0)
    }

    fn pack(range: Range<u32>) -> u64 {
        u64::from(range.start) | u64::from(range.end) << 32
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::thread;

    use super::*;

    fn assert_covers_once(team: &Team, count: u32, cost: &Cost) {
        let visits: Vec<_> = (0..count).map(|_| AtomicU32::new(0)).collect();
        team.run_each(count, cost, |range| range.for_each(|unit| _ = visits[unit as usize].fetch_add(1, Relaxed)));
        assert!(visits.iter().all(|visits| visits.load(Relaxed) == 1), "{count} units");
    }

    #[test]
    fn every_unit_runs_once_whatever_the_history_says() {
        for members in [1, 2, 5] {
            let team = Team::new(members);
            for count in [0, 1, 2, 3, 7, 64, 1000, 100_003] {
                for nanoseconds in [0, 10_000, u64::MAX] {
                    assert_covers_once(&team, count, &Cost(AtomicU64::new(nanoseconds)));
                }
            }
        }
    }

    #[test]
    fn more_callers_than_slots_share_one_team() {
        let team = Team::new(3);
        thread::scope(|scope| {
            for _ in 0..2 * SLOTS {
                scope.spawn(|| (0..200).for_each(|count| assert_covers_once(&team, count, &Cost::unknown())));
            }
        });
    }

    #[test]
    fn each_member_keeps_to_its_share() {
        let team = Team::new(6);
        let all_running = Barrier::new(6);
        for _ in 0..3 {
            team.run_each(6, &Cost::unknown(), |range| {
                if range.start > 0 {
                    assert_eq!(thread::current().name(), Some(&*format!("oxacc-cpu-{}", range.start)));
                }
                all_running.wait();
            });
            // Long enough for the members to go to sleep, so that they must wake each other.
            thread::sleep(Duration::from_millis(5));
        }
    }

    #[test]
    fn the_rest_of_a_stalled_share_is_stolen() {
        let team = Team::new(2);
        let finished = AtomicU32::new(0);
        team.run_each(16, &Cost::unknown(), |range| {
            while range.start == 0 && finished.load(Relaxed) < 16 - range.end {
                thread::yield_now();
            }
            finished.fetch_add(range.end - range.start, Relaxed);
        });
        assert_eq!(finished.into_inner(), 16);
    }

    #[test]
    fn a_job_that_outgrows_its_history_is_shared() {
        let team = Team::new(2);
        let (caller, helped) = (thread::current().id(), AtomicBool::new(false));
        team.run_each(32, &Cost::of(Duration::ZERO), |range| {
            helped.fetch_or(thread::current().id() != caller, Relaxed);
            thread::sleep(2 * WORTH_SHARING);
            while range.start > 0 && !helped.load(Relaxed) {
                thread::yield_now();
            }
        });
        assert!(helped.into_inner());
    }

    #[test]
    fn a_panic_reaches_the_caller_and_spares_the_team() {
        let team = Team::new(3);
        let job = || team.run_each(9, &Cost::unknown(), |range| assert!(!range.contains(&8)));
        assert!(panic::catch_unwind(AssertUnwindSafe(job)).is_err());
        assert_covers_once(&team, 100, &Cost::unknown());
    }
}
