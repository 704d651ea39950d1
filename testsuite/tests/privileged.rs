//! A setuid or setgid program ignores oxacc's variables.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use oxacc_testsuite::{Device, Program, Run, Toolchain};

const NO_GROUP: u32 = 65534;

#[test]
fn a_privileged_program_ignores_our_variables() -> Result<()> {
    // Such a program ignores LD_LIBRARY_PATH too, so it finds the plugin as an administrator would arrange it.
    let path = Device::Cpu.command(Path::new("printenv"))?.arg("LD_LIBRARY_PATH").run()?.stdout;
    let rpath = format!("-Wl,--disable-new-dtags,-rpath,{}", path.trim_end().split(':').next().context("no path")?);
    let built = Program::openacc("programs/privileged.c").flags([rpath]).build(&Toolchain::from_environment()?)?;
    let folder = tempfile::tempdir()?;
    let program = folder.path().join("privileged");
    fs::copy(built, &program)?;
    let variables = [("OXACC_DEVICE", "cpu"), ("OXACC_CPU_DEVICES", "77")];
    let run = || anyhow::Ok(Command::new(&program).envs(variables).run()?.require_success()?.stdout.clone());
    assert_eq!(run()?, "0 77");

    // Only root may give a file to another group, and a file system may ignore the bit.
    if chown(&program, None, Some(NO_GROUP)).is_ok() {
        fs::set_permissions(&program, Permissions::from_mode(0o2750))?;
    }
    match run()?.strip_prefix("1 ") {
        Some(devices) => assert_ne!(devices, "77"),
        None => eprintln!("this user cannot make a privileged program here, so only the ordinary one was tested"),
    }
    Ok(())
}
