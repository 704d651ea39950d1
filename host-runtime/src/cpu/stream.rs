//! The order of work on the CPU device.
//!
//! Each stream has a thread that runs its [`Work`] in order. The default stream has none: its work runs on the caller,
//! once the blocking streams have finished what they held. Both count their progress on a [`Timeline`].

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::work::{Executor, Work};
use crate::device::{DeviceError, Result, StreamKind};
use crate::sync::{self, Process, Signal};

/// A program that queues more than this waits, as it does on a card, so that memory stays flat.
const MAX_PENDING: u64 = 1024;

/// How much of a stream's work has been submitted, and how much of it has finished.
#[derive(Debug, Default)]
struct Timeline {
    submitted: CachePadded<AtomicU64>,
    finished: AtomicU64,
    advanced: Signal,
    /// Whose threads advance it.
    process: Process,
}

impl Timeline {
    fn end(self: &Arc<Self>) -> Point {
        Point { timeline: Arc::clone(self), position: self.submitted.load(Acquire) }
    }

    fn pending(&self) -> u64 {
        let finished = self.finished.load(Acquire);
        self.submitted.load(Acquire) - finished
    }

    /// Takes the next position. The scheduler's lock must be held.
    fn submit(&self) -> u64 {
        let position = self.submitted.load(Relaxed) + 1;
        self.submitted.store(position, Release);
        position
    }

    fn finish(&self, position: u64) {
        self.finished.store(position, Release);
        self.advanced.raise(Signal::ALL);
    }

    fn has_reached(&self, position: u64) -> Result<bool> {
        Ok(self.finished.load(Acquire) >= position || self.process.expect_current().map(|()| false)?)
    }

    fn wait(&self, position: u64) -> Result<()> {
        if !self.has_reached(position)? {
            self.advanced.wait_until(|| self.finished.load(Acquire) >= position);
        }
        Ok(())
    }
}

/// A position in a stream.
#[derive(Clone, Debug)]
pub(super) struct Point {
    timeline: Arc<Timeline>,
    position: u64,
}

impl Point {
    pub fn is_reached(&self) -> Result<bool> {
        self.timeline.has_reached(self.position)
    }

    pub fn wait(&self) -> Result<()> {
        self.timeline.wait(self.position)
    }
}

/// A stream other than the default one. Once it is dropped, its thread finishes what is queued and ends.
pub(super) struct CpuStream {
    kind: StreamKind,
    timeline: Arc<Timeline>,
    inbox: Arc<Inbox>,
    /// Whether the thread has been started, which the first work does. Guarded by the scheduler's lock.
    started: AtomicBool,
}

#[derive(Default)]
struct Inbox {
    work: Mutex<Vec<Work>>,
    closed: AtomicBool,
    changed: Signal,
}

impl CpuStream {
    pub fn new(kind: StreamKind) -> Self {
        Self { kind, timeline: Arc::default(), inbox: Arc::default(), started: AtomicBool::new(false) }
    }

    /// The point after all that has been queued so far.
    pub fn end(&self) -> Point {
        self.timeline.end()
    }

    /// How many pieces of work have not finished.
    pub fn pending(&self) -> u64 {
        self.timeline.pending()
    }

    fn start(&self, executor: &Arc<Executor>) -> Result<()> {
        let (inbox, timeline, executor) = (Arc::clone(&self.inbox), Arc::clone(&self.timeline), Arc::clone(executor));
        sync::spawn("oxacc-queue".to_owned(), move || serve(&inbox, &timeline, &executor))
            .map_err(|error| DeviceError::Call { call: "pthread_create", message: error.to_string() })?;
        self.started.store(true, Relaxed);
        Ok(())
    }
}

impl Drop for CpuStream {
    fn drop(&mut self) {
        self.inbox.closed.store(true, Release);
        self.inbox.changed.raise(1);
    }
}

fn serve(inbox: &Inbox, timeline: &Timeline, executor: &Executor) {
    let mut batch = Vec::new();
    let mut position = 0;
    loop {
        let seen = inbox.changed.count();
        let closed = inbox.closed.load(Acquire);
        std::mem::swap(&mut batch, &mut *inbox.work.lock());
        for work in batch.drain(..) {
            executor.run_queued(work);
            position += 1;
            timeline.finish(position);
        }
        if closed {
            return;
        }
        inbox.changed.wait_past(seen);
    }
}

/// Orders the streams of one device with its default stream.
pub(super) struct Scheduler {
    executor: Arc<Executor>,
    default: Arc<Timeline>,
    /// Every stream that has unfinished work, and some that no longer do.
    busy: Mutex<Vec<(StreamKind, Arc<Timeline>)>>,
}

impl Scheduler {
    pub fn new(executor: Arc<Executor>) -> Self {
        Self { executor, default: Arc::default(), busy: Mutex::default() }
    }

    /// Whether work that is submitted to `stream` now would have nothing to wait for.
    pub fn is_clear(&self, stream: &CpuStream) -> bool {
        stream.pending() == 0 && (stream.kind == StreamKind::Independent || self.default.pending() == 0)
    }

    /// Queues `work`, waiting first if the stream is full.
    pub fn submit(&self, stream: &CpuStream, work: Work) -> Result<()> {
        let timeline = &stream.timeline;
        timeline.process.expect_current()?;
        if timeline.pending() >= MAX_PENDING {
            timeline.wait(timeline.submitted.load(Acquire) - MAX_PENDING / 2)?;
        }
        let mut busy = self.busy.lock();
        if !stream.started.load(Relaxed) {
            stream.start(&self.executor)?;
        }
        if !busy.iter().any(|(_, listed)| Arc::ptr_eq(listed, timeline)) {
            busy.retain(|(_, listed)| listed.pending() > 0);
            busy.push((stream.kind, Arc::clone(timeline)));
        }
        let follows_default = stream.kind == StreamKind::Blocking && self.default.pending() > 0;
        let mut inbox = stream.inbox.work.lock();
        for work in follows_default.then(|| Work::Wait(self.default.end())).into_iter().chain([work]) {
            timeline.submit();
            inbox.push(work);
        }
        drop((inbox, busy));
        stream.inbox.changed.raise(1);
        Ok(())
    }

    /// Runs `work` on the calling thread, as a piece of the default stream's work.
    pub fn run_in_default(&self, work: impl FnOnce()) -> Result<()> {
        /// Lets the next piece run, even after a panic.
        struct Turn<'a>(&'a Timeline, u64);
        impl Drop for Turn<'_> {
            fn drop(&mut self) {
                self.0.finish(self.1);
            }
        }

        let (position, earlier) = {
            let mut busy = self.busy.lock();
            (self.default.submit(), Self::ends(&mut busy, |kind| kind == StreamKind::Blocking))
        };
        self.default.wait(position - 1)?;
        let _turn = Turn(&self.default, position);
        earlier.iter().try_for_each(Point::wait)?;
        self.executor.check()?;
        work();
        Ok(())
    }

    /// Waits for the default stream, and for the streams whose kind is `selected`.
    pub fn wait_for(&self, selected: impl Fn(StreamKind) -> bool) -> Result<()> {
        let ends = Self::ends(&mut self.busy.lock(), selected);
        ends.iter().try_for_each(Point::wait)?;
        self.default.wait(self.default.submitted.load(Acquire))
    }

    fn ends(busy: &mut Vec<(StreamKind, Arc<Timeline>)>, selected: impl Fn(StreamKind) -> bool) -> SmallVec<Point, 4> {
        busy.retain(|(_, timeline)| timeline.pending() > 0);
        busy.iter().filter(|(kind, _)| selected(*kind)).map(|(_, timeline)| timeline.end()).collect()
    }
}
