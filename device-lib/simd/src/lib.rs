//! The SIMD compiler: the engine that turns kernels into vector code for the CPU.
//!
//! A kernel is compiled for one size of block, when it is first launched with that size:
//!
//! 1. `lower` inlines, turns what GCC runs in lane 0 into scalar code, and turns the loops that lanes share into
//!    ordinary vector loops. It leaves alone what it does not recognise.
//! 2. `emit` writes LLVM IR in which a warp is a vector with a mask for each block, which is right for any control
//!    flow. A kernel whose lanes wait for each other is written for one thread instead.
//! 3. `native` has LLVM make an object file, and loads that.
//! 4. `run` calls it for each block, with a coroutine for each warp or thread if they wait for each other.

mod batches;
mod emit;
mod listing;
mod lower;
mod native;
mod optimization;
mod replay;
mod run;
mod target;

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use lower::{Lanes, LastWords, openmp};
pub use native::{Library, MissingLlvm};
use native::{Llvm, Output};
pub use optimization::{Optimization, Optimizations};
use oxacc_cache::{Cache, Key};
use oxacc_ir::{FunctionId, Module};
use oxacc_machine::{Dim3, Engine, Kernel, Layout, LoadedModule, PrepareError};
use oxacc_passes::Program;
use run::CompiledKernel;
pub use target::{Level, Target};

/// The passes and LLVM both recurse, and the caller's stack may be small.
const COMPILER_STACK: usize = 256 << 20;

const UNCOMPILED_LOOP: &str = "it has a `simd` loop that waits for a lock or calls another";

/// The engine.
pub struct Compiler {
    library: Library,
    /// Opened for the first kernel that is not in the cache.
    llvm: OnceLock<Result<Llvm, String>>,
    target: Target,
    cache: Option<Cache>,
    fallback: Option<Arc<dyn Engine>>,
    batches: batches::Batches,
}

/// A stage of compilation that can be shown as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Our own IR, after all passes.
    Lowered,
    /// LLVM's IR, before its passes.
    Llvm,
    /// x86-64 assembly.
    Assembly,
}

impl Compiler {
    /// A compiler for a target that this processor can run, unless it is only to [`Self::show`] code.
    pub fn new(library: Library, target: Target, cache: Option<Cache>) -> Self {
        Self { library, llvm: OnceLock::new(), target, cache, fallback: None, batches: Default::default() }
    }

    /// Leaves to another engine the OpenMP regions whose `simd` loops wait for locks or call other such loops,
    /// and what a kernel prints on its way to a trap.
    #[must_use]
    pub fn with_fallback(self, engine: Arc<dyn Engine>) -> Self {
        Self { fallback: Some(engine), ..self }
    }

    /// The text of a kernel at one stage.
    pub fn show(&self, module: &Module, kernel: FunctionId, block: Dim3, stage: Stage) -> Result<String, PrepareError> {
        let mut last_words = LastWords::default();
        let cut = |function: &mut _| last_words.take_from(function, module);
        let program = lower::specialize(module, &Layout::new(module), kernel, block, cut);
        let mut programs = vec![(program.clone(), Lanes::All)];
        if let Some(parts) = openmp::applies(module, kernel, block).then(|| openmp::split(program)).flatten() {
            programs = parts.loops.into_iter().map(|program| (program, Lanes::All)).collect();
            programs.push((parts.threads, Lanes::First));
        }
        let show = |(program, lanes)| {
            let lowered = lower::lower(program, block, lanes, &self.target);
            match stage {
                Stage::Lowered => {
                    Ok(lowered.program.functions.values().map(|function| format!("{function}\n")).collect())
                }
                Stage::Llvm => Ok(emit::emit(lowered, &self.target)),
                Stage::Assembly => {
                    Ok(listing::with_lines(&String::from_utf8_lossy(&self.finish(lowered, Output::Assembly)?), module))
                }
            }
        };
        isolated(|| programs.into_iter().map(show).collect()).map_err(|reason| failure(module, kernel, reason))
    }

    fn finish(&self, lowered: lower::Lowered, output: Output) -> Result<Vec<u8>, String> {
        let text = emit::emit(lowered, &self.target);
        self.llvm.get_or_init(|| Llvm::open(&self.library)).as_ref()?.compile(&text, &self.target, output)
    }

    fn object(&self, program: Program, block: Dim3, lanes: Lanes) -> Result<Vec<u8>, String> {
        let entry = self.cache.as_ref().map(|cache| (cache, self.key(&program, block, lanes)));
        if let Some(object) = entry.and_then(|(cache, key)| cache.get(&key)) {
            return Ok(object);
        }
        let object = isolated(|| self.finish(lower::lower(program, block, lanes, &self.target), Output::Object))?;
        if let Some(Err(error)) = entry.map(|(cache, key)| cache.put(&key, &object)) {
            tracing::debug!(%error, "compiled code was not cached");
        }
        Ok(object)
    }

    /// Covers all that the machine code depends on.
    fn key(&self, program: &Program, block: Dim3, lanes: Lanes) -> Key {
        let mut bytes = Bytes::default();
        (env!("OXACC_COMPILER_STAMP"), &self.library.stamp, &self.target, Target::host_identity(), block, lanes)
            .hash(&mut bytes);
        for (id, function) in &program.functions {
            (id, function.returns, &function.blocks, &function.values, &function.slots).hash(&mut bytes);
        }
        Key::builder("cpu").with(bytes.0).finish()
    }
}

impl Compiler {
    /// `None` leaves the kernel to the fallback.
    fn compile(
        &self,
        module: &Arc<LoadedModule>,
        kernel: FunctionId,
        block: Dim3,
    ) -> Result<Option<Arc<dyn Kernel>>, PrepareError> {
        let refuse = |reason| failure(&module.module, kernel, reason);
        let compile = |program, lanes| {
            let object = self.object(program, block, lanes);
            object.and_then(|object| CompiledKernel::load(Arc::clone(module), object)).map_err(refuse)
        };
        let name = &module.module.functions[kernel].name;
        // A module's constructors run once, in one thread. And at exit LLVM may be gone.
        if self.fallback.is_some() && (name.starts_with("__do_global_") || native::is_exiting()) {
            return Ok(None);
        }
        let mut last_words = LastWords::default();
        let program = lower::specialize(&module.module, &module.layout, kernel, block, |function| {
            if self.fallback.is_some() {
                last_words.take_from(function, &module.module);
            }
        });
        if self.fallback.is_some() && lower::is_mostly_printing(&program) {
            tracing::warn!(
                "{name} is interpreted, and so slow: the library that it prints with takes minutes to compile"
            );
            return Ok(None);
        }
        let finish = |compiled| match &self.fallback {
            Some(engine) => last_words.attach(Arc::new(compiled), module, engine),
            None => Arc::new(compiled),
        };
        if !openmp::applies(&module.module, kernel, block) {
            return Ok(Some(finish(compile(program, Lanes::All)?)));
        }
        if let Some(openmp::Parts { threads, loops }) = openmp::split(program) {
            let loops = loops.into_iter().map(|program| compile(program, Lanes::All)).collect::<Result<_, _>>()?;
            if let Some(compiled) = compile(threads, Lanes::First)?.with_loops(loops) {
                return Ok(Some(finish(compiled)));
            }
        }
        tracing::debug!("{name} is interpreted: {UNCOMPILED_LOOP}");
        Ok(None)
    }
}

impl Engine for Compiler {
    fn prepare(
        &self,
        module: &Arc<LoadedModule>,
        kernel: FunctionId,
        block: Dim3,
    ) -> Result<Arc<dyn Kernel>, PrepareError> {
        let together = |batch: &_| self.compile(batch, kernel, block).ok().flatten();
        let is_region = openmp::applies(&module.module, kernel, block);
        let compiled = match is_region.then(|| self.batches.member(module, kernel, block, together)).flatten() {
            None => self.compile(module, kernel, block)?,
            member => member,
        };
        match (compiled, self.fallback.clone()) {
            (Some(compiled), Some(engine)) => {
                Ok(Arc::new(replay::Replaying { compiled, engine, module: Arc::clone(module), kernel }))
            }
            (Some(compiled), None) => Ok(compiled),
            (None, Some(engine)) => engine.prepare(module, kernel, block),
            (None, None) => Err(failure(&module.module, kernel, UNCOMPILED_LOOP.to_owned())),
        }
    }
}

fn failure(module: &Module, kernel: FunctionId, reason: String) -> PrepareError {
    PrepareError { kernel: module.functions[kernel].name.clone(), reason }
}

/// Does the work on a thread of its own, where a panic becomes an error.
fn isolated<R: Send>(work: impl FnOnce() -> Result<R, String> + Send) -> Result<R, String> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("oxacc-compiler".into()).stack_size(COMPILER_STACK);
        let running = oxacc_machine::without_signals(|| thread.spawn_scoped(scope, work));
        let running = running.map_err(|error| format!("cannot start a thread: {error}"))?;
        running.join().map_err(|_| "the compiler has a bug; OXACC_CPU_ENGINE=interpreter does without it".to_owned())?
    })
}

/// Collects what a value would hash.
#[derive(Default)]
struct Bytes(Vec<u8>);

impl Hasher for Bytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("only the bytes are wanted")
    }
}
