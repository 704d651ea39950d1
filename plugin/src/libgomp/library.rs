//! Looks into a library that is already loaded.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::ptr::{self, NonNull};

const DT_VERDEFNUM: usize = 0x6fff_fffd;

/// The start of glibc's `link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const libc::c_char,
    dynamic: *const [usize; 2],
}

/// A loaded library. It is never closed, since we keep pointers to its functions.
#[derive(Clone, Copy)]
pub struct Library(NonNull<c_void>);

/// The path of the program or library that holds an address.
pub fn path_of(address: *const c_void) -> Option<PathBuf> {
    use std::os::unix::ffi::OsStrExt;
    Some(std::ffi::OsStr::from_bytes(file_name(address)?.to_bytes()).into())
}

/// Whether an exported function is among the nearest callers.
pub fn is_called_from(function: &CStr) -> bool {
    let mut frames = [ptr::null_mut(); 16];
    // SAFETY: it fills in at most as many frames as it is told of.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as libc::c_int) };
    let names = frames[..count as usize].iter().filter_map(|&frame| describe(frame)).map(|info| info.dli_sname);
    // SAFETY: a name lies in an object that has a frame on our stack.
    names.filter(|name| !name.is_null()).any(|name| unsafe { CStr::from_ptr(name) } == function)
}

fn file_name<'a>(address: *const c_void) -> Option<&'a CStr> {
    // SAFETY: the name lives as long as the object, and callers use it at once.
    describe(address).map(|info| unsafe { CStr::from_ptr(info.dli_fname) })
}

fn describe(address: *const c_void) -> Option<libc::Dl_info> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: `dladdr` takes any address, and fills in `info` when it succeeds.
    unsafe { (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init()) }
}

impl Library {
    /// The shared library that holds an address. The program itself is not one.
    pub fn around(address: *const c_void) -> Option<Self> {
        // SAFETY: with `RTLD_NOLOAD` no code runs.
        let library = unsafe { libc::dlopen(file_name(address)?.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        // SAFETY: the loader keeps a name for every object, which is empty for the program.
        NonNull::new(library).map(Self).filter(|library| unsafe { *library.link_map().name } != 0)
    }

    /// Finds a function.
    ///
    /// # Safety
    /// `F` is a pointer to a function of the right type.
    pub unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        // SAFETY: the handle is open, and the caller vouches for the type.
        unsafe {
            NonNull::new(libc::dlsym(self.0.as_ptr(), name.as_ptr())).map(|found| std::mem::transmute_copy(&found))
        }
    }

    pub fn has(self, (symbol, version): (&CStr, &CStr)) -> bool {
        // SAFETY: the handle is open.
        !unsafe { libc::dlvsym(self.0.as_ptr(), symbol.as_ptr(), version.as_ptr()) }.is_null()
    }

    /// How many symbol versions it defines.
    pub fn symbol_versions(self) -> usize {
        let dynamic = self.link_map().dynamic;
        // SAFETY: the dynamic section is mapped, and reading stops at the null tag that ends it.
        let mut entries = (0..).map(|index| unsafe { *dynamic.add(index) }).take_while(|&[tag, _]| tag != 0);
        entries.find(|&[tag, _]| tag == DT_VERDEFNUM).map_or(0, |[_, count]| count)
    }

    fn link_map(&self) -> &LinkMap {
        let mut map = ptr::null::<LinkMap>();
        // SAFETY: the request cannot fail for an open handle, and the map lives as long as that.
        unsafe {
            libc::dlinfo(self.0.as_ptr(), libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
            &*map
        }
    }
}
