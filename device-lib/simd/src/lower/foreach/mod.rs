//! Rewrites the loops that share their trips among the lanes.
//!
//! In such a loop lane `l` does *element* `32 * trip + l`, and nothing but a reduction passes from one trip to the
//! next. It does not matter which lane does which element, so the loop becomes a uniform loop over the
//! elements in order, in *regions* that take as many at a time as suits the processor, with every lane on until the remainder.
//!
//! The elements are taken in *runs*, within which every index is a progression. A run ends where a `collapse` loop's
//! quotient changes, where an extension would wrap, and with each trip if the body uses the lane's number, as it does
//! to reach local memory. If the lanes' trip counts turn out not to fit the pattern, the
//! same code takes one element at a time, under the loop's own test.

mod build;
mod plan;
mod reduction;
mod runs;
mod sweep;
mod trips;

use oxacc_ir::{Block, Builder, Edge, EntitySet, Function, IntOp, Value};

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
    plans.iter().for_each(|plan| build::build(kernel, &original, plan, &strides));
}

/// Makes a block whose parameters have the types of `like`.
fn block_like(builder: &mut Builder<'_>, like: &[Value]) -> (Block, Vec<Value>) {
    let block = builder.function.add_block();
    (block, like.iter().map(|&value| builder.function.add_param(block, builder.ty(value))).collect())
}

fn edge(target: Block, arguments: &[&[Value]]) -> Edge {
    Edge { target, args: arguments.concat() }
}

/// `start + step * count`, in the type of `start`.
fn advance(builder: &mut Builder<'_>, start: Value, step: Value, count: Value) -> Value {
    let count = builder.resize(builder.ty(start), false, count);
    let distance = builder.int(IntOp::Mul, count, step);
    builder.int(IntOp::Add, start, distance)
}
