//! Running one group until it waits, splits or meets another: branches, calls and returns.

use oxacc_ir::{FunctionId, Op, Type};
use oxacc_machine::{FaultKind, Layout, STACK_BYTES};

use crate::Mask;
use crate::block::{BARRIERS, Machine, Result};
use crate::decode::{ENTRY_LEVEL, Inst, Jump, Register, Step};
use crate::frames::Position;
use crate::warp::{Group, State, Warp};

/// The trips that a group's loops may make in one turn.
const TRIPS_PER_TURN: u32 = 1 << 14;
/// A group that has looked for news this often without changing memory is taken to be waiting.
const POLLS_PER_TURN: u32 = 8;

impl Machine<'_> {
    /// Runs a group, and parks whatever is left of it in the warp.
    pub fn run_group(&mut self, warp: &mut Warp, Group { mut lanes, mut at, .. }: Group) -> Result {
        let steps = &self.frames[at.frame].code.steps;
        let mut horizon = warp.horizon(at);
        while at.pc < horizon {
            let jump = match &steps[at.pc as usize] {
                Step::Arithmetic(inst) => {
                    self.compute(inst, at, lanes);
                    at.pc += 1;
                    continue;
                }
                Step::Inst(inst) => {
                    if !self.step(warp, inst, at, lanes)? {
                        return Ok(());
                    }
                    at.pc += 1;
                    continue;
                }
                Step::Jump(jump) => jump,
                Step::Branch(condition, jumps) => {
                    let condition = self.frames[at.frame].get(*condition);
                    let taken = lanes.filter(|lane| condition[lane] & 1 != 0);
                    if taken.is_empty() || taken == lanes {
                        &jumps[usize::from(taken.is_empty())]
                    } else {
                        // The lanes that go further wait there.
                        let later = usize::from(jumps[1].target > jumps[0].target);
                        let leaving = [taken, lanes - taken][later];
                        let (to, state) = self.jump(&jumps[later], at, leaving);
                        warp.park(leaving, to, state);
                        (lanes, horizon) = (lanes - leaving, warp.horizon(at));
                        &jumps[1 - later]
                    }
                }
                Step::Return(value) => {
                    self.leave(warp, at, lanes, *value);
                    return Ok(());
                }
                Step::Exit => {
                    self.exit(warp, at, lanes);
                    return Ok(());
                }
                Step::Trap(_) => return Err(self.fault(FaultKind::Trap, warp, lanes.first(), at)),
            };
            let state;
            (at, state) = self.jump(jump, at, lanes);
            if state != State::Ready {
                warp.park(lanes, at, state);
                (self.polls, self.trips) = (0, 0);
                return Ok(());
            }
        }
        warp.park(lanes, at, State::Ready);
        Ok(())
    }

    /// Takes lanes along an edge. Tells where they are then, and whether they may go on in this turn.
    #[inline(always)]
    fn jump(&mut self, jump: &Jump, from: Position, lanes: Mask) -> (Position, State) {
        let frame = &mut self.frames[from.frame];
        jump.moves.iter().for_each(|&(to, from)| frame.copy(to, from, lanes));
        let goes_back = jump.target <= from.pc;
        self.trips += u32::from(goes_back);
        let state = match goes_back {
            true if self.polls >= POLLS_PER_TURN => State::Polling,
            true if self.trips >= TRIPS_PER_TURN => State::Preempted,
            _ => State::Ready,
        };
        (Position { pc: jump.target, ..from }, state)
    }

    /// Runs an instruction that is not arithmetic. Gives false if that has parked the lanes.
    fn step(&mut self, warp: &mut Warp, inst: &Inst, at: Position, lanes: Mask) -> Result<bool> {
        match inst.op {
            Op::Call(callee) => self.call(warp, at, lanes, callee, &inst.operands)?,
            Op::CallIndirect => self.call_indirect(warp, inst, at, lanes)?,
            Op::Shuffle(_) | Op::Vote(_) | Op::WarpReduce(_) | Op::WarpSync => {
                return Ok(self.join_collective(warp, inst, at, lanes));
            }
            Op::Barrier { .. } => {
                let number = self.frames[at.frame].get(inst.operands[0])[lanes.first()];
                warp.park(lanes, at, State::AwaitsWarp(number as u32 % BARRIERS));
            }
            // Code from before Volta counts on lanes having met again here, however long some of them took.
            Op::ActiveMask if !warp.lanes_in(State::Preempted).is_empty() => warp.park(lanes, at, State::Polling),
            _ => return self.execute(warp, inst, at, lanes).map(|()| true),
        }
        Ok(false)
    }

    fn call_indirect(&mut self, warp: &mut Warp, inst: &Inst, at: Position, mut lanes: Mask) -> Result {
        let functions = &self.kernel.loaded.module.functions;
        let caller = &functions[self.frames[at.frame].code.function];
        let arguments = &caller.operands(inst.value)[1..];
        while !lanes.is_empty() {
            let addresses = self.frames[at.frame].get(inst.operands[0]);
            let address = addresses[lanes.first()];
            let together = lanes.filter(|lane| addresses[lane] == address);
            let fits = |&callee: &FunctionId| {
                functions.get(callee).is_some_and(|callee| {
                    let types = callee.params().iter().map(|&param| callee.ty(param));
                    callee.kernel.is_none()
                        && (callee.returns == inst.ty || inst.ty == Type::Void)
                        && types.eq(arguments.iter().map(|&argument| caller.ty(argument)))
                })
            };
            let callee = Layout::function_at(address).filter(fits);
            let callee = callee.ok_or_else(|| self.fault(FaultKind::BadCall(address), warp, lanes.first(), at))?;
            self.call(warp, at, together, callee, &inst.operands[1..])?;
            lanes -= together;
        }
        Ok(())
    }

    fn call(
        &mut self,
        warp: &mut Warp,
        at: Position,
        lanes: Mask,
        callee: FunctionId,
        arguments: &[Register],
    ) -> Result {
        let start = self.enter(warp, lanes, callee, Some(at))?;
        for (&parameter, &argument) in self.frames[start.frame].code.parameters.iter().zip(arguments) {
            self.frames.pass((start.frame, parameter), (at.frame, argument), lanes);
        }
        Ok(())
    }

    /// Parks lanes at the start of a function, in a new frame.
    pub fn enter(
        &mut self,
        warp: &mut Warp,
        lanes: Mask,
        callee: FunctionId,
        call: Option<Position>,
    ) -> Result<Position> {
        let code = self.kernel.code(callee);
        let start = Position { frame: self.frames.enter(code, call, lanes), pc: 0 };
        let frame = &mut self.frames[start.frame];
        frame.set(ENTRY_LEVEL, lanes, |lane| warp.stack_levels[lane]);
        let levels = &mut warp.stack_levels;
        if code.frame_size != 0 {
            lanes.each(|lane| levels[lane] = levels[lane].next_multiple_of(code.frame_align) + code.frame_size);
        }
        let overflowing = lanes.filter(|lane| levels[lane] + frame.depth > STACK_BYTES);
        if !overflowing.is_empty() {
            return Err(self.fault(FaultKind::StackOverflow, warp, overflowing.first(), call.unwrap_or(start)));
        }
        warp.park(lanes, start, State::Ready);
        Ok(start)
    }

    fn leave(&mut self, warp: &mut Warp, at: Position, lanes: Mask, value: Register) {
        let call = self.frames.leave(at.frame, lanes).expect("a kernel exits instead");
        self.frames.pass((call.frame, self.frames.inst(call).result), (at.frame, value), lanes);
        let levels = self.frames[at.frame].get(ENTRY_LEVEL);
        lanes.each(|lane| warp.stack_levels[lane] = levels[lane]);
        warp.park(lanes, call.next(), State::Ready);
    }

    fn exit(&mut self, warp: &mut Warp, at: Position, lanes: Mask) {
        let mut within = Some(at);
        while let Some(at) = within {
            within = self.frames.leave(at.frame, lanes);
        }
        warp.live -= lanes;
        self.release_collectives(warp);
    }
}
