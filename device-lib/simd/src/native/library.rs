//! Finds libLLVM, without opening it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The first release that reads the IR as it is written here.
const OLDEST: u32 = 19;
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/local/lib"];

/// There is no libLLVM to use.
#[derive(Debug, thiserror::Error)]
pub enum MissingLlvm {
    /// The search found none.
    #[error(
        "libLLVM {OLDEST} or later is needed: install it (on Debian, libllvm{OLDEST}) or name it in OXACC_CPU_LLVM"
    )]
    NotFound,
    /// The file that was named cannot be read.
    #[error("cannot use {} as libLLVM: {cause}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// Why not.
        cause: std::io::Error,
    },
}

/// A file that holds libLLVM.
#[derive(Clone, Debug)]
pub struct Library {
    /// Where it is.
    pub path: PathBuf,
    /// Changes whenever the file does.
    pub(crate) stamp: String,
}

impl Library {
    /// The file that is named, or else the newest release in the toolchain that built oxacc, on the library path or in
    /// the system's folders.
    pub fn find(named: Option<&Path>) -> Result<Self, MissingLlvm> {
        let path = match named {
            Some(path) => path.to_owned(),
            None => newest().ok_or(MissingLlvm::NotFound)?,
        };
        match stamp(&path) {
            Ok(stamp) => Ok(Self { path, stamp }),
            Err(cause) => Err(MissingLlvm::Unreadable { path, cause }),
        }
    }
}

fn stamp(path: &Path) -> std::io::Result<String> {
    let metadata = path.metadata()?;
    Ok(format!("{} {} {}", path.display(), metadata.len(), metadata.mtime()))
}

fn newest() -> Option<PathBuf> {
    // SAFETY: neither call can fail or touches memory.
    let (user, is_privileged) = unsafe { (libc::geteuid(), libc::getauxval(libc::AT_SECURE) != 0) };
    let search_path = std::env::var_os("LD_LIBRARY_PATH").filter(|_| !is_privileged).unwrap_or_default();
    let chosen = std::env::split_paths(&search_path).filter(|folder| folder.is_absolute());
    // On another machine, anyone might have made a folder of that name.
    let is_trusted = |folder: &PathBuf| folder.metadata().is_ok_and(|it| [0, user].contains(&it.uid()));
    let toolchain = Some(PathBuf::from(env!("OXACC_TOOLCHAIN_LIB"))).filter(is_trusted);
    let folders = SYSTEM_FOLDERS.map(PathBuf::from).into_iter().chain(toolchain).chain(chosen);
    let files = folders.filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    let releases = files.filter_map(|file| Some((release(file.file_name().to_str()?)?, file.path())));
    // Beside the library there may be a linker script with a similar name.
    let libraries =
        releases.filter(|(release, path)| *release >= OLDEST && path.metadata().is_ok_and(|it| it.len() > 1 << 20));
    libraries.max_by_key(|(release, _)| *release).map(|(_, path)| path)
}

/// The release in a name such as `libLLVM.so.19.1` or `libLLVM-19.so`.
fn release(name: &str) -> Option<u32> {
    let rest = name.strip_prefix("libLLVM.so.").or_else(|| name.strip_prefix("libLLVM-"))?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok().filter(|_| name.contains(".so"))
}
