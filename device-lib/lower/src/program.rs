//! Lowers a linked module: names everything at module scope first, then fills in variables and function bodies.

use std::cell::OnceCell;

use oxacc_ir::{FileId, Function, FunctionId, Module, SystemCall, Type, VariableId};
use oxacc_ptx::{Diagnostic, Source, Span, ast};
use rustc_hash::FxHashMap;

use crate::problem::Result;
use crate::spelling::{SYSTEM_CALLS, meaning, signature_of};
use crate::{function, signature, variable};

/// What a name at module scope stands for.
#[derive(Clone, Copy)]
pub(crate) enum Global {
    Variable(VariableId),
    Function(FunctionId),
    System(SystemCall),
}

/// The module being built, and what every function needs to know about it.
pub(crate) struct Program<'a> {
    pub module: Module,
    pub globals: FxHashMap<&'a str, Global>,
    pub files: FxHashMap<u32, FileId>,
    /// The total length of the variables' initial values so far.
    pub initialized_bytes: u64,
    sources: &'a [Source<'a>],
    line_ends: Vec<OnceCell<Vec<u32>>>,
}

pub(crate) fn lower(linked: &ast::Module, sources: &[Source]) -> std::result::Result<Module, Diagnostic> {
    let mut program = Program {
        module: Module::default(),
        globals: FxHashMap::default(),
        files: FxHashMap::default(),
        initialized_bytes: 0,
        sources,
        line_ends: vec![OnceCell::new(); sources.len()],
    };
    let (mut variables, mut functions) = (Vec::new(), Vec::new());
    for item in &linked.items {
        match item {
            ast::Item::File(file) => {
                program.files.insert(file.index, program.module.files.push(file.path.clone()));
            }
            ast::Item::Variable(it) if it.linkage != Some(ast::Linkage::Extern) || it.is_dynamic_shared() => {
                let id = program.add_variable(it, it.name.to_string()).map_err(|problem| problem.at(it.span))?;
                program.globals.insert(&it.name, Global::Variable(id));
                variables.push((id, it));
            }
            ast::Item::Function(it) if it.body.is_some() => {
                let id = program.module.functions.push(signature::declare(it).map_err(|problem| problem.at(it.span))?);
                program.globals.insert(&it.name, Global::Function(id));
                functions.push((id, it));
            }
            ast::Item::Function(it) if let Some(call) = meaning(SYSTEM_CALLS, &it.name) => {
                program.globals.entry(&it.name).or_insert(Global::System(call));
            }
            _ => {}
        }
    }
    for (id, source) in variables {
        variable::initialize(&mut program, id, source).map_err(|problem| problem.at(source.span))?;
    }
    for (id, source) in functions {
        // The empty function stays in the module meanwhile, so that a recursive call finds its signature.
        let mut function = program.module.functions[id].clone();
        function::lower(&mut program, &mut function, source)?;
        oxacc_ir::ssa::promote_registers(&mut function);
        program.module.functions[id] = function;
    }
    Ok(program.module)
}

impl Program<'_> {
    /// Adds a variable, as yet without its initial value.
    pub fn add_variable(&mut self, source: &ast::Variable, name: String) -> Result<VariableId> {
        Ok(self.module.variables.push(variable::declare(source, name)?))
    }

    /// The function to take the address of. One that the device provides has none, so it gets a wrapper.
    pub fn addressable(&mut self, name: &str) -> Option<FunctionId> {
        match self.globals.get_mut(name)? {
            Global::Variable(_) => None,
            Global::Function(id) => Some(*id),
            global @ &mut Global::System(call) => {
                let id = self.module.functions.push(wrapper(name, call));
                *global = Global::Function(id);
                Some(id)
            }
        }
    }

    /// The line on which `span` starts.
    pub fn line(&self, span: Span) -> u32 {
        let Some(source) = self.sources.get(span.source as usize) else { return 0 };
        let ends = self.line_ends[span.source as usize]
            .get_or_init(|| source.text.match_indices('\n').map(|(offset, _)| offset as u32).collect());
        ends.partition_point(|&end| end < span.start) as u32 + 1
    }
}

fn wrapper(name: &str, call: SystemCall) -> Function {
    let (parameters, returns) = signature_of(call);
    let mut function = Function::new(format!("{name}$wrapper"), parameters, returns);
    let (entry, arguments) = (function.entry, function.params().to_vec());
    let mut b = oxacc_ir::Builder::new(&mut function, entry);
    let result = b.inst(oxacc_ir::Op::CallSystem(call), returns, &arguments);
    b.terminate(oxacc_ir::Terminator::Return((returns != Type::Void).then_some(result)));
    function
}
