//! How the runtime fails. Where GCC's tests match its plugin's words, ours open with the same ones.

use bytesize::ByteSize;

use crate::DeviceAddress;
use crate::device::{DeviceError, KernelFailure, Region};
use crate::observe::ObserveError;
use crate::settings::SettingsError;

/// The result of a runtime call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a runtime call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message describes its variant")]
pub enum Error {
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    Observe(#[from] ObserveError),
    #[error(transparent)]
    Device(DeviceError),
    #[error("cuStreamSynchronize error: {failure}{explanation}")]
    KernelFailed { failure: Box<KernelFailure>, explanation: String },
    #[error("there is no device {ordinal}; there are {count}")]
    NoSuchDevice { ordinal: usize, count: usize },
    #[error(
        "out of memory: asked for {asked} bytes ({}) of device memory, with {} free and {} live in {allocations} allocations",
        bytes(*asked), bytes(*free), bytes(*live)
    )]
    OutOfMemory { asked: usize, free: usize, live: usize, allocations: usize },
    #[error("invalid device address")]
    BadFree(DeviceAddress),
    #[error("invalid device address: {0}")]
    InvalidDeviceAddress(String),
    #[error("invalid size: {} bytes at {} overrun the {}-byte allocation at {}", .0.size, .0.start, .1.size, .1.start)]
    InvalidSize(Region, Region),
    #[error("invalid host address: {0:#x}")]
    InvalidHostAddress(usize),
    #[error("invalid host or device address: {0} is both the source and the destination")]
    SameAddress(DeviceAddress),
    #[error(
        "cannot copy {size} bytes back to {host:#x}, which is read-only memory. A constant (a `const` variable, or a \
         Fortran literal or `parameter` passed as an argument) is being copied out: name it in a `copyin` clause"
    )]
    ReadOnlyDestination { host: usize, size: usize },
    #[error("the {size} bytes at {host:#x} are not mapped")]
    NotMapped { host: usize, size: usize },
    #[error("the {size} bytes at {host:#x} are only partly mapped")]
    PartlyMapped { host: usize, size: usize },
    #[error("{module} has no {kind} named {name}")]
    NoSuchSymbol { module: String, kind: &'static str, name: String },
    #[error("cannot launch '{kernel}': {reason}")]
    InvalidLaunch { kernel: String, reason: String },
    #[error(
        "The Nvidia accelerator has insufficient resources to launch '{kernel}' with num_workers = {workers} and \
         vector_length = {vector}: their product may be at most {limit}. Lower them on the construct or with -fopenacc-dim"
    )]
    TooManyThreads { kernel: String, workers: u32, vector: u32, limit: u32 },
    #[error(
        "The Nvidia accelerator has insufficient barrier resources to launch '{kernel}' with num_workers = {workers} \
         and vector_length = {vector}: use at most 15 workers, or a vector length of 32"
    )]
    TooManyBarriers { kernel: String, workers: u32, vector: u32 },
    #[error("{0}")]
    Misuse(&'static str),
}

fn bytes(count: usize) -> ByteSize {
    ByteSize(count as u64)
}

impl From<DeviceError> for Error {
    fn from(error: DeviceError) -> Self {
        match error {
            DeviceError::KernelFailed(failure) => Self::KernelFailed { failure, explanation: String::new() },
            other => Self::Device(other),
        }
    }
}
