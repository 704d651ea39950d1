//! Launches only the gangs that have work. GCC's default is thousands, however short the loop.
//!
//! **Safe when** the gangs left out would have had no effect, which [`Idleness`] proves at each launch from the values
//! of the arguments. The rest still see the original count, as a parameter, so each does just what it did before.

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Axis, Op, Special, Type, WARP_SIZE};
use oxacc_machine::{Dim3, LaunchShape};

use super::Kernel;
use crate::Outcome;
use crate::analysis::{Buffer, Idleness, contains};
use crate::edit::replace_each;
use crate::plan::Word;

const GANG_COUNT: Op = Op::Special(Special::GridSize(Axis::X));

pub(super) fn run(kernel: &mut Kernel) -> Outcome {
    rewrite(kernel).into()
}

fn rewrite(kernel: &mut Kernel) -> Result<(), &'static str> {
    let function = kernel.function();
    if !contains(function, |op| op == Op::Special(Special::Block(Axis::X))) {
        return Err("it has no gang loop of its own");
    }
    if kernel.callees().any(|callee| contains(callee, |op| op == GANG_COUNT)) {
        return Err("a routine reads the number of gangs");
    }
    let buffer = Buffer::new(function, &Cfg::new(function), kernel.dims, &kernel.private_buffers);
    let words = kernel.word_loads().into_iter().map(|(load, position)| (load, kernel.plan.words[position])).collect();
    let idleness = Idleness::new(function, kernel.dims, &buffer, &words);
    let idleness = idleness.filter(|_| kernel.has_room(1)).ok_or("it is too large to analyse at each launch")?;
    if !can_ever_tell(&idleness, kernel) {
        return Err("it has effects outside its gang loops, or their bounds are not among its arguments");
    }
    kernel.plan.idleness = Some(idleness);
    let gangs = kernel.add_word(Word::Gangs);
    replace_each(kernel.function_mut(), |b, _, op, _| (op == GANG_COUNT).then(|| b.resize(Type::I32, false, gangs)));
    Ok(())
}

/// Tries a few small arguments, to spare every launch a proof that cannot succeed.
fn can_ever_tell(idleness: &Idleness, kernel: &Kernel) -> bool {
    let block = Dim3::new(kernel.dims.vector.unwrap_or(WARP_SIZE), kernel.dims.workers.unwrap_or(WARP_SIZE), 1);
    let shape = LaunchShape { grid: Dim3::new(1 << 16, 1, 1), block, dynamic_shared: 0 };
    [1, 5].into_iter().any(|sample| {
        let word = |word| Some(if word == Word::Passed { u64::MAX } else { sample });
        idleness.gangs_to_launch(shape, word) < shape.grid.x
    })
}
