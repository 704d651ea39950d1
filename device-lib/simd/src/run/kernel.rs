//! Runs the blocks of a compiled kernel, and explains its faults.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use oxacc_ir::{EntityRef, FileId, Location, WARP_SIZE};
use oxacc_machine::{DeviceAddress, Fault, FaultKind, Kernel, Launch, LoadedModule, guard};

use super::workspace::Workspace;
use super::{Context, KERNEL, LOCAL_CELL, MAILBOX_WORDS, NEEDS, Needs, SITES, WINDOWS, Window};
use crate::native::Code;

/// Runs one warp, or one thread.
pub type Entry = unsafe extern "C" fn(*mut Context);

/// A kernel in machine code.
pub struct CompiledKernel {
    module: Arc<LoadedModule>,
    code: Code,
    entry: Entry,
    needs: Needs,
    /// The kernels of its `simd` loops, if it is an OpenMP region and so runs in lane 0 alone.
    loops: Option<Vec<Self>>,
}

impl CompiledKernel {
    /// Loads what [`crate::emit`] and LLVM made of a kernel of `module`.
    pub fn load(module: Arc<LoadedModule>, object: Vec<u8>) -> Result<Self, String> {
        let code = Code::load(object, super::services::resolve)?;
        let needs = Needs::from_words(code.words(NEEDS).try_into().map_err(|_| "the code does not say what it needs")?);
        let address = code.address(KERNEL).ok_or("the code has no kernel")?;
        // SAFETY: the emitter gives that symbol this type.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(address) };
        Ok(Self { module, code, entry, needs, loops: None })
    }

    /// Makes this the code of an OpenMP region's threads, unless a loop would have to wait for something.
    pub fn with_loops(self, loops: Vec<Self>) -> Option<Self> {
        let runs_through = |kernel: &Self| !kernel.needs.by_thread && !kernel.needs.suspends;
        loops.iter().all(runs_through).then_some(Self { loops: Some(loops), ..self })
    }

    /// How many contexts a warp has.
    fn warp_contexts(&self) -> u32 {
        if self.needs.by_thread && self.loops.is_none() { WARP_SIZE } else { 1 }
    }

    /// Readies a context for each warp or thread, with a stack and local memory wherever it needs its own.
    fn set_up(&self, workspace: &mut Workspace, launch: &Launch<'_>) -> std::io::Result<()> {
        let (needs, shape) = (self.needs, launch.shape);
        let threads = shape.block.volume() as u32;
        let (warps, lanes_each) = (threads.div_ceil(WARP_SIZE), WARP_SIZE / self.warp_contexts());
        let stack_bytes = match needs {
            Needs { recurses: false, .. } => 256 << 10,
            Needs { by_thread: true, suspends: true, .. } => 2 << 20,
            _ => 16 << 20,
        };
        workspace
            .reserve_stacks(if needs.suspends { threads.div_ceil(lanes_each) as usize } else { 1 }, stack_bytes)?;
        let warp_bytes = needs.local_bytes.next_multiple_of(LOCAL_CELL) * u64::from(WARP_SIZE);
        let apart = if needs.suspends { warp_bytes } else { 0 };
        let local = workspace.local.reserve(warp_bytes + apart * u64::from(warps - 1))?;
        let shared = workspace.shared.reserve(self.module.layout.shared_size + u64::from(shape.dynamic_shared))?;
        let loops = self.loops.as_deref().unwrap_or_default();
        let mailbox_bytes = 8 * MAILBOX_WORDS as u64;
        let most_local = loops.iter().map(|kernel| kernel.needs.local_bytes.next_multiple_of(LOCAL_CELL)).max();
        let mailbox = most_local.map(|bytes| workspace.loops.reserve(mailbox_bytes + bytes * u64::from(WARP_SIZE)));
        let mailbox = mailbox.transpose()?.unwrap_or_default();
        workspace.windows.iter_mut().for_each(Window::reset);
        let windows = workspace.windows.as_mut_ptr();
        workspace.contexts.clear();
        workspace.contexts.extend((0..threads).step_by(lanes_each as usize).map(|thread| Context {
            block: Default::default(),
            grid: shape.grid,
            warp: thread / WARP_SIZE,
            lane: thread % WARP_SIZE,
            dynamic_shared: shape.dynamic_shared,
            parameters: DeviceAddress::from_real(launch.parameters.as_ptr()),
            memory: self.module.memory,
            shared,
            local: local.offset(apart * u64::from(thread / WARP_SIZE)),
            windows,
            mailbox,
            loops,
            loop_local: mailbox.offset(mailbox_bytes),
            in_loop: None,
            shape: shape.block,
            cancelled: launch.cancelled,
            yielder: std::ptr::null(),
            failed_at: None,
        }));
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`Kernel::run_blocks`], inside [`guard::guarded`] and after [`Self::set_up`].
    unsafe fn run(
        &self,
        workspace: &mut Workspace,
        launch: &Launch<'_>,
        blocks: &mut impl Iterator<Item = u64>,
    ) -> Result<(), FaultKind> {
        let Workspace { stacks, contexts, scheduler, .. } = workspace;
        let mut each_block = |run: &mut dyn FnMut(&mut [Context]) -> Result<(), FaultKind>| {
            blocks.try_for_each(|index| {
                if launch.cancelled.load(Ordering::Relaxed) {
                    return Err(FaultKind::Cancelled);
                }
                let block = launch.shape.grid.position(index);
                contexts.iter_mut().for_each(|context| context.block = block);
                run(contexts)
            })
        };
        if self.needs.suspends {
            let group = self.warp_contexts() as usize;
            // SAFETY: the contexts are set up for this kernel.
            return each_block(&mut |contexts| unsafe { scheduler.run(self.entry, contexts, stacks, group) });
        }
        // The caller's stack may be small.
        corosensei::on_stack(&mut stacks[0], || {
            each_block(&mut |contexts| {
                for (index, context) in contexts.iter_mut().enumerate() {
                    scheduler.current = index;
                    // SAFETY: the context is set up for this kernel.
                    unsafe { (self.entry)(context) };
                }
                Ok(())
            })
        })
    }

    #[cold]
    fn explain(&self, workspace: &Workspace, kind: FaultKind, program_counter: Option<usize>) -> Box<Fault> {
        let context = &workspace.contexts[workspace.scheduler.current.min(workspace.contexts.len() - 1)];
        let this = context.in_loop.and_then(|number| self.loops.as_ref()?.get(number as usize)).unwrap_or(self);
        let (lane, site) = context.failed_at.unzip();
        let lane = lane.filter(|&lane| lane < WARP_SIZE).or(this.needs.by_thread.then_some(context.lane));
        let site = site.or_else(|| this.code.line_at(program_counter?));
        let kind = match kind {
            FaultKind::IllegalAddress(address) if workspace.is_past_stack(address) => FaultKind::StackOverflow,
            other => other,
        };
        let thread = lane.map(|lane| context.thread(lane));
        Box::new(Fault { kind, block: context.block, thread, location: site.and_then(|site| this.location(site)) })
    }

    fn location(&self, site: u32) -> Option<Location> {
        let &[ptx_line, file, line] = self.code.words(SITES).as_chunks().0.get(site.checked_sub(1)? as usize)?;
        let source = file.checked_sub(1).map(|file| (FileId::new(file as usize), line));
        Some(Location { ptx_line, source }).filter(|&location| location != Location::default())
    }
}

/// Has the whole warp of an OpenMP thread run one of its `simd` loops.
pub(super) extern "C" fn run_lanes(context: *mut Context, number: u32) {
    // SAFETY: the context is the live one, which was set up with these loops. They do not suspend, so the mailbox,
    // their local memory and the windows are theirs alone until they return.
    unsafe {
        let Context { parameters, local, mailbox, loops, loop_local, windows, .. } = *context;
        ((*context).parameters, (*context).local, (*context).in_loop) = (mailbox, loop_local, Some(number));
        ((*loops)[number as usize].entry)(context);
        for window in std::slice::from_raw_parts_mut(windows, WINDOWS) {
            window.close();
            window.reset();
        }
        ((*context).parameters, (*context).local, (*context).in_loop) = (parameters, local, None);
    }
}

impl Kernel for CompiledKernel {
    unsafe fn run_blocks(&self, launch: &Launch<'_>, blocks: Range<u64>) -> Result<(), Box<Fault>> {
        // SAFETY: the caller vouches for it.
        unsafe { self.run_ranges(launch, &mut std::iter::once(blocks)) }
    }

    unsafe fn run_ranges(
        &self,
        launch: &Launch<'_>,
        ranges: &mut dyn Iterator<Item = Range<u64>>,
    ) -> Result<(), Box<Fault>> {
        let blocks = &mut ranges.flatten();
        Workspace::with(|workspace| {
            if self.set_up(workspace, launch).is_err() {
                let block = launch.shape.grid.position(blocks.next().unwrap_or(0));
                return Err(Box::new(Fault { kind: FaultKind::StackOverflow, block, thread: None, location: None }));
            }
            // SAFETY: the caller vouches for the launch, and nothing that runs holds a lock or needs dropping.
            match unsafe {
                guard::guarded(|| {
                    self.run(workspace, launch, blocks)?;
                    workspace.windows.iter_mut().for_each(|window| window.close());
                    Ok(())
                })
            } {
                Ok(Ok(())) => Ok(()),
                Ok(Err(kind)) => Err(self.explain(workspace, kind, None)),
                Err(interruption) => {
                    Err(self.explain(workspace, interruption.kind.clone(), interruption.program_counter()))
                }
            }
        })
    }
}
