//! An engine that holds another to the interpreter, on a real program's kernels and data.
//!
//! Each range of blocks is first rehearsed on the interpreter, whose writes are then undone. The other engine must
//! leave the same values in every byte that was written, with these exceptions:
//!
//! - Floats may differ by rounding if threads combined values, since the order of a reduction is free.
//! - Memory from a kernel's `malloc` is not compared, nor are pointers into it or into shared memory.
//! - Nothing is compared in a module that reads the clock.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Function, FunctionId, Op, SystemCall};
use oxacc_machine::guard::guarded;
use oxacc_machine::system::heap;
use oxacc_machine::{DeviceAddress, Dim3, Engine, Fault, FaultKind, Kernel, Launch, LoadedModule, PrepareError};

use crate::{AccessKind, InterpretedKernel, Observer, Verdict, WarpAccess};

/// Wraps the engine under test.
pub struct Comparing<E>(pub E);

struct ComparedKernel {
    oracle: InterpretedKernel,
    candidate: Arc<dyn Kernel>,
}

impl<E: Engine> Engine for Comparing<E> {
    fn prepare(
        &self,
        module: &Arc<LoadedModule>,
        kernel: FunctionId,
        block: Dim3,
    ) -> Result<Arc<dyn Kernel>, PrepareError> {
        let candidate = self.0.prepare(module, kernel, block)?;
        let is_clock = |op| matches!(op, Op::Special(special) if special.is_clock());
        let reads_clock = |function: &Function| Cfg::new(function).insts(function).any(|(_, op, _)| is_clock(op));
        if module.module.functions.values().any(reads_clock) {
            return Ok(candidate);
        }
        Ok(Arc::new(ComparedKernel { oracle: InterpretedKernel::new(Arc::clone(module), kernel), candidate }))
    }
}

impl Kernel for ComparedKernel {
    unsafe fn run_blocks(&self, launch: &Launch<'_>, blocks: Range<u64>) -> Result<(), Box<Fault>> {
        /// Both runs must start from the same memory.
        static ALONE: Mutex<()> = Mutex::new(());
        let _alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut journal, block) = (Journal::default(), launch.shape.grid.position(blocks.start));
        // SAFETY: the caller vouches for the launch, and the journal holds only memory that the kernel wrote.
        let disagreement = unsafe {
            let rehearsal = self.oracle.run(launch, blocks.clone(), Some(&mut journal));
            let expected = journal.undo();
            self.candidate.run_blocks(launch, blocks)?;
            rehearsal?;
            expected.into_iter().find_map(|(address, size, interpreted)| {
                let compiled = read(address, size);
                let agrees =
                    compiled == interpreted || journal.threads_combined && are_close(size, compiled, interpreted);
                (!agrees).then_some(FaultKind::Disagreement { address, interpreted, compiled })
            })
        };
        disagreement.map_or(Ok(()), |kind| Err(Box::new(Fault { kind, block, thread: None, location: None })))
    }
}

/// Whether two values are floats that differ only as sums in another order do, or in the bits of a NaN.
fn are_close(size: usize, a: u64, b: u64) -> bool {
    let (a, b, tolerance) = match size {
        4 => (f32::from_bits(a as u32).into(), f32::from_bits(b as u32).into(), 1e-4),
        _ => (f64::from_bits(a), f64::from_bits(b), 1e-10),
    };
    // Small integers look like subnormal numbers, and must be equal.
    let smallest = if size == 4 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    a.is_nan() && b.is_nan() || a.abs() >= smallest && (a - b).abs() <= tolerance * a.abs()
}

unsafe fn read(address: DeviceAddress, size: usize) -> u64 {
    let mut bytes = [0; size_of::<u64>()];
    // SAFETY: the caller vouches for the address, and no access is larger than a word.
    unsafe { address.to_real().copy_to(bytes.as_mut_ptr(), size) };
    u64::from_le_bytes(bytes)
}

/// What a rehearsal wrote.
#[derive(Default)]
struct Journal {
    /// For each address and size, the number of the first write there and the value before it.
    writes: BTreeMap<(DeviceAddress, usize), (usize, u64)>,
    /// The block's own memory, which starts afresh in each engine.
    private: Vec<Range<DeviceAddress>>,
    allocated: Vec<DeviceAddress>,
    threads_combined: bool,
}

impl Journal {
    fn is_private(&self, address: DeviceAddress) -> bool {
        self.private.iter().any(|range| range.contains(&address))
    }

    /// Puts the old values back, and gives the new ones that the other engine must match.
    unsafe fn undo(&mut self) -> Vec<(DeviceAddress, usize, u64)> {
        let differs_anyway = |address| self.is_private(address) || heap::find(address).is_some();
        // SAFETY: each address could be read when it was noted, and the kernel was about to write it.
        unsafe {
            let results = self.writes.keys().map(|&(address, size)| (address, size, read(address, size)));
            let results = results
                .filter(|&(address, _, value)| !differs_anyway(address) && !differs_anyway(DeviceAddress(value)))
                .collect();
            let mut writes: Vec<_> = self.writes.iter().collect();
            writes.sort_unstable_by_key(|&(_, &(number, _))| std::cmp::Reverse(number));
            for (&(address, size), (_, old)) in writes {
                address.to_real().copy_from(old.to_le_bytes().as_ptr(), size);
            }
            self.allocated.drain(..).for_each(|block| _ = heap::release(block));
            results
        }
    }
}

impl Observer for Journal {
    fn start_block(&mut self, _: u64, shared: Range<DeviceAddress>, local: Range<DeviceAddress>) {
        self.private = vec![shared, local];
    }

    fn access(&mut self, access: &WarpAccess<'_>) -> Verdict {
        self.threads_combined |= access.kind == AccessKind::Update;
        for lane in access.lanes.iter().filter(|_| access.kind != AccessKind::Read) {
            let (address, size, number) =
                (DeviceAddress(access.addresses[lane]), access.size as usize, self.writes.len());
            if !self.is_private(address)
                // SAFETY: a bad address is contained, and the interpreter then faults on it too.
                && let Ok(old) = unsafe { guarded(|| read(address, size)) }
            {
                self.writes.entry((address, size)).or_insert((number, old));
            }
        }
        Verdict::default()
    }

    fn synchronise_warp(&mut self, _: usize) {
        self.threads_combined = true;
    }

    fn stand_in(&mut self, call: SystemCall, argument: u64) -> Option<u64> {
        let block = (call == SystemCall::Malloc).then(|| heap::allocate(argument)).flatten();
        self.allocated.extend(block);
        Some(block.unwrap_or(DeviceAddress::NULL).0)
    }
}
