//! Findings: their rules, how repeats are folded and some are suppressed, and their text and SARIF forms.

use std::cell::LazyCell;
use std::fmt::{self, Write as _};
use std::io::Write;
use std::str::FromStr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

/// How many findings of one rule are shown when there is no place to fold them by.
const SHOWN_WITHOUT_PLACE: usize = 10;

macro_rules! rules {
    ($($rule:ident $name:literal $level:literal $summary:literal)*) => {
        /// A kind of finding.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Rule {
            $(#[doc = $summary] $rule),*
        }

        impl Rule {
            const ALL: &[Self] = &[$(Self::$rule),*];

            /// Its name, its level and its summary.
            fn facts(self) -> [&'static str; 3] {
                match self {
                    $(Self::$rule => [$name, $level, $summary]),*
                }
            }
        }
    };
}

rules! {
    OutOfBounds "out-of-bounds" "error" "A kernel accesses memory outside its variable."
    Misaligned "misaligned" "error" "A kernel accesses a misaligned address."
    UseAfterFree "use-after-free" "error" "A kernel accesses memory that was freed."
    HostPointer "host-pointer" "error" "A kernel follows a host pointer."
    Uninitialized "uninitialized" "error" "A kernel computes with device memory that was never written."
    StaleData "stale-data" "error" "A kernel reads data that the host has changed since its upload."
    Diverged "diverged" "warning" "A kernel reads an earlier one's results, although the host has changed its own copy."
    UnreadResult "unread-result" "warning" "A kernel's results are overwritten or dropped without ever being read."
    HostOverwritten "host-overwritten" "warning" "A copy to the host brings nothing new, and overwrites what the host has."
    QueueConflict "queue-conflict" "error" "Queues that nothing orders make conflicting accesses."
    Race "race" "error" "Gangs, workers or lanes race."
    Barrier "barrier" "error" "Not all threads reach a barrier."
    StackOverflow "stack-overflow" "error" "A thread overflows its stack."
    StillMapped "still-mapped" "warning" "Data is still on the device at exit."
}

impl Rule {
    fn name(self) -> &'static str {
        self.facts()[0]
    }

    fn level(self) -> &'static str {
        self.facts()[1]
    }
}

/// An instruction of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub kernel: String,
    pub source: Option<(String, u32)>,
    /// Known only if the source is not.
    pub ptx_line: u32,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Some((file, line)) => write!(f, "{file}:{line} in {}", self.kernel),
            None => write!(f, "PTX line {} in {}", self.ptx_line, self.kernel),
        }
    }
}

/// What there is to say about a finding.
#[derive(Clone, PartialEq, Eq)]
pub struct Report {
    pub message: String,
    pub notes: Vec<String>,
    pub help: String,
}

/// Findings that are not to be reported: `RULE`, `RULE:TEXT` or `*:TEXT`, where the text is part of a place.
#[derive(Clone, Debug)]
pub struct Suppression {
    rule: Option<Rule>,
    text: String,
}

impl FromStr for Suppression {
    type Err = String;

    fn from_str(pattern: &str) -> Result<Self, String> {
        let (name, text) = pattern.split_once(':').unwrap_or((pattern, ""));
        let rule = Rule::ALL.iter().copied().find(|rule| rule.name() == name);
        if rule.is_none() && name != "*" {
            let names: Vec<_> = Rule::ALL.iter().map(|rule| rule.name()).collect();
            return Err(format!("`{name}` is not a rule; the rules are {}", names.join(", ")));
        }
        Ok(Self { rule, text: text.to_owned() })
    }
}

impl Suppression {
    /// A final number must match whole, so that line 12 is not line 120.
    fn covers(&self, rule: Rule, places: &[Place]) -> bool {
        let is_digit = |c: char| c.is_ascii_digit();
        let ends_well = |rest: &str| !(self.text.ends_with(is_digit) && rest.starts_with(is_digit));
        let is_in = |place: String| place.split(&self.text).skip(1).any(ends_well);
        self.rule.is_none_or(|own| own == rule)
            && (self.text.is_empty() || places.iter().map(Place::to_string).any(is_in))
    }
}

struct Finding {
    rule: Rule,
    places: Vec<Place>,
    report: Report,
    repeats: u64,
    is_suppressed: bool,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { message, notes, help } = &self.report;
        writeln!(f, "oxacc: {}[{}]: {message}", self.rule.level(), self.rule.name())?;
        self.places.first().iter().try_for_each(|place| writeln!(f, "  at {place}"))?;
        notes.iter().try_for_each(|note| writeln!(f, "  {note}"))?;
        writeln!(f, "  help: {help}")
    }
}

/// Collects the findings of all devices, and prints each on standard error when it is new.
pub struct Reporter {
    suppressions: Vec<Suppression>,
    findings: Mutex<Vec<Finding>>,
    /// What closed devices still held.
    leftovers: Mutex<Vec<String>>,
    on_change: Box<dyn Fn(&Self) + Send + Sync>,
}

impl Reporter {
    /// `on_change` is called now and after each new finding, since the program may crash before it exits.
    pub fn new(suppressions: Vec<Suppression>, on_change: impl Fn(&Self) + Send + Sync + 'static) -> Self {
        let reporter = Self {
            suppressions,
            findings: Mutex::default(),
            leftovers: Mutex::default(),
            on_change: Box::new(on_change),
        };
        (reporter.on_change)(&reporter);
        reporter
    }

    /// Findings with the same rule and places are one.
    pub(crate) fn report<'a>(
        &self,
        rule: Rule,
        places: impl IntoIterator<Item = &'a Place>,
        report: impl FnOnce() -> Report,
    ) {
        let places: Vec<_> = places.into_iter().cloned().collect();
        let mut findings = lock(&self.findings);
        let same_places = |other: &[Place]| other == places || other.iter().rev().eq(&places);
        let earlier = findings.iter_mut().filter(|finding| finding.rule == rule && same_places(&finding.places));
        let report = LazyCell::new(report);
        let is_repeat = |(index, finding): &(usize, &mut Finding)| {
            !places.is_empty() || index + 1 == SHOWN_WITHOUT_PLACE || finding.report == *report
        };
        if let Some((_, finding)) = earlier.enumerate().find(is_repeat) {
            finding.repeats += 1;
            return;
        }
        let is_suppressed = self.suppressions.iter().any(|suppression| suppression.covers(rule, &places));
        let finding = Finding { rule, places, report: report.clone(), repeats: 0, is_suppressed };
        if !is_suppressed {
            print(&finding.to_string());
        }
        findings.push(finding);
        drop(findings);
        (self.on_change)(self);
    }

    pub(crate) fn note_leftovers(&self, descriptions: impl Iterator<Item = String>) {
        lock(&self.leftovers).extend(descriptions);
    }

    /// Prints how many findings there were, if any, and tells whether one was an error. A program that did not
    /// succeed is not blamed for what it left on the device.
    pub fn finish(&self, has_succeeded: bool) -> bool {
        for leftover in lock(&self.leftovers).drain(..).filter(|_| has_succeeded) {
            self.report(Rule::StillMapped, [], || Report {
                message: "data is still on the device at exit".to_owned(),
                notes: vec![format!("it is {leftover}")],
                help: "add an `exit data` for each `enter data`, and an `acc_free` for each `acc_malloc`".to_owned(),
            });
        }
        (self.on_change)(self);
        let findings = lock(&self.findings);
        let shown = || findings.iter().filter(|finding| !finding.is_suppressed);
        let [errors, warnings] =
            ["error", "warning"].map(|level| shown().filter(|finding| finding.rule.level() == level).count() as u64);
        if errors + warnings > 0 {
            let mut text =
                format!("oxacc: the checker found {} and {}", counted(errors, "error"), counted(warnings, "warning"));
            if let repeats @ 1.. = shown().map(|finding| finding.repeats).sum() {
                _ = write!(text, ", and folded {}", counted(repeats, "repeat"));
            }
            print(&(text + "\n"));
        }
        errors > 0
    }

    /// The findings so far as a SARIF 2.1.0 log.
    pub fn sarif(&self) -> String {
        let rule = |rule: &Rule| {
            let [name, level, summary] = rule.facts();
            json!({ "id": name, "shortDescription": { "text": summary }, "defaultConfiguration": { "level": level } })
        };
        let rules: Vec<_> = Rule::ALL.iter().map(rule).collect();
        let results: Vec<_> =
            lock(&self.findings).iter().filter(|finding| !finding.is_suppressed).map(sarif_result).collect();
        let driver = json!({ "name": "oxacc", "version": env!("CARGO_PKG_VERSION"), "rules": rules });
        format!("{:#}\n", json!({ "version": "2.1.0", "runs": [{ "tool": { "driver": driver }, "results": results }] }))
    }
}

/// "1 byte" or "2 bytes".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// In one write, so that ranks do not interleave, and without a panic if the stream is closed.
fn print(text: &str) {
    std::io::stderr().write_all(text.as_bytes()).ok();
}

fn sarif_result(Finding { rule, places, report, repeats, .. }: &Finding) -> Value {
    let mut locations = places.iter().map(|place| {
        let mut location = json!({ "logicalLocations": [{ "name": place.kernel, "kind": "function" }] });
        if let Some((file, line)) = &place.source {
            location["physicalLocation"] =
                json!({ "artifactLocation": { "uri": uri(file) }, "region": { "startLine": line.max(&1) } });
        }
        location
    });
    let lines = [std::slice::from_ref(&report.message), &report.notes, &[format!("help: {}", report.help)]].concat();
    json!({
        "ruleId": rule.name(),
        "level": rule.level(),
        "message": { "text": lines.join("\n") },
        "locations": Vec::from_iter(locations.next()),
        "relatedLocations": Vec::from_iter(locations),
        "occurrenceCount": repeats + 1,
    })
}

fn uri(path: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    format!("{}{}", if path.starts_with('/') { "file://" } else { "" }, utf8_percent_encode(path, RESERVED))
}
