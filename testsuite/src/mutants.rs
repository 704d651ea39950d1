//! Measures the checker: deletes one clause or directive at a time from the workloads, and counts how many of the
//! mutants that go wrong it reports.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use regex_lite::Regex;

use crate::{Device, Finished, Group, Program, Run, Toolchain, Workload, root};

/// The share of wrong mutants that must be reported.
const REQUIRED: f64 = 0.9;
/// A mutant that runs for longer is taken to hang.
const PATIENCE: Duration = Duration::from_secs(20);

/// Delete one clause or directive at a time from the workloads, and count what the checker reports
#[derive(clap::Args)]
pub struct Options {
    /// Mutate only the workloads whose name matches one of these regular expressions
    filters: Vec<Regex>,
    /// The optimisation level to build them at
    #[arg(short = 'O', long, default_value = "2")]
    level: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    /// GCC does not build it.
    Refused,
    /// It passes its own check.
    Harmless,
    /// libgomp itself ends it and says why, as for a `present` clause that finds nothing.
    StoppedByLibgomp,
    Reported,
    Missed,
}

/// What is deleted: a directive with its `end`, if it has one, or a clause.
type Mutation = Vec<Range<usize>>;

/// Prints each mutant that goes wrong, and the totals. Tells whether enough were reported.
pub fn run(options: Options) -> Result<bool> {
    let (toolchain, folder) = (Toolchain::from_environment()?, root().join("workloads"));
    let flags = [format!("-O{}", options.level), "-g".to_owned(), format!("-I{}", folder.display())];
    let is_wanted = |workload: &Workload| {
        options.filters.is_empty() || options.filters.iter().any(|filter| filter.is_match(workload.name()))
    };
    let scratch = crate::cache_folder().join("mutants");
    fs::create_dir_all(&scratch)?;
    let mut counts = BTreeMap::<Fate, usize>::new();
    for workload in Workload::all()?.iter().filter(|workload| workload.group != Group::Target && is_wanted(workload)) {
        let (text, path) = (fs::read_to_string(folder.join(&workload.source))?, scratch.join(&workload.source));
        let build = |text: &str| {
            fs::write(&path, text)?;
            Program::openacc(&path).flags(["-fno-pie", "-no-pie"]).flags(&flags).build(&toolchain)
        };
        let run = |device: Device, program: &Path| {
            device.command(program)?.arg(workload.sizes.small.to_string()).run_within(PATIENCE)
        };
        let usual = findings(&run(Device::Checker, &build(&text)?)?)?;
        for mutation in mutations(&text)? {
            let (fate, new) = match build(&delete(&text, &mutation)) {
                Ok(program) => {
                    let plain = [run(Device::Cpu, &program)?, run(Device::Interpreter, &program)?];
                    judge(&plain, &run(Device::Checker, &program)?, &usual)?
                }
                Err(_) => (Fate::Refused, None),
            };
            *counts.entry(fate).or_default() += 1;
            if fate >= Fate::Reported {
                let line = text[..mutation[0].start].matches('\n').count() + 1;
                let deleted = text[mutation[0].clone()].trim();
                println!("{}:{line}: without `{deleted}`: {}", workload.source, new.as_deref().unwrap_or("MISSED"));
            }
        }
    }
    let count = |fate| counts.get(&fate).copied().unwrap_or(0);
    let (reported, wrong) = (count(Fate::Reported), count(Fate::Reported) + count(Fate::Missed));
    println!(
        "\nOf {} mutants, GCC refused {}, {} were harmless, and libgomp stopped {} with its own message.",
        counts.values().sum::<usize>(),
        count(Fate::Refused),
        count(Fate::Harmless),
        count(Fate::StoppedByLibgomp)
    );
    let share = reported as f64 / wrong.max(1) as f64;
    println!("The other {wrong} went wrong, and the checker reported {reported} of them ({:.0}%).", 100.0 * share);
    Ok(share >= REQUIRED)
}

/// Gives the mutant's fate, and a finding that the original does not have. It runs on both engines, since a race
/// may not show in one run of compiled code.
fn judge(plain: &[Finished], checked: &Finished, usual: &Findings) -> Result<(Fate, Option<String>)> {
    let new = findings(checked)?.into_iter().find(|(finding, count)| usual.get(finding) < Some(count));
    let is_libgomps = |run: &Finished| run.stderr.contains("libgomp: ") && !run.stderr.contains("cuStreamSynchronize");
    let fate = match plain.iter().find(|run| !run.status.success()) {
        None => Fate::Harmless,
        Some(run) if is_libgomps(run) => Fate::StoppedByLibgomp,
        Some(_) if new.is_some() => Fate::Reported,
        Some(_) => Fate::Missed,
    };
    Ok((fate, new.and_then(|(finding, _)| Some(finding.split_once(':')?.0.to_owned()))))
}

/// How often each finding's first line occurs, with its place. A mutant keeps the original's line numbers.
type Findings = BTreeMap<String, usize>;

fn findings(finished: &Finished) -> Result<Findings> {
    let mut findings = Findings::new();
    for found in Regex::new(r"oxacc: (\w+\[.*\n(?:  at \S+)?)")?.captures_iter(&finished.stderr) {
        *findings.entry(found[1].to_owned()).or_default() += 1;
    }
    Ok(findings)
}

fn mutations(text: &str) -> Result<Vec<Mutation>> {
    let directive =
        Regex::new(r#"#pragma acc (?<c>(?:\\\n|.)*)|!\$acc (?<fortran>.*)|_Pragma\("acc (?<macro>[^"]*)"\)"#)?;
    let name = Regex::new(r"^(?:(?:parallel|kernels|serial) loop|(?:enter|exit) data|atomic \w+|wait\(.*?\)|\w+)")?;
    let clause = Regex::new(r"\w+(?:\((?:[^()]|\([^()]*\))*\))?")?;
    let mut mutations = Vec::new();
    for found in directive.captures_iter(text) {
        let Some(body) = found.iter().flatten().last() else { continue };
        let Some(name) = name.find(body.as_str()).filter(|name| name.as_str() != "end") else { continue };
        let closing = format!("!$acc end {}", name.as_str());
        let end =
            text[body.end()..].find(&closing).map(|offset| body.end() + offset..body.end() + offset + closing.len());
        mutations.push(found.get(0).map(|whole| whole.range()).into_iter().chain(end).collect());
        let start = body.start() + name.end();
        let clauses = clause.find_iter(&text[start..body.end()]);
        mutations.extend(clauses.map(|clause| Vec::from_iter(Some(start + clause.start()..start + clause.end()))));
    }
    Ok(mutations)
}

/// Keeps the line breaks of what it deletes.
fn delete(text: &str, mutation: &Mutation) -> String {
    let mut text = text.to_owned();
    for range in mutation.iter().rev() {
        let deleted = &text[range.clone()];
        let line_break = if deleted.starts_with('#') { "\n" } else { "\\\n" };
        text.replace_range(range.clone(), &line_break.repeat(deleted.matches('\n').count()));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_directive_and_clause_is_deleted_in_turn() {
        let mutants = |text| mutations(text).unwrap().iter().map(|mutation| delete(text, mutation)).collect::<Vec<_>>();
        assert_eq!(
            mutants("#pragma acc parallel loop gang copy(a[:f(n)], \\\n b)\nx"),
            ["\n\nx", "#pragma acc parallel loop  copy(a[:f(n)], \\\n b)\nx", "#pragma acc parallel loop gang \\\n\nx"]
        );
        assert_eq!(mutants("!$acc data copy(q)\nx\n!$acc end data"), ["\nx\n", "!$acc data \nx\n!$acc end data"]);
    }
}
