//! Writes a lowered kernel as LLVM IR.
//!
//! A uniform value is a scalar and a varying one a vector. Nothing written here can be poison, since lanes that are
//! off compute with whatever they hold.

mod arithmetic;
mod atomic;
mod control;
mod deferred;
mod mask;
mod memory;
mod sites;
mod text;
mod warp;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::mem::offset_of;

use oxacc_ir::{Axis, Block, Def, EntitySet, Function, FunctionId, Location, Op, Special, SystemCall, Type, Value};
use oxacc_ir::{SecondaryMap, WARP_SIZE};
use oxacc_machine::Dim3;
use oxacc_passes::analysis::Divergence;
use rustc_hash::FxHashMap;

use self::mask::Mask;
use self::sites::Sites;
use self::text::{Label, Operand, Text, Ty, Variable, comma_separated};
use crate::lower::{self, Deferral, Lowered, Regions, ops};
use crate::run::{self, Context, Failure};
use crate::{Optimization, Target};

/// Keeps LLVM from turning loops into calls of C functions that a kernel cannot link to.
const NO_IDIOMS: &str = r#""no-builtin-strlen" "no-builtin-wcslen" "no-builtin-memcmp" "no-builtin-bcmp""#;

/// The text of an LLVM module that defines [`run::KERNEL`], [`run::NEEDS`] and [`run::SITES`].
pub fn emit(lowered: Lowered, target: &Target) -> String {
    let Lowered { program, block, once, needs } = lowered;
    let mut module = String::from("target triple = \"x86_64-unknown-linux-gnu\"\n");
    let (mut declarations, mut sites) = (BTreeSet::new(), Sites::default());
    for (id, mut function) in program.functions {
        let is_warp = id == program.kernel && !needs.by_thread;
        let divergence = if is_warp {
            lower::analyse(&mut function, &once)
        } else {
            oxacc_passes::loop_form::run(&mut function);
            Divergence::new(&function, |_, _| Some(false))
        };
        let scope = sites.open_function();
        let regions = Regions::new(&function, &divergence.schedule.cfg);
        let region_masks = regions.work(&function, &divergence).into_iter().map(|(region, work)| {
            let width = function.as_const(function.operands(region)[0]).expect("widths are chosen") as u32;
            (
                region,
                if width == 1 { Mask::ONE_LANE.ty } else { Ty::vector(mask_element(target, work.has_doubles), width) },
            )
        });
        let mut emitter = Emitter {
            function: &function,
            divergence: &divergence,
            regions,
            region_masks: region_masks.collect(),
            once: if is_warp { &once } else { &EntitySet::new() },
            deferral: &if is_warp && target.allows(Optimization::GatherAtomics) {
                Deferral::new(&function)
            } else {
                Deferral::default()
            },
            target,
            shape: block,
            by_thread: needs.by_thread,
            sites: &mut sites,
            text: Text::default(),
            block: function.entry,
            mask: if is_warp { Mask::all(Ty::vector(mask_element(target, false), WARP_SIZE)) } else { Mask::ONE_LANE },
            values: FxHashMap::default(),
            labels: SecondaryMap::new(),
            masks: SecondaryMap::new(),
            outer_masks: FxHashMap::default(),
            variables: FxHashMap::default(),
        };
        let parameters = emitter.emit_blocks();
        let Text { prologue, body, declarations: needed, .. } = emitter.text;
        declarations.extend(needed);
        let (linkage, name) = if id == program.kernel { ("", run::KERNEL.into()) } else { ("internal ", symbol(id)) };
        let (returns, parameters) = (Ty::scalar(function.returns), comma_separated(parameters));
        let _ =
            writeln!(module, "define {linkage}{returns} @{name}({parameters}) #0 !dbg !{scope} {{\n{prologue}{body}}}");
    }
    declarations.iter().for_each(|declaration| module.extend([declaration, "\n"]));
    let bits = target.vector_bytes * 8;
    let _ = writeln!(
        module,
        "attributes #0 = {{ nounwind {NO_IDIOMS} \"probe-stack\"=\"inline-asm\" \"prefer-vector-width\"=\"{bits}\" }}\n{}{}{}",
        words(run::NEEDS, &needs.to_words()),
        text::WEIGHTS,
        sites.finish(),
    );
    module
}

/// Masks are cheapest when they are as wide as the data.
fn mask_element(target: &Target, has_doubles: bool) -> Type {
    match (target.has_mask_registers, has_doubles) {
        (true, _) => Type::Bool,
        (false, true) => Type::I64,
        (false, false) => Type::I32,
    }
}

/// Defines a constant array.
fn words(name: &str, words: &[u32]) -> String {
    let items = comma_separated(words.iter().map(|&word| Operand::i32(word)));
    format!("@{name} = constant [{} x i32] [{items}]\n", words.len())
}

fn symbol(id: FunctionId) -> String {
    id.to_string()
}

/// What a variable holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Holds {
    Param(Value),
    /// The lanes that wait at a block.
    Waiting(Block),
    /// A cell of [`ops::STASH`].
    Stash(Value),
}

/// Writes one function.
struct Emitter<'a> {
    function: &'a Function,
    divergence: &'a Divergence,
    regions: Regions,
    /// The type of each region's masks.
    region_masks: FxHashMap<Value, Ty>,
    once: &'a EntitySet<Value>,
    deferral: &'a Deferral,
    target: &'a Target,
    shape: Dim3,
    by_thread: bool,
    sites: &'a mut Sites,
    text: Text,
    /// The block being written, and its lanes.
    block: Block,
    mask: Mask,
    /// Each with the region that defines it.
    values: FxHashMap<Value, (Operand, Option<Value>)>,
    labels: SecondaryMap<Block, Option<Label>>,
    masks: SecondaryMap<Block, Option<Mask>>,
    /// The lanes that entered each region.
    outer_masks: FxHashMap<Value, Mask>,
    variables: FxHashMap<Holds, Variable>,
}

impl Emitter<'_> {
    fn context() -> Operand {
        Operand { ty: Ty::pointer(1), name: "%context".into() }
    }

    /// A field of the [`Context`].
    fn field(&mut self, ty: Type, offset: usize) -> Operand {
        let pointer = self.text.offset(Type::I8, &Self::context(), &Operand::i32(offset as u32));
        let ty = Ty::scalar(ty);
        self.text.inst(ty, format_args!("load {ty}, {pointer}, !invariant.load !{{}}"))
    }

    /// Calls one of [`run::services`], with the context first.
    fn service(&mut self, name: &str, result: Type, arguments: &[&Operand]) -> Operand {
        self.text.call_external(name, Ty::scalar(result), &[&[&Self::context()], arguments].concat())
    }

    /// A value as it was defined.
    fn defined(&self, value: Value) -> Operand {
        let ty = Ty::scalar(self.function.ty(value));
        match self.function.values[value].def {
            Def::Const(bits) => Operand::constant(ty, bits),
            Def::Undefined => Operand::constant(ty, 0),
            _ => self.values[&value].0.clone(),
        }
    }

    /// A value for use in the current block.
    fn value(&mut self, value: Value) -> Operand {
        let operand = self.defined(value);
        match self.regions.of(self.block) {
            // Only uniform values enter a region, though the analysis may have lost sight of that.
            Some(region) if !operand.is_scalar() && self.values[&value].1.is_none() => {
                let lane = self.outer_masks[&region].first_lane(&mut self.text);
                self.text.extract(&operand, &lane)
            }
            _ => operand,
        }
    }

    /// A value that is the same in every lane that is on.
    fn uniform(&mut self, value: Value) -> Operand {
        let operand = self.value(value);
        if operand.is_scalar() {
            return operand;
        }
        let lane = self.mask.first_lane(&mut self.text);
        self.text.extract(&operand, &lane)
    }

    fn define(&mut self, value: Value, operand: Operand) {
        self.values.insert(value, (operand, self.regions.of(self.block)));
    }

    fn variable(&mut self, holds: Holds, ty: Ty) -> Variable {
        self.variables.entry(holds).or_insert_with(|| self.text.zeroed_variable(ty)).clone()
    }

    fn emit_inst(&mut self, inst: Value, op: Op, operands: &[Value]) {
        let (ty, location) = (self.function.ty(inst), self.function.values[inst].location);
        self.text.suffix = self.sites.attachment(location);
        self.guard_access(inst, op, operands);
        let result = match op {
            _ if op.is_arithmetic() => {
                let operands: Vec<_> = operands.iter().map(|&operand| self.value(operand)).collect();
                self.arithmetic(op, ty, &operands)
            }
            _ if op.is_collective() => self.collective(op, ty, operands),
            Op::Load(access) => self.load(op, access, ty, operands),
            Op::Store(access) => return self.store(op, access, operands),
            Op::Fence(scope) => return self.fence(scope),
            Op::Special(special) => self.special(special),
            ops::MEMORY_BASE => self.field(ty, offset_of!(Context, memory)),
            ops::SHARED_BASE => self.field(ty, offset_of!(Context, shared)),
            ops::PARAMETER_BASE => self.field(ty, offset_of!(Context, parameters)),
            ops::LOCAL_BASE => self.field(ty, offset_of!(Context, local)),
            ops::ENTER_REGION => self.mask.lane_numbers(),
            ops::LEAVE_REGION => return,
            ops::STASH => {
                let value = self.uniform(operands[1]);
                let cell = self.variable(Holds::Stash(operands[0]), value.ty);
                return self.text.write(&cell, &value);
            }
            ops::UNSTASH => {
                let cell = self.variable(Holds::Stash(operands[0]), Ty::scalar(ty));
                self.text.read(&cell)
            }
            ops::MAILBOX => self.field(ty, offset_of!(Context, mailbox)),
            ops::RUN_LANES => {
                let number = self.uniform(operands[0]);
                self.service("oxacc_run_lanes", ty, &[&number])
            }
            ops::YIELD => self.service("oxacc_yield", ty, &[]),
            ops::STACK_OVERFLOW => return self.fail(Failure::StackOverflow, None, location),
            ops::BAD_CALL => return self.fail(Failure::BadCall, Some(operands[0]), location),
            Op::Sleep => {
                let nanoseconds = self.uniform(operands[0]);
                self.text.call_external("oxacc_sleep", Ty::VOID, &[&nanoseconds])
            }
            _ if let Some(&window) = self.deferral.chosen.get(&inst) => {
                let defer = |this: &mut Self, own: &[Operand]| {
                    this.defer(window, op, &own[0], &own[1]);
                    Operand::undefined(Ty::VOID)
                };
                self.for_lanes(inst, Type::Void, defer)
            }
            _ => self.for_lanes(inst, ty, |this, own| this.one_lane(op, ty, own)),
        };
        self.define(inst, result);
    }

    /// Runs `body` with the operands of each lane that is to run an instruction.
    fn for_lanes(&mut self, inst: Value, ty: Type, body: impl FnOnce(&mut Self, &[Operand]) -> Operand) -> Operand {
        let (operands, is_once) = (self.function.operands(inst).iter(), self.once.contains(inst));
        let operands: Vec<_> = operands.map(|&it| if is_once { self.uniform(it) } else { self.value(it) }).collect();
        if is_once { body(self, &operands) } else { self.each_lane(&operands, ty, body) }
    }

    /// What each lane does for itself.
    fn one_lane(&mut self, op: Op, ty: Type, operands: &[Operand]) -> Operand {
        let arguments: Vec<&Operand> = operands.iter().collect();
        match op {
            Op::Atomic(atomic, access) => self.atomic(atomic, access, &operands[0], &operands[1]),
            Op::CompareExchange(_) => self.compare_exchange(&operands[0], &operands[1], &operands[2]),
            Op::Call(id) => {
                self.text.call(&symbol(id), Ty::scalar(ty), &[&[&Self::context()], &arguments[..]].concat())
            }
            Op::CallSystem(SystemCall::Vprintf) => self.service("oxacc_vprintf", Type::I32, &arguments),
            Op::CallSystem(SystemCall::Malloc) => {
                self.text.call_external("oxacc_malloc", operands[0].ty, &arguments[..1])
            }
            Op::CallSystem(SystemCall::Free) => self.text.call_external("oxacc_free", Ty::VOID, &arguments[..1]),
            Op::CallSystem(SystemCall::AssertFail) => self.service("oxacc_assert_fail", Type::Void, &arguments),
            _ => unreachable!("{op} is lowered before it is emitted"),
        }
    }

    fn special(&mut self, special: Special) -> Operand {
        let along = |start, axis: Axis| start + axis as usize * size_of::<u32>();
        let offset = match special {
            Special::Lane if !self.by_thread => return self.mask.lane_numbers(),
            Special::Lane => offset_of!(Context, lane),
            Special::Warp => offset_of!(Context, warp),
            Special::Block(axis) => along(offset_of!(Context, block), axis),
            Special::GridSize(axis) => along(offset_of!(Context, grid), axis),
            Special::DynamicSharedSize => offset_of!(Context, dynamic_shared),
            Special::Clock => return self.text.call_external("oxacc_clock", Ty::scalar(Type::I64), &[]),
            Special::Timer => return self.text.call_external("oxacc_timer", Ty::scalar(Type::I64), &[]),
            _ => unreachable!("{special:?} is known before the kernel runs"),
        };
        self.field(Type::I32, offset)
    }

    /// Ends the kernel, on behalf of the first lane that is on.
    fn fail(&mut self, failure: Failure, detail: Option<Value>, location: Location) {
        let lane = match self.regions.of(self.block) {
            _ if self.by_thread => self.special(Special::Lane),
            None if self.mask.ty.lanes > 1 => self.mask.first_lane(&mut self.text),
            _ => Operand::i32(u32::MAX),
        };
        let detail = detail.map_or(Operand::constant(Ty::scalar(Type::I64), 0), |detail| self.uniform(detail));
        let site = Operand::i32(self.sites.number(location));
        self.service("oxacc_fail", Type::Void, &[&Operand::i32(failure as u32), &detail, &lane, &site]);
    }
}
