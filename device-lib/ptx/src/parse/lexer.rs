//! Splits PTX into tokens.

use logos::Logos;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\f\u{feff}]+")]
#[logos(skip(r"//[^\r\n]*", allow_greedy = true))]
#[logos(skip r"/\*[^*]*\*+([^/*][^*]*\*+)*/")]
pub(super) enum Token {
    /// An identifier with all that dots join to it, so `ld.shared::cta.u32` and `%tid.x` are one token each.
    #[regex(r"([a-zA-Z_$]|%[a-zA-Z0-9_$])[a-zA-Z0-9_$]*(\.[a-zA-Z0-9_]+(::[a-zA-Z0-9_]+)*)*")]
    Word,
    /// Ends at the next dot, so the old spelling `.reg.u32` is two tokens.
    #[regex(r"\.[a-zA-Z_][a-zA-Z0-9_]*")]
    Directive,
    #[regex(r"([0-9]+|0[xX][0-9a-fA-F]+|0[bB][01]+)U?")]
    Int,
    #[regex(r"0[fF][0-9a-fA-F]{8}")]
    HexF32,
    #[regex(r"0[dD][0-9a-fA-F]{16}")]
    HexF64,
    #[regex(r"([0-9]+\.[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+")]
    Decimal,
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)]
    String,
    #[regex(r"[-+*/%&|^~!@=<>,;:?(){}\[\]]", |lexer| lexer.slice().as_bytes()[0])]
    Punct(u8),
    #[token("<<")]
    ShiftLeft,
    #[token(">>")]
    ShiftRight,
    /// Text that starts no token.
    Unknown,
    /// The end of the text, or the NUL that ends a C string.
    #[regex(r"\x00+")]
    End,
}
