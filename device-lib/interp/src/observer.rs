//! What the interpreter tells a checker.
//!
//! An observer may put a [`Mark`] on a value that is loaded. The interpreter carries it along wherever the value is
//! only moved (edges, calls, returns, shuffles) and asks the observer what becomes of it in arithmetic.

use std::ops::Range;

use oxacc_ir::{FunctionId, Location, Module, Op, SystemCall, Value};
use oxacc_machine::DeviceAddress;

use crate::{Lanes, Mask};

/// An instruction of the module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Site {
    pub function: FunctionId,
    pub inst: Value,
}

impl Site {
    /// Where it came from.
    pub fn location(self, module: &Module) -> Location {
        module.functions[self.function].values[self.inst].location
    }
}

/// A number that means something to the observer alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tag(pub u32);

/// A tag on some lanes of a register. A register has room for one, so an older mark may be lost.
#[derive(Clone, Copy, Debug, Default)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Mark {
    pub lanes: Mask,
    pub tag: Tag,
}

impl Mark {
    /// The part of it that is on these lanes.
    #[inline]
    #[must_use]
    pub fn on(self, lanes: Mask) -> Self {
        Self { lanes: self.lanes & lanes, ..self }
    }

    /// Follows the writing of a value with the mark `new` to some lanes.
    #[inline]
    pub fn overwrite(&mut self, written: Mask, new: Self) {
        let new = new.on(written);
        self.lanes -= written;
        if !new.lanes.is_empty() {
            *self = Self { lanes: if new.tag == self.tag { self.lanes | new.lanes } else { new.lanes }, ..new };
        }
    }
}

/// What an instruction does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessKind {
    /// A load.
    Read,
    /// A store.
    Write,
    /// An atomic operation that reads and writes, other than an exchange, which counts as a store.
    Update,
}

/// How the addresses of a [`WarpAccess`] lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    /// They are all the same.
    Same,
    /// Each lane's follows that of the lane before.
    Consecutive,
    /// In any other way.
    Scattered,
}

/// One memory instruction of a group, which is about to run.
#[derive(Clone, Copy, Debug)]
pub struct WarpAccess<'a> {
    /// The instruction, or the call of the library function that it is in.
    pub site: Site,
    /// The warp's number in its block.
    pub warp: usize,
    /// The lanes that run it.
    pub lanes: Mask,
    /// What it does.
    pub kind: AccessKind,
    /// Whether it is atomic or volatile.
    pub synchronising: bool,
    /// The bytes that each lane accesses.
    pub size: u64,
    /// The addresses of the real memory: one in local memory has been led to its thread's own.
    pub addresses: &'a Lanes,
    /// How they lie.
    pub spread: Spread,
    /// The lowest and the highest of them.
    pub bounds: [u64; 2],
    /// Whether all are aligned.
    pub is_aligned: bool,
    /// The mark on the address.
    pub address_mark: Mark,
    /// What is stored, unless it is a load.
    pub values: &'a Lanes,
    /// The mark on that.
    pub value_mark: Mark,
}

impl WarpAccess<'_> {
    /// Those of `lanes` whose address is in a range.
    #[inline]
    pub fn within(&self, lanes: Mask, range: &Range<u64>) -> Mask {
        match self.bounds {
            [lowest, highest] if range.start <= lowest && highest < range.end => lanes,
            _ => lanes.filter(|lane| range.contains(&self.addresses[lane])),
        }
    }
}

/// What an observer makes of a [`WarpAccess`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Verdict {
    /// The lanes that must not touch memory. They read zeros.
    pub skipped: Mask,
    /// The mark on what is read.
    pub mark: Mark,
}

/// Follows the blocks of a launch.
pub trait Observer {
    /// A block starts, with its shared memory and all its threads' local memory at these addresses.
    fn start_block(&mut self, block: u64, shared: Range<DeviceAddress>, local: Range<DeviceAddress>);

    /// Memory is about to be accessed.
    fn access(&mut self, access: &WarpAccess<'_>) -> Verdict;

    /// An operand of an arithmetic instruction has a mark on a lane that runs it. Gives the result's mark.
    fn compute(&mut self, _op: Op, _operands: [Mark; 3]) -> Mark {
        Mark::default()
    }

    /// Lanes of a warp have waited for each other.
    fn synchronise_warp(&mut self, warp: usize);

    /// These warps have met at a barrier. `absent` threads were expected there and had exited instead.
    fn pass_barrier(&mut self, _site: Site, _warps: Mask, _absent: u32) {}

    /// Lanes of a warp have run a memory fence, or an access that implies one.
    fn fence(&mut self, _warp: usize) {}

    /// Gives a result if a call with this first argument is to have no effect. `vprintf` still gives its own.
    fn stand_in(&mut self, _call: SystemCall, _argument: u64) -> Option<u64> {
        None
    }
}
