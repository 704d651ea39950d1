//! What each pass does, and where it must not. That they keep results is tested on generated kernels, elsewhere.

use oxacc_ir::analysis::{Cfg, Dominators, Loops};
use oxacc_ir::{Function, Module, Op};
use oxacc_passes::analysis::Divergence;
use oxacc_passes::{atomics, contract, lagging, loop_form, optimize, reducible, reroll, unroll};

/// The function after a pass, checked by the verifier.
fn after<R>(pass: impl FnOnce(&mut Function) -> R, text: &str) -> Function {
    let mut function: Function = text.parse().unwrap();
    pass(&mut function);
    optimize(&mut function);
    oxacc_ir::verify_function(&Module::default(), &function).unwrap();
    function
}

/// How many instructions have a mnemonic that starts so.
fn count(function: &Function, mnemonic: &str) -> usize {
    Cfg::new(function).insts(function).filter(|(_, op, _)| op.to_string().starts_with(mnemonic)).count()
}

fn loops(function: &Function) -> usize {
    let cfg = Cfg::new(function);
    Loops::new(&cfg, &Dominators::new(&cfg)).inner_first().count()
}

#[test]
fn a_retry_loop_becomes_an_atomic_only_if_it_combines() {
    let retry = |update: &str| {
        let text = format!(
            "function @f(i64, f64) -> i64 {{
            entry(address: i64, x: f64):
                jump again(0:i64)
            again(guess: i64):
                old: f64 = bitcast guess
                new: f64 = {update}
                bits: i64 = bitcast new
                found: i64 = compare_exchange.relaxed address, guess, bits
                failed: bool = cmp.ne found, guess
                branch failed, again(found), done
            done:
                return found
            }}"
        );
        let function = after(atomics::run, &text);
        (count(&function, "atomic"), loops(&function))
    };
    for update in ["fadd old, x", "fmax x, old", "fsub old, x"] {
        assert_eq!(retry(update), (1, 0), "{update}");
    }
    for update in ["fsub x, old", "fadd old, old", "fadd.rz old, x", "fma.rn x, x, old"] {
        assert_eq!(retry(update), (0, 1), "{update}");
    }
}

#[test]
fn a_loop_is_rolled_up_only_if_its_copies_and_their_count_are_right() {
    let stores = |odd_when: &str, single: &str, second: &str| {
        let text = format!(
            "function @f(i64, i64) {{
            entry(start: i64, end: i64):
                span: i64 = sub end, start
                trips: i64 = shr_u span, 3:i64
                parity: i64 = and trips, 1:i64
                odd: bool = cmp.{odd_when} parity, 0:i64
                branch odd, single, again(start)
            single:
                store start, {single}:i64
                after: i64 = add start, 8:i64
                any: bool = cmp.ne after, end
                branch any, again(after), done
            again(p: i64):
                store p, 7:i64
                q: i64 = add p, 8:i64
                store q, {second}:i64
                next: i64 = add p, 16:i64
                more: bool = cmp.ne next, end
                branch more, again(next), done
            done:
                return
            }}"
        );
        count(&after(reroll::run, &text), "store")
    };
    assert_eq!(stores("ne", "7", "7"), 1);
    assert_eq!([stores("eq", "7", "7"), stores("ne", "6", "7"), stores("ne", "7", "6")], [3; 3]);
}

#[test]
fn a_short_loop_over_a_slot_leaves_it_in_registers() {
    let filled = |trips: &str| {
        let text = format!(
            "function @f(i64) -> i64 {{
                slot0 = [32, 8]
            entry(n: i64):
                frame: i64 = slot_address slot0
                jump again(0:i64)
            again(i: i64):
                offset: i64 = shl i, 3:i64
                place: i64 = add frame, offset
                store.local place, i
                next: i64 = add i, 1:i64
                more: bool = cmp.lt_s next, {trips}
                branch more, again(next), done
            done:
                last: i64 = add frame, 24:i64
                result: i64 = load.local last
                return result
            }}"
        );
        after(unroll::run, &text)
    };
    let constant = filled("4:i64");
    assert_eq!(constant.blocks[constant.entry].terminator.operand().and_then(|it| constant.as_const(it)), Some(3));
    assert_eq!(loops(&filled("n")), 1);
}

#[test]
fn a_parameter_that_trails_another_is_computed_from_it() {
    let parameters = |lead: &str| {
        let text = format!(
            "function @f(i64, i64) {{
            entry(start: i64, end: i64):
                ahead: i64 = add start, {lead}:i64
                jump again(start, ahead)
            again(p: i64, q: i64):
                store p, q
                next: i64 = add q, 8:i64
                more: bool = cmp.ne q, end
                branch more, again(q, next), done
            done:
                return
            }}"
        );
        let function = after(lagging::run, &text);
        function.blocks[Cfg::new(&function).order()[1]].params.len()
    };
    assert_eq!([parameters("8"), parameters("16")], [1, 2]);
}

#[test]
fn a_product_is_fused_only_where_no_rounding_is_named() {
    let fused = |multiply: &str, last: &str| {
        let text = format!(
            "function @f(f64, f64) -> f64 {{
            entry(a: f64, b: f64):
                product: f64 = {multiply} a, b
                sum: f64 = {last}
                return sum
            }}"
        );
        count(&after(contract::run, &text), "fma")
    };
    assert_eq!([fused("fmul", "fadd product, a"), fused("fmul", "fsub a, product")], [1; 2]);
    let apart = [
        fused("fmul.rn", "fadd product, a"),
        fused("fmul", "fadd.rn product, a"),
        fused("fmul", "fadd product, product"),
    ];
    assert_eq!(apart, [0; 3]);
}

#[test]
fn a_cycle_with_two_entries_becomes_one_loop() {
    let text = "function @f(bool, i64) {
        entry(which: bool, address: i64):
            branch which, left, right
        left:
            a: i32 = load address
            stop: bool = cmp.eq a, 0:i32
            branch stop, done, right
        right:
            store address, 1:i32
            jump left
        done:
            return
        }";
    assert_eq!([loops(&after(|_| (), text)), loops(&after(reducible::run, text))], [0, 1]);
}

#[test]
fn a_counter_varies_only_after_a_loop_that_lanes_leave_apart() {
    let varies = |limit: &str| {
        let text = format!(
            "kernel @k() {{
            entry:
                limit: i32 = {limit}
                jump again(0:i32)
            again(i: i32):
                store 8:i64, i
                next: i32 = add i, 1:i32
                more: bool = cmp.lt_s next, limit
                branch more, again(next), done
            done:
                store 16:i64, next
                return
            }}"
        );
        let mut kernel: Function = text.parse().unwrap();
        loop_form::run(&mut kernel);
        let divergence = Divergence::new(&kernel, |_, _| None);
        let stores = divergence.schedule.cfg.insts(&kernel).filter(|(_, op, _)| matches!(op, Op::Store(_)));
        stores.map(|(_, _, operands)| divergence.varies(operands[1])).collect::<Vec<_>>()
    };
    assert_eq!(varies("laneid"), [false, true]);
    assert_eq!(varies("ctaid_x"), [false, false]);
}
