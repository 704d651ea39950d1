//! The libgomp that loaded us: which release it is, and the functions that it offers a plugin.
//!
//! They are found through its handle. A link-time reference would make `dlopen` fail, silently, wherever libgomp is
//! not in the global scope, as under Python.

pub mod abi;
pub mod library;
mod places;
mod present;
pub mod profiling;

use std::ffi::{CString, c_char, c_int, c_void};
use std::fmt::Display;
use std::io::Write;
use std::sync::OnceLock;

use abi::{Abi, RELEASES, SYMBOL_VERSIONS};
use library::Library;
use oxacc_runtime::environment;

static LIBGOMP: OnceLock<Libgomp> = OnceLock::new();

type Printf = unsafe extern "C" fn(*const c_char, ...);

/// A function is `None` if this release lacks it. A static libgomp offers none.
pub struct Libgomp {
    pub abi: Abi,
    error: Option<Printf>,
    fatal: Option<Printf>,
    pub debug: Option<unsafe extern "C" fn(c_int, *const c_char, ...)>,
    default_dim: Option<extern "C" fn(u32) -> c_int>,
    pub task_completion: Option<unsafe extern "C" fn(*mut c_void)>,
    /// Its type depends on [`Abi::reverse_offload`].
    pub target_rev: Option<unsafe extern "C" fn()>,
    profiling: Option<profiling::Functions>,
    present: Option<present::Functions>,
}

/// Why we cannot serve the libgomp that loaded us.
#[derive(Debug, thiserror::Error)]
pub enum Unknown {
    #[error("cannot tell which GCC this program's libgomp is from, as with a static one")]
    Hidden,
    #[error("this libgomp is older than GCC {}", RELEASES[0].gcc)]
    Older,
    #[error("this libgomp is newer than GCC {}", RELEASES[RELEASES.len() - 1].gcc)]
    Newer,
    #[error("the setting libgomp.version names GCC {0}, which oxacc does not know")]
    Named(u32),
}

impl Libgomp {
    /// The libgomp that loaded us, if [`identify`](Self::identify) has succeeded.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        LIBGOMP.get()
    }

    /// Identifies the libgomp whose code is at `caller`. The user may have `named` its release.
    pub fn identify(caller: *const c_void, named: Option<u32>) -> Result<&'static Self, Unknown> {
        let library = Library::around(caller).filter(|library| library.has((c"GOMP_PLUGIN_error", c"GOMP_PLUGIN_1.0")));
        let abi = match (named, library) {
            (Some(gcc), _) => RELEASES.into_iter().find(|abi| abi.gcc == gcc).ok_or(Unknown::Named(gcc))?,
            (None, None) => return Err(Unknown::Hidden),
            (None, Some(library)) if library.symbol_versions() > SYMBOL_VERSIONS => return Err(Unknown::Newer),
            (None, Some(library)) => {
                RELEASES.into_iter().rfind(|abi| library.has(abi.first_to_have)).ok_or(Unknown::Older)?
            }
        };
        if let Some(cores) = library.and_then(places::cores) {
            oxacc_runtime::cpu::use_cores(&cores);
        }
        oxacc_runtime::check::use_present_table(present::variable_around);
        macro_rules! find {
            ($name:literal) => {
                // SAFETY: each field has the type that libgomp's headers give the function.
                library.and_then(|library| unsafe { library.function($name) })
            };
        }
        Ok(LIBGOMP.get_or_init(|| Self {
            abi,
            error: find!(c"GOMP_PLUGIN_error"),
            fatal: find!(c"GOMP_PLUGIN_fatal"),
            debug: find!(c"GOMP_PLUGIN_debug"),
            default_dim: find!(c"GOMP_PLUGIN_acc_default_dim"),
            task_completion: find!(c"GOMP_PLUGIN_target_task_completion"),
            target_rev: find!(c"GOMP_PLUGIN_target_rev"),
            present: library.and_then(present::Functions::find),
            profiling: library.and_then(profiling::Functions::find),
        }))
    }

    /// What `GOMP_OPENACC_DIM` says about gangs (0) or workers (1).
    pub fn default_dim(&self, axis: u32) -> Option<u32> {
        let size = match self.default_dim {
            Some(default_dim) => default_dim(axis).try_into().ok()?,
            None => environment::text("GOMP_OPENACC_DIM")?.split(':').nth(axis as usize)?.parse().ok()?,
        };
        Some(size).filter(|&size| size > 0)
    }
}

/// Prints a line of our own on standard error.
pub fn notify(message: impl Display) {
    // `eprintln!` would panic if the stream is closed, and write in pieces that ranks can interleave.
    std::io::stderr().write_all(format!("oxacc: {message}\n").as_bytes()).ok();
}

/// Prints an error as libgomp prints its own.
pub fn error(message: impl Display) {
    print_with(Libgomp::get().and_then(|libgomp| libgomp.error), message);
}

/// Prints an error and exits. It deadlocks if libgomp holds a device's lock.
pub fn fatal(message: impl Display) -> ! {
    print_with(Libgomp::get().and_then(|libgomp| libgomp.fatal), message);
    // SAFETY: this is what libgomp's own function does.
    unsafe { libc::exit(libc::EXIT_FAILURE) }
}

fn print_with(printf: Option<Printf>, message: impl Display) {
    match printf {
        // SAFETY: the format takes one string.
        Some(printf) => unsafe { printf(c"%s".as_ptr(), c_string(message).as_ptr()) },
        None => notify(message),
    }
}

/// Text for C, where it cannot hold a NUL.
pub fn c_string(text: impl Display) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).unwrap_or_default()
}
