//! Opens the file of a log or a timeline, so that no two processes of a job write the same one.

use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::ObserveError;
use crate::environment;

/// The variables in which each launcher gives a process its rank, and the number of ranks.
const LAUNCHERS: [(&str, &str); 4] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];

/// This process's MPI rank, if the job has more than one.
pub fn rank() -> Option<u32> {
    let number = |name| environment::text(name)?.parse::<u32>().ok();
    let (rank, ranks) = LAUNCHERS.iter().find_map(|&(rank, ranks)| number(rank).zip(number(ranks)))?;
    (ranks > 1).then_some(rank)
}

/// Creates the file that `pattern` names. A full disk is no reason to stop the program, so it gives `None`.
pub fn create(what: &'static str, pattern: &Path) -> Result<Option<(File, PathBuf)>, ObserveError> {
    let mut path = expand(pattern, std::process::id(), rank());
    let mut opened = claim(&path);
    // Another live process is writing it: a parent, say, whose environment we inherited.
    if let Ok(None) = opened {
        path = tagged(&path, &format!("pid{}", std::process::id()));
        opened = claim(&path);
    }
    match opened.and_then(|file| file.ok_or_else(|| io::ErrorKind::ResourceBusy.into())) {
        Ok(file) => Ok(Some((file, path))),
        Err(error) if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => {
            report_loss(what, &path, &error);
            Ok(None)
        }
        Err(source) => Err(ObserveError::Unwritable { what, path, source }),
    }
}

/// Says that a view has ended early.
pub fn report_loss(what: &str, path: &Path, error: &io::Error) {
    let message = format!("oxacc: the {what} {} is lost: {error}. The program is not affected.\n", path.display());
    io::Write::write_all(&mut io::stderr(), message.as_bytes()).ok();
}

/// Fails if a file may not grow to `length`. Writing past that limit would kill the program with `SIGXFSZ`.
pub fn check_length(length: u64) -> io::Result<()> {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
    if limit.is_some_and(|limit| length > limit) { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
}

/// Opens and empties a file, unless another process has claimed it.
fn claim(path: &Path) -> io::Result<Option<File>> {
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    if file.metadata()?.is_file() {
        // Some network file systems have no locks.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Ok(None);
        }
        file.set_len(0)?;
    }
    Ok(Some(file))
}

/// Replaces `%p` with the process id and `%r` with the rank. A rank whose path has neither gets a name of its own.
fn expand(pattern: &Path, process: u32, rank: Option<u32>) -> PathBuf {
    let (mut expanded, mut is_distinct) = (Vec::new(), false);
    let mut bytes = pattern.as_os_str().as_bytes().iter().peekable();
    while let Some(&byte) = bytes.next() {
        match bytes.next_if(|&&next| byte == b'%' && b"pr%".contains(&next)) {
            Some(&key @ (b'p' | b'r')) => {
                expanded.extend(if key == b'p' { process } else { rank.unwrap_or(0) }.to_string().bytes());
                is_distinct = true;
            }
            _ => expanded.push(byte),
        }
    }
    let path = PathBuf::from(OsString::from_vec(expanded));
    match rank {
        Some(rank) if !is_distinct && !path.starts_with("/dev") => tagged(&path, &format!("rank{rank}")),
        _ => path,
    }
}

/// `run.TAG.json` for `run.json`.
fn tagged(path: &Path, tag: &str) -> PathBuf {
    path.with_extension("").with_added_extension(tag).with_added_extension(path.extension().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rank_has_a_path_of_its_own() {
        for (pattern, rank, path) in [
            ("run.json", None, "run.json"),
            ("out/run.v2.json", Some(3), "out/run.v2.rank3.json"),
            ("log", Some(0), "log.rank0"),
            ("%r/run-%p.html", Some(3), "3/run-77.html"),
            ("100%%r-%x%", None, "100%r-%x%"),
        ] {
            assert_eq!(expand(pattern.as_ref(), 77, rank), Path::new(path));
        }
    }
}
