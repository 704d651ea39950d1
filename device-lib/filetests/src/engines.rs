//! The engines under test.

use std::sync::Arc;

use oxacc_interp::Interpreter;
use oxacc_ir::FunctionId;
use oxacc_machine::{Dim3, Engine, Kernel, LoadedModule, PrepareError};
use oxacc_simd::{Compiler, Level, Library, Optimizations, Target};

/// An engine, and what tests call it.
pub type NamedEngine = (&'static str, Arc<dyn Engine>);

/// Every engine that can run on this machine, the interpreter first.
pub fn engines() -> Vec<NamedEngine> {
    let library = Library::find(None).expect("the toolchain has libLLVM");
    let host = Target::new(None);
    let levels = [("sse2", Level::Sse2), ("avx2", Level::Avx2), ("avx512", Level::Avx512)];
    let levels = levels.into_iter().filter(|&(_, level)| level <= Level::of_host());
    // These take the compiler's other ways on whatever processor is here.
    let forms = [
        ("masks", Target { has_mask_registers: true, vector_bytes: 64, ..host }),
        ("plain", Target { disabled: Optimizations::ALL, ..host }),
        ("narrow", Target { region_width: Some(1), ..host }),
    ];
    let targets = levels.map(|(name, level)| (name, Target::new(Some(level)))).chain(forms);
    let mut engines: Vec<NamedEngine> =
        vec![("interpreter", Arc::new(Interpreter)), ("optimized", Arc::new(Optimized))];
    for (name, target) in targets {
        engines.push((name, Arc::new(Compiler::new(library.clone(), target, None))));
    }
    engines
}

/// The interpreter after the shared passes, which tells their faults from the compiler's.
struct Optimized;

impl Engine for Optimized {
    fn prepare(
        &self,
        loaded: &Arc<LoadedModule>,
        kernel: FunctionId,
        block: Dim3,
    ) -> Result<Arc<dyn Kernel>, PrepareError> {
        let mut module = loaded.module.clone();
        module.functions.values_mut().for_each(oxacc_passes::optimize);
        oxacc_ir::verify(&module).map_err(|error| PrepareError { kernel: error.symbol, reason: error.message })?;
        let optimized = LoadedModule { module, layout: loaded.layout.clone(), memory: loaded.memory };
        Interpreter.prepare(&Arc::new(optimized), kernel, block)
    }
}
