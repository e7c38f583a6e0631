//! Checks and times configurations for the [`SearchDriver`](abc_search::SearchDriver).

use abc_measure::{PairedComparison, median};
use abc_report::Progress;
use abc_search::{Batch, Evaluator, GridCandidate, GridPoint, TrialError, TrialResult};
use abc_support::{Budget, CancellationToken};
use anyhow::{Context, Result};

use crate::problem::{KernelVariant, TuningProblem};
use crate::worker::guard::GuardPattern;
use crate::worker::pool::{AbortCondition, VariantExecutor};

/// A candidate that is this many times slower than the best is timed only briefly, and is excluded
/// from the finalists: the fastest candidates, which are re-timed at the end of the search.
const EARLY_STOP_RATIO: f64 = 1.3;
/// Only a variant this many times faster replaces the drift reference, since each replacement adds
/// its measurement error to all later times.
const REFERENCE_UPDATE_RATIO: f64 = 1.5;
const MAX_FINALIST_COUNT: usize = 4;
/// The fraction of the remaining time for ranking the finalists. The rest is for the comparison of
/// the best one with the baseline.
const FINALIST_BUDGET_FRACTION: f64 = 0.5;
const MIN_ROUND_COUNT: usize = 2;
const MAX_ROUND_COUNT: usize = 8;

/// A configuration's time in each round, in seconds.
pub(super) type RoundTimes = Result<Vec<f64>, TrialError>;

pub(super) struct KernelEvaluator<'a> {
    problem: &'a dyn TuningProblem,
    executor: &'a mut dyn VariantExecutor,
    /// The budget of the whole search, including the validation.
    budget: Budget,
    cancellation: CancellationToken,
    drift_reference: Option<DriftReference>,
    /// `None` after the exploration.
    progress: Option<Progress>,
}

/// A fast variant that is re-timed with each batch. Clock frequency and other processes change a
/// device's speed by more than the best candidates differ.
struct DriftReference {
    variant: KernelVariant,
    worker_index: usize,
    /// The variant's run time, normalised to the device's speed at the start of the search.
    seconds: f64,
}

impl<'a> KernelEvaluator<'a> {
    pub fn new(
        problem: &'a dyn TuningProblem,
        executor: &'a mut dyn VariantExecutor,
        budget: Budget,
        cancellation: CancellationToken,
    ) -> KernelEvaluator<'a> {
        let progress = Some(Progress::with_deadline("tuning", budget.total));
        KernelEvaluator { problem, executor, budget, cancellation, drift_reference: None, progress }
    }

    /// Clears the abort condition, so that an interrupted search still validates its result.
    pub fn finish_exploration(&mut self) {
        self.progress = None;
        self.executor.set_abort_condition(AbortCondition::default());
    }

    /// Checks the candidates again, and times those that pass in interleaved rounds.
    pub fn validate_and_compare(
        &mut self,
        candidates: &[GridCandidate],
        budget_fraction: f64,
    ) -> Result<Vec<RoundTimes>> {
        let variants = self.build_variants(candidates)?;
        let mut latest_results = self.check_with_both_patterns(&variants)?;
        let worker_count = self.executor.worker_count();
        let rounds = PairedComparison::new(variants.len(), MIN_ROUND_COUNT)
            .with_extra_rounds(MAX_ROUND_COUNT, self.budget.take_fraction(budget_fraction))
            .run_sequentially(|index| {
                if latest_results[index].is_ok() {
                    latest_results[index] =
                        self.time_variant(index % worker_count, &variants[index], f64::INFINITY)?;
                }
                Ok(latest_results[index].clone())
            })?;
        Ok((0..variants.len()).map(|index| rounds.samples(index).cloned().collect()).collect())
    }

    pub fn build_variant(&self, point: &GridPoint) -> Result<KernelVariant> {
        let configuration = self.problem.parameters().get_configuration(point);
        let variant = self.problem.build_variant(&configuration);
        variant.with_context(|| format!("in the configuration {configuration}"))
    }

    fn build_variants(&self, candidates: &[GridCandidate]) -> Result<Vec<KernelVariant>> {
        candidates.iter().map(|candidate| self.build_variant(&candidate.point)).collect()
    }

    /// Repeating the check also catches some data races, and incorrect candidates that a journal
    /// recorded under weaker checks.
    fn check_with_both_patterns(&mut self, variants: &[KernelVariant]) -> Result<Vec<TrialResult>> {
        let mut results = Vec::new();
        for batch in variants.chunks(self.executor.worker_count()) {
            let plain = self.executor.check_variants(batch, GuardPattern::Plain)?;
            let inverted = self.executor.check_variants(batch, GuardPattern::Inverted)?;
            results
                .extend(plain.into_iter().zip(inverted).map(|(first, second)| first.and(second)));
        }
        Ok(results)
    }

    /// Both the result and `cutoff_seconds` include the variant's overhead.
    fn time_variant(
        &mut self,
        worker_index: usize,
        variant: &KernelVariant,
        cutoff_seconds: f64,
    ) -> Result<TrialResult> {
        let overhead = variant.overhead_seconds;
        let result =
            self.executor.time_variant(worker_index, variant, cutoff_seconds - overhead)?;
        Ok(result.map(|seconds| seconds + overhead))
    }

    /// Returns how many times slower the device is now than at the start of the search.
    fn measure_drift(&mut self) -> Result<f64> {
        let Some(reference) = self.drift_reference.take() else { return Ok(1.0) };
        match self.time_variant(reference.worker_index, &reference.variant, f64::INFINITY)? {
            Ok(seconds) => Ok(seconds / self.drift_reference.insert(reference).seconds),
            Err(_) => Ok(1.0),
        }
    }

    fn update_drift_reference(&mut self, candidate: DriftReference) {
        let current = self.drift_reference.as_ref();
        if current
            .is_none_or(|current| REFERENCE_UPDATE_RATIO * candidate.seconds < current.seconds)
        {
            self.drift_reference = Some(candidate);
        }
    }

    fn show_progress(&self, trial_count: usize, best_seconds: f64) {
        let best = match best_seconds.is_finite() {
            true => format!("best {:.3} ms", best_seconds * 1e3),
            false => "none passed".to_owned(),
        };
        if let Some(progress) = &self.progress {
            progress.set_status(&format!("{trial_count} evaluated, {best}"));
        }
    }
}

impl Evaluator for KernelEvaluator<'_> {
    /// The journal stores values instead of indices, so it stays valid when a spec gains values.
    fn encode_candidate(&self, candidate: &GridCandidate) -> Result<(String, String)> {
        let configuration = self.problem.parameters().get_configuration(&candidate.point);
        Ok((String::new(), serde_json::to_string(&configuration)?))
    }

    fn decode_candidate(&self, _target_key: &str, point: &str) -> Result<Option<GridCandidate>> {
        let configuration = serde_json::from_str(point)?;
        let point = self.problem.parameters().find_point(&configuration);
        let point = point.filter(|_| self.problem.meets_constraints(&configuration));
        Ok(point.map(|point| GridCandidate { space_index: 0, point }))
    }

    fn evaluate_batch(&mut self, batch: &Batch, results: &mut Vec<TrialResult>) -> Result<()> {
        let (cancellation, deadline) = (self.cancellation.clone(), batch.deadline);
        self.executor.set_abort_condition(AbortCondition { cancellation, deadline });
        let variants = self.build_variants(batch.candidates)?;
        let checks = self.executor.check_variants(&variants, GuardPattern::Plain)?;
        let drift = self.measure_drift()?;
        let mut best_seconds = batch.best_cost.unwrap_or(f64::INFINITY);
        for (worker_index, (variant, mut result)) in variants.into_iter().zip(checks).enumerate() {
            if result.is_ok() {
                let cutoff_seconds = EARLY_STOP_RATIO * best_seconds * drift;
                result = self.time_variant(worker_index, &variant, cutoff_seconds)?;
                result = result.map(|seconds| seconds / drift);
            }
            if let Ok(seconds) = result {
                best_seconds = best_seconds.min(seconds);
                self.update_drift_reference(DriftReference { variant, worker_index, seconds });
            }
            results.push(result);
        }
        self.show_progress(batch.trials.len() + results.len(), best_seconds);
        Ok(())
    }

    fn count_top_candidates(&self, _space_index: usize, ranking: &[(GridPoint, f64)]) -> usize {
        let max_seconds = EARLY_STOP_RATIO * ranking[0].1;
        let finalists = ranking.iter().take_while(|(_, seconds)| *seconds <= max_seconds);
        finalists.count().clamp(1, MAX_FINALIST_COUNT)
    }

    fn retime_top_candidates(&mut self, finalists: &[GridCandidate]) -> Result<Vec<TrialResult>> {
        // The costs only rank the finalists, and the best one is validated afterwards in any case.
        if finalists.len() == 1 {
            return Ok(vec![Ok(0.0)]);
        }
        let results = self.validate_and_compare(finalists, FINALIST_BUDGET_FRACTION)?;
        Ok(results.into_iter().map(|result| result.map(|times| median(&times))).collect())
    }
}
