//! The calls into libLLVM: parse, optimise, and write an object file or assembly.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Library;
use crate::Target;

/// Any of LLVM's opaque objects.
type Handle = *mut c_void;
type Message = *mut c_char;

macro_rules! functions {
    ($($field:ident = $symbol:literal ($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        /// An open libLLVM. It is never closed.
        pub struct Llvm {
            $($field: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Llvm {
            /// # Safety
            ///
            /// The library must be LLVM, whose C interface has these types in every release that we accept.
            unsafe fn bind(library: &'static libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: the caller vouches for the types.
                unsafe { Ok(Self { $($field: *library.get($symbol)?,)* }) }
            }
        }
    };
}

functions! {
    init_target_info = "LLVMInitializeX86TargetInfo" ();
    init_target = "LLVMInitializeX86Target" ();
    init_machine_code = "LLVMInitializeX86TargetMC" ();
    init_printer = "LLVMInitializeX86AsmPrinter" ();
    host_cpu = "LLVMGetHostCPUName" () -> Message;
    host_features = "LLVMGetHostCPUFeatures" () -> Message;
    dispose_message = "LLVMDisposeMessage" (Message);
    create_context = "LLVMContextCreate" () -> Handle;
    dispose_context = "LLVMContextDispose" (Handle);
    create_buffer = "LLVMCreateMemoryBufferWithMemoryRangeCopy" (*const u8, usize, *const c_char) -> Handle;
    buffer_start = "LLVMGetBufferStart" (Handle) -> *const u8;
    buffer_size = "LLVMGetBufferSize" (Handle) -> usize;
    dispose_buffer = "LLVMDisposeMemoryBuffer" (Handle);
    parse = "LLVMParseIRInContext" (Handle, Handle, *mut Handle, *mut Message) -> c_int;
    verify = "LLVMVerifyModule" (Handle, c_int, *mut Message) -> c_int;
    find_target = "LLVMGetTargetFromTriple" (*const c_char, *mut Handle, *mut Message) -> c_int;
    create_machine = "LLVMCreateTargetMachine" (Handle, *const c_char, *const c_char, *const c_char, c_int, c_int, c_int) -> Handle;
    dispose_machine = "LLVMDisposeTargetMachine" (Handle);
    create_options = "LLVMCreatePassBuilderOptions" () -> Handle;
    dispose_options = "LLVMDisposePassBuilderOptions" (Handle);
    run_passes = "LLVMRunPasses" (Handle, *const c_char, Handle, Handle) -> Handle;
    error_message = "LLVMGetErrorMessage" (Handle) -> Message;
    emit = "LLVMTargetMachineEmitToMemoryBuffer" (Handle, Handle, c_int, *mut Message, *mut Handle) -> c_int;
}

const TRIPLE: &CStr = c"x86_64-unknown-linux-gnu";
const PASSES: &CStr = c"default<O2>";
const RETURN_STATUS: c_int = 2;
const DEFAULT_OPTIMISATION: c_int = 2;
const POSITION_INDEPENDENT: c_int = 2;
const SMALL_CODE_MODEL: c_int = 3;

/// What LLVM is to write.
#[derive(Clone, Copy, Debug)]
pub enum Output {
    /// Text, for people.
    Assembly = 0,
    /// An ELF file.
    Object = 1,
}

/// Disposes of a handle when it goes out of scope.
struct Owned<T: Copy>(T, unsafe extern "C" fn(T));

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: each is made with its own disposer, and dropped once.
        unsafe { self.1(self.0) }
    }
}

static IS_EXITING: AtomicBool = AtomicBool::new(false);

extern "C" fn note_exit() {
    IS_EXITING.store(true, Ordering::Relaxed);
}

/// Whether `exit` has begun to destroy LLVM's static objects. The program's own handlers may still launch kernels.
pub fn is_exiting() -> bool {
    IS_EXITING.load(Ordering::Relaxed)
}

impl Llvm {
    /// Opens the library.
    pub fn open(library: &Library) -> Result<Self, String> {
        let describe = |error: libloading::Error| {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            format!("cannot use {} as libLLVM: {cause}", library.path.display())
        };
        // SAFETY: the file is LLVM by its name or by the user's word, and stays loaded.
        unsafe {
            let opened = Box::leak(Box::new(libloading::Library::new(&library.path).map_err(describe)?));
            let llvm = Self::bind(opened).map_err(describe)?;
            for initialize in [llvm.init_target_info, llvm.init_target, llvm.init_machine_code, llvm.init_printer] {
                initialize();
            }
            Ok(llvm)
        }
    }

    /// Compiles the text of a module.
    pub fn compile(&self, text: &str, target: &Target, output: Output) -> Result<Vec<u8>, String> {
        let mut message: Message = null_mut();
        let [mut module, mut x86, mut written] = [null_mut(); 3];
        // SAFETY: these are the calls of LLVM's C interface in their documented order. Parsing takes over the buffer,
        // and the context owns the module.
        unsafe {
            let check = |failed: c_int, message: &mut Message| {
                let message = Owned(std::mem::take(message), self.dispose_message);
                if failed == 0 { Ok(()) } else { Err(CStr::from_ptr(message.0).to_string_lossy().into_owned()) }
            };
            let context = Owned((self.create_context)(), self.dispose_context);
            let buffer = (self.create_buffer)(text.as_ptr(), text.len(), c"kernel".as_ptr());
            check((self.parse)(context.0, buffer, &mut module, &mut message), &mut message)?;
            check((self.verify)(module, RETURN_STATUS, &mut message), &mut message)?;

            check((self.find_target)(TRIPLE.as_ptr(), &mut x86, &mut message), &mut message)?;
            let host = [self.host_cpu, self.host_features].map(|ask| Owned(ask(), self.dispose_message));
            let [cpu, features] = match target.level {
                Some(level) => [level.cpu_name().as_ptr(), c"".as_ptr()],
                None => [host[0].0.cast_const(), host[1].0.cast_const()],
            };
            let machine = (self.create_machine)(
                x86,
                TRIPLE.as_ptr(),
                cpu,
                features,
                DEFAULT_OPTIMISATION,
                POSITION_INDEPENDENT,
                SMALL_CODE_MODEL,
            );
            let machine = Owned(machine, self.dispose_machine);

            let options = Owned((self.create_options)(), self.dispose_options);
            let error = (self.run_passes)(module, PASSES.as_ptr(), machine.0, options.0);
            if !error.is_null() {
                return Err(CStr::from_ptr((self.error_message)(error)).to_string_lossy().into_owned());
            }
            check((self.emit)(machine.0, module, output as c_int, &mut message, &mut written), &mut message)?;
            let written = Owned(written, self.dispose_buffer);
            // Handlers run in reverse, so this one precedes the destructors of all that LLVM has made so far.
            libc::atexit(note_exit);
            Ok(std::slice::from_raw_parts((self.buffer_start)(written.0), (self.buffer_size)(written.0)).to_vec())
        }
    }
}
