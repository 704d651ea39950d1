//! Following one launch.
//!
//! | Module | Job |
//! |---|---|
//! | `order` | Which accesses of different threads are ordered |
//! | `shadow` | The last accesses to each byte, and what they leave behind for later launches |
//! | `marks` | Which variable a pointer came from, and which values hold data that should not be used |
//! | `races` | Which conflicts are errors |
//! | `totals` | A missing `reduction` that shows only in the code |
//! | `findings` | What is said about the rest |

mod findings;
mod marks;
mod order;
mod races;
mod shadow;
mod totals;

use std::ops::Range;
use std::sync::Arc;

use oxacc_interp::{AccessKind, InterpretedKernel, Mark, Mask, Observer, Site, Verdict, WarpAccess};
use oxacc_ir::{Location, Module, Op, Space, WARP_SIZE};
use oxacc_machine::{DeviceAddress, Fault, Launch, LaunchShape, system};
use rustc_hash::{FxHashMap, FxHashSet};
pub use shadow::Page;

use self::marks::Marks;
use self::order::{Order, RecordId};
use self::races::Race;
use crate::host::is_device_address;
use crate::memory::{Allocation, AllocationId, Origin, Span, Variable};
use crate::queues::Moment;
use crate::report::Place;
use crate::{Checker, Rule};

/// The shared variables through which GCC's own code broadcasts and reduces.
const GCC_BUFFERS: [&str; 3] = ["__oacc_bcast", "__worker_red", "__vector_red"];

/// Only GCC's OpenMP code has this variable.
const OPENMP_STACKS: &str = "__nvptx_stacks";

/// Numbers the instructions that the launch has run.
type SiteId = usize;

/// What is known of an instruction that accesses memory.
struct SiteState {
    site: Site,
    place: Arc<Place>,
    kind: AccessKind,
    synchronising: bool,
    /// Where it went last.
    area: Option<(Area, Span)>,
    /// Its latest record in each warp.
    records: [RecordId; WARP_SIZE as usize],
    /// The first value that it stored, and whether it has stored another.
    stored: Option<u64>,
    stored_others: bool,
}

/// A kind of memory.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Area {
    /// It has shadow state.
    Tracked(AllocationId),
    /// Stacks and GCC's buffers, through which marks are followed.
    Scratch,
    /// The kernel's parameters, and the table that they point to.
    Arguments,
    /// From a kernel's `malloc`.
    Heap,
}

pub struct Watcher<'a> {
    checker: &'a mut Checker,
    kernel: &'a InterpretedKernel,
    shape: LaunchShape,
    moment: Option<Moment>,
    /// GCC's OpenMP code runs each thread on all the lanes of a warp, with its stack in device memory. That looks like
    /// races and unread results throughout.
    is_openmp: bool,
    /// The memory that belongs to the launch.
    own_areas: Vec<(Area, Span)>,
    shared: Option<AllocationId>,
    sites: Vec<SiteState>,
    site_ids: FxHashMap<(Site, AccessKind, bool), SiteId>,
    order: Order,
    marks: Marks,
    /// The pages that have shadow state.
    touched: Vec<(AllocationId, usize)>,
    races: FxHashMap<(SiteId, SiteId), Race>,
    reported: FxHashSet<(Rule, SiteId)>,
}

impl<'a> Watcher<'a> {
    pub fn new(
        checker: &'a mut Checker,
        kernel: &'a InterpretedKernel,
        launch: &Launch<'_>,
        table_entries: Option<usize>,
        moment: Option<Moment>,
    ) -> Self {
        let loaded = kernel.loaded();
        let span = loaded.memory.0..loaded.memory.0 + loaded.layout.memory_size;
        if checker.memory.find(span.start).is_none_or(|id| checker.memory[id].span != span) {
            checker.memory.insert(module_memory(kernel, span, Origin::Module));
        }
        let parameters = DeviceAddress::from_real(launch.parameters.as_ptr()).0;
        let table = launch.parameters.first_chunk().map(|&bytes| u64::from_le_bytes(bytes)).zip(table_entries);
        let table = table.map(|(start, entries)| start..start + (entries * size_of::<u64>()) as u64);
        let arguments = [Some(parameters..parameters + launch.parameters.len() as u64), table];
        let own_areas = arguments.into_iter().flatten().map(|span| (Area::Arguments, span)).collect();
        let (sites, site_ids, marks, touched, races, reported) = Default::default();
        let (shape, order) = (launch.shape, Order::new(launch.shape.block.volume().div_ceil(WARP_SIZE.into()) as u32));
        Self {
            checker,
            kernel,
            shape,
            moment,
            is_openmp: loaded.module.variables.values().any(|variable| variable.name.starts_with(OPENMP_STACKS)),
            own_areas,
            shared: None,
            sites,
            site_ids,
            order,
            marks,
            touched,
            races,
            reported,
        }
    }

    /// Reports what could only be judged at the end, and leaves the launch's effects in the checker.
    pub fn finish(mut self, fault: Option<&Fault>) {
        if !self.is_openmp {
            self.report_races();
        }
        fault.iter().for_each(|fault| self.report_fault(fault));
        self.settle();
        if let Some(shared) = self.shared {
            self.checker.memory.remove_overlapping(self.checker.memory[shared].span.clone());
        }
    }

    fn module(&self) -> &'a Module {
        &self.kernel.loaded().module
    }

    fn place(&self, location: Location) -> Place {
        let source = location.source.map(|(file, line)| (self.module().files[file].clone(), line));
        let kernel = (self.checker.memory.names.symbol)(&self.kernel.function().name);
        Place { kernel, ptx_line: if source.is_some() { 0 } else { location.ptx_line }, source }
    }

    #[inline]
    fn site_id(&mut self, access: &WarpAccess<'_>) -> SiteId {
        let &WarpAccess { site, kind, synchronising, .. } = access;
        if let Some(&id) = self.site_ids.get(&(site, kind, synchronising)) {
            return id;
        }
        let (place, records) = (Arc::new(self.place(site.location(self.module()))), Default::default());
        self.sites.push(SiteState {
            site,
            place,
            kind,
            synchronising,
            area: None,
            records,
            stored: None,
            stored_others: false,
        });
        self.site_ids.insert((site, kind, synchronising), self.sites.len() - 1);
        self.sites.len() - 1
    }

    /// The memory that an address lies in, if the kernel may use it.
    #[inline]
    fn area(&mut self, site: SiteId, address: u64) -> Option<(Area, Span)> {
        if let Some((area, span)) = &self.sites[site].area
            && span.contains(&address)
            && *area != Area::Heap
        {
            return Some((*area, span.clone()));
        }
        let memory = &self.checker.memory;
        let allocation = || {
            let id = memory.find(address).filter(|&id| memory[id].origin != Origin::Freed)?;
            Some((Area::Tracked(id), memory[id].span.clone()))
        };
        let heap =
            || system::heap::find(DeviceAddress(address)).map(|(start, size)| (Area::Heap, start.0..start.0 + size));
        let found =
            self.own_areas.iter().find(|(_, span)| span.contains(&address)).cloned().or_else(allocation).or_else(heap);
        self.sites[site].area.clone_from(&found);
        found
    }
}

/// A module's global or shared memory, with its variables.
fn module_memory(kernel: &InterpretedKernel, span: Span, origin: Origin) -> Allocation {
    let (loaded, mut allocation) = (kernel.loaded(), Allocation::new(span.clone(), origin));
    for (id, variable) in &loaded.module.variables {
        let start = span.start + loaded.layout.offsets[id];
        if (variable.space == Space::Shared) == (origin == Origin::Shared)
            && let Some(size @ 1..) = variable.size
        {
            allocation.variables.push(Variable::named(start..start + size, &variable.name));
        }
    }
    allocation.variables.sort_by_key(|variable| variable.span.start);
    allocation
}

impl Observer for Watcher<'_> {
    fn start_block(&mut self, block: u64, shared: Range<DeviceAddress>, local: Range<DeviceAddress>) {
        if block == 0 {
            self.own_areas.push((Area::Scratch, local.start.0..local.end.0));
        }
        if block == 0 && !shared.is_empty() {
            let allocation = module_memory(self.kernel, shared.start.0..shared.end.0, Origin::Shared);
            let is_gccs = |variable: &&Variable| {
                GCC_BUFFERS.iter().any(|name| variable.symbol.as_ref().is_some_and(|symbol| symbol.starts_with(name)))
            };
            let mut areas: Vec<_> =
                allocation.variables.iter().map(|variable| (is_gccs(&variable), variable.span.clone())).collect();
            areas.push((false, areas.last().map_or(shared.start.0, |(_, span)| span.end)..shared.end.0));
            let id = self.checker.memory.insert(allocation);
            self.own_areas.extend(
                areas
                    .into_iter()
                    .map(|(is_gccs, span)| (if is_gccs { Area::Scratch } else { Area::Tracked(id) }, span)),
            );
            self.shared = Some(id);
        }
        if let Some(shared) = self.shared {
            self.checker.memory[shared].pages.fill_with(|| None);
        }
        self.order.start_block(block);
    }

    fn access(&mut self, access: &WarpAccess<'_>) -> Verdict {
        let site = self.site_id(access);
        self.use_value(access.address_mark);
        let strays = self.check_bounds(site, access);
        let mut verdict = Verdict::default();
        let mut rest = access.lanes;
        while !rest.is_empty() {
            let address = access.addresses[rest.first()];
            let Some((area, span)) = self.area(site, address) else {
                let lane = Mask::only(rest.first());
                if (lane & strays).is_empty() {
                    self.report_bad_address(site, access, rest.first());
                }
                // What would fault on a card still does. The rest might hit the host's memory.
                verdict.skipped |= if is_device_address(address) { lane } else { Mask::NONE };
                rest -= lane;
                continue;
            };
            let within = access.within(rest, &span);
            rest -= within;
            let is_aligned = |lane: usize| access.addresses[lane] & (access.size - 1) == 0;
            let lanes = if access.is_aligned { within } else { within.filter(is_aligned) } - strays;
            let mark = match area {
                _ if lanes.is_empty() => continue,
                Area::Tracked(id) => self.track(site, id, access, lanes),
                Area::Scratch => self.marks.spill_or_reload(access, lanes),
                Area::Arguments => self.mark_pointer(access, lanes, true),
                Area::Heap => continue,
            };
            verdict.mark.overwrite(lanes, mark);
        }
        verdict
    }

    fn compute(&mut self, op: Op, operands: [Mark; 3]) -> Mark {
        self.propagate(op, operands)
    }

    fn synchronise_warp(&mut self, warp: usize) {
        self.order.synchronise(Mask::only(warp));
    }

    fn pass_barrier(&mut self, site: Site, warps: Mask, absent: u32) {
        self.order.synchronise(warps);
        if absent > 0 {
            self.report_barrier(site.location(self.module()), &format!("{absent} threads had exited instead"));
        }
    }

    fn fence(&mut self, warp: usize) {
        self.order.fence(warp);
    }
}
