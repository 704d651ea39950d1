//! The [`Device`] trait on CPU cores.

use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use oxacc_machine::Engine;
use oxacc_machine::system::heap;
use parking_lot::Mutex;

use super::memory::Memory;
use super::module::{CpuKernel, CpuModule};
use super::stream::{CpuStream, Point, Scheduler};
use super::team::Team;
use super::work::{Executor, SavedArguments, Snapshot, Transfer, Work, host_region};
use crate::DeviceAddress;
use crate::device::{
    Device, DeviceError, DeviceInfo, Dims, Event, EventKind, Kernel, KernelInfo, Launch, Module, ModuleSource,
    NativeHandle, PinnedMemory, Region, RequestedDims, Result, Stream, StreamKind,
};

/// Enough for stealing to even out uneven work, and few enough that starting them costs little.
const GANGS_PER_THREAD: u32 = 16;
/// Work of up to this many bytes is done sooner by the caller than handed to an idle stream's thread.
const IMMEDIATE_BYTES: usize = 16 << 10;
/// An upload to a busy stream is copied aside if its size times the stream's backlog is within this. Otherwise it
/// waits for its turn, which bounds the memory that the copies take.
const SNAPSHOT_BUDGET: usize = 4 << 20;

/// One CPU device. It has memory and streams of its own, and shares its threads with the others.
pub struct CpuDevice {
    info: DeviceInfo,
    /// What `acc_get_current_cuda_device` points to.
    ordinal: Box<i32>,
    engine: Arc<dyn Engine>,
    executor: Arc<Executor>,
    scheduler: Scheduler,
    memory: Memory,
}

/// A stream and the handle by which the program knows it.
struct NamedStream {
    stream: CpuStream,
    adopted_as: Option<NativeHandle>,
}

struct CpuEvent {
    kind: EventKind,
    recorded: Mutex<Recorded>,
}

#[derive(Clone, Default)]
struct Recorded {
    /// `None` if there is nothing to wait for.
    point: Option<Point>,
    time: Option<Arc<OnceLock<Instant>>>,
}

impl CpuDevice {
    pub(super) fn new(ordinal: usize, info: DeviceInfo, engine: Arc<dyn Engine>, team: Arc<Team>) -> Self {
        let executor = Arc::new(Executor::new(team));
        Self {
            ordinal: Box::new(ordinal as i32),
            memory: Memory::new(info.total_memory),
            scheduler: Scheduler::new(Arc::clone(&executor)),
            executor,
            engine,
            info,
        }
    }

    /// How many threads run a kernel's blocks.
    pub fn threads(&self) -> usize {
        self.executor.threads()
    }

    /// The fault that ended the device's work, if there has been one. It does not wait.
    pub fn check(&self) -> Result<()> {
        self.executor.check()
    }

    /// Queues a call on the stream's thread. The function learns whether a kernel has failed before it.
    pub fn call(&self, stream: &Stream, function: impl FnOnce(Result<()>) + Send + 'static) -> Result<()> {
        self.scheduler.submit(stream_of(stream), Work::Call(Box::new(function)))
    }

    /// Readies a kernel for blocks of one size now, so that its first launch with them is prompt.
    pub fn prepare_for(&self, kernel: &Kernel, block: crate::Dim3) -> Result<()> {
        kernel.get::<CpuKernel>().prepared(&*self.engine, block).map(drop)
    }

    fn submit(&self, work: Work, stream: Option<&Stream>) -> Result<()> {
        match stream {
            Some(stream) => self.scheduler.submit(stream_of(stream), work),
            None => self.run_after(work, None),
        }
    }

    /// Like [`Self::submit`], for work on `bytes` bytes.
    fn submit_sized(&self, work: Work, bytes: usize, stream: Option<&Stream>) -> Result<()> {
        match stream {
            Some(queue) if bytes <= IMMEDIATE_BYTES && self.scheduler.is_clear(stream_of(queue)) => {
                self.executor.run(work);
                Ok(())
            }
            _ => self.submit(work, stream),
        }
    }

    /// Runs `work` after all that is in the stream, and waits for it.
    fn run_after(&self, work: Work, stream: Option<&Stream>) -> Result<()> {
        match stream.map(stream_of) {
            Some(stream) if self.scheduler.is_clear(stream) => self.executor.run(work),
            Some(stream) => {
                self.scheduler.submit(stream, work)?;
                stream.end().wait()?;
            }
            None => self.scheduler.run_in_default(|| self.executor.run(work))?,
        }
        self.check()
    }
}

impl Drop for CpuDevice {
    fn drop(&mut self) {
        // Queued work may still use the memory that goes with the device.
        self.scheduler.wait_for(|_| true).ok();
    }
}

fn stream_of(stream: &Stream) -> &CpuStream {
    &stream.get::<NamedStream>().stream
}

fn recorded(event: &Event) -> Recorded {
    event.get::<CpuEvent>().recorded.lock().clone()
}

fn download(destination: NonNull<[u8]>, source: DeviceAddress) -> Work {
    let Region { start, size } = host_region(destination.as_ptr());
    Work::Copy(Transfer { destination: start, source: Region { start: source, size } })
}

impl Device for CpuDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn free_memory(&self) -> Result<usize> {
        Ok(self.memory.available())
    }

    fn allocate(&self, size: usize) -> Result<DeviceAddress> {
        self.memory.allocate(size)
    }

    unsafe fn free(&self, region: Region) -> Result<()> {
        self.memory.free(region.start)
    }

    fn foreign_allocation(&self, address: DeviceAddress) -> Result<Region> {
        let on_heap = || heap::find(address).map(|(start, size)| Region { start, size: size as usize });
        self.memory.find(address).or_else(on_heap).ok_or(DeviceError::InvalidAddress)
    }

    fn allocate_pinned(&self, size: usize) -> Result<PinnedMemory> {
        let device = self.memory.allocate(size)?;
        Ok(PinnedMemory { host: NonNull::new(device.to_real()).ok_or(DeviceError::OutOfMemory)?, device })
    }

    unsafe fn free_pinned(&self, host: NonNull<u8>) -> Result<()> {
        self.memory.free(DeviceAddress::from_real(host.as_ptr()))
    }

    unsafe fn upload(&self, destination: DeviceAddress, source: &[u8], stream: Option<&Stream>) -> Result<()> {
        if let Some(stream) = stream.map(stream_of)
            && !self.scheduler.is_clear(stream)
            && source.len().saturating_mul(stream.pending().max(1) as usize) <= SNAPSHOT_BUDGET
        {
            return self.scheduler.submit(stream, Work::Write { destination, bytes: Snapshot::new(source) });
        }
        self.run_after(Work::Copy(Transfer { destination, source: host_region(source) }), stream)
    }

    unsafe fn download(
        &self,
        destination: NonNull<[u8]>,
        source: DeviceAddress,
        stream: Option<&Stream>,
    ) -> Result<()> {
        self.run_after(download(destination, source), stream)
    }

    unsafe fn queue_download(&self, destination: NonNull<[u8]>, source: DeviceAddress, stream: &Stream) -> Result<()> {
        self.submit(download(destination, source), Some(stream))
    }

    unsafe fn copy(&self, destination: DeviceAddress, source: Region, stream: Option<&Stream>) -> Result<()> {
        self.submit_sized(Work::Copy(Transfer { destination, source }), source.size, stream)
    }

    unsafe fn fill(&self, destination: Region, byte: u8, stream: Option<&Stream>) -> Result<()> {
        self.submit_sized(Work::Fill { destination, byte }, destination.size, stream)
    }

    fn load(&self, source: &ModuleSource<'_>) -> Result<Module> {
        Ok(Module::new(Arc::new(CpuModule::load(source)?)))
    }

    fn kernel(&self, module: &Module, name: &str) -> Result<Option<(Kernel, KernelInfo)>> {
        Ok(module.get::<Arc<CpuModule>>().kernel(name).map(|(kernel, info)| (Kernel::new(kernel), info)))
    }

    fn variable(&self, module: &Module, name: &str) -> Result<Option<Region>> {
        Ok(module.get::<Arc<CpuModule>>().variable(name))
    }

    fn default_dims(&self, _kernel: &Kernel, requested: RequestedDims) -> Result<Dims> {
        Ok(Dims {
            gangs: requested.gangs.unwrap_or(GANGS_PER_THREAD * self.threads() as u32),
            // Workers would only take turns on one core.
            workers: requested.workers.unwrap_or(1),
            vector: requested.vector.unwrap_or(32),
        })
    }

    fn resident_blocks(&self, _kernel: &Kernel, _threads: u32) -> Result<u32> {
        Ok(self.threads() as u32)
    }

    fn prepare(&self, launch: &Launch<'_>) -> Result<()> {
        let kernel = launch.kernel.get::<CpuKernel>();
        kernel.validate(launch)?;
        kernel.prepared(&*self.engine, launch.shape.block).map(drop)
    }

    unsafe fn launch(&self, launch: &Launch<'_>, stream: Option<&Stream>) -> Result<()> {
        let (kernel, shape) = (launch.kernel.get::<CpuKernel>(), launch.shape);
        kernel.validate(launch)?;
        let kernel = kernel.prepared(&*self.engine, shape.block)?;
        let arguments = SavedArguments::new(&launch.arguments);
        match stream {
            Some(_) => self.submit(Work::Launch { kernel: Arc::clone(kernel), shape, arguments }, stream),
            // As on a card, a fault is reported by the next wait.
            None => self.scheduler.run_in_default(|| self.executor.launch(kernel, shape, &arguments)),
        }
    }

    fn create_stream(&self, kind: StreamKind) -> Result<Stream> {
        Ok(Stream::new(NamedStream { stream: CpuStream::new(kind), adopted_as: None }))
    }

    fn is_idle(&self, stream: &Stream) -> Result<bool> {
        let idle = stream_of(stream).end().is_reached()?;
        self.check().map(|()| idle)
    }

    fn synchronize(&self, stream: Option<&Stream>) -> Result<()> {
        match stream {
            Some(stream) => stream_of(stream).end().wait()?,
            None => self.scheduler.wait_for(|kind| kind == StreamKind::Blocking)?,
        }
        self.check()
    }

    fn synchronize_all(&self) -> Result<()> {
        self.scheduler.wait_for(|_| true)?;
        self.check()
    }

    fn create_event(&self, kind: EventKind) -> Result<Event> {
        Ok(Event::new(CpuEvent { kind, recorded: Mutex::default() }))
    }

    fn record(&self, event: &Event, stream: Option<&Stream>) -> Result<()> {
        let event = event.get::<CpuEvent>();
        let time = (event.kind == EventKind::Timing).then(Arc::default);
        match (&time, stream) {
            (Some(time), _) => self.submit_sized(Work::Stamp(Arc::clone(time)), 0, stream)?,
            (None, None) => self.synchronize(None)?,
            (None, Some(_)) => {}
        }
        *event.recorded.lock() = Recorded { point: stream.map(|stream| stream_of(stream).end()), time };
        Ok(())
    }

    fn wait_event(&self, stream: &Stream, event: &Event) -> Result<()> {
        match recorded(event).point {
            Some(point) if !point.is_reached()? => self.submit(Work::Wait(point), Some(stream)),
            _ => Ok(()),
        }
    }

    fn is_reached(&self, event: &Event) -> Result<bool> {
        let reached = recorded(event).point.map_or(Ok(true), |point| point.is_reached())?;
        self.check().map(|()| reached)
    }

    fn synchronize_event(&self, event: &Event) -> Result<()> {
        recorded(event).point.iter().try_for_each(Point::wait)?;
        self.check()
    }

    fn event_time(&self, event: &Event) -> Result<Instant> {
        let time = recorded(event).time.and_then(|time| time.get().copied());
        time.ok_or_else(|| DeviceError::Call { call: "event_time", message: "the event holds no time".to_owned() })
    }

    fn attach_thread(&self) -> Result<()> {
        Ok(())
    }

    fn native_device(&self) -> NativeHandle {
        NativeHandle::of(&*self.ordinal)
    }

    fn native_context(&self) -> NativeHandle {
        NativeHandle::of(&*self.executor)
    }

    fn native_stream(&self, stream: &Stream) -> NativeHandle {
        let named = stream.get::<NamedStream>();
        named.adopted_as.unwrap_or_else(|| NativeHandle::of(named))
    }

    unsafe fn adopt_stream(&self, native: NativeHandle) -> Result<Stream> {
        Ok(Stream::new(NamedStream { stream: CpuStream::new(StreamKind::Blocking), adopted_as: Some(native) }))
    }
}
