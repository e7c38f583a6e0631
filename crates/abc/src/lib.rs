//! The `abc` command line. It parses arguments and prints results; the logic is in the other crates.

mod commands;

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::ExitCode;

use abc_driver::{Language, run_as_wrapper, rust};
use abc_support::executable;
use anyhow::Result;
use clap::FromArgMatches;
use tracing_subscriber::fmt::time::Uptime;

use commands::Cli;
pub use commands::create_cli;

/// The exit status that a shell reports for a command that SIGINT ended.
const INTERRUPTED_STATUS: u8 = 130;

pub fn main() -> ExitCode {
    let registration =
        std::env::current_exe().map(|path| executable::set_command_prefix(path.into(), Vec::new()));
    let arguments: Vec<_> = std::env::args_os().collect();
    report_result(registration.map_err(Into::into).and_then(|()| dispatch_command(&arguments)))
        .into()
}

/// Runs a command line, including its program name, and returns the exit status. The caller must
/// have called [`executable::set_command_prefix`], so that abc can start its own workers.
pub fn run(arguments: &[OsString]) -> u8 {
    report_result(dispatch_command(arguments))
}

/// A compiler's arguments bypass clap, which would interpret some of them, such as `--help`.
fn dispatch_command(arguments: &[OsString]) -> Result<u8> {
    let Some((program, mut rest)) = arguments.split_first() else { return run_cli(arguments) };
    let suffix =
        Path::new(program).file_name().and_then(|name| name.to_str()?.strip_prefix("abc-"));
    let suffix = suffix.map(|suffix| if suffix == "cxx" { "c++" } else { suffix });
    if let Some(language) = suffix.and_then(Language::from_subcommand) {
        return run_as_wrapper(&language.baseline_compiler(), rest);
    }
    if rest.first().is_some_and(|argument| argument == "--verbose") {
        enable_logging();
        rest = &rest[1..];
    }
    let subcommand = rest.first().and_then(|argument| argument.to_str());
    if let Some(language) = subcommand.and_then(Language::from_subcommand) {
        return run_as_wrapper(&language.baseline_compiler(), &rest[1..]);
    }
    if subcommand == Some("cargo") {
        return rust::run_cargo(&rest[1..]);
    }
    rust::run_as_tool(rest).unwrap_or_else(|| run_cli(arguments))
}

fn run_cli(arguments: &[OsString]) -> Result<u8> {
    let cli = Cli::from_arg_matches(&create_cli().get_matches_from(arguments))?;
    if cli.verbose {
        enable_logging();
    }
    cli.command.run()
}

fn enable_logging() {
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::DEBUG)
        .with_timer(Uptime::default())
        .with_writer(io::stderr);
    // It fails only if logging is already enabled.
    _ = subscriber.try_init();
}

/// Prints the error, if any, and returns the exit status.
fn report_result(result: Result<u8>) -> u8 {
    let status = result.inspect_err(abc_driver::print_error).unwrap_or(1);
    if abc_support::signals::was_interrupted() { INTERRUPTED_STATUS } else { status }
}
