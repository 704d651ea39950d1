//! One test at one optimisation level on one device: plan it, build it, run it and judge the result.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::Runner;
use super::directives::Plan;
use super::report::{Outcome, Verdict};
use super::selector::Facts;
use super::sources::{Suite, Test};
use super::tcl;
use crate::{Device, Program, Run};

const BUILD: &str = "(test for excess errors)";
const EXECUTION: &str = "execution test";
const OUTPUT: &str = "output pattern test";

/// A test with everything chosen.
pub struct Job<'a> {
    runner: &'a Runner,
    test: &'a Test,
    device: Device,
    flags: Vec<String>,
    plan: Result<Plan>,
}

impl<'a> Job<'a> {
    /// Returns nothing for a test that is never run.
    pub fn new(runner: &'a Runner, test: &'a Test, level: &str, device: Device) -> Option<Self> {
        let tags: &[&str] = match runner.options.suite {
            Suite::Openacc => &["-DACC_DEVICE_TYPE_nvidia=1", "-DACC_MEM_SHARED=0", "-foffload=nvptx-none"],
            Suite::Openmp => &["-foffload=nvptx-none"],
        };
        let flags: Vec<_> = tags.iter().map(|&tag| tag.to_owned()).chain([format!("-O{level}")]).collect();
        let cuda = runner.cuda.as_ref().filter(|_| device.has_driver());
        let plan = Plan::read(&test.text, &Facts { language: test.language, device, cuda, flags: &flags });
        (!plan.as_ref().is_ok_and(|plan| plan.never_runs)).then_some(Self { runner, test, device, flags, plan })
    }

    /// Whether it judges by elapsed time, which it takes from the delay kernels in `subr.ptx`.
    pub fn measures_time(&self) -> bool {
        self.test.text.contains("subr.ptx")
    }

    /// Builds the test and, unless the runner is only building, runs it.
    pub fn outcome(&self) -> Outcome {
        let mut outcome = self.attempt().unwrap_or_else(|error| self.decided(Verdict::Unresolved, "", &error));
        let Runner { exceptions, toolchain, .. } = self.runner;
        if outcome.verdict.is_failure()
            && let Some(cause) = exceptions.cause(&self.test.name, toolchain.major, self.device)
        {
            (outcome.verdict, outcome.detail) = (Verdict::Kfail, cause.to_owned());
        }
        outcome
    }

    fn attempt(&self) -> Result<Outcome> {
        let plan = match &self.plan {
            Ok(plan) => plan,
            Err(error) => return Ok(self.decided(Verdict::Unresolved, "", error)),
        };
        if let Some(reason) = &plan.unsupported {
            return Ok(self.decided(Verdict::Unsupported, "", reason));
        }
        let program = match self.build(plan) {
            Ok(_) if self.runner.options.build_only => return Ok(self.decided(Verdict::Pass, BUILD, &"")),
            Ok(program) => program,
            Err(error) => return Ok(self.decided(verdict(false, plan.xfail_build), BUILD, &error)),
        };
        let mut retries = 0;
        loop {
            let outcome = self.run(plan, &program)?;
            if outcome.verdict != Verdict::Fail || !self.measures_time() || retries == self.runner.options.retries {
                return Ok(Outcome { retries, ..outcome });
            }
            retries += 1;
        }
    }

    fn build(&self, plan: &Plan) -> Result<PathBuf> {
        let Runner { tree, toolchain, cuda, options, .. } = self.runner;
        let model = if options.suite == Suite::Openacc { "-fopenacc" } else { "-fopenmp" };
        let includes = [tree.root.join("include"), tree.root.join("libgomp"), tree.common_folder()];
        let needs_cuda = plan.options.iter().any(|option| option.starts_with("-lcu"));
        let needs_cuda = needs_cuda || (self.device.has_driver() && self.test.text.contains("openacc_cuda"));
        Program::plain(&self.test.path)
            .language(self.test.language)
            .includes(tree.hash)
            .sources(&plan.sources)
            .device_libraries()
            .flags([model])
            .flags(&self.flags)
            .flags(&plan.options)
            .flags(includes.iter().map(|folder| format!("-I{}", folder.display())))
            .flags(cuda.iter().filter(|_| needs_cuda).flat_map(|cuda| cuda.flags()))
            // The tests assume upstream's default. With Debian's, recursive routines need aliases that nvptx lacks.
            .flags(["-fno-pie", "-no-pie"])
            // Debian links with --as-needed, which drops libgomp from a test that has only offloaded variables.
            .flags(["-Wl,--push-state,--no-as-needed", "-lgomp", "-Wl,--pop-state"])
            .build(toolchain)
    }

    fn run(&self, plan: &Plan, program: &Path) -> Result<Outcome> {
        let folder = tempfile::tempdir()?;
        std::os::unix::fs::symlink(self.runner.tree.common_folder().join("subr.ptx"), folder.path().join("subr.ptx"))?;
        let seconds = plan.timeout.unwrap_or(self.runner.options.timeout) * plan.timeout_factor.unwrap_or(1.0);
        let mut command = self.device.command(program)?;
        command.current_dir(&folder).envs(plan.environment.iter().cloned());
        // DejaGnu reads through a pipe, which Fortran does not buffer as it does a file.
        command.env("GFORTRAN_UNBUFFERED_PRECONNECTED", "y");
        if self.measures_time() {
            // Where the user may, this keeps the machine's other work out of the test's way.
            // SAFETY: `setpriority` is a plain system call.
            unsafe { command.pre_exec(|| Ok(_ = libc::setpriority(libc::PRIO_PROCESS, 0, -20))) };
        }
        let finished = command.run_merged(Duration::try_from_secs_f64(seconds)?)?;

        let exited_right = !finished.timed_out && finished.status.success() != plan.should_fail;
        let outcome = match &plan.output {
            Some(pattern) if exited_right && !plan.xfail_run => {
                let expression = tcl::regex(pattern).context("dg-output")?;
                let verdict = verdict(expression.is_match(&finished.stdout), plan.xfail_output);
                self.decided(verdict, OUTPUT, &format_args!("expected {pattern:?}\n{finished}"))
            }
            _ => self.decided(verdict(exited_right, plan.xfail_run), EXECUTION, &finished),
        };
        let detail = format!("{}\n{}", program.display(), outcome.detail);
        Ok(Outcome { elapsed: finished.elapsed, detail, ..outcome })
    }

    fn decided(&self, verdict: Verdict, step: &'static str, detail: &dyn std::fmt::Display) -> Outcome {
        let name = format!("{} {}", self.test.name, self.flags.join(" ").replace(" -O", "  -O"));
        let detail = format!("{detail:#}");
        Outcome { name, verdict, step, detail, elapsed: Duration::ZERO, retries: 0 }
    }
}

fn verdict(passed: bool, expected_to_fail: bool) -> Verdict {
    match (passed, expected_to_fail) {
        (true, false) => Verdict::Pass,
        (false, false) => Verdict::Fail,
        (true, true) => Verdict::Xpass,
        (false, true) => Verdict::Xfail,
    }
}
