//! A function as a flat list of steps on numbered registers.
//!
//! Blocks are in an order in which every loop is contiguous and every other edge leads forward. So running the earliest
//! group first makes lanes meet again as soon as their paths do. A value that is used only in its own block shares a
//! register with others; the rest have one each.

use oxacc_ir::analysis::{Cfg, Dominators, Loops};
use oxacc_ir::{
    Block, Def, Edge, Function, FunctionId, Location, Module, Op, SecondaryMap, Slot, Terminator, Type, Value,
};

use crate::arithmetic::Specialised;
use crate::collective::Plan;

/// The number of a register in a frame.
pub type Register = u32;
/// The number of a step.
pub type Pc = u32;

/// Always zero. It stands for undefined values and missing operands.
pub const ZERO: Register = 0;
/// The level of each lane's stack when it entered the function.
pub const ENTRY_LEVEL: Register = 1;
/// Breaks cycles of moves, and takes the results of instructions that have none.
const SPARE: Register = 2;

/// A decoded function.
pub struct Code {
    pub function: FunctionId,
    pub steps: Vec<Step>,
    pub registers: u32,
    pub constants: Vec<(Register, u64)>,
    pub parameters: Vec<Register>,
    pub slot_offsets: SecondaryMap<Slot, u64>,
    pub frame_size: u64,
    pub frame_align: u64,
}

pub enum Step {
    Arithmetic(Inst),
    Inst(Inst),
    Jump(Jump),
    Branch(Register, Box<[Jump; 2]>),
    Return(Register),
    Exit,
    Trap(Location),
}

pub struct Inst {
    pub op: Op,
    pub value: Value,
    pub ty: Type,
    /// The types of the first two operands.
    pub operand_types: [Type; 2],
    /// Never one of the operands.
    pub result: Register,
    /// Padded with [`ZERO`] to at least three.
    pub operands: Box<[Register]>,
    pub specialised: Option<Specialised>,
    /// For an operation across a warp, what its constant operands say.
    pub plan: Plan,
    /// Whether it has a source line, and not one in GCC's libraries.
    pub has_source: bool,
}

pub struct Jump {
    pub target: Pc,
    /// Destinations and sources, to be copied in this order.
    pub moves: Box<[(Register, Register)]>,
}

impl Code {
    pub fn new(module: &Module, id: FunctionId) -> Self {
        let function = &module.functions[id];
        let cfg = Cfg::new(function);
        let loops = Loops::new(&cfg, &Dominators::new(&cfg));
        let mut code = Self {
            function: id,
            steps: Vec::new(),
            registers: SPARE + 1,
            constants: Vec::new(),
            parameters: Vec::new(),
            slot_offsets: SecondaryMap::new(),
            frame_size: 0,
            frame_align: 1,
        };
        for (slot, extent) in &function.slots {
            code.slot_offsets[slot] = code.frame_size.next_multiple_of(extent.align.into());
            code.frame_size = code.slot_offsets[slot].saturating_add(extent.size).min(u32::MAX.into());
            code.frame_align = code.frame_align.max(extent.align.into());
        }
        let registers = code.assign_registers(function, &cfg);
        code.parameters = function.params().iter().map(|&param| registers[param]).collect();

        let order = layout(&cfg, &loops);
        let mut decoder =
            Decoder { module, function, registers, loops, starts: SecondaryMap::new(), latches: SecondaryMap::new() };
        let mut pc = 0;
        for &item in &order {
            match item {
                Item::Block(block) => {
                    decoder.starts[block] = pc;
                    pc += function.blocks[block].insts.len() as Pc;
                }
                Item::Latch(header) => decoder.latches[header] = Some(pc),
            }
            pc += 1;
        }
        for item in order {
            match item {
                Item::Block(block) => {
                    code.steps.extend(function.insts(block).map(|(value, op, _)| decoder.inst(value, op)));
                    code.steps.push(decoder.terminator(block));
                }
                Item::Latch(header) => {
                    code.steps.push(Step::Jump(Jump { target: decoder.starts[header], moves: [].into() }))
                }
            }
        }
        code
    }

    fn new_register(&mut self) -> Register {
        self.registers += 1;
        self.registers - 1
    }

    fn assign_registers(&mut self, function: &Function, cfg: &Cfg) -> SecondaryMap<Value, Register> {
        let homes = cfg.homes(function);
        let mut unseen_uses = cfg.use_counts(function);
        let mut registers = SecondaryMap::with_default(ZERO);
        for &block in cfg.order() {
            let data = &function.blocks[block];
            let operands = function.insts(block).flat_map(|(_, _, operands)| operands.iter().copied());
            let foreign = operands.chain(data.terminator.uses()).filter(|&value| homes[value].expand() != Some(block));
            for value in foreign.chain(data.params.iter().copied()) {
                match function.values[value].def {
                    Def::Undefined | Def::Const(0) => {}
                    _ if registers[value] != ZERO => {}
                    Def::Const(bits) => {
                        registers[value] = self.new_register();
                        self.constants.push((registers[value], bits));
                    }
                    _ => registers[value] = self.new_register(),
                }
            }
        }

        let mut free = Vec::new();
        let mut temporary = SecondaryMap::new();
        for &block in cfg.order() {
            let mut release = |free: &mut Vec<_>, value: Value, register: Option<Register>| {
                unseen_uses[value] -= 1;
                free.extend(register.filter(|_| unseen_uses[value] == 0));
            };
            for (value, _, operands) in function.insts(block) {
                if function.ty(value) == Type::Void {
                    registers[value] = SPARE;
                } else if registers[value] == ZERO {
                    registers[value] = free.pop().unwrap_or_else(|| self.new_register());
                    temporary[value] = Some(registers[value]);
                }
                operands.iter().for_each(|&operand| release(&mut free, operand, temporary[operand]));
            }
            function.blocks[block].terminator.uses().for_each(|value| release(&mut free, value, temporary[value]));
        }
        registers
    }
}

#[derive(Clone, Copy)]
enum Item {
    Block(Block),
    /// Where the back edges to this header meet, so that lanes start each trip together.
    Latch(Block),
}

fn layout(cfg: &Cfg, loops: &Loops) -> Vec<Item> {
    let path = |block: Block, last: Option<u32>| {
        let mut path: Vec<_> = loops.around(block).map(|around| cfg.position(loops[around].header)).collect();
        path.reverse();
        path.push(last);
        path
    };
    let shared_latches = loops.inner_first().filter(|&id| loops[id].back_edges.len() > 1);
    let latches = shared_latches.map(|id| Item::Latch(loops[id].header));
    let mut items: Vec<_> = cfg.order().iter().copied().map(Item::Block).chain(latches).collect();
    items.sort_by_cached_key(|&item| match item {
        Item::Block(block) => path(block, cfg.position(block)),
        Item::Latch(header) => path(header, Some(u32::MAX)),
    });
    items
}

/// Whether a location is a line of the program's own source. Distributions build GCC's libraries with lines too.
pub fn is_users(module: &Module, location: Location) -> bool {
    const LIBRARIES: [&str; 4] = ["/newlib/", "/libgcc/", "/libgfortran/", "/libgomp/"];
    let is_library = |path: &str| LIBRARIES.iter().any(|folder| path.contains(folder)) && !path.contains("/testsuite/");
    location.source.is_some_and(|(file, _)| !is_library(&module.files[file]))
}

struct Decoder<'a> {
    module: &'a Module,
    function: &'a Function,
    registers: SecondaryMap<Value, Register>,
    loops: Loops,
    starts: SecondaryMap<Block, Pc>,
    latches: SecondaryMap<Block, Option<Pc>>,
}

impl Decoder<'_> {
    fn inst(&self, value: Value, op: Op) -> Step {
        let (function, operands) = (self.function, self.function.operands(value));
        let operand_types = [0, 1].map(|index| operands.get(index).map_or(Type::Void, |&operand| function.ty(operand)));
        let padding = std::iter::repeat_n(ZERO, 3usize.saturating_sub(operands.len()));
        let step = if op.is_arithmetic() { Step::Arithmetic } else { Step::Inst };
        step(Inst {
            plan: Plan::new(function, op, operands),
            has_source: is_users(self.module, function.values[value].location),
            op,
            value,
            ty: function.ty(value),
            operand_types,
            result: self.registers[value],
            operands: operands.iter().map(|&operand| self.registers[operand]).chain(padding).collect(),
            specialised: Specialised::find(op, function.ty(value), operand_types[0]),
        })
    }

    fn terminator(&self, block: Block) -> Step {
        match &self.function.blocks[block].terminator {
            Terminator::Jump(edge) => Step::Jump(self.jump(block, edge)),
            Terminator::Branch { condition, edges, .. } => {
                Step::Branch(self.registers[*condition], Box::new(edges.each_ref().map(|edge| self.jump(block, edge))))
            }
            Terminator::Return(_) if self.function.kernel.is_some() => Step::Exit,
            Terminator::Return(value) => Step::Return(value.map_or(ZERO, |value| self.registers[value])),
            Terminator::Exit => Step::Exit,
            Terminator::Trap(location) => Step::Trap(*location),
            Terminator::Unreachable => Step::Trap(Location::default()),
        }
    }

    fn jump(&self, from: Block, edge: &Edge) -> Jump {
        let is_back_edge = self.loops.headed_by(edge.target).is_some_and(|id| self.loops.contains(id, from));
        let target = self.latches[edge.target].filter(|_| is_back_edge).unwrap_or(self.starts[edge.target]);
        let pairs = self.function.blocks[edge.target].params.iter().zip(&edge.args);
        Jump {
            target,
            moves: sequence(pairs.map(|(&param, &arg)| (self.registers[param], self.registers[arg])).collect()),
        }
    }
}

/// Orders moves that must seem to happen at once, so that none overwrites what a later one reads.
fn sequence(mut pending: Vec<(Register, Register)>) -> Box<[(Register, Register)]> {
    pending.retain(|(to, from)| to != from);
    let mut moves = Vec::new();
    while let Some(&(blocked, _)) = pending.first() {
        match pending.iter().position(|&(to, _)| pending.iter().all(|&(_, from)| from != to)) {
            Some(ready) => moves.push(pending.swap_remove(ready)),
            None => {
                moves.push((SPARE, blocked));
                pending.iter_mut().filter(|(_, from)| *from == blocked).for_each(|(_, from)| *from = SPARE);
            }
        }
    }
    moves.into()
}
