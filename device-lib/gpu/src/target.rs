//! Chooses the architecture and PTX version of a rewritten module.

use oxacc_ir::{Module, Op};
use oxacc_ptx::ast::Version;

use crate::Gpu;

/// Architectures worth naming, each with the first PTX version that knows it. Newer ones add nothing that we emit.
const ARCHITECTURES: [(u32, Version); 3] = [(75, version(6, 3)), (70, version(6, 0)), (60, version(5, 0))];

/// The first architecture on which the lanes of a warp are scheduled independently.
const VOLTA: u32 = 70;
/// The first version with `shfl.sync`.
const WARP_SYNC: Version = version(6, 0);
/// The first version with `cvta.param`.
const GENERIC_PARAMETERS: Version = version(7, 7);

const fn version(major: u32, minor: u32) -> Version {
    Version { major, minor }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub sm: u32,
    pub version: Version,
    /// The code is older than `shfl.sync`, and expects the lanes of a warp to keep in step by themselves. It keeps a
    /// target below `sm_70`, which makes the driver see to that on any GPU.
    pub in_lockstep: bool,
}

impl Target {
    /// The target for code that was written for `sm` in this `version`.
    pub fn choose(sm: u32, version: Version, lowered: &Module, gpu: Gpu) -> Self {
        let names_no_lanes = lowered.functions.values().any(|function| {
            function.blocks.keys().flat_map(|block| function.insts(block)).any(|(_, op, operands)| {
                matches!(op, Op::Shuffle(_) | Op::Vote(_))
                    && operands.last().is_some_and(|&members| function.op(members) == Some(Op::ActiveMask))
            })
        });
        let in_lockstep = sm < VOLTA && (version < WARP_SYNC || names_no_lanes);
        let mut target = Self { sm, version, in_lockstep };
        let usable = |&(sm, version): &(u32, Version)| {
            sm <= gpu.sm && version <= gpu.newest_ptx && !(in_lockstep && sm >= VOLTA)
        };
        if let Some((sm, version)) = ARCHITECTURES.into_iter().find(usable) {
            (target.sm, target.version) = (target.sm.max(sm), target.version.max(version));
        }
        if target.sm >= VOLTA && gpu.newest_ptx >= GENERIC_PARAMETERS {
            target.version = target.version.max(GENERIC_PARAMETERS);
        }
        target
    }

    pub fn has_generic_parameters(self) -> bool {
        self.sm >= VOLTA && self.version >= GENERIC_PARAMETERS
    }

    pub fn has_double_atomics(self) -> bool {
        self.sm >= 60
    }

    pub fn has_long_atomics(self) -> bool {
        self.sm >= 32
    }
}
