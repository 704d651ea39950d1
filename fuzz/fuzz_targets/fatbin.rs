//! Any fatbin gives an error or PTX within the limit.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(text) = oxacc_ptx::fatbin::ptx(bytes) {
        assert!(text.len() <= oxacc_ptx::MAX_SOURCE_BYTES);
    }
});
