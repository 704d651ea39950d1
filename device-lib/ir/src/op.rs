//! The instruction set. Each variant lists its operands in brackets; the result's type is the instruction's.

use crate::{Axis, FunctionId, Register, Slot, Space, Type, VariableId};

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// `[a, b]`, both of the result's type.
    Int(IntOp),
    /// `[a]`, of the result's type.
    IntUnary(IntUnaryOp),
    /// `[a, b]` of one integer type, giving a `Bool`.
    IntCompare(IntCondition),
    /// [`FloatOp::arity`] operands of the result's type.
    Float(FloatOp, FloatMode),
    /// `[a, b]` of one float type, giving a `Bool`.
    FloatCompare(FloatCondition),
    /// `[a]`, converted to the result's type.
    Convert(Conversion),
    /// `[condition, if_true, if_false]`.
    Select,

    /// A special register. It is an `I32` unless the variant says otherwise.
    Special(Special),
    /// The address of a variable, in the variable's own space.
    VariableAddress(VariableId),
    /// A number that only [`Op::CallIndirect`] gives meaning to.
    FunctionAddress(FunctionId),
    /// The address of a kernel's parameter, by position, in [`Space::Param`].
    ParameterAddress(u32),
    /// The address of a stack slot, in [`Space::Local`].
    SlotAddress(Slot),
    /// `[address in the space]`, giving the generic address.
    ToGeneric(Space),
    /// `[generic address]`, giving the address in the space.
    FromGeneric(Space),
    /// `[generic address]`: whether it lies in the space.
    InSpace(Space),

    /// `[address]`.
    Load(Access),
    /// `[address, value]`.
    Store(Access),
    /// `[address, operand]`, giving the old value.
    Atomic(AtomicOp, Access),
    /// `[address, expected, replacement]`, all integers, giving the old value.
    CompareExchange(Access),
    /// Orders this thread's memory accesses.
    Fence(Scope),
    /// `[size: I64]`: local memory with the given alignment, which lasts until the function returns.
    StackAllocate(u32),
    /// The stack's level as an `I64`, for [`Op::StackRestore`].
    StackSave,
    /// `[level]`: frees what was allocated since the [`Op::StackSave`].
    StackRestore,

    /// `[value, b: I32, c: I32, members: I32]` as in `shfl.sync`, on a value of any type. A source lane that is out of
    /// range gives the lane's own value, and one that takes no part gives an unspecified value.
    Shuffle(ShuffleMode),
    /// `[predicate, members: I32]` as in `vote.sync`.
    Vote(VoteMode),
    /// `[value]` combined over all 32 lanes in an unspecified order, giving every lane the result.
    WarpReduce(Combine),
    /// The `I32` mask of the lanes that run this instruction together. It is the `members` of a warp operation that
    /// is written without `.sync`.
    ActiveMask,
    /// `[members: I32]`: waits for those lanes, as `bar.warp.sync` does.
    WarpSync,
    /// `[barrier: I32, threads: I32]`, and `[predicate]` after them for a reduction. Zero threads is the whole block.
    Barrier {
        /// What happens at the barrier.
        kind: BarrierKind,
        /// The program promises that all lanes of a warp run it together.
        aligned: bool,
    },
    /// `[nanoseconds: I32]`.
    Sleep,

    /// `[arguments...]`.
    Call(FunctionId),
    /// `[function address, arguments...]`.
    CallIndirect,
    /// `[arguments...]` for a function that the device provides.
    CallSystem(SystemCall),

    /// Reads a register. [`crate::ssa::promote_registers`] removes it; no engine sees it.
    Get(Register),
    /// `[value]`: writes a register, likewise.
    Set(Register),
    /// An operation that a back end adds to its own copy of a function. Lowering never emits one.
    Backend {
        /// Tells the back end's operations apart.
        code: u8,
        /// As for [`Op::is_pure`].
        pure: bool,
    },
}

impl Op {
    /// Whether the result depends only on the operands and on which thread runs it, with no effect and no fault.
    pub fn is_pure(self) -> bool {
        match self {
            Self::Special(special) => !special.is_clock(),
            Self::Backend { pure, .. } => pure,
            Self::VariableAddress(_) | Self::FunctionAddress(_) | Self::ParameterAddress(_) | Self::SlotAddress(_) => {
                true
            }
            Self::ToGeneric(_) | Self::FromGeneric(_) | Self::InSpace(_) => true,
            _ => self.is_arithmetic(),
        }
    }

    /// Whether the result depends on the operands alone.
    pub fn is_arithmetic(self) -> bool {
        matches!(
            self,
            Self::Int(_)
                | Self::IntUnary(_)
                | Self::IntCompare(_)
                | Self::Float(..)
                | Self::FloatCompare(_)
                | Self::Convert(_)
                | Self::Select
        )
    }

    /// Whether the instruction may be dropped when nothing uses its result.
    pub fn is_removable(self) -> bool {
        match self {
            Self::Load(access) => access.ordering == Ordering::Plain,
            Self::Special(_) | Self::ActiveMask | Self::StackSave | Self::Get(_) => true,
            Self::Shuffle(_) | Self::Vote(_) | Self::WarpReduce(_) => true,
            _ => self.is_pure(),
        }
    }

    /// Whether it matters which lanes run the instruction together. Calls may contain such instructions.
    pub fn is_collective(self) -> bool {
        matches!(
            self,
            Self::Shuffle(_)
                | Self::Vote(_)
                | Self::WarpReduce(_)
                | Self::ActiveMask
                | Self::WarpSync
                | Self::Barrier { .. }
        )
    }

    /// Whether this calls a function, of the module or of the device.
    pub fn is_call(self) -> bool {
        matches!(self, Self::Call(_) | Self::CallIndirect | Self::CallSystem(_))
    }

    /// How the instruction accesses the address in its first operand, if it does.
    pub fn access(self) -> Option<Access> {
        match self {
            Self::Load(access) | Self::Store(access) | Self::Atomic(_, access) | Self::CompareExchange(access) => {
                Some(access)
            }
            _ => None,
        }
    }
}

/// Integer arithmetic, which wraps. `S` and `U` tell how the operands are read.
///
/// A shift reads its amount as unsigned and clamps it to the width. Dividing by zero gives all ones, and leaves the
/// dividend as the remainder; PTX leaves both unspecified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub enum IntOp {
    Add,
    Sub,
    Mul,
    MulHighS,
    MulHighU,
    DivS,
    DivU,
    RemS,
    RemU,
    And,
    Or,
    Xor,
    Shl,
    ShrS,
    ShrU,
    MinS,
    MinU,
    MaxS,
    MaxU,
}

impl IntOp {
    /// Whether operands may be regrouped and swapped freely.
    pub fn is_order_free(self) -> bool {
        use IntOp::*;
        matches!(self, Add | Mul | And | Or | Xor | MinS | MinU | MaxS | MaxU)
    }
}

/// Integer operations on one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub enum IntUnaryOp {
    Abs,
    CountOnes,
    LeadingZeros,
    ReverseBits,
}

/// Comparisons of integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub enum IntCondition {
    Eq,
    Ne,
    LtS,
    LeS,
    GtS,
    GeS,
    LtU,
    LeU,
    GtU,
    GeU,
}

impl IntCondition {
    /// The condition that holds exactly when this one does not.
    pub fn negated(self) -> Self {
        use IntCondition::*;
        match self {
            Eq => Ne,
            Ne => Eq,
            LtS => GeS,
            LeS => GtS,
            GtS => LeS,
            GeS => LtS,
            LtU => GeU,
            LeU => GtU,
            GtU => LeU,
            GeU => LtU,
        }
    }

    /// The same condition, for swapped operands.
    pub fn swapped(self) -> Self {
        use IntCondition::*;
        match self {
            Eq | Ne => self,
            LtS => GtS,
            LeS => GeS,
            GtS => LtS,
            GeS => LeS,
            LtU => GtU,
            LeU => GeU,
            GtU => LtU,
            GeU => LeU,
        }
    }

    /// Whether the operands are read as signed.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::LtS | Self::LeS | Self::GtS | Self::GeS)
    }
}

/// Floating-point arithmetic. The sign and payload of a NaN result are unspecified, except for `Neg`, `Abs` and
/// `CopySign`, which only move the sign bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub enum FloatOp {
    Add,
    Sub,
    Mul,
    Div,
    /// `a * b + c`, rounded once.
    Fma,
    /// The other operand if one is NaN; `-0` is less than `+0`.
    Min,
    /// As for `Min`.
    Max,
    /// The magnitude of `a` with the sign of `b`. PTX has them the other way round.
    CopySign,
    Neg,
    Abs,
    Sqrt,
    Reciprocal,
    ReciprocalSqrt,
    Sin,
    Cos,
    Tanh,
    Log2,
    Exp2,
    /// To a whole number, in the direction of the mode.
    Round,
}

impl FloatOp {
    /// The number of operands.
    pub fn arity(self) -> usize {
        match self {
            Self::Fma => 3,
            Self::Add | Self::Sub | Self::Mul | Self::Div | Self::Min | Self::Max | Self::CopySign => 2,
            _ => 1,
        }
    }
}

/// The modifiers of a floating-point instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FloatMode {
    /// How the result is rounded.
    pub precision: Precision,
    /// `.ftz`: subnormal operands and results become zeros of the same sign.
    pub flush: bool,
}

impl FloatMode {
    /// The mode that rounds in the given direction and keeps subnormals.
    pub const fn rounded(rounding: Rounding) -> Self {
        Self { precision: Precision::Rounded(rounding), flush: false }
    }

    /// The direction in which the engines round.
    #[inline]
    pub fn rounding(self) -> Rounding {
        match self.precision {
            Precision::Rounded(rounding) => rounding,
            _ => Rounding::Nearest,
        }
    }
}

/// How exact a result must be. The CPU engines round to nearest unless a direction is named.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Precision {
    /// No modifier, which lets a GPU's assembler fuse a product with a sum.
    #[default]
    Unspecified,
    /// `.rn`, `.rz`, `.rm` or `.rp`.
    Rounded(Rounding),
    /// `.approx`.
    Approximate,
    /// `.full`, of `div`.
    FullRange,
}

/// A direction of rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Rounding {
    /// Ties go to the even neighbour.
    Nearest,
    Zero,
    Down,
    Up,
}

/// Comparisons of floats. Those that end in `U` also hold when an operand is NaN; the others then do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub enum FloatCondition {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    EqU,
    NeU,
    LtU,
    LeU,
    GtU,
    GeU,
    /// Neither operand is NaN.
    Ordered,
    /// An operand is NaN.
    Unordered,
}

/// Conversions between types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Conversion {
    /// To a narrower integer.
    Truncate,
    /// To a wider integer, from an integer or a `Bool`.
    ZeroExtend,
    /// Likewise; true becomes all ones.
    SignExtend,
    /// Between an integer and a float of one width.
    Bitcast,
    IntToFloat {
        signed: bool,
        rounding: Rounding,
    },
    /// Saturates, and gives for NaN what `cvt` does.
    FloatToInt {
        signed: bool,
        rounding: Rounding,
    },
    /// Between `F32` and `F64`.
    FloatToFloat(FloatMode),
    /// From the bits of a half-precision number in an `I16`.
    HalfToFloat,
    /// To the bits of a half-precision number in an `I16`.
    FloatToHalf(Rounding),
}

/// The special registers. The rest, such as the lane masks, are computed from these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    /// `%tid`.
    Thread(Axis),
    /// `%ntid`.
    BlockSize(Axis),
    /// `%ctaid`.
    Block(Axis),
    /// `%nctaid`.
    GridSize(Axis),
    /// `%laneid`.
    Lane,
    /// `%warpid`.
    Warp,
    /// `%smid`, which is 0 on the CPU.
    Processor,
    /// `%nsmid`, which is 1 on the CPU.
    ProcessorCount,
    /// `%dynamic_smem_size`.
    DynamicSharedSize,
    /// `%clock64`, an `I64`; `%clock` is its low half.
    Clock,
    /// `%globaltimer`, an `I64` of nanoseconds.
    Timer,
}

impl Special {
    /// Whether two reads by one thread can differ.
    pub fn is_clock(self) -> bool {
        matches!(self, Self::Clock | Self::Timer)
    }
}

/// How memory is accessed. The address must be aligned to the size of the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// The space that the address is in.
    pub space: Space,
    /// What other threads may rely on.
    pub ordering: Ordering,
    /// Which threads those are.
    pub scope: Scope,
    /// A load of memory that does not change while the kernel runs, as with `ld.global.nc`.
    pub invariant: bool,
}

impl Access {
    /// An ordinary load or store.
    pub const fn plain(space: Space) -> Self {
        Self { space, ordering: Ordering::Plain, scope: Scope::Device, invariant: false }
    }

    /// An atomic operation without modifiers.
    pub const fn relaxed(space: Space) -> Self {
        Self { ordering: Ordering::Relaxed, ..Self::plain(space) }
    }
}

/// The memory ordering of an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Ordering {
    Plain,
    Volatile,
    Relaxed,
    Acquire,
    Release,
    AcquireRelease,
}

/// The threads that an ordering concerns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Scope {
    Block,
    Device,
    System,
}

/// A way to combine two values of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Combine {
    /// An operation that [`IntOp::is_order_free`].
    Int(IntOp),
    /// `Add`, `Mul`, `Min` or `Max`, rounded to nearest and keeping subnormals.
    Float(FloatOp),
}

impl Combine {
    /// The combination that `op` performs, if it is one.
    pub fn of(op: Op) -> Option<Self> {
        match op {
            Op::Int(op) if op.is_order_free() => Some(Self::Int(op)),
            Op::Float(op @ (FloatOp::Add | FloatOp::Mul | FloatOp::Min | FloatOp::Max), mode)
                if !mode.flush && mode.rounding() == Rounding::Nearest =>
            {
                Some(Self::Float(op))
            }
            _ => None,
        }
    }

    /// The bits that combine with any value of the type to give that value.
    pub fn identity(self, ty: Type) -> u64 {
        match self {
            Self::Int(IntOp::Mul) => 1,
            Self::Int(IntOp::And | IntOp::MinU) => ty.truncate(u64::MAX),
            Self::Int(IntOp::MinS) => ty.truncate(u64::MAX) >> 1,
            Self::Int(IntOp::MaxS) => 1 << (ty.bits() - 1),
            Self::Int(_) => 0,
            Self::Float(FloatOp::Mul) => ty.float_bits(1.0),
            Self::Float(FloatOp::Min | FloatOp::Max) => ty.float_bits(f64::NAN),
            Self::Float(_) => ty.float_bits(-0.0),
        }
    }

    /// The instruction that combines two values.
    pub fn op(self) -> Op {
        match self {
            Self::Int(op) => Op::Int(op),
            Self::Float(op) => Op::Float(op, FloatMode::default()),
        }
    }
}

/// What an atomic instruction stores. PTX has instructions for only some; passes make the rest out of loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    /// The old value combined with the operand.
    Combine(Combine),
    /// `atom.add.f32`, which flushes subnormal operands and results in global memory but not in shared.
    AddFlushing,
    /// The operand.
    Exchange,
    /// `atom.inc`: counts up, and wraps to zero after the operand.
    Increment,
    /// `atom.dec`: counts down, and wraps to the operand after zero.
    Decrement,
}

/// How a shuffle picks its source lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub enum ShuffleMode {
    Up,
    Down,
    Butterfly,
    Index,
}

/// What a vote gives: a `Bool`, or for `Ballot` an `I32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub enum VoteMode {
    All,
    Any,
    Uniform,
    Ballot,
}

/// What happens at a barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BarrierKind {
    /// Arrives and waits.
    Sync,
    /// Arrives and goes on.
    Arrive,
    /// Waits, and gives the number of true predicates as an `I32`.
    Count,
    /// Waits, and gives whether all predicates are true.
    All,
    /// Waits, and gives whether any is.
    Any,
}

/// The functions that PTX leaves to the driver. Pointers are generic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SystemCall {
    /// `vprintf(format, arguments) -> I32`.
    Vprintf,
    /// `malloc(size) -> I64`.
    Malloc,
    /// `free(pointer)`.
    Free,
    /// `__assertfail(message, file, line: I32, function, character_size)`, which does not return.
    AssertFail,
}
