//! Runs the unrolled loop and the rolled one side by side on symbols, along every path.
//!
//! They must make the same accesses and calls, take the same branches, and arrive with the same values. The rolled loop
//! also tests after trips where the other does not; the trip count says that those tests let it go on.

use oxacc_ir::analysis::{Cfg, Dominators};
use oxacc_ir::{Block, Def, Edge, Function, Op, Terminator, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Unrolled;
use super::guess::Rolled;
use super::symbols::Symbols;

/// Paths can multiply with the copies, so give up after this many steps.
const MOST_STEPS: usize = 20_000;

/// Whether the two do the same, given that the trip count is the selector plus `lag`, modulo the number of copies.
pub fn agree(original: &Function, unrolled: &Unrolled, rolled: &Rolled, lag: u64) -> bool {
    let mut simulation = Simulation {
        unrolled,
        latch: rolled.latch,
        symbols: Symbols::new(&rolled.function),
        steps: 0,
        seen: FxHashSet::default(),
    };
    let at = |(function, dominators), block, at| Cursor {
        function,
        dominators,
        block,
        at,
        values: FxHashMap::default(),
        arrived: false,
    };
    let trees = [original, &rolled.function].map(|function| Dominators::new(&Cfg::new(function)));
    let functions = [(original, &trees[0]), (&rolled.function, &trees[1])];
    let enters_alike = (0..unrolled.copies).all(|selector| {
        let mut pair = functions.map(|it| at(it, unrolled.chooser, it.0.blocks[unrolled.chooser].insts.len()));
        let known = simulation.symbols.store.constant(original.ty(unrolled.selector), selector);
        pair[0].values.insert(unrolled.selector, known);
        simulation.seen.clear();
        simulation.follow(pair, (selector + lag) % unrolled.copies).is_some()
    });
    simulation.seen.clear();
    enters_alike && simulation.follow(functions.map(|it| at(it, unrolled.header, 0)), unrolled.copies).is_some()
}

/// A place in one of the two functions.
#[derive(Clone)]
struct Cursor<'a> {
    function: &'a Function,
    dominators: &'a Dominators,
    block: Block,
    at: usize,
    values: FxHashMap<Value, Value>,
    /// It has just come to the header or the exit.
    arrived: bool,
}

/// A block, and the values that can still be used after it.
type State = (Block, Vec<Option<Value>>);

impl Cursor<'_> {
    fn state(&self) -> State {
        let above = std::iter::successors(Some(self.block), |&block| self.dominators.parent(block));
        let defined =
            above.flat_map(|block| self.function.blocks[block].params.iter().chain(&self.function.blocks[block].insts));
        (self.block, defined.map(|value| self.values.get(value).copied()).collect())
    }
}

/// Where a cursor cannot go on by itself.
#[derive(PartialEq, Eq)]
enum Stop {
    Effect(Op, Type, Vec<Value>),
    Branch(Value),
    Arrival(Block, Vec<Value>),
}

struct Simulation<'a> {
    unrolled: &'a Unrolled,
    latch: Block,
    symbols: Symbols,
    steps: usize,
    seen: FxHashSet<(u64, State, State)>,
}

impl Simulation<'_> {
    /// Follows both until the rolled loop has made `trips` trips, when they must be at the same place.
    fn follow(&mut self, [mut own, mut rolled]: [Cursor<'_>; 2], mut trips: u64) -> Option<()> {
        loop {
            self.steps = Some(self.steps + 1).filter(|&steps| steps < MOST_STEPS)?;
            let expected = self.advance(&mut rolled)?;
            let is_test = rolled.block == self.latch && matches!(expected, Stop::Branch(_));
            match expected {
                Stop::Arrival(block, _) if block == self.unrolled.header && trips > 0 => rolled.arrived = false,
                Stop::Branch(_) if is_test && trips > 1 => {
                    trips -= 1;
                    self.take(&mut rolled, 0);
                }
                Stop::Branch(condition) => {
                    let Stop::Branch(other) = self.advance(&mut own)? else { return None };
                    let is_swapped = other != condition;
                    (!is_swapped || self.symbols.negated(other)? == condition).then_some(())?;
                    // Paths that have joined again need following only once.
                    if !self.seen.insert((trips, own.state(), rolled.state())) {
                        return Some(());
                    }
                    return [0, 1].into_iter().try_for_each(|way| {
                        let mut pair = [own.clone(), rolled.clone()];
                        self.take(&mut pair[0], way ^ usize::from(is_swapped));
                        self.take(&mut pair[1], way);
                        self.follow(pair, if is_test { 0 } else { trips })
                    });
                }
                _ if self.advance(&mut own)? != expected => return None,
                Stop::Arrival(..) => return Some(()),
                Stop::Effect(..) => {
                    let result = self.symbols.unknown(rolled.function.blocks[rolled.block].insts[rolled.at], trips);
                    for cursor in [&mut own, &mut rolled] {
                        cursor.values.insert(cursor.function.blocks[cursor.block].insts[cursor.at], result);
                        cursor.at += 1;
                    }
                }
            }
        }
    }

    fn advance(&mut self, cursor: &mut Cursor<'_>) -> Option<Stop> {
        loop {
            self.steps += 1;
            let data = &cursor.function.blocks[cursor.block];
            if cursor.arrived {
                return Some(Stop::Arrival(cursor.block, self.values(cursor, &data.params)));
            }
            for &inst in &data.insts[cursor.at..] {
                let ((op, operands), ty) = (cursor.function.inst(inst)?, cursor.function.ty(inst));
                let operands = self.values(cursor, operands);
                if !op.is_pure() {
                    return Some(Stop::Effect(op, ty, operands));
                }
                cursor.values.insert(inst, self.symbols.apply(op, ty, operands));
                cursor.at += 1;
            }
            let way = match data.terminator {
                Terminator::Jump(_) if self.steps < MOST_STEPS => 0,
                Terminator::Branch { condition, .. } if self.steps < MOST_STEPS => {
                    let condition = self.value(cursor, condition);
                    let Some(holds) = self.symbols.store.as_const(condition) else {
                        return Some(Stop::Branch(condition));
                    };
                    usize::from(holds == 0)
                }
                _ => return None,
            };
            self.take(cursor, way);
        }
    }

    fn take(&mut self, cursor: &mut Cursor<'_>, way: usize) {
        let Edge { target, args } = &cursor.function.blocks[cursor.block].terminator.edges()[way];
        let (args, data) = (self.values(cursor, args), &cursor.function.blocks[*target]);
        cursor.values.extend(data.params.iter().copied().zip(args));
        (cursor.block, cursor.at) = (*target, 0);
        cursor.arrived = [self.unrolled.header, self.unrolled.exit].contains(target);
    }

    fn values(&mut self, cursor: &mut Cursor<'_>, values: &[Value]) -> Vec<Value> {
        values.iter().map(|&value| self.value(cursor, value)).collect()
    }

    /// What a cursor has not passed was computed before it started.
    fn value(&mut self, cursor: &mut Cursor<'_>, value: Value) -> Value {
        let ty = cursor.function.ty(value);
        let symbol = match &cursor.function.values[value].def {
            _ if let Some(&known) = cursor.values.get(&value) => return known,
            Def::Inst(op, operands) if op.is_pure() => {
                let operands = self.values(cursor, operands);
                self.symbols.apply(*op, ty, operands)
            }
            _ => value,
        };
        cursor.values.insert(value, symbol);
        symbol
    }
}
