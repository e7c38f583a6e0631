//! The training set of one policy, and the regression of per-action effects on it.
//!
//! The regression is additive. A network maps a function's features to a vector of effects, and a
//! recipe's outcome is the dot product of that vector with the recipe's [`EffectTerms`].

use std::collections::BTreeMap;

use abc_plan::{Action, Features};
use abc_policy::{EFFECTS_PER_ACTION, EffectTerms, FeatureScaler, Mlp};
use rand::RngExt;

use super::regression::{FitConfig, fit_network};
use crate::data::trials::{ProgramRecord, RecipeTrial, TrialDatabase};
use crate::policy_config::PolicyConfig;

/// Time fractions are capped at this, so that no single function dominates a fit.
pub const MAX_TIME_FRACTION: f64 = 0.1;
/// The standard deviation of the part of a time reduction that the features cannot predict.
const RESIDUAL_STD_DEV: f64 = 0.1;
/// The threshold of the Huber loss, in units of [`RegressionTarget::scale`]. Timings have heavy
/// tails.
const HUBER_DELTA: f32 = 4.0;
/// Target values are clamped to this magnitude, in units of [`RegressionTarget::scale`].
const MAX_SCALED_TARGET: f32 = 16.0;

/// Timings are few and noisy, so these fits are strongly regularised.
pub const TIME_FIT_CONFIG: FitConfig = FitConfig {
    hidden_size: 32,
    epoch_count: 150,
    batch_size: usize::MAX,
    learning_rate: 0.01,
    dropout: 0.3,
    l2_weight: 0.015,
};

/// A quantity that trials measure.
pub struct RegressionTarget {
    value_and_weight: fn(&EncodedTrial) -> (f32, f32),
    /// The size of a typical effect. The network's outputs are multiples of it.
    pub scale: f32,
    fit_config: FitConfig,
}

pub const TIME_REDUCTION: RegressionTarget = RegressionTarget {
    value_and_weight: |observation| (observation.reduction, observation.weight),
    scale: 0.05,
    fit_config: TIME_FIT_CONFIG,
};
pub const SIZE_INCREASE: RegressionTarget = RegressionTarget {
    value_and_weight: |observation| (observation.size_increase, 1.0),
    scale: 0.5,
    fit_config: FitConfig { l2_weight: 0.003, ..TIME_FIT_CONFIG },
};
pub const SIZE_REDUCTION: RegressionTarget = RegressionTarget {
    scale: 0.02,
    fit_config: FitConfig {
        hidden_size: 32,
        epoch_count: 30,
        batch_size: 128,
        learning_rate: 0.006,
        dropout: 0.2,
        l2_weight: 0.025,
    },
    ..TIME_REDUCTION
};

/// The weight of a trial's reduction: the inverse of its variance, times the square root of its
/// function's time fraction.
pub fn compute_trial_weight(record: &ProgramRecord, trial: &RecipeTrial) -> f64 {
    let fraction = record.time_fraction(trial.function_index);
    let variance = record.estimate_run_variance(trial) / f64::from(trial.run_count.max(1));
    fraction.min(MAX_TIME_FRACTION).sqrt() / (variance + RESIDUAL_STD_DEV * RESIDUAL_STD_DEV)
}

/// One trial, encoded for regression.
pub struct EncodedTrial {
    pub terms: EffectTerms,
    pub reduction: f32,
    size_increase: f32,
    pub weight: f32,
}

/// One function and all its trials.
pub struct Example<'a> {
    pub package_index: usize,
    pub features: &'a Features,
    pub observations: Vec<EncodedTrial>,
}

pub struct Dataset<'a> {
    pub examples: Vec<Example<'a>>,
    pub package_count: usize,
    effect_count: usize,
}

impl<'a> Dataset<'a> {
    /// Takes the trials whose recipe is not empty and consists only of `actions`.
    pub fn from_trials(
        config: &PolicyConfig,
        database: &'a TrialDatabase,
        actions: &[Action],
    ) -> Dataset<'a> {
        let (mut package_indices, mut examples) = (BTreeMap::new(), BTreeMap::new());
        let is_usable = |trial: &&RecipeTrial| {
            !trial.recipe.is_empty() && trial.recipe.iter().all(|action| actions.contains(action))
        };
        for (record_index, record) in config.select_records(database).enumerate() {
            for trial in record.trials.iter().filter(is_usable) {
                let features = &record.functions[trial.function_index].features;
                let next_index = package_indices.len();
                let package_index = *package_indices.entry(&record.package).or_insert(next_index);
                let example = examples
                    .entry((record_index, trial.function_index))
                    .or_insert(Example { package_index, features, observations: Vec::new() });
                example.observations.push(EncodedTrial {
                    terms: EffectTerms::from_recipe(&trial.recipe, features, actions),
                    reduction: record.reduction(trial) as f32,
                    size_increase: record.size_increase(trial) as f32,
                    weight: compute_trial_weight(record, trial) as f32
                        * config.record_weight(record),
                });
            }
        }
        Dataset {
            examples: examples.into_values().collect(),
            package_count: package_indices.len(),
            effect_count: EFFECTS_PER_ACTION * actions.len(),
        }
    }

    pub fn observation_count(&self) -> usize {
        self.examples.iter().map(|example| example.observations.len()).sum()
    }

    /// Fits a network from scaled features to effects, in units of `target.scale`.
    /// `get_example_weight` takes an example's index, and returns 0 to hold the example out.
    pub fn fit_effects(
        &self,
        scalers: &[FeatureScaler],
        target: &RegressionTarget,
        get_example_weight: impl Fn(usize) -> f32,
        rng: &mut impl RngExt,
    ) -> Mlp {
        let examples = self.examples.iter().zip((0..).map(get_example_weight));
        let examples: Vec<_> = examples.filter(|&(_, weight)| weight > 0.0).collect();
        let sum_weights = |&(example, example_weight): &(&Example, f32)| {
            let observations = example.observations.iter().map(target.value_and_weight);
            example_weight * observations.map(|(_, weight)| weight).sum::<f32>()
        };
        let total_weight: f32 = examples.iter().map(sum_weights).sum();
        let inputs: Vec<_> = examples
            .iter()
            .map(|(example, _)| FeatureScaler::scale_all(scalers, example.features))
            .collect();
        let differentiate_huber_loss = |index: usize, effects: &[f32], gradients: &mut [f32]| {
            let (example, example_weight) = examples[index];
            for observation in &example.observations {
                let (value, weight) = (target.value_and_weight)(observation);
                let expected = (value / target.scale).clamp(-MAX_SCALED_TARGET, MAX_SCALED_TARGET);
                let error = observation.terms.dot(effects) - expected;
                let gradient =
                    error.clamp(-HUBER_DELTA, HUBER_DELTA) * weight * example_weight / total_weight;
                for &(effect_index, coefficient) in &observation.terms.0 {
                    gradients[effect_index] += gradient * coefficient;
                }
            }
        };
        fit_network(
            (scalers.len(), self.effect_count),
            examples.len(),
            &target.fit_config,
            rng,
            |index| inputs[index].clone(),
            differentiate_huber_loss,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_data;

    #[test]
    fn trial_weight_grows_with_runs_and_shrinks_with_inlined_callees() {
        let record = &test_data::create_database().records[0];
        let trial = &record.trials[0];
        let repeated = RecipeTrial { run_count: 2 * trial.run_count, ..trial.clone() };
        let inlining = RecipeTrial { inlined_callees: vec![1], ..trial.clone() };
        let weights = [&inlining, trial, &repeated].map(|it| compute_trial_weight(record, it));
        assert!(weights[0] < weights[1] && weights[1] < weights[2], "{weights:?}");
    }

    #[test]
    fn trials_with_other_actions_are_excluded() {
        let (config, database) = (test_data::create_config(), test_data::create_database());
        let count_observations = |actions: &[Action]| {
            Dataset::from_trials(&config, &database, actions).observation_count()
        };
        assert_eq!(count_observations(&config.list_actions()), database.trial_count());
        let one_action = [test_data::HELPFUL_ACTION.parse().unwrap()];
        assert_eq!(count_observations(&one_action), database.trial_count() / 2);
    }
}
