//! A linked program: its functions, its variables and the names of its source files.

use cranelift_entity::{PrimaryMap, entity_impl};

use crate::{Function, Space};

/// A function of a [`Module`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(u32);
entity_impl!(FunctionId, "f");

/// A variable of a [`Module`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VariableId(u32);
entity_impl!(VariableId, "g");

/// A source file of a [`Module`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(u32);
entity_impl!(FileId, "file");

/// A program in which every symbol is defined.
#[derive(Clone, Debug, Default)]
pub struct Module {
    /// Kernels and device functions, with unique names.
    pub functions: PrimaryMap<FunctionId, Function>,
    /// Variables in global, constant and shared memory, with unique names.
    pub variables: PrimaryMap<VariableId, Variable>,
    /// The paths that `.file` directives name.
    pub files: PrimaryMap<FileId, String>,
}

impl Module {
    /// The kernel or device function of that name.
    pub fn function_named(&self, name: &str) -> Option<FunctionId> {
        self.functions.iter().find_map(|(id, function)| (function.name == name).then_some(id))
    }

    /// The variable of that name.
    pub fn variable_named(&self, name: &str) -> Option<VariableId> {
        self.variables.iter().find_map(|(id, variable)| (variable.name == name).then_some(id))
    }
}

/// A variable that lives outside any function's frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    /// The symbol.
    pub name: String,
    /// `Global`, `Const` or `Shared`.
    pub space: Space,
    /// The size in bytes. `None` is the launch's dynamic shared memory.
    pub size: Option<u64>,
    /// A power of two.
    pub align: u32,
    /// The first bytes of the initial value; the rest are zero.
    pub initial: Vec<u8>,
    /// The addresses within the initial value.
    pub relocations: Vec<Relocation>,
}

/// An address that is written over eight bytes of a variable when the module is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Relocation {
    /// Where in the variable.
    pub offset: u64,
    /// Whose address.
    pub target: Symbol,
    /// Added to the address.
    pub addend: i64,
    /// Whether a variable's address is generic, or in its own space.
    pub generic: bool,
}

/// Something with an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Symbol {
    Function(FunctionId),
    Variable(VariableId),
}
