//! A program gives its result, and prints nothing, whatever has become of the cache of compiled code.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use anyhow::{Result, ensure};
use oxacc_testsuite::{Device, Program, Run, Toolchain, files_below};

fn command(cache: &Path) -> Result<Command> {
    let program = Program::openacc("programs/every-call.c").flags(["-O2"]).build(&Toolchain::from_environment()?)?;
    let mut command = Device::Cpu.command(&program)?;
    command.env("OXACC_CACHE_DIRECTORY", cache);
    Ok(command)
}

fn run_quietly(command: &mut Command) -> Result<()> {
    let finished = command.run()?;
    ensure!(finished.require_success()?.stderr.is_empty(), "{finished}");
    Ok(())
}

/// Each entry's inode, which changes when it is stored again.
fn entries(cache: &Path) -> Result<BTreeMap<PathBuf, u64>> {
    files_below(cache)?.into_iter().map(|file| Ok((file.clone(), fs::metadata(file)?.ino()))).collect()
}

#[test]
fn many_processes_fill_it_at_once_and_damage_is_repaired() -> Result<()> {
    let home = tempfile::tempdir()?;
    let cache = &home.path().join("code");
    thread::scope(|scope| {
        let runs: Vec<_> = (0..8).map(|_| scope.spawn(|| run_quietly(&mut command(cache)?))).collect();
        runs.into_iter().try_for_each(|run| run.join().expect("the thread does not panic"))
    })?;
    let filled = entries(cache)?;
    run_quietly(&mut command(cache)?)?;
    assert!(!filled.is_empty() && entries(cache)? == filled, "a warm cache is only read");

    let truncate: fn(&mut Vec<u8>) = |bytes| bytes.truncate(bytes.len() / 2);
    for damage in [truncate, |bytes| bytes[64..128].fill(0xcc)] {
        for entry in filled.keys() {
            let mut bytes = fs::read(entry)?;
            damage(&mut bytes);
            fs::write(entry, bytes)?;
        }
        let damaged = entries(cache)?;
        run_quietly(&mut command(cache)?)?;
        assert!(entries(cache)?.iter().all(|(entry, inode)| damaged[entry] != *inode), "every entry is replaced");
    }
    Ok(())
}

#[test]
fn one_that_is_full_or_open_to_others_or_impossible_is_left_alone() -> Result<()> {
    let home = tempfile::tempdir()?;
    let cache = &home.path().join("code");
    run_quietly(command(cache)?.env("OXACC_CACHE_SIZE_LIMIT", "100 B"))?;
    fs::create_dir_all(cache)?;
    fs::set_permissions(cache, Permissions::from_mode(0o777))?;
    run_quietly(&mut command(cache)?)?;
    assert_eq!(entries(cache)?.len(), 0);
    run_quietly(&mut command(Path::new("/dev/null/code"))?)
}
