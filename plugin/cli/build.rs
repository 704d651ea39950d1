//! Builds the two libraries that a release build of the command carries.
//!
//! Cargo does not install libraries, and cannot yet hand one package's to another, so this runs a cargo of its own.
//! That compiles everything a second time, so a debug build uses the libraries beside it instead.

use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const LIBRARIES: [(&str, &str, &str); 2] =
    [("oxacc-plugin", "libgomp_plugin_nvptx.so", "PLUGIN"), ("oxacc-libcuda", "liboxacc_libcuda.so", "DRIVER")];
const SOURCES: [&str; 9] = [
    "Cargo.lock",
    "Cargo.toml",
    "config.toml",
    "device-lib",
    "host-runtime",
    "plugin/Cargo.toml",
    "plugin/build.rs",
    "plugin/libcuda",
    "plugin/src",
];

fn main() {
    let variable = |name| env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"));
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(carries_libraries)");
    if variable("PROFILE") != "release" {
        return;
    }
    let workspace = PathBuf::from(variable("CARGO_MANIFEST_DIR")).join("../..");
    let output = PathBuf::from(variable("OUT_DIR"));
    for source in SOURCES {
        println!("cargo::rerun-if-changed={}", workspace.join(source).display());
    }

    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--release", "--target"]).arg(variable("TARGET")).arg("--target-dir").arg(&output);
    cargo.args(LIBRARIES.iter().flat_map(|(package, ..)| ["--package", package]));
    // The outer cargo holds the lock on its own build folder, and the wrapper is clippy's.
    cargo.env("CARGO_BUILD_BUILD_DIR", &output).env_remove("RUSTC_WORKSPACE_WRAPPER");
    let status = cargo.current_dir(&workspace).status().expect("cargo can be run");
    assert!(status.success(), "cannot build the libraries");

    let mut hasher = DefaultHasher::new();
    for (_, file, name) in LIBRARIES {
        let path = output.join(variable("TARGET")).join("release").join(file);
        hasher.write(&fs::read(&path).expect("cargo has built the library"));
        println!("cargo::rustc-env=LIBRARY_{name}={}", path.display());
    }
    println!("cargo::rustc-env=LIBRARY_HASH={:016x}", hasher.finish());
    println!("cargo::rustc-cfg=carries_libraries");
}
