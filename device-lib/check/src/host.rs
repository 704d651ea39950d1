//! Looking at the program's memory, on the device and on the host, where it may have been freed.

use oxacc_machine::DeviceAddress;
use oxacc_machine::guard::guarded;

use crate::memory::{Allocation, Span};

pub const WORD: u64 = size_of::<u64>() as u64;
/// The most that is compared at once.
const PIECE: usize = 4096;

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

/// The addresses in a span of a live allocation whose bytes the host has changed since they were copied.
pub fn changes(allocation: &Allocation, span: Span, displacement: u64) -> impl Iterator<Item = u64> {
    let pieces = span.clone().step_by(PIECE).map(move |start| start..span.end.min(start + PIECE as u64));
    pieces.filter(|piece| allocation.mirrored.any(allocation.offsets(piece.clone()))).flat_map(move |piece| {
        let (mut host, size) = ([0u8; PIECE], (piece.end - piece.start) as usize);
        let source = std::ptr::with_exposed_provenance::<u8>(piece.start.wrapping_add(displacement) as usize);
        // SAFETY: the buffer has room, a fault is contained, and the device's side is live and not changing.
        let (copied, device) = unsafe {
            let copied = guarded(|| source.copy_to_nonoverlapping(host.as_mut_ptr(), size));
            (copied, std::slice::from_raw_parts(DeviceAddress(piece.start).to_real(), size))
        };
        if copied.is_err() || *device == host[..size] {
            return Vec::new();
        }
        let differing = piece.zip(device.iter().zip(host)).filter(|&(_, (&device, host))| device != host);
        // libgomp points the device's copy of a pointer to device memory.
        let is_pointer = |address: u64| is_device_address(peek(address - address % WORD, WORD));
        let was_equal = |address: u64| allocation.mirrored.any(allocation.offsets(address..address + 1));
        differing.map(|(address, _)| address).filter(|&address| was_equal(address) && !is_pointer(address)).collect()
    })
}
