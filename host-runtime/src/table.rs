//! The address table: every live allocation and module variable of one device, found by any address inside it.
//!
//! An entry may also be *mapped*: it then mirrors a host range, is found by any part of that range, and counts its
//! references. Entries never overlap on the device, nor do mapped entries on the host.

use std::collections::BTreeMap;
use std::range::Range;

use crate::DeviceAddress;
use crate::device::Region;

/// A range of host addresses.
pub type HostRange = Range<usize>;

/// The entries of one device, each with a `T` that says who owns the memory.
#[derive(Debug)]
pub struct AddressTable<T> {
    entries: BTreeMap<DeviceAddress, Entry<T>>,
    /// The entry that mirrors each mapped host range, by the range's start.
    mapped: BTreeMap<usize, DeviceAddress>,
}

/// An allocation or a module variable.
#[derive(Debug)]
pub struct Entry<T> {
    /// Who owns the memory.
    pub owner: T,
    region: Region,
    mapping: Option<Mapping>,
}

#[derive(Clone, Copy, Debug)]
struct Mapping {
    host: usize,
    references: usize,
}

/// How a host range relates to what is mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// All of it is mapped, and starts here on the device.
    Present(DeviceAddress),
    /// It overlaps this mapped range without lying inside it.
    Partial(HostRange),
    /// None of it is mapped.
    Absent,
}

impl<T> Entry<T> {
    /// Where it lies on the device.
    pub fn region(&self) -> Region {
        self.region
    }

    /// The host range that it mirrors, if it is mapped.
    pub fn host(&self) -> Option<HostRange> {
        self.mapping.map(|Mapping { host, .. }| (host..host + self.region.size).into())
    }

    /// How many mappings refer to it.
    pub fn references(&self) -> usize {
        self.mapping.map_or(0, |mapping| mapping.references)
    }
}

impl<T> Default for AddressTable<T> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), mapped: BTreeMap::new() }
    }
}

impl<T> AddressTable<T> {
    /// Adds an entry, which must overlap no other.
    pub fn insert(&mut self, region: Region, owner: T) {
        debug_assert!(self.find(region.start).is_none());
        self.entries.insert(region.start, Entry { owner, region, mapping: None });
    }

    /// Removes the entry that starts at `start`, with its mapping.
    pub fn remove(&mut self, start: DeviceAddress) -> Option<Entry<T>> {
        let entry = self.entries.remove(&start)?;
        if let Some(mapping) = entry.mapping {
            self.mapped.remove(&mapping.host);
        }
        Some(entry)
    }

    /// The entry that holds `address`. An empty entry holds its own start.
    pub fn find(&self, address: DeviceAddress) -> Option<&Entry<T>> {
        self.at_or_before(address).filter(|entry| entry.region.start == address || entry.region.contains(address))
    }

    /// The last entry that starts no later than `address`: the one that an overrun came from.
    pub fn at_or_before(&self, address: DeviceAddress) -> Option<&Entry<T>> {
        self.entries.range(..=address).next_back().map(|(_, entry)| entry)
    }

    /// Every entry, in the order of their addresses.
    pub fn iter(&self) -> impl Iterator<Item = &Entry<T>> {
        self.entries.values()
    }

    /// Whether a host range, which must not be empty, is mapped.
    pub fn presence(&self, host: HostRange) -> Presence {
        let Some((entry, mapped)) = self.last_mapped_in(host) else { return Presence::Absent };
        if mapped.start <= host.start && host.end <= mapped.end {
            Presence::Present(entry.offset((host.start - mapped.start) as u64))
        } else {
            Presence::Partial(mapped)
        }
    }

    /// Makes the entry at `start` mirror the absent host range that begins at `host`, with one reference.
    pub fn map(&mut self, start: DeviceAddress, host: usize) {
        if let Some(entry) = self.entries.get_mut(&start) {
            entry.mapping = Some(Mapping { host, references: 1 });
            self.mapped.insert(host, start);
        }
    }

    /// Adds a reference to the mapping around `host`. Returns how many there now are.
    pub fn retain(&mut self, host: HostRange) -> Option<usize> {
        let (_, mapping) = self.mapping_around(host)?;
        mapping.references += 1;
        Some(mapping.references)
    }

    /// Drops a reference to the mapping around `host`. Returns the entry's start and how many references are left.
    /// With the last one the mapping ends; the entry stays.
    pub fn release(&mut self, host: HostRange) -> Option<(DeviceAddress, usize)> {
        let (start, mapping) = self.mapping_around(host)?;
        mapping.references -= 1;
        let Mapping { host, references } = *mapping;
        if references == 0 {
            self.mapped.remove(&host);
            self.entries.get_mut(&start)?.mapping = None;
        }
        Some((start, references))
    }

    fn last_mapped_in(&self, host: HostRange) -> Option<(DeviceAddress, HostRange)> {
        let (_, start) = self.mapped.range(..host.end).next_back()?;
        Some((*start, self.entries.get(start)?.host()?)).filter(|(_, mapped)| mapped.end > host.start)
    }

    fn mapping_around(&mut self, host: HostRange) -> Option<(DeviceAddress, &mut Mapping)> {
        let Presence::Present(_) = self.presence(host) else { return None };
        let (start, _) = self.last_mapped_in(host)?;
        Some((start, self.entries.get_mut(&start)?.mapping.as_mut()?))
    }
}
