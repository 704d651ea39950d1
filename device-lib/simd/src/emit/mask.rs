//! The lanes that are on, and doing something for each of them in turn.

use oxacc_ir::Type;

use super::Emitter;
use super::text::{Odds, Operand, Text, Ty};

/// The lanes that run a block.
#[derive(Clone, Debug)]
pub struct Mask {
    /// A vector of predicates or, without mask registers, of integers that are all ones or all zeros.
    pub ty: Ty,
    /// Absent when all are on.
    pub on: Option<Operand>,
}

impl Mask {
    pub const ONE_LANE: Self = Self::all(Ty::scalar(Type::Bool));

    pub const fn all(ty: Ty) -> Self {
        Self { ty, on: None }
    }

    pub fn of(on: Operand) -> Self {
        Self { ty: on.ty, on: Some(on) }
    }

    /// In its own form.
    pub fn value(&self) -> Operand {
        self.on.clone().unwrap_or_else(|| Operand::constant(self.ty, u64::MAX))
    }

    /// A predicate for each lane.
    pub fn predicates(&self, text: &mut Text) -> Operand {
        let on = self.value();
        if self.ty.element == Type::Bool { on } else { text.compare("slt", &on, &on.like(0)) }
    }

    pub fn lane_numbers(&self) -> Operand {
        Operand::list(Type::I32, 0..self.ty.lanes.into())
    }

    /// Those of the lanes in which `condition` holds.
    pub fn narrowed(&self, text: &mut Text, condition: &Operand) -> Self {
        let condition = text.spread(condition, self.ty.lanes);
        let mut holds = text.cast("sext", &condition, self.ty.element);
        if self.ty.element != Type::Bool {
            // If LLVM could see that these are predicates, it would pack them into bytes between blocks.
            let floats = text.cast("bitcast", &holds, if self.ty.element == Type::I32 { Type::F32 } else { Type::F64 });
            let hidden = text.intrinsic("arithmetic.fence", [&floats], &[]);
            holds = text.cast("bitcast", &hidden, self.ty.element);
        }
        Self::of(text.binary("and", &self.value(), &holds))
    }

    /// The lanes that are not in `part` of it.
    pub fn without(&self, text: &mut Text, part: &Self) -> Self {
        Self::of(text.binary("xor", &self.value(), &part.value()))
    }

    /// An `I32` with a bit for each lane.
    pub fn bits(&self, text: &mut Text) -> Operand {
        let (ty, lanes, on) = (Ty::scalar(Type::I32), self.ty.lanes, self.predicates(text));
        let packed = text.inst(ty, format_args!("bitcast {on} to i{lanes}"));
        if lanes == 32 { packed } else { text.inst(ty, format_args!("zext i{lanes} {} to i32", packed.name)) }
    }

    pub fn any(&self, text: &mut Text) -> Operand {
        let bits = self.bits(text);
        text.compare("ne", &bits, &bits.like(0))
    }

    /// The number of the first lane that is on; there must be one.
    pub fn first_lane(&self, text: &mut Text) -> Operand {
        let bits = self.bits(text);
        text.intrinsic("cttz", [&bits], &[false])
    }
}

impl Emitter<'_> {
    /// Runs `body` for each lane that is on, in order, with that lane's operands, and gathers what it gives.
    pub(super) fn each_lane(
        &mut self,
        operands: &[Operand],
        result: Type,
        body: impl FnOnce(&mut Self, &[Operand]) -> Operand,
    ) -> Operand {
        let lanes = self.mask.ty.lanes;
        if lanes == 1 {
            return body(self, operands);
        }
        // Lanes are picked out of memory, where a predicate needs a byte.
        let in_memory = |ty| if ty == Type::Bool { Type::I8 } else { ty };
        let spilled: Vec<_> = operands
            .iter()
            .map(|operand| {
                (!operand.is_scalar()).then(|| {
                    let stored = self.text.cast("zext", operand, in_memory(operand.ty.element));
                    let variable = self.text.variable(stored.ty);
                    self.text.write(&variable, &stored);
                    variable
                })
            })
            .collect();
        let results = (result != Type::Void).then(|| self.text.variable(Ty::vector(in_memory(result), lanes)));
        let (left, bits) = (self.text.variable(Ty::scalar(Type::I32)), self.mask.bits(&mut self.text));
        let [test, again, done] = [(); 3].map(|()| self.text.label());
        self.text.write(&left, &bits);
        self.text.jump(test);

        self.text.start(test);
        let bits = self.text.read(&left);
        let any = self.text.compare("ne", &bits, &bits.like(0));
        self.text.branch(&any, Odds::Unknown, again, done);
        self.text.start(again);
        let lane = self.text.intrinsic("cttz", [&bits], &[true]);
        let own: Vec<_> = operands
            .iter()
            .zip(&spilled)
            .map(|(operand, variable)| {
                let Some(variable) = variable else { return operand.clone() };
                let pointer = self.text.offset(variable.ty.element, &variable.pointer, &lane);
                let loaded = self.text.load(variable.ty.with_lanes(1), &pointer, 1);
                self.text.cast("trunc", &loaded, operand.ty.element)
            })
            .collect();
        let mask = std::mem::replace(&mut self.mask, Mask::ONE_LANE);
        let given = body(self, &own);
        self.mask = mask;
        if let Some(results) = &results {
            let pointer = self.text.offset(results.ty.element, &results.pointer, &lane);
            let given = self.text.cast("zext", &given, results.ty.element);
            self.text.store(&given, &pointer, 1);
        }
        let below = self.text.binary("sub", &bits, &bits.like(1));
        let rest = self.text.binary("and", &bits, &below);
        self.text.write(&left, &rest);
        self.text.jump(test);

        self.text.start(done);
        let Some(results) = results else { return Operand::undefined(Ty::VOID) };
        let gathered = self.text.read(&results);
        let gathered = self.text.inst(gathered.ty, format_args!("freeze {gathered}"));
        self.text.cast("trunc", &gathered, result)
    }
}
