//! Names the state space of each memory access, so that the GPU need not work it out from the address.
//!
//! **Safe when** the address's history decides it. A generic address of local, shared, constant or parameter memory
//! can only come from a `cvta` or an initial value, so this follows those through the whole program: arithmetic, calls
//! and memory. An address that none of them can reach is global; one that is such an address plus an offset is in that
//! space; the rest stay generic.

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{
    Access, Function, FunctionId, IntOp, Module, Op, Ordering, SecondaryMap, Space, Symbol, Terminator, Type, Value,
};

use crate::Outcome;
use crate::analysis::Calls;
use crate::edit::replace_each;

/// What a value may be made from.
#[derive(Clone, Copy, Default, PartialEq)]
enum Origin {
    /// Nothing, as far as the analysis has got.
    #[default]
    Unseen,
    /// Numbers and global addresses.
    Plain,
    /// A generic address in this space, plus or minus plain values.
    In(Space),
    Mixed,
}

impl Origin {
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unseen, one) | (one, Self::Unseen) => one,
            _ if self == other => self,
            _ => Self::Mixed,
        }
    }

    /// The origin of something computed from this in an arbitrary way.
    fn scrambled(self) -> Self {
        if matches!(self, Self::Unseen | Self::Plain) { self } else { Self::Mixed }
    }

    /// Widens this to cover `other`, and tells whether that changed it.
    fn raise(&mut self, other: Self) -> bool {
        std::mem::replace(self, self.or(other)) != *self
    }
}

#[derive(Default)]
struct Origins {
    values: SecondaryMap<FunctionId, SecondaryMap<Value, Origin>>,
    results: SecondaryMap<FunctionId, Origin>,
    /// What local and shared memory may hold.
    nearby_memory: Origin,
    /// What the rest may hold.
    global_memory: Origin,
}

pub(super) fn run(module: &mut Module, calls: &Calls) -> Vec<(FunctionId, Outcome)> {
    let origins = Origins::new(module, calls);
    let rewrite = |(id, function): (FunctionId, &mut Function)| {
        let mut outcome = Outcome::default();
        replace_each(function, |b, inst, op, operands| {
            let access = op.access().filter(|access| access.space == Space::Generic)?;
            let space = outcome.count(space_for(op, access, origins.of(b.function, id, operands[0])))?;
            let (base, offset) = match b.function.inst(operands[0]) {
                Some((Op::Int(IntOp::Add), &[base, offset])) if let Some(offset) = b.function.as_signed(offset) => {
                    (base, offset)
                }
                _ => (operands[0], 0),
            };
            // The base alone may lie outside the space's window, where the conversion is not defined.
            let is_safe_base = space == Space::Global || b.function.op(base) == Some(Op::ToGeneric(space));
            let (base, offset) = if is_safe_base { (base, offset) } else { (operands[0], 0) };
            let base = b.inst(Op::FromGeneric(space), Type::I64, &[base]);
            let operands = [&[b.int_const(IntOp::Add, base, offset)], &operands[1..]].concat();
            b.function.replace_inst(inst, with_access(op, Access { space, ..access }), &operands);
            None
        });
        (id, outcome)
    };
    module.functions.iter_mut().map(rewrite).collect()
}

fn space_for(op: Op, access: Access, address: Origin) -> Result<Space, &'static str> {
    let is_plain = access.ordering == Ordering::Plain;
    match address {
        Origin::Plain => Ok(Space::Global),
        Origin::In(Space::Shared) => Ok(Space::Shared),
        Origin::In(Space::Local) if is_plain => Ok(Space::Local),
        Origin::In(Space::Const) if is_plain && matches!(op, Op::Load(_)) => Ok(Space::Const),
        _ => Err("an address may be in more than one space"),
    }
}

fn with_access(op: Op, access: Access) -> Op {
    match op {
        Op::Load(_) => Op::Load(access),
        Op::Store(_) => Op::Store(access),
        Op::Atomic(op, _) => Op::Atomic(op, access),
        _ => Op::CompareExchange(access),
    }
}

impl Origins {
    fn new(module: &Module, calls: &Calls) -> Self {
        let mut origins = Self { nearby_memory: Origin::Plain, global_memory: Origin::Plain, ..Self::default() };
        let mut relocations = module.variables.values().flat_map(|variable| &variable.relocations);
        if relocations
            .any(|it| matches!(it.target, Symbol::Variable(id) if module.variables[id].space != Space::Global))
        {
            origins.global_memory = Origin::Mixed;
        }
        let cfgs: Vec<_> = module.functions.iter().map(|(id, function)| (id, Cfg::new(function))).collect();
        // Callees come first. Arguments flow one way along that order, and results the other.
        let there_and_back = || cfgs.iter().rev().chain(&cfgs);
        while there_and_back().fold(false, |changed, (id, cfg)| origins.visit(module, calls, *id, cfg) | changed) {}
        origins
    }

    fn of(&self, function: &Function, id: FunctionId, value: Value) -> Origin {
        if function.as_const(value).is_some() || function.is_undefined(value) {
            Origin::Plain
        } else {
            self.values[id][value]
        }
    }

    /// One round over a function. Tells whether anything changed.
    fn visit(&mut self, module: &Module, calls: &Calls, id: FunctionId, cfg: &Cfg) -> bool {
        let (function, mut changed) = (&module.functions[id], false);
        for &block in cfg.order() {
            for (inst, op, operands) in function.insts(block) {
                let inputs: smallvec::SmallVec<_, 4> =
                    operands.iter().map(|&operand| self.of(function, id, operand)).collect();
                let (callees, arguments) = match op {
                    Op::Call(callee) => (vec![callee], &inputs[..]),
                    Op::CallIndirect => (calls.address_taken.iter().copied().collect(), &inputs[1..]),
                    _ => (Vec::new(), &inputs[..]),
                };
                let mut origin = match op.access() {
                    Some(access) => self.access(access.space, &inputs, &mut changed),
                    None => computed(op, function.ty(inst), &inputs),
                };
                for callee in callees {
                    for (&param, &argument) in module.functions[callee].params().iter().zip(arguments) {
                        changed |= self.values[callee][param].raise(argument);
                    }
                    origin = origin.or(self.results[callee]);
                }
                changed |= self.values[id][inst].raise(origin);
            }
            let terminator = &function.blocks[block].terminator;
            for edge in terminator.edges() {
                for (&param, &arg) in function.blocks[edge.target]
                    .params
                    .iter()
                    .zip(&edge.args)
                    .filter(|(_, arg)| !function.is_undefined(**arg))
                {
                    let origin = self.of(function, id, arg);
                    changed |= self.values[id][param].raise(origin);
                }
            }
            if let Terminator::Return(Some(value)) = *terminator {
                let origin = self.of(function, id, value);
                changed |= self.results[id].raise(origin);
            }
        }
        changed
    }

    /// Records what an access stores, and gives what it may load.
    fn access(&mut self, space: Space, inputs: &[Origin], changed: &mut bool) -> Origin {
        let (nearby, global) = match (space, inputs[0]) {
            (Space::Param, _) => return Origin::Plain,
            (Space::Local | Space::Shared, _) | (Space::Generic, Origin::In(Space::Local | Space::Shared)) => {
                (true, false)
            }
            (Space::Generic, Origin::Unseen) => (false, false),
            (Space::Generic, Origin::Mixed) => (true, true),
            _ => (false, true),
        };
        let stored = inputs[1..].iter().fold(Origin::Unseen, |all, input| all.or(input.scrambled()));
        let mut loaded = Origin::Unseen;
        for (applies, memory) in [(nearby, &mut self.nearby_memory), (global, &mut self.global_memory)] {
            if applies {
                *changed |= memory.raise(stored);
                loaded = loaded.or(*memory);
            }
        }
        loaded
    }
}

/// The origin of the result of anything but a memory access, leaving out what a call returns.
fn computed(op: Op, ty: Type, inputs: &[Origin]) -> Origin {
    use Origin::{In, Plain, Unseen};
    match (op, inputs) {
        (Op::Call(_) | Op::CallIndirect, _) => Unseen,
        (Op::ToGeneric(space), _) if space != Space::Global => In(space),
        // The difference of two such addresses is a length, and a comparison holds no address.
        (Op::Int(IntOp::Sub), &[In(a), In(b)]) if a == b => Plain,
        (Op::CallSystem(_), _) => Plain,
        _ if ty == Type::Bool => Plain,
        (Op::Select, &[_, a, b]) => a.or(b),
        (Op::Shuffle(_), &[a, ..]) => a,
        _ if inputs.contains(&Unseen) => Unseen,
        (Op::Int(IntOp::Add | IntOp::Sub), &[a, Plain]) | (Op::Int(IntOp::Add), &[Plain, a]) => a,
        _ => inputs.iter().fold(Plain, |all, input| all.or(input.scrambled())),
    }
}
