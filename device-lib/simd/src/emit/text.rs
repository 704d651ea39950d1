//! Writes LLVM's instructions as text. An operation on a scalar and a vector spreads the scalar over the lanes.
//!
//! There are no `phi`s: whatever crosses blocks lives in a [`Variable`], and LLVM turns those into registers.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Write};

use oxacc_ir::Type;

/// The type of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ty {
    /// The type of each lane.
    pub element: Type,
    /// 1 for a scalar.
    pub lanes: u32,
    /// Each lane is a pointer, held here as an `I64`.
    pub is_pointer: bool,
}

impl Ty {
    pub const VOID: Self = Self::scalar(Type::Void);

    pub const fn scalar(element: Type) -> Self {
        Self::vector(element, 1)
    }

    pub const fn vector(element: Type, lanes: u32) -> Self {
        Self { element, lanes, is_pointer: false }
    }

    pub const fn pointer(lanes: u32) -> Self {
        Self { element: Type::I64, lanes, is_pointer: true }
    }

    /// As many lanes of another type.
    pub const fn of(self, element: Type) -> Self {
        Self::vector(element, self.lanes)
    }

    pub const fn with_lanes(self, lanes: u32) -> Self {
        Self { lanes, ..self }
    }

    /// How the name of an intrinsic spells it.
    pub fn suffix(self) -> String {
        let lanes = if self.lanes == 1 { String::new() } else { format!("v{}", self.lanes) };
        let kind = if self.element.is_float() { 'f' } else { 'i' };
        if self.is_pointer { format!("{lanes}p0") } else { format!("{lanes}{kind}{}", self.element.bits()) }
    }
}

impl Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.element {
            _ if self.lanes > 1 => write!(f, "<{} x {}>", self.lanes, self.with_lanes(1)),
            _ if self.is_pointer => f.write_str("ptr"),
            Type::Void => f.write_str("void"),
            Type::F32 => f.write_str("float"),
            Type::F64 => f.write_str("double"),
            int => write!(f, "i{}", int.bits()),
        }
    }
}

/// A value, which displays with its type.
#[derive(Clone, Debug)]
pub struct Operand {
    pub ty: Ty,
    pub name: String,
}

impl Operand {
    /// The same bits in every lane.
    pub fn constant(ty: Ty, bits: u64) -> Self {
        let (lane, bits) = (ty.with_lanes(1), ty.element.truncate(bits));
        let name = match ty.element {
            _ if ty.lanes > 1 => format!("splat ({})", Self::constant(lane, bits)),
            Type::Bool => (bits != 0).to_string(),
            Type::F32 | Type::F64 => format!("bitcast ({} to {ty})", Self::constant(ty.of(ty.element.as_int()), bits)),
            int => int.sign_extend(bits).to_string(),
        };
        Self { ty, name }
    }

    pub fn i32(number: u32) -> Self {
        Self::constant(Ty::scalar(Type::I32), number.into())
    }

    /// A scalar constant of this operand's element type.
    pub fn like(&self, bits: u64) -> Self {
        Self::constant(Ty::scalar(self.ty.element), bits)
    }

    /// A constant vector.
    pub fn list(element: Type, lanes: impl IntoIterator<Item = u64>) -> Self {
        let lanes: Vec<_> = lanes.into_iter().map(|bits| Self::constant(Ty::scalar(element), bits)).collect();
        match &lanes[..] {
            [only] => only.clone(),
            _ => Self { ty: Ty::vector(element, lanes.len() as u32), name: format!("<{}>", comma_separated(&lanes)) },
        }
    }

    pub fn undefined(ty: Ty) -> Self {
        Self { ty, name: "undef".into() }
    }

    pub fn is_scalar(&self) -> bool {
        self.ty.lanes == 1
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.name)
    }
}

pub fn comma_separated<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// A place on the stack.
#[derive(Clone, Debug)]
pub struct Variable {
    pub ty: Ty,
    pub pointer: Operand,
}

/// The name of a block.
#[derive(Clone, Copy, Debug)]
pub struct Label(usize);

/// How often a branch's condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Odds {
    Unknown,
    Usually,
    Rarely,
}

/// The metadata that [`Odds`] refers to.
pub const WEIGHTS: &str =
    "!0 = !{!\"branch_weights\", i32 2000, i32 1}\n!1 = !{!\"branch_weights\", i32 1, i32 2000}\n";

/// The text of one function.
#[derive(Default)]
pub struct Text {
    /// The start of the entry block.
    pub prologue: String,
    pub body: String,
    /// The functions that it needs declared.
    pub declarations: BTreeSet<String>,
    /// Ends each instruction.
    pub suffix: String,
    names: usize,
}

impl Text {
    /// An instruction without a result.
    pub fn effect(&mut self, text: fmt::Arguments<'_>) {
        let _ = writeln!(self.body, "  {text}{}", self.suffix);
    }

    /// An instruction with one.
    pub fn inst(&mut self, ty: Ty, text: fmt::Arguments<'_>) -> Operand {
        let name = self.fresh_name();
        self.effect(format_args!("{name} = {text}"));
        Operand { ty, name }
    }

    fn fresh_name(&mut self) -> String {
        self.names += 1;
        format!("%t{}", self.names)
    }

    pub fn label(&mut self) -> Label {
        self.names += 1;
        Label(self.names)
    }

    pub fn start(&mut self, Label(label): Label) {
        let _ = writeln!(self.body, "b{label}:");
    }

    pub fn jump(&mut self, Label(label): Label) {
        self.effect(format_args!("br label %b{label}"));
    }

    pub fn branch(&mut self, condition: &Operand, odds: Odds, Label(if_true): Label, Label(if_false): Label) {
        let weights = match odds {
            Odds::Unknown => "",
            Odds::Usually => ", !prof !0",
            Odds::Rarely => ", !prof !1",
        };
        self.effect(format_args!("br {condition}, label %b{if_true}, label %b{if_false}{weights}"));
    }

    pub fn variable(&mut self, ty: Ty) -> Variable {
        let pointer = Operand { ty: Ty::pointer(1), name: self.fresh_name() };
        let _ = writeln!(self.prologue, "  {} = alloca {ty}, align 32", pointer.name);
        Variable { ty, pointer }
    }

    /// A variable that is zero when the function starts.
    pub fn zeroed_variable(&mut self, ty: Ty) -> Variable {
        let variable = self.variable(ty);
        let _ = writeln!(self.prologue, "  store {ty} zeroinitializer, {}, align 32", variable.pointer);
        variable
    }

    pub fn read(&mut self, variable: &Variable) -> Operand {
        self.load(variable.ty, &variable.pointer, 32)
    }

    pub fn write(&mut self, variable: &Variable, value: &Operand) {
        let value = self.spread(value, variable.ty.lanes);
        self.store(&value, &variable.pointer, 32);
    }

    pub fn load(&mut self, ty: Ty, pointer: &Operand, align: u32) -> Operand {
        self.inst(ty, format_args!("load {ty}, {pointer}, align {align}"))
    }

    pub fn store(&mut self, value: &Operand, pointer: &Operand, align: u32) {
        self.effect(format_args!("store {value}, {pointer}, align {align}"));
    }

    /// `pointer` plus `index` elements.
    pub fn offset(&mut self, element: Type, pointer: &Operand, index: &Operand) -> Operand {
        let (ty, element) = (Ty::pointer(pointer.ty.lanes.max(index.ty.lanes)), Ty::scalar(element));
        self.inst(ty, format_args!("getelementptr {element}, {pointer}, {index}"))
    }

    /// A scalar in so many lanes; a vector as it is.
    pub fn spread(&mut self, value: &Operand, lanes: u32) -> Operand {
        let ty = value.ty.with_lanes(lanes);
        if !value.is_scalar() || lanes == 1 {
            value.clone()
        } else if value.name == "undef" {
            Operand::undefined(ty)
        } else if value.name.starts_with('%') {
            let first = self.inst(ty, format_args!("insertelement {ty} poison, {value}, i32 0"));
            self.inst(ty, format_args!("shufflevector {first}, {ty} poison, <{lanes} x i32> zeroinitializer"))
        } else {
            Operand { ty, name: format!("splat ({value})") }
        }
    }

    /// The operands, all with as many lanes as the widest.
    pub fn matched<const N: usize>(&mut self, operands: [&Operand; N]) -> [Operand; N] {
        let lanes = operands.iter().map(|operand| operand.ty.lanes).max().unwrap_or(1);
        operands.map(|operand| self.spread(operand, lanes))
    }

    pub fn binary(&mut self, name: &str, a: &Operand, b: &Operand) -> Operand {
        let [a, b] = self.matched([a, b]);
        self.inst(a.ty, format_args!("{name} {a}, {}", b.name))
    }

    pub fn compare(&mut self, predicate: &str, a: &Operand, b: &Operand) -> Operand {
        let [a, b] = self.matched([a, b]);
        let name = if a.ty.element.is_float() { "fcmp" } else { "icmp" };
        self.inst(a.ty.of(Type::Bool), format_args!("{name} {predicate} {a}, {}", b.name))
    }

    pub fn not(&mut self, a: &Operand) -> Operand {
        self.binary("xor", a, &a.like(u64::MAX))
    }

    pub fn select(&mut self, condition: &Operand, if_true: &Operand, if_false: &Operand) -> Operand {
        let if_true = self.spread(if_true, condition.ty.lanes);
        let [if_true, if_false] = self.matched([&if_true, if_false]);
        self.inst(if_true.ty, format_args!("select {condition}, {if_true}, {if_false}"))
    }

    pub fn cast(&mut self, name: &str, a: &Operand, to: Type) -> Operand {
        let ty = a.ty.of(to);
        if a.ty == ty { a.clone() } else { self.inst(ty, format_args!("{name} {a} to {ty}")) }
    }

    /// The bits of any value, zero-extended or truncated to an integer type.
    pub fn bits(&mut self, a: &Operand, to: Type) -> Operand {
        let int = self.cast("bitcast", a, a.ty.element.as_int());
        self.cast(if a.ty.element.bits() < to.bits() { "zext" } else { "trunc" }, &int, to)
    }

    /// The inverse of [`Self::bits`].
    pub fn with_bits(&mut self, bits: &Operand, to: Type) -> Operand {
        let int = self.bits(bits, to.as_int());
        self.cast("bitcast", &int, to)
    }

    pub fn extract(&mut self, a: &Operand, lane: &Operand) -> Operand {
        if a.is_scalar() {
            a.clone()
        } else {
            self.inst(a.ty.with_lanes(1), format_args!("extractelement {a}, {lane}"))
        }
    }

    /// The given lanes of `a`. A lane past its end is zero.
    pub fn permute(&mut self, a: &Operand, lanes: impl IntoIterator<Item = u32>) -> Operand {
        let lanes = Operand::list(Type::I32, lanes.into_iter().map(|lane| lane.min(a.ty.lanes).into()));
        if lanes.is_scalar() {
            return self.extract(a, &lanes);
        }
        self.inst(a.ty.with_lanes(lanes.ty.lanes), format_args!("shufflevector {a}, {} zeroinitializer, {lanes}", a.ty))
    }

    /// Calls a function that is defined elsewhere.
    pub fn call_external(&mut self, name: &str, result: Ty, arguments: &[&Operand]) -> Operand {
        let types = comma_separated(arguments.iter().map(|argument| argument.ty));
        self.declarations.insert(format!("declare {result} @{name}({types})"));
        self.call(name, result, arguments)
    }

    pub fn call(&mut self, name: &str, result: Ty, arguments: &[&Operand]) -> Operand {
        let call = format!("call {result} @{name}({})", comma_separated(arguments));
        if result == Ty::VOID {
            self.effect(format_args!("{call}"));
            return Operand::undefined(result);
        }
        self.inst(result, format_args!("{call}"))
    }

    /// Calls an intrinsic whose operands have the type of its result, with any `flags` after them.
    pub fn intrinsic<const N: usize>(&mut self, name: &str, operands: [&Operand; N], flags: &[bool]) -> Operand {
        let operands = self.matched(operands);
        let flags: Vec<_> = flags.iter().map(|&flag| Operand::constant(Ty::scalar(Type::Bool), flag.into())).collect();
        let ty = operands[0].ty;
        self.call_external(
            &format!("llvm.{name}.{}", ty.suffix()),
            ty,
            &operands.iter().chain(&flags).collect::<Vec<_>>(),
        )
    }
}
