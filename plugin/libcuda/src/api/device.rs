//! Initialisation, errors and device management.

use std::ffi::{CStr, c_char, c_int, c_uint};

use oxacc_runtime::device::limits;

use crate::driver::{ARCHITECTURE, Driver, VERSION, call, call_uninitialized};
use crate::ffi::{Out, write_text};
use crate::status::Status;

/// A multiprocessor stands for a thread of the CPU device, and has the room of one of `sm_75`.
pub const THREADS_PER_MULTIPROCESSOR: u32 = 1024;
const REGISTERS: u32 = 64 << 10;
/// One past the last `CUdevice_attribute`.
const ATTRIBUTES: c_int = 144;

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: c_uint) -> Status {
    call_uninitialized("cuInit", || Status::INVALID_VALUE.unless(flags == 0).and_then(|()| Driver::initialize()))
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Out<c_int>) -> Status {
    call_uninitialized("cuDriverGetVersion", || version.set(VERSION))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(status: Status, name: Out<*const c_char>) -> Status {
    give_text(status.texts().map(|(name, _)| name), name)
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(status: Status, words: Out<*const c_char>) -> Status {
    give_text(status.texts().map(|(_, words)| words), words)
}

fn give_text(text: Option<&'static CStr>, out: Out<*const c_char>) -> Status {
    Status::of(out.set(text.map_or(std::ptr::null(), CStr::as_ptr)).and(Status::INVALID_VALUE.unless(text.is_some())))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Out<c_int>) -> Status {
    call("cuDeviceGetCount", |driver| count.set(driver.device_count() as c_int))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Out<c_int>, ordinal: c_int) -> Status {
    call("cuDeviceGet", |driver| device.set_with(|| driver.device(ordinal).map(|_| ordinal)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(name: *mut u8, capacity: c_int, device: c_int) -> Status {
    call("cuDeviceGetName", |driver| {
        let text = format!("CUDA on {}", driver.backend.info(driver.device(device)?.ordinal).name);
        Status::INVALID_VALUE.unless(!name.is_null() && capacity > 0)?;
        // SAFETY: the caller has that much room.
        unsafe { write_text(&text, name, capacity as usize) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetUuid(uuid: Out<[u8; 16]>, device: c_int) -> Status {
    call("cuDeviceGetUuid", |driver| uuid.set((driver.device(device)?.ordinal as u128 + 1).to_be_bytes()))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetUuid_v2(uuid: Out<[u8; 16]>, device: c_int) -> Status {
    cuDeviceGetUuid(uuid, device)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(bytes: Out<usize>, device: c_int) -> Status {
    call("cuDeviceTotalMem", |driver| bytes.set(driver.backend.info(driver.device(device)?.ordinal).total_memory))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<c_uint>, attribute: c_int, device: c_int) -> Status {
    const MAX_THREADS_PER_BLOCK: c_int = 1;
    const MAX_BLOCK_DIM_X: c_int = 2;
    const MAX_BLOCK_DIM_Y: c_int = 3;
    const MAX_BLOCK_DIM_Z: c_int = 4;
    const MAX_GRID_DIM_X: c_int = 5;
    const MAX_GRID_DIM_Y: c_int = 6;
    const MAX_GRID_DIM_Z: c_int = 7;
    const MAX_SHARED_MEMORY_PER_BLOCK: c_int = 8;
    const TOTAL_CONSTANT_MEMORY: c_int = 9;
    const WARP_SIZE: c_int = 10;
    const MAX_REGISTERS_PER_BLOCK: c_int = 12;
    const CLOCK_RATE: c_int = 13;
    const GPU_OVERLAP: c_int = 15;
    const MULTIPROCESSOR_COUNT: c_int = 16;
    const CAN_MAP_HOST_MEMORY: c_int = 19;
    const CONCURRENT_KERNELS: c_int = 31;
    const MAX_THREADS_PER_MULTIPROCESSOR: c_int = 39;
    const ASYNC_ENGINE_COUNT: c_int = 40;
    const UNIFIED_ADDRESSING: c_int = 41;
    const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
    const COMPUTE_CAPABILITY_MINOR: c_int = 76;
    const MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: c_int = 81;
    const MAX_REGISTERS_PER_MULTIPROCESSOR: c_int = 82;
    const MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: c_int = 97;
    const MAX_BLOCKS_PER_MULTIPROCESSOR: c_int = 106;

    call("cuDeviceGetAttribute", |driver| {
        let ordinal = driver.device(device)?.ordinal;
        value.set(match attribute {
            MAX_THREADS_PER_BLOCK => limits::THREADS_PER_BLOCK,
            MAX_BLOCK_DIM_X => limits::BLOCK.x,
            MAX_BLOCK_DIM_Y => limits::BLOCK.y,
            MAX_BLOCK_DIM_Z => limits::BLOCK.z,
            MAX_GRID_DIM_X => limits::GRID.x,
            MAX_GRID_DIM_Y => limits::GRID.y,
            MAX_GRID_DIM_Z => limits::GRID.z,
            MAX_SHARED_MEMORY_PER_BLOCK | MAX_SHARED_MEMORY_PER_MULTIPROCESSOR | MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => {
                limits::SHARED_BYTES
            }
            TOTAL_CONSTANT_MEMORY => 64 << 10,
            WARP_SIZE => 32,
            MAX_REGISTERS_PER_BLOCK | MAX_REGISTERS_PER_MULTIPROCESSOR => REGISTERS,
            CLOCK_RATE => driver.backend.info(ordinal).clock_khz,
            MULTIPROCESSOR_COUNT => driver.backend.threads() as u32,
            MAX_THREADS_PER_MULTIPROCESSOR => THREADS_PER_MULTIPROCESSOR,
            MAX_BLOCKS_PER_MULTIPROCESSOR => super::launch::BLOCKS_PER_MULTIPROCESSOR,
            ASYNC_ENGINE_COUNT => 2,
            COMPUTE_CAPABILITY_MAJOR => ARCHITECTURE / 10,
            COMPUTE_CAPABILITY_MINOR => ARCHITECTURE % 10,
            GPU_OVERLAP | CAN_MAP_HOST_MEMORY | CONCURRENT_KERNELS | UNIFIED_ADDRESSING => 1,
            // The rest describe hardware or features that are absent.
            _ if (1..ATTRIBUTES).contains(&attribute) => 0,
            _ => return Err(Status::INVALID_VALUE),
        })
    })
}
