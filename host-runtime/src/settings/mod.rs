//! The settings: `config.toml`'s defaults, under the user's file, under `OXACC_*` variables.
//!
//! To add a setting, put its key, default and comment in `config.toml` and a field of that name here. Its variable,
//! its checks and its place in `oxacc info` follow from those two.

mod cache;
mod layers;

use std::path::PathBuf;

pub use bytesize::ByteSize;
pub use cache::CacheSettings;
pub use layers::{Entry, Origin, SettingsError, Sources, variable_name};
use oxacc_gpu::Rewrites;
use serde::{Deserialize, Deserializer};

/// The text of `config.toml`.
pub const DEFAULTS: &str = include_str!("../../config.toml");

/// Every setting. `config.toml` describes them.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "config.toml describes each key")]
pub struct Settings {
    pub device: DeviceChoice,
    pub log: String,
    pub log_format: crate::observe::LogFormat,
    #[serde(deserialize_with = "optional_path")]
    pub log_file: Option<PathBuf>,
    pub summary: bool,
    #[serde(deserialize_with = "optional_path")]
    pub trace: Option<PathBuf>,
    pub check: bool,
    pub checker: crate::check::CheckerSettings,
    pub pool: PoolSettings,
    pub transfer: TransferSettings,
    pub cache: CacheSettings,
    pub cpu: CpuSettings,
    pub cuda: CudaSettings,
    pub libcuda: LibcudaSettings,
    pub libgomp: LibgompSettings,
}

/// Where kernels run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeviceChoice {
    /// The GPUs if there are any, else the CPU device.
    Auto,
    /// The GPUs, or nothing.
    Cuda,
    /// The CPU device.
    Cpu,
    /// The CUDA device's code, over our own driver API on the CPU device.
    CudaOnCpu,
}

/// The `[pool]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "config.toml describes each key")]
pub struct PoolSettings {
    pub enabled: bool,
    pub idle_limit: ByteSize,
}

/// The `[transfer]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "config.toml describes each key")]
pub struct TransferSettings {
    pub merge: bool,
    pub stage: bool,
}

/// The `[cpu]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "config.toml describes each key")]
pub struct CpuSettings {
    pub threads: u16,
    pub engine: EngineChoice,
    pub llvm: PathBuf,
    pub instructions: Instructions,
    #[serde(deserialize_with = "parsed")]
    pub disable_optimizations: oxacc_simd::Optimizations,
    pub devices: std::num::NonZero<u8>,
    pub memory: ByteSize,
}

/// What runs kernels on the CPU device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EngineChoice {
    /// The SIMD compiler, which needs libLLVM.
    Compiler,
    /// The interpreter.
    Interpreter,
    /// Both, and a kernel fails if they disagree.
    Compare,
}

/// The instructions that compiled kernels may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Instructions {
    /// All that this processor has.
    Native,
    /// Those of x86-64-v4.
    Avx512,
    /// Those of x86-64-v3.
    Avx2,
    /// Those of every x86-64 processor.
    Sse2,
}

/// The `[cuda]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "config.toml describes each key")]
pub struct CudaSettings {
    pub library: PathBuf,
    #[serde(deserialize_with = "parsed")]
    pub disable_rewrites: Rewrites,
    pub fall_back: bool,
}

impl CudaSettings {
    /// The rewrites that are switched on.
    pub fn rewrites(&self) -> Rewrites {
        Rewrites::all().without(self.disable_rewrites)
    }
}

/// The `[libcuda]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "config.toml describes each key")]
pub struct LibcudaSettings {
    #[serde(deserialize_with = "optional_path")]
    pub call_log: Option<PathBuf>,
    pub fail_call: String,
    pub fail_at: u64,
    pub fail_status: i32,
}

/// The `[libgomp]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "config.toml describes each key")]
pub struct LibgompSettings {
    pub version: u32,
}

impl Settings {
    /// The settings in force for this process.
    pub fn load() -> Result<Self, SettingsError> {
        Ok(Sources::of_process()?.resolve()?.0)
    }

    /// Whether a log, a summary, a timeline or the checker follows the program.
    pub fn is_observed(&self) -> bool {
        !self.log.is_empty() || self.summary || self.trace.is_some() || self.check
    }
}

impl Default for Settings {
    fn default() -> Self {
        toml::from_str(DEFAULTS).expect("config.toml matches `Settings`")
    }
}

/// Reads a path, taking the empty string for none.
pub(crate) fn optional_path<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<PathBuf>, D::Error> {
    Ok(Some(PathBuf::deserialize(deserializer)?).filter(|path| !path.as_os_str().is_empty()))
}

/// Reads a list of rewrites, with commas between them.
fn parsed<'de, D: Deserializer<'de>, T: std::str::FromStr<Err: std::fmt::Display>>(
    deserializer: D,
) -> Result<T, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}
