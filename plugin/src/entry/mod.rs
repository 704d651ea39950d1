//! The exported functions, by subject. libgomp looks up those that its release knows, and ignores the rest.
//!
//! An argument that only later releases pass is a stale register under earlier ones, so it is `MaybeUninit` here.

mod device;
mod image;
mod interop;
mod launch;
mod memory;
pub mod queue;
mod rectangle;
