//! Finds the functions and actions that make abc's build give a different result from the baseline.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use abc_driver::{Language, create_build_command};
use abc_measure::sandbox::{self, Layer, View};
use abc_measure::staleness::StaleFiles;
use abc_measure::{CommandSpec, ExecutionContext, RunOptions, RunResult, RunStatus};
use abc_plan::{FunctionReport, PgoLtoConfig, PlanEntry, env_vars};
use abc_policy::CompileSettings;
use abc_report::Progress;
use anyhow::{Context, Result, bail, ensure};
use regex::bytes::Regex;
use serde::Serialize;
use tempfile::TempDir;
use tracing::{info, info_span};

use crate::build_mode::{self, BuildMode};
use crate::reduction;
use crate::sanitizers::run_sanitizers_in;
pub use crate::sanitizers::{SanitizerDiagnostic, SanitizerResult};

/// A run times out after `TIMEOUT_FACTOR` times the baseline's wall time, plus the margin.
const TIMEOUT_FACTOR: f64 = 10.0;
const TIMEOUT_MARGIN: Duration = Duration::from_secs(5);
const UNLIMITED_TIMEOUT: Duration = Duration::from_secs(7 * 86_400);

pub struct BisectConfig {
    /// The shell command that builds the program.
    pub build: String,
    /// The shell command that runs it.
    pub run: String,
    /// Regular expressions for output that is excluded from the comparison.
    pub ignore: Vec<String>,
}

#[derive(Serialize)]
pub struct BisectResult {
    /// A minimal set of actions that changes the result. Empty if the plan's PGO or LTO alone does.
    #[serde(rename = "culprits")]
    pub failing_entries: Vec<PlanEntry>,
    /// Whether all failing entries are in C or C++, which have sanitizers and an opt-out attribute.
    #[serde(rename = "is_c")]
    pub is_c_or_cxx: bool,
    /// The suggested value of `ABC_DISABLE`.
    #[serde(rename = "disable")]
    pub disable_list: Option<String>,
    /// Whether a build with `disable_list` gave the baseline's result.
    #[serde(rename = "is_cured")]
    pub is_fixed_by_disabling: bool,
    pub sanitizers: SanitizerResult,
}

/// The result of a run, without the output that `--ignore` matches.
#[derive(PartialEq)]
struct RunOutput {
    status: RunStatus,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

struct Bisector<'a> {
    config: &'a BisectConfig,
    context: &'a ExecutionContext,
    ignore_patterns: Vec<Regex>,
    run_timeout: Duration,
    progress: Progress,
    work_directory: TempDir,
    /// The host's file system, with the work directory shared.
    view: View,
    /// Gives the build's outputs old mtimes, so that every build recompiles them.
    stale_layer: Layer,
}

struct SandboxedBuild {
    result: RunResult,
    functions: Vec<FunctionReport>,
    /// The file system after the build.
    view: View,
    _directory: TempDir,
}

/// Returns `None` if abc's build gives the same result as the baseline.
pub fn bisect(config: &BisectConfig, context: &ExecutionContext) -> Result<Option<BisectResult>> {
    let _span = info_span!("bisect").entered();
    let pgo_lto = CompileSettings::from_environment()?.plan.and_then(|plan| plan.pgo_lto);
    let mut bisector = Bisector::new(config, context)?;
    let expected = bisector.record_baseline_output()?;
    let Some(functions) = bisector.reproduce_difference(&expected)? else { return Ok(None) };
    let failing_entries = bisector.find_failing_entries(&functions, pgo_lto.as_ref(), &expected)?;
    let is_c_or_cxx = failing_entries.iter().all(is_in_c_or_cxx);
    let sanitizers = if is_c_or_cxx {
        bisector.run_sanitizers(&failing_entries)?
    } else {
        SanitizerResult::Unknown
    };
    let disable_list = suggest_disable_list(&failing_entries);
    let is_fixed_by_disabling = match &disable_list {
        Some(actions) => bisector.is_fixed_by_disabling(actions, &expected)?,
        None => false,
    };
    Ok(Some(BisectResult {
        failing_entries,
        is_c_or_cxx,
        disable_list,
        is_fixed_by_disabling,
        sanitizers,
    }))
}

fn is_in_c_or_cxx(entry: &PlanEntry) -> bool {
    let language = entry.file.as_deref().and_then(Language::from_source);
    matches!(language, Some(Language::C | Language::Cxx))
}

/// Appends one action to the current `ABC_DISABLE`. The failure needs all actions of
/// `failing_entries`, so disabling any of them removes it. The last is the most likely cause.
fn suggest_disable_list(failing_entries: &[PlanEntry]) -> Option<String> {
    let action = failing_entries.last()?.recipe.last()?;
    let prefix = env_vars::get_path(env_vars::DISABLE).map(|list| format!("{},", list.display()));
    Some(prefix.unwrap_or_default() + action.name())
}

impl<'a> Bisector<'a> {
    fn new(config: &'a BisectConfig, context: &'a ExecutionContext) -> Result<Bisector<'a>> {
        let compile_pattern = |pattern| {
            Regex::new(&format!("(?m){pattern}"))
                .with_context(|| format!("--ignore `{pattern}` is not a valid regular expression"))
        };
        let ignore_patterns = config.ignore.iter().map(compile_pattern).collect::<Result<_>>()?;
        let work_directory = sandbox::create_temporary_directory()?;
        let view = context.create_view()?.with_shared_directory(work_directory.path());
        let mut stale_files =
            StaleFiles::find([config.run.as_str()], work_directory.path(), &view)?;
        stale_files.add_executables(&view)?;
        Ok(Bisector {
            config,
            context,
            ignore_patterns,
            run_timeout: UNLIMITED_TIMEOUT,
            progress: Progress::new_unbounded("bisecting"),
            stale_layer: stale_files.create_layer(&work_directory.path().join("stale"))?,
            work_directory,
            view,
        })
    }

    /// Builds the baseline, checks that two runs of it agree, and sets the timeout of later runs.
    fn record_baseline_output(&mut self) -> Result<RunOutput> {
        self.progress.set_status("building the baseline");
        let BisectConfig { build: build_command, run: run_command, .. } = self.config;
        let mut build = self.build(BuildMode::Baseline, None)?;
        build.result = build.result.check_success().with_context(|| {
            format!("--build `{build_command}` fails with the unmodified compiler too")
        })?;
        let run = self.run_workload(&build.view, &|_| {})?;
        self.run_timeout =
            TIMEOUT_MARGIN + Duration::from_secs_f64(TIMEOUT_FACTOR * run.wall_seconds);
        // The shell's statuses for "not executable" and "not found".
        ensure!(
            !matches!(run.status, RunStatus::Exited(126 | 127)),
            "the shell cannot execute --run `{run_command}`: {}",
            String::from_utf8_lossy(&run.stderr).trim_end()
        );
        let expected = self.normalize_output(&run);
        ensure!(
            self.produces_output(&build, &expected)?,
            "--run `{run_command}` gives different results in two runs of the baseline. Exclude the \
             varying output with --ignore PATTERN, or make --run print nothing and exit with 0 if the \
             result is correct"
        );
        Ok(expected)
    }

    /// Builds with abc's current settings. If the result differs, returns the compiled functions.
    fn reproduce_difference(&self, expected: &RunOutput) -> Result<Option<Vec<FunctionReport>>> {
        self.progress.set_status("building with abc");
        let build = self.build(BuildMode::Default, None)?;
        ensure!(
            !build.functions.is_empty(),
            "--build `{}` compiled no function with abc. It must use $CC, $CXX, $FC or cargo, at -O2, \
             -O3, -Os or -Oz. If the project is up to date, make --build clean it first",
            self.config.build
        );
        Ok((!self.produces_output(&build, expected)?).then_some(build.functions))
    }

    /// Minimises the recipes that `functions` got, to a set that still changes the result.
    fn find_failing_entries(
        &self,
        functions: &[FunctionReport],
        pgo_lto: Option<&PgoLtoConfig>,
        expected: &RunOutput,
    ) -> Result<Vec<PlanEntry>> {
        let changes_result = |entries: &[PlanEntry]| {
            self.progress
                .set_status(&format!("building with the recipes of {} functions", entries.len()));
            let build = self.build(BuildMode::WithEntries(entries, pgo_lto), None)?;
            build.check_recompiled(entries)?;
            let differs = !self.produces_output(&build, expected)?;
            info!(entry_count = entries.len(), differs, "tested a subset of the recipes");
            Ok(differs)
        };
        if changes_result(&[])? {
            ensure!(
                pgo_lto.is_some(),
                "the result differs from the baseline's even without any action. It may depend on the \
                 time of the build: exclude that output with --ignore PATTERN"
            );
            return Ok(Vec::new());
        }
        let entries = build_mode::create_replay_entries(functions);
        ensure!(
            changes_result(&entries)?,
            "a second build with the same recipes did not reproduce the difference: the build or \
             --run may be nondeterministic"
        );
        reduction::minimize_failing_entries(&entries, changes_result)
    }

    fn run_sanitizers(&self, failing_entries: &[PlanEntry]) -> Result<SanitizerResult> {
        self.progress.set_status("running the sanitizers");
        run_sanitizers_in(self.work_directory.path(), failing_entries, |sanitizers, configure| {
            let build = self.build(BuildMode::Sanitized(sanitizers), None)?;
            Ok(build.has_succeeded()
                && self.run_workload(&build.view, configure)?.status != RunStatus::TimedOut)
        })
    }

    fn is_fixed_by_disabling(&self, disable_list: &str, expected: &RunOutput) -> Result<bool> {
        self.progress.set_status("building with the action disabled");
        self.produces_output(&self.build(BuildMode::Default, Some(disable_list))?, expected)
    }

    fn build(&self, mode: BuildMode, disable_list: Option<&str>) -> Result<SandboxedBuild> {
        let directory = tempfile::tempdir_in(&self.work_directory)?;
        let report_directory = directory.path().join("reports");
        std::fs::create_dir(&report_directory)?;
        let mut command = create_build_command(&self.config.build)?;
        mode.configure_command(&mut command, &report_directory)?;
        command.envs(disable_list.map(|list| (env_vars::DISABLE, list)));
        let output_layer = Layer::create(directory.path().join("outputs"))?;
        let view = self.view.clone().with_layer(&self.stale_layer).with_output_layer(&output_layer);
        self.progress.advance();
        let command = CommandSpec::from(command).with_view(view);
        Ok(SandboxedBuild {
            result: self.context.run_command(RunOptions::new(UNLIMITED_TIMEOUT), command)?,
            functions: build_mode::read_function_reports(&report_directory)?,
            view: self.view.clone().with_layer(&output_layer),
            _directory: directory,
        })
    }

    fn run_workload(&self, view: &View, configure: &dyn Fn(&mut Command)) -> Result<RunResult> {
        let mut shell = Command::new("sh");
        configure(shell.args(["-c", &self.config.run]));
        let command = CommandSpec::from(shell).with_view(view.clone());
        self.context.run_command(RunOptions::new(self.run_timeout), command)
    }

    /// Whether `build` succeeded and a run of it gives `expected`.
    fn produces_output(&self, build: &SandboxedBuild, expected: &RunOutput) -> Result<bool> {
        Ok(build.has_succeeded()
            && self.normalize_output(&self.run_workload(&build.view, &|_| {})?) == *expected)
    }

    fn normalize_output(&self, run: &RunResult) -> RunOutput {
        let strip_ignored = |output: &[u8]| {
            (self.ignore_patterns.iter())
                .fold(output.to_vec(), |text, pattern| pattern.replace_all(&text, b"").into_owned())
        };
        RunOutput {
            status: run.status,
            stdout: strip_ignored(&run.stdout),
            stderr: strip_ignored(&run.stderr),
        }
    }
}

impl SandboxedBuild {
    fn has_succeeded(&self) -> bool {
        self.result.status == RunStatus::Exited(0)
    }

    /// Fails if a successful build skipped the file of one of `entries`, whose recipe then had no effect.
    fn check_recompiled(&self, entries: &[PlanEntry]) -> Result<()> {
        let compiled_files: BTreeSet<_> =
            self.functions.iter().map(|function| &function.id.file).collect();
        let mut files = entries.iter().filter_map(|entry| entry.file.as_ref());
        if let Some(file) = files.find(|file| !compiled_files.contains(file))
            && self.has_succeeded()
        {
            bail!("--build did not recompile {}: make it clean the project first", file.display());
        }
        Ok(())
    }
}
