//! Runs every program below `cases` on each device that applies, and holds it to the expectation beside it.
//!
//! `NAME.c`, `NAME.cc` or `NAME.f90` is a case. With no `NAME.toml` it must exit with status 0 and print nothing on
//! standard error. Each further `NAME.VARIANT.toml` runs it once more. [`Expectation`] lists the keys.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use libtest_mimic::{Arguments, Trial};
use oxacc_testsuite::{CudaToolkit, Device, Finished, Language, Program, Run, Toolchain, files_below, root};
use regex_lite::Regex;
use serde::Deserialize;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Expectation {
    /// Where it runs. The host fallback is never allowed.
    devices: Vec<Device>,
    /// Build with `-fopenmp` in place of `-fopenacc`.
    openmp: bool,
    /// Options after `-O2 -g`. With `-lcuda` among them, `cuda.h` is found too.
    flags: Vec<String>,
    /// Further sources. Name them `*-aux.*`, so that they are not taken for cases.
    sources: Vec<String>,
    /// The program's arguments.
    args: Vec<String>,
    /// Its variables.
    env: BTreeMap<String, String>,
    /// It must end with a failure, and not by the time limit.
    fails: bool,
    /// Regular expressions that standard output must contain, in this order.
    stdout: Vec<String>,
    /// The same for standard error, which must be empty if there are none.
    stderr: Vec<String>,
    /// Regular expressions that neither stream may contain.
    absent: Vec<String>,
}

impl Default for Expectation {
    fn default() -> Self {
        Self {
            devices: vec![Device::Cpu, Device::Interpreter, Device::Compared, Device::CudaOnCpu],
            openmp: false,
            flags: Vec::new(),
            sources: Vec::new(),
            args: Vec::new(),
            env: BTreeMap::new(),
            fails: false,
            stdout: Vec::new(),
            stderr: Vec::new(),
            absent: Vec::new(),
        }
    }
}

impl Expectation {
    fn run(&self, source: &Path, device: Device) -> Result<()> {
        ensure!(device != Device::Host, "a case must not run on the host fallback");
        let mut program = if self.openmp { Program::openmp(source) } else { Program::openacc(source) };
        program = program.sources(&self.sources).flags(["-O2", "-g"]).flags(&self.flags);
        if self.flags.iter().any(|flag| flag == "-lcuda") {
            program = program.flags(CudaToolkit::find()?.flags());
        }
        let toolchain = Toolchain::from_environment()?;
        if self.openmp {
            device.require_openmp_offloading(&toolchain)?;
        }
        let mut command = device.command(&program.build(&toolchain)?)?;
        let finished = command.args(&self.args).envs(&self.env).current_dir(source.with_file_name("")).run()?;
        self.judge(&finished).map_err(|error| anyhow::anyhow!("{error:#}\n{command:?}\n{finished}"))
    }

    fn judge(&self, finished: &Finished) -> Result<()> {
        ensure!(!finished.timed_out && finished.status.success() != self.fails, "it ended the wrong way");
        ensure!(!self.stderr.is_empty() || finished.stderr.is_empty(), "standard error is not empty");
        contains_in_order(&finished.stdout, &self.stdout).context("standard output")?;
        contains_in_order(&finished.stderr, &self.stderr).context("standard error")?;
        for pattern in &self.absent {
            let unwanted = Regex::new(pattern)?;
            ensure!(!unwanted.is_match(&finished.stdout) && !unwanted.is_match(&finished.stderr), "found `{pattern}`");
        }
        Ok(())
    }
}

fn contains_in_order(text: &str, patterns: &[String]) -> Result<()> {
    let mut position = 0;
    for pattern in patterns {
        position = Regex::new(pattern)?.find_at(text, position).with_context(|| format!("no `{pattern}`"))?.end();
    }
    Ok(())
}

/// The expectations of one source, each with the path that names its tests.
fn expectations(source: &Path, files: &[PathBuf]) -> Result<Vec<(PathBuf, Expectation)>> {
    let belongs = |file: &&PathBuf| {
        file.extension().is_some_and(|extension| extension == "toml")
            && file.parent() == source.parent()
            && file.file_prefix() == source.file_prefix()
    };
    let mut found = Vec::new();
    for file in files.iter().filter(belongs) {
        let expectation = toml::from_str(&fs::read_to_string(file)?).with_context(|| file.display().to_string())?;
        let suffix = source.extension().unwrap_or_default();
        found.push((file.with_extension(suffix), expectation));
    }
    if found.is_empty() {
        found.push((source.to_owned(), Expectation::default()));
    }
    Ok(found)
}

fn main() -> Result<()> {
    let folder = root().join("cases");
    let files = files_below(&folder)?;
    let is_case = |file: &&PathBuf| Language::of(file).is_some() && !file.to_string_lossy().contains("-aux.");
    let mut trials = Vec::new();
    for source in files.iter().filter(is_case) {
        for (name, expectation) in expectations(source, &files)? {
            for &device in &expectation.devices {
                let name = format!("{}::{device}", name.strip_prefix(&folder)?.display());
                let (source, expectation) = (source.clone(), expectation.clone());
                trials.push(Trial::test(name, move || {
                    Ok(expectation.run(&source, device).map_err(|e| format!("{e:#}"))?)
                }));
            }
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}
