//! `hoist`, `arguments` and `values`.

use oxacc_filetests::Argument;
use oxacc_gpu::Rewrite::{Arguments, Hoist, Values};
use oxacc_gpu::ValueSlot;

use crate::harness::{Sample, gang_loop, in_lane_zero};

const BUFFER: &str = ".shared .align 8 .u8 __oacc_bcast[16];";

/// `%d0` as lane 0 has it.
const BROADCAST: &str = "mov.b64 {%r0, %r1}, %d0; shfl.sync.idx.b32 %r0, %r0, 0, 31, -1;
                         shfl.sync.idx.b32 %r1, %r1, 0, 31, -1; mov.b64 %d0, {%r0, %r1};";

/// Runs `send` in the block's first thread, and then loads `%d0` from the buffer, whose address is in `%d1`.
fn through_buffer(send: &str) -> String {
    format!(
        "cvta.shared.u64 %d1, __oacc_bcast;
         {{ @%other_worker bra sent; {} sent: }} barrier.sync.aligned 0; ld.u64 %d0, [%d1]; barrier.sync.aligned 0;",
        in_lane_zero(send)
    )
}

#[test]
fn addresses_and_a_bound_travel_as_parameters() {
    let checked = Sample::new(&gang_loop("st.u64 [%element], 7;")).check();
    checked.applies(Arguments).applies(Values);
    assert!(!checked.plan.needs_table(1000));
    assert_eq!(checked.plan.value_slots(), [ValueSlot { index: 1, size: 4 }]);
}

#[test]
fn a_broadcast_table_is_followed_to_its_loads() {
    let body = format!(
        "mov.u64 %d0, 0; {} {BROADCAST} ld.u64 %d2, [%d0+16]; st.u64 [%d2], 9;",
        in_lane_zero("mov.u64 %d0, %table;")
    );
    let checked = Sample::new(&body).check();
    checked.applies(Hoist).lacks("shfl").has("bar.warp.sync");
    assert!(!checked.plan.needs_table(1000));
}

#[test]
fn a_removed_shuffle_still_gathers_the_lanes() {
    let body = format!("{} mov.u64 %d0, %cell; {BROADCAST} st.u64 [%d0], 9;", gang_loop("st.u64 [%element], 7;"));
    let checked = Sample::new(&body).check();
    assert_eq!(checked.compiled.ptx.matches("bar.warp.sync").count(), 2, "{}", checked.compiled.ptx);
}

#[test]
fn a_broadcast_of_either_of_two_arguments_stays() {
    let choose =
        in_lane_zero("mov.u64 %d0, %data; setp.eq.u32 %p0, %gang, 1; @%p0 bra first; mov.u64 %d0, %cell; first:");
    Sample::new(&format!("{choose} {BROADCAST} st.u64 [%d0], 9;")).check().has("shfl");
}

#[test]
fn a_shuffle_from_another_lane_stays() {
    let body = "mov.u32 %r0, 5; { @%other_lane bra skip; mov.u32 %r0, %gangs; skip: }
                shfl.sync.idx.b32 %r0, %r0, 1, 31, -1; st.u32 [%cell], %r0;";
    assert_eq!(Sample::new(body).check().has("shfl").buffers[2].values, [5]);
}

#[test]
fn the_table_is_followed_through_the_workers_buffer() {
    let body = through_buffer("st.u64 [%d1], %table;") + "ld.u64 %d2, [%d0+16]; st.u64 [%d2], 9;";
    let checked = Sample::with_declarations(BUFFER, &body).workers(3).check();
    checked.applies(Hoist).lacks("st.shared");
    assert!(!checked.plan.needs_table(1000));
}

#[test]
fn each_use_of_the_buffer_gets_its_own_value() {
    let body = format!(
        "{} st.u64 [%d0], 8; {} st.u64 [%d0], 9;",
        through_buffer("st.u64 [%d1], %data;"),
        through_buffer("st.u64 [%d1], %cell;")
    );
    let checked = Sample::with_declarations(BUFFER, &body).workers(2).check();
    assert_eq!((checked.lacks("ld.shared").buffers[0].values[0], checked.buffers[2].values[0]), (8, 9));
}

#[test]
fn the_buffer_stays_when_its_value_is_in_doubt() {
    let by_another_worker =
        "cvta.shared.u64 %d1, __oacc_bcast; { @%other_worker bra one; @%other_lane bra one; st.u64 [%d1], %data; one: }
        bar.sync 0; { @!%other_worker bra two; st.u64 [%d1], %cell; two: } bar.sync 0; ld.u64 %d0, [%d1];";
    let in_part =
        through_buffer("st.u64 [%d1], %data; mov.b64 {%r0, %r1}, %cell; st.u32 [%d1], %r0; st.u32 [%d1+4], %r1;");
    let by_a_routine = through_buffer("st.u64 [%d1], %data; call send, (%cell);");
    let routine = ".func send (.reg .u64 %value) { st.shared.u64 [__oacc_bcast], %value; ret; }";
    for body in [by_another_worker, &in_part, &by_a_routine] {
        let sample = Sample::with_declarations(&format!("{BUFFER} {routine}"), &format!("{body} st.u64 [%d0], 9;"));
        assert_eq!(sample.workers(2).check().has("ld.shared").buffers[2].values, [9]);
    }
}

/// Stores through the slot that `n` chooses.
const INDEXED: &str = "ld.u32 %r0, [%count]; mad.wide.u32 %d0, %r0, 8, %table; ld.u64 %d0, [%d0]; st.u64 [%d0], 9;";

#[test]
fn a_table_that_escapes_is_copied_among_the_parameters_while_it_fits() {
    let checked = Sample::new(INDEXED).count(2).check();
    checked.applies(Arguments).has("cvta.param").refuses(Values, "through a pointer");
    assert!(!checked.plan.needs_table(64) && checked.plan.needs_table(65));

    let mut long = Sample::new(INDEXED).count(99);
    long.case.arguments.resize(100, Argument::Buffer(2));
    assert_eq!(long.check().buffers[2].values, [9]);
}

#[test]
fn an_older_gpu_gets_an_escaping_table_in_memory() {
    let mut sample = Sample::new(INDEXED).count(2);
    sample.gpu.sm = 61;
    assert!(sample.check().lacks("cvta.param").plan.needs_table(3));
}

#[test]
fn a_table_that_is_written_stays_in_memory() {
    let body = "st.u64 [%table+8], %cell; ld.u64 %d0, [%table+8]; st.u64 [%d0], 9;";
    assert!(Sample::new(body).check().refuses(Arguments, "writes to its table").plan.needs_table(3));
}

#[test]
fn parts_of_a_value_are_read_from_its_parameter() {
    let body = "ld.s8 %d0, [%cell+7]; st.u64 [%data], %d0; ld.f32 %f0, [%cell]; st.f32 [%data+8], %f0;
                ld.u16 %r0, [%cell+2]; st.u32 [%data+16], %r0;";
    let checked = Sample::new(body).cell(0x8877_6655_4433_2211).check();
    assert_eq!(checked.plan.value_slots(), [ValueSlot { index: 2, size: 8 }]);
    assert_eq!(checked.buffers[0].values[..3], [0xffff_ffff_ffff_ff88, 0x4433_2211, 0x4433]);
}

#[test]
fn values_that_lane_zero_starts_with_are_broadcast_only_when_they_are_in_memory() {
    let body = format!(
        "{} {BROADCAST} shfl.sync.idx.b32 %r2, %r2, 0, 31, -1; mad.wide.u32 %d1, %lane, 16, %data; st.u64 [%d1], %d0; st.u32 [%d1+8], %r2;",
        in_lane_zero("ld.u64 %d0, [%cell]; ld.u32 %r2, [%count];")
    );
    let ptx = Sample::new(&body).check().compiled.ptx;
    assert!(ptx.rfind("shfl") < ptx.find("bar.warp.sync"), "{ptx}");
}

#[test]
fn a_value_is_not_read_ahead_of_a_store_that_may_change_it() {
    let mut sample =
        Sample::new(&(in_lane_zero("st.u64 [%data], 7; ld.u64 %d0, [%cell];") + BROADCAST + "st.u64 [%data+8], %d0;"));
    sample.case.arguments[2] = Argument::Buffer(0);
    assert_eq!(sample.check().buffers[0].values[1], 7);
}

#[test]
fn a_slot_with_any_other_use_is_not_a_value() {
    for body in [
        "ld.u64 %d0, [%data]; st.u64 [%data], 5; st.u64 [%cell], 1;",
        "ld.u64 %d0, [%data+8]; st.u64 [%cell], %d0;",
        "ld.volatile.u64 %d0, [%data]; st.u64 [%cell], %d0;",
        "ld.u64 %d0, [%data]; mad.wide.u32 %d1, %lane, 0, %data; setp.eq.u64 %p0, %d1, -1; @!%p0 st.u64 [%cell], %d0;",
        "ld.u64 %d0, [%data]; atom.or.b64 _, [%data], 0; st.u64 [%cell], %d0;",
    ] {
        assert_eq!(Sample::new(body).check().plan.value_slots(), [], "{body}");
    }
}

#[test]
fn an_absent_argument_is_not_read_early() {
    let mut sample = Sample::new(
        "ld.u32 %r0, [%count]; setp.eq.u32 %p0, %r0, 0; @%p0 ld.u64 %d0, [%cell]; @%p0 st.u64 [%data], %d0;",
    );
    sample.case.arguments[2] = Argument::Scalar(0);
    assert_eq!(sample.check().plan.value_slots().len(), 2);
}
