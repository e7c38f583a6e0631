//! The search driver, on a simulated clock and a cost function with a known minimum.

use std::collections::HashSet;
use std::time::Duration;

use abc_search::{
    Axis, Batch, Evaluator, FailureKind, Grid, GridCandidate, GridOptimizer, GridPoint, Journal,
    SearchConfig, SearchDriver, SeededRng, StopReason, Strategy, TrialError, TrialResult,
};
use abc_support::{Budget, CancellationToken, Cancelled, Clock};
use anyhow::{Result, bail, ensure};
use rand::{RngExt, SeedableRng};

/// The time to evaluate one candidate.
const TRIAL_DURATION: Duration = Duration::from_secs(1);
const AXIS_LENGTH: usize = 8;
const POINT_COUNT: usize = AXIS_LENGTH * AXIS_LENGTH;
/// The minimum of each space.
const BEST_POINTS: [[usize; 2]; 2] = [[5, 2], [1, 6]];
const FINALIST_COUNT: usize = 3;

type CostFunction = fn(&GridCandidate) -> TrialResult;

/// The cost grows by 20% with each step away from the minimum.
fn compute_true_cost(candidate: &GridCandidate) -> TrialResult {
    let coordinates = candidate.point.iter().zip(BEST_POINTS[candidate.space_index]);
    let distance: usize = coordinates.map(|(index, best_index)| index.abs_diff(best_index)).sum();
    Ok(1.2f64.powi(distance as i32))
}

struct SimulatedEvaluator {
    clock: Clock,
    cancellation: CancellationToken,
    rng: SeededRng,
    compute_cost: CostFunction,
    compute_retimed_cost: CostFunction,
    enforces_deadline: bool,
    /// After this many trials, the evaluator fails.
    max_trial_count: usize,
    /// Whether it cancels the token before it fails, as when Ctrl-C also kills the compiler.
    is_failure_an_interruption: bool,
    evaluated: Vec<GridCandidate>,
}

impl SimulatedEvaluator {
    fn new(seed: u64) -> SimulatedEvaluator {
        SimulatedEvaluator {
            clock: Clock::simulated(),
            cancellation: CancellationToken::new(),
            rng: SeededRng::seed_from_u64(seed),
            compute_cost: compute_true_cost,
            compute_retimed_cost: compute_true_cost,
            enforces_deadline: false,
            max_trial_count: usize::MAX,
            is_failure_an_interruption: false,
            evaluated: Vec::new(),
        }
    }

    /// A driver with two proposals from each space in a batch.
    fn create_driver<'a>(
        &mut self,
        journal: &'a Journal,
        space_count: usize,
        budget_seconds: u64,
    ) -> SearchDriver<'a> {
        let create_optimizer = |_| {
            let axes = vec![Axis { length: AXIS_LENGTH, is_ordered: true }; 2];
            let grid = Grid::new(axes, vec![0, 0], |_| true).unwrap();
            GridOptimizer::new(grid, Vec::new(), Strategy::Guided, self.rng.random())
        };
        let optimizers = (0..space_count).map(create_optimizer).collect();
        let config = SearchConfig {
            budget: Budget::start(self.clock, Duration::from_secs(budget_seconds)),
            cancellation: self.cancellation.clone(),
            batch_size: 2,
            enforces_deadline: self.enforces_deadline,
        };
        SearchDriver::new(optimizers, journal, "key".to_owned(), config)
    }
}

impl Evaluator for SimulatedEvaluator {
    fn encode_candidate(&self, candidate: &GridCandidate) -> Result<(String, String)> {
        let point = format!("{},{}", candidate.point[0], candidate.point[1]);
        Ok((candidate.space_index.to_string(), point))
    }

    fn decode_candidate(&self, target_key: &str, point: &str) -> Result<Option<GridCandidate>> {
        let point = point.split(',').map(str::parse).collect::<Result<_, _>>()?;
        Ok(Some(GridCandidate { space_index: target_key.parse()?, point }))
    }

    fn evaluate_batch(&mut self, batch: &Batch, results: &mut Vec<TrialResult>) -> Result<()> {
        for candidate in batch.candidates {
            let deadline = batch.deadline.filter(|_| self.enforces_deadline);
            let has_time = deadline.is_none_or(|budget| budget.remaining() >= TRIAL_DURATION);
            ensure!(has_time, Cancelled::BudgetExhausted);
            if self.evaluated.len() == self.max_trial_count {
                if self.is_failure_an_interruption {
                    self.cancellation.cancel();
                }
                bail!("the compiler was killed");
            }
            self.clock.sleep(TRIAL_DURATION);
            self.evaluated.push(candidate.clone());
            let noise_factor = self.rng.random_range(0.95..1.05);
            results.push((self.compute_cost)(candidate).map(|cost| cost * noise_factor));
        }
        Ok(())
    }

    fn count_top_candidates(&self, _space_index: usize, _ranking: &[(GridPoint, f64)]) -> usize {
        FINALIST_COUNT
    }

    fn retime_top_candidates(&mut self, finalists: &[GridCandidate]) -> Result<Vec<TrialResult>> {
        Ok(finalists.iter().map(self.compute_retimed_cost).collect())
    }
}

#[test]
fn the_minimum_of_each_space_is_found_in_less_than_half_of_its_points() {
    for seed in 0..5 {
        let (mut evaluator, journal) =
            (SimulatedEvaluator::new(seed), Journal::in_memory().unwrap());
        let mut driver = evaluator.create_driver(&journal, 2, POINT_COUNT as u64);
        assert_eq!(driver.explore(&mut evaluator).unwrap(), StopReason::BudgetExhausted);
        let expected = BEST_POINTS.map(|point| Some((point.to_vec(), 1.0)));
        assert_eq!(driver.retime_best(&mut evaluator).unwrap(), expected, "seed {seed}");
    }
}

#[test]
fn only_the_first_batch_may_exceed_the_budget() {
    for enforces_deadline in [false, true] {
        for budget_seconds in 0..12 {
            let journal = Journal::in_memory().unwrap();
            let mut evaluator =
                SimulatedEvaluator { enforces_deadline, ..SimulatedEvaluator::new(0) };
            let mut driver = evaluator.create_driver(&journal, 1, budget_seconds);
            assert_eq!(driver.explore(&mut evaluator).unwrap(), StopReason::BudgetExhausted);
            // An enforced deadline uses the whole budget. Otherwise only whole batches run.
            let expected_count = if enforces_deadline {
                budget_seconds
            } else {
                budget_seconds.saturating_sub(1) / 2 * 2
            };
            let expected_count = expected_count.max(2) as usize;
            assert_eq!(evaluator.evaluated.len(), expected_count, "budget {budget_seconds} s");
            assert_eq!(journal.read_entries("key").unwrap().len(), expected_count);
        }
    }
}

#[test]
fn a_resumed_search_evaluates_only_the_remaining_points() {
    let (mut evaluator, journal) = (SimulatedEvaluator::new(0), Journal::in_memory().unwrap());
    evaluator.create_driver(&journal, 1, 21).explore(&mut evaluator).unwrap();

    let mut driver = evaluator.create_driver(&journal, 1, 0);
    assert_eq!(driver.resume(&evaluator).unwrap(), 20);
    assert_eq!(driver.explore(&mut evaluator).unwrap(), StopReason::BudgetExhausted);
    assert_eq!(evaluator.evaluated.len(), 20);

    let mut driver = evaluator.create_driver(&journal, 1, 1000);
    driver.resume(&evaluator).unwrap();
    assert_eq!(driver.explore(&mut evaluator).unwrap(), StopReason::SpaceExhausted);
    let distinct_count = evaluator.evaluated.iter().collect::<HashSet<_>>().len();
    assert_eq!((evaluator.evaluated.len(), distinct_count), (POINT_COUNT, POINT_COUNT));
}

#[test]
fn resuming_uses_the_latest_result_of_a_point_and_retries_timeouts() {
    let (mut evaluator, journal) = (SimulatedEvaluator::new(0), Journal::in_memory().unwrap());
    let mut driver = evaluator.create_driver(&journal, 1, 0);
    let crash = TrialError { kind: FailureKind::Crashed, message: "SIGSEGV".to_owned() };
    let results = [(0, Ok(1.0)), (1, Err(FailureKind::TimedOut.into())), (0, Err(crash.clone()))];
    for (index, result) in results {
        let candidate = GridCandidate { space_index: 0, point: vec![index, 0] };
        driver.record_result(&evaluator, candidate, result).unwrap();
    }
    let mut driver = evaluator.create_driver(&journal, 1, 0);
    assert_eq!(driver.resume(&evaluator).unwrap(), 1);
    assert_eq!(driver.trials()[0].result, Err(crash));
}

#[test]
fn an_error_is_an_interruption_only_after_cancellation_and_loses_no_trial() {
    for is_failure_an_interruption in [false, true] {
        let journal = Journal::in_memory().unwrap();
        let mut evaluator = SimulatedEvaluator {
            max_trial_count: 5,
            is_failure_an_interruption,
            ..SimulatedEvaluator::new(0)
        };
        let mut driver = evaluator.create_driver(&journal, 1, 1000);
        let reason = driver.explore(&mut evaluator).ok();
        assert_eq!(reason, is_failure_an_interruption.then_some(StopReason::Interrupted));
        assert_eq!(journal.read_entries("key").unwrap().len(), 5);
        assert!(driver.retime_best(&mut evaluator).unwrap()[0].is_some());
    }
}

#[test]
fn a_search_without_a_working_point_ignores_the_budget_for_forty_trials() {
    let journal = Journal::in_memory().unwrap();
    let compute_cost: CostFunction = |_| Err(FailureKind::BuildFailed.into());
    let mut evaluator = SimulatedEvaluator { compute_cost, ..SimulatedEvaluator::new(0) };
    let mut driver = evaluator.create_driver(&journal, 1, 0);
    assert_eq!(driver.explore(&mut evaluator).unwrap(), StopReason::TooManyFailures);
    assert_eq!(driver.trials().len(), 40);
    assert_eq!(driver.retime_best(&mut evaluator).unwrap(), [None]);
}

#[test]
fn retiming_corrects_an_outlier() {
    let journal = Journal::in_memory().unwrap();
    let compute_cost: CostFunction =
        |candidate| if candidate.point == [0, 0] { Ok(0.5) } else { compute_true_cost(candidate) };
    let mut evaluator = SimulatedEvaluator { compute_cost, ..SimulatedEvaluator::new(0) };
    let mut driver = evaluator.create_driver(&journal, 1, 1000);
    driver.explore(&mut evaluator).unwrap();
    assert_eq!(driver.optimizer(0).rank_points()[0], [0, 0]);
    assert_eq!(driver.retime_best(&mut evaluator).unwrap(), [Some((BEST_POINTS[0].to_vec(), 1.0))]);
}

#[test]
fn failed_finalists_are_recorded_and_replaced_by_the_next_best_points() {
    let journal = Journal::in_memory().unwrap();
    // The minimum and its four neighbors fail.
    let compute_retimed_cost: CostFunction = |candidate| match compute_true_cost(candidate)? {
        ..1.3 => Err(FailureKind::WrongOutput.into()),
        cost => Ok(cost),
    };
    let mut evaluator = SimulatedEvaluator { compute_retimed_cost, ..SimulatedEvaluator::new(0) };
    let mut driver = evaluator.create_driver(&journal, 1, 1000);
    driver.explore(&mut evaluator).unwrap();
    let (_, cost) = driver.retime_best(&mut evaluator).unwrap().remove(0).unwrap();
    assert!((cost - 1.44).abs() < 1e-9, "{cost}");
    let entries = journal.read_entries("key").unwrap();
    assert_eq!(entries.iter().filter(|entry| entry.outcome.is_err()).count(), 5);
    assert_eq!(driver.trials().len(), POINT_COUNT);
}
