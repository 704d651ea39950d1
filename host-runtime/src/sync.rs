//! Threads of our own inside somebody else's program: how they start, and how they wait.
//!
//! A wait spins for a moment, since waking a thread takes far longer than a small kernel, and then sleeps. It stops
//! spinning as soon as it finds that other threads want its core.

use std::arch::asm;
use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Once, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{hint, io};

use rustix::thread::{CpuSet, futex};

use crate::device::{DeviceError, Result};

/// Long enough to bridge the host code between the kernels of a time step.
const SPIN: Duration = Duration::from_micros(400);
/// How often a spinning thread offers its core to others.
const YIELD_EVERY: Duration = Duration::from_micros(10);
/// A yield that takes this long has let another thread run.
const DISPLACED: Duration = Duration::from_micros(20);
/// As much as a program's own thread has, since its callbacks run on ours. Kernels have stacks of their own.
const STACK_BYTES: usize = 8 << 20;

static CORES: OnceLock<CpuSet> = OnceLock::new();

/// Names the cores that oxacc's threads run on. Otherwise they have those of the thread that starts them.
pub fn use_cores(cores: &[usize]) {
    let mut set = CpuSet::new();
    cores.iter().filter(|&&core| core < CpuSet::MAX_CPU).for_each(|&core| set.set(core));
    CORES.set(set).ok();
}

/// Calls `ask` on a thread that has the cores of ours.
pub(crate) fn on_our_cores<T: Send + 'static>(ask: fn() -> T) -> T {
    let thread = CORES.get().and_then(|_| spawn("oxacc-cores".to_owned(), ask).ok());
    thread.and_then(|thread| thread.join().ok()).unwrap_or_else(ask)
}

/// Starts a thread that takes none of the program's signals, whose handlers expect the program's own threads.
pub fn spawn<T: Send + 'static>(name: String, body: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<T>> {
    let run = || {
        if let Some(cores) = CORES.get() {
            rustix::thread::sched_setaffinity(None, cores).ok();
        }
        let _floats = StandardFloats::enter();
        body()
    };
    oxacc_machine::without_signals(|| thread::Builder::new().name(name).stack_size(STACK_BYTES).spawn(run))
}

/// IEEE arithmetic on this thread until it is dropped. `-ffast-math` and `-ffpe-trap` change the host's rules but not
/// a device's, and the exceptions that a kernel raises must not show in the program's flags.
pub(crate) struct StandardFloats(u32);

impl StandardFloats {
    /// Round to nearest, no flushing, no traps.
    const CONTROL: u32 = 0x1f80;
    const FLAGS: u32 = 0x3f;

    pub fn enter() -> Self {
        let before = Self::read();
        Self::write(Self::CONTROL | before & Self::FLAGS);
        Self(before)
    }

    fn read() -> u32 {
        let mut value = 0;
        // SAFETY: it only stores the control register in `value`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut value, options(nostack, preserves_flags)) };
        value
    }

    fn write(value: u32) {
        if Self::read() != value {
            // SAFETY: the value is the one that Rust assumes, or the one that the program had set.
            unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const value, options(nostack, readonly)) };
        }
    }
}

impl Drop for StandardFloats {
    fn drop(&mut self) {
        Self::write(self.0);
    }
}

/// The process in which something was made. The child of a `fork` has the thing, but none of its threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Process(u32);

static FORKS: AtomicU32 = AtomicU32::new(0);

impl Default for Process {
    /// This one.
    fn default() -> Self {
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Relaxed);
        }
        static WATCHING: Once = Once::new();
        // SAFETY: the handler only touches an atomic.
        WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(count_fork)) });
        Self(FORKS.load(Relaxed))
    }
}

impl Process {
    /// Fails in the child of a `fork`, where waiting for the parent's threads would never end.
    pub fn expect_current(self) -> Result<()> {
        if self.0 == FORKS.load(Relaxed) {
            return Ok(());
        }
        let advice = "the device's queues belong to the parent process; call fork before the first use of the device";
        Err(DeviceError::Unavailable(advice.to_owned()))
    }
}

/// A counter that threads can wait on. Raising it makes no system call unless one of them sleeps.
#[derive(Debug, Default)]
pub(crate) struct Signal {
    count: AtomicU32,
    sleepers: AtomicU32,
}

/// How a wait passed its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Waited {
    Spinning,
    Asleep,
}

impl Signal {
    /// As many sleepers as there are.
    pub const ALL: u32 = i32::MAX as u32;

    pub fn count(&self) -> u32 {
        self.count.load(SeqCst)
    }

    /// Releases the threads that spin, and up to `sleepers` of those that sleep.
    pub fn raise(&self, sleepers: u32) {
        self.count.fetch_add(1, SeqCst);
        self.wake(sleepers);
    }

    /// Passes an earlier [`raise`](Self::raise) on to more sleepers.
    pub fn wake(&self, sleepers: u32) {
        if self.sleepers.load(SeqCst) != 0 {
            futex::wake(&self.count, futex::Flags::PRIVATE, sleepers).ok();
        }
    }

    /// Returns once the count is no longer `seen`.
    pub fn wait_past(&self, seen: u32) -> Waited {
        self.wait_until(|| self.count() != seen)
    }

    /// Returns once `ready` holds. Whoever makes it hold must raise the signal afterwards.
    pub fn wait_until(&self, ready: impl Fn() -> bool) -> Waited {
        if ready() || spin_until(&ready) {
            return Waited::Spinning;
        }
        self.sleepers.fetch_add(1, SeqCst);
        while let seen = self.count()
            && !ready()
        {
            // It returns at once if the count has moved, and may return early.
            futex::wait(&self.count, futex::Flags::PRIVATE, seen, None).ok();
        }
        self.sleepers.fetch_sub(1, SeqCst);
        Waited::Asleep
    }
}

/// Spins for a while, or not at all on a crowded machine. Returns whether `ready` came to hold.
fn spin_until(ready: impl Fn() -> bool) -> bool {
    thread_local! {
        /// How many of the next waits go straight to sleep, and how many will after the next displacement.
        static ABSTINENCE: Cell<(u32, u32)> = const { Cell::new((0, 0)) };
    }
    let (skips, penalty) = ABSTINENCE.get();
    if skips > 0 {
        ABSTINENCE.set((skips - 1, penalty));
        return false;
    }
    let start = Instant::now();
    let mut last_yield = start;
    loop {
        for _ in 0..32 {
            if ready() {
                ABSTINENCE.set((0, penalty.saturating_sub(1)));
                return true;
            }
            hint::spin_loop();
        }
        let now = Instant::now();
        if now - start > SPIN {
            return false;
        }
        if now - last_yield > YIELD_EVERY {
            thread::yield_now();
            last_yield = Instant::now();
            if last_yield - now > DISPLACED {
                ABSTINENCE.set((penalty, (2 * penalty + 1).min(255)));
                return false;
            }
        }
    }
}
