//! Runs peers in turns, so that a change in the machine's load falls on all of them, and keeps each one's best.

use std::process::Command;

use anyhow::{Context, Result};

use crate::Run;

/// The best that one peer did.
#[derive(Clone, Debug, Default)]
pub struct Score {
    /// Microseconds for each loop that the program timed, in the order that it printed them.
    pub loops: Vec<(String, f64)>,
    /// Milliseconds from start to exit.
    pub milliseconds: f64,
    /// Peak resident memory, in MiB.
    pub mebibytes: f64,
}

impl Score {
    /// The time of one loop, if the program has it.
    pub fn of(&self, name: &str) -> Option<f64> {
        self.loops.iter().find(|(other, _)| other == name).map(|&(_, time)| time)
    }

    /// Runs a program once. A wrong result, like any failure, is an error.
    pub fn measure(command: &mut Command) -> Result<Self> {
        let finished = command.run()?;
        finished.require_success().with_context(|| format!("{command:?}"))?;
        let timing = |line: &str| line.split_once(' ').and_then(|(name, time)| Some((name.into(), time.parse().ok()?)));
        Ok(Self {
            loops: finished.stdout.lines().filter_map(timing).collect(),
            milliseconds: finished.elapsed.as_secs_f64() * 1e3,
            mebibytes: finished.peak_memory as f64 / f64::from(1 << 20),
        })
    }

    fn keep_best(&mut self, other: &Self) {
        for (name, time) in &mut self.loops {
            *time = time.min(other.of(name).unwrap_or(f64::INFINITY));
        }
        self.milliseconds = self.milliseconds.min(other.milliseconds);
        self.mebibytes = self.mebibytes.max(other.mebibytes);
    }
}

/// Runs each command `rounds` times, in turns.
pub fn race<const PEERS: usize>(rounds: u32, mut commands: [Command; PEERS]) -> Result<[Score; PEERS]> {
    let mut scores = std::array::from_fn(|_| Score::default());
    for round in 0..rounds {
        for (command, best) in commands.iter_mut().zip(&mut scores) {
            let score = Score::measure(command)?;
            if round == 0 {
                *best = score;
            } else {
                best.keep_best(&score);
            }
        }
    }
    Ok(scores)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    #[test]
    fn each_loop_keeps_its_best_round() {
        let folder = tempfile::tempdir().unwrap();
        let mut varying = shell("if [ -e seen ]; then echo a 3; echo b 2; else echo a 1; echo b 4; touch seen; fi");
        varying.current_dir(&folder);
        let [score] = race(2, [varying]).unwrap();
        assert_eq!(score.loops, [("a".into(), 1.0), ("b".into(), 2.0)]);
    }

    #[test]
    fn a_wrong_result_has_no_time() {
        assert!(race(1, [shell("echo a 1; exit 1")]).is_err());
    }
}
