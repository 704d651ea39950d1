//! Copies: checking them against the address table, and deciding when they must have finished.

use std::ptr::NonNull;

use super::held::Place;
use super::{Construct, Context, Owner, QueueId, ahead, landing};
use crate::device::{self, DeviceError, Ends, EventKind, Region, Rows, Stream};
use crate::{DeviceAddress, Error, Result, host};

/// Programs rely on an asynchronous download of up to this many bytes having finished when it returns.
const PROMPT_DOWNLOAD: usize = 64 << 10;

impl Context {
    /// Copies to the device. On return `source` has been read, and outside a `construct` the copy has been issued.
    ///
    /// # Safety
    /// `source` is null or valid for reads, once the downloads that were queued into it have landed.
    pub unsafe fn upload(
        &self,
        destination: DeviceAddress,
        source: *const [u8],
        queue: Option<QueueId>,
        construct: Option<Construct>,
    ) -> Result<()> {
        let device = Region { start: destination, size: source.len() };
        if device.size == 0 {
            return Ok(());
        }
        self.explaining(|| {
            let place = self.check_transfer(device, source, queue, construct)?;
            landing::wait_for(host::range_of(source))?;
            // SAFETY: it is not null, nothing is writing it any more, and the caller vouches for the rest.
            let source = unsafe { &*source };
            if let Some(place) = place
                && self.hold(place, destination, source)?
            {
                return Ok(());
            }
            // SAFETY: the destination was checked, and the pool keeps it from reuse until the queue has passed.
            self.issue(queue, |stream| unsafe { self.device.upload(destination, source, stream) })
        })
    }

    /// Copies to the host. Without a `queue` it has finished on return, and so has a small copy or one to the stack.
    ///
    /// # Safety
    /// `destination` is null or valid for writes until the copy has finished.
    pub unsafe fn download(
        &self,
        destination: *mut [u8],
        source: DeviceAddress,
        queue: Option<QueueId>,
        construct: Option<Construct>,
    ) -> Result<()> {
        let device = Region { start: source, size: destination.len() };
        if device.size == 0 {
            return Ok(());
        }
        let range = host::range_of(destination);
        self.explaining(|| {
            let place = self.check_transfer(device, destination, queue, construct)?;
            let mut destination = NonNull::new(destination).ok_or(Error::InvalidHostAddress(0))?;
            let on_stack = host::is_on_stack(range.start);
            if !on_stack && host::is_constant(range.start) {
                return Err(Error::ReadOnlyDestination { host: range.start, size: device.size });
            }
            landing::wait_for(range)?;
            if let Some(place) = place.filter(|_| device.size <= ahead::SMALL) {
                // SAFETY: no other download is writing it any more, and the caller vouches for the rest.
                return self.download_ahead(unsafe { destination.as_mut() }, source, place);
            }
            self.issue(queue, |stream| match stream {
                Some(stream) if device.size > PROMPT_DOWNLOAD && !on_stack => {
                    let landed = self.device.create_event(EventKind::Ordering)?;
                    // SAFETY: as for an upload, and the caller vouches for the destination.
                    unsafe { self.device.queue_download(destination, source, stream) }?;
                    self.device.record(&landed, Some(stream))?;
                    landing::expect(range, self.device.clone(), landed);
                    Ok(())
                }
                // SAFETY: the source was checked, and the caller vouches for the destination.
                _ => unsafe { self.device.download(destination, source, stream) },
            })
        })
    }

    /// Copies within the device. Without a `queue` it has finished on return.
    pub fn copy(&self, destination: DeviceAddress, source: Region, queue: Option<QueueId>) -> Result<()> {
        let destination = Region { start: destination, size: source.size };
        // SAFETY: `write_on_device` checks both ranges, and the pool keeps them until the queue has passed.
        let copy = |stream: Option<&Stream>| unsafe { self.device.copy(destination.start, source, stream) };
        self.write_on_device(&[destination, source], queue, copy)
    }

    /// Copies a rectangle, after all queued work. It has finished on return.
    ///
    /// # Safety
    /// The rows on the host are valid.
    pub unsafe fn copy_rows(&self, rows: &Rows) -> Result<()> {
        let (to_span, from_span) = (rows.span(rows.to_pitch), rows.span(rows.from_pitch));
        let (ranges, on_host): (&[Region], _) = match rows.ends {
            Ends::Upload { to, from } => (&[Region { start: to, size: to_span }], Some((from, from_span))),
            Ends::Download { to, from } => (&[Region { start: from, size: from_span }], Some((to, to_span))),
            Ends::WithinDevice { to, from } => {
                (&[Region { start: to, size: to_span }, Region { start: from, size: from_span }], None)
            }
        };
        if let Some((start, size)) = on_host {
            landing::wait_for(host::range_of(NonNull::slice_from_raw_parts(start, size).as_ptr()))?;
        }
        // SAFETY: `write_on_device` checks the device's rows, and the caller vouches for the host's.
        self.write_on_device(ranges, None, |_| unsafe { self.device.copy_rows(rows) })
    }

    /// Sets every byte of a range. Without a `queue` it has finished on return.
    pub fn fill(&self, destination: Region, byte: u8, queue: Option<QueueId>) -> Result<()> {
        // SAFETY: as for `copy`.
        let fill = |stream: Option<&Stream>| unsafe { self.device.fill(destination, byte, stream) };
        self.write_on_device(&[destination], queue, fill)
    }

    fn write_on_device(
        &self,
        ranges: &[Region],
        queue: Option<QueueId>,
        write: impl FnOnce(Option<&Stream>) -> device::Result<()>,
    ) -> Result<()> {
        if ranges.iter().all(|range| range.size == 0) {
            return Ok(());
        }
        self.explaining(|| {
            for &range in ranges {
                check_size(range, self.allocation_around(range.start)?.region)?;
            }
            self.issue(queue, write)?;
            if queue.is_none() {
                self.device.synchronize(None)?;
            }
            Ok(())
        })
    }

    /// Gives the device some work, after whatever was held back.
    #[inline]
    fn issue(&self, queue: Option<QueueId>, work: impl FnOnce(Option<&Stream>) -> device::Result<()>) -> Result<()> {
        let mut state = self.state.lock();
        self.issue_held(&mut state)?;
        state.held.note_write();
        let stream = state.schedule.stream(queue)?;
        drop(state);
        work(stream.as_ref())?;
        if let Some(queue) = queue {
            self.state.lock().schedule.submit(queue, None);
        }
        Ok(())
    }

    /// Whether the small copies of a [`Construct`] are merged, so that constructs are worth telling us about.
    pub fn merges_copies(&self) -> bool {
        self.settings.transfer.merge && self.info().shared_with_foreign_code
    }

    /// Whether kernels can use all of a range.
    pub fn is_accessible(&self, range: Region) -> bool {
        self.info().reads_host_memory
            || self.allocation_around(range.start).is_ok_and(|found| found.region.encloses(range))
    }

    fn hold(&self, place: Place, destination: DeviceAddress, source: &[u8]) -> Result<bool> {
        let mut state = self.state.lock();
        let exposed = place.queue.map(|queue| state.schedule.queue(queue).map(|queue| queue.exposed)).transpose()?;
        if exposed == Some(true) {
            return Ok(false);
        }
        if state.held.try_hold(place, destination, source) {
            return Ok(true);
        }
        self.issue_held(&mut state)?;
        Ok(state.held.try_hold(place, destination, source))
    }

    /// Checks both ends of a copy. If it may be merged with others of its construct, returns their place.
    #[inline]
    fn check_transfer(
        &self,
        device: Region,
        host: *const [u8],
        queue: Option<QueueId>,
        construct: Option<Construct>,
    ) -> Result<Option<Place>> {
        let allocation = self.allocation_around(device.start)?;
        if host.addr() as u64 == device.start.0 {
            return Err(Error::SameAddress(device.start));
        }
        // The CPU device's addresses lie beyond all of the host's.
        let beyond_host = host.addr() as u64 >= DeviceAddress::BIAS && !host::is_mapped(host.addr());
        if host.is_null() || beyond_host {
            return Err(Error::InvalidHostAddress(host.addr()));
        }
        check_size(device, allocation.region)?;
        let construct = construct.filter(|_| construct == allocation.construct && self.merges_copies());
        Ok(construct.map(|construct| Place { block: allocation.region, construct, queue }))
    }

    /// The allocation or variable around an address, from the table or else from the device.
    #[inline]
    pub(super) fn allocation_around(&self, address: DeviceAddress) -> Result<Allocation> {
        let state = self.state.lock();
        if let Some(entry) = state.table.find(address) {
            let construct = if let Owner::Program { construct, .. } = entry.owner { construct } else { None };
            return Ok(Allocation { region: entry.region(), construct, foreign: false });
        }
        // The driver knows our segments, and would vouch for their freed blocks.
        let ours = address == DeviceAddress::NULL || state.memory.holds(address);
        drop(state);
        match if ours { Err(DeviceError::InvalidAddress) } else { self.device.foreign_allocation(address) } {
            Ok(region) => Ok(Allocation { region, construct: None, foreign: true }),
            Err(DeviceError::InvalidAddress) => Err(Error::InvalidDeviceAddress(self.describe_address(address))),
            Err(error) => Err(error.into()),
        }
    }
}

/// What an address lies in.
pub(super) struct Allocation {
    pub region: Region,
    construct: Option<Construct>,
    /// Whether somebody else allocated it.
    pub foreign: bool,
}

fn check_size(range: Region, allocation: Region) -> Result<()> {
    if allocation.encloses(range) { Ok(()) } else { Err(Error::InvalidSize(range, allocation)) }
}
