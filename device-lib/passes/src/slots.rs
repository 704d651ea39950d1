//! Keeps stack slots in registers.
//!
//! A slot qualifies when its address, plus constants, is only ever loaded from and stored to, within bounds and
//! aligned. Accesses then overlap only by nesting, and each outermost one becomes a register.

use std::collections::BTreeMap;

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Builder, EntitySet, Function, IntOp, Op, Register, Slot, Space, Substitution, Type, Value, ssa};
use rustc_hash::FxHashMap;

/// Returns whether any slot was promoted.
pub fn run(function: &mut Function) -> bool {
    if function.slots.is_empty() {
        return false;
    }
    let cfg = Cfg::new(function);
    let (places, escaped) = trace_addresses(function, &cfg);
    let place = |op: Op, operands: &[Value]| {
        op.access().and_then(|_| places.get(&operands[0]).copied()).filter(|&(slot, _)| !escaped.contains(slot))
    };

    let mut widest = BTreeMap::<(Slot, u64), Type>::new();
    for (inst, op, operands) in cfg.insts(function) {
        if let Some(place) = place(op, operands) {
            let ty = accessed_type(function, inst);
            widest.entry(place).and_modify(|old| *old = if ty.bytes() > old.bytes() { ty } else { *old }).or_insert(ty);
        }
    }
    let mut cells = BTreeMap::<(Slot, u64), Register>::new();
    let mut covered = None;
    for (&(slot, offset), &ty) in &widest {
        if covered <= Some((slot, offset)) {
            cells.insert((slot, offset), function.registers.push(ty));
            covered = Some((slot, offset + u64::from(ty.bytes())));
        }
    }
    if cells.is_empty() {
        return false;
    }

    let mut substitution = Substitution::default();
    for &block in cfg.order() {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let (op, operands) = function.inst(inst).expect("an instruction");
            let Some(place) = place(op, operands) else {
                function.blocks[block].insts.push(inst);
                continue;
            };
            let stored = operands.get(1).copied();
            let (&(_, start), &register) = cells.range(..=place).next_back().expect("a cell covers each access");
            let location = function.values[inst].location;
            let builder = &mut Builder { function, block, location };
            let shift = 8 * (place.1 - start) as i64;
            match stored {
                Some(value) => write(builder, register, shift, value),
                None => substitution.replace(inst, read(builder, register, shift, builder.ty(inst))),
            }
        }
    }
    substitution.apply(function);
    ssa::promote_registers(function);
    true
}

/// The type that a load gives or a store takes.
pub fn accessed_type(function: &Function, inst: Value) -> Type {
    match function.inst(inst) {
        Some((Op::Store(_), operands)) => function.ty(operands[1]),
        _ => function.ty(inst),
    }
}

/// The slot and offset of each address that is known, and the slots that do not qualify.
fn trace_addresses(function: &Function, cfg: &Cfg) -> (FxHashMap<Value, (Slot, u64)>, EntitySet<Slot>) {
    let mut places = FxHashMap::<Value, (Slot, u64)>::default();
    let mut escaped = EntitySet::new();
    for &block in cfg.order() {
        for (inst, op, operands) in function.insts(block) {
            let first = operands.first().and_then(|operand| places.get(operand).copied());
            let understood = match (op, first) {
                (Op::SlotAddress(slot), _) => places.insert(inst, (slot, 0)).is_none(),
                (Op::ToGeneric(Space::Local) | Op::FromGeneric(Space::Local), Some(place)) => {
                    places.insert(inst, place).is_none()
                }
                (Op::Int(IntOp::Add), Some((slot, offset))) if let Some(more) = function.as_const(operands[1]) => {
                    places.insert(inst, (slot, offset.wrapping_add(more))).is_none()
                }
                (Op::Load(_) | Op::Store(_), Some((slot, offset))) => {
                    let size = u64::from(accessed_type(function, inst).bytes());
                    offset.is_multiple_of(size) && offset.saturating_add(size) <= function.slots[slot].size
                }
                _ => false,
            };
            let others = operands.iter().skip(understood.into());
            escaped.extend(others.filter_map(|operand| places.get(operand)).map(|&(slot, _)| slot));
        }
        let passed = function.blocks[block].terminator.uses();
        escaped.extend(passed.filter_map(|value| places.get(&value)).map(|&(slot, _)| slot));
    }
    (places, escaped)
}

fn read(builder: &mut Builder<'_>, register: Register, shift: i64, ty: Type) -> Value {
    let cell = builder.get(register);
    let bits = builder.bitcast(builder.ty(cell).as_int(), cell);
    let shifted = builder.int_const(IntOp::ShrU, bits, shift);
    let part = builder.resize(ty.as_int(), false, shifted);
    builder.bitcast(ty, part)
}

fn write(builder: &mut Builder<'_>, register: Register, shift: i64, value: Value) {
    let (ty, cell_ty) = (builder.ty(value), builder.function.registers[register]);
    let mut bits = builder.bitcast(ty.as_int(), value);
    if ty.bytes() < cell_ty.bytes() {
        let old = read(builder, register, 0, cell_ty.as_int());
        let kept = builder.int_const(IntOp::And, old, !(ty.truncate(u64::MAX) << shift) as i64);
        let widened = builder.resize(cell_ty.as_int(), false, bits);
        let placed = builder.int_const(IntOp::Shl, widened, shift);
        bits = builder.int(IntOp::Or, kept, placed);
    }
    let cell = builder.bitcast(cell_ty, bits);
    builder.set(register, cell);
}
