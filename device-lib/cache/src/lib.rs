//! A store of compiled code on disk, keyed by everything that the code was made from.
//!
//! - An entry is one file, named after its [`Key`], that holds the bytes and then a checksum of key and bytes. A
//!   truncated, corrupt or misnamed file is a miss.
//! - An entry appears by `rename`, and nothing is ever locked, so any number of processes can share a directory
//!   and none waits for another.
//! - Entries are executed. So the directory and the file must belong to this user or to root, and be writable by
//!   nobody else. Both are checked through their open descriptors, which a swap of paths cannot fool.
//! - Past the size limit, the entries that were used longest ago are removed.
//!
//! A cache only saves time: callers log a failed [`Cache::put`] and carry on.

#![forbid(unsafe_code)]

mod directory;
mod key;

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use directory::Directory;
pub use key::{Key, KeyBuilder};

/// A hit renews an entry's time only once it is this old, so that most hits write nothing.
const RENEW_AFTER: Duration = Duration::from_hours(1);

/// Why an entry could not be stored.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Someone else could put code into the directory.
    #[error("{} is not used as a cache, because another user can write to it", .0.display())]
    Untrusted(PathBuf),
    /// The entry alone exceeds the cache's limit, or the process's limit on the size of files.
    #[error("an entry of {size} bytes exceeds the limit of {limit}")]
    TooLarge {
        /// The entry's size in bytes.
        size: u64,
        /// The limit in bytes.
        limit: u64,
    },
    /// The disk is full or read-only, for instance.
    #[error("cannot write to the cache in {}: {source}", .directory.display())]
    Io {
        /// The cache's directory.
        directory: PathBuf,
        /// What the system reported.
        source: io::Error,
    },
}

/// A directory of cached code. It holds no file open between calls.
#[derive(Debug)]
pub struct Cache {
    directory: PathBuf,
    limit: u64,
    /// The directory's size when this process last listed it, plus what it has stored since.
    known_size: Mutex<Option<u64>>,
}

impl Cache {
    /// A cache of at most `limit` bytes in `directory`, which the first [`put`](Self::put) creates.
    pub fn new(directory: impl Into<PathBuf>, limit: u64) -> Self {
        Self { directory: directory.into(), limit, known_size: Mutex::new(None) }
    }

    /// Where the entries are.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// The bytes stored under `key`, if they are there, whole and trustworthy.
    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        let (mut file, metadata) = Directory::open(&self.directory).ok()?.open_entry(key)?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(usize::try_from(metadata.len()).ok()?).ok()?;
        file.read_to_end(&mut bytes).ok()?;
        let (code, checksum) = bytes.split_last_chunk()?;
        if key.checksum(code) != *checksum {
            return None;
        }
        bytes.truncate(code.len());
        if metadata.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > RENEW_AFTER)) {
            // A read-only cache still serves its entries.
            file.set_modified(SystemTime::now()).ok();
        }
        Some(bytes)
    }

    /// Stores `bytes` under `key`, replacing what was there, and makes room by removing old entries.
    pub fn put(&self, key: &Key, bytes: &[u8]) -> Result<(), Error> {
        let checksum = key.checksum(bytes);
        let size = (bytes.len() + checksum.len()) as u64;
        // Writing past `ulimit -f` raises a signal that would end the program.
        let file_limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
        let limit = file_limit.unwrap_or(u64::MAX).min(self.limit);
        if size > limit {
            return Err(Error::TooLarge { size, limit });
        }
        let directory = Directory::create(&self.directory)?;
        self.make_room(&directory, size)?;
        directory.write_entry(key, &[bytes, &checksum])
    }

    fn make_room(&self, directory: &Directory, size: u64) -> Result<(), Error> {
        let mut known_size = self.known_size.lock().unwrap_or_else(PoisonError::into_inner);
        let room = self.limit - size;
        let used = match *known_size {
            Some(used) if used <= room => used,
            // Clearing an extra eighth keeps a full cache from being listed for every entry.
            _ => directory.trim(room, room - room / 8)?,
        };
        *known_size = Some(used + size);
        Ok(())
    }
}
