//! Builds a generated Rust program, with plain cargo or with `abc cargo`.

use std::fs;
use std::path::Path;
use std::process::Command;

use abc_plan::{Plan, env_vars};
use abc_support::executable;
use anyhow::Result;

use crate::build_mode::BuildMode;

/// Where cargo writes the executable, relative to the build directory.
pub const EXECUTABLE_PATH: &str = "target/release/program";
/// Each program gets one of these sets of rustc flags. `{march}` is replaced by `--march`.
pub const FLAG_CHOICES: &[&str] = &[
    "-Copt-level=3",
    "-Copt-level=3 -Ccodegen-units=1",
    "-Copt-level=2 -Cdebuginfo=1",
    "-Copt-level=3 -Ctarget-cpu={march}",
    "-Copt-level=s -Cpanic=abort",
];
const MANIFEST: &str = "\
[package]
name = 'program'
edition = '2024'
[[bin]]
name = 'program'
path = 'main.rs'
[workspace]
";

pub fn write_project(project_directory: &Path, source: &str) -> Result<()> {
    fs::write(project_directory.join("Cargo.toml"), MANIFEST)?;
    Ok(fs::write(project_directory.join("main.rs"), source)?)
}

pub fn create_command(
    mode: BuildMode,
    flags: &[String],
    build_directory: &Path,
) -> Result<Command> {
    let mut cargo = match mode {
        BuildMode::Baseline | BuildMode::Sanitized(_) => Command::new("cargo"),
        BuildMode::Default | BuildMode::WithEntries(..) => {
            let mut abc = executable::create_command();
            abc.arg("cargo");
            abc
        }
    };
    cargo.args(["build", "--quiet", "--offline", "--release", "--jobs=1", "--target-dir"]);
    cargo.arg(build_directory.join("target")).env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    mode.configure_command(&mut cargo, build_directory)?;
    // The model is not used for Rust, and abc reports the functions only if a plan has an action.
    if let BuildMode::Default = mode {
        let plan_path = build_directory.join("plan.toml");
        fs::write(&plan_path, Plan::new(Some("align-function".parse()?), Vec::new()).to_toml()?)?;
        cargo.env(env_vars::PLAN, plan_path);
    }
    Ok(cargo)
}
