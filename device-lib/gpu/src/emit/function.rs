//! Writes a function's body: its registers, blocks and edges.
//!
//! Each value gets a register of its own, and the assembler allocates. A byte lives in a 16-bit register whose upper
//! half is unspecified.

use std::fmt::{self, Display, Write};

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{
    Block, Def, Edge, EntityRef, EntitySet, Function, IntOp, Location, Module, Op, SecondaryMap, Terminator, Type,
    Value,
};

use super::{Result, plus};
use crate::target::Target;

/// The prefix and PTX type of each class of registers.
const CLASSES: [(&str, &str); 6] =
    [("p", "pred"), ("rs", "b16"), ("r", "b32"), ("rd", "b64"), ("f", "f32"), ("fd", "f64")];

fn class(ty: Type) -> usize {
    match ty {
        Type::Void | Type::Bool => 0,
        Type::I8 | Type::I16 => 1,
        Type::I32 => 2,
        Type::I64 => 3,
        Type::F32 => 4,
        Type::F64 => 5,
    }
}

/// The PTX type of the register that holds a `ty`.
pub(super) fn register_type(ty: Type) -> &'static str {
    CLASSES[class(ty)].1
}

/// A register or a number, as an instruction's operand.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operand {
    Register(Type, u32),
    Number(Type, u64),
}

impl Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Register(ty, number) => write!(f, "%{}{number}", CLASSES[class(ty)].0),
            Self::Number(Type::F32, bits) => write!(f, "0f{bits:08X}"),
            Self::Number(Type::F64, bits) => write!(f, "0d{bits:016X}"),
            Self::Number(ty, bits) => write!(f, "{}", ty.sign_extend(bits)),
        }
    }
}

pub(super) struct Emitter<'a> {
    pub module: &'a Module,
    pub function: &'a Function,
    pub target: Target,
    out: String,
    registers: SecondaryMap<Value, Option<Operand>>,
    counts: [u32; CLASSES.len()],
    labels: usize,
    /// The blocks so far, which include all that dominate the current one.
    is_written: EntitySet<Block>,
    source_line: Location,
}

/// Writes one instruction.
macro_rules! emit {
    ($emitter:expr, $($text:tt)*) => {
        $emitter.line(format_args!($($text)*))
    };
}
pub(super) use emit;

pub(super) fn write_body(out: &mut String, module: &Module, function: &Function, target: Target) -> Result {
    let (labels, source_line) = (function.blocks.len(), Location::default());
    let mut emitter = Emitter {
        module,
        function,
        target,
        out: String::new(),
        registers: SecondaryMap::new(),
        counts: [0; _],
        labels,
        is_written: EntitySet::new(),
        source_line,
    };
    for (index, &param) in function.params().iter().enumerate() {
        let register = emitter.operand(param);
        emit!(emitter, "ld.param.b{} {register}, [%in{index}]", function.ty(param).bits())?;
    }
    let cfg = Cfg::new(function);
    let needed = emitter.needed(&cfg);
    for (position, &block) in cfg.order().iter().enumerate() {
        emitter.is_written.insert(block);
        if block != function.entry {
            emitter.label(block.index())?;
        }
        for (inst, op, operands) in function.insts(block).filter(|&(inst, ..)| needed.contains(inst)) {
            emitter.locate(function.values[inst].location)?;
            emitter.instruction(inst, op, operands)?;
        }
        emitter.terminator(&function.blocks[block].terminator, cfg.order().get(position + 1).copied())?;
    }

    writeln!(out, "{{")?;
    for ((prefix, ty), count) in CLASSES.into_iter().zip(emitter.counts).filter(|&(_, count)| count > 0) {
        writeln!(out, "    .reg .{ty} %{prefix}<{count}>;")?;
    }
    let mut used = EntitySet::new();
    used.extend(
        cfg.insts(function).filter_map(|(_, op, _)| if let Op::SlotAddress(slot) = op { Some(slot) } else { None }),
    );
    for (slot, extent) in function.slots.iter().filter(|&(slot, _)| used.contains(slot)) {
        writeln!(out, "    .local .align {} .b8 %slot{}[{}];", extent.align, slot.index(), extent.size.max(1))?;
    }
    Ok(writeln!(out, "{}}}", emitter.out)?)
}

impl Emitter<'_> {
    pub fn line(&mut self, text: fmt::Arguments) -> Result {
        Ok(writeln!(self.out, "    {text};")?)
    }

    /// Writes text that takes no semicolon.
    pub fn raw(&mut self, text: impl Display) -> Result {
        Ok(writeln!(self.out, "    {text}")?)
    }

    fn label(&mut self, number: usize) -> Result {
        Ok(writeln!(self.out, "$L__{number}:")?)
    }

    pub fn new_label(&mut self) -> usize {
        self.labels += 1;
        self.labels
    }

    fn locate(&mut self, location: Location) -> Result {
        match location.source {
            Some((file, line)) if std::mem::replace(&mut self.source_line, location).source != location.source => {
                self.raw(format_args!(".loc {} {line} 0", file.index() + 1))
            }
            _ => Ok(()),
        }
    }

    /// The instructions to write: those with effects, and those that a written one reads from a register.
    fn needed(&self, cfg: &Cfg) -> EntitySet<Value> {
        let function = self.function;
        let mut work: Vec<_> = cfg
            .insts(function)
            .filter(|(_, op, _)| !op.is_pure() && *op != Op::ActiveMask)
            .map(|(inst, ..)| inst)
            .collect();
        work.extend(cfg.order().iter().flat_map(|&block| function.blocks[block].terminator.uses()));
        let mut needed = EntitySet::new();
        while let Some(value) = work.pop() {
            match function.inst(value) {
                _ if !needed.insert(value) => {}
                Some((op, [address, rest @ ..])) if let Some(access) = op.access() => {
                    let (base, _) = self.split_address(*address);
                    work.extend(self.symbol(base).is_none_or(|(_, space)| space != access.space).then_some(base));
                    work.extend(rest);
                }
                Some((Op::Shuffle(_) | Op::Vote(_), [rest @ .., members])) if self.is_implicit(*members) => {
                    work.extend(rest)
                }
                _ => work.extend(function.operands(value)),
            }
        }
        needed
    }

    /// Whether a warp instruction with these `members` is written without `.sync`.
    pub fn is_implicit(&self, members: Value) -> bool {
        self.target.in_lockstep && self.function.op(members) == Some(Op::ActiveMask)
    }

    pub fn temporary(&mut self, ty: Type) -> Operand {
        let count = &mut self.counts[class(ty)];
        *count += 1;
        Operand::Register(ty, *count - 1)
    }

    /// A value's register, or its number if it is a constant.
    pub fn operand(&mut self, value: Value) -> Operand {
        let ty = self.function.ty(value);
        match (&self.function.values[value].def, self.registers[value]) {
            (Def::Const(bits), _) => Operand::Number(ty, *bits),
            (Def::Undefined, _) => Operand::Number(ty, 0),
            (_, Some(register)) => register,
            (_, None) => {
                let register = self.temporary(ty);
                *self.registers[value].insert(register)
            }
        }
    }

    /// A register that holds the value, for where PTX allows no number.
    pub fn register(&mut self, value: Value) -> Result<Operand> {
        let operand @ Operand::Number(ty, _) = self.operand(value) else { return Ok(self.operand(value)) };
        let register = self.temporary(ty);
        self.copy(ty, register, operand)?;
        Ok(register)
    }

    pub fn copy(&mut self, ty: Type, to: Operand, from: Operand) -> Result {
        emit!(self, "mov.{} {to}, {from}", register_type(ty))
    }

    /// The name and space of the variable, slot or parameter that `value` is the address of.
    pub fn symbol(&self, value: Value) -> Option<(String, oxacc_ir::Space)> {
        Some(match self.function.op(value)? {
            Op::VariableAddress(id) => (self.module.variables[id].name.clone(), self.module.variables[id].space),
            Op::SlotAddress(slot) => (format!("%slot{}", slot.index()), oxacc_ir::Space::Local),
            Op::ParameterAddress(index) => (format!("%in{index}"), oxacc_ir::Space::Param),
            _ => return None,
        })
    }

    fn split_address(&self, address: Value) -> (Value, i32) {
        match self.function.inst(address) {
            Some((Op::Int(IntOp::Add), &[base, offset]))
                if let Some(Ok(offset)) = self.function.as_signed(offset).map(i32::try_from) =>
            {
                (base, offset)
            }
            _ => (address, 0),
        }
    }

    /// The operand in brackets for an access to `space`.
    pub fn address(&mut self, address: Value, space: oxacc_ir::Space) -> Result<String> {
        let (base, offset) = self.split_address(address);
        let base = match self.symbol(base) {
            Some((name, home)) if home == space => name,
            _ => self.register(base)?.to_string(),
        };
        Ok(format!("[{base}{}]", plus(offset.into())))
    }

    fn terminator(&mut self, terminator: &Terminator, next: Option<Block>) -> Result {
        match terminator {
            Terminator::Jump(edge) => self.edge(edge, next),
            Terminator::Branch { condition, uniform, edges: [if_true, if_false] } => {
                let (condition, uni) = (self.register(*condition)?, if *uniform { ".uni" } else { "" });
                let prefers_true = Some(if_true.target) != next;
                let (negated, taken, other) =
                    if prefers_true { (false, if_true, if_false) } else { (true, if_false, if_true) };
                let guard = |negated| if negated { "@!" } else { "@" };
                // A block's parameters are live only where it dominates, so on the way forward they can be set early.
                let is_early = !self.is_written.contains(taken.target) && taken.target != other.target;
                if is_early || taken.args.is_empty() {
                    self.pass_arguments(taken)?;
                    emit!(self, "{}{condition} bra{uni} $L__{}", guard(negated), taken.target.index())?;
                } else {
                    let around = self.new_label();
                    emit!(self, "{}{condition} bra{uni} $L__{around}", guard(!negated))?;
                    self.edge(taken, None)?;
                    self.label(around)?;
                }
                self.edge(other, next)
            }
            Terminator::Return(value) => {
                if let Some(value) = *value {
                    let register = self.register(value)?;
                    emit!(self, "st.param.b{} [%out], {register}", self.function.ty(value).bits())?;
                }
                emit!(self, "ret")
            }
            Terminator::Exit => emit!(self, "exit"),
            Terminator::Trap(location) => self.locate(*location).and_then(|()| self.trap()),
            Terminator::Unreachable => self.trap(),
        }
    }

    /// The assembler takes `trap` to fall through, and would then misjudge where lanes meet again.
    fn trap(&mut self) -> Result {
        emit!(self, "trap")?;
        emit!(self, "exit")
    }

    fn edge(&mut self, edge: &Edge, next: Option<Block>) -> Result {
        self.pass_arguments(edge)?;
        if Some(edge.target) == next { Ok(()) } else { emit!(self, "bra $L__{}", edge.target.index()) }
    }

    /// Gives the target's parameters their values, all at once.
    fn pass_arguments(&mut self, edge: &Edge) -> Result {
        let function = self.function;
        let params = &function.blocks[edge.target].params;
        let mut copies = Vec::new();
        for (&param, &arg) in params.iter().zip(&edge.args).filter(|(param, arg)| param != arg) {
            let (ty, mut source) = (function.ty(param), self.operand(arg));
            if function.values[arg].def == Def::Param && params.contains(&arg) {
                let saved = self.temporary(ty);
                self.copy(ty, saved, std::mem::replace(&mut source, saved))?;
            }
            copies.push((ty, self.operand(param), source));
        }
        copies.into_iter().try_for_each(|(ty, to, from)| self.copy(ty, to, from))
    }
}
