//! Runs a command under a time limit, and records what it printed and used.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, Result, ensure};

/// Only a hang should meet this, even on a loaded machine.
const GENEROUS_LIMIT: Duration = Duration::from_secs(600);

/// How a command ended.
#[derive(Debug)]
pub struct Finished {
    /// Its exit status.
    pub status: ExitStatus,
    /// Whether it was killed at the time limit.
    pub timed_out: bool,
    /// Its standard output; after [`Run::run_merged`], both streams.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    /// Wall-clock time from start to exit.
    pub elapsed: Duration,
    /// Its peak resident set, in bytes.
    pub peak_memory: u64,
}

impl Finished {
    /// Fails, with all that the command printed, unless it exited with status 0.
    pub fn require_success(&self) -> Result<&Self> {
        ensure!(self.status.success(), "{self}");
        Ok(self)
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.timed_out {
            writeln!(f, "timed out after {:.0?}", self.elapsed)?;
        } else {
            writeln!(f, "{}", self.status)?;
        }
        write!(f, "{}{}", self.stdout, self.stderr)
    }
}

/// Ways to run a [`Command`] to its end, with no standard input.
pub trait Run {
    /// Runs it, and kills it after `limit`.
    fn run_within(&mut self, limit: Duration) -> Result<Finished>;

    /// Like [`Run::run_within`], with both streams in `stdout` in the order they were written.
    fn run_merged(&mut self, limit: Duration) -> Result<Finished>;

    /// Runs it under a limit that only a hang meets.
    fn run(&mut self) -> Result<Finished> {
        self.run_within(GENEROUS_LIMIT)
    }
}

impl Run for Command {
    fn run_within(&mut self, limit: Duration) -> Result<Finished> {
        run(self, tempfile::tempfile()?, Some(tempfile::tempfile()?), limit)
    }

    fn run_merged(&mut self, limit: Duration) -> Result<Finished> {
        run(self, tempfile::tempfile()?, None, limit)
    }
}

fn run(command: &mut Command, stdout: File, stderr: Option<File>, limit: Duration) -> Result<Finished> {
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.as_ref().unwrap_or(&stdout).try_clone()?);
    let start = Instant::now();
    let mut child = command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    let timed_out = wait_or_kill(&mut child, limit)?;
    let elapsed = start.elapsed();
    let (status, peak_memory) = reap(&child)?;
    let stderr = stderr.map(text).transpose()?.unwrap_or_default();
    Ok(Finished { status, timed_out, stdout: text(stdout)?, stderr, elapsed, peak_memory })
}

fn text(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Returns whether the child had to be killed. It is left unreaped, so its id cannot pass to another process.
fn wait_or_kill(child: &mut Child, limit: Duration) -> io::Result<bool> {
    let id = child.id();
    let (exited, exit) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut info = MaybeUninit::uninit();
            // SAFETY: `info` is writable and large enough.
            unsafe { libc::waitid(libc::P_PID, id, info.as_mut_ptr(), libc::WEXITED | libc::WNOWAIT) };
            drop(exited);
        });
        let timed_out = exit.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
        if timed_out {
            child.kill()?;
        }
        Ok(timed_out)
    })
}

fn reap(child: &Child) -> io::Result<(ExitStatus, u64)> {
    let mut status = 0;
    let mut usage = MaybeUninit::<libc::rusage>::uninit();
    // SAFETY: both pointers are writable and large enough.
    if unsafe { libc::wait4(child.id().cast_signed(), &mut status, 0, usage.as_mut_ptr()) } < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: a successful `wait4` has filled it in.
    let kibibytes = unsafe { usage.assume_init() }.ru_maxrss;
    Ok((ExitStatus::from_raw(status), kibibytes.unsigned_abs() * 1024))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hang_is_killed_and_is_no_success() {
        let finished = Command::new("sleep").arg("600").run_within(Duration::from_millis(10)).unwrap();
        assert!(finished.timed_out && finished.require_success().is_err());
    }

    #[test]
    fn merged_streams_keep_their_order() {
        let script = "echo a; echo b >&2; echo c; exit 3";
        let finished = Command::new("sh").args(["-c", script]).run_merged(GENEROUS_LIMIT).unwrap();
        assert_eq!((finished.stdout.as_str(), finished.status.code()), ("a\nb\nc\n", Some(3)));
    }
}
