//! Combines what the gangs of a packed block contribute to a reduction, so that the block does one atomic operation.
//!
//! **Safe when** each gang's first lane does the operation exactly once, on an address that they agree on, ignores the
//! old value and touches no memory afterwards; no gang can be waiting to see it; and every thread ends by returning
//! from the kernel, where the block then meets. Only the order of the reduction changes.

use oxacc_ir::Special::{BlockSize, Thread};
use oxacc_ir::analysis::Cfg;
use oxacc_ir::{
    Access, Axis, BarrierKind, Block, Builder, Combine, EntitySet, Function, IntCondition, IntOp, Op, Ordering, Space,
    Terminator, Type, Value, Variable,
};
use rustc_hash::FxHashMap;

use super::Kernel;
use crate::Outcome;
use crate::analysis::{Invariants, Paths, Threads, accumulations, contains};
use crate::edit::replace_each;
use crate::plan::GANGS_PER_BLOCK;

/// The bytes of shared memory that hold one gang's part of one reduction.
const CELL: i64 = 8;
/// The bytes that hold all parts of one reduction.
const ROW: i64 = CELL * GANGS_PER_BLOCK as i64;
/// Keeps the shared memory well within what any GPU gives a block.
const MAX_REDUCTIONS: usize = 64;

pub(super) fn run(kernel: &mut Kernel) -> Outcome {
    let function = kernel.function();
    let cfg = Cfg::new(function);
    let (accumulations, homes) = (accumulations(function, &cfg), cfg.homes(function));
    let others = Paths::new(function, kernel.dims, Threads::OtherLanes);
    let is_per_gang = |inst: &Value| {
        accumulations.contains_key(inst) && homes[*inst].expand().is_some_and(|home| !others.reach(home))
    };
    let reductions: Vec<_> = cfg.insts(function).map(|(inst, ..)| inst).filter(is_per_gang).collect();
    if reductions.is_empty() {
        return Outcome::default();
    }
    match check(kernel, &cfg, &reductions, &accumulations) {
        Ok(()) => {
            rewrite(kernel, &reductions, &accumulations);
            Outcome { applied: reductions.len(), ..Outcome::default() }
        }
        refusal => refusal.into(),
    }
}

fn check(
    kernel: &Kernel,
    cfg: &Cfg,
    reductions: &[Value],
    accumulations: &FxHashMap<Value, Combine>,
) -> Result<(), &'static str> {
    let function = kernel.function();
    if kernel.plan.fewest_blocks.is_none() {
        return Err("its gangs are not packed");
    }
    if reductions.len() > MAX_REDUCTIONS {
        return Err("it has too many reductions");
    }
    let may_observe =
        |op: Op| !matches!(op, Op::Store(_)) && op.access().is_some_and(|it| it.ordering != Ordering::Plain);
    if kernel.callees().any(|callee| contains(callee, may_observe))
        || cfg.insts(function).any(|(inst, op, _)| may_observe(op) && !accumulations.contains_key(&inst))
    {
        return Err("one gang may wait for another");
    }
    let exits = |function: &Function| function.blocks.values().any(|block| block.terminator == Terminator::Exit);
    if kernel.callees().any(exits) || exits(function) {
        return Err("a thread may exit early");
    }
    let (invariants, homes) = (Invariants::new(function), cfg.homes(function));
    for (&inst, home) in reductions.iter().filter_map(|inst| Some((inst, homes[*inst].expand()?))) {
        if !invariants.contains(function, function.operands(inst)[0]) {
            return Err("the gangs may update different addresses");
        }
        let (later, around) =
            (after(function, home), Paths::avoiding(function, kernel.dims, Threads::FirstLanes, Some(home)));
        let returns = |block: Block| matches!(function.blocks[block].terminator, Terminator::Return(_));
        if later.contains(home) || cfg.order().iter().any(|&block| around.reach(block) && returns(block)) {
            return Err("a gang may not do its update exactly once");
        }
        let mut rest = function
            .insts(home)
            .skip_while(|&(other, ..)| other != inst)
            .chain(later.iter().flat_map(|block| function.insts(block)));
        if !rest.all(|(other, op, _)| op.is_pure() || op.is_collective() || reductions.contains(&other)) {
            return Err("memory is used after the update");
        }
    }
    Ok(())
}

/// The blocks that can run after `block`.
fn after(function: &Function, block: Block) -> EntitySet<Block> {
    let (mut found, mut work) = (EntitySet::new(), vec![block]);
    while let Some(block) = work.pop() {
        work.extend(function.successors(block).filter(|&next| found.insert(next)));
    }
    found
}

fn rewrite(kernel: &mut Kernel, reductions: &[Value], accumulations: &FxHashMap<Value, Combine>) {
    let parts = kernel.module.variables.push(Variable {
        name: format!("{}$parts", kernel.function().name),
        space: Space::Shared,
        size: Some(ROW.cast_unsigned() * reductions.len() as u64),
        align: CELL as u32,
        initial: Vec::new(),
        relocations: Vec::new(),
    });
    let cell = |b: &mut Builder, row: usize, gang: Value| {
        let (base, gang) = (b.inst(Op::VariableAddress(parts), Type::I64, &[]), b.resize(Type::I64, false, gang));
        let within = b.int_const(IntOp::Mul, gang, CELL);
        let column = b.int(IntOp::Add, base, within);
        b.int_const(IntOp::Add, column, ROW * row as i64)
    };
    let (aligned, function) = (kernel.target.in_lockstep, kernel.function_mut());
    replace_each(function, |b, inst, _, operands| {
        let (row, gang) = (reductions.iter().position(|&it| it == inst)?, b.special(Thread(Axis::Z)));
        let address = cell(b, row, gang);
        b.store(Access::plain(Space::Shared), address, operands[1]);
        Some(b.function.undefined(b.ty(inst)))
    });

    let [meet, gather, done] = [(); 3].map(|()| function.add_block());
    for block in function.blocks.values_mut().filter(|block| matches!(block.terminator, Terminator::Return(_))) {
        block.terminator = Terminator::Jump(meet.into());
    }
    let b = &mut Builder::new(function, meet);
    let zero = b.constant(Type::I32, 0);
    b.effect(Op::Barrier { kind: BarrierKind::Sync, aligned }, &[zero, zero]);
    let [lane, gang, gangs] = [Thread(Axis::X), Thread(Axis::Z), BlockSize(Axis::Z)].map(|special| b.special(special));
    let position = b.int(IntOp::Or, lane, gang);
    let is_first = b.compare(IntCondition::Eq, position, zero);
    b.branch(is_first, gather, done);
    b.block = gather;
    for (row, &inst) in reductions.iter().enumerate() {
        let Some((op, &[address, _])) = b.function.inst(inst) else { continue };
        let (ty, mut total) = (b.ty(inst), None);
        b.location = b.function.values[inst].location;
        for gang in 0..GANGS_PER_BLOCK {
            let gang = b.constant(Type::I32, gang.into());
            let (exists, source) = (b.compare(IntCondition::LtU, gang, gangs), cell(b, row, gang));
            let part = b.load(Access::plain(Space::Shared), ty, source);
            total = Some(total.map_or(part, |total| {
                let with_part = b.inst(accumulations[&inst].op(), ty, &[total, part]);
                b.select(exists, with_part, total)
            }));
        }
        b.inst(op, ty, &[address, total.unwrap_or(zero)]);
    }
    b.jump(done);
    b.block = done;
    b.terminate(Terminator::Return(None));
}
