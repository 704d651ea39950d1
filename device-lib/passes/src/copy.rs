//! Copying blocks, within a function or into another.

use oxacc_ir::{Block, BlockData, Def, Function, Value};
use rustc_hash::FxHashMap;

/// Maps what was copied to its copy.
#[derive(Clone, Debug, Default)]
pub struct Copies {
    /// A value that is entered here beforehand is not copied, and its uses get the entry instead.
    pub values: FxHashMap<Value, Value>,
    /// The copy of each block.
    pub blocks: FxHashMap<Block, Block>,
}

impl Copies {
    /// Copies `blocks` of `source` into `target`. Uses of other values and edges to other blocks keep their numbers,
    /// which suits a `source` that is an earlier clone of `target`.
    pub fn copy(&mut self, source: &Function, blocks: &[Block], target: &mut Function) {
        for &block in blocks {
            let data = &source.blocks[block];
            let mut copy_value = |value: &Value, always: bool| {
                let known = self.values.contains_key(value);
                let copy = (always || !known).then(|| target.values.push(source.values[*value].clone()))?;
                self.values.entry(*value).or_insert(copy);
                Some(copy)
            };
            let params = data.params.iter().filter_map(|param| copy_value(param, true)).collect();
            let insts = data.insts.iter().filter_map(|inst| copy_value(inst, false)).collect();
            let copy = target.blocks.push(BlockData { params, insts, terminator: data.terminator.clone() });
            self.blocks.insert(block, copy);
        }
        for &block in blocks {
            let operands = source.insts(block).flat_map(|(_, _, operands)| operands.iter().copied());
            for value in operands.chain(source.blocks[block].terminator.uses()) {
                match source.values[value].def {
                    Def::Const(bits) => self.values.insert(value, target.constant(source.ty(value), bits)),
                    Def::Undefined => self.values.insert(value, target.undefined(source.ty(value))),
                    _ => None,
                };
            }
            let copy = self.blocks[&block];
            target.map_uses(copy, |value| self.value(value));
            for edge in target.blocks[copy].terminator.edges_mut() {
                edge.target = self.blocks.get(&edge.target).copied().unwrap_or(edge.target);
            }
        }
    }

    /// The copy of a value, or the value itself.
    pub fn value(&self, value: Value) -> Value {
        self.values.get(&value).copied().unwrap_or(value)
    }
}

/// Moves a block's instructions from `at` onwards, and its terminator, into a new block.
pub fn split_block(function: &mut Function, block: Block, at: usize) -> Block {
    let data = &mut function.blocks[block];
    let rest = BlockData {
        params: Vec::new(),
        insts: data.insts.split_off(at),
        terminator: std::mem::take(&mut data.terminator),
    };
    function.blocks.push(rest)
}

/// Takes the instruction at `at` out of a block and moves what follows into a new block, whose parameter, if the
/// instruction has a result, stands for that result. Returns the new block, for the caller to lead there.
pub fn split_around(function: &mut Function, block: Block, at: usize) -> Block {
    let rest = split_block(function, block, at + 1);
    let inst = function.blocks[block].insts.pop().expect("the block has that instruction");
    if function.ty(inst) != oxacc_ir::Type::Void {
        function.values[inst].def = Def::Param;
        function.blocks[rest].params.push(inst);
    }
    rest
}
