//! Any file gives an error, or images whose size is in proportion to its own.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let images = oxacc_ptx::embedded::images(bytes).unwrap_or_default();
    let text: usize = images.iter().flat_map(|image| &image.sources).map(|source| source.text.len()).sum();
    assert!(text <= 6 * bytes.len());
});
