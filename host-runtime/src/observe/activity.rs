//! The one stream of events that every view reads.

use std::cell::Cell;
use std::fmt;
use std::range::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Instant;

use super::names::{KernelName, Variable};
use crate::LaunchShape;
use crate::device::Region;

/// Nanoseconds since the views started.
pub type Nanos = u64;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn nanos(instant: Instant) -> Nanos {
    instant.saturating_duration_since(*EPOCH).as_nanos() as Nanos
}

pub fn now() -> Nanos {
    nanos(Instant::now())
}

/// The kernel's id for the calling thread, as `top` and `gdb` show it.
pub fn thread_id() -> u32 {
    thread_local!(static ID: Cell<u32> = const { Cell::new(0) });
    if ID.get() == 0 {
        // SAFETY: it takes no arguments and cannot fail.
        ID.set(unsafe { libc::gettid() }.cast_unsigned());
    }
    ID.get()
}

/// Something that happened.
pub enum Activity<'a> {
    /// An operation is over, or will never be seen to end.
    Done(&'a Operation),
    /// The work that the [`Action::Order`] operation `waiter` waits for ended on `queue` at `time`.
    Awaited { waiter: u64, queue: &'a Queue, time: Nanos },
    /// The program allocated or freed memory, and now holds `live` bytes on that device.
    Memory { device: usize, change: Change, region: Region, live: usize, time: Nanos },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Allocated,
    Freed,
}

/// One call that gave a device work, or waited for it.
pub struct Operation {
    pub id: u64,
    pub thread: u32,
    pub queue: Arc<Queue>,
    pub action: Action,
    /// When the host thread was in the call.
    pub on_host: Range<Nanos>,
    /// When the device ran it. A host's wait has none, nor has work that failed or had not finished at exit.
    pub on_device: Option<Range<Nanos>>,
}

pub enum Action {
    Launch(Arc<KernelName>, LaunchShape),
    Copy(Transfer),
    /// The host waits for the queue.
    Wait,
    /// The queue waits for another.
    Order(Arc<Queue>),
    /// The host loads a module, or compiles a kernel of it.
    Load(Arc<str>),
}

pub struct Transfer {
    pub direction: Direction,
    /// The range on the device.
    pub region: Region,
    /// The other end, if that is on the host.
    pub host: Option<usize>,
    pub variable: Option<Variable>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    Upload,
    Download,
    WithinDevice,
    Fill,
}

impl Direction {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Upload => "upload",
            Self::Download => "download",
            Self::WithinDevice => "copy",
            Self::Fill => "fill",
        }
    }
}

impl Action {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Launch(..) => "launch",
            Self::Copy(transfer) => transfer.direction.verb(),
            Self::Wait | Self::Order(_) => "wait",
            Self::Load(_) => "load",
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.verb())?;
        match self {
            Self::Launch(kernel, shape) => write!(f, " {kernel} {}", kernel.shape(*shape)),
            Self::Copy(Transfer { region, variable, .. }) => {
                write!(f, " {} bytes", region.size)?;
                variable.iter().try_for_each(|variable| write!(f, " of {variable}"))
            }
            Self::Wait => f.write_str(" on the host"),
            Self::Order(first) => write!(f, " for {first}"),
            Self::Load(name) => write!(f, " {name}"),
        }
    }
}

/// A stream, or a device's synchronous work, as the views name it.
#[derive(Debug)]
pub struct Queue {
    /// Distinct among all the queues that the process ever has.
    pub id: u32,
    pub device: usize,
    pub is_synchronous: bool,
    /// The program's own `async` number.
    pub number: OnceLock<i32>,
}

impl Queue {
    pub fn new(device: usize, is_synchronous: bool) -> Arc<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        Arc::new(Self { id: MADE.fetch_add(1, Ordering::Relaxed), device, is_synchronous, number: OnceLock::new() })
    }
}

impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number.get() {
            _ if self.is_synchronous => f.write_str("sync"),
            Some(number @ 0..) => write!(f, "async {number}"),
            Some(_) => f.write_str("async"),
            None => write!(f, "queue {}", self.id),
        }
    }
}
