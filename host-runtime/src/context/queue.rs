//! Queues: making them, waiting for them, ordering them and sharing their streams.

use super::{Context, QueueId};
use crate::Result;
use crate::device::{EventKind, NativeHandle, Note, Stream, StreamKind};

impl Context {
    /// Makes a queue.
    pub fn create_queue(&self, kind: StreamKind) -> Result<QueueId> {
        let stream = self.device.create_stream(kind)?;
        Ok(self.state.lock().schedule.add(stream, kind == StreamKind::Blocking))
    }

    /// Waits for a queue, and destroys it.
    pub fn destroy_queue(&self, queue: QueueId) -> Result<()> {
        let waited = self.wait(queue);
        let removed = self.state.lock().schedule.remove(queue);
        drop(removed);
        waited
    }

    /// Gives a queue the program's own `async` number.
    pub fn name_queue(&self, queue: QueueId, number: i32) -> Result<()> {
        let mut state = self.state.lock();
        let queue = state.schedule.queue(queue)?;
        queue.number = Some(number);
        self.device.note(Note::StreamNumber(&queue.stream, number));
        Ok(())
    }

    /// Whether all of a queue's work has finished, and its downloads have landed.
    pub fn is_idle(&self, queue: QueueId) -> Result<bool> {
        self.explaining(|| self.learn_progress(queue, |stream| self.device.is_idle(stream)))
    }

    /// Waits for all of a queue's work.
    pub fn wait(&self, queue: QueueId) -> Result<()> {
        let wait = |stream: &Stream| self.device.synchronize(Some(stream)).map(|()| true);
        self.explaining(|| self.learn_progress(queue, wait)).map(drop)
    }

    /// Makes the later work of `waiter` wait for all that `first` has been given.
    pub fn order(&self, first: QueueId, waiter: QueueId) -> Result<()> {
        if first == waiter {
            return Ok(());
        }
        self.explaining(|| {
            let event = self.device.create_event(EventKind::Ordering)?;
            self.device.record(&event, Some(&self.issue_all_to(first)?))?;
            Ok(self.device.wait_event(&self.issue_all_to(waiter)?, &event)?)
        })
    }

    /// The queue's `CUstream`. From now on it carries all the queue's work, with nothing held back.
    pub fn expose_stream(&self, queue: QueueId) -> Result<NativeHandle> {
        self.state.lock().schedule.queue(queue)?.exposed = true;
        Ok(self.device.native_stream(&self.issue_all_to(queue)?))
    }

    /// Waits for a queue, then moves it to a stream of the program's.
    ///
    /// # Safety
    /// As for [`Device::adopt_stream`](crate::device::Device::adopt_stream).
    pub unsafe fn adopt_stream(&self, queue: QueueId, native: NativeHandle) -> Result<()> {
        if self.expose_stream(queue)? == native {
            return Ok(());
        }
        self.wait(queue)?;
        // SAFETY: the caller vouches for the stream.
        let stream = unsafe { self.device.adopt_stream(native) }?;
        let mut state = self.state.lock();
        let queue = state.schedule.queue(queue)?;
        queue.blocking = false;
        queue.stream = stream;
        Ok(())
    }

    /// Waits for everything on the device.
    pub fn drain(&self) -> Result<()> {
        let _resizing = self.resizing.lock();
        self.explaining(|| self.drain_and_reclaim())
    }

    /// Asks the device whether the queue is idle, in a way that may wait, and draws the conclusions.
    fn learn_progress(&self, queue: QueueId, ask: impl FnOnce(&Stream) -> crate::device::Result<bool>) -> Result<bool> {
        let stream = self.issue_all_to(queue)?;
        let ticket = self.state.lock().schedule.latest();
        let idle = ask(&stream)?;
        if idle {
            self.state.lock().schedule.complete(ticket, |id, _| id == queue);
            self.trim_if_settled()?;
        }
        Ok(idle)
    }

    /// The queue's stream, once it has been given everything.
    fn issue_all_to(&self, queue: QueueId) -> Result<Stream> {
        let mut state = self.state.lock();
        self.issue_held(&mut state)?;
        Ok(state.schedule.queue(queue)?.stream.clone())
    }
}
