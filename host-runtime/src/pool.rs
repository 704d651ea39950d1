//! The pool's bookkeeping: which device memory is held, and which blocks of it are free. It makes no device calls.
//!
//! Memory comes from the device in *segments*, each cut into blocks of one size. Small blocks share a segment, and a
//! large one has its own. Nothing is ever split or joined, so a small survivor cannot pin a large segment.

use std::collections::BTreeMap;

use crate::DeviceAddress;
use crate::device::{ALLOCATION_ALIGNMENT, Region};

/// The largest block that shares a segment.
const SMALL: usize = 256 << 10;
/// A block is at most this fraction larger than what was asked for, apart from alignment.
const WASTE: usize = 8;
const PAGE: usize = 4096;
/// How far the pool may outgrow the program's own peak.
const SLACK: usize = 64 << 20;

/// How to cut a new segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cut {
    block: usize,
    count: usize,
}

impl Cut {
    /// The cut whose blocks suit requests of about `size` bytes.
    pub fn pooled(size: usize) -> Self {
        let size = size.max(1);
        if size > SMALL {
            return Self { block: size.checked_next_multiple_of(PAGE).unwrap_or(size), count: 1 };
        }
        let block = size.next_multiple_of(ALLOCATION_ALIGNMENT.max((1 << size.ilog2()) / WASTE));
        Self { block, count: (SMALL / block).max(8) }
    }

    /// One block with nothing to spare.
    pub fn exact(size: usize) -> Self {
        Self { block: size.max(1), count: 1 }
    }

    pub fn bytes(self) -> usize {
        self.block * self.count
    }
}

#[derive(Debug)]
struct Segment {
    cut: Cut,
    taken: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Pool {
    segments: BTreeMap<DeviceAddress, Segment>,
    /// Free blocks by their size. The last one freed is reused first, while it is still in the cache.
    free: BTreeMap<usize, Vec<DeviceAddress>>,
    held: usize,
    /// Bytes in segments with no block taken.
    idle: usize,
    peak_busy: usize,
}

impl Pool {
    /// Bytes that the device has given us.
    pub fn held(&self) -> usize {
        self.held
    }

    /// Bytes that could go back to the device now.
    pub fn idle(&self) -> usize {
        self.idle
    }

    /// How many idle bytes to keep when the pool grows by `bytes`, so that it stays near the program's own peak.
    pub fn idle_allowance(&self, bytes: usize) -> usize {
        self.peak_busy.saturating_sub((self.held - self.idle).saturating_add(bytes)) + SLACK
    }

    /// Whether the address is in one of our segments.
    pub fn holds(&self, address: DeviceAddress) -> bool {
        let segment = self.segments.range(..=address).next_back();
        segment.is_some_and(|(&start, segment)| Region { start, size: segment.cut.bytes() }.contains(address))
    }

    /// Takes a free block of at least `size` bytes.
    pub fn take(&mut self, size: usize) -> Option<Region> {
        let largest = Cut::pooled(size).block.max(size.saturating_add(size / WASTE));
        let mut lists = self.free.range_mut(size..=largest);
        let block = lists.find_map(|(&size, list)| Some(Region { start: list.pop()?, size }))?;
        let segment = self.segment_of(block);
        segment.taken += 1;
        if segment.taken == 1 {
            self.idle -= segment.cut.bytes();
            self.peak_busy = self.peak_busy.max(self.held - self.idle);
        }
        Some(block)
    }

    /// Adds a segment, and takes its first block.
    pub fn grow(&mut self, start: DeviceAddress, cut: Cut) -> Region {
        self.segments.insert(start, Segment { cut, taken: 1 });
        self.held += cut.bytes();
        self.peak_busy = self.peak_busy.max(self.held - self.idle);
        let rest = (1..cut.count).rev().map(|index| start.offset((index * cut.block) as u64));
        self.free.entry(cut.block).or_default().extend(rest);
        Region { start, size: cut.block }
    }

    /// Frees a block that nothing uses any more.
    pub fn give_back(&mut self, block: Region) {
        self.free.entry(block.size).or_default().push(block.start);
        let segment = self.segment_of(block);
        segment.taken -= 1;
        if segment.taken == 0 {
            self.idle += segment.cut.bytes();
        }
    }

    /// Gives up idle segments, the largest first, until at most `keep` idle bytes are left. The caller frees them.
    pub fn shrink(&mut self, keep: usize) -> Vec<Region> {
        if self.idle <= keep {
            return Vec::new();
        }
        let idle = self.segments.iter().filter(|(_, segment)| segment.taken == 0);
        let mut idle: Vec<_> = idle.map(|(&start, segment)| Region { start, size: segment.cut.bytes() }).collect();
        idle.sort_unstable_by_key(|segment| segment.size);
        let mut released = Vec::new();
        while let Some(segment) = idle.pop_if(|_| self.idle > keep) {
            self.segments.remove(&segment.start);
            self.idle -= segment.size;
            self.held -= segment.size;
            released.push(segment);
        }
        let mut free = std::mem::take(&mut self.free);
        free.retain(|_, list| {
            list.retain(|&block| self.holds(block));
            !list.is_empty()
        });
        self.free = free;
        released
    }

    /// Every segment, for a device that is closing.
    pub fn into_segments(self) -> impl Iterator<Item = Region> {
        self.segments.into_iter().map(|(start, segment)| Region { start, size: segment.cut.bytes() })
    }

    fn segment_of(&mut self, block: Region) -> &mut Segment {
        self.segments.range_mut(..=block.start).next_back().expect("every block lies in a segment").1
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn blocks_are_aligned_disjoint_and_all_come_back(
            steps in prop::collection::vec((0..24u32, any::<usize>(), 0..8u8), 1..200)
        ) {
            let (mut pool, mut taken, mut next) = (Pool::default(), Vec::<Region>::new(), DeviceAddress(1 << 40));
            for (bits, random, action) in steps {
                match action {
                    0 => {
                        let released = pool.shrink(random % (1 << 20));
                        prop_assert!(released.iter().all(|gone| taken.iter().all(|block| !gone.contains(block.start))));
                    }
                    1..4 if !taken.is_empty() => pool.give_back(taken.swap_remove(random % taken.len())),
                    _ => {
                        let size = random % (1 << bits);
                        let block = pool.take(size).unwrap_or_else(|| {
                            let (start, cut) = (next, Cut::pooled(size));
                            next = next.offset(cut.bytes() as u64);
                            pool.grow(start, cut)
                        });
                        prop_assert!((size..=size + size / WASTE + ALLOCATION_ALIGNMENT).contains(&block.size));
                        prop_assert_eq!(block.start.0 % ALLOCATION_ALIGNMENT as u64, 0);
                        prop_assert!(pool.holds(block.start));
                        prop_assert!(taken.iter().all(|other| !other.contains(block.start) && !block.contains(other.start)));
                        taken.push(block);
                    }
                }
            }
            taken.into_iter().for_each(|block| pool.give_back(block));
            let held = pool.held();
            prop_assert_eq!(pool.shrink(0).iter().map(|segment| segment.size).sum::<usize>(), held);
            prop_assert_eq!((pool.held(), pool.idle()), (0, 0));
        }
    }
}
