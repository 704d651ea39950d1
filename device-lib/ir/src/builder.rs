//! Appending instructions to a block.

use crate::{
    Access, Block, Conversion, Edge, Function, IntCondition, IntOp, Location, Op, Register, Special, Terminator, Type,
    Value,
};

/// Appends to the end of one block of a function.
#[derive(Debug)]
pub struct Builder<'f> {
    /// The function being built.
    pub function: &'f mut Function,
    /// Where instructions go.
    pub block: Block,
    /// The location that they get.
    pub location: Location,
}

impl<'f> Builder<'f> {
    /// Starts at the end of `block`.
    pub fn new(function: &'f mut Function, block: Block) -> Self {
        Self { function, block, location: Location::default() }
    }

    /// Any instruction.
    pub fn inst(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        let value = self.function.new_inst(op, ty, operands, self.location);
        self.function.blocks[self.block].insts.push(value);
        value
    }

    /// An instruction without a result.
    pub fn effect(&mut self, op: Op, operands: &[Value]) {
        self.inst(op, Type::Void, operands);
    }

    /// The type of a value.
    pub fn ty(&self, value: Value) -> Type {
        self.function.ty(value)
    }

    /// A constant.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.function.constant(ty, bits)
    }

    /// Integer arithmetic.
    pub fn int(&mut self, op: IntOp, a: Value, b: Value) -> Value {
        self.inst(Op::Int(op), self.ty(a), &[a, b])
    }

    /// Integer arithmetic with a constant on the right.
    pub fn int_const(&mut self, op: IntOp, a: Value, b: i64) -> Value {
        let b = self.constant(self.ty(a), b as u64);
        self.int(op, a, b)
    }

    /// The complement of an integer or a `Bool`.
    pub fn not(&mut self, a: Value) -> Value {
        self.int_const(IntOp::Xor, a, -1)
    }

    /// A comparison of integers.
    pub fn compare(&mut self, condition: IntCondition, a: Value, b: Value) -> Value {
        self.inst(Op::IntCompare(condition), Type::Bool, &[a, b])
    }

    /// A comparison with a constant on the right.
    pub fn compare_const(&mut self, condition: IntCondition, a: Value, b: i64) -> Value {
        let b = self.constant(self.ty(a), b as u64);
        self.compare(condition, a, b)
    }

    /// One of two values.
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.inst(Op::Select, self.ty(if_true), &[condition, if_true, if_false])
    }

    /// A conversion.
    pub fn convert(&mut self, conversion: Conversion, to: Type, a: Value) -> Value {
        self.inst(Op::Convert(conversion), to, &[a])
    }

    /// The same bits as another type of the same width; the value itself if it has that type.
    pub fn bitcast(&mut self, to: Type, a: Value) -> Value {
        if self.ty(a) == to { a } else { self.convert(Conversion::Bitcast, to, a) }
    }

    /// An integer truncated or extended to a type; the value itself if it has that type.
    pub fn resize(&mut self, to: Type, signed: bool, a: Value) -> Value {
        match self.ty(a).bits().cmp(&to.bits()) {
            std::cmp::Ordering::Equal => a,
            std::cmp::Ordering::Greater => self.convert(Conversion::Truncate, to, a),
            std::cmp::Ordering::Less if signed => self.convert(Conversion::SignExtend, to, a),
            std::cmp::Ordering::Less => self.convert(Conversion::ZeroExtend, to, a),
        }
    }

    /// A special register.
    pub fn special(&mut self, special: Special) -> Value {
        self.inst(Op::Special(special), if special.is_clock() { Type::I64 } else { Type::I32 }, &[])
    }

    /// A load.
    pub fn load(&mut self, access: Access, ty: Type, address: Value) -> Value {
        self.inst(Op::Load(access), ty, &[address])
    }

    /// A store.
    pub fn store(&mut self, access: Access, address: Value, value: Value) {
        self.effect(Op::Store(access), &[address, value]);
    }

    /// Reads a register.
    pub fn get(&mut self, register: Register) -> Value {
        self.inst(Op::Get(register), self.function.registers[register], &[])
    }

    /// Writes a register with a value of its type.
    pub fn set(&mut self, register: Register, value: Value) {
        self.effect(Op::Set(register), &[value]);
    }

    /// Ends the block.
    pub fn terminate(&mut self, terminator: Terminator) {
        self.function.blocks[self.block].terminator = terminator;
    }

    /// Ends the block with a jump.
    pub fn jump(&mut self, edge: impl Into<Edge>) {
        self.terminate(Terminator::Jump(edge.into()));
    }

    /// Ends the block with a branch on which lanes may disagree.
    pub fn branch(&mut self, condition: Value, if_true: impl Into<Edge>, if_false: impl Into<Edge>) {
        self.terminate(Terminator::Branch { condition, uniform: false, edges: [if_true.into(), if_false.into()] });
    }
}
