//! Memory for stacks and for blocks' shared memory.

use std::io;
use std::ptr::{self, NonNull};

const PAGE: usize = 4096;

/// Zeroed pages between two inaccessible stretches. They take up memory only once they are touched.
#[derive(Debug)]
pub struct Pages {
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: this only owns the pages; it never reads or writes them.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    /// The size of the inaccessible stretch on either side.
    pub const GUARD: usize = 16 * PAGE;

    /// At least `size` bytes.
    pub fn new(size: usize) -> io::Result<Self> {
        let size = size.next_multiple_of(PAGE);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: a mapping at an address of the system's choice replaces nothing.
        let base = unsafe { libc::mmap(ptr::null_mut(), size + 2 * Self::GUARD, libc::PROT_NONE, flags, -1, 0) };
        let base = NonNull::new(base).filter(|_| base != libc::MAP_FAILED).ok_or_else(io::Error::last_os_error)?;
        // SAFETY: the range lies within the new mapping, which nothing else refers to.
        unsafe {
            let pages = Self { start: base.cast().add(Self::GUARD), size };
            match libc::mprotect(pages.start().cast(), size, libc::PROT_READ | libc::PROT_WRITE) {
                0 => Ok(pages),
                _ => Err(io::Error::last_os_error()),
            }
        }
    }

    /// The first byte, on a page boundary.
    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// The number of bytes.
    pub fn size(&self) -> usize {
        self.size
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made.
        unsafe { libc::munmap(self.start().sub(Self::GUARD).cast(), self.size + 2 * Self::GUARD) };
    }
}
