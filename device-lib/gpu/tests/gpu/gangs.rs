//! `gangs` and `pack`.

use oxacc_gpu::Launch;
use oxacc_gpu::Rewrite::{Gangs, Pack};

use crate::harness::{Sample, gang_loop, in_lane_zero};

/// Records the gang that ran each element, and the number of gangs that it saw.
const RECORD: &str = "st.u32 [%element], %gang; st.u32 [%element+4], %gangs;";

#[test]
fn only_gangs_with_work_are_launched_and_none_can_tell() {
    for (n, launched) in [(-5, 1), (0, 1), (1, 1), (32, 1), (33, 2), (100, 4), (129, 8), (512, 16)] {
        let checked = Sample::new(&gang_loop(RECORD)).gangs(600).count(n).check();
        assert_eq!(checked.applies(Gangs).launched(), launched, "n = {n}");
        assert_eq!(checked.shape_without_values.grid.volume() * 4, 600, "a bound in memory could be anything");
    }
}

#[test]
fn all_are_launched_when_all_have_work() {
    assert_eq!(Sample::new(&gang_loop(RECORD)).gangs(6).count(512).check().launched(), 6);
}

#[test]
fn a_count_that_the_program_named_is_kept() {
    let sample = Sample::new(&gang_loop(RECORD)).gangs(600);
    let launch = Launch { shape: sample.case.shape, slots: &[], values: &[Some(1)], default_gangs: false };
    let shape = sample.check().plan.shape(&launch);
    assert_eq!(shape.grid.x * shape.block.z, 600);
}

#[test]
fn an_index_that_wraps_back_into_range_is_not_taken_for_idle() {
    let body = "ld.u32 %r1, [%count]; mul.lo.u32 %r0, %gang, 0x10000000; setp.lt.s32 %p0, %r0, %r1; @%p0 atom.add.u64 _, [%cell], 1;";
    assert_eq!(Sample::new(body).gangs(64).count(1).check().launched(), 64);
}

#[test]
fn an_idle_gang_may_add_nothing_to_a_reduction() {
    let sum = |start: &str| {
        format!(
            "mov.f64 %g0, {start}; {} {}",
            gang_loop("add.f64 %g0, %g0, 1.0;"),
            in_lane_zero("atom.add.f64 _, [%cell], %g0;")
        )
    };
    let negative_zero = (-0f64).to_bits();
    assert_eq!(Sample::new(&sum("0.0")).gangs(600).cell(0).check().launched(), 8);
    // Adding zero does change this one, so one idle gang runs.
    assert_eq!(Sample::new(&sum("0.0")).gangs(600).count(0).cell(negative_zero).check().buffers[2].values, [0]);
    assert_eq!(Sample::new(&sum("1.0")).gangs(600).cell(0).check().launched(), 600);
}

#[test]
fn code_that_every_gang_runs_keeps_them_all() {
    let looping = gang_loop(RECORD);
    for redundant in ["atom.add.u64 _, [%cell], 1;", "atom.max.u32 _, [%cell], %gang;", "call count, (%cell);"] {
        for body in [format!("{redundant} {looping}"), format!("{looping} {}", in_lane_zero(redundant))] {
            let routine = ".func count (.reg .u64 %cell) { atom.add.u64 _, [%cell], 1; ret; }";
            let checked = Sample::with_declarations(routine, &body).gangs(600).check();
            assert_eq!(checked.refuses(Gangs, "outside its gang loops").launched(), 600);
        }
    }
}

#[test]
fn a_last_gang_with_a_job_of_its_own_keeps_them_all() {
    let body = gang_loop(RECORD) + "add.u32 %r0, %gang, 1; setp.eq.u32 %p0, %r0, %gangs; @%p0 st.u64 [%cell], 9;";
    assert_eq!(Sample::new(&body).gangs(600).check().launched(), 600);
}

#[test]
fn the_longer_of_two_loops_decides() {
    let second = "mov.u64 %count, %cell;".to_owned() + &gang_loop("st.u64 [%element], 7;");
    assert_eq!(Sample::new(&(gang_loop("") + &second)).gangs(600).count(40).cell(500).check().launched(), 16);
}

const POSITION: &str = ".func position (.reg .u64 %to) { .reg .u32 %a, %b; mov.u32 %a, %ctaid.x; mov.u32 %b, %nctaid.x;
                        st.u32 [%to], %a; st.u32 [%to+4], %b; ret; }";

#[test]
fn a_routine_sees_the_gangs_as_they_were() {
    let checked = Sample::with_declarations(POSITION, &gang_loop("call position, (%element);")).gangs(600).check();
    checked.applies(Pack).refuses(Gangs, "a routine reads");
    assert_eq!((checked.shape.block.z, checked.buffers[0].values[99]), (4, 600 << 32 | 3));
}

#[test]
fn gangs_are_not_packed_onto_fewer_multiprocessors() {
    for (gangs, per_block) in [(79, 1), (160, 2), (320, 4)] {
        let mut sample = Sample::new("mad.wide.u32 %d0, %gang, 8, %data; st.u32 [%d0], %gangs;").gangs(gangs);
        sample.gpu.multiprocessors = 40;
        assert_eq!(sample.check().shape.block.z, per_block);
    }
}

#[test]
fn gangs_that_could_notice_each_other_are_not_packed() {
    let declarations = ".shared .u32 private; .func wait { bar.sync 0; ret; }";
    for body in [
        "st.shared.u32 [private], %gang; bar.warp.sync -1; ld.shared.u32 %r0, [private];",
        "mov.u32 %r0, %warpid;",
        "mov.u32 %r0, %ntid.z;",
        "mov.u32 %r0, 1; call wait;",
        "mov.u32 %r0, 1; mov.u64 %d0, wait; { through: .callprototype _; call %d0, through; }",
    ] {
        let sample = Sample::with_declarations(
            declarations,
            &format!("{body} mad.wide.u32 %d0, %gang, 8, %data; st.u32 [%d0], %r0;"),
        );
        assert_eq!(sample.check().refuses(Pack, "shared memory or barriers").shape.block.z, 1);
    }
    Sample::new(&gang_loop(RECORD)).workers(2).check().refuses(Pack, "more than one warp");
}
