//! A debug build's libraries: links to those that cargo has put beside the command.

use std::path::{Path, PathBuf};
use std::{env, fs, io, os};

use anyhow::{Result, ensure};

use super::{DRIVER, PLUGIN, parent};

pub fn folder() -> Result<PathBuf> {
    let folder = env::current_exe()?.with_file_name("oxacc-libraries");
    for (name, built) in [(PLUGIN, "libgomp_plugin_nvptx.so"), (DRIVER, "liboxacc_libcuda.so")] {
        let link = folder.join(name);
        fs::create_dir_all(parent(link.clone()))?;
        match os::unix::fs::symlink(Path::new("../..").join(built), &link) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error.into()),
            _ => ensure!(link.exists(), "a debug build needs {built} beside it: run `cargo build` with no --package"),
        }
    }
    Ok(folder)
}
