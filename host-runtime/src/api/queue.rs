//! Work that runs while the host goes on.

use std::mem;

use bytemuck::{NoUninit, Pod};

use super::{Accelerator, Argument, Buffer, Kernel, range_of};
use crate::context::QueueId;
use crate::device::StreamKind;
use crate::{LaunchShape, Result};

/// Work that runs in order, alongside the host and other queues. Dropping a queue waits for it.
pub struct Queue {
    accelerator: Accelerator,
    id: QueueId,
}

/// A copy to the host that may still be on its way. It owns the memory that it lands in.
#[must_use = "dropping a download waits for it, and discards the data"]
pub struct Download<'queue, T> {
    queue: &'queue Queue,
    /// On the heap, so that it stays where it is when this moves, and leaks if this is forgotten.
    data: Vec<T>,
}

impl Accelerator {
    /// Makes a queue.
    pub fn queue(&self) -> Result<Queue> {
        Ok(Queue { accelerator: self.clone(), id: self.context.create_queue(StreamKind::Blocking)? })
    }
}

impl Queue {
    pub(super) fn id(&self) -> QueueId {
        self.id
    }

    /// Queues a kernel. Its buffers may be dropped and its data unmapped as soon as this returns.
    ///
    /// # Safety
    /// As for [`Accelerator::launch`].
    pub unsafe fn launch(&self, kernel: &Kernel, shape: LaunchShape, arguments: &[&dyn Argument]) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { kernel.launch(&self.accelerator, Some(self), shape, arguments) }
    }

    /// Queues a copy into a buffer's first elements. `data` has been read when this returns.
    pub fn write<T: Pod>(&self, buffer: &Buffer<T>, data: &[T]) -> Result<()> {
        self.accelerator.check_same(&buffer.accelerator)?;
        buffer.check_fits(data)?;
        self.accelerator.upload(buffer.address(), data, Some(self))
    }

    /// Queues a copy of mapped data to its mirror. `data` has been read when this returns.
    pub fn update_device<T: NoUninit>(&self, data: &[T]) -> Result<()> {
        let accelerator = &self.accelerator;
        accelerator.context.with_mirror(range_of(data)?, |mirror| accelerator.upload(mirror, data, Some(self)))
    }

    /// Queues a copy of a buffer to the host. One of 64 KiB or less waits for the queue at once.
    pub fn read<T: Pod>(&self, buffer: &Buffer<T>) -> Result<Download<'_, T>> {
        self.accelerator.check_same(&buffer.accelerator)?;
        let mut download = Download { queue: self, data: bytemuck::zeroed_vec(buffer.len()) };
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut download.data);
        // SAFETY: the download lets nobody touch or free the bytes until it has waited for this queue.
        unsafe { self.accelerator.context.download(bytes, buffer.address(), Some(self.id), None) }?;
        Ok(download)
    }

    /// Makes this queue's later work wait for all that `other` has been given so far. The host does not wait.
    pub fn wait_for(&self, other: &Self) -> Result<()> {
        self.accelerator.check_same(&other.accelerator)?;
        self.accelerator.context.order(other.id, self.id)
    }

    /// Whether all its work has finished.
    pub fn is_idle(&self) -> Result<bool> {
        self.accelerator.context.is_idle(self.id)
    }

    /// Waits for all its work. A queued kernel's fault is reported here.
    pub fn wait(&self) -> Result<()> {
        self.accelerator.context.wait(self.id)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // Only a fault can make this fail, and the next call that waits reports that again.
        self.accelerator.context.destroy_queue(self.id).ok();
    }
}

impl<T> Download<'_, T> {
    /// Waits for the queue, and gives the data.
    pub fn wait(mut self) -> Result<Vec<T>> {
        self.take()
    }

    fn take(&mut self) -> Result<Vec<T>> {
        // If the wait fails the copy may still be running, so its destination has to leak.
        let data = mem::ManuallyDrop::new(mem::take(&mut self.data));
        if !data.is_empty() {
            self.queue.wait()?;
        }
        Ok(mem::ManuallyDrop::into_inner(data))
    }
}

impl<T> Drop for Download<'_, T> {
    fn drop(&mut self) {
        self.take().ok();
    }
}
