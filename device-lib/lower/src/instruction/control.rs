//! Branches, calls and returns.

use oxacc_ir::{Block, IntCondition, Op, Terminator, Type, Value};
use oxacc_ptx::ast::{self, Guard, Operand};

use super::decode::Inst;
use crate::function::Lowering;
use crate::problem::{Result, invalid};
use crate::program::Global;
use crate::scope::Binding;
use crate::{signature, spelling};

/// What a call calls, and the types that it takes and gives.
struct Callee {
    op: Op,
    parameters: Vec<Type>,
    returns: Type,
}

impl<'a> Lowering<'_, 'a> {
    pub(super) fn bra(&mut self, inst: &mut Inst<'a>, guard: Option<&'a Guard>) -> Result {
        let (uniform, [Operand::Name(label)]) = (inst.flag("uni"), inst.operands()?) else {
            return invalid("`bra` takes a label");
        };
        let target = self.label(label)?;
        let Some(guard) = guard else {
            self.end_block(Terminator::Jump(target.into()));
            return Ok(());
        };
        let (condition, next) = (self.predicate(&guard.register, false)?, self.b.function.add_block());
        let edges = if guard.negated { [next, target] } else { [target, next] }.map(Into::into);
        self.b.terminate(Terminator::Branch { condition, uniform, edges });
        self.b.block = next;
        Ok(())
    }

    pub(super) fn brx(&mut self, inst: &mut Inst<'a>) -> Result {
        inst.required(&[("idx", ())])?;
        let (uniform, [index, list]) = (inst.flag("uni"), inst.operands()?);
        let Some(Binding::BranchTargets(labels)) = self.binding(list) else {
            return invalid(format!("`{list}` is not a `.branchtargets` list"));
        };
        let index = self.read(index, ast::Type::U32)?;
        let targets = labels.iter().map(|label| self.label(label)).collect::<Result<Vec<_>>>()?;
        self.search(index, 0, &targets, uniform);
        Ok(())
    }

    /// Branches to `targets[index - first]` by halving.
    fn search(&mut self, index: Value, first: usize, targets: &[Block], uniform: bool) {
        if let [only] = targets {
            return self.end_block(Terminator::Jump((*only).into()));
        }
        let (low, high) = targets.split_at(targets.len() / 2);
        let blocks = [(); 2].map(|()| self.b.function.add_block());
        let condition = self.b.compare_const(IntCondition::LtU, index, (first + low.len()) as i64);
        self.b.terminate(Terminator::Branch { condition, uniform, edges: blocks.map(Into::into) });
        for (block, first, targets) in [(blocks[0], first, low), (blocks[1], first + low.len(), high)] {
            self.b.block = block;
            self.search(index, first, targets, uniform);
        }
    }

    pub(super) fn ret(&mut self, inst: &mut Inst<'a>) -> Result {
        let (_, []) = (inst.flag("uni"), inst.operands()?);
        self.return_to_caller();
        Ok(())
    }

    /// `call (result), function, (arguments), prototype`, where all but the function may be missing.
    pub(super) fn call(&mut self, inst: &mut Inst<'a>) -> Result {
        inst.flag("uni");
        let (results, rest) = leading_list(inst.operands);
        let Some((target @ Operand::Name(name), rest)) = rest.split_first() else {
            return invalid("expected the function to call");
        };
        let (arguments, rest) = leading_list(rest);
        let mut operands = Vec::new();
        let callee = match rest {
            [] => self.direct(name)?,
            [prototype] => {
                operands.push(self.read(target, ast::Type::U64)?);
                Callee { op: Op::CallIndirect, ..self.prototype(prototype)? }
            }
            _ => return invalid("a call ends with its arguments, or with the prototype of an indirect call"),
        };
        let (in_memory, in_register) = match results {
            [] => (None, None),
            [result] if matches!(self.binding(result), Some(Binding::ArrayParameter(_))) => (Some(result), None),
            [result] if callee.returns != Type::Void => (None, Some(result)),
            _ => return invalid(format!("this call expects a result that `{name}` does not give")),
        };
        let given = arguments.len() + usize::from(in_memory.is_some());
        if given != callee.parameters.len() {
            return invalid(format!("this call has {given} arguments, but `{name}` takes {}", callee.parameters.len()));
        }
        for (argument, &ty) in in_memory.into_iter().chain(arguments).zip(&callee.parameters) {
            operands.push(self.argument(argument, ty)?);
        }
        let value = self.b.inst(callee.op, callee.returns, &operands);
        match in_register {
            Some(result) if let Some(Binding::ScalarParameter(register)) = self.binding(result) => {
                self.write_register(register, value)
            }
            Some(result) => self.write(result, value),
            None => Ok(()),
        }
    }

    fn binding(&mut self, operand: &'a Operand) -> Option<Binding<'a>> {
        if let Operand::Name(name) = operand { self.find(name) } else { None }
    }

    fn direct(&self, name: &str) -> Result<Callee> {
        match self.program.globals.get(name) {
            Some(&Global::System(call)) => {
                let (parameters, returns) = spelling::signature_of(call);
                Ok(Callee { op: Op::CallSystem(call), parameters: parameters.to_vec(), returns })
            }
            Some(&Global::Function(id)) => {
                let function = &self.program.module.functions[id];
                if function.kernel.is_some() {
                    return invalid(format!("`{name}` is a kernel, which cannot be called"));
                }
                let parameters = function.params().iter().map(|&parameter| function.ty(parameter)).collect();
                Ok(Callee { op: Op::Call(id), parameters, returns: function.returns })
            }
            _ => invalid(format!("`{name}` is not a declared function")),
        }
    }

    /// The interface of an indirect call, from a prototype or from the first function of a list.
    fn prototype(&mut self, operand: &'a Operand) -> Result<Callee> {
        match self.binding(operand) {
            Some(Binding::Prototype(prototype)) => {
                let (parameters, returns) = signature::lower(prototype)?;
                Ok(Callee { op: Op::CallIndirect, parameters, returns })
            }
            Some(Binding::CallTargets([first, ..])) => self.direct(first),
            _ => invalid(format!("`{operand}` is neither a `.callprototype` nor a `.calltargets` list")),
        }
    }

    fn argument(&mut self, argument: &'a Operand, ty: Type) -> Result<Value> {
        let value = match self.binding(argument) {
            Some(Binding::ScalarParameter(register)) => self.b.get(register),
            Some(Binding::ArrayParameter(address)) => address,
            _ => self.read(argument, signature::ptx_type(ty))?,
        };
        self.reinterpret(value, ty)
    }
}

/// Splits off the list in parentheses that `operands` start with, if they do.
fn leading_list(operands: &[Operand]) -> (&[Operand], &[Operand]) {
    match operands {
        [Operand::List(list), rest @ ..] => (list, rest),
        _ => (&[], operands),
    }
}
