//! NVIDIA's driver API: the one list of the functions that we call, opened at run time.
//!
//! Names, types and values are those of `cuda.h`. A call returns a [`Failure`] that names it.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::ptr::{self, NonNull};

use crate::DeviceAddress;
use crate::device::{DeviceError, KernelFailure};

/// A `CUresult`. Newer drivers add values, so it is not an enum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Status(c_int);

impl Status {
    const SUCCESS: Self = Self(0);
    pub const INVALID_VALUE: Self = Self(1);
    pub const OUT_OF_MEMORY: Self = Self(2);
    pub const STUB_LIBRARY: Self = Self(34);
    pub const NO_DEVICE: Self = Self(100);
    pub const INVALID_CONTEXT: Self = Self(201);
    pub const INVALID_HANDLE: Self = Self(400);
    pub const NOT_FOUND: Self = Self(500);
    pub const NOT_READY: Self = Self(600);
    pub const CONTEXT_IS_DESTROYED: Self = Self(709);

    /// Whether a kernel caused it: an illegal address, a timeout, an assertion, or `HARDWARE_STACK_ERROR` to
    /// `LAUNCH_FAILED`. Any later call may return these.
    fn is_kernel_fault(self) -> bool {
        matches!(self.0, 700 | 702 | 710 | 714..=719)
    }
}

macro_rules! handles {
    ($($name:ident),*) => {$(
        /// A pointer that only the driver follows, and so one that any thread may hold.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[repr(transparent)]
        pub(super) struct $name(pub usize);
    )*};
}

handles!(CUcontext, CUevent, CUfunction, CUlinkState, CUmodule, CUstream);

pub(super) type CUdevice = c_int;
pub(super) type CUdeviceptr = u64;

/// `CUdevice_attribute`
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) enum DeviceAttribute {
    ClockRate = 13,
    MultiprocessorCount = 16,
    MaxThreadsPerMultiprocessor = 39,
    ComputeCapabilityMajor = 75,
    ComputeCapabilityMinor = 76,
    MaxRegistersPerMultiprocessor = 82,
    PageableMemoryAccess = 88,
}

/// `CUfunction_attribute`
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) enum FunctionAttribute {
    MaxThreadsPerBlock = 0,
    NumRegs = 4,
}

/// `CUjit_option`
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) enum JitOption {
    ErrorLogBuffer = 5,
    ErrorLogBufferSizeBytes = 6,
    OptimizationLevel = 7,
}

/// `CUDA_MEMCPY2D`
#[repr(C)]
pub(super) struct Copy2d {
    pub from: Copy2dEnd,
    pub to: Copy2dEnd,
    pub width: usize,
    pub rows: usize,
}

/// Its `src` or `dst` fields.
#[derive(Default)]
#[repr(C)]
pub(super) struct Copy2dEnd {
    x: usize,
    y: usize,
    memory_type: c_uint,
    host: Option<NonNull<u8>>,
    device: CUdeviceptr,
    array: usize,
    pitch: usize,
}

impl Copy2dEnd {
    pub fn host(start: NonNull<u8>) -> Self {
        Self { memory_type: CU_MEMORYTYPE_HOST, host: Some(start), ..Self::default() }
    }

    pub fn device(start: DeviceAddress) -> Self {
        Self { memory_type: CU_MEMORYTYPE_DEVICE, device: start.0, ..Self::default() }
    }

    pub fn with_pitch(self, pitch: usize) -> Self {
        Self { pitch, ..self }
    }
}

const CU_MEMORYTYPE_HOST: c_uint = 1;
const CU_MEMORYTYPE_DEVICE: c_uint = 2;
pub(super) const CU_JIT_INPUT_PTX: c_int = 1;
pub(super) const CU_LIMIT_STACK_SIZE: c_int = 0;
pub(super) const CU_POINTER_ATTRIBUTE_MEMORY_TYPE: c_int = 2;
pub(super) const CU_MEMHOSTALLOC_PORTABLE: c_uint = 1;
pub(super) const CU_MEMHOSTALLOC_DEVICEMAP: c_uint = 2;
pub(super) const CU_STREAM_DEFAULT: c_uint = 0;
pub(super) const CU_STREAM_NON_BLOCKING: c_uint = 1;
pub(super) const CU_EVENT_DEFAULT: c_uint = 0;
pub(super) const CU_EVENT_DISABLE_TIMING: c_uint = 2;
pub(super) const CU_LAUNCH_PARAM_END: usize = 0;
pub(super) const CU_LAUNCH_PARAM_BUFFER_POINTER: usize = 1;
pub(super) const CU_LAUNCH_PARAM_BUFFER_SIZE: usize = 2;

/// A call that did not succeed.
#[derive(Clone, Copy)]
pub(super) struct Failure {
    driver: &'static Driver,
    call: &'static str,
    pub status: Status,
}

pub(super) type Called<T = ()> = Result<T, Failure>;

impl Failure {
    /// The driver's words for it.
    pub fn describe(self) -> String {
        let mut text = ptr::null();
        // SAFETY: the driver stores a pointer to a static C string, or fails.
        unsafe {
            match self.driver.cuGetErrorString(self.status, &raw mut text) {
                Ok(()) if !text.is_null() => CStr::from_ptr(text).to_string_lossy().into_owned(),
                _ => format!("CUDA error {}", self.status.0),
            }
        }
    }
}

impl From<Failure> for DeviceError {
    fn from(failure: Failure) -> Self {
        if failure.status.is_kernel_fault() {
            let summary = failure.describe();
            return Self::KernelFailed(Box::new(KernelFailure { summary, kernel: None, place: None, fault: None }));
        }
        Self::Call { call: failure.call, message: failure.describe() }
    }
}

/// Turns the one failure that is an answer, such as `NOT_READY`, into `None`.
pub(super) fn unless<T>(answer: Status, result: Called<T>) -> Called<Option<T>> {
    match result {
        Err(failure) if failure.status == answer => Ok(None),
        other => other.map(Some),
    }
}

/// The value that `call` stores through its pointer.
pub(super) fn output<T: Default>(call: impl FnOnce(*mut T) -> Called) -> Called<T> {
    let mut value = T::default();
    call(&raw mut value).map(|()| value)
}

macro_rules! driver {
    ($($name:ident $($version:ident)? ($($argument:ident: $type:ty),*);)*) => {
        /// The driver's functions. The library is never closed, as its threads may outlive us.
        #[expect(non_snake_case, reason = "these are the driver's names")]
        pub(super) struct Driver {
            $($name: unsafe extern "C" fn($($type),*) -> Status,)*
        }

        #[expect(non_snake_case, clippy::too_many_arguments, reason = "these are the driver's signatures")]
        impl Driver {
            fn resolve(library: &libloading::Library) -> Result<Self, &'static str> {
                Ok(Self {$($name: {
                    let symbol = concat!(stringify!($name) $(, stringify!($version))?);
                    // SAFETY: the field has the type that `cuda.h` gives this symbol.
                    *unsafe { library.get(symbol) }.map_err(|_| symbol)?
                },)*})
            }

            $(
                /// # Safety
                /// The arguments are as NVIDIA's manual requires.
                pub unsafe fn $name(&'static self, $($argument: $type),*) -> Called {
                    // SAFETY: the caller vouches for the arguments.
                    match unsafe { (self.$name)($($argument),*) } {
                        Status::SUCCESS => Ok(()),
                        status => Err(Failure { driver: self, call: stringify!($name), status }),
                    }
                }
            )*
        }
    };
}

// All of these are in every driver since CUDA 11.0.
driver! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuGetErrorString(status: Status, text: *mut *const c_char);

    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: DeviceAttribute, device: CUdevice);
    cuDeviceGetName(name: *mut c_char, length: c_int, device: CUdevice);
    cuDeviceGetUuid(uuid: *mut [u8; 16], device: CUdevice);
    cuDeviceTotalMem _v2(bytes: *mut usize, device: CUdevice);

    cuDevicePrimaryCtxGetState(device: CUdevice, flags: *mut c_uint, active: *mut c_int);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    cuDevicePrimaryCtxRelease _v2(device: CUdevice);
    cuCtxGetCurrent(context: *mut CUcontext);
    cuCtxSetCurrent(context: CUcontext);
    cuCtxPushCurrent _v2(context: CUcontext);
    cuCtxPopCurrent _v2(context: *mut CUcontext);
    cuCtxGetDevice(device: *mut CUdevice);
    cuCtxGetLimit(value: *mut usize, limit: c_int);
    cuCtxSetLimit(limit: c_int, value: usize);
    cuCtxSynchronize();

    cuMemGetInfo _v2(free: *mut usize, total: *mut usize);
    cuMemAlloc _v2(address: *mut CUdeviceptr, size: usize);
    cuMemFree _v2(address: CUdeviceptr);
    cuMemGetAddressRange _v2(start: *mut CUdeviceptr, size: *mut usize, address: CUdeviceptr);
    cuMemHostAlloc(host: *mut *mut u8, size: usize, flags: c_uint);
    cuMemHostGetDevicePointer _v2(address: *mut CUdeviceptr, host: *mut u8, flags: c_uint);
    cuMemFreeHost(host: *mut u8);
    cuPointerGetAttribute(value: *mut c_uint, attribute: c_int, address: CUdeviceptr);
    cuMemcpyHtoD _v2(destination: CUdeviceptr, source: *const u8, size: usize);
    cuMemcpyDtoH _v2(destination: *mut u8, source: CUdeviceptr, size: usize);
    cuMemcpyHtoDAsync _v2(destination: CUdeviceptr, source: *const u8, size: usize, stream: CUstream);
    cuMemcpyDtoHAsync _v2(destination: *mut u8, source: CUdeviceptr, size: usize, stream: CUstream);
    cuMemcpyDtoDAsync _v2(destination: CUdeviceptr, source: CUdeviceptr, size: usize, stream: CUstream);
    cuMemcpy2DUnaligned _v2(copy: &Copy2d);
    cuMemsetD8Async(destination: CUdeviceptr, byte: u8, size: usize, stream: CUstream);

    cuLinkCreate _v2(count: c_uint, options: *mut JitOption, values: *mut usize, state: *mut CUlinkState);
    cuLinkAddData _v2(
        state: CUlinkState, kind: c_int, data: *mut u8, size: usize, name: *const c_char,
        count: c_uint, options: *mut JitOption, values: *mut usize
    );
    cuLinkComplete(state: CUlinkState, cubin: *mut *mut u8, size: *mut usize);
    cuLinkDestroy(state: CUlinkState);
    cuModuleLoadData(module: *mut CUmodule, image: *const u8);
    cuModuleUnload(module: CUmodule);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuModuleGetGlobal _v2(start: *mut CUdeviceptr, size: *mut usize, module: CUmodule, name: *const c_char);

    cuFuncGetAttribute(value: *mut c_int, attribute: FunctionAttribute, function: CUfunction);
    cuOccupancyMaxPotentialBlockSize(
        blocks: *mut c_int, threads: *mut c_int, function: CUfunction,
        shared_for: Option<unsafe extern "C" fn(c_int) -> usize>, shared: usize, thread_limit: c_int
    );
    cuLaunchKernel(
        function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint, shared: c_uint,
        stream: CUstream, parameters: *mut *mut c_void, extra: *mut usize
    );
    cuLaunchHostFunc(stream: CUstream, function: unsafe extern "C" fn(*mut c_void), data: *mut c_void);

    cuStreamCreate(stream: *mut CUstream, flags: c_uint);
    cuStreamDestroy _v2(stream: CUstream);
    cuStreamQuery(stream: CUstream);
    cuStreamSynchronize(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);
    cuEventCreate(event: *mut CUevent, flags: c_uint);
    cuEventDestroy _v2(event: CUevent);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventQuery(event: CUevent);
    cuEventSynchronize(event: CUevent);
    cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);
}

impl Driver {
    /// Opens the driver, or returns `None` if there is no such library.
    pub fn open(path: &Path) -> Result<Option<&'static Self>, DeviceError> {
        // SAFETY: the driver's initialisers are made to run in any process.
        let library = match unsafe { libloading::Library::new(path) } {
            Ok(library) => std::mem::ManuallyDrop::new(library),
            Err(error) => {
                let reason = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
                // The loader's message opens with the file that it could not find, which may be a dependency.
                let is_absent = reason.starts_with(&format!("{}: cannot open shared object file", path.display()));
                return if is_absent { Ok(None) } else { Err(DeviceError::Unavailable(reason)) };
            }
        };
        let driver = Self::resolve(&library).map_err(|symbol| {
            DeviceError::Unavailable(format!(
                "{} lacks {symbol}; oxacc needs a driver for CUDA 11 or later",
                path.display()
            ))
        })?;
        Ok(Some(Box::leak(Box::new(driver))))
    }
}
