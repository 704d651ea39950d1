//! Atomic operations that go to a [`Window`], and the checks that keep other accesses from seeing the delay.

use std::mem::offset_of;

use oxacc_ir::{Op, Space, Type, Value};

use super::Emitter;
use super::text::{Odds, Operand, Ty};
use crate::lower::accesses;
use crate::run::{Context, Window};

impl Emitter<'_> {
    /// A window, and its start and size.
    fn window(&mut self, index: usize) -> [Operand; 3] {
        let windows = self.field(Type::I64, offset_of!(Context, windows));
        let windows = self.text.inst(Ty::pointer(1), format_args!("inttoptr {windows} to ptr"));
        let window = self.text.offset(Type::I8, &windows, &Operand::i32((index * size_of::<Window>()) as u32));
        let [start, size] = [offset_of!(Window, start), offset_of!(Window, size)].map(|at| self.word(&window, at));
        [window, start, size]
    }

    fn word(&mut self, window: &Operand, offset: usize) -> Operand {
        let pointer = self.text.offset(Type::I8, window, &Operand::i32(offset as u32));
        self.text.load(Ty::scalar(Type::I64), &pointer, 8)
    }

    /// For one lane.
    pub(super) fn defer(&mut self, index: usize, op: Op, address: &Operand, operand: &Operand) {
        let Op::Atomic(op, access) = op else { unreachable!("only atomic operations are deferred") };
        let [window, start, size] = self.window(index);
        let offset = self.text.binary("sub", address, &start);
        let is_inside = self.text.compare("ult", &offset, &size);
        let [inside, outside, done] = [(); 3].map(|()| self.text.label());
        self.text.branch(&is_inside, Odds::Usually, inside, outside);

        self.text.start(inside);
        let copy = self.word(&window, offset_of!(Window, copy));
        let place = self.text.binary("add", &copy, &offset);
        self.update_in_place(op, access, &place, operand);
        self.text.jump(done);

        self.text.start(outside);
        self.atomic(op, access, address, operand);
        let code = Operand::i32(self.deferral.windows[index].code().expect("it was chosen"));
        self.text.call_external("oxacc_note_miss", Ty::VOID, &[&window, &code, address]);
        self.text.jump(done);
        self.text.start(done);
    }

    /// Before an access: closes any window that it might touch, unless the access is gathered in the same way.
    pub(super) fn guard_access(&mut self, inst: Value, op: Op, operands: &[Value]) {
        if !op.access().is_some_and(|access| matches!(access.space, Space::Generic | Space::Global)) {
            return;
        }
        let windows = &self.deferral.windows;
        let own = self.deferral.chosen.get(&inst).map(|&index| windows[index]);
        for index in (0..windows.len()).filter(|&index| Some(windows[index]) != own) {
            let [window, start, size] = self.window(index);
            let touches = self.touches(op, operands, &start, &size);
            let [close, done] = [(); 2].map(|()| self.text.label());
            self.text.branch(&touches, Odds::Rarely, close, done);
            self.text.start(close);
            self.text.call_external("oxacc_bar_window", Ty::VOID, &[&window]);
            self.text.jump(done);
            self.text.start(done);
        }
    }

    fn touches(&mut self, op: Op, operands: &[Value], start: &Operand, size: &Operand) -> Operand {
        let address = self.value(operands[0]);
        let progression = accesses::progression(op, operands).filter(|_| !address.is_scalar());
        if let Some([first, stride, holds]) = progression
            && let (Some(stride @ 0..4096), Some(1)) = (self.function.as_const(stride), self.function.as_const(holds))
        {
            let (first, span) = (self.uniform(first), size.like(stride * u64::from(self.mask.ty.lanes - 1)));
            let last = self.text.binary("add", &first, &span);
            let (offset, reach) = (self.text.binary("sub", &last, start), self.text.binary("add", size, &span));
            return self.text.compare("ult", &offset, &reach);
        }
        let offset = self.text.binary("sub", &address, start);
        let is_inside = self.text.compare("ult", &offset, size);
        if is_inside.is_scalar() {
            is_inside
        } else {
            self.mask.narrowed(&mut self.text, &is_inside).any(&mut self.text)
        }
    }
}
