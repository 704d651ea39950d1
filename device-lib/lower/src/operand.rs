//! Reads and writes operands, checking them against the instruction's type.

use oxacc_ir::{Access, Axis, Block, EntityRef, Extent, IntOp, Op, Register, Space, Special, Type, Value};
use oxacc_ptx::ast::{self, Operand};
use smallvec::SmallVec;

use crate::function::Lowering;
use crate::problem::{Result, invalid, unsupported};
use crate::program::Global;
use crate::scope::Binding;
use crate::signature::value_type;
use crate::variable::literal_bits;

/// The operand that discards a result.
const SINK: &str = "_";

/// The most warps that a multiprocessor holds, which bounds `%warpid`.
const WARP_IDS: u64 = 64;

/// A scalar operand, or one lane of a vector operand.
#[derive(Clone, Copy)]
pub(crate) enum Lane<'a> {
    Operand(&'a Operand),
    Register(Register),
}

impl<'a> From<&'a Operand> for Lane<'a> {
    fn from(operand: &'a Operand) -> Self {
        Self::Operand(operand)
    }
}

impl<'a> Lowering<'_, 'a> {
    /// What `name` stands for, unless it is a function, a special register or undeclared.
    pub fn find(&mut self, name: &'a str) -> Option<Binding<'a>> {
        if let Some(binding) = self.scopes.find(name, self.b.function) {
            return Some(binding);
        }
        if let Some(&Global::Variable(id)) = self.program.globals.get(name) {
            return Some(Binding::Variable(id));
        }
        let (vector, selector) = name.split_once('.')?;
        let lane = ["x", "y", "z", "w", "r", "g", "b", "a"].iter().position(|&known| known == selector)? % 4;
        match self.scopes.find(vector, self.b.function)? {
            Binding::Registers { first, lanes } if lane < usize::from(lanes) => {
                Some(Binding::Registers { first: Register::new(first.index() + lane), lanes: 1 })
            }
            _ => None,
        }
    }

    pub fn label(&mut self, name: &'a str) -> Result<Block> {
        match self.find(name) {
            Some(Binding::Label(block)) => Ok(block),
            _ => invalid(format!("there is no label `{name}`")),
        }
    }

    fn register(&mut self, name: &'a str) -> Result<Register> {
        match self.find(name) {
            Some(Binding::Registers { first, lanes: 1 }) => Ok(first),
            Some(_) => invalid(format!("`{name}` is not a scalar register")),
            None => invalid(format!("`{name}` is not declared")),
        }
    }

    /// The `count` lanes of `{a, b}` or of a vector register; or a scalar, if `count` is 1.
    pub fn lanes(&mut self, operand: &'a Operand, count: usize) -> Result<SmallVec<Lane<'a>, 4>> {
        let lanes = self.all_lanes(operand);
        if lanes.len() == count { Ok(lanes) } else { invalid(format!("`{operand}` should have {count} elements")) }
    }

    pub fn all_lanes(&mut self, operand: &'a Operand) -> SmallVec<Lane<'a>, 4> {
        match operand {
            Operand::Vector(elements) => elements.iter().map(Lane::Operand).collect(),
            Operand::Name(name) if let Some(Binding::Registers { first, lanes }) = self.find(name) => {
                (0..usize::from(lanes)).map(|lane| Lane::Register(Register::new(first.index() + lane))).collect()
            }
            _ => std::iter::once(Lane::Operand(operand)).collect(),
        }
    }

    /// The value of an operand, which must be as wide as `ty`.
    pub fn read(&mut self, operand: impl Into<Lane<'a>>, ty: ast::Type) -> Result<Value> {
        let value = self.read_any(operand.into(), ty)?;
        self.reinterpret(value, value_type(ty)?)
    }

    /// As [`Self::read`], but of a wider register it takes the low bits, as `st` and `cvt` do.
    pub fn read_low(&mut self, operand: impl Into<Lane<'a>>, ty: ast::Type) -> Result<Value> {
        let (value, to) = (self.read_any(operand.into(), ty)?, value_type(ty)?);
        let is_wider = self.b.ty(value).bits() > to.bits() && to != Type::Bool;
        let value = if is_wider { self.resize_bits(value, to, false) } else { value };
        self.reinterpret(value, to)
    }

    pub fn read_all<const N: usize>(&mut self, operands: [&'a Operand; N], ty: ast::Type) -> Result<[Value; N]> {
        let mut values = [Value::new(0); N];
        for (value, operand) in values.iter_mut().zip(operands) {
            *value = self.read(operand, ty)?;
        }
        Ok(values)
    }

    pub fn predicate(&mut self, name: &'a str, negated: bool) -> Result<Value> {
        let register = self.register(name)?;
        let value = self.b.get(register);
        let value = self.reinterpret(value, Type::Bool)?;
        Ok(if negated { self.b.not(value) } else { value })
    }

    /// A register as it is declared, or anything else as a `ty`.
    fn read_any(&mut self, lane: Lane<'a>, ty: ast::Type) -> Result<Value> {
        let operand = match lane {
            Lane::Register(register) => return Ok(self.b.get(register)),
            Lane::Operand(operand) => operand,
        };
        match operand {
            Operand::Literal(literal) => Ok(self.b.constant(value_type(ty)?, literal_bits(*literal, ty)?)),
            Operand::Not(name) => self.predicate(name, true),
            Operand::Name(name) => self.named(name, 0, ty),
            Operand::Offset(name, offset) => self.named(name, *offset, ty),
            Operand::Element(..) => unsupported("an array element as an operand"),
            _ => invalid(format!("expected a register or a number, found `{operand}`")),
        }
    }

    fn named(&mut self, name: &'a str, offset: i64, ty: ast::Type) -> Result<Value> {
        let value = match self.find(name) {
            Some(Binding::Registers { first, lanes: 1 }) if offset == 0 => return Ok(self.b.get(first)),
            Some(Binding::Registers { first, lanes: 1 }) if self.b.function.registers[first].is_int() => {
                let value = self.b.get(first);
                return Ok(self.add_offset(value, offset));
            }
            Some(binding) => self.address_of(name, binding)?.1,
            None if let Some(id) = self.program.addressable(name) => {
                if self.program.module.functions[id].kernel.is_some() {
                    return unsupported("the address of a kernel");
                }
                self.b.inst(Op::FunctionAddress(id), Type::I64, &[])
            }
            None => self.special_register(name)?,
        };
        // Shared addresses and the block's dimensions may be read into narrower registers.
        let (value, to) = (self.add_offset(value, offset), value_type(ty)?);
        Ok(if to.is_int() { self.b.resize(to, false, value) } else { value })
    }

    fn special_register(&mut self, name: &str) -> Result<Value> {
        let (vector, selector) = name.split_once('.').unwrap_or((name, ""));
        let axis = [("x", Axis::X), ("y", Axis::Y), ("z", Axis::Z)].into_iter().find(|(text, _)| *text == selector);
        let special = match (vector, axis) {
            ("%tid", Some((_, axis))) => Special::Thread(axis),
            ("%ntid", Some((_, axis))) => Special::BlockSize(axis),
            ("%ctaid", Some((_, axis))) => Special::Block(axis),
            ("%nctaid", Some((_, axis))) => Special::GridSize(axis),
            _ => match name {
                "%laneid" => Special::Lane,
                "%warpid" => Special::Warp,
                "%smid" => Special::Processor,
                "%nsmid" => Special::ProcessorCount,
                "%dynamic_smem_size" => Special::DynamicSharedSize,
                "%clock64" => Special::Clock,
                "%globaltimer" => Special::Timer,
                _ => return self.derived_register(name),
            },
        };
        Ok(self.b.special(special))
    }

    fn derived_register(&mut self, name: &str) -> Result<Value> {
        let mut half = |special, shift| {
            let whole = self.b.special(special);
            Ok(self.field(whole, shift, Type::I32))
        };
        let from_lane_up: u32 = match name {
            "%clock" => return half(Special::Clock, 0),
            "%clock_hi" => return half(Special::Clock, 32),
            "%globaltimer_lo" => return half(Special::Timer, 0),
            "%globaltimer_hi" => return half(Special::Timer, 32),
            "%nwarpid" => return Ok(self.b.constant(Type::I32, WARP_IDS)),
            "%lanemask_eq" => 1,
            "%lanemask_ge" | "%lanemask_lt" => !0,
            "%lanemask_gt" | "%lanemask_le" => !1,
            _ if [
                "%cluster",
                "%ncluster",
                "%envreg",
                "%pm",
                "%gridid",
                "%total_smem",
                "%aggr_smem",
                "%is_explicit",
            ]
            .iter()
            .any(|prefix| name.starts_with(prefix)) =>
            {
                return unsupported(format!("the special register `{name}`"));
            }
            _ => return invalid(format!("`{name}` is not declared")),
        };
        let (bits, lane) = (self.b.constant(Type::I32, from_lane_up.into()), self.b.special(Special::Lane));
        let mask = self.b.int(IntOp::Shl, bits, lane);
        Ok(if matches!(name, "%lanemask_lt" | "%lanemask_le") { self.b.not(mask) } else { mask })
    }

    /// The space that a variable lives in, and its address there.
    pub fn address_of(&mut self, name: &str, binding: Binding) -> Result<(Space, Value)> {
        let (space, op) = match binding {
            Binding::Variable(id) => (self.program.module.variables[id].space, Op::VariableAddress(id)),
            Binding::Slot(slot) => (Space::Local, Op::SlotAddress(slot)),
            Binding::KernelParameter(index) => (Space::Param, Op::ParameterAddress(index)),
            Binding::ArrayParameter(address) => return Ok((Space::Local, address)),
            // Taking the address of a function's parameter copies it to the stack.
            Binding::ScalarParameter(register) if self.b.function.registers[register] != Type::Bool => {
                let size = self.b.function.registers[register].bytes();
                let slot = self.b.function.slots.push(Extent { size: size.into(), align: size });
                return Ok(self.at_entry(|b| {
                    let (address, value) = (b.inst(Op::SlotAddress(slot), Type::I64, &[]), b.get(register));
                    b.store(Access::plain(Space::Local), address, value);
                    (Space::Local, address)
                }));
            }
            _ => return invalid(format!("`{name}` is neither a scalar register nor a variable")),
        };
        Ok((space, self.b.inst(op, Type::I64, &[])))
    }

    pub fn add_offset(&mut self, base: Value, offset: i64) -> Value {
        if offset == 0 { base } else { self.b.int_const(IntOp::Add, base, offset) }
    }

    /// Writes a register that is as wide as `value`.
    pub fn write(&mut self, operand: impl Into<Lane<'a>>, value: Value) -> Result {
        self.destination(operand.into())?.map_or(Ok(()), |register| self.write_register(register, value))
    }

    /// As [`Self::write`], but it extends the value to fill a wider register, as `ld` and `cvt` do.
    pub fn write_extended(&mut self, operand: impl Into<Lane<'a>>, value: Value, signed: bool) -> Result {
        let Some(register) = self.destination(operand.into())? else { return Ok(()) };
        let (from, to) = (self.b.ty(value), self.b.function.registers[register]);
        let is_wider = to.bits() > from.bits() && from != Type::Bool;
        let value = if is_wider { self.resize_bits(value, to, signed) } else { value };
        self.write_register(register, value)
    }

    fn destination(&mut self, lane: Lane<'a>) -> Result<Option<Register>> {
        match lane {
            Lane::Register(register) => Ok(Some(register)),
            Lane::Operand(Operand::Name(name)) if name == SINK => Ok(None),
            Lane::Operand(Operand::Name(name)) => self.register(name).map(Some),
            Lane::Operand(other) => invalid(format!("expected a register to write to, found `{other}`")),
        }
    }

    pub fn write_register(&mut self, register: Register, value: Value) -> Result {
        let mut value = self.reinterpret(value, self.b.function.registers[register])?;
        if let Some(guard) = self.guard {
            let old = self.b.get(register);
            value = self.b.select(guard, value, old);
        }
        self.b.set(register, value);
        Ok(())
    }

    /// The same bits as a `to`, which must be as wide.
    pub fn reinterpret(&mut self, value: Value, to: Type) -> Result<Value> {
        let describe = |ty: Type| if ty == Type::Bool { "a predicate".into() } else { format!("{} bits", ty.bits()) };
        match self.b.ty(value) {
            from if from.bits() == to.bits() => Ok(self.b.bitcast(to, value)),
            from => invalid(format!("an operand has the wrong size: it is {}, not {}", describe(from), describe(to))),
        }
    }

    /// The bits of any number, truncated or extended to a `to`.
    pub fn resize_bits(&mut self, value: Value, to: Type, signed: bool) -> Value {
        let bits = self.b.bitcast(self.b.ty(value).as_int(), value);
        let bits = self.b.resize(to.as_int(), signed, bits);
        self.b.bitcast(to, bits)
    }

    /// The `ty` that starts at bit `shift` of any number.
    pub fn field(&mut self, value: Value, shift: u32, ty: Type) -> Value {
        if shift == 0 && self.b.ty(value) == ty {
            return value;
        }
        let bits = self.b.bitcast(self.b.ty(value).as_int(), value);
        let bits = if shift == 0 { bits } else { self.b.int_const(IntOp::ShrU, bits, shift.into()) };
        self.resize_bits(bits, ty, false)
    }

    /// The integer of type `ty` that is made of `parts`, lowest first.
    pub fn pack(&mut self, parts: &[Value], ty: Type) -> Value {
        let (mut whole, mut shift) = (self.b.constant(ty, 0), 0);
        for &part in parts {
            let wide = self.resize_bits(part, ty, false);
            whole = if shift == 0 {
                wide
            } else {
                let placed = self.b.int_const(IntOp::Shl, wide, shift);
                self.b.int(IntOp::Or, whole, placed)
            };
            shift += i64::from(self.b.ty(part).bits());
        }
        whole
    }
}
