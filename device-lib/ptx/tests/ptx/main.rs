//! The parser, printer, linker and fatbin reader, through their public interface.

mod errors;
mod fatbins;
mod link;
mod round_trip;
mod syntax;

use oxacc_ptx::{Error, Module, Source};

/// One line, so that what follows starts on line 2.
const HEADER: &str = ".version 7.0 .target sm_70 .address_size 64\n";

fn parse(items: &str) -> Result<Module, Error> {
    oxacc_ptx::parse(&Source::new("test.ptx", format!("{HEADER}{items}")))
}
