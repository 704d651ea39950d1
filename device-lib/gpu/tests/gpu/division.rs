//! `division`.

use oxacc_gpu::Rewrite::Division;

use crate::harness::{LENGTH, Sample, gang_loop};

/// Numbers at which a division of 32 or 64 bits is most likely to be off by one.
fn edges() -> Vec<u64> {
    let near = [0u64, 3, 10, 1 << 16, 1 << 31, 0x5555_5555, 1 << 32, 1 << 63, u64::MAX / 3];
    near.into_iter().flat_map(|at| [at.wrapping_sub(1), at, at + 1, at.wrapping_neg()]).collect()
}

#[test]
fn quotients_and_remainders_are_exact_at_every_edge() {
    for (ty, register) in [("u32", "%r"), ("s32", "%r"), ("u64", "%d"), ("s64", "%d")] {
        let divide = format!(
            "ld.{ty} {register}1, [%element]; div.{ty} {register}2, {register}1, {register}0; st.{ty} [%element], {register}2;
             rem.{ty} {register}2, {register}1, {register}0; st.{ty} [%element+2048], {register}2;"
        );
        let body = format!("ld.{ty} {register}0, [%cell]; {}", gang_loop(&divide));
        for divisor in edges() {
            let mut sample = Sample::new(&body).gangs(2).count(200).cell(divisor);
            let multiples =
                (1..=40u64).flat_map(|times| [0, 1].map(|less| divisor.wrapping_mul(times.pow(5)).wrapping_sub(less)));
            sample.case.buffers[0].values =
                edges().into_iter().chain(multiples).cycle().take(LENGTH as usize).collect();
            sample.check().applies(Division).lacks("rem.");
        }
    }
}

#[test]
fn a_divisor_that_changes_is_left_alone() {
    let body = gang_loop("ld.u64 %d0, [%element]; div.u64 %d0, 100000, %d0; st.u64 [%element], %d0;");
    Sample::new(&body).check().refuses(Division, "changes within its loop");
}
