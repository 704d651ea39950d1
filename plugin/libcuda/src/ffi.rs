//! The pointers that C passes, as types that check for null. C's side of the bargain is that they are otherwise valid.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use crate::status::{Result, Status};

/// Where a call stores a result.
#[repr(transparent)]
pub struct Out<'a, T>(Option<&'a mut MaybeUninit<T>>);

impl<T> Out<'_, T> {
    /// Stores what `make` gives. A null pointer is refused first, so that nothing is made in vain.
    pub fn set_with(self, make: impl FnOnce() -> Result<T>) -> Result {
        self.0.ok_or(Status::INVALID_VALUE)?.write(make()?);
        Ok(())
    }

    pub fn set(self, value: T) -> Result {
        self.set_with(|| Ok(value))
    }

    /// For a result that the caller need not ask for.
    pub fn offer(self, value: T) {
        self.set(value).ok();
    }
}

/// A C string.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn get(&self) -> Result<&CStr> {
        Status::INVALID_VALUE.unless(!self.0.is_null())?;
        // SAFETY: a `Text` comes only from C, which passes a string that ends in NUL.
        Ok(unsafe { CStr::from_ptr(self.0) })
    }
}

/// Copies as much of `text` as fits, and a NUL. Returns how many bytes of it that was.
///
/// # Safety
/// `buffer` is null, or has room for `capacity` bytes.
pub unsafe fn write_text(text: &str, buffer: *mut u8, capacity: usize) -> usize {
    let Some(room) = capacity.checked_sub(1).filter(|_| !buffer.is_null()) else { return 0 };
    let length = text.len().min(room);
    // SAFETY: the text and its NUL fit in the capacity.
    unsafe {
        buffer.copy_from_nonoverlapping(text.as_ptr(), length);
        buffer.add(length).write(0);
    }
    length
}
