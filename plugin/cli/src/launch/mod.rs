//! `oxacc launch`, which runs one kernel of a PTX file on arguments from the command line.

mod argument;

use std::io::{self, BufWriter, Write};
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use oxacc_runtime::{Accelerator, Buffer, Dim3, LaunchShape, Platform};

use self::argument::{Argument, Passing};
use crate::environment::DeviceOption;

const HELP: &str = "\
Forms of argument:
  i32=5             a value; the types are i8 to i64, u8 to u64, f32 and f64
  f32=1,2           several values in one parameter, such as a struct
  in:f32=1,2,3      a buffer with these elements
  in:f32=@x.bin     a buffer with the bytes of a file
  in:f32:100=0.5    a buffer of 100 equal elements
  in:i32:100=index  a buffer that holds 0 to 99
  out:f32:100       a buffer of zeros that is printed afterwards; `out:` takes every form that `in:` does

Example:
  oxacc launch --grid 4 --block 256 saxpy.ptx saxpy i32=1000 f32=2 in:f32:1000=index out:f32:1000=1";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Options {
    #[command(flatten)]
    device: DeviceOption,
    /// The number of blocks
    #[arg(long, value_name = "X[,Y[,Z]]", default_value = "1", value_parser = parse_size)]
    grid: Dim3,
    /// The number of threads in a block
    #[arg(long, value_name = "X[,Y[,Z]]", default_value = "1", value_parser = parse_size)]
    block: Dim3,
    /// Dynamic shared memory for each block
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    shared: u32,
    /// Launch this often, each time on fresh buffers, and report the fastest too
    #[arg(long, value_name = "COUNT", default_value = "1")]
    repeat: NonZero<u32>,
    /// Write the bytes of the Nth argument's buffer to a file instead of printing it
    #[arg(long, value_name = "N=FILE", value_parser = parse_save)]
    save: Vec<(usize, PathBuf)>,
    /// PTX, a fatbin or, on a GPU, a cubin
    file: PathBuf,
    /// The name of an `.entry`
    kernel: String,
    /// One for each of the kernel's parameters
    #[arg(value_name = "ARGUMENT")]
    arguments: Vec<Argument>,
}

fn parse_size(text: &str) -> Result<Dim3> {
    Ok(match text.split(',').map(|part| part.trim().parse()).collect::<Result<Vec<_>, _>>()?[..] {
        [x] => Dim3::new(x, 1, 1),
        [x, y] => Dim3::new(x, y, 1),
        [x, y, z] => Dim3::new(x, y, z),
        _ => bail!("there are at most three dimensions"),
    })
}

fn parse_save(text: &str) -> Result<(usize, PathBuf)> {
    let (number, path) = text.split_once('=').context("write it as `--save 3=result.bin`")?;
    Ok((number.parse::<NonZero<usize>>()?.get(), path.into()))
}

impl oxacc_runtime::Argument for Argument {
    fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

pub fn run(options: &Options) -> Result<ExitCode> {
    for (number, _) in &options.save {
        let is_buffer = options.arguments.get(number - 1).is_some_and(|argument| argument.passing != Passing::Value);
        ensure!(is_buffer, "cannot save argument {number}, which is not a buffer");
    }
    let name = options.file.display().to_string();
    let code = std::fs::read(&options.file).with_context(|| format!("cannot read {name}"))?;
    let platform = Platform::select(options.device.settings()?)?;
    if let Some(failure) = platform.driver_failure() {
        writeln!(io::stderr(), "oxacc: using the CPU, as the CUDA driver failed: {failure}")?;
    }
    let device = Accelerator::from(platform.open(0)?);
    let kernel = device.load(&name, code)?.kernel(&options.kernel)?;
    let shape = LaunchShape { grid: options.grid, block: options.block, dynamic_shared: options.shared };

    let mut buffers = Vec::new();
    let mut times = Vec::new();
    for _ in 0..options.repeat.get() {
        buffers.clear();
        for argument in &options.arguments {
            buffers.push((argument.passing != Passing::Value).then(|| device.buffer(&argument.bytes)).transpose()?);
        }
        let arguments = buffers.iter().zip(&options.arguments);
        let arguments: Vec<_> = arguments
            .map(|(buffer, value)| -> &dyn oxacc_runtime::Argument { buffer.as_ref().map_or(value, |buffer| buffer) })
            .collect();
        let start = Instant::now();
        // SAFETY: the user vouches for the kernel, and this process holds nothing but its arguments.
        unsafe { device.launch(&kernel, shape, &arguments) }?;
        times.push(start.elapsed());
    }
    writeln!(io::stderr(), "{} on {}: {}", options.kernel, device.info().name, describe(&times))?;
    write_results(options, &buffers)?;
    Ok(ExitCode::SUCCESS)
}

fn describe(times: &[Duration]) -> String {
    // The CPU device compiles a kernel at its first launch.
    let first = format!("{:.1?} for the first launch, with any compiling", times[0]);
    match times[1..].iter().min() {
        Some(fastest) => format!("{first}; {fastest:.1?} for the fastest of {} more", times.len() - 1),
        None => first,
    }
}

/// Saves the buffers that were asked for, then prints the other results, a line for each.
fn write_results(options: &Options, buffers: &[Option<Buffer<u8>>]) -> Result<()> {
    for (number, path) in &options.save {
        if let Some(buffer) = &buffers[number - 1] {
            std::fs::write(path, buffer.read()?).with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    let mut out = BufWriter::new(io::stdout().lock());
    for ((argument, buffer), number) in options.arguments.iter().zip(buffers).zip(1..) {
        let is_printed = argument.passing == Passing::Output && options.save.iter().all(|(saved, _)| *saved != number);
        if let Some(buffer) = buffer.as_ref().filter(|_| is_printed) {
            for (index, element) in argument.element.decode(&buffer.read()?).enumerate() {
                write!(out, "{}{element}", if index == 0 { "" } else { " " })?;
            }
            writeln!(out)?;
        }
    }
    Ok(out.flush()?)
}
