//! Copying and filling memory on several threads.
//!
//! A page lands in the memory of the node whose thread first touches it. The team deals out a copy as it deals out
//! gangs, so a thread's gangs find their data near.

use std::ptr;
use std::time::Duration;

use super::team::{Cost, Team};

/// The least that is worth a thread of its own.
const PIECE: usize = 128 << 10;

impl Team {
    /// # Safety
    /// As for [`ptr::copy`].
    pub unsafe fn copy(&self, destination: *mut u8, source: *const u8, size: usize) {
        let (destination, source) = (destination.expose_provenance(), source.expose_provenance());
        let copy = |offset, size| {
            let source = ptr::with_exposed_provenance::<u8>(source + offset);
            // SAFETY: the piece lies in both ranges, which the caller vouches for.
            unsafe { ptr::copy(source, ptr::with_exposed_provenance_mut(destination + offset), size) }
        };
        // Pieces of overlapping ranges would overwrite each other's sources.
        if destination.abs_diff(source) < size { copy(0, size) } else { self.in_pieces(size, &copy) }
    }

    /// # Safety
    /// As for [`ptr::write_bytes`].
    pub unsafe fn fill(&self, destination: *mut u8, byte: u8, size: usize) {
        let destination = destination.expose_provenance();
        // SAFETY: the piece lies in the range, which the caller vouches for.
        self.in_pieces(size, &|offset, size| unsafe {
            ptr::with_exposed_provenance_mut::<u8>(destination + offset).write_bytes(byte, size);
        });
    }

    /// Calls `work` with offsets and sizes that cover `size` bytes.
    fn in_pieces(&self, size: usize, work: &(impl Fn(usize, usize) + Sync)) {
        if size < 2 * PIECE {
            return work(0, size);
        }
        // The work is even, and `memcpy` is at its best on long runs: share it, but not finely.
        let cost = Cost::of(Duration::from_micros(10));
        self.run_each(size.div_ceil(PIECE) as u32, &cost, |pieces| {
            let start = pieces.start as usize * PIECE;
            work(start, size.min(pieces.end as usize * PIECE) - start);
        });
    }
}
