//! What the rewrites did to a kernel, and why they did no more.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::Rewrite;

/// The outcome of each rewrite that ran on a kernel, or on the functions that it calls.
pub type Report = BTreeMap<Rewrite, Outcome>;

/// What one rewrite did. With no places and no refusals, it found nothing to work on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// How many places it changed.
    pub applied: usize,
    /// Why it left others alone.
    pub refusals: BTreeSet<&'static str>,
}

impl Outcome {
    /// Counts one place as changed or refused.
    pub(crate) fn count<T>(&mut self, attempt: Result<T, &'static str>) -> Option<T> {
        match attempt {
            Ok(_) => self.applied += 1,
            Err(reason) => drop(self.refusals.insert(reason)),
        }
        attempt.ok()
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.applied += other.applied;
        self.refusals.extend(&other.refusals);
    }
}

/// The outcome of a rewrite that applies to a whole kernel or not at all.
impl From<Result<(), &'static str>> for Outcome {
    fn from(attempt: Result<(), &'static str>) -> Self {
        let mut outcome = Self::default();
        outcome.count(attempt);
        outcome
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let reasons = Vec::from_iter(self.refusals.iter().copied()).join("; ");
        match (self.applied, reasons.is_empty()) {
            (0, true) => f.write_str("nothing to do"),
            (0, false) => write!(f, "no: {reasons}"),
            (1, true) => f.write_str("yes"),
            (places, true) => write!(f, "yes, {places} times"),
            (places, false) => write!(f, "in part ({places} changed): {reasons}"),
        }
    }
}
