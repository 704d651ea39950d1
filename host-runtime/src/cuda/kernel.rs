//! Launching a kernel on a GPU, and the dimensions that it gets by default.

use std::ptr;
use std::sync::Arc;

use oxacc_gpu::Plan;

use super::driver::{
    CU_LAUNCH_PARAM_BUFFER_POINTER, CU_LAUNCH_PARAM_BUFFER_SIZE, CU_LAUNCH_PARAM_END, CUfunction, Called,
    FunctionAttribute, output,
};
use super::gpu::Gpu;
use super::module::CudaModule;
use super::stream::CudaStream;
use crate::device::{Arguments, DeviceError, Dims, KernelInfo, Launch, RequestedDims, Result, ValueSlot};
use crate::{DeviceAddress, LaunchShape};

const WARP: u32 = 32;
/// A worker of several warps needs a barrier of its own, and the gang takes one of the sixteen.
const MAX_WIDE_WORKERS: u32 = 15;

pub(super) struct CudaKernel {
    module: Arc<CudaModule>,
    function: CUfunction,
    /// How to launch it, if it was rewritten.
    plan: Option<Plan>,
}

impl CudaKernel {
    pub fn find(module: &Arc<CudaModule>, name: &str) -> Result<Option<(Self, KernelInfo)>> {
        let driver = module.context.driver;
        let found = module.look_up(name, |name| {
            // SAFETY: the module is loaded in the current context.
            output(|function| unsafe { driver.cuModuleGetFunction(function, module.handle, name.as_ptr()) })
        })?;
        let Some(function) = found else { return Ok(None) };
        let rewritten = module.rewritten.get(name);
        let kernel =
            Self { module: Arc::clone(module), function, plan: rewritten.and_then(|kernel| kernel.plan.clone()) };
        let value_slots = kernel.plan.iter().flat_map(Plan::value_slots);
        let info = KernelInfo {
            max_threads_per_block: kernel.attribute(FunctionAttribute::MaxThreadsPerBlock)?,
            parameters: module.parameters.get(name).cloned(),
            value_slots: value_slots.map(|slot| ValueSlot { index: slot.index, size: slot.size }).collect(),
            source: rewritten.and_then(|kernel| kernel.source.clone()),
        };
        Ok(Some((kernel, info)))
    }

    fn attribute(&self, which: FunctionAttribute) -> Called<u32> {
        let driver = self.module.context.enter()?;
        // SAFETY: the function's module is loaded.
        output(|value| unsafe { driver.cuFuncGetAttribute(value, which, self.function) }).map(i32::cast_unsigned)
    }

    /// The dimensions that GCC's plugin chooses, which programs can observe: twice as many gangs as the GPU has room
    /// for warps, and the block that fills it best.
    pub fn default_dims(&self, RequestedDims { gangs, workers, vector }: RequestedDims) -> Result<Dims> {
        let limit = workers.unwrap_or(0).saturating_mul(vector.unwrap_or(0)).try_into().unwrap_or(0);
        let (mut blocks, mut threads) = (0, 0);
        let driver = self.module.context.enter()?;
        // SAFETY: the function's module is loaded.
        unsafe { driver.cuOccupancyMaxPotentialBlockSize(&mut blocks, &mut threads, self.function, None, 0, limit) }?;
        let (blocks, threads) = (blocks.cast_unsigned(), threads.cast_unsigned());
        let vector = vector.unwrap_or(WARP).max(1);
        let most_workers = if vector > WARP { MAX_WIDE_WORKERS } else { u32::MAX };
        Ok(Dims {
            gangs: gangs.unwrap_or((2 * blocks * (threads / WARP)).max(1)),
            workers: workers.unwrap_or((threads / vector).clamp(1, most_workers)),
            vector,
        })
    }

    /// As many blocks as the GPU's registers hold, which is the bound that GCC's plugin puts on teams.
    pub fn resident_blocks(&self, gpu: &Gpu, threads: u32) -> Result<u32> {
        let registers = self.attribute(FunctionAttribute::NumRegs)?.saturating_mul(threads).max(1);
        Ok((gpu.registers_per_multiprocessor / registers).max(1) * gpu.multiprocessors)
    }

    /// # Safety
    /// As for [`crate::device::Device::launch`].
    pub unsafe fn launch(&self, launch: &Launch<'_>, stream: &CudaStream) -> Result<()> {
        // SAFETY: the caller vouches for the arguments, and a plan lays them out as its kernel expects.
        let start = |shape, parameters: &[u8]| unsafe { self.start(shape, parameters, stream) };
        let Launch { shape, default_gangs, .. } = *launch;
        Ok(match (launch.arguments, &self.plan) {
            (Arguments::Packed(parameters), None) => start(shape, parameters),
            (Arguments::Table(table), None) => stream.with_table(table.bytes(), |at| start(shape, &at.0.to_le_bytes())),
            (Arguments::Table(table), Some(plan)) => {
                let launch = oxacc_gpu::Launch { shape, slots: table.slots, values: table.values, default_gangs };
                let start = |table| {
                    let mut parameters = Vec::new();
                    plan.parameters(&launch, table, &mut parameters);
                    start(plan.shape(&launch), &parameters)
                };
                if plan.needs_table(table.slots.len()) {
                    stream.with_table(table.bytes(), start)
                } else {
                    start(DeviceAddress::NULL)
                }
            }
            (Arguments::Packed(_), Some(_)) => {
                return Err(DeviceError::InvalidLaunch("an OpenACC kernel takes a table of arguments".to_owned()));
            }
        }?)
    }

    /// # Safety
    /// `parameters` are what the kernel expects.
    unsafe fn start(
        &self,
        LaunchShape { grid, block, dynamic_shared }: LaunchShape,
        parameters: &[u8],
        stream: &CudaStream,
    ) -> Called {
        let size = parameters.len();
        self.module.context.try_then_enter(|driver| {
            let mut buffer = [
                CU_LAUNCH_PARAM_BUFFER_POINTER,
                parameters.as_ptr().expose_provenance(),
                CU_LAUNCH_PARAM_BUFFER_SIZE,
                (&raw const size).expose_provenance(),
                CU_LAUNCH_PARAM_END,
            ];
            let extra = if size == 0 { ptr::null_mut() } else { buffer.as_mut_ptr() };
            // SAFETY: the driver copies the parameters before it returns, and the caller vouches for them.
            unsafe {
                driver.cuLaunchKernel(
                    self.function,
                    grid.x,
                    grid.y,
                    grid.z,
                    block.x,
                    block.y,
                    block.z,
                    dynamic_shared,
                    stream.handle,
                    ptr::null_mut(),
                    extra,
                )
            }
        })
    }
}
