//! `atomics` and `combine`.

use oxacc_gpu::Rewrite::{Atomics, Combine};

use crate::harness::{Sample, gang_loop, in_lane_zero};

/// One try: `update` makes `%d2` of the guess in `%d0`, which ends as the value found. `%p0` tells of failure.
fn attempt(update: &str) -> String {
    format!("{update} mov.u64 %d3, %d0; atom.cas.b64 %d0, [%cell], %d3, %d2; setp.ne.u64 %p0, %d0, %d3;")
}

/// The loop of `atomic update`, in every lane.
fn in_every_lane(update: &str) -> String {
    format!("{{ ld.u64 %d0, [%cell]; again: {} @%p0 bra again; }}", attempt(update))
}

/// The loop of a gang's reduction: the warp goes round, and lane 0 works.
fn per_gang(update: &str) -> String {
    format!(
        "{{ mov.u64 %d0, 0; again: setp.eq.u32 %p0, 1, 0; {} selp.u32 %r0, 1, 0, %p0;
            shfl.sync.idx.b32 %r0, %r0, 0, 31, -1; setp.ne.u32 %p0, %r0, 0; @%p0 bra.uni again; }}",
        in_lane_zero(&attempt(update))
    )
}

fn on_doubles(op: &str) -> String {
    format!(
        "mov.b64 %g0, %d0; cvt.rn.f64.u32 %g1, %gang; add.f64 %g1, %g1, 1.0; {op}.f64 %g0, %g0, %g1; mov.b64 %d2, %g0;"
    )
}

const ADD_GANG: &str = "cvt.u64.u32 %d1, %gang; add.u64 %d2, %d0, %d1;";

#[test]
fn sums_become_native_instructions() {
    let regrouped = "cvt.u64.u32 %d1, %gang; add.u64 %d2, %d1, %d0; sub.u64 %d2, %d2, 5; cvt.u64.u32 %d1, %gangs; add.u64 %d2, %d1, %d2;";
    for (update, native) in [
        (ADD_GANG, "add.u64"),
        (regrouped, "add.u64"),
        (&on_doubles("add"), "add.f64"),
        (&on_doubles("sub"), "add.f64"),
    ] {
        for body in [in_every_lane(update), per_gang(update)] {
            Sample::new(&body)
                .cell(2f64.to_bits())
                .check()
                .applies(Atomics)
                .has(&format!("atom.global.{native}"))
                .lacks(".cas.")
                .lacks("shfl");
        }
    }
}

#[test]
fn lane_zero_may_take_up_the_found_value_in_a_step_of_its_own() {
    let swap = in_lane_zero(&format!("{ADD_GANG} atom.cas.b64 %d3, [%cell], %d0, %d2; setp.ne.u64 %p0, %d0, %d3;"));
    let body = format!(
        "mov.u64 %d0, 0; bra first; again: {} first: setp.eq.u32 %p0, 1, 0; {swap} selp.u32 %r0, 1, 0, %p0;
         shfl.sync.idx.b32 %r0, %r0, 0, 31, -1; setp.ne.u32 %p0, %r0, 0; @%p0 bra.uni again;",
        in_lane_zero("mov.u64 %d0, %d3;")
    );
    Sample::new(&body).check().applies(Atomics).applies(Combine).lacks(".cas.");
}

#[test]
fn products_and_extremes_of_doubles_keep_one_loop_for_the_block() {
    for op in ["mul", "min", "max"] {
        for start in [2.5, f64::NAN] {
            let checked = Sample::new(&per_gang(&on_doubles(op))).cell(start.to_bits()).check();
            checked.applies(Atomics).applies(Combine).has(".cas.").lacks("shfl");
        }
    }
}

#[test]
fn a_gpu_without_double_atomics_keeps_a_loop() {
    let mut sample = Sample::new(&per_gang(&on_doubles("add"))).cell(0);
    sample.gpu.sm = 52;
    sample.check().has(".cas.").lacks("atom.global.add");
}

#[test]
fn sums_of_singles_keep_their_subnormals() {
    // The least addend for the native instruction, the one below it, the least subnormal, and zero.
    for addend in ["0f0D800000", "0f0D7FFFFF", "0f00000001", "0f00000000"] {
        let body = format!(
            "ld.u32 %r0, [%cell]; retry: mov.b32 %f0, %r0; add.f32 %f0, %f0, {addend}; mov.b32 %r1, %f0; mov.u32 %r2, %r0;
             atom.cas.b32 %r0, [%cell], %r2, %r1; setp.ne.u32 %p0, %r0, %r2; @%p0 bra retry;"
        );
        for start in [3, 0x007f_ffff, 0x807f_ffff, 0x8d80_0001, 0x8d7f_ffff] {
            let mut sample = Sample::new(&in_lane_zero(&body)).gangs(1).cell(start);
            sample.gpu.multiprocessors = 1;
            sample.check().applies(Atomics);
        }
    }
}

#[test]
fn captured_values_are_those_of_the_successful_swap() {
    // Each thread marks the ticket that it drew, and so every ticket is marked once.
    let mark = "shl.b64 %d4, %d3, 3; add.u64 %d4, %d4, %data; atom.add.u64 _, [%d4], %d2;";
    let next = "add.u64 %d2, %d0, 1;";
    for body in [in_every_lane(next) + mark, per_gang(next) + &in_lane_zero(mark)] {
        Sample::new(&body).check().applies(Atomics).lacks(".cas.");
    }
}

#[test]
fn a_loop_that_is_entered_again_updates_again() {
    let body = format!(
        "mov.u32 %r5, 3; outer: {} atom.max.u64 _, [%data], %d2; add.u32 %r5, %r5, -1; setp.ne.u32 %p1, %r5, 0; @%p1 bra outer;",
        in_every_lane("add.u64 %d2, %d0, 1;")
    );
    assert_eq!(Sample::new(&body).check().lacks(".cas.").buffers[2].values, [3 + 3 * 12 * 32]);
}

#[test]
fn a_loop_that_all_workers_go_round_is_followed_through_their_buffer() {
    let body = format!(
        "cvta.shared.u64 %d5, __oacc_bcast; mov.u64 %d0, 0;
         again: {{ @%other_worker bra sent; {} sent: }}
         bar.sync 0; ld.u32 %r0, [%d5]; bar.sync 0; setp.ne.u32 %p0, %r0, 0; @%p0 bra.uni again;",
        in_lane_zero(&(attempt(ADD_GANG) + "selp.u32 %r0, 1, 0, %p0; st.u32 [%d5], %r0;"))
    );
    Sample::with_declarations(".shared .align 8 .u8 __oacc_bcast[8];", &body)
        .workers(3)
        .check()
        .applies(Atomics)
        .lacks(".cas.");
}

#[test]
fn other_swaps_stay() {
    let once = format!("mov.u64 %d0, 4; {}", attempt(ADD_GANG));
    let never_learns = format!(
        "mov.u64 %d5, 3; again: mov.u64 %d0, %d5; {} add.u64 %d5, %d5, 1; @%p0 bra again;",
        attempt("add.u64 %d2, %d0, 1;")
    );
    let counts_failures =
        format!("mov.u64 %d0, 0; again: atom.add.u64 _, [%data], 1; {} @%p0 bra again;", attempt(ADD_GANG));
    let growing_addend = format!(
        "mov.u64 %d0, 0; mov.u64 %d1, 0; again: add.u64 %d1, %d1, 1; {} @%p0 bra again;",
        attempt("add.u64 %d2, %d0, %d1;")
    );
    let gives_up = format!(
        "mov.u64 %d0, 0; again: {} setp.gt.u64 %p1, %d0, 9; @%p1 bra out; @%p0 bra again; out:",
        attempt(ADD_GANG)
    );
    let lock =
        "again: atom.cas.b64 %d0, [%cell], 3, 1; setp.ne.u64 %p0, %d0, 3; @%p0 bra again; atom.exch.b64 _, [%cell], 3;";
    for (body, reason) in [
        (once, "more than try again"),
        (counts_failures, "more than try again"),
        (gives_up, "more than try again"),
        (never_learns, "other operands"),
        (growing_addend, "other operands"),
        (in_every_lane("add.u64 %d2, %d0, %d0;"), "other operands"),
        (in_every_lane("sub.u64 %d2, 5, %d0;"), "not a sum"),
        (in_every_lane("mad.lo.u64 %d2, %d0, 3, 1;"), "not a sum"),
        (in_every_lane(&on_doubles("add.rz")), "not a sum"),
        (
            in_every_lane("mov.b64 %g0, %d0; add.f64 %g0, %g0, 1e20; add.f64 %g0, %g0, -1e20; mov.b64 %d2, %g0;"),
            "not a sum",
        ),
        (lock.into(), "not a sum"),
    ] {
        Sample::new(&in_lane_zero(&body)).gangs(1).check().refuses(Atomics, reason).has(".cas.");
    }
}

#[test]
fn a_block_adds_once_however_many_gangs_it_has() {
    for (gangs, per_block) in [(12, 4), (9, 3), (10, 2), (7, 1)] {
        let second = in_lane_zero("atom.max.u32 _, [%data], %gang;");
        let checked = Sample::new(&(per_gang(ADD_GANG) + &second)).gangs(gangs).check();
        assert_eq!((checked.outcome(Combine).applied, checked.shape.block.z), (2, per_block));
    }
}

#[test]
fn updates_that_could_be_told_apart_are_not_combined() {
    let add = in_lane_zero("atom.add.u64 _, [%cell], 1;");
    for (body, reason) in [
        (
            in_lane_zero(
                "mad.wide.u32 %d0, %lane, 8, %data; ld.u32 %r0, [%count]; mad.wide.u32 %d0, %r0, 8, %d0; atom.add.u64 _, [%d0], 1;",
            ),
            "different addresses",
        ),
        (in_lane_zero("mad.wide.u32 %d0, %gang, 8, %data; atom.add.u64 _, [%d0], 1;"), "different addresses"),
        (format!("setp.eq.u32 %p0, %gang, 5; @%p0 ret; {add}"), "exactly once"),
        (
            format!("mov.u32 %r0, 0; again: {add} add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 3; @%p0 bra again;"),
            "exactly once",
        ),
        (format!("{add} membar.gl;"), "after the update"),
        (format!("{add} {}", gang_loop("st.u64 [%element], 7;")), "after the update"),
        (format!("ld.volatile.u64 %d0, [%cell]; {add}"), "wait for another"),
        (format!("setp.eq.u32 %p0, %gang, 5; @%p0 exit; {add}"), "exit early"),
    ] {
        Sample::new(&body).check().refuses(Combine, reason);
    }
    Sample::new(&add).workers(2).check().refuses(Combine, "not packed");
}
