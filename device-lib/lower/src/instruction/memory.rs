//! Loads, stores, atomics, fences and addresses.

use oxacc_ir::{Access, AtomicOp, Combine, FloatOp, IntOp, Op, Ordering, Register, Scope, Space, Type, Value};
use oxacc_ptx::ast::Type::{F32, U32, U64};
use oxacc_ptx::ast::{self, Literal, Operand};

use super::decode::{BITS, BYTES, FLOATS, INTEGERS, Inst};
use crate::function::Lowering;
use crate::problem::{Result, invalid};
use crate::scope::Binding;
use crate::signature::value_type;

const SPACES: &[(&str, Space)] = &[
    ("global", Space::Global),
    ("shared", Space::Shared),
    ("shared::cta", Space::Shared),
    ("local", Space::Local),
    ("const", Space::Const),
    ("param", Space::Param),
    ("param::entry", Space::Param),
    ("param::func", Space::Param),
];

const ORDERINGS: &[(&str, Ordering)] = &[
    ("weak", Ordering::Plain),
    ("volatile", Ordering::Volatile),
    ("relaxed", Ordering::Relaxed),
    ("acquire", Ordering::Acquire),
    ("release", Ordering::Release),
    ("acq_rel", Ordering::AcquireRelease),
];

const SCOPES: &[(&str, Scope)] =
    &[("cta", Scope::Block), ("gl", Scope::Device), ("gpu", Scope::Device), ("sys", Scope::System)];

/// What an address operand refers to.
#[derive(Clone, Copy)]
enum Place {
    Memory(Space, Value),
    /// So many bytes into a scalar parameter of a device function, which lives in a register.
    Parameter(Register, i64),
}

impl<'a> Lowering<'_, 'a> {
    /// `ld` and `ldu`.
    pub(super) fn ld(&mut self, inst: &mut Inst<'a>) -> Result {
        let (mut access, count) = (access(inst, Ordering::Plain), inst.vector());
        let (ty, [d, address]) = (inst.ty(&[INTEGERS, BITS, BYTES, FLOATS])?, inst.operands()?);
        access.invariant = access.ordering == Ordering::Plain && (inst.flag("nc") || inst.mnemonic == "ldu");
        // Programs use the cache operators that skip the first level to see what other blocks have written.
        if inst.choice(&[("cg", ()), ("cv", ())]).is_some() && access.ordering == Ordering::Plain && !access.invariant {
            access.ordering = Ordering::Volatile;
        }
        let (place, element) = (self.place(address, access.space)?, value_type(ty)?);
        for (lane, offset) in self.lanes(d, count)?.into_iter().zip((0..).step_by(ty.size() as usize)) {
            let value = match place {
                Place::Memory(space, base) => {
                    let address = self.add_offset(base, offset);
                    self.b.load(Access { space, ..access }, element, address)
                }
                Place::Parameter(register, start) => {
                    let (shift, whole) = (self.bit_offset(register, start, offset, element)?, self.b.get(register));
                    self.field(whole, shift, element)
                }
            };
            self.write_extended(lane, value, ty.is_signed())?;
        }
        Ok(())
    }

    pub(super) fn st(&mut self, inst: &mut Inst<'a>) -> Result {
        let (access, count) = (access(inst, Ordering::Plain), inst.vector());
        let (ty, [address, a]) = (inst.ty(&[INTEGERS, BITS, BYTES, FLOATS])?, inst.operands()?);
        inst.flag("cg");
        let place = self.place(address, access.space)?;
        for (lane, offset) in self.lanes(a, count)?.into_iter().zip((0..).step_by(ty.size() as usize)) {
            let value = self.read_low(lane, ty)?;
            match place {
                Place::Memory(space, base) => {
                    let address = self.add_offset(base, offset);
                    self.b.store(Access { space: writable(space)?, ..access }, address, value);
                }
                Place::Parameter(register, start) => {
                    let shift = self.bit_offset(register, start, offset, self.b.ty(value))?;
                    let whole = self.deposit(register, shift, value);
                    self.write_register(register, whole)?;
                }
            }
        }
        Ok(())
    }

    /// Where an element lies in a scalar parameter.
    fn bit_offset(&self, register: Register, start: i64, offset: i64, element: Type) -> Result<u32> {
        let room = self.b.function.registers[register].bits().checked_sub(element.bits());
        let shift = u32::try_from(start.saturating_add(offset).saturating_mul(8)).ok();
        shift.filter(|&shift| Some(shift) <= room).map_or_else(|| invalid("this access is outside its parameter"), Ok)
    }

    /// The register's value, with `part` in place from bit `shift`.
    fn deposit(&mut self, register: Register, shift: u32, part: Value) -> Value {
        let (whole, part_type) = (self.b.function.registers[register].as_int(), self.b.ty(part));
        if whole.bits() == part_type.bits() {
            return part;
        }
        let old = self.b.get(register);
        let [old, part] = [old, part].map(|value| self.resize_bits(value, whole, false));
        let part = self.b.int_const(IntOp::Shl, part, shift.into());
        let mask = self.b.constant(whole, part_type.truncate(u64::MAX) << shift);
        self.merge(old, part, mask)
    }

    /// `atom` and `red`.
    pub(super) fn atom(&mut self, inst: &mut Inst<'a>) -> Result {
        let (access, ty) = (access(inst, Ordering::Relaxed), inst.ty(&[INTEGERS, BITS, FLOATS])?);
        let op = inst.take(|name| atomic_op(name, ty));
        let is_exchange = op.is_none() && !FLOATS.contains(&ty) && inst.flag("cas");
        let (d, address, sources) = match (inst.mnemonic, inst.operands) {
            _ if op.is_none() && !is_exchange => return inst.refuse(),
            ("atom", [d, address, sources @ ..]) if sources.len() == 1 + usize::from(is_exchange) => {
                (Some(d), address, sources)
            }
            ("red", [address, sources @ ..]) if sources.len() == 1 && !is_exchange => (None, address, sources),
            _ => return inst.wrong_count(2 + usize::from(inst.mnemonic == "atom") + usize::from(is_exchange)),
        };
        let Place::Memory(space, address) = self.place(address, access.space)? else {
            return invalid("a parameter cannot be updated atomically");
        };
        let access = Access { space: writable(space)?, ..access };
        let operands = std::iter::once(Ok(address)).chain(sources.iter().map(|source| self.read(source, ty)));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let op = op.map_or(Op::CompareExchange(access), |op| Op::Atomic(op, access));
        let old = self.b.inst(op, value_type(ty)?, &operands);
        d.map_or(Ok(()), |d| self.write(d, old))
    }

    /// Resolves an address operand of an instruction that names `space`.
    fn place(&mut self, operand: &'a Operand, space: Space) -> Result<Place> {
        let (name, offset) = match operand {
            Operand::Address(Some(name), offset) => (name, *offset),
            Operand::Address(None, address) => {
                return Ok(Place::Memory(space, self.b.constant(Type::I64, address.cast_unsigned())));
            }
            _ => return invalid(format!("expected an address in brackets, found `{operand}`")),
        };
        let Some(binding) = self.find(name) else { return invalid(format!("`{name}` is not declared")) };
        match binding {
            Binding::ScalarParameter(register) if space == Space::Param => Ok(Place::Parameter(register, offset)),
            Binding::Registers { first, lanes: 1 } if self.b.function.registers[first].is_int() => {
                let base = self.b.get(first);
                let address = self.add_offset(base, offset);
                // The address of a device function's parameter is a local one.
                let space =
                    if space == Space::Param && self.b.function.kernel.is_none() { Space::Local } else { space };
                Ok(Place::Memory(space, self.b.resize(Type::I64, false, address)))
            }
            _ => {
                let (home, base) = self.address_of(name, binding)?;
                let is_parameter = space == Space::Param && matches!(binding, Binding::ArrayParameter(_));
                if space != home && space != Space::Generic && !is_parameter {
                    return invalid(format!("`{name}` is not in the state space that the instruction names"));
                }
                Ok(Place::Memory(home, self.add_offset(base, offset)))
            }
        }
    }

    pub(super) fn cvta(&mut self, inst: &mut Inst<'a>) -> Result {
        let (space, ty, [d, a]) = (inst.required(SPACES)?, inst.ty(&[&[U64]])?, inst.operands()?);
        let op = if inst.flag("to") { Op::FromGeneric(space) } else { Op::ToGeneric(space) };
        let address = self.read(a, ty)?;
        let converted = self.b.inst(op, Type::I64, &[address]);
        self.write(d, converted)
    }

    pub(super) fn isspacep(&mut self, inst: &mut Inst<'a>) -> Result {
        let (space, [d, a]) = (inst.required(SPACES)?, inst.operands()?);
        let address = self.read(a, U64)?;
        let inside = self.b.inst(Op::InSpace(space), Type::Bool, &[address]);
        self.write(d, inside)
    }

    /// `membar` and `fence`. The IR has only the strongest kind.
    pub(super) fn fence(&mut self, inst: &mut Inst<'a>) -> Result {
        let (scope, []) = (inst.required(SCOPES)?, inst.operands()?);
        inst.choice(&[("sc", ()), ("acq_rel", ()), ("acquire", ()), ("release", ())]);
        self.b.effect(Op::Fence(scope), &[]);
        Ok(())
    }

    /// A prefetch is only a hint, which no program can observe.
    pub(super) fn prefetch(&mut self, inst: &mut Inst<'a>) -> Result {
        let (space, [address]) = (access(inst, Ordering::Plain).space, inst.operands()?);
        self.place(address, space).map(drop)
    }

    pub(super) fn alloca(&mut self, inst: &mut Inst<'a>) -> Result {
        let ty = inst.ty(&[&[U64]])?;
        let (d, size, align) = match inst.operands {
            [d, size] | [d, size, Operand::Literal(Literal::Int(0))] => (d, size, 8),
            [d, size, Operand::Literal(Literal::Int(align @ 1..=0x80_0000))] if align.count_ones() == 1 => {
                (d, size, *align as u32)
            }
            _ => return invalid("`alloca` takes a register, a size and an alignment that is a power of two"),
        };
        let size = self.read(size, ty)?;
        let address = self.b.inst(Op::StackAllocate(align), Type::I64, &[size]);
        self.write(d, address)
    }

    /// `stacksave` and `stackrestore`.
    pub(super) fn stack_level(&mut self, inst: &mut Inst<'a>) -> Result {
        let (ty, [operand]) = (inst.ty(&[&[U64]])?, inst.operands()?);
        if inst.mnemonic == "stacksave" {
            let level = self.b.inst(Op::StackSave, Type::I64, &[]);
            return self.write(operand, level);
        }
        let level = self.read(operand, ty)?;
        self.b.effect(Op::StackRestore, &[level]);
        Ok(())
    }
}

/// Takes the modifiers that say where and how memory is accessed.
fn access(inst: &mut Inst, default: Ordering) -> Access {
    let is_cache_hint = |text: &str| {
        matches!(text, "ca" | "cs" | "lu" | "wb" | "wt" | "mmio") || text.starts_with("L1") || text.starts_with("L2")
    };
    while inst.take(|text| is_cache_hint(text).then_some(())).is_some() {}
    Access {
        space: inst.choice(SPACES).unwrap_or(Space::Generic),
        ordering: inst.choice(ORDERINGS).unwrap_or(default),
        scope: inst.choice(SCOPES).unwrap_or(Scope::Device),
        invariant: false,
    }
}

fn writable(space: Space) -> Result<Space> {
    match space {
        Space::Const => invalid("constant memory cannot be written"),
        Space::Param => invalid("a kernel's parameters cannot be written"),
        _ => Ok(space),
    }
}

fn atomic_op(name: &str, ty: ast::Type) -> Option<AtomicOp> {
    Some(match name {
        "exch" => AtomicOp::Exchange,
        "add" if ty == F32 => AtomicOp::AddFlushing,
        "add" if FLOATS.contains(&ty) => AtomicOp::Combine(Combine::Float(FloatOp::Add)),
        "inc" if ty == U32 => AtomicOp::Increment,
        "dec" if ty == U32 => AtomicOp::Decrement,
        _ if FLOATS.contains(&ty) => return None,
        _ => AtomicOp::Combine(Combine::Int(combining_op(name, ty)?)),
    })
}

/// The integer operation that a modifier of `atom` or `redux` names.
pub(super) fn combining_op(name: &str, ty: ast::Type) -> Option<IntOp> {
    Some(match (name, ty.is_signed()) {
        ("add", _) => IntOp::Add,
        ("and", _) => IntOp::And,
        ("or", _) => IntOp::Or,
        ("xor", _) => IntOp::Xor,
        ("min", true) => IntOp::MinS,
        ("min", false) => IntOp::MinU,
        ("max", true) => IntOp::MaxS,
        ("max", false) => IntOp::MaxU,
        _ => return None,
    })
}
