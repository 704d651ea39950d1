//! The dimensions of a launch.

use std::fmt;

use oxacc_ir::Axis;

/// A size or a position in three dimensions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Dim3 {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}

impl Dim3 {
    /// From its three parts.
    pub const fn new(x: u32, y: u32, z: u32) -> Self {
        Self { x, y, z }
    }

    /// The number of positions in a box of this size.
    pub const fn volume(self) -> u64 {
        (self.x as u64 * self.y as u64).saturating_mul(self.z as u64)
    }

    /// The position with that index in a box of this size, where `x` changes fastest.
    pub const fn position(self, index: u64) -> Self {
        let rows = index / self.x as u64;
        Self::new((index % self.x as u64) as u32, (rows % self.y as u64) as u32, (rows / self.y as u64) as u32)
    }

    /// One of the three parts.
    pub const fn along(self, axis: Axis) -> u32 {
        match axis {
            Axis::X => self.x,
            Axis::Y => self.y,
            Axis::Z => self.z,
        }
    }
}

impl fmt::Display for Dim3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {}, {})", self.x, self.y, self.z)
    }
}

/// How many threads a launch has, and how they are grouped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaunchShape {
    /// The blocks; OpenACC's gangs lie along `x`.
    pub grid: Dim3,
    /// The threads of a block; OpenACC's vector lanes lie along `x` and its workers along `y`.
    pub block: Dim3,
    /// The bytes of dynamic shared memory for each block.
    pub dynamic_shared: u32,
}
