//! The limits of a launch. They are those of NVIDIA's cards on every device, so that what runs here runs there.

use crate::{Dim3, LaunchShape};

/// Threads in a block.
pub const THREADS_PER_BLOCK: u32 = 1024;
/// A block's extent along each axis.
pub const BLOCK: Dim3 = Dim3::new(1024, 1024, 64);
/// The grid's extent along each axis.
pub const GRID: Dim3 = Dim3::new(i32::MAX as u32, 65535, 65535);
/// Bytes of shared memory in a block, static and dynamic together.
pub const SHARED_BYTES: u32 = 48 << 10;

/// Says what is wrong with a grid or a block, for a kernel that allows so many `threads` in a block.
#[inline]
pub fn check_shape(LaunchShape { grid, block, .. }: LaunchShape, threads: u32) -> Result<(), String> {
    let fits = |size: Dim3, most: Dim3| size.volume() > 0 && size.x <= most.x && size.y <= most.y && size.z <= most.z;
    if !fits(grid, GRID) {
        Err(format!("a grid of {grid} blocks (gangs) is empty or beyond the limit of {GRID}"))
    } else if !fits(block, BLOCK) {
        Err(format!("a block of {block} threads is empty or beyond the limit of {BLOCK}"))
    } else if block.volume() > threads.into() {
        Err(format!("a block of {block} has more than the {threads} threads that the kernel allows"))
    } else {
        Ok(())
    }
}
