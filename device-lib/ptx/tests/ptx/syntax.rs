//! The spellings that compilers and people use, each beside the one that the printer chooses.

use oxacc_ptx::Source;
use oxacc_ptx::ast::{Initializer, Literal};

use crate::{HEADER, parse};

#[track_caller]
fn same(spelling: &str, plain: &str) {
    assert_eq!(parse(spelling).unwrap(), parse(plain).unwrap());
}

#[test]
fn the_old_dialect_needs_no_spaces() {
    same(
        ".func(.param.u32 %out)f\n{.reg.u32 %r;.local.align 8 .b8 %frame[8];@ %p\tbra\t$L1;ld .param .u32 %r,[a+-4];}",
        ".func (.param .u32 %out) f () { .reg .u32 %r; .local .align 8 .b8 %frame[8]; @%p bra $L1; ld.param.u32 %r, [a-4]; }",
    );
}

#[test]
fn a_declaration_may_have_several_names() {
    same(".global .v2 .u32 a[2][3], b = {1, 2};", ".global .v2 .u32 a[2][3]; .global .v2 .u32 b = {1, 2};");
}

#[test]
fn debugging_sections_and_inlining_notes_are_dropped() {
    same(
        ".file 1 \"/src\" \"a.c\", 17, 5 .entry k () { .loc 1 4 2, function_name $L__info+3, inlined_at 1 9 1\n ret; }
         .section .debug_str { $L__info: .b8 95, 0 .b32 .debug_abbrev .b64 $L__end-$L__begin }",
        ".file 1 \"/src/a.c\" .entry k () { .loc 1 4 2 ret; }",
    );
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let text = format!("// A comment.\n{HEADER}.entry k () {{\n    ret; // Another.\n}}\n");
    let read = |bytes: &[u8]| oxacc_ptx::parse(&Source::from_bytes("", bytes)).unwrap();
    let latin_1 = [b"// Caf\xe9\n", text.as_bytes()].concat();
    for saved in [format!("\u{feff}{text}"), text.replace('\n', "\r\n"), text.replace('\n', "\r"), format!("{text}\0")]
    {
        assert_eq!(read(saved.as_bytes()), read(text.as_bytes()), "{saved:?}");
    }
    assert_eq!(read(&latin_1), read(text.as_bytes()));
}

#[test]
fn constants_follow_the_manual() {
    let double = |value: f64| Literal::F64(value.to_bits());
    for (text, value) in [
        ("0x1F + 017 + 0b11 + 10U", Literal::Int(59)),
        ("1 + 2 * 3 << 1 | 1", Literal::Int(15)),
        ("(1 + 2) * -3", Literal::Int(-9)),
        ("-8 / 3", Literal::Int(-2)),
        ("-8 >> 1", Literal::Int(-4)),
        ("0xffffffffffffffff >> 60", Literal::Int(15)),
        ("~0 / 2", Literal::Int(i64::MAX)),
        ("-9223372036854775808", Literal::Int(i64::MIN)),
        ("!5 + WARP_SZ", Literal::Int(32)),
        ("0f3F800000", Literal::F32(0x3f80_0000)),
        ("-0d3ff0000000000000", double(-1.0)),
        ("1e3 / .5", double(2000.0)),
    ] {
        let module = parse(&format!(".global .b64 x = {text};")).unwrap();
        assert_eq!(module.variables().next().unwrap().initializer, Some(Initializer::Literal(value)), "{text}");
    }
}

#[test]
fn a_header_may_have_options_and_no_address_size() {
    let module = oxacc_ptx::parse(&Source::new("", ".version 3.0 .target texmode_independent, sm_90a, debug")).unwrap();
    assert_eq!(module.to_string(), ".version 3.0\n.target sm_90a, texmode_independent\n");
}
