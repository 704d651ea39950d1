//! The size of a GPU thread's stack.
//!
//! The driver's default is 1 KiB, which a few local arrays or a little recursion overflow. But it sets aside a stack
//! for every thread that the GPU can hold, so each further KiB costs hundreds of megabytes on a large card.

use oxacc_gpu::Stack;
use parking_lot::Mutex;

use super::context::Context;
use super::driver::{CU_LIMIT_STACK_SIZE, Called, output};
use super::gpu::Gpu;

/// What recursion or `alloca` gets beyond the frames that can be counted, if the memory can be spared.
const RECURSION_BYTES: usize = 16 << 10;
/// The stacks of a program that may recurse take at most one part in this many of the GPU's memory.
const MEMORY_PARTS: usize = 32;
/// No thread can have more.
const MAX_BYTES: usize = oxacc_machine::STACK_BYTES as usize;

/// One context's limit, which only grows until memory runs out.
#[derive(Default)]
pub(super) struct StackLimit(Mutex<Option<Raised>>);

#[derive(Clone, Copy)]
struct Raised {
    from: usize,
    to: usize,
}

impl StackLimit {
    /// Raises the limit for code that needs `stack`. If that fails the code may still run, as under GCC's plugin.
    pub fn make_room(&self, context: &Context, gpu: &Gpu, stack: Stack) -> Called {
        let driver = context.enter()?;
        let mut raised = self.0.lock();
        // SAFETY: it only stores a number.
        let present = output(|bytes| unsafe { driver.cuCtxGetLimit(bytes, CU_LIMIT_STACK_SIZE) })?;
        let counted = stack.bytes.min(MAX_BYTES as u64) as usize;
        let spare = gpu.info.total_memory / MEMORY_PARTS / gpu.resident_threads();
        let to =
            if stack.is_bounded { counted } else { (counted + RECURSION_BYTES).min(spare).clamp(counted, MAX_BYTES) };
        if to > present {
            // SAFETY: it takes only numbers.
            unsafe { driver.cuCtxSetLimit(CU_LIMIT_STACK_SIZE, to) }?;
            *raised = Some(Raised { from: raised.map_or(present, |earlier| earlier.from), to });
            tracing::debug!("a GPU thread's stack has {to} bytes");
        }
        Ok(())
    }

    /// Goes back to the limit that GCC's plugin would have left, if that frees the `missing` bytes, so that a program
    /// which fits the GPU under that plugin fits under this one. Returns whether it did.
    pub fn give_way(&self, context: &Context, gpu: &Gpu, missing: usize) -> Called<bool> {
        let mut raised = self.0.lock();
        let frees_enough =
            |raised: &mut Raised| raised.to.saturating_sub(raised.from) * gpu.resident_threads() >= missing;
        let Some(Raised { from, to }) = raised.take_if(frees_enough) else { return Ok(false) };
        tracing::warn!("GPU memory is short, so a thread's stack shrinks from {to} to {from} bytes");
        // SAFETY: it takes only numbers, and waits for the kernels that are running.
        unsafe { context.enter()?.cuCtxSetLimit(CU_LIMIT_STACK_SIZE, from) }.map(|()| true)
    }
}
