//! Proves, at each launch, that a kernel's last gangs would do nothing.
//!
//! The code from a kernel's entry up to its first effects and loops is copied into a small circuit whose output is
//! "some thread may get that far". A launch evaluates the circuit on intervals, with the whole span of gangs in question
//! as one input. It needs no pattern for how a compiler deals out a loop, and arithmetic that could wrap only makes it
//! say "maybe".

use oxacc_ir::analysis::{Cfg, EdgeId};
use oxacc_ir::{Axis, Block, Function, IntCondition, IntOp, Op, Special, Terminator, Type, Value};
use oxacc_machine::LaunchShape;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::range::Range;
use super::{Buffer, Dims, Threads, accumulations, broadcast_source, identity, is_roll_call};
use crate::plan::Word;

/// A larger circuit would cost more time at each launch than it could save.
const MAX_NODES: usize = 256;

/// The classes of threads whose values are followed: a broadcast hands those of one class to another.
const CLASSES: [Threads; 3] = [Threads::All, Threads::FirstLanes, Threads::First];

/// The position of a node in the circuit. Operands come before their uses.
type NodeId = usize;
/// A node for each of [`CLASSES`].
type PerClass = [NodeId; 3];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Node {
    Known(Range),
    Word(Word),
    Special(Special, Threads),
    /// An operation, with the types of its result and its first operand.
    Apply(Op, Type, Type, SmallVec<NodeId, 3>),
    /// Pairs of a condition and a value: the union of the values whose conditions may hold.
    Merge(Type, Vec<NodeId>),
}

impl Node {
    fn inputs(&mut self) -> &mut [NodeId] {
        match self {
            Self::Apply(.., inputs) => inputs,
            Self::Merge(_, inputs) => inputs,
            _ => &mut [],
        }
    }
}

/// The circuit. Its last node is its output.
#[derive(Clone, Debug)]
pub(crate) struct Idleness {
    nodes: Vec<Node>,
    /// An idle gang may still add nothing to a reduction, so one of them must run, to leave a NaN or a zero's sign as
    /// all of them would have.
    keeps_one: bool,
}

impl Idleness {
    /// `words` gives the word that each of the kernel's loads of a parameter reads.
    pub fn new(kernel: &Function, dims: Dims, buffer: &Buffer, words: &FxHashMap<Value, Word>) -> Option<Self> {
        let cfg = Cfg::new(kernel);
        let accumulations = accumulations(kernel, &cfg);
        let mut tracer = Tracer {
            kernel,
            dims,
            buffer,
            words,
            nodes: Vec::new(),
            known: FxHashMap::default(),
            values: FxHashMap::default(),
            edges: FxHashMap::default(),
        };
        let mut busy = tracer.truth(false);
        for &block in cfg.order() {
            let Some(reached) = tracer.enter(&cfg, block) else { continue };
            let starts_loop = cfg.predecessors(block).any(|from| cfg.position(from) >= cfg.position(block));
            let is_harmless = |(inst, op, _): (Value, Op, _)| {
                op.is_removable()
                    || op.is_collective()
                    || buffer.stores.contains(inst)
                    || accumulations.contains_key(&inst)
            };
            let traps = matches!(kernel.blocks[block].terminator, Terminator::Trap(_) | Terminator::Unreachable);
            if starts_loop || traps || !kernel.insts(block).all(is_harmless) {
                busy = tracer.logic(IntOp::Or, busy, reached[0]);
                continue;
            }
            for (inst, op, operands) in kernel.insts(block) {
                if let Some(&combine) = accumulations.get(&inst) {
                    let ty = kernel.ty(inst);
                    let inputs = [
                        tracer.value(operands[1])[0],
                        tracer.add(Node::Known(Range::exactly(ty, identity(combine, ty)))),
                    ];
                    let counts = tracer.add(Node::Apply(
                        Op::IntCompare(IntCondition::Ne),
                        Type::Bool,
                        ty.as_int(),
                        inputs[..].into(),
                    ));
                    let contributes = tracer.logic(IntOp::And, reached[0], counts);
                    busy = tracer.logic(IntOp::Or, busy, contributes);
                }
                tracer.follow(inst, op, operands);
            }
            tracer.leave(block, reached);
        }
        let nodes = needed_for(tracer.nodes, busy);
        (nodes.len() <= MAX_NODES).then_some(Self { nodes, keeps_one: !accumulations.is_empty() })
    }

    /// How many gangs to launch: all of them, or a power of two beyond which they are idle.
    pub fn gangs_to_launch(&self, shape: LaunchShape, word: impl Fn(Word) -> Option<u64>) -> u32 {
        let suffices = |exponent: u32| !self.may_be_busy((1 << exponent) - u32::from(self.keeps_one), shape, &word);
        let Some(mut enough) = shape.grid.x.saturating_sub(1).checked_ilog2().filter(|&most| suffices(most)) else {
            return shape.grid.x;
        };
        let mut least = 0;
        while least < enough {
            let middle = least.midpoint(enough);
            if suffices(middle) { enough = middle } else { least = middle + 1 }
        }
        1 << enough
    }

    /// Whether any gang from `first` on might have an effect.
    fn may_be_busy(&self, first: u32, shape: LaunchShape, word: impl Fn(Word) -> Option<u64>) -> bool {
        let mut ranges = SmallVec::<Range, MAX_NODES>::new();
        for node in &self.nodes {
            ranges.push(match node {
                Node::Known(range) => *range,
                Node::Word(which) => word(*which).map_or(Range::any(Type::I64), |bits| Range::exactly(Type::I64, bits)),
                Node::Special(special, threads) => match *special {
                    Special::Block(Axis::X) => Range::between(first, shape.grid.x),
                    Special::Thread(axis) => threads.positions(axis, shape.block.along(axis)),
                    Special::BlockSize(axis) => Range::exactly(Type::I32, shape.block.along(axis).into()),
                    Special::GridSize(axis) => Range::exactly(Type::I32, shape.grid.along(axis).into()),
                    _ => Range::any(Type::I32),
                },
                Node::Apply(op, ty, from, inputs) => {
                    Range::apply(*op, *ty, *from, &inputs.iter().map(|&id| ranges[id]).collect::<SmallVec<_, 3>>())
                }
                Node::Merge(ty, inputs) => {
                    let possible = inputs.as_chunks().0.iter().filter(|&&[condition, _]| ranges[condition].high == 1);
                    possible.map(|&[_, value]| ranges[value]).reduce(Range::union).unwrap_or(Range::any(*ty))
                }
            });
        }
        ranges.last().is_none_or(|busy| busy.high == 1)
    }
}

/// The nodes that `output` depends on, renumbered, with `output` last.
fn needed_for(mut nodes: Vec<Node>, output: NodeId) -> Vec<Node> {
    let mut is_needed = vec![false; output + 1];
    is_needed[output] = true;
    for id in (0..=output).rev() {
        if is_needed[id] {
            nodes[id].inputs().iter().for_each(|&input| is_needed[input] = true);
        }
    }
    let (mut kept, mut new_ids) = (Vec::new(), Vec::new());
    for (mut node, is_needed) in nodes.into_iter().zip(is_needed) {
        new_ids.push(kept.len());
        if is_needed {
            node.inputs().iter_mut().for_each(|input| *input = new_ids[*input]);
            kept.push(node);
        }
    }
    kept
}

/// Copies code into the circuit, block by block in reverse postorder.
struct Tracer<'a> {
    kernel: &'a Function,
    dims: Dims,
    buffer: &'a Buffer,
    words: &'a FxHashMap<Value, Word>,
    nodes: Vec<Node>,
    known: FxHashMap<Node, NodeId>,
    values: FxHashMap<Value, PerClass>,
    /// Whether a thread may take each edge that has been traced.
    edges: FxHashMap<EdgeId, PerClass>,
}

impl Tracer<'_> {
    fn add(&mut self, node: Node) -> NodeId {
        *self.known.entry(node).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            self.nodes.len() - 1
        })
    }

    fn truth(&mut self, holds: bool) -> NodeId {
        self.add(Node::Known(Range::exactly(Type::Bool, holds.into())))
    }

    fn logic(&mut self, op: IntOp, a: NodeId, b: NodeId) -> NodeId {
        if a == self.truth(op == IntOp::And) {
            return b;
        }
        self.add(Node::Apply(Op::Int(op), Type::Bool, Type::Bool, [a, b][..].into()))
    }

    fn value(&mut self, value: Value) -> PerClass {
        self.values.get(&value).copied().unwrap_or_else(|| {
            let ty = self.kernel.ty(value);
            [self.add(Node::Known(self.kernel.as_const(value).map_or(Range::any(ty), |bits| Range::exactly(ty, bits))));
                3]
        })
    }

    /// Traces a block's parameters, and gives whether a thread may get there. `None` if no traced edge leads there.
    fn enter(&mut self, cfg: &Cfg, block: Block) -> Option<PerClass> {
        let kernel = self.kernel;
        if block == kernel.entry {
            return Some([self.truth(true); 3]);
        }
        let edges: Vec<_> =
            cfg.incoming(block).iter().filter_map(|edge| Some((*edge, *self.edges.get(edge)?))).collect();
        for (position, &param) in kernel.blocks[block].params.iter().enumerate() {
            let args = edges.iter().map(|&(edge, taken)| (taken, kernel.edge(edge).args[position]));
            let args: Vec<_> = args
                .filter(|&(_, arg)| !kernel.is_undefined(arg))
                .map(|(taken, arg)| (taken, self.value(arg)))
                .collect();
            let merged = std::array::from_fn(|class| {
                let inputs = args.iter().flat_map(|(taken, value)| [taken[class], value[class]]);
                self.add(Node::Merge(kernel.ty(param), inputs.collect()))
            });
            self.values.insert(param, merged);
        }
        edges
            .into_iter()
            .map(|(_, taken)| taken)
            .reduce(|a, b| std::array::from_fn(|class| self.logic(IntOp::Or, a[class], b[class])))
    }

    fn follow(&mut self, inst: Value, op: Op, operands: &[Value]) {
        let (kernel, ty) = (self.kernel, self.kernel.ty(inst));
        let inputs: SmallVec<PerClass, 4> = operands.iter().map(|&operand| self.value(operand)).collect();
        let nodes = match op {
            _ if let Some(&word) = self.words.get(&inst) => [self.add(Node::Word(word)); 3],
            _ if op.is_arithmetic() => std::array::from_fn(|class| {
                self.add(Node::Apply(op, ty, kernel.ty(operands[0]), inputs.iter().map(|input| input[class]).collect()))
            }),
            Op::Special(special @ Special::Thread(_)) => {
                CLASSES.map(|threads| self.add(Node::Special(special, threads)))
            }
            Op::Special(special) if ty == Type::I32 => [self.add(Node::Special(special, Threads::All)); 3],
            Op::Shuffle(_) if broadcast_source(kernel, inst).is_some() && self.dims.is_one_warp_wide() => {
                let [_, first_lanes, first] = inputs[0];
                [first_lanes, first_lanes, first]
            }
            _ if is_roll_call(kernel, inst) => [self.add(Node::Known(Range::exactly(ty, u64::MAX))); 3],
            Op::Shuffle(_) => [inputs[0][0]; 3],
            Op::Load(_) if let Some(stored) = self.buffer.values(kernel, inst) => {
                let pairs = stored.into_iter().flat_map(|value| [self.truth(true), self.value(value)[2]]).collect();
                [self.add(Node::Merge(ty, pairs)); 3]
            }
            _ => return,
        };
        self.values.insert(inst, nodes);
    }

    fn leave(&mut self, from: Block, reached: PerClass) {
        let Terminator::Branch { condition, .. } = self.kernel.blocks[from].terminator else {
            self.edges.insert(EdgeId { from, index: 0 }, reached);
            return;
        };
        let (holds, yes) = (self.value(condition), self.truth(true));
        let fails = holds.map(|holds| self.logic(IntOp::Xor, holds, yes));
        for (index, condition) in [holds, fails].into_iter().enumerate() {
            let taken = std::array::from_fn(|class| self.logic(IntOp::And, reached[class], condition[class]));
            self.edges.insert(EdgeId { from, index }, taken);
        }
    }
}
