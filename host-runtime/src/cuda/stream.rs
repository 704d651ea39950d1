//! Streams and events, and the small buffers that a stream's work reads after the call that queued it has returned.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::context::Context;
use super::driver::{
    CU_EVENT_DEFAULT, CU_EVENT_DISABLE_TIMING, CU_STREAM_DEFAULT, CU_STREAM_NON_BLOCKING, CUdeviceptr, CUevent,
    CUstream, Called, Driver, output,
};
use crate::DeviceAddress;
use crate::device::{EventKind, StreamKind};

/// The driver sends a pageable upload of up to this size along with its commands, which beats a pinned copy.
pub(super) const INLINE_BYTES: usize = 64 << 10;

pub(super) struct CudaEvent {
    context: Arc<Context>,
    pub handle: CUevent,
}

impl CudaEvent {
    pub fn new(context: &Arc<Context>, kind: EventKind) -> Called<Self> {
        let flags = if kind == EventKind::Timing { CU_EVENT_DEFAULT } else { CU_EVENT_DISABLE_TIMING };
        let driver = context.enter()?;
        // SAFETY: the context is current.
        let handle = output(|event| unsafe { driver.cuEventCreate(event, flags) })?;
        Ok(Self { context: Arc::clone(context), handle })
    }
}

impl Drop for CudaEvent {
    fn drop(&mut self) {
        // SAFETY: the event is ours. The driver keeps it for as long as queued work refers to it.
        self.context.release(|driver| unsafe { driver.cuEventDestroy(self.handle) });
    }
}

/// A stream of ours, one of the program's, or the default stream.
pub(super) struct CudaStream {
    context: Arc<Context>,
    pub handle: CUstream,
    pub kind: StreamKind,
    owned: bool,
    outbox: Mutex<Outbox>,
    table: Mutex<Table>,
}

/// Copies of small uploads. The manual does not promise that an asynchronous copy has read its source on return.
#[derive(Default)]
struct Outbox {
    filling: Vec<u8>,
    /// The last full buffer, and the point in the stream after its uploads.
    draining: Option<(Vec<u8>, CudaEvent)>,
}

/// Device memory for the argument table of a kernel that takes a pointer to one. The stream's order makes one enough.
#[derive(Default)]
struct Table {
    address: CUdeviceptr,
    capacity: usize,
    contents: Vec<u8>,
}

impl CudaStream {
    pub fn create(context: &Arc<Context>, kind: StreamKind) -> Called<Self> {
        let flags = if kind == StreamKind::Blocking { CU_STREAM_DEFAULT } else { CU_STREAM_NON_BLOCKING };
        let driver = context.enter()?;
        // SAFETY: the context is current.
        let mut stream = Self::borrow(context, output(|stream| unsafe { driver.cuStreamCreate(stream, flags) })?);
        (stream.kind, stream.owned) = (kind, true);
        Ok(stream)
    }

    /// Wraps a stream that is not ours to destroy.
    pub fn borrow(context: &Arc<Context>, handle: CUstream) -> Self {
        let (outbox, table) = Default::default();
        Self { context: Arc::clone(context), handle, kind: StreamKind::Blocking, owned: false, outbox, table }
    }

    /// Whether the handle means "the current context's default stream": null, `CU_STREAM_LEGACY` or `_PER_THREAD`.
    fn is_implicit(&self) -> bool {
        self.handle.0 <= 2
    }

    /// Queues an upload of a copy of `source`, in one driver call.
    ///
    /// # Safety
    /// The destination is device memory that stays allocated until the copy has run.
    pub unsafe fn upload_small(&self, destination: DeviceAddress, source: &[u8]) -> Called {
        let mut outbox = self.outbox.lock();
        if outbox.filling.capacity() - outbox.filling.len() < source.len() {
            self.rotate(&mut outbox, source.len())?;
        }
        let start = outbox.filling.len();
        outbox.filling.extend_from_slice(source);
        // SAFETY: the buffer has not moved, and is neither reused nor freed until the stream has passed this point.
        let call = |driver: &'static Driver| unsafe {
            driver.cuMemcpyHtoDAsync(destination.0, outbox.filling[start..].as_ptr(), source.len(), self.handle)
        };
        if self.is_implicit() { call(*self.context.enter()?) } else { self.context.try_then_enter(call) }
    }

    fn rotate(&self, outbox: &mut Outbox, needed: usize) -> Called {
        if !outbox.filling.is_empty() {
            let driver = self.context.enter()?;
            let (drained, event) = match &mut outbox.draining {
                Some(draining) => draining,
                none => none.insert((Vec::new(), CudaEvent::new(&self.context, EventKind::Ordering)?)),
            };
            // SAFETY: the event and the stream belong to the current context.
            unsafe {
                driver.cuEventSynchronize(event.handle)?;
                driver.cuEventRecord(event.handle, self.handle)?;
            }
            std::mem::swap(drained, &mut outbox.filling);
            outbox.filling.clear();
        }
        outbox.filling.reserve(needed.max(4 * INLINE_BYTES));
        Ok(())
    }

    /// Calls `launch` with the address at which the stream's next work will find `contents`.
    pub fn with_table(&self, contents: &[u8], launch: impl FnOnce(DeviceAddress) -> Called) -> Called {
        if contents.is_empty() {
            return launch(DeviceAddress::NULL);
        }
        let mut table = self.table.lock();
        if table.capacity < contents.len() {
            let driver = self.context.enter()?;
            let (old, capacity) = (std::mem::take(&mut *table), contents.len().next_power_of_two().max(4096));
            // SAFETY: the context is current, and once the stream is idle nothing uses the old table.
            unsafe {
                if old.capacity > 0 {
                    driver.cuStreamSynchronize(self.handle)?;
                    driver.cuMemFree(old.address)?;
                }
                table.address = output(|address| driver.cuMemAlloc(address, capacity))?;
            }
            table.capacity = capacity;
        }
        // Kernels only read their table, and a loop launches them with the same one again and again.
        if table.contents != contents {
            table.contents.clear();
            // SAFETY: the table is large enough, and is freed only after the stream's work.
            unsafe { self.upload_small(DeviceAddress(table.address), contents) }?;
            table.contents.extend_from_slice(contents);
        }
        launch(DeviceAddress(table.address))
    }
}

impl Drop for CudaStream {
    fn drop(&mut self) {
        let outbox = self.outbox.lock();
        let has_uploaded = !outbox.filling.is_empty() || outbox.draining.is_some();
        if has_uploaded || self.owned {
            // SAFETY: the context is current. The program may have destroyed a stream of its own, so that is not named.
            self.context.release(|driver| unsafe {
                let drained = match (has_uploaded, self.owned) {
                    (false, _) => Ok(()),
                    (true, true) => driver.cuStreamSynchronize(self.handle),
                    (true, false) => driver.cuCtxSynchronize(),
                };
                let Table { address, capacity, .. } = *self.table.lock();
                let freed = if capacity > 0 { driver.cuMemFree(address) } else { Ok(()) };
                drained.and(freed).and(if self.owned { driver.cuStreamDestroy(self.handle) } else { Ok(()) })
            });
        }
    }
}

/// Turns the times of events, which the driver gives only as differences, into the host's.
#[derive(Default)]
pub(super) struct Clock(Mutex<Option<Anchor>>);

/// An event whose time on the host's clock is known.
struct Anchor {
    stream: CudaStream,
    event: CudaEvent,
    time: Option<Instant>,
}

impl Clock {
    /// A difference is a `float` of milliseconds, which keeps its microseconds only for a few seconds.
    const ANCHOR_LIFE: Duration = Duration::from_secs(1);

    pub fn time_of(&self, context: &Arc<Context>, event: &CudaEvent) -> Called<Instant> {
        let driver = context.enter()?;
        let mut anchor = self.0.lock();
        let anchor = match &mut *anchor {
            Some(anchor) => anchor,
            none => {
                let stream = CudaStream::create(context, StreamKind::Independent)?;
                none.insert(Anchor { stream, event: CudaEvent::new(context, EventKind::Timing)?, time: None })
            }
        };
        // SAFETY: the events and the stream belong to the current context.
        unsafe {
            let time = match anchor.time.take().filter(|time| time.elapsed() < Self::ANCHOR_LIFE) {
                Some(time) => time,
                None => {
                    driver.cuEventRecord(anchor.event.handle, anchor.stream.handle)?;
                    driver.cuEventSynchronize(anchor.event.handle)?;
                    Instant::now()
                }
            };
            anchor.time = Some(time);
            let after: f32 = output(|after| driver.cuEventElapsedTime(after, anchor.event.handle, event.handle))?;
            let distance = Duration::try_from_secs_f64(f64::from(after.abs()) / 1e3).unwrap_or_default();
            Ok(if after < 0.0 { time - distance } else { time + distance })
        }
    }
}
