//! Rewrites the loops that share their trips among the lanes.
//!
//! In such a loop lane `l` does *element* `32 * trip + l`, and nothing but a reduction passes from one trip to the
//! next. It does not matter which lane does which element, so the loop becomes a *region*: a uniform loop over the
//! elements in order, as many at a time as suits the processor, with every lane on until the remainder.
//!
//! The elements are taken in *runs*, within which every index is a progression. A run ends where a `collapse` loop's
//! quotient changes, where an extension would wrap, and with each trip if the body uses the lane's number, as it does
//! to reach local memory. If the lanes' trip counts turn out not to fit the pattern, the
//! same code takes one element at a time, under the loop's own test.

mod build;
mod plan;
mod reduction;
mod runs;
mod trips;

use oxacc_ir::{EntitySet, Function, Value};

use super::induction::LoopView;
use super::strides::Strides;

/// Does it.
pub fn run(kernel: &mut Function, once: &EntitySet<Value>) {
    let divergence = super::analyse(kernel, once);
    let strides = Strides::new(kernel, &divergence);
    let loops = &divergence.schedule.loops;
    let mut plans = Vec::new();
    let mut taken = EntitySet::new();
    for id in loops.inner_first().rev() {
        let header = loops[id].header;
        if loops.around(header).any(|outer| taken.contains(outer)) || divergence.schedule.doomed.contains(header) {
            continue;
        }
        if let Some(plan) = plan::Plan::new(kernel, LoopView::new(kernel, &divergence, id), &strides, once) {
            taken.insert(id);
            plans.push(plan);
        }
    }
    let original = kernel.clone();
    plans.iter().for_each(|plan| build::build(kernel, &original, plan));
}
