//! A kernel with its launch and its data, and running it on an engine.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use oxacc_ir::{Module, Type};
use oxacc_lower::{Keep, Source};
use oxacc_machine::{DeviceAddress, Engine, Fault, Launch, LaunchShape, Layout, LoadedModule, Pages};

use crate::number;

/// A kernel that runs for longer is cancelled. Cases take milliseconds.
const PATIENCE: Duration = Duration::from_secs(30);

/// A kernel named [`Case::KERNEL`], and all that it needs in order to run.
#[derive(Clone, Debug)]
pub struct Case {
    /// The module.
    pub ptx: String,
    /// The launch.
    pub shape: LaunchShape,
    /// The memory that it works on.
    pub buffers: Vec<Buffer>,
    /// Its parameters, or with [`Self::uses_table`] the entries of the table.
    pub arguments: Vec<Argument>,
    /// Whether the kernel has one parameter, which points to its arguments, as GCC's have.
    pub uses_table: bool,
}

/// An array in device memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// The type of its elements.
    pub ty: Type,
    /// Their bits.
    pub values: Vec<u64>,
}

/// What a kernel is given.
#[derive(Clone, Copy, Debug)]
pub enum Argument {
    /// These bits.
    Scalar(u64),
    /// The address of one of [`Case::buffers`].
    Buffer(usize),
    /// The address of read-only 32-bit words that any signed or unsigned 32-bit index may reach. They are zero except
    /// near the indices at which such a number wraps.
    Vast,
}

/// The buffers after a run, or why it failed.
pub type Outcome = Result<Vec<Buffer>, Box<Fault>>;

impl Case {
    /// The kernel's name.
    pub const KERNEL: &str = "kernel";

    /// The module as verified IR.
    pub fn lower(&self) -> Result<Module> {
        let module = oxacc_lower::lower(&[Source::new("case.ptx", self.ptx.as_str())], Keep::AllVariables)?;
        oxacc_ir::verify(&module)?;
        Ok(module)
    }

    /// Runs the kernel.
    pub fn run(&self, engine: &dyn Engine) -> Result<Outcome> {
        let (module, memory) = (self.lower()?, Memory::new(self)?);
        let words = if self.uses_table { vec![memory.table().0] } else { memory.arguments.clone() };
        let kernel = module.function_named(Self::KERNEL).and_then(|id| module.functions[id].kernel.as_ref());
        let ranges: Vec<_> = kernel.context("there is no kernel")?.parameter_ranges().collect();
        ensure!(ranges.len() == words.len(), "the kernel takes {} arguments", ranges.len());
        let mut parameters = Vec::new();
        for (range, word) in ranges.into_iter().zip(words) {
            parameters.resize(range.start, 0);
            parameters.extend(word.to_le_bytes());
            parameters.resize(range.end, 0);
        }
        memory.launch(engine, module, self.shape, &parameters)
    }
}

impl Buffer {
    /// Fails at the first element that is not as expected.
    pub fn check(buffers: &[Self], expected: &[Self]) -> Result<()> {
        for (number, (buffer, expected)) in buffers.iter().zip(expected).enumerate() {
            let ty = buffer.ty;
            for (index, (&found, &wanted)) in buffer.values.iter().zip(&expected.values).enumerate() {
                let show = |bits| number::show(ty, bits);
                ensure!(
                    number::same(ty, found, wanted),
                    "buffer {number}[{index}] is {}, not {}",
                    show(found),
                    show(wanted)
                );
            }
        }
        Ok(())
    }
}

/// A case's buffers in device memory. Each ends at a guard page, so that an access past its end faults.
pub struct Memory {
    arrays: Vec<Array>,
    table: Array,
    arguments: Vec<u64>,
}

impl Memory {
    /// Fresh copies of the buffers.
    pub fn new(case: &Case) -> Result<Self> {
        let arrays: Vec<_> = case.buffers.iter().map(Array::new).collect::<Result<_>>()?;
        let arguments = case.arguments.iter().map(|&argument| match argument {
            Argument::Scalar(bits) => bits,
            Argument::Buffer(index) => arrays[index].address().0,
            Argument::Vast => vast().0,
        });
        let table = Buffer { ty: Type::I64, values: arguments.collect() };
        Ok(Self { arrays, table: Array::new(&table)?, arguments: table.values })
    }

    /// The value of each of [`Case::arguments`].
    pub fn arguments(&self) -> &[u64] {
        &self.arguments
    }

    /// Where those values lie in device memory.
    pub fn table(&self) -> DeviceAddress {
        self.table.address()
    }

    /// Runs the kernel of `module`, which may have been rewritten to take another shape and other parameters.
    pub fn launch(
        &self,
        engine: &dyn Engine,
        module: Module,
        shape: LaunchShape,
        parameters: &[u8],
    ) -> Result<Outcome> {
        let id = module.function_named(Case::KERNEL).context("there is no kernel")?;
        let layout = Layout::new(&module);
        let variables = Pages::new(layout.memory_size as usize + parameters.len() + 16)?;
        let parameters_at = layout.memory_size.next_multiple_of(16) as usize;
        // SAFETY: the pages are zeroed and aligned, have room for both, and outlive the run.
        let (loaded, parameters) = unsafe {
            let copy = std::slice::from_raw_parts_mut(variables.start().add(parameters_at), parameters.len());
            copy.copy_from_slice(parameters);
            (LoadedModule::new(module, layout, DeviceAddress::from_real(variables.start())), &*copy)
        };
        let kernel = engine.prepare(&Arc::new(loaded), id, shape.block)?;
        let cancelled = &AtomicBool::new(false);
        let (finished, finishing) = mpsc::channel::<()>();
        let outcome = std::thread::scope(|scope| {
            scope.spawn(move || {
                cancelled.store(finishing.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout), Relaxed)
            });
            let _finished = finished;
            // SAFETY: the kernel is the test's own, and is given only the test's memory.
            unsafe { kernel.run_blocks(&Launch { shape, parameters, cancelled }, 0..shape.grid.volume()) }
        });
        Ok(outcome.map(|()| self.arrays.iter().map(Array::read).collect()))
    }
}

struct Array {
    pages: Pages,
    ty: Type,
    size: usize,
}

impl Array {
    fn new(buffer: &Buffer) -> Result<Self> {
        let width = buffer.ty.bytes() as usize;
        let bytes: Vec<_> =
            buffer.values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(width)).collect();
        let array = Self { pages: Pages::new(bytes.len().max(1))?, ty: buffer.ty, size: bytes.len() };
        // SAFETY: the array's bytes are the last of its pages.
        unsafe { array.address().to_real().copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(array)
    }

    fn address(&self) -> DeviceAddress {
        DeviceAddress::from_real(self.pages.start()).offset((self.pages.size() - self.size) as u64)
    }

    fn read(&self) -> Buffer {
        // SAFETY: as in `new`, and no kernel is running.
        let bytes = unsafe { std::slice::from_raw_parts(self.address().to_real(), self.size) };
        let value = |bytes: &[u8]| bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
        Buffer { ty: self.ty, values: bytes.chunks(self.ty.bytes() as usize).map(value).collect() }
    }
}

/// The address of [`Argument::Vast`]. Only the few pages that are filled take up memory.
fn vast() -> DeviceAddress {
    const HALF: usize = 1 << 31;
    static WORDS: LazyLock<Pages> = LazyLock::new(|| {
        let pages = Pages::new(3 * HALF * size_of::<u32>()).expect("address space is plentiful");
        let near_edges =
            (0..=3).flat_map(|edge| (edge * HALF).saturating_sub(4096)..(edge * HALF + 4096).min(3 * HALF));
        for (index, count) in near_edges.zip(1u32..) {
            // SAFETY: the index is within the new pages.
            unsafe { pages.start().cast::<u32>().add(index).write(count.wrapping_mul(0x9e37_79b9)) };
        }
        pages
    });
    DeviceAddress::from_real(WORDS.start()).offset((HALF * size_of::<u32>()) as u64)
}
