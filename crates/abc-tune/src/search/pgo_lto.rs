//! Selects whether the plan uses PGO, LTO, both or neither, by timing them against the baseline.

use std::path::PathBuf;

use abc_plan::PgoLtoConfig;
use abc_support::{Budget, find_cancelled};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use tracing::info;

use super::pgo_lto_scope::{PgoLtoScope, find_sampled_units};
use super::pgo_profile::collect_profile;
use crate::budget::PGO_LTO_FRACTION;
use crate::config::{Objective, PlanComponent, TuneConfig};
use crate::record::recorded_build::{RecordedBuild, UnitId};
use crate::replay::benchmark_runner::BenchmarkRunner;
use crate::replay::full_build::{BaselineBuild, build_with_plan, create_tuned_plan};
use crate::replay::objects::ReplayedBuild;
use crate::replay::replayer::BuildReplayer;
use crate::replay::rounds::{
    RoundRunner, TimingMode, WorkloadGroup, compute_speedup_over_reference,
};

/// If a build takes this fraction of the whole budget, the first configuration that beats the
/// baseline is selected, and the remaining ones are not built.
const EXPENSIVE_BUILD_FRACTION: f64 = 0.025;
const MAX_ROUND_COUNT: usize = 4;
/// PGO and LTO must each give this speedup to be selected.
const MIN_SPEEDUP_PER_OPTION: f64 = 1.005;

/// The named factors of a speedup, whose product is the total.
pub type SpeedupFactors = Vec<(String, f64)>;

/// The selected PGO and LTO. The journal stores it, so that a resumed search has the same reference.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PgoLtoSelection {
    /// The indices in [`RecordedBuild::units`] of the units that the tuner recompiles.
    #[serde(rename = "warm")]
    pub sampled_unit_indices: Vec<usize>,
    #[serde(rename = "base")]
    pub config: PgoLtoConfig,
    #[serde(rename = "gains")]
    pub speedup_factors: SpeedupFactors,
}

impl PgoLtoSelection {
    pub fn compute_speedup(&self) -> f64 {
        self.speedup_factors.iter().map(|(_, factor)| factor).product()
    }

    pub fn list_sampled_units(&self, recorded: &RecordedBuild) -> Vec<UnitId> {
        let indices = self.sampled_unit_indices.iter();
        indices.filter_map(|&index| recorded.units.get(index).copied()).collect()
    }

    /// Builds the program with `config` and no recipes, and snapshots the sampled units.
    pub fn build(
        &self,
        replayer: &BuildReplayer,
        baseline: &BaselineBuild,
    ) -> Result<ReplayedBuild> {
        let mut units = self.list_sampled_units(replayer.recorded);
        let plan = create_tuned_plan(Vec::new());
        if !self.config.is_empty() {
            return build_with_plan(replayer, baseline, &units, &plan, &self.config);
        }
        // The code equals the baseline's, so only the units without a snapshot need compiling.
        units.retain(|&unit| {
            baseline.list_non_lto_snapshots().all(|snapshot| snapshot.unit != unit)
        });
        if units.iter().all(|&unit| replayer.recorded.unit(unit).is_rust()) {
            return Ok(baseline.build.clone());
        }
        let mut build = build_with_plan(replayer, baseline, &units, &plan, &self.config)?;
        build.snapshots.extend(baseline.list_non_lto_snapshots().cloned());
        Ok(build)
    }
}

/// Returns the selection and its build. `warn` receives the reason for each omitted option.
pub fn select_pgo_lto(
    config: &TuneConfig,
    runner: &BenchmarkRunner,
    baseline: &BaselineBuild,
    warn: &dyn Fn(&str),
) -> Result<(PgoLtoSelection, ReplayedBuild)> {
    let replayer = runner.replayer;
    let budget = replayer.budget.take_fraction(PGO_LTO_FRACTION);
    let sampled_unit_indices = find_sampled_units(runner, baseline)?;
    let default_selection = PgoLtoSelection { sampled_unit_indices, ..PgoLtoSelection::default() };
    if !config.allows(PlanComponent::Pgo) && !config.allows(PlanComponent::Lto) {
        return default_selection.build(replayer, baseline).map(|build| (default_selection, build));
    }
    let mut scope = PgoLtoScope::analyze(
        replayer,
        default_selection.list_sampled_units(replayer.recorded),
        warn,
    )?;
    scope.allows_profile &= config.allows(PlanComponent::Pgo);
    scope.allows_lto &= config.allows(PlanComponent::Lto);
    let mut profile = None;
    if scope.allows_profile && config.objective == Objective::Speed && config.has_side_files() {
        profile = warn_on_failure(collect_profile(runner, baseline, &scope.units), "PGO", warn)?;
    }
    let candidates = list_configs(replayer.recorded, &scope, profile)
        .into_iter()
        .map(|config| PgoLtoSelection { config, ..default_selection.clone() });
    match build_and_compare(runner, baseline, candidates.collect(), budget, warn)? {
        Some(best) => Ok(best),
        None => default_selection.build(replayer, baseline).map(|build| (default_selection, build)),
    }
}

/// Turns an error other than a cancellation into a warning that `option` is omitted.
fn warn_on_failure<T>(result: Result<T>, option: &str, warn: &dyn Fn(&str)) -> Result<Option<T>> {
    match result {
        Err(error) if find_cancelled(&error).is_none() => {
            warn(&format!("continuing without {option}: {error:#}"));
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// Lists the configurations that `scope` and `profile` allow, in this order: PGO with LTO, PGO
/// alone, LTO alone.
fn list_configs(
    recorded: &RecordedBuild,
    scope: &PgoLtoScope,
    profile: Option<PathBuf>,
) -> Vec<PgoLtoConfig> {
    let sources = scope.units.iter().map(|&unit| recorded.unit(unit).report.file.as_path());
    let (mut files, excluded_files) = recorded.source_patterns.compute_filter(sources);
    // After the user's LTO, a link's inputs show only the last crate.
    files.extend(recorded.crates.iter().map(|record| PathBuf::from(&record.name)));
    files.sort();
    files.dedup();
    let mut options =
        vec![(profile.clone(), scope.allows_lto), (profile, false), (None, scope.allows_lto)];
    options.retain(|(profile, lto)| profile.is_some() || *lto);
    options.dedup();
    let create_config = |(profile, lto)| PgoLtoConfig {
        profile,
        lto,
        files: files.clone(),
        excluded_files: excluded_files.clone(),
    };
    options.into_iter().map(create_config).collect()
}

fn describe_config(config: &PgoLtoConfig) -> &'static str {
    match (config.profile.is_some(), config.lto) {
        (true, true) => "profile and LTO",
        (true, false) => "profile",
        (false, _) => "LTO",
    }
}

/// Builds the candidates in order while `budget` allows, and returns the best one that beats the
/// baseline.
fn build_and_compare(
    runner: &BenchmarkRunner,
    baseline: &BaselineBuild,
    candidates: Vec<PgoLtoSelection>,
    budget: Budget,
    warn: &dyn Fn(&str),
) -> Result<Option<(PgoLtoSelection, ReplayedBuild)>> {
    let (replayer, candidate_count) = (runner.replayer, candidates.len());
    let mut builds = Vec::new();
    for (index, candidate) in candidates.into_iter().enumerate() {
        let start_time = budget.clock().now();
        let option = format!("the {} build", describe_config(&candidate.config));
        let build = warn_on_failure(candidate.build(replayer, baseline), &option, warn)?;
        builds.extend(build.map(|build| (candidate, build)));
        let build_duration = budget.clock().elapsed_since(start_time);

        // Stop unless the budget covers another build and an equal time for the timing rounds.
        let is_last = index + 1 == candidate_count || 2 * build_duration > budget.remaining();
        let is_expensive = build_duration > replayer.budget.total.mul_f64(EXPENSIVE_BUILD_FRACTION);
        if (is_last || is_expensive) && !builds.is_empty() {
            let speedups = measure_speedups(runner, baseline, &builds, budget)?;
            let configs: Vec<_> = builds.iter().map(|(selection, _)| &selection.config).collect();
            if let Some((best_index, speedup_factors)) = find_best_config(&configs, &speedups) {
                let (selection, build) = builds.swap_remove(best_index);
                return Ok(Some((PgoLtoSelection { speedup_factors, ..selection }, build)));
            }
        }
        if is_last {
            break;
        }
    }
    Ok(None)
}

/// Returns each build's speedup over the baseline, or `None` for one that failed.
fn measure_speedups(
    runner: &BenchmarkRunner,
    baseline: &BaselineBuild,
    builds: &[(PgoLtoSelection, ReplayedBuild)],
    budget: Budget,
) -> Result<Vec<Option<f64>>> {
    let mut objects = vec![&baseline.build.objects];
    objects.extend(builds.iter().map(|(_, build)| &build.objects));
    let (workloads, mode) = (WorkloadGroup::Tuned, TimingMode::Interleaved);
    let rounds = runner.run_rounds(&objects, workloads, mode, MAX_ROUND_COUNT, budget)?;
    let measure = |(index, (selection, _)): (usize, &(PgoLtoSelection, _))| {
        let speedup = compute_speedup_over_reference(&rounds, index + 1)?;
        info!(%speedup, "timed the {} build", describe_config(&selection.config));
        Some(speedup.estimate)
    };
    Ok(builds.iter().enumerate().map(measure).collect())
}

/// Returns the index and the speedup factors of the configuration with the highest speedup, after a
/// penalty for each option that it uses. It is `None` if none beats the baseline.
fn find_best_config(
    configs: &[&PgoLtoConfig],
    speedups: &[Option<f64>],
) -> Option<(usize, SpeedupFactors)> {
    let compute_score = |index: usize| {
        let option_count =
            i32::from(configs[index].profile.is_some()) + i32::from(configs[index].lto);
        Some((index, speedups[index]? / MIN_SPEEDUP_PER_OPTION.powi(option_count)))
    };
    let (best_index, _) = (0..configs.len())
        .filter_map(compute_score)
        .filter(|&(_, score)| score > 1.0)
        .max_by(|a, b| a.1.total_cmp(&b.1))?;
    let (best, speedup) = (configs[best_index], speedups[best_index]?);
    let profile_speedup =
        configs.iter().position(|config| !config.lto).and_then(|index| speedups[index]);
    let factors = match profile_speedup {
        Some(profile_speedup) if best.profile.is_some() && best.lto => {
            vec![("profile".into(), profile_speedup), ("LTO".into(), speedup / profile_speedup)]
        }
        _ => vec![(describe_config(best).into(), speedup)],
    };
    Some((best_index, factors))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `speedups` holds the speedups of PGO with LTO, PGO alone and LTO alone.
    fn find_best_factors(speedups: [Option<f64>; 3]) -> Option<SpeedupFactors> {
        let configs = [(true, true), (true, false), (false, true)].map(|(has_profile, lto)| {
            let profile = has_profile.then(|| "a.profdata".into());
            PgoLtoConfig { profile, lto, ..PgoLtoConfig::default() }
        });
        find_best_config(&configs.each_ref(), &speedups).map(|(_, factors)| factors)
    }

    #[test]
    fn pgo_and_lto_each_need_a_speedup_of_half_a_percent() {
        assert_eq!(find_best_factors([Some(1.009), Some(1.004), Some(1.004)]), None);
        let factors = find_best_factors([Some(1.104), Some(1.1), Some(1.0)]);
        assert_eq!(factors, Some(vec![("profile".into(), 1.1)]));
    }

    #[test]
    fn the_speedup_of_both_options_is_split_if_pgo_alone_was_timed() {
        let factors = find_best_factors([Some(3.0), Some(2.0), Some(1.1)]);
        assert_eq!(factors, Some(vec![("profile".into(), 2.0), ("LTO".into(), 1.5)]));
        let factors = find_best_factors([Some(3.0), None, Some(1.1)]);
        assert_eq!(factors, Some(vec![("profile and LTO".into(), 3.0)]));
    }

    #[test]
    fn a_build_that_failed_is_not_selected() {
        assert_eq!(find_best_factors([None, None, Some(1.1)]), Some(vec![("LTO".into(), 1.1)]));
    }
}
