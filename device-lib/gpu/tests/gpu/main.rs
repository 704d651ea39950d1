//! Rewritten kernels give the same results as the originals, on the interpreter, and `ptxas` accepts them.

mod arguments;
mod atomics;
mod division;
mod emitter;
mod gangs;
mod generated;
mod harness;
mod modules;
mod spaces;
