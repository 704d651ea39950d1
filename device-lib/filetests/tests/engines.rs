//! Every written case, every table of instructions and a range of generated kernels, on every engine.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use libtest_mimic::{Arguments, Trial};
use oxacc_filetests::generate::Generated;
use oxacc_filetests::{engines, table, written};
use oxacc_machine::Engine;

/// Each engine gets seeds of its own, in batches.
const BATCHES: u64 = 4;
const SEEDS_PER_BATCH: u64 = 25;

fn trial(name: String, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, || test().map_err(|error| format!("{error:#}").into()))
}

fn main() -> Result<()> {
    type Check = fn(&str, &dyn Engine) -> Result<()>;
    let mut trials = Vec::new();
    for (number, (name, engine)) in (0..).zip(engines()) {
        for (folder, check) in [("cases", written::check as Check), ("instructions", table::check)] {
            for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder))? {
                let (path, engine) = (entry?.path(), Arc::clone(&engine));
                let name = format!("{name}/{folder}/{}", path.file_stem().unwrap_or_default().display());
                trials.push(trial(name, move || check(&fs::read_to_string(path)?, &*engine)));
            }
        }
        for first in (number * BATCHES..(number + 1) * BATCHES).map(|batch| batch * SEEDS_PER_BATCH) {
            let engine = Arc::clone(&engine);
            trials.push(trial(format!("{name}/generated/{first}"), move || {
                (first..first + SEEDS_PER_BATCH).try_for_each(|seed| {
                    Generated::new(seed)
                        .compare(&*engine)
                        .with_context(|| format!("cargo run -p oxacc-filetests {seed}"))
                })
            }));
        }
    }
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}
