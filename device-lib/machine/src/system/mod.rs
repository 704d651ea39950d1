//! What device code calls and the driver provides.
//!
//! Each call is for one thread. Those that follow pointers may fault, so they belong inside [`crate::guard::guarded`].

pub mod heap;
mod printf;

use std::sync::atomic::{AtomicBool, Ordering};

use std::time::{Duration, SystemTime};

pub use printf::format;

use crate::{DeviceAddress, Dim3, FaultKind, guard};

/// The rate at which [`clock`] advances: it counts nanoseconds.
pub const CLOCK_KHZ: u32 = 1_000_000;

/// Finds the real memory behind a thread's generic address, for one aligned item of up to eight bytes. Only the engine
/// knows where local memory lies.
pub type Locate<'a> = &'a dyn Fn(DeviceAddress) -> *const u8;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    static stderr: *mut libc::FILE;
}

/// `%clock64`.
pub extern "C" fn clock() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes to `now`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// `%globaltimer`: nanoseconds since 1970.
pub extern "C" fn global_timer() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_nanos() as u64)
}

/// `nanosleep`, which may last from nothing to twice what is asked, and at most a millisecond.
pub extern "C" fn sleep(nanoseconds: u32) {
    /// The system oversleeps by about this much.
    const TIMER_SLACK: u32 = 60_000;
    match nanoseconds.min(1_000_000).checked_sub(TIMER_SLACK) {
        Some(rest) => std::thread::sleep(Duration::from_nanos(rest.into())),
        None => std::thread::yield_now(),
    }
}

/// Prints through the host's C `stdout`, in one piece. As in CUDA, it returns the number of arguments that it read, or
/// -1 for a null format.
///
/// # Safety
///
/// As for [`format()`].
pub unsafe fn vprintf(template: DeviceAddress, arguments: DeviceAddress, locate: Locate<'_>) -> i32 {
    if template == DeviceAddress::NULL {
        return -1;
    }
    // SAFETY: the caller vouches for the pointers. No lock is taken until all has been read.
    unsafe {
        let (text, count) = format(template, arguments, locate);
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        HAS_PRINTED.store(true, Ordering::Relaxed);
        count
    }
}

static HAS_PRINTED: AtomicBool = AtomicBool::new(false);

/// Writes out what kernels have printed, as the driver does when one ends. It must precede the kernel's fault, and
/// whatever a Fortran host prints next.
pub fn flush_printed() {
    if HAS_PRINTED.load(Ordering::Relaxed) && HAS_PRINTED.swap(false, Ordering::Relaxed) {
        // SAFETY: `stdout` is the C library's own stream.
        unsafe { libc::fflush(stdout) };
    }
}

/// Memory from the [`heap`], or null.
pub extern "C" fn malloc(size: u64) -> DeviceAddress {
    heap::allocate(size).unwrap_or(DeviceAddress::NULL)
}

/// Gives memory back to the [`heap`], and abandons the kernel if it did not come from there.
///
/// # Safety
///
/// As for [`guard::abandon`] and [`heap::release`].
pub unsafe extern "C" fn free(address: DeviceAddress) {
    // SAFETY: the caller vouches for both.
    unsafe {
        if address != DeviceAddress::NULL && !heap::release(address) {
            guard::abandon(FaultKind::BadFree(address));
        }
    }
}

/// Prints a failed assertion as CUDA does, from the first four arguments of `__assertfail`. The engine then traps.
///
/// # Safety
///
/// The three strings must be readable, or the call guarded.
pub unsafe fn assert_fail(arguments: [u64; 4], block: Dim3, thread: Dim3, locate: Locate<'_>) {
    let [message, file, line, function] = arguments;
    // SAFETY: the caller vouches for the strings.
    let string = |address| unsafe { printf::string(DeviceAddress(address), usize::MAX, locate) };
    let [message, file, function] = [message, file, function].map(string);
    let [block, thread] = [block, thread].map(|Dim3 { x, y, z }| format!("[{x},{y},{z}]"));
    let (line, place) = (format!(":{line}: "), format!(": block: {block}, thread: {thread} Assertion `"));
    let text = [&file, line.as_bytes(), &function, place.as_bytes(), &message, b"` failed.\n"].concat();
    // SAFETY: the length is the buffer's.
    unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), stderr) };
}
