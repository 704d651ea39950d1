//! The driver's PTX compiler and linker.

use std::ffi::{CStr, CString};
use std::ptr;

use super::context::Context;
use super::driver::{CU_JIT_INPUT_PTX, Called, JitOption, output};
use crate::device::{DeviceError, Result};

/// One PTX text, and what the driver's messages are to call it.
pub(super) struct Input<'a> {
    pub name: String,
    pub ptx: &'a [u8],
}

/// Compiles and links `inputs` for the context's GPU, at the driver's default optimisation level unless one is given.
pub(super) fn compile(context: &Context, inputs: &[Input<'_>], level: Option<u8>) -> Result<Vec<u8>> {
    let driver = context.enter()?;
    let mut log = vec![0u8; 16 << 10];
    let mut options = [JitOption::ErrorLogBuffer, JitOption::ErrorLogBufferSizeBytes, JitOption::OptimizationLevel];
    let mut values = [log.as_mut_ptr().expose_provenance(), log.len() - 1, level.unwrap_or(0).into()];
    let count = if level.is_some() { 3 } else { 2 };
    // SAFETY: the values and the log outlive the linker, which writes to them until it is destroyed.
    let linker =
        output(|linker| unsafe { driver.cuLinkCreate(count, options.as_mut_ptr(), values.as_mut_ptr(), linker) })?;

    let link = || -> Called<Vec<u8>> {
        for input in inputs {
            let name = CString::new(input.name.as_str()).unwrap_or_default();
            // The driver wants a final NUL, and takes neither a byte-order mark nor a pointer to const.
            let mut text = [input.ptx.strip_prefix("\u{feff}".as_bytes()).unwrap_or(input.ptx), &[0]].concat();
            let (data, size) = (text.as_mut_ptr(), text.len());
            // SAFETY: the driver keeps no reference to the text or the name.
            unsafe {
                driver.cuLinkAddData(
                    linker,
                    CU_JIT_INPUT_PTX,
                    data,
                    size,
                    name.as_ptr(),
                    0,
                    ptr::null_mut(),
                    ptr::null_mut(),
                )
            }?;
        }
        let mut size = 0;
        // SAFETY: the cubin has that size, and lives as long as the linker.
        unsafe {
            let cubin = output(|cubin| driver.cuLinkComplete(linker, cubin, &raw mut size))?;
            Ok(std::slice::from_raw_parts(cubin, size).to_vec())
        }
    };
    let cubin = link();
    // SAFETY: the linker is ours, and is not used again.
    unsafe { driver.cuLinkDestroy(linker) }.ok();

    cubin.map_err(|failure| match CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy().trim() {
        "" => failure.into(),
        log => DeviceError::InvalidModule(format!("{}\n{log}", DeviceError::from(failure))),
    })
}

/// The optimisation level in a value of `GOMP_NVPTX_JIT`: the last of its words, each `-O0` to `-O4`.
pub(super) fn parse_level(value: &str) -> Result<Option<u8>, String> {
    value.split_whitespace().try_fold(None, |_, word| match word.as_bytes() {
        [b'-', b'O', level @ b'0'..=b'4'] => Ok(Some(level - b'0')),
        _ => Err(format!("Error parsing GOMP_NVPTX_JIT: expected -O0 to -O4, found `{word}`")),
    })
}

#[cfg(test)]
mod tests {
    use super::parse_level;

    #[test]
    fn the_last_level_counts() {
        assert_eq!(parse_level(""), Ok(None));
        assert_eq!(parse_level(" -O4  -O0 "), Ok(Some(0)));
        assert!(parse_level("-O5").unwrap_err().contains("`-O5`"));
    }
}
