//! The memory that kernels get from `malloc`. It comes from the host's allocator, so it has no size of its own.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::DeviceAddress;

/// The size of each live block, by which a bad `free` is kept from the host's allocator.
fn blocks() -> MutexGuard<'static, BTreeMap<DeviceAddress, u64>> {
    static BLOCKS: Mutex<BTreeMap<DeviceAddress, u64>> = Mutex::new(BTreeMap::new());
    BLOCKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A block aligned to 16 bytes.
pub fn allocate(size: u64) -> Option<DeviceAddress> {
    // SAFETY: `malloc` accepts any size.
    let block = std::ptr::NonNull::new(unsafe { libc::malloc(size.max(16) as usize) })?;
    let address = DeviceAddress::from_real(block.as_ptr());
    blocks().insert(address, size);
    Some(address)
}

/// Frees the block that starts at `address`, and tells whether there was one.
///
/// # Safety
///
/// Nothing uses the block any more.
pub unsafe fn release(address: DeviceAddress) -> bool {
    let live = blocks().remove(&address).is_some();
    if live {
        // SAFETY: it came from `malloc`, and only one caller can have removed it.
        unsafe { libc::free(address.to_real().cast()) };
    }
    live
}

/// The start and size of the block that contains `address`.
pub fn find(address: DeviceAddress) -> Option<(DeviceAddress, u64)> {
    let (&start, &size) = blocks().range(..=address).next_back()?;
    (address.0 - start.0 < size).then_some((start, size))
}
