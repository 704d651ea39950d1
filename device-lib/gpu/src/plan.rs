//! How a rewritten kernel is launched: the rewrites write the plan, and the launch path follows it.

use oxacc_machine::{DeviceAddress, LaunchShape};

use crate::analysis::Idleness;

/// The most gangs in one block. Four warps fill any multiprocessor, and always fit its registers.
pub(crate) const GANGS_PER_BLOCK: u32 = 4;

/// Gangs are packed only while each multiprocessor still gets this many blocks.
const BLOCKS_PER_MULTIPROCESSOR: u32 = 2;

/// One launch of an OpenACC kernel, as the program asked for it.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// Gangs, workers and vector length.
    pub shape: LaunchShape,
    /// The table that the original kernel's parameter points to.
    pub slots: &'a [DeviceAddress],
    /// Either empty, or an entry for each of [`Plan::value_slots`]. `Some` is the value that the kernel must see behind
    /// that slot, zero-extended, and it then does not read the memory.
    pub values: &'a [Option<u64>],
    /// Whether neither the program nor its environment has named the number of gangs.
    pub default_gangs: bool,
}

/// A slot of the table that the kernel uses only to read one small value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValueSlot {
    /// The slot's index.
    pub index: usize,
    /// How many bytes it reads, from 1 to 8, starting at the slot's address.
    pub size: usize,
}

/// Eight bytes of a rewritten kernel's parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Word {
    /// The address of the table in device memory, or zero if it is not there.
    Table,
    /// A slot of the table.
    Slot(usize),
    /// The value behind this entry of the plan's value slots, if it is passed.
    Value(usize),
    /// A bit for each of those entries, set if its value is passed.
    Passed,
    /// The number of gangs that the program sees.
    Gangs,
}

/// How to launch one rewritten kernel.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) words: Vec<Word>,
    /// A table of more slots than this must be in device memory. `None` if the kernel never needs it there.
    pub(crate) table_beyond: Option<usize>,
    pub(crate) value_slots: Vec<ValueSlot>,
    pub(crate) idleness: Option<Idleness>,
    /// The fewest blocks that packing may leave; `None` if gangs cannot be packed.
    pub(crate) fewest_blocks: Option<u32>,
}

impl Plan {
    /// The plan of a kernel that nothing has changed.
    pub(crate) fn new() -> Self {
        let words = vec![Word::Table];
        Self { words, table_beyond: Some(0), value_slots: Vec::new(), idleness: None, fewest_blocks: None }
    }

    pub(crate) fn allow_packing(&mut self, multiprocessors: u32) {
        self.fewest_blocks = Some(multiprocessors.saturating_mul(BLOCKS_PER_MULTIPROCESSOR).max(1));
    }

    /// The slots whose values can travel as parameters.
    pub fn value_slots(&self) -> &[ValueSlot] {
        &self.value_slots
    }

    /// Whether a table of so many slots must be copied to device memory.
    pub fn needs_table(&self, slots: usize) -> bool {
        self.table_beyond.is_some_and(|most| slots > most)
    }

    /// The grid and block to give the driver.
    pub fn shape(&self, launch: &Launch) -> LaunchShape {
        let mut shape = launch.shape;
        if let Some(idleness) = self.idleness.as_ref().filter(|_| launch.default_gangs) {
            shape.grid.x = idleness.gangs_to_launch(launch.shape, |word| self.word(word, launch, None));
        }
        // The blocks must divide the gangs evenly, since the kernel does not test for one too many.
        let fits =
            |gangs: &u32| shape.grid.x.is_multiple_of(*gangs) && Some(shape.grid.x / gangs) >= self.fewest_blocks;
        if self.fewest_blocks.is_some()
            && let Some(gangs) = (2..=GANGS_PER_BLOCK).rev().find(fits)
        {
            (shape.grid.x, shape.block.z) = (shape.grid.x / gangs, gangs);
        }
        shape
    }

    /// Appends the kernel's parameters to `buffer`. `table` is ignored unless the launch [`Self::needs_table`].
    pub fn parameters(&self, launch: &Launch, table: DeviceAddress, buffer: &mut Vec<u8>) {
        let words = self.words.iter().map(|&word| self.word(word, launch, Some(table)).unwrap_or(0));
        buffer.extend(words.flat_map(u64::to_le_bytes));
    }

    fn word(&self, word: Word, launch: &Launch, table: Option<DeviceAddress>) -> Option<u64> {
        match word {
            Word::Table if self.needs_table(launch.slots.len()) => table.map(|table| table.0),
            Word::Table => Some(0),
            Word::Slot(index) => launch.slots.get(index).map(|address| address.0),
            Word::Value(entry) => launch.values.get(entry).copied().flatten(),
            Word::Passed => Some(launch.values.iter().rfold(0, |bits, value| bits << 1 | u64::from(value.is_some()))),
            Word::Gangs => Some(launch.shape.grid.x.into()),
        }
    }
}
