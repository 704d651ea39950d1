//! Links several modules into one that holds only what its kernels and chosen variables reach.
//!
//! In the result every symbol has its own name and is declared before it is used. Kernels and kept variables keep
//! their names, and a local symbol whose name is taken gets a suffix. The only symbols left undefined are the
//! [`DEVICE_FUNCTIONS`] and arrays of dynamic shared memory.

mod references;
mod split;
mod symbols;

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::split::split;
use self::symbols::{ItemId, Scopes, Symbol};
use crate::ast::{File, Function, Item, Linkage, Module, Name, Statement, Variable};
use crate::{Diagnostic, Error, Source, Span};

/// The functions that a device provides, which no module needs to define.
pub const DEVICE_FUNCTIONS: &[&str] = &["vprintf", "malloc", "free", "__assertfail"];

/// Some distributions turn the stack protector on by default, and it then reaches the device's code.
const STACK_PROTECTOR_REMEDY: &str = "; devices have no stack protector, so compile with -fno-stack-protector";

/// Which variables stay even if no kernel uses them, so that the host can look them up.
#[derive(Clone, Copy, Debug)]
pub enum Keep<'a> {
    /// Every variable that a module defines.
    AllVariables,
    /// These variables. A name that no module defines is ignored.
    Variables(&'a [&'a str]),
}

/// Parses and links `sources`. The spans in the result refer to them by index.
pub fn link(sources: &[Source], keep: Keep) -> Result<Module, Error> {
    let parsed = sources.iter().zip(0..).map(|(source, index)| crate::parse::parse_nth(source, index));
    parsed
        .collect::<Result<_, _>>()
        .and_then(|modules| link_modules(modules, keep))
        .map_err(|diagnostic| diagnostic.render(sources))
}

fn link_modules(modules: Vec<Module>, keep: Keep) -> Result<Module, Diagnostic> {
    let mut linked = header(&modules)?;
    let mut linker = Linker { scopes: symbols::resolve(&modules)?, modules };
    let roots = linker.roots(keep);
    let reached = linker.reach(&roots)?;
    let names = linker.names(&roots, &reached);
    linked.items = linker.assemble(&reached, &names);
    Ok(linked)
}

/// An empty module with the newest version and target among `modules`.
fn header(modules: &[Module]) -> Result<Module, Diagnostic> {
    let first = modules.iter().find(|module| module.address_size.is_some()).or(modules.first());
    let first = first.ok_or_else(|| Diagnostic::invalid(Span::default(), "there is no PTX to link"))?;
    let mut linked = Module { target: first.target.clone(), items: Vec::new(), ..*first };
    for module in modules {
        if module.address_size.is_some() && module.address_size != first.address_size {
            return Err(Diagnostic::invalid(module.header, "32-bit and 64-bit modules cannot be linked together")
                .related(first.header, "the other one"));
        }
        linked.version = linked.version.max(module.version);
        linked.target = linked.target.max(module.target.clone());
    }
    Ok(linked)
}

struct Linker {
    modules: Vec<Module>,
    scopes: Scopes,
}

impl Linker {
    /// The kernels and the kept variables: first those that other modules can see, then in the order of the sources.
    fn roots(&self, keep: Keep) -> Vec<ItemId> {
        let kept: Option<FxHashSet<&str>> =
            if let Keep::Variables(names) = keep { Some(names.iter().copied().collect()) } else { None };
        let ids = self.scopes.iter().flat_map(|scope| scope.values().copied());
        let roots = ids.filter_map(|id| {
            let symbol = Symbol::of(id.of(&self.modules))?;
            let is_root = match id.of(&self.modules) {
                Item::Function(function) => function.is_kernel,
                _ => kept.as_ref().is_none_or(|kept| kept.contains(symbol.name.as_str())),
            };
            (is_root && symbol.is_defined).then_some((symbol.linkage.is_none(), id))
        });
        roots.collect::<BTreeSet<_>>().into_iter().map(|(_, id)| id).collect()
    }

    /// Calls `visit` on each use of a symbol in the item `id`, with the item that it stands for.
    fn references(&mut self, id: ItemId, mut visit: impl FnMut(&mut Name, Span, ItemId)) {
        let scope = &self.scopes[id.module];
        references::for_each(
            &mut self.modules[id.module].items[id.index],
            |name| scope.contains_key(name),
            |name, span| {
                let target = scope[name];
                visit(name, span, target);
            },
        );
    }

    /// All that `roots` use, each item after those that it uses unless they form a cycle.
    fn reach(&mut self, roots: &[ItemId]) -> Result<Vec<ItemId>, Diagnostic> {
        enum Step {
            Enter(ItemId, Span),
            Leave(ItemId),
        }
        let mut steps: Vec<_> = roots.iter().rev().map(|&id| Step::Enter(id, Span::default())).collect();
        let (mut seen, mut reached) = (FxHashSet::default(), Vec::new());
        while let Some(step) = steps.pop() {
            match step {
                Step::Enter(id, used_at) if seen.insert(id) => {
                    self.require_definition(id, used_at)?;
                    steps.push(Step::Leave(id));
                    self.references(id, |_, span, target| steps.push(Step::Enter(target, span)));
                }
                Step::Enter(..) => {}
                Step::Leave(id) => reached.push(id),
            }
        }
        Ok(reached)
    }

    fn require_definition(&self, id: ItemId, used_at: Span) -> Result<(), Diagnostic> {
        let (kind, name) = match id.of(&self.modules) {
            Item::Function(it) if it.body.is_none() && !DEVICE_FUNCTIONS.contains(&&*it.name) => ("function", &it.name),
            Item::Variable(it) if it.linkage == Some(Linkage::Extern) && !it.is_dynamic_shared() => {
                ("variable", &it.name)
            }
            _ => return Ok(()),
        };
        let remedy = if name.starts_with("__stack_chk_") { STACK_PROTECTOR_REMEDY } else { "" };
        Err(Diagnostic::invalid(used_at, format!("undefined symbol: no module defines the {kind} `{name}`{remedy}")))
    }

    /// A distinct name for each item. Those that are looked up from outside choose first.
    fn names(&self, roots: &[ItemId], reached: &[ItemId]) -> FxHashMap<ItemId, Name> {
        let symbol = |id: &ItemId| Some((*id, Symbol::of(id.of(&self.modules))?));
        let undefined = reached.iter().filter_map(symbol).filter(|(_, symbol)| !symbol.is_defined);
        let rest = roots.iter().chain(reached).filter_map(symbol);
        let wanted: FxHashSet<&Name> = reached.iter().filter_map(symbol).map(|(_, symbol)| symbol.name).collect();
        let (mut names, mut taken) = (FxHashMap::default(), FxHashSet::default());
        for (id, symbol) in undefined.chain(rest) {
            names.entry(id).or_insert_with(|| {
                let mut name = symbol.name.clone();
                while taken.contains(&name) || (name != *symbol.name && wanted.contains(&name)) {
                    name = smol_str::format_smolstr!("{name}$m{}", id.module);
                }
                taken.insert(name.clone());
                name
            });
        }
        names
    }

    /// Moves the reached items out of their modules under their new names: files, declarations, variables, functions.
    fn assemble(mut self, reached: &[ItemId], names: &FxHashMap<ItemId, Name>) -> Vec<Item> {
        let mut files = Files::of(&self.modules);
        let (mut declarations, mut variables, mut functions) = (Vec::new(), Vec::new(), Vec::new());
        let (mut placed, mut used_early) = (FxHashSet::default(), FxHashSet::default());
        for &id in reached {
            placed.insert(id);
            let from_variable = matches!(id.of(&self.modules), Item::Variable(_));
            self.references(id, |name, _, target| {
                name.clone_from(&names[&target]);
                if from_variable && !placed.contains(&target) {
                    used_early.insert(target);
                }
            });
            let name = names[&id].clone();
            match std::mem::replace(&mut self.modules[id.module].items[id.index], Item::Pragma(String::new())) {
                Item::Function(mut function) => {
                    let mut body = function.body.take();
                    body.iter_mut().for_each(|body| files.renumber(id.module, body));
                    let linkage = if body.is_some() { function.linkage } else { Some(Linkage::Extern) };
                    let declaration = Function { name, linkage, ..function };
                    if body.is_some() {
                        functions.push(Item::Function(Function { body, ..declaration.clone() }));
                    }
                    declarations.push(Item::Function(declaration));
                }
                Item::Variable(mut variable) => {
                    variable.name = name;
                    if used_early.contains(&id) {
                        // PTX can declare a variable ahead only as the `.extern` of a `.visible` one.
                        variable.linkage = Some(Linkage::Visible);
                        let ahead = Variable { linkage: Some(Linkage::Extern), initializer: None, ..variable.clone() };
                        declarations.push(Item::Variable(ahead));
                    }
                    variables.push(Item::Variable(variable));
                }
                Item::Alias(_) | Item::File(_) | Item::Pragma(_) => {}
            }
        }
        [files.items, declarations, variables, functions].into_iter().flatten().collect()
    }
}

/// The `.file` directives of the linked module.
struct Files {
    /// The path for each module and its own number for a file.
    paths: FxHashMap<(usize, u32), Name>,
    numbers: FxHashMap<Name, u32>,
    items: Vec<Item>,
}

impl Files {
    fn of(modules: &[Module]) -> Self {
        let mut paths = FxHashMap::default();
        for (module_index, module) in modules.iter().enumerate() {
            for item in &module.items {
                if let Item::File(file) = item {
                    paths.insert((module_index, file.index), Name::new(&file.path));
                }
            }
        }
        Self { paths, numbers: FxHashMap::default(), items: Vec::new() }
    }

    /// Gives each `.loc` its file's new number, and drops those that name no file.
    fn renumber(&mut self, module: usize, body: &mut Vec<Statement>) {
        body.retain_mut(|statement| {
            let Statement::Location(location) = statement else { return true };
            let Some(path) = self.paths.get(&(module, location.file)) else { return false };
            location.file = *self.numbers.entry(path.clone()).or_insert_with(|| {
                let index = self.items.len() as u32 + 1;
                self.items.push(Item::File(File { index, path: path.to_string() }));
                index
            });
            true
        });
    }
}
