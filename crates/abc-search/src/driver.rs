//! The search loop of the kernel and graph tuners: resume from the journal, explore until the
//! budget ends, and re-time the best points.
//!
//! One driver searches one or more independent spaces. Each batch has proposals from all of them,
//! so the graph tuner can measure a candidate for every kernel with a single build.

use std::collections::HashSet;
use std::time::Duration;

use abc_support::{Budget, CancellationToken, Cancelled, find_cancelled};
use anyhow::Result;

use crate::evaluator::{Batch, Evaluator, GridCandidate, GridTrial, TrialError, TrialResult};
use crate::grid::GridPoint;
use crate::grid_optimizer::GridOptimizer;
use crate::journal::{Journal, JournalEntry};
use crate::measurement::{FailureKind, Measurement};

/// If this many trials fail before any succeeds, the problem's definition is probably wrong.
const MAX_INITIAL_FAILURE_COUNT: usize = 40;

pub struct SearchConfig {
    /// For [`SearchDriver::explore`] only. The caller reserves the time for re-timing.
    pub budget: Budget,
    pub cancellation: CancellationToken,
    /// The number of proposals from each space in one batch.
    pub batch_size: usize,
    /// Whether the evaluator aborts a batch at [`Batch::deadline`]. If it does not, a batch starts
    /// only if the longest batch so far fits in the remaining time.
    pub enforces_deadline: bool,
}

/// Why [`SearchDriver::explore`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    BudgetExhausted,
    Interrupted,
    /// Every point has been tried.
    SpaceExhausted,
    /// 40 trials have run, and a space still has no working point.
    TooManyFailures,
}

pub struct SearchDriver<'a> {
    /// One for each space.
    optimizers: Vec<GridOptimizer<'a>>,
    journal: &'a Journal,
    search_key: String,
    config: SearchConfig,
    trials: Vec<GridTrial>,
}

impl<'a> SearchDriver<'a> {
    /// `search_key` must change with everything that would invalidate the journal's measurements.
    pub fn new(
        optimizers: Vec<GridOptimizer<'a>>,
        journal: &'a Journal,
        search_key: String,
        config: SearchConfig,
    ) -> SearchDriver<'a> {
        SearchDriver { optimizers, journal, search_key, config, trials: Vec::new() }
    }

    /// The latest result of each candidate, oldest first, including the resumed ones.
    pub fn trials(&self) -> &[GridTrial] {
        &self.trials
    }

    pub fn optimizer(&self, space_index: usize) -> &GridOptimizer<'a> {
        &self.optimizers[space_index]
    }

    /// Loads this search's trials from the journal, and returns their number. Timeouts are left out
    /// so that they are retried: the machine may have been busy, or the limit lower.
    pub fn resume(&mut self, evaluator: &impl Evaluator) -> Result<usize> {
        let mut entries = self.journal.read_entries(&self.search_key)?;
        retain_latest_entries(&mut entries);
        entries.retain(|entry| entry.outcome != Err(FailureKind::TimedOut));
        for JournalEntry { target_key, point, outcome, .. } in entries {
            let Some(candidate) = evaluator.decode_candidate(&target_key, &point)? else {
                continue;
            };
            let result = match outcome {
                Ok(measurement) => Ok(measurement.cost),
                Err(kind) => {
                    let note = self.journal.read_note(&self.search_key, &point)?;
                    let message = String::from_utf8_lossy(&note.unwrap_or_default()).into_owned();
                    Err(TrialError { kind, message })
                }
            };
            self.observe_result(candidate, result);
        }
        tracing::info!("resumed {} trials from the journal", self.trials.len());
        Ok(self.trials.len())
    }

    /// Proposes, evaluates and records batches until there is a reason to stop.
    ///
    /// So that every search has a result, the budget does not apply until there is a trial and
    /// every space has a working point.
    pub fn explore(&mut self, evaluator: &mut impl Evaluator) -> Result<StopReason> {
        let _span = tracing::info_span!("explore").entered();
        let clock = self.config.budget.clock();
        let mut max_batch_duration = Duration::ZERO;
        let reason = loop {
            if let Some(reason) = self.find_stop_reason(max_batch_duration) {
                break reason;
            }
            let start_time = clock.now();
            if let Some(reason) = self.run_batch(evaluator)? {
                break reason;
            }
            max_batch_duration = max_batch_duration.max(clock.elapsed_since(start_time));
        };
        tracing::info!(?reason, "stopped after {} trials", self.trials.len());
        Ok(reason)
    }

    /// Measures each space's best points again, because the minimum of many noisy measurements is
    /// biased low. Returns each space's cheapest finalist with its new cost.
    ///
    /// A finalist that fails is recorded as failed. If all of a space's finalists fail, its next
    /// best points are tried.
    pub fn retime_best(
        &mut self,
        evaluator: &mut impl Evaluator,
    ) -> Result<Vec<Option<(GridPoint, f64)>>> {
        let _span = tracing::info_span!("retime").entered();
        let mut best_points: Vec<Option<(GridPoint, f64)>> = vec![None; self.optimizers.len()];
        loop {
            let finalists: Vec<_> = (0..best_points.len())
                .filter(|&space_index| best_points[space_index].is_none())
                .flat_map(|space_index| self.select_finalists(evaluator, space_index))
                .collect();
            if finalists.is_empty() {
                return Ok(best_points);
            }
            let results = evaluator.retime_top_candidates(&finalists)?;
            assert_eq!(results.len(), finalists.len(), "each finalist must have one result");
            for (finalist, result) in finalists.into_iter().zip(results) {
                tracing::debug!(?finalist, ?result);
                let best_point = &mut best_points[finalist.space_index];
                match result {
                    Ok(cost) if best_point.as_ref().is_none_or(|(_, best)| cost < *best) => {
                        *best_point = Some((finalist.point, cost));
                    }
                    Ok(_) => {}
                    Err(_) => self.record_result(evaluator, finalist, result)?,
                }
            }
        }
    }

    /// Replaces the result of `candidate`, for example after it has failed a final validation.
    pub fn record_result(
        &mut self,
        evaluator: &impl Evaluator,
        candidate: GridCandidate,
        result: TrialResult,
    ) -> Result<()> {
        self.record_results(evaluator, [(candidate, result)])
    }

    fn has_working_points(&self) -> bool {
        self.optimizers.iter().all(GridOptimizer::has_working_point)
    }

    fn get_deadline(&self) -> Option<Budget> {
        (!self.trials.is_empty() && self.has_working_points()).then_some(self.config.budget)
    }

    fn find_stop_reason(&self, max_batch_duration: Duration) -> Option<StopReason> {
        let required_time =
            if self.config.enforces_deadline { Duration::ZERO } else { max_batch_duration };
        if self.config.cancellation.is_cancelled() {
            Some(StopReason::Interrupted)
        } else if self.get_deadline().is_some_and(|budget| budget.remaining() <= required_time) {
            Some(StopReason::BudgetExhausted)
        } else if self.trials.len() >= MAX_INITIAL_FAILURE_COUNT && !self.has_working_points() {
            Some(StopReason::TooManyFailures)
        } else {
            None
        }
    }

    /// Returns a reason if the search cannot continue after this batch.
    fn run_batch(&mut self, evaluator: &mut impl Evaluator) -> Result<Option<StopReason>> {
        let candidates = self.propose_candidates();
        if candidates.is_empty() {
            return Ok(Some(StopReason::SpaceExhausted));
        }
        let costs = self.trials.iter().filter_map(|trial| trial.result.as_ref().ok().copied());
        let batch = Batch {
            candidates: &candidates,
            trials: &self.trials,
            best_cost: costs.reduce(f64::min),
            deadline: self.get_deadline(),
        };
        let mut results = Vec::new();
        let status = evaluator.evaluate_batch(&batch, &mut results);
        self.record_results(evaluator, candidates.into_iter().zip(results))?;
        let Err(error) = status else { return Ok(None) };
        match find_cancelled(&error) {
            // Ctrl-C also kills the evaluator's child processes, which causes arbitrary errors.
            _ if self.config.cancellation.is_cancelled() => Ok(Some(StopReason::Interrupted)),
            Some(Cancelled::Interrupted) => Ok(Some(StopReason::Interrupted)),
            Some(Cancelled::BudgetExhausted) => Ok(Some(StopReason::BudgetExhausted)),
            None => Err(error),
        }
    }

    fn propose_candidates(&mut self) -> Vec<GridCandidate> {
        let mut candidates = Vec::new();
        for (space_index, optimizer) in self.optimizers.iter_mut().enumerate() {
            let points = std::iter::from_fn(|| optimizer.propose()).take(self.config.batch_size);
            candidates.extend(points.map(|point| GridCandidate { space_index, point }));
        }
        candidates
    }

    fn select_finalists(
        &self,
        evaluator: &impl Evaluator,
        space_index: usize,
    ) -> Vec<GridCandidate> {
        let mut ranking = self.optimizers[space_index].rank_points_with_costs();
        if !ranking.is_empty() {
            ranking.truncate(evaluator.count_top_candidates(space_index, &ranking));
        }
        ranking.into_iter().map(|(point, _)| GridCandidate { space_index, point }).collect()
    }

    /// Appends the results to the journal in one transaction, and updates the optimizers.
    fn record_results(
        &mut self,
        evaluator: &impl Evaluator,
        results: impl IntoIterator<Item = (GridCandidate, TrialResult)>,
    ) -> Result<()> {
        let mut entries = Vec::new();
        for (candidate, result) in results {
            let (target_key, point) = evaluator.encode_candidate(&candidate)?;
            tracing::debug!(target_key, point, ?result);
            let outcome = match &result {
                Ok(cost) => Ok(Measurement { fingerprint: 0, cost: *cost, std_error: 0.0 }),
                Err(TrialError { kind, message }) => {
                    if !message.is_empty() {
                        self.journal.write_note(&self.search_key, &point, message.as_bytes())?;
                    }
                    Err(*kind)
                }
            };
            entries.push(JournalEntry { target_key, point, outcome, code_size: 0 });
            self.observe_result(candidate, result);
        }
        self.journal.append_entries(&self.search_key, &entries)
    }

    fn observe_result(&mut self, candidate: GridCandidate, result: TrialResult) {
        let outcome = result.as_ref().copied().map_err(|error| error.kind);
        self.optimizers[candidate.space_index].observe(&candidate.point, outcome);
        self.trials.retain(|trial| trial.candidate != candidate);
        self.trials.push(GridTrial { candidate, result, elapsed: self.config.budget.elapsed() });
    }
}

/// Keeps each point's last entry. A point has several if it was retried, or failed as a finalist.
fn retain_latest_entries(entries: &mut Vec<JournalEntry>) {
    let mut seen_points = HashSet::new();
    entries.reverse();
    entries.retain(|entry| seen_points.insert((entry.target_key.clone(), entry.point.clone())));
    entries.reverse();
}
