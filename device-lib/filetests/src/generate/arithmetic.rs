//! Statements that compute, and the values that they start from.

use fastrand::Rng;
use oxacc_ir::Type::{self, *};

use super::generator::{Generator, Level};
use super::memory::Fill;
use super::tree::{Register, TYPES};
use crate::number::{literal, suffix};

pub const INTEGERS: [Type; 5] = [I16, I32, I32, I32, I64];
pub const NUMBERS: [Type; 6] = [I16, I32, I32, I64, F32, F64];
const ROUNDINGS: [&str; 6] = ["rn", "rn", "rn", "rz", "rm", "rp"];

/// A value of a type: small, at some edge, or any at all.
pub fn number(rng: &mut Rng, ty: Type) -> u64 {
    const FLOATS: [f64; 14] = [
        0.0,
        0.5,
        1.5,
        2.5,
        255.5,
        32767.5,
        16777217.0,
        2147483648.0,
        4294967296.0,
        9223372036854775808.0,
        18446744073709551616.0,
        1e-40,
        f64::INFINITY,
        f64::NAN,
    ];
    let float = |value: f64| if ty == F32 { (value as f32).to_bits().into() } else { value.to_bits() };
    let sign = u64::from(rng.bool()) << (ty.bits() - 1);
    let nearby = rng.i64(-2..=2) as u64;
    ty.truncate(match (ty.is_float(), rng.u8(..8)) {
        (_, 0) => rng.u64(..),
        (true, 1) => float(FLOATS[rng.usize(..FLOATS.len())]) ^ sign,
        (true, 2) => float(FLOATS[rng.usize(..FLOATS.len())]).wrapping_add(nearby) ^ sign,
        (true, 3..6) => float(rng.f64() * 20.0) ^ sign,
        (true, _) => float(rng.i32(-8..9).into()),
        (false, 1) => (1u64 << rng.u32(..ty.bits())).wrapping_add(nearby),
        (false, 2) => sign.wrapping_add(nearby),
        (false, 3) => sign.wrapping_add_signed(rng.i64(-40..8)),
        (false, 4) => rng.u64(..70),
        (false, _) => rng.i64(-2..9) as u64,
    })
}

impl Generator {
    pub fn constant(&mut self, ty: Type) -> String {
        literal(ty, number(&mut self.rng, ty))
    }

    /// A variable or a constant.
    pub fn operand(&mut self, ty: Type, level: Level) -> String {
        if ty != Bool && self.chance(3) { self.constant(ty) } else { self.source(ty, level).to_string() }
    }

    /// How PTX spells an integer type, with a random sign.
    pub fn with_sign(&mut self, ty: Type) -> String {
        format!("{}{}", self.pick(&['s', 'u']), ty.bits())
    }

    /// A number that tells apart the threads of a level, and is the same within it.
    pub fn identity(&mut self, level: Level) -> Register {
        let known = self.known();
        match level {
            Level::Block => known.block,
            Level::Warp => known.warp,
            Level::Lane => self.pick(&[known.lane, known.thread, known.global_thread]),
        }
    }

    pub fn initial_value(&mut self, ty: Type, level: Level) -> Register {
        let (name, identity) = (suffix(ty), self.identity(level));
        match self.rng.u8(..4) {
            _ if ty == Bool => {
                let (bound, condition) = (self.pick(&[0, 1, 2, 16, 31]), self.pick(&["eq", "ne", "lt", "gt"]));
                define!(self, ty, "setp.{condition}.u32 _, {identity}, {bound}")
            }
            0 => define!(self, ty, "mov.{name} _, {}", self.constant(ty)),
            1 if ty.is_int() => {
                let (step, start) = (self.pick(&[1, 1, 2, -1, 8]), self.constant(ty));
                let identity = define!(self, ty, "cvt.{name}.u32 _, {identity}");
                define!(self, ty, "mad.lo.{name} _, {identity}, {step}, {start}")
            }
            choice => {
                let count = if choice == 2 { 1 } else { self.total_threads() };
                let argument = self.new_array(ty, count, Fill::Random);
                let array = self.load_argument(argument);
                let address = if choice == 2 { array } else { self.element(array, identity, ty.bytes(), false) };
                define!(self, ty, "ld.{name} _, [{address}]")
            }
        }
    }

    /// Gives a variable the result of an instruction, at times only under a guard.
    pub fn assign(&mut self, ty: Type, level: Level, mnemonic: &str, operands: &str) -> Option<()> {
        let guard = match self.rng.u8(..12) {
            choice @ (0 | 1) => format!("@{}{} ", if choice == 0 { "!" } else { "" }, self.source(Bool, level)),
            _ => String::new(),
        };
        let target = self.target(ty, level);
        emit!(self, "{guard}{mnemonic} {target}, {operands}");
        Some(())
    }

    pub fn copy(&mut self, value: Register, level: Level) -> Option<()> {
        let target = self.target(value.ty, level);
        emit!(self, "mov.{} {target}, {value}", suffix(value.ty));
        Some(())
    }

    pub fn integer(&mut self) -> Option<()> {
        let (ty, level) = (self.pick(&INTEGERS), self.any_level());
        let (bits, signed) = (ty.bits(), self.with_sign(ty));
        let (a, b, c) = (self.source(ty, level), self.operand(ty, level), self.operand(ty, level));
        let (result, mnemonic, operands) = match self.rng.u8(..16) {
            0..5 => {
                (ty, format!("{}.{signed}", self.pick(&["add", "sub", "mul.lo", "min", "max"])), format!("{a}, {b}"))
            }
            5..7 => (ty, format!("{}.{signed}", self.pick(&["div", "rem", "mul.hi"])), format!("{a}, {b}")),
            7..9 => (ty, format!("{}.b{bits}", self.pick(&["and", "or", "xor"])), format!("{a}, {b}")),
            9..11 => {
                let amount = if self.chance(3) {
                    self.source(I32, level).to_string()
                } else {
                    self.rng.u32(..bits + 2).to_string()
                };
                (ty, self.pick(&[format!("shl.b{bits}"), format!("shr.{signed}")]), format!("{a}, {amount}"))
            }
            11 => (ty, format!("{}{bits}", self.pick(&["abs.s", "neg.s", "not.b", "cnot.b"])), a.to_string()),
            12 if ty != I16 => (I32, format!("{}.b{bits}", self.pick(&["popc", "clz"])), a.to_string()),
            13 if ty != I16 => match self.rng.u8(..3) {
                0 => (ty, format!("brev.b{bits}"), a.to_string()),
                1 => (I32, format!("bfind.{signed}"), a.to_string()),
                _ => (ty, format!("bfe.{signed}"), format!("{a}, {}, {}", self.rng.u32(..70), self.source(I32, level))),
            },
            14 if ty != I64 => (if ty == I16 { I32 } else { I64 }, format!("mul.wide.{signed}"), format!("{a}, {b}")),
            _ => (ty, format!("mad.lo.{signed}"), format!("{a}, {b}, {c}")),
        };
        self.assign(result, level, &mnemonic, &operands)
    }

    /// The steps by which addresses are made, which a compiler follows in order to find strides.
    pub fn affine(&mut self) -> Option<()> {
        let level = self.any_level();
        let mut value = match &self.scope.iteration {
            Some(iteration) if level == Level::Lane => iteration.index,
            _ if self.rng.bool() => self.identity(level),
            _ => self.source(I32, level),
        };
        for _ in 0..self.rng.u8(1..5) {
            let (ty, bits) = (value.ty, value.ty.bits());
            let (uniform, signed) = (self.operand(ty, Level::Block), self.with_sign(ty));
            value = match self.rng.u8(..7) {
                0 | 1 => define!(self, ty, "{}.{signed} _, {value}, {uniform}", self.pick(&["add", "sub", "mul.lo"])),
                2 => define!(self, ty, "sub.{signed} _, {uniform}, {value}"),
                3 => define!(self, ty, "shl.b{bits} _, {value}, {}", self.rng.u8(..6)),
                4 => define!(self, ty, "{}.{signed} _, {value}, {uniform}", self.pick(&["min", "max", "div", "rem"])),
                _ => {
                    let to = self.pick(&[I16, I32, I64, I64]);
                    define!(self, to, "cvt.{}.{signed} _, {value}", suffix(to))
                }
            };
        }
        self.copy(value, level)
    }

    pub fn float(&mut self) -> Option<()> {
        let (ty, level) = (self.pick(&[F32, F64]), self.any_level());
        let (a, b, c) = (self.source(ty, level), self.operand(ty, level), self.operand(ty, level));
        let rounding = self.pick(&ROUNDINGS);
        let flush = if ty == F32 && self.chance(6) { ".ftz" } else { "" };
        let (mnemonic, operands) = match self.rng.u8(..10) {
            0..4 => (format!("{}{flush}", self.pick(&["add", "sub", "mul", "min", "max"])), format!("{a}, {b}")),
            4 | 5 => (format!("{}.{rounding}{flush}", self.pick(&["add", "sub", "mul", "div"])), format!("{a}, {b}")),
            6 => (format!("fma.{rounding}{flush}"), format!("{a}, {b}, {c}")),
            7 => (format!("{}.{rounding}{flush}", self.pick(&["sqrt", "rcp"])), a.to_string()),
            8 => (format!("{}{flush}", self.pick(&["abs", "neg"])), a.to_string()),
            _ => ("copysign".to_owned(), format!("{}, {b}", self.without_nan(a))),
        };
        self.assign(ty, level, &format!("{mnemonic}.{}", suffix(ty)), &operands)
    }

    pub fn convert(&mut self) -> Option<()> {
        let (to, from, level) = (self.pick(&NUMBERS), self.pick(&NUMBERS), self.any_level());
        let (mut a, rounding) = (self.source(from, level), self.pick(&ROUNDINGS));
        let [to_name, from_name] = [to, from].map(|ty| match ty {
            F32 | F64 => suffix(ty),
            _ if self.chance(8) => self.with_sign(I8),
            _ => self.with_sign(ty),
        });
        let mnemonic = match (to.is_float(), from.is_float()) {
            _ if to != from && to.bits() == from.bits() && self.chance(3) => {
                a = self.without_nan(a);
                format!("mov.b{}", to.bits())
            }
            (false, false) => format!("cvt.{to_name}.{from_name}"),
            (true, true) if to == F64 && from == F32 => "cvt.f64.f32".to_owned(),
            (true, _) if to != from => format!("cvt.{rounding}.{to_name}.{from_name}"),
            _ => format!("cvt.{}i.{to_name}.{from_name}", self.pick(&["rz", rounding])),
        };
        self.assign(to, level, &mnemonic, &a.to_string())
    }

    /// A new predicate of a level.
    pub fn condition(&mut self, level: Level) -> Register {
        let ty = self.pick(&NUMBERS);
        let (a, b) = (self.source(ty, level), self.operand(ty, level));
        let relation = self.pick(&["eq", "ne", "lt", "le", "gt", "ge"]);
        match self.rng.u8(..8) {
            0 | 1 => define!(self, Bool, "mov.pred _, {}", self.source(Bool, level)),
            2 => {
                let (identity, bound) = (self.identity(level), self.pick(&[0, 0, 1, 5, 31, 32, 33]));
                define!(self, Bool, "setp.{relation}.{} _, {identity}, {bound}", self.with_sign(I32))
            }
            3 => {
                let bit = define!(self, I32, "and.b32 _, {}, {}", self.source(I32, level), 1 << self.rng.u8(..3));
                define!(self, Bool, "setp.ne.u32 _, {bit}, 0")
            }
            _ if ty.is_int() => define!(self, Bool, "setp.{relation}.{} _, {a}, {b}", self.with_sign(ty)),
            _ => {
                let relation = self.pick(&[relation, relation, &format!("{relation}u"), "nan", "num"]).to_owned();
                define!(self, Bool, "setp.{relation}.{} _, {a}, {b}", suffix(ty))
            }
        }
    }

    pub fn compare(&mut self) -> Option<()> {
        let level = self.any_level();
        let (a, b) = (self.condition(level), self.source(Bool, level));
        match self.pick(&["mov", "mov", "not", "and", "or", "xor"]) {
            op @ ("mov" | "not") => self.assign(Bool, level, &format!("{op}.pred"), &a.to_string()),
            op => self.assign(Bool, level, &format!("{op}.pred"), &format!("{a}, {b}")),
        }
    }

    pub fn select(&mut self) -> Option<()> {
        let (ty, level) = (self.pick(&NUMBERS), self.any_level());
        let operands = format!("{}, {}, {}", self.operand(ty, level), self.operand(ty, level), self.condition(level));
        self.assign(ty, level, &format!("selp.{}", suffix(ty)), &operands)
    }

    /// The value, with a number in place of a NaN.
    pub fn without_nan(&mut self, value: Register) -> Register {
        let (ty, name) = (value.ty, suffix(value.ty));
        if !ty.is_float() {
            return value;
        }
        let is_nan = define!(self, Bool, "setp.nan.{name} _, {value}, {value}");
        define!(self, ty, "selp.{name} _, {}, {value}, {is_nan}", literal(ty, 0x1234_5678))
    }

    pub fn observe_one(&mut self) -> Option<()> {
        let ty = self.pick(&TYPES);
        let value = self.source(ty, Level::Lane);
        self.observe(value);
        Some(())
    }

    /// Makes the kernel's results depend on a value.
    pub fn observe(&mut self, value: Register) {
        let (hash, value) = (self.known().hash, self.without_nan(value));
        let word = match value.ty {
            Bool => define!(self, I64, "selp.u64 _, 5, 3, {value}"),
            F32 | F64 => define!(self, value.ty.as_int(), "mov.b{} _, {value}", value.ty.bits()),
            _ => value,
        };
        let word = if word.ty == I64 { word } else { define!(self, I64, "cvt.u64.{} _, {word}", suffix(word.ty)) };
        emit!(self, "mad.lo.u64 {hash}, {hash}, 1000003, {word}");
    }

    /// A value to combine with others in any order. A float is a small whole number, so that sums are exact.
    pub fn summand(&mut self, ty: Type) -> Register {
        if ty.is_int() {
            return self.source(ty, Level::Lane);
        }
        let small = define!(self, I32, "and.b32 _, {}, 7", self.source(I32, Level::Lane));
        define!(self, ty, "cvt.rn.{}.s32 _, {small}", suffix(ty))
    }

    /// An instruction whose operands may be regrouped freely, if they come from [`Self::summand`].
    pub fn combination(&mut self, ty: Type) -> String {
        match self.pick(&["add", "add", "add", "min", "max", "and", "or", "xor", "mul.lo"]) {
            op @ ("add" | "min" | "max") if ty.is_float() => format!("{op}.{}", suffix(ty)),
            _ if ty.is_float() => format!("add.{}", suffix(ty)),
            op @ ("and" | "or" | "xor") => format!("{op}.b{}", ty.bits()),
            op => format!("{op}.{}", self.with_sign(ty)),
        }
    }
}
