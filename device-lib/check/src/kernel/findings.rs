//! What is said about a kernel's bad accesses and its faults.

use oxacc_interp::{AccessKind, WarpAccess};
use oxacc_ir::Location;
use oxacc_machine::{DeviceAddress, Fault, FaultKind, STACK_BYTES};

use super::marks::{Defect, Suspect};
use super::totals::{self, Loss};
use super::{SiteId, Watcher};
use crate::memory::{Origin, Variable, bytes};
use crate::report::Report;
use crate::{Checker, Rule};

/// An address below this comes from a null pointer.
const NULL_REACH: u64 = 1 << 16;
const CHECK_BOUNDS: &str = "check the bounds in the variable's data clause, and those of the loop";

/// "reads 8 bytes", or the like.
fn action(kind: AccessKind, size: u64) -> String {
    format!("{} {}", if kind == AccessKind::Read { "reads" } else { "writes" }, bytes(size))
}

fn report(message: &str, note: String, help: &str) -> Report {
    Report { message: message.to_owned(), notes: vec![note], help: help.to_owned() }
}

impl Watcher<'_> {
    /// Reports an instruction once in a launch.
    fn report(&mut self, rule: Rule, site: SiteId, report: impl FnOnce(&Checker) -> Report) {
        if self.reported.insert((rule, site)) {
            self.checker.reporter.report(rule, [&*self.sites[site].place], || report(self.checker));
        }
    }

    #[cold]
    pub(super) fn report_overrun(&mut self, site: SiteId, access: &WarpAccess<'_>, lane: usize, home: &Variable) {
        self.report(Rule::OutOfBounds, site, |Checker { memory, .. }| {
            let note = format!(
                "it {} at {}",
                action(access.kind, access.size),
                memory.describe_offset(home, access.addresses[lane])
            );
            report("a kernel goes outside its variable", note, CHECK_BOUNDS)
        });
    }

    /// An address that is in no memory that the kernel may use.
    #[cold]
    pub(super) fn report_bad_address(&mut self, site: SiteId, access: &WarpAccess<'_>, lane: usize) {
        let (address, memory) = (access.addresses[lane], &self.checker.memory);
        let (rule, message, help) = match address {
            _ if memory.find(address).is_some_and(|id| memory[id].origin == Origin::Freed) => (
                Rule::UseAfterFree,
                "a kernel uses memory that was freed",
                "move the `exit data`, the `acc_free` or the end of the data region after the kernel",
            ),
            ..NULL_REACH => (
                Rule::OutOfBounds,
                "a kernel follows a null pointer",
                "map what the pointer points to, before the kernel",
            ),
            NULL_REACH..DeviceAddress::BIAS => (
                Rule::HostPointer,
                "a kernel follows a host pointer",
                "map what it points to as well, as in `copyin(s, s.member[0:n])`, or `attach` it",
            ),
            _ => (Rule::OutOfBounds, "a kernel goes outside all device memory", CHECK_BOUNDS),
        };
        self.report(rule, site, |Checker { memory, .. }| {
            let name = (rule == Rule::HostPointer).then(|| (memory.names.host)(address as usize, usize::MAX)).flatten();
            let name = name.map_or(String::new(), |name| format!(", which is the host's `{name}`"));
            report(
                message,
                format!("it {} at {}{name}", action(access.kind, access.size), memory.describe(address)),
                help,
            )
        });
    }

    #[cold]
    pub(super) fn report_suspect(&mut self, Suspect { site, defect, address, size, .. }: Suspect) {
        const COPY_IN: &str = "use `copyin` or `copy` in place of `create` or `copyout`, or add an `update device`";
        let memory = &self.checker.memory;
        let allocation = memory.find(address).map(|id| &memory[id]);
        let variable = allocation.and_then(|allocation| allocation.variable_at(address));
        let (rule, message, help) = match defect {
            Defect::Undefined => (Rule::Uninitialized, "a kernel uses device memory that was never written", COPY_IN),
            Defect::Stale if !allocation.is_some_and(|allocation| allocation.is_mirrored(address)) => (
                Rule::Diverged,
                "a kernel reads an earlier one's results, although the host has changed its own copy since",
                "if the host's change matters, add an `update device`, or run that loop on the device",
            ),
            Defect::Stale if variable.is_some_and(|variable| variable.may_hold_garbage) => (
                Rule::Uninitialized,
                "a kernel uses device memory that was never written, or that the host has changed since its upload",
                COPY_IN,
            ),
            Defect::Stale => (
                Rule::StaleData,
                "a kernel reads data that the host has changed since its upload",
                "add an `update device` after the host's change",
            ),
        };
        self.report(rule, site, |Checker { memory, .. }| {
            report(message, format!("it {} at {}", action(AccessKind::Read, size), memory.describe(address)), help)
        });
    }

    pub(super) fn report_barrier(&self, location: Location, what_happened: &str) {
        self.checker.reporter.report(Rule::Barrier, [&self.place(location)], || {
            let help = "call a `routine` only from a loop of an outer level, and declare it alike everywhere";
            report("not all threads reach a barrier", format!("in gang {}, {what_happened}", self.order.block()), help)
        });
    }

    /// What is wrong with the code of an OpenACC kernel, whatever it is run on.
    pub fn report_lost_totals(&self) {
        const HELP: &str = "add a `reduction` clause for the total, or `seq` if the loop is not to be shared";
        let kernel = self.kernel.function();
        for loss in totals::find(kernel) {
            let (rule, location, message, note) = match loss {
                Loss::Total(inst) => (
                    Rule::Race,
                    kernel.values[inst].location,
                    "vector lanes add to one total, and nothing combines their parts",
                    "each lane has its own copy, and all but the first are lost",
                ),
                Loss::Everything => (
                    Rule::UnreadResult,
                    kernel
                        .values
                        .values()
                        .map(|value| value.location)
                        .find(|at| at.source.is_some())
                        .unwrap_or_default(),
                    "a kernel has no effect",
                    "a scalar that is in no clause is private, so what the kernel computes there is dropped",
                ),
            };
            self.checker.reporter.report(rule, [&self.place(location)], || report(message, note.to_owned(), HELP));
        }
    }

    /// The faults that the interpreter finds by itself.
    pub(super) fn report_fault(&self, fault: &Fault) {
        let location = fault.location.unwrap_or_default();
        let (rule, report) = match fault.kind {
            FaultKind::Deadlock => return self.report_barrier(location, "the others wait somewhere else"),
            FaultKind::MisalignedAddress(address) => (
                Rule::Misaligned,
                report(
                    "a kernel accesses a misaligned address",
                    format!("it is {}", self.checker.memory.describe(address.0)),
                    "look for a cast to a wider type, and copy such data with `memcpy`",
                ),
            ),
            FaultKind::StackOverflow => (
                Rule::StackOverflow,
                report(
                    "a thread overflows its stack",
                    format!("it needs more than {} KiB", STACK_BYTES >> 10),
                    "limit the recursion, or move large `private` and local arrays into a `create` clause",
                ),
            ),
            _ => return,
        };
        self.checker.reporter.report(rule, [&self.place(location)], || report);
    }
}
