//! Chooses between the GPUs and the CPU device, and opens them.

use std::sync::Arc;

use crate::context::Context;
use crate::device::{Backend, DeviceError};
use crate::settings::{DeviceChoice, Settings};
use crate::{Error, Result, check, cpu, cuda, observe};

/// The devices that the settings choose.
pub struct Platform {
    settings: Arc<Settings>,
    chosen: DeviceChoice,
    backend: Box<dyn Backend>,
    driver_failure: Option<DeviceError>,
}

impl Platform {
    /// Starts the log, the summary and the timeline if the settings ask for them, and finds the devices.
    ///
    /// The checker needs the CPU device, so with it `auto` looks no further.
    pub fn select(mut settings: Settings) -> Result<Self> {
        observe::start(&settings)?;
        // The checker must see each allocation apart from the others.
        settings.pool.enabled &= !settings.check;
        let mut driver_failure = None;
        let gpus = match settings.device {
            DeviceChoice::Cpu => None,
            DeviceChoice::Auto | DeviceChoice::CudaOnCpu if settings.check => None,
            DeviceChoice::Cuda if settings.check => {
                return Err(Error::Misuse("the checker runs on the CPU device, but the device setting is \"cuda\""));
            }
            DeviceChoice::Auto => cuda::backend(&settings).unwrap_or_else(|error| {
                driver_failure = Some(error);
                None
            }),
            DeviceChoice::Cuda | DeviceChoice::CudaOnCpu => Some(cuda::backend(&settings)?.ok_or_else(|| {
                let library = settings.cuda.library.display();
                DeviceError::Unavailable(format!(
                    "the CUDA device was asked for, but {library} is missing or finds no GPU"
                ))
            })?),
        };
        let (chosen, backend) = match gpus {
            Some(gpus) if settings.device == DeviceChoice::CudaOnCpu => (DeviceChoice::CudaOnCpu, gpus),
            Some(gpus) => (DeviceChoice::Cuda, gpus),
            None if settings.check => (DeviceChoice::Cpu, check::backend(&settings)?),
            None => (DeviceChoice::Cpu, cpu::backend(&settings)?),
        };
        tracing::debug!(?chosen, devices = backend.device_count(), "chose a device");
        Ok(Self { settings: Arc::new(settings), chosen, backend, driver_failure })
    }

    /// The settings in force.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Which kind of device was chosen. It is never `Auto`.
    pub fn chosen(&self) -> DeviceChoice {
        self.chosen
    }

    /// Why `auto` passed over an installed driver, which the user should be told.
    pub fn driver_failure(&self) -> Option<&DeviceError> {
        self.driver_failure.as_ref()
    }

    /// How many devices there are.
    pub fn device_count(&self) -> usize {
        self.backend.device_count()
    }

    /// Opens one of them.
    pub fn open(&self, ordinal: usize) -> Result<Context> {
        if ordinal >= self.device_count() {
            return Err(Error::NoSuchDevice { ordinal, count: self.device_count() });
        }
        let device = observe::wrap(self.backend.open(ordinal)?, ordinal);
        Ok(Context::new(device, ordinal, self.settings.clone()))
    }
}
