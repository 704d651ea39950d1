//! Which kinds of memory each generic address can lead to.
//!
//! Local memory is reached differently from the rest, so an access that could go either way needs a test. This follows
//! addresses through the whole program, and through memory by kind, without regard to order.

use std::collections::BTreeMap;

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Conversion, Def, Function, FunctionId, IntOp, Op, SecondaryMap, Space, Terminator, Value};
use oxacc_passes::Program;

/// A set of the constants below.
pub type Kinds = u8;
/// Global memory, or a number that is no address.
pub const OTHER: Kinds = 1;
/// Local memory.
pub const LOCAL: Kinds = 2;
/// Shared memory.
pub const SHARED: Kinds = 4;
/// Not just an address plus an offset. GCC reaches one array through its distance from another, so it may lead anywhere.
const MIXED: Kinds = 8;

/// The result of the analysis.
#[derive(Default)]
pub struct Pointees {
    values: BTreeMap<FunctionId, SecondaryMap<Value, Kinds>>,
    returned: BTreeMap<FunctionId, Kinds>,
    /// What is stored in each kind of memory.
    contents: BTreeMap<Kinds, Kinds>,
    changed: bool,
}

impl Pointees {
    /// Analyses the program.
    pub fn new(program: &Program) -> Self {
        let mut this = Self { changed: true, ..Self::default() };
        let graphs: Vec<Cfg> = program.functions.values().map(Cfg::new).collect();
        while std::mem::take(&mut this.changed) {
            for ((&id, function), cfg) in program.functions.iter().zip(&graphs) {
                this.visit(program, id, function, cfg);
            }
        }
        this
    }

    /// Where an access in a space through `address` can go.
    pub fn reached(&self, id: FunctionId, function: &Function, space: Space, address: Value) -> Kinds {
        match (space, self.kinds(id, function, address)) {
            (Space::Local, _) => LOCAL,
            (Space::Shared, _) => SHARED,
            (Space::Generic, kinds) if kinds & MIXED != 0 => kinds & !MIXED | OTHER,
            (Space::Generic, kinds) => kinds,
            _ => OTHER,
        }
    }

    fn kinds(&self, id: FunctionId, function: &Function, value: Value) -> Kinds {
        match function.values[value].def {
            Def::Const(_) => OTHER,
            _ => self.values.get(&id).map_or(0, |values| values[value]),
        }
    }

    fn add(&mut self, id: FunctionId, value: Value, kinds: Kinds) {
        grow(&mut self.values.entry(id).or_default()[value], kinds, &mut self.changed);
    }

    fn visit(&mut self, program: &Program, id: FunctionId, function: &Function, cfg: &Cfg) {
        for &block in cfg.order() {
            for (inst, op, operands) in function.insts(block) {
                let kinds: Vec<Kinds> = operands.iter().map(|&operand| self.kinds(id, function, operand)).collect();
                let result = if let Some(access) = op.access() {
                    self.access(self.reached(id, function, access.space, operands[0]), &kinds[1..])
                } else if let Op::Call(callee) = op {
                    let params = program.functions[&callee].params();
                    params.iter().zip(kinds).for_each(|(&param, kinds)| self.add(callee, param, kinds));
                    self.returned.get(&callee).copied().unwrap_or(0)
                } else {
                    computed(op, &kinds)
                };
                self.add(id, inst, result);
            }
            let terminator = &function.blocks[block].terminator;
            for edge in terminator.edges() {
                for (&param, &arg) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                    self.add(id, param, self.kinds(id, function, arg));
                }
            }
            if let Terminator::Return(Some(value)) = *terminator {
                let kinds = self.kinds(id, function, value);
                grow(self.returned.entry(id).or_default(), kinds, &mut self.changed);
            }
        }
    }

    fn access(&mut self, reached: Kinds, stored: &[Kinds]) -> Kinds {
        let mut loaded = OTHER;
        for memory in [OTHER, LOCAL, SHARED].into_iter().filter(|memory| reached & memory != 0) {
            let contents = self.contents.entry(memory).or_default();
            stored.iter().for_each(|&kinds| grow(contents, kinds, &mut self.changed));
            loaded |= *contents;
        }
        loaded
    }
}

fn grow(set: &mut Kinds, more: Kinds, changed: &mut bool) {
    *changed |= more & !*set != 0;
    *set |= more;
}

fn computed(op: Op, operands: &[Kinds]) -> Kinds {
    let special = |kinds: Kinds| kinds & !OTHER;
    let all = operands.iter().fold(0, |all, kinds| all | kinds);
    match (op, operands) {
        (Op::ToGeneric(Space::Local), _) => LOCAL,
        (Op::ToGeneric(Space::Shared), _) => SHARED,
        (Op::Select, &[_, a, b]) => a | b,
        (Op::Shuffle(_) | Op::Convert(Conversion::Bitcast), &[a, ..]) => a,
        (Op::Int(IntOp::Add), &[a, b]) if special(a) == 0 || special(b) == 0 => special(all) | a & b,
        (Op::Int(IntOp::Sub), &[a, b]) if special(b) == 0 => a,
        (Op::Int(_) | Op::Convert(Conversion::Truncate | Conversion::ZeroExtend | Conversion::SignExtend), _)
            if special(all) != 0 =>
        {
            all | OTHER | MIXED
        }
        _ => OTHER,
    }
}
