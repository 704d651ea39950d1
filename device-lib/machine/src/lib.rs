//! What the engines that run kernels on the CPU share with each other and with the devices above them.
//!
//! A generic address is a [`DeviceAddress`], and so is an address in the global, constant or parameter space.
//! An address in the shared space is an offset into the block's shared memory, since PTX may keep it in 32 bits.
//! One in the local space is an offset into the thread's own memory, and [`DeviceAddress::LOCAL_WINDOW`] plus that
//! offset is its generic form.

mod address;
mod engine;
mod fault;
pub mod guard;
mod loaded;
mod pages;
mod shape;
mod signals;
pub mod system;

pub use address::DeviceAddress;
pub use engine::{Engine, Kernel, Launch, PrepareError};
pub use fault::{Fault, FaultKind};
pub use loaded::{Layout, LoadedModule};
pub use pages::Pages;
pub use shape::{Dim3, LaunchShape};
pub use signals::without_signals;
pub use system::CLOCK_KHZ;

/// The most local memory that one thread may use, frames included. It is the limit of NVIDIA's cards.
pub const STACK_BYTES: u64 = 512 << 10;
