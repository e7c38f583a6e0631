//! `abc explain`: compiles with the plugin's reports enabled, then replays the policy's decisions to
//! attribute them to features.

mod report;
mod sites;
mod text;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use abc_driver::command_line::CommandLine;
use abc_driver::{Language, create_build_command};
use abc_plan::{ModuleReport, env_vars};
use abc_policy::CompileSettings;
use anyhow::{Context, Result, ensure};

pub use self::report::{ActionExplanation, ExplainReport, FunctionExplanation, StalePlanEntry};

/// Explains each source among a compiler's `arguments`. The default level is `-O3`. A leading `cc`,
/// `c++` or `fc` is ignored. With `lists_sites`, the report has each function's sites.
pub fn explain_sources(arguments: &[OsString], lists_sites: bool) -> Result<ExplainReport> {
    let subcommand =
        arguments.first().and_then(|argument| Language::from_subcommand(argument.to_str()?));
    let command_line = CommandLine::parse(&arguments[usize::from(subcommand.is_some())..]);
    let output_directory = tempfile::tempdir()?;
    let commands = command_line
        .sources()
        .map(|source| {
            create_compile_command(source, &command_line, output_directory.path(), lists_sites)
        })
        .collect::<Result<Vec<_>>>()?;
    ensure!(
        !commands.is_empty(),
        "no source to explain: name a C, C++ or Fortran file, or use --build"
    );
    explain_commands(commands, lists_sites)
}

/// Explains everything that `shell_command` compiles with `$CC`, `$CXX`, `$FC` or cargo.
pub fn explain_build(shell_command: &str, lists_sites: bool) -> Result<ExplainReport> {
    explain_commands(vec![create_build_command(shell_command)?], lists_sites)
}

fn create_compile_command(
    source: &OsStr,
    command_line: &CommandLine,
    output_directory: &Path,
    needs_line_tables: bool,
) -> Result<Command> {
    let language = Language::from_source(Path::new(source)).with_context(|| {
        format!("{} is not C, C++ or Fortran; use --build for it", source.display())
    })?;
    let mut command = language.create_wrapper_command();
    command.args(needs_line_tables.then_some("-gline-tables-only"));
    command.arg("-O3").args(command_line.flags());
    command.args(["-Qunused-arguments", "-c", "-o"]).arg(output_directory.join("out.o"));
    let has_module_directory =
        command_line.has_flag_with_prefix("-J") || command_line.has_flag_with_prefix("-module-dir");
    if language == Language::Fortran && !has_module_directory {
        command.arg("-module-dir").arg(output_directory);
    }
    command.arg(source);
    Ok(command)
}

fn explain_commands(commands: Vec<Command>, lists_sites: bool) -> Result<ExplainReport> {
    let settings = CompileSettings::from_environment()?;
    let report_directory = tempfile::tempdir()?;
    for mut command in commands {
        // stdout is reserved for the report.
        command.env(env_vars::REPORT_DIRECTORY, report_directory.path()).stdout(std::io::stderr());
        let status = command
            .status()
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        ensure!(status.success(), "the build failed ({status})");
    }
    let modules = ModuleReport::read_all(report_directory.path())?;
    Ok(ExplainReport::new(&modules, &settings, lists_sites))
}
