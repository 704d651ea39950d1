//! Prints one stage of the compilation of a program's kernels, and how long each took.
//!
//! `cargo run -p oxacc-simd --example stages -- PROGRAM lowered|llvm|assembly [KERNEL [WORKERS]]`

use std::error::Error;
use std::time::Instant;

use oxacc_machine::Dim3;
use oxacc_simd::{Compiler, Library, Stage, Target};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let program = std::fs::read(arguments.get(1).ok_or("name a program")?)?;
    let stage = match arguments.get(2).map(String::as_str) {
        Some("lowered") => Stage::Lowered,
        Some("llvm") => Stage::Llvm,
        Some("assembly") => Stage::Assembly,
        _ => return Err("name a stage: lowered, llvm or assembly".into()),
    };
    let wanted = arguments.get(3).map_or("", String::as_str);
    let block = Dim3::new(32, arguments.get(4).map_or(Ok(1), |workers| workers.parse())?, 1);

    let images = oxacc_ptx::embedded::images(&program)?;
    let module = oxacc_lower::lower(&images.first().ok_or("it has no PTX")?.sources, oxacc_ptx::Keep::AllVariables)?;
    let compiler = Compiler::new(Library::find(None)?, Target::new(None), None);
    for (id, function) in module.functions.iter().filter(|(_, it)| it.kernel.is_some() && it.name.contains(wanted)) {
        let start = Instant::now();
        let text = compiler.show(&module, id, block, stage)?;
        eprintln!("{}: {:.0?}", function.name, start.elapsed());
        println!("{text}");
    }
    Ok(())
}
