//! Sizes a thread's stack from the call graph.

use oxacc_ptx::ast::{Function, Initializer, Item, Module, Name, Operand, Space, Statement};
use rustc_hash::{FxHashMap, FxHashSet};

/// What a frame may need beyond its variables, for the return address and the registers that it saves or spills. The
/// driver decides that, so this is an allowance.
const FRAME_ALLOWANCE: u64 = 96;

/// The stack that one thread of a program needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stack {
    /// The frames along the deepest chain of calls, in which no function appears twice.
    pub bytes: u64,
    /// False if the program may recurse or uses `alloca`, so that it may need more.
    pub is_bounded: bool,
}

/// A function's own needs. The last frame stands for any indirect call, and calls each function whose address is taken.
#[derive(Default)]
struct Frame {
    bytes: u64,
    allocates: bool,
    callees: Vec<usize>,
}

impl Stack {
    const EMPTY: Self = Self { bytes: 0, is_bounded: true };

    /// Enough for each of `stacks`.
    pub(crate) fn covering(stacks: impl IntoIterator<Item = Self>) -> Self {
        let cover = |a: Self, b: Self| Self { bytes: a.bytes.max(b.bytes), is_bounded: a.is_bounded && b.is_bounded };
        stacks.into_iter().fold(Self::EMPTY, cover)
    }

    /// What each kernel of a linked module needs, in order.
    pub(crate) fn of_kernels(linked: &Module) -> Vec<Self> {
        let functions: Vec<_> = linked.functions().filter(|function| function.body.is_some()).collect();
        let frames = frames(linked, &functions);
        // A function that has been entered and not yet left can only be met again by recursion.
        let (mut needs, mut entered) =
            (vec![Self { is_bounded: false, ..Self::EMPTY }; frames.len()], vec![false; frames.len()]);
        let need_of = |root: usize| {
            let mut path = vec![(root, frames[root].callees.iter())];
            while let Some((index, callees)) = path.last_mut() {
                if let Some(&callee) = callees.find(|&&callee| !std::mem::replace(&mut entered[callee], true)) {
                    path.push((callee, frames[callee].callees.iter()));
                    continue;
                }
                let frame = &frames[*index];
                let Self { bytes, is_bounded } = Self::covering(frame.callees.iter().map(|&callee| needs[callee]));
                needs[*index] =
                    Self { bytes: bytes.saturating_add(frame.bytes), is_bounded: is_bounded && !frame.allocates };
                path.pop();
            }
            needs[root]
        };
        (0..functions.len()).filter(|&index| functions[index].is_kernel).map(need_of).collect()
    }
}

/// The bytes of `.local` variables in a function's own frame.
fn local_bytes(function: &Function) -> u64 {
    function.body.iter().flatten().fold(0, |bytes: u64, statement| match statement {
        Statement::Declaration(variable) if variable.space == Space::Local => {
            let start = bytes.checked_next_multiple_of(variable.alignment().into()).unwrap_or(u64::MAX);
            start.saturating_add(variable.size().unwrap_or(u64::MAX))
        }
        _ => bytes,
    })
}

fn frames(linked: &Module, functions: &[&Function]) -> Vec<Frame> {
    let numbers: FxHashMap<&Name, usize> = functions.iter().map(|function| &function.name).zip(0..).collect();
    let mut address_taken = FxHashSet::<usize>::default();
    let mut initializers: Vec<_> = linked.items.iter().filter_map(initializer).collect();
    while let Some(initializer) = initializers.pop() {
        match initializer {
            Initializer::List(values) => initializers.extend(values),
            Initializer::Address(address) => address_taken.extend(numbers.get(&address.name)),
            Initializer::Literal(_) => {}
        }
    }
    let mut frames = Vec::new();
    for function in functions {
        let mut frame = Frame { bytes: local_bytes(function).saturating_add(FRAME_ALLOWANCE), ..Frame::default() };
        for statement in function.body.iter().flatten() {
            let Statement::Instruction(instruction) = statement else { continue };
            let mut names = instruction.operands.iter().filter_map(|operand| match operand {
                Operand::Name(name) => Some(name),
                _ => None,
            });
            match (instruction.mnemonic(), names.next(), names.next()) {
                ("call", Some(callee), None) => frame.callees.extend(numbers.get(callee)),
                ("call", ..) => frame.callees.push(functions.len()),
                ("mov", _, Some(source)) => address_taken.extend(numbers.get(source)),
                ("alloca", ..) => frame.allocates = true,
                _ => {}
            }
        }
        frames.push(frame);
    }
    let callees = (0..functions.len()).filter(|index| address_taken.contains(index) && !functions[*index].is_kernel);
    frames.push(Frame { callees: callees.collect(), ..Frame::default() });
    frames
}

fn initializer(item: &Item) -> Option<&Initializer> {
    if let Item::Variable(variable) = item { variable.initializer.as_ref() } else { None }
}
