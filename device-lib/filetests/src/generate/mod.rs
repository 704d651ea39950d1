//! Seeded random kernels, in PTX and with GCC's one parameter, whose results do not depend on the schedule.
//!
//! Every register has a [`Level`](generator::Level), which says how widely its value is the same, and so has every
//! place in the code. That tells where shuffles and barriers are allowed. A thread writes only memory of its own,
//! except through operations whose order does not matter. The bits of a NaN are never observed.
//!
//! Each seed turns on its own few kinds of statement, so that rare combinations come up. Removing any statement leaves
//! a valid kernel, which is how a failing one is shrunk.

/// Adds a line of PTX.
macro_rules! emit {
    ($generator:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $generator.line(line)
    }};
}

/// Adds an instruction whose result, written `_`, is a new register of the given type, and gives that register.
macro_rules! define {
    ($generator:expr, $ty:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $generator.define($ty, &line)
    }};
}

mod arithmetic;
mod collective;
mod control;
mod generator;
mod loops;
mod memory;
mod tree;
mod unrolling;

use std::panic::{self, AssertUnwindSafe};

use anyhow::{Context, Error, Result, anyhow};
use oxacc_interp::Interpreter;
use oxacc_machine::Engine;

use self::generator::Generator;
use self::tree::Function;
use crate::{Buffer, Case};

/// A random kernel.
#[derive(Clone)]
pub struct Generated {
    /// Its PTX is only what precedes the functions.
    case: Case,
    /// The kernel is last, and each calls only itself and earlier ones.
    functions: Vec<Function>,
}

impl Generated {
    /// The kernel for a seed.
    pub fn new(seed: u64) -> Self {
        Generator::new(seed).finish()
    }

    /// The kernel with its launch and its data.
    pub fn case(&self) -> Case {
        let mut code = String::new();
        for function in self.functions.iter().rev() {
            if code.is_empty() || code.contains(&function.name) {
                code.insert_str(0, &function.render());
            }
        }
        Case { ptx: self.case.ptx.clone() + &code, ..self.case.clone() }
    }

    /// Fails unless `engine` leaves in memory what the interpreter does.
    pub fn compare(&self, engine: &dyn Engine) -> Result<()> {
        let case = self.case();
        let expected = case.run(&Interpreter)?.context("the kernel fails on the interpreter")?;
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| case.run(engine)));
        let outcome = outcome.map_err(|_| anyhow!("the engine panicked"))??;
        Buffer::check(&outcome.context("the kernel fails")?, &expected)
    }

    /// Removes statements for as long as `test`, which failed with `error`, goes on failing.
    pub fn shrink(mut self, mut error: Error, test: impl Fn(&Self) -> Result<()>) -> (Self, Error) {
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for function in (0..self.functions.len()).rev() {
                let mut index = 0;
                while let mut smaller = self.clone()
                    && smaller.functions[function].remove(index)
                {
                    let is_unused = smaller.case().ptx == self.case().ptx;
                    match if is_unused { Ok(()) } else { test(&smaller) } {
                        Ok(()) => index += 1,
                        Err(failure) => (self, error, changed) = (smaller, failure, true),
                    }
                }
            }
        }
        (self, error)
    }
}
