//! From a program's code to a module that the driver has loaded.
//!
//! GCC's PTX is linked and rewritten first, while the context is still being created. The driver compiles the result,
//! unless the cache has it. Whatever goes wrong with a rewrite, the driver is given the original.

use std::sync::Arc;

use oxacc_cache::{Cache, Key};
use oxacc_gpu::{Compiled, OpenAccKernel, Options, Rewrite, Rewrites};
use oxacc_ptx::fatbin::{self, Format};
use oxacc_ptx::{Source, ast};

use super::context::Context;
use super::driver::CU_LIMIT_STACK_SIZE;
use super::gpu::Gpu;
use super::jit::{self, Input};
use super::module::CudaModule;
use super::stack::StackLimit;
use crate::device::{DeviceError, ModuleSource, Parameter, RequestedDims, Result};
use crate::environment;
use crate::settings::Settings;
use crate::sync::StandardFloats;

/// GCC 15's variable for the size of a thread's stack. We honour it under every GCC.
const STACK_VARIABLE: &str = "GOMP_NVPTX_NATIVE_GPU_THREAD_STACK_SIZE";

/// Loads modules as the settings and GCC's variables say.
pub(super) struct Loader {
    cache: Option<Cache>,
    rewrites: Rewrites,
    fall_back: bool,
    level: Option<u8>,
    /// The size of a thread's stack, if the user has chosen it. Zero leaves the driver's.
    stack: Option<usize>,
}

/// Where a module is to go.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub gpu: &'a Gpu,
    pub context: &'a Arc<Context>,
    pub stack: &'a StackLimit,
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
            rewrites: settings.cuda.rewrites(),
            fall_back: settings.cuda.fall_back,
            level: level.map_err(DeviceError::Unavailable)?,
            stack: stack.transpose().map_err(DeviceError::Unavailable)?,
        })
    }

    pub fn load(&self, source: &ModuleSource<'_>, target: Target<'_>) -> Result<CudaModule> {
        let compiled = self.rewrite(source, target.gpu);
        // OpenMP code keeps its frames on stacks of its own.
        let stack = compiled.as_ref().map(|compiled| compiled.stack).filter(|_| !source.openacc.is_empty());
        let rewritten = compiled.map(|compiled| self.load_rewritten(source, compiled, target));
        let module = match rewritten {
            Some(Err(error)) if self.fall_back => {
                tracing::warn!("loading {} as it is, since the driver refuses it once rewritten: {error}", source.name);
                self.load_original(source, target)?
            }
            Some(result) => result?,
            None => self.load_original(source, target)?,
        };
        match (self.stack, stack) {
            // SAFETY: it takes only numbers.
            (Some(bytes @ 1..), _) => unsafe { target.context.enter()?.cuCtxSetLimit(CU_LIMIT_STACK_SIZE, bytes) }?,
            (None, Some(stack)) if let Err(failure) = target.stack.make_room(target.context, target.gpu, stack) => {
                tracing::warn!("the stack may be too small for {}: {}", source.name, DeviceError::from(failure));
            }
            _ => {}
        }
        Ok(module)
    }

    /// `None` if the code is to go to the driver as it is.
    fn rewrite(&self, source: &ModuleSource<'_>, gpu: &Gpu) -> Option<Compiled> {
        if !source.from_gcc || !self.rewrites.contains(Rewrite::Link) {
            return None;
        }
        // Folding constants is arithmetic too.
        let _floats = StandardFloats::enter();
        let objects = source.objects.iter().enumerate();
        let sources: Vec<_> = objects.map(|(index, ptx)| Source::from_bytes(source.object_name(index), ptx)).collect();
        let kernel = |&(name, RequestedDims { workers, vector, .. })| OpenAccKernel { name, workers, vector };
        let openacc: Vec<_> = source.openacc.iter().map(kernel).collect();
        let options = Options { gpu: gpu.target(), rewrites: self.rewrites, openacc: &openacc };
        // A fault in a rewrite must not end a program that GCC's plugin would run.
        let compile = || oxacc_gpu::compile(&sources, source.keep(), &options);
        let outcome = if self.fall_back { std::panic::catch_unwind(compile).ok()? } else { compile() };
        let compiled = outcome.inspect_err(|error| tracing::warn!("loading {} as it is: {error}", source.name)).ok()?;
        if let Some(reason) = &compiled.not_rewritten {
            tracing::warn!("{} is linked but not rewritten: {reason}", source.name);
        }
        Some(compiled)
    }

    fn load_rewritten(&self, source: &ModuleSource<'_>, compiled: Compiled, target: Target<'_>) -> Result<CudaModule> {
        let inputs =
            compiled.modules().map(|ptx| Input { name: format!("{}, rewritten", source.name), ptx: ptx.as_bytes() });
        let mut module = self.compile(&inputs.collect::<Vec<_>>(), target)?;
        module.rewritten = compiled.kernels.into_iter().map(|kernel| (kernel.name.clone(), kernel)).collect();
        Ok(module)
    }

    fn load_original(&self, source: &ModuleSource<'_>, target: Target<'_>) -> Result<CudaModule> {
        let mut module = match source.objects {
            [binary] if Format::of(binary) != Format::Ptx => CudaModule::load(target.context, binary)?,
            objects => {
                let inputs =
                    objects.iter().enumerate().map(|(index, ptx)| Input { name: source.object_name(index), ptx });
                self.compile(&inputs.collect::<Vec<_>>(), target)?
            }
        };
        if !source.from_gcc {
            module.parameters =
                source.objects.iter().filter_map(|object| declared_parameters(object)).flatten().collect();
        }
        Ok(module)
    }

    /// Loads PTX by way of the cache.
    fn compile(&self, inputs: &[Input<'_>], Target { gpu, context, .. }: Target<'_>) -> Result<CudaModule> {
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
