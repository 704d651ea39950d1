//! Finds the places where an item names another symbol of its module.

use rustc_hash::FxHashSet;

use crate::Span;
use crate::ast::{Function, Initializer, Item, Name, Operand, Statement, Variable};

/// Calls `visit` on each use in `item` of a name that `is_symbol` accepts and that no inner declaration hides.
pub(super) fn for_each(item: &mut Item, is_symbol: impl Fn(&str) -> bool, visit: impl FnMut(&mut Name, Span)) {
    let mut walk = Walk { is_symbol, visit, hidden: FxHashSet::default(), hidden_in_order: Vec::new() };
    match item {
        Item::Function(function) => walk.function(function),
        Item::Variable(variable) => walk.variable(variable),
        Item::Alias(_) | Item::File(_) | Item::Pragma(_) => {}
    }
}

struct Walk<S, V> {
    is_symbol: S,
    visit: V,
    /// The module's symbols that a declaration in an open scope hides.
    hidden: FxHashSet<Name>,
    hidden_in_order: Vec<Name>,
}

impl<S: Fn(&str) -> bool, V: FnMut(&mut Name, Span)> Walk<S, V> {
    fn function(&mut self, function: &mut Function) {
        let signature = &function.signature;
        signature.returns.iter().chain(&signature.params).for_each(|parameter| self.declare(&parameter.name));
        let mut scopes = Vec::new();
        for statement in function.body.iter_mut().flatten() {
            match statement {
                // A branch names only labels, which may not be declared yet.
                Statement::Instruction(instruction) if instruction.mnemonic() == "bra" => {}
                Statement::Instruction(instruction) => {
                    instruction.operands.iter_mut().for_each(|operand| self.operand(operand, instruction.span));
                }
                Statement::Declaration(variable) => {
                    self.declare(&variable.name);
                    self.variable(variable);
                }
                Statement::CallTargets(name, targets) => {
                    self.declare(name);
                    targets.iter_mut().for_each(|target| self.name(target, function.span));
                }
                Statement::Prototype(name, _) | Statement::BranchTargets(name, _) => self.declare(name),
                Statement::Open => scopes.push(self.hidden_in_order.len()),
                Statement::Close => {
                    for name in self.hidden_in_order.drain(scopes.pop().unwrap_or(0)..) {
                        self.hidden.remove(&name);
                    }
                }
                Statement::Label(..) | Statement::Location(_) | Statement::Pragma(_) => {}
            }
        }
    }

    fn declare(&mut self, name: &Name) {
        if (self.is_symbol)(name) && self.hidden.insert(name.clone()) {
            self.hidden_in_order.push(name.clone());
        }
    }

    fn name(&mut self, name: &mut Name, span: Span) {
        if (self.is_symbol)(name) && !self.hidden.contains(name) {
            (self.visit)(name, span);
        }
    }

    fn operand(&mut self, operand: &mut Operand, span: Span) {
        match operand {
            Operand::Name(name)
            | Operand::Offset(name, _)
            | Operand::Element(name, _)
            | Operand::Address(Some(name), _) => self.name(name, span),
            Operand::Vector(parts) | Operand::List(parts) | Operand::Image(parts) => {
                parts.iter_mut().for_each(|part| self.operand(part, span));
            }
            Operand::Literal(_) | Operand::Not(_) | Operand::Address(None, _) | Operand::Pair(_) => {}
        }
    }

    fn variable(&mut self, variable: &mut Variable) {
        if let Some(initializer) = &mut variable.initializer {
            self.initializer(initializer, variable.span);
        }
    }

    fn initializer(&mut self, initializer: &mut Initializer, span: Span) {
        match initializer {
            Initializer::List(values) => values.iter_mut().for_each(|value| self.initializer(value, span)),
            Initializer::Address(address) => self.name(&mut address.name, span),
            Initializer::Literal(_) => {}
        }
    }
}
