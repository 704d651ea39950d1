//! `oxacc info`: the devices, libraries and settings in force, and whether a program would offload under them.

mod libgomp;
mod loader;
mod program;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use oxacc_runtime::context::Context;
use oxacc_runtime::settings::{ByteSize, DeviceChoice, Settings};
use oxacc_runtime::{Platform, cuda, observe};

use self::libgomp::Libgomp;
use crate::environment::DeviceOption;
use crate::libraries::Libraries;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    device: DeviceOption,
    /// A program or shared library. The exit status then says whether it would offload
    program: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let settings = options.device.settings()?;
    observe::check_filter(&settings)?;
    // Looking at the devices must not replace the last run's timeline or log.
    let settings = Settings { trace: None, log_file: None, summary: false, ..settings };
    let libraries = Libraries::find()?;
    let out = &mut io::stdout().lock();

    writeln!(out, "oxacc {}", env!("CARGO_PKG_VERSION"))?;
    writeln!(out, "  Plugin:   {}", libraries.plugin().display())?;
    writeln!(out, "  LLVM:     {}", llvm(&settings))?;
    writeln!(out, "  Driver:   {}", driver(&settings))?;
    writeln!(
        out,
        "  libgomp:  {}",
        Libgomp::of_system().map_or_else(|error| format!("{error:#}"), |found| found.to_string())
    )?;

    writeln!(out, "\nDevices")?;
    let devices = open_devices(settings.clone());
    match &devices {
        Ok(devices) => devices.iter().try_for_each(|device| {
            let info = device.info();
            let memory = ByteSize(info.total_memory as u64);
            writeln!(out, "  {}: {}, {memory}, {}", device.ordinal(), info.name, info.driver)
        })?,
        Err(error) => writeln!(out, "  none: {error:#}")?,
    }

    writeln!(out, "\nSettings")?;
    for entry in options.device.sources()?.resolve()?.1 {
        writeln!(out, "  {:<44}  # {}", format!("{} = {}", entry.key, entry.value), entry.origin)?;
    }

    let Some(program) = &options.program else { return Ok(ExitCode::SUCCESS) };
    let path = locate(program);
    let findings = program::examine(&path, &libraries, &settings, &devices)
        .with_context(|| format!("cannot examine {}", path.display()))?;
    writeln!(out, "\n{}", path.display())?;
    findings.facts.iter().try_for_each(|fact| writeln!(out, "  {fact}"))?;
    if findings.obstacles.is_empty() {
        writeln!(out, "It will offload under `oxacc run`.")?;
        return Ok(ExitCode::SUCCESS);
    }
    writeln!(out, "It will not offload:")?;
    findings.obstacles.iter().try_for_each(|obstacle| writeln!(out, "- {obstacle}"))?;
    Ok(ExitCode::FAILURE)
}

fn driver(settings: &Settings) -> String {
    let library = settings.cuda.library.display();
    match cuda::backend(settings) {
        Ok(Some(_)) if settings.device == DeviceChoice::CudaOnCpu => format!("{library}, oxacc's own on the CPU"),
        Ok(Some(gpus)) => format!("{library}, with {} GPUs", gpus.device_count()),
        Ok(None) => format!("{library} is not installed, or finds no GPU"),
        Err(error) => format!("{library} fails: {error}"),
    }
}

fn llvm(settings: &Settings) -> String {
    let named = Some(settings.cpu.llvm.as_path()).filter(|path| !path.as_os_str().is_empty());
    oxacc_simd::Library::find(named)
        .map_or_else(|missing| missing.to_string(), |found| found.path.display().to_string())
}

fn open_devices(settings: Settings) -> oxacc_runtime::Result<Vec<Context>> {
    let platform = Platform::select(settings)?;
    (0..platform.device_count()).map(|ordinal| platform.open(ordinal)).collect()
}

/// A file that is there, or else the command of that name.
fn locate(program: &Path) -> PathBuf {
    let folders = std::env::var_os("PATH").filter(|_| !program.exists() && program.components().count() == 1);
    let mut commands = folders.iter().flat_map(std::env::split_paths).map(|folder| folder.join(program));
    commands.find(|command| command.is_file()).unwrap_or_else(|| program.to_owned())
}
