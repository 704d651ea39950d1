//! Records where the toolchain's libLLVM is, and a stamp that keeps one build from loading another's cached code.

use std::process::Command;
use std::time::SystemTime;

fn main() {
    let rustc = std::env::var_os("RUSTC").expect("cargo names the compiler");
    let output = Command::new(rustc).args(["--print", "sysroot"]).output().expect("rustc runs");
    println!("cargo::rustc-env=OXACC_TOOLCHAIN_LIB={}/lib", String::from_utf8_lossy(&output.stdout).trim());

    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos().to_string();
    println!("cargo::rustc-env=OXACC_COMPILER_STAMP={}", std::env::var("SOURCE_DATE_EPOCH").unwrap_or_else(|_| now()));
    for sources in
        ["src", "../ir/src", "../passes/src"].into_iter().filter(|path| std::fs::exists(path).is_ok_and(|it| it))
    {
        println!("cargo::rerun-if-changed={sources}");
    }
}
