//! The tools that find a wrong engine do find one.

use std::sync::Arc;

use oxacc_filetests::generate::Generated;
use oxacc_interp::{Comparing, Interpreter};
use oxacc_ir::{FunctionId, IntOp, Op};
use oxacc_machine::{Dim3, Engine, FaultKind, Kernel, LoadedModule, PrepareError};

/// Takes the greater number where it should take the less.
struct Faulty;

impl Engine for Faulty {
    fn prepare(
        &self,
        loaded: &Arc<LoadedModule>,
        kernel: FunctionId,
        block: Dim3,
    ) -> Result<Arc<dyn Kernel>, PrepareError> {
        let mut module = loaded.module.clone();
        for function in module.functions.values_mut() {
            for value in function.values.keys() {
                if let Some((Op::Int(IntOp::MinU), &[a, b])) = function.inst(value) {
                    function.replace_inst(value, Op::Int(IntOp::MaxU), &[a, b]);
                }
            }
        }
        Interpreter.prepare(
            &Arc::new(LoadedModule { module, layout: loaded.layout.clone(), ..**loaded }),
            kernel,
            block,
        )
    }
}

fn first_failure() -> (Generated, anyhow::Error) {
    let mut kernels = (0..1000).map(Generated::new);
    kernels.find_map(|kernel| kernel.compare(&Faulty).err().map(|error| (kernel, error))).expect("some seed shows it")
}

#[test]
fn a_failing_kernel_shrinks_and_keeps_its_fault() {
    let (kernel, error) = first_failure();
    let (small, _) = kernel.clone().shrink(error, |kernel| kernel.compare(&Faulty));
    assert!(small.compare(&Faulty).is_err());
    assert!(small.case().ptx.len() < kernel.case().ptx.len());
}

#[test]
fn the_comparing_engine_tells_a_wrong_one_from_a_right_one() {
    let (kernel, _) = first_failure();
    let fault = kernel.case().run(&Comparing(Faulty)).unwrap().unwrap_err();
    assert!(matches!(fault.kind, FaultKind::Disagreement { .. }), "{fault}");
    // This also shows that a rehearsal leaves no trace.
    (0..50).for_each(|seed| Generated::new(seed).compare(&Comparing(Interpreter)).unwrap());
}
