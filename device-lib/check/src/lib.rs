//! The checker: finds mapping, queue and race bugs by following everything that a program does on one device.
//!
//! The device runs all work at once, in the order in which it is given, and tells the [`Checker`] of each piece. What
//! is ordered with what is then judged by happens-before, never by timing.
//!
//! | Module | Job |
//! |---|---|
//! | `memory` | Allocations, the variables in them, and the state of each byte between kernels |
//! | `host` | Comparing with the host's memory |
//! | `queues` | Vector clocks, and what unfinished work has touched |
//! | `kernel` | Following one launch, access by access |
//! | `report` | Findings: folding, suppressing, text and SARIF |

mod bits;
mod host;
mod kernel;
mod memory;
mod queues;
mod report;

use std::ops::Range;
use std::sync::Arc;

use oxacc_interp::InterpretedKernel;
use oxacc_machine::{DeviceAddress, Fault, Launch};
pub use queues::{Clock, QueueId, Queues};
pub use report::{Reporter, Rule, Suppression};
use rustc_hash::FxHashSet;

use crate::kernel::Watcher;
use crate::memory::{Allocation, Memory, Origin, Span};
use crate::queues::{Footprint, Work};
use crate::report::Report;

/// How a program's author would name things.
#[derive(Clone, Copy)]
pub struct Names {
    /// A kernel or a module's variable, from its symbol.
    pub symbol: fn(&str) -> String,
    /// Host memory, from its address and size.
    pub host: fn(usize, usize) -> Option<String>,
}

/// A guess that a device address mirrors a host address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Mirror {
    pub device: DeviceAddress,
    pub host: usize,
}

/// The shadow state of one device. Where a method takes a queue, `None` stands for synchronous work.
pub struct Checker {
    memory: Memory,
    queues: Queues,
    reporter: Arc<Reporter>,
    /// The kernels whose code has been looked at, by their module's memory and their symbol.
    inspected: FxHashSet<(DeviceAddress, String)>,
}

impl Checker {
    /// For a device on which nothing has happened yet.
    pub fn new(reporter: Arc<Reporter>, names: Names) -> Self {
        Self { memory: Memory::new(names), queues: Queues::default(), reporter, inspected: FxHashSet::default() }
    }

    /// The program got memory whose contents are undefined.
    pub fn allocate(&mut self, start: DeviceAddress, size: u64) {
        self.memory.insert(Allocation::new(start.0..start.0 + size, Origin::Program));
    }

    /// The program got host memory that kernels may use too.
    pub fn allocate_pinned(&mut self, start: DeviceAddress, size: u64) {
        self.memory.insert(Allocation::new(start.0..start.0 + size, Origin::Pinned));
    }

    /// The program gave memory back. Until [`Self::forget`], kernels that use it are told so.
    pub fn free(&mut self, start: DeviceAddress) {
        let Some(id) = self.memory.find(start.0) else { return };
        self.warn_of_lost_results(self.memory[id].span.clone(), "freed");
        self.memory[id].retire();
    }

    /// Freed memory may be reused from now on.
    pub fn forget(&mut self, start: DeviceAddress) {
        self.memory.remove_overlapping(start.0..start.0 + 1);
    }

    /// Host memory is copied to the device.
    pub fn upload(&mut self, destination: Mirror, size: u64, queue: Option<QueueId>) {
        let span = destination.device.0..destination.device.0 + size;
        self.overwrite(span.clone(), Work::Upload, queue);
        self.memory.note_copy(span, destination.host, true);
    }

    /// Device memory is copied to the host.
    pub fn download(&mut self, source: Mirror, size: u64, queue: Option<QueueId>) {
        let span = source.device.0..source.device.0 + size;
        self.warn_of_pointless_download(span.clone(), source.host);
        self.touch(span.clone(), Work::Download, false, queue);
        self.memory.note_copy(span, source.host, false);
    }

    /// Device memory is copied within the device.
    pub fn copy(&mut self, destination: DeviceAddress, source: DeviceAddress, size: u64, queue: Option<QueueId>) {
        self.touch(source.0..source.0 + size, Work::Copy, false, queue);
        self.overwrite(destination.0..destination.0 + size, Work::Copy, queue);
    }

    /// Device memory is set to a value.
    pub fn fill(&mut self, destination: DeviceAddress, size: u64, queue: Option<QueueId>) {
        self.overwrite(destination.0..destination.0 + size, Work::Fill, queue);
    }

    /// The guesses that the program's present table should confirm before a launch with these arguments.
    ///
    /// An allocation is not a variable: libgomp puts all of a construct's variables into one.
    pub fn guesses(&mut self, arguments: impl Iterator<Item = Mirror>) -> Vec<Mirror> {
        self.memory.guesses(arguments)
    }

    /// Gives the answer to a guess: the host range of the variable that it lies in, or `None` if it is wrong.
    pub fn confirm(&mut self, guess: Mirror, variable: Option<Range<usize>>) {
        self.memory.confirm(guess, variable);
    }

    /// Runs a kernel. Its one parameter points to `table_entries` words, unless that is `None`.
    ///
    /// # Safety
    ///
    /// As for [`oxacc_machine::Kernel::run_blocks`].
    pub unsafe fn launch(
        &mut self,
        kernel: &InterpretedKernel,
        launch: &Launch<'_>,
        table_entries: Option<usize>,
        queue: Option<QueueId>,
    ) -> Result<(), Box<Fault>> {
        let moment = self.queues.start(queue);
        let is_new =
            table_entries.is_some() && self.inspected.insert((kernel.loaded().memory, kernel.function().name.clone()));
        let mut watcher = Watcher::new(self, kernel, launch, table_entries, moment);
        if is_new {
            watcher.report_lost_totals();
        }
        // SAFETY: the caller vouches for the launch.
        let outcome = unsafe { kernel.run(launch, 0..launch.shape.grid.volume(), Some(&mut watcher)) };
        watcher.finish(outcome.as_ref().err().map(Box::as_ref));
        outcome
    }

    /// The order among queues and the host.
    pub fn queues(&mut self) -> &mut Queues {
        &mut self.queues
    }

    /// Notes what is still allocated as the device closes, for [`Reporter::finish`].
    pub fn close(&self) {
        let allocations = self.memory.allocations().filter(|allocation| allocation.origin == Origin::Program);
        self.reporter.note_leftovers(allocations.map(|allocation| self.memory.describe_allocation(allocation)));
    }

    fn overwrite(&mut self, span: Span, work: Work, queue: Option<QueueId>) {
        self.warn_of_lost_results(span.clone(), "overwritten by a copy");
        self.touch(span.clone(), work, true, queue);
    }

    fn touch(&mut self, span: Span, work: Work, writes: bool, queue: Option<QueueId>) {
        let moment = self.queues.start(queue);
        let Some(id) = self.memory.find(span.start) else { return };
        let allocation = &mut self.memory[id];
        if writes {
            allocation.write(span.clone(), true);
        }
        allocation.read(span.clone());
        if let Some(moment) = moment {
            let footprint = Footprint { moment, work, writes, synchronising: false, spans: vec![span] };
            self.add_footprint(id, footprint);
        }
    }

    fn warn_of_pointless_download(&self, span: Span, host: usize) {
        let Some(allocation) = self.memory.find(span.start).map(|id| &self.memory[id]) else { return };
        let offsets = allocation.offsets(span.clone());
        let change = || allocation.first_host_change(span.clone(), allocation.own_displacement(&span, host)?);
        let (address, message) = match change() {
            Some(address) => (address, "a copy to the host undoes a change that the host has made"),
            None if offsets.is_empty() || allocation.defined.any(offsets) => return,
            None => (span.start, "a copy to the host brings memory that was never written"),
        };
        self.reporter.report(Rule::HostOverwritten, [], || Report {
            message: message.to_owned(),
            notes: vec![format!("it starts at {}", self.memory.describe(address))],
            help: "look for a missing `update device`, or for a loop that should run on the device".to_owned(),
        });
    }

    fn warn_of_lost_results(&self, span: Span, fate: &str) {
        let Some(id) = self.memory.find(span.start) else { return };
        for (address, place) in self.memory[id].unread_results(span) {
            self.reporter.report(Rule::UnreadResult, [place], || Report {
                message: format!("what this kernel wrote was {fate} without ever being read"),
                notes: vec![format!("it starts at {}", self.memory.describe(address))],
                help: "if the host needs it, add an `update self`, or use `copy` or `copyout`".to_owned(),
            });
        }
    }
}
