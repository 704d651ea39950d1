//! From a program's code to a module that the driver has loaded.

use std::ffi::CString;
use std::sync::Arc;

use oxacc_cache::{Cache, Key};
use oxacc_ptx::fatbin::{self, Format};
use oxacc_ptx::{Source, ast};
use rustc_hash::FxHashMap;

use super::context::Context;
use super::driver::{CU_LIMIT_STACK_SIZE, CUmodule, Called, Status, output, unless};
use super::gpu::Gpu;
use super::jit::{self, Input};
use crate::device::{DeviceError, ModuleSource, Parameter, Region, Result};
use crate::settings::Settings;
use crate::{DeviceAddress, environment};

/// GCC 15's variable for the size of a thread's stack. We honour it under every GCC.
const STACK_VARIABLE: &str = "GOMP_NVPTX_NATIVE_GPU_THREAD_STACK_SIZE";

/// Loads modules as the settings and GCC's variables say.
pub(super) struct Loader {
    cache: Option<Cache>,
    level: Option<u8>,
    /// The size of a thread's stack, if the user has chosen it. Zero leaves the driver's.
    stack: Option<usize>,
}

impl Loader {
    pub fn new(settings: &Settings) -> Result<Self> {
        let level = jit::parse_level(&environment::text("GOMP_NVPTX_JIT").unwrap_or_default());
        let stack = environment::text(STACK_VARIABLE).map(|value| {
            value
                .trim()
                .parse()
                .map_err(|_| format!("Error parsing {STACK_VARIABLE}: `{value}` is not a number of bytes"))
        });
        Ok(Self {
            cache: settings.cache.open(),
            level: level.map_err(DeviceError::Unavailable)?,
            stack: stack.transpose().map_err(DeviceError::Unavailable)?,
        })
    }

    pub fn load(&self, source: &ModuleSource<'_>, gpu: &Gpu, context: &Arc<Context>) -> Result<CudaModule> {
        let mut module = match source.objects {
            [binary] if Format::of(binary) != Format::Ptx => CudaModule::load(context, binary)?,
            objects => {
                let inputs =
                    objects.iter().enumerate().map(|(index, ptx)| Input { name: source.object_name(index), ptx });
                self.compile(&inputs.collect::<Vec<_>>(), gpu, context)?
            }
        };
        if !source.from_gcc {
            module.parameters =
                source.objects.iter().filter_map(|object| declared_parameters(object)).flatten().collect();
        }
        if let Some(bytes @ 1..) = self.stack {
            // SAFETY: it takes only numbers.
            unsafe { context.enter()?.cuCtxSetLimit(CU_LIMIT_STACK_SIZE, bytes) }?;
        }
        Ok(module)
    }

    /// Loads PTX by way of the cache.
    fn compile(&self, inputs: &[Input<'_>], gpu: &Gpu, context: &Arc<Context>) -> Result<CudaModule> {
        let target = format!("{} sm_{} {} {:?}", gpu.info.name, gpu.architecture, gpu.driver_version, self.level);
        let key = inputs.iter().fold(Key::builder("cubin").with(target), |key, input| key.with(input.ptx)).finish();
        if let Some(cubin) = self.cache.as_ref().and_then(|cache| cache.get(&key))
            && let Ok(module) = CudaModule::load(context, &cubin)
        {
            return Ok(module);
        }
        let cubin = jit::compile(context, inputs, self.level)?;
        let module = CudaModule::load(context, &cubin)?;
        if let Some(Err(error)) = self.cache.as_ref().map(|cache| cache.put(&key, &cubin)) {
            tracing::debug!("compiled code is not kept: {error}");
        }
        Ok(module)
    }
}

/// How many bytes the driver will read of `image`, going by its header.
fn extent(image: &[u8]) -> Option<usize> {
    // An ELF file ends with its table of sections or of segments, whose entries have 64 and 56 bytes.
    let table_end = |offset_at: usize, count_at: usize, entry: usize| {
        let offset = usize::from_le_bytes(*image.get(offset_at..)?.first_chunk()?);
        offset.checked_add(entry * usize::from(u16::from_le_bytes(*image.get(count_at..)?.first_chunk()?)))
    };
    match Format::of(image) {
        Format::Cubin => Some(table_end(0x28, 0x3c, 64)?.max(table_end(0x20, 0x38, 56)?)),
        Format::Fatbin => fatbin::length(image).ok(),
        Format::Ptx => Some(image.iter().position(|&byte| byte == 0)? + 1),
    }
}

/// The parameters of each kernel in `object`, if it holds PTX that we can parse.
fn declared_parameters(object: &[u8]) -> Option<Vec<(String, Vec<Parameter>)>> {
    let module = oxacc_ptx::parse(&Source::from_bytes("", &fatbin::ptx(object).ok()?)).ok()?;
    let lay_out = |end: &mut usize, parameter: &ast::Variable| {
        let (offset, size) = (end.next_multiple_of(parameter.alignment() as usize), parameter.size()? as usize);
        *end = offset.checked_add(size)?;
        Some(Parameter { offset, size })
    };
    let parameters = |kernel: &ast::Function| kernel.signature.params.iter().scan(0, lay_out).collect();
    Some(module.kernels().map(|kernel| (kernel.name.to_string(), parameters(kernel))).collect())
}

pub(super) struct CudaModule {
    pub context: Arc<Context>,
    pub handle: CUmodule,
    /// By kernel, where they are known.
    pub parameters: FxHashMap<String, Vec<Parameter>>,
}

impl CudaModule {
    fn load(context: &Arc<Context>, image: &[u8]) -> Result<Self> {
        // The driver is not told an image's length, and would read past the end of one that is cut short.
        if extent(image).is_none_or(|extent| extent > image.len()) {
            return Err(DeviceError::InvalidModule("this cubin or fatbin is cut short".to_owned()));
        }
        // It reads the headers in place, so they must be aligned.
        let image: Vec<u64> = bytemuck::pod_collect_to_vec(image);
        let driver = context.enter()?;
        // SAFETY: the image is whole, and the driver keeps no reference to it.
        let handle = output(|module| unsafe { driver.cuModuleLoadData(module, image.as_ptr().cast()) })?;
        Ok(Self { context: Arc::clone(context), handle, parameters: FxHashMap::default() })
    }

    /// Calls `find` in the context with `name` as a C string. `None` means that there is no such symbol.
    pub fn look_up<T>(&self, name: &str, find: impl FnOnce(&CString) -> Called<T>) -> Result<Option<T>> {
        let Ok(name) = CString::new(name) else { return Ok(None) };
        let _current = self.context.enter()?;
        Ok(unless(Status::NOT_FOUND, find(&name))?)
    }

    pub fn variable(&self, name: &str) -> Result<Option<Region>> {
        self.look_up(name, |name| {
            let mut size = 0;
            // SAFETY: the module is loaded in the current context.
            let start = output(|start| unsafe {
                self.context.driver.cuModuleGetGlobal(start, &raw mut size, self.handle, name.as_ptr())
            })?;
            Ok(Region { start: DeviceAddress(start), size })
        })
    }
}

impl Drop for CudaModule {
    fn drop(&mut self) {
        // SAFETY: the module is ours, and once the context is idle none of its kernels is queued.
        self.context.release(|driver| unsafe { driver.cuCtxSynchronize().and(driver.cuModuleUnload(self.handle)) });
    }
}
