//! The order among queues, by vector clocks, and conflicts between work that nothing orders.
//!
//! Synchronous work follows all that was queued and has finished before anything later, so it conflicts with nothing.

use std::sync::Arc;

use crate::memory::{AllocationId, Span, overlap};
use crate::report::{Place, Report};
use crate::{Checker, Rule};

/// How many footprints an allocation keeps. A conflict with an older one is missed.
const REMEMBERED_FOOTPRINTS: usize = 256;

/// A queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueId(usize);

/// How much of each queue's work is known to be done.
#[derive(Clone, Debug, Default)]
pub struct Clock(Vec<u64>);

impl Clock {
    fn includes(&self, Moment { queue, count }: Moment) -> bool {
        self.0.get(queue.0).is_some_and(|&known| known >= count)
    }

    fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(own, &other)| *own = other.max(*own));
    }
}

/// One piece of a queue's work.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    queue: QueueId,
    count: u64,
}

/// What the host and each queue have waited for.
#[derive(Debug, Default)]
pub struct Queues {
    host: Clock,
    clocks: Vec<Clock>,
    numbers: Vec<Option<i32>>,
}

impl Queues {
    /// A new queue.
    pub fn add(&mut self) -> QueueId {
        self.clocks.push(Clock::default());
        self.numbers.push(None);
        QueueId(self.clocks.len() - 1)
    }

    /// The program calls a queue `async(number)`.
    pub fn name(&mut self, queue: QueueId, number: i32) {
        self.numbers[queue.0] = Some(number);
    }

    /// The end of a queue's work so far, or of all queues'.
    pub fn end(&self, queue: Option<QueueId>) -> Clock {
        match queue {
            Some(queue) => self.clocks[queue.0].clone(),
            None => Clock(
                self.clocks.iter().enumerate().map(|(own, clock)| clock.0.get(own).copied().unwrap_or(0)).collect(),
            ),
        }
    }

    /// A queue's later work, or the host, waits for a point.
    pub fn wait(&mut self, waiter: Option<QueueId>, point: &Clock) {
        waiter.map_or(&mut self.host, |queue| &mut self.clocks[queue.0]).join(point);
    }

    /// The host waits for a queue, or for all.
    pub fn synchronize(&mut self, queue: Option<QueueId>) {
        self.wait(None, &self.end(queue));
    }

    /// Counts a new piece of work. Synchronous work has no moment.
    pub(crate) fn start(&mut self, queue: Option<QueueId>) -> Option<Moment> {
        let Some(queue) = queue else {
            self.synchronize(None);
            return None;
        };
        let clock = &mut self.clocks[queue.0];
        clock.join(&self.host);
        clock.0.resize(clock.0.len().max(queue.0 + 1), 0);
        clock.0[queue.0] += 1;
        Some(Moment { queue, count: clock.0[queue.0] })
    }

    /// What is written after `async` or `wait` to mean a queue.
    fn argument(&self, queue: QueueId) -> String {
        match self.numbers[queue.0] {
            Some(number @ 0..) => format!("({number})"),
            _ => String::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Work {
    Kernel(Arc<Place>),
    Upload,
    Download,
    Copy,
    Fill,
}

/// What one instruction of a kernel, or one copy, did to an allocation.
#[derive(Debug)]
pub struct Footprint {
    pub moment: Moment,
    pub work: Work,
    pub writes: bool,
    /// Whether it is atomic.
    pub synchronising: bool,
    /// In order, and apart.
    pub spans: Vec<Span>,
}

impl Footprint {
    /// The first address at which the two conflict, if nothing orders them.
    fn conflict(&self, other: &Self) -> Option<u64> {
        let is_plain_write = |footprint: &Self| footprint.writes && !footprint.synchronising;
        let is_copy = |footprint: &Self| footprint.place().is_none();
        let matters = is_plain_write(self)
            || is_plain_write(other)
            || (self.writes || other.writes) && (is_copy(self) || is_copy(other));
        self.spans.iter().take_while(|_| matters).find_map(|span| {
            let next = other.spans.get(other.spans.partition_point(|other| other.end <= span.start))?;
            overlap(span, next).next()
        })
    }

    fn place(&self) -> Option<&Place> {
        if let Work::Kernel(place) = &self.work { Some(place) } else { None }
    }

    fn describe(&self, queues: &Queues) -> String {
        let subject = match &self.work {
            Work::Kernel(place) => format!("the kernel at {place}"),
            Work::Upload => "a copy to the device".to_owned(),
            Work::Download => "a copy to the host".to_owned(),
            Work::Copy => "a copy within the device".to_owned(),
            Work::Fill => "a fill".to_owned(),
        };
        format!(
            "{subject} {} it on `async{}`",
            if self.writes { "writes" } else { "reads" },
            queues.argument(self.moment.queue)
        )
    }
}

impl Checker {
    /// Checks a footprint of the work that was started last against the earlier ones, and keeps it.
    pub(crate) fn add_footprint(&mut self, id: AllocationId, new: Footprint) {
        let (queues, own) = (&self.queues, new.moment.queue);
        let unordered = self.memory[id].footprints.iter().filter(|old| !queues.clocks[own.0].includes(old.moment));
        for (old, address) in unordered.filter_map(|old| Some((old, new.conflict(old)?))) {
            self.reporter.report(Rule::QueueConflict, new.place().into_iter().chain(old.place()), || Report {
                message: "two queues use the same memory, and nothing orders them".to_owned(),
                notes: vec![
                    format!("the memory is {}", self.memory.describe(address)),
                    format!("first {}", old.describe(queues)),
                    format!("then {}", new.describe(queues)),
                ],
                help: format!(
                    "add `wait{}` to the later directive, or use one queue",
                    queues.argument(old.moment.queue)
                ),
            });
        }
        let footprints = &mut self.memory[id].footprints;
        let is_replaced = |old: &Footprint| {
            old.moment.queue == own && (&old.work, old.writes, &old.spans) == (&new.work, new.writes, &new.spans)
        };
        footprints.retain(|old| !queues.host.includes(old.moment) && !is_replaced(old));
        footprints.drain(..footprints.len().saturating_sub(REMEMBERED_FOOTPRINTS));
        footprints.push(new);
    }
}
