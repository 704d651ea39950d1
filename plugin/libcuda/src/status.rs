//! `CUresult`.

use std::ffi::{CStr, c_int};

use oxacc_runtime::device::DeviceError;

/// A `CUresult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub c_int);

pub type Result<T = (), E = Status> = std::result::Result<T, E>;

macro_rules! statuses {
    ($($name:ident = $value:literal, $words:literal;)*) => {
        impl Status {
            $(pub const $name: Self = Self($value);)*

            /// The name in `cuda.h`, and the driver's words.
            pub fn texts(self) -> Option<(&'static CStr, &'static CStr)> {
                let (name, words) = match self {
                    Self::SUCCESS => ("CUDA_SUCCESS\0", c"no error"),
                    $(Self::$name => (concat!("CUDA_ERROR_", stringify!($name), "\0"), $words),)*
                    _ => return None,
                };
                Some((CStr::from_bytes_with_nul(name.as_bytes()).ok()?, words))
            }
        }
    };
}

statuses! {
    INVALID_VALUE = 1, c"invalid argument";
    OUT_OF_MEMORY = 2, c"out of memory";
    NOT_INITIALIZED = 3, c"initialization error";
    NO_DEVICE = 100, c"no CUDA-capable device is detected";
    INVALID_DEVICE = 101, c"invalid device ordinal";
    INVALID_IMAGE = 200, c"device kernel image is invalid";
    INVALID_CONTEXT = 201, c"invalid device context";
    NO_BINARY_FOR_GPU = 209, c"no kernel image is available for execution on the device";
    UNSUPPORTED_LIMIT = 215, c"limit is not supported on this architecture";
    INVALID_PTX = 218, c"a PTX JIT compilation failed";
    UNSUPPORTED_PTX_VERSION = 222, c"the provided PTX was compiled with an unsupported toolchain.";
    FILE_NOT_FOUND = 301, c"file not found";
    INVALID_HANDLE = 400, c"invalid resource handle";
    NOT_FOUND = 500, c"named symbol not found";
    NOT_READY = 600, c"device not ready";
    ILLEGAL_ADDRESS = 700, c"an illegal memory access was encountered";
    LAUNCH_OUT_OF_RESOURCES = 701, c"too many resources requested for launch";
    CONTEXT_IS_DESTROYED = 709, c"context is destroyed";
    MISALIGNED_ADDRESS = 716, c"misaligned address";
    INVALID_PC = 718, c"invalid program counter";
    LAUNCH_FAILED = 719, c"unspecified launch failure";
    NOT_PERMITTED = 800, c"operation not permitted";
    NOT_SUPPORTED = 801, c"operation not supported";
    UNKNOWN = 999, c"unknown error";
}

impl Status {
    pub const SUCCESS: Self = Self(0);

    pub fn of(result: Result) -> Self {
        result.err().unwrap_or(Self::SUCCESS)
    }

    /// Fails with this status unless `condition` holds.
    pub fn unless(self, condition: bool) -> Result {
        if condition { Ok(()) } else { Err(self) }
    }
}

impl From<DeviceError> for Status {
    fn from(error: DeviceError) -> Self {
        match error {
            DeviceError::OutOfMemory => Self::OUT_OF_MEMORY,
            DeviceError::InvalidAddress | DeviceError::InvalidLaunch(_) => Self::INVALID_VALUE,
            // The CPU device describes a fault in the driver's words.
            DeviceError::KernelFailed(failure) => [Self::ILLEGAL_ADDRESS, Self::MISALIGNED_ADDRESS, Self::INVALID_PC]
                .into_iter()
                .find(|status| status.texts().is_some_and(|(_, words)| words.to_bytes() == failure.summary.as_bytes()))
                .unwrap_or(Self::LAUNCH_FAILED),
            // No status can carry these, and the fault may be ours rather than the program's.
            DeviceError::InvalidModule(_) => crate::driver::explain(&error, Self::INVALID_PTX),
            _ => crate::driver::explain(&error, Self::UNKNOWN),
        }
    }
}
