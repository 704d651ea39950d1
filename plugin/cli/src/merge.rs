//! `oxacc merge`, which joins the timelines of a job's ranks.

use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Options {
    /// Where to write the result: .json for Perfetto, or .html for a page
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The timelines, in either form
    #[arg(value_name = "TRACE", required = true)]
    inputs: Vec<PathBuf>,
}

pub fn run(Options { output, inputs }: &Options) -> anyhow::Result<ExitCode> {
    oxacc_runtime::observe::merge(inputs, output)?;
    Ok(ExitCode::SUCCESS)
}
