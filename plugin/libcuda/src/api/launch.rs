//! Execution control and occupancy.

use std::ffi::{c_int, c_uint};
use std::ptr;

use oxacc_runtime::device::limits;
use oxacc_runtime::device::{Arguments, Device, Launch, Parameter};
use oxacc_runtime::{Dim3, LaunchShape};

use super::device::THREADS_PER_MULTIPROCESSOR;
use super::module::{FUNCTIONS, Function};
use crate::context::{Context, Stream};
use crate::driver::{ARCHITECTURE, call};
use crate::ffi::Out;
use crate::handles::Handle;
use crate::status::{Result, Status};

pub const BLOCKS_PER_MULTIPROCESSOR: u32 = 16;
/// What kernels are said to use: few enough that registers never limit a block.
const REGISTERS_PER_THREAD: u32 = 32;
/// The most that every driver accepts.
const MAX_PARAMETER_BYTES: usize = 4096;

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    function: Handle<Function>,
    grid_x: c_uint,
    grid_y: c_uint,
    grid_z: c_uint,
    block_x: c_uint,
    block_y: c_uint,
    block_z: c_uint,
    dynamic_shared: c_uint,
    stream: Handle<Stream>,
    pointers: *const *const u8,
    extra: *const usize,
) -> Status {
    call("cuLaunchKernel", |_| {
        let (stream, function) = (Stream::get(stream)?, FUNCTIONS.get(function)?);
        Status::INVALID_HANDLE.unless(function.context.handle == stream.context.handle)?;
        let layout = function.info.parameters.as_deref().unwrap_or_default();
        // SAFETY: the caller passes the kernel's parameters in one of the two ways.
        let parameters = unsafe { gather(layout, pointers, extra) }?;
        let (grid, block) = (Dim3::new(grid_x, grid_y, grid_z), Dim3::new(block_x, block_y, block_z));
        let launch = Launch {
            kernel: &function.kernel,
            shape: LaunchShape { grid, block, dynamic_shared },
            arguments: Arguments::Packed(&parameters),
            default_gangs: false,
        };
        // SAFETY: the caller vouches for the arguments, and freeing memory waits for the kernel.
        stream.submit(|device, stream| unsafe { device.launch(&launch, Some(stream)) })
    })
}

/// The bytes of a launch's parameters.
///
/// # Safety
/// `pointers` and `extra` are as `cuLaunchKernel` requires for a kernel with this layout.
unsafe fn gather(layout: &[Parameter], pointers: *const *const u8, extra: *const usize) -> Result<Vec<u8>> {
    let size = layout.last().map_or(0, |last| last.offset + last.size);
    Status::INVALID_VALUE.unless(size <= MAX_PARAMETER_BYTES && (pointers.is_null() || extra.is_null()))?;
    let mut bytes = vec![0; size];
    let mut copy = |from: *const u8, Parameter { offset, size }| -> Result {
        Status::INVALID_VALUE.unless(!from.is_null() || size == 0)?;
        // SAFETY: the caller vouches for the source, and the layout keeps the range within the bytes.
        unsafe { bytes.as_mut_ptr().add(offset).copy_from_nonoverlapping(from, size) };
        Ok(())
    };
    if pointers.is_null() {
        // SAFETY: the caller vouches for the list.
        let (buffer, given) = unsafe { find_buffer(extra) }?;
        Status::INVALID_VALUE.unless(!buffer.is_null() || size == 0)?;
        // The buffer may be a C struct, with padding at its end.
        Status::LAUNCH_OUT_OF_RESOURCES.unless((size..=size.next_multiple_of(16)).contains(&given))?;
        copy(buffer, Parameter { offset: 0, size })?;
    } else {
        for (index, &parameter) in layout.iter().enumerate() {
            // SAFETY: there is a pointer for each parameter.
            copy(unsafe { *pointers.add(index) }, parameter)?;
        }
    }
    Ok(bytes)
}

/// The parameter buffer and its size.
///
/// # Safety
/// `extra` is null, or a list of names and values that ends in `CU_LAUNCH_PARAM_END`.
unsafe fn find_buffer(mut extra: *const usize) -> Result<(*const u8, usize)> {
    const END: usize = 0;
    const BUFFER_POINTER: usize = 1;
    const BUFFER_SIZE: usize = 2;
    let (mut buffer, mut size) = (ptr::null(), 0);
    // SAFETY: a value follows each name but the last, and that of the size points to it.
    unsafe {
        while !extra.is_null() && *extra != END {
            let value = ptr::with_exposed_provenance::<u8>(*extra.add(1));
            match *extra {
                BUFFER_POINTER => buffer = value,
                BUFFER_SIZE => size = *value.cast::<usize>().as_ref().ok_or(Status::INVALID_VALUE)?,
                _ => return Err(Status::INVALID_VALUE),
            }
            extra = extra.add(2);
        }
    }
    Ok((buffer, size))
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncGetAttribute(value: Out<c_uint>, attribute: c_int, function: Handle<Function>) -> Status {
    const MAX_THREADS_PER_BLOCK: c_int = 0;
    const NUM_REGS: c_int = 4;
    const PTX_VERSION: c_int = 5;
    const BINARY_VERSION: c_int = 6;
    call("cuFuncGetAttribute", |_| {
        Context::current()?;
        let function = FUNCTIONS.get(function)?;
        value.set(match attribute {
            MAX_THREADS_PER_BLOCK => function.info.max_threads_per_block,
            NUM_REGS => REGISTERS_PER_THREAD,
            PTX_VERSION | BINARY_VERSION => ARCHITECTURE,
            _ => return Err(Status::NOT_SUPPORTED),
        })
    })
}

/// How many blocks a multiprocessor has room for.
fn resident_blocks(threads: u32, dynamic_shared: usize) -> u32 {
    let by_memory =
        (limits::SHARED_BYTES as usize).checked_div(dynamic_shared).map_or(u32::MAX, |blocks| blocks as u32);
    (THREADS_PER_MULTIPROCESSOR / threads.next_multiple_of(32)).min(BLOCKS_PER_MULTIPROCESSOR).min(by_memory)
}

#[unsafe(no_mangle)]
extern "C" fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
    blocks: Out<c_uint>,
    function: Handle<Function>,
    threads: c_int,
    dynamic_shared: usize,
) -> Status {
    call("cuOccupancyMaxActiveBlocksPerMultiprocessor", |_| {
        Context::current()?;
        FUNCTIONS.get(function)?;
        Status::INVALID_VALUE.unless(threads > 0)?;
        blocks.set(resident_blocks(threads.cast_unsigned(), dynamic_shared))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuOccupancyMaxPotentialBlockSize(
    blocks: Out<c_uint>,
    threads: Out<c_uint>,
    function: Handle<Function>,
    shared_for: Option<extern "C" fn(c_uint) -> usize>,
    dynamic_shared: usize,
    thread_limit: c_int,
) -> Status {
    call("cuOccupancyMaxPotentialBlockSize", |driver| {
        Context::current()?;
        let most = FUNCTIONS.get(function)?.info.max_threads_per_block;
        Status::INVALID_VALUE.unless(thread_limit >= 0)?;
        let most = if thread_limit == 0 { most } else { most.min(thread_limit.cast_unsigned()) };
        let resident = |size| resident_blocks(size, shared_for.map_or(dynamic_shared, |shared_for| shared_for(size)));
        // The largest of the sizes that keep the most threads resident.
        let sizes = (1..=most.div_ceil(32)).map(|warps| most.min(32 * warps));
        let best = sizes.max_by_key(|&size| size * resident(size)).ok_or(Status::INVALID_VALUE)?;
        blocks.set(resident(best) * driver.backend.threads() as u32).and(threads.set(best))
    })
}
