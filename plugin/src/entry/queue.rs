//! OpenACC's asynchronous queues.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use oxacc_runtime::context::{Context, QueueId};
use oxacc_runtime::device::{NativeHandle, StreamKind};

use crate::boundary::{self, Result};
use crate::libgomp::profiling::Profiled;
use crate::libgomp::{self, library};
use crate::state;

/// What libgomp's `goacc_asyncqueue` pointers point to.
pub struct Queue {
    pub ordinal: c_int,
    pub id: QueueId,
    has_number: AtomicBool,
}

thread_local! {
    static CALLING_BACK: Cell<Option<QueueId>> = const { Cell::new(None) };
}

/// The queue whose callback this thread is in.
#[inline]
pub fn calling_back() -> Option<QueueId> {
    CALLING_BACK.get()
}

impl Queue {
    pub fn new(context: &Context, kind: StreamKind) -> Result<Self> {
        let (ordinal, id) = (context.ordinal() as c_int, context.create_queue(kind)?);
        Ok(Self { ordinal, id, has_number: AtomicBool::new(false) })
    }

    /// The queue, for work that the present construct gives it. libgomp tells its `async` number only to a profiler.
    #[inline]
    pub fn named(&self, context: &Context) -> Result<QueueId> {
        if !self.has_number.load(Ordering::Relaxed)
            && let Some(number) = Profiled::now().and_then(Profiled::async_number)
        {
            context.name_queue(self.id, number)?;
            self.has_number.store(true, Ordering::Relaxed);
        }
        Ok(self.id)
    }

    fn with<T>(&self, work: impl FnOnce(&Context, QueueId) -> oxacc_runtime::Result<T>) -> Result<T> {
        Ok(work(&state::device(self.ordinal)?.context, self.id)?)
    }
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_openacc_async_construct(ordinal: c_int) -> Option<Box<Queue>> {
    boundary::fallible(|| {
        let context = &state::device(ordinal)?.context;
        let queue = Queue::new(context, StreamKind::Blocking)?;
        queue.named(context)?;
        Ok(Box::new(queue))
    })
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_openacc_async_destruct(queue: Box<Queue>) -> bool {
    boundary::releases(|| queue.with(Context::destroy_queue))
}

/// A `wait` directive skips its wait on any result but 0, so a failure cannot be returned.
#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_openacc_async_test(queue: &Queue) -> c_int {
    let idle = boundary::catch(|| queue.with(Context::is_idle)).unwrap_or_else(|error| {
        // That caller holds the lock on the queues, which libgomp's exit handler would wait for.
        if library::is_called_from(c"acc_async_test_all") { boundary::abandon(error) } else { libgomp::fatal(error) }
    });
    idle.into()
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_openacc_async_synchronize(queue: &Queue) -> bool {
    boundary::succeeds(|| queue.with(Context::wait))
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_openacc_async_serialize(first: &Queue, waiter: &Queue) -> bool {
    boundary::succeeds(|| first.with(|context, first| context.order(first, waiter.id)))
}

/// libgomp's callbacks only free memory: the host's copy of an upload, which has been read already, or a device block,
/// which the pool keeps until the queues have passed. So they need not wait, and run here, in order, under libgomp's
/// own lock on the data that they touch and under none of ours.
#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_openacc_async_queue_callback(
    queue: &Queue,
    callback: unsafe extern "C" fn(*mut c_void),
    data: *mut c_void,
) {
    CALLING_BACK.set(Some(queue.id));
    // SAFETY: libgomp passes a function and its argument.
    unsafe { callback(data) };
    CALLING_BACK.set(None);
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_openacc_cuda_get_stream(queue: &Queue) -> *mut c_void {
    boundary::fallible(|| queue.with(Context::expose_stream)).map_or(ptr::null_mut(), NativeHandle::as_ptr)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_openacc_cuda_set_stream(queue: &Queue, stream: *mut c_void) -> c_int {
    // SAFETY: OpenACC has the program vouch for its stream.
    let adopt = |context: &Context, id| unsafe { context.adopt_stream(id, NativeHandle::from_ptr(stream)) };
    boundary::succeeds(|| queue.with(adopt)).into()
}
