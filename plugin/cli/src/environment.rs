//! The environment under which a program uses oxacc, and `oxacc env`, which prints it.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use oxacc_runtime::observe;
use oxacc_runtime::settings::{DeviceChoice, Settings, Sources, variable_name};

use crate::libraries::Libraries;

pub const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// The choice of device, for every subcommand that uses one.
#[derive(clap::Args)]
pub struct DeviceOption {
    /// Where kernels run; `auto` is the GPUs if there are any, else the CPU
    #[arg(long, value_parser = PossibleValuesParser::new(["auto", "cuda", "cpu", "cuda-on-cpu"]))]
    device: Option<String>,
}

impl DeviceOption {
    fn variable(&self) -> Option<(String, OsString)> {
        self.device.as_ref().map(|device| (variable_name("device"), device.into()))
    }

    /// All that the user has said about the settings, this option included.
    pub fn sources(&self) -> Result<Sources> {
        sources_with(self.variable())
    }

    /// The settings for using the device in this process.
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = self.sources()?.resolve()?.0;
        if settings.device == DeviceChoice::CudaOnCpu && settings.cuda.library.is_relative() {
            settings.cuda.library = Libraries::find()?.driver();
        }
        Ok(settings)
    }
}

/// The settings that have options of their own.
#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    device: DeviceOption,
    /// Find mapping, queue and race bugs, on the CPU
    #[arg(long)]
    check: bool,
    /// Print the time of each kernel, transfer and queue at exit
    #[arg(long)]
    summary: bool,
    /// Write a timeline: .json for Perfetto, or .html for a page
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

/// What to add to a program's environment.
pub struct Environment {
    pub libraries: Libraries,
    /// The folders to put first on the library path.
    pub folders: Vec<PathBuf>,
    pub variables: Vec<(String, OsString)>,
}

impl Environment {
    /// Fails if the settings are bad, which is better learnt now than once the program offloads.
    pub fn new(options: &Options) -> Result<Self> {
        let switches = [("check", options.check), ("summary", options.summary)];
        let mut variables: Vec<_> = options.device.variable().into_iter().collect();
        variables.extend(switches.into_iter().filter(|&(_, on)| on).map(|(key, _)| (variable_name(key), "1".into())));
        if let Some(trace) = &options.trace {
            // The program may change its working directory.
            variables.push((variable_name("trace"), path::absolute(trace).context("bad path for --trace")?.into()));
        }
        let settings = sources_with(variables.clone())?.resolve()?.0;
        observe::check_filter(&settings)?;
        let emulated = settings.device == DeviceChoice::CudaOnCpu;
        let libraries = Libraries::find()?;
        let folders =
            [libraries.plugin_folder()].into_iter().chain(emulated.then(|| libraries.driver_folder())).collect();
        Ok(Self { libraries, folders, variables })
    }
}

fn sources_with(variables: impl IntoIterator<Item = (String, OsString)>) -> Result<Sources> {
    let mut sources = Sources::of_process()?;
    sources.variables.extend(variables);
    Ok(sources)
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let Environment { folders, variables, .. } = Environment::new(options)?;
    let quote = |text: &OsString| shlex::bytes::try_quote(text.as_bytes()).map(Vec::from);
    let mut out = io::stdout().lock();
    write!(out, "export {LIBRARY_PATH}=")?;
    out.write_all(&quote(&std::env::join_paths(folders)?)?)?;
    // An empty entry would stand for the working directory.
    writeln!(out, "\"${{{LIBRARY_PATH}:+:${LIBRARY_PATH}}}\"")?;
    for (name, value) in variables {
        out.write_all(&[format!("export {name}=").as_bytes(), &quote(&value)?, b"\n"].concat())?;
    }
    Ok(ExitCode::SUCCESS)
}
