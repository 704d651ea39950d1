//! What a device needs to run a kernel, and what it tells about one.

use super::Kernel;
use crate::{DeviceAddress, LaunchShape};

/// One run of a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// The kernel.
    pub kernel: &'a Kernel,
    /// The grid and block as the program sees them, before any packing.
    pub shape: LaunchShape,
    /// The kernel's arguments, which the device copies if it runs the kernel later.
    pub arguments: Arguments<'a>,
    /// Whether the gang count is only the device's default, which it may replace where that cannot be observed.
    pub default_gangs: bool,
}

/// A kernel's arguments.
#[derive(Clone, Copy, Debug)]
pub enum Arguments<'a> {
    /// The parameters, laid out as [`KernelInfo::parameters`] says.
    Packed(&'a [u8]),
    /// The array that the one parameter of an OpenACC kernel points to. The device puts it where it likes.
    Table(ArgumentTable<'a>),
}

/// The arguments of an OpenACC kernel.
#[derive(Clone, Copy, Debug)]
pub struct ArgumentTable<'a> {
    /// One word for each mapping of the construct, usually where a variable starts on the device.
    pub slots: &'a [DeviceAddress],
    /// The host address that each slot mirrors, for the checker. It may be empty.
    pub host_addresses: &'a [usize],
    /// Either empty, or an entry for each of [`KernelInfo::value_slots`]. `Some` is the value that the kernel must see
    /// behind that slot, zero-extended; it has *not* been written to device memory.
    pub values: &'a [Option<u64>],
}

impl ArgumentTable<'_> {
    /// The array as the kernel reads it.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: a `DeviceAddress` is a transparent `u64`, all of whose bytes are initialised.
        unsafe { std::slice::from_raw_parts(self.slots.as_ptr().cast(), size_of_val(self.slots)) }
    }
}

/// What a device knows about a kernel.
#[derive(Clone, Debug, Default)]
pub struct KernelInfo {
    /// The most threads that a block may have.
    pub max_threads_per_block: u32,
    /// The parameters as the source declares them, or `None` if the device cannot tell (a cubin).
    pub parameters: Option<Vec<Parameter>>,
    /// The slots whose values the kernel can take as parameters.
    pub value_slots: Vec<ValueSlot>,
    /// The source file and line, if the code was built with `-g`.
    pub source: Option<(String, u32)>,
}

/// Where a parameter lies in [`Arguments::Packed`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its offset in bytes.
    pub offset: usize,
    /// Its size in bytes.
    pub size: usize,
}

/// A slot of an [`ArgumentTable`] that the kernel uses only to read one small value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValueSlot {
    /// The slot's index.
    pub index: usize,
    /// How many bytes it reads, from 1 to 8, starting at the slot's address.
    pub size: usize,
}

/// The dimensions of an OpenACC launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dims {
    /// Blocks in the grid.
    pub gangs: u32,
    /// The block's height.
    pub workers: u32,
    /// The block's width.
    pub vector: u32,
}

/// The dimensions that were asked for. `None` leaves the choice to the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RequestedDims {
    /// `num_gangs`.
    pub gangs: Option<u32>,
    /// `num_workers`.
    pub workers: Option<u32>,
    /// `vector_length`.
    pub vector: Option<u32>,
}
