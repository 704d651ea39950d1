//! The interpreter: the oracle that the compiler is tested against, and the engine of the checker.
//!
//! It runs the IR as it is lowered, with no optimisation. Threads are independent, as on Volta: the lanes of a warp
//! that stand at one instruction form a *group* and run together, groups split at branches and merge where they meet,
//! and one that loops for long gives way to the others. The schedule is deterministic.
//!
//! | Module | Job |
//! |---|---|
//! | `decode` | A function as a flat list of steps on numbered registers |
//! | `warp`, `frames` | Groups, which of them runs next, and their calls |
//! | `block` | Taking turns among warps, and barriers |
//! | `control` | Running one group: branches, calls and returns |
//! | `instruction`, `arithmetic`, `memory`, `collective` | The other instructions |
//! | `observer` | What the checker is told |
//! | `compare` | Holding another engine to this one |

mod arithmetic;
mod block;
mod collective;
mod compare;
mod control;
mod decode;
mod frames;
mod instruction;
mod lanes;
mod memory;
mod observer;
mod warp;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub use compare::Comparing;
pub use lanes::{Lanes, Mask};
pub use observer::{AccessKind, Mark, Observer, Site, Spread, Tag, Verdict, WarpAccess};
use oxacc_ir::{EntityRef, Function, FunctionId};
use oxacc_machine::{Dim3, Engine, Fault, Kernel, Launch, LoadedModule, PrepareError};

use crate::block::BlockRunner;
use crate::decode::Code;

/// The [`Engine`] that interprets.
#[derive(Clone, Copy, Debug, Default)]
pub struct Interpreter;

impl Engine for Interpreter {
    fn prepare(
        &self,
        module: &Arc<LoadedModule>,
        kernel: FunctionId,
        _: Dim3,
    ) -> Result<Arc<dyn Kernel>, PrepareError> {
        Ok(Arc::new(InterpretedKernel::new(Arc::clone(module), kernel)))
    }
}

/// A kernel, for blocks of any size. Each function is decoded when it is first called.
pub struct InterpretedKernel {
    loaded: Arc<LoadedModule>,
    kernel: FunctionId,
    decoded: Box<[OnceLock<Box<Code>>]>,
}

impl InterpretedKernel {
    /// A kernel of a module that passes [`oxacc_ir::verify`] and has no registers left.
    pub fn new(loaded: Arc<LoadedModule>, kernel: FunctionId) -> Self {
        Self { decoded: loaded.module.functions.keys().map(|_| OnceLock::new()).collect(), loaded, kernel }
    }

    /// The module.
    pub fn loaded(&self) -> &LoadedModule {
        &self.loaded
    }

    /// The kernel.
    pub fn function(&self) -> &Function {
        &self.loaded.module.functions[self.kernel]
    }

    /// As [`Kernel::run_blocks`], and tells an observer what the threads do.
    ///
    /// # Safety
    ///
    /// As for [`Kernel::run_blocks`].
    pub unsafe fn run<'a>(
        &'a self,
        launch: &Launch<'a>,
        mut blocks: Range<u64>,
        observer: Option<&'a mut dyn Observer>,
    ) -> Result<(), Box<Fault>> {
        // SAFETY: the caller vouches for what the kernel touches.
        let mut runner = unsafe { BlockRunner::new(self, *launch, observer) };
        blocks.try_for_each(|block| runner.run(block))
    }

    fn code(&self, function: FunctionId) -> &Code {
        self.decoded[function.index()].get_or_init(|| Box::new(Code::new(&self.loaded.module, function)))
    }
}

impl Kernel for InterpretedKernel {
    unsafe fn run_blocks(&self, launch: &Launch<'_>, blocks: Range<u64>) -> Result<(), Box<Fault>> {
        // SAFETY: the conditions are the same.
        unsafe { self.run(launch, blocks, None) }
    }
}
