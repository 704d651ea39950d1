//! The two forms in which GCC unrolls a loop, and forms that only look like them.

use oxacc_ir::Type::*;

use super::generator::Generator;
use super::tree::{Part, Register};
use crate::number::suffix;

/// A loop that makes at least one trip.
pub struct Rolled<'a> {
    /// One trip, with the steps of its variables. It has no labels.
    pub trip: Vec<Part>,
    /// How many trips follow the first.
    pub further_trips: Register,
    /// It goes on while `tested` stands in this relation to `limit`.
    pub test: (Register, &'a str, Register),
    /// The step of `tested`, if that is a signed number far from overflow.
    pub plain_step: Option<u32>,
    pub done: &'a str,
}

impl Generator {
    pub fn unroll(&mut self, Rolled { trip, further_trips, test, plain_step, done }: Rolled<'_>) {
        let (factor, peels, head) = (self.pick(&[2, 4, 4, 8]), self.rng.bool(), self.label());
        let (tested, relation, mut limit) = test;
        let ty = self.pick(&[I32, I64]);
        let trips = define!(self, ty, "cvt.{}.u32 _, {further_trips}", suffix(ty));
        let trips = if peels { trips } else { define!(self, ty, "add.{} _, {trips}, 1", suffix(ty)) };
        let mut mask = factor - 1;
        if let Some(step) = plain_step.filter(|_| self.chance(4)) {
            // Too few single trips, so that the last ones never run.
            mask &= !1;
            limit = define!(self, limit.ty, "sub.{} _, {limit}, {}", suffix(limit.ty), (factor - 1) * step);
        }
        let left_over = define!(self, ty, "and.b{} _, {trips}, {mask}", ty.bits());

        let odd_one = self.chance(4).then(|| self.rng.u32(..2 * factor));
        let mut copies = 0..;
        let mut copy = |this: &mut Self| {
            if copies.next() == odd_one {
                this.statement(Self::observe_one);
            }
            this.append(trip.clone());
        };
        let branch = |this: &mut Self, negation: &str, label: &str| {
            let more = define!(this, Bool, "setp.{relation} _, {tested}, {limit}");
            emit!(this, "@{negation}{more} bra {label}");
        };
        if peels {
            copy(self);
            branch(self, "!", done);
        }
        let mut entries: Vec<_> = (0..factor).map(|_| self.label()).collect();
        // With too few single trips, even lanes that need none may lack a whole round.
        if mask == factor - 1 {
            entries[0].clone_from(&head);
        }
        for (count, entry) in entries.iter().enumerate().take(factor as usize - 1) {
            emit!(self, "@{} bra {entry}", define!(self, Bool, "setp.eq.{} _, {left_over}, {count}", suffix(ty)));
        }
        for entry in entries[1..].iter().rev() {
            emit!(self, "{entry}:");
            copy(self);
        }
        if entries[0] != head {
            emit!(self, "{}:", entries[0]);
        }
        branch(self, "!", done);
        emit!(self, "{head}:");
        (0..factor).for_each(|_| copy(self));
        branch(self, "", &head);
    }
}
