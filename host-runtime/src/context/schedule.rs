//! What we know of the queues' progress without asking the device.
//!
//! Each piece of queued work takes the next [`Ticket`], after it has been issued. So waiting for a queue proves that
//! its work is done up to the last ticket taken before the wait began.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::device::{self, Device, Event, EventKind, Stream};
use crate::{Error, Result};

/// How many of a queue's kernels are remembered, to name the suspects after a fault.
const SUSPECTS: usize = 8;

/// A queue of one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(u32);

/// A place in the order in which work was given to all of a device's queues.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

#[derive(Debug)]
pub(super) struct Queue {
    pub stream: Stream,
    pub number: Option<i32>,
    /// Whether synchronous work is known to wait for it.
    pub blocking: bool,
    /// Whether the program has seen its stream.
    pub exposed: bool,
    submitted: Ticket,
    completed: Ticket,
    /// An event that was recorded at a ticket, to learn of progress while the queue stays busy.
    marker: Option<(Event, Ticket)>,
    kernels: Vec<Arc<str>>,
}

impl Queue {
    fn is_busy(&self) -> bool {
        self.completed < self.submitted
    }

    fn complete(&mut self, ticket: Ticket) {
        self.completed = self.completed.max(ticket);
        if !self.is_busy() {
            self.kernels.clear();
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Schedule {
    queues: BTreeMap<QueueId, Queue>,
    created: u32,
    latest: Ticket,
    /// Every queue has passed this ticket.
    settled: Ticket,
}

impl Schedule {
    pub fn latest(&self) -> Ticket {
        self.latest
    }

    pub fn has_passed(&self, ticket: Ticket) -> bool {
        ticket <= self.settled
    }

    pub fn is_idle(&self) -> bool {
        self.has_passed(self.latest)
    }

    pub fn add(&mut self, stream: Stream, blocking: bool) -> QueueId {
        self.created += 1;
        let (id, submitted, completed) = (QueueId(self.created), self.latest, self.latest);
        let (number, exposed, marker, kernels) = (None, false, None, Vec::new());
        self.queues.insert(id, Queue { stream, number, blocking, exposed, submitted, completed, marker, kernels });
        id
    }

    pub fn remove(&mut self, id: QueueId) -> Option<Queue> {
        self.queues.remove(&id)
    }

    pub fn queue(&mut self, id: QueueId) -> Result<&mut Queue> {
        self.queues.get_mut(&id).ok_or(Error::Misuse("the queue has been destroyed"))
    }

    /// The stream that carries a queue's work. Synchronous work has none.
    pub fn stream(&mut self, id: Option<QueueId>) -> Result<Option<Stream>> {
        id.map(|id| Ok(self.queue(id)?.stream.clone())).transpose()
    }

    /// Notes that work has been issued to a queue.
    pub fn submit(&mut self, id: QueueId, kernel: Option<&Arc<str>>) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        if !queue.is_busy() {
            queue.completed = self.latest;
        }
        self.latest.0 += 1;
        queue.submitted = self.latest;
        if let Some(kernel) = kernel
            && queue.kernels.len() < SUSPECTS
            && !queue.kernels.iter().any(|known| Arc::ptr_eq(known, kernel))
        {
            queue.kernels.push(kernel.clone());
        }
    }

    /// Notes that the chosen queues have passed a ticket.
    pub fn complete(&mut self, ticket: Ticket, chosen: impl Fn(QueueId, &Queue) -> bool) {
        self.settled = self.latest;
        for (&id, queue) in &mut self.queues {
            if chosen(id, queue) {
                queue.complete(ticket);
            }
            if queue.is_busy() {
                self.settled = self.settled.min(queue.completed);
            }
        }
    }

    /// Asks how far the busy queues have come, and leaves a marker in each for the next time. It does not wait.
    pub fn poll(&mut self, device: &dyn Device) -> device::Result<()> {
        for queue in self.queues.values_mut().filter(|queue| queue.is_busy()) {
            let event = match queue.marker.clone() {
                Some((event, ticket)) if ticket > queue.completed => {
                    if !device.is_reached(&event)? {
                        continue;
                    }
                    queue.complete(ticket);
                    event
                }
                Some((event, _)) => event,
                None => device.create_event(EventKind::Ordering)?,
            };
            if queue.is_busy() {
                device.record(&event, Some(&queue.stream))?;
                queue.marker = Some((event, self.latest));
            }
        }
        self.complete(self.settled, |_, _| false);
        Ok(())
    }

    /// The kernels that may still have been running, with their queues' `async` numbers.
    pub fn suspects(&self) -> impl Iterator<Item = (&str, Option<i32>)> {
        self.queues.values().flat_map(|queue| queue.kernels.iter().map(|kernel| (&**kernel, queue.number)))
    }
}
