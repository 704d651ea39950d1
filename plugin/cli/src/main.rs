//! The `oxacc` command. Each subcommand is a module with its `Options` and a `run`.

mod environment;
mod info;
mod inspect;
mod install;
mod launch;
mod libraries;
mod merge;
mod run;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Runs programs built with GCC's OpenACC or OpenMP offloading: faster on a GPU, and on all CPU cores without one.
#[derive(Parser)]
#[command(name = "oxacc", version, after_help = EXAMPLES)]
enum Command {
    /// Run a program on oxacc
    Run(run::Options),
    /// Print the environment that `run` sets, as shell exports
    Env(environment::Options),
    /// Show the devices and settings, and whether a program would offload
    Info(info::Options),
    /// Join the timelines of several processes into one
    Merge(merge::Options),
    /// Show the kernels in a program or PTX file, or their code
    Inspect(inspect::Options),
    /// Run a hand-written kernel
    Launch(launch::Options),
    /// Install a relocatable copy, with its libraries, manual pages, completions and module file
    Install(install::Options),
}

const EXAMPLES: &str = "\
Examples:
  gcc -O2 -fopenacc -foffload=nvptx-none jacobi.c -o jacobi
  oxacc run ./jacobi 2048
  oxacc run --device cpu --summary --trace run.html -- ./jacobi 2048
  eval \"$(oxacc env)\" && mpirun -n 4 ./jacobi";

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(options) => run::run(options),
        Command::Env(options) => environment::run(&options),
        Command::Info(options) => info::run(&options),
        Command::Merge(options) => merge::run(&options),
        Command::Inspect(options) => inspect::run(&options),
        Command::Launch(options) => launch::run(&options),
        Command::Install(options) => install::run(&options),
    };
    result.unwrap_or_else(|error| {
        // A reader such as `head` has merely seen enough.
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            writeln!(io::stderr(), "oxacc: {error:#}").ok();
        }
        ExitCode::FAILURE
    })
}
