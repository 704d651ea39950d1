//! Loads and stores. The best form that the address allows is chosen, at run time where it has to be.

use oxacc_ir::{Access, Op, Ordering, Type, Value};
use oxacc_machine::DeviceAddress;

use super::Emitter;
use super::mask::Mask;
use super::text::{Odds, Operand, Ty};
use crate::lower::accesses;

/// What a lane moves.
#[derive(Clone, Copy)]
enum Transfer<'a> {
    Load(Type),
    Store(&'a Operand),
}

impl Transfer<'_> {
    fn element(self) -> Type {
        match self {
            Self::Load(ty) => ty,
            Self::Store(value) => value.ty.element,
        }
    }
}

impl Emitter<'_> {
    /// The real memory behind device addresses.
    pub(super) fn pointer(&mut self, address: &Operand) -> Operand {
        let name = format!("inttoptr (i64 {} to ptr)", DeviceAddress::BIAS.wrapping_neg() as i64);
        self.text.offset(Type::I8, &Operand { ty: Ty::pointer(1), name }, address)
    }

    pub(super) fn load(&mut self, op: Op, access: Access, ty: Type, operands: &[Value]) -> Operand {
        let address = self.value(operands[0]);
        if address.is_scalar() {
            return self.move_one(access, &address, Transfer::Load(ty));
        }
        self.move_lanes(access, &address, accesses::progression(op, operands), Transfer::Load(ty))
    }

    pub(super) fn store(&mut self, op: Op, access: Access, operands: &[Value]) {
        let address = self.value(operands[0]);
        if address.is_scalar() {
            // Of several lanes that store to one place, any may win.
            let value = self.uniform(operands[1]);
            self.move_one(access, &address, Transfer::Store(&value));
        } else {
            let value = self.value(operands[1]);
            self.move_lanes(access, &address, accesses::progression(op, operands), Transfer::Store(&value));
        }
    }

    fn move_one(&mut self, access: Access, address: &Operand, transfer: Transfer<'_>) -> Operand {
        let (pointer, align) = (self.pointer(address), transfer.element().bytes());
        let (kind, ordering) = match (access.ordering, transfer) {
            (Ordering::Plain, _) => ("", ""),
            (Ordering::Volatile, _) => ("volatile ", ""),
            (Ordering::Relaxed, _) => ("atomic ", " monotonic"),
            (_, Transfer::Load(_)) => ("atomic ", " acquire"),
            (_, Transfer::Store(_)) => ("atomic ", " release"),
        };
        match transfer {
            Transfer::Load(ty) => {
                let ty = Ty::scalar(ty);
                self.text.inst(ty, format_args!("load {kind}{ty}, {pointer}{ordering}, align {align}"))
            }
            Transfer::Store(value) => {
                self.text.effect(format_args!("store {kind}{value}, {pointer}{ordering}, align {align}"));
                Operand::undefined(Ty::VOID)
            }
        }
    }

    fn move_lanes(
        &mut self,
        access: Access,
        addresses: &Operand,
        progression: Option<[Value; 3]>,
        transfer: Transfer<'_>,
    ) -> Operand {
        let Some([first, stride, holds]) = progression else { return self.move_scattered(access, addresses, transfer) };
        let (known_stride, is_certain) = (self.function.as_signed(stride), self.function.as_const(holds) == Some(1));
        let [first, stride, holds] = [first, stride, holds].map(|value| self.uniform(value));
        let size = i64::from(transfer.element().bytes());
        if is_certain && let Some(stride) = known_stride {
            return self.move_progression(access, &first, stride, transfer);
        }

        let expected = known_stride.unwrap_or(size);
        let as_expected = self.text.compare("eq", &stride, &stride.like(expected as u64));
        let is_usual = self.text.binary("and", &holds, &as_expected);
        self.either(&is_usual, Odds::Usually, transfer, |this, is_usual| match is_usual {
            true => this.move_progression(access, &first, expected, transfer),
            _ if is_certain => this.move_spaced(access, &first, &stride, transfer),
            _ if known_stride.is_none() => this.move_scattered(access, addresses, transfer),
            _ => this.move_each(access, addresses, transfer),
        })
    }

    /// Writes a transfer twice, for when a condition holds and for when it does not.
    fn either(
        &mut self,
        condition: &Operand,
        odds: Odds,
        transfer: Transfer<'_>,
        write: impl Fn(&mut Self, bool) -> Operand,
    ) -> Operand {
        let [if_true, if_false, done] = [(); 3].map(|()| self.text.label());
        let result = match transfer {
            Transfer::Load(ty) => Some(self.text.variable(Ty::vector(ty, self.mask.ty.lanes))),
            Transfer::Store(_) => None,
        };
        self.text.branch(condition, odds, if_true, if_false);
        for (label, holds) in [(if_true, true), (if_false, false)] {
            self.text.start(label);
            let moved = write(self, holds);
            result.iter().for_each(|result| self.text.write(result, &moved));
            self.text.jump(done);
        }
        self.text.start(done);
        result.map_or(Operand::undefined(Ty::VOID), |result| self.text.read(&result))
    }

    /// Where a mask is dear and all lanes may well be on, it is worth a test.
    fn move_progression(&mut self, access: Access, first: &Operand, stride: i64, transfer: Transfer<'_>) -> Operand {
        let is_slow_store = matches!(transfer, Transfer::Store(_)) && !self.target.has_mask_registers;
        let is_dear = !self.can_mask(transfer.element()) || (is_slow_store && self.regions.of(self.block).is_none());
        if self.mask.on.is_none() || !is_dear || stride != i64::from(transfer.element().bytes()) {
            return self.move_strided(access, first, stride, transfer);
        }
        let (mask, all) = (self.mask.clone(), Mask::all(self.mask.ty));
        let is_partial = all.without(&mut self.text, &mask).any(&mut self.text);
        self.either(&is_partial, Odds::Unknown, transfer, |this, is_partial| {
            this.mask = if is_partial { &mask } else { &all }.clone();
            let moved = this.move_strided(access, first, stride, transfer);
            this.mask = mask.clone();
            moved
        })
    }

    /// Whether the processor can leave out lanes of that type.
    fn can_mask(&self, element: Type) -> bool {
        self.target.has_mask_registers || (self.target.vector_bytes >= 32 && element.bytes() >= 4)
    }

    fn move_strided(&mut self, access: Access, first: &Operand, stride: i64, transfer: Transfer<'_>) -> Operand {
        let (element, lanes) = (transfer.element(), self.mask.ty.lanes);
        let size = i64::from(element.bytes());
        let (spacing, is_load) = ((stride / size).unsigned_abs() as u32, matches!(transfer, Transfer::Load(_)));
        let is_whole = self.mask.on.is_none() && spacing == 1;
        let is_close = stride % size == 0 && (1..=2 * size).contains(&stride.wrapping_abs());
        if !is_close
            || !(is_whole || (self.can_mask(element) && (is_load || spacing == 1 || self.target.has_mask_registers)))
        {
            return self.move_spaced(access, first, &first.like(stride as u64), transfer);
        }

        // One vector spans all the lanes' places, lowest first.
        let place = |lane: u32| spacing * if stride > 0 { lane } else { lanes - 1 - lane };
        let owners = || (0..spacing * lanes).map(|at| (0..lanes).find(|&lane| place(lane) == at).unwrap_or(lanes));
        let lowest = self.text.binary("add", first, &first.like((stride.min(0) * i64::from(lanes - 1)) as u64));
        let (pointer, ty) = (self.pointer(&lowest), Ty::vector(element, spacing * lanes));
        let on = self.mask.predicates(&mut self.text);
        let (wanted, align) = (self.text.permute(&on, owners()), Operand::i32(1));
        let suffix = ty.suffix();
        match transfer {
            Transfer::Load(_) => {
                let loaded = if is_whole {
                    self.text.load(ty, &pointer, 1)
                } else {
                    let arguments = [&pointer, &align, &wanted, &Operand::constant(ty, 0)];
                    self.text.call_external(&format!("llvm.masked.load.{suffix}.p0"), ty, &arguments)
                };
                self.text.permute(&loaded, (0..lanes).map(place))
            }
            Transfer::Store(value) => {
                let value = self.text.spread(value, lanes);
                let placed = self.text.permute(&value, owners());
                if is_whole {
                    self.text.store(&placed, &pointer, 1);
                    return Operand::undefined(Ty::VOID);
                }
                let arguments = [&placed, &pointer, &align, &wanted];
                self.text.call_external(&format!("llvm.masked.store.{suffix}.p0"), Ty::VOID, &arguments)
            }
        }
    }

    /// The lanes' places are evenly spaced, but too far apart for one vector.
    fn move_spaced(&mut self, access: Access, first: &Operand, stride: &Operand, transfer: Transfer<'_>) -> Operand {
        let lanes = self.mask.ty.lanes;
        if self.mask.on.is_some() {
            let distances = self.text.binary("mul", &Operand::list(Type::I64, 0..lanes.into()), stride);
            let addresses = self.text.binary("add", first, &distances);
            return self.move_scattered(access, &addresses, transfer);
        }
        let (mut address, mut gathered) = (first.clone(), Operand::constant(Ty::vector(transfer.element(), lanes), 0));
        for lane in (0..lanes).map(Operand::i32) {
            match transfer {
                Transfer::Load(_) => {
                    let loaded = self.move_one(access, &address, transfer);
                    gathered = self.text.inst(gathered.ty, format_args!("insertelement {gathered}, {loaded}, {lane}"));
                }
                Transfer::Store(value) => {
                    let own = self.text.extract(value, &lane);
                    self.move_one(access, &address, Transfer::Store(&own));
                }
            }
            address = self.text.binary("add", &address, stride);
        }
        gathered
    }

    fn move_scattered(&mut self, access: Access, addresses: &Operand, transfer: Transfer<'_>) -> Operand {
        let (element, lanes) = (transfer.element(), self.mask.ty.lanes);
        let is_native = self.mask.on.is_none() || (self.target.has_mask_registers && element.bytes() >= 4);
        if access.ordering != Ordering::Plain || (!is_native && matches!(transfer, Transfer::Store(_))) {
            return self.move_each(access, addresses, transfer);
        }
        let (mut pointers, mut wanted) = (self.pointer(addresses), self.mask.predicates(&mut self.text));
        if !is_native {
            // Reading something harmless is quicker than a branch for each lane.
            pointers = self.text.select(&wanted, &pointers, &Self::context());
            wanted = Operand::constant(wanted.ty, 1);
        }
        let (ty, align) = (Ty::vector(element, lanes), Operand::i32(element.bytes()));
        let suffix = format!("{}.{}", ty.suffix(), pointers.ty.suffix());
        match transfer {
            Transfer::Load(_) => {
                let arguments = [&pointers, &align, &wanted, &Operand::constant(ty, 0)];
                self.text.call_external(&format!("llvm.masked.gather.{suffix}"), ty, &arguments)
            }
            Transfer::Store(value) => {
                let arguments = [&self.text.spread(value, lanes), &pointers, &align, &wanted];
                self.text.call_external(&format!("llvm.masked.scatter.{suffix}"), Ty::VOID, &arguments)
            }
        }
    }

    fn move_each(&mut self, access: Access, addresses: &Operand, transfer: Transfer<'_>) -> Operand {
        match transfer {
            Transfer::Load(ty) => self
                .each_lane(std::slice::from_ref(addresses), ty, |this, own| this.move_one(access, &own[0], transfer)),
            Transfer::Store(value) => self.each_lane(&[addresses.clone(), value.clone()], Type::Void, |this, own| {
                this.move_one(access, &own[0], Transfer::Store(&own[1]))
            }),
        }
    }
}
