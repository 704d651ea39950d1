//! Environment variables that are not settings. A setuid program sees none of them.

use std::ffi::OsString;

/// A variable's value, unless it is empty.
pub(crate) fn variable(name: &str) -> Option<OsString> {
    // SAFETY: it only reads the auxiliary vector.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    std::env::var_os(name).filter(|value| !is_privileged && !value.is_empty())
}

/// Like [`variable`], as text.
pub(crate) fn text(name: &str) -> Option<String> {
    Some(variable(name)?.to_string_lossy().into_owned())
}
