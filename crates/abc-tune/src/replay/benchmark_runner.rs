//! Links builds, and times them on the workloads in the sandbox.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use abc_measure::{Core, Profile, RunOptions, RunResult, RunStatus, read_code_size};
use abc_search::{FailureKind, TrialError};
use abc_support::{Cancelled, find_cancelled};
use anyhow::{Context, Result, bail};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use tracing::debug;

use super::objects::ObjectOverrides;
use super::replayer::BuildReplayer;
use super::rounds::{BuildResult, BuildTiming, RoundRunner, TimingMode, WorkloadGroup};
use crate::config::{MIN_ROUND_COUNT, Objective, TuneConfig};
use crate::record::workloads::{CalibratedWorkload, WorkloadSet};

/// The absolute cost of one run of one workload, and its profile if it was sampled.
type RunMeasurement = Result<(f64, Option<Profile>), TrialError>;

pub struct BenchmarkRunner<'a> {
    pub replayer: &'a BuildReplayer<'a>,
    pub workloads: &'a WorkloadSet,
    pub objective: Objective,
    max_round_count: usize,
    state: Mutex<RunnerState>,
}

struct RunnerState {
    /// Directories for linked targets that no round is using.
    spare_directories: Vec<PathBuf>,
    layout_rng: Pcg64,
    /// The time that the latest build took to link.
    link_duration: Duration,
    /// The time that the latest run spent on its sandbox and on checking its output.
    run_overhead: Duration,
}

impl<'a> BenchmarkRunner<'a> {
    /// `layout_seed` seeds the random code layouts of the links.
    pub fn new(
        config: &TuneConfig,
        replayer: &'a BuildReplayer,
        workloads: &'a WorkloadSet,
        layout_seed: u64,
    ) -> BenchmarkRunner<'a> {
        let max_round_count = match config.objective {
            Objective::Speed => config.max_rounds.unwrap_or(usize::MAX),
            // Code size has no noise.
            Objective::Size => MIN_ROUND_COUNT,
        };
        let state = Mutex::new(RunnerState {
            spare_directories: Vec::new(),
            layout_rng: Pcg64::seed_from_u64(layout_seed),
            link_duration: Duration::ZERO,
            run_overhead: Duration::ZERO,
        });
        BenchmarkRunner { replayer, workloads, objective: config.objective, max_round_count, state }
    }

    /// Runs the tuned workloads once, untimed, with the environment variable `name` set to `value`.
    pub fn run_with_variable(
        &self,
        build: &ObjectOverrides,
        name: &str,
        value: &OsStr,
    ) -> Result<()> {
        let directory = self.take_directory()?;
        self.link_targets(build, &directory)?;
        for workload in &self.workloads.tuned {
            let mut command = workload.create_command();
            command.env(name, value);
            let sandbox =
                self.workloads.create_sandbox(workload, &self.list_outputs(&directory))?;
            let BuildReplayer { context, budget, .. } = self.replayer;
            context
                .run_within_budget(budget, sandbox.wrap_command(command), None)?
                .check_success()?;
        }
        Ok(())
    }

    /// Estimates the time to link one build and run every workload on it, including the holdout.
    pub fn estimate_run_duration(&self) -> Duration {
        let state = self.lock_state();
        // The holdout has rounds of its own, which link again.
        let link_count = 1 + u32::from(self.has_holdout());
        let run_count = self.workloads.iter().count() as u32;
        state.link_duration * link_count
            + state.run_overhead * run_count
            + self.workloads.compute_total_duration()
    }

    fn lock_state(&self) -> MutexGuard<'_, RunnerState> {
        self.state.lock().expect("the mutex is not poisoned")
    }

    fn take_directory(&self) -> Result<PathBuf> {
        let spare_directory = self.lock_state().spare_directories.pop();
        spare_directory.map_or_else(|| self.replayer.create_directory(), Ok)
    }

    /// Lists each target's file in `directory`, with the path at which the workloads load it.
    fn list_outputs(&self, directory: &Path) -> Vec<(PathBuf, &Path)> {
        let targets = self.replayer.recorded.targets.iter().enumerate();
        targets.map(|(index, target)| (directory.join(index.to_string()), &*target.path)).collect()
    }

    fn link_targets(&self, build: &ObjectOverrides, output_directory: &Path) -> Result<()> {
        let layout_seed =
            (self.objective == Objective::Speed).then(|| self.lock_state().layout_rng.random());
        let clock = self.replayer.context.clock;
        let start_time = clock.now();
        for (target_index, (output, _)) in self.list_outputs(output_directory).iter().enumerate() {
            self.replayer.link_target(target_index, build, layout_seed, output)?;
        }
        self.lock_state().link_duration = clock.elapsed_since(start_time);
        Ok(())
    }

    /// Links each build into its directory, and returns an empty timing for each that linked.
    fn link_builds(
        &self,
        builds: &[&ObjectOverrides],
        directories: &[PathBuf],
    ) -> Result<Vec<BuildResult>> {
        self.link_targets(builds[0], &directories[0]).context("cannot relink the program")?;
        let mut results = vec![Ok(BuildTiming::default())];
        for (build, directory) in builds.iter().zip(directories).skip(1) {
            results.push(match self.link_targets(build, directory) {
                Ok(()) => Ok(BuildTiming::default()),
                Err(error) if find_cancelled(&error).is_some() => return Err(error),
                Err(error) => {
                    debug!("a build failed to link: {error:#}");
                    Err(FailureKind::BuildFailed)
                }
            });
        }
        Ok(results)
    }

    /// Runs `workload` on the build in each of `directories`.
    fn run_workload(
        &self,
        workload: &CalibratedWorkload,
        directories: &[&Path],
        mode: TimingMode,
        core: Core,
    ) -> Result<Vec<RunMeasurement>> {
        if !self.runs_serially(mode) {
            return self.run_concurrently(workload, directories, mode, Some(core));
        }
        let mut measurements = Vec::new();
        for &directory in directories {
            measurements.extend(self.run_concurrently(workload, &[directory], mode, None)?);
        }
        Ok(measurements)
    }

    fn runs_serially(&self, mode: TimingMode) -> bool {
        self.workloads.is_exclusive || mode == TimingMode::Isolated
    }

    fn run_concurrently(
        &self,
        workload: &CalibratedWorkload,
        directories: &[&Path],
        mode: TimingMode,
        core: Option<Core>,
    ) -> Result<Vec<RunMeasurement>> {
        let BuildReplayer { context, budget, .. } = self.replayer;
        let run_count = directories.len() as u32;
        let timeout = workload.compute_timeout().min(budget.remaining() / run_count);
        let sampling_clock = (mode == TimingMode::Profiled).then_some(workload.sampling_clock);
        let start_time = context.clock.now();
        let sandboxes = (directories.iter())
            .map(|directory| self.workloads.create_sandbox(workload, &self.list_outputs(directory)))
            .collect::<Result<Vec<_>>>()?;
        let commands =
            sandboxes.iter().map(|sandbox| sandbox.wrap_command(workload.create_command()));
        let runs =
            context.run_interleaved(RunOptions { core, timeout, sampling_clock }, commands)?;
        // A timeout that the budget shortened is no evidence of a hang.
        if timeout < workload.compute_timeout()
            && runs.iter().any(|run| run.status == RunStatus::TimedOut)
        {
            bail!(Cancelled::BudgetExhausted);
        }

        let longest_run_seconds = runs.iter().map(|run| run.wall_seconds).fold(0.0, f64::max);
        let mut measurements = Vec::new();
        for ((run, directory), sandbox) in runs.into_iter().zip(directories).zip(&sandboxes) {
            measurements.push(match self.workloads.find_failure(workload, &run, sandbox)? {
                Some(failure) => Err(failure),
                None => self.measure_cost(run, directory, mode)?,
            });
        }
        let overhead = (context.clock.elapsed_since(start_time))
            .saturating_sub(Duration::from_secs_f64(longest_run_seconds));
        self.lock_state().run_overhead = overhead / run_count;
        Ok(measurements)
    }

    fn measure_cost(
        &self,
        run: RunResult,
        directory: &Path,
        mode: TimingMode,
    ) -> Result<RunMeasurement> {
        let cost = match self.objective {
            Objective::Speed => {
                let uses_wall_time = mode == TimingMode::Isolated || self.workloads.is_parallel;
                self.workloads.checker.read_cost(&run, uses_wall_time)
            }
            Objective::Size => {
                let outputs = self.list_outputs(directory);
                let sizes = outputs.iter().map(|(output, _)| read_code_size(output));
                Some(sizes.sum::<Result<u64>>()? as f64)
            }
        };
        Ok(cost.map(|cost| (cost, run.profile)).ok_or_else(|| TrialError {
            kind: FailureKind::WrongOutput,
            message: "--metric matched no positive number".to_owned(),
        }))
    }
}

impl RoundRunner for BenchmarkRunner<'_> {
    type Build = ObjectOverrides;

    fn get_usable_cores(&self, mode: TimingMode) -> &[Core] {
        if self.runs_serially(mode) { &self.replayer.cores[..1] } else { self.replayer.cores }
    }

    fn max_round_count(&self) -> usize {
        self.max_round_count
    }

    fn has_holdout(&self) -> bool {
        self.workloads.holdout.is_some()
    }

    fn run_round(
        &self,
        builds: &[&ObjectOverrides],
        order: &[usize],
        workloads: WorkloadGroup,
        mode: TimingMode,
        core: Core,
    ) -> Result<Vec<BuildResult>> {
        let workloads = match workloads {
            WorkloadGroup::Tuned => &self.workloads.tuned,
            WorkloadGroup::Holdout => self.workloads.holdout.as_slice(),
        };
        let directories =
            builds.iter().map(|_| self.take_directory()).collect::<Result<Vec<_>>>()?;
        let mut results = self.link_builds(builds, &directories)?;
        for workload in workloads {
            // A build that has failed does not run the remaining workloads.
            let indices: Vec<usize> =
                order.iter().copied().filter(|&index| results[index].is_ok()).collect();
            let run_directories: Vec<_> =
                indices.iter().map(|&index| &*directories[index]).collect();
            let measurements = self.run_workload(workload, &run_directories, mode, core)?;
            let mut measurements: Vec<_> = indices.into_iter().zip(measurements).collect();
            measurements.sort_by_key(|&(index, _)| index);
            let reference_cost = match &measurements[0].1 {
                Ok((cost, _)) => *cost,
                Err(failure) => {
                    return Err(self
                        .workloads
                        .create_nondeterminism_error(workload, &failure.message));
                }
            };
            for (index, measurement) in measurements {
                add_measurement(&mut results[index], measurement, workload.weight / reference_cost);
            }
        }
        self.lock_state().spare_directories.extend(directories);
        let mut results: Vec<_> = results.into_iter().map(Some).collect();
        Ok(order.iter().filter_map(|&index| results[index].take()).collect())
    }
}

/// Adds one workload's cost, multiplied by `scale`, to a build's result.
fn add_measurement(result: &mut BuildResult, measurement: RunMeasurement, scale: f64) {
    let Ok(timing) = result else { return };
    match measurement {
        Ok((cost, profile)) => {
            timing.cost += scale * cost;
            timing.profiles.extend(profile.map(|profile| (scale * cost, profile)));
        }
        Err(TrialError { kind, message }) => {
            debug!("a build failed its run: {message}");
            *result = Err(kind);
        }
    }
}
