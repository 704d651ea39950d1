//! The compilers, and NVIDIA's header and tools, that test programs are built with.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::Run;

/// A language that GCC offloads from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    /// C.
    C,
    /// C++.
    Cxx,
    /// Fortran.
    Fortran,
}

impl Language {
    /// The language of a source file, by its extension.
    pub fn of(source: &Path) -> Option<Self> {
        match source.extension()?.to_str()? {
            "c" => Some(Self::C),
            "C" | "cc" | "cpp" => Some(Self::Cxx),
            "f" | "F" | "f90" | "F90" | "f95" | "F95" | "f03" | "F03" | "f08" | "F08" => Some(Self::Fortran),
            _ => None,
        }
    }
}

/// One installation of GCC: a folder with `bin/gcc`, `bin/g++` and `bin/gfortran`.
#[derive(Clone, Debug)]
pub struct Toolchain {
    /// The folder, such as `/usr`.
    pub prefix: PathBuf,
    /// The major version.
    pub major: u32,
    /// The first line of `gcc --version`.
    pub version: String,
}

impl Toolchain {
    /// The one in the folder that `TESTSUITE_GCC` names, or else the system's.
    pub fn from_environment() -> Result<Self> {
        Self::at(&env::var_os("TESTSUITE_GCC").map_or_else(|| "/usr".into(), PathBuf::from))
    }

    /// The one under `prefix`.
    pub fn at(prefix: &Path) -> Result<Self> {
        let prefix = std::path::absolute(prefix)?;
        let ask = |option| -> Result<String> {
            let finished = Command::new(prefix.join("bin/gcc")).arg(option).run()?;
            Ok(finished.require_success()?.stdout.lines().next().unwrap_or_default().to_owned())
        };
        let number = ask("-dumpversion")?;
        let major = number.split('.').next().unwrap_or_default().parse().context("gcc -dumpversion gave no number")?;
        Ok(Self { version: ask("--version")?, major, prefix })
    }

    /// The compiler driver for a language.
    pub fn compiler(&self, language: Language) -> PathBuf {
        self.prefix.join(match language {
            Language::C => "bin/gcc",
            Language::Cxx => "bin/g++",
            Language::Fortran => "bin/gfortran",
        })
    }
}

/// NVIDIA's `cuda.h`, link stub and tools: a toolkit, a conda environment, or what `scripts/setup` installs.
#[derive(Clone, Debug)]
pub struct CudaToolkit {
    /// The folder that holds `bin/ptxas`.
    pub home: PathBuf,
    /// The folder that holds `cuda.h`.
    pub include: PathBuf,
    /// The folder of its libraries. The link stub is in `stubs` below it.
    pub lib: PathBuf,
}

impl CudaToolkit {
    /// The one that `CUDA_HOME` names, or else the one in `target/tools/cuda`.
    pub fn find() -> Result<Self> {
        let home = env::var_os("CUDA_HOME").map_or_else(|| crate::target_folder().join("tools/cuda"), PathBuf::from);
        let home = std::path::absolute(home)?;
        let base = [home.join("targets/x86_64-linux"), home.clone()]
            .into_iter()
            .find(|base| base.join("include/cuda.h").exists())
            .with_context(|| format!("no cuda.h in {}: run scripts/setup, or set CUDA_HOME", home.display()))?;
        Ok(Self { home, include: base.join("include"), lib: base.join("lib") })
    }

    /// The options that let a program include `cuda.h` and link `-lcuda`.
    pub fn flags(&self) -> [String; 3] {
        let (include, lib) = (self.include.display(), self.lib.display());
        [format!("-I{include}"), format!("-L{lib}/stubs"), format!("-L{lib}")]
    }
}
