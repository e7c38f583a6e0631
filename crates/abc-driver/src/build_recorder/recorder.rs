//! Runs one command of the build, and records it.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;
use std::process::ExitStatus;

use abc_plan::ModuleReport;
use abc_plan::env_vars::{self, ReplayMode};
use abc_support::paths::normalize;
use anyhow::{Context, Result};

use super::link_arguments::LinkArgumentRecorder;
use super::step::{BuildStep, RecordedLink, RecordedUnit};
use super::{crates, store};
use crate::Compiler;
use crate::command_line::CommandLine;
use crate::digest::compute_digest;
use crate::pgo_lto::PgoLtoSupport;
use crate::plan_lto::LinkAnalysis;

/// Calls `run_command` with the environment variables that make the plugin write snapshots, and
/// records the command if it succeeds.
pub fn run_and_record(
    compiler: &Compiler,
    command_line: &CommandLine,
    store: &Path,
    run_command: impl FnOnce(&[(&str, OsString)]) -> Result<ExitStatus>,
) -> Result<ExitStatus> {
    let report_directory = &tempfile::tempdir_in(store)?.keep();
    let status = run_command(&[
        (env_vars::REPORT_DIRECTORY, report_directory.into()),
        (env_vars::REPLAY_MODE, <&str>::from(ReplayMode::SnapshotAtStart).into()),
    ])?;
    if status.success() {
        let recorder = StepRecorder { compiler, command_line, store, report_directory };
        let step = recorder.record_step().context("cannot record this command for abc tune")?;
        store::write_step(store, &step)?;
    }
    Ok(status)
}

struct StepRecorder<'a> {
    compiler: &'a Compiler,
    command_line: &'a CommandLine,
    store: &'a Path,
    report_directory: &'a Path,
}

impl StepRecorder<'_> {
    fn record_step(&self) -> Result<BuildStep> {
        let command_line = self.command_line;
        let mut step = BuildStep {
            compiler: self.compiler.clone(),
            directory: std::env::current_dir()?,
            flags: command_line.flags().cloned().collect(),
            uses_lto: command_line.uses_lto(),
            uses_profile: command_line.has_flag_with_prefix("-fprofile-")
                || command_line.has_flag_with_prefix("--coverage"),
            pgo_lto_support: PgoLtoSupport::for_command(self.compiler, command_line),
            units: Vec::new(),
            unoptimized_objects: Vec::new(),
            link: None,
        };
        self.record_sources(&mut step)?;
        let output = Path::new(command_line.output.as_deref().unwrap_or("a.out".as_ref()));
        if command_line.links() && output.is_file() {
            self.record_link(output, &mut step)?;
        }
        Ok(step)
    }

    fn record_sources(&self, step: &mut BuildStep) -> Result<()> {
        let mut reports = ModuleReport::read_all(self.report_directory)?;
        for source in self.command_line.sources() {
            let object_digest = self.hash_object(source);
            let file = normalize(&std::path::absolute(source)?);
            let Some(index) = reports.iter().position(|report| report.file == file) else {
                step.unoptimized_objects.extend(object_digest);
                continue;
            };
            let mut report = reports.swap_remove(index);
            let symbols = report.functions.drain(..).map(|function| function.symbol).collect();
            step.pgo_lto_support = step.pgo_lto_support.restrict_to_module(&report);
            step.units.push(RecordedUnit { report, symbols, object_digest });
        }
        Ok(())
    }

    /// `None` unless the command wrote an object for `source` to a regular file.
    fn hash_object(&self, source: &OsStr) -> Option<String> {
        let path = self.command_line.get_object_path(source)?;
        let has_object = self.command_line.compiles_only && path.is_file();
        Some(compute_digest(&has_object.then(|| fs::read(path))?.ok()?))
    }

    fn record_link(&self, output: &Path, step: &mut BuildStep) -> Result<()> {
        let StepRecorder { compiler, command_line, store, report_directory } = *self;
        let recorder = LinkArgumentRecorder {
            compiler,
            command_line,
            store,
            temporary_directory: report_directory,
        };
        let arguments = recorder.record_arguments(&step.units)?;
        crates::add_codegen_units(store, &arguments, step)?;
        step.link = Some(RecordedLink {
            output: output.canonicalize()?,
            digest: compute_digest(&fs::read(output)?),
            arguments,
            lto_rejection_reason: LinkAnalysis::new(compiler, command_line).rejection_reason,
        });
        Ok(())
    }
}
