//! The process's settings and open devices.

use std::ffi::{CString, c_int};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Once, OnceLock};

use dashmap::DashMap;
use oxacc_runtime::Platform;
use oxacc_runtime::context::Context;
use oxacc_runtime::device::{DeviceError, RequestedDims};
use oxacc_runtime::settings::{DeviceChoice, Settings, SettingsError};
use parking_lot::RwLock;

use crate::boundary::{Error, Result};
use crate::image::LoadedImage;
use crate::libgomp::{self, Libgomp, c_string, library};
use crate::reverse::ReverseOffload;

pub static SETTINGS: LazyLock<Result<Settings, SettingsError>> = LazyLock::new(Settings::load);
static DEVICES: LazyLock<Devices> = LazyLock::new(Devices::find);
static OPEN: AtomicUsize = AtomicUsize::new(0);
static FORKED: AtomicBool = AtomicBool::new(false);

/// What there is to offer libgomp.
enum Devices {
    Found(Platform, Vec<Slot>),
    /// The user asked for something that cannot be had. Offering no device would let the program run on the host as
    /// if all were well, so we offer one that fails to open.
    Refused(String),
    /// The user asked for nothing, and there is nothing.
    None,
}

#[derive(Default)]
struct Slot {
    open: RwLock<Option<Arc<Device>>>,
    names: OnceLock<Names>,
}

/// A device's description as C strings, which outlive it.
pub struct Names {
    pub name: CString,
    pub vendor: CString,
    pub driver: CString,
    pub uid: CString,
}

/// An open device.
pub struct Device {
    /// By the address of libgomp's description of them.
    pub images: DashMap<usize, LoadedImage>,
    pub reverse: OnceLock<ReverseOffload>,
    /// What `GOMP_OPENACC_DIM` asks for. As under GCC's plugin, its vector length is ignored.
    pub default_dims: RequestedDims,
    pub libgomp: &'static Libgomp,
    pub names: &'static Names,
    pub context: Context,
}

impl Devices {
    fn find() -> Self {
        let mut settings = match &*SETTINGS {
            Ok(settings) => settings.clone(),
            Err(error) => return Self::Refused(error.to_string()),
        };
        let choice = settings.device;
        if choice == DeviceChoice::CudaOnCpu
            && settings.cuda.library.is_relative()
            && let Some(plugin) = library::path_of(Self::find as *const _)
            && let driver = plugin.with_file_name("../cuda-on-cpu/libcuda.so.1")
            && driver.exists()
        {
            settings.cuda.library = driver;
        }
        let optional = choice == DeviceChoice::Auto && !settings.check;
        match Platform::select(settings) {
            Ok(platform) => {
                if let Some(failure) = platform.driver_failure() {
                    libgomp::notify(format_args!("using the CPU device, as the CUDA driver failed: {failure}"));
                }
                let slots = (0..platform.device_count()).map(|_| Slot::default()).collect();
                Self::Found(platform, slots)
            }
            Err(oxacc_runtime::Error::Device(DeviceError::Unavailable(reason))) if optional => {
                libgomp::notify(format_args!("leaving the program to libgomp's host fallback: {reason}"));
                Self::None
            }
            Err(error) => Self::Refused(error.to_string()),
        }
    }
}

pub fn device_count() -> usize {
    match &*DEVICES {
        Devices::Found(_, slots) => slots.len(),
        Devices::Refused(_) => 1,
        Devices::None => 0,
    }
}

#[inline]
fn slot(ordinal: c_int) -> Result<(&'static Platform, &'static Slot)> {
    if is_forked() {
        return Err(Error::new("a device cannot be used after fork(), once the parent process has opened one"));
    }
    match &*DEVICES {
        Devices::Found(platform, slots) if let Some(slot) = slots.get(ordinal as usize) => Ok((platform, slot)),
        Devices::Refused(reason) => Err(Error::new(reason)),
        _ => Err(Error::new(format_args!("there is no device {ordinal}"))),
    }
}

/// A device that libgomp has opened.
#[inline]
pub fn device(ordinal: c_int) -> Result<Arc<Device>> {
    slot(ordinal)?.1.open.read().clone().ok_or_else(|| Error::new(format_args!("device {ordinal} is not open")))
}

/// The devices that libgomp has opened.
pub fn open_devices() -> impl Iterator<Item = Arc<Device>> {
    (0..device_count() as c_int).filter_map(|ordinal| device(ordinal).ok())
}

/// A device that libgomp may not have opened yet, in which case it is open only until the result is dropped.
pub fn borrow(ordinal: c_int) -> Result<Arc<Device>> {
    let (platform, slot) = slot(ordinal)?;
    if let Some(device) = &*slot.open.read() {
        return Ok(device.clone());
    }
    let libgomp = Libgomp::get().ok_or_else(|| Error::new("the plugin was not loaded by a libgomp that it knows"))?;
    let context = platform.open(ordinal as usize)?;
    let info = context.info();
    let names = slot.names.get_or_init(|| {
        let [name, vendor, driver, uid] = [&info.name, &info.vendor, &info.driver, &info.uid].map(c_string);
        Names { name, vendor, driver, uid }
    });
    let default_dims = RequestedDims { gangs: libgomp.default_dim(0), workers: libgomp.default_dim(1), vector: None };
    Ok(Arc::new(Device { images: DashMap::new(), reverse: OnceLock::new(), default_dims, libgomp, names, context }))
}

pub fn open(ordinal: c_int) -> Result<Arc<Device>> {
    extern "C" fn in_child() {
        FORKED.store(OPEN.load(Ordering::Relaxed) > 0, Ordering::Relaxed);
    }
    static WATCH_FORK: Once = Once::new();
    // SAFETY: the handler only touches atomics, and the library is never unloaded.
    WATCH_FORK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    let device = borrow(ordinal)?;
    if slot(ordinal)?.1.open.write().replace(device.clone()).is_none() {
        OPEN.fetch_add(1, Ordering::Relaxed);
    }
    Ok(device)
}

/// Takes a device away from libgomp. It closes once no thread is using it.
pub fn close(ordinal: c_int) -> Result<Option<Arc<Device>>> {
    Ok(slot(ordinal)?.1.open.write().take().inspect(|_| _ = OPEN.fetch_sub(1, Ordering::Relaxed)))
}

/// Whether this process is the child of one that had a device open.
#[inline]
pub fn is_forked() -> bool {
    FORKED.load(Ordering::Relaxed)
}
