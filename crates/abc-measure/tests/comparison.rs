//! The timing loop and the acceptance test, on simulated timings with a known answer.

use std::process::Command;
use std::time::Duration;

use abc_measure::{
    CommandSpec, Core, ExecutionContext, MockExecutor, PairedComparison, Ratio, RunOptions,
    RunResult, RunStatus, TimingNoise, passes_acceptance_test, run_round,
};
use abc_support::{Budget, Cancelled, Clock, find_cancelled};
use anyhow::{Result, anyhow};

const SECOND: Duration = Duration::from_secs(1);
const REPETITION_COUNT: usize = 2000;

/// The speedup that 8 rounds measure, if the true speedup is `true_speedup`.
fn measure_speedup(true_speedup: f64, noise: &TimingNoise) -> Ratio {
    let measure_candidate = |index: usize| Ok(noise.perturb([true_speedup, 1.0][index]));
    PairedComparison::new(2, 8).run_sequentially(measure_candidate).unwrap().compute_speedup(1, 0)
}

fn compute_rate(mut is_accepted: impl FnMut() -> bool) -> f64 {
    (0..REPETITION_COUNT).filter(|_| is_accepted()).count() as f64 / REPETITION_COUNT as f64
}

/// The rounds that `comparison` runs, if one takes a second and round `failing_round` fails.
fn count_rounds(
    comparison: PairedComparison,
    clock: Clock,
    failing_round: usize,
    create_error: fn() -> anyhow::Error,
) -> Result<usize> {
    let mut round_indices = 0..;
    let rounds = comparison.run_batched(|order| {
        clock.sleep(SECOND);
        if round_indices.next() == Some(failing_round) {
            return Err(create_error());
        }
        Ok(order.to_vec())
    })?;
    Ok(rounds.0.len())
}

fn create_cancelled() -> anyhow::Error {
    anyhow::Error::from(Cancelled::Interrupted).context("cannot link")
}

/// Each command's program name is its duration in seconds.
fn create_mock_context() -> ExecutionContext {
    ExecutionContext::mock(MockExecutor::new(|command: &CommandSpec| {
        RunResult::from_seconds(command.program().to_str().unwrap().parse().unwrap())
    }))
}

#[test]
fn identical_candidates_are_accepted_at_the_nominal_rate_of_one_in_forty() {
    let noise = TimingNoise::new(0.03, 1);
    let rate = compute_rate(|| passes_acceptance_test(measure_speedup(1.0, &noise), None));
    assert!((0.015..0.035).contains(&rate), "{rate}");
}

#[test]
fn the_selection_rounds_add_little_to_the_false_acceptance_rate() {
    let (selection_noise, noise) = (TimingNoise::new(0.01, 2), TimingNoise::new(0.05, 3));
    let rate = compute_rate(|| {
        let selection = measure_speedup(1.0, &selection_noise);
        passes_acceptance_test(measure_speedup(1.0, &noise), Some(selection))
    });
    assert!(rate < 0.04, "{rate}");
}

#[test]
fn a_large_speedup_is_accepted_and_a_slowdown_is_rejected() {
    let noise = TimingNoise::new(0.03, 4);
    let [speedup_rate, slowdown_rate] = [1.1, 0.95].map(|speedup| {
        compute_rate(|| passes_acceptance_test(measure_speedup(speedup, &noise), None))
    });
    assert!(speedup_rate > 0.99 && slowdown_rate < 0.001, "{speedup_rate} {slowdown_rate}");
}

#[test]
fn a_clear_selection_counts_only_if_the_validation_agrees() {
    let create_ratio = |estimate| Ratio { estimate, low: estimate - 0.02, high: estimate + 0.02 };
    let is_accepted = |validation, selection: Option<f64>| {
        passes_acceptance_test(create_ratio(validation), selection.map(create_ratio))
    };
    assert!(is_accepted(1.01, Some(1.03)));
    assert!(!is_accepted(1.01, None));
    assert!(!is_accepted(1.01, Some(1.024)));
    assert!(!is_accepted(0.99, Some(1.5)));
}

#[test]
fn drift_and_a_slow_first_position_cancel_out() {
    let mut slowdown = 1.0;
    let rounds = PairedComparison::new(2, 8).run_batched(|order| {
        let times = order.iter().zip([1.2, 1.0]).map(|(_, position_factor)| {
            slowdown *= 1.05;
            slowdown * position_factor
        });
        Ok(times.collect())
    });
    let speedup = rounds.unwrap().compute_speedup(1, 0);
    assert!((speedup.estimate - 1.0).abs() < 1e-12, "{speedup}");
}

#[test]
fn each_candidate_takes_each_position_equally_often_and_keeps_its_result() {
    for candidate_count in 0..6 {
        let mut position_counts = vec![vec![0; candidate_count]; candidate_count];
        for round_index in 0..2 * candidate_count.max(1) {
            let results = run_round(round_index, candidate_count, |order| {
                for (position, &candidate) in order.iter().enumerate() {
                    position_counts[candidate][position] += 1;
                }
                Ok(order.to_vec())
            });
            assert_eq!(results.unwrap(), Vec::from_iter(0..candidate_count));
        }
        assert!(position_counts.iter().flatten().all(|&count| count == 2), "{position_counts:?}");
    }
}

#[test]
fn extra_rounds_stay_within_the_budget_and_the_maximum() {
    for (budget_seconds, expected_count) in [(0.0, 3), (3.9, 3), (7.5, 7), (100.0, 10)] {
        let clock = Clock::simulated();
        let budget = Budget::start(clock, Duration::from_secs_f64(budget_seconds));
        let comparison = PairedComparison::new(2, 3).with_extra_rounds(10, budget);
        let round_count = count_rounds(comparison, clock, usize::MAX, create_cancelled).unwrap();
        assert_eq!(round_count, expected_count, "with a budget of {budget_seconds} s");
    }
}

#[test]
fn a_timeout_skips_every_required_round_but_the_first() {
    for (timeout_seconds, expected_count) in [(0, 1), (4, 4), (100, 7)] {
        let clock = Clock::simulated();
        let timeout = Budget::start(clock, timeout_seconds * SECOND);
        let comparison = PairedComparison::new(1, 7).with_deadline(timeout);
        let round_count = count_rounds(comparison, clock, usize::MAX, create_cancelled).unwrap();
        assert_eq!(round_count, expected_count);
    }
}

#[test]
fn only_cancellation_of_an_extra_round_keeps_the_completed_rounds() {
    let clock = Clock::simulated();
    let comparison =
        PairedComparison::new(2, 3).with_extra_rounds(10, Budget::start(clock, 100 * SECOND));
    assert_eq!(count_rounds(comparison, clock, 5, create_cancelled).unwrap(), 5);
    assert!(count_rounds(comparison, clock, 2, create_cancelled).is_err());
    assert!(count_rounds(comparison, clock, 5, || anyhow!("disk full")).is_err());
}

#[test]
fn concurrent_rounds_give_the_same_results_as_sequential_rounds() {
    let comparison = PairedComparison::new(3, 7);
    let list_positions = |order: &[usize]| Ok(Vec::from_iter(0..order.len()));
    let cores = [Core::get_current().unwrap(); 4];
    assert_eq!(
        comparison.run_on_cores(&cores, |order, _| list_positions(order)).unwrap(),
        comparison.run_batched(list_positions).unwrap()
    );
}

#[test]
fn the_mock_executor_applies_the_timeout_and_advances_the_clock() {
    let context = create_mock_context();
    let budget = context.start_budget(10 * SECOND);
    let commands = ["2", "60"].map(Command::new);
    let results = context.run_interleaved(RunOptions::new(5 * SECOND), commands).unwrap();
    assert_eq!((results[0].cpu_seconds, results[1].status), (2.0, RunStatus::TimedOut));
    assert_eq!(budget.elapsed(), 7 * SECOND);

    let error = context.run_within_budget(&budget, Command::new("4"), None).unwrap_err();
    assert_eq!(find_cancelled(&error), Some(Cancelled::BudgetExhausted));
    assert_eq!(budget.elapsed(), budget.total);
}

#[test]
fn a_cancelled_context_starts_no_command() {
    let context = create_mock_context();
    let budget = context.start_budget(10 * SECOND);
    context.cancellation.cancel();
    let error = context.run_within_budget(&budget, Command::new("1"), None).unwrap_err();
    assert_eq!(find_cancelled(&error), Some(Cancelled::Interrupted));
    assert_eq!(budget.elapsed(), Duration::ZERO);
}
