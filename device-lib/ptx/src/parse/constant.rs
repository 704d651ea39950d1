//! Literals, and constant expressions with C's operators and precedence.

use super::{Parser, Result, Token};
use crate::Diagnostic;
use crate::ast::Literal;

/// An operand of a constant expression. An integer's signedness decides what `/` and `>>` do.
#[derive(Clone, Copy)]
struct Constant {
    value: Literal,
    unsigned: bool,
}

fn precedence(token: Token) -> Option<u8> {
    Some(match token {
        Token::Punct(b'*' | b'/' | b'%') => 6,
        Token::Punct(b'+' | b'-') => 5,
        Token::ShiftLeft | Token::ShiftRight => 4,
        Token::Punct(b'&') => 3,
        Token::Punct(b'^') => 2,
        Token::Punct(b'|') => 1,
        _ => return None,
    })
}

impl Parser<'_> {
    /// Whether the next token is the one name that is a constant.
    pub(super) fn at_warp_size(&self) -> bool {
        self.lexer.slice() == "WARP_SZ"
    }

    /// A constant expression.
    pub(super) fn constant(&mut self) -> Result<Literal> {
        Ok(self.binary(0)?.value)
    }

    /// A constant expression whose value is an integer.
    pub(super) fn integer(&mut self) -> Result<i64> {
        let start = self.span;
        match self.constant()? {
            Literal::Int(value) => Ok(value),
            _ => Err(Diagnostic::invalid(start.to(self.previous), "expected an integer")),
        }
    }

    /// The `+8`, `+-8` or `-8` after a name, or 0 if there is none.
    pub(super) fn offset(&mut self) -> Result<i64> {
        if self.at(b'+') || self.at(b'-') { self.integer() } else { Ok(0) }
    }

    /// A single integer literal that fits in 32 bits.
    pub(super) fn small(&mut self) -> Result<u32> {
        let value = self.integer_literal()?;
        u32::try_from(value).map_err(|_| Diagnostic::invalid(self.previous, "this number does not fit in 32 bits"))
    }

    fn integer_literal(&mut self) -> Result<u64> {
        let text = self.take(Token::Int, "a number")?.trim_end_matches('U');
        let (digits, radix) = match text.as_bytes() {
            [b'0', b'x' | b'X', ..] => (&text[2..], 16),
            [b'0', b'b' | b'B', ..] => (&text[2..], 2),
            [b'0', ..] => (text, 8),
            _ => (text, 10),
        };
        u64::from_str_radix(digits, radix)
            .map_err(|error| Diagnostic::invalid(self.previous, format!("bad number in base {radix}: {error}")))
    }

    /// Operands joined by operators that bind tighter than `floor`.
    fn binary(&mut self, floor: u8) -> Result<Constant> {
        let start = self.span;
        let mut left = self.unary()?;
        while let Some(level) = precedence(self.token).filter(|&level| level > floor) {
            let operator = self.token;
            self.advance();
            let right = self.binary(level)?;
            left = apply(operator, left, right).map_err(|why| Diagnostic::invalid(start.to(self.previous), why))?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Constant> {
        let start = self.span;
        let value = match self.token {
            Token::Int => {
                let suffixed = self.lexer.slice().ends_with('U');
                let value = self.integer_literal()?.cast_signed();
                return Ok(Constant { value: Literal::Int(value), unsigned: suffixed || value < 0 });
            }
            Token::HexF32 => u32::from_str_radix(&self.advance()[2..], 16).ok().map(Literal::F32),
            Token::HexF64 => u64::from_str_radix(&self.advance()[2..], 16).ok().map(Literal::F64),
            Token::Decimal => self.advance().parse().ok().map(|value: f64| Literal::F64(value.to_bits())),
            Token::Word if self.at_warp_size() => {
                self.advance();
                Some(Literal::Int(32))
            }
            Token::Punct(b'(') => {
                self.advance();
                let inner = self.nested(|parser| parser.binary(0))?;
                self.expect(b')')?;
                return Ok(inner);
            }
            Token::Punct(operator @ (b'+' | b'-' | b'~' | b'!')) => {
                self.advance();
                let Constant { value, unsigned } = self.nested(Self::unary)?;
                let (value, unsigned) = match (operator, value) {
                    (b'+', _) => (value, unsigned),
                    (b'-', Literal::Int(value)) => (Literal::Int(value.wrapping_neg()), unsigned),
                    (b'-', Literal::F32(bits)) => (Literal::F32(bits ^ 1 << 31), false),
                    (b'-', Literal::F64(bits)) => (Literal::F64(bits ^ 1 << 63), false),
                    (b'~', Literal::Int(value)) => (Literal::Int(!value), true),
                    (_, Literal::Int(value)) => (Literal::Int(i64::from(value == 0)), false),
                    _ => return Err(Diagnostic::invalid(start, "this operator takes an integer")),
                };
                return Ok(Constant { value, unsigned });
            }
            _ => return Err(self.expected("a value")),
        };
        value.map(|value| Constant { value, unsigned: false }).ok_or_else(|| Diagnostic::invalid(start, "bad number"))
    }

    /// A string, with C's escapes resolved.
    pub(super) fn string(&mut self) -> Result<String> {
        let quoted = self.take(Token::String, "a string")?;
        let mut input = quoted[1..quoted.len() - 1].bytes().peekable();
        let mut bytes = Vec::with_capacity(quoted.len());
        while let Some(byte) = input.next() {
            bytes.push(match (byte == b'\\').then(|| input.next()).flatten() {
                None => byte,
                Some(b'n') => b'\n',
                Some(b't') => b'\t',
                Some(first @ b'0'..=b'7') => std::iter::from_fn(|| input.next_if(|next| matches!(next, b'0'..=b'7')))
                    .take(2)
                    .fold(first - b'0', |value, digit| value << 3 | (digit - b'0')),
                Some(other) => other,
            });
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

fn apply(operator: Token, left: Constant, right: Constant) -> Result<Constant, &'static str> {
    let mut unsigned = left.unsigned || right.unsigned;
    let value = match (left.value, right.value) {
        (Literal::Int(a), Literal::Int(b)) => Literal::Int(match operator {
            Token::Punct(b'/' | b'%') if b == 0 => return Err("division by zero"),
            Token::Punct(b'/') if unsigned => (a.cast_unsigned() / b.cast_unsigned()).cast_signed(),
            Token::Punct(b'/') => a.wrapping_div(b),
            // Unlike C's, PTX's remainder always takes its operands as unsigned.
            Token::Punct(b'%') => (a.cast_unsigned() % b.cast_unsigned()).cast_signed(),
            Token::Punct(b'*') => a.wrapping_mul(b),
            Token::Punct(b'+') => a.wrapping_add(b),
            Token::Punct(b'-') => a.wrapping_sub(b),
            Token::Punct(b'&') => a & b,
            Token::Punct(b'^') => a ^ b,
            Token::Punct(_) => a | b,
            shift => {
                unsigned = left.unsigned;
                match shift {
                    Token::ShiftLeft => a.unbounded_shl(b as u32),
                    _ if unsigned => a.cast_unsigned().unbounded_shr(b as u32).cast_signed(),
                    _ => a.unbounded_shr(b as u32),
                }
            }
        }),
        (Literal::F64(a), Literal::F64(b)) => {
            let (a, b) = (f64::from_bits(a), f64::from_bits(b));
            Literal::F64(f64::to_bits(match operator {
                Token::Punct(b'+') => a + b,
                Token::Punct(b'-') => a - b,
                Token::Punct(b'*') => a * b,
                Token::Punct(b'/') => a / b,
                _ => return Err("this operator takes integers"),
            }))
        }
        _ => return Err("the operands must be both integers or both doubles"),
    };
    Ok(Constant { value, unsigned })
}
