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
    /// The most that any kernel of a linked module needs.
    pub fn of(linked: &Module) -> Self {
        let functions: Vec<_> = linked.functions().filter(|function| function.body.is_some()).collect();
        let frames = frames(linked, &functions);
        let mut stack = Self { bytes: 0, is_bounded: true };
        let (mut depths, mut entered) = (vec![None; frames.len()], vec![false; frames.len()]);
        for (root, _) in functions.iter().enumerate().filter(|(_, function)| function.is_kernel) {
            let mut path = vec![(root, frames[root].callees.iter())];
            while let Some((index, callees)) = path.last_mut() {
                match callees.next() {
                    Some(&callee) if !std::mem::replace(&mut entered[callee], true) => {
                        path.push((callee, frames[callee].callees.iter()));
                    }
                    Some(&callee) => stack.is_bounded &= depths[callee].is_some(),
                    None => {
                        let frame = &frames[*index];
                        let below = frame.callees.iter().filter_map(|&callee| depths[callee]).max().unwrap_or(0);
                        depths[*index] = Some(frame.bytes.saturating_add(below));
                        stack.is_bounded &= !frame.allocates;
                        path.pop();
                    }
                }
            }
            stack.bytes = stack.bytes.max(depths[root].unwrap_or(0));
        }
        stack
    }

    /// The bytes of `.local` variables in a function's own frame.
    pub fn local_bytes(function: &Function) -> u64 {
        function.body.iter().flatten().fold(0, |bytes: u64, statement| match statement {
            Statement::Declaration(variable) if variable.space == Space::Local => {
                let start = bytes.checked_next_multiple_of(variable.alignment().into()).unwrap_or(u64::MAX);
                start.saturating_add(variable.size().unwrap_or(u64::MAX))
            }
            _ => bytes,
        })
    }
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
        let mut frame =
            Frame { bytes: Stack::local_bytes(function).saturating_add(FRAME_ALLOWANCE), ..Frame::default() };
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
