//! Variables in global, constant and shared memory, and their initial values.

use oxacc_ir::{Extent, Relocation, Space, Symbol, Variable, VariableId};
use oxacc_ptx::ast::{self, Initializer, Literal, SymbolAddress};

use crate::problem::{Problem, Result, invalid, unsupported};
use crate::program::{Global, Program};
use crate::signature::value_type;

/// The largest variable that is accepted, in bytes.
pub const MAX_VARIABLE_BYTES: u64 = 1 << 40;

/// The most bytes of initial values that a program may have, not counting each variable's trailing zeros.
pub const MAX_INITIALIZED_BYTES: u64 = 1 << 30;

const PART_OF_ADDRESS: &str = "a part of an address as an initial value";

pub(crate) fn extent(source: &ast::Variable) -> Result<Extent> {
    if source.dimensions.iter().skip(1).any(Option::is_none) {
        return invalid("only the first dimension of an array may be left out");
    }
    match source.size() {
        Some(size) if size <= MAX_VARIABLE_BYTES => Ok(Extent { size, align: source.alignment() }),
        _ => Err(Problem::Limit(format!("`{}` is larger than {MAX_VARIABLE_BYTES} bytes", source.name))),
    }
}

pub(crate) fn declare(source: &ast::Variable, name: String) -> Result<Variable> {
    let space = match source.space {
        ast::Space::Global => Space::Global,
        ast::Space::Const => Space::Const,
        ast::Space::Shared if source.initializer.is_some() => return invalid("shared memory cannot be initialized"),
        ast::Space::Shared => Space::Shared,
        other => return unsupported(format!("a `.{}` variable outside a function", other.name())),
    };
    if source.range.is_some() {
        return unsupported("a range of names for variables in memory");
    }
    value_type(source.ty)?;
    let Extent { size, align } = extent(source)?;
    let size = (!source.is_dynamic_shared()).then_some(size);
    Ok(Variable { name, space, size, align, initial: Vec::new(), relocations: Vec::new() })
}

/// Gives the variable `id` the initial value of `source`.
pub(crate) fn initialize(program: &mut Program, id: VariableId, source: &ast::Variable) -> Result {
    let Some(initializer) = &source.initializer else { return Ok(()) };
    let listed = if let Initializer::List(values) = initializer { values.len() as u64 } else { 0 };
    let mut shape: Vec<u64> = source.dimensions.iter().map(|length| length.unwrap_or(listed)).collect();
    shape.extend((source.lanes > 1).then_some(u64::from(source.lanes)));
    let mut filler = Filler { program, id, ty: source.ty, address_bytes: 0 };
    filler.fill(initializer, &shape, 0, extent(source)?.size)?;
    let addresses = filler.program.module.variables[id].relocations.len();
    if filler.address_bytes == 8 * addresses { Ok(()) } else { unsupported(PART_OF_ADDRESS) }
}

/// The bits of `literal` as a value of type `ty`.
pub(crate) fn literal_bits(literal: Literal, ty: ast::Type) -> Result<u64> {
    Ok(match (literal, ty) {
        (Literal::Int(value), ast::Type::Pred) => u64::from(value != 0),
        (Literal::Int(value), ast::Type::F32) => u64::from((value as f32).to_bits()),
        (Literal::Int(value), ast::Type::F64) => (value as f64).to_bits(),
        (Literal::Int(value), _) => value.cast_unsigned(),
        (Literal::F32(bits), ast::Type::F32 | ast::Type::B32) => u64::from(bits),
        (Literal::F32(bits), ast::Type::F64) => f64::from(f32::from_bits(bits)).to_bits(),
        (Literal::F64(bits), ast::Type::F64 | ast::Type::B64) => bits,
        (Literal::F64(bits), ast::Type::F32) => u64::from((f64::from_bits(bits) as f32).to_bits()),
        _ => return invalid(format!("`{literal}` is not a value of type `.{}`", ty.name())),
    })
}

struct Filler<'p, 'a> {
    program: &'p mut Program<'a>,
    id: VariableId,
    ty: ast::Type,
    /// How many bytes of addresses it has been given.
    address_bytes: usize,
}

impl Filler<'_, '_> {
    /// Writes the array of dimensions `shape` that takes up `size` bytes from `offset`.
    fn fill(&mut self, initializer: &Initializer, shape: &[u64], offset: u64, size: u64) -> Result {
        match (initializer, shape) {
            (Initializer::List(values), [length, inner @ ..]) if values.len() as u64 <= *length => {
                let stride = size.checked_div(*length).unwrap_or(0);
                values.iter().zip(0..).try_for_each(|(value, i)| self.fill(value, inner, offset + i * stride, stride))
            }
            (Initializer::List(_), [_, ..]) => invalid("there are more initial values than elements"),
            (Initializer::Literal(literal), []) => self.number(literal_bits(*literal, self.ty)?, offset, size),
            (Initializer::Address(address), []) => self.address(address, offset),
            _ => invalid("the braces of this initial value do not match the variable's dimensions"),
        }
    }

    fn number(&mut self, bits: u64, offset: u64, size: u64) -> Result {
        if bits == 0 { Ok(()) } else { self.write(offset, &bits.to_le_bytes()[..size as usize]) }
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> Result {
        let initial = &mut self.program.module.variables[self.id].initial;
        self.program.initialized_bytes += offset + bytes.len() as u64 - initial.len() as u64;
        if self.program.initialized_bytes > MAX_INITIALIZED_BYTES {
            return Err(Problem::Limit(format!("initial values take more than {MAX_INITIALIZED_BYTES} bytes")));
        }
        initial.resize(offset as usize, 0);
        initial.extend_from_slice(bytes);
        Ok(())
    }

    fn address(&mut self, address: &SymbolAddress, offset: u64) -> Result {
        let target = match self.program.globals.get(address.name.as_str()).copied() {
            Some(Global::Variable(id)) => Symbol::Variable(id),
            _ if let Some(id) = self.program.addressable(&address.name) => Symbol::Function(id),
            _ => return invalid(format!("`{}` is not declared", address.name)),
        };
        let relocation = Relocation { offset, target, addend: address.offset, generic: address.generic };
        let variable = &mut self.program.module.variables[self.id];
        // In a packed structure, compilers spell an address as its eight bytes in order.
        let continues = |mask: u64, first: &Relocation| {
            let byte = offset - first.offset;
            byte < 8 && mask == 0xff << (8 * byte) && *first == Relocation { offset: first.offset, ..relocation }
        };
        match (address.mask, self.ty.size()) {
            (None, 8) => variable.relocations.push(relocation),
            (Some(0xff), 1) if Some(offset + 8) <= variable.size => variable.relocations.push(relocation),
            (Some(mask), 1) if variable.relocations.last().is_some_and(|first| continues(mask, first)) => {}
            _ => return unsupported(PART_OF_ADDRESS),
        }
        self.address_bytes += self.ty.size() as usize;
        self.write(offset, &[0; 8][..self.ty.size() as usize])
    }
}
