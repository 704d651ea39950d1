//! Nested, reference-counted mappings of host ranges, for callers that have no present table of their own.

use super::Context;
use crate::table::{HostRange, Presence};
use crate::{DeviceAddress, Error, Result};

impl Context {
    /// Where a mapped host range starts on the device, or `None` if none of it is mapped.
    fn mapped(&self, host: HostRange) -> Result<Option<DeviceAddress>> {
        match self.state.lock().table.presence(host) {
            Presence::Present(address) => Ok(Some(address)),
            Presence::Absent => Ok(None),
            Presence::Partial(_) => Err(Error::PartlyMapped { host: host.start, size: host.end - host.start }),
        }
    }

    /// Where a host range that has to be mapped starts on the device.
    fn present(&self, host: HostRange) -> Result<DeviceAddress> {
        self.mapped(host)?.ok_or(Error::NotMapped { host: host.start, size: host.end - host.start })
    }

    /// Calls `work` with the mirror of a mapped host range, which stays mapped meanwhile.
    pub(crate) fn with_mirror<T>(&self, host: HostRange, work: impl FnOnce(DeviceAddress) -> Result<T>) -> Result<T> {
        let _mapping = self.mapping.lock();
        work(self.present(host)?)
    }

    /// Adds a reference to a host range. The first allocates its mirror, and calls `first` with it.
    pub(crate) fn map(
        &self,
        host: HostRange,
        first: impl FnOnce(DeviceAddress) -> Result<()>,
    ) -> Result<DeviceAddress> {
        let _mapping = self.mapping.lock();
        if let Some(address) = self.mapped(host)? {
            let references = self.state.lock().table.retain(host);
            tracing::debug!(device = self.ordinal, %address, references, "map");
            return Ok(address);
        }
        let address = self.allocate(host.end - host.start, None)?;
        if let Err(error) = first(address) {
            return self.free(address, None, None).and(Err(error));
        }
        self.state.lock().table.map(address, host.start);
        Ok(address)
    }

    /// Drops a reference to a host range. The last calls `last` with the range's mirror, and then frees it.
    pub(crate) fn unmap(&self, host: HostRange, last: impl FnOnce(DeviceAddress) -> Result<()>) -> Result<()> {
        let _mapping = self.mapping.lock();
        let address = self.present(host)?;
        if self.state.lock().table.find(address).is_some_and(|entry| entry.references() == 1) {
            last(address)?;
        }
        let released = self.state.lock().table.release(host);
        tracing::debug!(device = self.ordinal, %address, references = released.map(|(_, left)| left), "unmap");
        match released {
            Some((start, 0)) => self.free(start, None, None),
            _ => Ok(()),
        }
    }
}
