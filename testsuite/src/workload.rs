//! The self-checking programs in `workloads`, which the tests and the benchmark share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use crate::Program;

/// What a workload is for. `workloads.toml` describes each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Group {
    /// Loops that the compiler was tuned on.
    #[default]
    Tuned,
    /// Loops in other styles.
    General,
    /// Launches and copies.
    Runtime,
    /// OpenMP `target` programs.
    Target,
}

/// Values for a workload's first argument.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Sizes {
    /// Less than a few warps' work.
    pub small: u64,
    /// Enough for many gangs, and still quick on the interpreter.
    pub medium: u64,
    /// The benchmark's, on the CPU device.
    pub large: u64,
}

/// One program. It prints `NAME microseconds` for each loop that it times, and fails on a wrong result.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    /// Its file in `workloads`.
    pub source: String,
    /// What it is for.
    #[serde(skip)]
    pub group: Group,
    /// Its sizes.
    pub sizes: Sizes,
    /// Its data on the device at the large size.
    pub device_mib: u32,
}

impl Workload {
    /// All of them, group by group.
    pub fn all() -> Result<Vec<Self>> {
        let groups: BTreeMap<Group, Vec<Self>> = toml::from_str(include_str!("../workloads/workloads.toml"))?;
        let label = |(group, members): (Group, Vec<Self>)| members.into_iter().map(move |one| Self { group, ..one });
        Ok(groups.into_iter().flat_map(label).collect())
    }

    /// The file's name without its extension.
    pub fn name(&self) -> &str {
        self.source.split('.').next().unwrap_or_default()
    }

    fn path(&self) -> PathBuf {
        Path::new("workloads").join(&self.source)
    }

    /// The program with device code, at the optimisation level that the caller adds.
    pub fn offloading(&self) -> Program {
        let program = if self.group == Group::Target { Program::openmp } else { Program::openacc };
        program(self.path()).flags(["-fno-pie", "-no-pie"])
    }

    /// Whether its loops also carry OpenMP directives for the host.
    pub fn has_twin(&self) -> bool {
        matches!(self.group, Group::Tuned | Group::General)
    }

    /// The same loops as native OpenMP, as fast as GCC makes them without fast-math.
    pub fn twin(&self) -> Program {
        Self::native(self.path())
    }

    /// Any source, built as the twins are.
    pub(crate) fn native(source: impl AsRef<Path>) -> Program {
        let flags = "-O3 -march=native -mprefer-vector-width=512 -fno-math-errno -fopenmp -foffload=disable";
        Program::plain(source).flags(flags.split(' '))
    }
}
