//! The confidence gate, which predicts whether a recipe is faster than the baseline.
//!
//! A network maps a function's features to the effects of each action on its run time. The
//! recipe's predicted time reduction is a linear combination of those effects, and logistic
//! calibration turns it into a probability.

use abc_plan::{Action, ActionFamily, Effect, Feature, Features};
use serde::{Deserialize, Serialize};

use crate::{FeatureScaler, Mlp, sigmoid};

/// A main effect, and three interactions: with AVX2, with an earlier IR rewrite, and with the
/// `weights` action.
pub const EFFECTS_PER_ACTION: usize = 4;
/// A smaller scale regularises an effect more strongly. Only a clone's effect generalises across
/// packages well enough for a scale of 1.
const DEFAULT_EFFECT_SCALE: f32 = 0.5;
/// Loop-nest transformations change run time far more than other actions do.
const NEST_EFFECT_SCALE: f32 = 3.0;
const INTERACTION_SCALE: f32 = 0.25;

/// A recipe's sparse row of the design matrix: effect indices with their coefficients.
pub struct EffectTerms(pub Vec<(usize, f32)>);

impl EffectTerms {
    /// The effects are those of `modeled_actions`, in order. Other actions contribute no term.
    pub fn from_recipe(
        recipe: &[Action],
        features: &Features,
        modeled_actions: &[Action],
    ) -> EffectTerms {
        let is_clone = |action: &Action| action.family() == ActionFamily::Clone;
        let sets_weights = |action: &Action| matches!(action.effect(), Effect::SetBranchWeights);
        let has_avx2 = features[Feature::HasAvx2] > 0 || recipe.iter().any(is_clone);
        let has_weights = recipe.iter().any(sets_weights);
        let mut is_rewritten = false;
        let mut terms = Vec::new();
        for action in recipe {
            let Some(action_index) = modeled_actions.iter().position(|other| other == action)
            else {
                continue;
            };
            let main_index = action_index * EFFECTS_PER_ACTION;
            let scale = match action.family() {
                ActionFamily::Nest => NEST_EFFECT_SCALE,
                ActionFamily::Clone => 1.0,
                _ => DEFAULT_EFFECT_SCALE,
            };
            terms.push((main_index, scale));
            let interactions = [
                has_avx2 && !is_clone(action),
                is_rewritten && action.rewrites_ir(),
                has_weights && !sets_weights(action),
            ];
            for (index, is_active) in (main_index + 1..).zip(interactions) {
                terms.extend(is_active.then_some((index, INTERACTION_SCALE)));
            }
            is_rewritten |= action.rewrites_ir();
        }
        EffectTerms(terms)
    }

    pub fn dot(&self, effects: &[f32]) -> f32 {
        self.0.iter().map(|&(index, coefficient)| effects[index] * coefficient).sum()
    }
}

/// Platt scaling, from a predicted time reduction to the probability that a trial measures a speed-up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    pub slope: f32,
    pub intercept: f32,
}

impl Calibration {
    /// Compresses the few large time reductions, so that they do not dominate the fit of `slope`.
    pub fn compress_time_reduction(time_reduction: f32) -> f32 {
        libm::asinhf(time_reduction)
    }

    pub fn compute_confidence(self, time_reduction: f32) -> f32 {
        sigmoid(self.slope * Calibration::compress_time_reduction(time_reduction) + self.intercept)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConfidenceGate {
    pub scalers: Vec<FeatureScaler>,
    /// Maps the scaled features to the effects of the policy's actions.
    pub effect_network: Mlp,
    pub calibration: Calibration,
    /// A recipe with a lower probability of a speed-up is discarded.
    pub min_confidence: f32,
}

impl ConfidenceGate {
    pub fn compute_confidence(&self, features: &Features, terms: &EffectTerms) -> f32 {
        let effects =
            self.effect_network.forward(&FeatureScaler::scale_all(&self.scalers, features)).output;
        self.calibration.compute_confidence(terms.dot(&effects))
    }
}
