//! What a libgomp's file tells about it.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use memchr::memmem;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};

use super::loader;

/// The plugin's own table, so that the two cannot disagree.
#[path = "../../../src/libgomp/abi.rs"]
#[expect(dead_code, reason = "only what tells the releases apart is needed here")]
mod abi;

/// The name of the first entry point that libgomp looks up. A build for no offload target has no such code.
const LOADS_PLUGINS: &[u8] = b"GOMP_OFFLOAD_version";

pub struct Libgomp {
    pub path: PathBuf,
    /// Its GCC, unless that is older than any that oxacc knows.
    pub gcc: Option<u32>,
    pub loads_plugins: bool,
}

/// Whether a libgomp, alone or linked into a program, would ever open the nvptx plugin.
pub fn loads_plugins(bytes: &[u8]) -> bool {
    memmem::find(bytes, LOADS_PLUGINS).is_some() && memmem::find(bytes, b"nvptx").is_some()
}

impl Libgomp {
    /// The one that a program with no search path of its own gets.
    pub fn of_system() -> Result<Self> {
        const NAME: &str = "libgomp.so.1";
        let mut libraries = loader::libraries(&std::env::current_exe()?, NAME, None)?.into_iter();
        Self::read(
            &libraries.find(|library| library.name == NAME).and_then(|found| found.path).context("not installed")?,
        )
    }

    pub fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let file = ElfFile64::<LittleEndian>::parse(&*bytes)?;
        let defines = |name: &[u8]| file.dynamic_symbols().any(|symbol| symbol.name_bytes() == Ok(name));
        let release = abi::RELEASES.into_iter().rfind(|release| defines(release.first_to_have.0.to_bytes()));
        Ok(Self {
            path: path.to_owned(),
            gcc: release.map(|release| release.gcc),
            loads_plugins: loads_plugins(&bytes),
        })
    }
}

impl fmt::Display for Libgomp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.gcc {
            Some(gcc) => write!(f, "{}, from GCC {gcc}", self.path.display())?,
            None => write!(f, "{}, older than GCC {}", self.path.display(), abi::RELEASES[0].gcc)?,
        }
        if self.loads_plugins { Ok(()) } else { f.write_str(", which never loads a plugin") }
    }
}
