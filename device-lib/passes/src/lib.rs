//! The analyses and optimisations that the CPU compiler and the GPU rewrites share.
//!
//! A pass is one module with a `run`. Each keeps what every thread computes, and adds no assumption about which lanes
//! run together.

#![forbid(unsafe_code)]

pub mod analysis;
pub mod atomics;
pub mod contract;
pub mod copy;
pub mod dead;
pub mod devirtualize;
pub mod exit_pointer;
pub mod flow;
pub mod hoist;
pub mod inline;
pub mod ladders;
pub mod lagging;
pub mod loop_form;
pub mod params;
mod program;
pub mod reducible;
pub mod reroll;
pub mod simplify;
pub mod slots;
pub mod square_root;
pub mod unroll;

use oxacc_ir::Function;
pub use program::Program;

/// Runs the clean-up passes until they find no more to do.
pub fn optimize(function: &mut Function) {
    /// Later rounds gain too little for their time.
    const MOST_ROUNDS: usize = 12;

    for _ in 0..MOST_ROUNDS {
        let changed = flow::run(function) | params::run(function) | simplify::run(function) | dead::run(function);
        if !(slots::run(function) || changed) {
            break;
        }
    }
}
