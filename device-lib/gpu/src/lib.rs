//! Turns a program's PTX into PTX that runs faster on a GPU, and a [`Plan`] for launching each kernel.
//!
//! An OpenACC program is linked into one module, lowered to the IR, passed through the list in the `rewrites` module,
//! and emitted again. Any other program, or one that cannot be lowered or emitted, is only linked: it loses what no
//! kernel reaches, but stays in its modules. Given OpenMP's run-time library as one module, `ptxas` nearly doubles the
//! registers of every kernel.
//!
//! A rewritten kernel computes what the original does, except for the order of a reduction. Beyond what the PTX manual
//! promises, the rewrites rely on three of GCC's conventions and no others:
//!
//! - A kernel's one parameter points to a table of words that nothing writes while it runs.
//! - It is launched on `(gangs, 1, 1)` blocks of `(vector, workers, 1)` threads, where `vector` is a multiple of 32,
//!   and all lanes of a warp reach each of its warp-wide instructions.
//! - `__oacc_bcast` carries values from one thread to others, with barriers between the stores and the loads.

#![forbid(unsafe_code)]

mod analysis;
mod edit;
mod emit;
mod options;
mod plan;
mod report;
mod rewrites;
mod stack;
mod target;

use oxacc_ptx::ast;
use oxacc_ptx::embedded::{self, PREAMBLE};
pub use oxacc_ptx::{Error, Keep, Source};

pub use self::emit::Unsupported;
pub use self::options::{Gpu, OpenAccKernel, Options, Rewrite, Rewrites, UnknownRewrite};
pub use self::plan::{Launch, Plan, ValueSlot};
pub use self::report::{Outcome, Report};
pub use self::stack::Stack;
use self::target::Target;

/// A program that is ready for the driver.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// Its [`Self::modules`], one after the other.
    pub ptx: String,
    /// The stack that its kernels need.
    pub stack: Stack,
    /// Its kernels.
    pub kernels: Vec<Kernel>,
    /// Why an OpenACC program was only linked.
    pub not_rewritten: Option<String>,
}

impl Compiled {
    /// What to give the driver: one module if the program was rewritten, and otherwise what is left of each source.
    pub fn modules(&self) -> impl Iterator<Item = &str> {
        embedded::concatenated(&self.ptx)
    }
}

/// A kernel of a [`Compiled`] program.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// Its symbol.
    pub name: String,
    /// Its source file and line, if it was built with `-g`.
    pub source: Option<(String, u32)>,
    /// How to launch it. Without a plan it takes the parameters and the shape that it always did.
    pub plan: Option<Plan>,
    /// The stack that each of its threads needs.
    pub stack: Stack,
    /// What each rewrite did to it.
    pub report: Report,
}

/// Links `sources`, and rewrites the kernels that `options` lists.
pub fn compile(sources: &[Source], keep: Keep, options: &Options) -> Result<Compiled, Error> {
    let linked = oxacc_ptx::link(sources, keep)?;
    let describe = |(kernel, stack): (&ast::Function, _)| Kernel {
        name: kernel.name.to_string(),
        source: linked.source_of(kernel).map(|(path, line)| (path.to_owned(), line)),
        plan: None,
        stack,
        report: Report::default(),
    };
    let mut kernels: Vec<_> = linked.kernels().zip(Stack::of_kernels(&linked)).map(describe).collect();
    let stack = Stack::covering(kernels.iter().map(|kernel| kernel.stack));
    let wanted = !options.openacc.is_empty() && options.rewrites.without(Rewrite::Link) != Rewrites::none();
    let not_rewritten = match wanted.then(|| rewrite(&linked, sources, options, &mut kernels)) {
        Some(Ok(ptx)) => return Ok(Compiled { ptx, stack, kernels, not_rewritten: None }),
        Some(Err(reason)) => Some(reason),
        None => None,
    };
    let parts = oxacc_ptx::split(linked).into_iter().map(|part| format!("{PREAMBLE}\n{part}\n"));
    Ok(Compiled { ptx: parts.collect(), stack, kernels, not_rewritten })
}

/// Writes a module as PTX for `gpu`, with no rewrites.
pub fn to_ptx(module: oxacc_ir::Module, gpu: Gpu) -> Result<String, Unsupported> {
    let target = Target::choose(gpu.sm, gpu.newest_ptx, &module, gpu);
    emit::emit(module, target)
}

/// Gives the rewritten PTX, and only then gives `kernels` their plans and reports.
fn rewrite(
    linked: &ast::Module,
    sources: &[Source],
    options: &Options,
    kernels: &mut [Kernel],
) -> Result<String, String> {
    let mut module = oxacc_lower::lower_linked(linked, sources).map_err(|error| error.to_string())?;
    // From GCC 14 on, `print` reaches more of libgfortran than this, and `stop` far less. As one module, that much
    // takes ptxas over a minute and then crashes it.
    const MOST_FORTRAN_FUNCTIONS: usize = 100;
    if module.functions.values().filter(|function| function.name.starts_with("_gfortran")).count()
        > MOST_FORTRAN_FUNCTIONS
    {
        return Err("its kernels reach Fortran's I/O library, which is too large for one module".to_owned());
    }
    let target = Target::choose(linked.target.sm, linked.version, &module, options.gpu);
    let results = rewrites::run(&mut module, options, target);
    debug_assert_eq!(oxacc_ir::verify(&module), Ok(()));
    let ptx = emit::emit(module, target).map_err(|error| error.to_string())?;
    kernels.iter_mut().zip(results).for_each(|(kernel, result)| (kernel.plan, kernel.report) = result);
    Ok(ptx)
}
