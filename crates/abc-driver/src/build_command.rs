//! Runs a user's build command with abc as its compiler.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use abc_support::executable;
use anyhow::Result;

use crate::{Language, rust};

/// Creates the command that runs `shell_command` with abc as `CC`, `CXX`, `FC` and the rustc wrapper.
/// Compiler caches are bypassed and cargo rebuilds every crate, so that abc intercepts each compile.
pub fn create_build_command(shell_command: &str) -> Result<Command> {
    let mut shell = Command::new("sh");
    shell.args(["-c", shell_command]);
    for language in Language::ALL {
        let mut compiler = executable::get_command_prefix().join(OsStr::new(" "));
        compiler.push(format!(" {}", language.subcommand()));
        shell.env(language.compiler_variable(), compiler);
    }
    shell.env("CCACHE_DISABLE", "1").env("SCCACHE_RECACHE", "1");
    if shell_command.contains("cargo") || Path::new("Cargo.toml").exists() {
        rust::install_wrapper(&mut shell, &format!("{:?}", SystemTime::now()))?;
    }
    Ok(shell)
}
