//! The registers of the calls in progress. Lanes that make a call together share a frame.

use std::ops::{Index, IndexMut};

use oxacc_ir::{FunctionId, Location, Module, SecondaryMap};

use crate::decode::{Code, Inst, Pc, Register, Step, is_users};
use crate::{Lanes, Mark, Mask, Site};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameId(u32);

/// A step of a call in progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub frame: FrameId,
    pub pc: Pc,
}

impl Position {
    pub fn next(self) -> Self {
        Self { pc: self.pc + 1, ..self }
    }
}

pub struct Frame<'a> {
    pub code: &'a Code,
    pub registers: Box<[Lanes]>,
    /// One for each register. They stay empty unless there is an observer.
    pub marks: Box<[Mark]>,
    /// The call that made it.
    pub caller: Option<Position>,
    /// What the registers of this frame and its callers would take of a thread's stack. It grows with each call.
    pub depth: u64,
    /// The lanes that have not yet left it.
    pub lanes: Mask,
}

impl Frame<'_> {
    #[inline]
    pub fn get(&self, register: Register) -> &Lanes {
        &self.registers[register as usize]
    }

    #[inline]
    pub fn mark(&self, register: Register) -> Mark {
        self.marks[register as usize]
    }

    /// Gives each of the lanes a value and takes their marks away.
    #[inline(always)]
    pub fn set(&mut self, register: Register, lanes: Mask, mut value: impl FnMut(usize) -> u64) {
        let values = &mut self.registers[register as usize];
        lanes.each(|lane| values[lane] = value(lane));
        self.set_mark(register, lanes, Mark::default());
    }

    #[inline]
    pub fn set_mark(&mut self, register: Register, lanes: Mask, mark: Mark) {
        self.marks[register as usize].overwrite(lanes, mark);
    }

    /// An instruction's result, to be written, and its first three operands.
    #[inline(always)]
    pub fn split(&mut self, inst: &Inst) -> (&mut Lanes, [&Lanes; 3]) {
        let (below, rest) = self.registers.split_at_mut(inst.result as usize);
        let (result, above) = rest.split_first_mut().expect("the register exists");
        let (below, above) = (&*below, &*above);
        let operand = |index: usize| {
            let register = inst.operands[index] as usize;
            below.get(register).unwrap_or_else(|| &above[register - below.len() - 1])
        };
        (result, [operand(0), operand(1), operand(2)])
    }

    #[inline(always)]
    pub fn copy(&mut self, to: Register, from: Register, lanes: Mask) {
        let [to_values, values] = self.registers.get_disjoint_mut([to as usize, from as usize]).expect("they differ");
        // Often all lanes but the first go one way, and it is quicker to copy all and put that one back.
        if lanes | Mask::only(0) == Mask::ALL {
            let first = if lanes == Mask::ALL { values[0] } else { to_values[0] };
            *to_values = *values;
            to_values[0] = first;
        } else {
            lanes.iter().for_each(|lane| to_values[lane] = values[lane]);
        }
        self.set_mark(to, lanes, self.mark(from));
    }
}

/// All the frames of a block. Those that are left are kept for the next call of their function, constants and all.
#[derive(Default)]
pub struct Frames<'a> {
    frames: Vec<Frame<'a>>,
    idle: SecondaryMap<FunctionId, Vec<FrameId>>,
}

impl<'a> Frames<'a> {
    pub fn enter(&mut self, code: &'a Code, caller: Option<Position>, lanes: Mask) -> FrameId {
        let id = self.idle[code.function].pop().unwrap_or_else(|| {
            let mut registers: Box<[Lanes]> = vec![Lanes::default(); code.registers as usize].into();
            code.constants.iter().for_each(|&(register, bits)| registers[register as usize].fill(bits));
            let marks = vec![Mark::default(); registers.len()].into();
            self.frames.push(Frame { code, registers, marks, caller, depth: 0, lanes });
            FrameId(self.frames.len() as u32 - 1)
        });
        let depth =
            caller.map_or(0, |caller| self[caller.frame].depth + u64::from(code.registers) * size_of::<u64>() as u64);
        (self[id].caller, self[id].depth, self[id].lanes) = (caller, depth, lanes);
        id
    }

    /// Takes lanes out of a frame, and gives the call that made it.
    pub fn leave(&mut self, id: FrameId, lanes: Mask) -> Option<Position> {
        self[id].lanes -= lanes;
        if self[id].lanes.is_empty() {
            let function = self[id].code.function;
            self.idle[function].push(id);
        }
        self[id].caller
    }

    /// Copies a register of one frame to a register of another.
    pub fn pass(&mut self, (to, to_register): (FrameId, Register), (from, register): (FrameId, Register), lanes: Mask) {
        let [to, from] = self.frames.get_disjoint_mut([to.0 as usize, from.0 as usize]).expect("they differ");
        to.set(to_register, lanes, |lane| from.get(register)[lane]);
        to.set_mark(to_register, lanes, from.mark(register));
    }

    /// The instruction at which a group waits, or from which a frame was entered.
    #[inline]
    pub fn inst(&self, at: Position) -> &'a Inst {
        match &self[at.frame].code.steps[at.pc as usize] {
            Step::Inst(inst) => inst,
            _ => unreachable!("only instructions wait or call"),
        }
    }

    /// An instruction, or the nearest call that led to it if only that is in the program's own source.
    #[inline]
    pub fn site(&self, at: Position) -> Site {
        let at = std::iter::successors(Some(at), |at| self[at.frame].caller)
            .find(|&at| self.inst(at).has_source)
            .unwrap_or(at);
        Site { function: self[at.frame].code.function, inst: self.inst(at).value }
    }

    /// As [`Self::site`], for any step.
    pub fn location(&self, module: &Module, at: Position) -> Location {
        let frame = &self[at.frame];
        match frame.code.steps[at.pc as usize] {
            Step::Inst(_) => self.site(at).location(module),
            Step::Trap(own) => {
                let caller = frame.caller.map(|caller| self.location(module, caller));
                caller.filter(|&caller| !is_users(module, own) && is_users(module, caller)).unwrap_or(own)
            }
            _ => Location::default(),
        }
    }
}

impl<'a> Index<FrameId> for Frames<'a> {
    type Output = Frame<'a>;

    #[inline]
    fn index(&self, id: FrameId) -> &Frame<'a> {
        &self.frames[id.0 as usize]
    }
}

impl IndexMut<FrameId> for Frames<'_> {
    #[inline]
    fn index_mut(&mut self, id: FrameId) -> &mut Self::Output {
        &mut self.frames[id.0 as usize]
    }
}
