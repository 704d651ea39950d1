//! What kind of memory a host address is in.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::LazyLock;
use std::{ptr, slice};

use parking_lot::RwLock;

use crate::table::HostRange;

/// The host addresses of a slice.
pub(crate) fn range_of(bytes: *const [u8]) -> HostRange {
    (bytes.addr()..bytes.addr().saturating_add(bytes.len())).into()
}

/// Whether the address is on the calling thread's stack.
pub(crate) fn is_on_stack(address: usize) -> bool {
    thread_local! {
        static STACK: Option<HostRange> = stack_of_this_thread();
    }
    // Where the stack is unknown, the answer that makes a copy finish at once is the safe one.
    STACK.with(|stack| stack.is_none_or(|stack| stack.contains(&address)))
}

fn stack_of_this_thread() -> Option<HostRange> {
    let (mut attributes, mut start, mut size) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once `pthread_getattr_np` has initialised them.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    // An unlimited stack is reported as reaching down to the heap, which then grows into that range.
    const DEEPEST: usize = 1 << 40;
    let top = start.addr() + size;
    Some((top - size.min(DEEPEST)..top).into())
}

/// Whether the process has any memory at the address.
pub(crate) fn is_mapped(address: usize) -> bool {
    let mut resident = 0;
    // SAFETY: `mincore` only inspects the page, and writes one byte for it.
    unsafe { libc::mincore(ptr::without_provenance_mut(address & !4095), 1, &mut resident) == 0 }
}

/// The constant segments of the program and its libraries, in order, as of the last look.
static CONSTANTS: LazyLock<RwLock<Vec<HostRange>>> = LazyLock::new(|| RwLock::new(constant_segments()));

/// Looks for constant segments again, as a library may have been loaded.
pub(crate) fn rescan_constants() {
    let segments = constant_segments();
    *CONSTANTS.write() = segments;
}

/// Whether the address is among the constants of the program or a library.
pub(crate) fn is_constant(address: usize) -> bool {
    let listed = || {
        let segments = CONSTANTS.read();
        let next = segments.partition_point(|segment| segment.end <= address);
        segments.get(next).is_some_and(|segment| segment.contains(&address))
    };
    // The library that was there may have been closed since.
    listed() && {
        rescan_constants();
        listed()
    }
}

fn constant_segments() -> Vec<HostRange> {
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid object, and `found` is the vector below.
        let (object, found) = unsafe { (&*object, &mut *found.cast::<Vec<HostRange>>()) };
        // SAFETY: the loader keeps the object's headers mapped during the call.
        let headers = unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        for header in headers {
            let start = object.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            let end = start + header.p_memsz as usize;
            match header.p_type {
                libc::PT_LOAD if header.p_flags & libc::PF_W == 0 => found.push((start..end).into()),
                libc::PT_GNU_RELRO => found.push((start..start.max(end & !4095)).into()),
                _ => {}
            }
        }
        0
    }
    let mut found: Vec<HostRange> = Vec::new();
    // SAFETY: `visit` expects exactly this vector.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found.sort_unstable_by_key(|segment| segment.start);
    found
}
