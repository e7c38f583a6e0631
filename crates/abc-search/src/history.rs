//! The points that a [`NoisyOptimizer`](crate::NoisyOptimizer) has tried, and their measurements.

use crate::measurement::{CostEstimate, Measurement};

/// The index of the baseline in [`TrialHistory::trials`].
pub(crate) const BASELINE_INDEX: usize = 0;
/// Keeps the weight of an exact measurement finite.
const MIN_STD_ERROR: f64 = 1e-4;

/// The points with one fingerprint, and their pooled measurements.
pub(crate) struct EquivalenceClass {
    pub fingerprint: u64,
    /// The index of the trial with the fewest terms.
    pub simplest_trial: usize,
    /// The sum of the measurements' inverse variances.
    precision: f64,
    weighted_cost_sum: f64,
}

impl EquivalenceClass {
    fn compute_mean_cost(&self) -> f64 {
        self.weighted_cost_sum / self.precision
    }
}

pub(crate) struct Trial<P> {
    pub point: P,
    pub terms: Vec<usize>,
    /// `None` until the point is measured.
    pub class_index: Option<usize>,
    pub has_failed: bool,
}

pub(crate) struct TrialHistory<P> {
    pub trials: Vec<Trial<P>>,
    pub classes: Vec<EquivalenceClass>,
}

impl<P: PartialEq> TrialHistory<P> {
    pub fn find_trial(&self, point: &P) -> Option<usize> {
        self.trials.iter().position(|trial| trial.point == *point)
    }

    pub fn contains(&self, point: &P) -> bool {
        self.find_trial(point).is_some()
    }

    pub fn add_measurement(&mut self, trial_index: usize, measurement: Measurement) {
        let Measurement { fingerprint, cost, std_error } = measurement;
        let class_index = self.classes.iter().position(|class| class.fingerprint == fingerprint);
        let class_index = class_index.unwrap_or_else(|| {
            self.classes.push(EquivalenceClass {
                fingerprint,
                simplest_trial: trial_index,
                precision: 0.0,
                weighted_cost_sum: 0.0,
            });
            self.classes.len() - 1
        });
        let class = &mut self.classes[class_index];
        let weight = std_error.max(MIN_STD_ERROR).powi(-2);
        class.precision += weight;
        class.weighted_cost_sum += weight * cost;
        if self.trials[trial_index].terms.len() < self.trials[class.simplest_trial].terms.len() {
            class.simplest_trial = trial_index;
        }
        let trial = &mut self.trials[trial_index];
        (trial.class_index, trial.has_failed) = (Some(class_index), false);
    }

    /// The estimate from measurements alone. `None` unless both the trial and the baseline have one.
    pub fn compute_measured_change(&self, trial_index: usize) -> Option<CostEstimate> {
        let class = &self.classes[self.trials[trial_index].class_index?];
        let baseline = &self.classes[self.trials[BASELINE_INDEX].class_index?];
        if class.fingerprint == baseline.fingerprint {
            return Some(CostEstimate { change: 0.0, std_error: MIN_STD_ERROR });
        }
        let ratio = class.compute_mean_cost() / baseline.compute_mean_cost().max(f64::MIN_POSITIVE);
        Some(CostEstimate {
            change: ratio - 1.0,
            std_error: (1.0 / class.precision + 1.0 / baseline.precision).sqrt(),
        })
    }
}
