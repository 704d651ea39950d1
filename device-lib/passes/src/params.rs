//! Removes block parameters that always equal another value.

use oxacc_ir::analysis::{Cfg, Dominators};
use oxacc_ir::{Block, Conversion, Def, Function, Location, Op, Substitution, Value};
use rustc_hash::FxHashMap;

/// Returns whether anything changed.
pub fn run(function: &mut Function) -> bool {
    let cfg = Cfg::new(function);
    let dominators = Dominators::new(&cfg);
    let homes = cfg.homes(function);
    let mut substitution = Substitution::default();
    let mut changed = false;
    for &block in &cfg.order()[1..] {
        let mut seen = FxHashMap::default();
        for (position, param) in function.blocks[block].params.clone().into_iter().enumerate() {
            let args: Vec<Value> = incoming(function, &cfg, block, position).map(|a| substitution.resolve(a)).collect();
            let mut sources = args.iter().copied().filter(|&arg| arg != param && !function.is_undefined(arg));
            let Some(first) = sources.next() else {
                substitution.replace(param, function.undefined(function.ty(param)));
                continue;
            };
            let available = match function.values[first].def {
                Def::Const(_) => true,
                _ => homes[first].expand().is_some_and(|home| home != block && dominators.dominates(home, block)),
            };
            if available && sources.all(|arg| arg == first) {
                substitution.replace(param, first);
            } else {
                substitution.replace(param, *seen.entry(args).or_insert(param));
            }
        }
        changed |= retain_params(function, &cfg, block, |param| substitution.resolve(param) == param);
    }
    substitution.apply(function);
    for &block in &cfg.order()[1..] {
        for position in 0..function.blocks[block].params.len() {
            changed |= pass_as_float(function, &cfg, block, position);
        }
    }
    changed
}

/// What each edge gives the parameter at `position`.
pub fn incoming(function: &Function, cfg: &Cfg, block: Block, position: usize) -> impl Iterator<Item = Value> {
    cfg.incoming(block).iter().map(move |&edge| function.edge(edge).args[position])
}

/// Drops the parameters that fail `keep`, with their arguments. Returns whether there were any.
pub fn retain_params(function: &mut Function, cfg: &Cfg, block: Block, keep: impl Fn(Value) -> bool) -> bool {
    if function.blocks[block].params.iter().all(|&param| keep(param)) {
        return false;
    }
    let params = std::mem::take(&mut function.blocks[block].params);
    for &edge in cfg.incoming(block) {
        let mut kept = params.iter().map(|&param| keep(param));
        function.edge_mut(edge).args.retain(|_| kept.next() == Some(true));
    }
    function.blocks[block].params = params.into_iter().filter(|&param| keep(param)).collect();
    true
}

/// Makes an integer parameter that only carries the bits of floats a float. GCC passes a reduction both ways.
fn pass_as_float(function: &mut Function, cfg: &Cfg, block: Block, position: usize) -> bool {
    let param = function.blocks[block].params[position];
    let float_behind = |function: &Function, arg| match function.inst(arg) {
        Some((Op::Convert(Conversion::Bitcast), &[float])) if function.ty(float).is_float() => Some(float),
        _ => None,
    };
    let args: Vec<Value> = incoming(function, cfg, block, position).collect();
    let Some(ty) = args.iter().find_map(|&arg| float_behind(function, arg)).map(|float| function.ty(float)) else {
        return false;
    };
    let floats = args.into_iter().map(|arg| match function.values[arg].def {
        Def::Const(bits) => Some(function.constant(ty, bits)),
        Def::Undefined => Some(function.undefined(ty)),
        _ => float_behind(function, arg),
    });
    let Some(floats) = floats.collect::<Option<Vec<_>>>() else { return false };
    for (&edge, float) in cfg.incoming(block).iter().zip(floats) {
        function.edge_mut(edge).args[position] = float;
    }
    let float = function.values.push(oxacc_ir::ValueData { ty, def: Def::Param, location: Location::default() });
    function.replace_inst(param, Op::Convert(Conversion::Bitcast), &[float]);
    function.blocks[block].params[position] = float;
    function.blocks[block].insts.insert(0, param);
    true
}
