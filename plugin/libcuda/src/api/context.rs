//! Context management, and the primary context.

use std::ffi::{c_int, c_uint};

use oxacc_runtime::device::{Device, Region};

use super::device::THREADS_PER_MULTIPROCESSOR;
use crate::context::{CONTEXTS, Context, with_stack};
use crate::driver::{Driver, call};
use crate::ffi::Out;
use crate::handles::Handle;
use crate::status::{Result, Status};

/// `CU_CTX_FLAGS_MASK`
const FLAGS: c_uint = 0xff;

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v2(context: Out<Handle<Context>>, flags: c_uint, device: c_int) -> Status {
    call("cuCtxCreate", |driver| {
        Status::INVALID_VALUE.unless(flags & !FLAGS == 0)?;
        context.set_with(|| {
            Context::create(driver, device, Handle::fresh()).inspect(|&new| with_stack(|stack| stack.push(new)))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxDestroy_v2(context: Handle<Context>) -> Status {
    call("cuCtxDestroy", |driver| {
        Status::INVALID_CONTEXT.unless(!is_primary(driver, context))?;
        Context::destroy(context)?;
        with_stack(|stack| stack.pop_if(|top| *top == context));
        Ok(())
    })
}

fn is_primary(driver: &Driver, context: Handle<Context>) -> bool {
    (0..).map_while(|device| driver.device(device).ok()).any(|gpu| gpu.primary.handle == context)
}

/// A primary context may be made current while it is inactive.
fn check_exists(driver: &Driver, context: Handle<Context>) -> Result {
    Status::INVALID_CONTEXT.unless(CONTEXTS.get(context).is_ok() || is_primary(driver, context))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(context: Handle<Context>) -> Status {
    call("cuCtxPushCurrent", |driver| check_exists(driver, context).map(|()| with_stack(|stack| stack.push(context))))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(context: Out<Handle<Context>>) -> Status {
    call("cuCtxPopCurrent", |_| {
        with_stack(|stack| stack.pop()).map(|popped| context.offer(popped)).ok_or(Status::INVALID_CONTEXT)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(context: Handle<Context>) -> Status {
    call("cuCtxSetCurrent", |driver| {
        let new = (context != Handle::NULL).then(|| check_exists(driver, context).map(|()| context)).transpose()?;
        with_stack(|stack| {
            stack.pop();
            stack.extend(new);
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: Out<Handle<Context>>) -> Status {
    call("cuCtxGetCurrent", |_| context.set(with_stack(|stack| stack.last().copied()).unwrap_or(Handle::NULL)))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetDevice(device: Out<c_int>) -> Status {
    call("cuCtxGetDevice", |_| device.set(Context::current_unchecked()?.gpu))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> Status {
    call("cuCtxSynchronize", |_| Ok(Context::current()?.device.synchronize_all()?))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetLimit(value: Out<usize>, limit: c_uint) -> Status {
    call("cuCtxGetLimit", |_| {
        value.set(*Context::current()?.limits.lock().get(limit as usize).ok_or(Status::UNSUPPORTED_LIMIT)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetLimit(limit: c_uint, value: usize) -> Status {
    const STACK_SIZE: c_uint = 0;
    call("cuCtxSetLimit", |_| {
        let context = Context::current()?;
        if limit == STACK_SIZE {
            set_aside_stacks(&context, value)?;
        }
        *context.limits.lock().get_mut(limit as usize).ok_or(Status::UNSUPPORTED_LIMIT)? = value;
        Ok(())
    })
}

fn set_aside_stacks(Context { device, stacks, .. }: &Context, bytes: usize) -> Result {
    Status::INVALID_VALUE.unless(bytes <= 512 << 10)?;
    let size = bytes.max(1) * device.threads() * THREADS_PER_MULTIPROCESSOR as usize;
    let mut stacks = stacks.lock();
    // SAFETY: the memory is only counted, and never used.
    stacks.take().map_or(Ok(()), |old| unsafe { device.free(old) })?;
    *stacks = Some(Region { start: device.allocate(size)?, size });
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Out<Handle<Context>>, device: c_int) -> Status {
    call("cuDevicePrimaryCtxRetain", |driver| {
        let primary = &driver.device(device)?.primary;
        context.set_with(|| {
            let mut references = primary.references.lock();
            if !primary.is_active() {
                Context::create(driver, device, primary.handle)?;
            }
            *references += 1;
            Ok(primary.handle)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: c_int) -> Status {
    call("cuDevicePrimaryCtxRelease", |driver| {
        let primary = &driver.device(device)?.primary;
        let mut references = primary.references.lock();
        *references = references.checked_sub(1).ok_or(Status::INVALID_CONTEXT)?;
        if *references == 0 && primary.is_active() { Context::destroy(primary.handle) } else { Ok(()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxReset_v2(device: c_int) -> Status {
    call("cuDevicePrimaryCtxReset", |driver| {
        let primary = &driver.device(device)?.primary;
        let _references = primary.references.lock();
        if primary.is_active() { Context::destroy(primary.handle) } else { Ok(()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxGetState(device: c_int, flags: Out<c_uint>, active: Out<c_int>) -> Status {
    call("cuDevicePrimaryCtxGetState", |driver| {
        active.set(driver.device(device)?.primary.is_active().into()).and(flags.set(0))
    })
}
