//! `oxacc inspect`: the kernels in a program or PTX file, and their code before and after the rewrites.

mod code;
mod describe;
mod tally;
mod toolkit;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use oxacc_gpu::{Gpu, Rewrites};
use oxacc_runtime::cuda;
use oxacc_runtime::settings::DeviceChoice;

use self::code::Code;
use self::tally::Tally;
use self::toolkit::Toolkit;
use crate::environment::DeviceOption;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    device: DeviceOption,
    /// The GPU to compile for, in place of the one in this machine [without one: sm_75]
    #[arg(long, value_name = "sm_NN", value_parser = parse_architecture)]
    arch: Option<u32>,
    /// A program or library built by GCC, a PTX file or a fatbin
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

#[derive(clap::Args)]
#[group(multiple = false)]
struct View {
    /// Print the PTX as the compiler wrote it
    #[arg(long)]
    ptx: bool,
    /// Print the PTX that oxacc gives the GPU's driver
    #[arg(long)]
    optimized: bool,
    /// Print machine code with source lines: the GPU's if NVIDIA's ptxas and nvdisasm are installed, or else the CPU's
    #[arg(long)]
    asm: bool,
    /// Count how often each rewrite applies over many programs, and why it does not
    #[arg(long)]
    tally: bool,
}

const EXAMPLES: &str = "\
Examples:
  oxacc inspect ./jacobi
  oxacc inspect --optimized --arch sm_90 ./jacobi > jacobi.ptx
  oxacc inspect --asm --device cpu ./jacobi
  oxacc inspect --tally build/*";

fn parse_architecture(text: &str) -> Result<u32, &'static str> {
    text.strip_prefix("sm_").and_then(|number| number.parse().ok()).ok_or("expected an architecture such as sm_90")
}

/// What to compile for.
#[derive(Clone, Copy)]
struct Target {
    gpu: Gpu,
    rewrites: Rewrites,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let settings = options.device.settings()?;
    let gpu = match (options.arch, settings.device) {
        (Some(sm), _) => Gpu { sm, ..Gpu::default() },
        (None, DeviceChoice::Cpu) => Gpu::default(),
        (None, _) => cuda::first_gpu(&settings)
            .context("cannot ask the GPU what it is; name one with --arch")?
            .unwrap_or_default(),
    };
    let target = Target { gpu, rewrites: settings.cuda.rewrites() };
    let out = &mut io::BufWriter::new(io::stdout().lock());
    let mut tally = Tally::default();
    for path in &options.files {
        let result = fs::read(path).map_err(Into::into).and_then(|bytes| {
            let images = Code::read(path, &bytes)?;
            if options.view.tally {
                return images.iter().try_for_each(|code| Ok(tally.add(&code.compile(target)?)));
            }
            ensure!(!images.is_empty(), "it has no device code; build it with `gcc -fopenacc -foffload=nvptx-none`");
            images.iter().try_for_each(|code| show(out, path, code, &options.view, target))
        });
        result.with_context(|| path.display().to_string())?;
    }
    if options.view.tally {
        write!(out, "{tally}")?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn show(out: &mut impl Write, path: &Path, code: &Code, view: &View, target: Target) -> Result<()> {
    if view.ptx {
        return Ok(code.sources.iter().try_for_each(|source| writeln!(out, "{}", source.text.trim_end()))?);
    }
    let (compiled, toolkit) = (code.compile(target)?, Toolkit::find());
    if view.optimized {
        out.write_all(compiled.ptx.as_bytes())?;
    } else if view.asm {
        let Some(toolkit) = toolkit.filter(Toolkit::can_disassemble) else {
            bail!("NVIDIA's ptxas and nvdisasm are not on PATH or under CUDA_HOME")
        };
        out.write_all(toolkit.disassemble(&compiled.ptx, target.gpu.sm)?.as_bytes())?;
    } else {
        describe::write(out, path, code, &compiled, target, toolkit.as_ref())?;
    }
    Ok(())
}
