//! Writes each of the IR's operations as PTX instructions.

use oxacc_ir::{
    Access, AtomicOp, BarrierKind, Combine, Conversion, FloatMode, FloatOp, IntCondition, IntOp, IntUnaryOp, Op,
    Ordering, Precision, Rounding, Scope, ShuffleMode, Space, Special, Type, Value,
};
use oxacc_lower::spelling::{FLOAT_CONDITIONS, FLOAT_OPS, ROUNDINGS, SHUFFLES, SYSTEM_CALLS, VOTES, spell};

use super::function::{Emitter, Operand, emit, register_type};
use super::{Result, Unsupported, dotted, signature};

impl Emitter<'_> {
    pub(super) fn instruction(&mut self, inst: Value, op: Op, operands: &[Value]) -> Result {
        let (function, ty) = (self.function, self.function.ty(inst));
        let d = if ty == Type::Void { Operand::Number(ty, 0) } else { self.operand(inst) };
        let from = operands.first().map_or(Type::Void, |&first| function.ty(first));
        let unsupported = || Err(Unsupported(format!("`{}`", function.display_inst(inst))));
        match (op, operands) {
            (Op::Int(_) | Op::IntUnary(_) | Op::IntCompare(_), _) if from == Type::I8 => unsupported(),
            (Op::Int(op), &[a, b]) => self.int(op, ty, d, a, b),
            (Op::IntUnary(IntUnaryOp::Abs), _) => self.plain(&format!("abs.s{}", ty.bits()), d, operands),
            (Op::IntUnary(op), &[a]) if ty != Type::I16 => self.bits(op, ty, d, a),
            (Op::IntCompare(condition), _) => self.plain(&int_comparison(condition, from), d, operands),
            (Op::Float(FloatOp::CopySign, _), &[a, b]) => self.plain(&format!("copysign.f{}", ty.bits()), d, &[b, a]),
            (Op::Float(op, mode), _) => self.plain(&float_opcode(op, mode, ty), d, operands),
            (Op::FloatCompare(condition), _) => {
                self.plain(&format!("setp.{}.f{}", spell(FLOAT_CONDITIONS, condition), from.bits()), d, operands)
            }
            (Op::Convert(conversion), &[a]) => self.convert(conversion, ty, d, a),
            (Op::Select, &[condition, a, b]) => {
                self.plain(&format!("selp.{}", register_type(ty)), d, &[a, b, condition])
            }

            (Op::Special(special), _) => emit!(self, "mov.u{} {d}, %{}", ty.bits(), special_name(special)),
            (Op::FunctionAddress(id), _) => emit!(self, "mov.u64 {d}, {}", self.module.functions[id].name),
            _ if let Some((name, _)) = self.symbol(inst) => emit!(self, "mov.u64 {d}, {name}"),
            (Op::ToGeneric(space), _) => self.in_registers(&format!("cvta{}.u64", dotted(space)), d, operands),
            (Op::FromGeneric(space), _) => self.in_registers(&format!("cvta.to{}.u64", dotted(space)), d, operands),
            (Op::InSpace(space), _) => self.in_registers(&format!("isspacep{}", dotted(space)), d, operands),

            (_, [address, values @ ..]) if let Some(access) = op.access() => {
                self.memory(op, access, ty, d, *address, values)
            }
            (Op::Fence(scope), _) => emit!(self, "membar.{}", ["cta", "gl", "sys"][scope as usize]),
            (Op::StackAllocate(align), &[size]) => {
                let size = self.register(size)?;
                emit!(self, "alloca.u64 {d}, {size}, {align}")
            }
            (Op::StackSave, _) => emit!(self, "stacksave.u64 {d}"),
            (Op::StackRestore, &[level]) => {
                self.register(level).and_then(|level| emit!(self, "stackrestore.u64 {level}"))
            }

            (Op::Shuffle(mode), &[a, lane, clamp, members]) if ty.bits() >= 32 => {
                self.shuffle(mode, d, a, [lane, clamp, members])
            }
            (Op::Vote(mode), &[predicate, members]) => {
                let name = spell(VOTES, mode);
                let (predicate, (sync, members)) = (self.register(predicate)?, self.members(members));
                emit!(self, "vote{sync}.{name}.{} {d}, {predicate}{members}", register_type(ty))
            }
            (Op::ActiveMask, _) => emit!(self, "activemask.b32 {d}"),
            (Op::WarpSync, &[members]) => self.effect("bar.warp.sync", members),
            (Op::Sleep, &[duration]) => self.effect("nanosleep.u32", duration),
            (Op::Barrier { kind, aligned }, _) => self.barrier(kind, aligned, d, operands),

            (Op::Call(id), _) => self.call(Callee::Named(&self.module.functions[id].name), ty, d, operands),
            (Op::CallSystem(call), _) => self.call(Callee::Named(spell(SYSTEM_CALLS, call)), ty, d, operands),
            (Op::CallIndirect, [address, arguments @ ..]) => self.call(Callee::At(*address), ty, d, arguments),
            _ => unsupported(),
        }
    }

    /// `opcode d, operands`, where numbers may stand for registers.
    fn plain(&mut self, opcode: &str, d: Operand, operands: &[Value]) -> Result {
        let mut text = String::new();
        for &value in operands {
            let operand =
                if self.function.ty(value) == Type::Bool { self.register(value)? } else { self.operand(value) };
            text += &format!(", {operand}");
        }
        emit!(self, "{opcode} {d}{text}")
    }

    fn in_registers(&mut self, opcode: &str, d: Operand, operands: &[Value]) -> Result {
        let a = self.register(operands[0])?;
        emit!(self, "{opcode} {d}, {a}")
    }

    fn effect(&mut self, opcode: &str, operand: Value) -> Result {
        let operand = self.operand(operand);
        emit!(self, "{opcode} {operand}")
    }

    fn int(&mut self, op: IntOp, ty: Type, d: Operand, a: Value, b: Value) -> Result {
        let (name, kind) = int_opcode(op);
        if ty == Type::Bool {
            return self.plain(&format!("{name}.pred"), d, &[a, b]);
        }
        if !matches!(op, IntOp::Shl | IntOp::ShrS | IntOp::ShrU) || ty == Type::I32 {
            return self.plain(&format!("{name}.{kind}{}", ty.bits()), d, &[a, b]);
        }
        // PTX takes the amount in 32 bits.
        let amount = match (self.operand(b), self.function.inst(b)) {
            (Operand::Number(_, amount), _) => Operand::Number(Type::I32, amount.min(ty.bits().into())),
            (_, Some((Op::Convert(Conversion::ZeroExtend), &[narrow]))) if self.function.ty(narrow) == Type::I32 => {
                self.operand(narrow)
            }
            (wide, _) => {
                let (clamped, amount, bits) = (self.temporary(ty), self.temporary(Type::I32), ty.bits());
                emit!(self, "min.u{bits} {clamped}, {wide}, {bits}")?;
                emit!(self, "cvt.u32.u{bits} {amount}, {clamped}")?;
                amount
            }
        };
        let a = self.operand(a);
        emit!(self, "{name}.{kind}{} {d}, {a}, {amount}", ty.bits())
    }

    fn bits(&mut self, op: IntUnaryOp, ty: Type, d: Operand, a: Value) -> Result {
        let name = match op {
            IntUnaryOp::CountOnes => "popc",
            IntUnaryOp::LeadingZeros => "clz",
            _ => return self.plain(&format!("brev.b{}", ty.bits()), d, &[a]),
        };
        let count = self.temporary(Type::I32);
        self.plain(&format!("{name}.b{}", ty.bits()), count, &[a])?;
        emit!(self, "cvt.u{}.u32 {d}, {count}", ty.bits())
    }

    fn convert(&mut self, conversion: Conversion, ty: Type, d: Operand, a: Value) -> Result {
        let (from, to, a) = (self.function.ty(a).bits(), ty.bits(), self.register(a)?);
        let kind = |signed| if signed { 's' } else { 'u' };
        let opcode = match conversion {
            Conversion::ZeroExtend if from == 1 => return emit!(self, "selp.{} {d}, 1, 0, {a}", register_type(ty)),
            Conversion::SignExtend if from == 1 => return emit!(self, "selp.{} {d}, -1, 0, {a}", register_type(ty)),
            Conversion::Bitcast => format!("mov.b{to}"),
            Conversion::Truncate => format!("cvt.u{}.u{from}", to.max(16)),
            Conversion::ZeroExtend => format!("cvt.u{to}.u{from}"),
            Conversion::SignExtend => format!("cvt.s{to}.s{from}"),
            Conversion::IntToFloat { signed, rounding } => {
                format!("cvt.{}.f{to}.{}{from}", direction(rounding), kind(signed))
            }
            Conversion::FloatToInt { signed, rounding } => {
                format!("cvt.{}i.{}{to}.f{from}", direction(rounding), kind(signed))
            }
            Conversion::FloatToFloat(mode) if to > from => format!("cvt{}.f{to}.f{from}", flush(mode)),
            Conversion::FloatToFloat(mode) => {
                format!("cvt.{}{}.f{to}.f{from}", direction(mode.rounding()), flush(mode))
            }
            Conversion::HalfToFloat => format!("cvt.f{to}.f16"),
            Conversion::FloatToHalf(rounding) => format!("cvt.{}.f16.f{from}", direction(rounding)),
        };
        emit!(self, "{opcode} {d}, {a}")
    }

    fn memory(&mut self, op: Op, access: Access, ty: Type, d: Operand, address: Value, values: &[Value]) -> Result {
        let ty = values.first().map_or(ty, |&value| self.function.ty(value));
        let (bits, kind) = (ty.bits(), if ty.is_float() { 'f' } else { 'u' });
        let (how, address) = (access_modifiers(op, access), self.address(address, access.space)?);
        let mut rest = String::new();
        for &value in values {
            rest += &format!(", {}", self.register(value)?);
        }
        let (name, kind) = match op {
            Op::Load(_) => return emit!(self, "ld{how}.{kind}{bits} {d}, {address}"),
            Op::Store(_) => return emit!(self, "st{how}.{kind}{bits} {address}{rest}"),
            _ if bits == 8 => return Err(Unsupported("an atomic update of a byte".into())),
            Op::Atomic(AtomicOp::Combine(Combine::Int(IntOp::Add) | Combine::Float(_)) | AtomicOp::AddFlushing, _) => {
                ("add", kind)
            }
            Op::Atomic(AtomicOp::Combine(Combine::Int(op)), _) => int_opcode(op),
            Op::Atomic(AtomicOp::Exchange, _) => ("exch", 'b'),
            Op::Atomic(AtomicOp::Increment, _) => ("inc", 'u'),
            Op::Atomic(AtomicOp::Decrement, _) => ("dec", 'u'),
            _ => ("cas", 'b'),
        };
        emit!(self, "atom{how}.{name}.{kind}{bits} {d}, {address}{rest}")
    }

    /// The `.sync` of a warp instruction, and its last operand.
    fn members(&mut self, members: Value) -> (&'static str, String) {
        if self.is_implicit(members) { ("", String::new()) } else { (".sync", format!(", {}", self.operand(members))) }
    }

    fn shuffle(&mut self, mode: ShuffleMode, d: Operand, a: Value, [lane, clamp, members]: [Value; 3]) -> Result {
        let name = spell(SHUFFLES, mode);
        let (source, lane, clamp, (sync, members)) =
            (self.register(a)?, self.operand(lane), self.operand(clamp), self.members(members));
        let shuffle = |this: &mut Self, d, a| emit!(this, "shfl{sync}.{name}.b32 {d}, {a}, {lane}, {clamp}{members}");
        if self.function.ty(a).bits() == 32 {
            return shuffle(self, d, source);
        }
        let [low, high] = [(); 2].map(|()| self.temporary(Type::I32));
        emit!(self, "mov.b64 {{{low}, {high}}}, {source}")?;
        shuffle(self, low, low)?;
        shuffle(self, high, high)?;
        emit!(self, "mov.b64 {d}, {{{low}, {high}}}")
    }

    fn barrier(&mut self, kind: BarrierKind, aligned: bool, d: Operand, operands: &[Value]) -> Result {
        let (opcode, mut text) = (if aligned { "bar" } else { "barrier" }, self.operand(operands[0]).to_string());
        if self.function.as_const(operands[1]) != Some(0) {
            text += &format!(", {}", self.operand(operands[1]));
        }
        let reduction = match kind {
            BarrierKind::Sync => return emit!(self, "{opcode}.sync {text}"),
            BarrierKind::Arrive => return emit!(self, "{opcode}.arrive {text}"),
            BarrierKind::Count => "popc.u32",
            BarrierKind::All => "and.pred",
            BarrierKind::Any => "or.pred",
        };
        let predicate = self.register(operands[2])?;
        emit!(self, "{opcode}.red.{reduction} {d}, {text}, {predicate}")
    }

    fn call(&mut self, callee: Callee, returns: Type, d: Operand, arguments: &[Value]) -> Result {
        let types: Vec<_> = arguments.iter().map(|&argument| self.function.ty(argument)).collect();
        let values = arguments.iter().map(|&argument| self.register(argument)).collect::<Result<Vec<_>>>()?;
        let (target, prototype) = match callee {
            Callee::Named(name) => (name.to_owned(), String::new()),
            Callee::At(address) => {
                let (address, label) = (self.register(address)?, self.new_label());
                emit!(self, "$L__{label}: .callprototype {}", signature("_", &types, returns)?)?;
                (address.to_string(), format!(", $L__{label}"))
            }
        };
        self.raw('{')?;
        for (index, (ty, value)) in types.iter().zip(values).enumerate() {
            emit!(self, ".param .b{} %arg{index}", ty.bits())?;
            emit!(self, "st.param.b{} [%arg{index}], {value}", ty.bits())?;
        }
        let list = Vec::from_iter((0..types.len()).map(|index| format!("%arg{index}"))).join(", ");
        if returns == Type::Void {
            emit!(self, "call {target}, ({list}){prototype}")?;
        } else {
            emit!(self, ".param .b{} %result", returns.bits())?;
            emit!(self, "call (%result), {target}, ({list}){prototype}")?;
            emit!(self, "ld.param.b{} {d}, [%result]", returns.bits())?;
        }
        self.raw('}')
    }
}

#[derive(Clone, Copy)]
enum Callee<'a> {
    Named(&'a str),
    At(Value),
}

/// The mnemonic, and the letter of the type.
fn int_opcode(op: IntOp) -> (&'static str, char) {
    match op {
        IntOp::Add => ("add", 's'),
        IntOp::Sub => ("sub", 's'),
        IntOp::Mul => ("mul.lo", 's'),
        IntOp::MulHighS => ("mul.hi", 's'),
        IntOp::MulHighU => ("mul.hi", 'u'),
        IntOp::DivS => ("div", 's'),
        IntOp::DivU => ("div", 'u'),
        IntOp::RemS => ("rem", 's'),
        IntOp::RemU => ("rem", 'u'),
        IntOp::And => ("and", 'b'),
        IntOp::Or => ("or", 'b'),
        IntOp::Xor => ("xor", 'b'),
        IntOp::Shl => ("shl", 'b'),
        IntOp::ShrS => ("shr", 's'),
        IntOp::ShrU => ("shr", 'u'),
        IntOp::MinS => ("min", 's'),
        IntOp::MinU => ("min", 'u'),
        IntOp::MaxS => ("max", 's'),
        IntOp::MaxU => ("max", 'u'),
    }
}

fn int_comparison(condition: IntCondition, ty: Type) -> String {
    use IntCondition::*;
    let name = match condition {
        Eq => "eq",
        Ne => "ne",
        LtS | LtU => "lt",
        LeS | LeU => "le",
        GtS | GtU => "gt",
        GeS | GeU => "ge",
    };
    format!("setp.{name}.{}{}", if condition.is_signed() { 's' } else { 'u' }, ty.bits())
}

fn float_opcode(op: FloatOp, mode: FloatMode, ty: Type) -> String {
    use FloatOp::*;
    let (flush, bits, direction) = (flush(mode), ty.bits(), direction(mode.rounding()));
    let precision = match (op, mode.precision) {
        (Round, _) => return format!("cvt.{direction}i{flush}.f{bits}.f{bits}"),
        (Min | Max | Neg | Abs, _) | (Add | Sub | Mul, Precision::Unspecified) => String::new(),
        (ReciprocalSqrt | Sin | Cos | Tanh | Log2 | Exp2, _) | (_, Precision::Approximate) => ".approx".into(),
        (_, Precision::FullRange) => ".full".into(),
        _ => format!(".{direction}"),
    };
    format!("{}{precision}{flush}.f{bits}", spell(FLOAT_OPS, op))
}

fn direction(rounding: Rounding) -> &'static str {
    spell(ROUNDINGS, rounding)
}

fn flush(mode: FloatMode) -> &'static str {
    if mode.flush { ".ftz" } else { "" }
}

fn special_name(special: Special) -> String {
    let (name, axis) = match special {
        Special::Thread(axis) => ("tid", axis),
        Special::BlockSize(axis) => ("ntid", axis),
        Special::Block(axis) => ("ctaid", axis),
        Special::GridSize(axis) => ("nctaid", axis),
        Special::Lane => return "laneid".into(),
        Special::Warp => return "warpid".into(),
        Special::Processor => return "smid".into(),
        Special::ProcessorCount => return "nsmid".into(),
        Special::DynamicSharedSize => return "dynamic_smem_size".into(),
        Special::Clock => return "clock64".into(),
        Special::Timer => return "globaltimer".into(),
    };
    format!("{name}.{}", ["x", "y", "z"][axis as usize])
}

fn access_modifiers(op: Op, access: Access) -> String {
    let (space, scope) = (dotted(access.space), ["cta", "gpu", "sys"][access.scope as usize]);
    let is_atomic = !matches!(op, Op::Load(_) | Op::Store(_));
    let ordering = match access.ordering {
        Ordering::Plain if access.invariant && access.space == Space::Global => return ".global.nc".into(),
        // No other thread writes these.
        _ if matches!(access.space, Space::Local | Space::Const | Space::Param) => return space.into(),
        Ordering::Plain => return space.into(),
        Ordering::Volatile => return format!(".volatile{space}"),
        // These spellings are older than the orderings.
        Ordering::Relaxed if is_atomic && access.scope == Scope::Device => return space.into(),
        Ordering::Relaxed if is_atomic => return format!(".{scope}{space}"),
        Ordering::Relaxed => "relaxed",
        Ordering::Acquire => "acquire",
        Ordering::Release => "release",
        Ordering::AcquireRelease => "acq_rel",
    };
    format!(".{ordering}.{scope}{space}")
}
