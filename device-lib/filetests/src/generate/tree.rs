//! Generated code as text with statements nested in it.

use std::collections::HashSet;
use std::fmt::{self, Write};

use oxacc_ir::Type;

use crate::number::suffix;

/// The types of registers.
pub const TYPES: [Type; 6] = [Type::Bool, Type::I16, Type::I32, Type::I64, Type::F32, Type::F64];

/// A register. All types share one series of numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Register {
    pub ty: Type,
    pub number: u32,
}

fn prefix(ty: Type) -> &'static str {
    match ty {
        Type::Bool => "%p",
        Type::I16 => "%h",
        Type::I32 => "%r",
        Type::I64 => "%d",
        Type::F32 => "%f",
        _ => "%g",
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", prefix(self.ty), self.number)
    }
}

#[derive(Clone)]
pub enum Part {
    Line(String),
    /// May be removed as a whole.
    Statement(Vec<Part>),
}

#[derive(Clone, Default)]
pub struct Function {
    pub name: String,
    pub header: String,
    pub registers: u32,
    /// Straight code that sets things up. A line is left out if nothing mentions its first operand.
    pub prelude: Vec<Part>,
    pub body: Vec<Part>,
}

impl Function {
    pub fn render(&self) -> String {
        let (mut body, mut prelude) = (Vec::new(), Vec::new());
        flatten(&self.body, 0, &mut body);
        flatten(&self.prelude, 0, &mut prelude);
        let mut mentioned: HashSet<_> = body.iter().flat_map(|(_, line)| registers(line)).collect();
        prelude.reverse();
        prelude.retain(|(_, line)| {
            let is_needed = registers(line).next().is_none_or(|first| mentioned.contains(first));
            mentioned.extend(registers(line).filter(|_| is_needed));
            is_needed
        });

        let mut text = format!("{}\n{{\n", self.header);
        for ty in TYPES {
            _ = writeln!(text, ".reg .{} {}<{}>;", suffix(ty), prefix(ty), self.registers);
        }
        for (depth, line) in prelude.into_iter().rev().chain(body) {
            _ = writeln!(
                text,
                "{}{line}{}",
                " ".repeat(depth),
                if line.len() == 1 || line.ends_with(':') { "" } else { ";" }
            );
        }
        text + "}\n"
    }

    /// Removes a statement, counting each before those within it. Gives false if there are not so many.
    pub fn remove(&mut self, mut index: usize) -> bool {
        remove(&mut self.body, &mut index)
    }
}

fn registers(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c != '%' && !c.is_ascii_alphanumeric()).filter(|word| word.starts_with('%'))
}

fn flatten<'a>(parts: &'a [Part], depth: usize, lines: &mut Vec<(usize, &'a str)>) {
    for part in parts {
        match part {
            Part::Line(line) => lines.push((depth, line)),
            Part::Statement(parts) => flatten(parts, depth + 2, lines),
        }
    }
}

fn remove(parts: &mut Vec<Part>, index: &mut usize) -> bool {
    for position in 0..parts.len() {
        let Part::Statement(inner) = &mut parts[position] else { continue };
        let Some(rest) = index.checked_sub(1) else {
            parts.remove(position);
            return true;
        };
        *index = rest;
        if remove(inner, index) {
            return true;
        }
    }
    false
}
