//! A block's own memory, and the instructions that access any memory.
//!
//! Every access is atomic to Rust, since blocks on other threads may race with it. Each runs in a guarded call, so an
//! address that leads nowhere is the kernel's fault and not the process's.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use std::sync::{Mutex, PoisonError};

use oxacc_ir::{Access, AtomicOp, Op, Ordering, Space, WARP_SIZE, atomic_update};
use oxacc_machine::guard::guarded;
use oxacc_machine::{DeviceAddress, FaultKind, Pages, STACK_BYTES};

use crate::block::{Machine, Result};
use crate::decode::Inst;
use crate::frames::Position;
use crate::warp::Warp;
use crate::{AccessKind, Lanes, Mask, Spread, Verdict, WarpAccess};

/// The distance between threads' stacks. It keeps their tops in different cache sets.
const STACK_STRIDE: u64 = STACK_BYTES + 256;

/// Mappings that no block is using. A fresh one costs more than a small kernel.
static SPARE_PAGES: Mutex<Vec<Pages>> = Mutex::new(Vec::new());

/// The threads' stacks, and after them the shared memory, which ends at a guard page.
pub struct BlockMemory {
    pages: Option<Pages>,
    local: Range<DeviceAddress>,
    shared: Range<DeviceAddress>,
}

impl BlockMemory {
    pub fn new(threads: usize, shared_size: u64) -> Self {
        let (local_size, shared_room) = (threads as u64 * STACK_STRIDE, shared_size.next_multiple_of(4096));
        let size = (local_size + shared_room) as usize;
        let spare = SPARE_PAGES.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let pages = spare.filter(|pages| pages.size() >= size).map_or_else(|| Pages::new(size), Ok);
        let pages = pages.unwrap_or_else(|error| panic!("no memory for the stacks of {threads} threads: {error}"));
        let start = DeviceAddress::from_real(pages.start());
        let shared = start.offset(pages.size() as u64 - shared_room);
        Self { pages: Some(pages), local: start..start.offset(local_size), shared: shared..shared.offset(shared_size) }
    }

    pub fn local(&self) -> Range<DeviceAddress> {
        self.local.clone()
    }

    pub fn shared(&self) -> Range<DeviceAddress> {
        self.shared.clone()
    }

    /// What makes an address in a space generic.
    #[inline]
    pub fn window(&self, space: Space) -> u64 {
        match space {
            Space::Shared => self.shared.start.0,
            Space::Local => DeviceAddress::LOCAL_WINDOW.0,
            _ => 0,
        }
    }

    /// Leads a generic address in local memory to a thread's own.
    #[inline]
    pub fn resolve(&self, warp: &Warp, lane: usize, address: DeviceAddress) -> DeviceAddress {
        let thread = (warp.index * WARP_SIZE as usize + lane) as u64;
        match address.0.wrapping_sub(DeviceAddress::LOCAL_WINDOW.0) {
            offset @ ..STACK_BYTES => self.local.start.offset(thread * STACK_STRIDE + offset),
            _ => address,
        }
    }
}

impl Drop for BlockMemory {
    fn drop(&mut self) {
        SPARE_PAGES.lock().unwrap_or_else(PoisonError::into_inner).extend(self.pages.take());
    }
}

impl Machine<'_> {
    /// Whether a generic address is in a space. As on a card, constants and parameters lie within global memory.
    pub fn is_in(&self, space: Space, address: DeviceAddress) -> bool {
        let within = |start: DeviceAddress, size: u64| address.0.wrapping_sub(start.0) < size;
        let (loaded, parameters) = (&self.kernel.loaded, self.launch.parameters);
        match space {
            Space::Generic => true,
            Space::Shared => self.memory.shared.contains(&address),
            Space::Local => within(DeviceAddress::LOCAL_WINDOW, STACK_BYTES),
            Space::Global => !self.is_in(Space::Shared, address) && !self.is_in(Space::Local, address),
            Space::Param => within(DeviceAddress::from_real(parameters.as_ptr()), parameters.len() as u64),
            Space::Const => loaded.module.variables.iter().any(|(id, variable)| {
                variable.space == space && within(loaded.variable_address(id), variable.size.unwrap_or(0))
            }),
        }
    }

    pub fn access_memory(&mut self, warp: &Warp, inst: &Inst, access: Access, at: Position, lanes: Mask) -> Result {
        let ty = if let Op::Store(_) = inst.op { inst.operand_types[1] } else { inst.ty };
        let size = u64::from(ty.bytes());
        let (given, window) = (self.frames[at.frame].get(inst.operands[0]), self.memory.window(access.space));
        let mut targets = Targets { at, lanes, size, addresses: *given, all_bits: 0 };
        lanes.each(|lane| {
            targets.addresses[lane] = targets.addresses[lane].wrapping_add(window);
            targets.all_bits |= targets.addresses[lane];
        });
        if targets.all_bits & DeviceAddress::LOCAL_WINDOW.0 != 0 {
            let addresses = &mut targets.addresses;
            lanes.each(|lane| addresses[lane] = self.memory.resolve(warp, lane, DeviceAddress(addresses[lane])).0);
        }
        let Verdict { skipped, mark } = self.observe(warp, inst, access, &targets);
        targets.lanes -= skipped;
        if !targets.is_aligned() || access.space == Space::Shared {
            self.check_addresses(warp, access.space, &targets)?;
        }

        let addresses = &targets.addresses;
        let (shared, frame) = (&self.memory.shared, &mut self.frames[at.frame]);
        let (results, [_, first, second]) = frame.split(inst);
        let current = Cell::new(0);
        let transfer = Transfer { inst, lanes: targets.lanes, addresses, first, second, shared, current: &current };
        // SAFETY: the addresses are aligned, and the launch's caller vouches for them. The transfer holds nothing.
        let outcome = unsafe {
            guarded(|| match size {
                1 => transfer.run::<AtomicU8>(results),
                2 => transfer.run::<AtomicU16>(results),
                4 => transfer.run::<AtomicU32>(results),
                _ => transfer.run::<AtomicU64>(results),
            })
        };
        skipped.iter().for_each(|lane| results[lane] = 0);
        frame.set_mark(inst.result, lanes, mark);
        match outcome {
            Ok(true) => self.polls = 0,
            Ok(false) => self.polls += u32::from(access.ordering != Ordering::Plain),
            Err(_) => {
                let lane = current.get();
                return Err(self.fault(FaultKind::IllegalAddress(DeviceAddress(addresses[lane])), warp, lane, at));
            }
        }
        Ok(())
    }

    /// Finds the faults that the processor would not.
    fn check_addresses(&self, warp: &Warp, space: Space, targets: &Targets) -> Result {
        let &Targets { at, lanes, size, ref addresses, .. } = targets;
        lanes.iter().try_for_each(|lane| {
            let address = DeviceAddress(addresses[lane]);
            let kind = if space == Space::Shared && !self.memory.shared.contains(&address) {
                FaultKind::IllegalAddress(address)
            } else if address.0 & (size - 1) != 0 {
                FaultKind::MisalignedAddress(address)
            } else {
                return Ok(());
            };
            Err(self.fault(kind, warp, lane, at))
        })
    }

    #[inline]
    fn observe(&mut self, warp: &Warp, inst: &Inst, access: Access, targets: &Targets) -> Verdict {
        let Some(observer) = &mut self.observer else { return Verdict::default() };
        let (&Targets { at, lanes, size, ref addresses, .. }, (spread, bounds)) = (targets, targets.spread());
        let frame = &self.frames[at.frame];
        let (kind, value) = match inst.op {
            Op::Load(_) => (AccessKind::Read, inst.operands[1]),
            Op::Store(_) | Op::Atomic(AtomicOp::Exchange, _) => (AccessKind::Write, inst.operands[1]),
            Op::Atomic(..) => (AccessKind::Update, inst.operands[1]),
            _ => (AccessKind::Update, inst.operands[2]),
        };
        if matches!(access.ordering, Ordering::Acquire | Ordering::Release | Ordering::AcquireRelease) {
            observer.fence(warp.index);
        }
        observer.access(&WarpAccess {
            site: self.frames.site(at),
            warp: warp.index,
            lanes,
            kind,
            synchronising: access.ordering != Ordering::Plain,
            size,
            addresses,
            spread,
            bounds,
            is_aligned: targets.is_aligned(),
            address_mark: frame.mark(inst.operands[0]).on(lanes),
            values: frame.get(value),
            value_mark: frame.mark(value).on(lanes),
        })
    }
}

/// Where one memory instruction goes.
struct Targets {
    at: Position,
    lanes: Mask,
    size: u64,
    addresses: Lanes,
    /// The bits that any of the lanes' addresses has.
    all_bits: u64,
}

impl Targets {
    fn is_aligned(&self) -> bool {
        self.all_bits & (self.size - 1) == 0
    }

    /// How the addresses lie, and the lowest and the highest.
    #[inline]
    fn spread(&self) -> (Spread, [u64; 2]) {
        let (first, last) = (self.lanes.first(), self.lanes.last());
        let (addresses, [start, end]) = (&self.addresses, [first, last].map(|lane| self.addresses[lane]));
        let is_stepping = |step: u64| {
            let (mut expected, mut difference) = (start, 0);
            self.lanes.each(|lane| {
                difference |= addresses[lane] ^ expected;
                expected = expected.wrapping_add(step);
            });
            difference == 0
        };
        if start == end && is_stepping(0) {
            (Spread::Same, [start, end])
        } else if end.checked_sub(start) == Some((last - first) as u64 * self.size) && is_stepping(self.size) {
            (Spread::Consecutive, [start, end])
        } else {
            let mut bounds = [start, start];
            self.lanes.each(|lane| bounds = [bounds[0].min(addresses[lane]), bounds[1].max(addresses[lane])]);
            (Spread::Scattered, bounds)
        }
    }
}

/// One memory instruction, with its addresses resolved.
struct Transfer<'a> {
    inst: &'a Inst,
    lanes: Mask,
    addresses: &'a Lanes,
    first: &'a Lanes,
    second: &'a Lanes,
    shared: &'a Range<DeviceAddress>,
    /// The lane whose turn it is, for when it faults.
    current: &'a Cell<usize>,
}

impl Transfer<'_> {
    /// Tells whether it may have changed memory.
    unsafe fn run<W: Word>(&self, results: &mut Lanes) -> bool {
        let Self { inst, lanes, addresses, first, second, .. } = *self;
        let word = |lane: usize| {
            // SAFETY: the cell is valid, and the caller vouches for the address. Being volatile keeps the write.
            unsafe {
                self.current.as_ptr().write_volatile(lane);
                &*DeviceAddress(addresses[lane]).to_real().cast::<W>()
            }
        };
        let mut changed = false;
        match inst.op {
            Op::Load(_) => lanes.each(|lane| results[lane] = word(lane).read()),
            Op::Store(_) => {
                lanes.each(|lane| word(lane).write(first[lane]));
                changed = true;
            }
            _ => lanes.iter().for_each(|lane| {
                let space =
                    if self.shared.contains(&DeviceAddress(addresses[lane])) { Space::Shared } else { Space::Global };
                let update = |old| match inst.op {
                    Op::Atomic(op, _) => atomic_update(op, space, inst.ty, old, first[lane]),
                    _ if old == first[lane] => second[lane],
                    _ => old,
                };
                results[lane] = word(lane).modify(update);
                changed |= update(results[lane]) != results[lane];
            }),
        }
        changed
    }
}

/// Memory of one width.
trait Word {
    fn read(&self) -> u64;
    fn write(&self, value: u64);
    /// Gives the old value.
    fn modify(&self, update: impl Fn(u64) -> u64) -> u64;
}

macro_rules! words {
    ($($atomic:ty),*) => {$(
        impl Word for $atomic {
            #[inline]
            fn read(&self) -> u64 {
                self.load(Acquire) as _
            }

            #[inline]
            fn write(&self, value: u64) {
                self.store(value as _, Release);
            }

            fn modify(&self, update: impl Fn(u64) -> u64) -> u64 {
                self.update(AcqRel, Acquire, |old| update(old as _) as _) as _
            }
        }
    )*};
}
words!(AtomicU8, AtomicU16, AtomicU32, AtomicU64);
