//! Named PTX texts, and places in them.

use std::borrow::Cow;

/// The text of one module, with the name that messages call it by.
#[derive(Clone, Debug)]
pub struct Source<'a> {
    /// A path, or a description such as `module 3`.
    pub name: String,
    /// The PTX.
    pub text: Cow<'a, str>,
}

impl<'a> Source<'a> {
    /// Names a text.
    pub fn new(name: impl Into<String>, text: impl Into<Cow<'a, str>>) -> Self {
        Self { name: name.into(), text: text.into() }
    }

    /// Names the contents of a file or of a C string. Bytes that are not UTF-8 are harmless in a comment, and a parse
    /// error anywhere else.
    pub fn from_bytes(name: impl Into<String>, bytes: &'a [u8]) -> Self {
        Self::new(name, String::from_utf8_lossy(bytes))
    }
}

/// Where a piece of syntax came from.
///
/// All spans compare equal, so that two syntax trees are equal whenever they say the same thing.
#[derive(Clone, Copy, Debug, Default, Eq)]
pub struct Span {
    /// The index of the [`Source`] among those linked together.
    pub source: u32,
    /// The offset of the first byte.
    pub start: u32,
    /// The offset past the last byte.
    pub end: u32,
}

impl Span {
    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { end: last.end, ..self }
    }
}

impl PartialEq for Span {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
