//! The linker, and the options that it shares with the module loader.
//!
//! The "cubin" that it gives is the linked PTX.

use std::ffi::{CString, c_int, c_uint};
use std::fmt::Display;
use std::ptr;

use oxacc_ptx::{Keep, Source, fatbin};
use parking_lot::Mutex;

use crate::context::Context;
use crate::driver::{ARCHITECTURE, PTX_VERSION, call, explain};
use crate::ffi::{Out, Text, write_text};
use crate::handles::{Handle, Registry};
use crate::status::{Result, Status};

/// How the linker's output starts.
pub const LINKED: &str = "// Linked by oxacc's libcuda\n";

const WALL_TIME: c_int = 2;
const INFO_LOG_BUFFER: c_int = 3;
const INFO_LOG_BUFFER_SIZE_BYTES: c_int = 4;
const ERROR_LOG_BUFFER: c_int = 5;
const ERROR_LOG_BUFFER_SIZE_BYTES: c_int = 6;
const OPTIMIZATION_LEVEL: c_int = 7;
const TARGET_FROM_CUCONTEXT: c_int = 8;
const TARGET: c_int = 9;
const NUM_OPTIONS: c_int = 34;

/// The caller's buffer for errors. The default has none.
#[derive(Clone, Copy, Default)]
pub struct ErrorLog {
    buffer: usize,
    capacity: usize,
    /// The option's value, which is to be replaced by the length of the log.
    length: usize,
}

impl ErrorLog {
    /// Checks a list of `CUjit_option`s, empties their logs, and returns the one for errors.
    ///
    /// # Safety
    /// Both arrays have `count` entries. They and the buffers that they name outlive the result.
    pub unsafe fn from_options(count: c_uint, options: *const c_int, values: *mut usize) -> Result<Self> {
        Status::INVALID_VALUE.unless(count == 0 || !options.is_null() && !values.is_null())?;
        let (mut info, mut errors) = (Self::default(), Self::default());
        for index in 0..count as usize {
            // SAFETY: the index is below the count.
            let (option, value, slot) = unsafe { (*options.add(index), *values.add(index), values.add(index)) };
            let size = (value as c_uint as usize, slot.expose_provenance());
            match option {
                INFO_LOG_BUFFER => info.buffer = value,
                ERROR_LOG_BUFFER => errors.buffer = value,
                INFO_LOG_BUFFER_SIZE_BYTES => (info.capacity, info.length) = size,
                ERROR_LOG_BUFFER_SIZE_BYTES => (errors.capacity, errors.length) = size,
                OPTIMIZATION_LEVEL => Status::INVALID_VALUE.unless(value as c_uint <= 4)?,
                _ => Status::INVALID_VALUE.unless((0..NUM_OPTIONS).contains(&option))?,
            }
        }
        info.write("");
        errors.write("");
        Ok(errors)
    }

    fn write(self, text: &str) {
        if self.length != 0 {
            // SAFETY: whoever made the log vouches for the buffer and the option's value.
            unsafe {
                let length = write_text(text, ptr::with_exposed_provenance_mut(self.buffer), self.capacity);
                ptr::with_exposed_provenance_mut::<usize>(self.length).write(length);
            }
        }
    }

    /// Reports why code is refused: in the log, or on standard error if there is none.
    pub fn refuse(self, status: Status, problem: impl Display) -> Status {
        if self.buffer == 0 || self.capacity == 0 {
            return explain(&problem, status);
        }
        self.write(&problem.to_string());
        status
    }
}

/// The PTX in `image`, which is checked as far as the driver's compiler checks one module's syntax and header.
pub fn accept(name: &str, image: &[u8], log: ErrorLog) -> Result<Source<'static>> {
    let text = fatbin::ptx(image).map_err(|error| match error {
        fatbin::Error::Cubin | fatbin::Error::NoPtx => log.refuse(Status::NO_BINARY_FOR_GPU, error),
        _ => log.refuse(Status::INVALID_IMAGE, error),
    })?;
    let source = Source::new(name, String::from_utf8_lossy(&text).into_owned());
    let module = oxacc_ptx::parse(&source).map_err(|error| log.refuse(Status::INVALID_PTX, error))?;
    let (version, sm) = ((module.version.major, module.version.minor), module.target.sm);
    if version > PTX_VERSION {
        let problem = format!("{name}: PTX {}.{} is newer than this driver", version.0, version.1);
        return Err(log.refuse(Status::UNSUPPORTED_PTX_VERSION, problem));
    }
    if sm > ARCHITECTURE {
        return Err(
            log.refuse(Status::INVALID_PTX, format!("{name}: sm_{sm} is newer than the device's sm_{ARCHITECTURE}"))
        );
    }
    Ok(source)
}

static LINKERS: Registry<Linker> = Registry::new();

struct Linker {
    log: ErrorLog,
    sources: Mutex<Vec<Source<'static>>>,
    /// Every output so far. Each stays valid until the linker is destroyed.
    outputs: Mutex<Vec<CString>>,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLinkCreate_v2(
    count: c_uint,
    options: *const c_int,
    values: *mut usize,
    linker: Out<Handle<Linker>>,
) -> Status {
    call("cuLinkCreate", |_| {
        Context::current()?;
        // SAFETY: the manual has the caller keep the options valid for the life of the linker.
        let log = unsafe { ErrorLog::from_options(count, options, values) }?;
        linker.set_with(|| Ok(LINKERS.add(Linker { log, sources: Mutex::default(), outputs: Mutex::default() })))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLinkAddData_v2(
    linker: Handle<Linker>,
    kind: c_int,
    data: *const u8,
    size: usize,
    name: Text,
    count: c_uint,
    options: *const c_int,
    _values: *mut usize,
) -> Status {
    /// A cubin, PTX or a fatbin.
    const KINDS: std::ops::Range<c_int> = 0..3;
    const REFUSED: [c_int; 5] = [WALL_TIME, INFO_LOG_BUFFER, ERROR_LOG_BUFFER, TARGET_FROM_CUCONTEXT, TARGET];
    call("cuLinkAddData", |_| {
        let linker = LINKERS.get(linker)?;
        Status::INVALID_VALUE.unless(KINDS.contains(&kind) && !data.is_null() && (count == 0 || !options.is_null()))?;
        // SAFETY: the caller passes that many options.
        let mut options = (0..count as usize).map(|index| unsafe { *options.add(index) });
        Status::INVALID_VALUE.unless(!options.any(|option| REFUSED.contains(&option)))?;
        // SAFETY: the caller passes that many bytes.
        let image = unsafe { std::slice::from_raw_parts(data, size) };
        let mut sources = linker.sources.lock();
        let name = name
            .get()
            .map_or_else(|_| format!("module {}", sources.len() + 1), |name| name.to_string_lossy().into_owned());
        sources.push(accept(&name, image, linker.log)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuLinkComplete(linker: Handle<Linker>, cubin: Out<*const u8>, size: Out<usize>) -> Status {
    call("cuLinkComplete", |_| {
        let linker = LINKERS.get(linker)?;
        let module = oxacc_ptx::link(&linker.sources.lock(), Keep::AllVariables);
        let module = module.map_err(|error| linker.log.refuse(Status::INVALID_PTX, error))?;
        let mut outputs = linker.outputs.lock();
        let output = outputs.push_mut(CString::new(format!("{LINKED}{module}")).or(Err(Status::INVALID_PTX))?);
        size.offer(output.as_bytes_with_nul().len());
        cubin.set(output.as_ptr().cast())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuLinkDestroy(linker: Handle<Linker>) -> Status {
    call("cuLinkDestroy", |_| LINKERS.remove(linker).map(drop))
}

/// Exports a function under its name from before CUDA 6.5 too. GCC's plugin looks for both.
macro_rules! old_name {
    ($old:ident => $new:ident) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $old() {
            std::arch::naked_asm!("jmp {}@PLT", sym $new)
        }
    };
}

old_name!(cuLinkCreate => cuLinkCreate_v2);
old_name!(cuLinkAddData => cuLinkAddData_v2);
