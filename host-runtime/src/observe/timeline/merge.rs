//! Joins the timelines of several processes into one, lined up by their hosts' clocks.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::super::ObserveError;
use super::file::{CLOSING, OPENING, TraceFile};
use super::script_safe;

/// One timeline, read a line at a time.
struct Input<'a> {
    path: &'a Path,
    start_time: u64,
    lines: Lines<BufReader<File>>,
}

/// Writes the events of all the `inputs` to `output`. Any of them may be JSON or a page.
pub fn merge(inputs: &[PathBuf], output: &Path) -> Result<(), ObserveError> {
    let inputs =
        inputs.iter().map(|path| Input::open(path).map_err(unreadable(path))).collect::<Result<Vec<_>, _>>()?;
    let start_time = inputs.iter().map(|input| input.start_time).min().unwrap_or_default();
    let unwritable = |source| ObserveError::Unwritable { what: "timeline", path: output.to_owned(), source };
    // The output may be one of the inputs, as it is when a wildcard matches an earlier result.
    if let Ok(existing) = fs::canonicalize(output)
        && inputs.iter().any(|input| fs::canonicalize(input.path).is_ok_and(|path| path == existing))
    {
        return Err(unwritable(io::Error::other("it is also one of the inputs")));
    }
    let mut file = TraceFile::new(File::create(output).map_err(unwritable)?, output.to_owned(), start_time);
    let (mut summaries, mut renumbering) = (Vec::new(), Renumbering::default());
    for mut input in inputs {
        renumbering.next_input((input.start_time - start_time) as f64);
        loop {
            match input.next_entry().map_err(unreadable(input.path))? {
                Value::String(summary) => break summaries.push(summary),
                event => file.next_event().extend(script_safe(&renumbering.apply(event)).bytes()),
            }
            file.flush_if_full().map_err(unwritable)?;
        }
    }
    file.finish(&summaries.join("\n")).map_err(unwritable)
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> ObserveError {
    |source| ObserveError::Unreadable { path: path.to_owned(), source }
}

impl<'a> Input<'a> {
    fn open(path: &'a Path) -> io::Result<Self> {
        let mut lines = BufReader::new(File::open(path)?).lines();
        while let Some(line) = lines.next().transpose()? {
            let number = line.split_once(OPENING).and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
            if let Some(start_time) = number {
                return Ok(Self { path, start_time, lines });
            }
        }
        Err(io::Error::other("it is not a timeline as oxacc writes them"))
    }

    /// The next event or, after the last, the summary.
    fn next_entry(&mut self) -> io::Result<Value> {
        let line = self.lines.next().unwrap_or_else(|| Err(io::Error::other("it is cut short")))?;
        match line.strip_prefix(CLOSING) {
            Some(summary) => Ok(Value::String(serde_json::from_str(summary.strip_suffix('}').unwrap_or(summary))?)),
            None => Ok(Value::Object(serde_json::from_str(line.trim_end_matches(','))?)),
        }
    }
}

/// Keeps each input's processes and arrows apart from the others'. Processes on two hosts may have one id.
#[derive(Default)]
struct Renumbering {
    delay: f64,
    /// The ids that this input's processes had, from `first_process` on.
    processes: Vec<Value>,
    first_process: usize,
    first_arrow: u64,
    arrows_used: u64,
}

impl Renumbering {
    fn next_input(&mut self, delay: f64) {
        self.delay = delay;
        self.first_process += self.processes.drain(..).len();
        self.first_arrow = self.arrows_used;
    }

    fn apply(&mut self, mut event: Value) -> Value {
        let index = self.processes.iter().position(|process| *process == event["pid"]).unwrap_or_else(|| {
            self.processes.push(event["pid"].clone());
            self.processes.len() - 1
        });
        event["pid"] = (1 + self.first_process + index).into();
        if let Some(time) = event["ts"].as_f64() {
            event["ts"] = (((time + self.delay) * 1e3).round() / 1e3).into();
        }
        if let Some(arrow) = event["id"].as_u64().map(|arrow| arrow.saturating_add(self.first_arrow)) {
            event["id"] = arrow.into();
            self.arrows_used = self.arrows_used.max(arrow.saturating_add(1));
        }
        event
    }
}
