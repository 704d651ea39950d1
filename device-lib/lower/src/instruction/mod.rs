//! The table of instructions. Each handler is named after the instruction whose section of NVIDIA's PTX manual it
//! follows (<https://docs.nvidia.com/cuda/parallel-thread-execution/#instruction-set>).

mod bits;
mod compare;
mod control;
mod convert;
mod decode;
mod float;
mod integer;
mod memory;
mod warp;

use oxacc_ir::{IntOp, Terminator};
use oxacc_ptx::ast::Instruction;

use self::decode::Inst;
use crate::function::Lowering;
use crate::problem::Result;
use crate::spelling::{FLOAT_OPS, meaning};

impl<'a> Lowering<'_, 'a> {
    /// Lowers one instruction under its guard.
    pub fn instruction(&mut self, instruction: &'a Instruction) -> Result {
        let inst = &mut Inst::new(instruction);
        let guard = instruction.guard.as_ref();
        if inst.mnemonic == "bra" {
            return self.bra(inst, guard).and_then(|()| inst.finish());
        }
        let guard = guard.map(|guard| self.predicate(&guard.register, guard.negated)).transpose()?;
        self.guard = guard;
        let computed = self.computation(inst);
        self.guard = None;
        match (computed, guard) {
            (Some(result), _) => result?,
            (None, None) => self.effect(inst)?,
            (None, Some(guard)) => {
                let (guarded, after) = (self.b.function.add_block(), self.b.function.add_block());
                self.b.branch(guard, guarded, after);
                self.b.block = guarded;
                self.effect(inst)?;
                self.b.jump(after);
                self.b.block = after;
            }
        }
        inst.finish()
    }

    /// The instructions that only compute, so that a guard needs no branch. `None` for any other.
    fn computation(&mut self, inst: &mut Inst<'a>) -> Option<Result> {
        let mnemonic = if inst.mnemonic == "mad" { "fma" } else { inst.mnemonic };
        if inst.is_float()
            && let Some(op) = meaning(FLOAT_OPS, mnemonic)
        {
            return Some(self.float(inst, op));
        }
        Some(match inst.mnemonic {
            "mov" => self.mov(inst),
            "cvt" => self.cvt(inst),
            "cvta" => self.cvta(inst),
            "isspacep" => self.isspacep(inst),

            "add" | "addc" => self.add(inst, IntOp::Add),
            "sub" | "subc" => self.add(inst, IntOp::Sub),
            "mul" | "mul24" => self.mul(inst),
            "mad" | "mad24" | "madc" => self.mad(inst),
            "div" => self.by_sign(inst, IntOp::DivS, IntOp::DivU),
            "rem" => self.by_sign(inst, IntOp::RemS, IntOp::RemU),
            "min" => self.by_sign(inst, IntOp::MinS, IntOp::MinU),
            "max" => self.by_sign(inst, IntOp::MaxS, IntOp::MaxU),
            "abs" | "neg" => self.abs_or_neg(inst),
            "sad" => self.sad(inst),
            "dp4a" | "dp2a" => self.dot_product(inst),
            "vadd" => self.video(inst, IntOp::Add),
            "vsub" => self.video(inst, IntOp::Sub),

            "and" => self.logic(inst, IntOp::And),
            "or" => self.logic(inst, IntOp::Or),
            "xor" => self.logic(inst, IntOp::Xor),
            "not" | "cnot" => self.not(inst),
            "lop3" => self.lop3(inst),
            "shl" | "shr" => self.shift(inst),
            "shf" => self.shf(inst),
            "popc" | "clz" | "brev" => self.count_or_reverse(inst),
            "bfind" => self.bfind(inst),
            "bfe" => self.bfe(inst),
            "bfi" => self.bfi(inst),
            "bmsk" => self.bmsk(inst),
            "szext" => self.szext(inst),
            "prmt" => self.prmt(inst),

            "setp" => self.setp(inst),
            "set" => self.set(inst),
            "selp" => self.selp(inst),
            "slct" => self.slct(inst),
            "testp" => self.testp(inst),
            _ => return None,
        })
    }

    /// The instructions that touch memory, involve other threads or leave the block.
    fn effect(&mut self, inst: &mut Inst<'a>) -> Result {
        match inst.mnemonic {
            "ld" | "ldu" => self.ld(inst),
            "st" => self.st(inst),
            "atom" | "red" => self.atom(inst),
            "membar" | "fence" => self.fence(inst),
            "prefetch" | "prefetchu" => self.prefetch(inst),
            "alloca" => self.alloca(inst),
            "stacksave" | "stackrestore" => self.stack_level(inst),

            "shfl" => self.shfl(inst),
            "vote" => self.vote(inst),
            "match" => self.match_lanes(inst),
            "redux" => self.redux(inst),
            "activemask" => self.activemask(inst),
            "bar" | "barrier" => self.barrier(inst),
            "nanosleep" => self.nanosleep(inst),

            "call" => self.call(inst),
            "brx" => self.brx(inst),
            "ret" => self.ret(inst),
            "exit" => inst.operands().map(|[]| self.end_block(Terminator::Exit)),
            "trap" | "brkpt" => inst.operands().map(|[]| self.end_block(Terminator::Trap(self.b.location))),
            _ => inst.refuse(),
        }
    }
}
