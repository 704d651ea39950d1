//! The checker's place in the runtime: a CPU device that tells [`oxacc_check`] of everything that it is asked to do.

mod device;
mod engine;

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

pub use oxacc_check::Mirror;
use oxacc_check::{Reporter, Suppression};
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer};

use self::device::CheckedDevice;
use crate::device::{self as interface, Backend, Device};
use crate::observe::output;
use crate::settings::{Settings, optional_path};

/// The exit status of a program that succeeded, but in which the checker found an error.
const FAILURE: c_int = 1;

/// The `[checker]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "config.toml describes each key")]
pub struct CheckerSettings {
    #[serde(deserialize_with = "suppressions")]
    pub suppress: Vec<Suppression>,
    #[serde(deserialize_with = "optional_path")]
    pub sarif: Option<PathBuf>,
}

fn suppressions<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Suppression>, D::Error> {
    Vec::<String>::deserialize(deserializer)?
        .iter()
        .map(|text| text.parse().map_err(serde::de::Error::custom))
        .collect()
}

/// Gives the host range of the mapped variable that holds a [`Mirror`], if the two addresses do mirror each other.
/// It is called on the thread that launches a kernel, with no lock held.
pub type PresentTable = fn(Mirror) -> Option<Range<usize>>;

static PRESENT_TABLE: OnceLock<PresentTable> = OnceLock::new();
static REPORTER: OnceLock<Arc<Reporter>> = OnceLock::new();

/// Lets the checker tell the variables in an allocation apart, and compare them with the host's.
pub fn use_present_table(table: PresentTable) {
    PRESENT_TABLE.get_or_init(|| table);
}

/// The CPU devices, checked.
pub(crate) fn backend(settings: &Settings) -> crate::Result<Box<dyn Backend>> {
    let reporter = match REPORTER.get() {
        Some(reporter) => reporter,
        None => start_reporting(&settings.checker)?,
    };
    Ok(Box::new(CheckedBackend { settings: settings.clone(), reporter: Arc::clone(reporter) }))
}

struct CheckedBackend {
    settings: Settings,
    reporter: Arc<Reporter>,
}

impl Backend for CheckedBackend {
    fn device_count(&self) -> usize {
        self.settings.cpu.devices.get().into()
    }

    fn open(&self, ordinal: usize) -> interface::Result<Arc<dyn Device>> {
        Ok(Arc::new(CheckedDevice::new(&self.settings, ordinal, Arc::clone(&self.reporter))))
    }
}

fn start_reporting(settings: &CheckerSettings) -> crate::Result<&'static Arc<Reporter>> {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }

    const WHAT: &str = "SARIF log";
    let sarif = Mutex::new(settings.sarif.as_ref().map(|path| output::create(WHAT, path)).transpose()?.flatten());
    let reporter = Reporter::new(settings.suppress.clone(), move |reporter| {
        let mut sarif = sarif.lock();
        if let Some((file, path)) = &mut *sarif
            && let Err(error) = replace_contents(file, &reporter.sarif())
        {
            output::report_loss(WHAT, path, &error);
            *sarif = None;
        }
    });
    Ok(REPORTER.get_or_init(|| {
        // This comes before libgomp registers its own handler, so ours runs after the devices have closed.
        // SAFETY: the argument is only a number, and the library is never unloaded.
        unsafe { on_exit(at_exit, std::ptr::without_provenance_mut(std::process::id() as usize)) };
        Arc::new(reporter)
    }))
}

fn replace_contents(file: &mut File, text: &str) -> io::Result<()> {
    output::check_length(text.len() as u64)?;
    file.rewind()?;
    file.write_all(text.as_bytes())
}

extern "C" fn at_exit(status: c_int, process: *mut c_void) {
    let is_child = process.addr() != std::process::id() as usize;
    if !is_child && REPORTER.get().is_some_and(|reporter| reporter.finish(status == 0)) && status == 0 {
        // SAFETY: glibc goes on with the remaining handlers, so streams and Fortran's units are still flushed.
        unsafe { libc::exit(FAILURE) }
    }
}
