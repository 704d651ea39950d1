//! Runs compiled kernels: their stacks and memory, their scheduling, and what they call.

mod kernel;
mod scheduler;
pub mod services;
mod windows;
mod workspace;

use std::sync::atomic::AtomicBool;

pub use kernel::CompiledKernel;
use oxacc_ir::WARP_SIZE;
use oxacc_machine::{DeviceAddress, Dim3};
pub use scheduler::Meeting;
pub use windows::{Gathering, WINDOWS, Window};

/// The symbol of the function that runs one warp, or one thread, given its [`Context`].
pub const KERNEL: &str = "kernel";
/// The symbol of [`Needs::to_words`].
pub const NEEDS: &str = "needs";
/// The symbol of three words for each site: its PTX line, its file's number plus one or zero, and its source line.
pub const SITES: &str = "sites";

/// The lanes of a warp take turns in local memory, this many bytes each.
pub const LOCAL_CELL: u64 = 8;
/// How many values may go into an OpenMP `simd` loop and come out of it.
pub const MAILBOX_WORDS: usize = 4096;

/// More than any block's shared memory.
pub const MOST_SHARED: u64 = 1 << 20;

/// What a kernel needs in order to run.
#[derive(Clone, Copy, Debug)]
pub struct Needs {
    /// It runs one thread at a time, and not a warp.
    pub by_thread: bool,
    /// It may wait for the rest of its block, so each warp or thread needs a stack.
    pub suspends: bool,
    /// Its stack has no bound.
    pub recurses: bool,
    /// The local memory of each thread.
    pub local_bytes: u64,
}

impl Needs {
    /// The form in which compiled code carries it.
    pub fn to_words(self) -> [u32; 4] {
        [self.by_thread.into(), self.suspends.into(), self.recurses.into(), self.local_bytes as u32]
    }

    fn from_words([by_thread, suspends, recurses, local_bytes]: [u32; 4]) -> Self {
        Self {
            by_thread: by_thread != 0,
            suspends: suspends != 0,
            recurses: recurses != 0,
            local_bytes: local_bytes.into(),
        }
    }
}

/// The ways in which compiled code ends a kernel itself.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Failure {
    /// A trap.
    Trap,
    /// No local memory is left.
    StackOverflow,
    /// An indirect call found no function.
    BadCall,
}

/// Where a warp or thread is. Compiled code reads the public fields, which stay the same while it runs.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Context {
    pub block: Dim3,
    pub grid: Dim3,
    pub warp: u32,
    pub lane: u32,
    pub dynamic_shared: u32,
    pub parameters: DeviceAddress,
    pub memory: DeviceAddress,
    pub shared: DeviceAddress,
    pub local: DeviceAddress,
    /// The first of this processor's.
    pub windows: *mut Window,
    pub mailbox: DeviceAddress,
    /// The kernels of an OpenMP region's `simd` loops, the local memory that they use, and the one that is running.
    loops: *const [CompiledKernel],
    loop_local: DeviceAddress,
    in_loop: Option<u32>,
    shape: Dim3,
    cancelled: *const AtomicBool,
    /// The way back to the scheduler, in a kernel that suspends.
    yielder: *const scheduler::Yielder,
    /// Set by a failure of the kernel's own: the lane if it is known, and the site.
    failed_at: Option<(u32, u32)>,
}

impl Context {
    fn thread(&self, lane: u32) -> Dim3 {
        self.shape.position((self.warp * WARP_SIZE + lane).into())
    }

    /// The real memory behind a generic address of one lane.
    fn locate(&self, lane: u32, address: DeviceAddress) -> *const u8 {
        match address.0.wrapping_sub(DeviceAddress::LOCAL_WINDOW.0) {
            offset @ ..oxacc_machine::STACK_BYTES => self.local.offset(local_address(offset, lane)).to_real(),
            _ => address.to_real(),
        }
    }
}

/// Where a byte of a lane's local memory lies within its warp's.
pub fn local_address(offset: u64, lane: u32) -> u64 {
    (offset / LOCAL_CELL * u64::from(WARP_SIZE) + u64::from(lane)) * LOCAL_CELL + offset % LOCAL_CELL
}
