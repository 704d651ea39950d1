//! The verifier. It looks only at blocks that the entry reaches, and checks these invariants:
//!
//! - Functions have unique names, and so do variables.
//! - A variable is global, constant or shared, and is aligned to a power of two. Only a shared one may lack a size, and
//!   only the others have an initial value. That value and its relocations lie within the variable.
//! - A kernel returns nothing and its entry block has no parameters. No edge leads to an entry block.
//! - A block's parameters are [`Def::Param`] and its instructions [`Def::Inst`], and no value is listed twice.
//! - Every use is of a constant, or of a value whose definition dominates it, and never of a `Void`.
//! - A constant has no bits above its type's width.
//! - An edge's arguments match its target's parameters; a branch tests a `Bool`; a return has the function's type.
//! - An instruction's operands and result have the types that [`Op`] gives for it, and a call's match the callee's.
//! - Every function, variable, file, slot, register and kernel parameter that is named exists.
//! - No kernel is called, and nothing is stored to constant or parameter memory.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use crate::analysis::{Cfg, Dominators};
use crate::*;

/// A broken invariant.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid IR in {symbol}: {message}")]
pub struct VerifyError {
    /// The function or variable.
    pub symbol: String,
    /// What is wrong, and where.
    pub message: String,
}

type Check = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        match $condition {
            true => {}
            false => return Err(format!($($message)*)),
        }
    };
}

/// Checks a whole module.
pub fn verify(module: &Module) -> Result<(), VerifyError> {
    let mut names = FxHashSet::default();
    let variables = module.variables.values().map(|variable| ("variables", &variable.name));
    for (kind, name) in variables.chain(module.functions.values().map(|function| ("functions", &function.name))) {
        if !names.insert((kind, name)) {
            return Err(VerifyError { symbol: name.clone(), message: format!("two {kind} have this name") });
        }
    }
    for variable in module.variables.values() {
        check_variable(module, variable).map_err(|message| VerifyError { symbol: variable.name.clone(), message })?;
    }
    module.functions.values().try_for_each(|function| verify_function(module, function))
}

/// Checks one function whose symbols are those of `module`.
pub fn verify_function(module: &Module, function: &Function) -> Result<(), VerifyError> {
    check_function(module, function).map_err(|message| VerifyError { symbol: function.name.clone(), message })
}

fn check_variable(module: &Module, variable: &Variable) -> Check {
    require!(variable.align.is_power_of_two(), "its alignment is not a power of two");
    let room = match (variable.space, variable.size) {
        (Space::Shared, _) => 0,
        (Space::Global | Space::Const, Some(size)) => size,
        (Space::Global | Space::Const, None) => return Err("it has no size".into()),
        (space, _) => return Err(format!("it is in the {space} space")),
    };
    require!(variable.initial.len() as u64 <= room, "it has no room for its initial value");
    for relocation in &variable.relocations {
        require!(relocation.offset.saturating_add(8) <= room, "it has no room for an address");
        let exists = match relocation.target {
            Symbol::Function(id) => module.functions.is_valid(id),
            Symbol::Variable(id) => module.variables.is_valid(id),
        };
        require!(exists, "it holds the address of {:?}, which does not exist", relocation.target);
    }
    Ok(())
}

fn check_function(module: &Module, function: &Function) -> Check {
    let cfg = Cfg::new(function);
    require!(cfg.incoming(function.entry).is_empty(), "an edge leads to the entry block");
    if function.kernel.is_some() {
        require!(function.params().is_empty(), "a kernel's entry block has parameters");
        require!(function.returns == Type::Void, "a kernel returns a value");
    }
    require!(function.slots.values().all(|slot| slot.align.is_power_of_two()), "a slot's alignment is invalid");

    let mut verifier = Verifier { module, function, dominators: Dominators::new(&cfg), places: SecondaryMap::new() };
    for &block in cfg.order() {
        let data = &function.blocks[block];
        for (position, &value) in data.params.iter().chain(&data.insts).enumerate() {
            let fits = match function.values.get(value) {
                Some(ValueData { def: Def::Param, ty, .. }) => position < data.params.len() && *ty != Type::Void,
                Some(ValueData { def: Def::Inst(..), .. }) => position >= data.params.len(),
                _ => false,
            };
            require!(fits, "{block} lists {value}, which is the wrong kind of value");
            require!(verifier.places[value].replace((block, position)).is_none(), "{value} is listed twice");
        }
    }
    for &block in cfg.order() {
        let data = &function.blocks[block];
        for (position, (inst, op, operands)) in (data.params.len()..).zip(function.insts(block)) {
            verifier
                .check_uses((block, position), operands.iter().copied())
                .and_then(|()| verifier.check_inst(inst, op, operands))
                .map_err(|problem| format!("{block}, `{}`: {problem}", function.display_inst(inst)))?;
        }
        verifier.check_terminator(block).map_err(|problem| format!("the end of {block}: {problem}"))?;
    }
    Ok(())
}

struct Verifier<'a> {
    module: &'a Module,
    function: &'a Function,
    dominators: Dominators,
    /// The block that lists each value, and its position there.
    places: SecondaryMap<Value, Option<(Block, usize)>>,
}

impl Verifier<'_> {
    fn check_uses(&self, (block, position): (Block, usize), uses: impl Iterator<Item = Value>) -> Check {
        for value in uses {
            let data = self.function.values.get(value).ok_or_else(|| format!("{value} does not exist"))?;
            require!(data.ty != Type::Void, "{value} has no result");
            match (&data.def, self.places[value]) {
                (&Def::Const(bits), _) => require!(data.ty.truncate(bits) == bits, "{value} is wider than its type"),
                (Def::Undefined, _) => {}
                (_, None) => return Err(format!("{value} is in no reachable block")),
                (_, Some((home, defined))) => {
                    let dominates =
                        if home == block { defined < position } else { self.dominators.dominates(home, block) };
                    require!(dominates, "the definition of {value} does not dominate this use");
                }
            }
        }
        Ok(())
    }

    fn check_terminator(&self, block: Block) -> Check {
        let function = self.function;
        let terminator = &function.blocks[block].terminator;
        self.check_uses((block, usize::MAX), terminator.uses())?;
        for Edge { target, args } in terminator.edges() {
            let (given, wanted) = (types(function, args), types(function, &function.blocks[*target].params));
            require!(given == wanted, "{target} takes {wanted:?} but is given {given:?}");
        }
        let given = terminator.operand().map_or(Type::Void, |value| function.ty(value));
        match terminator {
            Terminator::Branch { .. } => require!(given == Type::Bool, "it branches on {given}"),
            Terminator::Return(_) => require!(given == function.returns, "it returns {given}"),
            _ => {}
        }
        Ok(())
    }

    fn check_inst(&self, inst: Value, op: Op, operands: &[Value]) -> Check {
        let (module, function) = (self.module, self.function);
        let exists = match op {
            Op::VariableAddress(id) => module.variables.is_valid(id),
            Op::FunctionAddress(id) | Op::Call(id) => module.functions.is_valid(id),
            Op::ParameterAddress(index) => {
                function.kernel.as_ref().is_some_and(|k| k.parameters.len() > index as usize)
            }
            Op::SlotAddress(slot) => function.slots.is_valid(slot),
            Op::Get(register) | Op::Set(register) => function.registers.is_valid(register),
            _ => true,
        };
        require!(exists, "what it names does not exist");
        let source = function.values[inst].location.source;
        require!(source.is_none_or(|(file, _)| module.files.is_valid(file)), "its source file does not exist");
        match op {
            Op::Call(callee) => require!(module.functions[callee].kernel.is_none(), "it calls a kernel"),
            Op::StackAllocate(align) => require!(align.is_power_of_two(), "its alignment is not a power of two"),
            Op::Load(_) => {}
            _ if let Some(Access { space, .. }) = op.access() => {
                require!(!matches!(space, Space::Const | Space::Param), "it writes to the {space} space");
            }
            _ => {}
        }
        let (given, result) = (types(function, operands), function.ty(inst));
        require!(self.is_well_typed(op, &given, result), "it cannot turn {given:?} into {result:?}");
        Ok(())
    }

    fn is_well_typed(&self, op: Op, given: &[Type], result: Type) -> bool {
        use Type::*;
        let is = |operands: &[Type], wanted| given == operands && result == wanted;
        let first = given.first().copied().unwrap_or(Void);
        let last = given.last().copied().unwrap_or(Void);
        let in_memory = |ty: Type| ty.is_int() || ty.is_float();
        match op {
            Op::Int(op) => {
                let logical = result == Bool && matches!(op, IntOp::And | IntOp::Or | IntOp::Xor);
                given == [result; 2] && (result.is_int() || logical)
            }
            Op::IntUnary(_) => given == [result] && result.is_int(),
            Op::IntCompare(_) => is(&[first; 2], Bool) && first.is_int(),
            Op::Float(op, _) => given == &[result; 3][..op.arity()] && result.is_float(),
            Op::FloatCompare(_) => is(&[first; 2], Bool) && first.is_float(),
            Op::Convert(conversion) => given.len() == 1 && converts(conversion, first, result),
            Op::Select => given == [Bool, result, result],
            Op::Special(special) => is(&[], if special.is_clock() { I64 } else { I32 }),
            Op::VariableAddress(_) | Op::FunctionAddress(_) | Op::ParameterAddress(_) | Op::SlotAddress(_) => {
                is(&[], I64)
            }
            Op::ToGeneric(_) | Op::FromGeneric(_) | Op::StackAllocate(_) => is(&[I64], I64),
            Op::InSpace(_) => is(&[I64], Bool),
            Op::Load(_) => given == [I64] && in_memory(result),
            Op::Store(_) => is(&[I64, last], Void) && in_memory(last),
            Op::Atomic(op, _) => {
                given == [I64, result]
                    && match op {
                        AtomicOp::Combine(combine) => combines(combine, result) && result != Bool,
                        AtomicOp::AddFlushing => result == F32,
                        AtomicOp::Exchange => in_memory(result),
                        AtomicOp::Increment | AtomicOp::Decrement => result.is_int(),
                    }
            }
            Op::CompareExchange(_) => given == [I64, result, result] && result.is_int(),
            Op::Fence(_) => is(&[], Void),
            Op::StackSave => is(&[], I64),
            Op::StackRestore | Op::CallSystem(SystemCall::Free) => is(&[I64], Void),
            Op::Shuffle(_) => given == [result, I32, I32, I32],
            Op::Vote(mode) => is(&[Bool, I32], if mode == VoteMode::Ballot { I32 } else { Bool }),
            Op::WarpReduce(combine) => given == [result] && combines(combine, result),
            Op::ActiveMask => is(&[], I32),
            Op::WarpSync | Op::Sleep => is(&[I32], Void),
            Op::Barrier { kind: BarrierKind::Sync | BarrierKind::Arrive, .. } => is(&[I32, I32], Void),
            Op::Barrier { kind, .. } => is(&[I32, I32, Bool], if kind == BarrierKind::Count { I32 } else { Bool }),
            Op::Call(callee) => {
                let callee = &self.module.functions[callee];
                is(&types(callee, callee.params()), callee.returns)
            }
            Op::CallIndirect => first == I64,
            Op::CallSystem(SystemCall::Vprintf) => is(&[I64, I64], I32),
            Op::CallSystem(SystemCall::Malloc) => is(&[I64], I64),
            Op::CallSystem(SystemCall::AssertFail) => is(&[I64, I64, I32, I64, I64], Void),
            Op::Get(register) => is(&[], self.function.registers[register]),
            Op::Set(register) => is(&[self.function.registers[register]], Void),
            Op::Backend { .. } => true,
        }
    }
}

fn types(function: &Function, values: &[Value]) -> Vec<Type> {
    values.iter().map(|&value| function.ty(value)).collect()
}

fn converts(conversion: Conversion, from: Type, to: Type) -> bool {
    match conversion {
        Conversion::Truncate => from.is_int() && to.is_int() && to.bits() < from.bits(),
        Conversion::ZeroExtend | Conversion::SignExtend => !from.is_float() && to.is_int() && to.bits() > from.bits(),
        Conversion::Bitcast => from != to && from.as_int() == to.as_int(),
        Conversion::IntToFloat { .. } => from.is_int() && to.is_float(),
        Conversion::FloatToInt { .. } => from.is_float() && to.is_int(),
        Conversion::FloatToFloat(_) => from.is_float() && to.is_float() && from != to,
        Conversion::HalfToFloat => from == Type::I16 && to.is_float(),
        Conversion::FloatToHalf(_) => from.is_float() && to == Type::I16,
    }
}

fn combines(combine: Combine, ty: Type) -> bool {
    let fits = match combine {
        Combine::Int(IntOp::And | IntOp::Or | IntOp::Xor) if ty == Type::Bool => true,
        Combine::Int(_) => ty.is_int(),
        Combine::Float(_) => ty.is_float(),
    };
    fits && Combine::of(combine.op()).is_some()
}
