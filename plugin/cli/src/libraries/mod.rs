//! The two libraries under their real names, each in a folder of its own so that ours never hides NVIDIA's driver.

#[cfg_attr(carries_libraries, path = "carried.rs")]
#[cfg_attr(not(carries_libraries), path = "beside.rs")]
mod source;
#[cfg_attr(not(carries_libraries), allow(dead_code))]
mod unpack;

use std::path::PathBuf;

use anyhow::Result;

const PLUGIN: &str = "plugin/libgomp-plugin-nvptx.so.1";
const DRIVER: &str = "cuda-on-cpu/libcuda.so.1";

/// A folder that holds both libraries.
pub struct Libraries(PathBuf);

impl Libraries {
    /// Finds the libraries that belong to this very build, unpacking them if need be.
    pub fn find() -> Result<Self> {
        source::folder().map(Self)
    }

    pub fn plugin(&self) -> PathBuf {
        self.0.join(PLUGIN)
    }

    pub fn driver(&self) -> PathBuf {
        self.0.join(DRIVER)
    }

    pub fn plugin_folder(&self) -> PathBuf {
        parent(self.plugin())
    }

    pub fn driver_folder(&self) -> PathBuf {
        parent(self.driver())
    }
}

fn parent(mut file: PathBuf) -> PathBuf {
    file.pop();
    file
}
