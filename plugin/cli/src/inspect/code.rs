//! The device code in a file of any kind.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use oxacc_gpu::{Compiled, OpenAccKernel};
use oxacc_ptx::embedded::{self, Image, Kernel, PREAMBLE};
use oxacc_ptx::{Keep, Source, fatbin};

use super::Target;

/// An ELF file's `e_machine`, if it is a cubin.
const CUDA_MACHINE: [u8; 2] = 190u16.to_le_bytes();

/// Modules that are linked together.
pub struct Code<'a> {
    pub sources: Vec<Source<'a>>,
    /// The kernels and variables that a program names. Bare PTX has no such list, and keeps everything.
    tables: Option<(Vec<Kernel<'a>>, Vec<&'a str>)>,
}

impl<'a> Code<'a> {
    pub fn read(path: &Path, bytes: &'a [u8]) -> Result<Vec<Self>> {
        let name = path.display();
        if fatbin::Format::of(bytes) == fatbin::Format::Cubin && bytes.get(18..20) != Some(&CUDA_MACHINE) {
            let of_image = |Image { mut sources, variables, kernels }| {
                sources.iter_mut().for_each(|source: &mut Source| source.name = format!("{name}, {}", source.name));
                Self { sources, tables: Some((kernels, variables)) }
            };
            return Ok(embedded::images(bytes)?.into_iter().map(of_image).collect());
        }
        let text = String::from_utf8_lossy(&fatbin::ptx(bytes)?).into_owned();
        // What `--ptx` prints is several modules, one after the other.
        let modules: Vec<_> = embedded::concatenated(&text).collect();
        let source = |(&module, number): (&&str, u32)| {
            let name = if modules.len() == 1 { name.to_string() } else { format!("{name}, module {number}") };
            Source::new(name, module.to_owned())
        };
        Ok(vec![Self { sources: modules.iter().zip(1..).map(source).collect(), tables: None }])
    }

    /// Writes the modules so that [`Self::read`] can part them again. GCC leaves the preamble out of a few.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        for source in &self.sources {
            if self.sources.len() > 1 && !source.text.contains(PREAMBLE) {
                writeln!(out, "{PREAMBLE}")?;
            }
            writeln!(out, "{}", source.text.trim_end())?;
        }
        Ok(())
    }

    pub fn keep(&self) -> Keep<'_> {
        self.tables.as_ref().map_or(Keep::AllVariables, |(_, variables)| Keep::Variables(variables))
    }

    /// The kernels that the program launches.
    pub fn kernels(&self) -> &[Kernel<'a>] {
        self.tables.as_ref().map_or(&[], |(kernels, _)| kernels)
    }

    pub fn compile(&self, Target { gpu, rewrites }: Target) -> Result<Compiled> {
        let openacc = self.kernels().iter().filter(|kernel| kernel.vector.is_some());
        let openacc: Vec<_> =
            openacc.map(|&Kernel { name, workers, vector, .. }| OpenAccKernel { name, workers, vector }).collect();
        Ok(oxacc_gpu::compile(&self.sources, self.keep(), &oxacc_gpu::Options { gpu, rewrites, openacc: &openacc })?)
    }
}
