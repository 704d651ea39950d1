//! The timeline, as events in the Chrome trace format: a track for each queue and each host thread, a slice for each
//! operation on both, an arrow from one to the other, and a counter of device memory.

mod file;
mod merge;

use std::io::{self, Write};
use std::path::Path;
use std::range::Range;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

pub use merge::merge;
use rustc_hash::FxHashMap;

use self::file::TraceFile;
use super::activity::{self, Action, Activity, Nanos, Operation, Queue};
use super::names::KernelName;
use super::{ObserveError, output};
use crate::LaunchShape;

/// A queue's track is numbered from here, above every id that Linux gives a thread.
const FIRST_QUEUE_TRACK: u32 = 1 << 22;

pub struct Timeline {
    file: TraceFile,
    process: u32,
    /// The tracks that have been named, and for a queue's whether the name had its `async` number.
    tracks: FxHashMap<u32, bool>,
    /// The text that describes each kernel's last launch, which is mostly its next one too.
    launches: FxHashMap<Arc<KernelName>, (LaunchShape, Vec<u8>)>,
    description: Vec<u8>,
}

impl Timeline {
    /// Gives `None` if the disk is full already.
    pub fn create(pattern: &Path) -> Result<Option<Self>, ObserveError> {
        let Some((file, path)) = output::create("timeline", pattern)? else { return Ok(None) };
        let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let file = TraceFile::new(file, path, (since_1970.as_nanos() as u64).saturating_sub(activity::now()) / 1000);
        let (tracks, launches, description) = Default::default();
        let mut timeline = Self { file, process: std::process::id(), tracks, launches, description };

        let program = std::env::current_exe().unwrap_or_default();
        let rank = output::rank().map(|rank| format!(", rank {rank}")).unwrap_or_default();
        let name = format!("{}{rank}", program.file_name().unwrap_or_default().display());
        match timeline.name("process_name", timeline.process, &name).and_then(|()| timeline.flush()) {
            Ok(()) => Ok(Some(timeline)),
            Err(source) if source.kind() == io::ErrorKind::NotSeekable => Err(timeline.file.unwritable(source)),
            Err(error) => {
                timeline.abandon(&error);
                Ok(None)
            }
        }
    }

    pub fn add(&mut self, activity: &Activity<'_>) -> io::Result<()> {
        match *activity {
            Activity::Done(operation) => self.add_operation(operation)?,
            // A queue that has done nothing has no slice for the arrow to start from.
            Activity::Awaited { time: 0, .. } => {}
            Activity::Awaited { waiter, queue, time } => {
                let track = self.queue_track(queue)?;
                self.arrow_end(Arrow::Wait, Side::Tail, waiter, track, time - 1);
            }
            Activity::Memory { device, live, time, .. } => {
                let event = self.event(r#"{"ph":"C""#, self.process, time);
                push(event, r#","name":"device "#, device as u64);
                push(event, r#" memory","args":{"bytes":"#, live as u64);
                event.extend(b"}}");
            }
        }
        self.file.flush_if_full()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }

    pub fn finish(&mut self, summary: &str) -> io::Result<()> {
        self.file.finish(summary)
    }

    /// Gives up after a failed write.
    pub fn abandon(self, error: &io::Error) {
        self.file.abandon(error);
    }

    fn add_operation(&mut self, operation: &Operation) -> io::Result<()> {
        let &Operation { id, thread, ref queue, ref action, on_host, on_device } = operation;
        if self.tracks.insert(thread, true).is_none() {
            self.name("thread_name", thread, &format!("host thread {thread}"))?;
        }
        self.describe(action, queue)?;
        let failed = on_device.is_none() && !matches!(action, Action::Wait | Action::Load(_));
        self.slice(if failed { "unfinished" } else { "host" }, thread, on_host);
        let Some(on_device) = on_device else { return Ok(()) };

        let track = self.queue_track(queue)?;
        self.slice(action.verb(), track, on_device);
        self.arrow_end(Arrow::Submit, Side::Tail, id, thread, on_host.start);
        self.arrow_end(Arrow::Submit, Side::Head, id, track, on_device.start + 1);
        if let Action::Order(_) = action {
            self.arrow_end(Arrow::Wait, Side::Head, id, track, on_device.end - 1);
        }
        Ok(())
    }

    /// Puts the name and arguments of an operation's slices in `self.description`.
    fn describe(&mut self, action: &Action, queue: &Queue) -> io::Result<()> {
        let text = &mut self.description;
        text.clear();
        match action {
            Action::Launch(kernel, shape) => match self.launches.get(kernel) {
                Some((last, known)) if last == shape => text.extend(known),
                _ => {
                    let [name, symbol, source] =
                        [&kernel.name, &kernel.symbol, kernel.place.as_deref().unwrap_or_default()].map(quoted);
                    let words = kernel.shape(*shape);
                    write!(text, r#"{name},"args":{{"shape":"{words}","symbol":{symbol},"source":{source}}}"#)?;
                    self.launches.insert(kernel.clone(), (*shape, text.clone()));
                }
            },
            Action::Copy(transfer) => {
                match transfer.variable {
                    Some(variable) => text.extend(quoted(&format!("{} {variable}", action.verb())).bytes()),
                    None => write!(text, "\"{}\"", action.verb())?,
                }
                push(text, r#","args":{"bytes":"#, transfer.region.size as u64);
                write!(text, r#","address":"{}"}}"#, transfer.region.start)?;
            }
            Action::Wait => write!(text, r#""wait for {queue}""#)?,
            Action::Order(first) => write!(text, r#""wait for {first}""#)?,
            Action::Load(name) => text.extend(quoted(&format!("load {name}")).bytes()),
        }
        Ok(())
    }

    fn queue_track(&mut self, queue: &Queue) -> io::Result<u32> {
        let (track, is_numbered) = (FIRST_QUEUE_TRACK + queue.id, queue.number.get().is_some());
        if self.tracks.insert(track, is_numbered) != Some(is_numbered) {
            self.name("thread_name", track, &format!("device {} {queue}", queue.device))?;
        }
        Ok(track)
    }

    /// Starts an event with the fields that all of them have. These are written by hand, as `write!` is too slow.
    fn event(&mut self, opening: &str, track: u32, time: Nanos) -> &mut Vec<u8> {
        let event = self.file.next_event();
        event.extend(opening.as_bytes());
        push(event, r#","pid":"#, self.process.into());
        push(event, r#","tid":"#, track.into());
        push_time(event, r#","ts":"#, time);
        event
    }

    fn name(&mut self, kind: &str, track: u32, name: &str) -> io::Result<()> {
        write!(self.event(r#"{"ph":"M""#, track, 0), r#","name":"{kind}","args":{{"name":{}}}}}"#, quoted(name))
    }

    fn slice(&mut self, category: &str, track: u32, span: Range<Nanos>) {
        let description = std::mem::take(&mut self.description);
        let event = self.event(r#"{"ph":"X""#, track, span.start);
        push_time(event, r#","dur":"#, span.end - span.start);
        for part in [br#","cat":""#, category.as_bytes(), br#"","name":"#, &description, b"}"] {
            event.extend(part);
        }
        self.description = description;
    }

    /// One end of an arrow, which viewers attach to the slice around `time`.
    fn arrow_end(&mut self, arrow: Arrow, side: Side, operation: u64, track: u32, time: Nanos) {
        let opening = match (arrow, side) {
            (Arrow::Submit, Side::Tail) => r#"{"ph":"s","cat":"flow","name":"submit""#,
            (Arrow::Submit, Side::Head) => r#"{"ph":"f","bp":"e","cat":"flow","name":"submit""#,
            (Arrow::Wait, Side::Tail) => r#"{"ph":"s","cat":"flow","name":"wait""#,
            (Arrow::Wait, Side::Head) => r#"{"ph":"f","bp":"e","cat":"flow","name":"wait""#,
        };
        let event = self.event(opening, track, time);
        push(event, r#","id":"#, 2 * operation + arrow as u64);
        event.push(b'}');
    }
}

#[derive(Clone, Copy)]
enum Arrow {
    Submit,
    Wait,
}

enum Side {
    Tail,
    Head,
}

fn push(text: &mut Vec<u8>, prefix: &str, number: u64) {
    text.extend(prefix.as_bytes());
    text.extend(number.format_into(&mut std::fmt::NumBuffer::new()).as_bytes());
}

/// The format's unit is the microsecond.
fn push_time(text: &mut Vec<u8>, prefix: &str, time: Nanos) {
    push(text, prefix, time / 1000);
    text.push(b'.');
    text.extend([100, 10, 1].map(|place| b'0' + (time / place % 10) as u8));
}

fn quoted(text: &str) -> String {
    script_safe(&text.into())
}

/// JSON that can also stand inside a page's `<script>` element.
fn script_safe(value: &serde_json::Value) -> String {
    value.to_string().replace('<', r"\u003c")
}
