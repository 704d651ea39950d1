//! What concerns a module as a whole: switches, targets, falling back, and the stack.

use anyhow::Result;
use oxacc_gpu::{Compiled, Gpu, Keep, OpenAccKernel, Options, Rewrite, Rewrites, Source, Stack};
use oxacc_ptx::ast::Version;

use crate::harness::{Sample, assemble, compile, gang_loop, in_lane_zero, run};

#[test]
fn each_rewrite_can_be_switched_off_alone() -> Result<()> {
    let body = gang_loop("rem.u32 %r0, %i, %n; st.u32 [%element], %r0;") + &in_lane_zero("atom.xor.b64 _, [%cell], 0;");
    let sample = Sample::new(&body).gangs(64);
    let expected = sample.check().buffers;
    for rewrite in Rewrite::ALL.into_iter().skip(1) {
        let compiled = compile(&sample.case, sample.gpu, Rewrites::all().without(rewrite))?;
        assert_eq!(compiled.kernels[0].report.len(), Rewrite::ALL.len() - 2);
        assert!(!compiled.kernels[0].report.contains_key(&rewrite));
        assert_eq!(run(&sample.case, &compiled, true)?.0, expected, "without {rewrite}");
    }
    Ok(())
}

#[test]
fn switches_are_read_from_a_list() {
    assert_eq!(" pack,gangs, ".parse(), Ok(Rewrites::from_iter([Rewrite::Gangs, Rewrite::Pack])));
    assert_eq!(("".parse(), "all".parse()), (Ok(Rewrites::none()), Ok(Rewrites::all())));
    let error = "pack, gang".parse::<Rewrites>().unwrap_err().to_string();
    assert!(error.starts_with("there is no rewrite `gang`; the rewrites are link, atomics,"), "{error}");
}

#[test]
fn the_target_suits_the_gpu_and_its_driver() -> Result<()> {
    let case = Sample::new(&gang_loop("st.u64 [%element], 7;")).case;
    for (sm, (major, minor), header) in [
        (120, (9, 0), ".version 7.7\n.target sm_75\n"),
        (75, (7, 0), ".version 6.3\n.target sm_75\n"),
        (70, (7, 7), ".version 7.7\n.target sm_70\n"),
        (61, (8, 0), ".version 6.0\n.target sm_60\n"),
        (37, (7, 4), ".version 6.0\n.target sm_35\n"),
    ] {
        let gpu = Gpu { sm, newest_ptx: Version { major, minor }, ..Gpu::default() };
        assert!(compile(&case, gpu, Rewrites::all())?.ptx.starts_with(header), "sm_{sm}");
    }
    Ok(())
}

#[test]
fn code_from_before_sync_shuffles_keeps_a_target_that_runs_lanes_in_step() -> Result<()> {
    let mut sample = Sample::new(
        "{ @%other_lane bra skip; ld.u32 %r0, [%count]; skip: } shfl.idx.b32 %r0, %r0, 0, 31; st.u32 [%cell], %r0;",
    );
    sample.case.ptx = sample.case.ptx.replace(".version 6.0", ".version 3.1");
    let checked = sample.check();
    checked.has(".target sm_60").has("shfl.idx").lacks("sync").lacks("activemask");
    assemble(&checked.compiled.ptx, 90)
}

#[test]
fn its_test_that_the_lanes_are_in_step_stays_and_stops_no_rewrite() {
    let swap = in_lane_zero(
        "mov.u64 %d1, %d0; add.u64 %d2, %d1, %d3; atom.cas.b64 %d0, [%cell], %d1, %d2; setp.ne.u64 %p0, %d0, %d1;",
    );
    let sum = format!(
        "mov.u64 %d3, 0; {} mov.u64 %d0, 0; again: setp.eq.u32 %p0, 1, 0; {swap} selp.u32 %r0, 1, 0, %p0;
         shfl.idx.b32 %r0, %r0, 0, 31; setp.ne.u32 %p0, %r0, 0; @%p0 bra.uni again;",
        gang_loop("add.u64 %d3, %d3, 1;")
    );
    let roll_call = "vote.ballot.b32 %r8, 1; setp.eq.b32 %p8, %r8, -1; @!%p8 trap; @!%p8 exit;";
    let mut sample =
        Sample::new(&sum.replace("bar.warp.sync -1;", roll_call).replace("shfl.sync", "shfl").replace("31, -1", "31"))
            .gangs(600);
    sample.case.ptx = sample.case.ptx.replace(".version 6.0", ".version 3.1");
    assert_eq!(sample.check().applies(Rewrite::Atomics).has("trap").lacks(".cas.").launched(), 8);
}

#[test]
fn a_large_block_bounds_the_registers() {
    let sample = || Sample::new("st.u64 [%cell], 1;").gangs(1);
    sample().workers(32).check().has(".maxntid 32, 32, 1");
    sample().workers(8).check().lacks(".maxntid");
}

fn compile_text(text: &str) -> Compiled {
    let source = Source::new("test.ptx", format!(".version 7.3 .target sm_75 .address_size 64 {text}"));
    let openacc = &[OpenAccKernel { name: "kernel", workers: Some(1), vector: Some(32) }];
    oxacc_gpu::compile(
        &[source],
        Keep::AllVariables,
        &Options { gpu: Gpu::default(), rewrites: Rewrites::all(), openacc },
    )
    .unwrap()
}

#[test]
fn code_that_cannot_be_lowered_is_only_linked() -> Result<()> {
    let compiled = compile_text(".func unused { ret; } .entry kernel (.param .u64 table) { pmevent 1; ret; }");
    assert!(compiled.not_rewritten.is_some_and(|reason| reason.contains("`pmevent` is not supported")));
    assert!(
        compiled.kernels[0].plan.is_none() && compiled.ptx.contains("pmevent 1;") && !compiled.ptx.contains("unused")
    );
    assemble(&compiled.ptx, 75)
}

#[test]
fn variables_that_point_to_each_other_assemble() -> Result<()> {
    let text = ".extern .global .u64 b[2]; .func f { ret; } .visible .global .u64 a[3] = {generic(b) + 8, 7, f};
                .visible .global .u64 b[2] = {0, a}; .entry kernel (.param .u64 table) { ret; }";
    assemble(&compile_text(text).ptx, 75)?;
    assemble(
        &oxacc_ptx::link(
            &[Source::new("", format!(".version 7.3 .target sm_75 .address_size 64 {text}"))],
            Keep::AllVariables,
        )?
        .to_string(),
        75,
    )
}

#[test]
fn the_stack_covers_the_deepest_calls() {
    let stack = |calls: &str| {
        let functions = ".func large { .local .b8 frame[9000]; ret; } .func small { .local .b8 frame[500]; ret; }
                         .func outer { .local .b8 frame[3000]; call small; call large; ret; }
                         .func again { .local .b8 frame[2000]; call again; ret; }";
        let Stack { bytes, is_bounded } =
            compile_text(&format!("{functions} .entry kernel () {{ .reg .u64 %d; {calls} ret; }}")).stack;
        (bytes / 500 * 500, is_bounded)
    };
    assert_eq!(stack(""), (0, true));
    assert_eq!(stack("call small; call small;"), (500, true));
    assert_eq!(stack("call small; call outer; call large;"), (12000, true));
    assert_eq!(stack("mov.u64 %d, outer; through: .callprototype _; call %d, through;"), (12000, true));
    assert_eq!(stack("call again;"), (2000, false));
    assert_eq!(stack("alloca.u64 %d, 64;"), (0, false));
}

#[test]
fn a_kernel_that_reaches_most_of_libgfortran_is_only_linked() {
    let is_rewritten = |count: usize| {
        let functions: String = (0..count).map(|n| format!(".func _gfortran_{n} {{ ret; }}\n")).collect();
        let calls: String = (0..count).map(|n| format!("call _gfortran_{n};\n")).collect();
        compile_text(&format!("{functions} .entry kernel (.param .u64 table) {{ {calls} ret; }}"))
            .not_rewritten
            .is_none()
    };
    assert_eq!([is_rewritten(40), is_rewritten(130)], [true, false]);
}
