//! Expressions in a canonical form: two that are the same value here are equal whatever their unknowns are.

use oxacc_ir::{Def, Function, IntCondition, IntOp, Op, Type, Value, ValueData, evaluate};
use rustc_hash::FxHashMap;

use crate::analysis::Linear;

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Sum(Linear),
    Applied(Op, Type, Vec<Value>),
    Unknown(Value, u64),
}

pub struct Symbols {
    /// Holds the expressions, as instructions of no block.
    pub store: Function,
    known: FxHashMap<Key, Value>,
}

impl Symbols {
    /// The function's own values are the first unknowns.
    pub fn new(function: &Function) -> Self {
        Self { store: function.clone(), known: FxHashMap::default() }
    }

    /// What an instruction with an effect gives on one trip.
    pub fn unknown(&mut self, inst: Value, trip: u64) -> Value {
        let data = ValueData { def: Def::Param, ..self.store.values[inst].clone() };
        *self.known.entry(Key::Unknown(inst, trip)).or_insert_with(|| self.store.values.push(data))
    }

    /// The result of a pure operation.
    pub fn apply(&mut self, mut op: Op, ty: Type, mut operands: Vec<Value>) -> Value {
        let bits: Option<Vec<u64>> = operands.iter().map(|&operand| self.store.as_const(operand)).collect();
        if let Some(mut bits) = bits.filter(|_| op.is_arithmetic()) {
            bits.resize(3, 0);
            return self.store.constant(ty, evaluate(op, ty, self.store.ty(operands[0]), [bits[0], bits[1], bits[2]]));
        }
        // A constant goes on the right.
        let order = |value: &Value| (self.store.as_const(*value).is_some(), *value);
        if operands.len() == 2 && order(&operands[0]) > order(&operands[1]) {
            if let Op::IntCompare(condition) = op {
                op = Op::IntCompare(condition.swapped());
                operands.reverse();
            } else if oxacc_ir::Combine::of(op).is_some() {
                operands.reverse();
            }
        }
        if let Op::IntCompare(IntCondition::Eq | IntCondition::Ne) = op {
            let compared = self.store.ty(operands[0]);
            operands = vec![self.apply(Op::Int(IntOp::Sub), compared, operands), self.store.constant(compared, 0)];
        }
        let inst = self.store.new_inst(op, ty, &operands, Default::default());
        let is_linear =
            matches!(op, Op::Int(IntOp::Add | IntOp::Sub | IntOp::Mul | IntOp::Shl | IntOp::Xor)) && ty.is_int();
        let sum =
            is_linear.then(|| Linear::of(&self.store, inst, &|_| false)).filter(|sum| !sum.terms.contains_key(&inst));
        let key = match sum {
            Some(sum) if sum.terms.is_empty() => return self.store.constant(ty, sum.constant),
            Some(sum) if let (0, &[(&term, &1)]) = (sum.constant, &Vec::from_iter(&sum.terms)[..]) => return term,
            Some(sum) => Key::Sum(sum),
            None => Key::Applied(op, ty, operands),
        };
        *self.known.entry(key).or_insert(inst)
    }

    /// The negation of a comparison of integers.
    pub fn negated(&mut self, condition: Value) -> Option<Value> {
        let (Op::IntCompare(comparison), operands) = self.store.inst(condition)? else { return None };
        Some(self.apply(Op::IntCompare(comparison.negated()), Type::Bool, operands.to_vec()))
    }
}
