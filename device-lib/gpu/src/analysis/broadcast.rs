//! GCC's two ways to hand a value from one thread to the rest: a shuffle from lane 0, and a buffer in shared memory.

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Block, EntitySet, Function, IntOp, Op, ShuffleMode, Value, VariableId, VoteMode, WARP_SIZE};
use rustc_hash::FxHashMap;

use super::pointers::Use;
use super::{Dims, Paths, Pointers, Threads};

/// The value that `inst` takes from lane 0 of its warp, if it is such a shuffle.
pub(crate) fn broadcast_source(function: &Function, inst: Value) -> Option<Value> {
    let (Op::Shuffle(ShuffleMode::Index), &[value, lane, clamp, _]) = function.inst(inst)? else { return None };
    (function.as_const(lane) == Some(0) && function.as_const(clamp) == Some(u64::from(WARP_SIZE) - 1)).then_some(value)
}

/// Whether `inst` asks which lanes are present. GCC 11 does that after single-lane code, and traps unless all are.
pub(crate) fn is_roll_call(function: &Function, inst: Value) -> bool {
    matches!(function.inst(inst), Some((Op::Vote(VoteMode::Ballot), &[yes, members]))
        if function.as_const(yes) == Some(1) && function.op(members) == Some(Op::ActiveMask))
}

/// Whether `address` is `buffer` plus something. With wide vectors, each worker has a part of its own.
pub(crate) fn is_broadcast_buffer(function: &Function, buffers: &[VariableId], address: Value) -> bool {
    let mut work = vec![address];
    // An address is a short sum, so a long search would be of something else.
    for _ in 0..16 {
        match work.pop().and_then(|value| function.inst(value)) {
            Some((Op::VariableAddress(id), _)) => return buffers.contains(&id),
            Some((Op::Int(IntOp::Add) | Op::ToGeneric(_) | Op::FromGeneric(_), operands)) => work.extend(operands),
            _ => {}
        }
    }
    false
}

/// The traffic through a kernel's broadcast buffer, when only its first thread stores there and every access is at a
/// constant offset. A load then gives what that thread has last stored on its way to the same place.
#[derive(Default)]
pub(crate) struct Buffer {
    /// For each load, the stores that it may read.
    sources: FxHashMap<Value, Vec<Value>>,
    pub stores: EntitySet<Value>,
}

impl Buffer {
    /// `private` are the buffers that no function below the kernel uses.
    pub fn new(kernel: &Function, cfg: &Cfg, dims: Dims, private: &[VariableId]) -> Self {
        Self::trace(kernel, cfg, dims, private).unwrap_or_default()
    }

    fn trace(kernel: &Function, cfg: &Cfg, dims: Dims, private: &[VariableId]) -> Option<Self> {
        let mut bases =
            cfg.insts(kernel).filter(|(_, op, _)| matches!(op, Op::VariableAddress(id) if private.contains(id)));
        let ((base, ..), None) = (bases.next()?, bases.next()) else { return None };
        let pointers = Pointers::new(kernel, cfg);
        let (stores, loads): (Vec<Use>, Vec<Use>) =
            pointers.uses(base).iter().partition(|it| matches!(it.op, Op::Store(_)));
        let [first, others @ ..] = [Threads::First, Threads::OtherLanes, Threads::OtherWorkers]
            .map(|threads| Paths::new(kernel, dims, threads));
        let is_shared = |store: &Use| others.iter().any(|paths| paths.reach(store.block));
        if pointers.escapes(base) || stores.iter().any(is_shared) || !loads.iter().all(|load| first.reach(load.block)) {
            return None;
        }
        let search = Search { kernel, cfg, first, stores: stores.iter().map(|store| (store.inst, *store)).collect() };
        let mut buffer = Self::default();
        buffer.stores.extend(stores.iter().map(|store| store.inst));
        for load in loads {
            buffer.sources.insert(load.inst, search.last_stores(load)?);
        }
        Some(buffer)
    }

    /// The stores that no load reads.
    pub fn unread(&self) -> EntitySet<Value> {
        let mut unread = self.stores.clone();
        self.sources.values().flatten().for_each(|&store| _ = unread.remove(store));
        unread
    }

    /// The values of the first thread's that `load` may give, if it reads the buffer.
    pub fn values(&self, kernel: &Function, load: Value) -> Option<Vec<Value>> {
        let values: Vec<_> = self.sources.get(&load)?.iter().map(|&store| kernel.operands(store)[1]).collect();
        values.iter().all(|&value| kernel.ty(value) == kernel.ty(load)).then_some(values)
    }
}

struct Search<'a> {
    kernel: &'a Function,
    cfg: &'a Cfg,
    first: Paths,
    stores: FxHashMap<Value, Use>,
}

impl Search<'_> {
    /// Walks back from `load` to the nearest store on each path. `None` if one covers only a part of it.
    fn last_stores(&self, load: Use) -> Option<Vec<Value>> {
        let overlaps = |store: &&Use| {
            store.offset < load.offset.saturating_add(load.size)
                && load.offset < store.offset.saturating_add(store.size)
        };
        let insts = |block: Block| &self.kernel.blocks[block].insts[..];
        let before = insts(load.block).split(|&inst| inst == load.inst).next()?;
        let (mut found, mut seen, mut work) = (Vec::new(), EntitySet::new(), vec![(load.block, before)]);
        while let Some((block, earlier)) = work.pop() {
            match earlier.iter().rev().filter_map(|inst| self.stores.get(inst)).find(overlaps) {
                Some(store) if (store.offset, store.size) == (load.offset, load.size) => found.push(store.inst),
                Some(_) => return None,
                None => {
                    let edges = self.cfg.incoming(block).iter().filter(|&&edge| self.first.take(edge));
                    work.extend(edges.filter(|edge| seen.insert(edge.from)).map(|edge| (edge.from, insts(edge.from))));
                }
            }
        }
        Some(found)
    }
}
