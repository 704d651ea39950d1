//! The runner for the run tests of GCC's libgomp. It stands in for DejaGnu, which needs a GCC build tree, runs one
//! test at a time and compiles everything again on each run.

mod directives;
mod exceptions;
mod job;
mod report;
mod selector;
mod sources;
mod tcl;

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Mutex;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use regex_lite::Regex;

use self::exceptions::Exceptions;
use self::job::Job;
use self::report::{Outcome, Report, Verdict};
use self::sources::{Suite, Test, Tree};
use crate::{CudaToolkit, Device, Toolchain};

/// How much of a failing test's output the terminal shows. The JUnit file has all of it.
const SHOWN_LINES: usize = 12;

/// Run GCC's own tests.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// Run only the tests whose name matches one of these regular expressions
    filters: Vec<Regex>,
    /// Where to run them
    #[arg(short, long, value_delimiter = ',', default_value = "cpu")]
    device: Vec<Device>,
    /// The optimisation levels to build them at
    #[arg(short = 'O', long, value_delimiter = ',', default_value = "2")]
    level: Vec<String>,
    /// Which tests
    #[arg(long, default_value = "openacc")]
    suite: Suite,
    /// The folder that holds bin/gcc
    #[arg(long, value_name = "PREFIX", env = "TESTSUITE_GCC", default_value = "/usr")]
    gcc: PathBuf,
    /// A GCC source tree or tarball [default: Debian's gcc-N-source under PREFIX]
    #[arg(long, value_name = "PATH")]
    sources: Option<PathBuf>,
    /// Also compile the tests common to C and C++ as C++
    #[arg(long)]
    common_as_cxx: bool,
    /// Run only every Nth test
    #[arg(long, value_name = "N", default_value = "1")]
    sample: NonZero<usize>,
    /// How many tests to build and run at once [default: the number of cores]
    #[arg(short, long)]
    jobs: Option<NonZero<usize>>,
    /// The time limit of one run
    #[arg(long, value_name = "SECONDS", default_value = "120")]
    timeout: f64,
    /// How often to run a test of elapsed time again when it fails
    #[arg(long, default_value = "9")]
    retries: u32,
    /// Only fill the cache of built tests
    #[arg(long)]
    build_only: bool,
    /// Print every result, not only the unexpected ones
    #[arg(short, long)]
    verbose: bool,
    /// Write DejaGnu's summary lines to this file
    #[arg(long, value_name = "FILE")]
    sum: Option<PathBuf>,
    /// Write JUnit XML to this file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

/// What all the jobs of a run share.
struct Runner {
    options: Options,
    toolchain: Toolchain,
    tree: Tree,
    cuda: Option<CudaToolkit>,
    exceptions: Exceptions,
}

/// Runs the chosen tests, and returns whether none failed.
pub fn run(options: Options) -> Result<bool> {
    ensure!(!options.device.contains(&Device::Host), "the tests are built for a device with memory of its own");
    let toolchain = Toolchain::at(&options.gcc)?;
    let tree = Tree::open(options.sources.as_deref(), &toolchain)?;
    let cuda = options.device.iter().any(|device| device.has_driver()).then(CudaToolkit::find).transpose()?;
    let runner = Runner { options, toolchain, tree, cuda, exceptions: Exceptions::load()? };
    let options = &runner.options;

    let mut tests = runner.tree.tests(options.suite, options.common_as_cxx)?;
    tests.retain(|test| options.filters.is_empty() || options.filters.iter().any(|name| name.is_match(&test.name)));
    let tests: Vec<_> = tests.into_iter().step_by(options.sample.get()).collect();
    ensure!(!tests.is_empty(), "no test matches the filter");

    let reports = options.device.iter().map(|&device| runner.run_on(device, &tests)).collect::<Result<Vec<_>>>()?;
    for (path, text) in
        [(&options.sum, report::sum(&reports).to_string()), (&options.junit, report::junit(&reports).to_string())]
    {
        if let Some(path) = path {
            fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    let count = |wanted: fn(Verdict) -> bool| reports.iter().map(|report| report.count(wanted)).sum::<usize>();
    let (passed, failed) = (count(|verdict| verdict == Verdict::Pass), count(Verdict::is_failure));
    println!("{passed} passed, {failed} failed, {} skipped", count(|_| true) - passed - failed);
    Ok(failed == 0)
}

impl Runner {
    fn run_on(&self, device: Device, tests: &[Test]) -> Result<Report> {
        // Most OpenMP tests, and the tests that should fail, would also pass with no plugin at all.
        match self.options.suite {
            _ if self.options.build_only => {}
            Suite::Openacc => device.require_openacc_offloading(&self.toolchain)?,
            Suite::Openmp => device.require_openmp_offloading(&self.toolchain)?,
        }
        let at_level = |level| tests.iter().filter_map(move |test| Job::new(self, test, level, device));
        let (timed, untimed): (Vec<_>, Vec<_>) =
            self.options.level.iter().map(String::as_str).flat_map(at_level).partition(Job::measures_time);

        let style = ProgressStyle::with_template("{prefix} {wide_bar} {pos}/{len} {elapsed}")?;
        let progress = ProgressBar::new((timed.len() + untimed.len()) as u64).with_style(style);
        progress.set_prefix(device.to_string());
        let workers = self.options.jobs.map_or_else(thread::available_parallelism, Ok)?.get();
        let mut outcomes = self.run_jobs(&untimed, workers, &progress);
        outcomes.extend(self.run_jobs(&timed, 1, &progress));
        progress.finish_and_clear();
        outcomes.sort_by(|a, b| a.name.cmp(&b.name));

        let report = Report { title: device.to_string(), outcomes };
        println!("{}", std::fmt::from_fn(|out| report.write_totals(out)));
        Ok(report)
    }

    fn run_jobs(&self, jobs: &[Job], workers: usize, progress: &ProgressBar) -> Vec<Outcome> {
        let waiting = Mutex::new(jobs.iter());
        let next = || waiting.lock().ok()?.next();
        let work = || std::iter::from_fn(next).map(Job::outcome).inspect(|done| self.show(done, progress)).collect();
        thread::scope(|scope| {
            let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
            workers.into_iter().flat_map(|worker| -> Vec<_> { worker.join().expect("a job panicked") }).collect()
        })
    }

    fn show(&self, outcome: &Outcome, progress: &ProgressBar) {
        progress.inc(1);
        let failed = outcome.verdict.is_failure();
        if failed || self.options.verbose || outcome.retries > 0 || outcome.verdict == Verdict::Xpass {
            progress.suspend(|| {
                let detail = outcome.detail.lines().filter(|line| failed && !line.is_empty()).take(SHOWN_LINES);
                println!("{outcome}{}", detail.map(|line| format!("\n    {line}")).collect::<String>());
            });
        }
    }
}
