//! Lowers one function: its parameters, declarations, labels and scopes.
//!
//! The entry block holds only the set-up of parameters, and jumps to the first statement.

use oxacc_ir::{Builder, EntityRef, Function, Op, Register, Terminator, Type, Value};
use oxacc_ptx::ast::{self, Statement};
use oxacc_ptx::{Diagnostic, Span};

use crate::problem::{Result, invalid, unsupported};
use crate::program::Program;
use crate::scope::{Binding, Range, Scopes};
use crate::signature::{scalar_type, value_type};
use crate::variable;

/// The state of lowering one function. Operands and instructions add their methods in their own modules.
pub(crate) struct Lowering<'f, 'a> {
    pub b: Builder<'f>,
    pub program: &'f mut Program<'a>,
    pub scopes: Scopes<'a>,
    /// While set, a write leaves its register as it was unless this holds.
    pub guard: Option<Value>,
    /// The flag that `add.cc` sets and `addc` reads.
    pub carry: Register,
    result: Option<Register>,
}

pub(crate) fn lower<'a>(
    program: &mut Program<'a>,
    function: &mut Function,
    source: &'a ast::Function,
) -> std::result::Result<(), Diagnostic> {
    let (entry, carry) = (function.entry, function.registers.push(Type::Bool));
    let b = Builder::new(function, entry);
    let mut lowering = Lowering { b, program, scopes: Scopes::default(), guard: None, carry, result: None };
    lowering.b.location.ptx_line = lowering.program.line(source.span);
    lowering.scopes.open();
    lowering.parameters(source).map_err(|problem| problem.at(source.span))?;
    let first = lowering.b.function.add_block();
    lowering.b.jump(first);
    lowering.b.block = first;

    let body = source.body.as_deref().unwrap_or_default();
    let mut labels = labels_by_scope(body).into_iter();
    for statement in std::iter::once(&Statement::Open).chain(body) {
        let span = match statement {
            Statement::Open => {
                lowering.scopes.open();
                for (name, span) in labels.next().unwrap_or_default() {
                    let block = lowering.b.function.add_block();
                    lowering.scopes.bind(name, Binding::Label(block)).map_err(|problem| problem.at(span))?;
                }
                continue;
            }
            Statement::Instruction(instruction) => instruction.span,
            Statement::Declaration(variable) => variable.span,
            _ => source.span,
        };
        lowering.statement(statement).map_err(|problem| problem.at(span))?;
    }
    lowering.return_to_caller();
    Ok(())
}

/// The labels of each scope, in the order in which the scopes open.
fn labels_by_scope(body: &[Statement]) -> Vec<Vec<(&str, Span)>> {
    let (mut labels, mut open) = (vec![Vec::new()], Vec::new());
    for statement in body {
        match statement {
            Statement::Open => {
                open.push(labels.len());
                labels.push(Vec::new());
            }
            Statement::Close => drop(open.pop()),
            Statement::Label(name, span) => labels[open.last().copied().unwrap_or(0)].push((name.as_str(), *span)),
            _ => {}
        }
    }
    labels
}

impl<'a> Lowering<'_, 'a> {
    fn parameters(&mut self, source: &'a ast::Function) -> Result {
        let signature = &source.signature;
        if source.is_kernel {
            let mut parameters = signature.params.iter().zip(0..);
            return parameters.try_for_each(|(it, index)| self.scopes.bind(&it.name, Binding::KernelParameter(index)));
        }
        let mut values = self.b.function.params().to_vec().into_iter();
        let results = signature.returns.iter().map(|result| (result, true));
        for (variable, is_result) in results.chain(signature.params.iter().map(|parameter| (parameter, false))) {
            let binding = if let Some(ty) = scalar_type(variable)? {
                let register = self.b.function.registers.push(ty);
                if is_result {
                    self.result = Some(register);
                } else if let Some(value) = values.next() {
                    self.b.set(register, value);
                }
                match variable.space {
                    ast::Space::Reg => Binding::Registers { first: register, lanes: 1 },
                    _ => Binding::ScalarParameter(register),
                }
            } else {
                let Some(address) = values.next() else { continue };
                Binding::ArrayParameter(address)
            };
            self.scopes.bind(&variable.name, binding)?;
        }
        Ok(())
    }

    fn statement(&mut self, statement: &'a Statement) -> Result {
        match statement {
            Statement::Instruction(instruction) => {
                self.b.location.ptx_line = self.program.line(instruction.span);
                return self.instruction(instruction);
            }
            Statement::Declaration(variable) => return self.declare(variable),
            Statement::Prototype(name, signature) => return self.scopes.bind(name, Binding::Prototype(signature)),
            Statement::CallTargets(name, targets) => return self.scopes.bind(name, Binding::CallTargets(targets)),
            Statement::BranchTargets(name, targets) => return self.scopes.bind(name, Binding::BranchTargets(targets)),
            Statement::Label(name, _) => {
                let block = self.label(name)?;
                self.b.jump(block);
                self.b.block = block;
            }
            Statement::Close => self.scopes.close(),
            Statement::Location(location) => {
                let file = self.program.files.get(&location.file).filter(|_| location.line != 0);
                self.b.location.source = file.map(|&file| (file, location.line));
            }
            // Pragmas are advice to the assembler.
            Statement::Open | Statement::Pragma(_) => {}
        }
        Ok(())
    }

    fn declare(&mut self, source: &'a ast::Variable) -> Result {
        use ast::Space::{Const, Global, Local, Param, Reg, Shared};
        if matches!(source.space, Reg | Param | Local) && source.initializer.is_some() {
            return invalid(format!("a `.{}` variable cannot be initialized", source.space.name()));
        }
        let binding = match (source.space, source.range) {
            (Reg, _) if !source.dimensions.is_empty() => return invalid("registers cannot form an array"),
            (Reg, None) => Binding::new_registers(self.b.function, value_type(source.ty)?, source.lanes),
            (space, Some(count)) if space == Reg || (space == Param && scalar_type(source)?.is_some()) => {
                let range =
                    Range { count, ty: value_type(source.ty)?, lanes: source.lanes, are_parameters: space == Param };
                return self.scopes.bind_range(&source.name, range);
            }
            (_, Some(_)) => return unsupported("a range of names for variables in memory"),
            (Param, None) if let Some(ty) = scalar_type(source)? => {
                Binding::ScalarParameter(self.b.function.registers.push(ty))
            }
            (Param, None) => {
                let slot = self.b.function.slots.push(variable::extent(source)?);
                Binding::ArrayParameter(self.at_entry(|b| b.inst(Op::SlotAddress(slot), Type::I64, &[])))
            }
            (Local, None) => Binding::Slot(self.b.function.slots.push(variable::extent(source)?)),
            (Global | Const | Shared, None) => {
                let name = format!("{}$v{}", source.name, self.program.module.variables.next_key().index());
                let id = self.program.add_variable(source, name)?;
                variable::initialize(self.program, id, source)?;
                Binding::Variable(id)
            }
        };
        self.scopes.bind(&source.name, binding)
    }

    /// Builds at the end of the entry block, where a value reaches every use.
    pub fn at_entry<T>(&mut self, build: impl FnOnce(&mut Builder) -> T) -> T {
        let block = std::mem::replace(&mut self.b.block, self.b.function.entry);
        let result = build(&mut self.b);
        self.b.block = block;
        result
    }

    /// Ends the block. Anything that follows before a label is unreachable.
    pub fn end_block(&mut self, terminator: Terminator) {
        self.b.terminate(terminator);
        self.b.block = self.b.function.add_block();
    }

    pub fn return_to_caller(&mut self) {
        let value = self.result.map(|register| self.b.get(register));
        self.end_block(Terminator::Return(value));
    }
}
