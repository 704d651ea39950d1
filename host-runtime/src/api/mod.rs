//! The safe face of the runtime.
//!
//! Nothing here lets safe code free or move what queued work still uses. An upload has read its source when it
//! returns, a [`Download`] owns its destination, and the pool keeps a dropped [`Buffer`] until the queues have passed.

mod buffer;
mod module;
mod queue;

use std::sync::Arc;

pub use buffer::Buffer;
use bytemuck::{NoUninit, Pod};
pub use module::{Argument, Kernel, Module};
pub use queue::{Download, Queue};

use crate::context::{Context, MemoryUse};
use crate::device::DeviceInfo;
use crate::settings::Settings;
use crate::table::HostRange;
use crate::{DeviceAddress, Error, Platform, Result, host};

/// An open GPU or CPU device. Clones share it, and it closes with the last thing that uses it.
///
/// Its methods are synchronous: each runs after all that is queued, and has taken effect when it returns.
#[derive(Clone)]
pub struct Accelerator {
    context: Arc<Context>,
}

impl From<Context> for Accelerator {
    fn from(context: Context) -> Self {
        Self { context: Arc::new(context) }
    }
}

impl Accelerator {
    /// Opens the first device that the user's settings choose. [`Platform`] offers the others, and other settings.
    pub fn open() -> Result<Self> {
        Ok(Platform::select(Settings::load()?)?.open(0)?.into())
    }

    /// What the device is.
    pub fn info(&self) -> &DeviceInfo {
        self.context.info()
    }

    /// How its memory is used.
    pub fn memory_use(&self) -> MemoryUse {
        self.context.memory_use()
    }

    /// Waits for all its queues.
    pub fn wait_all(&self) -> Result<()> {
        self.context.drain()
    }

    /// Gives host data a mirror on the device, like OpenACC's `enter data copyin`.
    ///
    /// Mappings nest. If the data is all or part of something that is mapped already, nothing is copied, and that
    /// mapping lasts for one more [`unmap`](Self::unmap). Data is known by its address, so do not move it meanwhile.
    pub fn map<T: NoUninit>(&self, data: &[T]) -> Result<DeviceAddress> {
        self.context.map(range_of(data)?, |mirror| self.upload(mirror, data, None))
    }

    /// Likewise, but the mirror's contents are undefined, like `enter data create`.
    pub fn map_uninitialised<T>(&self, data: &[T]) -> Result<DeviceAddress> {
        self.context.map(range_of(data)?, |_| Ok(()))
    }

    /// Undoes one [`map`](Self::map), like `exit data delete`. The last frees the mirror.
    pub fn unmap<T>(&self, data: &[T]) -> Result<()> {
        self.context.unmap(range_of(data)?, |_| Ok(()))
    }

    /// Likewise, but the last first copies the mirror back, like `exit data copyout`.
    pub fn unmap_copy_out<T: Pod>(&self, data: &mut [T]) -> Result<()> {
        self.context.unmap(range_of(data)?, |mirror| self.download(data, mirror))
    }

    /// Where the mirror of mapped data is, like `acc_deviceptr`.
    pub fn device_address<T>(&self, data: &[T]) -> Result<DeviceAddress> {
        self.context.with_mirror(range_of(data)?, Ok)
    }

    /// Copies mapped data to its mirror, like `update device`.
    pub fn update_device<T: NoUninit>(&self, data: &[T]) -> Result<()> {
        self.context.with_mirror(range_of(data)?, |mirror| self.upload(mirror, data, None))
    }

    /// Copies the mirror of mapped data back, like `update self`.
    pub fn update_host<T: Pod>(&self, data: &mut [T]) -> Result<()> {
        self.context.with_mirror(range_of(data)?, |mirror| self.download(data, mirror))
    }

    fn upload<T: NoUninit>(&self, destination: DeviceAddress, data: &[T], queue: Option<&Queue>) -> Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(data);
        // SAFETY: the bytes are borrowed for the whole call, and have been read when it returns.
        unsafe { self.context.upload(destination, bytes, queue.map(Queue::id), None) }
    }

    fn download<T: Pod>(&self, data: &mut [T], source: DeviceAddress) -> Result<()> {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(data);
        // SAFETY: the bytes are borrowed for the whole call, and the copy has finished when it returns.
        unsafe { self.context.download(bytes, source, None, None) }
    }

    fn check_same(&self, other: &Self) -> Result<()> {
        Arc::ptr_eq(&self.context, &other.context).then_some(()).ok_or(Error::Misuse("it belongs to another device"))
    }
}

fn range_of<T>(data: &[T]) -> Result<HostRange> {
    let bytes = std::ptr::slice_from_raw_parts(data.as_ptr().cast(), size_of_val(data));
    Some(host::range_of(bytes)).filter(|range| !range.is_empty()).ok_or(Error::Misuse("empty data cannot be mapped"))
}
