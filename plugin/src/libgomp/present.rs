//! Reads libgomp's present table for the checker, through the OpenACC API.
//!
//! `acc_hostptr` would be the direct way, but it gives wrong answers in a block that holds several variables.

use std::ffi::c_int;
use std::ops::Range;

use oxacc_runtime::check::Mirror;

use super::Libgomp;
use super::library::Library;

/// They only compute with the host addresses that they are given, and never follow them.
pub struct Functions {
    device_address: extern "C" fn(usize) -> u64,
    is_present: extern "C" fn(usize, usize) -> c_int,
}

impl Functions {
    pub fn find(library: Library) -> Option<Self> {
        // SAFETY: these are the functions' types, with integers for pointers.
        unsafe {
            Some(Self {
                device_address: library.function(c"acc_deviceptr")?,
                is_present: library.function(c"acc_is_present")?,
            })
        }
    }
}

/// An [`oxacc_runtime::check::PresentTable`].
pub fn variable_around(Mirror { device, host }: Mirror) -> Option<Range<usize>> {
    let Functions { device_address, is_present } = Libgomp::get()?.present.as_ref()?;
    (device_address(host) == device.0 && is_present(host, 1) != 0).then(|| {
        // A range is present only if it lies within one variable.
        let before = greatest(|bytes| bytes < host && is_present(host - bytes, bytes + 1) != 0);
        host - before..host + 1 + greatest(|bytes| is_present(host, bytes + 1) != 0)
    })
}

/// The greatest number for which `holds` is true, as it is for all below it.
fn greatest(holds: impl Fn(usize) -> bool) -> usize {
    let bits = (0..usize::BITS - 1).take_while(|bit| holds(1 << bit)).count();
    (0..bits).rev().fold(0, |found, bit| if holds(found | 1 << bit) { found | 1 << bit } else { found })
}
