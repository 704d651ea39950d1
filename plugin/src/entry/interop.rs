//! OpenMP's `interop` objects, which give a program CUDA's handles for a device and a stream.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use oxacc_runtime::context::QueueId;
use oxacc_runtime::device::StreamKind;

use crate::{boundary, state};

const ACTION_INIT: c_int = 0;
const ACTION_USE: c_int = 1;
const VENDOR_NVIDIA: isize = 11;

// `omp_interop_property_t`
const RUNTIME_ID: c_int = -1;
const RUNTIME_NAME: c_int = -2;
const VENDOR: c_int = -3;
const VENDOR_NAME: c_int = -4;
const DEVICE_NUMBER: c_int = -5;
const DEVICE: c_int = -7;
const DEVICE_CONTEXT: c_int = -8;
const TARGET_SYNC: c_int = -9;

// `omp_interop_rc_t`
const NO_VALUE: c_int = 1;
const SUCCESS: c_int = 0;
const IS_INTEGER: c_int = -3;
const IS_POINTER: c_int = -4;
const IS_STRING: c_int = -5;

/// An API whose handles ours can pass for, and its names for their types.
struct Runtime {
    id: c_int,
    name: &'static CStr,
    device: &'static CStr,
    context: Option<&'static CStr>,
    stream: &'static CStr,
}

static RUNTIMES: [Runtime; 3] = [
    Runtime { id: 1, name: c"cuda", device: c"int", context: None, stream: c"cudaStream_t" },
    Runtime { id: 2, name: c"cuda_driver", device: c"CUdevice", context: Some(c"CUcontext"), stream: c"CUstream" },
    Runtime { id: 5, name: c"hip", device: c"hipDevice_t", context: Some(c"hipCtx_t"), stream: c"hipStream_t" },
];

/// libgomp's `interop_obj_t`, which it zeroes.
#[repr(C)]
struct Object {
    stream: *mut c_void,
    ours: Option<Box<Handles>>,
    runtime: c_int,
    device_number: c_int,
}

struct Handles {
    runtime: &'static Runtime,
    ordinal: c_int,
    context: *mut c_void,
    queue: Option<QueueId>,
}

enum Value {
    None,
    Integer(isize),
    Pointer(*mut c_void),
    String(&'static CStr),
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_interop(
    object: &mut Object,
    ordinal: c_int,
    action: c_int,
    with_stream: bool,
    preferences: *const c_char,
) {
    boundary::fatal(|| {
        let context = &state::device(ordinal)?.context;
        let queue = object.ours.as_ref().and_then(|ours| ours.queue);
        match action {
            ACTION_INIT => {
                // SAFETY: the list is libgomp's.
                let runtime = unsafe { preferred(preferences) }.unwrap_or(&RUNTIMES[0]);
                let queue = with_stream.then(|| context.create_queue(StreamKind::Blocking)).transpose()?;
                let stream = queue.map(|queue| context.expose_stream(queue)).transpose()?;
                let context = context.device().native_context().as_ptr();
                object.stream = stream.map_or(ptr::null_mut(), |stream| stream.as_ptr());
                object.runtime = runtime.id;
                object.ours = Some(Box::new(Handles { runtime, ordinal, context, queue }));
            }
            ACTION_USE => queue.map_or(Ok(()), |queue| context.wait(queue))?,
            _ => {
                object.ours = None;
                queue.map_or(Ok(()), |queue| context.destroy_queue(queue))?;
            }
        }
        Ok(())
    });
}

/// The first choice that we can serve. Each choice is a mark, runtime ids, a mark, and strings up to an empty one.
unsafe fn preferred(mut next: *const c_char) -> Option<&'static Runtime> {
    const MARK: c_char = c_char::MIN;
    // SAFETY: reading follows the list's own structure, which ends at a choice that has no mark.
    unsafe {
        while !next.is_null() && *next == MARK {
            let ids = (1..).map(|index| *next.add(index)).take_while(|&id| id != MARK);
            let known = |id| RUNTIMES.iter().find(|runtime| runtime.id == c_int::from(id));
            if let Some(runtime) = ids.clone().filter_map(known).last() {
                return Some(runtime);
            }
            next = next.add(ids.count() + 2);
            while *next != 0 {
                next = next.add(CStr::from_ptr(next).count_bytes() + 1);
            }
            next = next.add(1);
        }
    }
    None
}

impl Object {
    fn value(&self, property: c_int) -> Value {
        let Some(ours) = &self.ours else { return Value::None };
        match property {
            RUNTIME_ID => Value::Integer(ours.runtime.id as isize),
            RUNTIME_NAME => Value::String(ours.runtime.name),
            VENDOR => Value::Integer(VENDOR_NVIDIA),
            VENDOR_NAME => Value::String(c"nvidia"),
            DEVICE_NUMBER => Value::Integer(self.device_number as isize),
            DEVICE => Value::Integer(ours.ordinal as isize),
            DEVICE_CONTEXT if ours.runtime.context.is_some() => Value::Pointer(ours.context),
            TARGET_SYNC if ours.queue.is_some() => Value::Pointer(self.stream),
            _ => Value::None,
        }
    }

    /// A property if `as_type` takes it. Otherwise `code` says what it is instead.
    fn get<T>(&self, property: c_int, code: Code<'_>, as_type: impl FnOnce(&Value) -> Option<T>) -> Option<T> {
        let value = self.value(property);
        let result = as_type(&value);
        code.map(|code| {
            code.write(match value {
                _ if result.is_some() => SUCCESS,
                Value::None => NO_VALUE,
                Value::Integer(_) => IS_INTEGER,
                Value::Pointer(_) => IS_POINTER,
                Value::String(_) => IS_STRING,
            })
        });
        result
    }
}

type Code<'a> = Option<&'a mut MaybeUninit<c_int>>;

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_get_interop_int(object: &Object, property: c_int, code: Code<'_>) -> isize {
    let integer = object.get(property, code, |value| match *value {
        Value::Integer(integer) => Some(integer),
        Value::Pointer(stream) if property == TARGET_SYNC => Some(stream.expose_provenance() as isize),
        _ => None,
    });
    integer.unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_get_interop_ptr(object: &Object, property: c_int, code: Code<'_>) -> *mut c_void {
    let pointer =
        object.get(property, code, |value| if let Value::Pointer(pointer) = *value { Some(pointer) } else { None });
    pointer.unwrap_or(ptr::null_mut())
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_get_interop_str(object: &Object, property: c_int, code: Code<'_>) -> *const c_char {
    let text = object.get(property, code, |value| if let Value::String(text) = *value { Some(text) } else { None });
    text.map_or(ptr::null(), CStr::as_ptr)
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_get_interop_type_desc(object: &Object, property: c_int) -> *const c_char {
    let name = object.ours.as_ref().and_then(|ours| match property {
        DEVICE => Some(ours.runtime.device),
        DEVICE_CONTEXT => ours.runtime.context,
        TARGET_SYNC => Some(ours.runtime.stream),
        _ => None,
    });
    name.unwrap_or(c"N/A").as_ptr()
}
