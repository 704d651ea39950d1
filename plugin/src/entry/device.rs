//! Introductions, and opening, describing and closing devices.

use std::arch::naked_asm;
use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use oxacc_runtime::context::Context;
use oxacc_runtime::device::NativeHandle;

use crate::boundary::{self, Result};
use crate::construct;
use crate::libgomp::{self, Libgomp, abi};
use crate::state::{self, SETTINGS};

const TARGET_TYPE_NVIDIA_PTX: c_int = 5;
const CAPABLE_OF_OPENMP: c_uint = 4;
const CAPABLE_OF_OPENACC: c_uint = 8;

const REQUIRES_UNIFIED_ADDRESS: c_uint = 0x10;
const REQUIRES_UNIFIED_SHARED_MEMORY: c_uint = 0x20;
const REQUIRES_REVERSE_OFFLOAD: c_uint = 0x80;
const REQUIRES_SELF_MAPS: c_uint = 0x400;

const PROPERTY_MEMORY: c_int = 1;
const PROPERTY_FREE_MEMORY: c_int = 2;
const PROPERTY_NAME: c_int = 0x10001;
const PROPERTY_VENDOR: c_int = 0x10002;
const PROPERTY_DRIVER: c_int = 0x10003;

thread_local! {
    /// The device that OpenACC has attached this thread to.
    static ATTACHED: Cell<Option<c_int>> = const { Cell::new(None) };
}

/// The first call. Its return address shows which libgomp is asking, and so which answer is right.
#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn GOMP_OFFLOAD_version() -> c_uint {
    naked_asm!("mov rdi, [rsp]", "jmp {}", sym version_for)
}

extern "C" fn version_for(caller: *const c_void) -> c_uint {
    let identified = boundary::fallible(|| {
        let named = SETTINGS.as_ref().ok().map(|settings| settings.libgomp.version).filter(|&gcc| gcc != 0);
        let remedy = "If it is from GCC 11 to 16, set OXACC_LIBGOMP_VERSION to that number";
        let explain = |unknown| libgomp::notify(format_args!("offering no devices: {unknown}. {remedy}"));
        Ok(Libgomp::identify(caller, named).map_err(explain).ok())
    });
    identified.flatten().map_or(abi::RELEASES[0], |libgomp| libgomp.abi).version
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_get_name() -> *const c_char {
    c"nvptx".as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_get_caps() -> c_uint {
    CAPABLE_OF_OPENMP | CAPABLE_OF_OPENACC
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_get_type() -> c_int {
    TARGET_TYPE_NVIDIA_PTX
}

/// Returns -1 if there are devices, but they cannot give what the program `requires`.
#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_get_num_devices(required: MaybeUninit<c_uint>) -> c_int {
    let Some(Libgomp { abi, .. }) = Libgomp::get() else { return 0 };
    // SAFETY: such a release passes it.
    let required = if abi.passes_requirements { unsafe { required.assume_init() } } else { 0 };
    let count = boundary::fallible(|| {
        let count = state::device_count() as c_int;
        let mut unmet = required & !(REQUIRES_UNIFIED_ADDRESS | REQUIRES_REVERSE_OFFLOAD);
        let shares_memory =
            |ordinal| state::borrow(ordinal).is_ok_and(|device| device.context.info().reads_host_memory);
        if unmet != 0 && abi.shares_memory_on_request && (0..count).all(shares_memory) {
            unmet &= !(REQUIRES_UNIFIED_SHARED_MEMORY | REQUIRES_SELF_MAPS);
        }
        Ok(if count > 0 && unmet != 0 { -1 } else { count })
    });
    count.unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_init_device(ordinal: c_int) -> bool {
    boundary::succeeds(|| {
        let context = &state::open(ordinal)?.context;
        // It slows libgomp a little, which the CPU device gets nothing for unless somebody wants the queues' names.
        if context.merges_copies() || context.settings().is_observed() {
            construct::follow();
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_fini_device(ordinal: c_int) -> bool {
    boundary::releases(|| {
        let Some(device) = state::close(ordinal)? else { return Ok(()) };
        device.context.drain()?;
        let keys: Vec<_> = device.images.iter().map(|image| *image.key()).collect();
        for (_, image) in keys.iter().filter_map(|key| device.images.remove(key)) {
            image.unload(&device.context)?;
        }
        // SAFETY: the device has been drained, and libgomp can launch nothing more on it.
        device.reverse.get().map_or(Ok(()), |reverse| unsafe { reverse.release(&device.context) })
    })
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_get_uid(ordinal: c_int) -> *const c_char {
    boundary::fallible(|| Ok(state::borrow(ordinal)?.names.uid.as_ptr())).unwrap_or(ptr::null())
}

/// Returns a union of a size and a string.
#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_openacc_get_property(ordinal: c_int, property: c_int) -> usize {
    let Ok(device) = state::device(ordinal) else { return 0 };
    let text = |text: &std::ffi::CStr| Ok(text.as_ptr().expose_provenance());
    let value = boundary::fallible(|| match property {
        PROPERTY_MEMORY => Ok(device.context.info().total_memory),
        PROPERTY_FREE_MEMORY => Ok(device.context.free_memory()?),
        PROPERTY_NAME => text(&device.names.name),
        PROPERTY_VENDOR => text(&device.names.vendor),
        PROPERTY_DRIVER => text(&device.names.driver),
        _ => Ok(0),
    });
    value.unwrap_or(0)
}

/// Called on a thread whenever OpenACC attaches it to a device. What we keep for it is thread-local, so there is no data.
#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_openacc_create_thread_data(ordinal: c_int) -> *mut c_void {
    ATTACHED.set(Some(ordinal));
    boundary::succeeds(|| Ok(state::device(ordinal)?.context.device().attach_thread()?));
    ptr::null_mut()
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_openacc_destroy_thread_data(_data: *mut c_void) {}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_openacc_cuda_get_current_device() -> *mut c_void {
    native_handle(|context| Ok(context.device().native_device()))
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_openacc_cuda_get_current_context() -> *mut c_void {
    native_handle(|context| Ok(context.device().native_context()))
}

fn native_handle(handle: impl FnOnce(&Context) -> Result<NativeHandle>) -> *mut c_void {
    let device = ATTACHED.get().and_then(|ordinal| state::device(ordinal).ok());
    device
        .and_then(|device| boundary::fallible(|| handle(&device.context)))
        .map_or(ptr::null_mut(), NativeHandle::as_ptr)
}
