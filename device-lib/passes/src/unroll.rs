//! Unrolls the short loops that index a stack slot, so that [`crate::slots`] can keep the slot in registers.
//!
//! They are the loops over small private arrays, and the one in which GCC copies a frame to the other lanes. Trips are
//! peeled off the front, which is right however many there are; once all are, what is left of the loop is unreachable.

use oxacc_ir::analysis::{Cfg, Dominators, Loop, Loops};
use oxacc_ir::{Block, EntitySet, Function, IntCondition, Op, Value, evaluate};

use crate::analysis::Linear;
use crate::copy::Copies;
use crate::{loop_form, optimize};

const MOST_TRIPS: usize = 64;
/// In instructions, for one loop and for the whole function.
const MOST_SIZE: usize = 1500;
const MOST_GROWTH: usize = 6000;

/// Does it, and optimises the result.
pub fn run(function: &mut Function) {
    let mut room = MOST_GROWTH;
    while Cfg::new(function).insts(function).any(|(_, op, _)| matches!(op, Op::SlotAddress(_))) {
        let mut shaped = function.clone();
        loop_form::run(&mut shaped);
        let cfg = Cfg::new(&shaped);
        let loops = Loops::new(&cfg, &Dominators::new(&cfg));
        let (original, before) = (shaped.clone(), room);
        for id in loops.inner_first() {
            let blocks = &loops[id].blocks;
            let size: usize = blocks.iter().map(|&block| original.blocks[block].insts.len() + 1).sum();
            if blocks.iter().all(|&block| loops.innermost(block) == Some(id))
                && let Some(trips) = trips_over_slot(&original, &loops, id)
                && trips * size <= MOST_SIZE.min(room)
            {
                room -= trips * size;
                peel(&mut shaped, &original, &loops, id, trips);
            }
        }
        if room == before {
            return;
        }
        *function = shaped;
        optimize(function);
    }
}

/// How often the header runs, if that is a constant and the loop reaches a slot at changing offsets.
fn trips_over_slot(function: &Function, loops: &Loops, id: Loop) -> Option<usize> {
    let data = &loops[id];
    let mut inside = EntitySet::new();
    data.blocks.iter().for_each(|&block| {
        inside.extend(function.blocks[block].params.iter().chain(&function.blocks[block].insts).copied())
    });
    let params = &function.blocks[data.header].params;
    let [first, again] = [data.entries[0], data.back_edges[0]].map(|edge| &function.edge(edge).args);
    let sum = |value| Linear::of(function, value, &|_| false);
    // A value on the first trip, and its constant step.
    let evolve = |value: Value| {
        let (mut start, mut step) = (sum(value), 0u64);
        for (position, param) in params.iter().enumerate() {
            let Some(factor) = start.terms.remove(param) else { continue };
            let mut growth = sum(again[position]);
            growth.add(function, *param, u64::MAX, &|_| false);
            step = step.wrapping_add(factor.wrapping_mul(growth.as_constant()? as u64));
            start.add(function, first[position], factor, &|_| false);
        }
        Some((start, step))
    };

    let is_slot = |&term: &Value| match function.inst(term) {
        Some((Op::ToGeneric(_), &[address])) => {
            sum(address).terms.keys().any(|&it| matches!(function.op(it), Some(Op::SlotAddress(_))))
        }
        inst => matches!(inst, Some((Op::SlotAddress(_), _))),
    };
    let indexes_slot = |(_, op, operands): (Value, Op, &[Value])| {
        op.access().is_some()
            && evolve(operands[0]).is_some_and(|(start, step)| {
                start.terms.keys().any(is_slot) && (step != 0 || start.terms.keys().any(|&term| inside.contains(term)))
            })
    };
    data.blocks.iter().flat_map(|&block: &Block| function.insts(block)).any(indexes_slot).then_some(())?;

    loops.exits(function, id).into_iter().find_map(|exit| {
        let (Op::IntCompare(condition), &[a, b]) = function.inst(function.blocks[exit.from].terminator.operand()?)?
        else {
            return None;
        };
        let ((a, a_step), (b, b_step)) = (evolve(a)?, evolve(b)?);
        let is_equality = matches!(condition, IntCondition::Eq | IntCondition::Ne);
        (a.terms == b.terms && (is_equality || a.terms.is_empty())).then_some(())?;
        (1..=MOST_TRIPS).find(|&trips| {
            let [x, y] = [(&a, a_step), (&b, b_step)]
                .map(|(start, step)| a.ty.truncate(start.constant.wrapping_add(step.wrapping_mul(trips as u64 - 1))));
            (evaluate(Op::IntCompare(condition), oxacc_ir::Type::Bool, a.ty, [x, y, 0]) != 0) == (exit.index == 0)
        })
    })
}

fn peel(function: &mut Function, original: &Function, loops: &Loops, id: Loop, trips: usize) {
    let (data, mut entry) = (&loops[id], loops[id].entries[0]);
    for _ in 0..trips {
        let mut copies = Copies::default();
        copies.copy(original, &data.blocks, function);
        function.edge_mut(entry).target = copies.blocks[&data.header];
        entry.from = copies.blocks[&data.back_edges[0].from];
    }
    function.edge_mut(entry).target = data.header;
}
