//! A GPU's context, and making it current.
//!
//! The program shares each thread's current context with us, and may change it between any two of our calls. So we
//! check it at each call, and put back one that is not ours.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::driver::{CUcontext, CUdevice, Called, Driver, Status, output};
use crate::sync;

/// The context that a device works in: the primary one, unless the program had made another current.
pub(super) struct Context {
    pub driver: &'static Driver,
    pub device: CUdevice,
    handle: OnceLock<Called<CUcontext>>,
    /// Whether we hold a reference to the primary context, once `handle` is set.
    is_primary: bool,
}

impl Context {
    /// Creating a context takes some hundred milliseconds. That goes on in the background until it is first needed.
    pub fn open(driver: &'static Driver, device: CUdevice) -> Called<Arc<Self>> {
        if let Some(current) = usable_current(driver, device) {
            let is_primary = retain_if_primary(driver, device, current)?;
            return Ok(Arc::new(Self { driver, device, handle: Ok(current).into(), is_primary }));
        }
        let context = Arc::new(Self { driver, device, handle: OnceLock::new(), is_primary: true });
        let background = Arc::downgrade(&context);
        // Without the thread, the first use creates the context.
        sync::spawn("oxacc-context".to_owned(), move || background.upgrade().map(|context| context.handle().is_ok()))
            .ok();
        Ok(context)
    }

    /// Waits until the context exists.
    pub fn handle(&self) -> Called<CUcontext> {
        // SAFETY: the device came from `cuDeviceGet`.
        *self
            .handle
            .get_or_init(|| output(|handle| unsafe { self.driver.cuDevicePrimaryCtxRetain(handle, self.device) }))
    }

    /// Makes the context current on this thread for good.
    pub fn attach(&self) -> Called {
        // SAFETY: the context is alive.
        unsafe { self.driver.cuCtxSetCurrent(self.handle()?) }
    }

    /// Makes the context current while the result lives. A thread that had none keeps it afterwards.
    pub fn enter(&self) -> Called<Current<'_>> {
        let (handle, current) = (self.handle()?, current(self.driver)?);
        let pushed = current != handle && current != CUcontext::default();
        if pushed {
            // SAFETY: the context is alive.
            unsafe { self.driver.cuCtxPushCurrent(handle) }?;
        } else if current != handle {
            self.attach()?;
        }
        Ok(Current { context: self, pushed, _this_thread: PhantomData })
    }

    /// Makes a `call` that does the right thing or fails under a wrong context, without first asking which is current.
    /// That holds for a launch, and for a copy on a stream of our own.
    pub fn try_then_enter(&self, call: impl Fn(&'static Driver) -> Called) -> Called {
        const WRONG_CONTEXT: [Status; 4] =
            [Status::INVALID_CONTEXT, Status::INVALID_HANDLE, Status::INVALID_VALUE, Status::CONTEXT_IS_DESTROYED];
        match call(self.driver) {
            Err(failure) if WRONG_CONTEXT.contains(&failure.status) => call(*self.enter()?),
            result => result,
        }
    }

    /// Runs a destructor's `call` in the context. It has nobody to tell of a failure, which at exit is usual.
    pub fn release(&self, call: impl FnOnce(&'static Driver) -> Called) {
        if let Err(failure) = self.enter().and_then(|driver| call(*driver)) {
            tracing::debug!("while releasing a CUDA resource: {}", crate::device::DeviceError::from(failure));
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let Some(&Ok(handle)) = self.handle.get().filter(|_| self.is_primary) else { return };
        // SAFETY: we hold a reference to the primary context, and everything of ours in it is gone.
        unsafe {
            self.driver.cuDevicePrimaryCtxRelease(self.device).ok();
            // While CUDA code holds the context too, it may count on its being current.
            let is_gone = primary_is_active(self.driver, self.device).is_ok_and(|active| !active);
            if is_gone && current(self.driver).is_ok_and(|current| current == handle) {
                self.driver.cuCtxSetCurrent(CUcontext::default()).ok();
            }
        }
    }
}

/// The driver, on a thread where our context is current.
pub(super) struct Current<'a> {
    context: &'a Context,
    pushed: bool,
    _this_thread: PhantomData<*const ()>,
}

impl Deref for Current<'_> {
    type Target = &'static Driver;

    fn deref(&self) -> &Self::Target {
        &self.context.driver
    }
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        if self.pushed {
            // SAFETY: it pops what `enter` pushed on this thread.
            output(|popped| unsafe { self.cuCtxPopCurrent(popped) }).ok();
        }
    }
}

fn current(driver: &'static Driver) -> Called<CUcontext> {
    // SAFETY: it only stores a handle.
    output(|handle| unsafe { driver.cuCtxGetCurrent(handle) })
}

/// This thread's context, if it is on `device` and has not been destroyed.
fn usable_current(driver: &'static Driver, device: CUdevice) -> Option<CUcontext> {
    let handle = current(driver).ok().filter(|&handle| handle != CUcontext::default())?;
    // SAFETY: both only store numbers.
    unsafe {
        output(|found| driver.cuCtxGetDevice(found)).ok().filter(|&found| found == device)?;
        driver.cuMemGetInfo(&mut 0, &mut 0).ok()?;
    }
    Some(handle)
}

fn primary_is_active(driver: &'static Driver, device: CUdevice) -> Called<bool> {
    // SAFETY: it only stores two numbers.
    Ok(output(|active| unsafe { driver.cuDevicePrimaryCtxGetState(device, &mut 0, active) })? != 0)
}

/// Takes a reference if `handle` is the primary context, so that it outlives the program's own.
fn retain_if_primary(driver: &'static Driver, device: CUdevice, handle: CUcontext) -> Called<bool> {
    // SAFETY: the device came from `cuDeviceGet`, and the release undoes the retain before it.
    unsafe {
        // Retaining an inactive one would create it.
        if !primary_is_active(driver, device)? {
            return Ok(false);
        }
        let is_primary = output(|primary| driver.cuDevicePrimaryCtxRetain(primary, device))? == handle;
        if !is_primary {
            driver.cuDevicePrimaryCtxRelease(device)?;
        }
        Ok(is_primary)
    }
}
