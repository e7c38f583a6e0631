//! The environment in which PPO mostly trains: the recorded functions, with rewards predicted by
//! the cost model instead of measured.

use abc_plan::{Action, ActionFamily, ActionSet, Features, Recipe};
use abc_policy::{Episode, Policy};
use anyhow::{Context, Result};
use rand::RngExt;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use serde::Serialize;

use crate::data::trials::TrialDatabase;
use crate::models::cost_model::{CostModel, FunctionPrediction};
use crate::policy_config::PolicyConfig;
use crate::ppo::{Rollout, Trajectory};

/// Users can disable clones, so this fraction of the episodes masks them.
const CLONES_DISABLED_PROBABILITY: f64 = 0.2;
/// The search for a fixed recipe ends when no action adds this much to the predicted reduction.
const MIN_FIXED_RECIPE_IMPROVEMENT: f32 = 0.0005;

/// The fractions are relative to all representative programs together, weighted equally.
struct SimulatedFunction<'a> {
    prediction: FunctionPrediction<'a>,
    time_fraction: f32,
    size_fraction: f32,
}

pub struct SimulatedEnvironment<'a> {
    functions: Vec<SimulatedFunction<'a>>,
    function_distribution: WeightedIndex<f32>,
}

/// The cost model's prediction for the real programs that it was fitted to. It is not a measurement.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct CorpusPrediction {
    /// The relative reduction of the time, or of the code size for the size objective.
    #[serde(rename = "saved")]
    pub reduction: f32,
    #[serde(rename = "code_added")]
    pub size_increase: f32,
}

impl<'a> SimulatedEnvironment<'a> {
    pub fn new(
        config: &PolicyConfig,
        database: &'a TrialDatabase,
        cost_model: &'a CostModel,
    ) -> Result<SimulatedEnvironment<'a>> {
        let representative = config.select_representative_records(database);
        let (mut functions, mut sampling_weights) = (Vec::new(), Vec::new());
        for record in config.select_records(database) {
            let is_representative =
                representative.iter().any(|other| other.has_same_configuration(record));
            let program_weight = f64::from(is_representative) / representative.len() as f64;
            for (index, function) in record.functions.iter().enumerate() {
                let prediction = cost_model.predict_function(&function.features);
                let size_fraction = record.size_fraction(index);
                let predicted_time = size_fraction as f32 * prediction.time_density;
                // The square root samples small and cold functions more than in proportion to time.
                sampling_weights.push(predicted_time.sqrt() * config.record_weight(record));
                functions.push(SimulatedFunction {
                    prediction,
                    time_fraction: (record.time_fraction(index) * program_weight) as f32,
                    size_fraction: (size_fraction * program_weight) as f32,
                });
            }
        }
        let function_distribution = WeightedIndex::new(sampling_weights)
            .context("the trials contain no function with a nonzero code size")?;
        Ok(SimulatedEnvironment { functions, function_distribution })
    }

    /// Runs one episode on a random function. Each transition's reward is the change that it makes
    /// to the predicted reward of the recipe so far.
    pub fn sample_trajectory(&self, policy: &Policy, rng: &mut impl RngExt) -> Trajectory {
        let prediction = &self.functions[self.function_distribution.sample(rng)].prediction;
        let disabled = if rng.random_bool(CLONES_DISABLED_PROBABILITY) {
            Action::all().filter(|action| action.family() == ActionFamily::Clone).collect()
        } else {
            ActionSet::default()
        };
        let rollout = Rollout::sample(policy, Episode::new(prediction.features, disabled), rng);
        let mut previous_total = 0.0;
        let rewards = rollout.transitions.iter().map(|transition| {
            let prefix = &rollout.recipe[..transition.recipe_length];
            let total = prediction.predict_reward_lower_bound(prefix);
            total - std::mem::replace(&mut previous_total, total)
        });
        Trajectory { rewards: rewards.collect(), rollout, weight: 1.0 }
    }

    pub fn predict_corpus(&self, select_recipe: impl Fn(&Features) -> Recipe) -> CorpusPrediction {
        let mut total = CorpusPrediction::default();
        for SimulatedFunction { prediction, time_fraction, size_fraction } in &self.functions {
            let outcome = prediction.predict_recipe(&select_recipe(prediction.features));
            total.reduction += time_fraction * outcome.reduction;
            total.size_increase += size_fraction * outcome.size_increase;
        }
        total
    }

    /// Greedily builds the recipe of `actions` with the highest predicted reduction when every
    /// function gets it. Compile time and code growth are ignored.
    pub fn find_best_fixed_recipe(&self, actions: &[Action]) -> Recipe {
        let (mut best_recipe, mut best_reduction) = (Recipe::default(), 0.0);
        let mut candidates = actions.to_vec();
        loop {
            let evaluate = |&action: &Action| {
                let recipe = best_recipe.iter().copied().chain([action]).collect();
                (self.predict_fixed_recipe(&recipe), action)
            };
            let evaluated: Vec<_> = candidates.iter().map(evaluate).collect();
            let best = evaluated.iter().max_by(|a, b| a.0.total_cmp(&b.0));
            let Some(&(new_reduction, new_action)) = best.filter(|(reduction, _)| {
                *reduction > best_reduction + MIN_FIXED_RECIPE_IMPROVEMENT
            }) else {
                return best_recipe;
            };
            // An action that does not help now is not evaluated again.
            let is_candidate = |&&(reduction, action): &&(f32, Action)| {
                reduction > best_reduction && !action.conflicts_with(new_action)
            };
            candidates = evaluated.iter().filter(is_candidate).map(|&(_, action)| action).collect();
            best_recipe.push(new_action);
            best_reduction = new_reduction;
        }
    }

    /// The total reduction when every function gets the applicable actions of `recipe`.
    fn predict_fixed_recipe(&self, recipe: &Recipe) -> f32 {
        let executed = self.functions.iter().filter(|function| function.time_fraction > 0.0);
        let reductions = executed.map(|SimulatedFunction { prediction, time_fraction, .. }| {
            let applicable = recipe.filter_applicable(prediction.features);
            time_fraction * prediction.predict_recipe(&applicable).reduction
        });
        reductions.sum()
    }
}
