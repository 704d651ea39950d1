//! Why a kernel ended early.

use oxacc_ir::Location;

use crate::{DeviceAddress, Dim3};

/// A kernel's failure, with as much of its place as the engine knows.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind}")]
pub struct Fault {
    /// What went wrong.
    pub kind: FaultKind,
    /// In which block.
    pub block: Dim3,
    /// In which of its threads.
    pub thread: Option<Dim3>,
    /// At which instruction.
    pub location: Option<Location>,
}

/// The ways in which a kernel fails.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum FaultKind {
    #[error("it executed a trap, as abort and a failed assertion do")]
    Trap,
    #[error("it accessed {0}, which is not device memory")]
    IllegalAddress(DeviceAddress),
    /// The processor does not say which address it was.
    #[error("it followed a pointer that holds garbage, far from any memory")]
    WildAddress,
    #[error("it freed {0}, which did not come from malloc or was already freed")]
    BadFree(DeviceAddress),
    #[error("it accessed {0}, which is misaligned")]
    MisalignedAddress(DeviceAddress),
    #[error("it overflowed its stack")]
    StackOverflow,
    #[error("it called {0:#x}, which is not a function of that type")]
    BadCall(u64),
    #[error("its threads wait for each other at barriers that none can pass")]
    Deadlock,
    #[error("the compiler left {compiled:#x} at {address}, but the interpreter {interpreted:#x}")]
    Disagreement { address: DeviceAddress, interpreted: u64, compiled: u64 },
    #[error("another block of the launch failed")]
    Cancelled,
}
