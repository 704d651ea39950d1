//! Typed device memory that has no host copy.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::{Accelerator, Module};
use crate::device::Region;
use crate::{DeviceAddress, Error, Result};

/// An array in device memory. It may be dropped while queued work uses it.
pub struct Buffer<T> {
    pub(super) accelerator: Accelerator,
    pub(super) region: Region,
    /// The module whose variable this is. Otherwise the memory is ours to free.
    module: Option<Module>,
    element: PhantomData<T>,
}

impl Accelerator {
    /// Allocates `len` elements that are all zero.
    pub fn zeroed<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let buffer = self.allocate(len)?;
        self.context.fill(buffer.region, 0, None)?;
        Ok(buffer)
    }

    /// Allocates a copy of `data`.
    pub fn buffer<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        let buffer = self.allocate(data.len())?;
        buffer.write(data)?;
        Ok(buffer)
    }

    fn allocate<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let size = len.saturating_mul(size_of::<T>());
        Ok(Buffer::new(self.clone(), Region { start: self.context.allocate(size, None)?, size }, None))
    }
}

impl<T: Pod> Buffer<T> {
    pub(super) fn new(accelerator: Accelerator, region: Region, module: Option<Module>) -> Self {
        const { assert!(size_of::<T>() > 0, "a buffer's elements must have a size") };
        Self { accelerator, region, module, element: PhantomData }
    }

    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.region.size / size_of::<T>()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where it starts.
    pub fn address(&self) -> DeviceAddress {
        self.region.start
    }

    /// Overwrites its first elements, after all queued work.
    pub fn write(&self, data: &[T]) -> Result<()> {
        self.check_fits(data)?;
        self.accelerator.upload(self.address(), data, None)
    }

    /// Copies it to the host, after all queued work.
    pub fn read(&self) -> Result<Vec<T>> {
        let mut data = bytemuck::zeroed_vec(self.len());
        self.accelerator.download(&mut data, self.address())?;
        Ok(data)
    }

    pub(super) fn check_fits(&self, data: &[T]) -> Result<()> {
        let range = Region { start: self.address(), size: size_of_val(data) };
        self.region.encloses(range).then_some(()).ok_or(Error::InvalidSize(range, self.region))
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        if self.module.is_none() {
            // Only a fault can make this fail, and the next call that waits reports that again.
            self.accelerator.context.free(self.region.start, None, None).ok();
        }
    }
}
