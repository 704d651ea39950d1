//! Looking at the program's memory, on the device and on the host, where it may have been freed.

use oxacc_machine::DeviceAddress;
use oxacc_machine::guard::guarded;

use crate::memory::{Allocation, Span};

pub const WORD: u64 = size_of::<u64>() as u64;
/// The unit in which an allocation is compared and shadowed.
pub const PAGE: usize = 4096;

/// Whether a word could be an address of the CPU device.
#[inline]
pub fn is_device_address(word: u64) -> bool {
    word / DeviceAddress::BIAS == 1
}

/// The value at an aligned address within memory that kernels may use.
#[inline]
pub fn peek(address: u64, size: u64) -> u64 {
    let within = address % WORD;
    // SAFETY: the aligned word around the address is in the same page.
    let word = unsafe { DeviceAddress(address - within).to_real().cast::<u64>().read_volatile() };
    word >> (8 * within) & u64::MAX >> (64 - 8 * size)
}

/// The host's copy of a span of at most a page, unless it cannot be read.
fn read_host(span: &Span, displacement: u64) -> Option<Vec<u8>> {
    let (source, size) = (span.start.wrapping_add(displacement) as usize, (span.end - span.start) as usize);
    let mut bytes = Vec::with_capacity(size);
    // SAFETY: the buffer has room, and is whole unless the copy faults, which is contained.
    unsafe {
        guarded(|| std::ptr::with_exposed_provenance::<u8>(source).copy_to(bytes.as_mut_ptr(), size)).ok()?;
        bytes.set_len(size);
    }
    Some(bytes)
}

/// The addresses in a span at which two copies of it differ.
fn differences<'a>(span: &Span, a: &'a [u8], b: &'a [u8]) -> impl Iterator<Item = u64> + use<'a> {
    let span = if a == b { 0..0 } else { span.clone() };
    span.zip(a.iter().zip(b)).filter(|(_, (a, b))| a != b).map(|(address, _)| address)
}

impl Allocation {
    pub fn is_mirrored(&self, address: u64) -> bool {
        self.mirrored.any(self.offsets(address..address + 1))
    }

    /// The addresses in a piece that the host has changed since a copy made both sides equal.
    fn changes_since_copy(&self, piece: &Span, host: &[u8]) -> Vec<u64> {
        if !self.mirrored.any(self.offsets(piece.clone())) {
            return Vec::new();
        }
        // SAFETY: the piece has shadow state, so it is live device memory, and nothing else is running.
        let device = unsafe { std::slice::from_raw_parts(DeviceAddress(piece.start).to_real(), host.len()) };
        // libgomp points the device's copy of a pointer to device memory.
        let is_pointer = |address: u64| is_device_address(peek(address - address % WORD, WORD));
        differences(piece, device, host).filter(|&address| self.is_mirrored(address) && !is_pointer(address)).collect()
    }

    /// The first address in a span that the host has changed since a copy made both sides equal.
    pub fn first_host_change(&self, span: Span, displacement: u64) -> Option<u64> {
        let pieces = span.clone().step_by(PAGE).map(|start| start..span.end.min(start + PAGE as u64));
        let mut pieces = pieces.filter(|piece| self.mirrored.any(self.offsets(piece.clone())));
        pieces.find_map(|piece| self.changes_since_copy(&piece, &read_host(&piece, displacement)?).first().copied())
    }

    /// The addresses in a variable's part of a page that the host has changed: since the last copy or, where a kernel
    /// has written since then, since the last call.
    pub fn host_changes(&mut self, piece: Span, displacement: u64) -> Vec<u64> {
        let Some(host) = read_host(&piece, displacement) else { return Vec::new() };
        let mut changes = self.changes_since_copy(&piece, &host);
        if let Some(seen) = self.host_snapshots.get(&piece.start) {
            let is_result =
                |&address: &u64| !self.is_mirrored(address) && self.defined.any(self.offsets(address..address + 1));
            changes.extend(differences(&piece, seen, &host).filter(is_result));
        }
        self.host_snapshots.insert(piece.start, host);
        changes
    }
}
