//! What every entry point does at the C boundary: it lets no panic cross, and reports a failure once.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::libgomp;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an entry point failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Runtime(#[from] oxacc_runtime::Error),
    #[error("oxacc: {0}")]
    Plugin(String),
}

impl From<oxacc_runtime::device::DeviceError> for Error {
    fn from(error: oxacc_runtime::device::DeviceError) -> Self {
        Self::Runtime(error.into())
    }
}

impl Error {
    #[cold]
    pub fn new(message: impl ToString) -> Self {
        Self::Plugin(message.to_string())
    }

    fn is_fault(&self) -> bool {
        matches!(self, Self::Runtime(oxacc_runtime::Error::KernelFailed { .. }))
    }
}

/// A kernel's fault is sticky, and would otherwise be printed again by each step of the shutdown that follows it.
static FAULT_REPORTED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Whether this thread is in an entry point.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Does an entry point's work, turning a panic into an error.
#[inline]
pub fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = INSIDE.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    INSIDE.set(outer);
    // The panic has printed its own message and place.
    let result = result.unwrap_or_else(|_| Err(Error::new("internal error; please report it")));
    result.inspect_err(|error| _ = FAULT_REPORTED.fetch_or(error.is_fault(), Ordering::Relaxed))
}

/// For an entry point that can tell libgomp of a failure, which is printed here.
#[inline]
pub fn fallible<T>(work: impl FnOnce() -> Result<T>) -> Option<T> {
    catch(work).map_err(libgomp::error).ok()
}

/// Likewise, for one that returns only whether it succeeded.
#[inline]
pub fn succeeds(work: impl FnOnce() -> Result<()>) -> bool {
    fallible(work).is_some()
}

/// For an entry point that cannot, and that libgomp calls with no device locked. A failure ends the program.
#[inline]
pub fn fatal<T>(work: impl FnOnce() -> Result<T>) -> T {
    catch(work).unwrap_or_else(|error| libgomp::fatal(error))
}

/// For an entry point that releases something, which libgomp also calls from `exit`.
pub fn releases(work: impl FnOnce() -> Result<()>) -> bool {
    // A signal handler that calls `exit` may have interrupted the very work that we would wait for, and the threads
    // that do the work do not exist after `fork`.
    if INSIDE.get() || crate::state::is_forked() {
        return true;
    }
    let reported = FAULT_REPORTED.load(Ordering::Relaxed);
    succeeds(|| work().or_else(|error| if reported { Ok(()) } else { Err(error) }))
}

/// For work that can neither tell libgomp of a failure nor call `exit`, whose handlers would wait for it.
pub fn or_abandon(work: impl FnOnce() -> Result<()>) {
    catch(work).unwrap_or_else(|error| abandon(error));
}

/// Prints an error and ends the process without running its exit handlers.
pub fn abandon(error: Error) -> ! {
    libgomp::error(error);
    // SAFETY: neither call has preconditions. The flush saves what the program has written so far.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(libc::EXIT_FAILURE)
    }
}
