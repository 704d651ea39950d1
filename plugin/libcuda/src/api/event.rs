//! Event management.

use std::ffi::c_uint;
use std::sync::Arc;
use std::time::Instant;

use oxacc_runtime::device::{self, Device, EventKind};

use crate::context::{Context, Stream};
use crate::driver::call;
use crate::ffi::Out;
use crate::handles::{Handle, Registry};
use crate::status::{Result, Status};

pub static EVENTS: Registry<Event> = Registry::new();

pub struct Event {
    pub context: Arc<Context>,
    pub inner: device::Event,
}

impl Event {
    fn check_reached(&self) -> Result {
        Status::NOT_READY.unless(self.context.device.is_reached(&self.inner)?)
    }

    /// An event has no time if it was made without timing, or has never been recorded.
    fn time(&self) -> Result<Instant> {
        self.check_reached()?;
        self.context.device.event_time(&self.inner).or(Err(Status::INVALID_HANDLE))
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<Handle<Event>>, flags: c_uint) -> Status {
    const BLOCKING_SYNC: c_uint = 1;
    const DISABLE_TIMING: c_uint = 2;
    call("cuEventCreate", |_| {
        let context = Context::current()?;
        Status::INVALID_VALUE.unless(flags & !(BLOCKING_SYNC | DISABLE_TIMING) == 0)?;
        let kind = if flags & DISABLE_TIMING == 0 { EventKind::Timing } else { EventKind::Ordering };
        event.set_with(|| Ok(EVENTS.add(Event { inner: context.device.create_event(kind)?, context })))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: Handle<Event>) -> Status {
    call("cuEventDestroy", |_| EVENTS.remove(event).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle<Event>, stream: Handle<Stream>) -> Status {
    call("cuEventRecord", |_| {
        let (stream, event) = (Stream::get(stream)?, EVENTS.get(event)?);
        Status::INVALID_HANDLE.unless(event.context.handle == stream.context.handle)?;
        stream.submit(|device, stream| device.record(&event.inner, Some(stream)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventQuery(event: Handle<Event>) -> Status {
    call("cuEventQuery", |_| EVENTS.get(event)?.check_reached())
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Handle<Event>) -> Status {
    call("cuEventSynchronize", |_| {
        let event = EVENTS.get(event)?;
        Ok(event.context.device.synchronize_event(&event.inner)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime(milliseconds: Out<f32>, start: Handle<Event>, end: Handle<Event>) -> Status {
    call("cuEventElapsedTime", |_| {
        let (start, end) = (EVENTS.get(start)?.time()?, EVENTS.get(end)?.time()?);
        // Either difference is zero.
        milliseconds.set((1e3 * ((end - start).as_secs_f64() - (start - end).as_secs_f64())) as f32)
    })
}

/// The name that CUDA 13's header gives it.
#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime_v2(milliseconds: Out<f32>, start: Handle<Event>, end: Handle<Event>) -> Status {
    cuEventElapsedTime(milliseconds, start, end)
}
