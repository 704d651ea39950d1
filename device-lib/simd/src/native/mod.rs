//! From LLVM IR to code that can be called. LLVM only makes an object file, so cached code loads without it.

mod code;
mod library;
mod llvm;

pub use code::Code;
pub use library::{Library, MissingLlvm};
pub use llvm::{Llvm, Output, is_exiting};
