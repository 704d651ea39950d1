//! oxacc's host runtime.
//!
//! Policy (the address table, the pool, queues, images and settings) is written once, above the thin
//! [`device::Device`] trait, which the CUDA device and the CPU device implement.

pub mod device;
pub mod settings;

pub use oxacc_machine::{DeviceAddress, Dim3, Fault, LaunchShape};
