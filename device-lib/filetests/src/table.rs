//! Single instructions with the results that the PTX manual gives them:
//!
//! ```text
//! add.sat.s32: s32 s32 -> s32      # The instruction, and the types of its operands and its result.
//!     2147483647 1 -> 2147483647   # Up to 32 rows. A float's bits may be given in hexadecimal.
//! sin.approx.f32: f32 -> f32
//!     1 -> 0.84147098 ~ 1e-6       # The greatest absolute error.
//! ```
//!
//! A compiler treats constant, uniform and varying operands in different ways, so each row runs in all three forms.

use std::fmt::Write;

use anyhow::{Context, Result, bail, ensure};
use oxacc_ir::{Type, WARP_SIZE};
use oxacc_machine::{Dim3, Engine, LaunchShape};

use crate::number::{self, suffix};
use crate::{Argument, Buffer, Case};

const ROWS: usize = WARP_SIZE as usize;
const FORMS: [&str; 3] = ["varying", "uniform", "constant"];

struct Instruction<'a> {
    mnemonic: &'a str,
    operands: Vec<Type>,
    result: Type,
    rows: Vec<Row<'a>>,
}

struct Row<'a> {
    text: &'a str,
    operands: Vec<u64>,
    result: u64,
    tolerance: Option<f64>,
}

/// Runs the text of a table, and fails with every row that is wrong.
pub fn check(text: &str, engine: &dyn Engine) -> Result<()> {
    let instructions = parse(text)?;
    let buffers = case(&instructions)?.run(engine)?.map_err(|fault| *fault)?;
    let mut results = buffers[1].values.chunks(ROWS);
    let mut wrong = String::new();
    for Instruction { mnemonic, result: ty, rows, .. } in &instructions {
        for (form, results) in FORMS.iter().zip(&mut results) {
            for (row, &found) in rows.iter().zip(results) {
                let error =
                    number::as_float(*ty, found).zip(number::as_float(*ty, row.result)).map(|(a, b)| (a - b).abs());
                let is_close = error.zip(row.tolerance).is_some_and(|(error, tolerance)| error <= tolerance);
                if !is_close && !number::same(*ty, found, row.result) {
                    writeln!(wrong, "{mnemonic} {} gave {} on {form} operands", row.text, number::show(*ty, found))?;
                }
            }
        }
    }
    if wrong.is_empty() { Ok(()) } else { bail!(wrong) }
}

fn parse(text: &str) -> Result<Vec<Instruction<'_>>> {
    let mut instructions = Vec::<Instruction<'_>>::new();
    let lines = text.lines().map(|line| line.split_once('#').map_or(line, |(code, _)| code).trim());
    for text in lines.filter(|line| !line.is_empty()) {
        let (left, right) = text.split_once(" -> ").with_context(|| format!("`{text}` has no arrow"))?;
        if let Some((mnemonic, types)) = left.split_once(':') {
            let operands = types.split_whitespace().map(number::parse_type).collect::<Result<_>>()?;
            instructions.push(Instruction { mnemonic, operands, result: number::parse_type(right)?, rows: vec![] });
            continue;
        }
        let instruction = instructions.last_mut().context("a row must follow an instruction")?;
        let words: Vec<_> = left.split_whitespace().collect();
        ensure!(words.len() == instruction.operands.len() && instruction.rows.len() < ROWS, "`{text}` does not fit");
        let operands = instruction.operands.iter().zip(words).map(|(&ty, word)| number::parse(ty, word));
        let (result, tolerance) =
            right.split_once(" ~ ").map_or((right, None), |(result, error)| (result, Some(error)));
        instruction.rows.push(Row {
            text,
            operands: operands.collect::<Result<_>>()?,
            result: number::parse(instruction.result, result)?,
            tolerance: tolerance.map(str::parse).transpose()?,
        });
    }
    Ok(instructions)
}

/// One kernel for a whole table. A lane takes the row of its own number, and then that of its block's.
fn case(instructions: &[Instruction<'_>]) -> Result<Case> {
    let mut ptx = format!(".version 8.0\n.target sm_80\n.address_size 64\n.entry {}", Case::KERNEL);
    ptx += "(.param .u64 operands, .param .u64 results) {\n.reg .u64 %in<3>, %out<3>; .reg .u32 %index;\n";
    ptx += "ld.param.u64 %in2, [operands]; ld.param.u64 %out2, [results];\n";
    for (form, index) in ["%tid.x", "%ctaid.x"].into_iter().enumerate() {
        writeln!(ptx, "mov.u32 %index, {index}; mad.wide.u32 %in{form}, %index, 8, %in2;")?;
        writeln!(ptx, "mad.wide.u32 %out{form}, %index, 8, %out2;")?;
    }
    let (mut operands, mut results) = (Vec::new(), 0);
    for instruction in instructions {
        let first = operands.len();
        for index in 0..instruction.operands.len() {
            operands.extend(instruction.rows.iter().cycle().take(ROWS).map(|row| row.operands[index]));
        }
        for form in 0..2 {
            let load = |index, ty| format!("ld.{ty} %a{index}, [%in{form} + {}]", 8 * (first + index * ROWS));
            instance(&mut ptx, instruction, load, &format!("%out{form} + {}", 8 * (results + form * ROWS)))?;
        }
        for (place, row) in (results + 2 * ROWS..).zip(&instruction.rows) {
            let value = |index: usize| number::literal(instruction.operands[index], row.operands[index]);
            instance(
                &mut ptx,
                instruction,
                |index, ty| format!("mov.{ty} %a{index}, {}", value(index)),
                &format!("%out2 + {}", 8 * place),
            )?;
        }
        results += FORMS.len() * ROWS;
    }
    let size = Dim3::new(WARP_SIZE, 1, 1);
    Ok(Case {
        ptx: ptx + "ret;\n}\n",
        shape: LaunchShape { grid: size, block: size, dynamic_shared: 0 },
        buffers: [operands, vec![0; results]].map(|values| Buffer { ty: Type::I64, values }).into(),
        arguments: vec![Argument::Buffer(0), Argument::Buffer(1)],
        uses_table: false,
    })
}

/// Writes one use of an instruction. `fetch` puts an operand in `%aN`; a predicate travels as a word.
fn instance(
    ptx: &mut String,
    instruction: &Instruction<'_>,
    fetch: impl Fn(usize, String) -> String,
    place: &str,
) -> Result<()> {
    let carrier = |ty| if ty == Type::Bool { Type::I32 } else { ty };
    let register = |ty: Type| if ty.is_float() { suffix(ty) } else { format!("b{}", carrier(ty).bits().max(16)) };
    write!(ptx, "{{ .reg .pred %p<5>, %q; .reg .{} %d;", register(instruction.result))?;
    let mut operands = String::new();
    for (index, &ty) in instruction.operands.iter().enumerate() {
        write!(ptx, " .reg .{} %a{index}; {};", register(ty), fetch(index, register(ty)))?;
        if ty == Type::Bool {
            write!(ptx, " setp.ne.u32 %p{index}, %a{index}, 0;")?;
        }
        write!(operands, ", %{}{index}", if ty == Type::Bool { 'p' } else { 'a' })?;
    }
    match instruction.result {
        Type::Bool => write!(ptx, " {} %q{operands}; selp.u32 %d, 1, 0, %q;", instruction.mnemonic)?,
        _ => write!(ptx, " {} %d{operands};", instruction.mnemonic)?,
    }
    Ok(writeln!(ptx, " st.{} [{place}], %d; }}", suffix(carrier(instruction.result)))?)
}
