//! Builds real programs with GCC and runs them on oxacc: GCC's own tests, our cases and the benchmark.
//!
//! A test of your own takes three steps:
//!
//! ```no_run
//! use oxacc_testsuite::{Device, Program, Run, Toolchain};
//!
//! let program = Program::openacc("cases/hello.c").flags(["-O2"]).build(&Toolchain::from_environment()?)?;
//! let finished = Device::Cpu.command(&program)?.env("OXACC_LOG", "info").run()?;
//! finished.require_success()?;
//! assert!(finished.stderr.contains("launch"));
//! # anyhow::Ok(())
//! ```

pub mod bench;
mod device;
pub mod gcc;
pub mod mutants;
mod process;
mod program;
mod toolchain;
mod workload;

use std::path::{Path, PathBuf};

pub use device::{Device, example, oxacc};
pub use process::{Finished, Run};
pub use program::Program;
pub use toolchain::{CudaToolkit, Language, Toolchain};
pub use workload::{Group, Sizes, Workload};

/// The `testsuite` folder of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Cargo's default output folder, which also holds the cache and what `scripts/setup` installs.
fn target_folder() -> PathBuf {
    root().with_file_name("target")
}

/// Where built programs and unpacked sources are kept: `TESTSUITE_CACHE`, or `target/testsuite`.
/// Entries are named by content and appear whole, so any number of checkouts and processes can share it.
pub fn cache_folder() -> PathBuf {
    std::env::var_os("TESTSUITE_CACHE").map_or_else(|| target_folder().join("testsuite"), PathBuf::from)
}

/// Returns the cache's folder `kind/key`, calling `fill` on an empty one first if it is not there yet.
fn cached(kind: &str, key: blake3::Hash, fill: impl FnOnce(&Path) -> anyhow::Result<()>) -> anyhow::Result<PathBuf> {
    let parent = std::path::absolute(cache_folder().join(kind))?;
    let entry = parent.join(&key.to_hex()[..24]);
    if !entry.exists() {
        std::fs::create_dir_all(&parent)?;
        let draft = tempfile::tempdir_in(&parent)?;
        fill(draft.path())?;
        // Losing the race to another process is fine: it made the same thing.
        if let Err(error) = std::fs::rename(draft.path(), &entry)
            && !entry.exists()
        {
            return Err(error.into());
        }
    }
    Ok(entry)
}

/// Every file below `folder`, sorted.
pub fn files_below(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        if !entry.file_type().is_dir() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}
