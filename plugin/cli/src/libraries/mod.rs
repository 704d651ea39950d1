//! The two libraries under their real names, each in a folder of its own so that ours never hides NVIDIA's driver.

mod unpack;

use std::path::{Path, PathBuf};
use std::{env, fs, io, os};

use anyhow::{Result, ensure};
use oxacc_runtime::environment::{cache_home, folder};

const PLUGIN: &str = "plugin/libgomp-plugin-nvptx.so.1";
const DRIVER: &str = "cuda-on-cpu/libcuda.so.1";

/// Where the libraries are installed, below the prefix that has `bin/oxacc`.
pub const INSTALLED: &str = "lib/oxacc";

/// The libraries that the command carries. A debug build has none; see `build.rs`.
#[cfg(carries_libraries)]
pub static CARRIED: &[unpack::File] =
    &[(PLUGIN, include_bytes!(env!("LIBRARY_PLUGIN"))), (DRIVER, include_bytes!(env!("LIBRARY_DRIVER")))];
#[cfg(not(carries_libraries))]
pub static CARRIED: &[unpack::File] = &[];

/// A folder that holds both libraries.
pub struct Libraries(PathBuf);

impl Libraries {
    /// Finds the libraries that belong to this very build, unpacking them if need be.
    pub fn find() -> Result<Self> {
        option_env!("LIBRARY_HASH").map_or_else(link_to_built, installed_or_unpacked).map(Self)
    }

    pub fn plugin(&self) -> PathBuf {
        self.0.join(PLUGIN)
    }

    pub fn driver(&self) -> PathBuf {
        self.0.join(DRIVER)
    }

    pub fn plugin_folder(&self) -> PathBuf {
        parent(self.plugin())
    }

    pub fn driver_folder(&self) -> PathBuf {
        parent(self.driver())
    }
}

/// Where they were installed with the command. Otherwise in the user's cache or, as a compute node may mount that
/// read-only, among the temporary files.
fn installed_or_unpacked(hash: &str) -> Result<PathBuf> {
    let installed = env::current_exe().map(|command| parent(parent(command)).join(INSTALLED));
    if let Some(installed) = installed.ok().filter(|installed| unpack::is_usable(installed, CARRIED)) {
        return Ok(installed);
    }
    let private = format!("oxacc-lib-{}", rustix::process::geteuid().as_raw());
    let temporary = [folder("TMPDIR"), Some("/tmp".into()), folder("XDG_RUNTIME_DIR"), Some("/dev/shm".into())];
    let temporary = temporary.into_iter().flatten().map(|folder| folder.join(&private));
    let places = cache_home().map(|cache| cache.join("oxacc/lib")).into_iter().chain(temporary);
    unpack::into_first(places.map(|place| place.join(format!("{}-{hash}", env!("CARGO_PKG_VERSION")))), CARRIED)
}

/// Links to the libraries that cargo has put beside a debug build.
fn link_to_built() -> Result<PathBuf> {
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

fn parent(mut file: PathBuf) -> PathBuf {
    file.pop();
    file
}
