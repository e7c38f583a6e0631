//! The entry points of `abc cc`, `abc c++` and `abc fc`. They take the compiler's arguments, and
//! forward its diagnostics and exit status.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use abc_plan::env_vars;
use anyhow::{Error, Result};

use crate::command_line::CommandLine;
use crate::invocation::Invocation;
use crate::subprocess::to_exit_code;
use crate::{Compiler, Language, build_recorder, caches};

/// The `main` of `abc-cc`, `abc-cxx` and `abc-fc`.
pub fn run_compiler_main(language: Language) -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let result = run_as_wrapper(&language.baseline_compiler(), &arguments);
    result.inspect_err(print_error).map_or(ExitCode::FAILURE, ExitCode::from)
}

/// Prints a fatal error. A broken pipe is silent, as in `abc actions | head`.
pub fn print_error(error: &Error) {
    let io_error = error.downcast_ref::<io::Error>();
    if io_error.is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        eprintln!("abc: error: {error:#}");
    }
}

/// Runs `compiler` with `arguments`, and returns its exit code. If abc has nothing to add to the
/// command, the compiler replaces this process.
pub fn run_as_wrapper(compiler: &Compiler, arguments: &[OsString]) -> Result<u8> {
    let arguments = &add_sanitizer_flags(compiler, arguments);
    let command_line = &CommandLine::parse(arguments);
    if let Some(status) = caches::preprocess_for_ancestor_cache(compiler, arguments, command_line)?
    {
        return Ok(to_exit_code(status));
    }
    let invocation = Invocation::new(compiler, arguments, command_line)?;
    let store = env_vars::get_path(env_vars::RECORD_DIRECTORY);
    let status = match store.filter(|_| command_line.can_use_plugin()) {
        Some(store) => {
            build_recorder::run_and_record(compiler, command_line, &store, |variables| {
                invocation.run(variables)
            })?
        }
        None if invocation.uses_plugin() => invocation.run(&[])?,
        None => {
            tracing::debug!("running {compiler} without the plugin");
            return Err(
                compiler.describe_spawn_error(compiler.create_command().args(arguments).exec())
            );
        }
    };
    Ok(to_exit_code(status))
}

/// Applies `ABC_SANITIZE`, with which `abc bisect` checks a program for undefined behaviour.
fn add_sanitizer_flags(compiler: &Compiler, arguments: &[OsString]) -> Vec<OsString> {
    let sanitizers = env_vars::get_path(env_vars::SANITIZE).filter(|_| !compiler.is_flang());
    let Some(sanitizers) = sanitizers else { return arguments.to_vec() };
    let sanitize_flag = format!("-fsanitize={}", sanitizers.display());
    let mut flags =
        vec![&sanitize_flag, "-fsanitize-recover=all", "-g", "-w", "-Qunused-arguments"];
    if CommandLine::parse(arguments).links() {
        // A shared library resolves the sanitizer's runtime from the executable.
        flags.push("-Wl,-z,undefs,--allow-shlib-undefined");
    }
    arguments.iter().cloned().chain(flags.into_iter().map(OsString::from)).collect()
}
