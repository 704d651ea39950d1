//! An open device with the runtime's policy on top: validation, the pool, queues and images.
//!
//! This is the layer that libgomp's calls arrive at, so it deals in addresses and is partly `unsafe`.
//! [`Accelerator`](crate::Accelerator) is its safe face.
//!
//! One lock guards the bookkeeping. Apart from issuing a held upload, it is never held while waiting for the device.

mod ahead;
mod explain;
mod held;
mod image;
mod landing;
mod launch;
mod mapping;
mod memory;
mod queue;
mod schedule;
mod transfer;

use std::sync::Arc;

pub use held::Construct;
pub use image::{Image, Kernel};
pub use launch::AccLaunch;
pub use memory::MemoryUse;
use parking_lot::Mutex;
pub use schedule::QueueId;

use crate::device::{Device, DeviceInfo, Region};
use crate::settings::Settings;
use crate::table::AddressTable;

/// One open device.
pub struct Context {
    device: Arc<dyn Device>,
    ordinal: usize,
    settings: Arc<Settings>,
    state: Mutex<State>,
    /// Held by the one thread that is getting memory from the device, or giving it back.
    resizing: Mutex<()>,
    /// Makes each change of a mapping one step with its copy.
    mapping: Mutex<()>,
}

#[derive(Default)]
struct State {
    table: AddressTable<Owner>,
    memory: memory::Memory,
    schedule: schedule::Schedule,
    held: held::HeldUpload,
    ahead: ahead::ReadAhead,
}

/// What an entry of the address table is.
#[derive(Debug)]
enum Owner {
    /// Memory that the program allocated, inside a block of the pool.
    Program { block: Region, construct: Option<Construct> },
    /// A module's variable.
    Variable(String),
}

impl Context {
    /// Puts the runtime on top of a device.
    pub fn new(device: Arc<dyn Device>, ordinal: usize, settings: Arc<Settings>) -> Self {
        let (state, resizing, mapping) = Default::default();
        Self { device, ordinal, settings, state, resizing, mapping }
    }

    /// The bare device, for what has no policy: native handles and page-locked memory.
    pub fn device(&self) -> &dyn Device {
        &*self.device
    }

    /// What the device is.
    pub fn info(&self) -> &DeviceInfo {
        self.device.info()
    }

    /// The settings in force.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The device's place among those of its kind.
    pub fn ordinal(&self) -> usize {
        self.ordinal
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // A fault has stopped the device just as well, and whoever cared about it has called `drain` themselves.
        self.drain().ok();
        landing::forget_device(&self.device);
        for segment in std::mem::take(&mut self.state.get_mut().memory).into_segments() {
            // SAFETY: the segment came from this device, which has no work left and will get none.
            unsafe { self.device.free(segment) }.ok();
        }
    }
}
