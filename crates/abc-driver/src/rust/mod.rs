//! Cargo projects. abc runs as cargo's `RUSTC_WRAPPER`, so the user's rustflags and linker are unchanged.

mod arguments;
mod invocation;
pub mod raw_profile;
mod recorder;
mod stamps;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use abc_plan::env_vars;
use abc_policy::CompileSettings;
use anyhow::{Context, Error, Result, ensure};

use self::arguments::RustcArguments;
use self::invocation::RustcInvocation;
pub(crate) use self::stamps::applies_to_crates;
pub use self::stamps::{affects_rust, compute_plan_stamps};
use crate::Compiler;
use crate::digest::compute_digest;
use crate::embedded::RUSTC_HOOK;
use crate::subprocess::{get_abc_executable, to_exit_code};

/// The major version of the LLVM whose symbols the hook interposes and calls.
const LLVM_VERSION: &str = "23";

/// Cargo hashes the output of `rustc -vV` into file and symbol names, so this extra line separates
/// abc's crates from those of a plain build. Changing it would invalidate every stored plan's symbols.
const VERSION_MARKER: &str = "linked by: abc";

/// Replaces this process with cargo. abc becomes its rustc wrapper only if the plan affects Rust.
pub fn run_cargo(arguments: &[OsString]) -> Result<u8> {
    let (settings, mut cargo) = (CompileSettings::from_environment()?, Command::new("cargo"));
    let hook_stamp = compute_digest(RUSTC_HOOK);
    if let Some(stamp) =
        std::env::var(env_vars::CARGO_STAMP).ok().filter(|stamp| *stamp != hook_stamp)
    {
        // `abc tune`, `abc explain` or `abc bisect` is running this build, and controls rebuilds.
        install_wrapper(&mut cargo, &stamp)?;
    } else if let Some(plan) = settings.plan.as_ref().filter(|plan| affects_rust(plan)) {
        install_wrapper(&mut cargo, &hook_stamp)?;
        cargo.envs(compute_plan_stamps(plan)?);
    }
    set_absolute_paths(&mut cargo);
    Err(Error::from(cargo.args(arguments).exec()).context("cannot run cargo"))
}

/// Makes abc the rustc wrapper of any cargo under `command`. A new `stamp` rebuilds every crate.
pub(crate) fn install_wrapper(command: &mut Command, stamp: &str) -> Result<()> {
    let abc = get_abc_executable()?;
    let user_wrapper = env_vars::get_path("RUSTC_WRAPPER").filter(|wrapper| *wrapper != abc);
    command.envs(user_wrapper.map(|wrapper| (env_vars::RUSTC_WRAPPER, wrapper)));
    command.env("RUSTC_WRAPPER", abc).env(env_vars::CARGO_STAMP, stamp);
    set_absolute_paths(command);
    Ok(())
}

/// Cargo runs rustc and build scripts in other directories.
fn set_absolute_paths(command: &mut Command) {
    for name in [env_vars::PLAN, env_vars::MODEL] {
        let file = env_vars::get_path(name).and_then(|path| path.canonicalize().ok());
        command.envs(file.map(|file| (name, file)));
    }
}

/// Handles a call by cargo (abc as its rustc wrapper) or by rustc (abc as its linker). Returns `None`
/// for any other command line.
pub fn run_as_tool(arguments: &[OsString]) -> Option<Result<u8>> {
    let first =
        arguments.first().filter(|_| env_vars::get_path(env_vars::CARGO_STAMP).is_some())?;
    if matches!(first.as_encoded_bytes(), [b'-' | b'@', ..]) {
        let linker = env_vars::get_path(env_vars::RUST_LINKER)?;
        return Some(recorder::record_link(&linker, arguments));
    }
    let is_rustc = Compiler::from_name(first).is_err()
        && (first == "rustc"
            || first.as_encoded_bytes().contains(&b'/')
            || RustcArguments::parse(arguments).get_last("--crate-name").is_some());
    is_rustc.then(|| match arguments.last() {
        Some(last) if last == "-vV" => print_version(arguments),
        _ => RustcInvocation::new(arguments)?.run(),
    })
}

/// Runs `rustc -vV`, checks its LLVM version, and appends [`VERSION_MARKER`].
fn print_version(arguments: &[OsString]) -> Result<u8> {
    let output = invocation::create_command(arguments, false).output();
    let output = output.with_context(|| format!("cannot run {}", arguments[0].display()))?;
    io::stderr().write_all(&output.stderr)?;
    if output.status.success() {
        let version = String::from_utf8_lossy(&output.stdout);
        let llvm = version.lines().find_map(|line| line.strip_prefix("LLVM version: "));
        ensure!(
            llvm.is_some_and(|llvm| llvm.split('.').next() == Some(LLVM_VERSION)),
            "{} is built on LLVM {}, but abc tunes Rust only on LLVM {LLVM_VERSION}. Run \
             `rustup toolchain install 1.100`, then use `cargo +1.100`",
            version.lines().next().unwrap_or("this rustc"),
            llvm.unwrap_or("of an unknown version")
        );
        println!("{}\n{VERSION_MARKER}", version.trim_end());
    }
    Ok(to_exit_code(output.status))
}
