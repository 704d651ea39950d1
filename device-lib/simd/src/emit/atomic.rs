//! Atomic operations and fences, for one lane.

use oxacc_ir::{Access, AtomicOp, Combine, FloatMode, FloatOp, IntOp, Op, Scope, Space};

use super::Emitter;
use super::text::{Odds, Operand};

impl Emitter<'_> {
    pub(super) fn atomic(&mut self, op: AtomicOp, access: Access, address: &Operand, operand: &Operand) -> Operand {
        let (ty, pointer) = (operand.ty, self.pointer(address));
        // A block runs on one processor, so nothing can come between its accesses to its own memory.
        if matches!(access.space, Space::Shared | Space::Local) {
            return self.update_in_place(op, access, address, operand);
        }
        let name = match op {
            AtomicOp::Exchange => "xchg",
            AtomicOp::Combine(Combine::Int(IntOp::Add)) => "add",
            AtomicOp::Combine(Combine::Int(IntOp::And)) => "and",
            AtomicOp::Combine(Combine::Int(IntOp::Or)) => "or",
            AtomicOp::Combine(Combine::Int(IntOp::Xor)) => "xor",
            _ => return self.retry(op, access, address, operand),
        };
        self.text.inst(ty, format_args!("atomicrmw {name} {pointer}, {operand} seq_cst"))
    }

    /// For memory that no other processor can reach.
    pub(super) fn update_in_place(
        &mut self,
        op: AtomicOp,
        access: Access,
        address: &Operand,
        operand: &Operand,
    ) -> Operand {
        let (pointer, align) = (self.pointer(address), operand.ty.element.bytes());
        let old = self.text.load(operand.ty, &pointer, align);
        let new = self.updated(op, access, &old, operand);
        self.text.store(&new, &pointer, align);
        old
    }

    /// As [`oxacc_ir::atomic_update`].
    fn updated(&mut self, op: AtomicOp, access: Access, old: &Operand, operand: &Operand) -> Operand {
        let combining = match op {
            AtomicOp::Combine(combine) => combine.op(),
            AtomicOp::AddFlushing => {
                Op::Float(FloatOp::Add, FloatMode { flush: access.space != Space::Shared, ..FloatMode::default() })
            }
            AtomicOp::Exchange => return operand.clone(),
            AtomicOp::Increment => {
                let (wraps, next) =
                    (self.text.compare("uge", old, operand), self.text.binary("add", old, &old.like(1)));
                return self.text.select(&wraps, &old.like(0), &next);
            }
            AtomicOp::Decrement => {
                let next = self.text.binary("sub", old, &old.like(1));
                return self.text.intrinsic("umin", [&next, operand], &[]);
            }
        };
        self.arithmetic(combining, old.ty.element, &[old.clone(), operand.clone()])
    }

    fn retry(&mut self, op: AtomicOp, access: Access, address: &Operand, operand: &Operand) -> Operand {
        let (element, pointer) = (operand.ty.element, self.pointer(address));
        let (bits, align) = (operand.ty.of(element.as_int()), element.bytes());
        let guess = self.text.variable(bits);
        let first = self.text.inst(bits, format_args!("load atomic {bits}, {pointer} monotonic, align {align}"));
        self.text.write(&guess, &first);
        let [again, done] = [(); 2].map(|()| self.text.label());
        self.text.jump(again);

        self.text.start(again);
        let expected = self.text.read(&guess);
        let old = self.text.with_bits(&expected, element);
        let new = self.updated(op, access, &old, operand);
        let new = self.text.bits(&new, bits.element);
        let found = self.compare_exchange(address, &expected, &new);
        self.text.write(&guess, &found);
        let succeeded = self.text.compare("eq", &found, &expected);
        self.text.branch(&succeeded, Odds::Usually, done, again);
        self.text.start(done);
        old
    }

    pub(super) fn compare_exchange(&mut self, address: &Operand, expected: &Operand, new: &Operand) -> Operand {
        let (ty, pointer) = (new.ty, self.pointer(address));
        let pair = self.text.inst(ty, format_args!("cmpxchg {pointer}, {expected}, {new} seq_cst seq_cst"));
        self.text.inst(ty, format_args!("extractvalue {{ {ty}, i1 }} {}, 0", pair.name))
    }

    pub(super) fn fence(&mut self, scope: Scope) {
        let scope = if scope == Scope::Block { "syncscope(\"singlethread\") " } else { "" };
        self.text.effect(format_args!("fence {scope}seq_cst"));
    }
}
