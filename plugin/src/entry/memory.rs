//! Allocating, freeing and copying.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::{Arc, LazyLock, Weak};

use dashmap::DashMap;
use oxacc_runtime::DeviceAddress;
use oxacc_runtime::device::{DeviceError, Region};

use super::queue::{self, Queue};
use crate::boundary::{self, Error, Result};
use crate::construct;
use crate::libgomp::profiling::{Event, Profiled, Step};
use crate::state::{self, Device};

/// The device that each block of page-locked memory came from, which libgomp does not tell us again.
static PAGE_LOCKED: LazyLock<DashMap<usize, Weak<Device>>> = LazyLock::new(DashMap::new);

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_alloc(ordinal: c_int, size: usize) -> DeviceAddress {
    let address = boundary::fallible(|| {
        let device = state::device(ordinal)?;
        let address = device.context.allocate(size, construct::current())?;
        if device.libgomp.abi.arguments_on_device {
            construct::watch_block(address);
        }
        Profiled::raise(Event::Alloc, Step::data(size, 0, address));
        Ok(address)
    });
    address.unwrap_or(DeviceAddress::NULL)
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_free(ordinal: c_int, address: DeviceAddress) -> bool {
    boundary::succeeds(|| {
        let queue = queue::calling_back();
        state::device(ordinal)?.context.free(address, queue, construct::current())?;
        // Under GCC's plugin a callback runs on the driver's thread, where there are no events.
        if queue.is_none() {
            Profiled::raise(Event::Free, Step::data(usize::MAX, 0, address));
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_host2dev(ordinal: c_int, to: DeviceAddress, from: *const u8, size: usize) -> bool {
    // SAFETY: libgomp vouches for the source.
    boundary::succeeds(|| unsafe { upload(ordinal, to, ptr::slice_from_raw_parts(from, size), None) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_openacc_async_host2dev(
    ordinal: c_int,
    to: DeviceAddress,
    from: *const u8,
    size: usize,
    queue: &Queue,
) -> bool {
    // SAFETY: libgomp vouches for the source.
    boundary::succeeds(|| unsafe { upload(ordinal, to, ptr::slice_from_raw_parts(from, size), Some(queue)) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_dev2host(ordinal: c_int, to: *mut u8, from: DeviceAddress, size: usize) -> bool {
    // SAFETY: libgomp vouches for the destination.
    boundary::succeeds(|| unsafe { download(ordinal, ptr::slice_from_raw_parts_mut(to, size), from, None) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_openacc_async_dev2host(
    ordinal: c_int,
    to: *mut u8,
    from: DeviceAddress,
    size: usize,
    queue: &Queue,
) -> bool {
    // SAFETY: OpenACC has the program keep the destination until it has waited for the queue.
    boundary::succeeds(|| unsafe { download(ordinal, ptr::slice_from_raw_parts_mut(to, size), from, Some(queue)) })
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_dev2dev(ordinal: c_int, to: DeviceAddress, start: DeviceAddress, size: usize) -> bool {
    boundary::succeeds(|| Ok(state::device(ordinal)?.context.copy(to, Region { start, size }, None)?))
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_openacc_async_dev2dev(
    ordinal: c_int,
    to: DeviceAddress,
    start: DeviceAddress,
    size: usize,
    queue: &Queue,
) -> bool {
    boundary::succeeds(|| Ok(state::device(ordinal)?.context.copy(to, Region { start, size }, Some(queue.id))?))
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_memset(ordinal: c_int, start: DeviceAddress, value: c_int, size: usize) -> bool {
    boundary::succeeds(|| Ok(state::device(ordinal)?.context.fill(Region { start, size }, value as u8, None)?))
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_is_accessible_ptr(ordinal: c_int, start: DeviceAddress, size: usize) -> c_int {
    boundary::fallible(|| Ok(state::device(ordinal)?.context.is_accessible(Region { start, size })))
        .map_or(0, c_int::from)
}

/// Running out of memory is not a failure here: the result is null.
#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_page_locked_host_alloc(result: &mut MaybeUninit<*mut u8>, size: usize) -> bool {
    let result = result.write(ptr::null_mut());
    size == 0
        || boundary::succeeds(|| {
            let device = state::open_devices().next().ok_or_else(|| Error::new("no device is open"))?;
            match device.context.device().allocate_pinned(size) {
                Ok(memory) => *result = memory.host.as_ptr(),
                Err(DeviceError::OutOfMemory) => return Ok(()),
                Err(error) => return Err(error.into()),
            }
            PAGE_LOCKED.insert(result.addr(), Arc::downgrade(&device));
            Ok(())
        })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_page_locked_host_free(memory: Option<NonNull<u8>>) -> bool {
    let Some(memory) = memory else { return true };
    boundary::releases(|| {
        let unknown = || Error::new(format_args!("{memory:p} is not page-locked memory"));
        let (_, device) = PAGE_LOCKED.remove(&memory.addr().get()).ok_or_else(unknown)?;
        let Some(device) = device.upgrade() else { return Ok(()) };
        device.context.drain()?;
        // SAFETY: it came from this device, no copy is using it, and the program has given it up.
        Ok(unsafe { device.context.device().free_pinned(memory) }?)
    })
}

#[inline]
unsafe fn upload(ordinal: c_int, to: DeviceAddress, from: *const [u8], queue: Option<&Queue>) -> Result<()> {
    let device = state::device(ordinal)?;
    let queue = queue.map(|queue| queue.named(&device.context)).transpose()?;
    Profiled::between([Event::UploadStart, Event::UploadEnd], Step::data(from.len(), from.addr(), to), || {
        // SAFETY: passed on to the caller.
        unsafe { device.context.upload(to, from, queue, construct::for_upload(ordinal)) }
    })?;
    if device.libgomp.abi.arguments_on_device && !from.is_empty() {
        // SAFETY: the upload has just read it.
        construct::watch_upload(to, unsafe { &*from });
    }
    Ok(())
}

#[inline]
unsafe fn download(ordinal: c_int, to: *mut [u8], from: DeviceAddress, queue: Option<&Queue>) -> Result<()> {
    let context = &state::device(ordinal)?.context;
    let queue = queue.map(|queue| queue.named(context)).transpose()?;
    Profiled::between([Event::DownloadStart, Event::DownloadEnd], Step::data(to.len(), to.addr(), from), || {
        // SAFETY: passed on to the caller.
        Ok(unsafe { context.download(to, from, queue, construct::current()) }?)
    })
}
