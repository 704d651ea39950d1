//! Finds the PTX that GCC has put into a program or shared library.

use crate::Source;

/// GCC stores each module as a C string that opens with this comment.
const PREAMBLE: &[u8] = b"// BEGIN PREAMBLE";

/// The modules in the bytes of `program`, in order, named `module 1` and so on.
pub fn modules(program: &[u8]) -> Vec<Source<'_>> {
    let strings = memchr::memmem::find_iter(program, PREAMBLE).scan(0, |end, start| {
        let is_new = start >= *end;
        if is_new {
            *end = memchr::memchr(0, &program[start..]).map_or(program.len(), |length| start + length);
        }
        Some(is_new.then(|| &program[start..*end]))
    });
    let texts = strings.flatten().filter(|text| text[PREAMBLE.len()..].trim_ascii_start().starts_with(b".version"));
    texts.zip(1..).map(|(text, number)| Source::from_bytes(format!("module {number}"), text)).collect()
}
