//! A kernel's arguments as they are written on the command line.

use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};

/// A type of number.
#[derive(Clone, Copy)]
pub struct Type {
    /// Rust's name and PTX's.
    names: [&'static str; 2],
    size: usize,
    parse: fn(&str) -> Option<Vec<u8>>,
    show: fn(&[u8]) -> String,
}

macro_rules! types {
    ($($type:ident $ptx:literal),*) => {
        [$(Type {
            names: [stringify!($type), $ptx],
            size: size_of::<$type>(),
            parse: |text| Some(text.trim().parse::<$type>().ok()?.to_le_bytes().to_vec()),
            show: |bytes| format!("{:?}", bytemuck::pod_read_unaligned::<$type>(bytes)),
        }),*]
    };
}

const TYPES: [Type; 10] =
    types![i8 "s8", i16 "s16", i32 "s32", i64 "s64", u8 "b8", u16 "b16", u32 "b32", u64 "b64", f32 "f32", f64 "f64"];

impl Type {
    fn named(name: &str) -> Result<Self> {
        let known = || TYPES.map(|known| known.names[0]).join(", ");
        TYPES
            .into_iter()
            .find(|known| known.names.contains(&name))
            .ok_or_else(|| anyhow!("`{name}` is not one of the types {}", known()))
    }

    fn encode(self, values: impl IntoIterator<Item = impl Display>) -> Result<Vec<u8>> {
        values.into_iter().try_fold(Vec::new(), |mut bytes, value| {
            bytes.extend(
                (self.parse)(&value.to_string())
                    .with_context(|| format!("`{value}` is not a value of type {}", self.names[0]))?,
            );
            Ok(bytes)
        })
    }

    /// The numbers in `bytes`, each with enough digits to be read back exactly.
    pub fn decode(self, bytes: &[u8]) -> impl Iterator<Item = String> {
        bytes.chunks_exact(self.size).map(self.show)
    }
}

/// How an argument reaches the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    /// As the parameter itself.
    Value,
    /// In a buffer.
    Input,
    /// In a buffer that is a result of the launch.
    Output,
}

/// `TYPE=VALUES`, or `in:` or `out:` followed by `TYPE[:COUNT][=VALUES]`.
#[derive(Clone)]
pub struct Argument {
    pub passing: Passing,
    pub element: Type,
    pub bytes: Vec<u8>,
}

impl FromStr for Argument {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (head, values) = text.split_once('=').map_or((text, None), |(head, values)| (head, Some(values)));
        let (passing, head) = match head.split_once(':') {
            Some(("in", rest)) => (Passing::Input, rest),
            Some(("out", rest)) => (Passing::Output, rest),
            None if values.is_some() => (Passing::Value, head),
            _ => bail!("write a value as `i32=5`, and a buffer as `in:f32=1,2,3` or `out:f32:100`"),
        };
        let (element, count) = head.split_once(':').map_or((head, None), |(element, count)| (element, Some(count)));
        let element = Type::named(element)?;
        let count =
            count.map(|count| count.parse::<usize>().map_err(|_| anyhow!("`{count}` is not a count"))).transpose()?;
        let size = count.map(|count| count.saturating_mul(element.size));
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size.unwrap_or(0)).map_err(|_| anyhow!("there is no memory for so many elements"))?;

        let given = match (values, count) {
            (None, None) => bail!("a buffer needs a count or values, as in `out:f32:100` or `in:f32=1,2,3`"),
            (Some("index"), None) => bail!("`index` needs a count, as in `in:i32:100=index`"),
            (None, Some(_)) => vec![0; element.size],
            (Some("index"), Some(count)) => element.encode(0..count)?,
            (Some(values), _) if let Some(path) = values.strip_prefix('@') => {
                std::fs::read(path).map_err(|error| anyhow!("cannot read {path}: {error}"))?
            }
            (Some(values), _) => element.encode(values.split(','))?,
        };
        ensure!(given.len().is_multiple_of(element.size), "{} bytes are not a whole number of elements", given.len());
        let size = size.unwrap_or(given.len());
        ensure!(size > 0, "it has no elements");
        let (given_count, count) = (given.len() / element.size, size / element.size);
        ensure!(given_count == count || given_count == 1, "it has {count} elements, but {given_count} values");
        bytes.extend(given.iter().cycle().take(size));
        Ok(Self { passing, element, bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        match text.parse::<Argument>() {
            Ok(Argument { passing, element, bytes }) => {
                format!("{passing:?} {}", element.decode(&bytes).collect::<Vec<_>>().join(" "))
            }
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn each_form_gives_its_elements() {
        assert_eq!(read("s32=-5"), "Value -5");
        assert_eq!(read("f64=1e300, inf"), "Value 1e300 inf");
        assert_eq!(read("out:u8:3"), "Output 0 0 0");
        assert_eq!(read("in:f32:2=0.1"), "Input 0.1 0.1");
        assert_eq!(read("out:i16:3=index"), "Output 0 1 2");
    }

    #[test]
    fn each_mistake_is_named() {
        assert!(read("5").starts_with("write a value as"));
        assert!(read("int=5").starts_with("`int` is not one of the types i8, "));
        assert_eq!(read("u8=256"), "`256` is not a value of type u8");
        assert_eq!(read("in:i32:3=1,2"), "it has 3 elements, but 2 values");
        assert_eq!(read("out:i32:0"), "it has no elements");
        assert_eq!(read("out:i64:18446744073709551615"), "there is no memory for so many elements");
    }
}
