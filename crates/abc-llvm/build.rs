//! Compiles the C++ shim.

use std::path::{Path, PathBuf};
use std::{env, fs};

use abc_build_support::run_llvm_config;

fn main() {
    println!("cargo::rerun-if-changed=shim");
    // For the unit tests, which link LLVM.
    println!("cargo::rustc-link-search=native={}", run_llvm_config("--libdir"));
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .flags(["-fno-rtti", "-fno-exceptions", "-fvisibility-inlines-hidden", "-isystem"])
        .flag(run_llvm_config("--includedir"))
        .include("shim")
        .define("NDEBUG", None)
        .debug(false)
        .file(write_unity_source())
        .compile("abc-shim");
}

/// Writes a source file that includes every `shim/*.cpp`. Parsing LLVM's headers takes most of the
/// compile time, and a single translation unit parses them once.
fn write_unity_source() -> PathBuf {
    let entries = fs::read_dir("shim").expect("the crate has a shim directory");
    let mut includes: Vec<String> = entries
        .map(|entry| entry.expect("the shim directory is readable").file_name())
        .filter(|name| Path::new(name).extension().is_some_and(|extension| extension == "cpp"))
        .map(|name| format!("#include \"{}\"\n", name.display()))
        .collect();
    includes.sort();
    let path = Path::new(&env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("unity.cpp");
    fs::write(&path, includes.concat()).expect("OUT_DIR is writable");
    path
}
