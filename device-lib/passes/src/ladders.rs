//! Recognises a reduction across a warp.
//!
//! A ladder combines each lane's value with that of the lane 16, 8, 4, 2 and 1 further on, which leaves the total in
//! lane 0 only. So it is replaced where lane 0's value is broadcast, the last step coming before or after that.

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Combine, Function, Op, ShuffleMode, Value, WARP_SIZE};

/// Returns whether any ladder was found.
pub fn run(function: &mut Function) -> bool {
    let found: Vec<_> =
        Cfg::new(function).insts(function).filter_map(|(inst, ..)| Some((inst, total(function, inst)?))).collect();
    for &(inst, (combine, source)) in &found {
        function.replace_inst(inst, Op::WarpReduce(combine), &[source]);
    }
    !found.is_empty()
}

/// The value that `inst` reduces, and how.
fn total(function: &Function, inst: Value) -> Option<(Combine, Value)> {
    let (op, a, b) = match broadcast_source(function, inst) {
        Some(last) => binary(function, last)?,
        None => {
            let (op, a, b) = binary(function, inst)?;
            (op, broadcast_source(function, a)?, broadcast_source(function, b)?)
        }
    };
    let combine = Combine::of(op)?;
    ladder_source(function, combine, a, b).map(|source| (combine, source))
}

/// The value at the foot of a ladder whose last step combines `a` and `b`.
pub fn ladder_source(function: &Function, combine: Combine, a: Value, b: Value) -> Option<Value> {
    let step = |a, b, distance| {
        let is_moved = |moved, from| shuffled(function, moved, ShuffleMode::Down, distance) == Some(from);
        if is_moved(b, a) { Some(a) } else { is_moved(a, b).then_some(b) }
    };
    [2, 4, 8, 16].into_iter().try_fold(step(a, b, 1)?, |value, distance| {
        let (op, a, b) = binary(function, value)?;
        step(a, b, distance).filter(|_| Combine::of(op) == Some(combine))
    })
}

/// The value whose lane 0 `inst` gives to every lane.
pub fn broadcast_source(function: &Function, inst: Value) -> Option<Value> {
    shuffled(function, inst, ShuffleMode::Index, 0)
}

fn shuffled(function: &Function, inst: Value, mode: ShuffleMode, lane: u64) -> Option<Value> {
    let (op, &[source, b, c, _]) = function.inst(inst)? else { return None };
    let whole_warp = function.as_const(c) == Some(u64::from(WARP_SIZE) - 1);
    (op == Op::Shuffle(mode) && function.as_const(b) == Some(lane) && whole_warp).then_some(source)
}

fn binary(function: &Function, inst: Value) -> Option<(Op, Value, Value)> {
    let (op, &[a, b]) = function.inst(inst)? else { return None };
    Some((op, a, b))
}
