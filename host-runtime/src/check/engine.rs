//! The engine through which the CPU device's launches reach the checker.

use std::ops::Range;
use std::sync::Arc;

use oxacc_check::{Checker, QueueId};
use oxacc_interp::InterpretedKernel;
use oxacc_ir::FunctionId;
use oxacc_machine::{Dim3, Engine, Fault, Kernel, Launch, LoadedModule, PrepareError};
use parking_lot::Mutex;

/// What a device shares with its engine.
pub(super) struct Session {
    pub checker: Checker,
    /// The queue of the launch that is about to reach the engine.
    pub queue: Option<QueueId>,
    /// The length of that launch's table of arguments, if it has one.
    pub table_entries: Option<usize>,
}

/// For a device with one thread, which runs all the blocks of a launch in one call.
pub(super) struct CheckingEngine(pub Arc<Mutex<Session>>);

struct CheckedKernel {
    kernel: InterpretedKernel,
    session: Arc<Mutex<Session>>,
}

impl Engine for CheckingEngine {
    fn prepare(
        &self,
        module: &Arc<LoadedModule>,
        kernel: FunctionId,
        _: Dim3,
    ) -> Result<Arc<dyn Kernel>, PrepareError> {
        Ok(Arc::new(CheckedKernel {
            kernel: InterpretedKernel::new(Arc::clone(module), kernel),
            session: Arc::clone(&self.0),
        }))
    }
}

impl Kernel for CheckedKernel {
    unsafe fn run_blocks(&self, launch: &Launch<'_>, blocks: Range<u64>) -> Result<(), Box<Fault>> {
        assert_eq!(blocks, 0..launch.shape.grid.volume(), "the checker needs a whole launch");
        let Session { checker, queue, table_entries } = &mut *self.session.lock();
        // SAFETY: the conditions are the same.
        unsafe { checker.launch(&self.kernel, launch, *table_entries, *queue) }
    }
}
