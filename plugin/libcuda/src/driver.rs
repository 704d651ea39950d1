//! What every call goes through: the checks that the manual makes of all of them, the call log and injected failures.

use std::cell::Cell;
use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{LazyLock, OnceLock};

use oxacc_runtime::cpu::CpuBackend;
use oxacc_runtime::device::Backend;
use oxacc_runtime::settings::Settings;
use parking_lot::Mutex;

use crate::context::Primary;
use crate::status::{Result, Status};

/// The CUDA release that this driver stands for, as `cuDriverGetVersion` gives it.
pub const VERSION: i32 = 12090;
/// The newest PTX of that release.
pub const PTX_VERSION: (u32, u32) = (8, 8);
/// The architecture that the devices claim: the oldest that current toolkits support.
pub const ARCHITECTURE: u32 = 75;

/// The driver after `cuInit`.
pub struct Driver {
    pub backend: CpuBackend,
    /// The visible devices, by their `CUdevice`.
    devices: Vec<Gpu>,
}

pub struct Gpu {
    /// Its number among the CPU devices.
    pub ordinal: usize,
    pub primary: Primary,
}

static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
static FORKED: AtomicBool = AtomicBool::new(false);

extern "C" fn note_fork() {
    FORKED.store(true, Ordering::Relaxed);
}

impl Driver {
    pub fn initialize() -> Result {
        DRIVER.get_or_init(|| {
            let backend = CpuBackend::new(&SETUP.as_ref().map_err(|&status| status)?.settings)?;
            let visible = visible_devices(std::env::var("CUDA_VISIBLE_DEVICES").ok(), backend.device_count());
            Status::NO_DEVICE.unless(!visible.is_empty())?;
            let devices = visible.into_iter().map(|ordinal| Gpu { ordinal, primary: Primary::new() }).collect();
            // SAFETY: the handler only touches an atomic, and the library is never unloaded.
            unsafe { libc::pthread_atfork(None, None, Some(note_fork)) };
            Ok(Self { backend, devices })
        });
        Self::get().map(drop)
    }

    /// As on a card, the child of a `fork` cannot use a driver that its parent initialised.
    pub fn get() -> Result<&'static Self> {
        let driver = DRIVER.get().ok_or(Status::NOT_INITIALIZED)?.as_ref().map_err(|&status| status)?;
        Status::NOT_INITIALIZED.unless(!FORKED.load(Ordering::Relaxed)).map(|()| driver)
    }

    pub fn device_count(&self) -> usize {
        self.devices.len()
    }

    pub fn device(&self, device: i32) -> Result<&Gpu> {
        usize::try_from(device).ok().and_then(|index| self.devices.get(index)).ok_or(Status::INVALID_DEVICE)
    }
}

/// The devices that `CUDA_VISIBLE_DEVICES` lists before its first invalid entry.
fn visible_devices(list: Option<String>, count: usize) -> Vec<usize> {
    let Some(list) = list else { return (0..count).collect() };
    list.split(',').map_while(|entry| entry.trim().parse().ok().filter(|&ordinal| ordinal < count)).collect()
}

struct Setup {
    settings: Settings,
    call_log: Option<File>,
    /// How many calls have matched `libcuda.fail_call`.
    matched: AtomicU64,
}

static SETUP: LazyLock<Result<Setup>> = LazyLock::new(|| {
    let settings = Settings::load().map_err(|error| explain(&error, Status::UNKNOWN))?;
    let call_log = settings.libcuda.call_log.as_ref().map(|path| {
        let file = File::options().create(true).append(true).open(path);
        file.map_err(|error| explain(&format_args!("cannot write {}: {error}", path.display()), Status::UNKNOWN))
    });
    Ok(Setup { call_log: call_log.transpose()?, settings, matched: AtomicU64::new(0) })
});

impl Setup {
    fn inject_failure(&self, name: &str) -> Result {
        let wanted = &self.settings.libcuda;
        let matches = wanted.fail_call == name || wanted.fail_call == "any";
        let fails = matches && self.matched.fetch_add(1, Ordering::Relaxed) + 1 == wanted.fail_at;
        Status(wanted.fail_status).unless(!fails)
    }
}

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Runs the entry point `name`, which needs `cuInit` to have been called.
pub fn call(name: &str, body: impl FnOnce(&'static Driver) -> Result) -> Status {
    call_uninitialized(name, || body(Driver::get()?))
}

/// Runs the entry point `name`.
pub fn call_uninitialized(name: &str, body: impl FnOnce() -> Result) -> Status {
    let setup = match &*SETUP {
        Ok(setup) => setup,
        Err(status) => return *status,
    };
    let checked = || {
        Status::NOT_PERMITTED.unless(!IN_CALLBACK.get())?;
        setup.inject_failure(name)?;
        body()
    };
    let status = panic::catch_unwind(AssertUnwindSafe(checked)).map_or(Status::UNKNOWN, Status::of);
    if let Some(mut log) = setup.call_log.as_ref() {
        // One write for each line keeps those of several threads apart.
        log.write_all(format!("{name} {}\n", status.0).as_bytes()).ok();
    }
    status
}

/// Runs a function of the program's on a stream's thread. NVIDIA's driver runs one at a time, and libgomp relies on it.
pub fn run_callback(callback: impl FnOnce()) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    IN_CALLBACK.set(true);
    callback();
    IN_CALLBACK.set(false);
}

/// Prints what a status cannot say.
pub fn explain(problem: &dyn Display, status: Status) -> Status {
    writeln!(std::io::stderr(), "oxacc: libcuda: {problem}").ok();
    status
}
