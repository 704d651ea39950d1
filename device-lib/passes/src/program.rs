//! One kernel and the functions that it reaches, as a private copy to optimise.

use std::collections::{BTreeMap, BTreeSet};

use oxacc_ir::analysis::Cfg;
use oxacc_ir::{Function, FunctionId, Module, Op};

/// A kernel with its callees, which keep the numbers that they have in the module.
#[derive(Clone, Debug)]
pub struct Program {
    /// The kernel.
    pub kernel: FunctionId,
    /// The kernel and what it calls directly, or through those.
    pub functions: BTreeMap<FunctionId, Function>,
}

impl Program {
    /// Copies a kernel out of a module. `prepare` may change each function before its calls are followed.
    pub fn extract(module: &Module, kernel: FunctionId, mut prepare: impl FnMut(&mut Function)) -> Self {
        let mut functions = BTreeMap::new();
        let mut work = vec![kernel];
        while let Some(id) = work.pop() {
            functions.entry(id).or_insert_with(|| {
                let mut function = module.functions[id].clone();
                prepare(&mut function);
                work.extend(calls(&function));
                function
            });
        }
        Self { kernel, functions }
    }

    /// The kernel's code.
    pub fn main(&self) -> &Function {
        &self.functions[&self.kernel]
    }

    /// As [`Self::main`], to change it.
    pub fn main_mut(&mut self) -> &mut Function {
        self.functions.get_mut(&self.kernel).expect("a program has its kernel")
    }

    /// The functions that calls lead to from `root`, each after its callees unless they recurse; `root` comes last.
    pub fn callees_first(&self, root: FunctionId) -> Vec<FunctionId> {
        let mut order = Vec::new();
        let mut seen = BTreeSet::from([root]);
        let mut stack = vec![(root, calls(&self.functions[&root]))];
        while let Some((id, callees)) = stack.last_mut() {
            match callees.pop() {
                Some(callee) if seen.insert(callee) => stack.push((callee, calls(&self.functions[&callee]))),
                Some(_) => {}
                None => {
                    order.push(*id);
                    stack.pop();
                }
            }
        }
        order
    }

    /// Forgets the functions that the kernel no longer reaches.
    pub fn drop_unreachable(&mut self) {
        let reached: BTreeSet<_> = self.callees_first(self.kernel).into_iter().collect();
        self.functions.retain(|id, _| reached.contains(id));
    }

    /// The functions that pass `test`, or that call one which does, however indirectly.
    pub fn reaching(&self, test: impl Fn(FunctionId, &Function) -> bool) -> BTreeSet<FunctionId> {
        let mut callers = BTreeMap::<_, Vec<_>>::new();
        for (&id, function) in &self.functions {
            calls(function).into_iter().for_each(|callee| callers.entry(callee).or_default().push(id));
        }
        let mut work: Vec<_> = self.functions.iter().filter(|&(&id, body)| test(id, body)).map(|(&id, _)| id).collect();
        let mut found = BTreeSet::new();
        while let Some(id) = work.pop() {
            if found.insert(id) {
                work.extend(callers.get(&id).into_iter().flatten());
            }
        }
        found
    }

    /// The functions that contain an operation which passes `test`, or that call one which does.
    pub fn reaching_op(&self, test: impl Fn(Op) -> bool) -> BTreeSet<FunctionId> {
        self.reaching(|_, function| Cfg::new(function).insts(function).any(|(_, op, _)| test(op)))
    }

    /// At least one function of every cycle of calls.
    pub fn cycle_breakers(&self) -> BTreeSet<FunctionId> {
        let (mut done, mut breakers) = (BTreeSet::new(), BTreeSet::new());
        for id in self.callees_first(self.kernel) {
            breakers.extend(calls(&self.functions[&id]).into_iter().filter(|callee| !done.contains(callee)));
            done.insert(id);
        }
        breakers
    }
}

/// The callee of each direct call in a function.
pub(crate) fn calls(function: &Function) -> Vec<FunctionId> {
    let callee = |(_, op, _)| if let Op::Call(callee) = op { Some(callee) } else { None };
    Cfg::new(function).insts(function).filter_map(callee).collect()
}
