//! An instruction being decoded. A handler takes the modifiers that it understands; one left over is an error.

use oxacc_ir::Rounding;
use oxacc_ptx::ast::{Instruction, Operand, Type};
use smallvec::SmallVec;

use crate::problem::{Result, invalid, unsupported};
use crate::spelling::{ROUNDINGS, meaning};

pub(super) const INTEGERS: &[Type] = &[Type::U16, Type::U32, Type::U64, Type::S16, Type::S32, Type::S64];
pub(super) const WORDS: &[Type] = &[Type::U32, Type::S32];
pub(super) const BITS: &[Type] = &[Type::B16, Type::B32, Type::B64];
pub(super) const BYTES: &[Type] = &[Type::B8, Type::U8, Type::S8];
pub(super) const FLOATS: &[Type] = &[Type::F32, Type::F64];
pub(super) const HALVES: &[Type] = &[Type::F16, Type::F16x2];

pub(super) struct Inst<'a> {
    pub mnemonic: &'a str,
    pub operands: &'a [Operand],
    opcode: &'a str,
    modifiers: SmallVec<&'a str, 8>,
}

impl<'a> Inst<'a> {
    pub fn new(instruction: &'a Instruction) -> Self {
        let mut parts = instruction.opcode.split('.');
        let mnemonic = parts.next().unwrap_or_default();
        Self { mnemonic, operands: &instruction.operands, opcode: &instruction.opcode, modifiers: parts.collect() }
    }

    /// Whether the last modifier is a floating-point type.
    pub fn is_float(&self) -> bool {
        self.modifiers.last().is_some_and(|last| last.starts_with('f') || last.starts_with("bf"))
    }

    /// Takes the first modifier that `lookup` knows.
    pub fn take<T>(&mut self, lookup: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (index, found) = self.modifiers.iter().enumerate().find_map(|(i, text)| Some((i, lookup(text)?)))?;
        self.modifiers.remove(index);
        Some(found)
    }

    /// Takes the first modifier that is in `table`.
    pub fn choice<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        self.take(|text| meaning(table, text))
    }

    /// As [`Self::choice`], where the instruction must have one.
    pub fn required<T: Copy>(&mut self, table: &[(&str, T)]) -> Result<T> {
        self.choice(table).map_or_else(|| self.refuse(), Ok)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.choice(&[(name, ())]).is_some()
    }

    /// Takes `.rn`, `.rz`, `.rm` or `.rp`, followed by `suffix`.
    pub fn rounding(&mut self, suffix: &str) -> Option<Rounding> {
        self.take(|text| meaning(ROUNDINGS, text.strip_suffix(suffix)?))
    }

    /// Takes the next type, which must be in one of the `allowed` lists.
    pub fn ty(&mut self, allowed: &[&[Type]]) -> Result<Type> {
        match self.take(Type::named) {
            Some(ty) if allowed.iter().any(|list| list.contains(&ty)) => Ok(ty),
            _ => self.refuse(),
        }
    }

    /// Takes `.v2` or `.v4`, and gives 1 without either.
    pub fn vector(&mut self) -> usize {
        self.choice(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
    }

    /// The operands, of which there must be `N`.
    pub fn operands<const N: usize>(&self) -> Result<[&'a Operand; N]> {
        self.operands.as_array().map_or_else(|| self.wrong_count(N), |operands| Ok(operands.each_ref()))
    }

    pub fn wrong_count<T>(&self, expected: usize) -> Result<T> {
        invalid(format!("`{}` takes {expected} operands, not {}", self.opcode, self.operands.len()))
    }

    pub fn refuse<T>(&self) -> Result<T> {
        unsupported(format!("the instruction `{}`", self.opcode))
    }

    /// Checks that the handler understood every modifier.
    pub fn finish(&self) -> Result {
        self.modifiers.first().map_or(Ok(()), |text| unsupported(format!("`.{text}` in `{}`", self.opcode)))
    }
}
