//! The loops that GCC makes of `acc loop`, in the forms that its optimisers leave them in, and their bodies.
//!
//! Every iteration belongs to one thread, which may write that iteration's elements.

use oxacc_ir::Type::*;

use super::arithmetic::NUMBERS;
use super::generator::{Generator, Known, Level};
use super::memory::Fill;
use super::tree::Register;
use super::unrolling::Rolled;
use crate::Argument;
use crate::number::{literal, suffix};

/// Counts of iterations, most of them near multiples of a warp.
const COUNTS: [u32; 18] = [0, 1, 2, 31, 32, 33, 63, 64, 65, 95, 96, 97, 127, 128, 130, 257, 384, 700];

/// What the body of a partitioned loop works with.
#[derive(Clone)]
pub struct Iteration {
    /// Different in each iteration, and below `count`.
    pub index: Register,
    pub count: u32,
    /// The same as a byte offset into 8-byte elements, if the loop keeps one.
    offset: Option<Register>,
    /// A reduction's partial result, and the instruction that adds to it.
    reduction: Option<(Register, String)>,
}

impl Generator {
    pub fn partitioned_loop(&mut self) -> Option<()> {
        (self.scope.iteration.is_none() && self.scope.depth <= 2).then_some(())?;
        let (size, blocks) = (self.case.shape.block, self.case.shape.grid.volume() as u32);
        let (width, Known { block, thread, .. }) = (size.x, self.known());
        // A unit is a gang, or a worker of one.
        let (units, per_block) = (blocks * size.y * size.z, size.y * size.z);
        let lane = define!(self, I32, "mov.u32 _, %tid.x");
        let unit = match per_block {
            1 => block,
            _ => {
                let worker = match size.z {
                    1 => define!(self, I32, "mov.u32 _, %tid.y"),
                    _ => define!(self, I32, "div.u32 _, {thread}, {width}"),
                };
                define!(self, I32, "mad.lo.u32 _, {block}, {per_block}, {worker}")
            }
        };
        let unit_count = match units == self.case.shape.grid.x {
            true => define!(self, I32, "mov.u32 _, %nctaid.x"),
            false => define!(self, I32, "mov.u32 _, {units}"),
        };
        self.without_leaving(|this| match this.rng.u8(..5) {
            0 => this.nested_loops(unit, unit_count, lane),
            1 => this.collapsed_loop(unit, unit_count, lane),
            _ => {
                let count = this.pick(&COUNTS);
                let bound = this.bound(count);
                let (start, end) = this.share(bound, unit, unit_count, lane);
                this.vector_loop(start, end, count, &|_, index| index);
            }
        });
        Some(())
    }

    fn bound(&mut self, value: u32) -> Register {
        if self.chance(5) { define!(self, I32, "mov.u32 _, {value}") } else { self.hidden(I32, value) }
    }

    /// Where a thread starts and ends in its unit's contiguous chunk of the iterations.
    fn share(&mut self, count: Register, unit: Register, units: Register, lane: Register) -> (Register, Register) {
        let width = self.case.shape.block.x;
        let scale = |this: &mut Self, value: Register| match width.is_power_of_two() {
            true => define!(this, I32, "shl.b32 _, {value}, {}", width.ilog2()),
            false => define!(this, I32, "mul.lo.u32 _, {value}, {width}"),
        };
        let (threads, last) = (scale(self, units), define!(self, I32, "add.u32 _, {count}, -1"));
        let padded = define!(self, I32, "add.u32 _, {last}, {threads}");
        let trips = define!(self, I32, "div.s32 _, {padded}, {threads}");
        let skipped = define!(self, I32, "mul.lo.u32 _, {trips}, {unit}");
        let start = define!(self, I32, "add.u32 _, {}, {lane}", scale(self, skipped));
        let end = define!(self, I32, "add.u32 _, {}, {start}", scale(self, trips));
        (start, define!(self, I32, "min.s32 _, {end}, {count}"))
    }

    /// Rows are shared among the units, and each row's columns among the lanes.
    fn nested_loops(&mut self, unit: Register, units: Register, lane: Register) {
        let (rows, columns) = (self.rng.u32(..8), self.pick(&COUNTS[..15]));
        let (row_bound, column_bound) = (self.bound(rows), self.bound(columns));
        let (row, [head, end]) = (define!(self, I32, "mov.u32 _, {unit}"), [self.label(), self.label()]);
        emit!(self, "{head}:");
        emit!(self, "@{} bra {end}", define!(self, Bool, "setp.ge.s32 _, {row}, {row_bound}"));
        let level = match self.case.shape.block {
            size if size.y * size.z == 1 => Level::Block,
            size if size.x.is_multiple_of(32) => Level::Warp,
            _ => Level::Lane,
        };
        self.at_level(level, |this| {
            let first = define!(this, I32, "mul.lo.u32 _, {row}, {column_bound}");
            if this.chance(2) {
                // As over the entries of a sparse row.
                let (start, end) = (
                    define!(this, I32, "add.u32 _, {first}, {lane}"),
                    define!(this, I32, "add.u32 _, {first}, {column_bound}"),
                );
                this.vector_loop(start, end, rows * columns, &|_, index| index);
            } else {
                this.vector_loop(lane, column_bound, rows * columns, &|this, column| {
                    define!(this, I32, "add.u32 _, {first}, {column}")
                });
            }
        });
        emit!(self, "add.u32 {row}, {row}, {units}");
        emit!(self, "bra {head}");
        emit!(self, "{end}:");
    }

    /// One loop over the inside of a matrix, which divides to find each row and column.
    fn collapsed_loop(&mut self, unit: Register, units: Register, lane: Register) {
        let (rows, columns) = (self.rng.u32(..7), self.pick(&[1, 2, 7, 31, 32, 33, 64, 70, 100]));
        let (margin, sign, is_transposed) = (self.rng.u32(..3), self.pick(&['s', 's', 'u']), self.chance(5));
        let (row_bound, column_bound) = (self.bound(rows), self.bound(columns));
        let count = define!(self, I32, "mul.lo.u32 _, {row_bound}, {column_bound}");
        let pitch = define!(self, I32, "add.u32 _, {column_bound}, {margin}");
        let (start, end) = self.share(count, unit, units, lane);
        self.vector_loop(start, end, rows * (columns + margin), &|this, index| {
            let row = define!(this, I32, "div.{sign}32 _, {index}, {column_bound}");
            let column = define!(this, I32, "rem.{sign}32 _, {index}, {column_bound}");
            for value in [row, column] {
                this.statement(|this| this.copy(value, Level::Lane));
            }
            match is_transposed {
                true => define!(this, I32, "mad.lo.u32 _, {column}, {row_bound}, {row}"),
                false => define!(this, I32, "mad.lo.u32 _, {row}, {pitch}, {column}"),
            }
        });
    }

    /// Steps from `start` to `end` by the block's width. `place` makes a counter into an index below `count`.
    fn vector_loop(
        &mut self,
        start: Register,
        end: Register,
        count: u32,
        place: &dyn Fn(&mut Self, Register) -> Register,
    ) {
        let (step, [head, done]) = (self.case.shape.block.x, [self.label(), self.label()]);
        let reduction = self.rng.bool().then(|| {
            let ty = self.pick(&NUMBERS[2..]);
            (define!(self, ty, "mov.{} _, {}", suffix(ty), literal(ty, 0)), self.combination(ty))
        });
        let counter = define!(self, I32, "mov.u32 _, {start}");
        emit!(self, "@{} bra {done}", define!(self, Bool, "setp.ge.s32 _, {start}, {end}"));
        let wide = define!(self, I64, "cvt.s64.s32 _, {start}");
        let offset = define!(self, I64, "shl.b64 _, {wide}, 3");
        let span = define!(self, I32, "sub.u32 _, {end}, {start}");
        let span = define!(self, I32, "add.u32 _, {span}, -1");
        let further_trips = match step.is_power_of_two() {
            true => define!(self, I32, "shr.u32 _, {span}, {}", step.ilog2()),
            false => define!(self, I32, "div.u32 _, {span}, {step}"),
        };
        // The variable that is tested, what it is tested against, and how.
        let (tested, limit, relation) = match self.rng.u8(..6) {
            0 => (wide, define!(self, I64, "cvt.s64.s32 _, {end}"), "lt.s64"),
            form @ (1 | 2) => {
                let (tested, ty, stride) = if form == 1 { (offset, I64, 8 * step) } else { (counter, I32, step) };
                let trips = define!(self, ty, "cvt.{}.u32 _, {further_trips}", suffix(ty));
                let last = define!(self, ty, "mad.lo.{} _, {trips}, {stride}, {tested}", suffix(ty));
                (
                    tested,
                    define!(self, ty, "add.{} _, {last}, {stride}", suffix(ty)),
                    if form == 1 { "ne.u64" } else { "ne.u32" },
                )
            }
            3 => {
                // The loop ends just below the greatest signed or unsigned number, and the next lanes' values wrap.
                let (relation, top) = self.pick(&[("lt.s32", i32::MAX as u32), ("lt.u32", u32::MAX)]);
                let bias = self.bound(top - (count + step - 1));
                (
                    define!(self, I32, "add.u32 _, {start}, {bias}"),
                    define!(self, I32, "add.u32 _, {end}, {bias}"),
                    relation,
                )
            }
            _ => (counter, end, self.pick(&["lt.s32", "lt.s32", "lt.u32"])),
        };
        let unrolls = self.chance(4);
        let write_trip = |this: &mut Self| {
            let index = place(this, counter);
            let offset = (index == counter).then_some(offset);
            this.scope.iteration = Some(Iteration { index, count, offset, reduction: reduction.clone() });
            this.loop_body(unrolls);
            this.scope.iteration = None;
        };
        let (trip, ()) = self.aside(|this| {
            this.at_level(Level::Lane, write_trip);
            let own = [tested].into_iter().filter(|tested| ![counter, wide, offset].contains(tested));
            for variable in [counter, wide, offset].into_iter().chain(own) {
                let step = if variable == offset { 8 * step } else { step };
                emit!(this, "add.{} {variable}, {variable}, {step}", suffix(variable.ty));
            }
        });
        if unrolls {
            let plain_step = (tested == wide || tested == counter && relation == "lt.s32").then_some(step);
            let rolled = Rolled { trip, further_trips, test: (tested, relation, limit), plain_step, done: &done };
            self.at_level(Level::Lane, |this| this.unroll(rolled));
        } else {
            emit!(self, "{head}:");
            self.append(trip);
            emit!(self, "@{} bra {head}", define!(self, Bool, "setp.{relation} _, {tested}, {limit}"));
        }
        emit!(self, "{done}:");
        if self.chance(6) {
            self.statement(|this| this.copy(counter, Level::Lane));
        }
        if let Some((partial, combination)) = reduction {
            self.statement(|this| this.finish_reduction(partial, &combination));
        }
    }

    fn loop_body(&mut self, is_straight: bool) {
        for _ in 0..self.rng.u8(1..4) {
            self.statement(Self::load_element);
        }
        if is_straight {
            let kind = self.pick(&[Self::integer, Self::float, Self::select, Self::atomic, Self::private_access]);
            self.statement(kind);
        } else {
            self.statements();
        }
        self.statement(Self::accumulate);
        self.statement(Self::store_element);
    }

    /// The address of this iteration's element in an array of `stride` elements for each.
    fn iteration_element(&mut self, iteration: &Iteration, array: Register, size: u32, stride: u32) -> Register {
        let Iteration { index, count, offset, .. } = *iteration;
        let index = match offset {
            Some(offset) if size == 8 && stride == 1 && !self.chance(3) => {
                return define!(self, I64, "add.u64 _, {array}, {offset}");
            }
            _ if self.chance(5) => {
                // As with the stride in a Fortran array's descriptor.
                let (stride, index) = (self.hidden(I64, stride), define!(self, I64, "cvt.s64.s32 _, {index}"));
                define!(self, I64, "mul.lo.u64 _, {index}, {stride}")
            }
            _ if stride > 1 => define!(self, I32, "mul.lo.u32 _, {index}, {stride}"),
            _ if self.chance(10) => define!(self, I32, "sub.u32 _, {}, {index}", i64::from(count) - 1),
            _ => index,
        };
        let signed = !self.chance(4);
        self.element(array, index, size, signed)
    }

    pub fn load_element(&mut self) -> Option<()> {
        let mut iteration = self.scope.iteration.clone()?;
        let (index, types, stride) = (iteration.index, self.element_types(), self.pick(&[1, 1, 1, 1, 2, 3]));
        match self.rng.u8(..8) {
            0 => {
                // An index that wraps in the middle of a warp, before it is extended.
                let edge = self.pick(&[0u32, 1 << 31, 1 << 16, 1 << 15]).wrapping_sub(self.rng.u32(..100));
                let (vast, edge, signed) = (self.argument(Argument::Vast), self.bound(edge), self.rng.bool());
                let index = define!(self, I32, "add.u32 _, {index}, {edge}");
                let index = if self.chance(4) { define!(self, I16, "cvt.u16.u32 _, {index}") } else { index };
                let address = self.element(vast, index, 4, signed);
                return self.load("", (I32, I32), address, Level::Lane);
            }
            1 | 2 => {
                let neighbour = self.pick(&[1, 2, 32]);
                iteration = Iteration {
                    index: define!(self, I32, "add.u32 _, {index}, {neighbour}"),
                    count: iteration.count + neighbour,
                    offset: None,
                    ..iteration
                };
            }
            _ => {}
        }
        let array = self.array(types.0, iteration.count * stride, Fill::Random);
        let address = self.iteration_element(&iteration, array, types.0.bytes(), stride);
        self.load("", types, address, Level::Lane)
    }

    /// Stores, and at times loads the same element through another argument before or after.
    pub fn store_element(&mut self) -> Option<()> {
        let iteration = self.scope.iteration.clone()?;
        let (types, stride) = (self.element_types(), self.pick(&[1, 1, 1, 1, 2]));
        let argument = self.new_array(types.0, iteration.count * stride, Fill::Random);
        let array = self.argument(argument);
        let address = self.iteration_element(&iteration, array, types.0.bytes(), stride);
        let load_alias = |this: &mut Self| {
            this.chance(4).then_some(())?;
            let (alias, offset) = (this.argument(argument), define!(this, I64, "sub.u64 _, {address}, {array}"));
            let address = define!(this, I64, "add.u64 _, {alias}, {offset}");
            this.load("", types, address, Level::Lane)
        };
        self.statement(load_alias);
        self.store("", types, address);
        self.statement(load_alias);
        Some(())
    }

    pub fn accumulate(&mut self) -> Option<()> {
        let (partial, combination) = self.scope.iteration.clone()?.reduction?;
        let value = self.summand(partial.ty);
        emit!(self, "{combination} {partial}, {partial}, {value}");
        Some(())
    }
}
