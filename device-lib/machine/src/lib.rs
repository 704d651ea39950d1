//! What the engines that run kernels on the CPU share with each other and with the devices above them.
//!
//! A generic address is a [`DeviceAddress`], and so is an address in the global, constant, local or parameter space.
//! An address in the shared space is an offset into the block's shared memory, since PTX may keep it in 32 bits.

mod address;
mod engine;
mod fault;
mod loaded;
mod shape;

pub use address::DeviceAddress;
pub use engine::{Engine, Kernel, Launch, PrepareError};
pub use fault::{Fault, FaultKind};
pub use loaded::{Layout, LoadedModule};
pub use shape::{Dim3, LaunchShape};
