//! What oxacc costs besides the loops: start-up, growth with size, tracing and checking; and what another GCC changes.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::Bench;
use super::cpu::time_of;
use super::race::{Score, race};
use super::table::{Table, figure, ratio};
use crate::{Device, Group, Program, Toolchain};

const LOOPS: [Group; 2] = [Group::Tuned, Group::General];

/// A whole run at the smallest size, with the code cache warm and with it empty.
pub fn startup(bench: &Bench) -> Result<()> {
    let (stock, stock_name) = bench.stock_device();
    let headings = format!("Workload | {stock_name} | oxacc, warm | oxacc, cold | Added when warm | Added when cold");
    let mut table = Table::new("Start-up: a whole run at the smallest size, milliseconds", &headings);
    for workload in bench.chosen("startup", &[Group::Tuned, Group::General, Group::Target]) {
        let command = |device: Device| -> Result<Command> {
            let mut command = device.command(&bench.build(workload)?)?;
            command.arg(workload.sizes.small.to_string());
            Ok(command)
        };
        let [theirs, warm] = race(bench.rounds() + 2, [command(stock)?, command(bench.options.device)?])?;
        let cold = cold(bench, command(bench.options.device)?)?;
        let [theirs, warm, cold] = [theirs, warm, cold].map(|score| score.milliseconds);
        table.row(workload.name(), [theirs, warm, cold, warm - theirs, cold - theirs].map(figure));
    }
    table.print();
    Ok(())
}

/// The best run that has to compile its kernels.
fn cold(bench: &Bench, mut command: Command) -> Result<Score> {
    command.env("OXACC_CACHE_ENABLED", "false").env("CUDA_CACHE_DISABLE", "1");
    let [score] = race(bench.rounds().min(2), [command])?;
    Ok(score)
}

/// Time and memory with ten times the data, the kernels, or the PTX in one kernel.
pub fn scaling(bench: &Bench) -> Result<()> {
    if !bench.wants("scaling") {
        return Ok(());
    }
    let headings = "Ten times the | Time, ms | Then | Growth | Memory, MiB | Then | Growth";
    let mut table = Table::new("Scaling: a whole run with an empty cache", headings);
    let mut row = |name, [before, after]: [Result<Command>; 2]| -> Result<()> {
        let (before, after) = (cold(bench, before?)?, cold(bench, after?)?);
        let growth = |before: f64, after: f64| [figure(before), figure(after), ratio(after / before)];
        let (time, memory) =
            (growth(before.milliseconds, after.milliseconds), growth(before.mebibytes, after.mebibytes));
        table.row(name, time.into_iter().chain(memory));
        Ok(())
    };
    let stream = bench.named("stream");
    let size = if bench.options.quick { stream.sizes.medium } else { stream.sizes.large };
    let with_data = |size: u64| -> Result<Command> {
        let mut command = Device::Cpu.command(&bench.build(stream)?)?;
        command.arg(size.to_string());
        Ok(command)
    };
    let with_code = |kernels, length| {
        let flags = ["-O2".to_owned(), format!("-DKERNELS={kernels}"), format!("-DLENGTH={length}")];
        Device::Cpu.command(&Program::openacc("workloads/scaling.c").flags(flags).build(&bench.toolchain)?)
    };
    let factors = if bench.options.quick { ["ONCE", "X10"] } else { ["X10", "X100"] };
    row("data", [size / 10, size].map(with_data))?;
    row("kernels", factors.map(|kernels| with_code(kernels, "ONCE")))?;
    row("PTX in one kernel", factors.map(|length| with_code("ONCE", length)))?;
    table.print();
    Ok(())
}

/// What each view adds to a small launch. With none on, the code that records is not in the path at all.
pub fn tracing(bench: &Bench) -> Result<()> {
    if !bench.wants("tracing") {
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    let with = |variable: &str, value: &Path| -> Result<Command> {
        let mut command = bench.on(bench.options.device, bench.named("overheads"))?;
        command.env(variable, value);
        Ok(command)
    };
    let peers = [
        with("OXACC_SUMMARY", "0".as_ref())?,
        with("OXACC_SUMMARY", "1".as_ref())?,
        with("OXACC_TRACE", &folder.path().join("run.json"))?,
        with("OXACC_LOG", "info".as_ref())?,
    ];
    let scores = race(bench.rounds(), peers)?;
    let mut table = Table::new("Tracing, microseconds", "Work | Off | Summary | Timeline | Log");
    for name in ["launch_sync", "launch_async", "scalar_update"] {
        table.row(name, scores.iter().map(|score| time_of(score, name).map(figure)).collect::<Result<Vec<_>>>()?);
    }
    table.print();

    // Each round of this program makes some 500 events in the trace.
    let rounds = if bench.options.quick { "100" } else { "20000" };
    let long = |trace: &str| -> Result<Command> {
        let mut command = bench.options.device.command(&bench.build(bench.named("overheads"))?)?;
        command.arg(rounds).env("OXACC_TRACE", trace);
        Ok(command)
    };
    let [off, on] = race(1, [long("")?, long("/dev/null")?])?;
    let mut table = Table::new("A long trace", "Run | Off, MiB | Timeline, MiB | Off, ms | Timeline, ms");
    table.row(
        &format!("overheads {rounds}"),
        [off.mebibytes, on.mebibytes, off.milliseconds, on.milliseconds].map(figure),
    );
    table.print();
    Ok(())
}

/// The checker beside the host fallback, at the medium sizes.
pub fn checker(bench: &Bench) -> Result<()> {
    let headings = "Loop | Checker | Host fallback | Checker, MiB | Host fallback, MiB | Checker's time";
    let mut table = Table::new("The checker, microseconds", headings);
    let mut costs = Vec::new();
    for workload in bench.chosen("checker", &LOOPS) {
        let size = if bench.options.quick { workload.sizes.small } else { workload.sizes.medium };
        let program = bench.build(workload)?;
        let mut peers = [Device::Checker.command(&program)?, Device::Host.command(&program)?];
        for peer in &mut peers {
            peer.arg(size.to_string());
        }
        let [checked, host] = race(1, peers)?;
        for (name, time) in &checked.loops {
            let plain = time_of(&host, name)?;
            let figures = [*time, plain, checked.mebibytes, host.mebibytes].map(figure);
            table.row(name, figures.into_iter().chain([ratio(time / plain)]));
            costs.push(time / plain);
        }
    }
    table.means(&[&costs]);
    table.print();
    Ok(())
}

/// The same sources built by other GCCs, each under its own libgomp.
pub fn compilers(bench: &Bench) -> Result<()> {
    for prefix in &bench.options.compare_gcc {
        let other = Toolchain::at(prefix)?;
        let (first, second) = (bench.toolchain.major, other.major);
        let headings = format!("Loop | GCC {first} | GCC {second} | GCC {second}'s time");
        let mut table = Table::new(format!("Built by GCC {second}, microseconds"), &headings);
        let mut costs = Vec::new();
        for workload in bench.chosen("compilers", &LOOPS) {
            let rebuilt = bench.options.device.command(&workload.offloading().flags(["-O2"]).build(&other)?)?;
            let peers = [bench.on(bench.options.device, workload)?, bench.sized(rebuilt, workload)];
            let [usual, rebuilt] = race(bench.rounds(), peers)?;
            for (name, time) in &usual.loops {
                let other = time_of(&rebuilt, name)?;
                table.row(name, [figure(*time), figure(other), ratio(other / time)]);
                costs.push(other / time);
            }
        }
        table.means(&[&costs]);
        table.print();
    }
    Ok(())
}
