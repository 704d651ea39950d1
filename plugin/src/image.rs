//! The offload images that GCC embeds in a program: their layout, and what their run-time libraries expect of a plugin.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::{iter, slice};

use oxacc_runtime::context::{Context, Image, Kernel};
use oxacc_runtime::device::{ModuleSource, Region, RequestedDims};
use oxacc_runtime::{DeviceAddress, Dim3, LaunchShape};

use crate::boundary::{Error, Result};
use crate::libgomp::library;
use crate::reverse::ReverseOffload;
use crate::state::Device;
use crate::teams::SoftStacks;

/// `GOMP_VERSION_NVIDIA_PTX`, the low half of an image's version.
const PTX_VERSION: c_uint = 1;
/// The first high half whose header counts indirect functions.
const INDIRECT_VERSION: c_uint = 3;

const CLOCK_TICK: &str = "__nvptx_clocktick";
const FUNCTION_TABLE: &str = "$offload_func_table";
const REVERSE_REQUEST: &str = "__gomp_rev_offload_var";
const REVERSE_STUB: &str = "$nohost$";
const INDIRECT_TABLE: &str = "$offload_ind_func_table";
const INDIRECT_MAP: &str = "__gomp_indirect_addr_map";
/// Each has a plain form, and one for OpenMP that takes a soft stack.
const CONSTRUCTORS: [&str; 2] = ["__do_global_ctors__entry", "__do_global_ctors__entry__mgomp"];
const DESTRUCTORS: [&str; 2] = ["__do_global_dtors__entry", "__do_global_dtors__entry__mgomp"];

/// What `mkoffload` writes.
#[repr(C)]
pub struct Header {
    objects: *const Object,
    object_count: c_uint,
    variables: *const *const c_char,
    variable_count: c_uint,
    functions: *const FunctionHeader,
    function_count: c_uint,
    /// Padding before [`INDIRECT_VERSION`].
    indirect_count: std::mem::MaybeUninit<c_uint>,
}

#[repr(C)]
struct Object {
    code: *const u8,
    size: usize,
}

#[repr(C)]
struct FunctionHeader {
    name: *const c_char,
    dims: [u16; 3],
}

/// A kernel. libgomp gets its address, and gives that back to launch it.
pub struct Function {
    pub kernel: Kernel,
    pub ordinal: c_int,
    /// In the program's memory, which stays mapped while the image is loaded.
    pub name: &'static CStr,
    /// The dimensions that the compiler has fixed.
    pub dims: RequestedDims,
}

/// An image on a device.
pub struct LoadedImage {
    image: Image,
    /// `None` is a region that runs on the host in reverse, whose stub on the device is no kernel.
    pub functions: Box<[Option<Function>]>,
    pub variables: Vec<Region>,
    /// The variable of [`Abi::extra_variable`](crate::libgomp::abi::Abi::extra_variable), if the image has it.
    pub extra_variable: Option<Region>,
    /// The device's address for each function, if any of them runs on the host in reverse.
    pub reverse_functions: Option<Vec<u64>>,
    indirect_map: Option<DeviceAddress>,
}

/// What libgomp asks of `load_image` besides the usual table.
pub struct Extras {
    pub reverse_offload: bool,
    /// Null, or the host's address for each indirect function.
    pub host_indirect_functions: *const u64,
}

/// The dimensions that are not 0.
pub fn requested_dims(dims: [u32; 3]) -> RequestedDims {
    let [gangs, workers, vector] = dims.map(|size| Some(size).filter(|&size| size != 0));
    RequestedDims { gangs, workers, vector }
}

/// A C array, which may be null if it is empty.
///
/// # Safety
/// Otherwise as for [`slice::from_raw_parts`].
pub unsafe fn array<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: passed on to the caller.
    if count == 0 { &[] } else { unsafe { slice::from_raw_parts(start, count) } }
}

impl LoadedImage {
    /// # Safety
    /// `header` is an image of this `version`, which stays mapped until it is unloaded, and `extras` describes it.
    pub unsafe fn load(device: &Device, version: c_uint, header: *const Header, extras: Extras) -> Result<Self> {
        if version & 0xffff > PTX_VERSION {
            return Err(Error::new(format_args!(
                "the offload image has version {version:#x}, which is newer than oxacc"
            )));
        }
        // SAFETY: the caller vouches for the header, and so for all that it points to.
        let (objects, variables, functions, host_indirect) = unsafe {
            let header = &*header;
            let objects = array(header.objects, header.object_count as usize).iter();
            let variables = array(header.variables, header.variable_count as usize).iter();
            let functions = array(header.functions, header.function_count as usize).iter();
            let indirect = version >> 16 >= INDIRECT_VERSION && !extras.host_indirect_functions.is_null();
            (
                objects.map(|object| array(object.code, object.size)).collect::<Vec<_>>(),
                variables.map(|&name| symbol(CStr::from_ptr(name))).collect::<Result<Vec<_>>>()?,
                functions
                    .map(|function| (CStr::from_ptr(function.name), requested_dims(function.dims.map(u32::from))))
                    .collect::<Vec<_>>(),
                array(
                    extras.host_indirect_functions,
                    if indirect { header.indirect_count.assume_init() as usize } else { 0 },
                ),
            )
        };
        let Device { context, libgomp, .. } = device;
        let mut roots = functions.iter().map(|(name, _)| symbol(name)).collect::<Result<Vec<_>>>()?;
        // The compiler always fixes an OpenACC kernel's vector length, and never an OpenMP kernel's.
        let dims = functions.iter().map(|&(_, dims)| dims);
        let openacc: Vec<_> = roots.iter().copied().zip(dims).filter(|(_, dims)| dims.vector.is_some()).collect();
        roots.extend(variables.iter().chain(&libgomp.abi.extra_variable).chain(&CONSTRUCTORS).chain(&DESTRUCTORS));
        roots.push(CLOCK_TICK);
        roots.extend(extras.reverse_offload.then_some([FUNCTION_TABLE, REVERSE_REQUEST]).into_iter().flatten());
        roots.extend((!host_indirect.is_empty()).then_some([INDIRECT_TABLE, INDIRECT_MAP]).into_iter().flatten());
        let objects: Vec<_> = objects.into_iter().map(|code| code.strip_suffix(b"\0").unwrap_or(code)).collect();
        let name = library::path_of(header.cast()).unwrap_or_else(|| "the offload image".into());
        let source = ModuleSource {
            name: &name.to_string_lossy(),
            objects: &objects,
            roots: Some(&roots),
            from_gcc: true,
            openacc: &openacc,
        };
        let image = context.load(&source)?;

        let symbols = Symbols { context, image: &image };
        let functions = functions.into_iter().map(|(name, dims)| {
            let text = symbol(name)?;
            if text.contains(REVERSE_STUB) {
                return Ok(None);
            }
            let kernel = context.kernel(&image, text)?.ok_or_else(|| image.lacks("kernel", text))?;
            Ok(Some(Function { kernel, ordinal: context.ordinal() as c_int, name, dims }))
        });
        let functions = functions.collect::<Result<Box<[_]>>>()?;
        let variables = variables.iter().map(|name| symbols.variable(name)).collect::<Result<_>>()?;
        let extra_variable =
            libgomp.abi.extra_variable.map(|name| context.variable(&image, name)).transpose()?.flatten();
        let indirect_map = (!host_indirect.is_empty()).then(|| symbols.map_indirect(host_indirect)).transpose()?;
        let reverse = extras.reverse_offload && !functions.is_empty();
        let reverse_functions = if reverse { symbols.connect_reverse(device)? } else { None };
        if let Some(tick) = context.variable(&image, CLOCK_TICK)? {
            symbols.write(tick.start, &[(1e-3 / f64::from(context.info().clock_khz)).to_bits()])?;
        }
        symbols.run_once(CONSTRUCTORS)?;
        Ok(Self { image, functions, variables, extra_variable, reverse_functions, indirect_map })
    }

    /// Waits for the device, and runs the image's destructors.
    pub fn unload(self, context: &Context) -> Result<()> {
        let destructed = Symbols { context, image: &self.image }.run_once(DESTRUCTORS);
        context.unload(&self.image)?;
        self.indirect_map.map(|map| context.free(map, None, None)).transpose()?;
        destructed
    }
}

fn symbol(name: &CStr) -> Result<&str> {
    name.to_str().map_err(|_| Error::new(format_args!("the offload image names a symbol {name:?}, which is not UTF-8")))
}

struct Symbols<'a> {
    context: &'a Context,
    image: &'a Image,
}

impl Symbols<'_> {
    fn variable(&self, name: &str) -> Result<Region> {
        Ok(self.context.variable(self.image, name)?.ok_or_else(|| self.image.lacks("variable", name))?)
    }

    fn read(&self, name: &str) -> Result<Vec<u64>> {
        let Region { start, size } = self.variable(name)?;
        let mut words = vec![[0; 8]; size / 8];
        // SAFETY: the download has finished when it returns.
        unsafe { self.context.download(words.as_flattened_mut(), start, None, None) }?;
        Ok(words.into_iter().map(u64::from_ne_bytes).collect())
    }

    fn write(&self, destination: DeviceAddress, words: &[u64]) -> Result<()> {
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        // SAFETY: the upload has read its source when it returns.
        Ok(unsafe { self.context.upload(destination, &bytes[..], None, None) }?)
    }

    /// Gives device code its table from the host's function addresses to its own.
    fn map_indirect(&self, host: &[u64]) -> Result<DeviceAddress> {
        let pairs = iter::zip(host, self.read(INDIRECT_TABLE)?).flat_map(|(&host, device)| [host, device]);
        let pairs: Vec<_> = pairs.chain([0]).collect();
        let map = self.context.allocate(size_of_val(&pairs[..]), None)?;
        self.write(map, &pairs)?;
        self.write(self.variable(INDIRECT_MAP)?.start, &[map.0])?;
        Ok(map)
    }

    /// Tells device code where to leave its requests for the host, if it makes any.
    fn connect_reverse(&self, device: &Device) -> Result<Option<Vec<u64>>> {
        let functions = self.read(FUNCTION_TABLE)?;
        let request = self.context.variable(self.image, REVERSE_REQUEST)?;
        let Some(request) = request.filter(|_| functions.iter().any(|&address| address != 0)) else { return Ok(None) };
        let reverse = match device.reverse.get() {
            Some(reverse) => reverse,
            None => ReverseOffload::new(self.context).map(|reverse| device.reverse.get_or_init(|| reverse))?,
        };
        self.write(request.start, &[reverse.request_address().0])?;
        Ok(Some(functions))
    }

    /// Runs the constructors or the destructors, if the image has any, on one thread.
    fn run_once(&self, [plain, with_stack]: [&str; 2]) -> Result<()> {
        let one = Dim3::new(1, 1, 1);
        let shape = LaunchShape { grid: one, block: one, dynamic_shared: 0 };
        if let Some(kernel) = self.context.kernel(self.image, plain)? {
            // SAFETY: it takes no arguments.
            unsafe { self.context.launch(&kernel, shape, &[], None) }?;
        } else if let Some(kernel) = self.context.kernel(self.image, with_stack)? {
            let stack = SoftStacks::allocate(self.context, 1)?;
            let top = stack.start.offset(SoftStacks::SIZE as u64);
            // SAFETY: it takes the top of a stack.
            unsafe { self.context.launch(&kernel, shape, &top.0.to_ne_bytes(), None) }?;
            stack.free(None)?;
        }
        Ok(())
    }
}
