//! The memory that each processor thread keeps for running blocks, so that a launch allocates nothing.

use std::cell::Cell;
use std::io;

use corosensei::stack::{DefaultStack, Stack};
use oxacc_machine::{DeviceAddress, Pages};

use super::scheduler::Scheduler;
use super::{Context, WINDOWS, Window};

thread_local! {
    static SPARE: Cell<Option<Box<Workspace>>> = const { Cell::new(None) };
}

/// What one block at a time runs in.
#[derive(Default)]
pub struct Workspace {
    pub stacks: Vec<DefaultStack>,
    pub contexts: Vec<Context>,
    pub scheduler: Scheduler,
    pub shared: Growing,
    pub local: Growing,
    /// The mailbox of an OpenMP region, and after it the local memory of its `simd` loops.
    pub loops: Growing,
    pub windows: [Window; WINDOWS],
}

impl Workspace {
    /// Lends this thread's workspace. One that is exiting gets a new one.
    pub fn with<R>(work: impl FnOnce(&mut Self) -> R) -> R {
        let mut workspace = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        let result = work(&mut workspace);
        let _ = SPARE.try_with(|spare| spare.set(Some(workspace)));
        result
    }

    /// Makes sure of so many stacks, of at least that size.
    pub fn reserve_stacks(&mut self, count: usize, size: usize) -> io::Result<()> {
        for index in 0..count {
            match self.stacks.get_mut(index) {
                Some(stack) if stack.base().get() - stack.limit().get() >= size => {}
                Some(stack) => *stack = DefaultStack::new(size)?,
                None => self.stacks.push(DefaultStack::new(size)?),
            }
        }
        Ok(())
    }

    /// Whether an address lies in the page that guards the end of a stack.
    pub fn is_past_stack(&self, address: DeviceAddress) -> bool {
        self.stacks.iter().any(|stack| address.to_real().addr().wrapping_sub(stack.limit().get()) < 4096)
    }
}

/// Memory that is mapped again when more is needed.
#[derive(Default)]
pub struct Growing(Option<Pages>);

impl Growing {
    /// At least `size` bytes, with any contents.
    pub fn reserve(&mut self, size: u64) -> io::Result<DeviceAddress> {
        let pages = match self.0.take_if(|pages| pages.size() as u64 >= size) {
            Some(pages) => pages,
            None => Pages::new(size.max(1) as usize)?,
        };
        Ok(DeviceAddress::from_real(self.0.insert(pages).start()))
    }
}
