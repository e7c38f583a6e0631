//! The last stage of a search: selects the best configuration, and compares it with the baseline.

use abc_search::{GridCandidate, GridPoint, SearchDriver, SearchSpace};
use abc_support::Cancelled;
use anyhow::{Error, Result, anyhow};

use super::evaluator::KernelEvaluator;
use crate::configuration::ParameterSpace;

/// The best configuration. Its times are measured after it was selected, so they have no
/// selection bias.
pub(super) struct ValidatedBest {
    pub point: GridPoint,
    pub times: Vec<f64>,
    /// From the same rounds as `times`. `None` if the baseline failed.
    pub baseline_times: Option<Vec<f64>>,
}

/// If the selected configuration fails its validation, it is recorded as failed and the next is tried.
pub(super) fn select_and_validate(
    driver: &mut SearchDriver,
    evaluator: &mut KernelEvaluator,
    space: &ParameterSpace,
) -> Result<ValidatedBest> {
    let baseline = driver.optimizer(0).grid().baseline();
    while let Some((point, _)) = driver.retime_best(evaluator)?.remove(0) {
        let mut points = vec![point.clone()];
        if point != baseline && driver.optimizer(0).rank_points().contains(&baseline) {
            points.push(baseline.clone());
        }
        let candidates: Vec<_> =
            points.into_iter().map(|point| GridCandidate { space_index: 0, point }).collect();
        let results = evaluator.validate_and_compare(&candidates, 1.0)?;
        let (mut best_times, mut baseline_times) = (None, None);
        for (candidate, result) in candidates.into_iter().zip(results) {
            match result {
                Ok(times) if candidate.point == point => best_times = Some(times),
                Ok(times) => baseline_times = Some(times),
                Err(error) => driver.record_result(evaluator, candidate, Err(error))?,
            }
        }
        if let Some(times) = best_times {
            let baseline_times =
                if point == baseline { Some(times.clone()) } else { baseline_times };
            return Ok(ValidatedBest { point, times, baseline_times });
        }
    }
    Err(describe_failed_search(driver, space))
}

fn describe_failed_search(driver: &SearchDriver, space: &ParameterSpace) -> Error {
    let trials = driver.trials();
    match trials.iter().find_map(|trial| Some((trial, trial.result.as_ref().err()?))) {
        Some((trial, error)) => anyhow!(
            "all {} evaluated configurations failed. With {}: {}: {}",
            trials.len(),
            space.get_configuration(&trial.candidate.point),
            error.kind,
            error.message
        ),
        None => Error::from(Cancelled::Interrupted).context("no configuration was evaluated"),
    }
}
