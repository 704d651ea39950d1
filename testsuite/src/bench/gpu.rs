//! The CUDA device beside GCC's plugin, and beside the same work written in CUDA.

use std::process::Command;

use anyhow::Result;

use super::Bench;
use super::cpu::time_of;
use super::race::{Score, race};
use super::table::{Table, figure, ratio};
use crate::{CudaToolkit, Device, Group, Run};

/// Every loop, launch and copy of every workload.
pub fn loops(bench: &Bench) -> Result<()> {
    let limits = limits(bench)?;
    let headings = "Work | oxacc | GCC's plugin | limits.cu | oxacc's time over limits.cu | Against GCC's plugin";
    let mut table = Table::new("Beside GCC's plugin, microseconds", headings);
    let mut gains = Vec::new();
    for workload in bench.chosen("loops", &[Group::Tuned, Group::General, Group::Runtime, Group::Target]) {
        let peers = [bench.on(bench.options.device, workload)?, bench.on(bench.stock_device().0, workload)?];
        let [ours, stock] = race(bench.rounds(), peers)?;
        for (name, time) in &ours.loops {
            let stock = time_of(&stock, name)?;
            let [limit, excess] = limits.of(name).map(|limit| [figure(limit), ratio(time / limit)]).unwrap_or_default();
            table.row(name, [figure(*time), figure(stock), limit, excess, ratio(stock / time)]);
            gains.push(stock / time);
        }
    }
    table.means(&[&gains]);
    table.print();
    Ok(())
}

/// Runs `limits.cu`, whose sizes are the workloads' defaults. It needs a card and a whole CUDA toolkit.
fn limits(bench: &Bench) -> Result<Score> {
    let nvcc = CudaToolkit::find().map(|cuda| cuda.home.join("bin/nvcc")).ok().filter(|nvcc| nvcc.exists());
    let Some(nvcc) = nvcc.filter(|_| bench.options.device == Device::Cuda && !bench.options.quick) else {
        println!("\nlimits.cu is not measured: it needs a full run on a GPU, and nvcc under CUDA_HOME.");
        return Ok(Score::default());
    };
    let folder = tempfile::tempdir()?;
    let program = folder.path().join("limits");
    let mut compile = Command::new(nvcc);
    compile.args(["-O3", "-arch=native", "-Xcompiler", "-fopenmp", "-o"]).arg(&program);
    compile.arg(crate::root().join("workloads/peers/limits.cu")).run()?.require_success()?;
    let [score] = race(bench.rounds(), [Command::new(program)])?;
    Ok(score)
}
