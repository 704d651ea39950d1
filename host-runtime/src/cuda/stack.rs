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
const MEMORY_PARTS: usize = 16;
/// No thread can have more.
const MAX_BYTES: usize = oxacc_machine::STACK_BYTES as usize;

/// One context's limit, which only grows until memory runs out.
#[derive(Default)]
pub(super) struct StackLimit(Mutex<Sizes>);

#[derive(Clone, Copy, Default)]
struct Sizes {
    /// What the code is known to need, or what the driver or the program chose.
    needed: usize,
    /// The limit that we set, if that was more.
    generous: Option<usize>,
}

impl StackLimit {
    /// Raises the limit for code that needs `stack`. If that fails the code may still run, as it would for GCC's plugin.
    pub fn make_room(&self, context: &Context, gpu: &Gpu, stack: Stack) -> Called {
        let driver = context.enter()?;
        let mut sizes = self.0.lock();
        // SAFETY: it only stores a number.
        let present = output(|bytes| unsafe { driver.cuCtxGetLimit(bytes, CU_LIMIT_STACK_SIZE) })?;
        let counted = stack.bytes.min(MAX_BYTES as u64) as usize;
        let spare = gpu.info.total_memory / MEMORY_PARTS / gpu.resident_threads();
        let wanted =
            if stack.is_bounded { counted } else { (counted + RECURSION_BYTES).min(spare).clamp(counted, MAX_BYTES) };
        sizes.needed = sizes.needed.max(counted).max(if sizes.generous.is_none() { present } else { 0 });
        if wanted > present {
            // SAFETY: it takes only numbers.
            unsafe { driver.cuCtxSetLimit(CU_LIMIT_STACK_SIZE, wanted) }?;
            sizes.generous = Some(wanted).filter(|&wanted| wanted > sizes.needed);
            tracing::debug!("a GPU thread's stack has {wanted} bytes");
        }
        Ok(())
    }

    /// Gives up the room for recursion, if that frees the `missing` bytes. Returns whether it did.
    pub fn give_way(&self, context: &Context, gpu: &Gpu, missing: usize) -> Called<bool> {
        let mut sizes = self.0.lock();
        let Sizes { needed, generous: Some(generous) } = *sizes else { return Ok(false) };
        if missing > generous.saturating_sub(needed) * gpu.resident_threads() {
            return Ok(false);
        }
        tracing::warn!("GPU memory is short, so a thread's stack shrinks from {generous} to {needed} bytes");
        sizes.generous = None;
        // SAFETY: it takes only numbers, and waits for the kernels that are running.
        unsafe { context.enter()?.cuCtxSetLimit(CU_LIMIT_STACK_SIZE, needed) }.map(|()| true)
    }
}
