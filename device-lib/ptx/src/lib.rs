//! PTX as text and as a syntax tree: [`parse`], [`link`], and printing through `Display`.
//!
//! The parser knows PTX's grammar but not its instruction set, so a module that uses an instruction which oxacc
//! cannot run still links and prints. `oxacc-lower` gives instructions their meaning.
//!
//! ```
//! use oxacc_ptx::{Keep, Source};
//!
//! let text = ".version 6.0\n.target sm_50\n.address_size 64\n.func unused { ret; }\n.entry nothing() { ret; }";
//! let module = oxacc_ptx::link(&[Source::new("nothing.ptx", text)], Keep::AllVariables)?;
//! assert!(!module.to_string().contains("unused"));
//! # Ok::<(), oxacc_ptx::Error>(())
//! ```

#![forbid(unsafe_code)]

pub mod ast;
pub mod embedded;
mod error;
pub mod fatbin;
mod link;
mod parse;
mod print;
mod source;

pub use ast::Module;
pub use error::{Diagnostic, Error, ErrorKind};
pub use link::{DEVICE_FUNCTIONS, Keep, link, split};
pub use parse::{MAX_NESTING, MAX_SOURCE_BYTES, parse};
pub use source::{Source, Span};
