//! Random kernels, after each rewrite in turn. `SEEDS=first..end` tries others.

use std::ops::Range;

use anyhow::{Context, Result};
use oxacc_filetests::Buffer;
use oxacc_filetests::generate::Generated;
use oxacc_gpu::{Rewrite, Rewrites};
use oxacc_interp::Interpreter;

use crate::harness::{assemble, compile, run, small_gpu};

fn seeds(usual: Range<u64>) -> Range<u64> {
    let parse =
        |text: &str| text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    std::env::var("SEEDS").map_or(usual, |text| parse(&text).expect("SEEDS is first..end"))
}

/// Adds the rewrites one by one, and gives those that changed something.
fn compare(generated: &Generated) -> Result<Vec<Rewrite>> {
    let case = generated.case();
    let expected = case.run(&Interpreter)??;
    let (mut applied, mut previous) = (Vec::new(), String::new());
    for (count, last) in (1..).zip(Rewrite::ALL) {
        let compiled = compile(&case, small_gpu(), Rewrite::ALL.into_iter().take(count).collect())?;
        if compiled.ptx != previous || last == Rewrite::Pack {
            let found = run(&case, &compiled, count % 2 == 0).with_context(|| format!("after `{last}`"))?.0;
            Buffer::check(&found, &expected).with_context(|| format!("after `{last}`"))?;
        }
        applied.extend(compiled.kernels[0].report.get(&last).filter(|outcome| outcome.applied > 0).map(|_| last));
        previous = compiled.ptx;
    }
    Ok(applied)
}

#[test]
fn results_are_the_same_after_each_rewrite() {
    let mut applied = Vec::new();
    for seed in seeds(0..150) {
        let generated = Generated::new(seed);
        match compare(&generated) {
            Ok(rewrites) => applied.extend(rewrites),
            Err(error) => {
                let (smallest, error) = generated.shrink(error, |smaller| compare(smaller).map(drop));
                panic!("seed {seed}: {error:#}\n{}", smallest.case().ptx);
            }
        }
    }
    // Every generated gang has work, so `gangs` has only its own tests.
    for rewrite in
        Rewrite::ALL.into_iter().filter(|rewrite| !matches!(rewrite, Rewrite::Link | Rewrite::Gangs | Rewrite::Combine))
    {
        assert!(applied.contains(&rewrite), "no kernel tested `{rewrite}`");
    }
}

#[test]
fn ptxas_accepts_the_results() -> Result<()> {
    seeds(0..40).try_for_each(|seed| {
        let compiled = compile(&Generated::new(seed).case(), small_gpu(), Rewrites::all())?;
        assemble(&compiled.ptx, if seed % 2 == 0 { 75 } else { 90 }).with_context(|| format!("seed {seed}"))
    })
}
