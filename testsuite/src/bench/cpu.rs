//! The CPU device beside the host fallback, native OpenMP and ISPC.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::Bench;
use super::race::{Score, race};
use super::table::{Table, figure, ratio};
use crate::{Device, Group, Run, Workload};

/// Each loop's time under oxacc, the host fallback and its OpenMP twin; and the peak memory of those runs.
pub fn loops(bench: &Bench) -> Result<()> {
    let headings = "Workload | oxacc | Host fallback | Device data | 1.2 x (host + device) + 200";
    let mut memory = Table::new("Peak memory, MiB", headings);
    for (group, title) in [(Group::Tuned, "Loops that oxacc was tuned on"), (Group::General, "Loops in other styles")] {
        let headings = "Loop | oxacc | Host fallback | OpenMP | Against the fallback | Against OpenMP";
        let mut table = Table::new(format!("{title}, microseconds"), headings);
        let (mut against_host, mut against_twin) = (Vec::new(), Vec::new());
        for workload in bench.chosen("loops", &[group]) {
            let twin = bench.sized(Command::new(workload.twin().build(&bench.toolchain)?), workload);
            let peers = [bench.on(Device::Cpu, workload)?, bench.on(Device::Host, workload)?, twin];
            let [ours, host, twin] = race(bench.rounds(), peers)?;
            for (name, time) in &ours.loops {
                let [host, twin] = [time_of(&host, name)?, time_of(&twin, name)?];
                table.row(name, [figure(*time), figure(host), figure(twin), ratio(host / time), ratio(twin / time)]);
                against_host.push(host / time);
                against_twin.push(twin / time);
            }
            if !bench.options.quick {
                let device = f64::from(workload.device_mib);
                let limit = 1.2 * (host.mebibytes + device) + 200.0;
                memory.row(workload.name(), [ours.mebibytes, host.mebibytes, device, limit].map(|m| format!("{m:.0}")));
            }
        }
        table.means(&[&against_host, &against_twin]);
        table.print();
    }
    memory.print();
    Ok(())
}

pub fn time_of(score: &Score, name: &str) -> Result<f64> {
    score.of(name).with_context(|| format!("a peer printed no time for {name}"))
}

/// Mandelbrot beside ISPC, at each of the targets that this processor runs.
pub fn ispc(bench: &Bench) -> Result<()> {
    if !bench.wants("ispc") && !bench.wants("mandelbrot") {
        return Ok(());
    }
    let installed = crate::target_folder().join("tools/ispc/bin/ispc");
    let compiler = if installed.exists() { installed } else { PathBuf::from("ispc") };
    if Command::new(&compiler).arg("--version").run().is_err() {
        println!("\nISPC is not measured: there is no `ispc` on the PATH.");
        return Ok(());
    }
    let mut targets = vec!["sse4-i32x8"];
    if is_x86_feature_detected!("avx2") {
        targets = vec!["avx2-i32x8", "avx2-i32x16"];
    }
    if is_x86_feature_detected!("avx512bw") {
        targets.push("avx512skx-i32x16");
    }
    let workload = bench.named("mandelbrot");
    let mut table = Table::new("Mandelbrot beside ISPC, microseconds", "ISPC's target | oxacc | ISPC | oxacc's time");
    for target in targets {
        let source = crate::root().join("workloads/peers/mandelbrot.ispc");
        let key = blake3::hash(&[target.as_bytes(), &std::fs::read(&source)?].concat());
        let folder = crate::cached("ispc", key, |folder| {
            let mut compile = Command::new(&compiler);
            compile.arg(&source).args(["-O3", "--pic", &format!("--target={target}"), "-o"]).arg(folder.join("row.o"));
            compile.run()?.require_success().map(drop)
        })?;
        let program = workload.twin().sources([folder.join("row.o")]).flags(["-DWITH_ISPC"]).build(&bench.toolchain)?;
        let peers = [bench.on(Device::Cpu, workload)?, bench.sized(Command::new(program), workload)];
        let [ours, theirs] = race(bench.rounds(), peers)?;
        let [ours, theirs] = [time_of(&ours, "mandelbrot")?, time_of(&theirs, "mandelbrot")?];
        table.row(target, [figure(ours), figure(theirs), ratio(ours / theirs)]);
    }
    table.print();
    Ok(())
}

/// Small constructs and large copies, with a synchronous launch beside an empty `omp parallel for`.
pub fn launch(bench: &Bench) -> Result<()> {
    let mut table = Table::new("The runtime, microseconds", "Work | oxacc | Empty `omp parallel for` | oxacc's time");
    for workload in bench.workloads.iter().filter(|workload| workload.group == Group::Runtime) {
        if !bench.wants("launch") && !bench.wants(workload.name()) {
            continue;
        }
        let empty = Workload::native("workloads/peers/empty_parallel_for.c").build(&bench.toolchain)?;
        let empty = bench.sized(Command::new(empty), bench.named("overheads"));
        let [ours, empty] = race(bench.rounds(), [bench.on(Device::Cpu, workload)?, empty])?;
        for (name, time) in &ours.loops {
            let peer = empty.of(name).map(|peer| [figure(peer), ratio(time / peer)]).unwrap_or_default();
            table.row(name, [figure(*time)].into_iter().chain(peer));
        }
    }
    table.print();
    Ok(())
}

/// OpenMP `target` programs beside their host fallback, which uses every core.
pub fn target(bench: &Bench) -> Result<()> {
    let mut table = Table::new("OpenMP target, microseconds", "Loop | oxacc | Host fallback | oxacc's time");
    for workload in bench.chosen("target", &[Group::Target]) {
        let [ours, host] = race(bench.rounds(), [bench.on(Device::Cpu, workload)?, bench.on(Device::Host, workload)?])?;
        for (name, time) in &ours.loops {
            let host = time_of(&host, name)?;
            table.row(name, [figure(*time), figure(host), ratio(time / host)]);
        }
    }
    table.print();
    Ok(())
}
