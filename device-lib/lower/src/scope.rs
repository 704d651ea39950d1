//! What the names inside a function stand for.

use oxacc_ir::{Block, Function, Register, Slot, Type, Value, VariableId};
use oxacc_ptx::ast;
use rustc_hash::FxHashMap;

use crate::problem::{Result, invalid};

#[derive(Clone, Copy)]
pub(crate) enum Binding<'a> {
    /// A register, or the consecutive registers of a vector.
    Registers {
        first: Register,
        lanes: u8,
    },
    /// A scalar in `.param` that is passed to or from a device function.
    ScalarParameter(Register),
    /// An array in `.param` that is passed to or from a device function, at this local address.
    ArrayParameter(Value),
    /// A kernel's parameter, by position.
    KernelParameter(u32),
    Slot(Slot),
    Variable(VariableId),
    Label(Block),
    Prototype(&'a ast::Signature),
    CallTargets(&'a [ast::Name]),
    BranchTargets(&'a [ast::Name]),
}

impl Binding<'_> {
    pub fn new_registers(function: &mut Function, ty: Type, lanes: u8) -> Self {
        let first = function.registers.next_key();
        function.registers.extend((0..lanes).map(|_| ty));
        Self::Registers { first, lanes }
    }
}

/// `%r<count>`. Its registers are made when they are first named, since most never are.
#[derive(Clone, Copy)]
pub(crate) struct Range {
    pub count: u32,
    pub ty: Type,
    pub lanes: u8,
    /// These are scalars in `.param`.
    pub are_parameters: bool,
}

#[derive(Default)]
struct Scope<'a> {
    names: FxHashMap<&'a str, Binding<'a>>,
    ranges: FxHashMap<&'a str, Range>,
}

/// The open scopes, innermost last.
#[derive(Default)]
pub(crate) struct Scopes<'a>(Vec<Scope<'a>>);

impl<'a> Scopes<'a> {
    pub fn open(&mut self) {
        self.0.push(Scope::default());
    }

    pub fn close(&mut self) {
        self.0.pop();
    }

    pub fn bind(&mut self, name: &'a str, binding: Binding<'a>) -> Result {
        once(name, self.0.last_mut().and_then(|scope| scope.names.insert(name, binding)))
    }

    pub fn bind_range(&mut self, prefix: &'a str, range: Range) -> Result {
        once(prefix, self.0.last_mut().and_then(|scope| scope.ranges.insert(prefix, range)))
    }

    pub fn find(&mut self, name: &'a str, function: &mut Function) -> Option<Binding<'a>> {
        self.0.iter_mut().rev().find_map(|scope| {
            if let Some(&binding) = scope.names.get(name) {
                return Some(binding);
            }
            let (prefix, digits) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
            let range = scope.ranges.get(prefix).filter(|range| digits.parse().is_ok_and(|n: u32| n < range.count))?;
            let binding = if range.are_parameters {
                Binding::ScalarParameter(function.registers.push(range.ty))
            } else {
                Binding::new_registers(function, range.ty, range.lanes)
            };
            scope.names.insert(name, binding);
            Some(binding)
        })
    }
}

fn once<T>(name: &str, earlier: Option<T>) -> Result {
    earlier.map_or(Ok(()), |_| invalid(format!("`{name}` is declared twice in one scope")))
}
