//! Turns a compare-and-swap loop into the atomic operation that it performs. The emitter makes that a native
//! instruction where the result is the same.
//!
//! **Safe when** the new value is the expected one combined with something else, and a failed swap leads back to the
//! same swap, now expecting what it found, with nothing else changed and no other effect. That is shown by following
//! the one thread that swaps, through the branches, broadcasts and barriers that GCC wraps around the loop.
//!
//! The loop stays, and its first swap becomes the operation. If that finds another value than expected, the loop goes
//! round once more and is told that it has succeeded, so it ends with the right old and new values. Where nothing uses
//! those, it is told so at once, and folds away.

use oxacc_ir::analysis::{Cfg, Dominators};
use oxacc_ir::{
    AtomicOp, Block, Builder, Combine, Conversion, EntitySet, FloatMode, FloatOp, Function, IntCondition, IntOp, Op,
    Ordering, SecondaryMap, Terminator, Type, Value, VariableId, evaluate, ssa,
};
use oxacc_passes::atomics::uncast;
use rustc_hash::FxHashMap;

use crate::Outcome;
use crate::analysis::{Dims, Paths, Threads, broadcast_source, is_broadcast_buffer, is_roll_call};
use crate::edit::{at_start, replace_each, unless};

/// How deep in a sum the expected value may lie.
const MAX_TERMS: usize = 8;

pub(super) fn run(function: &mut Function, buffers: &[VariableId]) -> Outcome {
    let cfg = Cfg::new(function);
    let insts = cfg.order().iter().flat_map(|&block| function.insts(block).map(move |(inst, op, _)| (block, inst, op)));
    let swaps: Vec<_> = insts.filter(|(.., op)| matches!(op, Op::CompareExchange(_))).collect();
    let mut outcome = Outcome::default();
    if swaps.is_empty() {
        return outcome;
    }
    let code = Code::new(function, &cfg, buffers);
    let loops: FxHashMap<_, _> = swaps
        .into_iter()
        .filter_map(|(home, swap, _)| Some((swap, outcome.count(code.retry_loop(home, swap))?)))
        .collect();

    let unused = loops.values().filter(|retry| !retry.is_result_used);
    let decided: FxHashMap<_, _> = unused.flat_map(|retry| retry.tests.iter().copied()).collect();
    let mut pending = FxHashMap::default();
    for (&swap, _) in loops.iter().filter(|(_, retry)| retry.is_result_used) {
        let (register, no) = (function.registers.push(Type::Bool), function.constant(Type::Bool, 0));
        at_start(function, |b| b.set(register, no));
        pending.insert(swap, register);
    }
    replace_each(function, |b, inst, op, operands| {
        if let Some(&on_failure) = decided.get(&inst) {
            return Some(b.constant(Type::Bool, (!on_failure).into()));
        }
        let (retry, Op::CompareExchange(access), &[address, expected, _]) = (loops.get(&inst)?, op, operands) else {
            return None;
        };
        let update = |b: &mut Builder| {
            let operand = retry.update.operand(b);
            let old =
                b.inst(Op::Atomic(AtomicOp::Combine(retry.update.combine), access), b.ty(operand), &[address, operand]);
            b.bitcast(b.ty(expected), old)
        };
        let Some(&register) = pending.get(&inst) else {
            update(b);
            return Some(expected);
        };
        let is_done = b.get(register);
        let found = unless(b, is_done, expected, update);
        let goes_round = b.compare(IntCondition::Ne, found, expected);
        b.set(register, goes_round);
        Some(found)
    });
    ssa::promote_registers(function);
    outcome
}

struct Retry {
    update: Update,
    /// The comparisons of the found value with the expected one, each with its result when they differ.
    tests: Vec<(Value, bool)>,
    is_result_used: bool,
}

/// What the expected value is combined with.
struct Update {
    combine: Combine,
    /// Each term, and whether it is subtracted.
    terms: Vec<(Value, bool)>,
}

impl Update {
    /// Splits `new` into `guess` and the rest. Only integers may be regrouped.
    fn of(function: &Function, new: Value, guess: Value, depth: usize) -> Option<Self> {
        let (op, &[a, b]) = function.inst(uncast(function, new))? else { return None };
        let (combine, subtracts) = match op {
            Op::Int(IntOp::Sub) => (Combine::Int(IntOp::Add), true),
            Op::Float(FloatOp::Sub, mode) => (Combine::of(Op::Float(FloatOp::Add, mode))?, true),
            _ => (Combine::of(op)?, false),
        };
        [(a, b), (b, a)].into_iter().take(if subtracts { 1 } else { 2 }).find_map(|(inner, term)| {
            let mut update = match combine {
                _ if uncast(function, inner) == guess => Self { combine, terms: Vec::new() },
                Combine::Int(_) => {
                    Self::of(function, inner, guess, depth.checked_sub(1)?).filter(|it| it.combine == combine)?
                }
                Combine::Float(_) => return None,
            };
            update.terms.push((term, subtracts));
            Some(update)
        })
    }

    fn operand(&self, b: &mut Builder) -> Value {
        let signed = |b: &mut Builder, (term, is_subtracted): (Value, bool)| match b.ty(term) {
            _ if !is_subtracted => term,
            ty if ty.is_float() => b.inst(Op::Float(FloatOp::Neg, FloatMode::default()), ty, &[term]),
            _ => b.int_const(IntOp::Mul, term, -1),
        };
        let first = signed(b, self.terms[0]);
        self.terms[1..].iter().fold(first, |total, &term| {
            let term = signed(b, term);
            b.inst(self.combine.op(), b.ty(term), &[total, term])
        })
    }
}

/// What is known about a function as a whole.
struct Code<'a> {
    function: &'a Function,
    buffers: &'a [VariableId],
    dominators: Dominators,
    other_lanes: Paths,
    other_workers: Paths,
    /// The instructions and block parameters that each value feeds.
    users: SecondaryMap<Value, Vec<Value>>,
    /// The values that are branched on or returned.
    decisive: EntitySet<Value>,
}

impl<'a> Code<'a> {
    fn new(function: &'a Function, cfg: &Cfg, buffers: &'a [VariableId]) -> Self {
        let (mut users, mut decisive) = (SecondaryMap::<_, Vec<_>>::new(), EntitySet::new());
        for (inst, _, operands) in cfg.insts(function) {
            operands.iter().for_each(|&operand| users[operand].push(inst));
        }
        for terminator in cfg.order().iter().map(|&block| &function.blocks[block].terminator) {
            decisive.extend(terminator.operand());
            for edge in terminator.edges() {
                edge.args
                    .iter()
                    .zip(&function.blocks[edge.target].params)
                    .for_each(|(&arg, &param)| users[arg].push(param));
            }
        }
        let [other_lanes, other_workers] =
            [Threads::OtherLanes, Threads::OtherWorkers].map(|threads| Paths::new(function, Dims::default(), threads));
        Self { function, buffers, dominators: Dominators::new(cfg), other_lanes, other_workers, users, decisive }
    }

    fn retry_loop(&self, home: Block, swap: Value) -> Result<Retry, &'static str> {
        let function = self.function;
        let (address, expected, new) =
            (function.operands(swap)[0], function.operands(swap)[1], function.operands(swap)[2]);
        let guess = uncast(function, expected);
        let update = Update::of(function, new, guess, MAX_TERMS)
            .ok_or("a swap is not a sum, product, minimum, maximum or bitwise update")?;
        let threads = match (self.other_lanes.reach(home), self.other_workers.reach(home)) {
            (true, _) => Threads::All,
            (false, true) => Threads::FirstLanes,
            (false, false) => Threads::First,
        };
        let mut trip = Trip {
            code: self,
            threads,
            swap,
            home,
            values: FxHashMap::default(),
            sent: None,
            tests: Vec::new(),
            carried: Vec::new(),
        };
        trip.go_round().ok_or("a failed swap does more than try again")?;
        let is_steady = |value| trip.now(value) == trip.before(value);
        if trip.now(expected) != Symbol::Was(swap)
            || !is_steady(address)
            || !update.terms.iter().all(|&(term, _)| is_steady(term))
        {
            return Err("a swap is tried again with other operands");
        }
        let changing = trip.carried.iter().copied().filter(|&param| !is_steady(param));
        let is_result_used = self.is_observed(changing.chain([swap, guess]).collect(), swap, &trip.tests);
        Ok(Retry { update, tests: trip.tests, is_result_used })
    }

    /// Whether any of the values in `work` reaches anything but the swap and its tests.
    fn is_observed(&self, mut work: Vec<Value>, swap: Value, tests: &[(Value, bool)]) -> bool {
        let mut seen = EntitySet::new();
        while let Some(value) = work.pop() {
            let has_effect = value != swap && self.function.op(value).is_some_and(|op| !op.is_pure());
            if has_effect || self.decisive.contains(value) {
                return true;
            }
            work.extend(
                self.users[value]
                    .iter()
                    .filter(|&&user| tests.iter().all(|&(test, _)| test != user) && seen.insert(user)),
            );
        }
        false
    }
}

/// The bits of a value on the way from a failed swap back to it.
#[derive(Clone, Copy, PartialEq)]
enum Symbol {
    Bits(u64),
    /// Those that this value had when the swap failed.
    Was(Value),
    Unknown,
}

/// Follows the swapping thread from a failure.
struct Trip<'a> {
    code: &'a Code<'a>,
    threads: Threads,
    swap: Value,
    home: Block,
    values: FxHashMap<Value, Symbol>,
    /// What the thread has last put in the broadcast buffer: the address, type and value, if anything.
    sent: Option<(Symbol, Type, Symbol)>,
    tests: Vec<(Value, bool)>,
    /// The block parameters that the loop carries from one trip to the next.
    carried: Vec<Value>,
}

impl Trip<'_> {
    /// A value at the failure, seen through casts and through choices that the thread's position decides.
    fn before(&self, value: Value) -> Symbol {
        let function = self.code.function;
        let mut value = uncast(function, value);
        while let Some((Op::Select, &[condition, if_true, if_false])) = function.inst(value)
            && let Some(holds) = self.threads.decide(function, Dims::default(), condition)
        {
            value = uncast(function, if holds { if_true } else { if_false });
        }
        function.as_const(value).map_or(Symbol::Was(value), Symbol::Bits)
    }

    fn now(&self, value: Value) -> Symbol {
        self.values.get(&value).copied().unwrap_or(self.before(value))
    }

    fn decide(&self, condition: Value) -> Option<bool> {
        match self.now(condition) {
            Symbol::Bits(holds) => Some(holds != 0),
            _ => self.threads.decide(self.code.function, Dims::default(), condition),
        }
    }

    /// `None` if the way is not certain, or has an effect.
    fn go_round(&mut self) -> Option<()> {
        let function = self.code.function;
        let (mut block, mut visited) = (self.home, EntitySet::new());
        let mut insts = function.blocks[block].insts.rsplit(|&inst| inst == self.swap).next()?;
        loop {
            for &inst in insts {
                if inst == self.swap {
                    return Some(());
                }
                let symbol = self.step(block, inst)?;
                self.values.insert(inst, symbol);
            }
            let edge = match &function.blocks[block].terminator {
                Terminator::Jump(edge) => edge,
                Terminator::Branch { condition, edges, .. } => &edges[usize::from(!self.decide(*condition)?)],
                _ => return None,
            };
            (block, insts) = (edge.target, &function.blocks[edge.target].insts);
            visited.insert(block).then_some(())?;
            let (params, args) =
                (&function.blocks[block].params, Vec::from_iter(edge.args.iter().map(|&arg| self.now(arg))));
            self.values.extend(params.iter().copied().zip(args));
            if self.code.dominators.dominates(block, self.home) {
                self.carried.extend(params);
            }
        }
    }

    fn step(&mut self, block: Block, inst: Value) -> Option<Symbol> {
        let function = self.code.function;
        let (op, operands) = function.inst(inst)?;
        let is_buffer = || is_broadcast_buffer(function, self.code.buffers, operands[0]);
        let is_repeated = operands.iter().all(|&operand| self.now(operand) == self.before(operand));
        Some(match op {
            Op::Convert(Conversion::Bitcast) => self.now(operands[0]),
            Op::IntCompare(condition @ (IntCondition::Eq | IntCondition::Ne)) if self.compares_found(operands) => {
                self.tests.extend(is_repeated.then_some((inst, condition == IntCondition::Ne)));
                Symbol::Bits((condition == IntCondition::Ne).into())
            }
            _ if let Some(bits) = self.fold(inst, op, operands) => Symbol::Bits(bits),
            Op::Select if let Some(holds) = self.decide(operands[0]) => self.now(operands[2 - usize::from(holds)]),
            _ if op.is_pure() && is_repeated => Symbol::Was(inst),
            _ if self.threads != Threads::All
                && let Some(source) = broadcast_source(function, inst) =>
            {
                self.now(source)
            }
            _ if is_roll_call(function, inst) => Symbol::Bits(u32::MAX.into()),
            Op::Store(_) if is_buffer() => {
                self.sent = Some((self.now(operands[0]), function.ty(operands[1]), self.now(operands[1])));
                Symbol::Unknown
            }
            Op::Load(_)
                if let Some((address @ Symbol::Was(_), ty, value)) = self.sent
                    && (address, ty) == (self.now(operands[0]), function.ty(inst)) =>
            {
                value
            }
            // Unoptimised code reloads its operand from the frame, which nothing else can write.
            Op::Load(access)
                if access.ordering == Ordering::Plain
                    && block == self.home
                    && is_repeated
                    && is_in_frame(function, operands[0]) =>
            {
                Symbol::Was(inst)
            }
            Op::WarpSync | Op::Barrier { kind: oxacc_ir::BarrierKind::Sync, .. } => Symbol::Unknown,
            _ if op.is_removable() => Symbol::Unknown,
            _ => return None,
        })
    }

    /// Whether these are the value that the swap found and the one that it expected.
    fn compares_found(&self, operands: &[Value]) -> bool {
        let pair = [Symbol::Was(self.swap), self.before(self.code.function.operands(self.swap)[1])];
        pair.iter().all(|symbol| operands.iter().any(|&operand| self.now(operand) == *symbol))
    }

    fn fold(&self, inst: Value, op: Op, operands: &[Value]) -> Option<u64> {
        let mut bits = [0; 3];
        for (bits, &operand) in bits.iter_mut().zip(operands) {
            let Symbol::Bits(known) = self.now(operand) else { return None };
            *bits = known;
        }
        let function = self.code.function;
        op.is_arithmetic().then(|| evaluate(op, function.ty(inst), function.ty(operands[0]), bits))
    }
}

fn is_in_frame(function: &Function, address: Value) -> bool {
    matches!(function.op(crate::analysis::base_and_offset(function, address).0), Some(Op::SlotAddress(_)))
}
