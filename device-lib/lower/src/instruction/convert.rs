//! Moves and conversions.

use oxacc_ir::{Conversion, FloatMode, FloatOp, Op, Precision, Rounding, Type, Value};
use oxacc_ptx::ast::Type::{B8, B16, B32, F16, F16x2, F32, Pred};
use oxacc_ptx::ast::{self, Operand};
use smallvec::SmallVec;

use super::decode::{BITS, BYTES, FLOATS, INTEGERS, Inst};
use super::float::is_float;
use crate::function::Lowering;
use crate::operand::Lane;
use crate::problem::{Result, invalid};
use crate::signature::value_type;

impl<'a> Lowering<'_, 'a> {
    /// `mov`, which also packs a vector into a scalar and unpacks it again.
    pub(super) fn mov(&mut self, inst: &mut Inst<'a>) -> Result {
        let (count, ty) = (inst.vector(), inst.ty(&[INTEGERS, BITS, FLOATS, &[Pred]])?);
        let [d, a] = inst.operands()?;
        let (destinations, sources) = (self.all_lanes(d), self.all_lanes(a));
        let values = match (&destinations[..], &sources[..]) {
            _ if destinations.len() == count && sources.len() == count => self.read_lanes(&sources, ty)?,
            ([whole], parts) if count == 1 => {
                let parts = self.read_lanes(parts, part_type(ty, parts.len())?)?;
                let packed = self.pack(&parts, value_type(ty)?);
                return self.write(*whole, packed);
            }
            (parts, [whole]) if count == 1 => {
                let (part, whole) = (value_type(part_type(ty, parts.len())?)?, self.read(*whole, ty)?);
                (0..parts.len() as u32).map(|i| self.field(whole, i * part.bits(), part)).collect()
            }
            _ => return invalid("the operands of this `mov` differ in their number of elements"),
        };
        destinations.into_iter().zip(values).try_for_each(|(destination, value)| self.write(destination, value))
    }

    fn read_lanes(&mut self, lanes: &[Lane<'a>], ty: ast::Type) -> Result<SmallVec<Value, 4>> {
        lanes.iter().map(|&lane| self.read(lane, ty)).collect()
    }

    pub(super) fn cvt(&mut self, inst: &mut Inst<'a>) -> Result {
        let to = inst.ty(&[INTEGERS, BYTES, FLOATS, &[F16, F16x2]])?;
        let from = inst.ty(&[INTEGERS, BYTES, FLOATS, &[F16]])?;
        if to == F16x2 {
            return self.cvt_pair(inst, from);
        }
        let [d, a] = inst.operands()?;
        let (mut value, saturate) = (self.read_low(a, from)?, inst.flag("sat"));
        let flush = (from == F32 || to == F32) && inst.flag("ftz");
        if from == F16 {
            value = self.widen_half(value, Type::F32);
        }
        let result = match (is_float(from), is_float(to)) {
            (false, false) if saturate => self.saturate(value, from.is_signed(), value_type(to)?, to.is_signed()),
            (false, false) => self.b.resize(value_type(to)?, from.is_signed(), value),
            (true, false) => {
                let Some(rounding) = inst.rounding("i") else { return inst.refuse() };
                // Only rounding away from zero can tell a subnormal from a zero.
                let value =
                    if flush && matches!(rounding, Rounding::Up | Rounding::Down) { self.flush(value) } else { value };
                self.b.convert(Conversion::FloatToInt { signed: to.is_signed(), rounding }, value_type(to)?, value)
            }
            (_, true) => self.cvt_to_float(inst, value, from, to, flush, saturate),
        };
        self.write_extended(d, result, to.is_signed())
    }

    fn cvt_to_float(
        &mut self,
        inst: &mut Inst,
        mut value: Value,
        from: ast::Type,
        to: ast::Type,
        flush: bool,
        saturate: bool,
    ) -> Value {
        let rounding = inst.rounding("");
        let mode = FloatMode { precision: rounding.map_or(Precision::Unspecified, Precision::Rounded), flush };
        // A half is rounded from a double, which holds every integer that does not overflow it.
        let ty = if to == F32 { Type::F32 } else { Type::F64 };
        if !is_float(from) {
            value = self.b.convert(
                Conversion::IntToFloat { signed: from.is_signed(), rounding: mode.rounding() },
                ty,
                value,
            );
        } else if let Some(rounding) = (from == to).then(|| inst.rounding("i")).flatten() {
            let mode = FloatMode { flush, ..FloatMode::rounded(rounding) };
            value = self.b.inst(Op::Float(FloatOp::Round, mode), self.b.ty(value), &[value]);
        } else if to != F16 && self.b.ty(value) != ty {
            value = self.b.convert(Conversion::FloatToFloat(mode), ty, value);
        } else if flush {
            value = self.flush(value);
        }
        if saturate {
            value = self.clamp_to_unit(value);
        }
        if to == F16 { self.b.convert(Conversion::FloatToHalf(mode.rounding()), Type::I16, value) } else { value }
    }

    /// `cvt.f16x2.f32`, whose first source gives the upper half.
    fn cvt_pair(&mut self, inst: &mut Inst<'a>, from: ast::Type) -> Result {
        let (F32, Some(rounding)) = (from, inst.rounding("")) else { return inst.refuse() };
        let [d, high, low]: [&Operand; 3] = inst.operands()?;
        let halves = self.read_all([low, high], from)?;
        let halves = halves.map(|value| self.b.convert(Conversion::FloatToHalf(rounding), Type::I16, value));
        let packed = self.pack(&halves, Type::I32);
        self.write(d, packed)
    }
}

/// The type of each of `count` parts of a `whole`.
fn part_type(whole: ast::Type, count: usize) -> Result<ast::Type> {
    let part = [B8, B16, B32].into_iter().find(|part| part.size() as usize * count == whole.size() as usize);
    match part {
        Some(part) if BITS.contains(&whole) => Ok(part),
        _ => invalid(format!("a `.{}` does not split into {count} parts", whole.name())),
    }
}
