//! The summary's advice. Each piece gives the evidence for it, and none is given for a cost that is too small to matter.

use rustc_hash::FxHashMap;

use super::activity::{Direction, Nanos, Transfer};
use super::names::Variable;
use super::summary::{Summary, Total, bytes, percent, threads, time};

const WARP: u64 = 32;
/// A smaller copy is a scalar or a flag, which a program may well need on every step.
const ARRAY: usize = 4096;
/// So many trips in each direction are no longer initialisation and a result.
const EVERY_STEP: u64 = 4;
/// How many host arrays are followed.
const MOST_ARRAYS: usize = 4096;
/// The most pieces of advice of one kind.
const MOST_OF_A_KIND: usize = 3;

/// What the summary's totals do not keep: the traffic of each host array.
#[derive(Default)]
pub struct Advisor {
    arrays: FxHashMap<(usize, usize), Traffic>,
}

#[derive(Default)]
struct Traffic {
    uploads: u64,
    downloads: u64,
    time: Nanos,
    variable: Option<Variable>,
}

impl Advisor {
    pub fn add(&mut self, transfer: &Transfer, time: Nanos) {
        let Some(key) = transfer.host.map(|host| (host, transfer.region.size)).filter(|&(_, size)| size >= ARRAY)
        else {
            return;
        };
        if self.arrays.len() >= MOST_ARRAYS && !self.arrays.contains_key(&key) {
            self.arrays.retain(|_, traffic| traffic.round_trips() >= EVERY_STEP);
            if self.arrays.len() > MOST_ARRAYS / 2 {
                self.arrays.clear();
            }
        }
        let traffic = self.arrays.entry(key).or_default();
        traffic.uploads += u64::from(transfer.direction == Direction::Upload);
        traffic.downloads += u64::from(transfer.direction == Direction::Download);
        traffic.time += time;
        traffic.variable = transfer.variable.or(traffic.variable);
    }

    pub fn advice(&self, summary: &Summary) -> Vec<String> {
        let (busy, overlap) = summary.busy_and_overlap();
        let mut advice = serial_kernels(summary);
        advice.extend(self.round_trips(busy));
        advice.extend(missing_overlap(summary, busy, overlap));
        advice
    }

    fn round_trips(&self, busy: Nanos) -> impl Iterator<Item = String> {
        let mut arrays: Vec<_> =
            self.arrays.iter().filter(|(_, traffic)| traffic.round_trips() >= EVERY_STEP).collect();
        arrays.sort_by_key(|&(key, traffic)| (std::cmp::Reverse(traffic.time), key));
        arrays.retain(|(_, traffic)| traffic.time >= busy / 100);
        arrays.into_iter().take(MOST_OF_A_KIND).map(|(&(host, size), traffic)| {
            let name =
                traffic.variable.map_or_else(|| format!("The array at {host:#x}"), |variable| variable.to_string());
            format!(
                "{name} ({}) went to the device {} times and came back {} times, in {}. If the host does not need it \
                 between kernels, keep it on the device with a `data` region around the loop.",
                bytes(size),
                traffic.uploads,
                traffic.downloads,
                time(traffic.time),
            )
        })
    }
}

impl Traffic {
    fn round_trips(&self) -> u64 {
        self.uploads.min(self.downloads)
    }
}

fn serial_kernels(summary: &Summary) -> Vec<String> {
    let all = summary.kernels.values().map(|kernel| kernel.total.time).sum::<Nanos>();
    let mut kernels = summary.kernels_by_time();
    kernels
        .retain(|(name, kernel)| name.is_from_gcc() && threads(&kernel.shape) <= WARP && kernel.total.time > all / 10);
    let advice = kernels.into_iter().take(MOST_OF_A_KIND).map(|(name, kernel)| {
        let Total { count, time } = kernel.total;
        let lanes = if threads(&kernel.shape) == 1 { "one lane" } else { "one lane or at most one warp" };
        format!(
            "{name} ran on {lanes}, in all {count} of its launches and {} of the kernels' time. GCC leaves most \
             `kernels` regions serial: write `parallel loop`, or see why with -fopt-info-optimized-omp.",
            percent(time, all),
        )
    });
    advice.collect()
}

fn missing_overlap(summary: &Summary, busy: Nanos, overlap: Nanos) -> Option<String> {
    let totals = || summary.queues.values();
    let asynchronous = || totals().filter(|total| !total.queue.is_synchronous && total.busy.count > 0);
    let (queues, operations) = (asynchronous().count(), asynchronous().map(|total| total.busy.count).sum::<u64>());
    let queued = asynchronous().map(|total| total.busy.time).sum::<Nanos>();
    if queues < 2 || overlap > queued / 50 || queued < busy / 10 {
        return None;
    }
    let synchronous: u64 = totals().filter(|total| total.queue.is_synchronous).map(|total| total.busy.count).sum();
    let waits: u64 = totals().map(|total| total.awaited.count + total.blocked.count).sum();
    Some(format!(
        "The {queues} queues never overlapped, or barely. Among their {operations} operations were {waits} waits and \
         {synchronous} synchronous operations, each of which waits for every queue. Look in the timeline for a \
         `wait` inside the loop, or a directive without `async`."
    ))
}
