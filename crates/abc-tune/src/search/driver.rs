//! The loop of the recipe search: propose variants, build them, time them, record the trials.
//!
//! Each hot function has its own optimizer. A variant combines one proposal from each, and the
//! profile of one run gives a trial for all of them. Every core repeatedly builds a batch of
//! variants and times it against the reference, without waiting for the other cores.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, RwLock};
use std::time::Duration;

use abc_measure::{Core, ExecutionContext, map_on_cores};
use abc_report::Progress;
use abc_search::{FailureKind, Journal};
use abc_support::catch_cancelled;
use anyhow::Result;
use tracing::{debug, info, info_span};

use super::function_search::{FunctionCosts, Proposal};
use super::scheduler::SearchScheduler;
use crate::budget::{REFINEMENT_FRACTION, SearchBudget};

/// The number of variants that share one run of the reference.
const BATCH_SIZE: usize = 4;
/// A variant whose machine code was already measured does not count towards `BATCH_SIZE`.
const MAX_BUILDS_PER_BATCH: usize = 3 * BATCH_SIZE;
const MAX_ROUNDS_PER_BATCH: usize = 3;
/// A batch is timed repeatedly until its run time is about this fraction of its build time.
const RUN_TO_BUILD_TIME_RATIO: f64 = 0.7;

/// Builds and times variants. Tests implement it with simulated timings.
pub trait VariantEvaluator: Sync {
    type Variant;

    /// Builds a variant, and sets the `code` of each proposal. If the build fails, it returns
    /// `None` and leaves in `proposals` only those that may have caused the failure.
    fn build_variant(&self, proposals: &mut Vec<Proposal>) -> Result<Option<Self::Variant>>;

    /// Runs the reference and each of `variants` once. `round_index` varies their order.
    fn run_round(
        &self,
        variants: &[&Self::Variant],
        core: Core,
        round_index: usize,
    ) -> Result<BatchCosts>;

    /// Estimates the time to link and run one variant.
    fn estimate_run_duration(&self) -> Duration;

    /// Whether a round must not overlap another round or a build.
    fn is_exclusive(&self) -> bool;

    /// Whether repeating a round gives other costs.
    fn is_noisy(&self) -> bool;
}

pub struct BatchCosts {
    pub reference: FunctionCosts,
    pub variants: Vec<Result<FunctionCosts, FailureKind>>,
}

/// Why the search ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SearchOutcome {
    BudgetExhausted,
    VariantLimitReached,
    Interrupted,
    NoHotFunctions,
}

pub struct SearchReport {
    pub outcome: SearchOutcome,
    /// The elapsed seconds and the expected speedup over the baseline, after each batch.
    pub speedup_curve: Vec<(f64, f64)>,
}

pub struct RecipeSearch<'a> {
    pub context: &'a ExecutionContext,
    pub cores: &'a [Core],
    pub budget: SearchBudget,
    pub max_variant_count: Option<usize>,
    pub journal: &'a Journal,
    pub journal_key: &'a str,
    pub progress: &'a Progress,
    /// The reference's speedup over the baseline, from PGO and LTO.
    pub reference_speedup: f64,
}

impl RecipeSearch<'_> {
    /// Searches until a limit is reached, and leaves the trials in `scheduler` and the journal.
    pub fn run(
        &self,
        evaluator: &impl VariantEvaluator,
        scheduler: &mut SearchScheduler,
    ) -> Result<SearchReport> {
        let _span = info_span!("search").entered();
        let speedup_curve = vec![(self.budget.elapsed().as_secs_f64(), self.reference_speedup)];
        if scheduler.functions.is_empty() {
            return Ok(SearchReport { outcome: SearchOutcome::NoHotFunctions, speedup_curve });
        }
        let workers = SearchWorkers {
            search: self,
            evaluator,
            scheduler: Mutex::new(scheduler),
            speedup_curve: Mutex::new(speedup_curve),
            exclusive_run_lock: RwLock::default(),
            has_failed: AtomicBool::new(false),
        };
        catch_cancelled(map_on_cores(self.cores, self.cores, |_, core| {
            workers
                .run_batches(core)
                .inspect_err(|_| workers.has_failed.store(true, Ordering::Relaxed))
        }))?;
        let speedup_curve = lock(&workers.speedup_curve).clone();
        // A cancelled batch may have completed some rounds.
        self.journal.append_entries(self.journal_key, &scheduler.drain_new_entries())?;
        let outcome = if self.context.cancellation.is_cancelled() {
            SearchOutcome::Interrupted
        } else if self.has_reached_variant_limit(scheduler) {
            SearchOutcome::VariantLimitReached
        } else {
            SearchOutcome::BudgetExhausted
        };
        info!(?outcome, scheduler.variant_count, ?scheduler.failure_counts, "the search ended");
        Ok(SearchReport { outcome, speedup_curve })
    }

    fn has_reached_variant_limit(&self, scheduler: &SearchScheduler) -> bool {
        self.max_variant_count.is_some_and(|limit| scheduler.variant_count >= limit)
    }
}

/// The state that the workers share. There is one worker for each core.
struct SearchWorkers<'a, E> {
    search: &'a RecipeSearch<'a>,
    evaluator: &'a E,
    scheduler: Mutex<&'a mut SearchScheduler>,
    speedup_curve: Mutex<Vec<(f64, f64)>>,
    /// Builds take it for reading, and the rounds of an exclusive workload for writing.
    exclusive_run_lock: RwLock<()>,
    /// Set by a worker's error, to stop the other workers.
    has_failed: AtomicBool,
}

type Batch<V> = Vec<(Vec<Proposal>, V)>;

/// One worker's totals.
#[derive(Default)]
struct WorkerStatistics {
    build_count: u32,
    total_build_duration: Duration,
    round_count: usize,
}

impl WorkerStatistics {
    fn mean_build_duration(&self) -> Duration {
        self.total_build_duration / self.build_count.max(1)
    }
}

impl<E: VariantEvaluator> SearchWorkers<'_, E> {
    fn run_batches(&self, core: Core) -> Result<()> {
        let mut statistics = WorkerStatistics::default();
        while self.count_variants_within_budget(statistics.mean_build_duration()) > 0
            && !self.search.has_reached_variant_limit(&lock(&self.scheduler))
        {
            let batch = self.build_batch(&mut statistics)?;
            self.time_batch(batch, core, &mut statistics)?;
            self.save_progress()?;
        }
        Ok(())
    }

    fn build_batch(&self, statistics: &mut WorkerStatistics) -> Result<Batch<E::Variant>> {
        let (clock, mut batch) = (self.search.context.clock, Batch::new());
        for _ in 0..MAX_BUILDS_PER_BATCH {
            let max_batch_size =
                self.count_variants_within_budget(statistics.mean_build_duration());
            if batch.len() >= BATCH_SIZE.min(max_batch_size) {
                break;
            }
            let _shared_guard = self.exclusive_run_lock.read();
            let start_time = clock.now();
            let Some(mut proposals) = self.propose_variant() else { break };
            let variant = self.evaluator.build_variant(&mut proposals)?;
            let mut scheduler = lock(&self.scheduler);
            match variant {
                None => scheduler.record_result(&proposals, Err(FailureKind::BuildFailed)),
                Some(variant) if scheduler.needs_measurement(&proposals) => {
                    batch.push((proposals, variant));
                }
                Some(_) => debug!("skipped a variant whose machine code was already measured"),
            }
            statistics.total_build_duration += clock.elapsed_since(start_time);
            statistics.build_count += 1;
        }
        Ok(batch)
    }

    /// Returns `None` once the limit on variants is reached.
    fn propose_variant(&self) -> Option<Vec<Proposal>> {
        let is_near_deadline =
            self.search.budget.is_refinement_phase(self.compute_remaining_time());
        let mut scheduler = lock(&self.scheduler);
        if self.search.has_reached_variant_limit(&scheduler) {
            return None;
        }
        let is_near_variant_limit = self.search.max_variant_count.is_some_and(|limit| {
            scheduler.variant_count as f64 >= (1.0 - REFINEMENT_FRACTION) * limit as f64
        });
        Some(scheduler.propose_variant(is_near_deadline || is_near_variant_limit))
    }

    fn time_batch(
        &self,
        mut batch: Batch<E::Variant>,
        core: Core,
        statistics: &mut WorkerStatistics,
    ) -> Result<()> {
        let build_to_run_ratio = statistics
            .mean_build_duration()
            .div_duration_f64(self.evaluator.estimate_run_duration());
        let max_round_count = if self.evaluator.is_noisy() { MAX_ROUNDS_PER_BATCH } else { 1 };
        let round_count = (RUN_TO_BUILD_TIME_RATIO * build_to_run_ratio).round() as usize;
        for _ in 0..round_count.clamp(1, max_round_count) {
            let _exclusive_guard =
                self.evaluator.is_exclusive().then(|| self.exclusive_run_lock.write());
            batch.truncate(self.count_variants_within_budget(Duration::ZERO));
            if batch.is_empty() {
                break;
            }
            let variants: Vec<_> = batch.iter().map(|(_, variant)| variant).collect();
            let costs = self.evaluator.run_round(&variants, core, statistics.round_count)?;
            statistics.round_count += 1;
            let mut scheduler = lock(&self.scheduler);
            scheduler.record_reference_run(&costs.reference);
            for ((proposals, _), result) in batch.iter().zip(&costs.variants) {
                scheduler.record_result(proposals, result.as_ref().map_err(|&failure| failure));
            }
        }
        Ok(())
    }

    /// Appends the new trials to the journal, and updates the expected speedup.
    fn save_progress(&self) -> Result<()> {
        let RecipeSearch { journal, journal_key, progress, budget, .. } = self.search;
        let mut scheduler = lock(&self.scheduler);
        journal.append_entries(journal_key, &scheduler.drain_new_entries())?;
        let speedup = self.search.reference_speedup * scheduler.estimate_speedup();
        lock(&self.speedup_curve).push((budget.elapsed().as_secs_f64(), speedup));
        let status =
            format!("expected speedup {speedup:.3}× after {} variants", scheduler.variant_count);
        debug!("{status}");
        progress.set_status(&status);
        Ok(())
    }

    fn compute_remaining_time(&self) -> Duration {
        let expected_speedup =
            lock(&self.speedup_curve).last().map_or(1.0, |&(_, speedup)| speedup);
        self.search
            .budget
            .compute_remaining(expected_speedup, self.evaluator.estimate_run_duration())
    }

    /// Returns how many variants, besides the reference, can run in the search time that remains
    /// after `delay`.
    fn count_variants_within_budget(&self, delay: Duration) -> usize {
        if self.search.context.cancellation.is_cancelled()
            || self.has_failed.load(Ordering::Relaxed)
        {
            return 0;
        }
        let available_time = self.compute_remaining_time().saturating_sub(delay);
        let run_count = available_time.div_duration_f64(self.evaluator.estimate_run_duration());
        (run_count as usize).saturating_sub(1)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("the mutex is not poisoned")
}
