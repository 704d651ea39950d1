//! A release build's libraries, which it carries.

use std::env;
use std::path::PathBuf;

use anyhow::Result;

use super::{DRIVER, PLUGIN, unpack};

const FILES: [unpack::File; 2] =
    [(PLUGIN, include_bytes!(env!("LIBRARY_PLUGIN"))), (DRIVER, include_bytes!(env!("LIBRARY_DRIVER")))];

/// Where they were installed with the command. Otherwise in the user's cache or, as a compute node may mount that
/// read-only, among the temporary files.
pub fn folder() -> Result<PathBuf> {
    let installed = env::current_exe().ok().and_then(|command| Some(command.parent()?.parent()?.join("lib/oxacc")));
    if let Some(installed) = installed.filter(|installed| unpack::is_usable(installed, &FILES)) {
        return Ok(installed);
    }
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    let private = format!("oxacc-lib-{}", rustix::process::geteuid().as_raw());
    let temporary = [absolute("TMPDIR"), Some("/tmp".into()), absolute("XDG_RUNTIME_DIR"), Some("/dev/shm".into())];
    let temporary = temporary.into_iter().flatten().map(|folder| folder.join(&private));
    let version = concat!(env!("CARGO_PKG_VERSION"), "-", env!("LIBRARY_HASH"));
    let places = cache.map(|cache| cache.join("oxacc/lib")).into_iter().chain(temporary);
    unpack::into_first(places.map(|place| place.join(version)), &FILES)
}
