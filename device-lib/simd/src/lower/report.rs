//! Says in one line what kind of code a kernel got, for someone who wonders why it is slow.

use std::fmt;

use oxacc_ir::{Op, Value};

use super::regions::Sweep;
use super::{Deferral, Lowered, Regions};
use crate::{Optimization, Target};

/// The line, worked out only if it is shown.
pub fn report(lowered: &Lowered, target: &Target) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        let mut kernel = lowered.program.main().clone();
        if lowered.needs.by_thread {
            return write!(f, "{}: scalar code for each thread", kernel.name);
        }
        let divergence = super::analyse(&mut kernel, &lowered.once);
        let (schedule, regions) = (&divergence.schedule, Regions::new(&kernel, &divergence.schedule.cfg));
        let mut work = regions.work(&kernel, &divergence);
        work.retain(|&region, _| matches!(Sweep::of(&kernel, region), Sweep::Wide | Sweep::All));
        let has_atomics = |region: Value| {
            let blocks = schedule.order.iter().filter(|&&block| regions.of(block) == Some(region));
            blocks.flat_map(|&block| kernel.insts(block)).any(|(_, op, _)| matches!(op, Op::Atomic(..)))
        };
        let contiguous = work.iter().filter(|&(&region, work)| work.is_contiguous() && !has_atomics(region)).count();
        let masked = schedule.loops.inner_first().filter(|&id| {
            regions.of(schedule.loops[id].header).is_none()
                && schedule.loops.exits(&kernel, id).iter().any(|exit| divergence.blocks[exit.from].splits)
        });
        let (name, loops, masked) = (&kernel.name, work.len(), masked.count());
        write!(
            f,
            "{name}: {contiguous} of {loops} vector loops are contiguous, {masked} other loops run under a mask"
        )?;
        match Deferral::new(&kernel).windows.len() {
            gathered @ 1.. if target.allows(Optimization::GatherAtomics) => {
                write!(f, ", {gathered} atomic updates are gathered")
            }
            _ => Ok(()),
        }
    })
}
