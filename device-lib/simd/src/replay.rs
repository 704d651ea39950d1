//! Finds the thread behind a fault, which vector code does not know, by running its block again on another engine.
//!
//! The device's memory counts as lost once a kernel has failed, so repeating the block's stores does no harm. The second
//! run may go differently, and is believed only if it fails in the same way at the same instruction.

use std::mem::discriminant;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use oxacc_ir::{FunctionId, Op};
use oxacc_machine::{Engine, Fault, FaultKind, Kernel, Launch, LoadedModule};
use oxacc_passes::Program;

/// A failure is not held back for longer than this.
const PATIENCE: Duration = Duration::from_secs(2);

/// A compiled kernel with the means to run it again.
pub struct Replaying {
    pub compiled: Arc<dyn Kernel>,
    pub engine: Arc<dyn Engine>,
    pub module: Arc<LoadedModule>,
    pub kernel: FunctionId,
}

impl Replaying {
    /// # Safety
    ///
    /// As for [`Kernel::run_blocks`].
    #[cold]
    unsafe fn repeat(&self, launch: &Launch<'_>, fault: &Fault) -> Option<Box<Fault>> {
        let (grid, at) = (launch.shape.grid, fault.block);
        let block = u64::from(at.x) + u64::from(grid.x) * (u64::from(at.y) + u64::from(grid.y) * u64::from(at.z));
        let program = Program::extract(&self.module.module, self.kernel, |_| {});
        // It must not print twice, and an indirect call might.
        program.reaching_op(|op| matches!(op, Op::CallSystem(_) | Op::CallIndirect)).is_empty().then_some(())?;
        let kernel = self.engine.prepare(&self.module, self.kernel, launch.shape.block).ok()?;
        let (cancelled, (finished, waiting)) = (&AtomicBool::new(false), mpsc::channel::<()>());
        let again = std::thread::scope(|scope| {
            let cancel = move || cancelled.store(waiting.recv_timeout(PATIENCE).is_err(), Ordering::Relaxed);
            oxacc_machine::without_signals(|| std::thread::Builder::new().spawn_scoped(scope, cancel)).ok()?;
            // SAFETY: it is the caller's launch again.
            let outcome = unsafe { kernel.run_blocks(&Launch { cancelled, ..*launch }, block..block + 1) };
            drop(finished);
            outcome.err()
        })?;
        (again.location == fault.location && discriminant(&again.kind) == discriminant(&fault.kind)).then_some(again)
    }
}

impl Kernel for Replaying {
    unsafe fn run_blocks(&self, launch: &Launch<'_>, blocks: Range<u64>) -> Result<(), Box<Fault>> {
        // SAFETY: the caller vouches for it.
        unsafe { self.run_ranges(launch, &mut std::iter::once(blocks)) }
    }

    unsafe fn run_ranges(
        &self,
        launch: &Launch<'_>,
        ranges: &mut dyn Iterator<Item = Range<u64>>,
    ) -> Result<(), Box<Fault>> {
        // SAFETY: the caller vouches for it.
        unsafe {
            self.compiled.run_ranges(launch, ranges).map_err(|fault| {
                let is_vague = fault.thread.is_none() && fault.location.is_some() && fault.kind != FaultKind::Cancelled;
                is_vague.then(|| self.repeat(launch, &fault)).flatten().unwrap_or(fault)
            })
        }
    }
}
