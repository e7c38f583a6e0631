//! The interface through which the tuner times builds, and the loop of rounds on top of it.
//!
//! In a round, each build runs each workload once.

use abc_measure::{Core, PairedComparison, Profile, Ratio, Rounds};
use abc_search::FailureKind;
use abc_support::Budget;
use anyhow::Result;

use crate::config::MIN_ROUND_COUNT;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimingMode {
    /// The builds run concurrently on one core and are compared by CPU time, unless the workloads
    /// are exclusive.
    Interleaved,
    /// As `Interleaved`, with the sampling profiler.
    Profiled,
    /// Each build runs alone, as a user runs it, and is timed by the wall clock.
    Isolated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkloadGroup {
    /// The workloads of `--run`.
    Tuned,
    /// The workload of `--holdout`.
    Holdout,
}

/// One build's measurements in one round.
#[derive(Default)]
pub struct BuildTiming {
    /// The weighted mean over the workloads of the cost relative to the reference build's.
    pub cost: f64,
    /// For each profiled workload, its contribution to `cost` and its profile.
    pub profiles: Vec<(f64, Profile)>,
}

pub type BuildResult = Result<BuildTiming, FailureKind>;

/// Times builds against each other. Tests implement it with simulated timings.
pub trait RoundRunner: Sync {
    type Build: Sync;

    /// Returns the cores on which rounds may run in parallel.
    fn get_usable_cores(&self, mode: TimingMode) -> &[Core];

    /// The upper limit on the rounds of any comparison.
    fn max_round_count(&self) -> usize;

    fn has_holdout(&self) -> bool;

    /// Starts the builds in `order`, a permutation of their indices, and returns their results in
    /// that order. `builds[0]` is the reference: if it fails, so does the round.
    fn run_round(
        &self,
        builds: &[&Self::Build],
        order: &[usize],
        workloads: WorkloadGroup,
        mode: TimingMode,
        core: Core,
    ) -> Result<Vec<BuildResult>>;

    /// Runs [`MIN_ROUND_COUNT`] rounds, and then up to `max_round_count` while `budget` lasts.
    fn run_rounds(
        &self,
        builds: &[&Self::Build],
        workloads: WorkloadGroup,
        mode: TimingMode,
        max_round_count: usize,
        budget: Budget,
    ) -> Result<Rounds<BuildResult>> {
        let cores = self.get_usable_cores(mode);
        // Rounds on otherwise idle cores add precision at no cost in time.
        let max_round_count =
            max_round_count.checked_next_multiple_of(cores.len()).unwrap_or(usize::MAX);
        PairedComparison::new(builds.len(), MIN_ROUND_COUNT)
            .with_extra_rounds(max_round_count.min(self.max_round_count()), budget)
            .run_on_cores(cores, |order, core| self.run_round(builds, order, workloads, mode, core))
    }
}

/// Returns a build's speedup over the reference, or `None` if it failed in any round.
pub fn compute_speedup_over_reference(
    rounds: &Rounds<BuildResult>,
    build_index: usize,
) -> Option<Ratio> {
    let list_costs = |index| -> Option<Vec<f64>> {
        rounds.samples(index).map(|result| Some(result.as_ref().ok()?.cost)).collect()
    };
    Some(Ratio::from_paired_costs(list_costs(0)?, list_costs(build_index)?))
}
