//! Modules on the CPU device, and their kernels, each readied for a block size when it is first launched with it.

use std::sync::{Arc, OnceLock};

use oxacc_ir::{FunctionId, Location, Space, VariableId};
use oxacc_machine::{Engine, Layout, LoadedModule};
use oxacc_ptx::Source;
use rustc_hash::FxHashMap;

use super::memory::Mapping;
use super::team::Cost;
use crate::Dim3;
use crate::device::{Arguments, DeviceError, KernelInfo, Launch, ModuleSource, Parameter, Region, Result, limits};
use crate::sync::StandardFloats;

pub(super) struct CpuModule {
    loaded: Arc<LoadedModule>,
    kernels: FxHashMap<String, FunctionId>,
    /// The source file and line of each kernel that was built with `-g`.
    places: FxHashMap<String, (String, u32)>,
    variables: FxHashMap<String, VariableId>,
    _memory: Mapping,
}

impl CpuModule {
    pub fn load(source: &ModuleSource<'_>) -> Result<Self> {
        let _floats = StandardFloats::enter();
        let texts = source.objects.iter().map(|object| oxacc_ptx::fatbin::ptx(object)).collect::<Result<Vec<_>, _>>();
        let texts = texts.map_err(|error| DeviceError::InvalidModule(format!("{}: {error}", source.name)))?;
        let named = texts.iter().enumerate().map(|(index, text)| Source::from_bytes(source.object_name(index), text));
        let sources: Vec<_> = named.collect();
        let invalid = |error: oxacc_ptx::Error| DeviceError::InvalidModule(error.to_string());
        let linked = oxacc_ptx::link(&sources, source.keep()).map_err(invalid)?;
        let mut module = oxacc_lower::lower_linked(&linked, &sources).map_err(invalid)?;
        module.functions.values_mut().for_each(oxacc_passes::contract::run);
        let places = linked.kernels().filter_map(|kernel| Some((kernel.name.to_string(), linked.source_of(kernel)?)));
        let places = places.map(|(name, (file, line))| (name, (file.to_owned(), line))).collect();

        let kernels = module.functions.iter().filter(|(_, function)| function.kernel.is_some());
        let kernels = kernels.map(|(id, function)| (function.name.clone(), id)).collect();
        let variables = module.variables.iter().filter(|(_, variable)| variable.space != Space::Shared);
        let variables = variables.map(|(id, variable)| (variable.name.clone(), id)).collect();
        let layout = Layout::new(&module);
        let memory = Mapping::new(layout.memory_size as usize)?;
        // SAFETY: the mapping is zeroed and starts on a page. Work that uses the module holds on to it.
        let loaded = Arc::new(unsafe { LoadedModule::new(module, layout, memory.region().start) });
        Ok(Self { loaded, kernels, places, variables, _memory: memory })
    }

    pub fn variable(&self, name: &str) -> Option<Region> {
        let &id = self.variables.get(name)?;
        Some(Region { start: self.loaded.variable_address(id), size: self.loaded.module.variables[id].size? as usize })
    }

    pub fn kernel(self: &Arc<Self>, name: &str) -> Option<(CpuKernel, KernelInfo)> {
        let &id = self.kernels.get(name)?;
        let function = &self.loaded.module.functions[id];
        let declared = function.kernel.as_ref()?;
        let bound = declared.required_block.or(declared.max_block).map(|[x, y, z]| Dim3::new(x, y, z).volume());
        let max_threads = bound.unwrap_or(u64::MAX).min(limits::THREADS_PER_BLOCK.into()) as u32;
        let parameters = declared.parameter_ranges().map(|range| Parameter { offset: range.start, size: range.len() });
        let info = KernelInfo {
            max_threads_per_block: max_threads,
            parameters: Some(parameters.collect()),
            source: self.places.get(name).cloned(),
            ..KernelInfo::default()
        };
        let kernel = CpuKernel {
            module: Arc::clone(self),
            id,
            max_threads,
            required_block: declared.required_block.map(|[x, y, z]| Dim3::new(x, y, z)),
            parameter_bytes: declared.parameter_ranges().last().map_or(0, |range| range.end),
            forms: OnceLock::new(),
        };
        Some((kernel, info))
    }
}

pub(super) struct CpuKernel {
    module: Arc<CpuModule>,
    id: FunctionId,
    max_threads: u32,
    required_block: Option<Dim3>,
    parameter_bytes: usize,
    forms: OnceLock<Box<Form>>,
}

/// A link in the list of the block sizes that a kernel has been launched with. It only grows, so reading takes no lock.
struct Form {
    block: Dim3,
    prepared: OnceLock<Result<Arc<Prepared>>>,
    next: OnceLock<Box<Form>>,
}

/// A kernel that is ready for blocks of one size.
pub(super) struct Prepared {
    pub code: Arc<dyn oxacc_machine::Kernel>,
    pub cost: Cost,
    module: Arc<CpuModule>,
    id: FunctionId,
}

impl CpuKernel {
    /// Refuses a launch that the engines must not be given.
    pub fn validate(&self, launch: &Launch<'_>) -> Result<()> {
        let crate::LaunchShape { block, dynamic_shared, .. } = launch.shape;
        let argument_bytes = match launch.arguments {
            Arguments::Packed(bytes) => bytes.len(),
            Arguments::Table(_) => size_of::<u64>(),
        };
        let shared = self.module.loaded.layout.shared_size + u64::from(dynamic_shared);
        let problem = if let Err(problem) = limits::check_shape(launch.shape, self.max_threads) {
            problem
        } else if let Some(required) = self.required_block.filter(|&required| required != block) {
            format!("the kernel requires a block of {required}, not {block}")
        } else if shared > limits::SHARED_BYTES.into() {
            format!("{shared} bytes of shared memory are beyond the limit of {}", limits::SHARED_BYTES)
        } else if argument_bytes < self.parameter_bytes {
            format!("the kernel takes {} bytes of parameters, not {argument_bytes}", self.parameter_bytes)
        } else {
            return Ok(());
        };
        let name = &self.module.loaded.module.functions[self.id].name;
        Err(DeviceError::InvalidLaunch(format!("cannot launch {name}: {problem}")))
    }

    /// The kernel for blocks of this size. Threads that ask for it at once wait for the one that prepares it.
    pub fn prepared(&self, engine: &dyn Engine, block: Dim3) -> Result<&Arc<Prepared>> {
        let new_form = || Box::new(Form { block, prepared: OnceLock::new(), next: OnceLock::new() });
        let mut form = self.forms.get_or_init(new_form);
        while form.block != block {
            form = form.next.get_or_init(new_form);
        }
        let prepared = form.prepared.get_or_init(|| {
            // Folding constants is arithmetic too.
            let _floats = StandardFloats::enter();
            let code = engine.prepare(&self.module.loaded, self.id, block);
            let code = code.map_err(|error| DeviceError::InvalidModule(error.to_string()))?;
            Ok(Arc::new(Prepared { code, cost: Cost::unknown(), module: Arc::clone(&self.module), id: self.id }))
        });
        prepared.as_ref().map_err(Clone::clone)
    }
}

impl Prepared {
    pub fn name(&self) -> &str {
        &self.module.loaded.module.functions[self.id].name
    }

    /// `file:line` in the source, or else the line of the PTX.
    pub fn place(&self, location: Location) -> Option<String> {
        match location.source {
            Some((file, line)) => Some(format!("{}:{line}", self.module.loaded.module.files[file])),
            None => (location.ptx_line != 0).then(|| format!("PTX line {}", location.ptx_line)),
        }
    }
}
