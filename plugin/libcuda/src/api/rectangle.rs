//! Copies in two and three dimensions. CUDA arrays are not supported.

use std::ffi::c_uint;

use oxacc_runtime::DeviceAddress;

use super::copy::{End, transfer};
use crate::driver::call;
use crate::status::{Result, Status};

/// The fields of a descriptor that say which memory an end is in.
#[derive(Clone, Copy)]
#[repr(C)]
struct Memory {
    kind: c_uint,
    host: *mut u8,
    device: DeviceAddress,
    array: usize,
}

/// `CUDA_MEMCPY2D`
#[repr(C)]
struct Copy2d {
    ends: [End2d; 2],
    width: usize,
    rows: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct End2d {
    x: usize,
    y: usize,
    memory: Memory,
    pitch: usize,
}

/// `CUDA_MEMCPY3D`. The source comes first.
#[repr(C)]
struct Copy3d {
    ends: [End3d; 2],
    width: usize,
    rows: usize,
    planes: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct End3d {
    x: usize,
    y: usize,
    z: usize,
    level_of_detail: usize,
    memory: Memory,
    reserved: usize,
    pitch: usize,
    height: usize,
}

impl From<&Copy2d> for Copy3d {
    fn from(&Copy2d { ends, width, rows }: &Copy2d) -> Self {
        let deepen = |End2d { x, y, memory, pitch }| End3d {
            x,
            y,
            z: 0,
            level_of_detail: 0,
            memory,
            reserved: 0,
            pitch,
            height: 0,
        };
        Self { ends: ends.map(deepen), width, rows, planes: 1 }
    }
}

impl End3d {
    fn row(self, row: usize, plane: usize) -> Result<End> {
        const HOST: c_uint = 1;
        const DEVICE: c_uint = 2;
        const UNIFIED: c_uint = 4;
        let offset = ((self.z + plane) * self.height + self.y + row) * self.pitch + self.x;
        match self.memory.kind {
            HOST => Ok(End::Host(self.memory.host.wrapping_add(offset))),
            DEVICE => Ok(End::Device(self.memory.device.offset(offset as u64))),
            UNIFIED => Ok(End::unified(self.memory.device.offset(offset as u64))),
            _ => Err(Status::INVALID_VALUE),
        }
    }
}

/// # Safety
/// The host's memory in `copy` is valid.
unsafe fn copy_box(name: &str, copy: Option<&Copy3d>) -> Status {
    call(name, |_| {
        let &Copy3d { ends: [from, to], width, rows, planes } = copy.ok_or(Status::INVALID_VALUE)?;
        let holds = |end: End3d| {
            (end.pitch >= end.x + width || end.pitch == 0 && rows <= 1) && (end.height >= end.y + rows || planes <= 1)
        };
        Status::INVALID_VALUE.unless(holds(from) && holds(to))?;
        for (row, plane) in (0..planes).flat_map(|plane| (0..rows).map(move |row| (row, plane))) {
            // SAFETY: the caller vouches for the host's memory.
            unsafe { transfer(to.row(row, plane)?, from.row(row, plane)?, width, None) }?;
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpy2D_v2(copy: Option<&Copy2d>) -> Status {
    // SAFETY: the caller vouches for the host's memory.
    unsafe { copy_box("cuMemcpy2D", copy.map(Copy3d::from).as_ref()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpy2DUnaligned_v2(copy: Option<&Copy2d>) -> Status {
    // SAFETY: the caller vouches for the host's memory.
    unsafe { copy_box("cuMemcpy2DUnaligned", copy.map(Copy3d::from).as_ref()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpy3D_v2(copy: Option<&Copy3d>) -> Status {
    // SAFETY: the caller vouches for the host's memory.
    unsafe { copy_box("cuMemcpy3D", copy) }
}
