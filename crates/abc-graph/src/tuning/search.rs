//! The schedule search: selects the hot kernel classes, runs the search driver on them, and applies
//! the acceptance test. All measurements come from a `ScheduleTimer`.

use std::time::Duration;

use abc_measure::{Rounds, passes_acceptance_test};
use abc_report::Progress;
use abc_search::{
    Batch, Evaluator, FailureKind, GridCandidate, GridPoint, Journal, SearchConfig, SearchDriver,
    TrialResult,
};
use abc_support::{Budget, CancellationToken};
use anyhow::Result;
use sha2::{Digest, Sha256};

use super::space::ScheduleSpace;
use super::summary::{GraphTuningSummary, KernelResult};
use crate::GraphPlan;
use crate::kernels::{KernelClass, Schedule};

/// The slowest classes are tuned, until they account for this fraction of the run time.
const HOT_TIME_FRACTION: f64 = 0.97;
const MAX_TUNED_CLASS_COUNT: usize = 100;
/// The part of the budget that is reserved for re-timing and validation.
const VALIDATION_BUDGET_FRACTION: f64 = 0.2;
/// The number of *finalists*: the best schedules of each class, which are timed again after the search.
const FINALIST_COUNT: usize = 2;
/// A finalist's relative cost must be below this. A smaller improvement may be noise.
const MAX_ACCEPTED_COST: f64 = 0.99;

/// The candidate indices in a comparison of the default build with another.
pub const BASELINE: usize = 0;
pub const CANDIDATE: usize = 1;

/// Builds and times the whole model. Tests implement it with simulated timings.
pub trait ScheduleTimer {
    /// Times one build in which each (class index, schedule) of `changes` replaces the default.
    /// Returns each changed class's time relative to the default build, or `None` if the outputs differ.
    fn measure_relative_costs(&mut self, changes: &[(usize, Schedule)])
    -> Result<Option<Vec<f64>>>;

    /// The seconds for one run of the `BASELINE` and of the `CANDIDATE` with `schedules`, in each
    /// round. Both are built without instrumentation, as `abc graph build` does.
    fn run_validation(
        self,
        schedules: &[Schedule],
        remaining_time: Duration,
    ) -> Result<Rounds<f64>>;
}

pub struct ScheduleSearch<'a> {
    pub classes: &'a [KernelClass],
    /// The seconds that each class takes with its default schedule.
    pub class_times: Vec<f64>,
    pub cpu: &'a str,
    pub thread_count: usize,
    pub seed: u64,
    pub budget: Budget,
    pub cancellation: CancellationToken,
}

impl ScheduleSearch<'_> {
    pub fn run(
        &self,
        mut timer: impl ScheduleTimer,
        journal: &Journal,
    ) -> Result<(GraphPlan, GraphTuningSummary)> {
        // The summary counts journal entries, because the driver skips classes that are no longer hot.
        let read_journal = || journal.read_entries(&self.compute_journal_key());
        let resumed_trial_count = read_journal()?.len();
        let hot_classes = self.select_hot_classes();
        let mut driver = self.create_driver(&hot_classes, journal);
        let progress = Progress::with_deadline("tuning", self.budget.total);
        let mut evaluator =
            ScheduleEvaluator { hot_classes: &hot_classes, timer: &mut timer, progress: &progress };
        driver.resume(&evaluator)?;
        driver.explore(&mut evaluator)?;
        let best_schedules =
            self.select_schedules(&hot_classes, driver.retime_best(&mut evaluator)?);

        let times = timer.run_validation(&best_schedules, self.budget.remaining())?;
        let speedup = times.compute_speedup(CANDIDATE, BASELINE);
        let is_accepted = passes_acceptance_test(speedup, None);
        tracing::info!(%speedup, is_accepted, "validated the best schedules");
        let schedules = if is_accepted { best_schedules } else { self.get_default_schedules() };

        let plan = GraphPlan::from_schedules(self.cpu, self.thread_count, self.classes, &schedules);
        let create_result = |&HotClass { class_index, .. }: &HotClass| KernelResult {
            label: self.classes[class_index].label.clone(),
            seconds: self.class_times[class_index],
            schedule: schedules[class_index].clone(),
        };
        let entries = read_journal()?;
        let summary = GraphTuningSummary {
            default_time: times.compute_median(BASELINE),
            tuned_time: times.compute_median(CANDIDATE),
            speedup,
            kernel_count: self.classes.len(),
            changed_kernel_count: plan.kernels.len(),
            trial_count: entries.len(),
            resumed_trial_count,
            rejected_trial_count: entries.iter().filter(|entry| entry.outcome.is_err()).count(),
            tuned_kernels: hot_classes.iter().map(create_result).collect(),
        };
        Ok((plan, summary))
    }

    /// The classes that together account for `HOT_TIME_FRACTION` of the run time, slowest first.
    fn select_hot_classes(&self) -> Vec<HotClass<'_>> {
        let times = &self.class_times;
        let mut class_indices: Vec<usize> = (0..times.len()).collect();
        class_indices.sort_by(|&a, &b| times[b].total_cmp(&times[a]));
        let mut uncovered_time = HOT_TIME_FRACTION * times.iter().sum::<f64>();
        let mut hot_classes = Vec::new();
        for class_index in class_indices.into_iter().take(MAX_TUNED_CLASS_COUNT) {
            if uncovered_time <= 0.0 {
                break;
            }
            uncovered_time -= times[class_index];
            hot_classes.push(HotClass {
                class_index,
                space: ScheduleSpace::new(&self.classes[class_index]),
            });
        }
        hot_classes
    }

    fn create_driver<'a>(
        &self,
        hot_classes: &[HotClass<'a>],
        journal: &'a Journal,
    ) -> SearchDriver<'a> {
        let create_optimizer = |HotClass { class_index, space }: &HotClass<'a>| {
            space.create_optimizer(
                self.thread_count > 1,
                self.seed.wrapping_add(*class_index as u64),
            )
        };
        let config = SearchConfig {
            budget: self.budget.take_fraction(1.0 - VALIDATION_BUDGET_FRACTION),
            cancellation: self.cancellation.clone(),
            batch_size: 1,
            enforces_deadline: false,
        };
        let optimizers = hot_classes.iter().map(create_optimizer).collect();
        SearchDriver::new(optimizers, journal, self.compute_journal_key(), config)
    }

    /// Existing journals are found by this key, so the hashed text must not change.
    fn compute_journal_key(&self) -> String {
        let mut digest = Sha256::new();
        for KernelClass { label, default_schedule, .. } in self.classes {
            let Schedule { rows, vectors, unroll, by_panels, prefetch, threads, fuse, recipe: _ } =
                default_schedule;
            digest.update(format!(
                "{label} Schedule {{ rows: {rows}, vectors: {vectors}, unroll: {unroll}, by_panels: {by_panels}, \
                 prefetch: {prefetch}, threads: {threads}, fuse: {fuse}, recipe: None }}"
            ));
        }
        format!("{} {} {}", self.cpu, self.thread_count, hex::encode(digest.finalize()))
    }

    fn get_default_schedules(&self) -> Vec<Schedule> {
        self.classes.iter().map(|class| class.default_schedule.clone()).collect()
    }

    /// `best_points` has each hot class's best finalist with its re-timed cost.
    fn select_schedules(
        &self,
        hot_classes: &[HotClass],
        best_points: Vec<Option<(GridPoint, f64)>>,
    ) -> Vec<Schedule> {
        let mut schedules = self.get_default_schedules();
        for (HotClass { class_index, space }, best_point) in hot_classes.iter().zip(best_points) {
            if let Some((point, _)) = best_point.filter(|&(_, cost)| cost < MAX_ACCEPTED_COST) {
                schedules[*class_index] = space.to_schedule(&point);
            }
        }
        schedules
    }
}

/// A kernel class that is tuned, with its search space.
struct HotClass<'a> {
    class_index: usize,
    space: ScheduleSpace<'a>,
}

struct ScheduleEvaluator<'a, T> {
    /// Indexed by `GridCandidate::space_index`.
    hot_classes: &'a [HotClass<'a>],
    timer: &'a mut T,
    progress: &'a Progress,
}

impl<T: ScheduleTimer> ScheduleEvaluator<'_, T> {
    /// Measures candidates of distinct classes in one build.
    fn measure_candidates<'a>(
        &mut self,
        candidates: impl Iterator<Item = &'a GridCandidate>,
    ) -> Result<Option<Vec<f64>>> {
        let to_change = |candidate: &GridCandidate| {
            let HotClass { class_index, space } = &self.hot_classes[candidate.space_index];
            (*class_index, space.to_schedule(&candidate.point))
        };
        let changes: Vec<_> = candidates.map(to_change).collect();
        self.timer.measure_relative_costs(&changes)
    }
}

impl<T: ScheduleTimer> Evaluator for ScheduleEvaluator<'_, T> {
    fn encode_candidate(&self, candidate: &GridCandidate) -> Result<(String, String)> {
        let class_index = self.hot_classes[candidate.space_index].class_index;
        Ok((class_index.to_string(), serde_json::to_string(&candidate.point)?))
    }

    /// Skips the entries of classes that are not hot in this run.
    fn decode_candidate(&self, target_key: &str, point: &str) -> Result<Option<GridCandidate>> {
        let is_target = |class: &HotClass| class.class_index.to_string() == target_key;
        let Some(space_index) = self.hot_classes.iter().position(is_target) else {
            return Ok(None);
        };
        Ok(Some(GridCandidate { space_index, point: serde_json::from_str(point)? }))
    }

    /// If the build's outputs differ, the faulty candidate is unknown, so all are rejected.
    fn evaluate_batch(&mut self, batch: &Batch, results: &mut Vec<TrialResult>) -> Result<()> {
        match self.measure_candidates(batch.candidates.iter())? {
            Some(costs) => results.extend(costs.into_iter().map(Ok)),
            None => results
                .extend(batch.candidates.iter().map(|_| Err(FailureKind::WrongOutput.into()))),
        }
        self.progress.set_status(&format!("{} kernels", batch.candidates.len()));
        Ok(())
    }

    /// Only schedules that ranked above the default are finalists.
    fn count_top_candidates(&self, space_index: usize, ranking: &[(GridPoint, f64)]) -> usize {
        let default_point = self.hot_classes[space_index].space.get_default_point();
        ranking.iter().take(FINALIST_COUNT).take_while(|(point, _)| *point != default_point).count()
    }

    /// Makes one build with each class's best finalist, one with its second best, and so on. If a build's
    /// outputs differ from the baseline's, its finalists get an infinite cost.
    fn retime_top_candidates(&mut self, finalists: &[GridCandidate]) -> Result<Vec<TrialResult>> {
        let ranks: Vec<usize> = finalists
            .chunk_by(|a, b| a.space_index == b.space_index)
            .flat_map(|group| 0..group.len())
            .collect();
        let mut results = vec![Ok(f64::INFINITY); finalists.len()];
        for rank in (0..FINALIST_COUNT).filter(|rank| ranks.contains(rank)) {
            let indices: Vec<usize> =
                (0..finalists.len()).filter(|&index| ranks[index] == rank).collect();
            let costs = self.measure_candidates(indices.iter().map(|&index| &finalists[index]))?;
            for (index, cost) in indices.into_iter().zip(costs.unwrap_or_default()) {
                results[index] = Ok(cost);
            }
        }
        Ok(results)
    }
}

#[cfg(test)]
mod tests;
