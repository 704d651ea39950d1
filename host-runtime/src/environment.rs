//! Environment variables that are not settings. A setuid program sees none of them.

use std::ffi::OsString;
use std::path::PathBuf;

/// Whether the program is setuid or setgid, and so must not trust its environment.
pub(crate) fn is_privileged() -> bool {
    // SAFETY: it only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// A variable's value, unless it is empty.
pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !is_privileged() && !value.is_empty())
}

/// Like [`variable`], as text.
pub fn text(name: &str) -> Option<String> {
    Some(variable(name)?.to_string_lossy().into_owned())
}

/// Like [`variable`], as a folder. A relative one would depend on the working directory, so it does not count.
pub fn folder(name: &str) -> Option<PathBuf> {
    variable(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// The user's folder for caches.
pub fn cache_home() -> Option<PathBuf> {
    folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")))
}
