//! Helpers for build scripts: finding LLVM, and building the libraries that `abc` embeds.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, exit};

pub const INSTALL_COMMAND: &str =
    "sudo apt-get install clang-22 flang-22 lld-22 llvm-22-dev libclang-rt-22-dev";

/// Returns the output of LLVM 22's `llvm-config OPTION`. Without LLVM 22 and its headers, it fails
/// the build and prints the command that installs them.
pub fn run_llvm_config(option: &str) -> String {
    println!("cargo::rerun-if-env-changed=LLVM_CONFIG");
    let program = env::var("LLVM_CONFIG").unwrap_or_else(|_| "llvm-config-22".to_owned());
    let query = |option: &str| {
        let output = Command::new(&program).arg(option).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let has_headers =
        |directory: String| Path::new(&directory).join("llvm/Plugins/PassPlugin.h").exists();
    let is_usable = query("--version").is_some_and(|version| version.starts_with("22."))
        && query("--includedir").is_some_and(has_headers);
    query(option).filter(|_| is_usable).unwrap_or_else(|| {
        println!("cargo::error=`{program}` finds no LLVM 22 with headers. Run: {INSTALL_COMMAND}");
        exit(0)
    })
}

/// Builds the workspace's `cdylib` packages in a nested cargo run, and passes each path to the
/// crate in an environment variable: `ABC_PLUGIN` for `abc-plugin`. The build script runs again
/// when one of the `inputs`, which are relative to the workspace, changes.
pub fn embed_libraries(packages: &[&str], inputs: &[&str]) {
    let get_variable = |name: &str| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let workspace = Path::new(&get_variable("CARGO_MANIFEST_DIR")).join("../..");
    for input in inputs.iter().chain(&["Cargo.lock"]) {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
    let target_directory = find_nested_target_directory(Path::new(&get_variable("OUT_DIR")));
    let profile = if get_variable("PROFILE") == "release" { "embedded" } else { "embedded-dev" };
    let target = get_variable("TARGET");
    let status = Command::new(get_variable("CARGO"))
        .args(["build", "--profile", profile, "--target", &target])
        .args(packages.iter().flat_map(|package| ["--package", package]))
        .arg("--target-dir")
        .arg(&target_directory)
        .current_dir(workspace)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo runs");
    assert!(status.success(), "cargo failed to build {}", packages.join(", "));
    for name in packages.iter().map(|package| package.replace('-', "_")) {
        let library = target_directory.join(format!("{target}/{profile}/lib{name}.so"));
        println!("cargo::rustc-env={}={}", name.to_uppercase(), library.display());
    }
}

/// `TARGET/nested`, which check, clippy and test builds share.
/// `out_dir` is `TARGET/PROFILE/build/PACKAGE/HASH/out`.
fn find_nested_target_directory(out_dir: &Path) -> PathBuf {
    out_dir.ancestors().nth(5).unwrap_or(out_dir).join("nested")
}
