//! OpenACC's profiling interface (`acc_prof.h`), whose layouts are the same in every release that we speak.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::{self, NonNull};

use oxacc_runtime::DeviceAddress;
use oxacc_runtime::device::Dims;

use super::Libgomp;
use super::library::Library;

/// The values of `acc_event_t` that we raise or listen for.
#[derive(Clone, Copy)]
#[repr(i32)]
pub enum Event {
    Alloc = 8,
    Free = 9,
    ComputeStart = 16,
    ComputeEnd = 17,
    LaunchStart = 18,
    LaunchEnd = 19,
    UploadStart = 20,
    UploadEnd = 21,
    DownloadStart = 22,
    DownloadEnd = 23,
}

const CONSTRUCT_PARALLEL: c_int = 0;
const DEVICE_API_CUDA: c_int = 1;
const REGISTER: c_int = 0;

/// The start of `acc_prof_info`.
#[repr(C)]
pub struct Info {
    event: c_int,
    _valid_bytes_to_thread_id: [c_int; 5],
    r#async: isize,
}

/// The start of libgomp's `goacc_thread`.
#[repr(C)]
struct Thread {
    _devices_and_mapped_data: [*const c_void; 4],
    info: *mut Info,
    /// `acc_api_info`, which starts with the device's API.
    api: *mut c_int,
}

/// `acc_data_event_info` and `acc_launch_event_info`, which have one shape.
#[repr(C)]
struct EventInfo {
    event: Event,
    valid_bytes: c_int,
    parent_construct: c_int,
    implicit: c_int,
    tool_info: *mut c_void,
    name: *const c_char,
    /// Bytes, host address and device address; or gangs, workers and vector length.
    details: [u64; 3],
}

pub type Callback = extern "C" fn(*mut Info, *mut c_void, *mut c_void);

pub(super) struct Functions {
    thread: extern "C" fn() -> *const Thread,
    dispatch: unsafe extern "C" fn(*mut Info, *mut EventInfo, *mut c_int),
    register: extern "C" fn(Event, Callback, c_int),
}

impl Functions {
    pub fn find(library: Library) -> Option<Self> {
        // SAFETY: each field has the type that libgomp's headers give the function.
        unsafe {
            Some(Self {
                thread: library.function(c"GOMP_PLUGIN_goacc_thread")?,
                dispatch: library.function(c"GOMP_PLUGIN_goacc_profiling_dispatch")?,
                register: library.function(c"acc_prof_register")?,
            })
        }
    }
}

/// Asks libgomp to call us at an event.
pub fn listen(event: Event, callback: Callback) {
    if let Some(functions) = Libgomp::get().and_then(|libgomp| libgomp.profiling.as_ref()) {
        (functions.register)(event, callback, REGISTER);
    }
}

/// The construct or API call that libgomp is profiling on this thread. It is valid until the entry point returns.
#[derive(Clone, Copy)]
pub struct Profiled {
    functions: &'static Functions,
    pub info: NonNull<Info>,
    api: NonNull<c_int>,
}

/// What the profile says about one step.
pub struct Step(*const c_char, [u64; 3]);

impl Step {
    pub fn data(bytes: usize, host: usize, device: DeviceAddress) -> Self {
        Self(ptr::null(), [bytes as u64, host as u64, device.0])
    }

    pub fn launch(kernel: *const c_char, dims: Dims) -> Self {
        Self(kernel, [dims.gangs, dims.workers, dims.vector].map(u64::from))
    }
}

impl Profiled {
    #[inline]
    pub fn now() -> Option<Self> {
        let functions = Libgomp::get()?.profiling.as_ref()?;
        // SAFETY: it is null or this thread's own state.
        let thread = unsafe { (functions.thread)().as_ref() }?;
        Some(Self { functions, info: NonNull::new(thread.info)?, api: NonNull::new(thread.api)? })
    }

    /// The `async` argument, unless it is `acc_async_sync`.
    pub fn async_number(self) -> Option<i32> {
        // SAFETY: libgomp's frame that holds it is below ours.
        i32::try_from(unsafe { self.info.as_ref() }.r#async).ok().filter(|&number| number >= -1)
    }

    /// Raises an event, if profiling is on.
    #[inline]
    pub fn raise(event: Event, step: Step) {
        if let Some(profiled) = Self::now() {
            profiled.dispatch(event, &mut EventInfo::new(step));
        }
    }

    /// Does `work` between a pair of events, if profiling is on. What a tool stores at the first, it finds at the second.
    #[inline]
    pub fn between<T>([start, end]: [Event; 2], step: Step, work: impl FnOnce() -> T) -> T {
        let Some(profiled) = Self::now() else { return work() };
        let mut info = EventInfo::new(step);
        profiled.dispatch(start, &mut info);
        let result = work();
        profiled.dispatch(end, &mut info);
        result
    }

    fn dispatch(self, event: Event, info: &mut EventInfo) {
        info.event = event;
        // SAFETY: libgomp's frame that holds both records is below ours, and it expects a plugin to set these fields.
        unsafe {
            (*self.info.as_ptr()).event = event as c_int;
            self.api.write(DEVICE_API_CUDA);
            (self.functions.dispatch)(self.info.as_ptr(), info, self.api.as_ptr());
        }
    }
}

impl EventInfo {
    fn new(Step(name, details): Step) -> Self {
        let (valid_bytes, tool_info) = (size_of::<Self>() as c_int, ptr::null_mut());
        Self {
            event: Event::Alloc,
            valid_bytes,
            parent_construct: CONSTRUCT_PARALLEL,
            implicit: 1,
            tool_info,
            name,
            details,
        }
    }
}
