//! The CUDA device: NVIDIA's GPUs, through a driver that is opened at run time.
//!
//! | Module | Job |
//! |---|---|
//! | `device` | The [`Device`] trait |
//! | `driver` | The driver's functions and errors |
//! | `context` | Sharing the context with the program's CUDA code |
//! | `gpu` | A GPU's properties |
//! | `loader`, `jit`, `module`, `stack` | From PTX to loaded code: rewrites, the cache, the driver's compiler |
//! | `kernel` | Launches and their default dimensions |
//! | `stream` | Streams, events and small uploads |
//! | `staging` | Large copies |

mod context;
mod device;
mod driver;
mod gpu;
mod jit;
mod kernel;
mod loader;
mod module;
mod stack;
mod staging;
mod stream;

use std::sync::Arc;

use self::context::Context;
use self::device::CudaDevice;
use self::driver::{Driver, Status, output};
use self::gpu::Gpu;
use self::loader::Loader;
use self::staging::Staging;
use crate::cpu::{self, Team};
use crate::device::{Backend, Device, DeviceError, Result};
use crate::settings::Settings;

/// The GPUs, or `None` if there is no driver or it has none. It fails if a driver is installed but does not work.
pub fn backend(settings: &Settings) -> Result<Option<Box<dyn Backend>>> {
    let Some((driver, devices)) = find_gpus(settings)? else { return Ok(None) };
    let copiers =
        settings.transfer.stage.then(|| Arc::new(Team::new(cpu::available_threads().min(staging::MAX_THREADS))));
    Ok(Some(Box::new(CudaBackend { driver, devices, loader: Arc::new(Loader::new(settings)?), copiers })))
}

/// What code is rewritten for on the first GPU, if there is one. It creates no context.
pub fn first_gpu(settings: &Settings) -> Result<Option<oxacc_gpu::Gpu>> {
    let Some((driver, _)) = find_gpus(settings)? else { return Ok(None) };
    Ok(Some(Gpu::query(driver, 0)?.target()))
}

/// The driver and how many GPUs it has, unless that is none.
fn find_gpus(settings: &Settings) -> Result<Option<(&'static Driver, usize)>> {
    let Some(driver) = Driver::open(&settings.cuda.library)? else { return Ok(None) };
    // SAFETY: no flags are defined, and the second call only stores a number.
    match unsafe { driver.cuInit(0).and_then(|()| output(|count| driver.cuDeviceGetCount(count))) } {
        Ok(0) => Ok(None),
        Err(failure) if failure.status == Status::NO_DEVICE => Ok(None),
        Err(failure) if failure.status == Status::STUB_LIBRARY => Err(DeviceError::Unavailable(format!(
            "{} is a CUDA toolkit's link stub; take its `stubs` folder off LD_LIBRARY_PATH",
            settings.cuda.library.display()
        ))),
        count => Ok(Some((driver, count? as usize))),
    }
}

struct CudaBackend {
    driver: &'static Driver,
    devices: usize,
    loader: Arc<Loader>,
    /// The threads that stage large copies, unless that is switched off.
    copiers: Option<Arc<Team>>,
}

impl Backend for CudaBackend {
    fn device_count(&self) -> usize {
        self.devices
    }

    fn open(&self, ordinal: usize) -> Result<Arc<dyn Device>> {
        // The questions come first, as the driver may keep them waiting while it creates a context.
        let gpu = Gpu::query(self.driver, ordinal)?;
        let context = Context::open(self.driver, gpu.device)?;
        let staging = self.copiers.clone().map(|team| Staging::new(&context, team));
        Ok(Arc::new(CudaDevice::new(gpu, context, Arc::clone(&self.loader), staging)))
    }
}
