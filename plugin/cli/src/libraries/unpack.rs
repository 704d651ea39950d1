//! Writes libraries where they can be loaded from, and where no other user can change them.

use std::fs::{self, DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use rustix::fs::StatVfsMountFlags;

use super::parent;

/// A relative path, and the contents.
pub type File = (&'static str, &'static [u8]);

/// Whether a folder holds exactly these files, and they can be trusted and loaded.
pub fn is_usable(folder: &Path, files: &[File]) -> bool {
    files.iter().all(|&(name, contents)| is_intact(&folder.join(name), contents))
}

/// Makes the first folder that can hold the files hold them. Any number of processes may do so at once.
pub fn into_first(folders: impl IntoIterator<Item = PathBuf>, files: &[File]) -> Result<PathBuf> {
    let mut failures = String::new();
    for folder in folders {
        match files.iter().try_for_each(|&(name, contents)| write(&folder.join(name), contents)) {
            Ok(()) => return Ok(fs::canonicalize(folder)?),
            Err(error) => failures += &format!("\n  {}: {error}", folder.display()),
        }
    }
    bail!("cannot unpack the libraries; set XDG_CACHE_HOME to a folder of your own{failures}")
}

/// libgomp ignores a plugin that does not load, so a damaged one would quietly send the program to the host.
fn is_intact(path: &Path, contents: &[u8]) -> bool {
    check_place(path).is_ok() && fs::read(path).is_ok_and(|found| found == contents)
}

fn write(path: &Path, contents: &[u8]) -> Result<()> {
    if is_intact(path, contents) {
        return Ok(());
    }
    let folder = parent(path.to_owned());
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    check_place(&folder)?;
    let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o500)).tempfile_in(&folder)?;
    draft.write_all(contents)?;
    draft.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}

fn check_place(path: &Path) -> Result<()> {
    const WRITABLE_BY_OTHERS: u32 = 0o022;
    const STICKY: u32 = 0o1000;
    let path = fs::canonicalize(path)?;
    // In a container's user namespace, root's files show another owner.
    let trusted = [rustix::process::geteuid().as_raw(), 0, fs::metadata("/")?.uid()];
    for (depth, step) in path.ancestors().enumerate() {
        let metadata = fs::symlink_metadata(step)?;
        // In a sticky folder such as /tmp, others can add entries but cannot replace ours. Ours must allow neither.
        let shared = metadata.mode() & WRITABLE_BY_OTHERS != 0 && (depth < 2 || metadata.mode() & STICKY == 0);
        ensure!(!shared && trusted.contains(&metadata.uid()), "another user can write to {}", step.display());
    }
    ensure!(!rustix::fs::statvfs(&path)?.f_flag.contains(StatVfsMountFlags::NOEXEC), "it is mounted noexec");
    let is_special = |byte| b":;$".contains(byte);
    ensure!(!path.as_os_str().as_bytes().iter().any(is_special), "a library path cannot hold `:`, `;` or `$`");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILES: [File; 2] = [("one/a.so", b"first"), ("two/b.so", b"second")];

    fn private_folder() -> tempfile::TempDir {
        tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir().unwrap()
    }

    #[test]
    fn a_damaged_library_is_replaced() {
        let home = private_folder();
        let folder = into_first([home.path().join("cache")], &FILES).unwrap();
        assert!(is_usable(&folder, &FILES));
        fs::remove_file(folder.join("two/b.so")).unwrap();
        fs::write(folder.join("two/b.so"), "sec0nd").unwrap();
        assert!(!is_usable(&folder, &FILES));
        assert_eq!(into_first([folder.clone()], &FILES).unwrap(), folder);
        assert_eq!(fs::read(folder.join("two/b.so")).unwrap(), b"second");
    }

    #[test]
    fn places_that_others_can_write_or_the_loader_cannot_name_are_passed_over() {
        let home = private_folder();
        let [shared, odd, file, good] = ["shared", "a:b", "file", "good"].map(|name| home.path().join(name));
        into_first([shared.join("cache")], &FILES).unwrap();
        fs::set_permissions(&shared, Permissions::from_mode(0o777)).unwrap();
        fs::write(&file, "").unwrap();
        let bad = [shared.join("cache"), odd, file];
        let message = into_first(bad.clone(), &FILES).unwrap_err().to_string();
        assert!(message.contains("another user can write to") && message.contains("cannot hold `:`"), "{message}");
        assert!(into_first(bad.into_iter().chain([good]), &FILES).unwrap().ends_with("good"));
    }
}
