//! The last write and one read of each byte in the running launch, and what they leave behind for later ones.
//!
//! A page of an allocation gets cells when the launch first touches it. A cell covers as many bytes as the smallest
//! access to its page, so an array of doubles costs its own size.

use std::sync::Arc;

use oxacc_interp::{AccessKind, Mark, Mask, Spread, WarpAccess};

use rustc_hash::FxHashMap;

use super::marks::Defect;
use super::order::{Order, RecordId, Relation};
use super::{SiteId, Watcher};
use crate::bits::Bits;
use crate::host::{PAGE, WORD, peek};
use crate::memory::{Allocation, AllocationId, Origin, Span, overlap};
use crate::queues::{Footprint, Work};

/// One thread's access: a record, a warp, a lane and two flags. Zero is none.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp(u32);

impl Stamp {
    /// On a write: it has been read since.
    const WAS_READ: u32 = 1;
    /// On a write: it copied memory that had never been written.
    const UNDEFINED: u32 = 2;

    const LANE: u32 = 31 << 2;
    const WARP: u32 = 31 << 7;

    #[inline]
    fn new(record: RecordId, warp: usize, lane: usize) -> Self {
        Self(record << 12 | (warp as u32) << 7 | (lane as u32) << 2)
    }

    #[inline]
    pub fn record(self) -> RecordId {
        self.0 >> 12
    }

    #[inline]
    pub fn lane(self) -> usize {
        (self.0 >> 2 & 31) as usize
    }

    #[inline]
    fn has(self, flag: u32) -> bool {
        self.0 & flag != 0
    }

    #[inline]
    fn exists(self) -> bool {
        self.0 != 0
    }
}

#[derive(Clone, Copy, Default)]
struct Cell {
    write: Stamp,
    /// Of two reads that nothing orders the earlier is kept, since more writes can conflict with it.
    read: Stamp,
}

pub struct Page {
    /// A cell covers two to the power of this many bytes.
    shift: u32,
    cells: Vec<Cell>,
    /// Whether any byte was undefined or stale when the launch came here.
    has_defects: bool,
    /// The bytes that the host has changed since they were copied.
    stale: Option<Bits>,
}

impl Page {
    fn new(allocation: &mut Allocation, number: usize, shift: u32) -> Self {
        let start = allocation.span.start + (number * PAGE) as u64;
        let span = start..allocation.span.end.min(start + PAGE as u64);
        let stale = stale_bytes(allocation, span.clone());
        let has_defects = stale.is_some() || allocation.defined.find(allocation.offsets(span.clone()), false).is_some();
        let size = (span.end - span.start).next_multiple_of(WORD) as usize;
        Self { shift, cells: vec![Cell::default(); size >> shift], has_defects, stale }
    }

    fn split(&mut self, shift: u32) {
        self.cells = self.cells.iter().flat_map(|&cell| std::iter::repeat_n(cell, 1 << (self.shift - shift))).collect();
        self.shift = shift;
    }
}

fn stale_bytes(allocation: &mut Allocation, page: Span) -> Option<Bits> {
    let mut stale = None;
    for index in allocation.variables_in(page.clone()) {
        let variable = &allocation.variables[index];
        let Some(displacement) = variable.displacement() else { continue };
        for address in allocation.host_changes(overlap(&page, &variable.span), displacement) {
            let offset = (address - page.start) as usize;
            stale.get_or_insert_with(|| Bits::new(PAGE)).set(offset..offset + 1, true);
        }
    }
    stale
}

/// Tells whether earlier accesses are ordered before those of one warp. Neighbouring cells mostly have one record.
struct Judge<'a> {
    order: &'a Order,
    warp: usize,
    last: (RecordId, Relation),
}

impl Judge<'_> {
    #[inline(always)]
    fn is_ordered(&mut self, earlier: Stamp, lane: usize) -> bool {
        if earlier.record() != self.last.0 {
            let relation =
                if earlier.exists() { self.order.relation(earlier.record(), self.warp) } else { Relation::Ordered };
            self.last = (earlier.record(), relation);
        }
        self.last.1 == Relation::Ordered || self.last.1 == Relation::SameWarp && earlier.lane() == lane
    }
}

/// Records the accesses that plainly conflict with nothing, which nearly all do, without a branch on the cell.
struct QuickVisit<const WRITES: bool> {
    record: RecordId,
    warp: usize,
    /// [`Order::landmarks`] as stamps.
    landmarks: [u32; 3],
}

impl<const WRITES: bool> QuickVisit<WRITES> {
    /// Gives the lanes that need a closer look.
    #[inline(always)]
    fn run(&self, allocation: &mut Allocation, access: &WarpAccess<'_>, mut lanes: Mask) -> Mask {
        let (start, shift, all) = (allocation.span.start, access.size.ilog2(), lanes);
        // A second lane shows all that further ones would.
        let is_repetitive = !WRITES && access.spread == Spread::Same;
        if is_repetitive {
            lanes = Mask::only(lanes.first()) | Mask::only(lanes.last());
        }
        let mut left = Mask::NONE;
        while !lanes.is_empty() {
            let (first, offset) = (lanes.first(), (access.addresses[lanes.first()] - start) as usize);
            let page = allocation.pages.get_mut(offset / PAGE).and_then(Option::as_mut);
            let Some(page) = page.filter(|page| page.shift == shift) else {
                return if is_repetitive { all } else { left | lanes };
            };
            let (cells, has_defects) = (&mut page.cells[(offset % PAGE) >> shift..], page.has_defects);
            if access.spread == Spread::Consecutive {
                let count = ((lanes.0 >> first).trailing_ones() as usize).min(cells.len());
                let run = Mask(u32::MAX >> (u32::BITS as usize - count) << first);
                let mut is_done = true;
                for (lane, cell) in (first..).zip(&mut cells[..count]) {
                    is_done &= self.visit(cell, lane, has_defects);
                }
                // A second look at those that are done does no harm.
                left |= if is_done { Mask::NONE } else { run };
                lanes -= run;
            } else {
                left.0 |= u32::from(!self.visit(&mut cells[0], first, has_defects)) << first;
                lanes -= Mask::only(first);
            }
        }
        if is_repetitive && !left.is_empty() { all } else { left }
    }

    #[inline(always)]
    fn visit(&self, cell: &mut Cell, lane: usize, has_defects: bool) -> bool {
        let (own, [block_start, all_met, lanes_met]) = (Stamp::new(self.record, self.warp, lane), self.landmarks);
        let is_ordered = |Stamp(earlier): Stamp| {
            let in_warp = ((earlier ^ own.0) & Stamp::WARP == 0)
                & ((earlier < lanes_met) | ((earlier ^ own.0) & Stamp::LANE == 0));
            (earlier == 0) | (earlier >= block_start) & ((earlier < all_met) | in_warp)
        };
        let Cell { write, read } = *cell;
        if WRITES {
            let is_done = is_ordered(write) & is_ordered(read);
            cell.write = if is_done { own } else { write };
            is_done
        } else {
            cell.write.0 |= u32::from(write.exists()) * Stamp::WAS_READ;
            cell.read = if is_ordered(read) { own } else { read };
            is_ordered(write) & !write.has(Stamp::UNDEFINED) & (write.exists() | !has_defects)
        }
    }
}

/// What one access of a warp came upon.
#[derive(Default)]
struct Encounters {
    undefined: Mask,
    stale: Mask,
    /// An earlier write and an earlier read that conflict, each with the lane that met it.
    conflicts: [Option<(Stamp, usize)>; 2],
}

impl Watcher<'_> {
    /// Checks and records the accesses of some lanes to one allocation. Gives the mark of what they read.
    pub(super) fn track(&mut self, site: SiteId, id: AllocationId, access: &WarpAccess<'_>, lanes: Mask) -> Mark {
        if self.order.is_full() {
            self.settle();
            self.order.restart();
            self.sites.iter_mut().for_each(|site| site.records.fill(0));
        }
        let found = if access.kind == AccessKind::Read {
            self.visit::<false>(site, id, access, lanes, Mask::NONE)
        } else {
            let state = &mut self.sites[site];
            let first = *state.stored.get_or_insert(access.values[lanes.first()]);
            state.stored_others = state.stored_others || !lanes.filter(|lane| access.values[lane] != first).is_empty();
            let undefined = self.store_value(access.value_mark.on(lanes));
            self.visit::<true>(site, id, access, lanes, undefined)
        };
        for (earlier, lane) in found.conflicts.into_iter().flatten() {
            self.note_race(site, access, lane, earlier);
        }
        let (defect, defective) =
            if found.stale.is_empty() { (Defect::Undefined, found.undefined) } else { (Defect::Stale, found.stale) };
        if defective.is_empty() {
            return self.mark_pointer(access, lanes, false);
        }
        let mark = Mark { lanes: defective, tag: self.suspect(site, id, defect, access, defective.first()) };
        if access.kind == AccessKind::Update {
            self.use_value(mark);
        }
        mark
    }

    #[inline]
    fn visit<const WRITES: bool>(
        &mut self,
        site: SiteId,
        id: AllocationId,
        access: &WarpAccess<'_>,
        lanes: Mask,
        undefined: Mask,
    ) -> Encounters {
        let &WarpAccess { warp, size, addresses, values, synchronising, .. } = access;
        let record = self.order.record(&mut self.sites[site].records[warp], site, warp, synchronising);
        let lanes = match self.order.landmarks(warp) {
            Some(landmarks) if undefined.is_empty() && access.kind != AccessKind::Update => {
                let landmarks = landmarks.map(|time| Stamp::new(time, 0, 0).0);
                QuickVisit::<WRITES> { record, warp, landmarks }.run(&mut self.checker.memory[id], access, lanes)
            }
            _ => lanes,
        };
        let [mut writes, mut reads] =
            [(); 2].map(|()| Judge { order: &self.order, warp, last: (0, Relation::Ordered) });
        let (allocation, shift, mut found) = (&mut self.checker.memory[id], size.ilog2(), Encounters::default());
        let (start, reads_too) = (allocation.span.start, access.kind != AccessKind::Write);
        for lane in lanes.iter() {
            let offset = (addresses[lane] - start) as usize;
            let page = match allocation.pages.get_mut(offset / PAGE) {
                Some(Some(page)) if page.shift <= shift => page,
                _ => {
                    self.touched.extend(prepare_page(allocation, offset / PAGE, shift).then_some((id, offset / PAGE)));
                    allocation.pages[offset / PAGE].as_mut().expect("it has just been made")
                }
            };
            let (own, first) = (Stamp::new(record, warp, lane), (offset % PAGE) >> page.shift);
            let (mut is_defined, mut is_stale) = (false, false);
            for (index, cell) in page.cells[first..first + (size as usize >> page.shift)].iter_mut().enumerate() {
                if reads_too && cell.write.exists() {
                    cell.write.0 |= Stamp::WAS_READ;
                    is_defined |= !cell.write.has(Stamp::UNDEFINED);
                } else if reads_too && page.has_defects {
                    let byte = offset + (index << page.shift);
                    is_defined |= allocation.defined.any(byte..byte + 1);
                    is_stale |= page
                        .stale
                        .as_ref()
                        .is_some_and(|stale| stale.any(byte % PAGE..byte % PAGE + (1 << page.shift)));
                } else {
                    is_defined = true;
                }
                if !writes.is_ordered(cell.write, lane) {
                    let is_atomic = (!WRITES || synchronising) && self.order.get(cell.write.record()).synchronising;
                    // An earlier lane of this very instruction has not yet stored its value.
                    let other = cell.write.lane();
                    let is_pending = cell.write.record() == record
                        && access.lanes.contains(other)
                        && other < lane
                        && addresses[other] == addresses[lane];
                    let is_silent = !reads_too
                        && values[lane] == if is_pending { values[other] } else { peek(addresses[lane], size) };
                    if !is_atomic && !is_silent {
                        found.conflicts[0].get_or_insert((cell.write, lane));
                    }
                }
                let follows_read = reads.is_ordered(cell.read, lane);
                if WRITES {
                    if !follows_read && !synchronising && values[lane] != peek(addresses[lane], size) {
                        found.conflicts[1].get_or_insert((cell.read, lane));
                    }
                    cell.write = Stamp(own.0 | if undefined.contains(lane) { Stamp::UNDEFINED } else { 0 });
                } else if follows_read {
                    cell.read = own;
                }
            }
            found.undefined.0 |= u32::from(!is_defined) << lane;
            found.stale.0 |= u32::from(is_stale) << lane;
        }
        found
    }

    /// Whether nothing has been written anywhere in a span within one page.
    pub(super) fn is_blank(&self, id: AllocationId, span: Span) -> bool {
        let allocation = &self.checker.memory[id];
        let offsets = allocation.offsets(span);
        let is_written = |offset: usize| {
            allocation.pages[offset / PAGE]
                .as_ref()
                .is_some_and(|page| page.cells[(offset % PAGE) >> page.shift].write.exists())
        };
        !allocation.defined.any(offsets.clone()) && !offsets.into_iter().any(is_written)
    }

    /// Moves what the cells know into the state that lasts between launches, and drops them.
    pub(super) fn settle(&mut self) {
        let mut footprints = FxHashMap::<(AllocationId, SiteId), Vec<Span>>::default();
        self.touched.sort_unstable_by_key(|&(_, number)| number);
        for (id, number) in std::mem::take(&mut self.touched) {
            let allocation = &mut self.checker.memory[id];
            let Some(page) = allocation.pages[number].take().filter(|_| allocation.origin != Origin::Shared) else {
                continue;
            };
            // What a cell comes to: the instruction that decides it, and the flags of its write.
            let outcome = |cell: &Cell| {
                let stamp = if cell.write.exists() { cell.write } else { cell.read };
                stamp.exists().then(|| (self.order.get(stamp.record()).site as SiteId, cell.write.0 & 3))
            };
            let mut start = allocation.span.start + (number * PAGE) as u64;
            let look_alike = |a: &Cell, b: &Cell| (a.write.0 ^ b.write.0 | a.read.0 ^ b.read.0) & !Stamp::LANE == 0;
            for run in page.cells.chunk_by(|a, b| look_alike(a, b) || outcome(a) == outcome(b)) {
                let span = start..start + (run.len() << page.shift) as u64;
                start = span.end;
                let Some((site, flags)) = outcome(&run[0]) else { continue };
                if run[0].write.exists() {
                    allocation.write(span.clone(), flags & Stamp::UNDEFINED == 0);
                }
                if run[0].write.exists() && flags == 0 && !self.is_openmp {
                    allocation.leave_result(span.clone(), &self.sites[site].place);
                } else {
                    allocation.read(span.clone());
                }
                if self.moment.is_some() {
                    let spans = footprints.entry((id, site)).or_default();
                    match spans.last_mut() {
                        Some(last) if last.end == span.start => last.end = span.end,
                        _ => spans.push(span),
                    }
                }
            }
        }
        let mut footprints: Vec<_> = footprints.into_iter().collect();
        footprints.sort_by_key(|((_, site), spans)| (*site, spans[0].start));
        for (((id, site), spans), moment) in footprints.into_iter().zip(self.moment.into_iter().cycle()) {
            let state = &self.sites[site];
            let (work, writes) = (Work::Kernel(Arc::clone(&state.place)), state.kind != AccessKind::Read);
            self.checker
                .add_footprint(id, Footprint { moment, work, writes, synchronising: state.synchronising, spans });
        }
    }
}

/// Gives a page cells of at most the given size. Tells whether it had none.
#[cold]
fn prepare_page(allocation: &mut Allocation, number: usize, shift: u32) -> bool {
    allocation.pages.resize_with(((allocation.span.end - allocation.span.start) as usize).div_ceil(PAGE), || None);
    if let Some(page) = &mut allocation.pages[number] {
        page.split(shift);
        return false;
    }
    allocation.pages[number] = Some(Box::new(Page::new(allocation, number, shift)));
    true
}
