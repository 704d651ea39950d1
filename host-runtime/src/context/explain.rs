//! Turns a fault into one message: the kernel, the place, what the address is, and what to try next.

use oxacc_machine::FaultKind;

use super::{Context, Kernel, Owner};
use crate::device::{DeviceError, KernelFailure, ModuleSource};
use crate::observe::{Variable, source_name};
use crate::table::Entry;
use crate::{DeviceAddress, Error, Fault, Result, host};

/// An address this close to an allocation's end probably overran it.
const NEAR: usize = 1 << 20;
/// Parts of the paths at which GCC's device libraries were built, which mean nothing on the user's machine.
const DEVICE_LIBRARIES: [&str; 4] = ["/newlib/", "/libgfortran/", "/libgomp/config/", "/libgcc/"];

impl Context {
    /// Does some work that may bring a kernel's fault to light. The caller does not hold the lock.
    #[inline]
    pub(super) fn explaining<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work().map_err(|error| self.explain(error, None))
    }

    /// Adds what we know to a kernel's fault, given the synchronous kernel that was running. Other errors pass.
    #[cold]
    pub(super) fn explain(&self, error: Error, running: Option<&Kernel>) -> Error {
        match error {
            Error::KernelFailed { failure, explanation } if explanation.is_empty() => {
                let lines = [self.culprit(&failure, running), self.advice(failure.fault.as_ref())];
                Error::KernelFailed { failure, explanation: lines.map(|line| format!("\n  {line}")).concat() }
            }
            other => other,
        }
    }

    /// Says what an address is: "0x7f10 is 16 bytes past the end of ...".
    pub fn describe_address(&self, address: DeviceAddress) -> String {
        let state = self.state.lock();
        let name = |entry: &Entry<Owner>| {
            let (start, size) = (entry.region().start, entry.region().size);
            match &entry.owner {
                Owner::Program { .. } => format!("the {size}-byte allocation at {start}"),
                Owner::Variable(name) => format!("the {size}-byte variable {name}"),
            }
        };
        let before = state.table.at_or_before(address).map(|entry| (entry, entry.region().offset_of(address)));
        let what = match before {
            Some((entry, offset)) if offset < entry.region().size => format!("{offset} bytes into {}", name(entry)),
            _ if address.0 < 4096 => "a null pointer, or a member or element of one".to_owned(),
            _ if host::is_mapped(address.0 as usize) && !state.memory.holds(address) => {
                let name = Variable::at(address.0 as usize, usize::MAX).map(|variable| format!(", that of {variable}"));
                format!("a host address{}", name.unwrap_or_default())
            }
            Some((entry, offset)) if offset - entry.region().size < NEAR => {
                format!("{} bytes past the end of {}", offset - entry.region().size, name(entry))
            }
            _ if state.memory.holds(address) => "device memory that has been freed".to_owned(),
            _ => "not in any allocation".to_owned(),
        };
        format!("{address} is {what}")
    }

    fn culprit(&self, failure: &KernelFailure, running: Option<&Kernel>) -> String {
        let mut line = match &failure.kernel {
            Some(symbol) if let Some(kernel) = running.filter(|kernel| kernel.name() == symbol) => {
                format!("Kernel {} failed", kernel.title)
            }
            Some(symbol) => format!("Kernel {} failed", source_name(symbol)),
            None => match &self.suspects(running)[..] {
                [] => "A kernel that CUDA code launched failed".to_owned(),
                [only] => format!("Kernel {only} failed"),
                several => format!("One of the kernels {} failed", several.join(", ")),
            },
        };
        match &failure.place {
            Some(place) if DEVICE_LIBRARIES.iter().any(|folder| place.contains(folder)) => {
                line += &format!(" inside GCC's library ({})", place.rsplit('/').next().unwrap_or(place));
            }
            Some(place) => line += &format!(" at {place}"),
            None => {}
        }
        if let Some(fault) = &failure.fault {
            line += &format!(" in {}: {fault}", position(fault));
        }
        line + "."
    }

    fn suspects(&self, running: Option<&Kernel>) -> Vec<String> {
        let state = self.state.lock();
        let queued = state.schedule.suspects().map(|(kernel, number)| match number {
            Some(number @ 0..) => format!("{kernel} (async {number})"),
            _ => format!("{kernel} (async)"),
        });
        queued.chain(running.map(|kernel| kernel.title.to_string())).collect()
    }

    fn advice(&self, fault: Option<&Fault>) -> String {
        const CHECK: &str = "`oxacc run --check` finds the first bad access.";
        match fault.map(|fault| &fault.kind) {
            Some(&FaultKind::IllegalAddress(address)) if host::is_mapped(address.0 as usize) => format!(
                "{}. A pointer reached the device unmapped: map what it points to, and for a member of a struct or \
                 derived type, map or attach that member too.",
                self.describe_address(address)
            ),
            Some(&(FaultKind::IllegalAddress(address) | FaultKind::MisalignedAddress(address))) => {
                format!("{}. Check the loop's bounds and its data clauses; {CHECK}", self.describe_address(address))
            }
            Some(FaultKind::Trap) => {
                "Look for its message above, or for a call of abort, stop or assert in it.".to_owned()
            }
            Some(FaultKind::StackOverflow) => {
                "Use less recursion or smaller private arrays, or raise GOMP_NVPTX_NATIVE_GPU_THREAD_STACK_SIZE."
                    .to_owned()
            }
            Some(_) => CHECK.to_owned(),
            None => {
                "The usual causes are a call of abort, a data clause that is too short, a host pointer used on the \
                     device, and a stack overflow. `oxacc run --device cpu --check` names the line and the address."
                    .to_owned()
            }
        }
    }
}

/// Adds the cure to a failure to load code that uses the stack protector's guard, which GCC does not even declare.
pub(super) fn explain_load(error: DeviceError, source: &ModuleSource<'_>) -> DeviceError {
    const GUARD: &str = "__stack_chk_guard";
    const CURE: &str = "-fno-stack-protector";
    let text = error.to_string();
    let uses_guard = |object: &&[u8]| object.windows(GUARD.len()).any(|window| window == GUARD.as_bytes());
    if text.contains(CURE) || !source.objects.iter().any(uses_guard) {
        return error;
    }
    let advice = format!("The code uses {GUARD}, and devices have no stack protector: compile with {CURE}.");
    DeviceError::InvalidModule(format!("{}\n  {advice}", text.trim_end()))
}

/// Where in the launch a fault happened, in OpenACC's words if the launch has OpenACC's shape.
fn position(&Fault { block, thread, .. }: &Fault) -> String {
    match thread {
        Some(thread) if block.y == 0 && block.z == 0 && thread.z == 0 => {
            format!("gang {}, worker {}, lane {}", block.x, thread.y, thread.x)
        }
        Some(thread) => format!("block {block}, thread {thread}"),
        None if block.y == 0 && block.z == 0 => format!("gang {}", block.x),
        None => format!("block {block}"),
    }
}
