//! The cache's directory, opened and found trustworthy. Every file is reached through that one descriptor.

use std::ffi::CString;
use std::fs::{DirBuilder, File, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use rustix::fs::{AtFlags, Dir, Mode, OFlags};

use crate::{Error, Key};

const READ: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC);

pub(crate) struct Directory<'a> {
    path: &'a Path,
    handle: File,
}

impl<'a> Directory<'a> {
    pub fn open(path: &'a Path) -> Result<Self, Error> {
        let handle = rustix::fs::open(path, READ | OFlags::DIRECTORY, Mode::empty());
        let handle = File::from(handle.map_err(|error| failure(path, error))?);
        if !is_trusted(&handle.metadata().map_err(|error| failure(path, error))?) {
            return Err(Error::Untrusted(path.to_owned()));
        }
        Ok(Self { path, handle })
    }

    pub fn create(path: &'a Path) -> Result<Self, Error> {
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(|error| failure(path, error))?;
        Self::open(path)
    }

    pub fn open_entry(&self, key: &Key) -> Option<(File, Metadata)> {
        // Without NONBLOCK, a FIFO under the entry's name would hang the program.
        let flags = READ | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        let file = File::from(rustix::fs::openat(&self.handle, key.to_string(), flags, Mode::empty()).ok()?);
        let metadata = file.metadata().ok()?;
        (metadata.is_file() && is_trusted(&metadata)).then_some((file, metadata))
    }

    /// Writes `parts` to a temporary file and renames it. A crash may tear it, which the checksum will show.
    pub fn write_entry(&self, key: &Key, parts: &[&[u8]]) -> Result<(), Error> {
        // Process ids repeat across the machines that share a home directory.
        let temporary = format!("{key}.{:016x}", RandomState::new().hash_one(std::process::id()));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let write = || -> io::Result<()> {
            let mut file = File::from(rustix::fs::openat(&self.handle, &temporary, flags, Mode::from(0o644))?);
            parts.iter().try_for_each(|part| file.write_all(part))?;
            Ok(rustix::fs::renameat(&self.handle, &temporary, &self.handle, key.to_string())?)
        };
        write().map_err(|error| {
            rustix::fs::unlinkat(&self.handle, &temporary, AtFlags::empty()).ok();
            failure(self.path, error)
        })
    }

    /// If the entries exceed `limit` bytes, removes the oldest until they fit in `target`. Returns their size.
    pub fn trim(&self, limit: u64, target: u64) -> Result<u64, Error> {
        let mut entries = self.list().map_err(|error| failure(self.path, error))?;
        let mut total = entries.iter().map(|entry| entry.size).sum();
        if total > limit {
            entries.sort_unstable_by_key(|entry| std::cmp::Reverse(entry.used));
            while total > target
                && let Some(oldest) = entries.pop()
            {
                // Another process may have removed it first.
                rustix::fs::unlinkat(&self.handle, &oldest.name, AtFlags::empty()).ok();
                total -= oldest.size;
            }
        }
        Ok(total)
    }

    /// Entries, and the temporary files of writers that were killed. Whatever else is here is not ours to remove.
    fn list(&self) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for item in Dir::read_from(&self.handle)? {
            let name = item?.file_name().to_owned();
            if name.to_str().is_ok_and(is_ours)
                && let Ok(stat) = rustix::fs::statat(&self.handle, &name, AtFlags::SYMLINK_NOFOLLOW)
            {
                entries.push(Entry { name, size: stat.st_size as u64, used: (stat.st_mtime, stat.st_mtime_nsec) });
            }
        }
        Ok(entries)
    }
}

struct Entry {
    name: CString,
    size: u64,
    used: (i64, u64),
}

fn is_ours(name: &str) -> bool {
    match name.split_once('.') {
        Some((key, suffix)) => Key::is_name(key) && suffix.len() == 16 && u64::from_str_radix(suffix, 16).is_ok(),
        None => Key::is_name(name),
    }
}

fn is_trusted(metadata: &Metadata) -> bool {
    let owner = metadata.uid();
    (owner == 0 || owner == rustix::process::geteuid().as_raw()) && metadata.mode() & 0o022 == 0
}

fn failure(directory: &Path, error: impl Into<io::Error>) -> Error {
    Error::Io { directory: directory.to_owned(), source: error.into() }
}
