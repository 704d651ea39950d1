//! Removes a loop's parameter that only trails another by a constant, as GCC makes for `a[i - 1]` beside `a[i]`.

use oxacc_ir::analysis::{Cfg, Dominators, Loops};
use oxacc_ir::{Function, IntOp, Op, Value};

use crate::analysis::Linear;
use crate::params::retain_params;

/// Does it.
pub fn run(function: &mut Function) {
    let cfg = Cfg::new(function);
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    for id in loops.inner_first() {
        let header = loops[id].header;
        let (&[entry], &[back_edge]) = (&loops[id].entries[..], &loops[id].back_edges[..]) else { continue };
        let params = function.blocks[header].params.clone();
        let [first, again] = [entry, back_edge].map(|edge| &function.edge(edge).args);
        let gap = |a: Value, b: Value| {
            let mut gap = (function.ty(a).is_int() && function.ty(a) == function.ty(b))
                .then(|| Linear::of(function, a, &|_| false))?;
            gap.add(function, b, u64::MAX, &|_| false);
            gap.as_constant()
        };
        // Its next value comes from the leader, and is as far from the leader's next as their first values are apart.
        let mut pairs = (0..params.len()).flat_map(|own| (0..params.len()).map(move |leader| (own, leader)));
        let found = pairs.find_map(|(own, leader)| {
            let distance = gap(again[own], again[leader]).filter(|_| own != leader)?;
            (gap(first[own], first[leader]) == Some(distance)).then_some((params[own], params[leader], distance))
        });
        if let Some((own, leader, distance)) = found {
            retain_params(function, &cfg, header, |param| param != own);
            let distance = function.constant(function.ty(own), distance as u64);
            function.replace_inst(own, Op::Int(IntOp::Add), &[leader, distance]);
            function.blocks[header].insts.insert(0, own);
            return run(function);
        }
    }
}
