//! The small uploads of a compute construct, held back until its launch.
//!
//! libgomp puts a construct's variables in one block, and their uploads merge into one copy here. If the kernel only
//! reads small values from the block, they travel as its parameters, and the copy is dropped when the block is freed.
//! Anything else that could see the block issues the copy first.

use std::sync::atomic::{AtomicU64, Ordering};

use super::{Context, QueueId, State};
use crate::device::{Region, ValueSlot};
use crate::{DeviceAddress, Result};

/// The longest merged copy.
const LIMIT: usize = 32 << 10;
/// The longest run of undefined bytes that is worth copying to save a call.
const LONGEST_GAP: usize = 4 << 10;

static CONSTRUCTS_BEGUN: AtomicU64 = AtomicU64::new(0);

/// One run of a compute construct, from before its mappings to after its unmapping.
///
/// None of the program's code runs inside one. So its uploads may wait for its launch, and no foreign code can hold
/// memory that it both allocates and frees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Construct(u64);

impl Construct {
    /// Names a construct that is starting. [`Context::end_construct`] must follow, if it uploads anything.
    pub fn begin() -> Self {
        Self(CONSTRUCTS_BEGUN.fetch_add(1, Ordering::Relaxed))
    }
}

/// A block that a construct has allocated, and the queue that the construct uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub block: Region,
    pub construct: Construct,
    pub queue: Option<QueueId>,
}

#[derive(Debug, Default)]
pub(super) struct HeldUpload {
    place: Option<Place>,
    start: DeviceAddress,
    bytes: Vec<u8>,
    /// Nothing has written device memory since the construct with this number, or any later one, began.
    first_clean: u64,
    writes: u64,
}

impl HeldUpload {
    /// Holds an upload, if nothing else is held or it can join what is.
    pub fn try_hold(&mut self, place: Place, destination: DeviceAddress, source: &[u8]) -> bool {
        if self.place.is_none() {
            self.start = destination;
            self.bytes.clear();
        }
        // A gap's bytes may be overwritten only while they are still undefined.
        let gap = if self.is_clean(place.construct) { LONGEST_GAP } else { 0 };
        let offset = self.region().offset_of(destination);
        if self.place.is_some_and(|held| held != place)
            || offset > self.bytes.len() + gap
            || offset + source.len() > LIMIT
        {
            return false;
        }
        self.place = Some(place);
        self.bytes.resize(self.bytes.len().max(offset + source.len()), 0);
        self.bytes[offset..][..source.len()].copy_from_slice(source);
        true
    }

    /// Notes that device memory is being written by something other than this buffer.
    pub fn note_write(&mut self) {
        self.first_clean = CONSTRUCTS_BEGUN.load(Ordering::Relaxed);
        self.writes += 1;
    }

    /// How many times that has happened.
    pub fn writes(&self) -> u64 {
        self.writes
    }

    /// Drops what is held for a block that has been freed.
    pub fn discard_within(&mut self, block: Region) {
        self.place.take_if(|place| place.block == block);
    }

    /// Puts the held values that a kernel reads in `values`. Returns whether they are all that it can see of the block.
    pub fn pass_by_value(
        &self,
        construct: Option<Construct>,
        slots: &[DeviceAddress],
        value_slots: &[ValueSlot],
        values: &mut impl Extend<Option<u64>>,
    ) -> bool {
        // An earlier write could have left a pointer to the block elsewhere on the device.
        let Some(place) =
            self.place.filter(|place| Some(place.construct) == construct && self.is_clean(place.construct))
        else {
            return false;
        };
        let mut unexplained = slots.iter().filter(|&&slot| place.block.contains(slot)).count();
        values.extend(value_slots.iter().map(|&ValueSlot { index, size }| {
            let bytes = self.bytes.get(self.region().offset_of(*slots.get(index)?)..)?.get(..size)?;
            let mut value = [0; 8];
            value.get_mut(..size)?.copy_from_slice(bytes);
            unexplained -= 1;
            Some(u64::from_le_bytes(value))
        }));
        unexplained == 0
    }

    fn is_clean(&self, construct: Construct) -> bool {
        construct.0 >= self.first_clean
    }

    fn region(&self) -> Region {
        Region { start: self.start, size: self.bytes.len() }
    }
}

impl Context {
    /// Issues whatever a construct that is ending still holds back.
    pub fn end_construct(&self, construct: Construct) -> Result<()> {
        self.explaining(|| {
            let mut state = self.state.lock();
            let held = state.held.place.is_some_and(|place| place.construct == construct);
            if held { self.issue_held(&mut state) } else { Ok(()) }
        })
    }

    /// Issues the held upload. The lock stays held, so that no other thread's launch can overtake it.
    #[inline]
    pub(super) fn issue_held(&self, state: &mut State) -> Result<()> {
        let State { held, schedule, .. } = state;
        let Some(Place { queue, .. }) = held.place.take() else { return Ok(()) };
        held.note_write();
        // SAFETY: the bytes lie in a block that is still allocated, and the ticket keeps it from early reuse.
        unsafe { self.device.upload(held.start, &held.bytes, schedule.stream(queue)?.as_ref()) }?;
        if let Some(queue) = queue {
            schedule.submit(queue, None);
        }
        Ok(())
    }
}
