//! Building SSA form out of registers.
//!
//! Lowering writes PTX registers as [`Op::Get`] and [`Op::Set`]. A pass that reshapes the control flow does the same
//! with the values that it disturbs, and leaves the block parameters to [`promote_registers`].

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntitySet, SecondaryMap};

use crate::analysis::{Cfg, Dominators, EdgeId};
use crate::{Block, BlockData, Builder, Function, Location, Op, Register, Substitution, Type, Value};

/// Replaces every register with SSA values, and empties the blocks that the entry does not reach.
///
/// A block gets a parameter only for a register that is live there. A read before any write is undefined.
pub fn promote_registers(function: &mut Function) {
    promote_registers_through(function, |_| Vec::new());
}

/// As [`promote_registers`], with more parameters: a register that a block writes also passes through a parameter of
/// each block in `forced(block)` where it is live.
pub fn promote_registers_through(function: &mut Function, forced: impl Fn(Block) -> Vec<Block>) {
    let cfg = Cfg::new(function);
    clear_unreachable(function, &cfg);
    if function.registers.is_empty() {
        return;
    }
    let dominators = Dominators::new(&cfg);
    let merged = place_params(function, &cfg, &dominators, forced);

    let mut substitution = Substitution::default();
    // Each register's writes in the blocks that dominate the current one, innermost last.
    let mut writes = SecondaryMap::<Register, Vec<(Block, Value)>>::new();
    for block in dominators.preorder(function.entry) {
        let read = |function: &mut Function, writes: &mut Vec<(Block, Value)>, register| {
            while writes.pop_if(|(writer, _)| !dominators.dominates(*writer, block)).is_some() {}
            writes.last().map_or_else(|| function.undefined(function.registers[register]), |&(_, value)| value)
        };
        for &(register, param) in &merged[block] {
            writes[register].push((block, param));
        }
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        insts.retain(|&inst| {
            match function.inst(inst) {
                Some((Op::Get(register), _)) => {
                    substitution.replace(inst, read(function, &mut writes[register], register));
                }
                Some((Op::Set(register), &[value])) => writes[register].push((block, value)),
                _ => return true,
            }
            false
        });
        function.blocks[block].insts = insts;
        for index in 0..function.blocks[block].terminator.edges().len() {
            let edge = EdgeId { from: block, index };
            for &(register, _) in &merged[function.edge(edge).target] {
                let value = read(function, &mut writes[register], register);
                function.edge_mut(edge).args.push(value);
            }
        }
    }
    substitution.apply(function);
    function.registers.clear();
}

/// Empties the blocks that the entry does not reach, so that they hold no stale uses.
pub fn clear_unreachable(function: &mut Function, cfg: &Cfg) {
    for (block, data) in function.blocks.iter_mut() {
        if cfg.position(block).is_none() {
            *data = BlockData::default();
        }
    }
}

/// Adds a parameter wherever two writes of a live register meet.
fn place_params(
    function: &mut Function,
    cfg: &Cfg,
    dominators: &Dominators,
    forced: impl Fn(Block) -> Vec<Block>,
) -> SecondaryMap<Block, Vec<(Register, Value)>> {
    let mut writers = SecondaryMap::<Register, Vec<Block>>::new();
    let mut early_readers = SecondaryMap::<Register, Vec<Block>>::new();
    for &block in cfg.order() {
        for (_, op, _) in function.insts(block) {
            match op {
                Op::Set(register) if writers[register].last() != Some(&block) => writers[register].push(block),
                Op::Get(register) if writers[register].last() != Some(&block) => early_readers[register].push(block),
                _ => {}
            }
        }
    }

    let frontiers = dominators.frontiers(cfg);
    let mut merged = SecondaryMap::<Block, Vec<(Register, Value)>>::new();
    // Marked with the register at hand, so that they need no clearing.
    let [mut writes, mut live, mut joined] = [(); 3].map(|()| SecondaryMap::<Block, PackedOption<Register>>::new());
    for register in function.registers.keys() {
        let mark = PackedOption::from(register);
        let mut readers = std::mem::take(&mut early_readers[register]);
        if readers.is_empty() {
            continue;
        }
        let mut joins = Vec::new();
        for &block in &writers[register] {
            writes[block] = mark;
            joins.extend(&frontiers[block]);
            joins.extend(forced(block));
        }
        if joins.is_empty() {
            continue;
        }
        while let Some(block) = readers.pop() {
            if std::mem::replace(&mut live[block], mark) != mark {
                readers.extend(cfg.predecessors(block).filter(|&from| writes[from] != mark));
            }
        }
        while let Some(join) = joins.pop() {
            if std::mem::replace(&mut joined[join], mark) != mark {
                joins.extend(&frontiers[join]);
                if live[join] == mark {
                    merged[join].push((register, function.add_param(join, function.registers[register])));
                }
            }
        }
    }
    merged
}

/// Turns the parameters of `blocks` into registers, so that edges to them can be redirected freely.
pub fn demote_params(function: &mut Function, cfg: &Cfg, blocks: impl IntoIterator<Item = Block>) {
    for block in blocks {
        let params = std::mem::take(&mut function.blocks[block].params);
        if params.is_empty() {
            continue;
        }
        let registers: Vec<_> = params.iter().map(|&param| function.registers.push(function.ty(param))).collect();
        for (&param, &register) in params.iter().zip(&registers) {
            function.replace_inst(param, Op::Get(register), &[]);
        }
        function.blocks[block].insts.splice(0..0, params);
        for &edge in cfg.incoming(block) {
            let args = std::mem::take(&mut function.edge_mut(edge).args);
            let mut builder = Builder::new(function, edge.from);
            let edges = builder.function.blocks[edge.from].terminator.edges();
            if edges.len() == 2 && edges[0].target == edges[1].target && edge.index == 1 {
                // The first edge has written its own arguments by now, so choose between the two.
                let condition = builder.function.blocks[edge.from].terminator.operand().expect("a branch");
                for (&register, arg) in registers.iter().zip(args) {
                    let first = builder.get(register);
                    let chosen = builder.select(condition, first, arg);
                    builder.set(register, chosen);
                }
            } else {
                registers.iter().zip(args).for_each(|(&register, arg)| builder.set(register, arg));
            }
        }
    }
}

/// Passes each value that `blocks` define through a register to the uses that `cut(definition, use)` selects, so that
/// the definition need no longer dominate them.
pub fn demote_uses(function: &mut Function, cfg: &Cfg, blocks: &[Block], cut: impl Fn(Block, Block) -> bool) {
    let mut homes = SecondaryMap::<Value, PackedOption<Block>>::new();
    for &block in blocks {
        let data = &function.blocks[block];
        data.params.iter().chain(&data.insts).for_each(|&value| homes[value] = block.into());
    }
    let mut registers = SecondaryMap::<Value, PackedOption<Register>>::new();
    for &block in cfg.order() {
        let operands = function.insts(block).flat_map(|(_, _, operands)| operands.iter().copied());
        let mut seen = EntitySet::new();
        let crossing: Vec<Value> = operands
            .chain(function.blocks[block].terminator.uses())
            .filter(|&value| homes[value].expand().is_some_and(|home| home != block && cut(home, block)))
            .filter(|&value| seen.insert(value))
            .collect();
        let mut reads = Vec::new();
        for &value in &crossing {
            let ty = function.ty(value);
            let register = registers[value].expand().unwrap_or_else(|| {
                let register = function.registers.push(ty);
                let write = function.new_inst(Op::Set(register), Type::Void, &[value], Location::default());
                function.blocks[homes[value].unwrap()].insts.push(write);
                register
            });
            registers[value] = register.into();
            reads.push(function.new_inst(Op::Get(register), ty, &[], Location::default()));
        }
        if !reads.is_empty() {
            function
                .map_uses(block, |value| crossing.iter().position(|&old| old == value).map_or(value, |at| reads[at]));
            function.blocks[block].insts.splice(0..0, reads);
        }
    }
}
