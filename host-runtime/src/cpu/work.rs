//! What streams do: kernels and copies, each spread over the team, and the fault that ends them all.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use oxacc_machine::FaultKind;
use smallvec::SmallVec;

use super::module::Prepared;
use super::stream::Point;
use super::team::Team;
use crate::device::{Arguments, DeviceError, KernelFailure, Region, Result};
use crate::sync::StandardFloats;
use crate::{DeviceAddress, Fault, LaunchShape};

/// A copy of some bytes, aligned for any parameter. A small one needs no allocation.
pub(super) struct Snapshot {
    words: SmallVec<u128, 12>,
    length: usize,
}

impl Snapshot {
    pub fn new(bytes: &[u8]) -> Self {
        let mut words = smallvec::from_elem(0, bytes.len().div_ceil(size_of::<u128>()));
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Self { words, length: bytes.len() }
    }

    fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.length]
    }
}

/// A launch's arguments, apart from the caller's memory.
pub(super) enum SavedArguments {
    Packed(Snapshot),
    Table(Snapshot),
}

impl SavedArguments {
    pub fn new(arguments: &Arguments<'_>) -> Self {
        match arguments {
            Arguments::Packed(bytes) => Self::Packed(Snapshot::new(bytes)),
            Arguments::Table(table) => Self::Table(Snapshot::new(table.bytes())),
        }
    }
}

/// A copy between any two places that the CPU can reach. The host's are biased like the device's.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub destination: DeviceAddress,
    pub source: Region,
}

/// One piece of a stream's work. Whoever makes one vouches for the memory that it touches.
pub(super) enum Work {
    Launch { kernel: Arc<Prepared>, shape: LaunchShape, arguments: SavedArguments },
    Write { destination: DeviceAddress, bytes: Snapshot },
    Copy(Transfer),
    Fill { destination: Region, byte: u8 },
    Wait(Point),
    Stamp(Arc<OnceLock<Instant>>),
    Call(Box<dyn FnOnce(Result<()>) + Send>),
}

/// Runs the work of one device.
pub(super) struct Executor {
    team: Arc<Team>,
    failure: OnceLock<DeviceError>,
    /// Set with `failure`, for the kernels that are still running.
    cancelled: AtomicBool,
}

impl Executor {
    pub fn new(team: Arc<Team>) -> Self {
        Self { team, failure: OnceLock::new(), cancelled: AtomicBool::new(false) }
    }

    pub fn threads(&self) -> usize {
        self.team.members()
    }

    /// The device's sticky error.
    pub fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |failure| Err(failure.clone()))
    }

    fn fail(&self, error: DeviceError) {
        self.failure.get_or_init(|| error);
        self.cancelled.store(true, Relaxed);
    }

    /// Runs `work` on a stream's thread, which must go on whatever happens.
    pub fn run_queued(&self, work: Work) {
        if panic::catch_unwind(AssertUnwindSafe(|| self.run(work))).is_err() {
            self.fail(DeviceError::Unavailable("the CPU device stopped after an internal error".to_owned()));
        }
    }

    /// Runs `work`. After a fault, only what tells others of the stream's progress still runs.
    pub fn run(&self, work: Work) {
        match work {
            Work::Wait(point) => point.wait().unwrap_or_else(|error| self.fail(error)),
            Work::Stamp(time) => _ = time.set(Instant::now()),
            Work::Call(function) => function(self.check()),
            _ if self.failure.get().is_some() => {}
            Work::Launch { kernel, shape, arguments } => self.launch(&kernel, shape, &arguments),
            Work::Write { destination, bytes } => {
                self.copy(Transfer { destination, source: host_region(bytes.bytes()) })
            }
            Work::Copy(transfer) => self.copy(transfer),
            // SAFETY: the work's maker vouches for the destination.
            Work::Fill { destination: Region { start, size }, byte } => unsafe {
                self.team.fill(start.to_real(), byte, size)
            },
        }
    }

    pub fn launch(&self, kernel: &Prepared, shape: LaunchShape, arguments: &SavedArguments) {
        let table_address;
        let parameters = match arguments {
            SavedArguments::Packed(parameters) => parameters.bytes(),
            SavedArguments::Table(table) => {
                table_address = u128::from(host_region(table.bytes()).start.0);
                &bytemuck::bytes_of(&table_address)[..size_of::<u64>()]
            }
        };
        let launch = oxacc_machine::Launch { shape, parameters, cancelled: &self.cancelled };
        let _floats = StandardFloats::enter();
        // The team counts in 32 bits, and a grid in 63.
        let blocks = shape.grid.volume();
        let (count, scale) = u32::try_from(blocks).map(|count| (count, 1)).unwrap_or_else(|_| {
            let scale = blocks.div_ceil(u32::MAX.into());
            (blocks.div_ceil(scale) as u32, scale)
        });
        self.team.run(count, &kernel.cost, &|units| {
            let mut ranges =
                units.map(|units| u64::from(units.start) * scale..blocks.min(u64::from(units.end) * scale));
            if !self.cancelled.load(Relaxed)
                // SAFETY: the kernel was prepared for this shape, and the work's maker vouches for its arguments.
                && let Err(fault) = unsafe { kernel.code.run_ranges(&launch, &mut ranges) }
            {
                self.fail(kernel_failure(kernel, *fault));
            }
        });
        oxacc_machine::system::flush_printed();
    }

    fn copy(&self, Transfer { destination, source }: Transfer) {
        // SAFETY: the work's maker vouches for both ranges.
        unsafe { self.team.copy(destination.to_real(), source.start.to_real(), source.size) }
    }
}

/// Host memory, addressed as the device's own is.
pub(super) fn host_region(bytes: *const [u8]) -> Region {
    Region { start: DeviceAddress::from_real(bytes.cast::<u8>()), size: bytes.len() }
}

/// A fault in the words that NVIDIA's driver has for it, followed by what only this device knows.
fn kernel_failure(kernel: &Prepared, fault: Fault) -> DeviceError {
    let summary = match fault.kind {
        FaultKind::IllegalAddress(_) | FaultKind::WildAddress | FaultKind::StackOverflow => {
            "an illegal memory access was encountered"
        }
        FaultKind::MisalignedAddress(_) => "misaligned address",
        FaultKind::BadCall(_) => "invalid program counter",
        _ => "unspecified launch failure",
    };
    DeviceError::KernelFailed(Box::new(KernelFailure {
        summary: summary.to_owned(),
        kernel: Some(kernel.name().to_owned()),
        place: fault.location.and_then(|location| kernel.place(location)),
        fault: Some(fault),
    }))
}
