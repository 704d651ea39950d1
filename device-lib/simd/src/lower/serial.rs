//! Runs a conditional stretch of a region one lane after another, as scalar code, where vectors do not pay.
//!
//! Scattered accesses go lane by lane anyway. Under a mask they also work for the lanes that are off, and a sparse
//! row or a graph's frontier leaves most lanes off.

use oxacc_ir::analysis::EdgeId;
use oxacc_ir::{Block, Builder, Edge, EntitySet, Function, IntCondition, IntOp, Op, Terminator, Type, Value};
use oxacc_passes::analysis::Divergence;
use rustc_hash::FxHashMap;

use super::one_lane::OneLane;
use super::regions::{Regions, Work};

/// Adds to `once` what must then not be repeated by every lane.
pub fn run(kernel: &mut Function, once: &mut EntitySet<Value>) {
    let divergence = super::analyse(kernel, once);
    let schedule = &divergence.schedule;
    let regions = Regions::new(kernel, &schedule.cfg);
    let (mut taken, mut stretches) = (EntitySet::new(), Vec::new());
    for &first in &schedule.order {
        if let (Some(lanes), &[entry]) = (regions.of(first), schedule.cfg.incoming(first))
            && divergence.blocks[entry.from].splits
            && !taken.contains(first)
            && let Some(stretch) = Stretch::behind(kernel, &divergence, entry, lanes)
        {
            taken.extend(stretch.blocks.iter().copied());
            stretches.push(stretch);
        }
    }
    stretches.iter().for_each(|stretch| stretch.serialize(kernel, &divergence, once));
}

/// Blocks with one way in and one block after them.
struct Stretch {
    entry: EdgeId,
    blocks: Vec<Block>,
    exits: Vec<EdgeId>,
    /// The numbers of the region's lanes.
    lanes: Value,
}

impl Stretch {
    fn behind(kernel: &Function, divergence: &Divergence, entry: EdgeId, lanes: Value) -> Option<Self> {
        let (first, schedule) = (kernel.edge(entry).target, &divergence.schedule);
        let blocks: Vec<Block> = schedule.dominators.preorder(first).collect();
        let edges = blocks
            .iter()
            .flat_map(|&from| (0..kernel.successors(from).count()).map(move |index| EdgeId { from, index }));
        let exits: Vec<_> =
            edges.filter(|&edge| !schedule.dominators.dominates(first, kernel.edge(edge).target)).collect();
        let after = kernel.edge(*exits.first()?).target;
        let stays_in_region =
            blocks.iter().flat_map(|&block| kernel.insts(block)).all(|(_, op, _)| op != super::ops::LEAVE_REGION);
        let mut work = Work::default();
        blocks.iter().for_each(|&block| work.add_block(kernel, divergence, block));
        let is_closed = exits.iter().all(|&exit| kernel.edge(exit).target == after) && !schedule.doomed.contains(after);
        (is_closed && stays_in_region && work.is_scattered(schedule.loops.around(first).count())).then_some(Self {
            entry,
            blocks,
            exits,
            lanes,
        })
    }

    fn serialize(&self, kernel: &mut Function, divergence: &Divergence, once: &mut EntitySet<Value>) {
        let (mut own, mut used) = (EntitySet::new(), kernel.edge(self.entry).args.clone());
        for &block in &self.blocks {
            own.extend(kernel.blocks[block].params.iter().chain(&kernel.blocks[block].insts).copied());
            used.extend(kernel.insts(block).flat_map(|(_, _, operands)| operands));
            used.extend(kernel.blocks[block].terminator.uses());
            let effects = kernel.insts(block).filter(|(_, op, _)| super::ops::must_not_repeat(*op));
            once.extend(effects.map(|(inst, ..)| inst));
        }
        let after = kernel.edge(self.exits[0]).target;
        let types: Vec<Type> = kernel.blocks[after].params.iter().map(|&param| kernel.ty(param)).collect();
        let [start, head, latch] = [(); 3].map(|()| kernel.add_block());
        let left = kernel.add_param(head, Type::I32);
        let [so_far, results] =
            [head, latch].map(|block| Vec::from_iter(types.iter().map(|&ty| kernel.add_param(block, ty))));
        let mut onward = std::mem::replace(kernel.edge_mut(self.entry), start.into());
        self.exits.iter().for_each(|&exit| kernel.edge_mut(exit).target = latch);

        let builder = &mut Builder::new(kernel, start);
        let mut args = vec![builder.inst(Op::ActiveMask, Type::I32, &[])];
        args.extend(types.iter().map(|&ty| builder.constant(ty, 0)));
        builder.jump(Edge { target: head, args });

        builder.block = head;
        let below = builder.int_const(IntOp::Sub, left, 1);
        let rest = builder.int(IntOp::And, left, below);
        let lane = super::ops::lowest_lane(builder, left);
        let mut one_lane = OneLane::new(divergence, lane);
        let outside = used.into_iter().filter(|&value| !own.contains(value));
        let scalars: FxHashMap<_, _> = outside.map(|value| (value, one_lane.value(builder, value))).collect();
        let scalar = |value| scalars.get(&value).copied().unwrap_or(value);
        onward.args.iter_mut().for_each(|arg| *arg = scalar(*arg));
        builder.terminate(Terminator::Jump(onward));

        builder.block = latch;
        let is_own = builder.compare(IntCondition::Eq, self.lanes, lane);
        let gathered: Vec<_> = results.iter().zip(so_far).map(|(&new, old)| builder.select(is_own, new, old)).collect();
        let any_left = builder.compare_const(IntCondition::Ne, rest, 0);
        let again = Edge { target: head, args: [&[rest], &gathered[..]].concat() };
        builder.branch(any_left, again, Edge { target: after, args: gathered });
        self.blocks.iter().for_each(|&block| kernel.map_uses(block, scalar));
    }
}
