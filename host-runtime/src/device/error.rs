//! How a device call fails.

use crate::Fault;

/// Why a device call failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DeviceError {
    /// There is not enough memory. The runtime gives back what it holds, retries, and adds the figures.
    #[error("out of memory")]
    OutOfMemory,
    /// The address is not in any device allocation.
    #[error("invalid device address")]
    InvalidAddress,
    /// The code is malformed, unsupported or does not link. The text is the whole diagnostic.
    #[error("{0}")]
    InvalidModule(String),
    /// The launch's shape or arguments are beyond the device.
    #[error("{0}")]
    InvalidLaunch(String),
    /// A kernel trapped or touched memory that it must not.
    #[error("{0}")]
    KernelFailed(Box<KernelFailure>),
    /// The device cannot be used at all. The text says why, and what to install.
    #[error("{0}")]
    Unavailable(String),
    /// A call to the driver or the operating system failed.
    #[error("{call} error: {message}")]
    Call {
        /// The function that failed.
        call: &'static str,
        /// The driver's or the system's own words.
        message: String,
    },
}

/// A kernel's fault.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{summary}")]
pub struct KernelFailure {
    /// The driver's words for it, such as "an illegal memory access was encountered".
    pub summary: String,
    /// The kernel, if the device can tell.
    pub kernel: Option<String>,
    /// The source's `file:line`, or else the PTX line, if the device can tell.
    pub place: Option<String>,
    /// What happened and in which thread, if the device can tell.
    pub fault: Option<Fault>,
}
