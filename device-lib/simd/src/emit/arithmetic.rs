//! Arithmetic, which must give what [`oxacc_ir::evaluate`] does. What x86 has no instruction for calls that.

use oxacc_ir::{Conversion, FloatCondition, FloatMode, FloatOp, IntCondition, IntOp, IntUnaryOp, Op, Rounding, Type};

use super::Emitter;
use super::text::{Operand, Text, Ty};
use crate::run::services::Evaluation;

impl Emitter<'_> {
    pub(super) fn arithmetic(&mut self, op: Op, ty: Type, operands: &[Operand]) -> Operand {
        let text = &mut self.text;
        let inline = match (op, operands) {
            (Op::Int(op), [a, b]) => Some(int(text, op, a, b)),
            (Op::IntUnary(op), [a]) => Some(match op {
                IntUnaryOp::Abs => text.intrinsic("abs", [a], &[false]),
                IntUnaryOp::CountOnes => text.intrinsic("ctpop", [a], &[]),
                IntUnaryOp::LeadingZeros => text.intrinsic("ctlz", [a], &[false]),
                IntUnaryOp::ReverseBits => text.intrinsic("bitreverse", [a], &[]),
            }),
            (Op::IntCompare(condition), [a, b]) => Some(text.compare(int_predicate(condition), a, b)),
            (Op::FloatCompare(condition), [a, b]) => Some(text.compare(float_predicate(condition), a, b)),
            (Op::Select, [condition, a, b]) => Some(text.select(condition, a, b)),
            (Op::Float(op, mode), _) => float(text, op, mode, operands),
            (Op::Convert(conversion), [a]) => convert(text, conversion, ty, a),
            _ => unreachable!("{op} has other operands"),
        };
        inline.unwrap_or_else(|| self.evaluate(op, ty, operands))
    }

    fn evaluate(&mut self, op: Op, ty: Type, operands: &[Operand]) -> Operand {
        let code = Operand::i32(Evaluation { op, result: ty, operand: operands[0].ty.element }.code());
        let call = |this: &mut Self, operands: &[Operand]| {
            let mut bits: Vec<_> = operands.iter().map(|operand| this.text.bits(operand, Type::I64)).collect();
            bits.resize(3, bits[0].like(0));
            let result = this.text.call_external("oxacc_evaluate", bits[0].ty, &[&code, &bits[0], &bits[1], &bits[2]]);
            this.text.with_bits(&result, ty)
        };
        if operands.iter().all(Operand::is_scalar) { call(self, operands) } else { self.each_lane(operands, ty, call) }
    }
}

fn int(text: &mut Text, op: IntOp, a: &Operand, b: &Operand) -> Operand {
    let width = u64::from(a.ty.element.bits());
    let name = match op {
        IntOp::Add => "add",
        IntOp::Sub => "sub",
        IntOp::Mul => "mul",
        IntOp::And => "and",
        IntOp::Or => "or",
        IntOp::Xor => "xor",
        IntOp::MinS => return text.intrinsic("smin", [a, b], &[]),
        IntOp::MinU => return text.intrinsic("umin", [a, b], &[]),
        IntOp::MaxS => return text.intrinsic("smax", [a, b], &[]),
        IntOp::MaxU => return text.intrinsic("umax", [a, b], &[]),
        IntOp::ShrS => {
            let amount = text.intrinsic("umin", [b, &b.like(width - 1)], &[]);
            return text.binary("ashr", a, &amount);
        }
        IntOp::Shl | IntOp::ShrU => {
            let shifted = text.binary(if op == IntOp::Shl { "shl" } else { "lshr" }, a, b);
            let in_range = text.compare("ult", b, &b.like(width));
            return text.select(&in_range, &shifted, &a.like(0));
        }
        IntOp::MulHighS | IntOp::MulHighU => return multiply_high(text, op == IntOp::MulHighS, a, b),
        IntOp::DivS | IntOp::DivU | IntOp::RemS | IntOp::RemU => return divide(text, op, a, b),
    };
    text.binary(name, a, b)
}

fn multiply_high(text: &mut Text, signed: bool, a: &Operand, b: &Operand) -> Operand {
    let [a, b] = text.matched([a, b]);
    let (ty, width, extend) = (a.ty, a.ty.element.bits(), if signed { "sext" } else { "zext" });
    let element = format!("i{}", 2 * width);
    let (wide, amount) = match ty.lanes {
        1 => (element, width.to_string()),
        lanes => (format!("<{lanes} x {element}>"), format!("splat ({element} {width})")),
    };
    let [a, b] = [a, b].map(|operand| text.inst(ty, format_args!("{extend} {operand} to {wide}")).name);
    let product = text.inst(ty, format_args!("mul {wide} {a}, {b}")).name;
    let high = text.inst(ty, format_args!("lshr {wide} {product}, {amount}")).name;
    text.inst(ty, format_args!("trunc {wide} {high} to {ty}"))
}

fn divide(text: &mut Text, op: IntOp, a: &Operand, b: &Operand) -> Operand {
    let (signed, is_remainder) = (matches!(op, IntOp::DivS | IntOp::RemS), matches!(op, IntOp::RemS | IntOp::RemU));
    // Both of these would trap. Dividing by 1 instead leaves the dividend, which is corrected below.
    let is_zero = text.compare("eq", b, &b.like(0));
    let is_minus_one = if signed { text.compare("eq", b, &b.like(u64::MAX)) } else { is_zero.like(0) };
    let traps = text.binary("or", &is_zero, &is_minus_one);
    let divisor = text.select(&traps, &b.like(1), b);
    let is_constant = !b.name.starts_with('%');
    let quotient = if (a.is_scalar() && b.is_scalar()) || is_constant || a.ty.element == Type::I64 {
        text.binary(if signed { "sdiv" } else { "udiv" }, a, &divisor)
    } else if b.is_scalar() && a.ty.element == Type::I32 && !signed {
        divide_by_uniform(text, a, &divisor)
    } else {
        // x86 divides vectors only of floats, and doubles are exact enough for 32 bits.
        let [x, y] = [a, &divisor].map(|int| text.cast(if signed { "sitofp" } else { "uitofp" }, int, Type::F64));
        let exact = text.binary("fdiv", &x, &y);
        text.cast(if signed { "fptosi" } else { "fptoui" }, &exact, a.ty.element)
    };
    let negated = text.binary("sub", &a.like(0), a);
    let quotient = text.select(&is_minus_one, &negated, &quotient);
    if is_remainder {
        let whole = text.binary("mul", &quotient, b);
        text.binary("sub", a, &whole)
    } else {
        text.select(&is_zero, &a.like(u64::MAX), &quotient)
    }
}

/// Multiplies by the reciprocal, after Granlund and Montgomery. Working that out takes one scalar division.
fn divide_by_uniform(text: &mut Text, a: &Operand, divisor: &Operand) -> Operand {
    let divisor = text.intrinsic("umax", [divisor, &divisor.like(1)], &[]);
    let below = text.binary("sub", &divisor, &divisor.like(1));
    let unused = text.intrinsic("ctlz", [&below], &[false]);
    let bits = text.binary("sub", &unused.like(32), &unused);
    let [wide_bits, wide] = [&bits, &divisor].map(|narrow| text.bits(narrow, Type::I64));
    let power = text.binary("shl", &wide.like(1), &wide_bits);
    let excess = text.binary("sub", &power, &wide);
    let scaled = text.binary("shl", &excess, &wide.like(32));
    let fraction = text.binary("udiv", &scaled, &wide);
    let fraction = text.bits(&fraction, Type::I32);
    let factor = text.binary("add", &fraction, &fraction.like(1));

    let high = multiply_high(text, false, a, &factor);
    let first_shift = text.intrinsic("umin", [&bits, &bits.like(1)], &[]);
    let second_shift = text.binary("sub", &bits, &first_shift);
    let rest = text.binary("sub", a, &high);
    let half = text.binary("lshr", &rest, &first_shift);
    let sum = text.binary("add", &high, &half);
    text.binary("lshr", &sum, &second_shift)
}

fn float(text: &mut Text, op: FloatOp, mode: FloatMode, operands: &[Operand]) -> Option<Operand> {
    let is_elementary = matches!(op, FloatOp::Sin | FloatOp::Cos | FloatOp::Tanh | FloatOp::Log2 | FloatOp::Exp2);
    if is_elementary || (op != FloatOp::Round && mode.rounding() != Rounding::Nearest) {
        return None;
    }
    let operands: Vec<_> = operands.iter().map(|operand| flush(text, operand, mode.flush)).collect();
    let one = float_constant(operands[0].ty.element, 1.0);
    let result = match (op, &operands[..]) {
        (FloatOp::Add, [a, b]) => text.binary("fadd", a, b),
        (FloatOp::Sub, [a, b]) => text.binary("fsub", a, b),
        (FloatOp::Mul, [a, b]) => text.binary("fmul", a, b),
        (FloatOp::Div, [a, b]) => text.binary("fdiv", a, b),
        (FloatOp::Fma, [a, b, c]) => text.intrinsic("fma", [a, b, c], &[]),
        (FloatOp::Min | FloatOp::Max, [a, b]) => extreme(text, op == FloatOp::Min, a, b),
        (FloatOp::CopySign, [a, b]) => text.intrinsic("copysign", [a, b], &[]),
        (FloatOp::Neg, [a]) => text.inst(a.ty, format_args!("fneg {a}")),
        (FloatOp::Abs, [a]) => text.intrinsic("fabs", [a], &[]),
        (FloatOp::Sqrt, [a]) => text.intrinsic("sqrt", [a], &[]),
        (FloatOp::Reciprocal, [a]) => text.binary("fdiv", &one, a),
        (FloatOp::ReciprocalSqrt, [a]) => {
            let root = text.intrinsic("sqrt", [a], &[]);
            text.binary("fdiv", &one, &root)
        }
        (FloatOp::Round, [a]) => round(text, mode.rounding(), a),
        _ => unreachable!("{op:?} has other operands"),
    };
    Some(flush(text, &result, mode.flush))
}

fn float_constant(ty: Type, value: f64) -> Operand {
    Operand::constant(Ty::scalar(ty), ty.float_bits(value))
}

fn flush(text: &mut Text, a: &Operand, is_wanted: bool) -> Operand {
    if !is_wanted {
        return a.clone();
    }
    let least = if a.ty.element == Type::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    let magnitude = text.intrinsic("fabs", [a], &[]);
    let is_subnormal = text.compare("olt", &magnitude, &float_constant(a.ty.element, least));
    let zero = text.intrinsic("copysign", [&a.like(0), a], &[]);
    text.select(&is_subnormal, &zero, a)
}

/// x86 gives its second operand when the two are equal or unordered. Asking both ways settles the sign of a zero.
fn extreme(text: &mut Text, is_min: bool, a: &Operand, b: &Operand) -> Operand {
    let (ty, predicate) = (a.ty.element, if is_min { "olt" } else { "ogt" });
    let [a, b] = [(a, b), (b, a)].map(|(own, other)| {
        let is_nan = text.compare("uno", own, own);
        text.select(&is_nan, other, own)
    });
    let [one, other] = [(&a, &b), (&b, &a)].map(|(x, y)| {
        let wins = text.compare(predicate, x, y);
        let winner = text.select(&wins, x, y);
        text.bits(&winner, ty.as_int())
    });
    let bits = text.binary(if is_min { "or" } else { "and" }, &one, &other);
    text.with_bits(&bits, ty)
}

fn round(text: &mut Text, rounding: Rounding, a: &Operand) -> Operand {
    let name = match rounding {
        Rounding::Nearest => "rint",
        Rounding::Zero => "trunc",
        Rounding::Down => "floor",
        Rounding::Up => "ceil",
    };
    text.intrinsic(name, [a], &[])
}

fn convert(text: &mut Text, conversion: Conversion, to: Type, a: &Operand) -> Option<Operand> {
    let name = match conversion {
        Conversion::Truncate => "trunc",
        Conversion::ZeroExtend => "zext",
        Conversion::SignExtend => "sext",
        Conversion::Bitcast => "bitcast",
        Conversion::IntToFloat { signed: true, rounding: Rounding::Nearest } => "sitofp",
        Conversion::IntToFloat { signed: false, rounding: Rounding::Nearest } => "uitofp",
        Conversion::FloatToInt { signed, rounding } => return Some(saturate(text, signed, rounding, to, a)),
        Conversion::FloatToFloat(FloatMode { flush: false, .. }) if to == Type::F64 => "fpext",
        Conversion::FloatToFloat(mode) if !mode.flush && mode.rounding() == Rounding::Nearest => "fptrunc",
        _ => return None,
    };
    Some(text.cast(name, a, to))
}

/// LLVM's own saturating conversion goes lane by lane on x86.
fn saturate(text: &mut Text, signed: bool, rounding: Rounding, to: Type, a: &Operand) -> Operand {
    let from = a.ty.element;
    let whole = if rounding == Rounding::Zero { a.clone() } else { round(text, rounding, a) };
    let (limit, top_bit) = (2f64.powi(to.bits() as i32 - i32::from(signed)), 1 << (to.bits() - 1));
    let (least, greatest) = if signed { (-limit, top_bit - 1) } else { (0.0, u64::MAX) };
    let least = float_constant(from, least);
    let is_above = text.compare("ogt", &whole, &least);
    let clamped = text.select(&is_above, &whole, &least);
    let converted = text.cast(if signed { "fptosi" } else { "fptoui" }, &clamped, to);
    let is_beyond = text.compare("oge", &whole, &float_constant(from, limit));
    let result = text.select(&is_beyond, &converted.like(greatest), &converted);

    let nan = oxacc_ir::evaluate(
        Op::Convert(Conversion::FloatToInt { signed, rounding }),
        to,
        from,
        [u64::MAX >> (64 - from.bits()), 0, 0],
    );
    // So far NaN has given the least value.
    if nan == if signed { top_bit } else { 0 } {
        return result;
    }
    let is_nan = text.compare("uno", a, a);
    text.select(&is_nan, &result.like(nan), &result)
}

fn int_predicate(condition: IntCondition) -> &'static str {
    match condition {
        IntCondition::Eq => "eq",
        IntCondition::Ne => "ne",
        IntCondition::LtS => "slt",
        IntCondition::LeS => "sle",
        IntCondition::GtS => "sgt",
        IntCondition::GeS => "sge",
        IntCondition::LtU => "ult",
        IntCondition::LeU => "ule",
        IntCondition::GtU => "ugt",
        IntCondition::GeU => "uge",
    }
}

fn float_predicate(condition: FloatCondition) -> &'static str {
    match condition {
        FloatCondition::Eq => "oeq",
        FloatCondition::Ne => "one",
        FloatCondition::Lt => "olt",
        FloatCondition::Le => "ole",
        FloatCondition::Gt => "ogt",
        FloatCondition::Ge => "oge",
        FloatCondition::EqU => "ueq",
        FloatCondition::NeU => "une",
        FloatCondition::LtU => "ult",
        FloatCondition::LeU => "ule",
        FloatCondition::GtU => "ugt",
        FloatCondition::GeU => "uge",
        FloatCondition::Ordered => "ord",
        FloatCondition::Unordered => "uno",
    }
}
