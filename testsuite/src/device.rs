//! The places where a built program can run, and the command that runs it there.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fmt};

use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;

use crate::{Program, Run, Toolchain};

/// A program that succeeds only if its region runs on a device.
const PROBE: &str = "programs/on-device.c";

/// A device, with the plugin that drives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Device {
    /// oxacc's CPU device, with the SIMD compiler.
    Cpu,
    /// oxacc's CPU device, with the interpreter.
    Interpreter,
    /// oxacc's CPU device, with both, which must agree on every kernel.
    Compared,
    /// oxacc's CPU device, with the checker.
    Checker,
    /// oxacc's CUDA device on oxacc's driver API.
    CudaOnCpu,
    /// GCC's own plugin on oxacc's driver API.
    StockOnCpu,
    /// oxacc on a GPU.
    Cuda,
    /// GCC's own plugin on a GPU.
    Stock,
    /// libgomp's host fallback.
    Host,
}

impl Device {
    /// Whether a program can call the CUDA driver there.
    pub fn has_driver(self) -> bool {
        matches!(self, Self::CudaOnCpu | Self::StockOnCpu) || self.is_gpu()
    }

    /// Whether it is a real card.
    pub fn is_gpu(self) -> bool {
        matches!(self, Self::Cuda | Self::Stock)
    }

    /// A command that runs `program` there. Except on [`Device::Host`], OpenACC cannot fall back to the host.
    pub fn command(self, program: &Path) -> Result<Command> {
        let under_oxacc = |options: &[&str]| -> Result<Command> {
            let mut command = Command::new(oxacc()?);
            command.arg("run").args(options).arg("--").arg(program);
            Ok(command)
        };
        let mut command = match self {
            Self::Cpu | Self::Interpreter | Self::Compared => under_oxacc(&["--device", "cpu"])?,
            Self::Checker => under_oxacc(&["--device", "cpu", "--check"])?,
            Self::CudaOnCpu => under_oxacc(&["--device", "cuda-on-cpu"])?,
            Self::Cuda => under_oxacc(&["--device", "cuda"])?,
            Self::StockOnCpu | Self::Stock | Self::Host => Command::new(program),
        };
        command.env("ACC_DEVICE_TYPE", "nvidia");
        match self {
            Self::Interpreter => command.env("OXACC_CPU_ENGINE", "interpreter"),
            Self::Compared => command.env("OXACC_CPU_ENGINE", "compare"),
            // A rewrite that the driver refuses is a failure here.
            Self::CudaOnCpu | Self::Cuda => command.env("OXACC_CUDA_FALL_BACK", "false"),
            Self::StockOnCpu => command.env("LD_LIBRARY_PATH", driver_folder()?),
            Self::Host => command.env("ACC_DEVICE_TYPE", "host").env("OMP_TARGET_OFFLOAD", "disabled"),
            _ => &mut command,
        };
        Ok(command)
    }

    /// Fails unless OpenACC regions run there.
    pub fn require_openacc_offloading(self, toolchain: &Toolchain) -> Result<()> {
        self.require_success(&Program::openacc(PROBE).build(toolchain)?)
    }

    /// Fails unless OpenMP `target` regions run there. With no device, libgomp 12 runs them on the host whatever
    /// `OMP_TARGET_OFFLOAD` says.
    pub fn require_openmp_offloading(self, toolchain: &Toolchain) -> Result<()> {
        self.require_success(&Program::openmp(PROBE).build(toolchain)?)
    }

    fn require_success(self, probe: &Path) -> Result<()> {
        let finished = self.command(probe)?.run()?;
        finished.require_success().map(drop).with_context(|| format!("programs do not offload to {self}"))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// The `oxacc` command under test: the one that `TESTSUITE_OXACC` names, or else this checkout's, brought up to date
/// in the profile that the caller was built in.
pub fn oxacc() -> Result<&'static Path> {
    static COMMAND: OnceLock<Result<PathBuf>> = OnceLock::new();
    once(&COMMAND, || match env::var_os("TESTSUITE_OXACC") {
        Some(path) => Ok(std::path::absolute(path)?),
        // Only a release build of the command carries the libraries.
        None if cfg!(debug_assertions) => cargo_build(&["-poxacc", "-poxacc-plugin", "-poxacc-libcuda"]),
        None => cargo_build(&["-poxacc"]),
    })
}

/// One of the workspace's examples, brought up to date.
pub fn example(name: &str) -> Result<PathBuf> {
    cargo_build(&["--workspace", "--example", name])
}

/// Returns the executable that was built.
fn cargo_build(targets: &[&str]) -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["build", "--quiet", "--message-format", "json-render-diagnostics"]).args(targets);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    // Build scripts watch some of the variables that cargo sets for us, and would run again.
    for (name, _) in env::vars_os().filter(|(name, _)| describes_this_package(name)) {
        cargo.env_remove(name);
    }
    let finished = cargo.current_dir(crate::root()).run_within(std::time::Duration::from_hours(1))?;
    anyhow::ensure!(finished.status.success(), "cannot build {targets:?}:\n{}", finished.stderr);
    let messages = finished.stdout.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    messages
        .rev()
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo built no program")
}

fn describes_this_package(variable: &OsString) -> bool {
    variable.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
}

/// The folder of oxacc's `libcuda.so.1`, which does not hold its plugin.
fn driver_folder() -> Result<&'static Path> {
    static FOLDER: OnceLock<Result<PathBuf>> = OnceLock::new();
    once(&FOLDER, || {
        let finished = Device::CudaOnCpu.command(Path::new("printenv"))?.arg("LD_LIBRARY_PATH").run()?;
        env::split_paths(finished.require_success()?.stdout.trim_end())
            .find(|folder| folder.join("libcuda.so.1").exists())
            .context("`oxacc run --device cuda-on-cpu` put no libcuda.so.1 on the library path")
    })
}

fn once(cell: &'static OnceLock<Result<PathBuf>>, find: impl FnOnce() -> Result<PathBuf>) -> Result<&'static Path> {
    cell.get_or_init(find).as_deref().map_err(|error| anyhow!("{error:#}"))
}
