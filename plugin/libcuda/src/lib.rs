//! `libcuda.so.1` on the CPU device: the part of NVIDIA's driver API that oxacc, GCC's plugin and GCC's tests call.
//!
//! It is as strict as NVIDIA's manual, so that what passes here passes on a card. It wants `cuInit` and a current
//! context, refuses calls from a callback and handles that are stale or of another context, keeps the default stream's
//! order, and makes a kernel's fault sticky. What a card does asynchronously is asynchronous here.
//!
//! The entry points are in `api`, one file for each chapter of the manual. Each goes through [`driver::call`].

mod api;
mod context;
mod driver;
mod ffi;
mod handles;
mod memory;
mod status;
