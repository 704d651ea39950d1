//! The operations of one device whose times are not known yet.
//!
//! Each is bracketed by two timing events in its stream. Nothing here waits for the device, so observing a program does
//! not change what overlaps in it.

use std::collections::VecDeque;
use std::range::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::activity::{self, Activity, Nanos, Operation, Queue};
use super::{Recorder, Views};
use crate::device::{Device, Event, EventKind, Result, Stream};

/// Finished operations are collected after this many more have been submitted.
const BATCH: u32 = 128;

pub struct Pending {
    device: Arc<dyn Device>,
    pub recorder: &'static Recorder,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    lanes: FxHashMap<u32, Lane>,
    /// How many items the lanes hold.
    waiting: usize,
    since_collection: u32,
    spare: Vec<Bracket>,
}

struct Lane {
    queue: Arc<Queue>,
    items: VecDeque<Item>,
    /// When the last operation that has left the lane ended.
    busy_until: Nanos,
}

enum Item {
    Work(Operation, Bracket),
    /// The point that the operation with this id, on another queue, waits for.
    Awaited(u64),
}

/// The events before and after an operation.
pub struct Bracket([Event; 2]);

impl Pending {
    pub fn new(device: Arc<dyn Device>, recorder: &'static Recorder) -> Self {
        Self { device, recorder, state: Mutex::default() }
    }

    /// Marks the start of an operation. Returns `None` if the time of the call itself will do.
    pub fn open(&self, stream: Option<&Stream>) -> Result<Option<Bracket>> {
        let mut state = self.state.lock();
        // With nothing to wait for, the CPU device runs synchronous work there and then.
        if stream.is_none() && state.waiting == 0 && !self.device.info().shared_with_foreign_code {
            return Ok(None);
        }
        let spare = state.spare.pop();
        drop(state);
        let event = || self.device.create_event(EventKind::Timing);
        let bracket = spare.map_or_else(|| Ok(Bracket([event()?, event()?])), Result::<_>::Ok)?;
        self.device.record(&bracket.0[0], stream)?;
        Ok(Some(bracket))
    }

    /// Marks its end.
    pub fn shut(&self, bracket: &Bracket, stream: Option<&Stream>) -> Result<()> {
        self.device.record(&bracket.0[1], stream)
    }

    /// Reports the operation once its bracket has been reached.
    pub fn push(&self, operation: Operation, bracket: Bracket) {
        let queue = operation.queue.clone();
        self.push_item(queue, Item::Work(operation, bracket));
    }

    /// Notes that the operation `waiter` waits for all that `queue` has been given.
    pub fn push_awaited(&self, queue: Arc<Queue>, waiter: u64) {
        self.push_item(queue, Item::Awaited(waiter));
    }

    fn push_item(&self, queue: Arc<Queue>, item: Item) {
        let mut state = self.state.lock();
        let lane = state.lanes.entry(queue.id).or_insert(Lane { queue, items: VecDeque::new(), busy_until: 0 });
        lane.items.push_back(item);
        state.waiting += 1;
        state.since_collection += 1;
        if state.since_collection >= BATCH {
            self.drain(&mut state, false);
        }
    }

    /// Reports what has finished.
    pub fn collect(&self) {
        self.drain(&mut self.state.lock(), false);
    }

    /// Reports everything, with no time on the device for what has not finished.
    pub fn close(&self) {
        self.drain(&mut self.state.lock(), true);
    }

    fn drain(&self, state: &mut State, closing: bool) {
        let State { lanes, waiting, since_collection, spare } = state;
        let views = &mut *self.recorder.views.lock();
        *since_collection = 0;
        for lane in lanes.values_mut() {
            // Work on a stream ends in order, and after a fault none of it will be seen to.
            let is_over = |bracket: &Bracket| closing || self.device.is_reached(&bracket.0[1]).unwrap_or(true);
            let all_over = matches!(lane.items.back(), Some(Item::Work(_, last)) if is_over(last));
            let is_due = |item: &mut Item| all_over || !matches!(item, Item::Work(_, bracket) if !is_over(bracket));
            while let Some(item) = lane.items.pop_front_if(is_due) {
                *waiting -= 1;
                spare.extend(self.report(lane, item, views));
            }
        }
        // Nobody else holds a queue that has been destroyed.
        lanes.retain(|_, lane| Arc::strong_count(&lane.queue) > 1 || !lane.items.is_empty());
    }

    fn report(&self, lane: &mut Lane, item: Item, views: &mut Views) -> Option<Bracket> {
        let (mut operation, bracket) = match item {
            Item::Work(operation, bracket) => (operation, bracket),
            Item::Awaited(waiter) => {
                views.add(&Activity::Awaited { waiter, queue: &lane.queue, time: lane.busy_until });
                return None;
            }
        };
        if let [Ok(start), Ok(end)] = bracket.0.each_ref().map(|event| self.device.event_time(event)) {
            // A GPU's clock is matched to the host's only roughly.
            let start = activity::nanos(start).max(operation.on_host.start).max(lane.busy_until);
            lane.busy_until = activity::nanos(end).max(start + 2);
            operation.on_device = Some(Range { start, end: lane.busy_until });
        }
        views.add(&Activity::Done(&operation));
        operation.on_device.map(|_| bracket)
    }
}
