//! Loads one of our object files into executable memory.
//!
//! They are simple: position independent, with no writable data, and calling out only to functions.

use std::collections::BTreeMap;
use std::error::Error;

use object::elf::{R_X86_64_64, R_X86_64_PC32, R_X86_64_PLT32};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionKind};
use oxacc_machine::Pages;

type File<'a> = ElfFile64<'a, LittleEndian>;

/// `jmp [rip]`, followed by the address to jump to.
const JUMP: [u8; 6] = [0xff, 0x25, 0, 0, 0, 0];

/// Machine code, ready to call.
pub struct Code {
    pages: Pages,
    /// The offset and size of each global symbol.
    symbols: BTreeMap<String, (usize, usize)>,
    /// The file, for its table of lines.
    object: Vec<u8>,
}

impl Code {
    /// Loads an object file whose undefined symbols `resolve` finds.
    pub fn load(object: Vec<u8>, resolve: fn(&str) -> Option<*const ()>) -> Result<Self, String> {
        Self::link(object, resolve).map_err(|error| format!("cannot load its machine code: {error}"))
    }

    fn link(object: Vec<u8>, resolve: fn(&str) -> Option<*const ()>) -> Result<Self, Box<dyn Error>> {
        let file = File::parse(&*object)?;
        let mut sections: Vec<_> = file.sections().filter(|section| is_loaded(section.kind())).collect();
        sections.sort_by_key(|section| section.kind() != SectionKind::Text);
        let (mut image, mut starts) = (Vec::new(), BTreeMap::new());
        for section in &sections {
            image.resize(image.len().next_multiple_of(section.align().max(1) as usize), 0);
            starts.insert(section.index().0, image.len());
            image.extend(section.data()?);
        }

        let (mut offsets, mut symbols) = (BTreeMap::new(), BTreeMap::new());
        for symbol in file.symbols() {
            let name = symbol.name()?;
            if let Some(start) = symbol.section_index().and_then(|section| starts.get(&section.0)) {
                let offset = start + symbol.address() as usize;
                offsets.insert(symbol.index().0, offset);
                symbols.extend(symbol.is_global().then(|| (name.to_owned(), (offset, symbol.size() as usize))));
            } else if symbol.is_undefined() {
                let function = resolve(name).ok_or_else(|| format!("it calls {name}"))?;
                offsets.insert(symbol.index().0, image.len());
                image.extend(JUMP.into_iter().chain(function.expose_provenance().to_le_bytes()));
            }
        }

        let pages = Pages::new(image.len())?;
        for section in &sections {
            for (offset, relocation) in section.relocations() {
                let place = starts[&section.index().0] + offset as usize;
                let RelocationTarget::Symbol(symbol) = relocation.target() else { Err("a relocation has no symbol")? };
                let target = *offsets.get(&symbol.0).ok_or("it refers to writable data")? as i64 + relocation.addend();
                let bytes = match relocation.flags() {
                    RelocationFlags::Elf { r_type: R_X86_64_PC32 | R_X86_64_PLT32 } => {
                        &i32::try_from(target - place as i64)?.to_le_bytes()[..]
                    }
                    RelocationFlags::Elf { r_type: R_X86_64_64 } => {
                        &(pages.start().addr() as i64 + target).to_le_bytes()
                    }
                    other => Err(format!("it has a relocation of {other:?}"))?,
                };
                image[place..][..bytes.len()].copy_from_slice(bytes);
            }
        }
        // SAFETY: the pages are ours, and at least as large as the image.
        let failed = unsafe {
            pages.start().copy_from_nonoverlapping(image.as_ptr(), image.len());
            libc::mprotect(pages.start().cast(), pages.size(), libc::PROT_READ | libc::PROT_EXEC) != 0
        };
        if failed {
            return Err(std::io::Error::last_os_error().into());
        }
        drop(sections);
        Ok(Self { pages, symbols, object })
    }

    /// Where a symbol is.
    pub fn address(&self, name: &str) -> Option<*const u8> {
        self.symbols.get(name).map(|&(offset, _)| self.pages.start().wrapping_add(offset).cast_const())
    }

    /// The contents of an array of `i32`, or nothing if there is no such symbol.
    pub fn words(&self, name: &str) -> &[u32] {
        let Some(start) = self.address(name) else { return &[] };
        // SAFETY: the symbol lies within the pages, which never change, and LLVM aligned it for its type.
        unsafe { std::slice::from_raw_parts(start.cast(), self.symbols[name].1 / size_of::<u32>()) }
    }

    /// The line that LLVM recorded for the instruction at an address.
    pub fn line_at(&self, address: usize) -> Option<u32> {
        let offset = address.checked_sub(self.pages.start().addr()).filter(|&offset| offset < self.pages.size())?;
        let lines = File::parse(&*self.object).ok()?.section_by_name(".debug_line")?.data().ok()?;
        let program =
            gimli::DebugLine::new(lines, gimli::LittleEndian).program(gimli::DebugLineOffset(0), 8, None, None);
        // All code is in one section, which comes first, so the table's addresses are offsets into the image.
        let (mut rows, mut line) = (program.ok()?.rows(), None);
        while let Some((_, row)) = rows.next_row().ok()?.filter(|(_, row)| row.address() <= offset as u64) {
            line = row.line().filter(|_| !row.end_sequence());
        }
        line?.get().try_into().ok()
    }
}

fn is_loaded(kind: SectionKind) -> bool {
    use SectionKind::*;
    matches!(kind, Text | Data | ReadOnlyData | ReadOnlyDataWithRel | ReadOnlyString)
}
