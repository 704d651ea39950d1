//! Tells PTX from NVIDIA's binary formats, and takes the PTX out of a fatbin.
//!
//! A fatbin is a 16-byte header and then entries, each a header and a payload of PTX or machine code. NVIDIA does not
//! document the format; the tests hold this reader to the output of its `fatbinary` tool.

use std::borrow::Cow;
use std::io::Read;

use crate::MAX_SOURCE_BYTES;

/// The first four bytes of a fatbin.
pub const MAGIC: [u8; 4] = 0xba55_ed50u32.to_le_bytes();

/// The length of the header from which [`length`] tells the length of the whole.
pub const HEADER_BYTES: usize = 16;

const KIND_PTX: u64 = 1;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
/// No LZ4 block expands by more than this.
const LZ4_MAX_RATIO: usize = 255;

/// What a file given to the module loader holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Anything that is neither of the others.
    Ptx,
    /// An ELF file: machine code for one GPU architecture.
    Cubin,
    /// A bundle of cubins and PTX.
    Fatbin,
}

impl Format {
    /// Judges by the first four bytes.
    pub fn of(bytes: &[u8]) -> Self {
        match bytes.first_chunk() {
            Some(&MAGIC) => Format::Fatbin,
            Some(b"\x7fELF") => Format::Cubin,
            _ => Format::Ptx,
        }
    }
}

/// Why a module yields no PTX.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The module is a cubin.
    #[error("this is a cubin, which holds only GPU machine code; build PTX instead (`nvcc -ptx`)")]
    Cubin,
    /// The module is a fatbin of cubins.
    #[error(
        "this fatbin holds only GPU machine code and no PTX; add some (`nvcc -gencode arch=compute_75,code=compute_75`)"
    )]
    NoPtx,
    /// The fatbin is cut short or its fields disagree.
    #[error("this fatbin is damaged: {0}")]
    Damaged(&'static str),
    /// The PTX is longer than [`MAX_SOURCE_BYTES`].
    #[error("the PTX in this fatbin is longer than {MAX_SOURCE_BYTES} bytes")]
    TooLong,
}

const TRUNCATED: Error = Error::Damaged("it is cut short");

/// The PTX of a module in any [`Format`]. Of several in a fatbin it is the one for the oldest architecture, which uses
/// the fewest special instructions.
pub fn ptx(module: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
    match Format::of(module) {
        Format::Ptx => return Ok(Cow::Borrowed(module)),
        Format::Cubin => return Err(Error::Cubin),
        Format::Fatbin => {}
    }
    let mut rest = module.get(field::<2>(module, 6)?..length(module)?).ok_or(TRUNCATED)?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let (header, body) = rest.split_at_checked(field::<4>(rest, 4)?).ok_or(TRUNCATED)?;
        let (payload, next) = body.split_at_checked(field::<8>(header, 8)?).ok_or(TRUNCATED)?;
        if field::<2>(header, 0)? as u64 == KIND_PTX {
            entries.push((field::<4>(header, 28)?, header, payload));
        }
        rest = next;
    }
    let (_, header, payload) = entries.into_iter().min_by_key(|entry| entry.0).ok_or(Error::NoPtx)?;
    let mut text = unpack(header, payload)?;
    text.truncate(memchr::memchr(0, &text).unwrap_or(text.len()));
    Ok(Cow::Owned(text))
}

/// The length in bytes of the fatbin that starts with `header`.
pub fn length(header: &[u8]) -> Result<usize, Error> {
    field::<2>(header, 6)?.checked_add(field::<8>(header, 8)?).ok_or(TRUNCATED)
}

fn unpack(header: &[u8], payload: &[u8]) -> Result<Vec<u8>, Error> {
    let flags = field::<8>(header, 40)? as u64;
    if flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 {
        return Ok(payload.to_vec());
    }
    let packed = payload.get(..field::<4>(header, 16)?).ok_or(TRUNCATED)?;
    let length = field::<8>(header, 56)?;
    if length > MAX_SOURCE_BYTES {
        return Err(Error::TooLong);
    }
    let text = if flags & FLAG_LZ4 != 0 {
        lz4_flex::block::decompress(packed, length.min(packed.len() * LZ4_MAX_RATIO)).ok()
    } else {
        let mut text = Vec::new();
        let decoder = ruzstd::decoding::StreamingDecoder::new(packed).ok();
        decoder.and_then(|decoder| decoder.take(length as u64).read_to_end(&mut text).ok()).map(|_| text)
    };
    text.filter(|text| text.len() == length).ok_or(Error::Damaged("its PTX does not decompress"))
}

/// The little-endian field of `N` bytes at `offset`.
fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<usize, Error> {
    let field: &[u8; N] = bytes.get(offset..).and_then(<[u8]>::first_chunk).ok_or(TRUNCATED)?;
    Ok(field.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)))
}
