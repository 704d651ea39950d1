//! Writes the IR as PTX. This file has module scope.

mod function;
mod instruction;
mod legalize;

use std::fmt::{self, Display, Write};

use oxacc_ir::{EntityRef, EntitySet, Function, Module, Op, Space, Symbol, Type, Variable};
use oxacc_lower::spelling::{SYSTEM_CALLS, signature_of};

use crate::analysis::contains;
use crate::target::Target;

/// Something in the IR that cannot be written as PTX. The module is then only linked.
#[derive(Debug, thiserror::Error)]
#[error("{0} cannot be written back as PTX")]
pub struct Unsupported(String);

impl From<fmt::Error> for Unsupported {
    fn from(_: fmt::Error) -> Self {
        Self("this text".into())
    }
}

type Result<T = ()> = std::result::Result<T, Unsupported>;

pub(crate) fn emit(mut module: Module, target: Target) -> Result<String> {
    module.functions.values_mut().for_each(|function| legalize::run(function, target));
    let mut out = format!(".version {}\n.target sm_{}\n.address_size 64\n\n", target.version, target.sm);
    for (id, path) in &module.files {
        writeln!(out, "{}", oxacc_ptx::ast::File { index: id.index() as u32 + 1, path: path.clone() })?;
    }
    for &(name, call) in SYSTEM_CALLS {
        if module.functions.values().any(|function| contains(function, |op| op == Op::CallSystem(call))) {
            let (parameters, returns) = signature_of(call);
            writeln!(out, ".extern .func {};", signature(name, parameters, returns)?)?;
        }
    }
    for function in module.functions.values().filter(|function| function.kernel.is_none()) {
        writeln!(out, "{};", head(function)?)?;
    }
    let mut declared_ahead = EntitySet::new();
    for (id, variable) in &module.variables {
        for relocation in &variable.relocations {
            match relocation.target {
                Symbol::Variable(later) if later > id && declared_ahead.insert(later) => {
                    writeln!(out, ".extern {};", declarator(&module.variables[later])?)?;
                }
                _ => {}
            }
        }
        write_variable(&mut out, &module, variable)?;
    }
    for function in module.functions.values() {
        writeln!(out, "\n{}", head(function)?)?;
        function::write_body(&mut out, &module, function, target)?;
    }
    Ok(out)
}

fn head(function: &Function) -> Result<String> {
    let Some(info) = &function.kernel else {
        let parameters: Vec<_> = function.params().iter().map(|&param| function.ty(param)).collect();
        return Ok(format!(".func {}", signature(&function.name, &parameters, function.returns)?));
    };
    let parameters = info.parameters.iter().enumerate().map(|(index, parameter)| match parameter.scalar {
        Some(ty) if parameter.extent.align == ty.bytes() => format!("\n    .param .b{} %in{index}", ty.bits()),
        _ => format!("\n    .param .align {} .b8 %in{index}[{}]", parameter.extent.align, parameter.extent.size),
    });
    let mut head = format!(".visible .entry {} ({})", function.name, parameters.collect::<Vec<_>>().join(","));
    for (directive, shape) in [("maxntid", info.max_block), ("reqntid", info.required_block)] {
        shape.map_or(Ok(()), |[x, y, z]| write!(head, "\n.{directive} {x}, {y}, {z}"))?;
    }
    Ok(head)
}

/// A device function's interface. All parameters are untyped, so that any indirect call of the right sizes matches.
fn signature(name: &str, parameters: &[Type], returns: Type) -> Result<String> {
    if parameters.contains(&Type::Bool) || returns == Type::Bool {
        return Err(Unsupported("a predicate that is passed between functions".into()));
    }
    let result = if returns == Type::Void { String::new() } else { format!("(.param .b{} %out) ", returns.bits()) };
    let parameters = parameters.iter().enumerate().map(|(index, ty)| format!(".param .b{} %in{index}", ty.bits()));
    Ok(format!("{result}{name} ({})", parameters.collect::<Vec<_>>().join(", ")))
}

/// The width of the elements that a variable is written in. Before PTX 7.1 an address can initialise only a whole word.
fn element_size(variable: &Variable) -> usize {
    let mut ends = variable.relocations.iter().map(|relocation| relocation.offset).chain(variable.size);
    if !variable.relocations.is_empty() && ends.all(|offset| offset % 8 == 0) { 8 } else { 1 }
}

fn declarator(variable: &Variable) -> Result<String> {
    let (Variable { name, space, .. }, unit) = (variable, element_size(variable) as u64);
    let length = match variable.size {
        None => String::new(),
        Some(0) => return Err(Unsupported(format!("the empty variable `{name}`"))),
        Some(size) => (size / unit).to_string(),
    };
    Ok(format!("{} .align {} .u{} {name}[{length}]", dotted(*space), variable.align.max(unit as u32), 8 * unit))
}

fn write_variable(out: &mut String, module: &Module, variable: &Variable) -> Result {
    let linkage = match (variable.space, variable.size) {
        (_, None) => ".extern ",
        (Space::Shared, _) => "",
        _ => ".visible ",
    };
    write!(out, "{linkage}{}", declarator(variable)?)?;
    let unit = element_size(variable);
    let number =
        |bytes: &[u8]| bytes.iter().rev().fold(0, |value: u64, &byte| value << 8 | u64::from(byte)).to_string();
    let mut elements: Vec<_> = variable.initial.chunks(unit).map(number).collect();
    for relocation in &variable.relocations {
        let (first, count) = (relocation.offset as usize / unit, 8 / unit);
        elements.resize(elements.len().max(first + count), "0".into());
        let base = match relocation.target {
            Symbol::Function(id) => module.functions[id].name.clone(),
            Symbol::Variable(id) if relocation.generic => format!("generic({})", module.variables[id].name),
            Symbol::Variable(id) => module.variables[id].name.clone(),
        };
        let address = format!("{base}{}", plus(relocation.addend));
        for (element, byte) in elements[first..][..count].iter_mut().zip(0..) {
            *element = if count == 1 { address.clone() } else { format!("{:#x}({address})", 0xffu64 << (8 * byte)) };
        }
    }
    if !elements.is_empty() {
        write!(out, " = {{{}}}", elements.join(","))?;
    }
    Ok(out.write_str(";\n")?)
}

/// The modifier that names a state space.
fn dotted(space: Space) -> &'static str {
    match space {
        Space::Generic => "",
        Space::Global => ".global",
        Space::Const => ".const",
        Space::Shared => ".shared",
        Space::Local => ".local",
        Space::Param => ".param",
    }
}

fn plus(offset: i64) -> impl Display {
    fmt::from_fn(move |f| if offset == 0 { Ok(()) } else { write!(f, "+{offset}") })
}
