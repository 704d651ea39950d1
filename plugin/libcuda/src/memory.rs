//! The memory that the driver knows, in all contexts, as addressing is unified.
//!
//! Pinned memory is listed under the address at which kernels see it.

use std::collections::BTreeMap;
use std::sync::Arc;

use oxacc_runtime::DeviceAddress;
use oxacc_runtime::device::Region;
use parking_lot::RwLock;

use crate::api::Module;
use crate::context::Context;
use crate::handles::Handle;

#[derive(Clone)]
pub struct Allocation {
    pub region: Region,
    pub kind: Kind,
    pub context: Arc<Context>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Device,
    Pinned,
    Variable(Handle<Module>),
}

static ALLOCATIONS: RwLock<BTreeMap<DeviceAddress, Allocation>> = RwLock::new(BTreeMap::new());

pub fn register(allocation: Allocation) {
    ALLOCATIONS.write().insert(allocation.region.start, allocation);
}

/// The allocation that contains `address`.
pub fn find(address: DeviceAddress) -> Option<Allocation> {
    let allocations = ALLOCATIONS.read();
    allocations
        .range(..=address)
        .next_back()
        .map(|(_, found)| found)
        .filter(|found| found.region.contains(address))
        .cloned()
}

/// The pinned allocation that contains the host's `pointer`.
pub fn find_pinned(pointer: *const u8) -> Option<Allocation> {
    find(DeviceAddress::from_real(pointer)).filter(|found| found.kind == Kind::Pinned)
}

/// Removes the allocation of this kind that starts at `start`.
pub fn take(start: DeviceAddress, kind: Kind) -> Option<Allocation> {
    ALLOCATIONS.write().extract_if(start..=start, |_, found| found.kind == kind).next().map(|(_, found)| found)
}

pub fn forget_where(doomed: impl Fn(&Allocation) -> bool) {
    ALLOCATIONS.write().retain(|_, allocation| !doomed(allocation));
}
