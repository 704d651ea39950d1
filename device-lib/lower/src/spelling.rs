//! How PTX spells the IR's enumerations, for reading PTX here and for writing it elsewhere.

use oxacc_ir::{FloatCondition, FloatOp, Rounding, ShuffleMode, SystemCall, Type, VoteMode};

/// The spelling of each value of a `T`.
pub type Table<T> = &'static [(&'static str, T)];

/// What `text` stands for.
pub fn meaning<T: Copy>(table: &[(&str, T)], text: &str) -> Option<T> {
    table.iter().find(|(name, _)| *name == text).map(|&(_, value)| value)
}

/// How `value` is spelt; empty if the table lacks it.
pub fn spell<T: PartialEq>(table: Table<T>, value: T) -> &'static str {
    table.iter().find(|(_, known)| *known == value).map_or("", |(name, _)| name)
}

/// The mnemonics of floating-point arithmetic. Rounding to a whole number is a `cvt`.
pub const FLOAT_OPS: Table<FloatOp> = &[
    ("add", FloatOp::Add),
    ("sub", FloatOp::Sub),
    ("mul", FloatOp::Mul),
    ("div", FloatOp::Div),
    ("fma", FloatOp::Fma),
    ("min", FloatOp::Min),
    ("max", FloatOp::Max),
    ("copysign", FloatOp::CopySign),
    ("neg", FloatOp::Neg),
    ("abs", FloatOp::Abs),
    ("sqrt", FloatOp::Sqrt),
    ("rcp", FloatOp::Reciprocal),
    ("rsqrt", FloatOp::ReciprocalSqrt),
    ("sin", FloatOp::Sin),
    ("cos", FloatOp::Cos),
    ("tanh", FloatOp::Tanh),
    ("lg2", FloatOp::Log2),
    ("ex2", FloatOp::Exp2),
];

/// The modifiers of `setp` on floats.
pub const FLOAT_CONDITIONS: Table<FloatCondition> = {
    use FloatCondition::*;
    &[
        ("eq", Eq),
        ("ne", Ne),
        ("lt", Lt),
        ("le", Le),
        ("gt", Gt),
        ("ge", Ge),
        ("equ", EqU),
        ("neu", NeU),
        ("ltu", LtU),
        ("leu", LeU),
        ("gtu", GtU),
        ("geu", GeU),
        ("num", Ordered),
        ("nan", Unordered),
    ]
};

/// The rounding modifiers.
pub const ROUNDINGS: Table<Rounding> =
    &[("rn", Rounding::Nearest), ("rz", Rounding::Zero), ("rm", Rounding::Down), ("rp", Rounding::Up)];

/// The modes of `shfl`.
pub const SHUFFLES: Table<ShuffleMode> = &[
    ("up", ShuffleMode::Up),
    ("down", ShuffleMode::Down),
    ("bfly", ShuffleMode::Butterfly),
    ("idx", ShuffleMode::Index),
];

/// The modes of `vote`.
pub const VOTES: Table<VoteMode> =
    &[("all", VoteMode::All), ("any", VoteMode::Any), ("uni", VoteMode::Uniform), ("ballot", VoteMode::Ballot)];

/// The functions that a device provides.
pub const SYSTEM_CALLS: Table<SystemCall> = &[
    ("vprintf", SystemCall::Vprintf),
    ("malloc", SystemCall::Malloc),
    ("free", SystemCall::Free),
    ("__assertfail", SystemCall::AssertFail),
];

/// The types that a function of the device takes and gives.
pub fn signature_of(call: SystemCall) -> (&'static [Type], Type) {
    use Type::{I32, I64, Void};
    match call {
        SystemCall::Vprintf => (&[I64, I64], I32),
        SystemCall::Malloc => (&[I64], I64),
        SystemCall::Free => (&[I64], Void),
        SystemCall::AssertFail => (&[I64, I64, I32, I64, I64], Void),
    }
}
