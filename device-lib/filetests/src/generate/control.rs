//! Statements that branch, loop, call and return.

use oxacc_ir::Type::*;

use super::generator::{Generator, Known, Level};

/// How deep statements nest.
const DEEPEST: u32 = 4;

impl Generator {
    /// What every device function takes.
    pub const PARAMETERS: &str =
        "(.param .u64 table, .param .u64 pointer, .param .u32 fuel, .param .u32 a, .param .f64 b)";

    pub fn may_nest(&self) -> Option<()> {
        (self.scope.depth < DEEPEST).then_some(())
    }

    /// A branch on a new condition. It promises at times, and truthfully, that the warp agrees.
    fn branch(&mut self, level: Level, label: &str) {
        let (condition, negation) = (self.condition(level), self.pick(&["", "!"]));
        let uniform = if level < Level::Lane && self.chance(2) { ".uni" } else { "" };
        emit!(self, "@{negation}{condition} bra{uniform} {label}");
    }

    pub fn conditional(&mut self) -> Option<()> {
        self.may_nest()?;
        let (level, otherwise, end) = (self.any_level(), self.label(), self.label());
        self.branch(level, &otherwise);
        if self.chance(4) {
            self.branch(level, &otherwise);
        }
        self.statements_at(level);
        emit!(self, "bra {end}");
        emit!(self, "{otherwise}:");
        if self.chance(2) {
            self.statements_at(level);
        }
        emit!(self, "{end}:");
        Some(())
    }

    /// Its trip count is of the loop's level, or it may be left early at that level.
    pub fn counted_loop(&mut self) -> Option<()> {
        self.may_nest()?;
        let level = self.any_level();
        let (head, next, end) = (self.label(), self.label(), self.label());
        let count_level = self.pick(&[Level::Block, level]);
        let trips = match self.chance(4) {
            true => define!(self, I32, "mov.u32 _, {}", self.rng.u8(1..5)),
            false => define!(self, I32, "and.b32 _, {}, 3", self.source(I32, count_level)),
        };
        let (counter, tests_first) = (define!(self, I32, "mov.u32 _, 0"), self.rng.bool());
        emit!(self, "{head}:");
        if tests_first {
            let done = define!(self, Bool, "setp.ge.u32 _, {counter}, {trips}");
            emit!(self, "@{done} bra {end}");
        }
        emit!(self, "add.u32 {counter}, {counter}, 1");
        let outer = self.scope.escapes.len();
        let inner_level = level.max(self.scope.level);
        self.scope.escapes.extend([&next, &end].map(|label| (label.clone(), inner_level)));
        self.scope.escapes.extend(tests_first.then(|| (head.clone(), inner_level)));
        self.statements_at(level);
        self.scope.escapes.truncate(outer);
        emit!(self, "{next}:");
        let more = define!(self, Bool, "setp.{}.u32 _, {counter}, {trips}", if tests_first { "le" } else { "lt" });
        emit!(self, "@{more} bra {head}");
        emit!(self, "{end}:");
        // Lanes that left at different times hold different counts, although they agreed on every trip.
        self.statement(|this| this.copy(counter, level));
        Some(())
    }

    /// A `break` or a `continue`, perhaps of an outer loop.
    pub fn leave_loop(&mut self) -> Option<()> {
        let allowed = self.scope.escapes.iter().filter(|(_, level)| *level >= self.scope.level).cloned();
        let (label, level) = self.rng.choice(allowed.collect::<Vec<_>>())?;
        self.branch(level, &label);
        Some(())
    }

    /// Blocks that jump to each other at random, which makes loops with several entries.
    pub fn maze(&mut self) -> Option<()> {
        self.may_nest()?;
        let (level, end) = (self.any_level(), self.label());
        let rooms: Vec<_> = (0..self.rng.u8(2..5)).map(|_| self.label()).collect();
        let fuel = define!(self, I32, "mov.u32 _, {}", self.rng.u8(2..8));
        for room in rooms.iter().map(Some).chain([None]) {
            let [first, second] = [self.pick(&rooms), self.pick(&rooms)];
            let test_level = self.pick(&[level, level, Level::Block]);
            self.branch(test_level, &first);
            emit!(self, "bra {second}");
            let Some(room) = room else { break };
            emit!(self, "{room}:");
            self.statements_at(level);
            emit!(self, "sub.u32 {fuel}, {fuel}, 1");
            let spent = define!(self, Bool, "setp.eq.u32 _, {fuel}, 0");
            emit!(self, "@{spent} bra {end}");
        }
        emit!(self, "{end}:");
        Some(())
    }

    /// A direct, indirect or recursive call.
    pub fn call(&mut self) -> Option<()> {
        let own = self.scope.fuel.map(|_| (&self.scope.function, self.scope.base_level));
        let callees = self.callees.iter().map(|(function, level)| (function, *level)).chain(own);
        let callees = callees.filter(|(_, level)| *level >= self.scope.level);
        let callees: Vec<_> = callees.map(|(function, level)| (function.name.clone(), level)).collect();
        let [(first, first_level), (second, second_level)] = [self.rng.choice(&callees)?, self.rng.choice(&callees)?];
        let (level, skip) = (*first_level.min(second_level), self.label());
        let fuel = match self.scope.fuel {
            Some(fuel) => {
                let spent = define!(self, Bool, "setp.eq.u32 _, {fuel}, 0");
                emit!(self, "@{spent} bra {skip}");
                define!(self, I32, "sub.u32 _, {fuel}, 1")
            }
            // A function that needs its lanes together must not have them run out of fuel at different depths.
            None if self.callees.iter().any(|(_, level)| *level < Level::Lane) => define!(self, I32, "mov.u32 _, 2"),
            None => define!(self, I32, "rem.u32 _, {}, 3", self.source(I32, Level::Lane)),
        };
        let (callee, prototype) = if self.chance(3) {
            let [first, second] = [first, second].map(|name| define!(self, I64, "mov.u64 _, {name}"));
            let callee = define!(self, I64, "selp.u64 _, {first}, {second}, {}", self.condition(level));
            let prototype = self.label();
            emit!(self, "{prototype}: .callprototype (.param .u64 result) _ {}", Self::PARAMETERS);
            (callee.to_string(), format!(", {prototype}"))
        } else {
            (first.clone(), String::new())
        };
        let Known { table, pointer, .. } = self.known();
        let arguments = [table, pointer, fuel, self.source(I32, Level::Lane), self.source(F64, Level::Lane)];
        emit!(self, "{{");
        emit!(self, ".param .u64 returned");
        for (index, argument) in arguments.into_iter().enumerate() {
            let ty = crate::number::suffix(argument.ty);
            emit!(self, ".param .{ty} in{index}; st.param.{ty} [in{index}], {argument}");
        }
        emit!(self, "call (returned), {callee}, (in0, in1, in2, in3, in4){prototype}");
        let result = define!(self, I64, "ld.param.u64 _, [returned]");
        emit!(self, "}}");
        self.observe(result);
        self.statement(|this| this.copy(result, Level::Lane));
        emit!(self, "{skip}:");
        Some(())
    }

    /// An early `ret` or `exit`.
    pub fn leave_function(&mut self) -> Option<()> {
        let exits = self.allows_exits && (self.scope.fuel.is_none() || self.chance(2));
        let level = if exits { Level::Lane } else { self.scope.base_level };
        (self.scope.level <= level).then_some(())?;
        let stay = self.label();
        self.branch(level, &stay);
        if exits && self.scope.fuel.is_some() {
            emit!(self, "exit");
        } else {
            self.finish_thread();
        }
        emit!(self, "{stay}:");
        Some(())
    }
}
