//! What the engines that run kernels on the CPU share with each other and with the devices above them.
//!
//! A generic address is a [`DeviceAddress`], and so is an address in the global, constant, local or parameter space.
//! An address in the shared space is an offset into the block's shared memory, since PTX may keep it in 32 bits.

mod address;
mod engine;
mod fault;
pub mod guard;
mod loaded;
mod pages;
mod shape;
pub mod system;

pub use address::DeviceAddress;
pub use engine::{Engine, Kernel, Launch, PrepareError};
pub use fault::{Fault, FaultKind};
pub use loaded::{Layout, LoadedModule};
pub use pages::Pages;
pub use shape::{Dim3, LaunchShape};
pub use system::CLOCK_KHZ;

/// The most local memory that one thread may use, frames included. It is the limit of NVIDIA's cards.
pub const STACK_BYTES: u64 = 512 << 10;
