//! `oxacc inspect`, and through it what the GPU rewrites make of real programs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use oxacc_testsuite::{CudaToolkit, Device, Group, Program, Run, Toolchain, Workload, oxacc};

/// The command, as on a machine with neither a GPU nor NVIDIA's tools.
fn inspect(arguments: &[&str], file: &Path) -> Result<Command> {
    let mut command = Command::new(oxacc()?);
    command.arg("inspect").args(arguments).arg(file).env_remove("CUDA_HOME").env("PATH", "");
    command.env("OXACC_CUDA_LIBRARY", "libcuda-that-is-absent.so");
    Ok(command)
}

fn output(command: &mut Command) -> Result<String> {
    Ok(command.run()?.require_success()?.stdout.clone())
}

fn with_toolkit(arguments: &[&str], file: &Path) -> Result<Command> {
    let mut command = inspect(arguments, file)?;
    command.env("CUDA_HOME", CudaToolkit::find()?.home);
    Ok(command)
}

fn build(source: &str, flags: &str) -> Result<PathBuf> {
    Program::openacc(source).flags(flags.split(' ')).build(&Toolchain::from_environment()?)
}

fn require(text: &str, parts: &[&str]) -> Result<()> {
    parts
        .iter()
        .try_for_each(|part| text.contains(part).then_some(()).with_context(|| format!("no `{part}` in\n{text}")))
}

/// The bytes that `ptxas` spills in each kernel.
fn spills(description: &str) -> Vec<u32> {
    let spilled = |line: &str| line.strip_suffix(" bytes spilled")?.rsplit(' ').next()?.parse().ok();
    description.lines().filter_map(spilled).collect()
}

#[test]
fn every_workload_assembles_without_spills() -> Result<()> {
    for workload in Workload::all()? {
        let program = workload.offloading().flags(["-O2", "-g"]).build(&Toolchain::from_environment()?)?;
        for arch in ["sm_75", "sm_90"] {
            let description = output(&mut with_toolkit(&["--arch", arch], &program)?)?;
            ensure!(
                ["not rewritten", "cannot be", "ptxas failed"].iter().all(|trouble| !description.contains(trouble)),
                "{description}"
            );
            let spills = spills(&description);
            // An OpenMP program stays in its modules, so its registers are not known before the driver links it.
            ensure!(workload.group == Group::Target || spills.iter().max() == Some(&0), "{description}");
        }
    }
    Ok(())
}

/// The table in `docs/rewrites.md`.
#[test]
fn the_manual_says_which_rewrites_apply_to_each_workload() -> Result<()> {
    let manual = fs::read_to_string(oxacc_testsuite::root().join("../docs/rewrites.md"))?;
    for workload in Workload::all()?.into_iter().filter(|workload| workload.group != Group::Target) {
        let program = workload.offloading().flags(["-O2", "-g"]).build(&Toolchain::from_environment()?)?;
        let tally = output(&mut inspect(&["--tally"], &program)?)?;
        let changed = tally.lines().filter(|line| line.starts_with("| `")).filter_map(|line| line.split(" | ").nth(1));
        let cells: Vec<_> = tally.split(' ').take(1).chain(changed).collect();
        let row = format!("| `{}` | {} |", workload.source, cells.join(" | "));
        ensure!(manual.contains(&row), "the manual lacks this row:\n{row}");
    }
    Ok(())
}

#[test]
fn no_sum_keeps_its_compare_and_swap_loop() -> Result<()> {
    for level in ["-O0", "-O1", "-O2", "-O3", "-Os"] {
        let program = build("programs/sums.c", level)?;
        require(&output(&mut inspect(&["--ptx"], &program)?)?, &["atom.cas.b32", "atom.cas.b64"])?;
        let optimized = output(&mut inspect(&["--optimized"], &program)?)?;
        require(&optimized, &[".target sm_75", ".add.f64", ".add.u32", ".add.u64"])?;
        ensure!(!optimized.contains(".cas."), "{level}: {}", output(&mut inspect(&[], &program)?)?);
        for n in ["1", "1000"] {
            Device::CudaOnCpu.command(&program)?.arg(n).run()?.require_success()?;
        }
    }
    Ok(())
}

#[test]
fn kernels_are_described_in_any_kind_of_executable() -> Result<()> {
    for flags in ["-O2 -g -no-pie", "-O2 -g -fPIE -pie", "-O2 -g -fPIC -shared"] {
        let description = output(&mut inspect(&[], &build("workloads/jacobi.c", flags)?)?)?;
        let shapes = ["gangs chosen at launch, workers 1, vector length 32", "workers chosen at launch"];
        require(&description, &shapes)?;
        require(
            &description,
            &["2 kernels", "\nsweep#0\n", "jacobi.c:", "pack      yes", "pack      no: a gang may be more"],
        )?;
    }
    Ok(())
}

#[test]
fn a_rewrite_that_is_switched_off_says_so() -> Result<()> {
    let mut command = inspect(&[], &build("workloads/jacobi.c", "-O2 -g")?)?;
    require(
        &output(command.env("OXACC_CUDA_DISABLE_REWRITES", "arguments"))?,
        &["arguments switched off", "in device memory"],
    )
}

#[test]
fn printed_ptx_can_be_inspected_again() -> Result<()> {
    let (program, folder) = (build("workloads/options.c", "-O2 -g")?, tempfile::tempdir()?);
    for view in ["--ptx", "--optimized"] {
        let file = folder.path().join("saved.ptx");
        fs::write(&file, output(&mut inspect(&[view], &program)?)?)?;
        require(&output(&mut inspect(&[], &file)?)?, &["1 kernel in", "\nprice#0\n", "parameters  i64"])?;
    }
    Ok(())
}

#[test]
fn machine_code_has_source_lines() -> Result<()> {
    let program = build("workloads/stream.c", "-O2 -g")?;
    require(&output(&mut with_toolkit(&["--asm"], &program)?)?, &["stream.c\", line ", "LDG.E"])?;
    for mut on_cpu in [inspect(&["--asm"], &program)?, with_toolkit(&["--asm", "--device", "cpu"], &program)?] {
        require(&output(&mut on_cpu)?, &["# triad#0, for blocks of (32, 1, 1)", "stream.c:", "pd\t"])?;
    }
    Ok(())
}

#[test]
fn a_tally_counts_kernels_over_programs() -> Result<()> {
    let mut command = with_toolkit(&["--tally", "/bin/sh"], &build("workloads/stream.c", "-O2 -g")?)?;
    let table = output(command.arg(build("workloads/jacobi.c", "-O2 -g")?))?;
    require(
        &table,
        &[
            "4 OpenACC kernels in 2 programs",
            "ptxas accepted 2",
            "| `pack` | 3 | 1 | a gang may be more than one warp (1) |",
        ],
    )
}

#[test]
fn a_file_without_device_code_is_named() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let written =
        |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).map(|()| folder.path().join(name));
    for (file, message) in [
        (PathBuf::from("/bin/sh"), "/bin/sh: it has no device code"),
        (folder.path().join("absent"), "absent: No such file"),
        (written("cut", &fs::read("/bin/sh")?[..100])?, "not a 64-bit ELF program"),
        (written("main.c", b"int main() {}")?, "expected `.version`"),
        (written("bad.ptx", b".version 7.0\n.target sm_70\n.entry k { ret }")?, "bad.ptx:3:16"),
    ] {
        let finished = inspect(&[], &file)?.run()?;
        ensure!(!finished.status.success() && finished.stdout.is_empty(), "{finished}");
        require(&finished.stderr, &[message])?;
    }
    Ok(())
}
