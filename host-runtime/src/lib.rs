//! oxacc's host runtime.
//!
//! Policy (the address table, the pool, queues, images and settings) is written once, above the thin
//! [`device::Device`] trait, which the CUDA device and the CPU device implement.

mod api;
pub mod context;
pub mod cpu;
pub mod cuda;
pub mod device;
mod environment;
mod error;
mod host;
pub mod observe;
mod platform;
mod pool;
pub mod settings;
mod sync;
pub mod table;

pub use api::{Accelerator, Argument, Buffer, Download, Kernel, Module, Queue};
pub use error::{Error, Result};
pub use oxacc_machine::{DeviceAddress, Dim3, Fault, LaunchShape};
pub use platform::Platform;
