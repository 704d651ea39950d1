//! Writing the text form. Only the blocks that the entry reaches appear.

use std::fmt::{self, Display, Formatter};

use crate::analysis::Cfg;
use crate::*;

impl Display for Module {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for path in self.files.values() {
            writeln!(f, "file {path}")?;
        }
        for variable in self.variables.values() {
            write!(f, "variable @{} {}", variable.name, variable.space)?;
            if let Some(size) = variable.size {
                write!(f, " size {size}")?;
            }
            write!(f, " align {}", variable.align)?;
            if !variable.initial.is_empty() {
                f.write_str(" bytes ")?;
                variable.initial.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
            }
            for &Relocation { offset, target, addend, generic } in &variable.relocations {
                let kind = if generic { "generic_address" } else { "address" };
                write!(f, " {kind}({offset}, {}, {addend})", symbol(Some(self), target))?;
            }
            writeln!(f)?;
        }
        for function in self.functions.values() {
            writeln!(f)?;
            Writer { module: Some(self), function }.fmt(f)?;
        }
        Ok(())
    }
}

/// Without its module, a function shows symbols by number.
impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Writer { module: None, function: self }.fmt(f)
    }
}

impl Function {
    /// One instruction in the text form.
    pub fn display_inst(&self, inst: Value) -> impl Display {
        fmt::from_fn(move |f| Writer { module: None, function: self }.inst(f, inst))
    }
}

impl Display for Extent {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "[{}, {}]", self.size, self.align)
    }
}

fn symbol(module: Option<&Module>, symbol: Symbol) -> String {
    match symbol {
        Symbol::Function(id) if let Some(found) = module.and_then(|m| m.functions.get(id)) => {
            format!("@{}", found.name)
        }
        Symbol::Variable(id) if let Some(found) = module.and_then(|m| m.variables.get(id)) => {
            format!("@{}", found.name)
        }
        Symbol::Function(id) => id.to_string(),
        Symbol::Variable(id) => id.to_string(),
    }
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// The list in parentheses, or nothing if it is empty.
fn arguments(items: impl IntoIterator<Item = String>) -> String {
    let list = list(items);
    if list.is_empty() { list } else { format!("({list})") }
}

struct Writer<'a> {
    module: Option<&'a Module>,
    function: &'a Function,
}

impl Display for Writer<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let function = self.function;
        self.header(f)?;
        for (slot, extent) in &function.slots {
            writeln!(f, "    {slot} = {extent}")?;
        }
        for (register, ty) in &function.registers {
            writeln!(f, "    {register} = {ty}")?;
        }
        for &block in Cfg::new(function).order() {
            let data = &function.blocks[block];
            let params = data.params.iter().map(|&param| format!("{param}: {}", function.ty(param)));
            writeln!(f, "{block}{}:", arguments(params))?;
            for &inst in &data.insts {
                f.write_str("    ")?;
                self.inst(f, inst)?;
                writeln!(f)?;
            }
            f.write_str("    ")?;
            self.terminator(f, &data.terminator)?;
            writeln!(f)?;
        }
        writeln!(f, "}}")
    }
}

impl Writer<'_> {
    fn header(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let function = self.function;
        if let Some(kernel) = &function.kernel {
            let parameters = kernel.parameters.iter().map(|parameter| match parameter.scalar {
                Some(ty) if parameter.extent == Extent { size: ty.bytes().into(), align: ty.bytes() } => ty.to_string(),
                Some(ty) => format!("{ty} {}", parameter.extent),
                None => parameter.extent.to_string(),
            });
            write!(f, "kernel @{}({})", function.name, list(parameters))?;
            for (name, limit) in [("max_block", kernel.max_block), ("required_block", kernel.required_block)] {
                if let Some([x, y, z]) = limit {
                    write!(f, " {name}({x}, {y}, {z})")?;
                }
            }
        } else {
            let types = function.params().iter().map(|&param| function.ty(param).to_string());
            write!(f, "function @{}({})", function.name, list(types))?;
        }
        if function.returns != Type::Void {
            write!(f, " -> {}", function.returns)?;
        }
        writeln!(f, " {{")
    }

    fn inst(&self, f: &mut Formatter<'_>, inst: Value) -> fmt::Result {
        let data = &self.function.values[inst];
        let Def::Inst(op, operands) = &data.def else { return f.write_str(&self.value(inst)) };
        if data.ty != Type::Void {
            write!(f, "{inst}: {} = ", data.ty)?;
        }
        let subject = match *op {
            Op::VariableAddress(id) => Some(symbol(self.module, Symbol::Variable(id))),
            Op::FunctionAddress(id) | Op::Call(id) => Some(symbol(self.module, Symbol::Function(id))),
            Op::ParameterAddress(number) | Op::StackAllocate(number) => Some(number.to_string()),
            Op::SlotAddress(slot) => Some(slot.to_string()),
            Op::Get(register) | Op::Set(register) => Some(register.to_string()),
            Op::Backend { code, .. } => Some(code.to_string()),
            _ => None,
        };
        let operands = list(subject.into_iter().chain(operands.iter().map(|&operand| self.value(operand))));
        f.write_str(format!("{op} {operands}").trim_end())?;
        location(f, data.location)
    }

    fn terminator(&self, f: &mut Formatter<'_>, terminator: &Terminator) -> fmt::Result {
        let edge = |edge: &Edge| format!("{}{}", edge.target, arguments(edge.args.iter().map(|&arg| self.value(arg))));
        match terminator {
            Terminator::Jump(to) => write!(f, "jump {}", edge(to)),
            Terminator::Branch { condition, uniform, edges } => {
                let uniform = if *uniform { ".uniform" } else { "" };
                write!(f, "branch{uniform} {}, {}", self.value(*condition), list(edges.iter().map(edge)))
            }
            Terminator::Return(Some(value)) => write!(f, "return {}", self.value(*value)),
            Terminator::Return(None) => f.write_str("return"),
            Terminator::Exit => f.write_str("exit"),
            Terminator::Trap(place) => f.write_str("trap").and_then(|()| location(f, *place)),
            Terminator::Unreachable => f.write_str("unreachable"),
        }
    }

    fn value(&self, value: Value) -> String {
        let Some(ValueData { ty, def, .. }) = self.function.values.get(value) else { return value.to_string() };
        match (def, *ty) {
            (Def::Undefined, _) => format!("undef:{ty}"),
            (&Def::Const(bits), Type::Bool) => (bits != 0).to_string(),
            (&Def::Const(bits), Type::F32)
                if let number = f32::from_bits(bits as u32)
                    && !number.is_nan() =>
            {
                format!("{number:?}:{ty}")
            }
            (&Def::Const(bits), Type::F64)
                if let number = f64::from_bits(bits)
                    && !number.is_nan() =>
            {
                format!("{number:?}:{ty}")
            }
            (&Def::Const(bits), Type::F32 | Type::F64) => format!("{bits:#x}:{ty}"),
            (&Def::Const(bits), _) => format!("{}:{ty}", ty.sign_extend(bits)),
            _ => value.to_string(),
        }
    }
}

fn location(f: &mut Formatter<'_>, location: Location) -> fmt::Result {
    match location {
        _ if !f.alternate() || location == Location::default() => Ok(()),
        Location { ptx_line, source: Some((file, line)) } => write!(f, " !{ptx_line},{file},{line}"),
        Location { ptx_line, source: None } => write!(f, " !{ptx_line}"),
    }
}
