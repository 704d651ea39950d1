//! Large copies of pageable memory, staged through pinned buffers.
//!
//! The driver stages such a copy on one thread, at a fraction of the link's speed, and blocks the host for a download.
//! Here several threads fill or drain one buffer while the GPU moves another. Pinning the program's own memory would
//! be faster still, but the program may free it and get the same addresses back unseen.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, MutexGuard};

use super::context::Context;
use super::driver::{CUevent, CUstream, Called, output};
use super::stream::{CudaEvent, CudaStream};
use crate::DeviceAddress;
use crate::cpu::Team;
use crate::device::{EventKind, StreamKind};

/// Long enough on the link to hide the calls that go with it.
const BUFFER_BYTES: usize = 2 << 20;
/// For each direction.
const BUFFERS: usize = 8;
/// With many GPUs, the rest copy without buffers, so that a process pins at most 128 MiB.
const MAX_RINGS: usize = 8;
/// Enough to keep PCIe 5 busy.
pub(super) const MAX_THREADS: usize = 8;

/// The buffers of one device. Those of a direction are pinned by the first copy that needs them.
pub(super) struct Staging {
    context: Arc<Context>,
    team: Arc<Team>,
    uploads: Mutex<Option<Ring>>,
    downloads: Mutex<Option<Ring>>,
}

/// Buffers that are used in turn.
struct Ring {
    context: Arc<Context>,
    memory: NonNull<u8>,
    /// For each buffer, the point at which its last use ends.
    released: Vec<CudaEvent>,
    next: usize,
    /// Runs the host's half of queued downloads, beside the stream that runs the GPU's.
    drain: CudaStream,
    _permit: Permit,
}

/// Leave for one of the process's rings.
struct Permit(());

static PERMITS: AtomicUsize = AtomicUsize::new(MAX_RINGS);

impl Permit {
    fn take() -> Option<Self> {
        PERMITS.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)).ok().map(|_| Self(()))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        PERMITS.fetch_add(1, Relaxed);
    }
}

// SAFETY: the ring owns its memory, which any thread may use.
unsafe impl Send for Ring {}

/// A part of a copy, and the buffer that it goes through.
#[derive(Clone, Copy)]
struct Piece {
    offset: usize,
    size: usize,
    buffer: *mut u8,
    released: CUevent,
}

impl Ring {
    fn new(context: &Arc<Context>, permit: Permit) -> Called<Self> {
        let driver = context.enter()?;
        let released = (0..BUFFERS).map(|_| CudaEvent::new(context, EventKind::Ordering)).collect::<Called<_>>()?;
        let drain = CudaStream::create(context, StreamKind::Independent)?;
        // SAFETY: the context is current, and memory that the driver allocates is not at null.
        let memory =
            unsafe { NonNull::new_unchecked(output(|host| driver.cuMemHostAlloc(host, BUFFERS * BUFFER_BYTES, 0))?) };
        Ok(Self { context: Arc::clone(context), memory, released, next: 0, drain, _permit: permit })
    }

    /// Cuts `size` bytes into pieces: at least four if they are worth it, so that the two halves of the work overlap.
    fn pieces(&mut self, size: usize) -> impl Iterator<Item = Piece> + Clone {
        let step = (size / 4).next_multiple_of(4096).clamp(BUFFER_BYTES / 8, BUFFER_BYTES);
        let first = self.next;
        self.next = (first + size.div_ceil(step)) % BUFFERS;
        let ring = &*self;
        (0..size).step_by(step).zip((0..BUFFERS).cycle().skip(first)).map(move |(offset, index)| Piece {
            offset,
            size: step.min(size - offset),
            buffer: ring.memory.as_ptr().wrapping_add(index * BUFFER_BYTES),
            released: ring.released[index].handle,
        })
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and once the context is idle nothing uses it.
        self.context
            .release(|driver| unsafe { driver.cuCtxSynchronize().and(driver.cuMemFreeHost(self.memory.as_ptr())) });
    }
}

/// Sole use of the buffers of one direction.
pub(super) struct Lease<'a> {
    staging: &'a Staging,
    ring: MutexGuard<'a, Option<Ring>>,
}

impl Staging {
    pub fn new(context: &Arc<Context>, team: Arc<Team>) -> Self {
        Self { context: Arc::clone(context), team, uploads: Mutex::default(), downloads: Mutex::default() }
    }

    pub fn for_upload(&self) -> Option<Lease<'_>> {
        self.lease(&self.uploads)
    }

    pub fn for_download(&self) -> Option<Lease<'_>> {
        self.lease(&self.downloads)
    }

    /// `None` leaves the copy to the driver: another thread may hold the buffers for as long as a kernel runs, and
    /// there may be no memory to pin.
    fn lease<'a>(&'a self, ring: &'a Mutex<Option<Ring>>) -> Option<Lease<'a>> {
        let mut ring = ring.try_lock()?;
        if ring.is_none() {
            *ring = Some(Ring::new(&self.context, Permit::take()?).ok()?);
        }
        Some(Lease { staging: self, ring })
    }
}

impl Lease<'_> {
    fn ring(&mut self) -> &mut Ring {
        self.ring.as_mut().expect("a lease is only given on a ring")
    }

    /// Reads `source` and queues its copy to the device.
    ///
    /// # Safety
    /// The destination is device memory that stays allocated until the copy has run.
    pub unsafe fn upload(mut self, destination: DeviceAddress, source: &[u8], stream: CUstream) -> Called {
        let Staging { context, team, .. } = self.staging;
        let driver = context.enter()?;
        for Piece { offset, size, buffer, released } in self.ring().pieces(source.len()) {
            // SAFETY: the buffer is ours from the end of its last use until the event that is recorded here.
            unsafe {
                driver.cuEventSynchronize(released)?;
                team.copy(buffer, source[offset..].as_ptr(), size);
                driver.cuMemcpyHtoDAsync(destination.0 + offset as u64, buffer, size, stream)?;
                driver.cuEventRecord(released, stream)?;
            }
        }
        Ok(())
    }

    /// Copies to the host after the stream's earlier work, and waits for the copy.
    ///
    /// # Safety
    /// The source is allocated device memory, and `destination` is valid for writes.
    pub unsafe fn download(mut self, destination: NonNull<[u8]>, source: DeviceAddress, stream: CUstream) -> Called {
        let Staging { context, team, .. } = self.staging;
        let driver = context.enter()?;
        let pieces = self.ring().pieces(destination.len());
        // SAFETY: the caller vouches for the source, and each piece is fetched only once its buffer has been drained.
        let fetch = |piece| unsafe { fetch(context, piece, source, stream) };
        let mut ahead = pieces.clone();
        ahead.by_ref().take(BUFFERS).try_for_each(fetch)?;
        for Piece { offset, size, buffer, released } in pieces {
            // SAFETY: after the event the buffer holds the piece, which lies within the destination.
            unsafe {
                driver.cuEventSynchronize(released)?;
                team.copy(destination.cast::<u8>().as_ptr().add(offset), buffer, size);
            }
            ahead.next().map_or(Ok(()), fetch)?;
        }
        Ok(())
    }

    /// Queues a copy to the host, and makes the stream's later work wait until it has landed.
    ///
    /// # Safety
    /// As for [`Self::download`], until the copy has landed.
    pub unsafe fn queue_download(
        mut self,
        destination: NonNull<[u8]>,
        source: DeviceAddress,
        stream: CUstream,
    ) -> Called {
        let Staging { context, team, .. } = self.staging;
        let driver = context.enter()?;
        let drain = self.ring().drain.handle;
        let mut last = None;
        // SAFETY: the events order each buffer's uses: filled on `stream`, drained on `drain`, filled again.
        let queued = self.ring().pieces(destination.len()).try_for_each(|piece| unsafe {
            fetch(context, piece, source, stream)?;
            driver.cuStreamWaitEvent(drain, piece.released, 0)?;
            let destination = destination.cast::<u8>().as_ptr().add(piece.offset);
            let landing = Box::into_raw(Box::new(Landing { team: Arc::clone(team), piece, destination }));
            driver.cuLaunchHostFunc(drain, land, landing.cast()).inspect_err(|_| drop(Box::from_raw(landing)))?;
            driver.cuEventRecord(*last.insert(piece.released), drain)
        });
        // SAFETY: the streams and the event belong to the current context.
        unsafe {
            queued.and_then(|()| last.map_or(Ok(()), |last| driver.cuStreamWaitEvent(stream, last, 0))).inspect_err(
                |_| {
                    // The caller may free the destination as soon as it hears of the failure.
                    driver.cuStreamSynchronize(drain).ok();
                },
            )
        }
    }
}

/// Queues the GPU's half of a piece of a download, after the buffer's last use, and records its end.
///
/// # Safety
/// The context is current, and the piece's part of `source` is device memory.
unsafe fn fetch(context: &Context, piece: Piece, source: DeviceAddress, stream: CUstream) -> Called {
    // SAFETY: the caller vouches for the source, and the buffer is large enough for a piece.
    unsafe {
        context.driver.cuStreamWaitEvent(stream, piece.released, 0)?;
        context.driver.cuMemcpyDtoHAsync(piece.buffer, source.0 + piece.offset as u64, piece.size, stream)?;
        context.driver.cuEventRecord(piece.released, stream)
    }
}

/// The host's half of a piece of a queued download.
struct Landing {
    team: Arc<Team>,
    piece: Piece,
    destination: *mut u8,
}

/// Runs on the driver's thread, where it may neither call the driver nor wait for the GPU.
unsafe extern "C" fn land(landing: *mut c_void) {
    // SAFETY: the driver passes on the box from `queue_download` once, when the buffer holds the piece.
    unsafe {
        let Landing { team, piece, destination } = *Box::from_raw(landing.cast());
        team.copy(destination, piece.buffer, piece.size);
    }
}
