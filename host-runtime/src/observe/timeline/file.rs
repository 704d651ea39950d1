//! The timeline's file: JSON, or a page with that JSON inside it. Each event has a line to itself.
//!
//! Every write ends with the closing text and the next one overwrites that, so the file is whole at all times.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::super::{ObserveError, output};
use super::quoted;

const PAGE: &str = include_str!("page.html");
const SCRIPT: &str = include_str!("page.js");
/// What the opening line of the JSON starts with. Microseconds since 1970 follow, to line up the ranks of a job.
pub const OPENING: &str = r#"{"displayTimeUnit":"ns","startTime":"#;
/// What its closing line starts with.
pub const CLOSING: &str = r#"],"summary":"#;
const BUFFER_BYTES: usize = 256 << 10;

pub struct TraceFile {
    file: File,
    path: PathBuf,
    /// What has not been written yet.
    buffer: Vec<u8>,
    /// Where the closing text starts.
    length: u64,
    has_events: bool,
    after_json: &'static str,
}

impl TraceFile {
    pub fn new(file: File, path: PathBuf, start_time: u64) -> Self {
        let is_page = path
            .extension()
            .is_some_and(|extension| ["html", "htm"].iter().any(|known| extension.eq_ignore_ascii_case(known)));
        let (before_json, after_json) = PAGE.split_once("{{trace}}").filter(|_| is_page).unwrap_or_default();
        let opening = format!("{}{OPENING}{start_time},\"traceEvents\":[", before_json.replace("{{script}}", SCRIPT));
        Self { file, path, buffer: opening.into_bytes(), length: 0, has_events: false, after_json }
    }

    /// The buffer to which to append one more event.
    pub fn next_event(&mut self) -> &mut Vec<u8> {
        self.buffer.extend(if self.has_events { &b",\n"[..] } else { b"\n" });
        self.has_events = true;
        &mut self.buffer
    }

    pub fn flush_if_full(&mut self) -> io::Result<()> {
        if self.buffer.len() < BUFFER_BYTES { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if self.buffer.is_empty() { Ok(()) } else { self.finish("") }
    }

    /// Writes what is buffered, and closes the JSON with a summary.
    pub fn finish(&mut self, summary: &str) -> io::Result<()> {
        let events = self.buffer.len() as u64;
        self.buffer.extend(format!("\n{CLOSING}{}}}\n{}", quoted(summary), self.after_json).as_bytes());
        output::check_length(self.length + self.buffer.len() as u64)?;
        self.file.write_all_at(&self.buffer, self.length)?;
        self.length += events;
        self.buffer.clear();
        Ok(())
    }

    /// Empties the file, which is no longer whole and may hold room that the program needs for its results.
    pub fn abandon(self, error: &io::Error) {
        self.file.set_len(0).ok();
        output::report_loss("timeline", &self.path, error);
    }

    pub fn unwritable(&self, source: io::Error) -> ObserveError {
        ObserveError::Unwritable { what: "timeline", path: self.path.clone(), source }
    }
}
