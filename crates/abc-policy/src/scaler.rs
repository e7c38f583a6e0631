//! Feature standardisation.

use abc_plan::{Feature, Features};
use serde::{Deserialize, Serialize};

/// Limits extrapolation for a function that is far outside the training data.
const MAX_STANDARD_SCORE: f32 = 3.0;

/// Maps one feature to a network input: the clamped standard score of `log(1 + value)`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FeatureScaler {
    pub feature: Feature,
    pub mean: f32,
    pub std_dev: f32,
}

impl FeatureScaler {
    pub fn log_transform(value: u32) -> f32 {
        libm::log1pf(value as f32)
    }

    pub fn scale(&self, features: &Features) -> f32 {
        let deviation = Self::log_transform(features[self.feature]) - self.mean;
        (deviation / self.std_dev).clamp(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
    }

    pub fn scale_all(scalers: &[FeatureScaler], features: &Features) -> Vec<f32> {
        scalers.iter().map(|scaler| scaler.scale(features)).collect()
    }
}
