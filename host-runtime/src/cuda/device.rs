//! The [`Device`] trait on a GPU.

use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Instant;

use super::context::Context;
use super::driver::{
    CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CUevent, CUstream, Copy2d,
    Copy2dEnd, Status, output, unless,
};
use super::gpu::Gpu;
use super::kernel::CudaKernel;
use super::loader::{Loader, Target};
use super::module::CudaModule;
use super::stack::StackLimit;
use super::staging::Staging;
use super::stream::{Clock, CudaEvent, CudaStream, INLINE_BYTES};
use crate::DeviceAddress;
use crate::device::{
    Device, DeviceError, DeviceInfo, Dims, Ends, Event, EventKind, Kernel, KernelInfo, Launch, Module, ModuleSource,
    NativeHandle, PinnedMemory, Region, RequestedDims, Result, Rows, Stream, StreamKind,
};

/// Below this, a copy that the caller waits for is over before several threads could help.
const STAGED_BYTES: usize = 1 << 20;

pub(super) struct CudaDevice {
    gpu: Gpu,
    loader: Arc<Loader>,
    staging: Option<Staging>,
    stack: StackLimit,
    clock: Clock,
    default_stream: CudaStream,
    context: Arc<Context>,
}

impl CudaDevice {
    pub fn new(gpu: Gpu, context: Arc<Context>, loader: Arc<Loader>, staging: Option<Staging>) -> Self {
        let default_stream = CudaStream::borrow(&context, CUstream::default());
        Self { gpu, loader, staging, stack: StackLimit::default(), clock: Clock::default(), default_stream, context }
    }

    fn stream<'a>(&'a self, stream: Option<&'a Stream>) -> &'a CudaStream {
        stream.map_or(&self.default_stream, Stream::get)
    }

    /// The buffers may be waiting for a running kernel, which an independent stream must not do.
    fn staging_for(&self, stream: &CudaStream) -> Option<&Staging> {
        self.staging.as_ref().filter(|_| stream.kind == StreamKind::Blocking)
    }

    /// Whether the driver would have to stage this host memory, which it does not if it pinned or allocated it.
    fn is_pageable(&self, host: *const u8) -> bool {
        self.context.enter().is_ok_and(|driver| {
            // SAFETY: the address is only looked up, and the attribute is an `unsigned`.
            unsafe { driver.cuPointerGetAttribute(&mut 0, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, host.addr() as u64) }
                .is_err()
        })
    }
}

impl Drop for CudaDevice {
    fn drop(&mut self) {
        // The program may exit next, which must not find the driver in the middle of creating the context.
        self.context.handle().ok();
    }
}

fn event_of(event: &Event) -> CUevent {
    event.get::<CudaEvent>().handle
}

impl Device for CudaDevice {
    fn info(&self) -> &DeviceInfo {
        &self.gpu.info
    }

    fn free_memory(&self) -> Result<usize> {
        let driver = self.context.enter()?;
        // SAFETY: it only stores two numbers.
        Ok(output(|free| unsafe { driver.cuMemGetInfo(free, &mut 0) })?)
    }

    fn allocate(&self, size: usize) -> Result<DeviceAddress> {
        let driver = self.context.enter()?;
        // SAFETY: it only stores an address.
        let address = output(|address| unsafe { driver.cuMemAlloc(address, size) });
        unless(Status::OUT_OF_MEMORY, address)?.map(DeviceAddress).ok_or(DeviceError::OutOfMemory)
    }

    fn make_room(&self, size: usize) -> Result<bool> {
        Ok(self.stack.give_way(&self.context, &self.gpu, size.saturating_sub(self.free_memory()?))?)
    }

    unsafe fn free(&self, region: Region) -> Result<()> {
        // SAFETY: the caller vouches for the allocation.
        Ok(unsafe { self.context.enter()?.cuMemFree(region.start.0) }?)
    }

    fn foreign_allocation(&self, address: DeviceAddress) -> Result<Region> {
        let mut region = Region { start: DeviceAddress::NULL, size: 0 };
        // SAFETY: the address is only looked up.
        match unsafe { self.context.enter()?.cuMemGetAddressRange(&mut region.start.0, &mut region.size, address.0) } {
            Ok(()) => Ok(region),
            Err(failure) if matches!(failure.status, Status::NOT_FOUND | Status::INVALID_VALUE) => {
                Err(DeviceError::InvalidAddress)
            }
            Err(failure) => Err(failure.into()),
        }
    }

    fn allocate_pinned(&self, size: usize) -> Result<PinnedMemory> {
        let driver = self.context.enter()?;
        // SAFETY: the later calls are given the memory that the first one allocated.
        unsafe {
            let host =
                output(|host| driver.cuMemHostAlloc(host, size, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
            let host = unless(Status::OUT_OF_MEMORY, host)?.and_then(NonNull::new).ok_or(DeviceError::OutOfMemory)?;
            let device = output(|address| driver.cuMemHostGetDevicePointer(address, host.as_ptr(), 0))
                .inspect_err(|_| _ = driver.cuMemFreeHost(host.as_ptr()))?;
            Ok(PinnedMemory { host, device: DeviceAddress(device) })
        }
    }

    unsafe fn free_pinned(&self, host: NonNull<u8>) -> Result<()> {
        // SAFETY: the caller vouches for the allocation.
        Ok(unsafe { self.context.enter()?.cuMemFreeHost(host.as_ptr()) }?)
    }

    unsafe fn upload(&self, destination: DeviceAddress, source: &[u8], stream: Option<&Stream>) -> Result<()> {
        let (queue, size) = (self.stream(stream), source.len());
        if stream.is_some() && size <= INLINE_BYTES {
            // SAFETY: the caller vouches for the destination.
            return Ok(unsafe { queue.upload_small(destination, source) }?);
        }
        let driver = self.context.enter()?;
        // On a queue, staging is also what frees the source without waiting for the stream.
        let staging = self
            .staging_for(queue)
            .filter(|_| stream.is_some() || size >= STAGED_BYTES && self.is_pageable(source.as_ptr()));
        // SAFETY: the caller vouches for the destination, and each arm has read the source when it ends.
        unsafe {
            match (staging.and_then(Staging::for_upload), stream) {
                (Some(lease), Some(_)) => return Ok(lease.upload(destination, source, queue.handle)?),
                // MPI may read the destination next, on a stream that does not wait for the default one.
                (Some(lease), None) => lease.upload(destination, source, queue.handle)?,
                (None, Some(_)) => driver.cuMemcpyHtoDAsync(destination.0, source.as_ptr(), size, queue.handle)?,
                (None, None) => return Ok(driver.cuMemcpyHtoD(destination.0, source.as_ptr(), size)?),
            }
            Ok(driver.cuStreamSynchronize(queue.handle)?)
        }
    }

    unsafe fn download(
        &self,
        destination: NonNull<[u8]>,
        source: DeviceAddress,
        stream: Option<&Stream>,
    ) -> Result<()> {
        let (queue, host, size) = (self.stream(stream), destination.cast::<u8>().as_ptr(), destination.len());
        let driver = self.context.enter()?;
        let staging = self.staging_for(queue).filter(|_| size >= STAGED_BYTES && self.is_pageable(host));
        // SAFETY: the caller vouches for both ends, and each arm has finished the copy when it ends.
        unsafe {
            match (staging.and_then(Staging::for_download), stream) {
                (Some(lease), _) => lease.download(destination, source, queue.handle)?,
                (None, None) => driver.cuMemcpyDtoH(host, source.0, size)?,
                (None, Some(_)) => {
                    driver.cuMemcpyDtoHAsync(host, source.0, size, queue.handle)?;
                    driver.cuStreamSynchronize(queue.handle)?;
                }
            }
        }
        Ok(())
    }

    unsafe fn queue_download(&self, destination: NonNull<[u8]>, source: DeviceAddress, stream: &Stream) -> Result<()> {
        let (queue, host) = (stream.get::<CudaStream>(), destination.cast::<u8>().as_ptr());
        let driver = self.context.enter()?;
        // SAFETY: the caller vouches for both ends until the copy has landed.
        unsafe {
            match self.staging_for(queue).filter(|_| self.is_pageable(host)).and_then(Staging::for_download) {
                Some(lease) => Ok(lease.queue_download(destination, source, queue.handle)?),
                None => Ok(driver.cuMemcpyDtoHAsync(host, source.0, destination.len(), queue.handle)?),
            }
        }
    }

    unsafe fn copy(&self, destination: DeviceAddress, source: Region, stream: Option<&Stream>) -> Result<()> {
        let stream = self.stream(stream).handle;
        // SAFETY: the caller vouches for both ends.
        Ok(unsafe { self.context.enter()?.cuMemcpyDtoDAsync(destination.0, source.start.0, source.size, stream) }?)
    }

    unsafe fn copy_rows(&self, rows: &Rows) -> Result<()> {
        if rows.count == 1 || rows.width >= STAGED_BYTES || rows.width > rows.to_pitch.min(rows.from_pitch) {
            // SAFETY: passed on to the caller.
            return unsafe { rows.copy_singly(self) };
        }
        let (to, from) = match rows.ends {
            Ends::Upload { to, from } => (Copy2dEnd::device(to), Copy2dEnd::host(from)),
            Ends::Download { to, from } => (Copy2dEnd::host(to), Copy2dEnd::device(from)),
            Ends::WithinDevice { to, from } => (Copy2dEnd::device(to), Copy2dEnd::device(from)),
        };
        let (to, from) = (to.with_pitch(rows.to_pitch), from.with_pitch(rows.from_pitch));
        // SAFETY: the caller vouches for the rows. This form takes any pitch, and is slower only where it has to be.
        Ok(unsafe {
            self.context.enter()?.cuMemcpy2DUnaligned(&Copy2d { from, to, width: rows.width, rows: rows.count })
        }?)
    }

    unsafe fn fill(&self, destination: Region, byte: u8, stream: Option<&Stream>) -> Result<()> {
        let stream = self.stream(stream).handle;
        // SAFETY: the caller vouches for the destination.
        Ok(unsafe { self.context.enter()?.cuMemsetD8Async(destination.start.0, byte, destination.size, stream) }?)
    }

    fn load(&self, source: &ModuleSource<'_>) -> Result<Module> {
        let target = Target { gpu: &self.gpu, context: &self.context, stack: &self.stack };
        Ok(Module::new(Arc::new(self.loader.load(source, target)?)))
    }

    fn kernel(&self, module: &Module, name: &str) -> Result<Option<(Kernel, KernelInfo)>> {
        Ok(CudaKernel::find(module.get(), name)?.map(|(kernel, info)| (Kernel::new(kernel), info)))
    }

    fn variable(&self, module: &Module, name: &str) -> Result<Option<Region>> {
        module.get::<Arc<CudaModule>>().variable(name)
    }

    fn default_dims(&self, kernel: &Kernel, requested: RequestedDims) -> Result<Dims> {
        kernel.get::<CudaKernel>().default_dims(requested)
    }

    fn resident_blocks(&self, kernel: &Kernel, threads: u32) -> Result<u32> {
        kernel.get::<CudaKernel>().resident_blocks(&self.gpu, threads)
    }

    unsafe fn launch(&self, launch: &Launch<'_>, stream: Option<&Stream>) -> Result<()> {
        // SAFETY: the caller vouches for the arguments.
        unsafe { launch.kernel.get::<CudaKernel>().launch(launch, self.stream(stream)) }
    }

    fn create_stream(&self, kind: StreamKind) -> Result<Stream> {
        Ok(Stream::new(CudaStream::create(&self.context, kind)?))
    }

    fn is_idle(&self, stream: &Stream) -> Result<bool> {
        // SAFETY: the stream is alive.
        let answer = unsafe { self.context.enter()?.cuStreamQuery(self.stream(Some(stream)).handle) };
        Ok(unless(Status::NOT_READY, answer)?.is_some())
    }

    fn synchronize(&self, stream: Option<&Stream>) -> Result<()> {
        // SAFETY: the stream is alive.
        Ok(unsafe { self.context.enter()?.cuStreamSynchronize(self.stream(stream).handle) }?)
    }

    fn synchronize_all(&self) -> Result<()> {
        // SAFETY: it takes no arguments.
        Ok(unsafe { self.context.enter()?.cuCtxSynchronize() }?)
    }

    fn create_event(&self, kind: EventKind) -> Result<Event> {
        Ok(Event::new(CudaEvent::new(&self.context, kind)?))
    }

    fn record(&self, event: &Event, stream: Option<&Stream>) -> Result<()> {
        // SAFETY: the event and the stream are alive.
        Ok(unsafe { self.context.enter()?.cuEventRecord(event_of(event), self.stream(stream).handle) }?)
    }

    fn wait_event(&self, stream: &Stream, event: &Event) -> Result<()> {
        // SAFETY: the event and the stream are alive.
        Ok(unsafe { self.context.enter()?.cuStreamWaitEvent(self.stream(Some(stream)).handle, event_of(event), 0) }?)
    }

    fn is_reached(&self, event: &Event) -> Result<bool> {
        // SAFETY: the event is alive.
        Ok(unless(Status::NOT_READY, unsafe { self.context.enter()?.cuEventQuery(event_of(event)) })?.is_some())
    }

    fn synchronize_event(&self, event: &Event) -> Result<()> {
        // SAFETY: the event is alive.
        Ok(unsafe { self.context.enter()?.cuEventSynchronize(event_of(event)) }?)
    }

    fn event_time(&self, event: &Event) -> Result<Instant> {
        Ok(self.clock.time_of(&self.context, event.get())?)
    }

    fn attach_thread(&self) -> Result<()> {
        Ok(self.context.attach()?)
    }

    fn native_device(&self) -> NativeHandle {
        NativeHandle::of(&self.context.device)
    }

    fn native_context(&self) -> NativeHandle {
        NativeHandle(self.context.handle().unwrap_or_default().0)
    }

    fn native_stream(&self, stream: &Stream) -> NativeHandle {
        NativeHandle(self.stream(Some(stream)).handle.0)
    }

    unsafe fn adopt_stream(&self, native: NativeHandle) -> Result<Stream> {
        Ok(Stream::new(CudaStream::borrow(&self.context, CUstream(native.0))))
    }
}
