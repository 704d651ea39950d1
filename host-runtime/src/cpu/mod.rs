//! The CPU device: a program's PTX on all cores, in memory of its own, with real queues.
//!
//! | Module | Job |
//! |---|---|
//! | `device` | The [`Device`] trait |
//! | `stream` | In what order work runs, and on which thread |
//! | `work` | Kernels, copies and faults |
//! | `team`, `copy` | The threads that share one piece of work |
//! | `module` | Loading PTX, and readying kernels on an engine |
//! | `memory` | Allocations |
//! | `host` | This process's share of the machine |

mod copy;
mod device;
mod host;
mod memory;
mod module;
mod stream;
mod team;
mod work;

use std::sync::Arc;

pub use device::CpuDevice;
use oxacc_machine::Engine;
use oxacc_simd::{Compiler, Level, Library, Target};
pub(crate) use team::Team;

use crate::device::{Backend, Device, DeviceError, DeviceInfo, Result};
use crate::settings::{EngineChoice, Instructions, Settings};
pub use crate::sync::use_cores;

/// The CPU devices that `settings` ask for.
pub fn backend(settings: &Settings) -> Result<Box<dyn Backend>> {
    Ok(Box::new(CpuBackend::new(settings)?))
}

/// How many threads this process should keep busy: its cores, less what other MPI ranks need of them.
pub fn available_threads() -> usize {
    crate::sync::on_our_cores(host::threads)
}

/// The CPU devices of a process. They share its threads, and divide its memory.
pub struct CpuBackend {
    devices: usize,
    memory: usize,
    engine: Arc<dyn Engine>,
    team: Arc<Team>,
}

impl CpuBackend {
    /// Fails if the engine that `settings` choose is not available.
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self::with_engine(settings, engine(settings)?))
    }

    /// Runs kernels on `engine`, whatever `settings` choose.
    pub fn with_engine(settings: &Settings, engine: Arc<dyn Engine>) -> Self {
        let cpu = &settings.cpu;
        let devices = usize::from(cpu.devices.get());
        let memory = if cpu.memory.0 == 0 { host::memory() / devices as u64 } else { cpu.memory.0 };
        let threads = if cpu.threads == 0 { available_threads() } else { cpu.threads.into() };
        Self { devices, memory: memory as usize, engine, team: Arc::new(Team::new(threads)) }
    }

    /// How many threads run a kernel's blocks.
    pub fn threads(&self) -> usize {
        self.team.members()
    }

    /// What the device with this ordinal is.
    pub fn info(&self, ordinal: usize) -> DeviceInfo {
        let threads = self.threads();
        DeviceInfo {
            name: format!("{} ({threads} thread{})", host::processor(), if threads == 1 { "" } else { "s" }),
            vendor: "oxacc".to_owned(),
            driver: concat!("oxacc CPU device ", env!("CARGO_PKG_VERSION")).to_owned(),
            uid: format!("CPU-{ordinal}"),
            total_memory: self.memory,
            clock_khz: oxacc_machine::CLOCK_KHZ,
            shared_with_foreign_code: false,
            reads_host_memory: false,
        }
    }

    /// Like [`Backend::open`], for callers that need more than the trait.
    pub fn device(&self, ordinal: usize) -> CpuDevice {
        CpuDevice::new(ordinal, self.info(ordinal), Arc::clone(&self.engine), Arc::clone(&self.team))
    }
}

impl Backend for CpuBackend {
    fn device_count(&self) -> usize {
        self.devices
    }

    fn open(&self, ordinal: usize) -> Result<Arc<dyn Device>> {
        Ok(Arc::new(self.device(ordinal)))
    }
}

fn engine(settings: &Settings) -> Result<Arc<dyn Engine>> {
    Ok(match settings.cpu.engine {
        EngineChoice::Compiler => Arc::new(compiler(settings)?.with_fallback(Arc::new(oxacc_interp::Interpreter))),
        EngineChoice::Interpreter => Arc::new(oxacc_interp::Interpreter),
        EngineChoice::Compare => Arc::new(oxacc_interp::Comparing(compiler(settings)?)),
    })
}

/// The SIMD compiler as `settings` describe it. It does not open libLLVM yet.
pub fn compiler(settings: &Settings) -> Result<Compiler> {
    let named = Some(settings.cpu.llvm.as_path()).filter(|path| !path.as_os_str().is_empty());
    let library = Library::find(named).map_err(|missing| DeviceError::Unavailable(missing.to_string()))?;
    let level = match settings.cpu.instructions {
        Instructions::Native => None,
        Instructions::Sse2 => Some(Level::Sse2),
        Instructions::Avx2 => Some(Level::Avx2),
        Instructions::Avx512 => Some(Level::Avx512),
    };
    if let Some(level) = level.filter(|&level| level > Level::of_host()) {
        let name = format!("{level:?}").to_lowercase();
        return Err(DeviceError::Unavailable(format!("cpu.instructions asks for {name}, which this processor lacks")));
    }
    Ok(Compiler::new(
        library,
        Target { disabled: settings.cpu.disable_optimizations, ..Target::new(level) },
        settings.cache.open(),
    ))
}
