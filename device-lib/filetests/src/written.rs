//! Whole kernels with their expectations, which stand in comments:
//!
//! ```text
//! // grid: 2                      Each is 1 if left out; `4 2` has two dimensions.
//! // block: 32
//! // shared: 128                  Bytes of dynamic shared memory.
//! // scalar: u32 5                The kernel's arguments, in order.
//! // buffer: u32 0..4 7*3         This is 0 1 2 3 7 7 7.
//! // expect: 1..5 7*3             What the buffer above holds afterwards. Without this line it must not change.
//! // fault: overflowed its stack  Part of the message, if the kernel must fail.
//! ```

use anyhow::{Context, Result, bail, ensure};
use oxacc_ir::Type;
use oxacc_machine::{Dim3, Engine, LaunchShape};

use crate::{Argument, Buffer, Case, number};

/// Runs the text of a case file.
pub fn check(text: &str, engine: &dyn Engine) -> Result<()> {
    let shape = LaunchShape { grid: Dim3::new(1, 1, 1), block: Dim3::new(1, 1, 1), dynamic_shared: 0 };
    let mut case = Case { ptx: text.to_owned(), shape, buffers: vec![], arguments: vec![], uses_table: false };
    let (mut expected, mut fault) = (Vec::<Buffer>::new(), None);
    for (key, rest) in text.lines().filter_map(|line| line.strip_prefix("// ")?.split_once(": ")) {
        match key {
            "grid" => case.shape.grid = dimensions(rest)?,
            "block" => case.shape.block = dimensions(rest)?,
            "shared" => case.shape.dynamic_shared = rest.parse()?,
            "scalar" => case.arguments.extend(buffer(rest)?.values.into_iter().map(Argument::Scalar)),
            "buffer" => {
                case.arguments.push(Argument::Buffer(case.buffers.len()));
                case.buffers.push(buffer(rest)?);
                expected.push(buffer(rest)?);
            }
            "expect" => {
                let buffer = expected.last_mut().context("`expect` must follow a buffer")?;
                let before = std::mem::replace(&mut buffer.values, values(buffer.ty, rest)?);
                ensure!(before.len() == buffer.values.len(), "`expect` has {} values", buffer.values.len());
            }
            "fault" => fault = Some(rest),
            _ => {}
        }
    }
    ensure!(fault.is_some() || expected != case.buffers, "the case expects nothing");
    match (case.run(engine)?, fault) {
        (Ok(buffers), None) => Buffer::check(&buffers, &expected),
        (Err(fault), Some(wanted)) if fault.to_string().contains(wanted) => Ok(()),
        (Err(fault), _) => bail!("the kernel failed: {fault}"),
        (Ok(_), Some(_)) => bail!("the kernel did not fail"),
    }
}

fn dimensions(text: &str) -> Result<Dim3> {
    let sizes = values(Type::I32, text)?;
    let [x, y, z] = [0, 1, 2].map(|axis| sizes.get(axis).map_or(1, |&size| size as u32));
    Ok(Dim3::new(x, y, z))
}

fn buffer(text: &str) -> Result<Buffer> {
    let (ty, rest) = text.split_once(' ').context("a type and values are needed")?;
    let ty = number::parse_type(ty)?;
    Ok(Buffer { ty, values: values(ty, rest)? })
}

fn values(ty: Type, text: &str) -> Result<Vec<u64>> {
    let mut values = Vec::new();
    for item in text.split_whitespace() {
        let (item, count) = item.split_once('*').unwrap_or((item, "1"));
        let once = match item.split_once("..") {
            Some((start, end)) => (number::parse(ty, start)?..number::parse(ty, end)?).collect(),
            None => vec![number::parse(ty, item)?],
        };
        values.extend(once.repeat(count.parse()?));
    }
    Ok(values)
}
