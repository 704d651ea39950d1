//! Describes varying values by uniform ones: what lane 0 has and, for a progression, its stride and whether it holds.
//!
//! Each is built on demand, beside the value that it describes. What is then unused of the original dies.

use oxacc_ir::{Block, Builder, Conversion, EntitySet, Function, IntCondition, IntOp, Op, SecondaryMap, Special};
use oxacc_ir::{Substitution, Type, Value, WARP_SIZE};
use oxacc_passes::analysis::Divergence;
use oxacc_passes::ladders::broadcast_source;
use rustc_hash::FxHashMap;

use super::ops;
use super::regions::Regions;
use super::strides::{Stride, Strides};

/// Replaces each broadcast from lane 0 with the uniform computation of that lane's value.
pub fn push_broadcasts(kernel: &mut Function, once: &EntitySet<Value>) {
    let divergence = super::analyse(kernel, once);
    let mut lanes = Lanes::new(kernel, &divergence);
    lanes.answer_queries();
    lanes.finish();
}

/// One of the descriptions of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Aspect {
    /// Lane 0's value. For a progression it is defined even while that lane is off.
    First,
    /// The stride of a progression.
    Stride,
    /// True only if it really is one.
    Holds,
}

/// Builds descriptions in one kernel.
pub struct Lanes<'a> {
    /// The kernel.
    pub kernel: &'a mut Function,
    /// Its strides.
    pub strides: Strides,
    divergence: &'a Divergence,
    homes: SecondaryMap<Value, Option<Block>>,
    built: FxHashMap<(Value, Aspect), Value>,
    /// The new instructions that are to follow each value.
    followers: FxHashMap<Value, Vec<Value>>,
    regions: Regions,
    scratch: Block,
    substitution: Substitution,
}

impl<'a> Lanes<'a> {
    /// Starts on a kernel that is unchanged since `divergence`.
    pub fn new(kernel: &'a mut Function, divergence: &'a Divergence) -> Self {
        let mut homes = SecondaryMap::new();
        for (value, home) in divergence.schedule.cfg.homes(kernel).iter() {
            homes[value] = home.expand();
        }
        let (strides, scratch) = (Strides::new(kernel, divergence), kernel.add_block());
        let regions = Regions::new(kernel, &divergence.schedule.cfg);
        let (built, followers, substitution) = Default::default();
        Self { kernel, strides, divergence, homes, regions, built, followers, scratch, substitution }
    }

    /// Replaces the instructions that ask for a description, and the shuffles of uniform values.
    pub fn answer_queries(&mut self) {
        let insts = self.divergence.schedule.cfg.insts(self.kernel);
        let queries = insts.filter_map(|(inst, op, operands)| Some((inst, op, *operands.first()?)));
        for (inst, op, value) in queries.collect::<Vec<_>>() {
            let answer = match op {
                Op::Shuffle(_) if !self.divergence.varies(value) => value,
                Op::Shuffle(_) if broadcast_source(self.kernel, inst).is_some() => self.get(value, Aspect::First),
                ops::STRIDE_OF | ops::IS_PROGRESSION if !self.strides.is_regular(value) => {
                    self.kernel.constant(self.kernel.ty(inst), 0)
                }
                ops::STRIDE_OF => self.get(value, Aspect::Stride),
                ops::IS_PROGRESSION => self.get(value, Aspect::Holds),
                _ => continue,
            };
            self.substitution.replace(inst, answer);
        }
    }

    /// Puts what was built into its blocks.
    pub fn finish(mut self) {
        for &block in &self.divergence.schedule.order {
            let data = &mut self.kernel.blocks[block];
            let mut following = |value| self.followers.remove(&value).unwrap_or_default();
            let mut insts: Vec<Value> = Vec::new();
            // A parameter's description is computed from no other instruction of the block.
            data.params.iter().for_each(|&param| insts.extend(following(param)));
            for &inst in &data.insts {
                insts.push(inst);
                insts.extend(following(inst));
            }
            data.insts = insts;
        }
        self.substitution.apply(self.kernel);
    }

    /// A description of a value. All but the first need a regular one.
    pub fn get(&mut self, value: Value, aspect: Aspect) -> Value {
        let ty = if aspect == Aspect::Holds { Type::Bool } else { self.kernel.ty(value) };
        let is_lane = matches!(self.kernel.op(value), Some(Op::Special(Special::Lane) | ops::ENTER_REGION));
        match (aspect, self.divergence.varies(value)) {
            (Aspect::First, false) => return value,
            (Aspect::First, _) if is_lane => return self.kernel.constant(ty, 0),
            (Aspect::Stride, _) if let Stride::Constant(stride) = self.strides.of(value) => {
                return self.kernel.constant(ty, stride as u64);
            }
            (Aspect::Holds, varies) if !varies || is_lane => return self.kernel.constant(ty, 1),
            _ if let Some(&built) = self.built.get(&(value, aspect)) => return built,
            _ => {}
        }
        let home = self.homes[value].expect("a varying value has a block");
        let built = match self.kernel.inst(value).map(|(op, operands)| (op, operands.to_vec())) {
            None if !self.divergence.blocks[home].merges => self.param(home, value, aspect, ty),
            None if let Stride::Constant(stride) = self.strides.of(value) => self.joined(value, aspect, stride),
            Some((op, operands)) if aspect == Aspect::Stride => self.stride(value, op, &operands),
            Some((op, operands)) if aspect == Aspect::Holds => self.holds(value, op, &operands),
            Some((op, operands)) if op.is_pure() && !matches!(op, Op::Float(..)) && !self.is_ladder(&operands) => {
                let firsts: Vec<_> = operands.iter().map(|&operand| self.get(operand, aspect)).collect();
                self.after(value, |builder| builder.inst(op, ty, &firsts))
            }
            _ => self.after(value, |builder| ops::broadcast(builder, value)),
        };
        self.built.insert((value, aspect), built);
        built
    }

    /// A step of a shuffle ladder is left for [`oxacc_passes::ladders`] to find.
    fn is_ladder(&self, operands: &[Value]) -> bool {
        operands.iter().any(|&operand| self.kernel.op(operand) == Some(Op::Shuffle(oxacc_ir::ShuffleMode::Down)))
    }

    fn after(&mut self, value: Value, build: impl FnOnce(&mut Builder<'_>) -> Value) -> Value {
        let built = build(&mut Builder::new(self.kernel, self.scratch));
        self.followers.entry(value).or_default().append(&mut self.kernel.blocks[self.scratch].insts);
        built
    }

    fn param(&mut self, block: Block, param: Value, aspect: Aspect, ty: Type) -> Value {
        let position = self.kernel.blocks[block].params.iter().position(|&other| other == param).expect("its block");
        let new_position = self.kernel.blocks[block].params.len();
        let (described, placeholder) = (self.kernel.add_param(block, ty), self.kernel.undefined(ty));
        self.built.insert((param, aspect), described);
        let edges = self.divergence.schedule.cfg.incoming(block);
        edges.iter().for_each(|&edge| self.kernel.edge_mut(edge).args.push(placeholder));
        for &edge in edges {
            let arg = self.get(self.kernel.edge(edge).args[position], aspect);
            self.kernel.edge_mut(edge).args[new_position] = arg;
        }
        described
    }

    /// Where lanes join, the progression is that of the first lane that is on, and the others are checked against it.
    fn joined(&mut self, value: Value, aspect: Aspect, stride: i64) -> Value {
        let home = self.homes[value].expect("a parameter has a block");
        let lanes = self.regions.of(home);
        let first = (aspect == Aspect::Holds).then(|| self.get(value, Aspect::First));
        self.after(value, |builder| {
            let active = builder.inst(Op::ActiveMask, Type::I32, &[]);
            let lanes = lanes.unwrap_or_else(|| builder.special(Special::Lane));
            let lanes = builder.resize(builder.ty(value), false, lanes);
            let offsets = builder.int_const(IntOp::Mul, lanes, stride);
            let firsts = builder.int(IntOp::Sub, value, offsets);
            match first {
                None => {
                    let lane = ops::lowest_lane(builder, active);
                    ops::from_lane(builder, firsts, lane)
                }
                Some(first) => {
                    let agrees = builder.compare(IntCondition::Eq, firsts, first);
                    builder.inst(Op::Vote(oxacc_ir::VoteMode::All), Type::Bool, &[agrees, active])
                }
            }
        })
    }

    /// Every operation that keeps a progression is linear in its varying operands.
    fn stride(&mut self, value: Value, op: Op, operands: &[Value]) -> Value {
        let is_factor = |this: &Self, position: usize| match op {
            Op::Int(IntOp::Mul | IntOp::Shl) => !this.divergence.varies(operands[position]),
            _ => op == Op::Select && position == 0,
        };
        let mut parts = operands.to_vec();
        for (position, part) in parts.iter_mut().enumerate() {
            if !is_factor(self, position) {
                *part = self.get(*part, Aspect::Stride);
            }
        }
        let op = if op == Op::Convert(Conversion::ZeroExtend) { Op::Convert(Conversion::SignExtend) } else { op };
        self.after(value, |builder| builder.inst(op, builder.ty(value), &parts))
    }

    fn holds(&mut self, value: Value, op: Op, operands: &[Value]) -> Value {
        let mut conditions: Vec<_> = operands.iter().map(|&operand| self.get(operand, Aspect::Holds)).collect();
        if let Op::Convert(extension @ (Conversion::ZeroExtend | Conversion::SignExtend)) = op {
            let [first, stride] = [Aspect::First, Aspect::Stride].map(|aspect| self.get(operands[0], aspect));
            // It runs one way, so it did not wrap if the last lane's value is still in range.
            conditions.push(self.after(value, |builder| {
                let signed = extension == Conversion::SignExtend;
                let (wide_first, wide_stride) =
                    (builder.resize(Type::I64, signed, first), builder.resize(Type::I64, true, stride));
                let span = builder.int_const(IntOp::Mul, wide_stride, (WARP_SIZE - 1).into());
                let last = builder.int(IntOp::Add, wide_first, span);
                let narrow = builder.resize(builder.ty(first), false, last);
                let wrapped = builder.resize(Type::I64, signed, narrow);
                builder.compare(IntCondition::Eq, last, wrapped)
            }));
        }
        self.after(value, |builder| {
            conditions.into_iter().reduce(|a, b| builder.int(IntOp::And, a, b)).expect("it has operands")
        })
    }
}
