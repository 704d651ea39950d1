//! The exit summary: totals by kernel, transfer and queue, in memory that does not grow with the length of the run.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::range::Range;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use rustc_hash::FxHashMap;

use super::activity::{self, Action, Activity, Change, Direction, Nanos, Operation, Queue};
use super::advice::Advisor;
use super::names::{KernelName, Variable};
use super::output;
use crate::{DeviceAddress, LaunchShape};

/// The longest list that is printed.
const MOST_ROWS: usize = 20;

#[derive(Default)]
pub struct Summary {
    pub kernels: FxHashMap<Arc<KernelName>, KernelTotal>,
    transfers: BTreeMap<Direction, (Total, u64)>,
    pub queues: FxHashMap<u32, QueueTotal>,
    coverage: Coverage,
    loading: Nanos,
    unfinished: u64,
    peak_memory: BTreeMap<usize, usize>,
    live: FxHashMap<(usize, DeviceAddress), Allocation>,
    advisor: Advisor,
}

#[derive(Clone, Copy, Default)]
pub struct Total {
    pub count: u64,
    pub time: Nanos,
}

pub struct KernelTotal {
    pub total: Total,
    /// Of its largest launch.
    pub shape: LaunchShape,
}

pub struct QueueTotal {
    pub queue: Arc<Queue>,
    pub busy: Total,
    /// Waiting for other queues.
    pub blocked: Total,
    /// The host waiting for it.
    pub awaited: Total,
}

struct Allocation {
    size: usize,
    time: Nanos,
    variable: Option<Variable>,
}

impl Total {
    fn add(&mut self, time: Nanos) {
        self.count += 1;
        self.time += time;
    }
}

fn length(span: Range<Nanos>) -> Nanos {
    span.end - span.start
}

pub fn time(nanos: Nanos) -> String {
    let decimals = if nanos < 1000 { 0 } else { 2 };
    format!("{:.decimals$?}", Duration::from_nanos(nanos))
}

pub fn bytes(count: usize) -> ByteSize {
    ByteSize(count as u64)
}

pub fn percent(part: Nanos, whole: Nanos) -> String {
    format!("{:.0}%", 100.0 * part as f64 / whole.max(1) as f64)
}

impl Summary {
    pub fn add(&mut self, activity: &Activity<'_>) {
        match *activity {
            Activity::Done(operation) => self.add_operation(operation),
            Activity::Awaited { .. } => {}
            Activity::Memory { device, change: Change::Allocated, region, live, time } => {
                let peak = self.peak_memory.entry(device).or_default();
                *peak = live.max(*peak);
                self.live.insert((device, region.start), Allocation { size: region.size, time, variable: None });
            }
            Activity::Memory { device, change: Change::Freed, region, .. } => {
                self.live.remove(&(device, region.start));
            }
        }
    }

    fn add_operation(&mut self, operation: &Operation) {
        let Operation { queue, action, on_host, on_device, .. } = operation;
        let time = on_device.map_or(0, length);
        match action {
            Action::Load(_) => return self.loading += length(*on_host),
            Action::Wait => return self.queue(queue).awaited.add(length(*on_host)),
            Action::Order(_) => return self.queue(queue).blocked.add(time),
            &Action::Launch(ref name, shape) => {
                let kernel = self.kernels.entry(name.clone()).or_insert(KernelTotal { total: Total::default(), shape });
                kernel.total.add(time);
                kernel.shape = std::cmp::max_by_key(kernel.shape, shape, threads);
            }
            Action::Copy(transfer) => {
                let (total, size) = self.transfers.entry(transfer.direction).or_default();
                total.add(time);
                *size += transfer.region.size as u64;
                self.advisor.add(transfer, time);
                if transfer.variable.is_some()
                    && let Some(allocation) = self.live.get_mut(&(queue.device, transfer.region.start))
                    && allocation.time <= on_host.start
                {
                    allocation.variable = transfer.variable;
                }
            }
        }
        self.queue(queue).busy.add(time);
        match *on_device {
            Some(span) => self.coverage.add(span),
            None => self.unfinished += 1,
        }
    }

    fn queue(&mut self, queue: &Arc<Queue>) -> &mut QueueTotal {
        let (busy, blocked, awaited) = Default::default();
        self.queues.entry(queue.id).or_insert_with(|| QueueTotal { queue: queue.clone(), busy, blocked, awaited })
    }

    /// The queues' busy times added up, and how much of that sum was hidden behind other work.
    pub fn busy_and_overlap(&self) -> (Nanos, Nanos) {
        let busy = self.queues.values().map(|queue| queue.busy.time).sum::<Nanos>();
        (busy, busy.saturating_sub(self.coverage.clone().covered()))
    }

    /// The kernels, the most costly first.
    pub fn kernels_by_time(&self) -> Vec<(&KernelName, &KernelTotal)> {
        let mut kernels: Vec<_> = self.kernels.iter().map(|(name, total)| (&**name, total)).collect();
        kernels.sort_by_key(|&(name, kernel)| (Reverse(kernel.total.time), &name.symbol));
        kernels
    }

    fn write_kernels(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = self.kernels.values().map(|kernel| kernel.total.time).sum();
        let rows = self.kernels_by_time().into_iter().map(|(name, &KernelTotal { total, shape })| {
            let (count, each) = (total.count.to_string(), time(total.time / total.count));
            [name.to_string(), count, time(total.time), percent(total.time, all), each, name.shape(shape).to_string()]
        });
        write_table(f, ["Kernel", "Launches", "Time", "Share", "Each", "Largest shape"], rows)
    }

    fn write_transfers(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.transfers.iter().map(|(direction, &(total, size))| {
            let rate = format!("{}/s", ByteSize((size as f64 * 1e9 / total.time.max(1) as f64) as u64));
            [direction.verb().to_owned(), total.count.to_string(), ByteSize(size).to_string(), time(total.time), rate]
        });
        write_table(f, ["Transfer", "Count", "Bytes", "Time", "Rate"], rows)
    }

    fn write_queues(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut queues: Vec<_> = self.queues.values().collect();
        queues.sort_by_key(|QueueTotal { queue, .. }| (queue.device, queue.number.get(), queue.id));
        let rows = queues.into_iter().map(|QueueTotal { queue, busy, blocked, awaited }| {
            let name = format!("device {} {queue}", queue.device);
            [name, busy.count.to_string(), time(busy.time), time(blocked.time), time(awaited.time)]
        });
        write_table(f, ["Queue", "Operations", "Busy", "Waiting for queues", "Host waiting"], rows)?;
        let (busy, overlap) = self.busy_and_overlap();
        writeln!(
            f,
            "\nOverlap: {} of the queues' {} of work ({}).",
            time(overlap),
            time(busy),
            percent(overlap, busy)
        )?;
        writeln!(f, "Loading and compiling: {}.", time(self.loading))?;
        if self.unfinished > 0 {
            writeln!(f, "Failed or unfinished, and so not timed: {} of the operations.", self.unfinished)?;
        }
        Ok(())
    }

    fn write_memory(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (device, &peak) in &self.peak_memory {
            writeln!(f, "Peak memory on device {device}: {}.", bytes(peak))?;
        }
        let mut leaks: Vec<_> = self.live.iter().collect();
        leaks.sort_by_key(|(_, allocation)| (Reverse(allocation.size), allocation.time));
        let rows = leaks.into_iter().map(|(&(device, address), Allocation { size, time: at, variable })| {
            let name = variable.map_or_else(|| address.to_string(), |variable| variable.to_string());
            [name, device.to_string(), bytes(*size).to_string(), time(*at)]
        });
        write_table(f, ["Never freed", "Device", "Bytes", "Allocated at"], rows)
    }
}

pub fn threads(shape: &LaunchShape) -> u64 {
    shape.grid.volume().saturating_mul(shape.block.volume())
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rank = output::rank().map(|rank| format!(", rank {rank}")).unwrap_or_default();
        writeln!(f, "oxacc summary: process {}{rank}, {}", std::process::id(), time(activity::now()))?;
        self.write_kernels(f)?;
        self.write_transfers(f)?;
        self.write_queues(f)?;
        self.write_memory(f)?;
        let advice = self.advisor.advice(self);
        if !advice.is_empty() {
            writeln!(f, "\nAdvice")?;
        }
        advice.iter().try_for_each(|advice| writeln!(f, "- {advice}"))
    }
}

/// Writes aligned columns, with figures to the right. With no rows it writes nothing.
fn write_table<const COLUMNS: usize>(
    f: &mut fmt::Formatter<'_>,
    headings: [&str; COLUMNS],
    rows: impl ExactSizeIterator<Item = [String; COLUMNS]>,
) -> fmt::Result {
    let count = rows.len();
    if count == 0 {
        return Ok(());
    }
    let rows: Vec<_> = std::iter::once(headings.map(str::to_owned)).chain(rows.take(MOST_ROWS)).collect();
    let widths: [_; COLUMNS] =
        std::array::from_fn(|i| rows.iter().map(|row| row[i].chars().count()).fold(0, usize::max));
    for row in &rows {
        write!(f, "\n{:1$}", row[0], widths[0])?;
        row.iter().zip(widths).skip(1).try_for_each(|(cell, width)| write!(f, "  {cell:>width$}"))?;
    }
    if count > MOST_ROWS {
        write!(f, "\nand {} more", count - MOST_ROWS)?;
    }
    writeln!(f)
}

/// The time during which anything ran. Spans arrive in no order, as each queue's are collected separately.
#[derive(Clone, Default)]
struct Coverage {
    recent: Vec<Range<Nanos>>,
    /// The length of those so old that no span is still to come beside them.
    settled: Nanos,
}

impl Coverage {
    const KEPT: usize = 1 << 14;

    fn add(&mut self, span: Range<Nanos>) {
        self.recent.push(span);
        if self.recent.len() >= 2 * Self::KEPT {
            self.settle_all_but(Self::KEPT);
        }
    }

    fn covered(mut self) -> Nanos {
        self.settle_all_but(0);
        self.settled
    }

    fn settle_all_but(&mut self, kept: usize) {
        self.recent.sort_by_key(|span| span.start);
        self.recent.dedup_by(|next, merged| {
            let touches = next.start <= merged.end;
            if touches {
                merged.end = merged.end.max(next.end);
            }
            touches
        });
        let old = self.recent.len().saturating_sub(kept);
        self.settled += self.recent.drain(..old).map(length).sum::<Nanos>();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_spans_count_once_in_bounded_memory() {
        let mut coverage = Coverage::default();
        for batch in 0..1000 {
            for offset in [3, 0] {
                for start in (0..100).map(|step| (batch * 100 + step) * 10 + offset) {
                    coverage.add(Range { start, end: start + 5 });
                }
            }
            assert!(coverage.recent.len() < 2 * Coverage::KEPT);
        }
        assert_eq!(coverage.covered(), 100_000 * 8);
    }
}
