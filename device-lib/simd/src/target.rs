//! The processor that code is compiled for.

use std::arch::x86_64::{__cpuid, __cpuid_count};
use std::ffi::CStr;

use crate::{Optimization, Optimizations};

/// A level of the x86-64 instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// What every x86-64 processor has.
    Sse2,
    /// x86-64-v3.
    Avx2,
    /// x86-64-v4.
    Avx512,
}

impl Level {
    /// The highest level that this processor has.
    pub fn of_host() -> Self {
        macro_rules! has {
            ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        if has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl") {
            Self::Avx512
        } else if has!("avx2" "fma" "bmi1" "bmi2" "lzcnt" "movbe" "f16c") {
            Self::Avx2
        } else {
            Self::Sse2
        }
    }

    pub(crate) fn cpu_name(self) -> &'static CStr {
        match self {
            Self::Sse2 => c"x86-64",
            Self::Avx2 => c"x86-64-v3",
            Self::Avx512 => c"x86-64-v4",
        }
    }
}

/// What code is generated for. Any combination gives correct code, which lets tests try each form on any processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// The instructions that may be used, or `None` for all that this processor has, scheduled for it.
    pub level: Option<Level>,
    /// The size of a vector register.
    pub vector_bytes: u32,
    /// Whether to write masks as AVX-512 likes them.
    pub has_mask_registers: bool,
    /// The number of lanes for every vector loop, in place of the one that suits each: a power of two up to 32.
    pub region_width: Option<u32>,
    /// What to leave out.
    pub disabled: Optimizations,
}

impl Target {
    /// The target for one level, or for this very processor.
    pub fn new(level: Option<Level>) -> Self {
        let effective = level.unwrap_or_else(Level::of_host);
        Self {
            level,
            vector_bytes: 16 << effective as u32,
            has_mask_registers: effective == Level::Avx512,
            region_width: None,
            disabled: Optimizations::default(),
        }
    }

    pub(crate) fn allows(self, optimization: Optimization) -> bool {
        !self.disabled.contains(optimization)
    }

    /// Tells apart the processors that LLVM would, without asking it.
    pub(crate) fn host_identity() -> impl std::hash::Hash {
        let (model, features, more) = (__cpuid(1), __cpuid_count(7, 0), __cpuid_count(7, 1));
        let extended = __cpuid(0x8000_0001);
        (
            Level::of_host(),
            [model.eax, model.ecx, model.edx, features.ebx, features.ecx, features.edx, more.eax, extended.ecx],
        )
    }
}
