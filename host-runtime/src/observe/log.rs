//! The log: a `tracing` subscriber that writes each event as one line of text or JSON.
//!
//! `tracing_subscriber::fmt` keeps its buffers in thread-local storage, which is gone by the time that libgomp closes
//! its devices at exit. So only the filter comes from that crate.

use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::{self, Write as _};
use std::path::PathBuf;

use parking_lot::Mutex;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber, span};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use super::activity::{self, Action, Queue};
use super::{ObserveError, output};
use crate::settings::Settings;
use crate::sync::Process;

/// The target of the lines for launches, copies and waits.
const QUEUES: &str = "oxacc::queues";

/// How the log is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    /// A readable line for each event.
    Text,
    /// A JSON object on each line.
    Json,
}

/// Whether any subscriber, ours or the program's, would take [`operation`]'s lines.
pub fn is_wanted() -> bool {
    tracing::enabled!(target: QUEUES, Level::INFO)
}

/// Logs an operation as it is submitted, so that the last line before a crash or a hang names the cause.
pub fn operation(queue: &Queue, action: &Action) {
    let (launch, transfer, first) = match action {
        Action::Launch(kernel, shape) => (Some((kernel, shape)), None, None),
        Action::Copy(transfer) => (None, Some(transfer), None),
        Action::Order(first) => (None, None, Some(first)),
        Action::Wait => (None, None, None),
        Action::Load(_) => return,
    };
    tracing::info!(
        target: QUEUES,
        event = action.verb(),
        device = queue.device,
        queue = %queue,
        kernel = launch.map(|(kernel, _)| &*kernel.name),
        source = launch.and_then(|(kernel, _)| kernel.place.as_deref()),
        shape = launch.map(|(kernel, &shape)| display(kernel.shape(shape))),
        bytes = transfer.map(|transfer| transfer.region.size),
        address = transfer.map(|transfer| display(transfer.region.start)),
        variable = transfer.and_then(|transfer| transfer.variable).map(display),
        awaited = first.map(display),
        "device {} {queue}: {action}",
        queue.device,
    );
}

pub fn filter(text: &str) -> Result<Targets, ObserveError> {
    let invalid = |reason| ObserveError::Filter { filter: text.to_owned(), reason };
    let parts: Vec<_> = text.split(',').map(str::trim).filter(|part| !part.is_empty()).collect();
    let targets: Targets = parts.join(",").parse().map_err(|error| invalid(format!("{error}")))?;
    // Any word is a valid target, so a misspelt level would silently log nothing.
    if let Some((target, _)) = targets.iter().find(|(target, _)| !target.starts_with("oxacc")) {
        return Err(invalid(format!("{target:?} is neither a level nor one of oxacc's targets")));
    }
    Ok(targets)
}

pub fn start(settings: &Settings) -> Result<(), ObserveError> {
    if settings.log.is_empty() {
        return Ok(());
    }
    let filter = filter(&settings.log)?;
    let file = settings.log_file.as_deref().map(|pattern| output::create("log", pattern)).transpose()?;
    let file = file.map(|created| Mutex::new(created.map(|(file, path)| LogFile { file, path, length: 0 })));
    let lines = Lines { format: settings.log_format, rank: output::rank(), file, process: Process::default() };
    // A Rust program that has a subscriber of its own keeps it, and gets our events there.
    tracing::subscriber::set_global_default(lines.with(filter)).ok();
    Ok(())
}

struct Lines {
    format: LogFormat,
    rank: Option<u32>,
    /// Standard error if there is none. The inner value is taken when the disk fills.
    file: Option<Mutex<Option<LogFile>>>,
    process: Process,
}

struct LogFile {
    file: File,
    path: PathBuf,
    length: u64,
}

impl Lines {
    fn text(&self, event: &Event<'_>, seconds: f64) -> Result<String, fmt::Error> {
        let mut line = String::with_capacity(128);
        write!(line, "oxacc {seconds:10.6}")?;
        self.rank.iter().try_for_each(|rank| write!(line, " rank {rank}"))?;
        write!(line, " thread {}", activity::thread_id())?;
        // These lines' fields only repeat their message.
        let message_only = event.metadata().target() == QUEUES;
        if !message_only {
            write!(line, " {}:", event.metadata().level().as_str().to_lowercase())?;
        }
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            _ = match field.name() {
                "message" => write!(line, " {value:?}"),
                _ if message_only => Ok(()),
                name => write!(line, " {name}={value:?}"),
            };
        });
        Ok(line)
    }

    fn json(&self, event: &Event<'_>, seconds: f64) -> String {
        let mut fields = JsonFields(Map::new());
        event.record(&mut fields);
        let metadata = event.metadata();
        let common = [
            ("time", seconds.into()),
            ("rank", self.rank.into()),
            ("thread", activity::thread_id().into()),
            ("level", metadata.level().as_str().into()),
            ("target", metadata.target().into()),
        ];
        let common = common.into_iter().filter(|(_, value)| !Value::is_null(value));
        fields.0.extend(common.map(|(name, value)| (name.to_owned(), value)));
        Value::Object(fields.0).to_string()
    }

    fn write(&self, line: &[u8]) {
        let Some(file) = &self.file else {
            io::stderr().write_all(line).ok();
            return;
        };
        // The file is the parent's, and so may its lock be.
        if self.process.expect_current().is_err() {
            return;
        }
        let mut file = file.lock();
        let Some(log) = &mut *file else { return };
        log.length += line.len() as u64;
        if let Err(error) = output::check_length(log.length).and_then(|()| log.file.write_all(line)) {
            // The program may need the room for its results.
            log.file.set_len(0).ok();
            output::report_loss("log", &log.path, &error);
            *file = None;
        }
    }
}

struct JsonFields(Map<String, Value>);

impl Visit for JsonFields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().to_owned(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().to_owned(), value.into());
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0.insert(field.name().to_owned(), value.into());
    }
}

/// Spans are not shown: each event carries what it needs.
impl Subscriber for Lines {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        !metadata.is_span()
    }

    fn event(&self, event: &Event<'_>) {
        let seconds = activity::now() as f64 / 1e9;
        let mut line = match self.format {
            LogFormat::Text => self.text(event, seconds).unwrap_or_default(),
            LogFormat::Json => self.json(event, seconds),
        };
        line.push('\n');
        self.write(line.as_bytes());
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_that_would_silently_log_nothing_is_refused() {
        for good in ["info", "INFO", " debug ", "warn, oxacc::queues=info,", "oxacc_runtime::context=trace"] {
            assert!(filter(good).is_ok(), "{good}");
        }
        for bad in ["inof", "oxacc=loud", "queues=info", "a=b=c"] {
            assert!(filter(bad).is_err(), "{bad}");
        }
    }
}
