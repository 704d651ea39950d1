//! Private copies of the stretches of memory that a kernel's atomic operations keep hitting.
//!
//! A window opens once enough operations have gone straight to memory to pay for closing it again. It starts out as
//! the operation's identity, and closing it applies to memory whatever has changed.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use oxacc_ir::{AtomicOp, Combine, FloatOp, IntOp, Space, Type, atomic_update};
use oxacc_machine::DeviceAddress;

/// The most that one kernel has.
pub const WINDOWS: usize = 4;
/// A larger window would not stay in the processor's own cache.
const MOST_BYTES: u64 = 256 << 10;
const LEAST_MISSES: u64 = 16;

/// An atomic operation whose applications can be regrouped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gathering {
    pub op: AtomicOp,
    /// Of 32 or 64 bits.
    pub ty: Type,
}

impl Gathering {
    fn all() -> impl Iterator<Item = Self> {
        use IntOp::*;
        let ints = [Add, Mul, And, Or, Xor, MinS, MinU, MaxS, MaxU].map(Combine::Int);
        let floats = [FloatOp::Add, FloatOp::Mul, FloatOp::Min, FloatOp::Max].map(Combine::Float);
        let ints = ints.into_iter().flat_map(|combine| [Type::I32, Type::I64].map(|ty| (combine, ty)));
        let floats = floats.into_iter().flat_map(|combine| [Type::F32, Type::F64].map(|ty| (combine, ty)));
        let combining = ints.chain(floats).map(|(combine, ty)| Self { op: AtomicOp::Combine(combine), ty });
        combining.chain([Self { op: AtomicOp::AddFlushing, ty: Type::F32 }])
    }

    /// The number by which compiled code names it, if a window can gather it.
    pub fn code(self) -> Option<u32> {
        Self::all().position(|other| other == self).map(|code| code as u32)
    }

    fn identity(self) -> u64 {
        if let AtomicOp::Combine(combine) = self.op { combine } else { Combine::Float(FloatOp::Add) }.identity(self.ty)
    }
}

/// Compiled code reads the public fields.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Window {
    /// The first device address that it covers. Like the size, it is a multiple of eight.
    pub start: u64,
    /// Zero while it is closed.
    pub size: u64,
    /// The device address of the copy.
    pub copy: DeviceAddress,
    cells: Vec<u64>,
    gathering: Option<Gathering>,
    /// The operations that have missed it since it last opened, and the range of all that have.
    misses: u64,
    seen: Option<(u64, u64)>,
    /// The kernel uses that memory in other ways too.
    is_barred: bool,
}

impl Window {
    /// Forgets the last kernel, even one that failed.
    pub fn reset(&mut self) {
        *self = Self { cells: std::mem::take(&mut self.cells), ..Self::default() };
    }

    /// Learns of an operation that went straight to memory.
    ///
    /// # Safety
    ///
    /// As for [`Self::close`].
    pub unsafe fn note_miss(&mut self, code: u32, address: u64) {
        let cell = address & !7;
        let (first, last) = self.seen.map_or((cell, cell), |(first, last)| (first.min(cell), last.max(cell)));
        (self.seen, self.misses) = (Some((first, last)), self.misses + 1);
        let span = last - first;
        if self.is_barred || span >= MOST_BYTES || self.misses < LEAST_MISSES + span / 32 {
            return;
        }
        // SAFETY: the caller vouches for it.
        unsafe { self.close() };
        let gathering = *self.gathering.insert(Gathering::all().nth(code as usize).expect("a code"));
        let identity = gathering.identity();
        self.cells.clear();
        self.cells.resize(
            span as usize / 8 + 1,
            if gathering.ty.bytes() == 4 { identity << 32 | identity } else { identity },
        );
        (self.start, self.size, self.misses) = (first, span + 8, 0);
        self.copy = DeviceAddress::from_real(self.cells.as_mut_ptr());
    }

    /// Closes it for the rest of this stretch of blocks.
    ///
    /// # Safety
    ///
    /// As for [`Self::close`].
    pub unsafe fn bar(&mut self) {
        self.is_barred = true;
        // SAFETY: the caller vouches for it.
        unsafe { self.close() }
    }

    /// Applies what has been gathered.
    ///
    /// # Safety
    ///
    /// It writes where the kernel asked to, so the kernel's conditions apply.
    pub unsafe fn close(&mut self) {
        let Some(gathering @ Gathering { op, ty }) = self.gathering.take() else { return };
        let identity = gathering.identity();
        for offset in (0..std::mem::take(&mut self.size)).step_by(ty.bytes() as usize) {
            let gathered = ty.truncate(self.cells[offset as usize / 8] >> (offset % 8 * 8));
            if gathered == identity {
                continue;
            }
            let place = DeviceAddress(self.start + offset).to_real();
            let updated = |old| atomic_update(op, Space::Global, ty, old, gathered);
            // SAFETY: the kernel made an atomic access of this size there.
            unsafe {
                if ty.bytes() == 4 {
                    AtomicU32::from_ptr(place.cast()).update(SeqCst, SeqCst, |old| updated(old.into()) as u32);
                } else {
                    AtomicU64::from_ptr(place.cast()).update(SeqCst, SeqCst, updated);
                }
            }
        }
    }
}
