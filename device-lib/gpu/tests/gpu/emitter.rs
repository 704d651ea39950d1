//! The written cases and the tables of instructions still hold once their IR is written as PTX and read again.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use oxacc_filetests::{Case, table, written};
use oxacc_gpu::{Gpu, Keep, Source};
use oxacc_interp::Interpreter;
use oxacc_ir::FunctionId;
use oxacc_machine::{DeviceAddress, Dim3, Engine, Kernel, Layout, LoadedModule, Pages, PrepareError};

use crate::harness::assemble;

/// The interpreter, on what the emitter makes of a module.
#[derive(Default)]
struct Emitted {
    /// Each module's text, and the memory of its variables.
    modules: Mutex<Vec<(String, Pages)>>,
}

impl Engine for Emitted {
    fn prepare(&self, loaded: &Arc<LoadedModule>, _: FunctionId, block: Dim3) -> Result<Arc<dyn Kernel>, PrepareError> {
        let ptx = oxacc_gpu::to_ptx(loaded.module.clone(), Gpu::default()).unwrap();
        let module = oxacc_lower::lower(&[Source::new("emitted.ptx", &ptx)], Keep::AllVariables).unwrap();
        let (kernel, layout) = (module.function_named(Case::KERNEL).unwrap(), Layout::new(&module));
        let pages = Pages::new(layout.memory_size as usize + 1).unwrap();
        // SAFETY: the pages are zeroed, large enough, and kept for as long as the engine.
        let loaded = unsafe { LoadedModule::new(module, layout, DeviceAddress::from_real(pages.start())) };
        self.modules.lock().unwrap().push((ptx, pages));
        Interpreter.prepare(&Arc::new(loaded), kernel, block)
    }
}

#[test]
fn emitted_code_does_the_same_and_assembles() -> Result<()> {
    type Check = fn(&str, &dyn Engine) -> Result<()>;
    for (folder, check) in [("cases", written::check as Check), ("instructions", table::check)] {
        for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../filetests").join(folder))? {
            let (path, engine) = (entry?.path(), Emitted::default());
            let text = fs::read_to_string(&path)?;
            // A fault's message has the line, which moves.
            if !text.contains("// fault:") {
                let assembles = |()| engine.modules.lock().unwrap().iter().try_for_each(|(ptx, _)| assemble(ptx, 75));
                check(&text, &engine).and_then(assembles).with_context(|| path.display().to_string())?;
            }
        }
    }
    Ok(())
}
