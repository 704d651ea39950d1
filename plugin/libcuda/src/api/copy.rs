//! Copying and filling memory.
//!
//! As on a card, a copy between the device and pinned memory is queued, while one from pageable memory has read its
//! source on return, and one to pageable memory has finished.

use std::ptr::{self, NonNull};

use oxacc_runtime::DeviceAddress;
use oxacc_runtime::device::{Device, Region};

use crate::context::Stream;
use crate::driver::call;
use crate::handles::Handle;
use crate::memory;
use crate::status::{Result, Status};

/// One end of a copy, as the caller gave it.
#[derive(Clone, Copy)]
pub enum End {
    Host(*mut u8),
    Device(DeviceAddress),
}

/// One end of a copy, checked.
enum Place {
    Pageable(NonNull<[u8]>),
    /// On the device, or pinned.
    Known(Region),
}

impl End {
    /// An address in the unified space.
    pub fn unified(address: DeviceAddress) -> Self {
        if address.0 < DeviceAddress::BIAS {
            Self::Host(ptr::with_exposed_provenance_mut(address.0 as usize))
        } else {
            Self::Device(address)
        }
    }

    fn check(self, size: usize) -> Result<Place> {
        let start = match self {
            Self::Device(start) => start,
            Self::Host(host) if memory::find_pinned(host).is_some() => DeviceAddress::from_real(host),
            Self::Host(host) => {
                let host = NonNull::new(host).filter(|host| (host.addr().get() as u64) < DeviceAddress::BIAS);
                return host
                    .map(|host| Place::Pageable(NonNull::slice_from_raw_parts(host, size)))
                    .ok_or(Status::INVALID_VALUE);
            }
        };
        within_allocation(Region { start, size }).map(Place::Known)
    }
}

fn within_allocation(region: Region) -> Result<Region> {
    Status::INVALID_VALUE
        .unless(memory::find(region.start).is_some_and(|found| found.region.encloses(region)))
        .map(|()| region)
}

/// Queues a copy on `stream`. Without one it goes on the default stream, and is waited for if the host has a part.
///
/// # Safety
/// Pageable memory is valid for `size` bytes.
pub unsafe fn transfer(destination: End, source: End, size: usize, stream: Option<Handle<Stream>>) -> Result {
    let waits = stream.is_none() && !matches!((destination, source), (End::Device(_), End::Device(_)));
    let stream = Stream::get(stream.unwrap_or(Handle::NULL))?;
    if size == 0 {
        return Ok(());
    }
    let ends = (destination.check(size)?, source.check(size)?);
    stream.submit(|device, stream| {
        // SAFETY: the caller vouches for pageable memory, and freeing any other waits for the stream.
        unsafe {
            match ends {
                (Place::Known(to), Place::Known(from)) => device.copy(to.start, from, Some(stream))?,
                (Place::Known(to), Place::Pageable(from)) => device.upload(to.start, from.as_ref(), Some(stream))?,
                (Place::Pageable(to), Place::Known(from)) => device.download(to, from.start, Some(stream))?,
                (Place::Pageable(to), Place::Pageable(from)) => {
                    device.download(to, DeviceAddress::from_real(from.cast::<u8>().as_ptr()), Some(stream))?;
                }
            }
        }
        if waits { device.synchronize(Some(stream)) } else { Ok(()) }
    })
}

/// Defines a copy, and its twin that takes a stream.
macro_rules! copies {
    ($($name:literal: $plain:ident, $queued:ident ($destination:path: $to:ty, $source:path: $from:ty);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $plain(destination: $to, source: $from, size: usize) -> Status {
            // SAFETY: the caller vouches for the host's memory.
            call($name, |_| unsafe { transfer($destination(destination), $source(source), size, None) })
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $queued(destination: $to, source: $from, size: usize, stream: Handle<Stream>) -> Status {
            // SAFETY: the caller vouches for the host's memory.
            call(concat!($name, "Async"), |_| unsafe {
                transfer($destination(destination), $source(source), size, Some(stream))
            })
        }
    )*};
}

copies! {
    "cuMemcpy": cuMemcpy, cuMemcpyAsync (End::unified: DeviceAddress, End::unified: DeviceAddress);
    "cuMemcpyHtoD": cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2 (End::Device: DeviceAddress, End::Host: *mut u8);
    "cuMemcpyDtoH": cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2 (End::Host: *mut u8, End::Device: DeviceAddress);
    "cuMemcpyDtoD": cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2 (End::Device: DeviceAddress, End::Device: DeviceAddress);
}

fn fill(name: &str, start: DeviceAddress, byte: u8, size: usize, stream: Handle<Stream>) -> Status {
    call(name, |_| {
        let stream = Stream::get(stream)?;
        if size == 0 {
            return Ok(());
        }
        let region = within_allocation(Region { start, size })?;
        // SAFETY: the region is allocated, and freeing it waits for the stream.
        stream.submit(|device, stream| unsafe { device.fill(region, byte, Some(stream)) })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8_v2(destination: DeviceAddress, byte: u8, size: usize) -> Status {
    fill("cuMemsetD8", destination, byte, size, Handle::NULL)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8Async(destination: DeviceAddress, byte: u8, size: usize, stream: Handle<Stream>) -> Status {
    fill("cuMemsetD8Async", destination, byte, size, stream)
}
