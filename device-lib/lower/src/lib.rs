//! Translates PTX to the IR. This is the one place that knows what PTX instructions mean.
//!
//! An instruction or modifier that is not implemented is an error with its line, never a no-op. To add one, write a
//! handler in the `instruction` module and list it in that module's table.
//!
//! ```
//! use oxacc_lower::{Keep, Source};
//!
//! let text = ".version 6.0\n.target sm_50\n.address_size 64\n.entry nothing() { ret; }";
//! let module = oxacc_lower::lower(&[Source::new("nothing.ptx", text)], Keep::AllVariables)?;
//! assert!(module.function_named("nothing").is_some());
//! # Ok::<(), oxacc_lower::Error>(())
//! ```

#![forbid(unsafe_code)]

mod function;
mod instruction;
mod operand;
mod problem;
mod program;
mod scope;
mod signature;
pub mod spelling;
mod variable;

use oxacc_ir::Module;
use oxacc_ptx::{Diagnostic, ast};
pub use oxacc_ptx::{Error, ErrorKind, Keep, Source};
pub use variable::{MAX_INITIALIZED_BYTES, MAX_VARIABLE_BYTES};

/// Parses, links and lowers `sources`. Kernels and kept variables keep their names.
pub fn lower(sources: &[Source], keep: Keep) -> Result<Module, Error> {
    lower_linked(&oxacc_ptx::link(sources, keep)?, sources)
}

/// Lowers what [`oxacc_ptx::link`] made of `sources`.
pub fn lower_linked(linked: &ast::Module, sources: &[Source]) -> Result<Module, Error> {
    if linked.address_size != Some(64) {
        let message = "this PTX is 32-bit; only `.address_size 64` is supported";
        return Err(Diagnostic::unsupported(linked.header, message).render(sources));
    }
    program::lower(linked, sources).map_err(|diagnostic| diagnostic.render(sources))
}
