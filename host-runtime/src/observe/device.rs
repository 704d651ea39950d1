//! A [`Device`] that stands in front of another, and reports each launch, copy, wait and allocation that passes.
//!
//! Its streams, events and kernels wrap the inner device's, to carry their names.

use std::ptr::NonNull;
use std::range::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;

use super::activity::{self, Action, Activity, Change, Direction, Operation, Queue, Transfer};
use super::log;
use super::names::{KernelName, Variable};
use super::pending::Pending;
use crate::DeviceAddress;
use crate::device::{
    Device, DeviceInfo, Dims, Ends, Event, EventKind, Kernel, KernelInfo, Launch, Module, ModuleSource, NativeHandle,
    Note, PinnedMemory, Region, RequestedDims, Result, Rows, Stream, StreamKind,
};

pub struct Observed {
    inner: Arc<dyn Device>,
    synchronous: Arc<Queue>,
    /// There is none if only the log is on.
    pending: Option<Arc<Pending>>,
    live_bytes: AtomicUsize,
}

struct NamedStream {
    inner: Stream,
    queue: Arc<Queue>,
}

struct PlacedEvent {
    inner: Event,
    /// Where it was last recorded.
    queue: Mutex<Arc<Queue>>,
}

struct NamedKernel {
    inner: Kernel,
    name: Arc<KernelName>,
    has_run: AtomicBool,
}

fn inner_stream(stream: &Stream) -> &Stream {
    &stream.get::<NamedStream>().inner
}

fn inner_event(event: &Event) -> &Event {
    &event.get::<PlacedEvent>().inner
}

fn inner_kernel(kernel: &Kernel) -> &Kernel {
    &kernel.get::<NamedKernel>().inner
}

fn transfer(direction: Direction, start: DeviceAddress, size: usize, host: Option<usize>) -> Action {
    let variable = host.and_then(|host| Variable::at(host, size));
    Action::Copy(Transfer { direction, region: Region { start, size }, host, variable })
}

impl Observed {
    pub fn new(inner: Arc<dyn Device>, ordinal: usize, pending: Option<Arc<Pending>>) -> Self {
        Self { inner, synchronous: Queue::new(ordinal, true), pending, live_bytes: AtomicUsize::new(0) }
    }

    fn pending(&self) -> Option<&Pending> {
        self.pending.as_deref().filter(|pending| pending.recorder.is_current())
    }

    fn queue_of<'a>(&'a self, stream: Option<&'a Stream>) -> &'a Arc<Queue> {
        stream.map_or(&self.synchronous, |stream| &stream.get::<NamedStream>().queue)
    }

    fn named(&self, inner: Stream) -> Stream {
        Stream::new(NamedStream { inner, queue: Queue::new(self.synchronous.device, false) })
    }

    fn begin(queue: &Arc<Queue>, action: Action) -> Operation {
        static OPERATIONS: AtomicU64 = AtomicU64::new(0);
        let (id, thread, start) = (OPERATIONS.fetch_add(1, Relaxed), activity::thread_id(), activity::now());
        Operation { id, thread, queue: queue.clone(), action, on_host: Range { start, end: start }, on_device: None }
    }

    /// Reports a call that only keeps the host busy.
    fn on_host<T>(&self, queue: &Arc<Queue>, action: Action, call: impl FnOnce() -> Result<T>) -> Result<T> {
        log::operation(queue, &action);
        let Some(pending) = self.pending() else { return call() };
        let mut operation = Self::begin(queue, action);
        let result = call();
        operation.on_host.end = activity::now();
        pending.recorder.views.lock().add(&Activity::Done(&operation));
        // Once a kernel has faulted, a GPU no longer tells when earlier work ran.
        pending.collect();
        result
    }

    /// Reports a call that gives a stream work.
    fn on_device(
        &self,
        stream: Option<&Stream>,
        action: Action,
        call: impl FnOnce(Option<&Stream>) -> Result<()>,
    ) -> Result<()> {
        let (queue, stream) = (self.queue_of(stream), stream.map(inner_stream));
        log::operation(queue, &action);
        let Some(pending) = self.pending() else { return call(stream) };
        let mut operation = Self::begin(queue, action);
        if let Action::Order(first) = &operation.action {
            pending.push_awaited(first.clone(), operation.id);
        }
        // If the device has failed, the call says so better than we can.
        let opened = pending.open(stream);
        let mut result = call(stream);
        let timing = opened.and_then(|bracket| bracket.map(|it| pending.shut(&it, stream).map(|()| it)).transpose());
        // The runtime is about to wait for a synchronous kernel anyway, and that time belongs to the launch.
        if stream.is_none() && matches!(operation.action, Action::Launch(..)) {
            result = result.and_then(|()| self.inner.synchronize(None));
        }
        operation.on_host.end = activity::now().max(operation.on_host.start + 2);
        match timing {
            Ok(Some(bracket)) if result.is_ok() => {
                pending.push(operation, bracket);
                if stream.is_none() {
                    pending.collect();
                }
            }
            timing => {
                operation.on_device = (timing.is_ok() && result.is_ok()).then_some(operation.on_host);
                pending.recorder.views.lock().add(&Activity::Done(&operation));
            }
        }
        result
    }

    fn memory(&self, change: Change, region: Region) {
        let device = self.synchronous.device;
        let (verb, live) = match change {
            Change::Allocated => ("allocate", self.live_bytes.fetch_add(region.size, Relaxed) + region.size),
            Change::Freed => ("free", self.live_bytes.fetch_sub(region.size, Relaxed) - region.size),
        };
        tracing::debug!(target: "oxacc::memory", device, bytes = region.size, address = %region.start, live, "{verb}");
        if let Some(pending) = self.pending() {
            pending.recorder.views.lock().add(&Activity::Memory {
                device,
                change,
                region,
                live,
                time: activity::now(),
            });
        }
    }
}

impl Drop for Observed {
    fn drop(&mut self) {
        if let Some(pending) = self.pending() {
            pending.recorder.devices.lock().retain(|listed| !std::ptr::eq(&**listed, pending));
            pending.close();
        }
    }
}

// Each `unsafe` method passes its arguments on unchanged, so its caller's promise covers the inner call.
#[expect(clippy::undocumented_unsafe_blocks)]
#[warn(clippy::missing_trait_methods, reason = "a default method would hide the inner device's")]
impl Device for Observed {
    unsafe fn launch(&self, launch: &Launch<'_>, stream: Option<&Stream>) -> Result<()> {
        let NamedKernel { inner, name, has_run } = launch.kernel.get();
        let launch = &Launch { kernel: inner, ..*launch };
        // Compiling would otherwise count as the kernel's running time.
        if !has_run.swap(true, Relaxed) {
            self.on_host(&self.synchronous, Action::Load(name.name.as_str().into()), || self.inner.prepare(launch))?;
        }
        let action = Action::Launch(name.clone(), launch.shape);
        self.on_device(stream, action, |stream| unsafe { self.inner.launch(launch, stream) })
    }

    unsafe fn upload(&self, destination: DeviceAddress, source: &[u8], stream: Option<&Stream>) -> Result<()> {
        let action = transfer(Direction::Upload, destination, source.len(), Some(source.as_ptr().addr()));
        self.on_device(stream, action, |stream| unsafe { self.inner.upload(destination, source, stream) })
    }

    unsafe fn download(&self, host: NonNull<[u8]>, source: DeviceAddress, stream: Option<&Stream>) -> Result<()> {
        let action = transfer(Direction::Download, source, host.len(), Some(host.addr().get()));
        self.on_device(stream, action, |stream| unsafe { self.inner.download(host, source, stream) })
    }

    unsafe fn queue_download(&self, host: NonNull<[u8]>, source: DeviceAddress, stream: &Stream) -> Result<()> {
        let action = transfer(Direction::Download, source, host.len(), Some(host.addr().get()));
        self.on_device(Some(stream), action, |_| unsafe {
            self.inner.queue_download(host, source, inner_stream(stream))
        })
    }

    unsafe fn copy(&self, destination: DeviceAddress, source: Region, stream: Option<&Stream>) -> Result<()> {
        let action = transfer(Direction::WithinDevice, destination, source.size, None);
        self.on_device(stream, action, |stream| unsafe { self.inner.copy(destination, source, stream) })
    }

    unsafe fn copy_rows(&self, rows: &Rows) -> Result<()> {
        let (direction, start, host) = match rows.ends {
            Ends::Upload { to, from } => (Direction::Upload, to, Some(from.addr().get())),
            Ends::Download { to, from } => (Direction::Download, from, Some(to.addr().get())),
            Ends::WithinDevice { to, .. } => (Direction::WithinDevice, to, None),
        };
        let action = transfer(direction, start, rows.count * rows.width, host);
        self.on_device(None, action, |_| unsafe { self.inner.copy_rows(rows) })
    }

    unsafe fn fill(&self, destination: Region, byte: u8, stream: Option<&Stream>) -> Result<()> {
        let action = transfer(Direction::Fill, destination.start, destination.size, None);
        self.on_device(stream, action, |stream| unsafe { self.inner.fill(destination, byte, stream) })
    }

    fn synchronize(&self, stream: Option<&Stream>) -> Result<()> {
        let wait = || self.inner.synchronize(stream.map(inner_stream));
        // Waiting is part of a synchronous operation, and no event of its own.
        if stream.is_some() { self.on_host(self.queue_of(stream), Action::Wait, wait) } else { wait() }
    }

    fn synchronize_event(&self, event: &Event) -> Result<()> {
        let PlacedEvent { inner, queue } = event.get();
        let wait = || self.inner.synchronize_event(inner);
        // The runtime waits for every download that it has ever queued into a buffer, mostly long after the fact.
        if self.inner.is_reached(inner)? {
            return wait();
        }
        let queue = queue.lock().clone();
        self.on_host(&queue, Action::Wait, wait)
    }

    fn wait_event(&self, stream: &Stream, event: &Event) -> Result<()> {
        let PlacedEvent { inner, queue } = event.get();
        let action = Action::Order(queue.lock().clone());
        self.on_device(Some(stream), action, |_| self.inner.wait_event(inner_stream(stream), inner))
    }

    fn load(&self, source: &ModuleSource<'_>) -> Result<Module> {
        self.on_host(&self.synchronous, Action::Load(source.name.into()), || self.inner.load(source))
    }

    fn note(&self, note: Note<'_>) {
        self.inner.note(match note {
            Note::Allocated(region) => {
                self.memory(Change::Allocated, region);
                note
            }
            Note::Freed(region, stream) => {
                self.memory(Change::Freed, region);
                Note::Freed(region, stream.map(inner_stream))
            }
            Note::StreamNumber(stream, number) => {
                self.queue_of(Some(stream)).number.set(number).ok();
                Note::StreamNumber(inner_stream(stream), number)
            }
        });
    }

    fn kernel(&self, module: &Module, symbol: &str) -> Result<Option<(Kernel, KernelInfo)>> {
        Ok(self.inner.kernel(module, symbol)?.map(|(inner, info)| {
            let name = Arc::new(KernelName::new(symbol, &info));
            (Kernel::new(NamedKernel { inner, name, has_run: AtomicBool::new(false) }), info)
        }))
    }

    fn create_stream(&self, kind: StreamKind) -> Result<Stream> {
        Ok(self.named(self.inner.create_stream(kind)?))
    }

    unsafe fn adopt_stream(&self, native: NativeHandle) -> Result<Stream> {
        Ok(self.named(unsafe { self.inner.adopt_stream(native) }?))
    }

    fn create_event(&self, kind: EventKind) -> Result<Event> {
        Ok(Event::new(PlacedEvent { inner: self.inner.create_event(kind)?, queue: self.synchronous.clone().into() }))
    }

    fn record(&self, event: &Event, stream: Option<&Stream>) -> Result<()> {
        let PlacedEvent { inner, queue } = event.get();
        *queue.lock() = self.queue_of(stream).clone();
        self.inner.record(inner, stream.map(inner_stream))
    }

    fn prepare(&self, launch: &Launch<'_>) -> Result<()> {
        self.inner.prepare(&Launch { kernel: inner_kernel(launch.kernel), ..*launch })
    }

    fn default_dims(&self, kernel: &Kernel, requested: RequestedDims) -> Result<Dims> {
        self.inner.default_dims(inner_kernel(kernel), requested)
    }

    fn resident_blocks(&self, kernel: &Kernel, threads: u32) -> Result<u32> {
        self.inner.resident_blocks(inner_kernel(kernel), threads)
    }

    fn is_idle(&self, stream: &Stream) -> Result<bool> {
        self.inner.is_idle(inner_stream(stream))
    }

    fn native_stream(&self, stream: &Stream) -> NativeHandle {
        self.inner.native_stream(inner_stream(stream))
    }

    fn is_reached(&self, event: &Event) -> Result<bool> {
        self.inner.is_reached(inner_event(event))
    }

    fn event_time(&self, event: &Event) -> Result<Instant> {
        self.inner.event_time(inner_event(event))
    }

    fn info(&self) -> &DeviceInfo {
        self.inner.info()
    }

    fn make_room(&self, size: usize) -> Result<bool> {
        self.inner.make_room(size)
    }

    fn free_memory(&self) -> Result<usize> {
        self.inner.free_memory()
    }

    fn allocate(&self, size: usize) -> Result<DeviceAddress> {
        self.inner.allocate(size)
    }

    unsafe fn free(&self, region: Region) -> Result<()> {
        unsafe { self.inner.free(region) }
    }

    fn foreign_allocation(&self, address: DeviceAddress) -> Result<Region> {
        self.inner.foreign_allocation(address)
    }

    fn allocate_pinned(&self, size: usize) -> Result<PinnedMemory> {
        self.inner.allocate_pinned(size)
    }

    unsafe fn free_pinned(&self, host: NonNull<u8>) -> Result<()> {
        unsafe { self.inner.free_pinned(host) }
    }

    fn variable(&self, module: &Module, name: &str) -> Result<Option<Region>> {
        self.inner.variable(module, name)
    }

    fn synchronize_all(&self) -> Result<()> {
        self.inner.synchronize_all()
    }

    fn attach_thread(&self) -> Result<()> {
        self.inner.attach_thread()
    }

    fn native_device(&self) -> NativeHandle {
        self.inner.native_device()
    }

    fn native_context(&self) -> NativeHandle {
        self.inner.native_context()
    }
}
