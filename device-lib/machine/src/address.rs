//! Addresses in a device's memory.

use std::fmt;

/// An address on a device.
///
/// On the CPU it is the real address plus [`Self::BIAS`], and engines subtract that. So the host faults on a device
/// address, which is not canonical, and a kernel faults on a host address, which wraps into the system's half.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct DeviceAddress(pub u64);

impl DeviceAddress {
    /// What the CPU device adds to a real address.
    pub const BIAS: u64 = 1 << 47;

    /// Where local memory starts among generic addresses. As on a card, such an address leads each thread to its own
    /// memory: GCC computes the address of a private array in one lane and broadcasts it to the rest.
    pub const LOCAL_WINDOW: Self = Self(1 << 56);

    /// The null pointer.
    pub const NULL: Self = Self(0);

    /// The CPU device's address for real memory.
    pub fn from_real<T>(pointer: *const T) -> Self {
        Self((pointer.expose_provenance() as u64).wrapping_add(Self::BIAS))
    }

    /// The real memory behind an address of the CPU device.
    #[inline]
    pub fn to_real(self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.0.wrapping_sub(Self::BIAS) as usize)
    }

    /// The address so many bytes further on.
    #[must_use]
    #[inline]
    pub fn offset(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl fmt::Display for DeviceAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Debug for DeviceAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
