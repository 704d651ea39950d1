//! Keys: hashes of everything that decides what the compiled code is.

use std::fmt;

/// The name of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(blake3::Hash);

impl Key {
    /// Starts a key for one `kind` of entry. The version of oxacc is part of every key.
    pub fn builder(kind: &str) -> KeyBuilder {
        KeyBuilder(blake3::Hasher::new()).with(env!("CARGO_PKG_VERSION")).with(kind)
    }

    /// The key's bytes, to make it a part of another key.
    pub fn as_bytes(&self) -> &[u8; blake3::OUT_LEN] {
        self.0.as_bytes()
    }

    /// Ties `bytes` to this key, so that an entry under another's name does not verify.
    pub(crate) fn checksum(&self, bytes: &[u8]) -> [u8; blake3::OUT_LEN] {
        blake3::keyed_hash(self.as_bytes(), bytes).into()
    }

    pub(crate) fn is_name(name: &str) -> bool {
        blake3::Hash::from_hex(name).is_ok()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Collects the parts of a [`Key`].
#[derive(Clone, Debug)]
#[must_use]
pub struct KeyBuilder(blake3::Hasher);

impl KeyBuilder {
    /// Adds one part. Parts are delimited: `"ab", "c"` and `"a", "bc"` give different keys.
    pub fn with(mut self, part: impl AsRef<[u8]>) -> Self {
        let part = part.as_ref();
        self.0.update(&(part.len() as u64).to_le_bytes()).update(part);
        self
    }

    /// The key of the parts so far.
    pub fn finish(&self) -> Key {
        Key(self.0.finalize())
    }
}
