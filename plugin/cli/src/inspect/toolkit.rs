//! NVIDIA's assembler and disassembler, where they are installed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fmt, fs};

use anyhow::{Context, Result, ensure};
use oxacc_gpu::Compiled;
use tempfile::TempDir;

pub struct Toolkit {
    ptxas: PathBuf,
    nvdisasm: Option<PathBuf>,
}

/// What `ptxas` has given a kernel.
#[derive(Default)]
pub struct Usage {
    registers: u32,
    spilled_bytes: u32,
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} a thread, with {} bytes spilled", self.registers, self.spilled_bytes)
    }
}

impl Toolkit {
    /// Looks under `CUDA_HOME`, and then on `PATH`.
    pub fn find() -> Option<Self> {
        let home = env::var_os("CUDA_HOME").map(|home| Path::new(&home).join("bin"));
        let folders: Vec<_> =
            home.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())).collect();
        let tool = |name| {
            folders
                .iter()
                .filter(|folder| folder.is_absolute())
                .map(|folder| folder.join(name))
                .find(|path| path.is_file())
        };
        Some(Self { ptxas: tool("ptxas")?, nvdisasm: tool("nvdisasm") })
    }

    pub fn can_disassemble(&self) -> bool {
        self.nvdisasm.is_some()
    }

    /// Gives the path of each module's cubin, and the assembler's account of it.
    fn assemble(&self, folder: &TempDir, program: &Compiled, sm: u32) -> Result<Vec<(PathBuf, String)>> {
        let as_part = program.modules().nth(1).map(|_| "--compile-only");
        let assemble = |(ptx, number): (&str, u32)| {
            let [source, cubin] = ["ptx", "cubin"].map(|extension| folder.path().join(format!("{number}.{extension}")));
            fs::write(&source, ptx)?;
            let mut command = Command::new(&self.ptxas);
            command.args(["--verbose", "--generate-line-info", &format!("--gpu-name=sm_{sm}")]).args(as_part);
            let log = output(command.arg("-o").arg(&cubin).arg(source))?.stderr;
            Ok((cubin, String::from_utf8_lossy(&log).into_owned()))
        };
        program.modules().zip(1..).map(assemble).collect()
    }

    /// By kernel. It is empty for a program of several modules, whose registers the driver's linker decides.
    pub fn usage(&self, program: &Compiled, sm: u32) -> Result<HashMap<String, Usage>> {
        let [(_, log)] = &self.assemble(&TempDir::new()?, program, sm)?[..] else { return Ok(HashMap::new()) };
        let kernel = |section: &str| {
            let number_before = |words| section.split_once(words)?.0.rsplit(' ').next()?.parse().ok();
            let usage =
                Usage { registers: number_before(" registers")?, spilled_bytes: number_before(" bytes spill stores")? };
            Some((section.split_once('\'')?.0.to_owned(), usage))
        };
        Ok(log.split("Compiling entry function '").skip(1).filter_map(kernel).collect())
    }

    /// SASS, with the source line of each run of instructions.
    pub fn disassemble(&self, program: &Compiled, sm: u32) -> Result<String> {
        let nvdisasm = self.nvdisasm.as_ref().context("NVIDIA's nvdisasm is not on PATH or under CUDA_HOME")?;
        let folder = TempDir::new()?;
        let disassemble = |(cubin, _)| {
            let listing =
                output(Command::new(nvdisasm).args(["--print-code", "--print-line-info"]).arg::<PathBuf>(cubin))?;
            Ok(String::from_utf8_lossy(&listing.stdout).into_owned())
        };
        self.assemble(&folder, program, sm)?.into_iter().map(disassemble).collect()
    }
}

fn output(command: &mut Command) -> Result<Output> {
    let tool = Path::new(command.get_program()).display().to_string();
    let output = command.output().with_context(|| format!("cannot run {tool}"))?;
    ensure!(output.status.success(), "{tool} failed: {}", String::from_utf8_lossy(&output.stderr).trim_end());
    Ok(output)
}
