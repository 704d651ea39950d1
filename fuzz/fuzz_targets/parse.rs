//! Any bytes either give an error that can be shown, or a module that prints as itself.

#![no_main]

use oxacc_ptx::{Source, parse};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match parse(&Source::from_bytes("input", bytes)) {
        Ok(module) => assert_eq!(parse(&Source::new("printed", module.to_string())).unwrap(), module),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
