//! Statements in which threads work together, among them GCC's single-lane regions and its reductions.

use oxacc_ir::Type::{self, *};

use super::arithmetic::NUMBERS;
use super::generator::{Generator, Known, Level};
use super::memory::Fill;
use super::tree::{Register, TYPES};
use crate::number::suffix;

const ALL_LANES: &str = "0xffffffff";

impl Generator {
    /// Shuffles a value of any type as GCC does, in 32-bit pieces. `operands` follow the value.
    fn shuffled(&mut self, value: Register, mode: &str, operands: &str) -> Register {
        let shuffle =
            |this: &mut Self, word: Register| define!(this, word.ty, "shfl.sync.{mode}.b32 _, {word}, {operands}");
        match value.ty {
            Bool => {
                let word = define!(self, I32, "selp.u32 _, 1, 0, {value}");
                define!(self, Bool, "setp.ne.u32 _, {}, 0", shuffle(self, word))
            }
            I16 => {
                let word = define!(self, I32, "cvt.u32.u16 _, {value}");
                define!(self, I16, "cvt.u16.u32 _, {}", shuffle(self, word))
            }
            I64 | F64 => {
                let [low, high] = [self.register(I32), self.register(I32)];
                emit!(self, "mov.b64 {{{low}, {high}}}, {value}");
                define!(self, value.ty, "mov.b64 _, {{{}, {}}}", shuffle(self, low), shuffle(self, high))
            }
            _ => shuffle(self, value),
        }
    }

    /// Lane 0's value.
    pub fn broadcast(&mut self, value: Register) -> Register {
        self.shuffled(value, "idx", &format!("0, 31, {ALL_LANES}"))
    }

    pub fn shuffle(&mut self) -> Option<()> {
        self.all_present(Level::Warp)?;
        let (ty, mode, level) = (self.pick(&TYPES), self.pick(&["up", "down", "bfly", "idx"]), self.any_level());
        let distance = if self.chance(2) { self.rng.u8(..34).to_string() } else { self.source(I32, level).to_string() };
        let clamp = match self.rng.u8(..6) {
            0 => self.source(I32, level).to_string(),
            choice => (if choice == 1 { self.pick(&[0x1000, 0x1800]) } else { 0 } | if mode == "up" { 0 } else { 31 })
                .to_string(),
        };
        let value = self.source(ty, Level::Lane);
        let result = self.shuffled(value, mode, &format!("{distance}, {clamp}, {ALL_LANES}"));
        self.copy(result, if mode == "idx" && clamp == "31" { level.max(Level::Warp) } else { Level::Lane })
    }

    fn vote_among(&mut self, members: &str, level: Level) -> Option<()> {
        let (mode, ty) = self.pick(&[("all.pred", Bool), ("any.pred", Bool), ("uni.pred", Bool), ("ballot.b32", I32)]);
        let result = define!(self, ty, "vote.sync.{mode} _, {}, {members}", self.condition(Level::Lane));
        self.copy(result, level)
    }

    pub fn vote(&mut self) -> Option<()> {
        self.all_present(Level::Warp)?;
        self.vote_among(ALL_LANES, Level::Warp)
    }

    /// Some lanes branch off, and later vote and shuffle among themselves.
    pub fn subgroup(&mut self) -> Option<()> {
        self.all_present(Level::Warp).and(self.may_nest())?;
        let (chosen, skip) = (self.condition(Level::Lane), self.label());
        let members = define!(self, I32, "vote.sync.ballot.b32 _, {chosen}, {ALL_LANES}");
        emit!(self, "@!{chosen} bra {skip}");
        self.without_leaving(|this| this.statements_at(Level::Lane));
        self.statement(|this| this.vote_among(&members.to_string(), Level::Lane));
        self.statement(|this| {
            let (last, value) = (define!(this, I32, "bfind.u32 _, {members}"), this.source(I32, Level::Lane));
            let result = this.shuffled(value, "idx", &format!("{last}, 31, {members}"));
            this.copy(result, Level::Lane)
        });
        emit!(self, "{skip}:");
        Some(())
    }

    /// Writes code from which no `break` leads out.
    pub fn without_leaving(&mut self, write: impl FnOnce(&mut Self)) {
        let escapes = std::mem::take(&mut self.scope.escapes);
        write(self);
        self.scope.escapes = escapes;
    }

    /// Writes code that only lane 0 runs.
    pub fn in_lane_zero<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let (skip, lane) = (self.label(), self.known().lane);
        let is_idle = define!(self, Bool, "setp.ne.u32 _, {lane}, 0");
        emit!(self, "@{is_idle} bra {skip}");
        let result = self.at_level(Level::Lane, write);
        emit!(self, "{skip}:");
        emit!(self, "bar.warp.sync {ALL_LANES}");
        result
    }

    /// Lane 0 computes values, and at times the other lanes' registers are never written before the broadcast.
    pub fn single_lane(&mut self) -> Option<()> {
        self.all_present(Level::Warp).and(self.may_nest())?;
        let (ty, is_fresh) = (self.pick(&TYPES), self.rng.bool());
        let value = self.in_lane_zero(|this| {
            this.statements();
            let value = this.source(ty, Level::Lane);
            if is_fresh { define!(this, ty, "mov.{} _, {value}", suffix(ty)) } else { value }
        });
        let value = self.broadcast(value);
        self.copy(value, Level::Warp)
    }

    /// Combines a value across the warp. Lane 0 gets the total, and with butterflies every lane does.
    fn reduce_warp(&mut self, mut value: Register, combination: &str, mode: &str) -> Register {
        for distance in [16, 8, 4, 2, 1] {
            let other = self.shuffled(value, mode, &format!("{distance}, 31, {ALL_LANES}"));
            value = define!(self, value.ty, "{combination} _, {value}, {other}");
        }
        value
    }

    pub fn ladder(&mut self) -> Option<()> {
        self.all_present(Level::Warp)?;
        let ty = self.pick(&NUMBERS[2..]);
        let (value, combination) = (self.summand(ty), self.combination(ty));
        self.finish_reduction(value, &combination)
    }

    /// Does with each lane's partial result what GCC or a programmer would.
    pub fn finish_reduction(&mut self, partial: Register, combination: &str) -> Option<()> {
        if self.all_present(Level::Warp).is_none() {
            return self.copy(partial, Level::Lane);
        }
        let (ty, ending) = (partial.ty, self.rng.u8(..6));
        let total = self.reduce_warp(partial, combination, if ending == 0 { "bfly" } else { "down" });
        match ending {
            0 => self.copy(total, Level::Warp),
            // The other lanes' partial totals are well defined too.
            1 => self.copy(total, Level::Lane),
            2 => {
                let total = self.broadcast(total);
                self.observe(total);
                self.copy(total, Level::Warp)
            }
            _ => self.combine_in_lane_zero(total, ty, combination),
        }
    }

    /// GCC's compare-and-swap loop, in which the whole warp goes round and only lane 0 works.
    fn combine_in_lane_zero(&mut self, total: Register, ty: Type, combination: &str) -> Option<()> {
        let (cell, again) = (self.array(ty, 1, if ty.is_int() { Fill::Random } else { Fill::Zero }), self.label());
        let guess = self.in_lane_zero(|this| this.first_guess(cell, ty));
        emit!(self, "{again}:");
        let failed = self.in_lane_zero(|this| this.try_to_combine(cell, guess, combination, total));
        emit!(self, "@{} bra.uni {again}", self.broadcast(failed));
        Some(())
    }

    fn barrier(&mut self) {
        let explicit = format!("bar.sync 1, {}", self.block_threads());
        emit!(self, "{}", self.pick(&["bar.sync 0", "bar.sync 0", "barrier.sync 0", &explicit]));
    }

    /// The address of new shared memory, and the suffix of the instructions that use it.
    fn shared_array(&mut self, bytes: u32) -> (Register, &'static str) {
        let name = self.label().replace("$L", "shared");
        self.case.ptx += &format!(".shared .align 8 .b8 {name}[{bytes}];\n");
        match self.rng.bool() {
            true => (define!(self, I64, "cvta.shared.u64 _, {name}"), ""),
            false => (define!(self, I64, "mov.u64 _, {name}"), ".shared"),
        }
    }

    /// Thread 0 computes a value and hands it to the block, as in GCC's single-worker code.
    pub fn single_thread(&mut self) -> Option<()> {
        self.all_present(Level::Block).and(self.may_nest())?;
        let (ty, (cell, space), skip) = (self.pick(&NUMBERS), self.shared_array(8), self.label());
        let is_idle = define!(self, Bool, "setp.ne.u32 _, {}, 0", self.known().thread);
        emit!(self, "@{is_idle} bra {skip}");
        self.statements_at(Level::Lane);
        emit!(self, "st{space}.{} [{cell}], {}", suffix(ty), self.source(ty, Level::Lane));
        emit!(self, "{skip}:");
        self.barrier();
        self.load(space, (ty, ty), cell, Level::Block);
        self.barrier();
        Some(())
    }

    /// Each thread reads what another wrote to shared memory, in its warp or anywhere in the block.
    pub fn exchange(&mut self) -> Option<()> {
        self.all_present(Level::Warp)?;
        let (ty, thread, threads) = (self.pick(&NUMBERS), self.known().thread, self.block_threads());
        let ((cells, space), whole_block) =
            (self.shared_array(threads * ty.bytes()), self.scope.level == Level::Block && !self.chance(3));
        let wait =
            |this: &mut Self| if whole_block { this.barrier() } else { emit!(this, "bar.warp.sync {ALL_LANES}") };
        let own = self.element(cells, thread, ty.bytes(), false);
        emit!(self, "st{space}.{} [{own}], {}", suffix(ty), self.source(ty, Level::Lane));
        wait(self);
        let other = match whole_block {
            true => define!(self, I32, "rem.u32 _, {}, {threads}", self.source(I32, Level::Lane)),
            false => define!(self, I32, "xor.b32 _, {thread}, {}", self.rng.u8(..32)),
        };
        let other = self.element(cells, other, ty.bytes(), false);
        self.load(space, (ty, ty), other, Level::Lane);
        wait(self);
        Some(())
    }

    /// A barrier that reduces predicates; or a plain one, where threads may have exited.
    pub fn counting_barrier(&mut self) -> Option<()> {
        (self.scope.level == Level::Block).then_some(())?;
        if self.all_present(Level::Block).is_none() {
            emit!(self, "barrier.sync 0");
            return Some(());
        }
        let (op, ty) = self.pick(&[("popc.u32", I32), ("and.pred", Bool), ("or.pred", Bool)]);
        let result = define!(self, ty, "bar.red.{op} _, 0, {}", self.condition(Level::Lane));
        self.copy(result, Level::Block)
    }

    /// The block's threads spin until one of them, which comes later in the code or the block, raises a flag.
    pub fn hand_over(&mut self) -> Option<()> {
        (self.scope.depth == 1 && self.scope.fuel.is_none() && !self.allows_exits).then_some(())?;
        let Known { thread, block, .. } = self.known();
        let flags = self.array(I64, self.case.shape.grid.volume() as u32, Fill::Zero);
        let (flag, [wait, give, end]) = (self.element(flags, block, 8, false), [(); 3].map(|()| self.label()));
        let gives = define!(self, Bool, "setp.eq.u32 _, {thread}, {}", self.rng.u32(..self.block_threads()));
        emit!(self, "@{gives} bra {give}");
        emit!(self, "{wait}:");
        let raised = define!(self, I32, "ld.volatile.u32 _, [{flag}]");
        emit!(self, "@{} bra {wait}", define!(self, Bool, "setp.eq.u32 _, {raised}, 0"));
        emit!(self, "bra {end}");
        emit!(self, "{give}:");
        emit!(self, "st.u32 [{flag}+4], {}", self.source(I32, Level::Lane));
        emit!(self, "membar.gl");
        emit!(self, "st.volatile.u32 [{flag}], 1");
        emit!(self, "{end}:");
        emit!(self, "membar.gl");
        let value = define!(self, I32, "ld.u32 _, [{flag}+4]");
        self.copy(value, Level::Block)
    }
}
