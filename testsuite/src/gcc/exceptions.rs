//! The tests that are known not to pass, each with its cause: `gcc-exceptions.toml`.

use anyhow::Result;
use serde::Deserialize;

use super::tcl;
use crate::Device;

/// The whole list.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exceptions {
    #[serde(default)]
    exception: Vec<Exception>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Exception {
    cause: String,
    tests: Vec<String>,
    gcc: Option<Vec<u32>>,
    devices: Option<Vec<Device>>,
}

impl Exceptions {
    /// Reads the list.
    pub fn load() -> Result<Self> {
        Ok(toml::from_str(include_str!("../../gcc-exceptions.toml"))?)
    }

    /// Why the test of that name fails under that GCC on that device, if it is listed.
    pub fn cause(&self, name: &str, gcc: u32, device: Device) -> Option<&str> {
        let name = name.rsplit("/../").next().unwrap_or(name);
        let applies = |exception: &&Exception| {
            exception.gcc.as_ref().is_none_or(|versions| versions.contains(&gcc))
                && exception.devices.as_ref().is_none_or(|devices| devices.contains(&device))
                && exception.tests.iter().any(|pattern| tcl::glob_matches(pattern, name))
        };
        self.exception.iter().find(applies).map(|exception| exception.cause.as_str())
    }
}
