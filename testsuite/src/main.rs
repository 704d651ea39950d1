//! The command that runs GCC's tests and the benchmark.

use std::process::ExitCode;

use clap::Parser;
use oxacc_testsuite::{bench, gcc, mutants};

/// Tests and measures oxacc with programs built by GCC.
#[derive(Parser)]
enum Task {
    Gcc(gcc::Options),
    Bench(bench::Options),
    Mutants(mutants::Options),
}

fn main() -> anyhow::Result<ExitCode> {
    let passed = match Task::parse() {
        Task::Gcc(options) => gcc::run(options)?,
        Task::Bench(options) => bench::run(options)?,
        Task::Mutants(options) => mutants::run(options)?,
    };
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
