//! What the checker's marks on values mean, and what becomes of them.
//!
//! - A pointer that the kernel loads is marked with the variable that it belongs to. So an overrun is seen even when
//!   it lands in another variable of the same allocation.
//! - A value from memory that is undefined or stale is marked with that read. It is reported only once it is used, for
//!   compilers load values that they then drop, and copy a struct's padding.

use oxacc_interp::{AccessKind, Mark, Mask, Tag, WarpAccess};
use oxacc_ir::{Conversion, IntOp, Op};
use rustc_hash::FxHashMap;

use super::{SiteId, Watcher};
use crate::host::{WORD, is_device_address, peek};
use crate::memory::{AllocationId, Variable, overlap};

/// The size of the table that follows marks through stacks and broadcast buffers.
const SPILL_SLOTS: usize = 1 << 13;
/// Never-written memory is taken for padding if anything within an aligned stretch of this size has been written.
const PADDING_REACH: u64 = 256;
/// Stands for a value made from several pointers, and for any pointer computed from it.
const MIXED: Tag = Tag(u32::MAX);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Defect {
    Undefined,
    Stale,
}

/// A read of memory that should not be used.
#[derive(Clone, Copy)]
pub struct Suspect {
    pub site: SiteId,
    pub defect: Defect,
    pub address: u64,
    pub size: u64,
    /// Whether merely copying it is no error.
    may_be_padding: bool,
}

enum Meaning {
    /// A pointer into this variable.
    Pointer(Box<Variable>),
    /// A pointer from device memory, which may be biased by an array's lower bound. Its first use shows its variable.
    UnusedPointer,
    /// A pointer into no known variable.
    LoosePointer,
    Suspect(Suspect),
}

#[derive(Default)]
pub struct Marks {
    meanings: Vec<Meaning>,
    /// By the address that a pointer was loaded from, and its value.
    pointers: FxHashMap<(u64, u64), Tag>,
    suspects: FxHashMap<(SiteId, AllocationId, Defect, bool), Tag>,
    /// Addresses that hold a marked value. One may push out another, which only loses a finding.
    spills: Vec<(u64, Tag)>,
}

impl Marks {
    fn add(meanings: &mut Vec<Meaning>, meaning: Meaning) -> Tag {
        meanings.push(meaning);
        Tag(meanings.len() as u32 - 1)
    }

    #[inline]
    fn suspect(&self, mark: Mark) -> Option<Suspect> {
        match self.meanings.get(mark.tag.0 as usize) {
            Some(&Meaning::Suspect(suspect)) if !mark.lanes.is_empty() => Some(suspect),
            _ => None,
        }
    }

    pub fn spill_or_reload(&mut self, access: &WarpAccess<'_>, lanes: Mask) -> Mark {
        let mut mark = Mark::default();
        if self.spills.is_empty() && access.value_mark.lanes.is_empty() {
            return mark;
        }
        self.spills.resize(SPILL_SLOTS, Default::default());
        for lane in lanes.iter() {
            let address = access.addresses[lane];
            let word = address / WORD;
            let slot =
                &mut self.spills[(word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SPILL_SLOTS.ilog2())) as usize];
            match access.kind {
                AccessKind::Read if slot.0 == address => mark.overwrite(Mask::only(lane), Mark { lanes, tag: slot.1 }),
                AccessKind::Read => {}
                _ if access.value_mark.lanes.contains(lane) => *slot = (address, access.value_mark.tag),
                _ if slot.0 / WORD == word => *slot = Default::default(),
                _ => {}
            }
        }
        mark
    }
}

impl Watcher<'_> {
    /// Marks what is about to be read, if it is one pointer for all lanes. An argument points into its variable.
    #[inline]
    pub(super) fn mark_pointer(&mut self, access: &WarpAccess<'_>, lanes: Mask, is_argument: bool) -> Mark {
        let address = access.addresses[lanes.first()];
        if access.kind != AccessKind::Read || access.size != WORD {
            return Mark::default();
        }
        let pointer = peek(address, access.size);
        if !is_device_address(pointer) {
            return Mark::default();
        }
        let (memory, Marks { meanings, pointers, .. }) = (&self.checker.memory, &mut self.marks);
        let tag = *pointers.entry((address, pointer)).or_insert_with(|| {
            let variable = memory.find(pointer).and_then(|id| memory[id].variable_at(pointer));
            let variable = variable.filter(|variable| is_argument && variable.span.start == pointer);
            Marks::add(
                meanings,
                variable.map_or(Meaning::UnusedPointer, |variable| Meaning::Pointer(variable.clone().into())),
            )
        });
        Mark { lanes: access.within(lanes, &(address..address + 1)), tag }
    }

    /// Reports and gives the lanes whose address has left its pointer's variable.
    #[inline]
    pub(super) fn check_bounds(&mut self, site: SiteId, access: &WarpAccess<'_>) -> Mask {
        let (Mark { lanes, tag }, memory) = (access.address_mark, &self.checker.memory);
        let variable_at =
            |lane: usize| memory[memory.find(access.addresses[lane])?].variable_at(access.addresses[lane]);
        let Some(meaning) = self.marks.meanings.get_mut(tag.0 as usize).filter(|_| !lanes.is_empty()) else {
            return Mask::NONE;
        };
        if let Meaning::UnusedPointer = meaning {
            *meaning = variable_at(lanes.first())
                .map_or(Meaning::LoosePointer, |variable| Meaning::Pointer(variable.clone().into()));
        }
        let Meaning::Pointer(home) = meaning else { return Mask::NONE };
        let outside = lanes - access.within(lanes, &home.span);
        if outside.is_empty() {
            return outside;
        }
        let is_sibling = |variable: &Variable| home.host.is_some() && variable.displacement() == home.displacement();
        let strays = outside.filter(|lane| !variable_at(lane).is_some_and(is_sibling));
        if !strays.is_empty() {
            let home = home.clone();
            self.report_overrun(site, access, strays.first(), &home);
        }
        strays
    }

    /// The tag for a read of defective memory.
    pub(super) fn suspect(
        &mut self,
        site: SiteId,
        id: AllocationId,
        defect: Defect,
        access: &WarpAccess<'_>,
        lane: usize,
    ) -> Tag {
        let (address, allocation) = (access.addresses[lane], &self.checker.memory[id]);
        let around = address - (address - allocation.span.start) % PADDING_REACH;
        let around = overlap(
            &(around..around + PADDING_REACH),
            allocation.variable_at(address).map_or(&allocation.span, |variable| &variable.span),
        );
        let may_be_padding = defect == Defect::Undefined && !self.is_blank(id, around);
        let suspect = Suspect { site, defect, address, size: access.size, may_be_padding };
        let Marks { meanings, suspects, .. } = &mut self.marks;
        let tag = *suspects
            .entry((site, id, defect, may_be_padding))
            .or_insert_with(|| Marks::add(meanings, Meaning::LoosePointer));
        meanings[tag.0 as usize] = Meaning::Suspect(suspect);
        tag
    }

    /// A value decides something.
    #[inline]
    pub(super) fn use_value(&mut self, mark: Mark) {
        if let Some(suspect) = self.marks.suspect(mark) {
            self.report_suspect(suspect);
        }
    }

    /// A value is stored where other threads or the host can see it. Gives the lanes that leave memory undefined.
    #[inline]
    pub(super) fn store_value(&mut self, mark: Mark) -> Mask {
        if self.marks.suspect(mark).is_some_and(|suspect| suspect.may_be_padding) {
            return mark.lanes;
        }
        self.use_value(mark);
        Mask::NONE
    }

    /// The mark on the result of an operation. 64-bit values are taken apart and put together around shuffles, so
    /// what merely moves bits keeps a mark.
    #[inline]
    pub(super) fn propagate(&mut self, op: Op, operands @ [a, b, _]: [Mark; 3]) -> Mark {
        use Conversion::*;
        let both = Mark { lanes: a.lanes & b.lanes, ..a };
        let (has_a, has_b) = (!a.lanes.is_empty(), !b.lanes.is_empty());
        let is_suspect = operands.iter().any(|&mark| self.marks.suspect(mark).is_some());
        match op {
            Op::Convert(Truncate | ZeroExtend | SignExtend | Bitcast) => a,
            Op::Int(IntOp::Shl | IntOp::ShrU | IntOp::ShrS) if !has_b => a,
            // Setting a bit-field leaves that part defined, which one mark cannot tell.
            Op::Int(IntOp::And | IntOp::Or) if is_suspect => both,
            _ if is_suspect => {
                operands.into_iter().for_each(|mark| self.use_value(mark));
                Mark::default()
            }
            Op::Int(IntOp::Add) if has_a != has_b => {
                if has_a {
                    a
                } else {
                    b
                }
            }
            Op::Int(IntOp::Sub | IntOp::And) if !has_b => a,
            Op::Int(IntOp::Or) if has_a && has_b && a.tag == b.tag => both,
            Op::Int(IntOp::Sub) if has_a && a.tag == b.tag && a.tag != MIXED => Mark::default(),
            Op::Int(_) => Mark { lanes: a.lanes | b.lanes, tag: MIXED },
            _ => Mark::default(),
        }
    }
}
