//! Replacing values in bulk, which stands in for use lists.

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;

use crate::{Function, Value};

/// A set of replacements. They chain: a replacement may itself be replaced.
#[derive(Clone, Debug, Default)]
pub struct Substitution {
    replacements: SecondaryMap<Value, PackedOption<Value>>,
    any: bool,
}

impl Substitution {
    /// Makes uses of `old` use `new`.
    pub fn replace(&mut self, old: Value, new: Value) {
        let new = self.resolve(new);
        if old != new {
            self.replacements[old] = new.into();
            self.any = true;
        }
    }

    /// What stands for a value in the end.
    pub fn resolve(&self, mut value: Value) -> Value {
        while let Some(next) = self.replacements[value].expand() {
            value = next;
        }
        value
    }

    /// Whether nothing is replaced.
    pub fn is_empty(&self) -> bool {
        !self.any
    }

    /// Rewrites every use in the function, and takes the replaced instructions out of their blocks.
    pub fn apply(&self, function: &mut Function) {
        if self.is_empty() {
            return;
        }
        for block in function.blocks.keys() {
            function.blocks[block].insts.retain(|&inst| self.replacements[inst].is_none());
            function.map_uses(block, |value| self.resolve(value));
        }
    }
}
