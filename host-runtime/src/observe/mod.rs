//! Shows what the queues did: the log, the exit summary and the timeline.
//!
//! All three come from one stream of operations, which `wrap` draws from a device by standing in front of it. With
//! every view off the device is not wrapped, so nothing here is in a launch's path.
//!
//! Nothing here may cost the program its results: once [`start`] has succeeded, a view that fails says so and ends.

mod activity;
mod advice;
mod device;
mod interrupt;
mod log;
pub(crate) mod names;
pub(crate) mod output;
mod pending;
mod summary;
mod timeline;

use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{io, thread};

pub use log::LogFormat;
pub use names::source_name;
pub(crate) use names::{KernelName, Variable};
use parking_lot::Mutex;
pub use timeline::merge;

use self::activity::Activity;
use self::pending::Pending;
use self::summary::Summary;
use self::timeline::Timeline;
use crate::device::Device;
use crate::settings::Settings;
use crate::sync::{self, Process, StandardFloats};

/// How often finished work is collected and written out, and so the most that a killed process loses.
const TICK: Duration = Duration::from_millis(50);

/// Why a view cannot start.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message describes its variant")]
pub enum ObserveError {
    #[error(
        "the log filter {filter:?} is invalid: {reason}. Try \"info\", \"debug\" or \"oxacc_runtime::context=debug\""
    )]
    Filter { filter: String, reason: String },
    #[error("cannot write the {what} to {}: {source}", path.display())]
    Unwritable { what: &'static str, path: PathBuf, source: io::Error },
    #[error("cannot read the timeline {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
}

/// The views that need to know when the device ran each operation. There is at most one in a process.
struct Recorder {
    views: Mutex<Views>,
    /// It is locked while one is visited, so a device that has left the list can close at once.
    devices: Mutex<Vec<Arc<Pending>>>,
    process: Process,
}

#[derive(Default)]
struct Views {
    summary: Option<Summary>,
    print_summary: bool,
    timeline: Option<Timeline>,
}

static RECORDER: OnceLock<Recorder> = OnceLock::new();

/// Starts the views that the settings ask for. Only the first call that asks for one does anything.
pub fn start(settings: &Settings) -> Result<(), ObserveError> {
    static STARTED: Mutex<bool> = Mutex::new(false);
    let records = settings.summary || settings.trace.is_some();
    let mut started = STARTED.lock();
    if *started || (settings.log.is_empty() && !records) {
        return Ok(());
    }
    activity::now();
    log::start(settings)?;
    if records {
        let timeline = settings.trace.as_deref().map(Timeline::create).transpose()?.flatten();
        if timeline.is_some() {
            interrupt::watch();
        }
        let views = Views { summary: Some(Summary::default()), print_summary: settings.summary, timeline };
        RECORDER.get_or_init(|| Recorder {
            views: views.into(),
            devices: Mutex::default(),
            process: Process::default(),
        });
        extern "C" fn at_exit() {
            Recorder::current().inspect(|recorder| recorder.finish());
        }
        // SAFETY: the function takes no arguments, and the C library runs it before unloading us.
        unsafe { libc::atexit(at_exit) };
        // Without the thread, work is still collected whenever enough has piled up, and at exit.
        sync::spawn("oxacc-trace".to_owned(), keep_up).ok();
    }
    *started = true;
    Ok(())
}

/// Checks the log filter as [`start`] would, but starts nothing.
pub fn check_filter(settings: &Settings) -> Result<(), ObserveError> {
    log::filter(&settings.log).map(drop)
}

/// Puts the observer in front of a device, if anything would see what it reports.
pub(crate) fn wrap(device: Arc<dyn Device>, ordinal: usize) -> Arc<dyn Device> {
    let pending = Recorder::current().map(|recorder| {
        let pending = Arc::new(Pending::new(device.clone(), recorder));
        recorder.devices.lock().push(pending.clone());
        pending
    });
    if pending.is_none() && !log::is_wanted() {
        return device;
    }
    Arc::new(device::Observed::new(device, ordinal, pending))
}

fn keep_up() {
    while let Some(recorder) = Recorder::current() {
        thread::sleep(TICK);
        if interrupt::is_requested() {
            recorder.finish();
            return interrupt::proceed();
        }
        recorder.each_device(Pending::collect);
        recorder.views.lock().with_timeline(Timeline::flush);
    }
}

impl Recorder {
    /// The child of a `fork` records nothing: the file is its parent's, and the locks may be held.
    fn current() -> Option<&'static Self> {
        RECORDER.get().filter(|recorder| recorder.is_current())
    }

    fn is_current(&self) -> bool {
        self.process.expect_current().is_ok()
    }

    fn each_device(&self, visit: impl Fn(&Pending)) {
        self.devices.lock().iter().for_each(|device| visit(device));
    }

    /// Closes the views. Whatever is reported later is dropped.
    fn finish(&self) {
        // The program may have asked for floating-point traps.
        let _floats = StandardFloats::enter();
        self.each_device(Pending::close);
        let mut views = self.views.lock();
        let Some(summary) = views.summary.take() else { return };
        let text = summary.to_string();
        views.with_timeline(|timeline| timeline.finish(&text));
        views.timeline = None;
        if views.print_summary {
            io::stderr().write_all(text.as_bytes()).ok();
        }
    }
}

impl Views {
    fn add(&mut self, activity: &Activity<'_>) {
        let Some(summary) = &mut self.summary else { return };
        summary.add(activity);
        self.with_timeline(|timeline| timeline.add(activity));
    }

    fn with_timeline(&mut self, write: impl FnOnce(&mut Timeline) -> io::Result<()>) {
        if let Some(Err(error)) = self.timeline.as_mut().map(write)
            && let Some(timeline) = self.timeline.take()
        {
            timeline.abandon(&error);
        }
    }
}
