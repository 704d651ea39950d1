//! The checker finds each bug in `programs/checker` at its line, and nothing in the corrected twins or the workloads.
//!
//! A program marks its bug with a comment on that line, `expect RULE: PATTERN`, and is its own twin with `-DFIXED`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use libtest_mimic::{Arguments, Trial};
use oxacc_testsuite::{Device, Finished, Program, Run, Toolchain, Workload, files_below, root};
use regex_lite::Regex;

const WARNINGS: [&str; 4] = ["diverged", "unread-result", "host-overwritten", "still-mapped"];

fn check(source: &Path, flags: &[&str], variables: &[(&str, &str)]) -> Result<Finished> {
    // With inlining, GCC would see through the programs that misuse a routine, and refuse them.
    let program = Program::openacc(source)
        .flags(["-g", "-cpp", "-fno-pie", "-no-pie", "-fno-inline", "-fno-ipa-cp"])
        .flags(flags.iter().copied());
    Device::Checker.command(&program.build(&Toolchain::from_environment()?)?)?.envs(variables.iter().copied()).run()
}

fn is_found(source: &Path, level: &str) -> Result<()> {
    let (text, marker) = (fs::read_to_string(source)?, Regex::new(r"expect ([a-z-]+): (.*?)( \*/)?$")?);
    let (line, marker) =
        (1..).zip(text.lines()).find_map(|(line, text)| Some((line, marker.captures(text)?))).context("no marker")?;
    let (rule, finished) = (&marker[1], check(source, &[level], &[])?);
    let place = match rule {
        "still-mapped" | "host-overwritten" => String::new(),
        _ => format!("\n  at {}:{line} in ", source.display()),
    };
    let pattern = Regex::new(&format!("(?s){}", &marker[2]))?;
    let mut reports = finished.stderr.split("oxacc: ").filter(|report| report.contains(&format!("[{rule}]: ")));
    ensure!(
        reports.any(|report| report.contains(&place) && pattern.is_match(report)),
        "not reported at line {line}\n{finished}"
    );
    ensure!(finished.status.success() == WARNINGS.contains(&rule), "the wrong exit status\n{finished}");
    Ok(())
}

fn is_clean(source: &Path, level: &str) -> Result<()> {
    let finished = check(source, &[level, "-DFIXED"], &[])?;
    ensure!(finished.status.success() && finished.stderr.is_empty(), "{finished}");
    Ok(())
}

/// Warnings are allowed: a workload may well leave a scratch array unread.
fn has_no_errors(workload: &Workload, flags: &str) -> Result<()> {
    let program = workload.offloading().flags(flags.split(' ')).build(&Toolchain::from_environment()?)?;
    Device::Checker.command(&program)?.arg(workload.sizes.small.to_string()).run()?.require_success().map(drop)
}

fn suppressions_name_a_rule_and_a_place() -> Result<()> {
    let run =
        |pattern| check("programs/checker/update-device.c".as_ref(), &["-O2"], &[("OXACC_CHECKER_SUPPRESS", pattern)]);
    for pattern in ["stale-data", "race, stale-data:update-device.c:14", "*:main#0"] {
        let finished = run(pattern)?;
        ensure!(finished.status.success() && finished.stderr.is_empty(), "{pattern}: {finished}");
    }
    for pattern in ["race", "stale-data:update-device.c:1", "*:other"] {
        ensure!(run(pattern)?.stderr.contains("[stale-data]"), "{pattern} hid the error");
    }
    let finished = run("stale")?;
    ensure!(!finished.status.success() && finished.stderr.contains("`stale` is not a rule"), "{finished}");
    Ok(())
}

fn sarif_has_both_sides() -> Result<()> {
    let (folder, source) = (tempfile::tempdir()?, Path::new("programs/checker/wait.c"));
    let path = folder.path().join("findings.sarif");
    let results = |flags: &[&str]| -> Result<serde_json::Value> {
        check(source, flags, &[("OXACC_CHECKER_SARIF", path.to_str().context("the path is not text")?)])?;
        Ok(serde_json::from_slice::<serde_json::Value>(&fs::read(&path)?)?["runs"][0]["results"].take())
    };
    let found = results(&["-O2"])?;
    let line = |side: &str| found[0][side][0]["physicalLocation"]["region"]["startLine"].as_u64();
    ensure!(found[0]["ruleId"] == "queue-conflict" && found[0]["level"] == "error", "{found:#}");
    ensure!([line("locations"), line("relatedLocations")] == [Some(16), Some(9)], "{found:#}");
    ensure!(results(&["-O2", "-DFIXED"])? == serde_json::json!([]), "a clean run must leave an empty log");
    Ok(())
}

fn trial(name: String, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, || Ok(test().map_err(|error| format!("{error:#}"))?))
}

fn main() -> Result<()> {
    let mut trials = vec![
        trial("suppressions".into(), suppressions_name_a_rule_and_a_place),
        trial("sarif".into(), sarif_has_both_sides),
    ];
    for source in &*files_below(&root().join("programs/checker"))?.leak() {
        let name = source.file_name().unwrap_or_default().display().to_string();
        for level in ["-O0", "-O2"] {
            trials.push(trial(format!("{name}::{}::fixed", &level[1..]), || is_clean(source, level)));
            // Unoptimised code keeps a total on the stack, where the checker does not follow it.
            if !name.starts_with("innocent") && !(name.starts_with("lane-total") && level == "-O0") {
                trials.push(trial(format!("{name}::{}::buggy", &level[1..]), || is_found(source, level)));
            }
        }
    }
    for workload in &*Workload::all()?.leak() {
        for flags in ["-O0", "-O2 -g"] {
            trials.push(trial(format!("workloads::{}::{}", workload.name(), &flags[1..3]), || {
                has_no_errors(workload, flags)
            }));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}
