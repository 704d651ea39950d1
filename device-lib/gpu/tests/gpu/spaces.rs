//! `spaces`.

use oxacc_gpu::Rewrite::Spaces;

use crate::harness::Sample;

const DECLARATIONS: &str = "
    .shared .align 8 .u64 near[33];
    .const .u64 constant = 42;
    .func fetch (.reg .u64 %to, .reg .u64 %from) { .reg .u64 %value; ld.u64 %value, [%from]; st.u64 [%to], %value; ret; }
    .func (.reg .u64 %address) find { cvta.const.u64 %address, constant; ret; }";

/// Sets `%d0` to the generic address of a lane's own word of shared memory, which holds 5.
const OWN_WORD: &str = "cvta.shared.u64 %d0, near; mad.wide.u32 %d0, %lane, 8, %d0; st.u64 [%d0], 5;";

fn sample(body: &str) -> Sample {
    Sample::with_declarations(DECLARATIONS, body).gangs(1)
}

#[test]
fn each_access_names_the_space_that_its_address_came_from() {
    let body = format!(
        ".local .align 8 .u64 frame[32]; cvta.local.u64 %d1, frame; mad.wide.u32 %d1, %lane, 8, %d1;
         {OWN_WORD} ld.u64 %d2, [%d0]; st.u64 [%d1], %d2; ld.u64 %d2, [%d1]; st.u64 [%data], %d2;
         call (%d3), find; call fetch, (%cell, %d3);"
    );
    sample(&body).check().applies(Spaces).has("st.shared").has("ld.local").has("ld.const").has("st.global");
}

#[test]
fn a_pointer_from_memory_is_global_unless_another_kind_was_put_there() {
    let follow = "bar.warp.sync -1; ld.u64 %d1, [%cell]; ld.u64 %d2, [%d1]; st.u64 [%data+8], %d2; bar.warp.sync -1; st.u64 [%cell], 0;";
    sample(&format!("{OWN_WORD} st.u64 [%cell], %data; {follow}")).check().applies(Spaces);
    for leak in [
        "st.u64 [%cell], %d0;",
        "mov.b64 {%r0, %r1}, %d0; st.u32 [%cell], %r0; st.u32 [%cell+4], %r1;",
        "atom.exch.b64 _, [%cell], %d0;",
    ] {
        let checked = sample(&format!("{OWN_WORD} @%other_lane bra skip; {leak} skip: {follow}")).check();
        assert_eq!(checked.has("ld.u64").buffers[0].values[1], 5);
    }
}

#[test]
fn an_address_of_either_kind_stays_generic() {
    for choose in [
        "selp.u64 %d1, %d0, %data, %other_lane;",
        "mov.u64 %d1, %data; @%other_lane bra chosen; mov.u64 %d1, %d0; chosen:",
        "xor.b64 %d1, %d0, %data; xor.b64 %d1, %d1, %d0;",
        "sub.u64 %d1, %data, %d0; add.u64 %d1, %d1, %d0;",
        "st.shared.u64 [near+256], %d0; bar.warp.sync -1; ld.shared.u64 %d1, [near+256];",
    ] {
        let body =
            format!("{OWN_WORD} {choose} ld.u64 %d2, [%d1]; mad.wide.u32 %d3, %lane, 8, %data; st.u64 [%d3+8], %d2;");
        sample(&body).check().has("ld.u64").has("st.global");
    }
    sample(&format!("{OWN_WORD} call fetch, (%cell, %d0); call fetch, (%data, %cell);")).check().has("ld.u64");
}

#[test]
fn a_constant_that_an_initial_value_points_to_stays_generic() {
    let declarations = ".const .u64 constant = 42; .global .u64 pointer = generic(constant);";
    let body = "ld.global.u64 %d0, [pointer]; ld.u64 %d1, [%d0]; st.u64 [%cell], %d1;";
    assert_eq!(Sample::with_declarations(declarations, body).check().has("ld.u64").buffers[2].values, [42]);
}
