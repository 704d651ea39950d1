//! Statements that access memory: arrays, each thread's own areas, and cells that all threads update.

use oxacc_ir::Type::{self, *};

use super::arithmetic::{NUMBERS, number};
use super::generator::{Generator, Known, Level};
use super::tree::Register;
use crate::number::suffix;
use crate::{Argument, Buffer};

/// The size of each of a thread's private areas.
pub const PRIVATE_BYTES: u32 = 32;

/// What an array holds at first.
#[derive(Clone, Copy)]
pub enum Fill {
    Zero,
    Random,
}

impl Generator {
    pub fn new_array(&mut self, ty: Type, count: u32, fill: Fill) -> Argument {
        let values = (0..count).map(|_| if let Fill::Random = fill { number(&mut self.rng, ty) } else { 0 }).collect();
        self.add_buffer(Buffer { ty, values })
    }

    /// Reads a new entry of the table.
    pub fn load_argument(&mut self, argument: Argument) -> Register {
        let (table, entry) = (self.known().table, self.add_argument(argument));
        define!(self, I64, "ld.u64 _, [{table}+{}]", 8 * entry)
    }

    /// A register that holds an argument throughout the function. At times it comes from lane 0, as GCC's do.
    pub fn argument(&mut self, argument: Argument) -> Register {
        let is_broadcast =
            self.scope.base_level <= Level::Warp && self.all_present(Level::Lane).is_some() && self.chance(4);
        self.in_prelude(|this| {
            let value = this.load_argument(argument);
            if is_broadcast { this.broadcast(value) } else { value }
        })
    }

    /// The address of a new array.
    pub fn array(&mut self, ty: Type, count: u32, fill: Fill) -> Register {
        let argument = self.new_array(ty, count, fill);
        self.argument(argument)
    }

    /// A number that the kernel reads from memory, and so a compiler does not know.
    pub fn hidden(&mut self, ty: Type, value: u32) -> Register {
        let argument = self.add_buffer(Buffer { ty, values: vec![value.into()] });
        self.case.ptx += &format!("// entry {} points to {value}\n", self.case.arguments.len());
        let address = self.argument(argument);
        self.in_prelude(|this| define!(this, ty, "ld.{} _, [{address}]", suffix(ty)))
    }

    /// The address of an element, in one of the ways in which compilers compute it.
    pub fn element(&mut self, array: Register, index: Register, size: u32, signed: bool) -> Register {
        let sign = if signed { 's' } else { 'u' };
        let offset = match index.ty {
            I32 if self.chance(3) => define!(self, I64, "mul.wide.{sign}32 _, {index}, {size}"),
            ty => {
                let index = define!(self, I64, "cvt.{sign}64.{sign}{} _, {index}", ty.bits());
                define!(self, I64, "shl.b64 _, {index}, {}", size.ilog2())
            }
        };
        define!(self, I64, "add.u64 _, {array}, {offset}")
    }

    /// A type in memory, and that of the register which holds it.
    pub fn element_types(&mut self) -> (Type, Type) {
        match self.pick(&[I8, I16, I32, I32, I64, F32, F64, F64]) {
            narrow @ (I8 | I16) => (narrow, self.pick(&[I16, I32])),
            ty => (ty, ty),
        }
    }

    pub fn load(&mut self, space: &str, (stored, ty): (Type, Type), address: Register, level: Level) -> Option<()> {
        let name = if stored.is_int() { self.with_sign(stored) } else { suffix(stored) };
        self.assign(ty, level, &format!("ld{space}.{name}"), &format!("[{address}]"))
    }

    pub fn store(&mut self, space: &str, (stored, ty): (Type, Type), address: Register) -> Option<()> {
        let guard = if self.chance(6) { format!("@{} ", self.condition(Level::Lane)) } else { String::new() };
        emit!(self, "{guard}st{space}.{} [{address}], {}", suffix(stored), self.source(ty, Level::Lane));
        Some(())
    }

    /// Reads an array that nothing writes, at any index.
    pub fn gather(&mut self) -> Option<()> {
        let (level, space) = (self.any_level(), self.pick(&["", "", ".global", ".global.nc"]));
        let index = self.source(I32, level);
        let (types, address) = if self.chance(3) {
            let (vast, signed) = (self.argument(Argument::Vast), self.rng.bool());
            ((I32, I32), self.element(vast, index, 4, signed))
        } else {
            let (types, count) = (self.element_types(), self.pick(&[2, 16, 64]));
            let (array, index) =
                (self.array(types.0, count, Fill::Random), define!(self, I32, "and.b32 _, {index}, {}", count - 1));
            (types, self.element(array, index, types.0.bytes(), false))
        };
        self.load(space, types, address, level)
    }

    /// Writes an array in which each thread has its own elements, and perhaps reads it first.
    pub fn own_element(&mut self) -> Option<()> {
        let (types, stride, threads) = (self.element_types(), self.pick(&[1, 1, 2, 3]), self.total_threads());
        let (array, thread) = (self.array(types.0, threads * stride, Fill::Random), self.known().global_thread);
        let index = match self.rng.u8(..4) {
            0 => define!(self, I32, "sub.u32 _, {}, {thread}", threads * stride - 1),
            _ => define!(self, I32, "mul.lo.u32 _, {thread}, {stride}"),
        };
        let (signed, space) = (self.rng.bool(), self.pick(&["", "", ".global", ".volatile"]));
        let address = self.element(array, index, types.0.bytes(), signed);
        self.store(space, types, address);
        self.statement(|this| this.load(space, types, address, Level::Lane));
        Some(())
    }

    /// Fills a private area, whose contents would otherwise be unspecified.
    pub fn add_private_area(&mut self, area: Register) {
        let thread = define!(self, I64, "cvt.u64.u32 _, {}", self.known().thread);
        for offset in (0..PRIVATE_BYTES).step_by(8) {
            let value = if self.chance(2) { thread.to_string() } else { self.constant(I64) };
            emit!(self, "st.u64 [{area}+{offset}], {value}");
        }
        self.scope.private_areas.push(area);
    }

    /// Gives each thread of the kernel private areas in shared and in global memory.
    pub fn kernel_areas(&mut self) {
        let Known { thread, global_thread, .. } = self.known();
        emit!(self, ".shared .align 16 .b8 areas[{}]", PRIVATE_BYTES * self.block_threads());
        let shared = define!(self, I64, "cvta.shared.u64 _, areas");
        let global = self.new_array(I64, self.total_threads() * PRIVATE_BYTES / 8, Fill::Zero);
        for (areas, index) in [(shared, thread), (self.load_argument(global), global_thread)] {
            let area = self.element(areas, index, PRIVATE_BYTES, false);
            self.add_private_area(area);
        }
    }

    /// Changes where the function's pointer leads, at times only in some lanes.
    pub fn repoint(&mut self) -> Option<()> {
        let (pointer, areas) = (self.known().pointer, self.scope.private_areas.clone());
        if self.all_present(Level::Warp).is_some() && self.chance(3) {
            // Lane 0's address of local memory leads every lane to its own.
            let frame = self.broadcast(areas[0]);
            emit!(self, "mov.u64 {pointer}, {frame}");
        } else {
            let (level, area) = (self.any_level(), self.pick(&areas));
            emit!(self, "selp.u64 {pointer}, {area}, {pointer}, {}", self.condition(level));
        }
        Some(())
    }

    /// An aligned address in a private area.
    fn private_address(&mut self, size: u32) -> Register {
        let areas = self.scope.private_areas.clone();
        let (area, level) = (if self.chance(3) { self.known().pointer } else { self.pick(&areas) }, self.any_level());
        if self.chance(2) {
            return define!(self, I64, "add.u64 _, {area}, {}", self.rng.u32(..PRIVATE_BYTES / size) * size);
        }
        let index = define!(self, I32, "and.b32 _, {}, {}", self.source(I32, level), PRIVATE_BYTES / size - 1);
        self.element(area, index, size, false)
    }

    /// Stores and loads of mixed sizes, which may overlap.
    pub fn private_access(&mut self) -> Option<()> {
        let (stored, ty) = self.element_types();
        if stored == ty && self.chance(8) {
            let (address, name) = (self.private_address(2 * ty.bytes()), suffix(ty));
            let pair = [self.register(ty), self.register(ty)];
            emit!(self, "ld.v2.{name} {{{}, {}}}, [{address}]", pair[0], pair[1]);
            let [a, b] = pair.map(|value| self.without_nan(value));
            emit!(self, "st.v2.{name} [{address}], {{{b}, {a}}}");
            return self.copy(a, Level::Lane);
        }
        let address = self.private_address(stored.bytes());
        if self.chance(2) {
            return self.load("", (stored, ty), address, Level::Lane);
        }
        let value = self.source(ty, Level::Lane);
        emit!(self, "st.{} [{address}], {}", suffix(stored), self.without_nan(value));
        Some(())
    }

    /// One of a few cells that all threads update.
    pub fn common_cell(&mut self, ty: Type) -> Register {
        let (cells, level) = (self.array(ty, 4, if ty.is_int() { Fill::Random } else { Fill::Zero }), self.any_level());
        if self.chance(2) {
            return cells;
        }
        let index = define!(self, I32, "and.b32 _, {}, 3", self.source(I32, level));
        self.element(cells, index, ty.bytes(), false)
    }

    pub fn atomic(&mut self) -> Option<()> {
        let ty = self.pick(&[I32, I32, I64, F32, F64]);
        let op = match self.combination(ty) {
            op if ty.is_float() || op.starts_with("mul") || op.starts_with("add") => format!("add.{}", suffix(ty)),
            op => op,
        };
        let value = self.summand(ty);
        if self.chance(2) {
            let cell = self.common_cell(ty);
            match self.chance(2) {
                true => emit!(self, "red.{op} [{cell}], {value}"),
                false => _ = define!(self, ty, "atom.{op} _, [{cell}], {value}"),
            }
            return Some(());
        }
        // On a cell of the thread's own, any operation will do and the old value may be used.
        let fill = if ty.is_int() { Fill::Random } else { Fill::Zero };
        let (cells, thread) = (self.array(ty, self.total_threads(), fill), self.known().global_thread);
        let (cell, bits) = (self.element(cells, thread, ty.bytes(), false), ty.bits());
        let (op, operands) = match self.rng.u8(..5) {
            0 if ty.is_int() => (format!("exch.b{bits}"), value.to_string()),
            1 if ty.is_int() => (format!("cas.b{bits}"), format!("{}, {value}", self.operand(ty, Level::Lane))),
            2 if ty == I32 => (format!("{}.u32", self.pick(&["inc", "dec"])), value.to_string()),
            _ => (op, value.to_string()),
        };
        self.assign(ty, Level::Lane, &format!("atom.{op}"), &format!("[{cell}], {operands}"))
    }

    /// Many atomic updates whose results are not used, which a compiler may gather. The cells are the thread's own and
    /// are also accessed in other ways, or the block's and are read after a barrier.
    pub fn tally(&mut self) -> Option<()> {
        (self.scope.depth <= 2).then_some(())?;
        let (ty, Known { block, global_thread, .. }) = (self.pick(&NUMBERS[2..]), self.known());
        let is_blocks = self.all_present(Level::Block).is_some() && self.rng.bool();
        let argument = self.new_array(ty, 2 * self.total_threads(), Fill::Zero);
        let [cells, alias] = [(); 2].map(|()| {
            let array = self.argument(argument);
            self.element(array, if is_blocks { block } else { global_thread }, 2 * ty.bytes(), false)
        });
        let (trips, head, name) = (self.pick(&[3, 17, 40, 90]), self.label(), suffix(ty));
        let (trips, counter) = (self.hidden(I32, trips), define!(self, I32, "mov.u32 _, 0"));
        emit!(self, "{head}:");
        let which = define!(self, I32, "and.b32 _, {counter}, {}", self.rng.u8(..2));
        let cell = self.element(cells, which, ty.bytes(), false);
        emit!(self, "red.add.{name} [{cell}], {}", self.summand(ty));
        self.statement(|this| {
            (!is_blocks).then_some(())?;
            let (cell, skip) = (this.pick(&[cells, alias]), this.label());
            emit!(this, "@{} bra {skip}", define!(this, Bool, "setp.ne.u32 _, {counter}, {}", this.pick(&[1, 20, 35])));
            match this.rng.u8(..4) {
                0 => emit!(this, "st.{name} [{cell}], {}", this.summand(ty)),
                1 if ty.is_int() => emit!(this, "red.xor.b{} [{cell}], 5", ty.bits()),
                choice => {
                    let value = match choice {
                        2 => define!(this, ty, "atom.add.{name} _, [{cell}], {}", this.summand(ty)),
                        _ => define!(this, ty, "ld.{name} _, [{cell}]"),
                    };
                    this.observe(value);
                }
            }
            emit!(this, "{skip}:");
            Some(())
        });
        emit!(self, "add.u32 {counter}, {counter}, 1");
        emit!(self, "@{} bra {head}", define!(self, Bool, "setp.lt.u32 _, {counter}, {trips}"));
        self.statement(|this| {
            let wait = |this: &mut Self| is_blocks.then(|| emit!(this, "bar.sync 0"));
            wait(this);
            let total = define!(this, ty, "ld.{name} _, [{alias}]");
            this.observe(total);
            wait(this);
            Some(())
        });
        Some(())
    }

    pub fn compare_and_swap_loop(&mut self) -> Option<()> {
        let ty = self.pick(&NUMBERS[2..]);
        let (cell, combination, value) = (self.common_cell(ty), self.combination(ty), self.summand(ty));
        let (guess, again) = (self.first_guess(cell, ty), self.label());
        emit!(self, "{again}:");
        let failed = self.try_to_combine(cell, guess, &combination, value);
        emit!(self, "@{failed} bra {again}");
        Some(())
    }

    /// The bits with which a compare-and-swap loop starts.
    pub fn first_guess(&mut self, cell: Register, ty: Type) -> Register {
        match self.rng.bool() {
            true => define!(self, ty.as_int(), "mov.u{} _, 0", ty.bits()),
            false => define!(self, ty.as_int(), "ld.u{} _, [{cell}]", ty.bits()),
        }
    }

    /// One trip of such a loop. Gives whether it failed.
    pub fn try_to_combine(&mut self, cell: Register, guess: Register, combination: &str, value: Register) -> Register {
        let bits = value.ty.bits();
        let old = define!(self, value.ty, "mov.b{bits} _, {guess}");
        let new = define!(self, value.ty, "{combination} _, {value}, {old}");
        let new = define!(self, guess.ty, "mov.b{bits} _, {new}");
        let found = define!(self, guess.ty, "atom.cas.b{bits} _, [{cell}], {guess}, {new}");
        let failed = define!(self, Bool, "setp.ne.u{bits} _, {guess}, {found}");
        emit!(self, "mov.u{bits} {guess}, {found}");
        failed
    }

    /// Adds to a counter under a lock. Lanes of one warp wait for each other, so they must be scheduled fairly.
    pub fn spin_lock(&mut self) -> Option<()> {
        (self.scope.depth <= 3 && self.scope.fuel.is_none() && self.scope.iteration.is_none()).then_some(())?;
        let (lock, value) = (self.array(I32, 2, Fill::Zero), self.source(I32, Level::Lane));
        let (again, retry) = (self.label(), self.label());
        emit!(self, "{again}:");
        let held = match self.rng.bool() {
            true => define!(self, I32, "atom.cas.b32 _, [{lock}], 0, 1"),
            false => define!(self, I32, "atom.exch.b32 _, [{lock}], 1"),
        };
        let failed = define!(self, Bool, "setp.ne.u32 _, {held}, 0");
        emit!(self, "@{failed} bra {}", self.pick(&[&again, &retry]));
        emit!(self, "membar.gl");
        let count = define!(self, I32, "ld.u32 _, [{lock}+4]");
        let count = define!(self, I32, "add.u32 _, {count}, {value}");
        emit!(self, "st.u32 [{lock}+4], {count}");
        emit!(self, "membar.gl");
        match self.rng.bool() {
            true => _ = define!(self, I32, "atom.exch.b32 _, [{lock}], 0"),
            false => emit!(self, "st.volatile.u32 [{lock}], 0"),
        }
        emit!(self, "{retry}:");
        emit!(self, "@{failed} bra {again}");
        Some(())
    }
}
