//! Value types and state spaces.

/// The type of a value. Integers have no sign: operations do. Half-precision numbers travel as `I16`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Type {
    /// The type of an instruction without a result.
    Void,
    /// A predicate. It supports `And`, `Or`, `Xor`, `Select` and the extensions.
    Bool,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
}

impl Type {
    /// The width in bits.
    #[inline]
    pub const fn bits(self) -> u32 {
        match self {
            Self::Void => 0,
            Self::Bool => 1,
            Self::I8 => 8,
            Self::I16 => 16,
            Self::I32 | Self::F32 => 32,
            Self::I64 | Self::F64 => 64,
        }
    }

    /// The size in memory.
    #[inline]
    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// Whether this is `F32` or `F64`.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether this is one of `I8` to `I64`.
    #[inline]
    pub const fn is_int(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The integer type of the same width.
    #[inline]
    pub const fn as_int(self) -> Self {
        match self {
            Self::F32 => Self::I32,
            Self::F64 => Self::I64,
            other => other,
        }
    }

    /// The bits of a number as a float of this type.
    pub const fn float_bits(self, number: f64) -> u64 {
        if matches!(self, Self::F32) { (number as f32).to_bits() as u64 } else { number.to_bits() }
    }

    /// Clears the bits above this type's width: the form in which every value is held.
    #[inline]
    pub const fn truncate(self, bits: u64) -> u64 {
        match self.bits() {
            64 => bits,
            width => bits & ((1 << width) - 1),
        }
    }

    /// Reads `bits` as a signed number of this width.
    #[inline]
    pub const fn sign_extend(self, bits: u64) -> i64 {
        let unused = 64 - self.bits();
        (bits.wrapping_shl(unused) as i64).wrapping_shr(unused)
    }
}

/// A PTX state space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Space {
    /// Any of the others, told apart by the address.
    Generic,
    /// Device memory.
    Global,
    /// Device memory that kernels only read.
    Const,
    /// Memory of one block.
    Shared,
    /// Memory of one thread.
    Local,
    /// The kernel's parameters, which are only read.
    Param,
}

/// One dimension of a grid or block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Axis {
    X,
    Y,
    Z,
}
