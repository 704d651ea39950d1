//! Loading code, and finding its kernels and variables.

use std::sync::Arc;

use parking_lot::Mutex;

use super::explain::explain_load;
use super::{Context, Owner};
use crate::device::{self, Dims, KernelInfo, ModuleSource, Region, RequestedDims};
use crate::observe::KernelName;
use crate::{DeviceAddress, Error, Result, host};

/// A loaded module. Give it to [`Context::unload`] when it is no longer needed.
#[derive(Debug)]
pub struct Image {
    name: String,
    module: device::Module,
    /// The variables that have been looked up, and so are in the address table.
    variables: Mutex<Vec<DeviceAddress>>,
}

impl Image {
    /// The error for a kernel or variable that ought to be in the image.
    pub fn lacks(&self, kind: &'static str, name: &str) -> Error {
        Error::NoSuchSymbol { module: self.name.clone(), kind, name: name.to_owned() }
    }
}

/// A kernel of a loaded module.
#[derive(Debug)]
pub struct Kernel {
    pub(super) handle: device::Kernel,
    pub(super) name: Arc<str>,
    /// Its name and place in the source, for messages.
    pub(super) title: Arc<str>,
    pub(super) info: KernelInfo,
    /// The device's last answer about default dimensions.
    pub(super) dims: Mutex<Option<(RequestedDims, Dims)>>,
    /// The device's last answer about resident blocks, and the threads that it was for.
    pub(super) resident: Mutex<Option<(u32, u32)>>,
}

impl Kernel {
    /// Its symbol.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the device knows about it.
    pub fn info(&self) -> &KernelInfo {
        &self.info
    }
}

impl Context {
    /// Links and loads code.
    pub fn load(&self, source: &ModuleSource<'_>) -> Result<Image> {
        let _span = tracing::debug_span!("load", device = self.ordinal, module = source.name).entered();
        let module =
            self.explaining(|| Ok(self.device.load(source).map_err(|error| explain_load(error, source))?))?;
        tracing::debug!(objects = source.objects.len(), "loaded");
        host::rescan_constants();
        Ok(Image { name: source.name.to_owned(), module, variables: Mutex::default() })
    }

    /// Waits for the device, since a queue may still be running the image's code, and forgets its variables.
    pub fn unload(&self, image: &Image) -> Result<()> {
        let drained = self.drain();
        for start in image.variables.lock().drain(..) {
            self.state.lock().table.remove(start);
        }
        drained
    }

    /// Finds a kernel.
    pub fn kernel(&self, image: &Image, name: &str) -> Result<Option<Kernel>> {
        Ok(self.device.kernel(&image.module, name)?.map(|(handle, info)| Kernel {
            handle,
            name: name.into(),
            title: KernelName::new(name, &info).to_string().into(),
            info,
            dims: Mutex::default(),
            resident: Mutex::default(),
        }))
    }

    /// Finds a variable, which copies may then use.
    pub fn variable(&self, image: &Image, name: &str) -> Result<Option<Region>> {
        let Some(region) = self.device.variable(&image.module, name)? else { return Ok(None) };
        let mut variables = image.variables.lock();
        let mut state = self.state.lock();
        if region.size > 0 && state.table.find(region.start).is_none() {
            state.table.insert(region, Owner::Variable(name.to_owned()));
            variables.push(region.start);
        }
        Ok(Some(region))
    }
}
