//! Passes rustc's compiles and links to the build recorder, during `abc tune`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use abc_plan::env_vars;
use anyhow::{Context, Result};

use super::arguments::RustcArguments;
use crate::Language;
use crate::build_recorder::crates::{self, CrateRecord};
use crate::build_recorder::run_and_record;
use crate::command_line::{CommandLine, join_option};
use crate::subprocess::{get_abc_executable, to_exit_code};

/// Writes the crate's record to `store`. Returns the directory for the hook's reports.
pub fn record_crate(store: &Path, options: &RustcArguments) -> Result<PathBuf> {
    let record = CrateRecord {
        name: options.get_crate_name().to_owned(),
        stamp: std::env::var(env_vars::CARGO_STAMP)?,
        may_add_lto: options.may_add_lto(),
        has_user_lto: options.has_user_lto(),
        has_user_profile: options.has_user_profile(),
    };
    crates::write_crate(store, &record, options.get_last("extra-filename").unwrap_or_default())
}

/// Makes `rustc` run abc as its linker. That abc process calls [`record_link`].
pub fn intercept_link(rustc: &mut Command, options: &RustcArguments) -> Result<()> {
    rustc.arg(join_option("-Clinker=", get_abc_executable()?));
    rustc.env(env_vars::RUST_LINKER, options.get_last("linker").unwrap_or("cc"));
    Ok(())
}

/// Runs the user's `linker` with rustc's `arguments`, and records the link.
pub fn record_link(linker: &Path, arguments: &[OsString]) -> Result<u8> {
    let store = env_vars::get_path(env_vars::RECORD_DIRECTORY)
        .with_context(|| format!("{} is not set", env_vars::RECORD_DIRECTORY))?;
    let run_linker = |_: &[(&str, OsString)]| {
        let mut command = Command::new(linker);
        // The user's linker may be `abc-cc`, which must not record the link again.
        command
            .args(arguments)
            .env_remove(env_vars::RECORD_DIRECTORY)
            .env_remove(env_vars::RUST_LINKER);
        command.status().with_context(|| format!("cannot run the linker {}", linker.display()))
    };
    let command_line = CommandLine::parse(arguments);
    run_and_record(&Language::C.baseline_compiler(), &command_line, &store, run_linker)
        .map(to_exit_code)
}
