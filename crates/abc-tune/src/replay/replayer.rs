//! Replays single compiles and links of the recorded build.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use abc_driver::build_recorder::BuildStep;
use abc_measure::{CommandSpec, Core, ExecutionContext};
use abc_plan::env_vars::{self, ReplayMode};
use abc_plan::{ModuleReport, Plan};
use abc_support::Budget;
use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::link_arguments::build_link_arguments;
use super::objects::ObjectOverrides;
use crate::record::recorded_build::{RecordedBuild, UnitId};

/// The file in a command's output directory to which the compiler wrapper logs a fallback.
pub const FALLBACK_LOG_NAME: &str = "log";

#[derive(Default)]
pub struct ReplayOptions<'a> {
    /// Compiler flags that follow the recorded ones.
    pub flags: Vec<OsString>,
    pub plan: Option<&'a Path>,
    pub mode: Option<ReplayMode>,
    /// Whether to set `ABC_PIN_FLOATS`, which fixes how floating-point operations are evaluated,
    /// so that different inlining cannot change their results.
    pub pins_floats: bool,
    /// The suffix of the internal symbols that a resumed module exports to its patches.
    pub symbol_suffix: Option<String>,
}

pub struct BuildReplayer<'a> {
    pub recorded: &'a RecordedBuild,
    pub context: &'a ExecutionContext,
    pub cores: &'a [Core],
    pub budget: Budget,
    /// Whether the model chooses the recipe of a function that the plan does not cover.
    uses_model: bool,
    work_directory: PathBuf,
    directory_count: AtomicUsize,
}

impl<'a> BuildReplayer<'a> {
    /// Creates a replayer that compiles with the model off.
    pub fn new(
        recorded: &'a RecordedBuild,
        context: &'a ExecutionContext,
        cores: &'a [Core],
        budget: Budget,
        work_directory: PathBuf,
    ) -> BuildReplayer<'a> {
        BuildReplayer {
            recorded,
            context,
            cores,
            budget,
            uses_model: false,
            work_directory,
            directory_count: AtomicUsize::new(0),
        }
    }

    /// Returns a replayer that compiles with the model on, as `abc cc` does.
    pub fn with_model(&self) -> Result<BuildReplayer<'a>> {
        Ok(BuildReplayer {
            uses_model: true,
            work_directory: self.create_directory()?,
            directory_count: AtomicUsize::new(0),
            ..*self
        })
    }

    /// Creates an empty directory inside the work directory.
    pub fn create_directory(&self) -> Result<PathBuf> {
        let index = self.directory_count.fetch_add(1, Ordering::Relaxed);
        let directory = self.work_directory.join(index.to_string());
        fs::create_dir_all(&directory)?;
        Ok(directory)
    }

    /// As [`Self::create_directory`], but the directory is removed on drop.
    pub fn create_temporary_directory(&self) -> Result<TempDir> {
        fs::create_dir_all(&self.work_directory)?;
        Ok(TempDir::new_in(&self.work_directory)?)
    }

    /// Recompiles `unit` from its recorded bitcode, and returns the object and the plugin's report.
    pub fn compile_unit(
        &self,
        unit: UnitId,
        options: &ReplayOptions,
    ) -> Result<(PathBuf, ModuleReport)> {
        let (report, directory) = (&self.recorded.unit(unit).report, self.create_directory()?);
        let object = self
            .compile_module(unit, report, &directory, options)
            .with_context(|| format!("cannot recompile {}", report.file.display()))?;
        Ok((object, ModuleReport::read_all(&directory)?.pop().unwrap_or_default()))
    }

    /// Compiles the bitcode snapshot of `module` with the compiler and flags of `unit`. Writes the
    /// object and any report to `output_directory`, and returns the object's path.
    pub fn compile_module(
        &self,
        unit: UnitId,
        module: &ModuleReport,
        output_directory: &Path,
        options: &ReplayOptions,
    ) -> Result<PathBuf> {
        let bitcode = module.snapshot.as_ref().with_context(|| {
            format!("the build saved no bitcode snapshot of {}", module.file.display())
        })?;
        let (step, object) = (self.recorded.step(unit), output_directory.join("out.o"));
        let mut compiler = self.create_wrapper_command(step, output_directory, options);
        compiler.args(&step.flags).args(&options.flags);
        compiler.args(["-Qunused-arguments", "-w", "-c", "-o"]).arg(&object).arg(bitcode);
        self.run_tool(compiler, output_directory)?;
        Ok(object)
    }

    /// Links a target. Each `layout_seed` gives other code addresses, so that timings over several
    /// links average out the effects of code placement.
    pub fn link_target(
        &self,
        target_index: usize,
        objects: &ObjectOverrides,
        layout_seed: Option<u32>,
        output: &Path,
    ) -> Result<()> {
        let step = &self.recorded.steps[self.recorded.targets[target_index].step_index];
        let mut linker = step.compiler.create_command();
        linker
            .args(build_link_arguments(self.recorded, target_index, objects))
            .arg("-Wl,--threads=1")
            .args(layout_seed.map(|seed| format!("-Wl,--randomize-section-padding={seed}")))
            .arg("-o")
            .arg(output)
            .current_dir(self.get_working_directory(step));
        self.run_tool(linker, &self.work_directory)
    }

    /// Returns abc's wrapper for the compiler of `step`, with the variables that `options` needs.
    pub(super) fn create_wrapper_command(
        &self,
        step: &BuildStep,
        output_directory: &Path,
        options: &ReplayOptions,
    ) -> Command {
        let writes_report = !options.mode.is_some_and(ReplayMode::resumes_from_snapshot);
        let mut command = step.compiler.create_clean_wrapper_command();
        command
            .current_dir(self.get_working_directory(step))
            .env(env_vars::LOG, output_directory.join(FALLBACK_LOG_NAME))
            .envs((!self.uses_model).then_some((env_vars::MODEL, "off")))
            .envs(options.plan.map(|plan| (env_vars::PLAN, plan)))
            .envs(options.mode.map(|mode| (env_vars::REPLAY_MODE, <&str>::from(mode))))
            .envs(options.pins_floats.then_some((env_vars::PIN_FLOATS, "1")))
            .envs(writes_report.then_some((env_vars::REPORT_DIRECTORY, output_directory)))
            .envs(options.symbol_suffix.as_ref().map(|suffix| (env_vars::SYMBOL_SUFFIX, suffix)));
        command
    }

    /// Returns the directory in which `step` ran, unless the build deleted it.
    fn get_working_directory<'b>(&'b self, step: &'b BuildStep) -> &'b Path {
        if self.recorded.view.resolve_path(&step.directory).is_some() {
            &step.directory
        } else {
            &self.work_directory
        }
    }

    /// Runs `command` in the recorded build's view. Fails if it exits with a non-zero status, or
    /// if it logs a fallback in `output_directory`.
    pub fn run_tool(&self, command: Command, output_directory: &Path) -> Result<()> {
        let command = CommandSpec::from(command).with_view(self.recorded.view.clone());
        self.context.run_within_budget(&self.budget, command, None)?.check_success()?;
        check_no_fallback(output_directory)
    }
}

/// Writes `plan` to a file in `directory`, and returns the file's path.
pub fn write_plan(plan: &Plan, directory: &Path) -> Result<PathBuf> {
    let path = directory.join("plan.toml");
    fs::write(&path, plan.to_toml()?)?;
    Ok(path)
}

/// Fails if the wrapper fell back to the unmodified compiler, since the plan was then not applied.
pub(super) fn check_no_fallback(output_directory: &Path) -> Result<()> {
    match fs::read_to_string(output_directory.join(FALLBACK_LOG_NAME)) {
        Ok(log) => bail!("{}", log.trim_end()),
        Err(_) => Ok(()),
    }
}
