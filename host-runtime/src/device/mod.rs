//! The thin interface that each kind of device implements.
//!
//! A device does what it is told and holds no policy: validation, pooling, merging and tracing happen once, above it.
//! The model is CUDA's.
//!
//! - Work on one [`Stream`] runs in order. Streams are ordered with each other only through [`Event`]s.
//! - Where a method takes `Option<&Stream>`, `None` is the *default stream*. Work on it runs after all that is queued
//!   on [`StreamKind::Blocking`] streams, and before all that is queued on them later.
//! - Any thread may call any method at any time. A device that needs a current context makes its own current.
//! - Handles release their resource when the last clone is dropped. A device keeps alive whatever queued work uses.
//! - A kernel's fault is sticky: every later call that waits or tests returns it.

mod error;
mod handle;
mod launch;
pub mod limits;
mod rows;

use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Instant;

pub use error::{DeviceError, KernelFailure};
pub use handle::{Event, Kernel, Module, NativeHandle, Stream};
pub use launch::{ArgumentTable, Arguments, Dims, KernelInfo, Launch, Parameter, RequestedDims, ValueSlot};
pub use rows::{Ends, Rows};

use crate::DeviceAddress;

/// The result of a device call.
pub type Result<T, E = DeviceError> = std::result::Result<T, E>;

/// The alignment of every allocation, as `cuMemAlloc` gives it.
pub const ALLOCATION_ALIGNMENT: usize = 256;

/// A family of devices: the GPUs of one driver, or the CPU devices.
pub trait Backend: Send + Sync {
    /// How many devices there are.
    fn device_count(&self) -> usize;

    /// Opens a device. Dropping it releases its context and threads, and it may then be opened again.
    fn open(&self, ordinal: usize) -> Result<Arc<dyn Device>>;
}

/// What a device is. It does not change while the device is open.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    /// The product name.
    pub name: String,
    /// The maker: "Nvidia" for a GPU.
    pub vendor: String,
    /// The driver and its version, such as "CUDA Driver 12.4".
    pub driver: String,
    /// An identifier that is stable across runs, such as "GPU-" and a UUID.
    pub uid: String,
    /// Bytes of device memory.
    pub total_memory: usize,
    /// The rate at which `%clock` advances.
    pub clock_khz: u32,
    /// Whether other code in the process (cuBLAS, MPI) can queue work on this device's memory unseen.
    pub shared_with_foreign_code: bool,
    /// Whether kernels can follow any host pointer.
    pub reads_host_memory: bool,
}

/// A range of device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// The first byte.
    pub start: DeviceAddress,
    /// The length in bytes.
    pub size: usize,
}

impl Region {
    /// How far `address` lies past the start. An earlier address wraps, and so lies past the end.
    pub fn offset_of(self, address: DeviceAddress) -> usize {
        address.0.wrapping_sub(self.start.0) as usize
    }

    /// Whether the byte at `address` is in the range.
    pub fn contains(self, address: DeviceAddress) -> bool {
        self.offset_of(address) < self.size
    }

    /// Whether all of `inner` is in the range.
    pub fn encloses(self, inner: Self) -> bool {
        self.size.checked_sub(self.offset_of(inner.start)).is_some_and(|room| inner.size <= room)
    }
}

/// Page-locked host memory that kernels can also reach.
#[derive(Clone, Copy, Debug)]
pub struct PinnedMemory {
    /// Where the host sees it.
    pub host: NonNull<u8>,
    /// Where kernels see it.
    pub device: DeviceAddress,
}

/// How a stream relates to the default stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamKind {
    /// Ordered with the default stream, as every OpenACC queue is.
    Blocking,
    /// Not ordered with it, so that it can serve a kernel that is still running.
    Independent,
}

/// What an event is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// Ordering only, which is cheaper.
    Ordering,
    /// Ordering and [`Device::event_time`].
    Timing,
}

/// Code to load as one module.
#[derive(Clone, Copy, Debug)]
pub struct ModuleSource<'a> {
    /// What to call it in messages: a path, or the program's name.
    pub name: &'a str,
    /// The objects to link: PTX text without a final NUL, or a single cubin or fatbin.
    pub objects: &'a [&'a [u8]],
    /// The kernels and variables that may be looked up; some may not exist. Whatever they do not reach may be
    /// dropped. `None` keeps everything.
    pub roots: Option<&'a [&'a str]>,
    /// Whether GCC made it, so that its kernels follow GCC's conventions and may be rewritten.
    pub from_gcc: bool,
    /// Its OpenACC kernels, with the dimensions that the compiler has fixed.
    pub openacc: &'a [(&'a str, RequestedDims)],
}

impl ModuleSource<'_> {
    /// What to call one of the objects in messages.
    pub fn object_name(&self, index: usize) -> String {
        if self.objects.len() == 1 { self.name.to_owned() } else { format!("{}, module {}", self.name, index + 1) }
    }

    /// The variables that linking must keep.
    pub fn keep(&self) -> oxacc_ptx::Keep<'_> {
        self.roots.map_or(oxacc_ptx::Keep::AllVariables, oxacc_ptx::Keep::Variables)
    }
}

/// Something that the runtime tells a device only so that a checker can follow the program.
#[derive(Clone, Copy, Debug)]
pub enum Note<'a> {
    /// The program was given this memory, whose contents are undefined.
    Allocated(Region),
    /// The program gave this memory back, once the stream's present work is done or else once all queued work is.
    Freed(Region, Option<&'a Stream>),
    /// The program calls this stream `async(number)`.
    StreamNumber(&'a Stream, i32),
}

/// One open GPU or CPU device.
pub trait Device: Send + Sync {
    /// What this device is.
    fn info(&self) -> &DeviceInfo;

    /// Bytes of device memory that nobody has allocated.
    fn free_memory(&self) -> Result<usize>;

    /// Allocates `size` bytes (never 0), aligned to [`ALLOCATION_ALIGNMENT`].
    fn allocate(&self, size: usize) -> Result<DeviceAddress>;

    /// The last resort when `size` bytes cannot be allocated: gives up memory that the device holds only in case it is
    /// needed. Returns whether another try may succeed.
    fn make_room(&self, _size: usize) -> Result<bool> {
        Ok(false)
    }

    /// Releases a whole allocation.
    ///
    /// # Safety
    /// `region` came from [`Device::allocate`], and no queued or later work uses it.
    unsafe fn free(&self, region: Region) -> Result<()>;

    /// The allocation around an address that the runtime does not know: one from `cudaMalloc` or a kernel's `malloc`.
    fn foreign_allocation(&self, address: DeviceAddress) -> Result<Region>;

    /// Allocates page-locked host memory.
    fn allocate_pinned(&self, size: usize) -> Result<PinnedMemory>;

    /// Releases page-locked host memory.
    ///
    /// # Safety
    /// `host` came from [`Device::allocate_pinned`], and nothing uses it any more.
    unsafe fn free_pinned(&self, host: NonNull<u8>) -> Result<()>;

    /// Copies to the device. On return `source` has been read, and the copy has been issued to the stream.
    ///
    /// # Safety
    /// The destination is device memory that stays allocated until the copy has run.
    unsafe fn upload(&self, destination: DeviceAddress, source: &[u8], stream: Option<&Stream>) -> Result<()>;

    /// Copies to the host after the stream's earlier work, and waits for the copy.
    ///
    /// # Safety
    /// The source is allocated device memory, and `destination` is valid for writes.
    unsafe fn download(&self, destination: NonNull<[u8]>, source: DeviceAddress, stream: Option<&Stream>)
    -> Result<()>;

    /// Queues a copy to the host. It has landed by the time that anything later in the stream starts or is reported.
    ///
    /// # Safety
    /// As for [`Device::download`], until the copy has landed.
    unsafe fn queue_download(&self, destination: NonNull<[u8]>, source: DeviceAddress, stream: &Stream) -> Result<()>;

    /// Queues a copy within the device.
    ///
    /// # Safety
    /// Both ranges are device memory that stays allocated until the copy has run.
    unsafe fn copy(&self, destination: DeviceAddress, source: Region, stream: Option<&Stream>) -> Result<()>;

    /// Copies rows on the default stream. On return it has finished with the host's memory.
    ///
    /// # Safety
    /// Every row is valid at both ends, until the copy has run.
    unsafe fn copy_rows(&self, rows: &Rows) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { rows.copy_singly(self) }
    }

    /// Queues a `memset`.
    ///
    /// # Safety
    /// The destination is device memory that stays allocated until it has run.
    unsafe fn fill(&self, destination: Region, byte: u8, stream: Option<&Stream>) -> Result<()>;

    /// Links and loads code.
    fn load(&self, source: &ModuleSource<'_>) -> Result<Module>;

    /// Finds a kernel. The handle keeps its module loaded.
    fn kernel(&self, module: &Module, name: &str) -> Result<Option<(Kernel, KernelInfo)>>;

    /// Finds a module variable.
    fn variable(&self, module: &Module, name: &str) -> Result<Option<Region>>;

    /// Fills in the OpenACC dimensions that neither the program nor `GOMP_OPENACC_DIM` gives.
    ///
    /// The runtime remembers the answer for each kernel and request.
    fn default_dims(&self, kernel: &Kernel, requested: RequestedDims) -> Result<Dims>;

    /// How many blocks of `threads` threads are worth running at once: the most OpenMP teams that a launch gets.
    fn resident_blocks(&self, kernel: &Kernel, threads: u32) -> Result<u32>;

    /// Does now whatever compiling the launch would otherwise do first, so that the two can be timed apart.
    fn prepare(&self, _launch: &Launch<'_>) -> Result<()> {
        Ok(())
    }

    /// Queues a kernel. On the default stream a device may run it on the calling thread.
    ///
    /// # Safety
    /// The arguments are what the kernel expects, and the memory that it touches stays allocated while it runs.
    unsafe fn launch(&self, launch: &Launch<'_>, stream: Option<&Stream>) -> Result<()>;

    /// Creates a stream.
    fn create_stream(&self, kind: StreamKind) -> Result<Stream>;

    /// Whether all of the stream's work has finished.
    fn is_idle(&self, stream: &Stream) -> Result<bool>;

    /// Waits for all of the stream's work.
    fn synchronize(&self, stream: Option<&Stream>) -> Result<()>;

    /// Waits for everything on the device, foreign code's work included.
    fn synchronize_all(&self) -> Result<()>;

    /// Creates an event, which may be recorded many times.
    fn create_event(&self, kind: EventKind) -> Result<Event>;

    /// Points the event at the present end of the stream.
    fn record(&self, event: &Event, stream: Option<&Stream>) -> Result<()>;

    /// Makes the stream's later work wait for the point at which the event stands now.
    fn wait_event(&self, stream: &Stream, event: &Event) -> Result<()>;

    /// Whether the event's point has been reached. This is the runtime's own bookkeeping: the program learns nothing.
    fn is_reached(&self, event: &Event) -> Result<bool>;

    /// Waits until the event's point has been reached.
    fn synchronize_event(&self, event: &Event) -> Result<()>;

    /// When a reached [`EventKind::Timing`] event was reached, on the host's clock.
    fn event_time(&self, event: &Event) -> Result<Instant>;

    /// Makes this device's context current on the calling thread, for CUDA code that runs there.
    fn attach_thread(&self) -> Result<()>;

    /// A pointer to the `CUdevice`, as `acc_get_current_cuda_device` returns it.
    fn native_device(&self) -> NativeHandle;

    /// The `CUcontext`.
    fn native_context(&self) -> NativeHandle;

    /// The `CUstream`.
    fn native_stream(&self, stream: &Stream) -> NativeHandle;

    /// Wraps a `CUstream` of the program's, which [`Device::native_stream`] then gives back.
    ///
    /// # Safety
    /// `native` is a stream of this device's context, and outlives the work that is queued on it.
    unsafe fn adopt_stream(&self, native: NativeHandle) -> Result<Stream>;

    /// Takes note of what the program did. Only a checker cares.
    fn note(&self, _note: Note<'_>) {}
}
