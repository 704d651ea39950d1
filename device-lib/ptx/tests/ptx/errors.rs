//! What the parser says of bad input.

use oxacc_ptx::{ErrorKind, MAX_NESTING, Source};

use crate::{HEADER, parse};

fn message(bytes: &[u8]) -> String {
    oxacc_ptx::parse(&Source::from_bytes("test.ptx", bytes)).unwrap_err().message().to_owned()
}

#[test]
fn an_error_quotes_its_lines() {
    let error = parse(".entry k () {\n    mov.u32 %r1, 5\n    ret;\n}").unwrap_err();
    let expected = "\
expected `,` or `;`, found `ret`
 --> test.ptx:4:5
  |
4 |     ret;
  |     ^^^
  |
 ::: test.ptx:3:5
  |
3 |     mov.u32 %r1, 5
  |     -------------- in this instruction";
    assert_eq!((error.to_string().as_str(), error.line(), error.kind()), (expected, 4, ErrorKind::Invalid));
}

#[test]
fn each_mistake_is_named() {
    for (text, expected) in [
        (".entry k () { ret;", "expected an instruction, a declaration or `}`, but the text ends here"),
        (".entry k (.u32 n) {}", "expected `.param` or `.reg`, found `.u32`"),
        (".entry k () { add.u32 %r1, , 2; }", "expected a value, found `,`"),
        (".entry k () { ld.u32 %r1, [%r2+4; }", "expected `]`, found `;`"),
        (".entry k () { @ ret; }", "expected an instruction, found `;`"),
        (".entry () {}", "expected a name, found `(`"),
        (".global .u33 x;", "expected a type, found `.u33`"),
        (".global x;", "expected a type such as `.u32`, found `x`"),
        (".global .align 3 .u8 x;", "an alignment must be a power of two"),
        (".global .u8 x[1.5];", "expected an integer"),
        (".global .u8 x[1 / 0];", "division by zero"),
        (".global .u8 x = 09;", "bad number in base 8: invalid digit found in string"),
        (".global .u64 x = 0x10000000000000000;", "bad number in base 16: number too large to fit in target type"),
        (".global .f32 x = 1.0 + 1;", "the operands must be both integers or both doubles"),
        (".globl .u8 x;", "expected a function or variable, found `.globl`"),
        (".file 1 \"open", "this string has no closing quote"),
        ("/* open", "this comment is never closed"),
        ("#define N 4", "PTX must be run through the C preprocessor first"),
        (".section .debug_info { .b8 1", "expected the `}` that ends the section, but the text ends here"),
        (".global .u8 \u{201c}x\u{201d};", "expected a name, found `\u{201c}`"),
    ] {
        let error = parse(text).unwrap_err();
        assert_eq!((error.message(), error.line()), (expected, 2), "{text}");
    }
}

#[test]
fn a_bad_header_is_named() {
    assert_eq!(message(b""), "expected `.version`, which starts every PTX module, but the text ends here");
    assert_eq!(message(b"int main() {}"), "expected `.version`, which starts every PTX module, found `int`");
    assert_eq!(message(b".version 7"), "expected a version such as `7.0`, found `7`");
    assert_eq!(message(b".version 7.0 .target gfx906"), "expected an architecture such as `sm_75`");
    assert_eq!(message(b".version 7.0 .target sm_70 .address_size 16"), "the address size must be 32 or 64");
}

#[test]
fn a_file_that_is_not_utf_8_is_named() {
    let little: Vec<u8> = format!("\u{feff}{HEADER}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = HEADER.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [&little[..], &little[2..], &big, b"\x7fELF\x02\x01", format!("{HEADER}\0.entry k () {{}}").as_bytes()]
    {
        assert!(message(bytes).contains("binary, or saved as UTF-16"), "{bytes:?}: {}", message(bytes));
    }
}

#[test]
fn deep_nesting_is_refused_and_does_not_overflow_the_stack() {
    for (start, open) in [
        (".entry k () {", "{"),
        (".global .u8 x[1] = ", "{"),
        (".global .u8 x = ", "("),
        (".global .u8 x = ", "-"),
        (".global .u8 x = ", "1+("),
        (".entry k () { mov.b32 ", "{"),
        (".entry k () { tex ", "[a,"),
    ] {
        let error = parse(&(start.to_owned() + &open.repeat(100_000))).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit, "{start}{open}");
        assert!(error.to_string().len() < 1000, "only a part of a long line is quoted");
    }
    assert!(parse(&format!(".entry k () {{ {} {} }}", "{".repeat(MAX_NESTING), "}".repeat(MAX_NESTING))).is_ok());
}
