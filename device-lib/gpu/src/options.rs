//! What to compile for, and which rewrites to apply.

use std::fmt;
use std::str::FromStr;

use oxacc_ptx::ast::Version;

/// What [`crate::compile`] needs to know besides the code.
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// The GPU that will run it.
    pub gpu: Gpu,
    /// The rewrites that are switched on.
    pub rewrites: Rewrites,
    /// The kernels that GCC compiled from OpenACC. A program without any is only linked.
    pub openacc: &'a [OpenAccKernel<'a>],
}

/// A GPU and its driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpu {
    /// The compute capability: 75 for `sm_75`.
    pub sm: u32,
    /// The newest PTX that the driver reads.
    pub newest_ptx: Version,
    /// The number of streaming multiprocessors.
    pub multiprocessors: u32,
}

impl Default for Gpu {
    /// What to compile for when there is no GPU to ask: a T4 under CUDA 12.
    fn default() -> Self {
        Self { sm: 75, newest_ptx: Version { major: 8, minor: 0 }, multiprocessors: 40 }
    }
}

/// An OpenACC kernel, with the dimensions that were fixed when it was compiled. Every launch must use them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenAccKernel<'a> {
    /// Its symbol.
    pub name: &'a str,
    /// `num_workers`, unless the launch chooses.
    pub workers: Option<u32>,
    /// `vector_length`, unless the launch chooses.
    pub vector: Option<u32>,
}

/// One optimisation, which can be switched off by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rewrite {
    /// Links the modules into one and drops what no kernel reaches. The others depend on it.
    Link,
    /// Turns compare-and-swap loops into atomic operations.
    Atomics,
    /// Reads arguments where they are used, instead of in one lane that broadcasts them.
    Hoist,
    /// Passes the table of arguments as kernel parameters.
    Arguments,
    /// Passes small values that the kernel only reads as kernel parameters.
    Values,
    /// Launches only the gangs that have work.
    Gangs,
    /// Runs several one-warp gangs in a block.
    Pack,
    /// Combines the contributions of a block's gangs before the atomic operation.
    Combine,
    /// Divides by a loop's invariant with a multiplication.
    Division,
    /// Names the state space of memory accesses.
    Spaces,
}

impl Rewrite {
    /// Every rewrite, in the order in which they run.
    pub const ALL: [Self; 10] = {
        use Rewrite::*;
        [Link, Atomics, Hoist, Arguments, Values, Gangs, Pack, Combine, Division, Spaces]
    };

    /// The name that settings and reports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Link => "link",
            Self::Atomics => "atomics",
            Self::Hoist => "hoist",
            Self::Arguments => "arguments",
            Self::Values => "values",
            Self::Gangs => "gangs",
            Self::Pack => "pack",
            Self::Combine => "combine",
            Self::Division => "division",
            Self::Spaces => "spaces",
        }
    }
}

impl fmt::Display for Rewrite {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A set of rewrites. It parses from names with commas between them, or `all`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rewrites(u16);

impl Rewrites {
    /// Every rewrite.
    pub fn all() -> Self {
        Rewrite::ALL.into_iter().collect()
    }

    /// The empty set.
    pub fn none() -> Self {
        Self(0)
    }

    /// This set, less one rewrite or another set.
    #[must_use]
    pub fn without(self, others: impl Into<Self>) -> Self {
        Self(self.0 & !others.into().0)
    }

    /// Whether `rewrite` is in the set.
    pub fn contains(self, rewrite: Rewrite) -> bool {
        self.without(rewrite) != self
    }
}

impl From<Rewrite> for Rewrites {
    fn from(rewrite: Rewrite) -> Self {
        Self(1 << rewrite as u16)
    }
}

impl FromIterator<Rewrite> for Rewrites {
    fn from_iter<I: IntoIterator<Item = Rewrite>>(rewrites: I) -> Self {
        Self(rewrites.into_iter().fold(0, |set, rewrite| set | Self::from(rewrite).0))
    }
}

/// A name that no [`Rewrite`] has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no rewrite `{0}`; the rewrites are {names}, or all", names = Rewrite::ALL.map(Rewrite::name).join(", "))]
pub struct UnknownRewrite(pub String);

impl FromStr for Rewrites {
    type Err = UnknownRewrite;

    fn from_str(list: &str) -> Result<Self, UnknownRewrite> {
        if list.trim() == "all" {
            return Ok(Self::all());
        }
        let named = |name: &str| {
            Rewrite::ALL.into_iter().find(|rewrite| rewrite.name() == name).ok_or_else(|| UnknownRewrite(name.into()))
        };
        list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(named).collect()
    }
}
