//! Divides `--budget` among the stages.
//!
//! Recording takes the time that it needs, and the selection of PGO and LTO takes a fraction of the
//! rest. The recipe search then runs until only the reserves for the final build, the validation
//! and the cleanup remain.

use std::time::Duration;

use abc_support::Budget;

use crate::config::Objective;

/// The time reserved for writing the results and removing the work directory.
const CLEANUP_RESERVE: Duration = Duration::from_millis(700);
/// The fraction of the remaining budget for selecting PGO and LTO.
pub const PGO_LTO_FRACTION: f64 = 0.35;
/// The last fraction of the search, which simplifies recipes and re-times close candidates.
pub const REFINEMENT_FRACTION: f64 = 0.25;
/// The expected duration of the final build, relative to the same build without recipes.
const FINAL_BUILD_TIME_FACTOR: f64 = 1.5;

/// The validation's minimum fraction of the budget. A small speedup takes more rounds to confirm.
const SMALL_SPEEDUP_VALIDATION_FRACTION: f64 = 0.17;
const LARGE_SPEEDUP_VALIDATION_FRACTION: f64 = 0.07;
const SMALL_SPEEDUP_THRESHOLD: f64 = 1.08;
/// The rounds of each validation stage that the search leaves time for.
const RESERVED_SELECTION_ROUNDS: u32 = 2;
const RESERVED_FRESH_ROUNDS: u32 = 7;

/// The full builds and workload runs that a budget must allow, in all stages, for a useful result.
pub const MIN_BUILD_COUNT: u32 = 6;
pub const MIN_RUN_COUNT: u32 = 70;

/// Returns the part of `budget` that is available for building and timing.
pub fn reserve_cleanup_time(budget: Budget) -> Budget {
    budget.with_reserve(CLEANUP_RESERVE.min(budget.total / 20))
}

/// The time available to the recipe search. It changes as the search learns the expected speedup
/// and the duration of a run, because the validation's reserve depends on both.
pub struct SearchBudget {
    budget: Budget,
    /// The budget's elapsed time when the search started.
    start_offset: Duration,
    final_build_reserve: Duration,
    validation_run_count: u32,
}

impl SearchBudget {
    /// `build_duration` is the time of a full build without recipes. `reference_count` is the
    /// number of builds that the new plan must beat.
    pub fn new(
        budget: Budget,
        objective: Objective,
        build_duration: Duration,
        reference_count: usize,
    ) -> SearchBudget {
        let fresh_round_count = match objective {
            Objective::Speed => RESERVED_FRESH_ROUNDS,
            // Code size has no noise.
            Objective::Size => RESERVED_SELECTION_ROUNDS,
        };
        // Besides the references, a selection round runs two new plans and a fresh round runs one.
        let reference_count = reference_count as u32;
        let validation_run_count = RESERVED_SELECTION_ROUNDS * (reference_count + 2)
            + fresh_round_count * (reference_count + 1);
        SearchBudget {
            budget,
            start_offset: budget.elapsed(),
            final_build_reserve: build_duration.mul_f64(FINAL_BUILD_TIME_FACTOR),
            validation_run_count,
        }
    }

    /// The time since `abc tune` started.
    pub fn elapsed(&self) -> Duration {
        self.budget.elapsed()
    }

    /// `run_duration` is the time to link one build and run every workload on it.
    pub fn compute_remaining(&self, expected_speedup: f64, run_duration: Duration) -> Duration {
        let validation_fraction = if expected_speedup < SMALL_SPEEDUP_THRESHOLD {
            SMALL_SPEEDUP_VALIDATION_FRACTION
        } else {
            LARGE_SPEEDUP_VALIDATION_FRACTION
        };
        let validation_reserve = (self.budget.total.mul_f64(validation_fraction))
            .max(run_duration * self.validation_run_count);
        self.budget.remaining().saturating_sub(self.final_build_reserve + validation_reserve)
    }

    /// Whether `remaining` is within the last [`REFINEMENT_FRACTION`] of the search.
    pub fn is_refinement_phase(&self, remaining: Duration) -> bool {
        let search_duration = self.elapsed() - self.start_offset + remaining;
        remaining < search_duration.mul_f64(REFINEMENT_FRACTION)
    }
}

/// The measured durations of `--build` and `--run`, for the message that `--budget` is too small.
#[derive(Clone, Copy, Default)]
pub struct CommandDurations {
    pub build: Duration,
    /// One run of every workload.
    pub run: Duration,
}

impl CommandDurations {
    /// Returns a budget, in whole minutes, to try when `insufficient_budget` was too small.
    pub fn recommend_budget(&self, insufficient_budget: Duration) -> Duration {
        let min_work = self.build * MIN_BUILD_COUNT + self.run * MIN_RUN_COUNT;
        let seconds = min_work.max(2 * insufficient_budget).as_secs_f64();
        Duration::from_mins((seconds / 60.0).ceil().max(1.0) as u64)
    }
}

#[cfg(test)]
mod tests {
    use abc_support::Clock;

    use super::*;

    /// A budget of 100 s of which 20 s have elapsed, with a 4 s build and two reference builds.
    fn create_search_budget(objective: Objective) -> (Clock, SearchBudget) {
        let clock = Clock::simulated();
        let budget = Budget::start(clock, Duration::from_secs(100));
        clock.sleep(Duration::from_secs(20));
        (clock, SearchBudget::new(budget, objective, Duration::from_secs(4), 2))
    }

    #[test]
    fn the_search_leaves_time_for_the_final_build_and_the_validation() {
        let get_remaining = |objective, expected_speedup, run_seconds| {
            let (_, budget) = create_search_budget(objective);
            let run_duration = Duration::from_secs_f64(run_seconds);
            budget.compute_remaining(expected_speedup, run_duration).as_secs_f64().round()
        };
        assert_eq!(get_remaining(Objective::Speed, 1.02, 0.1), 80.0 - 6.0 - 17.0);
        assert_eq!(get_remaining(Objective::Speed, 1.5, 0.1), 80.0 - 6.0 - 7.0);
        // 2 selection rounds of 4 builds, and 7 fresh rounds (2 for size) of 3 builds.
        assert_eq!(get_remaining(Objective::Speed, 1.5, 1.0), 80.0 - 6.0 - 29.0);
        assert_eq!(get_remaining(Objective::Size, 1.5, 1.0), 80.0 - 6.0 - 14.0);
        assert_eq!(get_remaining(Objective::Speed, 1.5, 10.0), 0.0);
    }

    #[test]
    fn refinement_takes_the_last_quarter_of_the_search() {
        let (clock, budget) = create_search_budget(Objective::Speed);
        clock.sleep(Duration::from_secs(30));
        assert!(!budget.is_refinement_phase(Duration::from_secs(11)));
        assert!(budget.is_refinement_phase(Duration::from_secs(9)));
    }

    #[test]
    fn the_cleanup_reserve_is_at_most_a_twentieth_of_the_budget() {
        let get_available_ms = |seconds| {
            let budget = Budget::start(Clock::simulated(), Duration::from_secs(seconds));
            reserve_cleanup_time(budget).remaining().as_millis()
        };
        assert_eq!([get_available_ms(2), get_available_ms(100)], [1900, 99_300]);
    }

    #[test]
    fn the_recommended_budget_covers_the_commands_and_exceeds_the_insufficient_one() {
        let durations =
            CommandDurations { build: Duration::from_secs(25), run: Duration::from_secs(2) };
        assert_eq!(durations.recommend_budget(Duration::from_secs(30)), Duration::from_mins(5));
        assert_eq!(durations.recommend_budget(Duration::from_mins(4)), Duration::from_mins(8));
    }
}
