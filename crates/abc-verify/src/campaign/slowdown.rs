//! Detects a build that is much slower than the baseline.

use abc_measure::run_round;
use anyhow::Result;

/// A build is a slowdown if it takes at least this multiple of the baseline's CPU time.
const MIN_SLOWDOWN_RATIO: f64 = 1.5;
/// It must also take this much extra time, which is above the noise of starting a process.
const MIN_SLOWDOWN_SECONDS: f64 = 0.003;
/// The fastest of this many runs of each build is compared.
const MAX_ROUND_COUNT: usize = 10;

/// Returns the ratio of the candidate's fastest run to the baseline's, or `None` as soon as that
/// is not a slowdown. `measure_seconds` runs the baseline for index 0, and the candidate for index 1.
/// `first_baseline_seconds` serves as the baseline's first run, so most calls need only one run.
pub fn detect_slowdown(
    first_baseline_seconds: f64,
    mut measure_seconds: impl FnMut(usize) -> Result<f64>,
) -> Result<Option<f64>> {
    let (mut baseline, mut candidate) = (first_baseline_seconds, measure_seconds(1)?);
    for round_index in 1..MAX_ROUND_COUNT {
        if !is_slowdown(baseline, candidate) {
            break;
        }
        let seconds: Vec<f64> = run_round(round_index, 2, |order| {
            order.iter().map(|&index| measure_seconds(index)).collect()
        })?;
        (baseline, candidate) = (baseline.min(seconds[0]), candidate.min(seconds[1]));
    }
    Ok(is_slowdown(baseline, candidate).then_some(candidate / baseline))
}

fn is_slowdown(baseline_seconds: f64, candidate_seconds: f64) -> bool {
    candidate_seconds >= baseline_seconds * MIN_SLOWDOWN_RATIO
        && candidate_seconds >= baseline_seconds + MIN_SLOWDOWN_SECONDS
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The candidate's runs cycle through `candidate_seconds`. Returns the result and the run count.
    fn simulate(baseline_seconds: f64, candidate_seconds: &[f64]) -> (Option<f64>, usize) {
        let (mut candidate_runs, mut run_count) = (candidate_seconds.iter().cycle(), 0);
        let result = detect_slowdown(baseline_seconds, |index| {
            run_count += 1;
            Ok(if index == 0 { baseline_seconds } else { *candidate_runs.next().unwrap() })
        });
        (result.unwrap(), run_count)
    }

    #[test]
    fn consistent_slowdown_is_reported_with_its_fastest_run() {
        assert_eq!(simulate(1.0, &[3.0, 2.0, 4.0]), (Some(2.0), 2 * MAX_ROUND_COUNT - 1));
    }

    #[test]
    fn one_fast_run_ends_the_measurement() {
        assert_eq!(simulate(1.0, &[1.4]), (None, 1));
        assert_eq!(simulate(1.0, &[5.0, 5.0, 1.0]), (None, 5));
    }

    #[test]
    fn difference_below_process_startup_noise_is_ignored() {
        assert_eq!(simulate(0.001, &[0.003]).0, None);
    }
}
