//! Reads a test's `dg-*` directives into a plan: how to build it, how to run it, and what to expect.
//!
//! Directives about the compiler's diagnostics and dumps test GCC and not the plugin, so they are passed over.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use regex_lite::Regex;

use super::selector::Facts;
use super::tcl;

static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{[ \t]+dg-([-a-z]+)[ \t]+(.*[ \t]\})").unwrap());

const ABOUT_THE_COMPILER: &str = "begin-multiline-output bogus end-multiline-output error final line \
    message missed note optimized prune-output regexp warning allow-blank-lines-in-output";

/// What the directives of one test ask for.
#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// It is only compiled or linked, so it is no test of a plugin.
    pub never_runs: bool,
    /// Why it does not apply here.
    pub unsupported: Option<String>,
    /// Compiler options.
    pub options: Vec<String>,
    /// Further sources.
    pub sources: Vec<String>,
    /// Variables for the run.
    pub environment: Vec<(String, String)>,
    /// It passes by exiting with a failure.
    pub should_fail: bool,
    /// A regular expression that its output must contain.
    pub output: Option<String>,
    /// GCC knows that it does not build.
    pub xfail_build: bool,
    /// GCC knows that it does not pass.
    pub xfail_run: bool,
    /// GCC knows that its output does not match.
    pub xfail_output: bool,
    /// Its own time limit, in seconds.
    pub timeout: Option<f64>,
    /// A multiple of the usual time limit.
    pub timeout_factor: Option<f64>,
}

impl Plan {
    /// Reads the directives in `source`, in order.
    pub fn read(source: &str, facts: &Facts) -> Result<Self> {
        let mut plan = Self::default();
        for (index, line) in source.lines().enumerate().filter(|(_, line)| line.contains("dg-")) {
            let Some((_, [name, rest])) = DIRECTIVE.captures(line).map(|found| found.extract()) else { continue };
            if ABOUT_THE_COMPILER.split(' ').any(|known| known == name) || plan.unsupported.is_some() {
                continue;
            }
            let flags = [facts.flags, &plan.options].concat();
            tcl::words(rest)
                .and_then(|arguments| plan.apply(name, &arguments, &Facts { flags: &flags, ..*facts }))
                .with_context(|| format!("line {}: dg-{name}", index + 1))?;
        }
        Ok(plan)
    }

    fn apply(&mut self, name: &str, arguments: &[String], facts: &Facts) -> Result<()> {
        let first = arguments.first().context("no argument")?;
        let selection = || Selection::of(arguments.get(1), facts);
        let listed = || first.split_whitespace().map(str::to_owned);
        match name {
            "do" => {
                let Selection { applies, xfail } = selection()?;
                match (first == "run", applies) {
                    (true, true) => (self.never_runs, self.xfail_run) = (false, xfail),
                    (true, false) => self.unsupported = Some(format!("dg-do run {{{}}}", arguments[1])),
                    (false, true) => self.never_runs = true,
                    (false, false) => self.never_runs |= !selection_names_a_device(&arguments[1]),
                }
            }
            "options" if selection()?.applies => self.options = listed().collect(),
            "additional-options" if selection()?.applies => self.options.extend(listed()),
            "additional-sources" if arguments.get(1).is_some_and(|word| word == "linkonly") || selection()?.applies => {
                self.sources.extend(listed());
            }
            "timeout" if selection()?.applies => self.timeout = Some(first.parse()?),
            "timeout-factor" if selection()?.applies => self.timeout_factor = Some(first.parse()?),
            "output" => {
                let Selection { applies, xfail } = selection()?;
                if applies {
                    self.output.get_or_insert_default().push_str(first);
                    self.xfail_output |= xfail;
                }
            }
            "set-target-env-var" => {
                self.environment.push((first.clone(), arguments.get(1).context("no value")?.clone()));
            }
            "require-effective-target" if selection()?.applies && !facts.select(first)? => {
                self.unsupported = Some(format!("needs {first}"));
            }
            "skip-if" if condition(arguments, facts)? => self.unsupported = Some(format!("dg-skip-if {first}")),
            "shouldfail" => self.should_fail |= condition(arguments, facts)?,
            "excess-errors" => self.xfail_build |= selection()?.applies,
            "xfail-if" => self.xfail_build |= condition(arguments, facts)?,
            "xfail-run-if" => self.xfail_run |= condition(arguments, facts)?,
            // Not selected, or nothing to do on x86-64 Linux.
            "options"
            | "additional-options"
            | "additional-sources"
            | "timeout"
            | "timeout-factor"
            | "require-effective-target"
            | "skip-if"
            | "add-options"
            | "require-alias"
            | "require-weak" => {}
            _ => bail!("unknown directive"),
        }
        Ok(())
    }
}

/// `dg-do link { target DEVICE }` turns a run test into a link test on that device alone.
fn selection_names_a_device(selector: &str) -> bool {
    selector.contains("offload_") || selector.contains("openacc_")
}

/// The meaning of an optional `{ target ... }`, `{ xfail ... }` or `{ target ... xfail ... }`.
struct Selection {
    applies: bool,
    xfail: bool,
}

impl Selection {
    fn of(selector: Option<&String>, facts: &Facts) -> Result<Self> {
        let Some(selector) = selector else { return Ok(Self { applies: true, xfail: false }) };
        let (target, xfail) = selector.split_once("xfail ").map_or((&**selector, None), |(a, b)| (a, Some(b)));
        let applies = match target.trim() {
            "" => true,
            target => facts.select(target.strip_prefix("target").context("expected `target` or `xfail`")?)?,
        };
        Ok(Self { applies, xfail: applies && xfail.map_or(Ok(false), |xfail| facts.select(xfail))? })
    }
}

/// Evaluates `COMMENT [SELECTOR [INCLUDED-OPTIONS [EXCLUDED-OPTIONS]]]`.
fn condition(arguments: &[String], facts: &Facts) -> Result<bool> {
    let included = |list: &String| if list.trim().is_empty() { Ok(true) } else { facts.has_options(list) };
    Ok(arguments.get(1).map_or(Ok(true), |selector| facts.select(selector))?
        && arguments.get(2).map_or(Ok(true), included)?
        && !arguments.get(3).map_or(Ok(false), |list| facts.has_options(list))?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Device, Language};

    fn read(source: &str) -> Result<Plan> {
        Plan::read(source, &Facts { language: Language::C, device: Device::Cpu, cuda: None, flags: &["-O2".into()] })
    }

    #[test]
    fn selected_directives_add_up() {
        let plan = read(
            r#"/* { dg-additional-options "-g -DA" } and a remark */
               ! { dg-additional-options -DB { target openacc_host_selected } }
               // { dg-additional-sources "more.c" }
               // { dg-set-target-env-var NAME "a b" }
               // { dg-output "one\n" }
               // { dg-output "\\\[two" { xfail *-*-* } }
               // { dg-warning "unbalanced { is not read" }
               // { dg-shouldfail "" { *-*-* } { "-DA" } }"#,
        );
        let expected = Plan {
            options: vec!["-g".into(), "-DA".into()],
            sources: vec!["more.c".into()],
            environment: vec![("NAME".into(), "a b".into())],
            output: Some("one\n\\[two".into()),
            xfail_output: true,
            should_fail: true,
            ..Plan::default()
        };
        assert_eq!(plan.unwrap(), expected);
    }

    #[test]
    fn options_decide_a_skip() {
        let skipped = |source| read(source).unwrap().unsupported.is_some();
        assert!(skipped(r#"{ dg-skip-if "" { *-*-* } { "*" } { "-O0" } }"#));
        assert!(!skipped(r#"{ dg-skip-if "" { *-*-* } { "*" } { "-O2" } }"#));
        assert!(skipped("{ dg-require-effective-target openacc_cuda }"));
        assert!(read("{ dg-do link }").unwrap().never_runs);
    }

    #[test]
    fn an_unknown_directive_is_not_ignored() {
        assert_eq!(format!("{:#}", read("\n{ dg-novel 1 }").unwrap_err()), "line 2: dg-novel: unknown directive");
    }
}
