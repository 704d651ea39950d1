//! Reverse offload: a running kernel leaves a request in host memory, and waits until the host has served it.

use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{mem, thread};

use oxacc_runtime::DeviceAddress;
use oxacc_runtime::context::{Context, QueueId};
use oxacc_runtime::device::StreamKind;
use parking_lot::Mutex;

use crate::boundary::{self, Error, Result};
use crate::entry::queue::Queue;
use crate::libgomp::abi::ReverseCall;
use crate::state::{self, Device};

/// The layout that GCC's device code writes. It sets `function` last.
#[repr(C)]
struct Request {
    function: AtomicU64,
    count: u64,
    addresses: u64,
    sizes: u64,
    kinds: u64,
    device: c_int,
}

type CopyFunction = extern "C" fn(*mut u8, *const u8, usize, &Queue);
type WithCopyFunctions = unsafe extern "C" fn(u64, u64, u64, u64, u64, c_int, CopyFunction, CopyFunction, &Queue);
type WithQueue = unsafe extern "C" fn(u64, u64, u64, u64, u64, c_int, &Queue);

/// A device's means of serving requests.
pub struct ReverseOffload {
    request: NonNull<Request>,
    address: DeviceAddress,
    /// The queue that runs regions. There is room for one request, so they take turns.
    regions: Mutex<QueueId>,
    /// The queue for the copies that a request needs, which must not wait for the region.
    copies: Queue,
}

// SAFETY: the request is read only under the lock on `regions`, after its atomic field has been set.
unsafe impl Send for ReverseOffload {}
// SAFETY: likewise.
unsafe impl Sync for ReverseOffload {}

impl ReverseOffload {
    pub fn new(context: &Context) -> Result<Self> {
        let memory = context.device().allocate_pinned(size_of::<Request>())?;
        // SAFETY: it has just been allocated with this size.
        unsafe { memory.host.write_bytes(0, size_of::<Request>()) };
        let regions = Mutex::new(context.create_queue(StreamKind::Blocking)?);
        let copies = Queue::new(context, StreamKind::Independent)?;
        Ok(Self { request: memory.host.cast(), address: memory.device, regions, copies })
    }

    pub fn request_address(&self) -> DeviceAddress {
        self.address
    }

    /// Has `launch` put a region on a queue, and serves its requests until it ends.
    pub fn serve<T>(&self, device: &Device, launch: impl FnOnce(QueueId) -> Result<T>) -> Result<T> {
        let regions = self.regions.lock();
        let launched = launch(*regions)?;
        // SAFETY: the request lives until the device closes.
        let function = unsafe { &(*self.request.as_ptr()).function };
        while !device.context.is_idle(*regions)? {
            if function.load(Ordering::Acquire) == 0 {
                thread::sleep(Duration::from_micros(1));
                continue;
            }
            // SAFETY: the kernel leaves the request alone until `function` is cleared.
            self.call_libgomp(device, unsafe { self.request.as_ref() })?;
            device.context.wait(self.copies.id)?;
            function.store(0, Ordering::Release);
        }
        Ok(launched)
    }

    fn call_libgomp(&self, Device { libgomp, .. }: &Device, request: &Request) -> Result<()> {
        let &Request { count, addresses, sizes, kinds, device, .. } = request;
        let function = request.function.load(Ordering::Relaxed);
        let unavailable = || Error::new("reverse offload needs a shared libgomp");
        let (call, target_rev) = libgomp.abi.reverse_offload.zip(libgomp.target_rev).ok_or_else(unavailable)?;
        // SAFETY: the table of releases says which type the function has, and the arguments are the kernel's own.
        unsafe {
            match call {
                ReverseCall::WithCopyFunctions => {
                    let target_rev = mem::transmute::<unsafe extern "C" fn(), WithCopyFunctions>(target_rev);
                    target_rev(function, count, addresses, sizes, kinds, device, download, upload, &self.copies);
                }
                ReverseCall::WithQueue => {
                    let target_rev = mem::transmute::<unsafe extern "C" fn(), WithQueue>(target_rev);
                    target_rev(function, count, addresses, sizes, kinds, device, &self.copies);
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// The device is closing, and no kernel is running on it.
    pub unsafe fn release(&self, context: &Context) -> Result<()> {
        // SAFETY: it came from this device, and the caller vouches that nothing uses it.
        Ok(unsafe { context.device().free_pinned(self.request.cast()) }?)
    }
}

extern "C" fn download(destination: *mut u8, source: *const u8, size: usize, queue: &Queue) {
    copy(queue, |context| {
        let (destination, source) =
            (ptr::slice_from_raw_parts_mut(destination, size), DeviceAddress(source.addr() as u64));
        // SAFETY: libgomp vouches for the destination, and `copy` waits.
        Ok(unsafe { context.download(destination, source, Some(queue.id), None) }?)
    });
}

extern "C" fn upload(destination: *mut u8, source: *const u8, size: usize, queue: &Queue) {
    copy(queue, |context| {
        let (destination, source) = (DeviceAddress(destination.addr() as u64), ptr::slice_from_raw_parts(source, size));
        // SAFETY: libgomp vouches for the source.
        Ok(unsafe { context.upload(destination, source, Some(queue.id), None) }?)
    });
}

fn copy(queue: &Queue, issue: impl FnOnce(&Context) -> Result<()>) {
    boundary::or_abandon(|| {
        let context = &state::device(queue.ordinal)?.context;
        issue(context)?;
        Ok(context.wait(queue.id)?)
    });
}
