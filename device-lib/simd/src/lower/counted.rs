//! Makes a loop's test uniform when it only seems to vary.
//!
//! GCC ends a loop by comparing a pointer with its last value. Both may differ from lane to lane while the distance
//! between them does not, and then a counter can stand in.

use oxacc_ir::{Builder, EntitySet, Function, IntCondition, IntOp, Op, Terminator, Value};
use oxacc_passes::analysis::Linear;

use super::induction::LoopView;

/// Does it.
pub fn run(kernel: &mut Function, once: &EntitySet<Value>) {
    let divergence = super::analyse(kernel, once);
    let loops = &divergence.schedule.loops;
    for id in loops.inner_first() {
        let view = LoopView::new(kernel, &divergence, id);
        for exit in loops.exits(kernel, id).into_iter().filter(|exit| divergence.blocks[exit.from].splits) {
            let Some(test) = view.test(kernel, exit).filter(|test| test.condition == IntCondition::Ne) else {
                continue;
            };
            let mut distance = Linear::of(kernel, test.bound, &|_| false);
            distance.add(kernel, test.evolution.start, u64::MAX, &|_| false);
            if !view.is_constant(kernel, &distance) {
                continue;
            }
            let distance = distance.emit(&mut Builder::new(kernel, view.entry.from));
            let (counter, zero) =
                (kernel.add_param(view.header, kernel.ty(distance)), kernel.constant(kernel.ty(distance), 0));
            let builder = &mut Builder::new(kernel, exit.from);
            let next = builder.int(IntOp::Add, counter, test.evolution.step);
            let end = builder.int(IntOp::Add, distance, test.evolution.step);
            let op = builder
                .function
                .op(test.comparison)
                .filter(|op| matches!(op, Op::IntCompare(_)))
                .expect("a comparison");
            let uniform = builder.inst(op, builder.ty(test.comparison), &[next, end]);
            if let Terminator::Branch { condition, .. } = &mut kernel.blocks[exit.from].terminator {
                *condition = uniform;
            }
            kernel.edge_mut(view.entry).args.push(zero);
            kernel.edge_mut(view.back_edge).args.push(next);
        }
    }
}
