//! Loading and unloading images.

use std::ffi::{c_int, c_uint};
use std::mem::MaybeUninit;
use std::ptr;

use oxacc_runtime::device::Region;

use crate::boundary::{self, Error, Result};
use crate::image::{Extras, Header, LoadedImage};
use crate::state;

/// Returns the length of `table`: a range for each function, each variable, and in later releases one more.
#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_load_image(
    ordinal: c_int,
    version: c_uint,
    header: *const Header,
    table: &mut MaybeUninit<*mut [u64; 2]>,
    reverse_table: MaybeUninit<*mut *mut u64>,
    host_indirect_functions: MaybeUninit<*const u64>,
) -> c_int {
    let count = boundary::fallible(|| {
        let device = state::device(ordinal)?;
        let abi = device.libgomp.abi;
        // SAFETY: each is read only under a release that passes it.
        let (reverse_table, host_indirect_functions) = unsafe {
            (
                if abi.reverse_offload.is_some() { reverse_table.assume_init() } else { ptr::null_mut() },
                if abi.indirect_functions { host_indirect_functions.assume_init() } else { ptr::null() },
            )
        };
        let extras = Extras { reverse_offload: !reverse_table.is_null(), host_indirect_functions };
        // SAFETY: libgomp unloads an image before its memory goes.
        let image = unsafe { LoadedImage::load(&device, version, header, extras) }?;

        let range = |region: Region| [region.start.0, region.start.0 + region.size as u64];
        let handles = image.functions.iter().map(|function| function.as_ref().map_or(ptr::dangling(), ptr::from_ref));
        let handles = handles.map(|handle| handle.expose_provenance() as u64);
        let mut ranges: Vec<_> = handles.map(|handle| [handle, handle + 1]).collect();
        ranges.extend(image.variables.iter().copied().map(range));
        ranges.extend(abi.extra_variable.map(|_| image.extra_variable.map_or([0, 0], range)));
        table.write(to_malloc(&ranges)?);
        if !reverse_table.is_null() {
            let functions = image.reverse_functions.as_deref().map_or(Ok(ptr::null_mut()), to_malloc)?;
            // SAFETY: libgomp passes a place for the answer.
            unsafe { reverse_table.write(functions) };
        }
        device.images.insert(header.addr(), image);
        Ok(ranges.len() as c_int)
    });
    count.unwrap_or(-1)
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_unload_image(ordinal: c_int, _version: c_uint, header: *const Header) -> bool {
    boundary::releases(|| {
        let device = state::device(ordinal)?;
        device.images.remove(&header.addr()).map_or(Ok(()), |(_, image)| image.unload(&device.context))
    })
}

/// A copy that libgomp can release with `free`.
fn to_malloc<T: Copy>(items: &[T]) -> Result<*mut T> {
    // SAFETY: the copy goes into a block of its size that has just been allocated.
    unsafe {
        let block = ptr::NonNull::new(libc::malloc(size_of_val(items).max(1)).cast::<T>());
        let block = block.ok_or_else(|| Error::new("out of host memory"))?.as_ptr();
        block.copy_from_nonoverlapping(items.as_ptr(), items.len());
        Ok(block)
    }
}
