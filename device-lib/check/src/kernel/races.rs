//! Which conflicts between threads are errors, and what is said about them.

use oxacc_interp::{AccessKind, Site, WarpAccess};
use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Function, Op, Value, WARP_SIZE};

use super::shadow::Stamp;
use super::{SiteId, Watcher};
use crate::Rule;
use crate::report::Report;

/// How far expressions are compared and searched.
const DEPTH: u32 = 8;

/// The first conflict between two instructions.
pub struct Race {
    address: u64,
    /// The earlier thread and the later.
    threads: [Thread; 2],
}

#[derive(Clone, Copy)]
struct Thread {
    block: u64,
    warp: usize,
    lane: usize,
}

impl Watcher<'_> {
    pub(super) fn note_race(&mut self, site: SiteId, access: &WarpAccess<'_>, lane: usize, earlier: Stamp) {
        let record = self.order.get(earlier.record());
        let threads = [
            Thread { block: record.block, warp: record.warp.into(), lane: earlier.lane() },
            Thread { block: self.order.block(), warp: access.warp, lane },
        ];
        self.races.entry((record.site as SiteId, site)).or_insert(Race { address: access.addresses[lane], threads });
    }

    pub(super) fn report_races(&self) {
        let mut races: Vec<_> = self.races.iter().collect();
        races.sort_by_key(|(sites, _)| **sites);
        for (&(first, second), race) in races {
            let [first, second] = [&self.sites[first], &self.sites[second]];
            let is_write = |site: &super::SiteState| site.kind != AccessKind::Read;
            // The place to fix is the write.
            let [write, other] = if is_write(second) { [second, first] } else { [first, second] };
            if !is_write(other) && !write.stored_others && self.is_test_and_set(write.site) {
                continue;
            }
            let [earlier, later] = race.threads.map(|thread| self.position(thread));
            let parties =
                ["gangs", "workers", "vector lanes"][earlier.iter().zip(later).position(|(a, b)| *a != b).unwrap_or(2)];
            let side = |site: &super::SiteState, [gang, worker, lane]: [u64; 3]| {
                format!(
                    "gang {gang}, worker {worker}, lane {lane} {} it at {}",
                    if is_write(site) { "writes" } else { "reads" },
                    site.place
                )
            };
            self.checker.reporter.report(Rule::Race, [&*write.place, &other.place], || Report {
                message: format!("{parties} use the same memory, and nothing orders them"),
                notes: vec![format!("the memory is {}", self.checker.memory.describe(race.address)), side(first, earlier), side(second, later)],
                help: "use `reduction` or `atomic` for a total, `private` for a temporary, or `seq` if iterations depend on each other".to_owned(),
            });
        }
    }

    /// A thread's gang, worker and lane.
    fn position(&self, Thread { block, warp, lane }: Thread) -> [u64; 3] {
        let (index, width) = ((warp * WARP_SIZE as usize + lane) as u64, u64::from(self.shape.block.x));
        [block, index / width, index % width]
    }

    /// Whether a store is that of `if (!flag[i]) flag[i] = value`: its address is also loaded, but not for its value.
    /// If all threads store one value, it does not matter which of them see it.
    fn is_test_and_set(&self, Site { function, inst }: Site) -> bool {
        let function = &self.module().functions[function];
        let Some((Op::Store(_), &[address, value])) = function.inst(inst) else { return false };
        let is_test = |load: Value| matches!(function.inst(load), Some((Op::Load(_), &[from])) if are_alike(function, from, address, DEPTH));
        Cfg::new(function).insts(function).any(|(load, ..)| is_test(load))
            && !contains(function, value, &is_test, DEPTH)
    }
}

/// Whether two values are computed in the same way.
fn are_alike(function: &Function, a: Value, b: Value, depth: u32) -> bool {
    a == b
        || depth > 0
            && function.op(a).is_some_and(|op| Some(op) == function.op(b))
            && function
                .operands(a)
                .iter()
                .zip(function.operands(b))
                .all(|(&a, &b)| are_alike(function, a, b, depth - 1))
}

/// Whether a value is computed from one that passes a test.
fn contains(function: &Function, value: Value, test: &dyn Fn(Value) -> bool, depth: u32) -> bool {
    test(value)
        || depth > 0 && function.operands(value).iter().any(|&operand| contains(function, operand, test, depth - 1))
}
