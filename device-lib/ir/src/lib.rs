//! The intermediate representation that PTX is lowered to once, and that the interpreter, the SIMD compiler and the
//! GPU rewrites all work on.
//!
//! A [`Function`] describes one thread, in SSA form with block parameters. Every constant, parameter and instruction
//! is a [`Value`]; an instruction yields at most one result. Addresses are `i64` values, and the instruction that uses
//! one names its state space. No operation has undefined behaviour on any operands, apart from memory accesses and
//! calls, so every pure one may be computed early or on lanes that are switched off.

#![forbid(unsafe_code)]

pub mod analysis;
mod builder;
pub mod eval;
mod function;
mod module;
mod op;
pub mod ssa;
mod substitution;
pub mod text;
mod types;
mod verify;

pub use builder::Builder;
pub use cranelift_entity::{EntityRef, EntitySet, PrimaryMap, SecondaryMap};
pub use eval::{atomic_update, evaluate, shuffle_source};
pub use function::*;
pub use module::*;
pub use op::*;
pub use substitution::Substitution;
pub use types::*;
pub use verify::{VerifyError, verify, verify_function};

/// The number of threads in a warp.
pub const WARP_SIZE: u32 = 32;
