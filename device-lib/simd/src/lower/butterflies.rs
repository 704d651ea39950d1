//! Recognises the reduction that ends an OpenMP `simd` loop.
//!
//! Each lane combines its value with that of the lane whose number differs by 1, 2, 4, 8 and 16, which leaves the total
//! in every lane. GCC writes the five steps as a loop.

use oxacc_ir::analysis::{Cfg, Dominators, Loops};
use oxacc_ir::{Combine, Function, Op, ShuffleMode, Value, WARP_SIZE, ssa};
use oxacc_passes::copy::Copies;
use oxacc_passes::optimize;

/// A longer loop does more than reduce, and is not worth five copies.
const MOST_SIZE: usize = 200;

/// Does it.
pub fn run(kernel: &mut Function) {
    if peel_steps(kernel) {
        optimize(kernel);
    }
    let totals: Vec<_> =
        Cfg::new(kernel).insts(kernel).filter_map(|(inst, ..)| Some((inst, total(kernel, inst)?))).collect();
    for (inst, (combine, source)) in totals {
        kernel.replace_inst(inst, Op::WarpReduce(combine), &[source]);
    }
}

/// Puts five trips in front of each loop that varies a butterfly's distance. Those of GCC's then fold, and it is dead.
fn peel_steps(kernel: &mut Function) -> bool {
    let cfg = Cfg::new(kernel);
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    let is_steps = |&id: &_| {
        let insts = || loops[id].blocks.iter().flat_map(|&block| kernel.insts(block));
        let varies = |distance| kernel.blocks[loops[id].header].params.contains(&distance);
        let is_step =
            |(_, op, operands): (_, _, &[Value])| op == Op::Shuffle(ShuffleMode::Butterfly) && varies(operands[1]);
        insts().count() <= MOST_SIZE
            && insts().any(is_step)
            && loops[id].blocks.iter().all(|&block| loops.innermost(block) == Some(id))
    };
    let chosen: Vec<_> = loops.inner_first().filter(is_steps).collect();
    for &id in &chosen {
        ssa::demote_uses(kernel, &cfg, &loops[id].blocks, |_, user| !loops.contains(id, user));
    }
    for &id in &chosen {
        let (source, steps) = (kernel.clone(), &loops[id]);
        // An earlier loop's copies may lead here too.
        let mut entries = Cfg::new(kernel).incoming(steps.header).to_vec();
        entries.retain(|entry| !steps.blocks.contains(&entry.from));
        for _ in 0..WARP_SIZE.ilog2() {
            let mut copies = Copies::default();
            copies.copy(&source, &steps.blocks, kernel);
            entries.iter().for_each(|&entry| kernel.edge_mut(entry).target = copies.blocks[&steps.header]);
            entries.clone_from(&steps.back_edges);
            for entry in &mut entries {
                entry.from = copies.blocks[&entry.from];
                kernel.edge_mut(*entry).target = steps.header;
            }
        }
    }
    if !chosen.is_empty() {
        ssa::promote_registers(kernel);
    }
    !chosen.is_empty()
}

/// The value that `inst` reduces, and how.
fn total(kernel: &Function, inst: Value) -> Option<(Combine, Value)> {
    let op = kernel.op(inst)?;
    let combine = Combine::of(op)?;
    let step = |value, distance| {
        let (found, &[a, b]) = kernel.inst(value)? else { return None };
        let is_moved = |moved, from| match kernel.inst(moved) {
            Some((Op::Shuffle(ShuffleMode::Butterfly), &[source, by, last, members])) => {
                let bits = [by, last, members].map(|operand| kernel.as_const(operand));
                source == from && bits == [distance, WARP_SIZE - 1, u32::MAX].map(|bits| Some(bits.into()))
            }
            _ => false,
        };
        [(a, b), (b, a)].into_iter().find(|&(own, moved)| found == op && is_moved(moved, own)).map(|(own, _)| own)
    };
    [16, 8, 4, 2, 1].into_iter().try_fold(inst, step).map(|source| (combine, source))
}
