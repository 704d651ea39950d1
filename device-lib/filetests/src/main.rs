//! Runs generated kernels on the engines, and shrinks those on which one disagrees with the interpreter.

use std::process::ExitCode;

use clap::Parser;
use oxacc_filetests::engines;
use oxacc_filetests::generate::Generated;

#[derive(Parser)]
#[command(
    about = "Runs generated kernels on the engines, and shrinks those on which one disagrees with the interpreter"
)]
struct Options {
    /// The first seed.
    seed: u64,
    /// How many seeds to try.
    #[arg(default_value_t = 1)]
    count: u64,
    /// Test only the engines whose names contain this.
    #[arg(long, default_value = "")]
    engine: String,
    /// Print each kernel's PTX instead of running it.
    #[arg(long)]
    print: bool,
    /// Only list the failures.
    #[arg(long)]
    no_shrink: bool,
    /// Name each seed before it runs, to find one that hangs or crashes.
    #[arg(long)]
    verbose: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let engines: Vec<_> = engines().into_iter().skip(1).filter(|(name, _)| name.contains(&options.engine)).collect();
    let mut status = ExitCode::SUCCESS;
    for seed in (options.seed..).take(options.count as usize) {
        let kernel = Generated::new(seed);
        if options.verbose {
            eprintln!("seed {seed}");
        }
        if options.print {
            println!("{}", kernel.case().ptx);
            continue;
        }
        let mut failures =
            engines.iter().filter_map(|(name, engine)| Some((name, engine, kernel.compare(&**engine).err()?)));
        let Some((name, engine, error)) = failures.next() else { continue };
        status = ExitCode::FAILURE;
        println!("// seed {seed} fails on {name}: {error:#}");
        if !options.no_shrink {
            std::panic::set_hook(Box::new(|_| {}));
            let (small, error) = kernel.clone().shrink(error, |kernel| kernel.compare(&**engine));
            println!("// shrunk: {error:#}\n{}", small.case().ptx);
        }
    }
    status
}
