//! A copy of rows that lie a fixed distance apart, as a rectangle of a larger array does.

use std::ptr::{self, NonNull};

use super::{Device, Region, Result};
use crate::DeviceAddress;

/// Where the first row starts at each end.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Ends {
    Upload { to: DeviceAddress, from: NonNull<u8> },
    Download { to: NonNull<u8>, from: DeviceAddress },
    WithinDevice { to: DeviceAddress, from: DeviceAddress },
}

/// The rows of one copy.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    /// Where they start.
    pub ends: Ends,
    /// How many there are.
    pub count: usize,
    /// The bytes in each.
    pub width: usize,
    /// The bytes from one row's start to the next's, in the destination.
    pub to_pitch: usize,
    /// The same in the source.
    pub from_pitch: usize,
}

impl Rows {
    /// The bytes from the first row's start to the last one's end, at an end with this `pitch`.
    pub fn span(&self, pitch: usize) -> usize {
        self.count.checked_sub(1).map_or(0, |before| before.saturating_mul(pitch).saturating_add(self.width))
    }

    /// [`Device::copy_rows`] with a copy for each row.
    ///
    /// # Safety
    /// As for that.
    pub unsafe fn copy_singly(&self, device: &(impl Device + ?Sized)) -> Result<()> {
        let size = self.width;
        for (ahead, behind) in (0..self.count).map(|row| (row * self.to_pitch, row * self.from_pitch)) {
            // SAFETY: the caller vouches for every row.
            unsafe {
                match self.ends {
                    Ends::Upload { to, from } => {
                        let row = &*ptr::slice_from_raw_parts(from.add(behind).as_ptr(), size);
                        device.upload(to.offset(ahead as u64), row, None)
                    }
                    Ends::Download { to, from } => {
                        let row = NonNull::slice_from_raw_parts(to.add(ahead), size);
                        device.download(row, from.offset(behind as u64), None)
                    }
                    Ends::WithinDevice { to, from } => {
                        device.copy(to.offset(ahead as u64), Region { start: from.offset(behind as u64), size }, None)
                    }
                }?;
            }
        }
        Ok(())
    }
}
