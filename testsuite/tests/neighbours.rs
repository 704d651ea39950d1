//! oxacc among other software: a Rust program on `cust`, libraries that come and go, and MPI.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result};
use oxacc_testsuite::{CudaToolkit, Device, Program, Run, Toolchain, cache_folder, files_below, oxacc, root};

fn library() -> Result<PathBuf> {
    Program::openacc("programs/library.c").flags(["-O2", "-shared", "-fPIC"]).build(&Toolchain::from_environment()?)
}

fn build_cust_client() -> Result<PathBuf> {
    // cust wants a folder with lib64/libcuda.so to link against.
    let folder = std::path::absolute(cache_folder().join("cust"))?;
    fs::create_dir_all(folder.join("lib64"))?;
    fs::copy(CudaToolkit::find()?.lib.join("stubs/libcuda.so"), folder.join("lib64/libcuda.so"))?;
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["build", "--locked", "--quiet", "--target-dir"]).arg(&folder).env("CUDA_LIBRARY_PATH", &folder);
    cargo.current_dir(root().join("clients/cust")).run_within(Duration::from_mins(20))?.require_success()?;
    Ok(folder.join("debug/cust-client"))
}

#[test]
fn a_cust_program_shares_its_context_stream_and_memory() -> Result<()> {
    let client = build_cust_client()?;
    for order in ["cuda-first", "openacc-first"] {
        let finished = Device::CudaOnCpu.command(&client)?.arg(library()?).arg(order).run()?;
        assert_eq!(finished.require_success()?.stdout, "[21, 31, 41, 51]\n", "{order}");
    }
    Ok(())
}

#[test]
fn a_library_can_be_closed_and_opened_again() -> Result<()> {
    let program = Program::openacc("programs/reloading.c").build(&Toolchain::from_environment()?)?;
    for device in [Device::Cpu, Device::CudaOnCpu] {
        assert_eq!(device.command(&program)?.arg(library()?).run()?.require_success()?.stderr, "");
    }
    Ok(())
}

/// How many kernels each rank launches.
const LAUNCHES: usize = 100;

fn build_halo_exchange() -> Result<PathBuf> {
    let mut program = Program::openacc("programs/halo.c").flags(["-O2"]);
    for part in ["--showme:compile", "--showme:link"] {
        let finished = Command::new("mpicc").arg(part).run().context("Open MPI is needed: run scripts/setup")?;
        program = program.flags(finished.require_success()?.stdout.split_whitespace());
    }
    program.build(&Toolchain::from_environment()?)
}

/// The result's line, and how many threads each rank's device has.
fn run_ranks(ranks: usize, scratch: &Path) -> Result<(String, Vec<usize>)> {
    let rank = Device::Cpu.command(&build_halo_exchange()?)?;
    let mut mpirun = Command::new("mpirun");
    mpirun.args(["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "btl", "self,vader"]);
    mpirun.args(["-n", &ranks.to_string()]).arg(rank.get_program()).args(rank.get_args());
    mpirun.envs(rank.get_envs().filter_map(|(name, value)| Some((name, value?))));
    mpirun.envs([("OXACC_LOG", "info"), ("OXACC_LOG_FILE", "log.txt"), ("OXACC_TRACE", "run.json")]);
    let finished = mpirun.env("OXACC_CACHE_DIRECTORY", scratch.join("code")).current_dir(scratch).run()?;
    let output = &finished.require_success()?.stdout;
    let threads = output.lines().filter_map(|line| line.rsplit_once('(')?.1.split(' ').next()?.parse().ok());
    let result = output.lines().find(|line| line.starts_with("result: ")).context("no result")?;
    Ok((result.to_owned(), threads.collect()))
}

#[test]
fn four_ranks_give_the_serial_result_share_cores_and_cache_and_keep_their_own_records() -> Result<()> {
    let (alone, together) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let (serial, threads) = run_ranks(1, alone.path())?;
    let share = (threads[0] / 4).max(1);
    assert_eq!(run_ranks(4, together.path())?, (serial, vec![share; 4]));
    let (alone, together) = (alone.path(), together.path());
    assert_eq!(files_below(&together.join("code"))?.len(), files_below(&alone.join("code"))?.len());

    let launches = |file: PathBuf| anyhow::Ok(fs::read_to_string(file)?.matches("_omp_fn").count());
    let traces = (0..4).map(|rank| format!("run.rank{rank}.json"));
    let mut merge = Command::new(oxacc()?);
    merge.args(["merge", "-o", "all.json"]).args(traces).current_dir(together).run()?.require_success()?;
    assert!(launches(together.join("all.json"))? >= 4 * LAUNCHES);
    for rank in 0..4 {
        let log = fs::read_to_string(together.join(format!("log.rank{rank}.txt")))?;
        assert_eq!(log.lines().filter(|line| line.contains(" launch ")).count(), LAUNCHES);
    }
    Ok(())
}
