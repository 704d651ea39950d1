//! Prints the syntax tree as PTX, so that parsing the text gives the same tree.

use std::fmt::{self, Display, Formatter, Result, Write};

use crate::ast::{
    File, Function, Initializer, Instruction, Item, Linkage, Literal, Location, Module, Operand, Signature, Statement,
    SymbolAddress, Target, Variable, Version,
};

fn commas<T: Display>(elements: &[T]) -> impl Display {
    fmt::from_fn(move |f| {
        elements.iter().enumerate().try_for_each(|(i, element)| write!(f, "{}{element}", if i > 0 { ", " } else { "" }))
    })
}

/// A string in quotes. `ptxas` accepts only ASCII, so all else is escaped.
fn quoted(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        f.write_char('"')?;
        for byte in text.bytes() {
            match byte {
                b' '..=b'~' if !matches!(byte, b'"' | b'\\') => f.write_char(char::from(byte))?,
                _ => write!(f, "\\{byte:03o}")?,
            }
        }
        f.write_char('"')
    })
}

/// `+8` or `+-8`, and nothing for 0.
fn plus(offset: i64) -> impl Display {
    fmt::from_fn(move |f| if offset == 0 { Ok(()) } else { write!(f, "+{offset}") })
}

fn prefix(linkage: Option<Linkage>) -> impl Display {
    fmt::from_fn(move |f| linkage.map_or(Ok(()), |linkage| write!(f, ".{} ", linkage.name())))
}

/// A signature around the name that it belongs to.
fn head(signature: &Signature, name: &str) -> impl Display {
    fmt::from_fn(move |f| {
        if !signature.returns.is_empty() {
            write!(f, "({}) ", commas(&signature.returns))?;
        }
        write!(f, "{name} ({})", commas(&signature.params))?;
        for attribute in &signature.attributes {
            let space = if attribute.values.is_empty() { "" } else { " " };
            write!(f, " .{}{space}{}", attribute.name, commas(&attribute.values))?;
        }
        Ok(())
    })
}

impl Display for Module {
    fn fmt(&self, f: &mut Formatter) -> Result {
        writeln!(f, ".version {}\n.target {}", self.version, self.target)?;
        self.address_size.map_or(Ok(()), |bits| writeln!(f, ".address_size {bits}\n"))?;
        self.items.iter().try_for_each(|item| match item {
            Item::Function(function) => writeln!(f, "{function}"),
            Item::Variable(variable) => writeln!(f, "{variable};"),
            Item::Alias(alias) => writeln!(f, ".alias {}, {};", alias.name, alias.target),
            Item::File(file) => writeln!(f, "{file}"),
            Item::Pragma(text) => writeln!(f, ".pragma {};", quoted(text)),
        })
    }
}

impl Display for File {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, ".file {} {}", self.index, quoted(&self.path))
    }
}

impl Display for Version {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "sm_{}{}", self.sm, self.suffix)?;
        self.options.iter().try_for_each(|option| write!(f, ", {option}"))
    }
}

impl Display for Variable {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "{}.{}", prefix(self.linkage), self.space.name())?;
        if self.managed {
            f.write_str(" .attribute(.managed)")?;
        }
        if let Some(align) = self.align {
            write!(f, " .align {align}")?;
        }
        if self.lanes > 1 {
            write!(f, " .v{}", self.lanes)?;
        }
        write!(f, " .{}", self.ty.name())?;
        if let Some(pointer) = self.pointer {
            f.write_str(" .ptr")?;
            pointer.space.map_or(Ok(()), |space| write!(f, " .{}", space.name()))?;
            pointer.align.map_or(Ok(()), |align| write!(f, " .align {align}"))?;
        }
        write!(f, " {}", self.name)?;
        if let Some(count) = self.range {
            write!(f, "<{count}>")?;
        }
        for length in &self.dimensions {
            match length {
                Some(length) => write!(f, "[{length}]")?,
                None => f.write_str("[]")?,
            }
        }
        self.initializer.as_ref().map_or(Ok(()), |initializer| write!(f, " = {initializer}"))
    }
}

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Literal::Int(value) => write!(f, "{value}"),
            Literal::F32(bits) => write!(f, "0f{bits:08X}"),
            Literal::F64(bits) => write!(f, "0d{bits:016X}"),
        }
    }
}

impl Display for Initializer {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Initializer::List(values) => write!(f, "{{{}}}", commas(values)),
            Initializer::Literal(literal) => literal.fmt(f),
            Initializer::Address(address) => address.fmt(f),
        }
    }
}

impl Display for SymbolAddress {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let (open, close) = if self.generic { ("generic(", ")") } else { ("", "") };
        let address = format_args!("{open}{}{close}{}", self.name, plus(self.offset));
        match self.mask {
            Some(mask) => write!(f, "{mask:#x}({address})"),
            None => f.write_fmt(address),
        }
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let kind = if self.is_kernel { "entry" } else { "func" };
        let head = format_args!("{}.{kind} {}", prefix(self.linkage), head(&self.signature, &self.name));
        let Some(body) = &self.body else { return write!(f, "{head};") };
        writeln!(f, "\n{head}\n{{")?;
        let mut depth = 1usize;
        for statement in body {
            depth = depth.saturating_sub(usize::from(matches!(statement, Statement::Close)));
            let indent = if matches!(statement, Statement::Label(..)) { 0 } else { 4 * depth };
            writeln!(f, "{:indent$}{statement}", "")?;
            depth += usize::from(matches!(statement, Statement::Open));
        }
        f.write_char('}')
    }
}

impl Display for Statement {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Statement::Instruction(instruction) => write!(f, "{instruction};"),
            Statement::Declaration(variable) => write!(f, "{variable};"),
            Statement::Label(name, _) => write!(f, "{name}:"),
            Statement::Open => f.write_char('{'),
            Statement::Close => f.write_char('}'),
            Statement::Location(Location { file, line, column }) => write!(f, ".loc {file} {line} {column}"),
            Statement::Pragma(text) => write!(f, ".pragma {};", quoted(text)),
            Statement::Prototype(name, signature) => write!(f, "{name}: .callprototype {};", head(signature, "_")),
            Statement::CallTargets(name, targets) => write!(f, "{name}: .calltargets {};", commas(targets)),
            Statement::BranchTargets(name, targets) => write!(f, "{name}: .branchtargets {};", commas(targets)),
        }
    }
}

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter) -> Result {
        if let Some(guard) = &self.guard {
            write!(f, "@{}{} ", if guard.negated { "!" } else { "" }, guard.register)?;
        }
        f.write_str(&self.opcode)?;
        if self.operands.is_empty() { Ok(()) } else { write!(f, " {}", commas(&self.operands)) }
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Operand::Name(name) => f.write_str(name),
            Operand::Literal(literal) => literal.fmt(f),
            Operand::Offset(name, offset) => write!(f, "{name}{}", plus(*offset)),
            Operand::Element(name, index) => write!(f, "{name}[{index}]"),
            Operand::Not(name) => write!(f, "!{name}"),
            Operand::Address(Some(base), offset) => write!(f, "[{base}{}]", plus(*offset)),
            Operand::Address(None, address) => write!(f, "[{address}]"),
            Operand::Pair(pair) => write!(f, "{}|{}", pair[0], pair[1]),
            Operand::Vector(elements) => write!(f, "{{{}}}", commas(elements)),
            Operand::List(elements) => write!(f, "({})", commas(elements)),
            Operand::Image(parts) => write!(f, "[{}]", commas(parts)),
        }
    }
}
