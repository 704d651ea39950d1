//! The interface between the CPU device and the two engines.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use oxacc_ir::FunctionId;

use crate::{Dim3, Fault, LaunchShape, LoadedModule};

/// A way to run kernels: the interpreter or the SIMD compiler.
pub trait Engine: Send + Sync {
    /// Readies one kernel for blocks of one size. This may be slow, so the caller keeps the result.
    fn prepare(
        &self,
        module: &Arc<LoadedModule>,
        kernel: FunctionId,
        block: Dim3,
    ) -> Result<Arc<dyn Kernel>, PrepareError>;
}

/// A kernel that is ready to run.
pub trait Kernel: Send + Sync {
    /// Runs blocks one after another on the calling thread. They are numbered as for [`Dim3::position`].
    ///
    /// # Safety
    ///
    /// The kernel may read and write any memory that its device addresses lead to. The launch must have the block
    /// size that the kernel was prepared for, and all the kernel's parameters.
    unsafe fn run_blocks(&self, launch: &Launch<'_>, blocks: Range<u64>) -> Result<(), Box<Fault>>;

    /// Runs all that a thread takes of a launch. What they wrote may reach other threads only when this returns.
    ///
    /// # Safety
    ///
    /// As for [`Self::run_blocks`].
    unsafe fn run_ranges(
        &self,
        launch: &Launch<'_>,
        mut ranges: &mut dyn Iterator<Item = Range<u64>>,
    ) -> Result<(), Box<Fault>> {
        // SAFETY: the caller vouches for it.
        (&mut ranges).try_for_each(|blocks| unsafe { self.run_blocks(launch, blocks) })
    }
}

/// What all the blocks of one launch share.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// The grid and the block.
    pub shape: LaunchShape,
    /// Laid out by [`oxacc_ir::KernelInfo::parameter_ranges`], and aligned to 16 bytes.
    pub parameters: &'a [u8],
    /// Set once a block has failed, so that others do not wait for it for ever.
    pub cancelled: &'a AtomicBool,
}

/// Why a kernel cannot be run.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot compile {kernel}: {reason}")]
#[expect(missing_docs, reason = "the message says it")]
pub struct PrepareError {
    pub kernel: String,
    pub reason: String,
}
