//! A CPU device that does all work at once, on the calling thread, and keeps its queues only in the checker's clocks.

use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Instant;

use oxacc_check::{Checker, Clock, Mirror, Names, QueueId, Reporter};
use oxacc_ir::WARP_SIZE;
use parking_lot::{Mutex, MutexGuard};

use super::PRESENT_TABLE;
use super::engine::{CheckingEngine, Session};
use crate::DeviceAddress;
use crate::cpu::{CpuBackend, CpuDevice};
use crate::device::{
    Arguments, Device, DeviceError, DeviceInfo, Dims, Event, EventKind, Kernel, KernelInfo, Launch, Module,
    ModuleSource, NativeHandle, Note, PinnedMemory, Region, RequestedDims, Result, Stream, StreamKind, limits,
};
use crate::observe::names::{Variable, source_name};
use crate::settings::Settings;

/// Freed memory is kept from reuse up to these limits, so that a stale pointer does not lead to new data.
const QUARANTINED_BYTES: usize = 64 << 20;
const QUARANTINED_BLOCKS: usize = 1024;
/// With one worker, which is the CPU device's choice, a race between workers would not show.
const DEFAULT_WORKERS: u32 = 3;

pub(super) struct CheckedDevice {
    inner: CpuDevice,
    session: Arc<Mutex<Session>>,
    /// Held throughout each piece of work, so that the checker hears of them in the order in which they run.
    turn: Mutex<()>,
    quarantine: Mutex<VecDeque<Region>>,
}

struct CheckedStream {
    queue: QueueId,
    adopted_as: Option<NativeHandle>,
}

/// The point at which an event was last recorded, and when.
type CheckedEvent = Mutex<(Clock, Instant)>;

fn queue_of(stream: Option<&Stream>) -> Option<QueueId> {
    stream.map(|stream| stream.get::<CheckedStream>().queue)
}

impl CheckedDevice {
    pub fn new(settings: &Settings, ordinal: usize, reporter: Arc<Reporter>) -> Self {
        let names = Names {
            symbol: source_name,
            host: |address, size| Variable::at(address, size).map(|name| name.to_string()),
        };
        let session =
            Arc::new(Mutex::new(Session { checker: Checker::new(reporter, names), queue: None, table_entries: None }));
        let mut settings = settings.clone();
        settings.cpu.threads = 1;
        let inner = CpuBackend::with_engine(&settings, Arc::new(CheckingEngine(Arc::clone(&session)))).device(ordinal);
        Self { inner, session, turn: Mutex::default(), quarantine: Mutex::default() }
    }

    /// Tells the checker something. Other threads wait until the result is dropped.
    fn tell(&self, tell: impl FnOnce(&mut Checker)) -> MutexGuard<'_, ()> {
        let turn = self.turn.lock();
        tell(&mut self.session.lock().checker);
        turn
    }

    /// Asks the program's present table which variables the launch's arguments, and recent copies, belong to.
    fn survey(&self, slots: &[DeviceAddress], host_addresses: &[usize]) {
        let Some(present_table) = PRESENT_TABLE.get() else { return };
        let arguments = slots.iter().zip(host_addresses).map(|(&device, &host)| Mirror { device, host });
        let guesses = self.session.lock().checker.guesses(arguments);
        // The table has a lock, and a thread that holds it may be waiting for ours.
        let answers: Vec<_> = guesses.into_iter().map(|guess| (guess, present_table(guess))).collect();
        let checker = &mut self.session.lock().checker;
        answers.into_iter().for_each(|(guess, variable)| checker.confirm(guess, variable));
    }

    /// Really frees the oldest blocks until at most `bytes` are left.
    fn release_quarantine(&self, bytes: usize) -> Result<()> {
        let mut quarantine = self.quarantine.lock();
        let mut held: usize = quarantine.iter().map(|region| region.size).sum();
        while (held > bytes || quarantine.len() > QUARANTINED_BLOCKS)
            && let Some(region) = quarantine.pop_front()
        {
            held -= region.size;
            let _turn = self.tell(|checker| checker.forget(region.start));
            // SAFETY: whoever gave it to `free` vouched for that.
            unsafe { self.inner.free(region) }?;
        }
        Ok(())
    }
}

impl Drop for CheckedDevice {
    fn drop(&mut self) {
        self.session.lock().checker.close();
    }
}

impl Device for CheckedDevice {
    fn info(&self) -> &DeviceInfo {
        self.inner.info()
    }

    fn free_memory(&self) -> Result<usize> {
        Ok(self.inner.free_memory()? + self.quarantine.lock().iter().map(|region| region.size).sum::<usize>())
    }

    fn allocate(&self, size: usize) -> Result<DeviceAddress> {
        self.inner.allocate(size).or_else(|_| self.release_quarantine(0).and_then(|()| self.inner.allocate(size)))
    }

    unsafe fn free(&self, region: Region) -> Result<()> {
        self.quarantine.lock().push_back(region);
        // The latest block stays whatever its size.
        self.release_quarantine(QUARANTINED_BYTES.max(region.size))
    }

    fn foreign_allocation(&self, address: DeviceAddress) -> Result<Region> {
        let region = self.inner.foreign_allocation(address)?;
        if self.quarantine.lock().iter().any(|freed| freed.start == region.start) {
            Err(DeviceError::InvalidAddress)
        } else {
            Ok(region)
        }
    }

    fn allocate_pinned(&self, size: usize) -> Result<PinnedMemory> {
        let memory = self.inner.allocate_pinned(size)?;
        let _turn = self.tell(|checker| checker.allocate_pinned(memory.device, size as u64));
        Ok(memory)
    }

    unsafe fn free_pinned(&self, host: NonNull<u8>) -> Result<()> {
        let _turn = self.tell(|checker| checker.forget(DeviceAddress::from_real(host.as_ptr())));
        // SAFETY: the conditions are the same.
        unsafe { self.inner.free_pinned(host) }
    }

    unsafe fn upload(&self, destination: DeviceAddress, source: &[u8], stream: Option<&Stream>) -> Result<()> {
        let mirror = Mirror { device: destination, host: source.as_ptr().expose_provenance() };
        let _turn = self.tell(|checker| checker.upload(mirror, source.len() as u64, queue_of(stream)));
        // SAFETY: the conditions are the same.
        unsafe { self.inner.upload(destination, source, None) }
    }

    unsafe fn download(
        &self,
        destination: NonNull<[u8]>,
        source: DeviceAddress,
        stream: Option<&Stream>,
    ) -> Result<()> {
        // SAFETY: the conditions are the same.
        unsafe { self.copy_to_host(destination, source, stream) }?;
        self.synchronize(stream)
    }

    unsafe fn queue_download(&self, destination: NonNull<[u8]>, source: DeviceAddress, stream: &Stream) -> Result<()> {
        // SAFETY: the conditions are the same.
        unsafe { self.copy_to_host(destination, source, Some(stream)) }
    }

    unsafe fn copy(&self, destination: DeviceAddress, source: Region, stream: Option<&Stream>) -> Result<()> {
        let _turn = self.tell(|checker| checker.copy(destination, source.start, source.size as u64, queue_of(stream)));
        // SAFETY: the conditions are the same.
        unsafe { self.inner.copy(destination, source, None) }
    }

    unsafe fn fill(&self, destination: Region, byte: u8, stream: Option<&Stream>) -> Result<()> {
        let _turn = self.tell(|checker| checker.fill(destination.start, destination.size as u64, queue_of(stream)));
        // SAFETY: the conditions are the same.
        unsafe { self.inner.fill(destination, byte, None) }
    }

    fn load(&self, source: &ModuleSource<'_>) -> Result<Module> {
        self.inner.load(source)
    }

    fn kernel(&self, module: &Module, name: &str) -> Result<Option<(Kernel, KernelInfo)>> {
        self.inner.kernel(module, name)
    }

    fn variable(&self, module: &Module, name: &str) -> Result<Option<Region>> {
        self.inner.variable(module, name)
    }

    fn default_dims(&self, kernel: &Kernel, requested: RequestedDims) -> Result<Dims> {
        let room = limits::THREADS_PER_BLOCK / requested.vector.unwrap_or(WARP_SIZE).max(1);
        let workers = requested.workers.unwrap_or(room.clamp(1, DEFAULT_WORKERS));
        self.inner.default_dims(kernel, RequestedDims { workers: Some(workers), ..requested })
    }

    fn resident_blocks(&self, kernel: &Kernel, threads: u32) -> Result<u32> {
        Ok(self.inner.resident_blocks(kernel, threads)?.max(2))
    }

    unsafe fn launch(&self, launch: &Launch<'_>, stream: Option<&Stream>) -> Result<()> {
        let table = if let Arguments::Table(table) = launch.arguments { Some(table) } else { None };
        table.iter().for_each(|table| self.survey(table.slots, table.host_addresses));
        let _turn = self.turn.lock();
        let mut session = self.session.lock();
        (session.queue, session.table_entries) = (queue_of(stream), table.map(|table| table.slots.len()));
        drop(session);
        // SAFETY: the conditions are the same.
        unsafe { self.inner.launch(launch, None) }
    }

    fn create_stream(&self, kind: StreamKind) -> Result<Stream> {
        if kind == StreamKind::Independent {
            let reason =
                "the checker runs one piece of work at a time, so it cannot serve a kernel that is still running";
            return Err(DeviceError::Unavailable(reason.to_owned()));
        }
        Ok(Stream::new(CheckedStream { queue: self.session.lock().checker.queues().add(), adopted_as: None }))
    }

    fn is_idle(&self, stream: &Stream) -> Result<bool> {
        self.synchronize(Some(stream)).map(|()| true)
    }

    fn synchronize(&self, stream: Option<&Stream>) -> Result<()> {
        let _turn = self.tell(|checker| checker.queues().synchronize(queue_of(stream)));
        self.inner.check()
    }

    /// Only the runtime waits in this way, for its own reasons, so the program may not count on it.
    fn synchronize_all(&self) -> Result<()> {
        self.inner.check()
    }

    fn create_event(&self, _kind: EventKind) -> Result<Event> {
        Ok(Event::new(CheckedEvent::new((Clock::default(), Instant::now()))))
    }

    fn record(&self, event: &Event, stream: Option<&Stream>) -> Result<()> {
        let point = self.session.lock().checker.queues().end(queue_of(stream));
        *event.get::<CheckedEvent>().lock() = (point, Instant::now());
        Ok(())
    }

    fn wait_event(&self, stream: &Stream, event: &Event) -> Result<()> {
        self.wait(Some(stream), event)
    }

    fn is_reached(&self, _event: &Event) -> Result<bool> {
        self.inner.check().map(|()| true)
    }

    fn synchronize_event(&self, event: &Event) -> Result<()> {
        self.wait(None, event)
    }

    fn event_time(&self, event: &Event) -> Result<Instant> {
        Ok(event.get::<CheckedEvent>().lock().1)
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

    fn native_stream(&self, stream: &Stream) -> NativeHandle {
        let stream = stream.get::<CheckedStream>();
        stream.adopted_as.unwrap_or_else(|| NativeHandle::of(stream))
    }

    unsafe fn adopt_stream(&self, native: NativeHandle) -> Result<Stream> {
        Ok(Stream::new(CheckedStream { queue: self.session.lock().checker.queues().add(), adopted_as: Some(native) }))
    }

    fn note(&self, note: Note<'_>) {
        let _turn = self.tell(|checker| match note {
            Note::Allocated(region) => checker.allocate(region.start, region.size as u64),
            Note::Freed(region, _) => checker.free(region.start),
            Note::StreamNumber(stream, number) => checker.queues().name(stream.get::<CheckedStream>().queue, number),
        });
    }
}

impl CheckedDevice {
    /// As for [`Device::download`], but the host does not learn that the stream has come this far.
    unsafe fn copy_to_host(
        &self,
        destination: NonNull<[u8]>,
        source: DeviceAddress,
        stream: Option<&Stream>,
    ) -> Result<()> {
        let mirror = Mirror { device: source, host: destination.as_ptr().expose_provenance() };
        let _turn = self.tell(|checker| checker.download(mirror, destination.len() as u64, queue_of(stream)));
        // SAFETY: the conditions are the same.
        unsafe { self.inner.download(destination, source, None) }
    }

    fn wait(&self, waiter: Option<&Stream>, event: &Event) -> Result<()> {
        let _turn = self.tell(|checker| checker.queues().wait(queue_of(waiter), &event.get::<CheckedEvent>().lock().0));
        self.inner.check()
    }
}
