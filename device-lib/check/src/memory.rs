//! Allocations, the variables in them, and what is known of each byte between kernels.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut, Range};
use std::sync::Arc;

use oxacc_machine::DeviceAddress;
use slab::Slab;

use crate::bits::Bits;
use crate::host::PAGE;
use crate::kernel::Page;
use crate::queues::Footprint;
use crate::report::{Place, counted};
use crate::{Mirror, Names};

/// Device addresses.
pub type Span = Range<u64>;

/// How many copies an allocation remembers while it is not known which variables they concern.
const REMEMBERED_COPIES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AllocationId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Program,
    Freed,
    Pinned,
    Module,
    Shared,
}

pub struct Allocation {
    pub span: Span,
    pub origin: Origin,
    /// In order, and apart. Some of the allocation's variables may not be known.
    pub variables: Vec<Variable>,
    /// The bytes that have been written.
    pub defined: Bits,
    /// Those that equalled their host variable's after the last copy, and that no kernel has written since.
    pub mirrored: Bits,
    /// Those that a kernel wrote and nothing has read.
    pub unread: Bits,
    /// The host's copy of each variable's part of a page, by its address, as the last kernel to come there found it.
    pub host_snapshots: BTreeMap<u64, Vec<u8>>,
    /// The last kernel to write outside every known variable.
    last_write: Option<Arc<Place>>,
    /// Copies that went to no known variable.
    loose_copies: Vec<LooseCopy>,
    /// What work that may be unfinished has touched.
    pub footprints: Vec<Footprint>,
    /// The state of the running launch, if it has come here.
    pub pages: Vec<Option<Box<Page>>>,
}

#[derive(Clone, Debug, Default)]
pub struct Variable {
    pub span: Span,
    /// Where it starts on the host.
    pub host: Option<usize>,
    /// Its symbol, if it belongs to a module.
    pub symbol: Option<String>,
    /// Whether it lay inside an upload that libgomp merged from several. It got garbage unless it was one of them.
    pub may_hold_garbage: bool,
    last_write: Option<Arc<Place>>,
}

#[derive(Clone, PartialEq, Eq)]
struct LooseCopy {
    span: Span,
    host: usize,
}

impl Variable {
    pub fn named(span: Span, symbol: &str) -> Self {
        Self { span, symbol: Some(symbol.to_owned()), ..Self::default() }
    }

    /// How far its host copy lies from it. Separately mapped members of one struct have the same.
    pub fn displacement(&self) -> Option<u64> {
        self.host.map(|host| displacement(self.span.start, host))
    }
}

fn displacement(device: u64, host: usize) -> u64 {
    (host as u64).wrapping_sub(device)
}

pub fn overlap(a: &Span, b: &Span) -> Span {
    a.start.max(b.start)..a.end.min(b.end)
}

impl Allocation {
    pub fn new(span: Span, origin: Origin) -> Self {
        let size = if origin == Origin::Freed { 0 } else { (span.end - span.start) as usize };
        let [defined, mirrored, unread] = [(); 3].map(|()| Bits::new(size));
        let (variables, loose_copies, footprints, pages) = Default::default();
        let mut allocation = Self {
            span,
            origin,
            variables,
            defined,
            mirrored,
            unread,
            host_snapshots: BTreeMap::new(),
            last_write: None,
            loose_copies,
            footprints,
            pages,
        };
        if origin != Origin::Program {
            allocation.defined.set(0..size, true);
        }
        allocation
    }

    /// Keeps only what is needed to describe it.
    pub fn retire(&mut self) {
        *self = Self { variables: std::mem::take(&mut self.variables), ..Self::new(self.span.clone(), Origin::Freed) };
    }

    /// The offsets of the part of a span that has shadow state here.
    #[inline]
    pub fn offsets(&self, span: Span) -> Range<usize> {
        let end = if self.origin == Origin::Freed { self.span.start } else { self.span.end };
        let offset = |address: u64| (address.clamp(self.span.start, end) - self.span.start) as usize;
        offset(span.start)..offset(span.end)
    }

    /// The positions of the variables that a span touches.
    pub fn variables_in(&self, span: Span) -> Range<usize> {
        let first = self.variables.partition_point(|variable| variable.span.end <= span.start);
        first..first + self.variables[first..].partition_point(|variable| variable.span.start < span.end)
    }

    pub fn variable_at(&self, address: u64) -> Option<&Variable> {
        self.variables[self.variables_in(address..address + 1)].first()
    }

    /// How far the host's copy of a span lies from it, if that copy is at `host`.
    pub fn own_displacement(&self, span: &Span, host: usize) -> Option<u64> {
        let given = displacement(span.start, host);
        let is_own = match self.variable_at(span.start).and_then(Variable::displacement) {
            Some(known) => known == given,
            // An upload that reaches further is taken to be one that libgomp merged.
            None => self.loose_copies.iter().rfind(|copy| copy.span.contains(&span.start)).is_some_and(|copy| {
                displacement(copy.span.start, copy.host) == given || copy.span != *span && copy.span.end >= span.end
            }),
        };
        is_own.then_some(given)
    }

    pub fn read(&mut self, span: Span) {
        let offsets = self.offsets(span);
        self.unread.set(offsets, false);
    }

    pub fn write(&mut self, span: Span, defined: bool) {
        let offsets = self.offsets(span);
        self.defined.set(offsets.clone(), defined);
        self.mirrored.set(offsets, false);
    }

    /// Notes that a kernel wrote something that it did not read back.
    pub fn leave_result(&mut self, span: Span, place: &Arc<Place>) {
        let (offsets, variables) = (self.offsets(span.clone()), self.variables_in(span));
        self.unread.set(offsets, true);
        let unknown = variables.is_empty().then_some(&mut self.last_write);
        for last in self.variables[variables].iter_mut().map(|variable| &mut variable.last_write).chain(unknown) {
            if !last.as_ref().is_some_and(|last| Arc::ptr_eq(last, place)) {
                *last = Some(Arc::clone(place));
            }
        }
    }

    /// For each variable in a span that holds unread results, the first of them and the last place that wrote any.
    pub fn unread_results(&self, mut span: Span) -> impl Iterator<Item = (u64, &Place)> {
        let results = std::iter::from_fn(move || {
            let address = self.span.start + self.unread.find(self.offsets(span.clone()), true)? as u64;
            let variable = self.variable_at(address);
            let next_variable =
                || self.variables.iter().map(|variable| variable.span.start).find(|&start| start > address);
            span.start =
                variable.map(|variable| variable.span.end).or_else(next_variable).unwrap_or(span.end).min(span.end);
            Some((address, variable.and_then(|variable| variable.last_write.as_deref()).or(self.last_write.as_deref())))
        });
        results.filter_map(|(address, place)| Some((address, place?)))
    }

    /// Works out what a copy did to one variable, whose bytes it has already marked as mirrored.
    fn apply_copy(&mut self, index: usize, LooseCopy { span, host }: &LooseCopy) {
        let variable = &mut self.variables[index];
        let common = overlap(span, &variable.span);
        let is_own = variable.displacement() == Some(displacement(span.start, *host));
        let is_merged = !is_own && common != *span;
        if !common.is_empty() {
            variable.may_hold_garbage = is_merged && span.start < variable.span.start && variable.span.end < span.end;
            if !is_own && !is_merged {
                let offsets = self.offsets(common);
                self.mirrored.set(offsets, false);
            }
        }
    }
}

/// All of a device's allocations.
pub struct Memory {
    allocations: Slab<Allocation>,
    by_start: BTreeMap<u64, AllocationId>,
    /// What copies since the last launch suggest.
    fresh_guesses: Vec<Mirror>,
    pub names: Names,
}

impl Memory {
    pub fn new(names: Names) -> Self {
        Self { allocations: Slab::new(), by_start: BTreeMap::new(), fresh_guesses: Vec::new(), names }
    }

    pub fn allocations(&self) -> impl Iterator<Item = &Allocation> {
        self.by_start.values().map(|&id| &self[id])
    }

    pub fn insert(&mut self, allocation: Allocation) -> AllocationId {
        let start = allocation.span.start;
        self.remove_overlapping(start..allocation.span.end.max(start + 1));
        let id = AllocationId(self.allocations.insert(allocation));
        self.by_start.insert(start, id);
        id
    }

    pub fn remove_overlapping(&mut self, span: Span) {
        let first = self.find(span.start).map_or(span.start, |id| self[id].span.start);
        for (_, id) in self.by_start.extract_if(first..span.end, |_, _| true) {
            self.allocations.remove(id.0);
        }
    }

    pub fn find(&self, address: u64) -> Option<AllocationId> {
        self.at_or_below(address).filter(|&id| address < self[id].span.end)
    }

    fn at_or_below(&self, address: u64) -> Option<AllocationId> {
        self.by_start.range(..=address).next_back().map(|(_, &id)| id)
    }

    /// Notes that a span and the host memory at `host` have just been made equal.
    pub fn note_copy(&mut self, span: Span, host: usize, is_upload: bool) {
        let Some(id) = self.find(span.start) else { return };
        let allocation = &mut self.allocations[id.0];
        let first_page = span.start - (span.start - allocation.span.start) % PAGE as u64;
        allocation.host_snapshots.extract_if(first_page..span.end, |_, _| true).for_each(drop);
        let (copy, variables) = (LooseCopy { span: span.clone(), host }, allocation.variables_in(span.clone()));
        let goes_elsewhere = |variable: &Variable| variable.displacement() != Some(displacement(span.start, host));
        let has_host = allocation.variables[variables.clone()].iter().any(|variable| variable.host.is_some());
        if !is_upload && has_host && allocation.variables[variables.clone()].iter().any(goes_elsewhere) {
            return;
        }
        allocation.mirrored.set(allocation.offsets(span.clone()), true);
        if has_host {
            return variables.for_each(|index| allocation.apply_copy(index, &copy));
        }
        match allocation.loose_copies.iter().position(|known| *known == copy) {
            Some(position) => _ = allocation.loose_copies.remove(position),
            None => self.fresh_guesses.push(Mirror { device: DeviceAddress(span.start), host }),
        }
        allocation.loose_copies.push(copy);
        if allocation.loose_copies.len() > REMEMBERED_COPIES {
            let forgotten = allocation.loose_copies.remove(0);
            allocation.mirrored.set(allocation.offsets(forgotten.span), false);
        }
        if self.fresh_guesses.len() > REMEMBERED_COPIES * self.by_start.len() {
            self.fresh_guesses.drain(..self.fresh_guesses.len() / 2);
        }
    }

    pub fn guesses(&mut self, arguments: impl Iterator<Item = Mirror>) -> Vec<Mirror> {
        let mut guesses = std::mem::take(&mut self.fresh_guesses);
        for argument in arguments {
            let Some(id) = self.find(argument.device.0) else { continue };
            // A known variable may have been unmapped since.
            let known = self[id].variable_at(argument.device.0).and_then(Variable::displacement);
            let known = known
                .map(|displacement| Mirror { host: argument.device.0.wrapping_add(displacement) as usize, ..argument });
            guesses.extend(known.filter(|&known| known != argument).into_iter().chain([argument]));
        }
        guesses
    }

    pub fn confirm(&mut self, guess: Mirror, extent: Option<Range<usize>>) {
        let Some(id) = self.find(guess.device.0) else { return };
        let (allocation, displacement) = (&mut self[id], displacement(guess.device.0, guess.host));
        let present = allocation.variables_in(guess.device.0..guess.device.0 + 1);
        let is_known = |variable: &Variable| variable.displacement() == Some(displacement);
        let Some(extent) = extent else {
            allocation.variables.extract_if(present, |variable| is_known(variable)).for_each(drop);
            return;
        };
        let span = (extent.start as u64).wrapping_sub(displacement)..(extent.end as u64).wrapping_sub(displacement);
        if allocation.variables[present].iter().any(|variable| is_known(variable) && variable.span == span) {
            return;
        }
        let replaced = allocation.variables_in(span.clone());
        let symbol = allocation.variables[replaced.clone()].first().and_then(|variable| variable.symbol.clone());
        allocation
            .variables
            .splice(replaced.clone(), [Variable { span, host: Some(extent.start), symbol, ..Variable::default() }]);
        allocation.loose_copies.clone().iter().for_each(|copy| allocation.apply_copy(replaced.start, copy));
    }

    /// An address, as an offset in what it lies in or just after.
    pub fn describe(&self, address: u64) -> String {
        /// An address that is further than this from an allocation is not taken to be its.
        const NEAR: u64 = 1 << 20;
        match self.at_or_below(address).map(|id| &self[id]) {
            Some(allocation) if address < allocation.span.end + NEAR => {
                let variable = allocation.variables.iter().rfind(|variable| variable.span.start <= address);
                match variable.filter(|variable| address < variable.span.end || address >= allocation.span.end) {
                    Some(variable) => self.describe_offset(variable, address),
                    None => format!("offset {} of {}", address - allocation.span.start, describe_block(allocation)),
                }
            }
            _ => format!("{address:#x}"),
        }
    }

    pub fn describe_offset(&self, variable: &Variable, address: u64) -> String {
        format!("offset {} of {}", address.wrapping_sub(variable.span.start) as i64, self.describe_variable(variable))
    }

    pub fn describe_allocation(&self, allocation: &Allocation) -> String {
        // Before any launch, only a copy tells what is there.
        let copied = allocation.loose_copies.first().filter(|_| allocation.variables.is_empty());
        let copied =
            copied.map(|copy| Variable { span: copy.span.clone(), host: Some(copy.host), ..Variable::default() });
        let variables: Vec<_> =
            allocation.variables.iter().chain(&copied).map(|variable| self.describe_variable(variable)).collect();
        if variables.is_empty() { describe_block(allocation) } else { variables.join(" and ") }
    }

    fn describe_variable(&self, variable: &Variable) -> String {
        let size = (variable.span.end - variable.span.start) as usize;
        let name = variable.host.and_then(|host| (self.names.host)(host, size));
        match (name.or_else(|| variable.symbol.as_deref().map(self.names.symbol)), variable.host) {
            (Some(name), _) => format!("`{name}` ({})", bytes(size as u64)),
            (None, host) => format!("the {} mapped from host address {:#x}", bytes(size as u64), host.unwrap_or(0)),
        }
    }
}

pub fn bytes(count: u64) -> String {
    counted(count, "byte")
}

fn describe_block(Allocation { span, .. }: &Allocation) -> String {
    format!("the {} allocated at {:#x}", bytes(span.end - span.start), span.start)
}

impl Index<AllocationId> for Memory {
    type Output = Allocation;

    #[inline]
    fn index(&self, id: AllocationId) -> &Allocation {
        &self.allocations[id.0]
    }
}

impl IndexMut<AllocationId> for Memory {
    #[inline]
    fn index_mut(&mut self, id: AllocationId) -> &mut Allocation {
        &mut self.allocations[id.0]
    }
}
