//! Uses arguments directly, where GCC loads them in one thread and broadcasts them to the rest.
//!
//! **Safe when** every path that can feed a shuffle, a load of the broadcast buffer or a block parameter starts at one
//! value, from the start of the kernel, that all threads agree on. Paths that the sending thread cannot take do not count, nor do
//! registers that were never written. A store to the buffer goes once no load can read it.

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Block, Def, EntitySet, Function, Op, Substitution, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Kernel;
use crate::Outcome;
use crate::analysis::{Buffer, Dims, Invariants, Paths, Threads, broadcast_source};

/// How many copies of one value to follow, which keeps the time in proportion to the kernel's size.
const MAX_COPIES: usize = 512;

pub(super) fn run(kernel: &mut Kernel) -> Outcome {
    let (function, dims) = (kernel.function(), kernel.dims);
    let cfg = Cfg::new(function);
    let params = cfg.order().iter().flat_map(|&block| {
        function.blocks[block].params.iter().zip(0..).map(move |(&param, position)| (param, (block, position)))
    });
    let copies = Copies {
        function,
        cfg: &cfg,
        dims,
        params: params.collect(),
        invariants: Invariants::new(function),
        same_in_gang: &kernel.same_in_gang,
        buffer: Buffer::new(function, &cfg, dims, &kernel.private_buffers),
        paths: [Threads::All, Threads::FirstLanes, Threads::First]
            .into_iter()
            .map(|threads| (threads, Paths::new(function, dims, threads)))
            .collect(),
    };
    let (mut substitution, mut outcome) = (Substitution::default(), Outcome::default());
    let broadcasts = cfg.insts(function).filter(|(_, op, _)| matches!(op, Op::Shuffle(_) | Op::Load(_)));
    for value in broadcasts.map(|(inst, ..)| inst).chain(copies.params.keys().copied()) {
        if let Some(origin) = copies.origin(value).filter(|&origin| origin != value) {
            substitution.replace(value, origin);
            outcome.applied += 1;
        }
    }

    let function = &mut kernel.module.functions[kernel.id];
    substitution.apply(function);
    oxacc_passes::dead::run(function);
    let unread = Buffer::new(function, &cfg, dims, &kernel.private_buffers).unread();
    for block in function.blocks.values_mut() {
        outcome.applied += block.insts.extract_if(.., |inst| unread.contains(*inst)).count();
    }
    outcome
}

struct Copies<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    dims: Dims,
    /// The block and position of each parameter.
    params: FxHashMap<Value, (Block, usize)>,
    invariants: Invariants,
    same_in_gang: &'a EntitySet<Value>,
    buffer: Buffer,
    paths: FxHashMap<Threads, Paths>,
}

impl Copies<'_> {
    /// The invariant that `value` is a copy of in every thread.
    fn origin(&self, value: Value) -> Option<Value> {
        let function = self.function;
        let (mut origin, mut seen, mut work) = (None, FxHashSet::default(), vec![(value, Threads::All)]);
        while let Some((value, threads)) = work.pop() {
            match function.values[value].def {
                _ if seen.len() > MAX_COPIES => return None,
                _ if !seen.insert((value, threads)) => {}
                Def::Undefined => {}
                _ if self.invariants.contains(function, value) || self.same_in_gang.contains(value) => {
                    if *origin.get_or_insert(value) != value {
                        return None;
                    }
                }
                Def::Param => {
                    let (block, position) = self.params[&value];
                    let edges = self.cfg.incoming(block).iter().filter(|&&edge| self.paths[&threads].take(edge));
                    work.extend(edges.map(|&edge| (function.edge(edge).args[position], threads)));
                }
                Def::Inst(Op::Select, ref operands) => match threads.decide(function, self.dims, operands[0]) {
                    Some(holds) => work.push((operands[2 - usize::from(holds)], threads)),
                    None => work.extend([(operands[1], threads), (operands[2], threads)]),
                },
                _ if let Some(source) = broadcast_source(function, value) => {
                    let is_first_lane = threads == Threads::All && self.dims.is_one_warp_wide();
                    work.push((source, if is_first_lane { Threads::FirstLanes } else { threads }));
                }
                _ => work.extend(self.buffer.values(function, value)?.into_iter().map(|sent| (sent, Threads::First))),
            }
        }
        origin
    }
}
