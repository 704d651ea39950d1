//! Contexts, each thread's stack of them, and the order between a context's streams.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use oxacc_runtime::cpu::CpuDevice;
use oxacc_runtime::device::{self, Device, EventKind, Region, StreamKind};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::driver::Driver;
use crate::handles::{Handle, Registry};
use crate::status::{Result, Status};

pub static CONTEXTS: Registry<Context> = Registry::new();
pub static STREAMS: Registry<Stream> = Registry::new();

/// A context is a CPU device of its own, so that a fault in one spares the others.
pub struct Context {
    pub handle: Handle<Context>,
    /// The `CUdevice`.
    pub gpu: i32,
    pub device: CpuDevice,
    /// The stack size, the `printf` buffer and the heap, by `CUlimit`. They bound nothing.
    pub limits: Mutex<[usize; 3]>,
    /// Memory that stands for the stacks that a card sets aside once their size is chosen.
    pub stacks: Mutex<Option<Region>>,
    /// The CPU device's own default stream runs work on the caller, which would hide a missing wait.
    default_stream: device::Stream,
    order: Mutex<Order>,
}

struct Order {
    /// The blocking streams that have been given work since the default stream last waited for them.
    unjoined: Vec<device::Stream>,
    scratch: device::Event,
}

thread_local! {
    /// It has no destructor, since libgomp calls us at exit after those have run.
    static STACK: ManuallyDrop<RefCell<SmallVec<Handle<Context>, 4>>> = ManuallyDrop::default();
}

/// Works on this thread's stack, whose top is the current context.
pub fn with_stack<T>(work: impl FnOnce(&mut SmallVec<Handle<Context>, 4>) -> T) -> T {
    STACK.with(|stack| work(&mut stack.borrow_mut()))
}

impl Context {
    pub fn create(driver: &Driver, gpu: i32, handle: Handle<Self>) -> Result<Handle<Self>> {
        let device = driver.backend.device(driver.device(gpu)?.ordinal);
        let default_stream = device.create_stream(StreamKind::Independent)?;
        let order = Mutex::new(Order { unjoined: Vec::new(), scratch: device.create_event(EventKind::Ordering)? });
        let limits = Mutex::new([1 << 10, 1 << 20, 8 << 20]);
        Ok(CONTEXTS
            .add_as(handle, Self { handle, gpu, device, limits, stacks: Mutex::default(), default_stream, order }))
    }

    /// Waits for the context's work, and releases everything in it.
    pub fn destroy(handle: Handle<Self>) -> Result {
        CONTEXTS.remove(handle).or(Err(Status::INVALID_CONTEXT))?.device.synchronize_all().ok();
        STREAMS.remove_where(|stream| stream.context.handle == handle);
        crate::api::release_objects_of(handle);
        crate::memory::forget_where(|allocation| allocation.context.handle == handle);
        Ok(())
    }

    /// This thread's context, even if a kernel has failed in it.
    pub fn current_unchecked() -> Result<Arc<Self>> {
        let handle = with_stack(|stack| stack.last().copied()).ok_or(Status::INVALID_CONTEXT)?;
        CONTEXTS.get(handle).or(Err(Status::CONTEXT_IS_DESTROYED))
    }

    /// This thread's context, if it is fit for work.
    pub fn current() -> Result<Arc<Self>> {
        let context = Self::current_unchecked()?;
        context.device.check()?;
        Ok(context)
    }
}

/// A device's primary context. Its handle stays the same however often it is released and retained.
pub struct Primary {
    pub handle: Handle<Context>,
    pub references: Mutex<u32>,
}

impl Primary {
    pub fn new() -> Self {
        Self { handle: Handle::fresh(), references: Mutex::new(0) }
    }

    pub fn is_active(&self) -> bool {
        CONTEXTS.get(self.handle).is_ok()
    }
}

/// A stream, with the context that it belongs to.
pub struct Stream {
    pub context: Arc<Context>,
    pub inner: device::Stream,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Default,
    Blocking,
    NonBlocking,
}

impl Stream {
    /// The stream that a call names. Null and `CU_STREAM_LEGACY` are the current context's default stream.
    pub fn get(handle: Handle<Self>) -> Result<Arc<Self>> {
        let context = Context::current()?;
        match handle.0 {
            0 | 1 => Ok(Arc::new(Self { inner: context.default_stream.clone(), context, role: Role::Default })),
            // `CU_STREAM_PER_THREAD`
            2 => Err(Status::NOT_SUPPORTED),
            _ => STREAMS.get(handle),
        }
    }

    /// Orders the stream's next work as the default stream requires, and calls `queue` to queue it.
    pub fn submit<T>(&self, queue: impl FnOnce(&CpuDevice, &device::Stream) -> device::Result<T>) -> Result<T> {
        let Context { device, default_stream, order, .. } = &*self.context;
        let follow = |order: &Order, earlier: &device::Stream| {
            device.record(&order.scratch, Some(earlier))?;
            device.wait_event(&self.inner, &order.scratch)
        };
        match self.role {
            Role::Default => {
                let order = &mut *order.lock();
                std::mem::take(&mut order.unjoined).iter().try_for_each(|blocking| follow(order, blocking))?;
            }
            Role::Blocking => follow(&order.lock(), default_stream)?,
            Role::NonBlocking => {}
        }
        let result = queue(device, &self.inner);
        if self.role == Role::Blocking {
            let unjoined = &mut order.lock().unjoined;
            unjoined.retain(|stream| !stream.is(&self.inner) && !device.is_idle(stream).unwrap_or(true));
            unjoined.push(self.inner.clone());
        }
        Ok(result?)
    }

    /// Calls `ask` about the work that is in the stream. The default stream's includes that of the blocking streams.
    pub fn inspect<T>(&self, ask: impl FnOnce(&CpuDevice, &device::Stream) -> device::Result<T>) -> Result<T> {
        if self.role == Role::Default { self.submit(ask) } else { Ok(ask(&self.context.device, &self.inner)?) }
    }
}
