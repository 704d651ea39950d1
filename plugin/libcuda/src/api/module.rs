//! Module management.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr, c_int, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use oxacc_ptx::fatbin::{self, Format};
use oxacc_runtime::device::{self, Device, DeviceError, KernelInfo, ModuleSource};
use oxacc_runtime::{DeviceAddress, Dim3};
use parking_lot::Mutex;

use super::link::{ErrorLog, LINKED, accept};
use crate::context::Context;
use crate::driver::call;
use crate::ffi::{Out, Text};
use crate::handles::{Handle, Registry};
use crate::memory::{self, Allocation, Kind};
use crate::status::{Result, Status};

pub static MODULES: Registry<Module> = Registry::new();
pub static FUNCTIONS: Registry<Function> = Registry::new();

pub struct Module {
    pub context: Arc<Context>,
    inner: device::Module,
    /// Whether the program loaded it by itself, and not by way of the linker.
    standalone: bool,
    functions: Mutex<BTreeMap<String, Handle<Function>>>,
}

pub struct Function {
    pub context: Arc<Context>,
    pub kernel: device::Kernel,
    pub info: KernelInfo,
}

fn load(name: &str, image: &[u8], log: ErrorLog) -> Result<Handle<Module>> {
    let context = Context::current()?;
    let standalone = !image.starts_with(LINKED.as_bytes());
    if standalone {
        accept(name, image, log)?;
    }
    let source = ModuleSource { name, objects: &[image], roots: None, from_gcc: false, openacc: &[] };
    let inner = context.device.load(&source).map_err(|error| match error {
        DeviceError::InvalidModule(problem) => log.refuse(Status::INVALID_PTX, problem),
        other => other.into(),
    })?;
    Ok(MODULES.add(Module { context, inner, standalone, functions: Mutex::default() }))
}

/// # Safety
/// `image` is null, or the start of a whole fatbin, cubin or C string.
unsafe fn load_from_memory(image: *const u8, log: ErrorLog) -> Result<Handle<Module>> {
    Status::INVALID_VALUE.unless(!image.is_null())?;
    // SAFETY: the header of either binary format has a NUL after its magic number, and a fatbin's gives its length.
    let bytes = unsafe {
        let start = CStr::from_ptr(image.cast()).to_bytes();
        let length = match Format::of(start) {
            Format::Fatbin => fatbin::length(std::slice::from_raw_parts(image, fatbin::HEADER_BYTES)),
            // A cubin is refused for its first bytes.
            Format::Ptx | Format::Cubin => Ok(start.len()),
        };
        std::slice::from_raw_parts(image, length.or(Err(Status::INVALID_IMAGE))?)
    };
    load("the module", bytes, log)
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleLoad(module: Out<Handle<Module>>, path: Text) -> Status {
    call("cuModuleLoad", |_| {
        let path = OsStr::from_bytes(path.get()?.to_bytes());
        let image = std::fs::read(path).or(Err(Status::FILE_NOT_FOUND))?;
        module.set_with(|| load(&path.to_string_lossy(), &image, ErrorLog::default()))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadData(module: Out<Handle<Module>>, image: *const u8) -> Status {
    // SAFETY: the caller passes a whole image.
    call("cuModuleLoadData", |_| module.set_with(|| unsafe { load_from_memory(image, ErrorLog::default()) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadDataEx(
    module: Out<Handle<Module>>,
    image: *const u8,
    count: c_uint,
    options: *const c_int,
    values: *mut usize,
) -> Status {
    call("cuModuleLoadDataEx", |_| {
        // SAFETY: the caller passes a whole image, and that many options.
        module.set_with(|| unsafe { load_from_memory(image, ErrorLog::from_options(count, options, values)?) })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(handle: Handle<Module>) -> Status {
    call("cuModuleUnload", |_| {
        Context::current()?;
        let module = MODULES.remove(handle)?;
        module.functions.lock().values().for_each(|&function| drop(FUNCTIONS.remove(function)));
        memory::forget_where(|allocation| allocation.kind == Kind::Variable(handle));
        // Queued copies may still use its variables.
        Ok(module.context.device.synchronize_all()?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleGetFunction(function: Out<Handle<Function>>, module: Handle<Module>, name: Text) -> Status {
    call("cuModuleGetFunction", |_| {
        Context::current()?;
        let (module, name) = (MODULES.get(module)?, name.get()?.to_string_lossy());
        let mut known = module.functions.lock();
        if let Some(&handle) = known.get(&*name) {
            return function.set(handle);
        }
        let context = Arc::clone(&module.context);
        let (kernel, info) = context.device.kernel(&module.inner, &name)?.ok_or(Status::NOT_FOUND)?;
        if module.standalone {
            // NVIDIA's driver has compiled a kernel by now, and programs time their first launch. We compile for one
            // block size at a time, so the nearest we can do is the smallest, which also starts the compiler.
            context.device.prepare_for(&kernel, Dim3::new(1, 1, 1))?;
        }
        function.set(*known.entry(name.into_owned()).or_insert(FUNCTIONS.add(Function { context, kernel, info })))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleGetGlobal_v2(
    start: Out<DeviceAddress>,
    size: Out<usize>,
    handle: Handle<Module>,
    name: Text,
) -> Status {
    call("cuModuleGetGlobal", |_| {
        Context::current()?;
        let module = MODULES.get(handle)?;
        let region =
            module.context.device.variable(&module.inner, &name.get()?.to_string_lossy())?.ok_or(Status::NOT_FOUND)?;
        memory::register(Allocation { region, kind: Kind::Variable(handle), context: Arc::clone(&module.context) });
        start.offer(region.start);
        size.offer(region.size);
        Ok(())
    })
}
