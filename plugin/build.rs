//! Gives the library the name that libgomp asks for, so that `LD_PRELOAD` selects it too.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libgomp-plugin-nvptx.so.1");
    // Our threads, signal handlers and callbacks outlive a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
