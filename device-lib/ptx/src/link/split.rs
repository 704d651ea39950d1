//! Takes a linked module apart again.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::references;
use super::symbols::Symbol;
use crate::ast::{Function, Item, Linkage, Module, Name, Variable};

/// One module for each source that has a definition in `linked`. Each declares what it uses from the others.
pub fn split(mut linked: Module) -> Vec<Module> {
    let (files, mut items): (Vec<_>, Vec<_>) =
        std::mem::take(&mut linked.items).into_iter().partition(|item| Symbol::of(item).is_none());
    // A definition comes after its declaration, and so replaces it here.
    let mut symbols = FxHashMap::<Name, (Option<u32>, Item)>::default();
    for (item, symbol) in items.iter().filter_map(|item| Some((item, Symbol::of(item)?))) {
        symbols.insert(symbol.name.clone(), (symbol.is_defined.then_some(symbol.span.source), external(item)));
    }
    let home = |item: &Item| symbols[Symbol::of(item)?.name].0;

    let mut imports = BTreeMap::<u32, BTreeSet<Name>>::new();
    for item in &mut items {
        let Some(source) = home(item) else { continue };
        let needs = imports.entry(source).or_default();
        let is_foreign = |name: &str| symbols.get(name).is_some_and(|(home, _)| *home != Some(source));
        references::for_each(item, is_foreign, |name, _| _ = needs.insert(name.clone()));
    }
    let exported: BTreeSet<&Name> = imports.values().flatten().collect();

    let declared = |names: &BTreeSet<Name>| names.iter().map(|name| symbols[name].1.clone()).collect::<Vec<_>>();
    let mut parts: BTreeMap<_, _> =
        imports.iter().map(|(&source, names)| (source, [files.clone(), declared(names)].concat())).collect();
    for mut item in items {
        let Some(part) = home(&item).and_then(|source| parts.get_mut(&source)) else { continue };
        if let Item::Function(Function { name, linkage, .. }) | Item::Variable(Variable { name, linkage, .. }) =
            &mut item
            && exported.contains(name)
        {
            linkage.get_or_insert(Linkage::Visible);
        }
        part.push(item);
    }
    parts.into_values().map(|items| Module { items, ..linked.clone() }).collect()
}

/// How another module declares `item`.
fn external(item: &Item) -> Item {
    let linkage = Some(Linkage::Extern);
    match item {
        Item::Function(Function { is_kernel, name, signature, span, .. }) => Item::Function(Function {
            linkage,
            is_kernel: *is_kernel,
            name: name.clone(),
            signature: signature.clone(),
            body: None,
            span: *span,
        }),
        Item::Variable(variable) => Item::Variable(Variable { linkage, initializer: None, ..variable.clone() }),
        other => other.clone(),
    }
}
