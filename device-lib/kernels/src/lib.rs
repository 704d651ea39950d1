//! Hand-written kernels that read the device's clock and keep a queue busy, for timing and testing queues.
//!
//! They have the entry points and behaviour of `subr.ptx` in GCC's testsuite, and run on every device. Time is counted
//! in ticks of the clock rate that the device reports.
//!
//! | Symbol | Parameters | What it does |
//! |---|---|---|
//! | [`DELAY`] | `out: *u64, ticks: u64` | Spins for `ticks`. It ignores `out`. |
//! | [`DELAY_AND_STORE`] | `out: *u64, ticks: u64, value: u64` | Spins for `ticks`, then stores `value`. |
//! | [`READ_CLOCK`] | `out: *u64` | Stores the clock. |
//! | `clock` | none | A device function that returns the low 32 bits of the clock. |

#![forbid(unsafe_code)]

/// The module's text.
pub const PTX: &str = include_str!("timing.ptx");

/// The kernel that spins.
pub const DELAY: &str = "delay";

/// The kernel that spins and then stores a value.
pub const DELAY_AND_STORE: &str = "delay2";

/// The kernel that stores the clock.
pub const READ_CLOCK: &str = "read_clock";
