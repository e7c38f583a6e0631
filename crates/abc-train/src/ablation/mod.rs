//! `abc evidence`: an ablation study that evaluates the learned policy next to simpler alternatives.

mod report;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use abc_corpus::Program;
use abc_eval::{BuildConfiguration, EvalConfig, evaluate};
use abc_measure::function_table::FunctionEntry;
use abc_measure::map_on_cores;
use abc_plan::{ActionSet, Recipe};
use abc_policy::{Episode, Model, Policy, PolicyObjective};
use anyhow::{Context, Result, ensure};
use rand::SeedableRng;
use rand_pcg::Pcg64;
use tempfile::TempDir;

pub use self::report::AblationReport;
use crate::data::trials::TrialDatabase;
use crate::env::simulated::SimulatedEnvironment;
use crate::models::calibration::fit_confidence_gate;
use crate::models::cost_model::CostModel;
use crate::policy_config::{PolicyConfig, Preset};
use crate::ppo::Rollout;
use crate::trainer::PolicyTrainer;

/// Each ablated preset, and its name in the report.
const ABLATIONS: [(Preset, &str); 3] = [
    (Preset::Static, "static features alone"),
    (Preset::WarmStart, "PPO's warm start"),
    (Preset::Legacy2018, "the 2018 set-up"),
];

pub struct AblationConfig {
    pub programs: Vec<Program>,
    /// `None` selects the built-in model.
    pub model_path: Option<PathBuf>,
    /// The trials that the model was trained on.
    pub trials_path: PathBuf,
    /// The number of PPO iterations in each ablated policy's final phase.
    pub iteration_count: usize,
    pub evaluation: EvalConfig,
}

type NamedConfiguration<'a> = (&'static str, BuildConfiguration<'a>);

pub fn run_ablation_study(config: &AblationConfig) -> Result<AblationReport> {
    let cores = &config.evaluation.cores;
    let is_for_size = config.evaluation.extra_flags.optimize_for_size();
    let objective = if is_for_size { PolicyObjective::Size } else { PolicyObjective::Speed };
    let database = TrialDatabase::load(&config.trials_path)?;
    let model = config.model_path.as_deref().map_or_else(Model::embedded, Model::load)?;
    let policy = model
        .find_policy(&objective)
        .with_context(|| format!("the model has no {objective} policy"))?;

    let policy_config = PolicyConfig { objective: objective.clone(), preset: Preset::Standard };
    let trainer = PolicyTrainer::new(policy_config.clone(), None, &database, cores);
    let (dataset, untrained_policy) = (trainer.build_dataset(&database), &trainer.agent.policy);
    ensure!(
        dataset.observation_count() > 0,
        "--trials {} has no trials for the {objective} policy; collect some with `abc train --budget`",
        config.trials_path.display()
    );
    let cost_model = CostModel::fit(&policy_config, &database, untrained_policy, cores)?;
    let best_fixed_recipe = SimulatedEnvironment::new(&policy_config, &database, &cost_model)?
        .find_best_fixed_recipe(&untrained_policy.actions);
    let calibration = match policy_config.has_confidence_gate() {
        true => fit_confidence_gate(&dataset, untrained_policy, cores)?.1,
        false => Vec::new(),
    };

    let plan_randomly = |functions: &[FunctionEntry]| {
        functions.iter().map(|function| sample_random_recipe(function, untrained_policy)).collect()
    };
    let plan_per_file =
        |functions: &[FunctionEntry]| select_recipe_per_file(functions, policy, &cost_model);
    let model_directory = TempDir::new()?;
    let mut configurations = config.list_model_configurations(is_for_size);
    configurations.extend([
        ("the best fixed recipe", BuildConfiguration::Fixed(best_fixed_recipe.clone())),
        ("random recipes", BuildConfiguration::Planned(&plan_randomly)),
        ("one recipe for each file", BuildConfiguration::Planned(&plan_per_file)),
    ]);
    configurations.extend(config.train_ablations(&objective, &database, model_directory.path())?);

    let (names, configurations): (Vec<_>, Vec<_>) = configurations.into_iter().unzip();
    let mut evaluation = evaluate(&config.programs, &configurations, &config.evaluation)?;
    for (result, name) in evaluation.results.iter_mut().zip(names) {
        result.configuration = name.to_owned();
    }
    Ok(AblationReport { evaluation, is_for_size, best_fixed_recipe, calibration })
}

impl AblationConfig {
    fn list_model_configurations<'a>(&self, is_for_size: bool) -> Vec<NamedConfiguration<'a>> {
        let with_disabled = |disabled_actions: Option<&str>| BuildConfiguration::Model {
            path: self.model_path.clone(),
            disabled_actions: disabled_actions.map(str::to_owned),
        };
        let mut configurations = vec![("the learned policy", with_disabled(None))];
        if !is_for_size {
            configurations.push(("the same without clones", with_disabled(Some("clone"))));
        }
        configurations
    }

    /// Trains a model for each ablated preset that has trials, and saves it in `model_directory`.
    fn train_ablations<'a>(
        &self,
        objective: &PolicyObjective,
        database: &TrialDatabase,
        model_directory: &Path,
    ) -> Result<Vec<NamedConfiguration<'a>>> {
        let cores = &self.evaluation.cores;
        let configurations = map_on_cores(cores, ABLATIONS, |(preset, name), _| {
            let config = PolicyConfig { objective: objective.clone(), preset };
            let mut trainer = PolicyTrainer::new(config, None, database, cores);
            if trainer.count_usable_trials(database) == 0 {
                return Ok(None);
            }
            trainer.warm_up(database, self.iteration_count)?;
            let policy = trainer.finish_training(database, self.iteration_count)?;
            let path = model_directory.join(preset.to_string());
            Model { policies: vec![(objective.clone(), policy)] }.save(&path)?;
            Ok(Some((name, BuildConfiguration::Model { path: Some(path), disabled_actions: None })))
        })?;
        Ok(configurations.into_iter().flatten().collect())
    }
}

/// An untrained policy samples from the exploration prior. The function's code hash is the seed.
fn sample_random_recipe(function: &FunctionEntry, untrained_policy: &Policy) -> Recipe {
    let episode = Episode::new(&function.report.features, ActionSet::default());
    Rollout::sample(untrained_policy, episode, &mut Pcg64::seed_from_u64(function.code.hash)).recipe
}

/// Gives all functions of a file the same recipe. Of the recipes that `policy` selects for any of
/// them, it is the one with the highest predicted reward, weighted by predicted time.
fn select_recipe_per_file(
    functions: &[FunctionEntry],
    policy: &Policy,
    cost_model: &CostModel,
) -> Vec<Recipe> {
    let predictions: Vec<_> =
        functions.iter().map(|it| cost_model.predict_function(&it.report.features)).collect();
    let predict_total_reward = |recipe: &Recipe| -> f32 {
        let rewards = functions.iter().zip(&predictions).map(|(function, prediction)| {
            let applicable = recipe.filter_applicable(prediction.features);
            let predicted_time = function.code.size as f32 * prediction.time_density;
            predicted_time * prediction.predict_reward_lower_bound(&applicable)
        });
        rewards.sum()
    };
    let selected = predictions.iter().map(|prediction| policy.select_recipe(prediction.features));
    let candidates: BTreeSet<Recipe> = selected.chain([Recipe::default()]).collect();
    let (_, best_recipe) = candidates
        .iter()
        .map(|recipe| (predict_total_reward(recipe), recipe))
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .expect("the empty recipe is always a candidate");
    predictions.iter().map(|it| best_recipe.filter_applicable(it.features)).collect()
}
