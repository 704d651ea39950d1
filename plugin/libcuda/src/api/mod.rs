//! The entry points. Their signatures and constants are those of `cuda.h`, and NVIDIA's manual documents them.

mod context;
mod copy;
mod device;
mod event;
mod launch;
mod link;
mod memory;
mod module;
mod rectangle;
mod stream;

pub use module::Module;

use crate::context::Context;
use crate::handles::Handle;

/// Releases the events and modules of a context that is being destroyed.
pub fn release_objects_of(context: Handle<Context>) {
    event::EVENTS.remove_where(|event| event.context.handle == context);
    module::FUNCTIONS.remove_where(|function| function.context.handle == context);
    module::MODULES.remove_where(|module| module.context.handle == context);
}
