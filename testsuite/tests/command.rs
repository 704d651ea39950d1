//! `oxacc run` and `oxacc env` give a program its environment, and change nothing else.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use anyhow::Result;
use oxacc_testsuite::{Finished, Run, oxacc};

/// Runs a script in which `$0` is the command, and `$1` is `argument`.
fn shell(script: &str, argument: impl AsRef<OsStr>) -> Result<Finished> {
    Command::new("sh").args(["-c", script]).arg(oxacc()?).arg(argument).env_remove("LD_LIBRARY_PATH").run()
}

fn output(script: &str, argument: impl AsRef<OsStr>) -> Result<String> {
    Ok(shell(script, argument)?.require_success()?.stdout.clone())
}

#[test]
fn run_keeps_the_arguments_and_the_streams() -> Result<()> {
    let odd = OsStr::from_bytes(b"a \xff");
    let printed = output(r#""$0" run printf '%s|' --check '' -- "$1" | od -An -c | tr -d ' \n'"#, odd)?;
    assert_eq!(printed, "--check||--|a377|");
    assert_eq!(output(r#"echo in | "$0" run -- sh -c 'cat >&2' 2>&1"#, "")?, "in\n");
    Ok(())
}

#[test]
fn run_keeps_the_status_and_the_signals() -> Result<()> {
    assert_eq!(shell(r#"exec "$0" run -- sh -c 'exit 42'"#, "")?.status.code(), Some(42));
    assert_eq!(shell(r#"exec "$0" run -- sh -c 'kill -TERM $$'"#, "")?.status.signal(), Some(libc::SIGTERM));
    for traps in [":", "trap '' PIPE HUP"] {
        let masks = "grep -E 'SigIgn|SigBlk' /proc/self/status";
        assert_eq!(output(&format!(r#"{traps}; "$0" run -- {masks}"#), "")?, output(&format!("{traps}; {masks}"), "")?);
    }
    Ok(())
}

#[test]
fn run_says_why_it_cannot_start_a_program() -> Result<()> {
    for (arguments, status, words) in [
        ("/no/such/program", 127, "cannot run /no/such/program"),
        ("/dev/null", 126, "Permission denied"),
        ("--device gpu true", 2, "cuda-on-cpu"),
    ] {
        let finished = shell(&format!(r#"exec "$0" run {arguments}"#), "")?;
        assert!(finished.status.code() == Some(status) && finished.stderr.contains(words), "{finished}");
    }
    let finished = shell(r#"OXACC_CPU_THREADS=many "$0" run echo ran"#, "")?;
    assert!(finished.stdout.is_empty() && finished.stderr.contains("OXACC_CPU_THREADS: bad value"), "{finished}");
    Ok(())
}

#[test]
fn env_gives_what_run_sets_whatever_the_text() -> Result<()> {
    let (options, trace) = (r#"--device cuda-on-cpu --summary --trace "$1""#, "/tmp/it's $(a) `b` \"c\"\n!.json");
    let show = "printenv LD_LIBRARY_PATH OXACC_DEVICE OXACC_SUMMARY OXACC_TRACE";
    for before in [":", "export LD_LIBRARY_PATH=/mine"] {
        let evaluated = output(&format!(r#"{before}; eval "$("$0" env {options})"; {show}"#), trace)?;
        assert_eq!(evaluated, output(&format!(r#"{before}; "$0" run {options} -- {show}"#), trace)?);
        assert!(evaluated.ends_with(&format!("{trace}\n")) && !evaluated.contains(":\n"), "{evaluated}");
    }
    Ok(())
}

#[test]
fn our_driver_is_on_the_path_only_when_it_is_asked_for() -> Result<()> {
    let path = output(r#""$0" run --device cuda-on-cpu -- "$0" run --device auto -- printenv LD_LIBRARY_PATH"#, "")?;
    assert!(path.ends_with("/plugin\n") && !path.contains(':'), "{path}");
    Ok(())
}
