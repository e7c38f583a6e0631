//! Predicts the outcome and the reward of a recipe, from regressions on the recorded trials.
//!
//! Three regressions take a function's features. They predict each action's reduction of the time
//! (or of the size, for the size objective), each action's code growth, and the function's time
//! density. The first is an ensemble, whose members weight the packages differently. The reward
//! uses a lower confidence bound over it, so that the policy avoids recipes with little data.

use abc_measure::{Core, map_on_cores};
use abc_plan::{Action, Effect, Features};
use abc_policy::{EffectTerms, FeatureScaler, Mlp, Policy};
use anyhow::Result;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::dataset::{
    Dataset, MAX_TIME_FRACTION, RegressionTarget, SIZE_INCREASE, SIZE_REDUCTION, TIME_FIT_CONFIG,
    TIME_REDUCTION,
};
use super::regression::{FitConfig, fit_network};
use crate::data::trials::{ProgramRecord, TrialDatabase};
use crate::policy_config::PolicyConfig;

const ENSEMBLE_SIZE: u64 = 6;
const TIME_DENSITY_FIT_CONFIG: FitConfig = FitConfig { l2_weight: 0.03, ..TIME_FIT_CONFIG };

/// The networks are fitted in parallel. Each job's index is also its random seed.
const SIZE_INCREASE_JOB: u64 = 0;
const TIME_DENSITY_JOB: u64 = 1;
const FIRST_ENSEMBLE_JOB: u64 = 2;

/// Doubling a program's code size breaks even if it reduces the time by this fraction.
const SIZE_PENALTY: f32 = 0.016;
/// An action breaks even if it reduces its function's time by this fraction.
const ACTION_PENALTY: f32 = 0.003;
/// The lower confidence bound is `mean - LCB_COEFFICIENT * std_dev` over the ensemble.
const LCB_COEFFICIENT: f32 = 0.5;
/// The size penalty is divided by the time density, which is clamped to at least this.
const MIN_TIME_DENSITY: f32 = 0.05;
/// Size reductions are smaller than time reductions but free of noise, so they are scaled up.
const SIZE_REWARD_SCALE: f32 = 4.0;

pub struct CostModel {
    scalers: Vec<FeatureScaler>,
    actions: Vec<Action>,
    reduction_target: &'static RegressionTarget,
    reduction_ensemble: Vec<Mlp>,
    /// `None` for the size objective, where the reduction already measures the code size.
    size_penalty_model: Option<SizePenaltyModel>,
}

struct SizePenaltyModel {
    size_increase: Mlp,
    log_time_density: Mlp,
}

impl CostModel {
    /// Uses the input features and the action space of `policy`.
    pub fn fit(
        config: &PolicyConfig,
        database: &TrialDatabase,
        policy: &Policy,
        cores: &[Core],
    ) -> Result<CostModel> {
        let (scalers, actions) = (policy.scalers.clone(), policy.actions.clone());
        let dataset = Dataset::from_trials(config, database, &actions);
        tracing::debug!(trials = dataset.observation_count(), "fitting the cost model");
        let (reduction_target, first_job) = match config.is_for_size() {
            true => (&SIZE_REDUCTION, FIRST_ENSEMBLE_JOB),
            false => (&TIME_REDUCTION, SIZE_INCREASE_JOB),
        };
        let jobs = first_job..FIRST_ENSEMBLE_JOB + ENSEMBLE_SIZE;
        let mut networks = map_on_cores(cores, jobs, |job, _| {
            let rng = &mut Pcg64::seed_from_u64(job);
            let package_weights: Vec<f32> =
                (0..dataset.package_count).map(|_| rng.random_range(0.1..1.0)).collect();
            let get_weight = |index: usize| package_weights[dataset.examples[index].package_index];
            Ok(match job {
                SIZE_INCREASE_JOB => dataset.fit_effects(&scalers, &SIZE_INCREASE, |_| 1.0, rng),
                TIME_DENSITY_JOB => {
                    fit_time_density(&config.select_representative_records(database), &scalers, rng)
                }
                _ => dataset.fit_effects(&scalers, reduction_target, get_weight, rng),
            })
        })?;
        let size_penalty_model = (!config.is_for_size()).then(|| SizePenaltyModel {
            size_increase: networks.remove(0),
            log_time_density: networks.remove(0),
        });
        Ok(CostModel {
            scalers,
            actions,
            reduction_target,
            reduction_ensemble: networks,
            size_penalty_model,
        })
    }

    pub fn predict_function<'a>(&'a self, features: &'a Features) -> FunctionPrediction<'a> {
        let input = FeatureScaler::scale_all(&self.scalers, features);
        let predict_effects = |network: &Mlp, target: &RegressionTarget| {
            network.forward(&input).output.iter().map(|effect| effect * target.scale).collect()
        };
        let (ensemble, penalty_model) = (&self.reduction_ensemble, &self.size_penalty_model);
        FunctionPrediction {
            features,
            actions: &self.actions,
            reduction_effects: ensemble
                .iter()
                .map(|network| predict_effects(network, self.reduction_target))
                .collect(),
            size_effects: penalty_model
                .as_ref()
                .map(|model| predict_effects(&model.size_increase, &SIZE_INCREASE)),
            time_density: penalty_model
                .as_ref()
                .map_or(1.0, |model| libm::expf(model.log_time_density.forward(&input).output[0])),
        }
    }
}

/// A Poisson regression of a function's time fraction, with its size fraction as the exposure. The
/// network outputs the logarithm of their ratio.
fn fit_time_density(records: &[&ProgramRecord], scalers: &[FeatureScaler], rng: &mut Pcg64) -> Mlp {
    let mut examples = Vec::new();
    for record in records {
        let get_capped_time = |index| record.time_fraction(index).min(MAX_TIME_FRACTION);
        let total_time: f64 = (0..record.functions.len()).map(get_capped_time).sum();
        for (index, function) in record.functions.iter().enumerate() {
            let size_fraction = record.size_fraction(index) as f32;
            let time_fraction = (get_capped_time(index) / total_time.max(f64::MIN_POSITIVE)) as f32;
            let input = FeatureScaler::scale_all(scalers, &function.features);
            examples.push((input, size_fraction, time_fraction));
        }
    }
    fit_network(
        (scalers.len(), 1),
        examples.len(),
        &TIME_DENSITY_FIT_CONFIG,
        rng,
        |index| examples[index].0.clone(),
        |index, log_density, gradients| {
            let (_, size_fraction, time_fraction) = examples[index];
            let predicted_time = size_fraction * libm::expf(log_density[0].min(5.0));
            gradients[0] = (predicted_time - time_fraction) / records.len() as f32;
        },
    )
}

/// The predicted effect of every action on one function.
pub struct FunctionPrediction<'a> {
    pub features: &'a Features,
    actions: &'a [Action],
    /// One effect vector for each member of the ensemble.
    reduction_effects: Vec<Vec<f32>>,
    /// `None` for the size objective.
    size_effects: Option<Vec<f32>>,
    /// The function's fraction of the program's time, divided by its fraction of the code.
    pub time_density: f32,
}

/// The predicted outcome of a recipe, relative to the function's baseline time and size.
pub struct RecipePrediction {
    pub reduction: f32,
    /// The standard deviation of `reduction` over the ensemble.
    std_dev: f32,
    pub size_increase: f32,
}

impl FunctionPrediction<'_> {
    pub fn predict_recipe(&self, recipe: &[Action]) -> RecipePrediction {
        let terms = EffectTerms::from_recipe(recipe, self.features, self.actions);
        let reductions: Vec<f32> =
            self.reduction_effects.iter().map(|effects| terms.dot(effects)).collect();
        let count = reductions.len() as f32;
        let mean = reductions.iter().sum::<f32>() / count;
        let squared_deviations = reductions.iter().map(|value| (value - mean) * (value - mean));
        RecipePrediction {
            reduction: mean,
            std_dev: (squared_deviations.sum::<f32>() / count).sqrt(),
            size_increase: self.size_effects.as_ref().map_or(-mean, |effects| terms.dot(effects)),
        }
    }

    /// The reward of a recipe with this outcome: the reduction, minus penalties for code growth,
    /// compile time and recipe length.
    pub fn compute_reward(&self, recipe: &[Action], reduction: f32, size_increase: f32) -> f32 {
        let reward_scale = if self.size_effects.is_some() { 1.0 } else { SIZE_REWARD_SCALE };
        let cost = size_increase.max(0.0)
            + recipe.iter().map(|&action| compile_time_cost(action)).sum::<f32>();
        reduction * reward_scale
            - SIZE_PENALTY * cost / self.time_density.max(MIN_TIME_DENSITY)
            - ACTION_PENALTY * recipe.len() as f32
    }

    /// The reward at the lower confidence bound of the predicted reduction.
    pub fn predict_reward_lower_bound(&self, recipe: &[Action]) -> f32 {
        let RecipePrediction { reduction, std_dev, size_increase } = self.predict_recipe(recipe);
        self.compute_reward(recipe, reduction - LCB_COEFFICIENT * std_dev, size_increase)
    }
}

/// The compile time that an action takes even if it adds no code, expressed as the relative size
/// increase that would take as long to compile.
fn compile_time_cost(action: Action) -> f32 {
    match action.effect() {
        Effect::RunPolly(_) => 3.0,
        Effect::Inline { .. } => 0.3,
        Effect::RunPasses(pipeline, _) if pipeline.starts_with("function-simplification") => 0.5,
        Effect::RunPasses(..) => 0.1,
        _ => 0.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_data::{self, HARMFUL_ACTION, HELPFUL_ACTION, TRUE_EFFECT};

    #[test]
    fn recovers_effects_that_depend_on_a_feature() {
        let (config, database) = (test_data::create_config(), test_data::create_database());
        let policy = config.create_untrained_policy(&database);
        let cores = Core::list_available(Some(1)).unwrap();
        let model = CostModel::fit(&config, &database, &policy, &cores).unwrap();
        for (has_many_loops, action, expected) in [
            (true, HELPFUL_ACTION, TRUE_EFFECT),
            (false, HELPFUL_ACTION, -TRUE_EFFECT / 2.0),
            (true, HARMFUL_ACTION, -TRUE_EFFECT),
        ] {
            let features = test_data::create_features(has_many_loops);
            let recipe = [action.parse().unwrap()];
            let actual = model.predict_function(&features).predict_recipe(&recipe).reduction;
            assert!((actual - expected).abs() < 0.06, "{action}: {actual}, expected {expected}");
        }
    }

    #[test]
    fn size_penalty_is_inversely_proportional_to_time_density() {
        let features = Features::default();
        let compute_reward = |time_density| {
            let prediction = FunctionPrediction {
                features: &features,
                actions: &[],
                reduction_effects: Vec::new(),
                size_effects: Some(Vec::new()),
                time_density,
            };
            prediction.compute_reward(&["clone".parse().unwrap()], 0.1, 1.0)
        };
        for (time_density, expected) in [(1.0, 0.081), (0.1, -0.063), (0.0, -0.223)] {
            assert!((compute_reward(time_density) - expected).abs() < 1e-6, "{time_density}");
        }
    }
}
