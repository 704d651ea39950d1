//! Folds constants, applies identities and shares equal computations, in one walk down the dominator tree.

mod bits;
mod rules;

use oxacc_ir::analysis::{Cfg, Dominators};
use oxacc_ir::{Block, EntitySet, Function, IntOp, Location, Op, Operands, Substitution, Type, Value, evaluate};
use rustc_hash::FxHashMap;

/// Returns whether anything changed. The control flow stays as it is.
pub fn run(function: &mut Function) -> bool {
    let cfg = Cfg::new(function);
    let dominators = Dominators::new(&cfg);
    let mut simplifier = Simplifier {
        block: function.entry,
        function,
        dominators: &dominators,
        location: Location::default(),
        known: FxHashMap::default(),
        fixed: EntitySet::new(),
    };
    let mut substitution = Substitution::default();
    for block in dominators.preorder(simplifier.block) {
        simplifier.block = block;
        for inst in std::mem::take(&mut simplifier.function.blocks[block].insts) {
            simplifier.function.operands_mut(inst).iter_mut().for_each(|arg| *arg = substitution.resolve(*arg));
            simplifier.location = simplifier.function.values[inst].location;
            substitution.replace(inst, simplifier.place(inst));
        }
    }
    substitution.apply(function);
    !substitution.is_empty()
}

struct Simplifier<'a> {
    function: &'a mut Function,
    dominators: &'a Dominators,
    block: Block,
    location: Location,
    /// The latest instance of each pure computation.
    known: FxHashMap<(Op, Type, Operands), (Value, Block)>,
    /// The addresses of slots and variables, plus constants. They are the same number in every thread, and are kept
    /// in the entry block, where they dominate every parameter that they flow into.
    fixed: EntitySet<Value>,
}

impl Simplifier<'_> {
    /// Finds a simpler or earlier value that equals `inst`, or else appends it to the current block.
    fn place(&mut self, inst: Value) -> Value {
        rules::order_operands(self.function, inst);
        let ty = self.function.ty(inst);
        let (op, operands) = self.function.inst(inst).map(|(op, args)| (op, Operands::from(args))).expect("an inst");
        if let Some(simpler) = self.fold(op, ty, &operands).or_else(|| self.apply_rules(op, ty, &operands)) {
            return simpler;
        }
        let is_fixed = match op {
            Op::SlotAddress(_) | Op::VariableAddress(_) | Op::ParameterAddress(_) => true,
            Op::ToGeneric(_) => self.fixed.contains(operands[0]),
            Op::Int(IntOp::Add) => self.fixed.contains(operands[0]) && self.function.as_const(operands[1]).is_some(),
            _ => false,
        };
        let home = if is_fixed { self.function.entry } else { self.block };
        if op.is_pure() {
            let known = self.known.entry((op, ty, operands)).or_insert((inst, home));
            if known.0 != inst && self.dominators.dominates(known.1, self.block) {
                return known.0;
            }
            *known = (inst, home);
        }
        if is_fixed {
            self.fixed.insert(inst);
        }
        self.function.blocks[home].insts.push(inst);
        inst
    }

    /// A new instruction, itself simplified.
    fn make(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        let inst = self.function.new_inst(op, ty, operands, self.location);
        self.place(inst)
    }

    fn fold(&mut self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        if !op.is_arithmetic() {
            return None;
        }
        let mut bits = [0; 3];
        for (bits, &operand) in bits.iter_mut().zip(operands) {
            *bits = self.function.as_const(operand)?;
        }
        let result = evaluate(op, ty, self.function.ty(operands[0]), bits);
        Some(self.function.constant(ty, result))
    }
}
