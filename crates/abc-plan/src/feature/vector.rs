//! Feature vectors.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

use super::Feature;
use crate::Stage;

/// One function's value of every feature, in the order of [`Feature::ALL`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Features(Vec<u32>);

impl Default for Features {
    fn default() -> Self {
        Features(vec![0; Feature::COUNT])
    }
}

impl Features {
    /// Saturates at `u32::MAX`.
    pub fn add(&mut self, feature: Feature, amount: u32) {
        self[feature] = self[feature].saturating_add(amount);
    }

    pub fn add_all(&mut self, other: &Features) {
        Feature::ALL.iter().for_each(|&feature| self.add(feature, other[feature]));
    }

    /// Copies from `other` the features that become known at `stage`.
    pub fn copy_stage_from(&mut self, other: &Features, stage: Stage) {
        for &feature in Feature::ALL.iter().filter(|feature| feature.stage() == stage) {
            self[feature] = other[feature];
        }
    }

    /// Converts a vector that was stored in `stored_order`. Features that it lacks are 0.
    pub fn reorder(&self, stored_order: &[Feature]) -> Features {
        let mut features = Features::default();
        for (&feature, &value) in stored_order.iter().zip(&self.0) {
            features[feature] = value;
        }
        features
    }
}

impl Index<Feature> for Features {
    type Output = u32;

    fn index(&self, feature: Feature) -> &u32 {
        &self.0[feature as usize]
    }
}

impl IndexMut<Feature> for Features {
    fn index_mut(&mut self, feature: Feature) -> &mut u32 {
        &mut self.0[feature as usize]
    }
}
