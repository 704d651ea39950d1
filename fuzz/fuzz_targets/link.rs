//! Modules that link and lower pass the verifier, and so does what the GPU rewrites make of them.
//!
//! A form feed separates the modules.

#![no_main]

use oxacc_gpu::{Gpu, OpenAccKernel, Options, Rewrites};
use oxacc_ptx::{Keep, Source};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let sources: Vec<_> = bytes.split(|&byte| byte == b'\x0c').map(|text| Source::from_bytes("input", text)).collect();
    let Ok(module) = oxacc_lower::lower(&sources, Keep::AllVariables) else { return };
    oxacc_ir::verify(&module).unwrap();

    let kernels = module.functions.values().filter(|function| function.kernel.is_some());
    let openacc: Vec<_> =
        kernels.map(|kernel| OpenAccKernel { name: &kernel.name, workers: Some(1), vector: Some(32) }).collect();
    let options = Options { gpu: Gpu::default(), rewrites: Rewrites::all(), openacc: &openacc };
    let compiled = oxacc_gpu::compile(&sources, Keep::AllVariables, &options).unwrap();
    let modules: Vec<_> = compiled.modules().map(|text| Source::new("rewritten", text)).collect();
    let relinked = oxacc_lower::lower(&modules, Keep::AllVariables);
    // A symbol that is named like one of the emitter's registers spoils its text, and the driver then gets the original.
    relinked.iter().for_each(|module| oxacc_ir::verify(module).unwrap());
});
