//! The instructions that concern each lane alone and never make it wait.

use std::sync::atomic::{Ordering, fence};

use oxacc_ir::{Op, Special, SystemCall, evaluate};
use oxacc_machine::guard::guarded;
use oxacc_machine::{DeviceAddress, FaultKind, Layout, STACK_BYTES, system};

use crate::block::{Machine, Result};
use crate::decode::{ENTRY_LEVEL, Inst};
use crate::frames::Position;
use crate::warp::Warp;
use crate::{Mark, Mask};

impl Machine<'_> {
    /// Runs an arithmetic instruction.
    #[inline]
    pub fn compute(&mut self, inst: &Inst, at: Position, lanes: Mask) {
        let frame = &mut self.frames[at.frame];
        let (result, operands @ [a, b, c]) = frame.split(inst);
        match inst.specialised {
            Some(specialised) => specialised.run(result, operands, lanes),
            None => lanes.iter().for_each(|lane| {
                result[lane] = evaluate(inst.op, inst.ty, inst.operand_types[0], [a[lane], b[lane], c[lane]]);
            }),
        }
        if let Some(observer) = &mut self.observer {
            let mark = |index: usize| frame.mark(inst.operands[index]).on(lanes);
            let mut marks = [mark(0), mark(1), mark(2)];
            let mark = match inst.op {
                _ if (marks[0].lanes | marks[1].lanes | marks[2].lanes).is_empty() => Mark::default(),
                Op::Select => {
                    let condition = frame.get(inst.operands[0]);
                    marks[2].overwrite(lanes.filter(|lane| condition[lane] != 0), mark(1));
                    marks[2]
                }
                op => observer.compute(op, marks),
            };
            frame.set_mark(inst.result, lanes, mark);
        }
    }

    /// Runs any other instruction of this kind.
    pub fn execute(&mut self, warp: &mut Warp, inst: &Inst, at: Position, lanes: Mask) -> Result {
        if let Some(access) = inst.op.access() {
            return self.access_memory(warp, inst, access, at, lanes);
        }
        let operand = *self.frames[at.frame].get(inst.operands[0]);
        let mut results = operand;
        match inst.op {
            Op::Special(Special::Thread(axis)) => {
                lanes.iter().for_each(|lane| results[lane] = self.thread(warp, lane).along(axis).into());
            }
            Op::Special(Special::Lane) => lanes.each(|lane| results[lane] = lane as u64),
            Op::Special(special) => results.fill(self.special(warp, special)),
            Op::VariableAddress(variable) => results.fill(self.kernel.loaded.variable_address(variable).0),
            Op::FunctionAddress(function) => results.fill(Layout::function_address(function)),
            Op::ParameterAddress(index) => results.fill(self.parameter_address(index).0),
            Op::SlotAddress(slot) => {
                let frame = &self.frames[at.frame];
                let (levels, code) = (frame.get(ENTRY_LEVEL), frame.code);
                lanes.each(|lane| {
                    results[lane] = levels[lane].next_multiple_of(code.frame_align) + code.slot_offsets[slot]
                });
            }
            Op::ToGeneric(space) => results = operand.map(|address| address.wrapping_add(self.memory.window(space))),
            Op::FromGeneric(space) => results = operand.map(|address| address.wrapping_sub(self.memory.window(space))),
            Op::InSpace(space) => results = operand.map(|address| self.is_in(space, DeviceAddress(address)).into()),
            Op::ActiveMask => results.fill(lanes.0.into()),
            Op::Fence(_) => {
                fence(Ordering::SeqCst);
                self.observer.iter_mut().for_each(|observer| observer.fence(warp.index));
            }
            Op::StackAllocate(align) => {
                for lane in lanes.iter() {
                    results[lane] = warp.stack_levels[lane].next_multiple_of(align.into());
                    warp.stack_levels[lane] = results[lane].saturating_add(operand[lane]);
                    if warp.stack_levels[lane] > STACK_BYTES {
                        return Err(self.fault(FaultKind::StackOverflow, warp, lane, at));
                    }
                }
            }
            Op::StackSave => results = warp.stack_levels,
            Op::StackRestore => lanes.each(|lane| warp.stack_levels[lane] = operand[lane].min(STACK_BYTES)),
            Op::Sleep => {
                self.polls += 1;
                system::sleep(operand[lanes.first()] as u32);
            }
            Op::CallSystem(call) => {
                for lane in lanes.iter() {
                    let outcome = self.call_system(warp, lane, inst, call, at);
                    results[lane] = outcome.map_err(|kind| self.fault(kind, warp, lane, at))?;
                }
            }
            op => unreachable!("`{op}` has no place in finished IR"),
        }
        self.frames[at.frame].set(inst.result, lanes, |lane| results[lane]);
        Ok(())
    }

    /// A special register that the whole warp shares.
    fn special(&mut self, warp: &Warp, special: Special) -> u64 {
        let shape = self.launch.shape;
        self.polls += u32::from(special.is_clock());
        match special {
            Special::BlockSize(axis) => shape.block.along(axis).into(),
            Special::Block(axis) => self.block.along(axis).into(),
            Special::GridSize(axis) => shape.grid.along(axis).into(),
            Special::Warp => warp.index as u64,
            Special::Processor => 0,
            Special::ProcessorCount => 1,
            Special::DynamicSharedSize => shape.dynamic_shared.into(),
            Special::Clock => system::clock(),
            Special::Timer => system::global_timer(),
            Special::Thread(_) | Special::Lane => unreachable!("it differs between lanes"),
        }
    }

    fn parameter_address(&self, index: u32) -> DeviceAddress {
        let info = self.kernel.loaded.module.functions[self.kernel.kernel].kernel.iter();
        let range = info.flat_map(|info| info.parameter_ranges()).nth(index as usize).expect("the parameter exists");
        DeviceAddress::from_real(self.launch.parameters[range].as_ptr())
    }

    fn call_system(
        &mut self,
        warp: &Warp,
        lane: usize,
        inst: &Inst,
        call: SystemCall,
        at: Position,
    ) -> std::result::Result<u64, FaultKind> {
        let argument = |index: usize| self.frames[at.frame].get(inst.operands[index])[lane];
        let stand_in = self.observer.as_mut().and_then(|observer| observer.stand_in(call, argument(0)));
        let pointer = |index| DeviceAddress(argument(index));
        let locate = |address| self.memory.resolve(warp, lane, address).to_real().cast_const();
        // SAFETY: the launch's caller vouches for the kernel's pointers, and nothing here is held across a fault.
        let outcome = unsafe {
            guarded(|| match call {
                SystemCall::Vprintf if stand_in.is_some() => {
                    Ok(system::format(pointer(0), pointer(1), &locate).1 as u64)
                }
                SystemCall::AssertFail if stand_in.is_some() => Err(FaultKind::Trap),
                _ if let Some(result) = stand_in => Ok(result),
                SystemCall::Vprintf => Ok(system::vprintf(pointer(0), pointer(1), &locate) as u32 as u64),
                SystemCall::Malloc => Ok(system::malloc(argument(0)).0),
                SystemCall::Free => {
                    system::free(pointer(0));
                    Ok(0)
                }
                SystemCall::AssertFail => {
                    system::assert_fail([0, 1, 2, 3].map(argument), self.block, self.thread(warp, lane), &locate);
                    Err(FaultKind::Trap)
                }
            })
        };
        outcome.map_err(|interruption| interruption.kind)?
    }
}
