use std::path::{Path, PathBuf};
use std::process::Command;

const SUPERVISOR: &str = "src/sandbox/supervisor.c";

fn main() {
    abc_build_support::embed_libraries(&["abc-sampler"], &["crates/abc-sampler"]);

    println!("cargo::rerun-if-changed={SUPERVISOR}");
    let output_directory = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let mut compiler =
        Command::new(Path::new(&abc_build_support::run_llvm_config("--bindir")).join("clang"));
    compiler.args(["-O2", "-s", SUPERVISOR, "-o"]).arg(output_directory.join("supervisor"));
    assert!(compiler.status().expect("the C compiler runs").success(), "{compiler:?} failed");
}
