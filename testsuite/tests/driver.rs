//! What the CUDA device asks of the driver, and what it does when the driver fails.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use oxacc_testsuite::{CudaToolkit, Device, Program, Run, Toolchain, oxacc, root};
use tempfile::TempDir;

fn build(source: &str) -> Result<PathBuf> {
    Program::openacc(source).flags(["-O2"]).build(&Toolchain::from_environment()?)
}

/// How often a successful run of `command` makes each driver call.
fn calls(command: &mut Command) -> Result<BTreeMap<String, usize>> {
    let log = tempfile::NamedTempFile::new()?;
    command.env("OXACC_LIBCUDA_CALL_LOG", log.path()).run()?.require_success()?;
    let mut counts = BTreeMap::new();
    for name in fs::read_to_string(log)?.lines().filter_map(|line| line.split(' ').next()) {
        *counts.entry(name.to_owned()).or_default() += 1;
    }
    Ok(counts)
}

/// The calls of one more `operation` in a long run of them. Those made less than once in fifty times are left out.
fn steady_state(device: Device, operation: &str) -> Result<BTreeMap<String, usize>> {
    const REPEATS: usize = 1000;
    let program = build("programs/repeats.c")?;
    let run = |count: usize| calls(device.command(&program)?.args([operation, &count.to_string()]));
    let (short, long) = (run(REPEATS)?, run(2 * REPEATS)?);
    let added = long.into_iter().map(|(name, count)| {
        let added = count.saturating_sub(short.get(&name).copied().unwrap_or(0));
        (name, added.saturating_sub(REPEATS / 50).div_ceil(REPEATS))
    });
    Ok(added.filter(|&(_, count)| count > 0).collect())
}

#[test]
fn a_small_operation_makes_few_calls() -> Result<()> {
    for (operation, most) in [("sync", 3), ("async", 2), ("scalars", 7), ("malloc", 2)] {
        let (ours, stock) = (steady_state(Device::CudaOnCpu, operation)?, steady_state(Device::StockOnCpu, operation)?);
        println!("{operation}: oxacc {ours:?}, GCC's plugin {stock:?}");
        ensure!(
            ours.values().sum::<usize>() <= most && !ours.contains_key("cuMemAlloc"),
            "{operation} makes these calls: {ours:?}"
        );
        ensure!(stock.contains_key("cuMemAlloc"), "the count misses the allocations of GCC's plugin: {stock:?}");
    }
    Ok(())
}

fn with_cache(program: &Path, cache: &TempDir) -> Result<Command> {
    let mut command = Device::CudaOnCpu.command(program)?;
    command.env("OXACC_CACHE_DIRECTORY", cache.path().join("code"));
    Ok(command)
}

#[test]
fn a_second_start_does_not_compile_unless_the_cache_is_damaged() -> Result<()> {
    let (program, cache) = (build("programs/every-call.c")?, TempDir::new()?);
    let compiles = |command: &mut Command| anyhow::Ok(calls(command)?.contains_key("cuLinkComplete"));
    assert!(compiles(&mut with_cache(&program, &cache)?)?);
    assert!(!compiles(&mut with_cache(&program, &cache)?)?);
    assert!(compiles(with_cache(&program, &cache)?.env("GOMP_NVPTX_JIT", "-O1"))?);
    for entry in oxacc_testsuite::files_below(cache.path())? {
        let bytes = fs::read(&entry)?;
        fs::write(entry, &bytes[..bytes.len() / 2])?;
    }
    assert!(compiles(&mut with_cache(&program, &cache)?)?);
    assert!(!compiles(&mut with_cache(&program, &cache)?)?);
    Ok(())
}

/// The program aborts on a wrong result, and so does a crash of ours. libgomp reports an error with status 1.
#[test]
fn each_call_failing_in_turn_gives_the_right_result_or_an_error() -> Result<()> {
    let program = build("programs/every-call.c")?;
    let command = || -> Result<Command> {
        let mut command = Device::CudaOnCpu.command(&program)?;
        // Without the cache every run calls the linker, and the interpreter starts the sooner.
        command.env("OXACC_CACHE_ENABLED", "false").env("OXACC_CPU_ENGINE", "interpreter");
        Ok(command)
    };
    for number in 1..=calls(&mut command()?)?.values().sum() {
        let failing = [("OXACC_LIBCUDA_FAIL_CALL", "any"), ("OXACC_LIBCUDA_FAIL_AT", &number.to_string())];
        let finished = command()?.envs(failing).run()?;
        let is_clear = finished.status.code() == Some(1) && finished.stderr.contains(" error: unknown error");
        ensure!(finished.status.success() || is_clear, "when call {number} fails: {finished}");
    }
    Ok(())
}

#[test]
fn the_original_code_runs_if_the_driver_refuses_the_rewritten() -> Result<()> {
    let mut command = Device::CudaOnCpu.command(&build("programs/every-call.c")?)?;
    command.envs([("OXACC_CACHE_ENABLED", "false"), ("OXACC_LOG", "warn")]);
    command.envs([("OXACC_LIBCUDA_FAIL_CALL", "cuLinkAddData"), ("OXACC_LIBCUDA_FAIL_STATUS", "218")]);
    assert!(!command.run()?.status.success());
    let finished = command.env("OXACC_CUDA_FALL_BACK", "true").run()?;
    assert!(finished.require_success()?.stderr.contains("refuses it once rewritten"), "{finished}");
    Ok(())
}

#[test]
fn rewrites_can_be_switched_off_by_name() -> Result<()> {
    let mut command = Device::CudaOnCpu.command(&build("programs/repeats.c")?)?;
    command.args(["sync", "100"]);
    let mut uploads =
        |disabled| anyhow::Ok(calls(command.env("OXACC_CUDA_DISABLE_REWRITES", disabled))?["cuMemcpyHtoD"]);
    assert!(uploads("pack, gangs")? < 100 && uploads("values")? >= 100 && uploads("all")? >= 100);
    assert!(uploads("pak").unwrap_err().to_string().contains("there is no rewrite `pak`"));
    Ok(())
}

#[test]
fn a_whole_cubin_reaches_the_driver_and_a_truncated_one_does_not() -> Result<()> {
    let folder = TempDir::new()?;
    let cubin = folder.path().join("timing.cubin");
    let launch = || -> Result<String> {
        Ok(Command::new(oxacc()?).args(["launch", "--device", "cuda-on-cpu"]).arg(&cubin).arg("delay").run()?.stderr)
    };
    for architecture in ["sm_75", "sm_90", "sm_120"] {
        let mut ptxas = Command::new(CudaToolkit::find()?.home.join("bin/ptxas"));
        ptxas.arg(root().join("../device-lib/kernels/src/timing.ptx")).args(["-arch", architecture, "-o"]).arg(&cubin);
        ptxas.run()?.require_success()?;
        assert!(launch()?.contains("cuModuleLoadData error: no kernel image is available"));
        let whole = fs::read(&cubin)?;
        fs::write(&cubin, &whole[..whole.len() - 1])?;
        assert!(launch()?.contains("cut short"));
    }
    Ok(())
}

#[test]
fn many_gpus_pin_at_most_128_mib() -> Result<()> {
    let mut command = Device::CudaOnCpu.command(&build("programs/every-device.c")?)?;
    // Each call pins 16 MiB.
    assert_eq!(calls(command.env("OXACC_CPU_DEVICES", "6"))?["cuMemHostAlloc"], 8);
    Ok(())
}
