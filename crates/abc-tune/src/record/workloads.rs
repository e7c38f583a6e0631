//! Calibrates the user's workloads on the baseline build, and checks later runs against it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use abc_measure::sandbox::{Layer, View};
use abc_measure::{CommandSpec, ExecutionContext, RunOptions, RunResult, RunStatus, SamplingClock};
use abc_search::{FailureKind, TrialError};
use abc_support::Budget;
use anyhow::{Context, Result, anyhow, ensure};
use tracing::info;

use super::output_checker::{NormalizedOutput, OutputChecker};
use super::run_sandbox::RunSandbox;
use crate::config::TuneConfig;

/// A workload whose CPU time exceeds its wall time by this factor runs in parallel.
const PARALLEL_CPU_TO_WALL_RATIO: f64 = 1.2;
/// A workload that writes more than this writes to disk instead of memory, one run at a time.
const MAX_IN_MEMORY_WRITE_BYTES: u64 = 64 << 20;
/// A run times out after `TIMEOUT_FACTOR` times the baseline's wall time, plus the margin.
const TIMEOUT_FACTOR: f64 = 8.0;
const TIMEOUT_MARGIN: Duration = Duration::from_secs(1);

/// A workload, with its duration and output on the baseline build.
pub struct CalibratedWorkload {
    pub command: String,
    /// The weights of the tuned workloads sum to 1.
    pub weight: f64,
    pub duration: Duration,
    pub sampling_clock: SamplingClock,
    /// The file system at the start of every run.
    view: View,
    writes_to_disk: bool,
    expected_output: NormalizedOutput,
}

impl CalibratedWorkload {
    pub fn create_command(&self) -> Command {
        create_shell_command(&self.command)
    }

    pub fn compute_timeout(&self) -> Duration {
        TIMEOUT_MARGIN + self.duration.mul_f64(TIMEOUT_FACTOR)
    }
}

pub struct WorkloadSet {
    /// The workloads of `--run`.
    pub tuned: Vec<CalibratedWorkload>,
    pub holdout: Option<CalibratedWorkload>,
    /// The programs and shared libraries that the workloads load, except the system's.
    pub loaded_objects: BTreeSet<PathBuf>,
    /// Whether a workload uses several cores, so that runs are compared by wall time.
    pub is_parallel: bool,
    /// Whether runs must not overlap each other or a build.
    pub is_exclusive: bool,
    pub checker: OutputChecker,
    check_command: Option<String>,
    context: ExecutionContext,
    budget: Budget,
    work_directory: PathBuf,
}

impl WorkloadSet {
    /// Runs each workload alone in `view`. Each sees the files that the earlier ones wrote.
    pub fn calibrate(
        config: &TuneConfig,
        checker: &OutputChecker,
        context: &ExecutionContext,
        budget: Budget,
        view: &View,
        work_directory: &Path,
    ) -> Result<WorkloadSet> {
        let mut workloads = WorkloadSet {
            tuned: Vec::new(),
            holdout: None,
            loaded_objects: BTreeSet::new(),
            is_parallel: false,
            // On a shared core, a program's own timer would include other runs' time slices.
            is_exclusive: config.metric.is_some(),
            checker: checker.clone(),
            check_command: config.check.clone(),
            context: context.clone(),
            budget,
            work_directory: work_directory.into(),
        };
        let total_weight: f64 = config.runs.iter().map(|workload| workload.weight).sum();
        let mut view = view.clone();
        for workload in &config.runs {
            let weight = workload.weight / total_weight;
            let calibrated = workloads.calibrate_workload(&workload.command, weight, &mut view)?;
            workloads.tuned.push(calibrated);
        }
        if let Some(command) = &config.holdout {
            workloads.holdout = Some(workloads.calibrate_workload(command, 1.0, &mut view)?);
        }
        for path in &config.outputs {
            let mut written_files =
                workloads.iter().flat_map(|workload| &workload.expected_output.file_digests);
            ensure!(
                written_files.any(|(written_path, _)| written_path == path),
                "no workload writes --output-file {}: correct the path, or remove the flag",
                path.display()
            );
        }
        Ok(workloads)
    }

    /// The tuned workloads, and then the holdout.
    pub fn iter(&self) -> impl Iterator<Item = &CalibratedWorkload> {
        self.tuned.iter().chain(&self.holdout)
    }

    /// Returns the time to run every workload once on the baseline build.
    pub fn compute_total_duration(&self) -> Duration {
        self.iter().map(|workload| workload.duration).sum()
    }

    /// Records the workload's duration and output, checks that a second run reproduces the output,
    /// and adds the files that it wrote to `view`.
    fn calibrate_workload(
        &mut self,
        command: &str,
        weight: f64,
        view: &mut View,
    ) -> Result<CalibratedWorkload> {
        let sandbox = RunSandbox::new(view.clone(), Some(&self.work_directory), true)?;
        let mut run = self.run_successfully(command, &sandbox, Some(SamplingClock::Cpu))?;
        let profile = run.profile.take().unwrap_or_default();
        self.loaded_objects.extend(profile.loaded_objects);
        self.is_parallel |= profile.has_started_threads
            || run.cpu_seconds > PARALLEL_CPU_TO_WALL_RATIO * run.wall_seconds;
        let sampling_clock = if self.is_parallel {
            SamplingClock::Cpu
        } else {
            SamplingClock::select_for_workload(run.cpu_seconds, run.wall_seconds)
        };
        let expected_output = self.checker.normalize_output(&run, &sandbox);
        let written_layer = sandbox.keep_layer().expect("the sandbox has an output layer");
        let mut workload = CalibratedWorkload {
            command: command.to_owned(),
            weight,
            duration: Duration::from_secs_f64(run.wall_seconds),
            sampling_clock,
            view: view.clone().without_network(),
            writes_to_disk: compute_layer_size(&written_layer)? > MAX_IN_MEMORY_WRITE_BYTES,
            expected_output,
        };
        self.is_exclusive |= self.is_parallel || workload.writes_to_disk;

        let second_run = self.check_reproducibility(&mut workload, view)?;
        ensure!(
            self.checker.read_cost(&second_run, true).is_some(),
            "--metric matches no positive number in the output of `{command}`: correct the pattern"
        );
        *view = view.clone().with_layer(&written_layer);
        info!(command, ?workload.duration, self.is_exclusive, "calibrated a workload");
        Ok(workload)
    }

    /// Runs the workload again without a network. If that fails, the workload may need a server on
    /// the host, so it gets `networked_view`. Returns the run that reproduced the output.
    fn check_reproducibility(
        &mut self,
        workload: &mut CalibratedWorkload,
        networked_view: &View,
    ) -> Result<RunResult> {
        let sandbox = self.create_sandbox(workload, &[])?;
        let options = RunOptions::new(workload.compute_timeout().min(self.budget.remaining()));
        let command = sandbox.wrap_command(workload.create_command());
        let run = self.context.run_command(options, command)?;
        if self.find_failure(workload, &run, &sandbox)?.is_none() {
            return Ok(run);
        }
        // Concurrent runs would share the server's state.
        (workload.view, self.is_exclusive) = (networked_view.clone(), true);
        let sandbox = self.create_sandbox(workload, &[])?;
        let run = self.run_successfully(&workload.command, &sandbox, None)?;
        match self.find_output_mismatch(workload, &run, &sandbox)? {
            Some(mismatch) => Err(self.create_nondeterminism_error(workload, &mismatch)),
            None => Ok(run),
        }
    }

    fn run_successfully(
        &self,
        command: &str,
        sandbox: &RunSandbox,
        sampling_clock: Option<SamplingClock>,
    ) -> Result<RunResult> {
        let sandboxed_command = sandbox.wrap_command(create_shell_command(command));
        let run =
            self.context.run_within_budget(&self.budget, sandboxed_command, sampling_clock)?;
        run.check_success()
            .with_context(|| format!("the workload `{command}` failed in abc's sandbox"))
    }

    /// Returns the error for a workload that fails its check on the baseline build.
    pub fn create_nondeterminism_error(
        &self,
        workload: &CalibratedWorkload,
        mismatch: &str,
    ) -> anyhow::Error {
        let advice = match &self.check_command {
            Some(command) => format!("--check `{command}` must accept the baseline's output"),
            None => "Exclude the varying output with --ignore PATTERN, or check the output with \
                     --check COMMAND"
                .to_owned(),
        };
        anyhow!(
            "the workload `{}` is not reproducible on the baseline build: {mismatch}. {advice}",
            workload.command
        )
    }

    /// `replacements` holds pairs of a file and the path of the program or library that it replaces.
    pub fn create_sandbox(
        &self,
        workload: &CalibratedWorkload,
        replacements: &[(PathBuf, &Path)],
    ) -> Result<RunSandbox> {
        let view = (replacements.iter()).fold(workload.view.clone(), |view, (file, target)| {
            view.with_replacement(file, target)
        });
        let keeps_writes = workload.writes_to_disk
            || self.check_command.is_some()
            || !workload.expected_output.file_digests.is_empty();
        RunSandbox::new(view, keeps_writes.then_some(&self.work_directory), workload.writes_to_disk)
    }

    /// Returns `None` if the run exited with status 0 and its output is correct.
    pub fn find_failure(
        &self,
        workload: &CalibratedWorkload,
        run: &RunResult,
        sandbox: &RunSandbox,
    ) -> Result<Option<TrialError>> {
        let kind = match run.status {
            RunStatus::Exited(0) => {
                let mismatch = self.find_output_mismatch(workload, run, sandbox)?;
                return Ok(
                    mismatch.map(|message| TrialError { kind: FailureKind::WrongOutput, message })
                );
            }
            RunStatus::TimedOut => FailureKind::TimedOut,
            _ => FailureKind::Crashed,
        };
        Ok(Some(TrialError { kind, message: format!("it {}", run.status) }))
    }

    /// Compares the output files, and then either compares stdout or runs `--check`.
    fn find_output_mismatch(
        &self,
        workload: &CalibratedWorkload,
        run: &RunResult,
        sandbox: &RunSandbox,
    ) -> Result<Option<String>> {
        let output = self.checker.normalize_output(run, sandbox);
        if let Some(mismatch) = workload.expected_output.describe_file_mismatch(&output) {
            return Ok(Some(mismatch));
        }
        let Some(check_command) = &self.check_command else {
            return Ok(workload.expected_output.describe_stdout_mismatch(&output));
        };
        let stdout_file = tempfile::NamedTempFile::new()?;
        fs::write(&stdout_file, &run.stdout)?;
        let command = CommandSpec::from(create_shell_command(check_command))
            .with_stdin(stdout_file.path())
            .with_view(sandbox.get_final_view());
        let status = self.context.run_within_budget(&self.budget, command, None)?.status;
        Ok((status != RunStatus::Exited(0)).then(|| format!("--check {status}")))
    }
}

fn create_shell_command(command: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", command]);
    shell
}

fn compute_layer_size(layer: &Layer) -> Result<u64> {
    layer.list_files()?.iter().map(|path| Ok(layer.get_path(path).metadata()?.len())).sum()
}
