//! The text form of the IR: `Display` writes it and `str::parse` reads it.
//!
//! ```
//! let module: oxacc_ir::Module = "
//!     variable @total global size 8 align 8
//!
//!     function @count(i32) -> i32 {
//!     entry(limit: i32):
//!         jump head(0:i32)
//!     head(i: i32):                      ; A comment.
//!         next: i32 = add i, 1:i32
//!         more: bool = cmp.lt_s next, limit
//!         branch more, head(next), done
//!     done:
//!         address: i64 = variable_address @total
//!         old: f64 = atomic.fadd.global.relaxed address, 1.5:f64
//!         return next
//!     }
//!
//!     kernel @main(i64, [24, 8]) {
//!         slot0 = [16, 8]
//!     entry:
//!         result: i32 = call @count, 10:i32
//!         return
//!     }"
//! .parse()?;
//! oxacc_ir::verify(&module)?;
//! assert!(module.to_string().contains("v2: i32 = add v1, 1:i32"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The reader takes any names for values and blocks, and numbers them in the order written, so two modules that differ
//! only in their numbering print alike once each has been printed and read back. The alternate format, `{:#}`, adds
//! each instruction's location: `!12` for a PTX line, or `!12,file0,34` with a source line.

mod mnemonic;
mod read;
mod write;

pub use read::ReadError;
