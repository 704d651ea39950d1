//! What lowering refuses, and how it says so. What it accepts is run by `oxacc-filetests`.

use oxacc_lower::ErrorKind::{Invalid, Limit, Unsupported};
use oxacc_lower::{Error, Keep, Source};

fn lower(text: &str) -> Result<oxacc_ir::Module, Error> {
    oxacc_lower::lower(&[Source::new("test.ptx", text)], Keep::AllVariables)
}

/// The `items` are on line 2, and the `body` on line 4.
fn module(items: &str, body: &str) -> String {
    format!(
        ".version 8.0 .target sm_80 .address_size 64 .const .u32 table[4]; .func (.reg .u32 r) f (.reg .u32 a) {{ ret; }}
{items}
.entry k (.param .u32 n) {{ .reg .u32 %r<3>; .reg .u64 %d; .reg .f32 %f; .reg .pred %p; .reg .v2 .u32 %v;
    {body}
}}"
    )
}

#[test]
fn an_unsupported_instruction_is_quoted_with_its_line() {
    let expected = "\
the instruction `tex.1d.v4.u32.s32` is not supported
 --> test.ptx:4:9
  |
4 |     @%p tex.1d.v4.u32.s32 {%r0, _, _, _}, [%d, {%r1}];
  |         ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^";
    let error = lower(&module("", "@%p tex.1d.v4.u32.s32 {%r0, _, _, _}, [%d, {%r1}];")).unwrap_err();
    assert_eq!((error.to_string().as_str(), error.kind()), (expected, Unsupported));
}

#[test]
fn each_bad_instruction_is_named() {
    for (body, kind, message) in [
        ("frobnicate;", Unsupported, "the instruction `frobnicate` is not supported"),
        ("add.bf16 %r0, %r1, %r2;", Unsupported, "the instruction `add.bf16` is not supported"),
        ("add.sat.u32 %r0, %r1, %r2;", Unsupported, "`.sat` in `add.sat.u32` is not supported"),
        ("min.xorsign.abs.f32 %f, %f, %f;", Unsupported, "`.xorsign` in `min.xorsign.abs.f32` is not supported"),
        (
            "ld.shared::cluster.u32 %r0, [%d];",
            Unsupported,
            "`.shared::cluster` in `ld.shared::cluster.u32` is not supported",
        ),
        ("mul.u32 %r0, %r1, %r2;", Unsupported, "the instruction `mul.u32` is not supported"),
        ("cvt.u32.f32 %r0, %f;", Unsupported, "the instruction `cvt.u32.f32` is not supported"),
        ("mov.u32 %r0, %clusterid.x;", Unsupported, "the special register `%clusterid.x` is not supported"),
        ("mov.u64 %d, k;", Unsupported, "the address of a kernel is not supported"),
        (".reg .b128 %wide;", Unsupported, "the type `.b128` is not supported"),
        ("add.u32 %r0, %r1;", Invalid, "`add.u32` takes 3 operands, not 2"),
        ("add.u32 %r0, %r1, %r3;", Invalid, "`%r3` is not declared"),
        ("add.u32 %r0, %r1, %d;", Invalid, "an operand has the wrong size: it is 64 bits, not 32 bits"),
        ("@%r0 ret;", Invalid, "an operand has the wrong size: it is 32 bits, not a predicate"),
        ("add.u32 5, %r1, %r2;", Invalid, "expected a register to write to, found `5`"),
        ("add.u32 %r0, %r1, 1.5;", Invalid, "`0d3FF8000000000000` is not a value of type `.u32`"),
        ("add.u32 %r0, %v, 1;", Invalid, "`%v` is neither a scalar register nor a variable"),
        ("mov.b32 {%r0, %r1, %r2}, %r0;", Invalid, "a `.b32` does not split into 3 parts"),
        ("ld.v4.u32 %v, [%d];", Invalid, "`%v` should have 4 elements"),
        ("ld.u32 %r0, %d;", Invalid, "expected an address in brackets, found `%d`"),
        ("ld.shared.u32 %r0, [table];", Invalid, "`table` is not in the state space that the instruction names"),
        ("st.u32 [table], 1;", Invalid, "constant memory cannot be written"),
        ("st.param.u32 [n], 1;", Invalid, "a kernel's parameters cannot be written"),
        (".param .u32 a; st.param.u32 [a+4], 1;", Invalid, "this access is outside its parameter"),
        ("bra nowhere;", Invalid, "there is no label `nowhere`"),
        ("bra inner; { inner: ret; }", Invalid, "there is no label `inner`"),
        ("twice: twice: ret;", Invalid, "`twice` is declared twice in one scope"),
        ("call (%r0), f, (%r1, %r2);", Invalid, "this call has 2 arguments, but `f` takes 1"),
        ("call g;", Invalid, "`g` is not a declared function"),
        ("call k;", Invalid, "`k` is a kernel, which cannot be called"),
        (".local .u32 x = 1;", Invalid, "a `.local` variable cannot be initialized"),
        (".local .u8 x[1 << 41];", Limit, "`x` is larger than 1099511627776 bytes"),
    ] {
        let error = lower(&module("", body)).unwrap_err();
        assert_eq!((error.message(), error.kind(), error.line()), (message, kind, 4), "{body}");
    }
}

#[test]
fn each_bad_variable_is_named() {
    for (items, kind, message) in [
        (".global .u8 x[2] = {1, 2, 3};", Invalid, "there are more initial values than elements"),
        (
            ".global .u8 x[2][2] = {1, 2};",
            Invalid,
            "the braces of this initial value do not match the variable's dimensions",
        ),
        (".global .u8 x[2][];", Invalid, "only the first dimension of an array may be left out"),
        (".global .u64 x = generic(y);", Invalid, "`y` is not declared"),
        (".shared .u8 x = 1;", Invalid, "shared memory cannot be initialized"),
        (".global .u32 x = table;", Unsupported, "a part of an address as an initial value is not supported"),
        (
            ".global .u8 x[8] = {0xff(table), 0xff00(table)};",
            Unsupported,
            "a part of an address as an initial value is not supported",
        ),
        (".global .texref x;", Unsupported, "the type `.texref` is not supported"),
        (".global .u8 x[1 << 40][1 << 40];", Limit, "`x` is larger than 1099511627776 bytes"),
        (".global .u8 x[2][1 << 38] = {{1}, {1}};", Limit, "initial values take more than 1073741824 bytes"),
    ] {
        let error = lower(&module(items, "")).unwrap_err();
        assert_eq!((error.message(), error.kind(), error.line()), (message, kind, 2), "{items}");
    }
}

#[test]
fn thirty_two_bit_code_is_refused_for_that_alone() {
    let text = ".version 3.0\n.target sm_13, texmode_independent\n.address_size 32\n.entry k (.param .u32 .ptr .global .align 8 p) { ret; }";
    let error = lower(text).unwrap_err();
    assert_eq!((error.message(), error.line()), ("this PTX is 32-bit; only `.address_size 64` is supported", 3));
    assert!(lower(&text.replace("size 32", "size 64")).is_ok());
}

#[test]
fn a_vast_range_of_registers_costs_nothing() {
    let lowered = lower(&module("", ".reg .u64 %many<4000000000>; mov.u64 %many3999999999, 1;")).unwrap();
    assert!(lowered.functions.values().all(|function| function.values.len() < 10));
}
