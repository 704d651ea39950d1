//! The CPU device's memory: anonymous mappings, apart from the program's heap, up to the device's capacity.

use std::collections::BTreeMap;
use std::ptr::{self, NonNull};

use parking_lot::Mutex;
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};

use crate::DeviceAddress;
use crate::device::{ALLOCATION_ALIGNMENT, DeviceError, Region, Result};

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// More than a row of most arrays, so that an index one row out still lands in it.
const GUARD: usize = 256 << 10;
/// Arrays at the same offset in their huge pages would compete for the same sets in every cache. So each starts
/// this much later than the last: two pages for the outer caches, and an odd number of quanta for the innermost.
const COLOUR_STEP: usize = 2 * PAGE + 5 * ALLOCATION_ALIGNMENT;
const COLOURS: usize = 16;

/// Zeroed pages, unmapped on drop.
#[derive(Debug)]
pub(super) struct Mapping {
    base: NonNull<u8>,
    length: usize,
    region: Region,
}

// SAFETY: a mapping only owns its pages; it never reads or writes them.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// At least `size` bytes that start on a page.
    pub fn new(size: usize) -> Result<Self> {
        Self::coloured(size, 0)
    }

    fn coloured(size: usize, colour: usize) -> Result<Self> {
        let is_large = size >= HUGE_PAGE;
        let (offset, alignment) = if is_large { (colour % COLOURS * COLOUR_STEP, HUGE_PAGE) } else { (0, PAGE) };
        let size = size.max(1);
        // What is left on either side stays inaccessible, so a kernel that overruns faults before it reaches the host.
        let reserved = size.checked_add(offset + alignment + 2 * GUARD).ok_or(DeviceError::OutOfMemory)?;
        let mut mapping = Self::reserve(reserved)?;
        let start = mapping.base.as_ptr().map_addr(|base| (base + GUARD).next_multiple_of(alignment));
        // SAFETY: the range lies within the mapping that was just made, which nothing else refers to.
        unsafe {
            mm::mprotect(start.cast(), offset + size, MprotectFlags::READ | MprotectFlags::WRITE)
                .map_err(|_| DeviceError::OutOfMemory)?;
            if is_large {
                // Small pages are only slower.
                mm::madvise(start.cast(), offset + size, Advice::LinuxHugepage).ok();
            }
        }
        mapping.region = Region { start: DeviceAddress::from_real(start.wrapping_add(offset)), size };
        Ok(mapping)
    }

    fn reserve(length: usize) -> Result<Self> {
        // SAFETY: a mapping at an address of the system's choice replaces nothing.
        let base = unsafe { mm::mmap_anonymous(ptr::null_mut(), length, ProtFlags::empty(), MapFlags::PRIVATE) };
        let base = base.ok().and_then(|base| NonNull::new(base.cast())).ok_or(DeviceError::OutOfMemory)?;
        Ok(Self { base, length, region: Region { start: DeviceAddress::from_real(base.as_ptr()), size: length } })
    }

    pub fn region(&self) -> Region {
        self.region
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: these are this mapping's own pages, and whoever frees them vouches that nothing uses them.
        unsafe { mm::munmap(self.base.as_ptr().cast(), self.length) }.ok();
    }
}

/// The allocations of one device.
#[derive(Debug)]
pub(super) struct Memory {
    capacity: usize,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    allocations: BTreeMap<DeviceAddress, Mapping>,
    used: usize,
    next_colour: usize,
}

impl Memory {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, state: Mutex::default() }
    }

    pub fn available(&self) -> usize {
        self.capacity - self.state.lock().used
    }

    pub fn allocate(&self, size: usize) -> Result<DeviceAddress> {
        let mut state = self.state.lock();
        if size > self.capacity - state.used {
            return Err(DeviceError::OutOfMemory);
        }
        let mapping = Mapping::coloured(size, state.next_colour)?;
        state.next_colour += usize::from(size >= HUGE_PAGE);
        state.used += mapping.region.size;
        let start = mapping.region.start;
        state.allocations.insert(start, mapping);
        Ok(start)
    }

    /// Releases the allocation that starts at `start`.
    pub fn free(&self, start: DeviceAddress) -> Result<()> {
        let mut state = self.state.lock();
        let mapping = state.allocations.remove(&start).ok_or(DeviceError::InvalidAddress)?;
        state.used -= mapping.region.size;
        // Unmapping gigabytes takes a while.
        drop(state);
        Ok(())
    }

    /// The allocation that contains `address`.
    pub fn find(&self, address: DeviceAddress) -> Option<Region> {
        let region = self.state.lock().allocations.range(..=address).next_back()?.1.region;
        (address.0 - region.start.0 < region.size as u64).then_some(region)
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn large_arrays_start_in_different_cache_sets() {
        let memory = Memory::new(usize::MAX);
        let starts: Vec<_> = (0..COLOURS).map(|_| memory.allocate(2 * HUGE_PAGE).unwrap()).collect();
        assert!(starts.iter().all(|start| start.0.is_multiple_of(ALLOCATION_ALIGNMENT as u64)));
        assert_eq!(starts.iter().map(|start| start.0 % PAGE as u64).collect::<HashSet<_>>().len(), COLOURS);
        for start in starts {
            // SAFETY: it is the last byte of a live allocation.
            unsafe { start.offset(2 * HUGE_PAGE as u64 - 1).to_real().write(1) };
        }
    }

    #[test]
    fn the_capacity_is_kept_to() {
        let memory = Memory::new(1000);
        let block = memory.allocate(600).unwrap();
        assert_matches!(memory.allocate(401), Err(DeviceError::OutOfMemory));
        assert_eq!(memory.find(block.offset(599)), Some(Region { start: block, size: 600 }));
        assert_eq!(memory.find(block.offset(600)), None);
        assert_matches!(memory.free(block.offset(1)), Err(DeviceError::InvalidAddress));
        memory.free(block).unwrap();
        assert_eq!(memory.available(), 1000);
        assert_matches!(Memory::new(usize::MAX).allocate(usize::MAX - 1), Err(DeviceError::OutOfMemory));
    }
}
