//! `oxacc info` says whether a program will offload, and each verdict agrees with what then happens.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use oxacc_testsuite::{Device, Finished, Program, Run, Toolchain, oxacc};

const PROBE: &str = "programs/on-device.c";

fn build(program: Program) -> PathBuf {
    program.build(&Toolchain::from_environment().unwrap()).unwrap()
}

fn info(program: Option<&Path>, variables: &[(&str, &str)]) -> Finished {
    let mut command = Command::new(oxacc().unwrap());
    command.args(["info", "--device", "cpu"]).args(program).envs(variables.iter().copied()).run().unwrap()
}

#[track_caller]
fn verdict(program: &Path, variables: &[(&str, &str)], offloads: bool, words: &[&str]) {
    let said = info(Some(program), variables);
    assert!(said.status.success() == offloads && words.iter().all(|word| said.stdout.contains(word)), "{said}");
    let ran = Device::Cpu.command(program).unwrap().envs(variables.iter().copied()).run().unwrap();
    assert_eq!(ran.status.success(), offloads, "{said}{ran}");
}

#[test]
fn it_lists_devices_libraries_and_the_origin_of_each_setting() {
    let folder = tempfile::tempdir().unwrap();
    let (file, trace) = (folder.path().join("settings.toml"), folder.path().join("earlier.json"));
    fs::write(&file, "[cpu]\nthreads = 3\n").unwrap();
    fs::write(&trace, "kept").unwrap();
    let said = info(None, &[("OXACC_CONFIG", file.to_str().unwrap()), ("OXACC_TRACE", trace.to_str().unwrap())]);
    said.require_success().unwrap();
    for (start, end) in [
        ("libgomp:", "libgomp.so.1, from GCC 12"),
        ("Driver:", ""),
        ("LLVM:", ""),
        ("0: ", "oxacc CPU device 0.1.0"),
        ("cpu.threads = 3", "settings.toml:2"),
        ("trace = ", "# OXACC_TRACE"),
        ("pool.enabled = true", "# default"),
    ] {
        assert!(
            said.stdout.lines().any(|line| line.trim().starts_with(start) && line.ends_with(end)),
            "{start}\n{said}"
        );
    }
    assert_eq!(fs::read_to_string(trace).unwrap(), "kept");
}

#[test]
fn a_program_with_device_code_offloads() {
    verdict(&build(Program::openacc(PROBE)), &[], true, &["1 kernel", "It will offload"]);
    verdict(&build(Program::openmp(PROBE)), &[], true, &["1 kernel", "It will offload"]);
}

#[test]
fn missing_compiler_options_are_named() {
    let host_only = build(Program::plain(PROBE).flags(["-fopenacc", "-foffload=disable"]));
    verdict(&host_only, &[], false, &["no nvptx code", "-foffload=nvptx-none"]);
    let said = info(Some(Path::new("true")), &[]);
    assert!(!said.status.success() && said.stdout.contains("Compile and link with -fopenacc"), "{said}");

    let protected = Program::openacc("cases/reports/stack-protector.c").flags(["-fstack-protector-strong"]);
    verdict(&build(protected), &[], false, &["__stack_chk_guard", "-fno-stack-protector"]);
}

#[test]
fn variables_that_forbid_offloading_are_named() {
    let program = build(Program::openacc(PROBE));
    for (name, value) in [("ACC_DEVICE_TYPE", "host"), ("OMP_TARGET_OFFLOAD", "DISABLED"), ("ACC_DEVICE_NUM", "5")] {
        verdict(&program, &[(name, value)], false, &[name]);
    }
}

#[test]
fn a_search_path_that_hides_our_plugin_is_named() {
    let rpath = "-Wl,--disable-new-dtags,-rpath,/usr/lib/x86_64-linux-gnu";
    let said = info(Some(&build(Program::openacc(PROBE).flags([rpath]))), &[]);
    assert!(!said.status.success() && said.stdout.contains("DT_RPATH leads to /usr/lib"), "{said}");
}

#[test]
fn a_libgomp_that_loads_no_plugin_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let stand_in = build(Program::plain(PROBE).flags(["-shared", "-fPIC"]));
    fs::copy(stand_in, folder.path().join("libgomp.so.1")).unwrap();
    let said = info(Some(&build(Program::openacc(PROBE))), &[("LD_LIBRARY_PATH", folder.path().to_str().unwrap())]);
    assert!(!said.status.success() && said.stdout.contains("as conda-forge's is, and never loads a plugin"), "{said}");
}

#[test]
fn what_is_not_a_program_is_refused() {
    let root = oxacc_testsuite::root();
    for (path, words) in
        [("../scripts/demo", "it is a script"), (PROBE, "not an x86-64 program"), ("none", "No such file")]
    {
        let said = info(Some(&root.join(path)), &[]);
        assert!(!said.status.success() && said.stderr.contains(words), "{said}");
    }
}
