//! The engines under test.

use std::sync::Arc;

use oxacc_interp::Interpreter;
use oxacc_ir::FunctionId;
use oxacc_machine::{Dim3, Engine, Kernel, LoadedModule, PrepareError};

/// An engine, and what tests call it.
pub type NamedEngine = (&'static str, Arc<dyn Engine>);

/// Every engine that can run on this machine, the interpreter first.
pub fn engines() -> Vec<NamedEngine> {
    vec![("interpreter", Arc::new(Interpreter)), ("optimized", Arc::new(Optimized))]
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
