//! The plugin as a library: what it exports and needs, who can load it, and what it does when it cannot serve.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use oxacc_testsuite::{Device, Finished, Program, Run, Toolchain, root};

fn plugin() -> Result<PathBuf> {
    let path = output(Device::Cpu.command(Path::new("printenv"))?.arg("LD_LIBRARY_PATH"))?;
    Ok(env::split_paths(path.trim_end()).next().context("no library path")?.join("libgomp-plugin-nvptx.so.1"))
}

fn output(command: &mut Command) -> Result<String> {
    Ok(command.run()?.require_success()?.stdout.clone())
}

/// A program that succeeds only if its region runs on a device.
fn probe(flags: &[&str]) -> Result<PathBuf> {
    Program::openacc("programs/on-device.c").flags(flags.iter().copied()).build(&Toolchain::from_environment()?)
}

/// Runs a program with nothing but the plugin's folder on the library path, and these variables.
fn run_bare(program: &Path, variables: &[(&str, &str)]) -> Result<Finished> {
    let folder = plugin()?.with_file_name("");
    Command::new(program).env("LD_LIBRARY_PATH", folder).envs(variables.iter().copied()).run()
}

fn expect_failure(finished: &Finished, words: &str) -> Result<()> {
    let said = finished.stderr.matches(words).count();
    ensure!(!finished.status.success() && !finished.timed_out && said == 1, "expected `{words}` once: {finished}");
    Ok(())
}

#[test]
fn it_exports_only_entry_points_and_needs_only_the_c_library() -> Result<()> {
    let symbols = output(Command::new("nm").args(["-D", "--defined-only", "--format=just-symbols"]).arg(plugin()?))?;
    let strangers: Vec<_> = symbols.lines().filter(|symbol| !symbol.starts_with("GOMP_OFFLOAD_")).collect();
    ensure!(strangers.is_empty() && symbols.contains("GOMP_OFFLOAD_version"), "it exports {strangers:?}");

    let headers = output(Command::new("objdump").arg("-p").arg(plugin()?))?;
    let tagged = |tag| headers.lines().filter_map(move |line| Some(line.trim().strip_prefix(tag)?.trim()));
    let allowed = BTreeSet::from(["ld-linux-x86-64.so.2", "libc.so.6", "libgcc_s.so.1", "libm.so.6"]);
    ensure!(tagged("NEEDED").all(|needed| allowed.contains(needed)), "{headers}");
    ensure!(tagged("SONAME").eq(["libgomp-plugin-nvptx.so.1"]), "{headers}");
    Ok(())
}

#[test]
fn python_can_load_it_and_offload_through_it() -> Result<()> {
    let mut python = Device::Cpu.command(Path::new("python3"))?;
    python.arg(root().join("programs/plugin/from_python.py")).arg(probe(&["-shared", "-fPIC"])?);
    ensure!(output(&mut python)?.starts_with("nvptx\n"));
    Ok(())
}

#[test]
fn it_needs_no_command_and_a_healthy_run_prints_nothing() -> Result<()> {
    let program = probe(&[])?;
    for variables in [[("OXACC_CUDA_LIBRARY", "/no/driver/here")], [("OXACC_DEVICE", "cuda-on-cpu")]] {
        ensure!(run_bare(&program, &variables)?.require_success()?.stderr.is_empty());
    }
    output(Command::new(program).env("LD_PRELOAD", plugin()?).env("OXACC_DEVICE", "cpu")).map(drop)
}

#[test]
fn a_failing_driver_is_passed_over_in_one_line_unless_it_was_asked_for() -> Result<()> {
    let (program, driver) = (probe(&[])?, plugin()?.with_file_name("../cuda-on-cpu/libcuda.so.1"));
    let broken = [("OXACC_CUDA_LIBRARY", driver.to_str().context("odd path")?), ("OXACC_LIBCUDA_FAIL_CALL", "cuInit")];
    let passed_over = run_bare(&program, &broken)?;
    let stderr = &passed_over.require_success()?.stderr;
    ensure!(stderr.lines().count() == 1 && stderr.contains("using the CPU device") && stderr.contains("cuInit"));
    expect_failure(&run_bare(&program, &[broken[0], broken[1], ("OXACC_DEVICE", "cuda")])?, "cuInit")?;
    let missing = [("OXACC_CUDA_LIBRARY", "/no/driver/here"), ("OXACC_DEVICE", "cuda")];
    expect_failure(&run_bare(&program, &missing)?, "/no/driver/here is missing")
}

#[test]
fn a_bad_setting_stops_the_program_and_the_working_directory_is_never_read() -> Result<()> {
    let (program, folder) = (probe(&[])?, tempfile::tempdir()?);
    let (home, file) = (folder.path().to_str().context("odd path")?, folder.path().join("oxacc/config.toml"));
    fs::create_dir(folder.path().join("oxacc"))?;
    fs::write(&file, "[cpu]\nthraeds = 2\n")?;
    let message = "config.toml:2: unknown setting `cpu.thraeds`; the nearest is `cpu.threads`";
    expect_failure(&run_bare(&program, &[("XDG_CONFIG_HOME", home)])?, message)?;
    expect_failure(&run_bare(&program, &[("OXACC_CONFIG", "/no/such.toml")])?, "cannot read the settings file")?;

    fs::copy(&file, folder.path().join("config.toml"))?;
    output(Device::Cpu.command(&program)?.current_dir(home).env("XDG_CONFIG_HOME", "."))?;

    fs::write(&file, b"\xff\xfec\0h\0e\0c\0k\0")?;
    expect_failure(&run_bare(&program, &[("XDG_CONFIG_HOME", home)])?, "UTF-8")
}

#[test]
fn a_static_libgomp_gets_no_devices_until_its_release_is_named() -> Result<()> {
    let program = probe(&["-l:libgomp.a", "-Wl,--as-needed"])?;
    let release = Toolchain::from_environment()?.major.to_string();
    expect_failure(&run_bare(&program, &[("OXACC_DEVICE", "cpu")])?, "set OXACC_LIBGOMP_VERSION")?;
    expect_failure(&run_bare(&program, &[("OXACC_LIBGOMP_VERSION", "9")])?, "names GCC 9")?;
    run_bare(&program, &[("OXACC_DEVICE", "cpu"), ("OXACC_LIBGOMP_VERSION", &release)])?.require_success().map(drop)
}

#[test]
fn a_setgid_program_ignores_our_variables() -> Result<()> {
    let search = format!("-Wl,--disable-new-dtags,-rpath,{}", plugin()?.with_file_name("").display());
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let program = folder.path().join("privileged");
    // Another process copies it, since one that we fork meanwhile would keep a file of ours open for writing.
    output(Command::new("cp").arg(probe(&[&search])?).arg(&program))?;
    let run = || Command::new(&program).env("OXACC_DEVICE", "none of them").env("OXACC_CONFIG", "/dev/zero/x").run();
    expect_failure(&run()?, "cannot read the settings file")?;

    // Root may give it any group, and another user any of their further ones.
    let groups = output(Command::new("id").arg("-G"))?;
    let group = groups.split_whitespace().nth(1).unwrap_or("65534").parse()?;
    if std::os::unix::fs::chown(&program, None, Some(group)).is_err() {
        eprintln!("skipped: this user cannot make a setgid program");
        return Ok(());
    }
    fs::set_permissions(&program, fs::Permissions::from_mode(0o2755))?;
    let finished = run()?;
    ensure!(!finished.stderr.contains("setting"), "{finished}");
    Ok(())
}
