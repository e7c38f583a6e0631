//! Fits a policy's confidence gate, and calibrates it by cross-validation over packages.
//!
//! Each fold of the packages is predicted by a regression on the other folds. A logistic curve
//! through those held-out predictions (Platt scaling) maps a predicted time reduction to the
//! probability of measuring a speed-up. The gate's threshold maximises the net reduction of the
//! held-out trials that it accepts.

use abc_measure::{Core, map_on_cores};
use abc_plan::Stage;
use abc_policy::{Calibration, ConfidenceGate, FeatureScaler, Policy};
use anyhow::Result;
use rand::SeedableRng;
use rand_pcg::Pcg64;
use serde::Serialize;

use super::dataset::{Dataset, TIME_REDUCTION};

const FOLD_COUNT: usize = 5;
const BIN_COUNT: usize = 20;
/// A recipe breaks even if it reduces its function's time by this fraction.
const MIN_USEFUL_REDUCTION: f32 = 0.005;
/// Relative slowdowns are clamped to this, because a few functions become several times slower.
const MAX_SLOWDOWN: f32 = 1.0;

/// One point of a reliability diagram: weighted means over trials of similar confidence.
#[derive(Clone, Copy, Serialize)]
pub struct CalibrationBin {
    pub confidence: f32,
    #[serde(rename = "share_faster")]
    pub faster_fraction: f32,
    #[serde(rename = "mean_saving")]
    pub mean_reduction: f32,
}

/// A trial, and its prediction by a regression that was not fitted to its package.
struct HeldOutPrediction {
    /// In units of [`TIME_REDUCTION`]'s scale.
    predicted: f32,
    measured_reduction: f32,
    weight: f32,
}

impl HeldOutPrediction {
    /// 1 for a speed-up, 0 for a slowdown, and 0.5 for unchanged code, where both are equally likely.
    fn label(&self) -> f32 {
        if self.measured_reduction == 0.0 { 0.5 } else { (self.measured_reduction > 0.0).into() }
    }
}

/// Returns the gate and its reliability diagram.
pub fn fit_confidence_gate(
    dataset: &Dataset,
    policy: &Policy,
    cores: &[Core],
) -> Result<(ConfidenceGate, Vec<CalibrationBin>)> {
    // The gate decides at the middle stage, before the later features exist.
    let scalers = policy.scalers.iter().filter(|scaler| scaler.feature.stage() <= Stage::Middle);
    let scalers: Vec<FeatureScaler> = scalers.cloned().collect();
    // The last network holds out no fold, and goes into the gate.
    let mut networks = map_on_cores(cores, 0..FOLD_COUNT + 1, |held_out_fold, _| {
        let rng = &mut Pcg64::seed_from_u64(held_out_fold as u64);
        let get_weight = |index| (assign_fold(dataset, index) != held_out_fold).into();
        Ok(dataset.fit_effects(&scalers, &TIME_REDUCTION, get_weight, rng))
    })?;
    let mut predictions = Vec::new();
    for (index, example) in dataset.examples.iter().enumerate() {
        let input = FeatureScaler::scale_all(&scalers, example.features);
        let effects = networks[assign_fold(dataset, index)].forward(&input).output;
        predictions.extend(example.observations.iter().map(|observation| HeldOutPrediction {
            predicted: observation.terms.dot(&effects),
            measured_reduction: observation.reduction.max(-MAX_SLOWDOWN),
            weight: observation.weight,
        }));
    }
    predictions.sort_by(|a, b| b.predicted.total_cmp(&a.predicted));
    let calibration = fit_calibration(&predictions);
    let min_confidence = calibration.compute_confidence(select_threshold(&predictions));
    let bin_size = predictions.len().div_ceil(BIN_COUNT).max(1);
    let bins = predictions.chunks(bin_size).map(|bin| summarize_bin(bin, calibration)).collect();
    let effect_network = networks.remove(FOLD_COUNT);
    Ok((ConfidenceGate { scalers, effect_network, calibration, min_confidence }, bins))
}

/// Splits by package, or by function if there are fewer packages than folds.
fn assign_fold(dataset: &Dataset, example_index: usize) -> usize {
    match dataset.package_count < FOLD_COUNT {
        true => example_index % FOLD_COUNT,
        false => dataset.examples[example_index].package_index % FOLD_COUNT,
    }
}

fn weighted_mean(
    predictions: &[HeldOutPrediction],
    get_value: impl Fn(&HeldOutPrediction) -> f32,
) -> f32 {
    let sum: f64 = predictions.iter().map(|it| f64::from(it.weight * get_value(it))).sum();
    let total_weight: f64 = predictions.iter().map(|it| f64::from(it.weight)).sum();
    (sum / total_weight.max(f64::MIN_POSITIVE)) as f32
}

/// Logistic regression by coordinate descent. The step size is the inverse of the loss's maximum
/// curvature, 1/4, so no step overshoots.
fn fit_calibration(predictions: &[HeldOutPrediction]) -> Calibration {
    const STEP_COUNT: usize = 40;
    let score =
        |prediction: &HeldOutPrediction| Calibration::compress_time_reduction(prediction.predicted);
    let residual = |calibration: Calibration, prediction: &HeldOutPrediction| {
        calibration.compute_confidence(prediction.predicted) - prediction.label()
    };
    let mean_squared_score = weighted_mean(predictions, |it| score(it) * score(it));
    let mut calibration = Calibration::default();
    for _ in 0..STEP_COUNT {
        calibration.intercept -= 4.0 * weighted_mean(predictions, |it| residual(calibration, it));
        let gradient = weighted_mean(predictions, |it| residual(calibration, it) * score(it));
        calibration.slope -= 4.0 * gradient / mean_squared_score.max(f32::EPSILON);
        calibration.slope = calibration.slope.max(0.0);
    }
    calibration
}

/// Returns the threshold on `predicted` that maximises the total net reduction of the trials at or
/// above it. `predictions` must be sorted in descending order.
fn select_threshold(predictions: &[HeldOutPrediction]) -> f32 {
    let running_totals = predictions.iter().scan(0.0, |total, prediction| {
        let net_reduction = prediction.measured_reduction - MIN_USEFUL_REDUCTION;
        *total += f64::from(prediction.weight * net_reduction);
        Some((*total, prediction.predicted))
    });
    running_totals.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0.0, |(_, predicted)| predicted)
}

fn summarize_bin(bin: &[HeldOutPrediction], calibration: Calibration) -> CalibrationBin {
    CalibrationBin {
        confidence: weighted_mean(bin, |it| calibration.compute_confidence(it.predicted)),
        faster_fraction: weighted_mean(bin, HeldOutPrediction::label),
        mean_reduction: weighted_mean(bin, |it| it.measured_reduction),
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    /// The true reduction is `0.02 * (predicted - 0.5)`, with uniform noise of ±0.08.
    fn create_biased_predictions() -> Vec<HeldOutPrediction> {
        let mut rng = Pcg64::seed_from_u64(1);
        let create_prediction = |step: i32| {
            let predicted = 2.0 - step as f32 / 10_000.0;
            let measured_reduction = 0.02 * (predicted - 0.5) + rng.random_range(-0.08..0.08);
            HeldOutPrediction { predicted, measured_reduction, weight: 1.0 }
        };
        (0..30_000).map(create_prediction).collect()
    }

    #[test]
    fn confidence_matches_the_true_probability_of_a_speedup() {
        let calibration = fit_calibration(&create_biased_predictions());
        for (predicted, expected) in [(-0.5, 0.375), (0.5, 0.5), (1.5, 0.625)] {
            let confidence = calibration.compute_confidence(predicted);
            assert!((confidence - expected).abs() < 0.025, "{predicted}: {confidence}");
        }
    }

    #[test]
    fn threshold_is_where_the_true_reduction_breaks_even() {
        assert!((select_threshold(&create_biased_predictions()) - 0.75).abs() < 0.2);
    }
}
