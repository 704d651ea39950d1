//! Asks the system's dynamic loader which libraries a program would get. As under `ldd`, none of their code runs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::environment::LIBRARY_PATH;

const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";

/// A library that a program needs.
pub struct Needed {
    /// The name that it is asked for by.
    pub name: String,
    /// Where the loader finds it, if it does.
    pub path: Option<PathBuf>,
}

/// The libraries of `program`, and `extra` as if the program opened it, with `first` at the head of the library path.
/// A static program has none.
pub fn libraries(program: &Path, extra: &str, first: Option<PathBuf>) -> Result<Vec<Needed>> {
    let inherited = std::env::var_os(LIBRARY_PATH).filter(|path| !path.is_empty());
    let folders = first.into_iter().chain(inherited.iter().flat_map(std::env::split_paths));
    let mut loader = Command::new(LOADER);
    loader.args(["--preload", extra]).arg(path::absolute(program)?);
    loader.env("LD_TRACE_LOADED_OBJECTS", "1").env(LIBRARY_PATH, std::env::join_paths(folders)?);
    let listing = loader.output().with_context(|| format!("cannot run {LOADER}"))?.stdout;
    Ok(listing.split(|&byte| byte == b'\n').filter_map(parse).collect())
}

/// Reads `NAME => PATH (ADDRESS)` or `NAME => not found`.
fn parse(line: &[u8]) -> Option<Needed> {
    let arrow = line.windows(4).position(|text| text == b" => ")?;
    let (name, found) = (line[..arrow].trim_ascii(), &line[arrow + 4..]);
    let path = found.windows(4).rposition(|text| text == b" (0x").map(|end| OsStr::from_bytes(&found[..end]).into());
    Some(Needed { name: String::from_utf8_lossy(name).into_owned(), path })
}
