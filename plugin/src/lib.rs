//! `libgomp-plugin-nvptx.so.1`: libgomp's plugin interface on top of oxacc's runtime.
//!
//! `entry` has the exported functions, which are thin. Foreign layouts and the differences between GCC's releases stop
//! in this crate; [`libgomp::abi`] lists the latter. Every entry point goes through [`boundary`].
//!
//! The entry points that are `unsafe` share one contract: their arguments are what libgomp passes.

mod boundary;
mod construct;
mod entry;
mod image;
mod libgomp;
mod reverse;
mod state;
mod teams;
