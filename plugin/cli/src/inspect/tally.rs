//! Counts, over many programs, where each rewrite applies and why it does not.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use oxacc_gpu::Rewrite;

use super::Target;
use super::code::Code;
use super::toolkit::Toolkit;

/// How many reasons to give for each rewrite.
const REASONS: usize = 3;

#[derive(Default)]
pub struct Tally {
    programs: usize,
    not_rewritten: usize,
    assembled: usize,
    kernels: usize,
    rows: BTreeMap<Rewrite, Row>,
}

/// Numbers of kernels.
#[derive(Default)]
struct Row {
    applied: usize,
    refused: usize,
    reasons: BTreeMap<&'static str, usize>,
}

impl Tally {
    /// Fails if `ptxas` refuses what the rewrites have made.
    pub fn add(&mut self, code: &Code, target: Target, toolkit: Option<&Toolkit>) -> Result<()> {
        if code.kernels().iter().all(|kernel| kernel.vector.is_none()) {
            return Ok(());
        }
        self.programs += 1;
        let Some(program) = code.compile(target).ok().filter(|program| program.not_rewritten.is_none()) else {
            self.not_rewritten += 1;
            return Ok(());
        };
        if let Some(toolkit) = toolkit {
            toolkit.usage(&program, target.gpu.sm)?;
            self.assembled += 1;
        }
        for kernel in program.kernels.iter().filter(|kernel| kernel.plan.is_some()) {
            self.kernels += 1;
            for (&rewrite, outcome) in &kernel.report {
                let row = self.rows.entry(rewrite).or_default();
                row.applied += usize::from(outcome.applied > 0);
                row.refused += usize::from(!outcome.refusals.is_empty());
                outcome.refusals.iter().for_each(|reason| *row.reasons.entry(reason).or_default() += 1);
            }
        }
        Ok(())
    }
}

/// A Markdown table.
impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { programs, not_rewritten, assembled, kernels, rows } = self;
        writeln!(
            f,
            "{kernels} OpenACC kernels in {programs} programs, of which {not_rewritten} could not be rewritten; ptxas accepted {assembled}.\n"
        )?;
        writeln!(f, "| Rewrite | Kernels changed | Kernels with a refusal | Commonest reasons |\n|---|--:|--:|---|")?;
        for (rewrite, Row { applied, refused, reasons }) in rows {
            let mut reasons = Vec::from_iter(reasons);
            reasons.sort_by_key(|&(_, count)| Reverse(count));
            let reasons =
                Vec::from_iter(reasons.iter().take(REASONS).map(|(reason, count)| format!("{reason} ({count})")));
            writeln!(f, "| `{rewrite}` | {applied} | {refused} | {} |", reasons.join("; "))?;
        }
        Ok(())
    }
}
