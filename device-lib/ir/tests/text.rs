//! The text form and the verifier.

use oxacc_ir::{Module, verify};

/// Every kind of item and operation, as the writer spells it.
const EVERYTHING: &str = include_str!("everything.ir");

#[test]
fn what_is_read_prints_the_same() {
    let module: Module = EVERYTHING.parse().unwrap();
    assert_eq!(verify(&module), Ok(()));
    assert_eq!(format!("{module:#}"), EVERYTHING);
    assert!(!module.to_string().contains('!'), "locations belong to the alternate format");
}

fn problem(body: &str) -> String {
    match format!("function @f(i32) {{\nentry(a: i32):\n{body}\n}}").parse::<Module>() {
        Ok(module) => verify(&module).unwrap_err().to_string(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn the_reader_names_the_line_and_the_fault() {
    assert_eq!(problem("b: i32 = plus a, a"), "line 3: unknown operation `plus`");
    assert_eq!(problem("b: i32 = add a, c"), "line 3: expected a value, found `c`");
    assert_eq!(problem("a: i32 = add a, a"), "line 3: `a` is defined twice");
    assert_eq!(problem("jump nowhere"), "line 3: expected a block, found `nowhere`");
    assert_eq!(problem("exit a"), "line 3: expected the end of the line, found `a`");
}

#[test]
fn the_verifier_rejects_each_broken_invariant() {
    for (body, expected) in [
        ("b: i32 = add a, 1:i64", "cannot turn [I32, I64] into I32"),
        ("b: i32 = add b, a", "does not dominate"),
        ("branch true, x, y\nx:\nb: i32 = add a, a\njump y\ny:\nsleep b", "does not dominate"),
        ("sleep b\nreturn\ndead:\nb: i32 = add a, a", "in no reachable block"),
        ("jump entry(a)", "an edge leads to the entry block"),
        ("jump x\nx(b: i32):\nreturn", "takes [I32] but is given []"),
        ("branch a, x, x\nx:\nreturn", "branches on i32"),
        ("return a", "returns i32"),
        ("call @f", "cannot turn [] into Void"),
        ("b: i64 = slot_address slot0", "does not exist"),
        ("b: i64 = parameter_address 0", "does not exist"),
        ("b: i64 = truncate a", "cannot turn [I32] into I64"),
        ("store.const 0:i64, a", "writes to the const space"),
        ("b: i32 = warp_reduce.sub a", "cannot turn [I32] into I32"),
    ] {
        let problem = problem(body);
        assert!(problem.contains(expected), "{body}: {problem}");
    }
}
