//! Decides which definition each name of each module stands for.
//!
//! A definition without linkage is seen only by its own module. Among the others of one name a `.visible` one wins,
//! then the largest `.common` one, then the first `.weak` one. Two `.visible` ones are an error.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::ast::{Item, Linkage, Module, Name};
use crate::{Diagnostic, Span};

/// An item of one of the modules being linked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct ItemId {
    pub module: usize,
    pub index: usize,
}

impl ItemId {
    pub fn of(self, modules: &[Module]) -> &Item {
        &modules[self.module].items[self.index]
    }
}

/// What functions and variables have in common.
pub(super) struct Symbol<'a> {
    pub name: &'a Name,
    pub linkage: Option<Linkage>,
    pub is_defined: bool,
    pub span: Span,
}

impl<'a> Symbol<'a> {
    pub fn of(item: &'a Item) -> Option<Self> {
        let (name, linkage, is_defined, span) = match item {
            Item::Function(it) => (&it.name, it.linkage, it.body.is_some(), it.span),
            Item::Variable(it) => (&it.name, it.linkage, it.linkage != Some(Linkage::Extern), it.span),
            Item::Alias(_) | Item::File(_) | Item::Pragma(_) => return None,
        };
        Some(Self { name, linkage, is_defined, span })
    }
}

/// For each module, the item that each of its names stands for: a definition, or a declaration if there is none.
pub(super) type Scopes = Vec<FxHashMap<Name, ItemId>>;

pub(super) fn resolve(modules: &[Module]) -> Result<Scopes, Diagnostic> {
    let mut scopes: Scopes =
        modules.iter().enumerate().map(|(index, module)| own(index, module)).collect::<Result<_, _>>()?;
    let aliases = aliases(modules, &scopes)?;
    let is_defined = |id: ItemId, symbol: &Symbol| symbol.is_defined || aliases.contains_key(&id);

    let mut exported = FxHashMap::<Name, ItemId>::default();
    let mut ids: Vec<ItemId> = scopes.iter().flat_map(|scope| scope.values().copied()).collect();
    ids.sort_unstable();
    for &id in &ids {
        let Some(symbol) = Symbol::of(id.of(modules)) else { continue };
        if symbol.linkage.is_none() && is_defined(id, &symbol) {
            continue;
        }
        let best = exported.entry(symbol.name.clone()).or_insert(id);
        let Some(rival) = Symbol::of(best.of(modules)).filter(|_| *best != id) else { continue };
        if std::mem::discriminant(id.of(modules)) != std::mem::discriminant(best.of(modules)) {
            let message = format!("`{}` is a function in one module and a variable in another", symbol.name);
            return Err(Diagnostic::invalid(symbol.span, message).related(rival.span, "also declared here"));
        }
        let strength = |id: ItemId, symbol: &Symbol| match (symbol.linkage, id.of(modules)) {
            _ if !is_defined(id, symbol) => Strength::Declaration,
            (Some(Linkage::Weak), _) => Strength::Weak,
            (Some(Linkage::Common), Item::Variable(variable)) => Strength::Common(variable.size()),
            _ => Strength::Strong,
        };
        match (strength(id, &symbol), strength(*best, &rival)) {
            (Strength::Strong, Strength::Strong) => return Err(defined_twice(&symbol, &rival)),
            (new, old) if new > old => *best = id,
            _ => {}
        }
    }

    for id in scopes.iter_mut().flat_map(|scope| scope.values_mut()) {
        if let Some(symbol) = Symbol::of(id.of(modules))
            && (symbol.linkage.is_some() || !is_defined(*id, &symbol))
        {
            *id = exported[symbol.name];
        }
        *id = aliases.get(id).copied().unwrap_or(*id);
    }
    Ok(scopes)
}

#[derive(PartialEq, PartialOrd)]
enum Strength {
    Declaration,
    Weak,
    Common(Option<u64>),
    Strong,
}

/// The names of one module, each with the module's own definition if it has one.
fn own(module_index: usize, module: &Module) -> Result<FxHashMap<Name, ItemId>, Diagnostic> {
    let mut scope = FxHashMap::<Name, ItemId>::default();
    for (index, item) in module.items.iter().enumerate() {
        let Some(symbol) = Symbol::of(item) else { continue };
        let id = ItemId { module: module_index, index };
        match scope.entry(symbol.name.clone()) {
            Entry::Vacant(entry) => drop(entry.insert(id)),
            Entry::Occupied(mut entry) if symbol.is_defined => match Symbol::of(&module.items[entry.get().index]) {
                Some(earlier) if earlier.is_defined => return Err(defined_twice(&symbol, &earlier)),
                _ => drop(entry.insert(id)),
            },
            Entry::Occupied(_) => {}
        }
    }
    Ok(scope)
}

/// From the declaration of each alias to the function that it names, which PTX requires its module to define.
fn aliases(modules: &[Module], scopes: &Scopes) -> Result<FxHashMap<ItemId, ItemId>, Diagnostic> {
    let mut aliases = FxHashMap::default();
    for (module, scope) in modules.iter().zip(scopes) {
        for item in &module.items {
            let Item::Alias(alias) = item else { continue };
            let function = |name: &Name, defined: bool| {
                let id = scope.get(name).copied();
                id.filter(|id| matches!(id.of(modules), Item::Function(it) if it.body.is_some() == defined))
            };
            let (Some(name), Some(target)) = (function(&alias.name, false), function(&alias.target, true)) else {
                let message = "an alias joins a declared function to one that the same module defines";
                return Err(Diagnostic::invalid(alias.span, message));
            };
            aliases.insert(name, target);
        }
    }
    Ok(aliases)
}

fn defined_twice(second: &Symbol, first: &Symbol) -> Diagnostic {
    Diagnostic::invalid(second.span, format!("`{}` is defined twice", second.name))
        .related(first.span, "first defined here")
}
