//! Facts about a function's control flow. Each is a snapshot, to be computed again after the flow changes.

mod cfg;
mod dominators;
mod loops;

pub use cfg::{Cfg, EdgeId};
pub use dominators::Dominators;
pub use loops::{Loop, LoopData, Loops};
