//! Reads ahead for the small downloads that end a compute construct.
//!
//! libgomp copies a construct's scalars back one at a time, in the order in which they lie in its block, and on a GPU
//! each copy costs a round trip. So the first one fetches its neighbours too, and the rest come from here.

use std::mem;
use std::ptr::NonNull;

use super::Context;
use super::held::Place;
use crate::device::Region;
use crate::{DeviceAddress, Result};

/// The largest download that has its neighbours fetched.
pub(super) const SMALL: usize = 256;
/// So many bytes take about as long to fetch as one.
const WINDOW: usize = 4 << 10;

#[derive(Debug, Default)]
pub(super) struct ReadAhead {
    /// Whose bytes these are, and how many writes the device had been given when they were fetched.
    valid_for: Option<(Place, u64)>,
    start: DeviceAddress,
    bytes: Vec<u8>,
}

impl ReadAhead {
    fn get(&self, wanted: Region) -> Option<&[u8]> {
        let window = Region { start: self.start, size: self.bytes.len() };
        self.bytes.get(window.offset_of(wanted.start)..)?.get(..wanted.size)
    }
}

impl Context {
    /// Downloads from a construct's own block, and has finished on return.
    pub(super) fn download_ahead(&self, destination: &mut [u8], source: DeviceAddress, place: Place) -> Result<()> {
        let mut state = self.state.lock();
        self.issue_held(&mut state)?;
        let now = Some((place, state.held.writes()));
        let wanted = Region { start: source, size: destination.len() };
        if let Some(bytes) = state.ahead.get(wanted).filter(|_| state.ahead.valid_for == now) {
            destination.copy_from_slice(bytes);
            return Ok(());
        }
        let stream = state.schedule.stream(place.queue)?;
        let ReadAhead { mut bytes, .. } = mem::take(&mut state.ahead);
        drop(state);

        bytes.resize(WINDOW.min(place.block.size - place.block.offset_of(source)), 0);
        // SAFETY: the window lies in the block, which the construct has not freed, and the call waits for the copy.
        unsafe { self.device.download(NonNull::from(&mut bytes[..]), source, stream.as_ref()) }?;
        destination.copy_from_slice(&bytes[..wanted.size]);
        self.state.lock().ahead = ReadAhead { valid_for: now, start: source, bytes };
        Ok(())
    }
}
