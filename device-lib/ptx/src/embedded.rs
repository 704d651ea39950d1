//! Reads the offload images that GCC has put into a program or shared library, without running it.
//!
//! An image's header has no symbol in a stripped file, so it is found by its shape: a pointer to a table of pointers to
//! PTX, then the tables of variables and kernels, each pointer followed by a count.

use std::cell::Cell;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectKind, ObjectSegment};
use rustc_hash::FxHashMap;

use crate::Source;

/// Each of GCC's modules opens with this comment.
pub const PREAMBLE: &str = "// BEGIN PREAMBLE";

/// The modules of a text in which each but the first starts with a line of [`PREAMBLE`].
pub fn concatenated(text: &str) -> impl Iterator<Item = &str> {
    let starts = text.match_indices(PREAMBLE).map(|(start, _)| start).filter(|&start| text[..start].ends_with('\n'));
    let first_module = text.find(".version").unwrap_or(text.len());
    let ends = starts.filter(move |&start| start > first_module).chain([text.len()]);
    ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end)..end]))
}

/// Linkers make about four.
const MAX_SEGMENTS: usize = 64;

/// The device code of one link.
#[derive(Clone, Debug)]
pub struct Image<'a> {
    /// The modules, named `module 1` and so on.
    pub sources: Vec<Source<'a>>,
    /// The variables that the host maps.
    pub variables: Vec<&'a str>,
    /// The kernels that the host launches.
    pub kernels: Vec<Kernel<'a>>,
}

/// A kernel, with the dimensions that the compiler has fixed. An OpenACC kernel always has a vector length, and an
/// OpenMP kernel has none of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel<'a> {
    /// Its symbol.
    pub name: &'a str,
    /// `num_gangs`.
    pub gangs: Option<u32>,
    /// `num_workers`.
    pub workers: Option<u32>,
    /// `vector_length`.
    pub vector: Option<u32>,
}

/// Why a file's images cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The file is not an executable or library that oxacc could serve.
    #[error("this is not a 64-bit ELF program or library: {0}")]
    NotElf(object::Error),
    /// An image's tables lead outside the file.
    #[error("its offload image is damaged")]
    Damaged,
}

/// The images in the bytes of an ELF file. A program has at most one of its own, and a library likewise.
pub fn images(file: &[u8]) -> Result<Vec<Image<'_>>, Error> {
    let memory = Memory::new(file).map_err(Error::NotElf)?;
    let is_module = |pointer: u64| Some(memory.at(memory.word(pointer)?)?.starts_with(PREAMBLE.as_bytes()));
    let may_hold_pointers =
        |address: &u64| memory.with_pointers.iter().any(|&(start, length)| address.wrapping_sub(start) < length);
    let is_header = |&address: &u64| memory.word(address).filter(may_hold_pointers).and_then(is_module) == Some(true);
    let words = memory
        .with_pointers
        .iter()
        .flat_map(|&(start, length)| (0..length).step_by(8).map(move |offset| start.wrapping_add(offset) & !7));
    // Some other number may happen to be such an address, but good tables will not follow it.
    let candidates: Vec<_> = words.filter(is_header).collect();
    let images: Vec<_> = candidates.iter().filter_map(|&header| memory.image(header)).collect();
    if images.is_empty() && !candidates.is_empty() { Err(Error::Damaged) } else { Ok(images) }
}

/// A file as the dynamic loader would lay it out at address zero.
struct Memory<'a> {
    /// In the order of their addresses.
    segments: Vec<(u64, &'a [u8])>,
    /// The start and length of the segments that can hold a header. In a relocatable file those are the writable ones,
    /// which leaves out the table of relocations, with its own pointers to pointers.
    with_pointers: Vec<(u64, u64)>,
    relocated: FxHashMap<u64, u64>,
    /// How many more bytes may be read as text, so that tables which repeat themselves cannot take long.
    budget: Cell<usize>,
}

impl<'a> Memory<'a> {
    fn new(file: &'a [u8]) -> Result<Self, object::Error> {
        let elf = ElfFile64::<LittleEndian>::parse(file)?;
        let (mut segments, mut with_pointers, mut unclaimed) = (Vec::new(), Vec::new(), file.len());
        for segment in elf.segments().take(MAX_SEGMENTS) {
            let bytes = segment.data()?;
            if let Some(rest) = unclaimed.checked_sub(bytes.len()) {
                unclaimed = rest;
                segments.push((segment.address(), bytes));
                if elf.kind() != ObjectKind::Dynamic || segment.permissions().writable() {
                    with_pointers.push((segment.address(), bytes.len() as u64));
                }
            }
        }
        segments.sort_unstable_by_key(|&(start, _)| start);
        let relocations = elf.dynamic_relocations().into_iter().flatten().take(file.len());
        let relative = relocations
            .filter(|(_, it)| it.target() == object::RelocationTarget::Absolute && !it.has_implicit_addend());
        let relocated = relative.map(|(address, it)| (address, it.addend().cast_unsigned())).collect();
        Ok(Self { segments, with_pointers, relocated, budget: Cell::new(2 * file.len()) })
    }

    /// The bytes from `address` to the end of its segment.
    fn at(&self, address: u64) -> Option<&'a [u8]> {
        let (start, bytes) = self.segments[..self.segments.partition_point(|&(start, _)| start <= address)].last()?;
        bytes.get(usize::try_from(address - start).ok()?..)
    }

    fn word(&self, address: u64) -> Option<u64> {
        let stored = u64::from_le_bytes(*self.at(address)?.first_chunk()?);
        Some(self.relocated.get(&address).copied().unwrap_or(stored))
    }

    /// The C string that the word at `address` points to.
    fn string(&self, address: u64) -> Option<&'a [u8]> {
        let bytes = self.at(self.word(address)?)?;
        let length = memchr::memchr(0, bytes)?;
        self.budget.set(self.budget.get().checked_sub(length + 1)?);
        Some(&bytes[..length])
    }

    fn name(&self, address: u64) -> Option<&'a str> {
        str::from_utf8(self.string(address)?).ok()
    }

    /// Reads each entry of the table whose pointer and count are at `address`.
    fn table<T>(&self, address: u64, stride: u64, entry: impl Fn(u64, u64) -> Option<T>) -> Option<Vec<T>> {
        let (first, count) = (self.word(address)?, self.word(address.wrapping_add(8))? as u32);
        (0..count.into()).map(|index| entry(index, first.wrapping_add(index * stride))).collect()
    }

    fn image(&self, header: u64) -> Option<Image<'a>> {
        let source = |index, entry| Some(Source::from_bytes(format!("module {}", index + 1), self.string(entry)?));
        let kernel = |_, entry: u64| {
            let dims = self.word(entry.wrapping_add(8))?;
            let [gangs, workers, vector] =
                [0, 16, 32].map(|shift| Some(u32::from((dims >> shift) as u16)).filter(|&size| size != 0));
            Some(Kernel { name: self.name(entry)?, gangs, workers, vector })
        };
        Some(Image {
            sources: self.table(header, 16, source)?,
            variables: self.table(header.wrapping_add(16), 8, |_, entry| self.name(entry))?,
            kernels: self.table(header.wrapping_add(32), 16, kernel)?,
        })
    }
}
