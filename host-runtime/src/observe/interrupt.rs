//! Gives the timeline a moment to catch up when a signal is about to end the process.
//!
//! Only signals that the program has left at their default are watched, and they still end it in the same way.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{ptr, thread};

use super::Recorder;

/// The interrupted thread may hold a lock that the recorder needs. The file is then left as it was last written.
const PATIENCE_MILLISECONDS: u32 = 2000;

static REQUESTED: AtomicBool = AtomicBool::new(false);
static FINISHED: AtomicBool = AtomicBool::new(false);

pub fn watch() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGABRT] {
        // SAFETY: zero is a valid `sigaction`, and the handler calls only what a handler may.
        unsafe {
            let mut action = MaybeUninit::<libc::sigaction>::zeroed().assume_init();
            if libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL {
                action.sa_sigaction = handle as extern "C" fn(c_int) as usize;
                libc::sigaction(signal, &action, ptr::null_mut());
            }
        }
    }
}

/// Whether a handler is waiting for the views to close.
pub fn is_requested() -> bool {
    REQUESTED.load(Ordering::Acquire)
}

/// Lets the signal take its course.
pub fn proceed() {
    FINISHED.store(true, Ordering::Release);
}

extern "C" fn handle(signal: c_int) {
    let mut current = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: it only fills in `current`, for which zero is valid too.
    let handler = unsafe { (libc::sigaction(signal, ptr::null(), current.as_mut_ptr()), current.assume_init()) }.1;
    // A handler that the program installed later may call the one that it replaced, where it would skip the default.
    if handler.sa_sigaction != handle as extern "C" fn(c_int) as usize {
        return;
    }
    if Recorder::current().is_some() {
        REQUESTED.store(true, Ordering::Release);
        for _ in (0..PATIENCE_MILLISECONDS).take_while(|_| !FINISHED.load(Ordering::Acquire)) {
            thread::sleep(Duration::from_millis(1));
        }
    }
    // SAFETY: both may be called from a handler. The signal is delivered when this one returns.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
