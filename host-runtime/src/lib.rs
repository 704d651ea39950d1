//! oxacc's host runtime: device memory, queues, modules and launches, on a GPU or on CPU cores.
//!
//! Start at [`Accelerator`]:
//!
//! ```
//! use oxacc_runtime::{Accelerator, Dim3, LaunchShape};
//!
//! const PTX: &str = "
//!     .version 6.0
//!     .target sm_50
//!     .address_size 64
//!     .visible .entry count(.param .u64 total) {
//!         .reg .u64 %total;
//!         ld.param.u64 %total, [total];
//!         red.add.u32 [%total], 1;
//!         ret;
//!     }";
//!
//! let device = Accelerator::open()?;
//! let count = device.load("count.ptx", PTX)?.kernel("count")?;
//! let mut total = [0u32];
//! let mirror = device.map(&total)?;
//! let shape = LaunchShape { grid: Dim3::new(4, 1, 1), block: Dim3::new(64, 1, 1), dynamic_shared: 0 };
//! // SAFETY: the kernel touches one `u32`.
//! unsafe { device.launch(&count, shape, &[&mirror]) }?;
//! device.unmap_copy_out(&mut total)?;
//! assert_eq!(total, [256]);
//! # Ok::<(), oxacc_runtime::Error>(())
//! ```
//!
//! Below that, policy (the address table, the pool, queues and images) is written once in [`context`], above the thin
//! [`device::Device`] trait, which the CUDA device and the CPU device implement.

mod api;
pub mod check;
pub mod context;
pub mod cpu;
pub mod cuda;
pub mod device;
pub mod environment;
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
pub use sync::spawn as spawn_thread;
