//! Stream management, and calls to the host from a stream.

use std::ffi::{c_int, c_uint};

use oxacc_runtime::device::{Device, StreamKind};

use super::event::{EVENTS, Event};
use crate::context::{Context, Role, STREAMS, Stream};
use crate::driver::{call, run_callback};
use crate::ffi::Out;
use crate::handles::Handle;
use crate::status::{Result, Status};

fn create(flags: c_uint) -> Result<Handle<Stream>> {
    let context = Context::current()?;
    let role = *[Role::Blocking, Role::NonBlocking].get(flags as usize).ok_or(Status::INVALID_VALUE)?;
    Ok(STREAMS.add(Stream { inner: context.device.create_stream(StreamKind::Independent)?, context, role }))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<Handle<Stream>>, flags: c_uint) -> Status {
    call("cuStreamCreate", |_| stream.set_with(|| create(flags)))
}

/// The driver clamps a priority to the device's range, which here has one value.
#[unsafe(no_mangle)]
extern "C" fn cuStreamCreateWithPriority(stream: Out<Handle<Stream>>, flags: c_uint, _priority: c_int) -> Status {
    call("cuStreamCreateWithPriority", |_| stream.set_with(|| create(flags)))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: Handle<Stream>) -> Status {
    call("cuStreamDestroy", |_| STREAMS.remove(stream).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamQuery(stream: Handle<Stream>) -> Status {
    call("cuStreamQuery", |_| Status::NOT_READY.unless(Stream::get(stream)?.inspect(Device::is_idle)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle<Stream>) -> Status {
    call("cuStreamSynchronize", |_| Stream::get(stream)?.inspect(|device, stream| device.synchronize(Some(stream))))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitEvent(stream: Handle<Stream>, event: Handle<Event>, flags: c_uint) -> Status {
    call("cuStreamWaitEvent", |_| {
        let (stream, event) = (Stream::get(stream)?, EVENTS.get(event)?);
        Status::INVALID_VALUE.unless(flags == 0)?;
        stream.submit(|device, stream| device.wait_event(stream, &event.inner))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamAddCallback(
    handle: Handle<Stream>,
    callback: Option<extern "C" fn(Handle<Stream>, Status, usize)>,
    data: usize,
    flags: c_uint,
) -> Status {
    call("cuStreamAddCallback", |_| {
        let stream = Stream::get(handle)?;
        let callback = callback.filter(|_| flags == 0).ok_or(Status::INVALID_VALUE)?;
        stream.submit(|device, stream| {
            device.call(stream, move |result| {
                run_callback(|| callback(handle, Status::of(result.map_err(Status::from)), data))
            })
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuLaunchHostFunc(stream: Handle<Stream>, function: Option<extern "C" fn(usize)>, data: usize) -> Status {
    call("cuLaunchHostFunc", |_| {
        let (stream, function) = (Stream::get(stream)?, function.ok_or(Status::INVALID_VALUE)?);
        // Unlike a callback, it is not called once a kernel has failed.
        stream.submit(|device, stream| {
            device.call(stream, move |result| result.map_or((), |()| run_callback(|| function(data))))
        })
    })
}
