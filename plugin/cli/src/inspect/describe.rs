//! The default view: each kernel's shape, resources and rewrites.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use oxacc_gpu::{Compiled, Plan, Rewrite, Stack};
use oxacc_ir::{FunctionId, Module, Op, Space};
use oxacc_passes::Program;
use oxacc_ptx::embedded::Kernel;
use oxacc_runtime::observe::source_name;

use super::Target;
use super::code::Code;
use super::toolkit::Toolkit;

pub fn write(
    out: &mut impl Write,
    path: &Path,
    code: &Code,
    compiled: &Compiled,
    target: Target,
    toolkit: Option<&Toolkit>,
) -> Result<()> {
    let (modules, bytes) = (code.sources.len(), code.sources.iter().map(|source| source.text.len()).sum::<usize>());
    let (kernels, sm) = (count(compiled.kernels.len(), "kernel"), target.gpu.sm);
    writeln!(
        out,
        "{}: {kernels} in {} of {bytes} bytes; {} bytes for sm_{sm}",
        path.display(),
        count(modules, "module"),
        compiled.ptx.len()
    )?;
    let lowered = oxacc_lower::lower(&code.sources, code.keep());
    match (&lowered, &compiled.not_rewritten) {
        (Err(error), _) => writeln!(out, "It cannot be rewritten, nor run on the CPU: {error}")?,
        (_, Some(reason)) => writeln!(out, "It is not rewritten: {reason}")?,
        _ => {}
    }
    let usage = toolkit.map(|toolkit| toolkit.usage(compiled, sm)).transpose();
    let usage =
        usage.or_else(|error| writeln!(out, "Its registers are unknown: {error}").map(|()| None))?.unwrap_or_default();

    for kernel in &compiled.kernels {
        let function = lowered.as_ref().ok().and_then(|module| Some((module, module.function_named(&kernel.name)?)));
        let listed = code.kernels().iter().find(|listed| listed.name == kernel.name);
        writeln!(out, "\n{}", source_name(&kernel.name))?;
        let mut row = |label: &str, text: &dyn std::fmt::Display| writeln!(out, "  {label:<12}{text}");
        row("symbol", &kernel.name)?;
        kernel.source.as_ref().map_or(Ok(()), |(path, line)| row("source", &format_args!("{path}:{line}")))?;
        row("launch", &listed.map_or_else(|| "any shape".into(), shape))?;
        match (&kernel.plan, function) {
            (Some(plan), _) => row("passes", &arguments(plan))?,
            (None, Some((module, id))) => row("parameters", &parameters(module, id))?,
            _ => {}
        }
        row("stack", &stack(kernel.stack))?;
        function.map_or(Ok(()), |(module, id)| row("shared", &shared(module, id)))?;
        usage.get(&kernel.name).map_or(Ok(()), |usage| row("registers", usage))?;
        if kernel.plan.is_some() {
            writeln!(out, "  rewrites")?;
            for rewrite in Rewrite::ALL.into_iter().filter(|&rewrite| rewrite != Rewrite::Link) {
                let outcome = kernel.report.get(&rewrite).map_or_else(|| "switched off".into(), ToString::to_string);
                writeln!(out, "    {rewrite:<10}{outcome}")?;
            }
        } else if listed.is_none_or(|listed| listed.vector.is_none()) {
            writeln!(out, "  rewrites    only linking: the rest are for the OpenACC kernels of a program")?;
        }
    }
    Ok(())
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn shape(kernel: &Kernel) -> String {
    let Some(vector) = kernel.vector else { return "OpenMP: teams and threads are chosen at launch".into() };
    let size = |size: Option<u32>| size.map_or_else(|| "chosen at launch".into(), |size| size.to_string());
    format!("gangs {}, workers {}, vector length {vector}", size(kernel.gangs), size(kernel.workers))
}

fn arguments(plan: &Plan) -> String {
    let table = if plan.needs_table(1) { "in device memory" } else { "as parameters" };
    match plan.value_slots().len() {
        0 => format!("its addresses {table}"),
        values => format!("its addresses {table}, and up to {}", count(values, "small value")),
    }
}

fn parameters(module: &Module, kernel: FunctionId) -> String {
    let parameters = module.functions[kernel].kernel.iter().flat_map(|info| &info.parameters);
    let describe = |it: &oxacc_ir::KernelParameter| {
        it.scalar.map_or_else(|| format!("{} bytes", it.extent.size), |ty| ty.to_string())
    };
    let list = parameters.map(describe).collect::<Vec<_>>().join(", ");
    if list.is_empty() { "none".into() } else { list }
}

fn stack(Stack { bytes, is_bounded }: Stack) -> String {
    let more = if is_bounded { "" } else { ", and more if it recurses or calls alloca" };
    format!("about {bytes} bytes a thread{more}")
}

/// The shared variables that a kernel and its direct callees name.
fn shared(module: &Module, kernel: FunctionId) -> String {
    let program = Program::extract(module, kernel, |_| {});
    let is_used = |id| !program.reaching_op(|op| op == Op::VariableAddress(id)).is_empty();
    let sizes: Vec<_> = module
        .variables
        .iter()
        .filter(|(id, it)| it.space == Space::Shared && is_used(*id))
        .map(|(_, it)| it.size)
        .collect();
    let dynamic = if sizes.contains(&None) { ", and dynamic shared memory" } else { "" };
    format!("{} bytes a block{dynamic}", sizes.into_iter().flatten().sum::<u64>())
}
