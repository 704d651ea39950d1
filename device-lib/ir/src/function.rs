//! Functions, blocks and values.
//!
//! Values and blocks are never freed: an instruction exists while a block lists it, and a block while the entry
//! reaches it. Constants belong to no block, and equal constants are one value.

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{FileId, Op, Type};

/// A constant, a block parameter or an instruction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);
entity_impl!(Value, "v");

/// A basic block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block(u32);
entity_impl!(Block, "block");

/// A piece of a function's frame.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(u32);
entity_impl!(Slot, "slot");

/// A variable that may be assigned many times, on the way to SSA form.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Register(u32);
entity_impl!(Register, "r");

/// The operands of an instruction.
pub type Operands = SmallVec<Value, 4>;

/// A kernel or a device function.
#[derive(Clone, Debug)]
pub struct Function {
    /// The symbol.
    pub name: String,
    /// Present for a kernel, whose entry block has no parameters.
    pub kernel: Option<KernelInfo>,
    /// What it returns. A result of several parts goes through a slot of the caller's instead.
    pub returns: Type,
    /// Its parameters are the function's, and no edge leads to it.
    pub entry: Block,
    /// Every block made so far.
    pub blocks: PrimaryMap<Block, BlockData>,
    /// Every value made so far.
    pub values: PrimaryMap<Value, ValueData>,
    /// The frame.
    pub slots: PrimaryMap<Slot, Extent>,
    /// The types of the registers that are yet to be promoted.
    pub registers: PrimaryMap<Register, Type>,
    constants: FxHashMap<(Type, Option<u64>), Value>,
}

/// What only a kernel has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct KernelInfo {
    /// The parameters, in order.
    pub parameters: Vec<KernelParameter>,
    /// `.maxntid`.
    pub max_block: Option<[u32; 3]>,
    /// `.reqntid`.
    pub required_block: Option<[u32; 3]>,
}

impl KernelInfo {
    /// Where each parameter lies in the buffer that a launch passes.
    pub fn parameter_ranges(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.parameters.iter().scan(0usize, |end, parameter| {
            let start = end.next_multiple_of(parameter.extent.align as usize);
            *end = start + parameter.extent.size as usize;
            Some(start..*end)
        })
    }
}

/// One parameter of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KernelParameter {
    /// Its type, unless it is an array of bytes.
    pub scalar: Option<Type>,
    /// Its size and alignment.
    pub extent: Extent,
}

/// A size and an alignment, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Extent {
    pub size: u64,
    pub align: u32,
}

/// The contents of a [`Block`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct BlockData {
    /// Given their values, all at once, by the edge that leads here.
    pub params: Vec<Value>,
    /// The instructions, in order.
    pub insts: Vec<Value>,
    /// Where control goes next.
    pub terminator: Terminator,
}

/// The definition of a [`Value`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub struct ValueData {
    pub ty: Type,
    pub def: Def,
    pub location: Location,
}

/// What a value is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Def {
    /// These bits, zero above the type's width.
    Const(u64),
    /// Whatever bits suit a pass, such as those of a register that was never written. Engines use zero.
    Undefined,
    /// A parameter of the block that lists it.
    Param,
    /// An instruction of the block that lists it.
    Inst(Op, Operands),
}

/// Where an instruction came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    /// The line in its PTX text, or 0.
    pub ptx_line: u32,
    /// The file and line of the last `.loc` directive.
    pub source: Option<(FileId, u32)>,
}

/// A transfer of control.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    /// Where to.
    pub target: Block,
    /// One for each parameter of the target.
    pub args: Vec<Value>,
}

impl From<Block> for Edge {
    fn from(target: Block) -> Self {
        Self { target, args: Vec::new() }
    }
}

/// The end of a block.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Terminator {
    /// Goes on along the edge.
    Jump(Edge),
    /// Takes the first edge if the condition holds, and otherwise the second.
    Branch {
        /// A `Bool`.
        condition: Value,
        /// `bra.uni`: the program promises that lanes which run this together agree.
        uniform: bool,
        /// The two ways.
        edges: [Edge; 2],
    },
    /// Returns to the caller, or ends the thread in a kernel.
    Return(Option<Value>),
    /// Ends the thread.
    Exit,
    /// Ends the kernel with a fault.
    Trap(Location),
    /// Is never reached; engines trap.
    #[default]
    Unreachable,
}

impl Terminator {
    /// The edges that leave the block.
    pub fn edges(&self) -> &[Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_ref(edge),
            Self::Branch { edges, .. } => edges,
            _ => &[],
        }
    }

    /// As [`Self::edges`], to change them.
    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_mut(edge),
            Self::Branch { edges, .. } => edges,
            _ => &mut [],
        }
    }

    /// The condition or the returned value.
    pub fn operand(&self) -> Option<Value> {
        match *self {
            Self::Branch { condition, .. } => Some(condition),
            Self::Return(value) => value,
            _ => None,
        }
    }

    /// Every value that it uses, the edges' arguments included.
    pub fn uses(&self) -> impl Iterator<Item = Value> {
        self.operand().into_iter().chain(self.edges().iter().flat_map(|edge| edge.args.iter().copied()))
    }

    /// Replaces every value that it uses.
    pub fn map_uses(&mut self, mut map: impl FnMut(Value) -> Value) {
        if let Self::Branch { condition: value, .. } | Self::Return(Some(value)) = self {
            *value = map(*value);
        }
        for value in self.edges_mut().iter_mut().flat_map(|edge| &mut edge.args) {
            *value = map(*value);
        }
    }
}

impl Function {
    /// A device function with an empty entry block.
    pub fn new(name: impl Into<String>, parameters: &[Type], returns: Type) -> Self {
        let mut blocks = PrimaryMap::new();
        let entry = blocks.push(BlockData::default());
        let mut function = Self {
            name: name.into(),
            kernel: None,
            returns,
            entry,
            blocks,
            values: PrimaryMap::new(),
            slots: PrimaryMap::new(),
            registers: PrimaryMap::new(),
            constants: FxHashMap::default(),
        };
        for &ty in parameters {
            function.add_param(entry, ty);
        }
        function
    }

    /// A kernel with an empty entry block.
    pub fn new_kernel(name: impl Into<String>, info: KernelInfo) -> Self {
        Self { kernel: Some(info), ..Self::new(name, &[], Type::Void) }
    }

    /// The parameters of a device function.
    pub fn params(&self) -> &[Value] {
        &self.blocks[self.entry].params
    }

    /// Makes an empty block that nothing leads to yet.
    pub fn add_block(&mut self) -> Block {
        self.blocks.push(BlockData::default())
    }

    /// Gives a block one more parameter. The caller extends the edges that lead there.
    pub fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let value = self.values.push(ValueData { ty, def: Def::Param, location: Location::default() });
        self.blocks[block].params.push(value);
        value
    }

    /// Makes an instruction that no block lists yet.
    pub fn new_inst(&mut self, op: Op, ty: Type, operands: &[Value], location: Location) -> Value {
        self.values.push(ValueData { ty, def: Def::Inst(op, operands.into()), location })
    }

    /// The constant with the low bits of `bits`.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.intern(ty, Some(ty.truncate(bits)))
    }

    /// The [`Def::Undefined`] value of a type.
    pub fn undefined(&mut self, ty: Type) -> Value {
        self.intern(ty, None)
    }

    fn intern(&mut self, ty: Type, bits: Option<u64>) -> Value {
        *self.constants.entry((ty, bits)).or_insert_with(|| {
            let def = bits.map_or(Def::Undefined, Def::Const);
            self.values.push(ValueData { ty, def, location: Location::default() })
        })
    }

    /// The type of a value.
    pub fn ty(&self, value: Value) -> Type {
        self.values[value].ty
    }

    /// The operation and operands of a value that is an instruction.
    pub fn inst(&self, value: Value) -> Option<(Op, &[Value])> {
        match &self.values[value].def {
            Def::Inst(op, operands) => Some((*op, operands)),
            _ => None,
        }
    }

    /// The operation of a value that is an instruction.
    pub fn op(&self, value: Value) -> Option<Op> {
        self.inst(value).map(|(op, _)| op)
    }

    /// The operands of an instruction; other values have none.
    pub fn operands(&self, value: Value) -> &[Value] {
        self.inst(value).map_or(&[], |(_, operands)| operands)
    }

    /// As [`Self::operands`], to change them.
    pub fn operands_mut(&mut self, value: Value) -> &mut [Value] {
        match &mut self.values[value].def {
            Def::Inst(_, operands) => operands,
            _ => &mut [],
        }
    }

    /// Turns an instruction into another with the same type of result.
    pub fn replace_inst(&mut self, value: Value, op: Op, operands: &[Value]) {
        self.values[value].def = Def::Inst(op, operands.into());
    }

    /// The bits of a value that is a constant.
    pub fn as_const(&self, value: Value) -> Option<u64> {
        match self.values[value].def {
            Def::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// A constant, read as a signed number.
    pub fn as_signed(&self, value: Value) -> Option<i64> {
        self.as_const(value).map(|bits| self.ty(value).sign_extend(bits))
    }

    /// Whether a value is [`Def::Undefined`].
    pub fn is_undefined(&self, value: Value) -> bool {
        self.values[value].def == Def::Undefined
    }

    /// The instructions of a block, with their operations and operands.
    pub fn insts(&self, block: Block) -> impl DoubleEndedIterator<Item = (Value, Op, &[Value])> {
        self.blocks[block].insts.iter().filter_map(|&value| self.inst(value).map(|(op, args)| (value, op, args)))
    }

    /// The blocks that a block's edges lead to.
    pub fn successors(&self, block: Block) -> impl DoubleEndedIterator<Item = Block> {
        self.blocks[block].terminator.edges().iter().map(|edge| edge.target)
    }

    /// Replaces every value that a block's instructions and terminator use.
    pub fn map_uses(&mut self, block: Block, mut map: impl FnMut(Value) -> Value) {
        let data = &mut self.blocks[block];
        for &inst in &data.insts {
            if let Def::Inst(_, operands) = &mut self.values[inst].def {
                operands.iter_mut().for_each(|operand| *operand = map(*operand));
            }
        }
        data.terminator.map_uses(map);
    }
}
