//! The results of a run: as counts, as DejaGnu's `.sum` lines, and as JUnit XML.

use std::fmt::{self, Write};
use std::time::Duration;

/// DejaGnu's verdicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It passed.
    Pass,
    /// It failed.
    Fail,
    /// It failed, as GCC expects.
    Xfail,
    /// It passed, though GCC expects it to fail.
    Xpass,
    /// It failed, for a cause that `gcc-exceptions.toml` gives.
    Kfail,
    /// It does not apply to this device or these options.
    Unsupported,
    /// The runner could not tell what the test asks for.
    Unresolved,
}

impl Verdict {
    const CAPTIONS: [(Self, &str); 7] = [
        (Self::Pass, "expected passes"),
        (Self::Fail, "unexpected failures"),
        (Self::Xpass, "unexpected successes"),
        (Self::Xfail, "expected failures"),
        (Self::Kfail, "known failures"),
        (Self::Unresolved, "unresolved testcases"),
        (Self::Unsupported, "unsupported tests"),
    ];

    /// Whether it fails the run.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Fail | Self::Unresolved)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

/// The result of one test at one optimisation level on one device.
pub struct Outcome {
    /// The test's name and options, as DejaGnu prints them.
    pub name: String,
    /// The verdict.
    pub verdict: Verdict,
    /// DejaGnu's name for the step that decided it.
    pub step: &'static str,
    /// The reason, or what the program printed.
    pub detail: String,
    /// How long the last run took.
    pub elapsed: Duration,
    /// How many runs failed before the last. Only tests of elapsed time are run again.
    pub retries: u32,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}  {}", self.verdict, self.name, self.step)?;
        if self.retries > 0 {
            write!(f, " (attempt {})", self.retries + 1)?;
        }
        Ok(())
    }
}

/// All the outcomes on one device.
pub struct Report {
    /// The device.
    pub title: String,
    /// One for each test and level.
    pub outcomes: Vec<Outcome>,
}

impl Report {
    /// How many outcomes have a verdict that `wanted` accepts.
    pub fn count(&self, wanted: impl Fn(Verdict) -> bool) -> usize {
        self.outcomes.iter().filter(|outcome| wanted(outcome.verdict)).count()
    }

    /// The closing block of a `.sum` file.
    pub fn write_totals(&self, out: &mut impl Write) -> fmt::Result {
        writeln!(out, "\n\t\t=== libgomp Summary for {} ===\n", self.title)?;
        for (verdict, caption) in Verdict::CAPTIONS {
            match self.count(|other| other == verdict) {
                0 => {}
                count => writeln!(out, "# of {caption:<24}{count}")?,
            }
        }
        Ok(())
    }
}

/// The text of a `.sum` file.
pub fn sum(reports: &[Report]) -> impl fmt::Display {
    fmt::from_fn(move |out| {
        writeln!(out, "\t\t=== libgomp tests ===")?;
        for report in reports {
            writeln!(out, "\nRunning target {}", report.title)?;
            report.outcomes.iter().try_for_each(|outcome| writeln!(out, "{outcome}"))?;
            report.write_totals(out)?;
        }
        Ok(())
    })
}

/// The text of a JUnit file, with a suite for each device.
pub fn junit(reports: &[Report]) -> impl fmt::Display {
    fmt::from_fn(move |out| {
        writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>")?;
        for report in reports {
            let (title, tests, failures) = (&report.title, report.outcomes.len(), report.count(Verdict::is_failure));
            writeln!(out, r#"<testsuite name="{title}" tests="{tests}" failures="{failures}">"#)?;
            for outcome in &report.outcomes {
                let (name, seconds) = (xml(&outcome.name), outcome.elapsed.as_secs_f64());
                write!(out, r#"<testcase classname="{title}" name="{name}" time="{seconds:.3}">"#)?;
                if !matches!(outcome.verdict, Verdict::Pass | Verdict::Xpass) {
                    let element = if outcome.verdict.is_failure() { "failure" } else { "skipped" };
                    let message = format!("{} {}", outcome.verdict, outcome.step);
                    write!(out, r#"<{element} message="{}">{}</{element}>"#, message.trim(), xml(&outcome.detail))?;
                }
                let rerun = if outcome.verdict.is_failure() { "rerunFailure" } else { "flakyFailure" };
                (0..outcome.retries).try_for_each(|_| write!(out, r#"<{rerun} type="timing"/>"#))?;
                writeln!(out, "</testcase>")?;
            }
            writeln!(out, "</testsuite>")?;
        }
        writeln!(out, "</testsuites>")
    })
}

fn xml(text: &str) -> impl fmt::Display {
    fmt::from_fn(move |out| {
        text.chars().try_for_each(|c| match c {
            '<' | '>' | '&' | '"' => write!(out, "&#{};", u32::from(c)),
            // XML has no way to write other control characters.
            _ if c.is_control() && !matches!(c, '\n' | '\t') => out.write_char(char::REPLACEMENT_CHARACTER),
            _ => out.write_char(c),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_formats_show_failures_and_retries() {
        let outcome = |name: &str, verdict, retries| Outcome {
            name: name.into(),
            verdict,
            step: "execution test",
            detail: "a < b\0".into(),
            elapsed: Duration::ZERO,
            retries,
        };
        let outcomes = vec![outcome("a.c", Verdict::Pass, 1), outcome("b.c", Verdict::Fail, 0)];
        let reports = [Report { title: "cpu".into(), outcomes }];
        let (sum, junit) = (sum(&reports).to_string(), junit(&reports).to_string());
        assert!(sum.contains("PASS: a.c  execution test (attempt 2)\nFAIL: b.c  execution test\n"), "{sum}");
        assert!(sum.contains("# of unexpected failures     1"), "{sum}");
        assert!(junit.contains(r#"tests="2" failures="1""#) && junit.contains("<flakyFailure"), "{junit}");
        assert!(junit.contains(">a &#60; b\u{fffd}</failure>"), "{junit}");
    }
}
