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
use oxacc_ir::WARP_SIZE;
use oxacc_runtime::observe::source_name;
use oxacc_runtime::settings::{DeviceChoice, Settings};
use oxacc_runtime::{Dim3, cpu, cuda};
use oxacc_simd::Stage;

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
    /// Count how often each rewrite applies over many programs, and why it does not; check them with ptxas if it is installed
    #[arg(long)]
    tally: bool,
}

const EXAMPLES: &str = "\
Examples:
  oxacc inspect ./jacobi
  oxacc inspect --optimized --arch sm_90 ./jacobi > jacobi.ptx
  oxacc inspect --asm --device cpu ./jacobi
  oxacc inspect --tally build/*";

/// The threads of an OpenMP team, unless the program asks for others. Each is a warp.
const OPENMP_THREADS: u32 = 8;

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
    let (mut tally, toolkit) = (Tally::default(), Toolkit::find());
    for path in &options.files {
        let result = fs::read(path).map_err(Into::into).and_then(|bytes| {
            let images = Code::read(path, &bytes)?;
            if options.view.tally {
                return images.iter().try_for_each(|code| tally.add(code, target, toolkit.as_ref()));
            }
            ensure!(!images.is_empty(), "it has no device code; build it with `gcc -fopenacc -foffload=nvptx-none`");
            images.iter().try_for_each(|code| show(out, path, code, &options.view, target, &settings, toolkit.as_ref()))
        });
        result.with_context(|| path.display().to_string())?;
    }
    if options.view.tally {
        write!(out, "{tally}")?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn show(
    out: &mut impl Write,
    path: &Path,
    code: &Code,
    view: &View,
    target: Target,
    settings: &Settings,
    toolkit: Option<&Toolkit>,
) -> Result<()> {
    let disassembler = toolkit.filter(|toolkit| toolkit.can_disassemble() && settings.device != DeviceChoice::Cpu);
    match disassembler {
        _ if view.ptx => code.write(out)?,
        _ if view.optimized => out.write_all(code.compile(target)?.ptx.as_bytes())?,
        _ if !view.asm => describe::write(out, path, code, &code.compile(target)?, target, toolkit)?,
        Some(toolkit) => out.write_all(toolkit.disassemble(&code.compile(target)?, target.gpu.sm)?.as_bytes())?,
        None if settings.device == DeviceChoice::Auto || settings.device == DeviceChoice::Cpu => {
            cpu_assembly(out, code, settings)?
        }
        None => bail!("a GPU's machine code needs NVIDIA's ptxas and nvdisasm, on PATH or under CUDA_HOME"),
    }
    Ok(())
}

/// Each kernel as the CPU device compiles it for its default block.
fn cpu_assembly(out: &mut impl Write, code: &Code, settings: &Settings) -> Result<()> {
    let (module, compiler) = (oxacc_lower::lower(&code.sources, code.keep())?, cpu::compiler(settings)?);
    for (id, function) in module.functions.iter().filter(|(_, function)| function.kernel.is_some()) {
        let listed = code.kernels().iter().find(|kernel| kernel.name == function.name);
        let (vector, workers) = match listed {
            Some(kernel) if kernel.vector.is_none() => (None, Some(OPENMP_THREADS)),
            _ => listed.map_or((None, None), |kernel| (kernel.vector, kernel.workers)),
        };
        let block = Dim3::new(vector.unwrap_or(WARP_SIZE), workers.unwrap_or(1), 1);
        writeln!(out, "# {}, for blocks of {block}", source_name(&function.name))?;
        writeln!(out, "{}", compiler.show(&module, id, block, Stage::Assembly)?)?;
    }
    Ok(())
}
