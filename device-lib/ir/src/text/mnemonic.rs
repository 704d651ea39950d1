//! How operations and types are spelled. A mnemonic is words joined by dots, with defaults left out.

use std::fmt;

use crate::*;

/// Something that is spelled as one word.
pub trait Word: Sized {
    fn word(self) -> &'static str;
    fn from_word(word: &str) -> Option<Self>;
}

macro_rules! words {
    ($($ty:ident { $($variant:ident $(($($inner:tt)*))? $word:literal),* })*) => {$(
        impl Word for $ty {
            fn word(self) -> &'static str {
                match self { $(Self::$variant $(($($inner)*))? => $word),* }
            }

            fn from_word(word: &str) -> Option<Self> {
                match word { $($word => Some(Self::$variant $(($($inner)*))?),)* _ => None }
            }
        }
    )*};
}

words! {
    Type { Void "void", Bool "bool", I8 "i8", I16 "i16", I32 "i32", I64 "i64", F32 "f32", F64 "f64" }
    Space { Generic "generic", Global "global", Const "const", Shared "shared", Local "local", Param "param" }
    IntOp {
        Add "add", Sub "sub", Mul "mul", MulHighS "mul_high_s", MulHighU "mul_high_u", DivS "div_s", DivU "div_u",
        RemS "rem_s", RemU "rem_u", And "and", Or "or", Xor "xor", Shl "shl", ShrS "shr_s", ShrU "shr_u",
        MinS "min_s", MinU "min_u", MaxS "max_s", MaxU "max_u"
    }
    IntUnaryOp { Abs "abs", CountOnes "count_ones", LeadingZeros "leading_zeros", ReverseBits "reverse_bits" }
    IntCondition {
        Eq "eq", Ne "ne", LtS "lt_s", LeS "le_s", GtS "gt_s", GeS "ge_s", LtU "lt_u", LeU "le_u", GtU "gt_u", GeU "ge_u"
    }
    FloatOp {
        Add "fadd", Sub "fsub", Mul "fmul", Div "fdiv", Fma "fma", Min "fmin", Max "fmax", CopySign "copysign",
        Neg "fneg", Abs "fabs", Sqrt "sqrt", Reciprocal "rcp", ReciprocalSqrt "rsqrt", Sin "sin", Cos "cos",
        Tanh "tanh", Log2 "log2", Exp2 "exp2", Round "round"
    }
    Rounding { Nearest "rn", Zero "rz", Down "rm", Up "rp" }
    FloatCondition {
        Eq "eq", Ne "ne", Lt "lt", Le "le", Gt "gt", Ge "ge", EqU "equ", NeU "neu", LtU "ltu", LeU "leu", GtU "gtu",
        GeU "geu", Ordered "ordered", Unordered "unordered"
    }
    Special {
        Thread(Axis::X) "tid_x", Thread(Axis::Y) "tid_y", Thread(Axis::Z) "tid_z",
        BlockSize(Axis::X) "ntid_x", BlockSize(Axis::Y) "ntid_y", BlockSize(Axis::Z) "ntid_z",
        Block(Axis::X) "ctaid_x", Block(Axis::Y) "ctaid_y", Block(Axis::Z) "ctaid_z",
        GridSize(Axis::X) "nctaid_x", GridSize(Axis::Y) "nctaid_y", GridSize(Axis::Z) "nctaid_z",
        Lane "laneid", Warp "warpid", Processor "smid", ProcessorCount "nsmid", DynamicSharedSize "dynamic_smem_size",
        Clock "clock", Timer "globaltimer"
    }
    Ordering {
        Plain "plain", Volatile "volatile", Relaxed "relaxed", Acquire "acquire", Release "release",
        AcquireRelease "acq_rel"
    }
    Scope { Block "block", Device "device", System "system" }
    ShuffleMode { Up "up", Down "down", Butterfly "butterfly", Index "index" }
    VoteMode { All "all", Any "any", Uniform "uniform", Ballot "ballot" }
    BarrierKind { Sync "sync", Arrive "arrive", Count "count", All "all", Any "any" }
    SystemCall { Vprintf "vprintf", Malloc "malloc", Free "free", AssertFail "assert_fail" }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())
    }
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())
    }
}

/// The mnemonic, without the function, variable, slot, register or number that some operations hold.
impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = match *self {
            Self::Int(op) => vec![op.word()],
            Self::IntUnary(op) => vec![op.word()],
            Self::IntCompare(condition) => vec!["cmp", condition.word()],
            Self::Float(op, mode) => with_mode(op.word(), mode),
            Self::FloatCompare(condition) => vec!["fcmp", condition.word()],
            Self::Convert(conversion) => conversion_words(conversion),
            Self::Select => vec!["select"],
            Self::Special(special) => vec![special.word()],
            Self::VariableAddress(_) => vec!["variable_address"],
            Self::FunctionAddress(_) => vec!["function_address"],
            Self::ParameterAddress(_) => vec!["parameter_address"],
            Self::SlotAddress(_) => vec!["slot_address"],
            Self::ToGeneric(space) => vec!["to_generic", space.word()],
            Self::FromGeneric(space) => vec!["from_generic", space.word()],
            Self::InSpace(space) => vec!["in_space", space.word()],
            Self::Load(_) => vec!["load"],
            Self::Store(_) => vec!["store"],
            Self::Atomic(op, _) => vec!["atomic", atomic_word(op)],
            Self::CompareExchange(_) => vec!["compare_exchange"],
            Self::Fence(scope) => vec!["fence", scope.word()],
            Self::StackAllocate(_) => vec!["stack_allocate"],
            Self::StackSave => vec!["stack_save"],
            Self::StackRestore => vec!["stack_restore"],
            Self::Shuffle(mode) => vec!["shuffle", mode.word()],
            Self::Vote(mode) => vec!["vote", mode.word()],
            Self::WarpReduce(combine) => vec!["warp_reduce", combine_word(combine)],
            Self::ActiveMask => vec!["active_mask"],
            Self::WarpSync => vec!["warp_sync"],
            Self::Barrier { kind, aligned: true } => vec!["barrier", kind.word(), "aligned"],
            Self::Barrier { kind, aligned: false } => vec!["barrier", kind.word()],
            Self::Sleep => vec!["sleep"],
            Self::Call(_) => vec!["call"],
            Self::CallIndirect => vec!["call_indirect"],
            Self::CallSystem(call) => vec![call.word()],
            Self::Get(_) => vec!["get"],
            Self::Set(_) => vec!["set"],
            Self::Backend { .. } => vec!["backend"],
        };
        if let Some(access) = self.access() {
            words.extend((access.space != Space::Generic).then(|| access.space.word()));
            words.extend((access.ordering != Ordering::Plain).then(|| access.ordering.word()));
            words.extend((access.scope != Scope::Device).then(|| access.scope.word()));
            words.extend(access.invariant.then_some("invariant"));
        }
        f.write_str(&words.join("."))
    }
}

fn with_mode(head: &'static str, mode: FloatMode) -> Vec<&'static str> {
    let precision = match mode.precision {
        Precision::Unspecified => None,
        Precision::Rounded(rounding) => Some(rounding.word()),
        Precision::Approximate => Some("approx"),
        Precision::FullRange => Some("full"),
    };
    [Some(head), precision, mode.flush.then_some("ftz")].into_iter().flatten().collect()
}

fn conversion_words(conversion: Conversion) -> Vec<&'static str> {
    match conversion {
        Conversion::Truncate => vec!["truncate"],
        Conversion::ZeroExtend => vec!["zero_extend"],
        Conversion::SignExtend => vec!["sign_extend"],
        Conversion::Bitcast => vec!["bitcast"],
        Conversion::IntToFloat { signed: true, rounding } => vec!["signed_to_float", rounding.word()],
        Conversion::IntToFloat { signed: false, rounding } => vec!["unsigned_to_float", rounding.word()],
        Conversion::FloatToInt { signed: true, rounding } => vec!["float_to_signed", rounding.word()],
        Conversion::FloatToInt { signed: false, rounding } => vec!["float_to_unsigned", rounding.word()],
        Conversion::FloatToFloat(mode) => with_mode("float_to_float", mode),
        Conversion::HalfToFloat => vec!["half_to_float"],
        Conversion::FloatToHalf(rounding) => vec!["float_to_half", rounding.word()],
    }
}

fn combine_word(combine: Combine) -> &'static str {
    match combine {
        Combine::Int(op) => op.word(),
        Combine::Float(op) => op.word(),
    }
}

fn atomic_word(op: AtomicOp) -> &'static str {
    match op {
        AtomicOp::Combine(combine) => combine_word(combine),
        AtomicOp::AddFlushing => "add_flushing",
        AtomicOp::Exchange => "exchange",
        AtomicOp::Increment => "increment",
        AtomicOp::Decrement => "decrement",
    }
}

/// The operation of a mnemonic that says everything about it.
pub fn parse(mnemonic: &str) -> Option<Op> {
    let mut words = Words(mnemonic.split('.').peekable());
    let op = match words.0.next()? {
        head if let Some(op) = IntOp::from_word(head) => Op::Int(op),
        head if let Some(op) = IntUnaryOp::from_word(head) => Op::IntUnary(op),
        head if let Some(op) = FloatOp::from_word(head) => Op::Float(op, words.mode()),
        head if let Some(special) = Special::from_word(head) => Op::Special(special),
        head if let Some(call) = SystemCall::from_word(head) => Op::CallSystem(call),
        "cmp" => Op::IntCompare(words.take()?),
        "fcmp" => Op::FloatCompare(words.take()?),
        "select" => Op::Select,
        "to_generic" => Op::ToGeneric(words.take()?),
        "from_generic" => Op::FromGeneric(words.take()?),
        "in_space" => Op::InSpace(words.take()?),
        "load" => Op::Load(words.access()),
        "store" => Op::Store(words.access()),
        "atomic" => Op::Atomic(words.atomic()?, words.access()),
        "compare_exchange" => Op::CompareExchange(words.access()),
        "fence" => Op::Fence(words.take()?),
        "stack_save" => Op::StackSave,
        "stack_restore" => Op::StackRestore,
        "shuffle" => Op::Shuffle(words.take()?),
        "vote" => Op::Vote(words.take()?),
        "warp_reduce" => Op::WarpReduce(words.combine()?),
        "active_mask" => Op::ActiveMask,
        "warp_sync" => Op::WarpSync,
        "barrier" => Op::Barrier { kind: words.take()?, aligned: words.flag("aligned") },
        "sleep" => Op::Sleep,
        "call_indirect" => Op::CallIndirect,
        head => Op::Convert(words.conversion(head)?),
    };
    words.0.next().is_none().then_some(op)
}

/// The words of a mnemonic that are yet to be read.
struct Words<'a>(std::iter::Peekable<std::str::Split<'a, char>>);

impl Words<'_> {
    fn take<W: Word>(&mut self) -> Option<W> {
        self.0.next_if_map(|word| W::from_word(word).ok_or(word))
    }

    fn flag(&mut self, word: &str) -> bool {
        self.0.next_if(|&next| next == word).is_some()
    }

    fn mode(&mut self) -> FloatMode {
        let precision = match self.take() {
            Some(rounding) => Precision::Rounded(rounding),
            None if self.flag("approx") => Precision::Approximate,
            None if self.flag("full") => Precision::FullRange,
            None => Precision::Unspecified,
        };
        FloatMode { precision, flush: self.flag("ftz") }
    }

    fn access(&mut self) -> Access {
        Access {
            space: self.take().unwrap_or(Space::Generic),
            ordering: self.take().unwrap_or(Ordering::Plain),
            scope: self.take().unwrap_or(Scope::Device),
            invariant: self.flag("invariant"),
        }
    }

    fn combine(&mut self) -> Option<Combine> {
        self.take().map(Combine::Int).or_else(|| self.take().map(Combine::Float))
    }

    fn atomic(&mut self) -> Option<AtomicOp> {
        let others = [AtomicOp::AddFlushing, AtomicOp::Exchange, AtomicOp::Increment, AtomicOp::Decrement];
        self.combine().map(AtomicOp::Combine).or_else(|| others.into_iter().find(|&op| self.flag(atomic_word(op))))
    }

    fn conversion(&mut self, head: &str) -> Option<Conversion> {
        Some(match head {
            "truncate" => Conversion::Truncate,
            "zero_extend" => Conversion::ZeroExtend,
            "sign_extend" => Conversion::SignExtend,
            "bitcast" => Conversion::Bitcast,
            "signed_to_float" => Conversion::IntToFloat { signed: true, rounding: self.take()? },
            "unsigned_to_float" => Conversion::IntToFloat { signed: false, rounding: self.take()? },
            "float_to_signed" => Conversion::FloatToInt { signed: true, rounding: self.take()? },
            "float_to_unsigned" => Conversion::FloatToInt { signed: false, rounding: self.take()? },
            "float_to_float" => Conversion::FloatToFloat(self.mode()),
            "half_to_float" => Conversion::HalfToFloat,
            "float_to_half" => Conversion::FloatToHalf(self.take()?),
            _ => return None,
        })
    }
}
