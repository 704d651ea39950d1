//! What the programmer calls a kernel or a variable.

use std::fs::File;
use std::sync::LazyLock;
use std::{fmt, ptr, slice};

use object::elf::ProgramHeader64;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSegment, ObjectSymbol, ReadCache, SymbolKind};

use crate::LaunchShape;
use crate::device::KernelInfo;

/// What GCC appends to a function's name, with a number, to name a region in it.
const REGION: &str = "$_omp_fn$";

/// A kernel's or variable's name as in the source: `solver::step#1` for `__solver_MOD_step$_omp_fn$1`, the second
/// region of `step` in the Fortran module `solver`.
pub fn source_name(symbol: &str) -> String {
    // GCC marks a local or cloned symbol with a dot and a suffix. In PTX the dot becomes a dollar.
    let function = symbol.split(['$', '.', '@']).next().filter(|name| !name.is_empty()).unwrap_or(symbol);
    let demangled = || {
        let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
        cpp_demangle::Symbol::new(function).ok()?.demangle_with_options(&options).ok()
    };
    let name = match function.strip_prefix("__").and_then(|name| name.split_once("_MOD_")) {
        Some((module, name)) => format!("{module}::{name}"),
        None if function == "MAIN__" => "main".to_owned(),
        None => function.starts_with("_Z").then(demangled).flatten().unwrap_or_else(|| function.to_owned()),
    };
    match symbol.split_once(REGION) {
        Some((_, number)) => format!("{name}#{}", number.replace(REGION, ".")),
        None => name,
    }
}

/// A kernel's name and place.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct KernelName {
    pub name: String,
    /// `file:line`, if the program was built with `-g`.
    pub place: Option<String>,
    /// The name in the PTX, which tells apart the instances of a template.
    pub symbol: String,
}

impl KernelName {
    pub fn new(symbol: &str, info: &KernelInfo) -> Self {
        let place = info.source.as_ref().map(|(file, line)| format!("{file}:{line}"));
        Self { name: source_name(symbol), place, symbol: symbol.to_owned() }
    }

    pub fn is_from_gcc(&self) -> bool {
        self.symbol.contains(REGION)
    }

    /// A launch's shape, in OpenACC's words if GCC made the kernel and otherwise in CUDA's.
    pub fn shape(&self, LaunchShape { grid, block, .. }: LaunchShape) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            if self.is_from_gcc() {
                write!(f, "gangs={} workers={} vector={}", grid.x, block.y, block.x)
            } else {
                write!(f, "grid={grid} block={block}")
            }
        })
    }
}

impl fmt::Display for KernelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        // The whole path is in the timeline and in the JSON log.
        self.place.iter().try_for_each(|place| write!(f, " ({})", place.rsplit('/').next().unwrap_or(place)))
    }
}

/// Host memory that the program's symbol table has a name for.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    name: &'static str,
    relation: Relation,
}

#[derive(Clone, Copy, Debug)]
enum Relation {
    /// This many bytes into the variable.
    Inside(usize),
    /// What it points to, as a pointer or an allocatable array does.
    Pointee,
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.relation {
            Relation::Inside(0) => f.write_str(self.name),
            Relation::Inside(offset) => write!(f, "{}+{offset}", self.name),
            Relation::Pointee => write!(f, "*{}", self.name),
        }
    }
}

struct Symbol {
    start: usize,
    size: usize,
    name: String,
}

/// The executable's variables, by address.
static SYMBOLS: LazyLock<Vec<Symbol>> = LazyLock::new(|| read_symbols().unwrap_or_default());

impl Variable {
    /// Looking for a pointer to a smaller copy would take longer than the copy.
    const WORTH_A_SEARCH: usize = 4096;

    /// The executable's global or static variable that holds these bytes, or points to them.
    pub fn at(address: usize, size: usize) -> Option<Self> {
        let before = SYMBOLS[..SYMBOLS.partition_point(|symbol| symbol.start <= address)].last();
        if let Some(symbol) = before.filter(|symbol| address - symbol.start < symbol.size) {
            return Some(Self { name: &symbol.name, relation: Relation::Inside(address - symbol.start) });
        }
        let points_there = |symbol: &&Symbol| {
            let word = ptr::with_exposed_provenance::<usize>(symbol.start);
            // SAFETY: the executable's data is mapped for as long as the process lives.
            symbol.size >= size_of::<usize>() && word.is_aligned() && unsafe { word.read_volatile() } == address
        };
        let symbol = (size >= Self::WORTH_A_SEARCH).then(|| SYMBOLS.iter().find(points_there)).flatten()?;
        Some(Self { name: &symbol.name, relation: Relation::Pointee })
    }
}

fn read_symbols() -> Option<Vec<Symbol>> {
    let cache = ReadCache::new(File::open("/proc/self/exe").ok()?);
    let file = ElfFile64::<LittleEndian, _>::parse(&cache).ok()?;
    // SAFETY: it only reads the auxiliary vector.
    let auxiliary = |key| unsafe { libc::getauxval(key) } as usize;
    let length = auxiliary(libc::AT_PHNUM) * size_of::<ProgramHeader64<LittleEndian>>();
    // SAFETY: the loader keeps the running program's headers mapped.
    let running =
        unsafe { slice::from_raw_parts(ptr::with_exposed_provenance::<u8>(auxiliary(libc::AT_PHDR)), length) };
    // They differ when the program was started through `ld.so`, which is then the executable.
    if running != object::bytes_of_slice(file.elf_program_headers()) {
        return None;
    }
    let base = auxiliary(libc::AT_ENTRY).wrapping_sub(file.entry() as usize);
    let loaded = |start: u64| file.segments().any(|segment| start.wrapping_sub(segment.address()) < segment.size());
    let variables = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Data && symbol.size() > 0);
    let mut symbols: Vec<_> = variables
        .filter(|symbol| symbol.is_definition() && loaded(symbol.address()))
        .filter_map(|symbol| {
            let start = base.wrapping_add(symbol.address() as usize);
            Some(Symbol { start, size: symbol.size() as usize, name: source_name(symbol.name().ok()?) })
        })
        .collect();
    symbols.sort_unstable_by_key(|symbol| symbol.start);
    Some(symbols)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_read_as_in_the_source() {
        for (symbol, name) in [
            ("triad$_omp_fn$0", "triad#0"),
            ("MAIN__$_omp_fn$12", "main#12"),
            ("diffuse$0$_omp_fn$0", "diffuse#0"),
            ("__basin_MOD_find_flux$_omp_fn$1", "basin::find_flux#1"),
            ("_ZN4mesh4stepEPKdi$_omp_fn$0", "mesh::step#0"),
            ("_Z5scaleIfEvPT_i", "scale<float>"),
            ("table.3", "table"),
            ("i", "i"),
            ("$str", "$str"),
        ] {
            assert_eq!(source_name(symbol), name);
        }
    }
}
