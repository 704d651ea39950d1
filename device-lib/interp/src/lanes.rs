//! A value for each lane of a warp, and sets of lanes.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub, SubAssign};

use oxacc_ir::WARP_SIZE;

/// One value for each lane, zero above its type's width.
pub type Lanes = [u64; WARP_SIZE as usize];

/// A set of lanes, or of the warps of a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mask(pub u32);

impl Mask {
    /// The empty set.
    pub const NONE: Self = Self(0);
    /// The whole warp.
    pub const ALL: Self = Self(u32::MAX);

    /// One member alone.
    #[inline]
    pub fn only(member: usize) -> Self {
        Self(1 << member)
    }

    /// Whether there is no member.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether `member` is one.
    #[inline]
    pub fn contains(self, member: usize) -> bool {
        self.0 >> member & 1 != 0
    }

    /// The lowest member, or 0 if there is none.
    #[inline]
    pub fn first(self) -> usize {
        (self.0.trailing_zeros() % WARP_SIZE) as usize
    }

    /// The highest member, or 0 if there is none.
    #[inline]
    pub fn last(self) -> usize {
        (self.0 | 1).ilog2() as usize
    }

    /// The members, from the lowest.
    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let first = (!self.is_empty()).then(|| self.first());
            self.0 &= self.0.wrapping_sub(1);
            first
        })
    }

    /// Calls `visit` on each member. A whole warp gets a loop that can be vectorised.
    #[inline(always)]
    pub fn each(self, visit: impl FnMut(usize)) {
        if self == Self::ALL { (0..WARP_SIZE as usize).for_each(visit) } else { self.iter().for_each(visit) }
    }

    /// The members for which `holds` is true.
    #[inline(always)]
    pub fn filter(self, mut holds: impl FnMut(usize) -> bool) -> Self {
        let mut kept = 0;
        self.each(|member| kept |= u32::from(holds(member)) << member);
        Self(kept)
    }
}

impl BitAnd for Mask {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Mask {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Sub for Mask {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl BitOrAssign for Mask {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl SubAssign for Mask {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}
