//! Lays the user's file and variables over the defaults, one key at a time, so that an error can name its place.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs, io};

use serde::Deserialize;
use serde::de::IntoDeserializer;
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use super::{DEFAULTS, Settings};
use crate::environment;

const PREFIX: &str = "OXACC_";
const FILE_VARIABLE: &str = "OXACC_CONFIG";

/// Where a setting's value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// `config.toml`.
    Default,
    /// A line of the user's file.
    File(PathBuf, usize),
    /// An environment variable.
    Variable(String),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::File(path, line) => write!(f, "{}:{line}", path.display()),
            Self::Variable(name) => f.write_str(name),
        }
    }
}

/// One setting in force.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its dotted key.
    pub key: String,
    /// Its value.
    pub value: Value,
    /// Where the value came from.
    pub origin: Origin,
}

/// Why the settings could not be read.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message describes its fields")]
pub enum SettingsError {
    #[error("cannot read the settings file {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{origin}: {message}")]
    Syntax { origin: Origin, message: String },
    #[error("{origin}: unknown setting `{key}`; the nearest is `{nearest}`")]
    UnknownKey { origin: Origin, key: String, nearest: String },
    #[error("{origin}: bad value for `{key}`: {message}")]
    BadValue { origin: Origin, key: String, message: String },
}

/// The variable that sets a key: `cpu.threads` is `OXACC_CPU_THREADS`.
pub fn variable_name(key: &str) -> String {
    format!("{PREFIX}{}", key.replace(['.', '-'], "_").to_uppercase())
}

/// What a user has said about the settings.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// The settings file's path and text.
    pub file: Option<(PathBuf, String)>,
    /// The `OXACC_*` variables.
    pub variables: BTreeMap<String, OsString>,
}

impl Sources {
    /// Reads this process's environment and the file that it names. A setuid program takes neither.
    pub fn of_process() -> Result<Self, SettingsError> {
        if environment::is_privileged() {
            return Ok(Self::default());
        }
        let variables = env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
            .filter(|(name, value)| name.starts_with(PREFIX) && name != FILE_VARIABLE && !value.is_empty())
            .collect();
        let file = match environment::variable(FILE_VARIABLE) {
            Some(path) => Some(PathBuf::from(path)),
            None => default_file().filter(|path| path.exists()),
        };
        let file = file.map(|path| match fs::read_to_string(&path) {
            Ok(text) => Ok((path, text)),
            Err(source) => Err(SettingsError::Unreadable { path, source }),
        });
        Ok(Self { file: file.transpose()?, variables })
    }

    /// The settings, and a list of every key with the origin of its value.
    pub fn resolve(&self) -> Result<(Settings, Vec<Entry>), SettingsError> {
        let mut layers = Layers::defaults();
        if let Some((path, text)) = &self.file {
            layers.apply_file(path, text)?;
        }
        for (name, value) in &self.variables {
            layers.apply_variable(name, value)?;
        }
        let settings = layers.settings().expect("each value was checked when it was set");
        Ok((settings, layers.entries))
    }
}

fn default_file() -> Option<PathBuf> {
    let folder =
        environment::folder("XDG_CONFIG_HOME").or_else(|| Some(environment::folder("HOME")?.join(".config")))?;
    Some(folder.join("oxacc/config.toml"))
}

/// Calls `visit` with the dotted key, offset and value of everything in `table` that is not itself a table.
fn visit_leaves<E>(
    table: DeTable<'_>,
    prefix: &str,
    visit: &mut impl FnMut(String, usize, Result<Value, toml::de::Error>) -> Result<(), E>,
) -> Result<(), E> {
    let mut items: Vec<_> = table.into_iter().collect();
    items.sort_by_key(|(name, _)| name.span().start);
    for (name, value) in items {
        let key = format!("{prefix}{}", name.get_ref());
        match value.get_ref() {
            DeValue::Table(inner) => visit_leaves(inner.clone(), &format!("{key}."), visit)?,
            _ => visit(key, name.span().start, Value::deserialize(value.into_deserializer()))?,
        }
    }
    Ok(())
}

struct Layers {
    entries: Vec<Entry>,
}

impl Layers {
    fn defaults() -> Self {
        let mut entries = Vec::new();
        let table = DeTable::parse(DEFAULTS).expect("config.toml is TOML").into_inner();
        visit_leaves(table, "", &mut |key, _, value| {
            value.map(|value| entries.push(Entry { key, value, origin: Origin::Default }))
        })
        .expect("config.toml's values are valid");
        Self { entries }
    }

    fn apply_file(&mut self, path: &Path, text: &str) -> Result<(), SettingsError> {
        let origin_at = |offset| {
            let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            Origin::File(path.to_owned(), line)
        };
        let syntax = |offset, error: toml::de::Error| SettingsError::Syntax {
            origin: origin_at(error.span().map_or(offset, |span| span.start)),
            message: error.message().to_owned(),
        };
        let table = DeTable::parse(text).map_err(|error| syntax(0, error))?.into_inner();
        visit_leaves(table, "", &mut |key, offset, value| {
            let origin = origin_at(offset);
            match self.entries.iter().position(|entry| entry.key == key) {
                Some(index) => self.set(index, value.map_err(|error| syntax(offset, error))?, origin),
                None => Err(SettingsError::UnknownKey { origin, nearest: self.nearest(&key, str::to_owned).1, key }),
            }
        })
    }

    fn apply_variable(&mut self, name: &str, value: &OsString) -> Result<(), SettingsError> {
        let origin = Origin::Variable(name.to_owned());
        let Some(index) = self.entries.iter().position(|entry| variable_name(&entry.key) == name) else {
            // Scripts keep variables of their own under our prefix, so only a near miss is taken for a mistake.
            return match self.nearest(name, variable_name) {
                (0..=2, nearest) => Err(SettingsError::UnknownKey { origin, key: name.to_owned(), nearest }),
                _ => Ok(()),
            };
        };
        let Entry { key, value: default, .. } = &self.entries[index];
        match value.to_str().ok_or_else(|| "it is not UTF-8".to_owned()).and_then(|text| parse_like(default, text)) {
            Ok(value) => self.set(index, value, origin),
            Err(message) => Err(SettingsError::BadValue { origin, key: key.clone(), message }),
        }
    }

    /// The key closest to `wrong` when keys are spelled by `spell`, and its distance. Leaving out the table is near.
    fn nearest(&self, wrong: &str, spell: fn(&str) -> String) -> (usize, String) {
        let candidates = self.entries.iter().map(|Entry { key, .. }| {
            let last = key.rsplit('.').next().unwrap_or(key);
            let distance = |key| strsim::damerau_levenshtein(wrong, &spell(key));
            (distance(key).min(distance(last) + 2), spell(key))
        });
        candidates.min().expect("config.toml has keys")
    }

    fn set(&mut self, index: usize, value: Value, origin: Origin) -> Result<(), SettingsError> {
        let key = self.entries[index].key.clone();
        self.entries[index] = Entry { key: key.clone(), value, origin: origin.clone() };
        self.settings().map(drop).map_err(|error| SettingsError::BadValue {
            origin,
            key,
            message: error.message().into(),
        })
    }

    fn settings(&self) -> Result<Settings, toml::de::Error> {
        let mut root = Table::new();
        for Entry { key, value, .. } in &self.entries {
            let mut names = key.split('.');
            let last = names.next_back().unwrap_or(key);
            let table = names.fold(&mut root, |table, name| {
                table.entry(name).or_insert(Table::new().into()).as_table_mut().expect("keys came from a table")
            });
            table.insert(last.to_owned(), value.clone());
        }
        root.try_into()
    }
}

/// Reads a variable's text as a value of the same type as `default`. A list is separated by commas.
fn parse_like(default: &Value, text: &str) -> Result<Value, String> {
    let word = text.trim();
    match default {
        Value::Boolean(_) => match word.to_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Ok(true.into()),
            "0" | "false" | "no" | "off" => Ok(false.into()),
            _ => Err(format!("expected 1 or 0, found {text:?}")),
        },
        Value::Integer(_) => {
            word.parse().map(Value::Integer).map_err(|_| format!("expected an integer, found {text:?}"))
        }
        Value::Float(_) => word.parse().map(Value::Float).map_err(|_| format!("expected a number, found {text:?}")),
        Value::Array(_) => Ok(Value::Array(word.split(',').map(|item| item.trim().into()).collect())),
        _ => Ok(text.into()),
    }
}
