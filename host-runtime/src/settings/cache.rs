//! The `[cache]` table, and the directory that it leads to.

use std::path::{Path, PathBuf};

use oxacc_cache::Cache;
use rustix::fs::Access;
use serde::Deserialize;

use super::{ByteSize, optional_path};
use crate::environment;

/// The `[cache]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "config.toml describes each key")]
pub struct CacheSettings {
    pub enabled: bool,
    #[serde(deserialize_with = "optional_path")]
    pub directory: Option<PathBuf>,
    pub size_limit: ByteSize,
}

impl CacheSettings {
    /// The cache of compiled code, unless it is switched off.
    pub fn open(&self) -> Option<Cache> {
        self.enabled.then(|| Cache::new(self.directory.clone().unwrap_or_else(default_directory), self.size_limit.0))
    }
}

/// In the user's cache directory or, as a compute node may mount that read-only, among the temporary files.
fn default_directory() -> PathBuf {
    environment::cache_home().map(|own| own.join("oxacc/code")).filter(|own| is_writable(own)).unwrap_or_else(|| {
        let user = rustix::process::geteuid().as_raw();
        environment::folder("TMPDIR").unwrap_or_else(|| "/tmp".into()).join(format!("oxacc-code-{user}"))
    })
}

/// Whether this user can write in `directory`, or create it.
fn is_writable(directory: &Path) -> bool {
    let nearest = directory.ancestors().find(|path| path.exists());
    nearest.is_some_and(|path| rustix::fs::access(path, Access::WRITE_OK).is_ok())
}
