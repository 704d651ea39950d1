//! Cases that run on every engine: written ones with their expectations, and generated ones on which the engines must
//! agree with the interpreter.
//!
//! | Module | Job |
//! |---|---|
//! | [`written`] | Whole kernels in `cases/*.ptx` |
//! | [`table`] | Single instructions in `instructions/*.txt`, with results from the PTX manual |
//! | [`generate`] | Random kernels whose results do not depend on the schedule |

mod case;
mod engines;
pub mod generate;
mod number;
pub mod table;
pub mod written;

pub use case::{Argument, Buffer, Case, Memory, Outcome};
pub use engines::{NamedEngine, engines};
