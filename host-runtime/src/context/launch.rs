//! Launching kernels: settling their dimensions, checking their shape, and waiting if they are synchronous.

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::{Construct, Context, Kernel, QueueId, State};
use crate::device::{self, ArgumentTable, Arguments, Dims, Launch, RequestedDims, limits};
use crate::{DeviceAddress, Dim3, Error, LaunchShape, Result};

const WARP: u32 = 32;
/// A vector wider than a warp needs a barrier for each worker, and the block needs one of the 16 itself.
const WORKER_BARRIERS: u32 = 15;

/// One run of an OpenACC kernel.
#[derive(Clone, Copy, Debug)]
pub struct AccLaunch<'a> {
    /// The kernel.
    pub kernel: &'a Kernel,
    /// From [`Context::dims`].
    pub dims: Dims,
    /// Whether nobody asked for this number of gangs.
    pub default_gangs: bool,
    /// One word for each of the construct's mappings.
    pub slots: &'a [DeviceAddress],
    /// The host address that each slot mirrors.
    pub host_addresses: &'a [usize],
    /// The construct, if it is known.
    pub construct: Option<Construct>,
}

impl From<Dims> for LaunchShape {
    fn from(Dims { gangs, workers, vector }: Dims) -> Self {
        Self { grid: Dim3::new(gangs, 1, 1), block: Dim3::new(vector, workers, 1), dynamic_shared: 0 }
    }
}

impl Context {
    /// Completes and checks the dimensions of an OpenACC launch.
    #[inline]
    pub fn dims(&self, kernel: &Kernel, requested: RequestedDims) -> Result<Dims> {
        let dims = remember(&kernel.dims, requested, || self.device.default_dims(&kernel.handle, requested))?;
        let (Dims { workers, vector, .. }, limit) = (dims, kernel.info.max_threads_per_block);
        if workers.saturating_mul(vector) > limit {
            return Err(Error::TooManyThreads { kernel: kernel.name().to_owned(), workers, vector, limit });
        }
        if workers > WORKER_BARRIERS && vector > WARP {
            return Err(Error::TooManyBarriers { kernel: kernel.name().to_owned(), workers, vector });
        }
        Ok(dims)
    }

    /// How many blocks of `threads` threads are worth running at once.
    pub fn resident_blocks(&self, kernel: &Kernel, threads: u32) -> Result<u32> {
        remember(&kernel.resident, threads, || self.device.resident_blocks(&kernel.handle, threads))
    }

    /// Runs an OpenACC kernel. Without a `queue` it runs after all queued work, and has finished on return.
    ///
    /// # Safety
    /// The kernel touches only memory that it may, given these arguments.
    #[inline]
    pub unsafe fn launch_acc(&self, launch: &AccLaunch<'_>, queue: Option<QueueId>) -> Result<()> {
        let &AccLaunch { kernel, dims, default_gangs, slots, host_addresses, construct } = launch;
        let shape = dims.into();
        self.explaining(|| {
            let mut state = self.state.lock();
            let mut values = SmallVec::<Option<u64>, 32>::new();
            if !state.held.pass_by_value(construct, slots, &kernel.info.value_slots, &mut values) {
                values.clear();
                self.issue_held(&mut state)?;
            }
            let arguments = Arguments::Table(ArgumentTable { slots, host_addresses, values: &values });
            // SAFETY: the caller vouches for the kernel.
            unsafe {
                self.run(state, kernel, &Launch { kernel: &kernel.handle, shape, arguments, default_gangs }, queue)
            }
        })
    }

    /// Runs any kernel, with its parameters laid out as it declares them. Otherwise it is like [`Self::launch_acc`].
    ///
    /// # Safety
    /// The kernel touches only memory that it may, given these arguments.
    pub unsafe fn launch(
        &self,
        kernel: &Kernel,
        shape: LaunchShape,
        parameters: &[u8],
        queue: Option<QueueId>,
    ) -> Result<()> {
        let launch =
            Launch { kernel: &kernel.handle, shape, arguments: Arguments::Packed(parameters), default_gangs: false };
        self.explaining(|| {
            let mut state = self.state.lock();
            self.issue_held(&mut state)?;
            // SAFETY: the caller vouches for the kernel.
            unsafe { self.run(state, kernel, &launch, queue) }
        })
    }

    #[inline]
    unsafe fn run(
        &self,
        mut state: MutexGuard<'_, State>,
        kernel: &Kernel,
        launch: &Launch<'_>,
        queue: Option<QueueId>,
    ) -> Result<()> {
        limits::check_shape(launch.shape, kernel.info.max_threads_per_block)
            .map_err(|reason| Error::InvalidLaunch { kernel: kernel.name().to_owned(), reason })?;
        state.held.note_write();
        let stream = state.schedule.stream(queue)?;
        let unfinished = (!state.schedule.is_idle()).then(|| state.schedule.latest());
        drop(state);
        // SAFETY: the caller vouches for the kernel, and the pool keeps freed memory until the queue has passed.
        let launched = unsafe { self.device.launch(launch, stream.as_ref()) };
        if let Some(queue) = queue {
            launched?;
            self.state.lock().schedule.submit(queue, Some(&kernel.title));
            return Ok(());
        }
        let finished = launched.and_then(|()| self.device.synchronize(None));
        finished.map_err(|error| self.explain(error.into(), Some(kernel)))?;
        if let Some(ticket) = unfinished {
            self.state.lock().schedule.complete(ticket, |_, queue| queue.blocking);
        }
        Ok(())
    }
}

/// The device's answer to a question that seldom changes.
#[inline]
fn remember<Q: Copy + Eq, A: Copy>(
    last: &Mutex<Option<(Q, A)>>,
    question: Q,
    ask: impl FnOnce() -> device::Result<A>,
) -> Result<A> {
    match &mut *last.lock() {
        Some((asked, answer)) if *asked == question => Ok(*answer),
        last => Ok(last.insert((question, ask()?)).1),
    }
}
