//! The two- and three-dimensional copies behind `omp_target_memcpy_rect`.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use oxacc_runtime::DeviceAddress;
use oxacc_runtime::device::{Ends, Rows};

use crate::boundary::{self, Result};
use crate::state;

const HOST: c_int = -1;
/// The result that leaves a copy to libgomp's own loop.
const DECLINED: c_int = -1;

/// A box within a larger array, on the host or on a device.
#[derive(Clone, Copy)]
struct Side {
    ordinal: c_int,
    /// The box's first byte.
    start: usize,
    /// The bytes from one row of the array to the next, and from one plane to the next.
    row: usize,
    plane: usize,
}

impl Side {
    fn new(ordinal: c_int, array: usize, [x, y, z]: [usize; 3], row: usize, height: usize) -> Self {
        let plane = row.wrapping_mul(height);
        let start = [x, y.wrapping_mul(row), z.wrapping_mul(plane)].into_iter().fold(array, usize::wrapping_add);
        Self { ordinal, start, row, plane }
    }

    fn plane_start(self, plane: usize) -> usize {
        self.start.wrapping_add(plane.wrapping_mul(self.plane))
    }
}

#[unsafe(no_mangle)]
#[rustfmt::skip]
unsafe extern "C" fn GOMP_OFFLOAD_memcpy2d(
    to_ordinal: c_int, from_ordinal: c_int, width: usize, rows: usize,
    to: usize, to_x: usize, to_y: usize, to_row: usize,
    from: usize, from_x: usize, from_y: usize, from_row: usize,
) -> c_int {
    let to = Side::new(to_ordinal, to, [to_x, to_y, 0], to_row, 0);
    let from = Side::new(from_ordinal, from, [from_x, from_y, 0], from_row, 0);
    // SAFETY: libgomp vouches for the host's side.
    unsafe { copy(to, from, [width, rows, 1]) }
}

#[unsafe(no_mangle)]
#[rustfmt::skip]
unsafe extern "C" fn GOMP_OFFLOAD_memcpy3d(
    to_ordinal: c_int, from_ordinal: c_int, width: usize, rows: usize, planes: usize,
    to: usize, to_x: usize, to_y: usize, to_z: usize, to_row: usize, to_height: usize,
    from: usize, from_x: usize, from_y: usize, from_z: usize, from_row: usize, from_height: usize,
) -> c_int {
    let to = Side::new(to_ordinal, to, [to_x, to_y, to_z], to_row, to_height);
    let from = Side::new(from_ordinal, from, [from_x, from_y, from_z], from_row, from_height);
    // SAFETY: libgomp vouches for the host's side.
    unsafe { copy(to, from, [width, rows, planes]) }
}

/// Copies a box a plane at a time, joining rows and planes that touch.
unsafe fn copy(to: Side, from: Side, [mut width, mut rows, mut planes]: [usize; 3]) -> c_int {
    if (to.ordinal == HOST) == (from.ordinal == HOST) && (to.ordinal == HOST || to.ordinal != from.ordinal) {
        return DECLINED;
    }
    if width == 0 {
        return true.into();
    }
    if [to.row, from.row] == [width; 2] {
        (width, rows) = (width.saturating_mul(rows), 1);
        if [to.plane, from.plane] == [width; 2] {
            (width, planes) = (width.saturating_mul(planes), 1);
        }
    }
    let on_device = |address| DeviceAddress(address as u64);
    let on_host = |address| {
        NonNull::new(ptr::with_exposed_provenance_mut(address)).ok_or(oxacc_runtime::Error::InvalidHostAddress(0))
    };
    let copied = boundary::succeeds(|| -> Result<()> {
        let context = &state::device(to.ordinal.max(from.ordinal))?.context;
        for (destination, source) in (0..planes).map(|plane| (to.plane_start(plane), from.plane_start(plane))) {
            let ends = match (to.ordinal, from.ordinal) {
                (HOST, _) => Ends::Download { to: on_host(destination)?, from: on_device(source) },
                (_, HOST) => Ends::Upload { to: on_device(destination), from: on_host(source)? },
                _ => Ends::WithinDevice { to: on_device(destination), from: on_device(source) },
            };
            // SAFETY: the caller vouches for the host's side.
            unsafe { context.copy_rows(&Rows { ends, count: rows, width, to_pitch: to.row, from_pitch: from.row }) }?;
        }
        Ok(())
    });
    copied.into()
}
