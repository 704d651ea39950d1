//! Every workload passes its own check on each device, at several sizes, optimised and not.

use std::process::Command;

use anyhow::{Result, ensure};
use libtest_mimic::{Arguments, Trial};
use oxacc_testsuite::{Device, Group, Run, Toolchain, Workload};

const UNOPTIMISED: &str = "-O0";
const OPTIMISED: &str = "-O2 -g";

fn passes(workload: &Workload, flags: &str, device: Device, size: u64) -> Result<()> {
    let toolchain = Toolchain::from_environment()?;
    if workload.group == Group::Target {
        device.require_openmp_offloading(&toolchain)?;
    }
    let program = workload.offloading().flags(flags.split(' ')).build(&toolchain)?;
    let finished = device.command(&program)?.arg(size.to_string()).run()?;
    ensure!(finished.status.success() && !finished.stdout.is_empty() && finished.stderr.is_empty(), "{finished}");
    Ok(())
}

fn twin_passes(workload: &Workload) -> Result<()> {
    let program = workload.twin().build(&Toolchain::from_environment()?)?;
    Command::new(program).arg(workload.sizes.small.to_string()).run()?.require_success()?;
    Ok(())
}

fn trial(name: String, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, || Ok(test().map_err(|error| format!("{error:#}"))?))
}

fn main() -> Result<()> {
    let mut trials = Vec::new();
    for workload in &*Workload::all()?.leak() {
        let (name, sizes) = (workload.name(), workload.sizes);
        for flags in [UNOPTIMISED, OPTIMISED] {
            for (device, label, size) in [
                (Device::Cpu, "small", sizes.small),
                (Device::Cpu, "large", sizes.large),
                (Device::Interpreter, "small", sizes.small),
                (Device::Compared, "small", sizes.small),
                (Device::Compared, "medium", sizes.medium),
                (Device::CudaOnCpu, "small", sizes.small),
                (Device::CudaOnCpu, "medium", sizes.medium),
                (Device::StockOnCpu, "small", sizes.small),
            ] {
                let test = format!("{name}::{}::{device}::{label}", &flags[1..3]);
                trials.push(trial(test, move || passes(workload, flags, device, size)));
            }
        }
        if workload.has_twin() {
            trials.push(trial(format!("{name}::twin"), || twin_passes(workload)));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}
