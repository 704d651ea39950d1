//! The common cases of [`oxacc_ir::evaluate`], each compiled into a loop of its own over a warp's lanes.
//!
//! Nothing here defines a result. An operation that is missing from the table is only slower.

use oxacc_ir::{Conversion, FloatCondition, FloatMode, FloatOp, IntCondition, IntOp, Op, Rounding, Type, eval};

use crate::{Lanes, Mask};

/// Computes one operation from up to three operands, on the given lanes.
#[derive(Clone, Copy)]
pub struct Specialised(unsafe fn(&mut Lanes, &Lanes, &Lanes, &Lanes, Mask));

macro_rules! specialised {
    (|$a:pat_param, $b:pat_param, $c:pat_param| $result:expr) => {{
        #[target_feature(enable = "avx2,fma")]
        fn run(result: &mut Lanes, a: &Lanes, b: &Lanes, c: &Lanes, lanes: Mask) {
            lanes.each(|lane| {
                let ($a, $b, $c) = (a[lane], b[lane], c[lane]);
                result[lane] = $result;
            });
        }
        Some(Specialised(run))
    }};
}

/// Expands `$body` once for each listed variant, which it sees as a constant.
macro_rules! cases {
    ($value:expr => const $name:ident: $ty:ident in [$($variant:ident),*] => $body:expr) => {
        match $value {
            $($ty::$variant => {
                const $name: $ty = $ty::$variant;
                $body
            })*
            #[allow(unreachable_patterns, reason = "some lists are complete")]
            _ => None,
        }
    };
}

impl Specialised {
    /// The loop for an operation with a result of type `result` and a first operand of type `operand`.
    pub fn find(op: Op, result: Type, operand: Type) -> Option<Self> {
        const NEAREST: FloatMode = FloatMode::rounded(Rounding::Nearest);
        let is_nearest = |mode: FloatMode| !mode.flush && mode.rounding() == Rounding::Nearest;
        if !(is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")) {
            return None;
        }
        match op {
            Op::Select => specialised!(|condition, a, b| if condition != 0 { a } else { b }),
            // These keep the high bits zero, so one loop serves every width.
            Op::Int(op @ (IntOp::And | IntOp::Or | IntOp::Xor)) => cases!(op => const OP: IntOp in [And, Or, Xor] =>
                specialised!(|a, b, _| eval::int(OP, Type::I64, a, b))),
            Op::Int(op) => cases!(result => const TY: Type in [I32, I64] =>
                cases!(op => const OP: IntOp in [Add, Sub, Mul, DivS, DivU, RemS, RemU, Shl, ShrS, ShrU, MinS, MaxS] =>
                    specialised!(|a, b, _| eval::int(OP, TY, a, b)))),
            Op::IntCompare(condition) if !condition.is_signed() => {
                cases!(condition => const CONDITION: IntCondition in [Eq, Ne, LtU, LeU, GtU, GeU] =>
                    specialised!(|a, b, _| eval::int_compare(CONDITION, Type::I64, a, b).into()))
            }
            Op::IntCompare(condition) => cases!(operand => const TY: Type in [I32, I64] =>
                cases!(condition => const CONDITION: IntCondition in [LtS, LeS, GtS, GeS] =>
                    specialised!(|a, b, _| eval::int_compare(CONDITION, TY, a, b).into()))),
            Op::Float(op, mode) if is_nearest(mode) => cases!(result => const TY: Type in [F32, F64] =>
                cases!(op => const OP: FloatOp in [Add, Sub, Mul, Div, Fma, Min, Max, Neg, Abs, Sqrt] =>
                    specialised!(|a, b, c| eval::float(OP, NEAREST, TY, [a, b, c])))),
            Op::FloatCompare(condition) => cases!(operand => const TY: Type in [F32, F64] =>
                cases!(condition => const CONDITION: FloatCondition in [Eq, Lt, Le, Gt, Ge, NeU, LtU, LeU, GtU, GeU] =>
                    specialised!(|a, b, _| eval::float_compare(CONDITION, TY, a, b).into()))),
            Op::Convert(Conversion::ZeroExtend | Conversion::Bitcast) => specialised!(|a, _, _| a),
            Op::Convert(Conversion::Truncate) => cases!(result => const TO: Type in [I8, I16, I32] =>
                specialised!(|a, _, _| eval::convert(Conversion::Truncate, TO, Type::I64, a))),
            Op::Convert(Conversion::SignExtend) => cases!(result => const TO: Type in [I32, I64] =>
                cases!(operand => const FROM: Type in [I8, I32] =>
                    specialised!(|a, _, _| eval::convert(Conversion::SignExtend, TO, FROM, a)))),
            Op::Convert(Conversion::IntToFloat { signed: true, rounding: Rounding::Nearest }) => {
                const CONVERSION: Conversion = Conversion::IntToFloat { signed: true, rounding: Rounding::Nearest };
                cases!(result => const TO: Type in [F32, F64] => cases!(operand => const FROM: Type in [I32, I64] =>
                    specialised!(|a, _, _| eval::convert(CONVERSION, TO, FROM, a))))
            }
            Op::Convert(Conversion::FloatToFloat(mode)) if is_nearest(mode) => {
                cases!(result => const TO: Type in [F32, F64] => cases!(operand => const FROM: Type in [F32, F64] =>
                    specialised!(|a, _, _| eval::convert(Conversion::FloatToFloat(NEAREST), TO, FROM, a))))
            }
            _ => None,
        }
    }

    #[inline]
    pub fn run(self, result: &mut Lanes, [a, b, c]: [&Lanes; 3], lanes: Mask) {
        // SAFETY: `find` has seen that the processor has the features that the loop was compiled for.
        unsafe { self.0(result, a, b, c, lanes) }
    }
}
