//! The call graph, in which an indirect call may reach any function whose address is taken.

use std::collections::BTreeSet;

use oxacc_ir::{Function, FunctionId, Module, Op, SecondaryMap};
use oxacc_passes::devirtualize::address_taken;

pub(crate) struct Calls {
    callees: SecondaryMap<FunctionId, BTreeSet<FunctionId>>,
    pub address_taken: BTreeSet<FunctionId>,
}

impl Calls {
    pub fn new(module: &Module) -> Self {
        let (mut callees, address_taken) = (SecondaryMap::<_, BTreeSet<_>>::new(), address_taken(module));
        for (id, function) in &module.functions {
            for (_, op, _) in function.blocks.keys().flat_map(|block| function.insts(block)) {
                match op {
                    Op::Call(callee) => drop(callees[id].insert(callee)),
                    Op::CallIndirect => callees[id].extend(&address_taken),
                    _ => {}
                }
            }
        }
        Self { callees, address_taken }
    }

    /// Every function that calls from `root` lead to.
    pub fn below(&self, root: FunctionId) -> BTreeSet<FunctionId> {
        let (mut found, mut work) = (BTreeSet::new(), vec![root]);
        while let Some(id) = work.pop() {
            work.extend(self.callees[id].iter().filter(|&&callee| found.insert(callee)));
        }
        found
    }
}

/// Whether any instruction of `function` passes `test`.
pub(crate) fn contains(function: &Function, test: impl Fn(Op) -> bool) -> bool {
    function.blocks.keys().flat_map(|block| function.insts(block)).any(|(_, op, _)| test(op))
}
