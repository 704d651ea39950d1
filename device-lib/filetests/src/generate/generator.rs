//! The generator's state, the frame of each function, and the choice of statements.

use std::mem;

use fastrand::Rng;
use oxacc_ir::Type::{self, *};
use oxacc_ir::WARP_SIZE;
use oxacc_machine::{Dim3, LaunchShape};

use super::Generated;
use super::loops::Iteration;
use super::memory::{Fill, PRIVATE_BYTES};
use super::tree::{Function, Part, Register, TYPES};
use crate::{Argument, Buffer, Case};

/// Of a register, the threads that agree on its value. Of a place in the code, those that reach it together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    #[default]
    Block,
    Warp,
    Lane,
}

pub const LEVELS: [Level; 3] = [Level::Block, Level::Warp, Level::Lane];

/// A kind of statement. It gives `None`, having written nothing, where it is not allowed.
type Kind = fn(&mut Generator) -> Option<()>;

/// Each kind with its weight.
const KINDS: &[(Kind, u32)] = &[
    (Generator::integer, 8),
    (Generator::affine, 5),
    (Generator::float, 5),
    (Generator::convert, 4),
    (Generator::compare, 4),
    (Generator::select, 3),
    (Generator::observe_one, 3),
    (Generator::gather, 3),
    (Generator::own_element, 3),
    (Generator::private_access, 4),
    (Generator::repoint, 1),
    (Generator::atomic, 2),
    (Generator::compare_and_swap_loop, 1),
    (Generator::tally, 2),
    (Generator::spin_lock, 1),
    (Generator::conditional, 5),
    (Generator::counted_loop, 3),
    (Generator::leave_loop, 3),
    (Generator::maze, 2),
    (Generator::call, 3),
    (Generator::leave_function, 1),
    (Generator::shuffle, 3),
    (Generator::vote, 2),
    (Generator::subgroup, 2),
    (Generator::ladder, 1),
    (Generator::single_lane, 3),
    (Generator::single_thread, 2),
    (Generator::exchange, 2),
    (Generator::counting_barrier, 1),
    (Generator::hand_over, 1),
    (Generator::partitioned_loop, 4),
    (Generator::load_element, 8),
    (Generator::store_element, 8),
    (Generator::accumulate, 6),
];

const BLOCKS: [[u32; 3]; 12] = [
    [32, 1, 1],
    [32, 1, 1],
    [32, 1, 1],
    [32, 1, 1],
    [32, 1, 1],
    [32, 2, 1],
    [32, 3, 1],
    [64, 1, 1],
    [64, 2, 1],
    [1, 1, 1],
    [40, 1, 1],
    [8, 4, 2],
];

pub struct Generator {
    pub rng: Rng,
    pub case: Case,
    /// Whether threads may exit early, which rules out reading what other threads hold.
    pub allows_exits: bool,
    /// The finished functions, each with the least level that its callers must keep to.
    pub callees: Vec<(Function, Level)>,
    kinds: Vec<(Kind, u32)>,
    labels: u32,
    /// The function being written.
    pub scope: Scope,
}

#[derive(Default)]
pub struct Scope {
    pub function: Function,
    /// The statement being written.
    parts: Vec<Part>,
    /// The level of the place being written, and that of the function's start.
    pub level: Level,
    pub base_level: Level,
    /// The registers that statements read and write. Those written last come last.
    pub variables: Vec<(Register, Level)>,
    /// The labels that leave or repeat the loops around this place, with each loop's level.
    pub escapes: Vec<(String, Level)>,
    /// The partitioned loop around this place.
    pub iteration: Option<Iteration>,
    /// The registers of `known`, below.
    known: Option<Known>,
    /// Generic addresses of memory that belongs to the thread.
    pub private_areas: Vec<Register>,
    /// How many more calls may be nested. A kernel has none.
    pub fuel: Option<Register>,
    /// How many statements enclose this place.
    pub depth: u32,
    budget: u32,
}

/// What every function has at hand.
#[derive(Clone, Copy)]
pub struct Known {
    pub table: Register,
    pub thread: Register,
    pub block: Register,
    pub global_thread: Register,
    pub lane: Register,
    pub warp: Register,
    /// Everything observed so far.
    pub hash: Register,
    /// One of the private areas.
    pub pointer: Register,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let [x, y, z] = BLOCKS[rng.usize(..BLOCKS.len())];
        let grid = if rng.u8(..8) == 0 { Dim3::new(2, 2, 1) } else { Dim3::new(rng.u32(1..=3), 1, 1) };
        let shape = LaunchShape { grid, block: Dim3::new(x, y, z), dynamic_shared: 0 };
        let ptx = format!("// grid {grid}, block {}\n.version 7.0\n.target sm_70\n.address_size 64\n", shape.block);
        let share = rng.u8(2..7);
        let kinds = KINDS.iter().copied().filter(|_| rng.u8(..8) < share).chain([KINDS[0]]).collect();
        let case = Case { ptx, shape, buffers: vec![], arguments: vec![], uses_table: true };
        Self { allows_exits: rng.u8(..6) == 0, rng, case, callees: vec![], kinds, labels: 0, scope: Scope::default() }
    }

    pub fn finish(mut self) -> Generated {
        for _ in 0..self.rng.usize(..4) {
            let level = self.pick(&[Level::Lane, Level::Lane, Level::Lane, Level::Warp, Level::Block]);
            let function = self.device_function(level);
            self.callees.push((function, level));
        }
        let kernel = self.kernel();
        let functions = self.callees.into_iter().map(|(function, _)| function).chain([kernel]).collect();
        Generated { case: self.case, functions }
    }

    fn kernel(&mut self) -> Function {
        self.scope = Scope { budget: self.pick(&[6, 12, 25, 40]), ..Scope::default() };
        self.scope.function.header = format!(".entry {}(.param .u64 table)", Case::KERNEL);
        self.in_prelude(|this| {
            this.prelude(None);
            this.kernel_areas();
        });
        if self.chance(3) {
            // Most of GCC's kernels are just this.
            self.statement(Self::partitioned_loop);
        } else {
            while self.scope.budget > 0 {
                self.statements();
            }
        }
        self.end_function();
        self.scope.function.clone()
    }

    fn device_function(&mut self, level: Level) -> Function {
        self.scope = Scope { level, base_level: level, budget: self.rng.u32(2..10), ..Scope::default() };
        let name = format!("function{}", self.callees.len());
        self.scope.function.header = format!(".func (.param .u64 result) {name} {}", Self::PARAMETERS);
        self.scope.function.name = name;
        self.in_prelude(|this| {
            let pointer = define!(this, I64, "ld.param.u64 _, [pointer]");
            this.prelude(Some(pointer));
            this.scope.fuel = Some(define!(this, I32, "ld.param.u32 _, [fuel]"));
            let arguments = [define!(this, I32, "ld.param.u32 _, [a]"), define!(this, F64, "ld.param.f64 _, [b]")];
            this.scope.variables.extend(arguments.map(|argument| (argument, Level::Lane)));
        });
        self.statements();
        self.end_function();
        self.scope.function.clone()
    }

    fn prelude(&mut self, given_pointer: Option<Register>) {
        let LaunchShape { grid, block: size, .. } = self.case.shape;
        emit!(self, ".local .align 16 .b8 frame[{PRIVATE_BYTES}]");
        let table = define!(self, I64, "ld.param.u64 _, [table]");
        let (thread, block) = (self.linear_index("tid", size), self.linear_index("ctaid", grid));
        let global_thread = define!(self, I32, "mad.lo.u32 _, {block}, {}, {thread}", size.volume());
        let lane = match size.x {
            WARP_SIZE if !self.chance(4) => define!(self, I32, "mov.u32 _, %tid.x"),
            _ => define!(self, I32, "mov.u32 _, %laneid"),
        };
        let warp = define!(self, I32, "shr.u32 _, {thread}, 5");
        let hash = define!(self, I64, "mov.u64 _, 0");
        let pointer = self.register(I64);
        self.scope.known = Some(Known { table, thread, block, global_thread, lane, warp, hash, pointer });
        let frame = define!(self, I64, "cvta.local.u64 _, frame");
        self.add_private_area(frame);
        self.scope.private_areas.extend(given_pointer);
        emit!(self, "mov.u64 {pointer}, {}", given_pointer.unwrap_or(frame));
        for level in LEVELS {
            for ty in
                TYPES.into_iter().chain([I32]).chain([I32, I64, Bool].into_iter().filter(|_| level == Level::Lane))
            {
                let variable = self.initial_value(ty, level);
                self.scope.variables.push((variable, level));
            }
        }
    }

    fn linear_index(&mut self, special: &str, size: Dim3) -> Register {
        let mut index = define!(self, I32, "mov.u32 _, %{special}.x");
        for (axis, extent, stride) in [('y', size.y, size.x), ('z', size.z, size.x * size.y)] {
            if extent > 1 {
                let along = define!(self, I32, "mov.u32 _, %{special}.{axis}");
                index = define!(self, I32, "mad.lo.u32 _, {along}, {stride}, {index}");
            }
        }
        index
    }

    fn end_function(&mut self) {
        for _ in 0..self.pick(&[0, 2, 5, 10]) {
            self.statement(Self::observe_one);
        }
        self.finish_thread();
        self.scope.function.body = mem::take(&mut self.scope.parts);
    }

    /// Hands in the hash and returns.
    pub fn finish_thread(&mut self) {
        let Known { hash, global_thread, .. } = self.known();
        if self.scope.fuel.is_some() {
            emit!(self, "st.param.u64 [result], {hash}");
        } else {
            self.statement(|this| {
                let hashes = this.array(I64, this.total_threads(), Fill::Zero);
                let address = this.element(hashes, global_thread, 8, false);
                emit!(this, "st.u64 [{address}], {hash}");
                Some(())
            });
        }
        emit!(self, "ret");
    }

    /// Writes a few statements.
    pub fn statements(&mut self) {
        let total: u32 = self.kinds.iter().map(|(_, weight)| weight).sum();
        let mut wanted = self.rng.u32(1..5).min(self.scope.budget);
        while wanted > 0 && self.scope.budget > 0 {
            let mut draw = self.rng.u32(..total);
            let chosen =
                self.kinds.iter().find(|(_, weight)| draw.checked_sub(*weight).map(|rest| draw = rest).is_none());
            let kind = chosen.expect("the draw is below the total").0;
            self.scope.budget -= 1;
            match self.statement(kind) {
                true => wanted -= 1,
                false => self.scope.budget += 1,
            }
        }
    }

    /// Writes a few statements at a level, or at the present one if that is looser.
    pub fn statements_at(&mut self, level: Level) {
        self.at_level(level, Self::statements);
    }

    pub fn at_level<T>(&mut self, level: Level, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.level;
        self.scope.level = outer.max(level);
        let result = write(self);
        self.scope.level = outer;
        result
    }

    /// Writes one statement, if it is allowed here.
    pub fn statement(&mut self, kind: impl FnOnce(&mut Self) -> Option<()>) -> bool {
        self.scope.depth += 1;
        let (parts, is_allowed) = self.aside(|this| kind(this).is_some());
        self.scope.depth -= 1;
        self.scope.parts.extend(is_allowed.then_some(Part::Statement(parts)));
        is_allowed
    }

    /// Gives the code that `write` makes, in place of adding it.
    pub fn aside<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> (Vec<Part>, T) {
        let outer = mem::take(&mut self.scope.parts);
        let result = write(self);
        (mem::replace(&mut self.scope.parts, outer), result)
    }

    pub fn append(&mut self, parts: Vec<Part>) {
        self.scope.parts.extend(parts);
    }

    pub fn in_prelude<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let (parts, result) = self.aside(write);
        self.scope.function.prelude.extend(parts);
        result
    }

    pub fn line(&mut self, line: String) {
        self.scope.parts.push(Part::Line(line));
    }

    pub fn define(&mut self, ty: Type, line: &str) -> Register {
        let register = self.register(ty);
        self.line(line.replacen(" _", &format!(" {register}"), 1));
        register
    }

    pub fn register(&mut self, ty: Type) -> Register {
        self.scope.function.registers += 1;
        Register { ty, number: self.scope.function.registers - 1 }
    }

    pub fn label(&mut self) -> String {
        self.labels += 1;
        format!("$L{}", self.labels)
    }

    pub fn known(&self) -> Known {
        self.scope.known.expect("the prelude comes first")
    }

    /// Gives the kernel another argument, and the number of its entry in the table.
    pub fn add_argument(&mut self, argument: Argument) -> usize {
        self.case.arguments.push(argument);
        self.case.arguments.len() - 1
    }

    pub fn add_buffer(&mut self, buffer: Buffer) -> Argument {
        self.case.buffers.push(buffer);
        Argument::Buffer(self.case.buffers.len() - 1)
    }

    pub fn block_threads(&self) -> u32 {
        self.case.shape.block.volume() as u32
    }

    pub fn total_threads(&self) -> u32 {
        self.block_threads() * self.case.shape.grid.volume() as u32
    }

    /// Whether all the threads of a level are here, and can be asked for their values.
    pub fn all_present(&self, level: Level) -> Option<()> {
        (self.scope.level <= level && !self.allows_exits && self.block_threads().is_multiple_of(WARP_SIZE))
            .then_some(())
    }

    pub fn chance(&mut self, one_in: u32) -> bool {
        self.rng.u32(..one_in) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// A variable of a type whose level passes a test, most likely one that was written lately.
    fn variable(&mut self, ty: Type, fits: impl Fn(Level) -> bool, latest: bool) -> usize {
        let variables = self.scope.variables.iter().enumerate();
        let fitting: Vec<_> = variables
            .filter(|(_, (register, level))| register.ty == ty && fits(*level))
            .map(|(index, _)| index)
            .collect();
        if latest { fitting[fitting.len() - 1] } else { self.pick(&fitting) }
    }

    /// A variable whose value is the same across at least this level.
    pub fn source(&mut self, ty: Type, level: Level) -> Register {
        let latest = self.chance(2);
        let index = self.variable(ty, |own| own <= level, latest);
        self.scope.variables[index].0
    }

    /// A variable that may be given a value of this level here.
    pub fn target(&mut self, ty: Type, level: Level) -> Register {
        let level = level.max(self.scope.level);
        let index = self.variable(ty, |own| own >= level, false);
        let variable = self.scope.variables.remove(index);
        self.scope.variables.push(variable);
        variable.0
    }

    /// A level for a new value or a condition.
    pub fn any_level(&mut self) -> Level {
        self.pick(&[Level::Block, Level::Warp, Level::Lane, Level::Lane])
    }
}
