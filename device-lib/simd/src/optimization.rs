//! What the compiler can be told to leave out, to bisect a fault.

use std::str::FromStr;

/// One step that only makes code faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Optimization {
    /// Making scalar code of what only lane 0 runs.
    ScalarCode,
    /// Rolling up loops that GCC unrolled.
    Reroll,
    /// Making ordinary vector loops of those that lanes share.
    VectorLoops,
    /// Gathering atomic updates on each processor.
    GatherAtomics,
}

const NAMES: [(&str, Optimization); 4] = [
    ("scalar-code", Optimization::ScalarCode),
    ("reroll", Optimization::Reroll),
    ("vector-loops", Optimization::VectorLoops),
    ("gather-atomics", Optimization::GatherAtomics),
];

/// A set of them. As text it is `all`, or names with commas between.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Optimizations(u8);

impl Optimizations {
    /// Every one.
    pub const ALL: Self = Self(u8::MAX);

    /// Whether one is in the set.
    pub fn contains(self, optimization: Optimization) -> bool {
        self.0 >> optimization as u8 & 1 != 0
    }
}

impl FromStr for Optimizations {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split(',').map(str::trim).filter(|name| !name.is_empty()).try_fold(
            Self::default(),
            |set, name| match NAMES.iter().find(|(known, _)| *known == name) {
                Some(&(_, optimization)) => Ok(Self(set.0 | 1 << optimization as u8)),
                None if name == "all" => Ok(Self::ALL),
                None => Err(format!("`{name}` is not one of all, {}", NAMES.map(|(known, _)| known).join(", "))),
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_typed_and_checked() {
        let set: Optimizations = " reroll , gather-atomics,".parse().unwrap();
        assert_eq!(NAMES.map(|(_, it)| set.contains(it)), [false, true, false, true]);
        assert_eq!("".parse(), Ok(Optimizations::default()));
        assert_eq!("all".parse(), Ok(Optimizations::ALL));
        assert!("unroll".parse::<Optimizations>().unwrap_err().contains("`unroll` is not one of all, scalar-code"));
    }
}
