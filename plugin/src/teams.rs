//! Launches OpenMP `target` regions, in which a team is a block and a thread is a warp with a stack in device memory.

use std::sync::LazyLock;

use oxacc_runtime::context::{Construct, Context, QueueId};
use oxacc_runtime::{DeviceAddress, Dim3, LaunchShape, environment};

use crate::boundary::{Error, Result};
use crate::image::Function;
use crate::state::Device;

const WARP: u32 = 32;
const DEFAULT_THREADS: u32 = 8;
/// GCC's device code has room for this many.
const MOST_THREADS: u32 = 32;
const LOW_LATENCY_VARIABLE: &str = "GOMP_NVPTX_LOWLAT_POOL";

/// The bytes of shared memory from which a team's `omp_alloc` serves low-latency memory.
static LOW_LATENCY_POOL: LazyLock<Result<u32, String>> =
    LazyLock::new(|| match environment::text(LOW_LATENCY_VARIABLE) {
        Some(text) => text
            .trim()
            .parse()
            .map_err(|_| format!("{LOW_LATENCY_VARIABLE} is {text:?}, which is not a number of bytes")),
        None => Ok(8 << 10),
    });

/// What a `target` region asks for.
#[derive(Clone, Copy, Default)]
pub struct Request {
    teams: Option<u32>,
    threads: Option<u32>,
}

impl Request {
    /// # Safety
    /// `words` is libgomp's list of a region's arguments, which ends with 0.
    pub unsafe fn decode(words: *const isize) -> Self {
        const DEVICE: isize = 0x7f;
        const VALUE_FOLLOWS: isize = 0x80;
        // SAFETY: reading stops at the 0 that ends the list, which a value that follows its key may also be.
        let mut words = (0..).map(|index| unsafe { *words.add(index) });
        let mut request = Self::default();
        while let Some(key) = words.next().filter(|&key| key != 0) {
            let value = if key & VALUE_FOLLOWS != 0 { words.next().unwrap_or(0) } else { key >> 16 };
            let value = (value > 0).then(|| value.min(i32::MAX as isize) as u32);
            match (key & DEVICE, key >> 8 & 0xff) {
                (0, 1) => request.teams = value,
                (0, 2) => request.threads = value,
                _ => {}
            }
        }
        request
    }
}

/// The stacks of a launch's threads.
#[must_use = "they have to be freed"]
pub struct SoftStacks<'a> {
    context: &'a Context,
    construct: Construct,
    pub start: DeviceAddress,
}

impl<'a> SoftStacks<'a> {
    /// The bytes in each.
    pub const SIZE: usize = 128 << 10;

    pub fn allocate(context: &'a Context, count: usize) -> Result<Self> {
        let construct = Construct::begin();
        Ok(Self { context, construct, start: context.allocate(count * Self::SIZE, Some(construct))? })
    }

    pub fn free(self, queue: Option<QueueId>) -> Result<()> {
        Ok(self.context.free(self.start, queue, Some(self.construct))?)
    }
}

/// Launches a region whose mapped variables are described at `variables`. Returns its stacks, which reverse offload
/// copies from while it runs.
///
/// # Safety
/// `function` is a `target` region of this device, and `variables` is what libgomp made for it.
pub unsafe fn launch<'a>(
    Device { context, libgomp, .. }: &'a Device,
    function: &Function,
    variables: DeviceAddress,
    request: Request,
    queue: Option<QueueId>,
) -> Result<SoftStacks<'a>> {
    let kernel = &function.kernel;
    let most_threads = (kernel.info().max_threads_per_block / WARP).clamp(1, MOST_THREADS);
    let threads = request.threads.unwrap_or(DEFAULT_THREADS).min(most_threads);
    let most_teams = context.resident_blocks(kernel, threads * WARP)?.max(1);
    let teams = request.teams.unwrap_or(most_teams).min(most_teams);
    if let Some(debug) = libgomp.debug {
        let format = c"  GOMP_OFFLOAD_run: kernel %s: launch [(teams: %u), 1, 1] [(lanes: 32), (threads: %u), 1]\n";
        // SAFETY: the arguments match the format.
        unsafe { debug(0, format.as_ptr(), function.name.as_ptr(), teams, threads) };
    }
    let dynamic_shared = if libgomp.abi.low_latency_pool { LOW_LATENCY_POOL.clone().map_err(Error::new)? } else { 0 };
    let shape = LaunchShape { grid: Dim3::new(teams, 1, 1), block: Dim3::new(WARP, threads, 1), dynamic_shared };
    let stacks = SoftStacks::allocate(context, teams as usize * threads as usize)?;
    let parameters = [variables.0, stacks.start.0, SoftStacks::SIZE as u64].map(u64::to_ne_bytes);
    // SAFETY: these are the parameters of every `target` region.
    unsafe { context.launch(kernel, shape, parameters.as_flattened(), queue) }?;
    Ok(stacks)
}
