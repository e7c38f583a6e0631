//! The training state of one policy.
//!
//! PPO runs in two phases in the simulated environment. The warm-up phase keeps the initial
//! hyperparameters, and the final phase anneals them. Online training can run between the two.

use std::sync::Arc;

use abc_measure::Core;
use abc_plan::Recipe;
use abc_policy::Policy;
use abc_report::Progress;
use anyhow::Result;
use rand::SeedableRng;
use rand_pcg::Pcg64;
use serde::Serialize;

use crate::data::trials::TrialDatabase;
use crate::env::simulated::{CorpusPrediction, SimulatedEnvironment};
use crate::models::calibration::fit_confidence_gate;
use crate::models::cost_model::CostModel;
use crate::models::dataset::Dataset;
use crate::policy_config::{PolicyConfig, Preset};
use crate::ppo::{FINAL_HYPERPARAMETERS, INITIAL_HYPERPARAMETERS, PpoAgent, PpoHyperparameters};

/// The number of episodes in each PPO iteration.
const SIMULATED_BATCH_SIZE: usize = 1024;
/// The number of iterations between two points of the learning curve.
const CURVE_INTERVAL: usize = 40;

pub struct PolicyTrainer<'a> {
    pub config: PolicyConfig,
    pub agent: PpoAgent,
    pub rng: Pcg64,
    cores: &'a [Core],
    /// The latest cost model, and the number of trials that it was fitted to.
    cached_cost_model: Option<(usize, Arc<CostModel>)>,
    /// Pairs of an iteration and the predicted reduction on the corpus, in percent.
    pub learning_curve: Vec<(f64, f64)>,
    iteration_count: usize,
}

#[derive(Serialize)]
pub struct PolicySummary {
    pub name: String,
    #[serde(rename = "trials")]
    pub trial_count: usize,
    #[serde(rename = "outlook")]
    pub prediction: CorpusPrediction,
    pub best_fixed_recipe: Recipe,
}

impl<'a> PolicyTrainer<'a> {
    /// Fine-tunes `parent` if there is one, and otherwise trains from scratch.
    pub fn new(
        config: PolicyConfig,
        parent: Option<&Policy>,
        database: &TrialDatabase,
        cores: &'a [Core],
    ) -> PolicyTrainer<'a> {
        let mut policy =
            parent.cloned().unwrap_or_else(|| config.create_untrained_policy(database));
        policy.min_hotness = config.min_hotness();
        // Seeding with the trial count makes training reproducible, and makes a resumed run sample
        // new recipes.
        let seed = config.select_records(database).map(|record| record.trials.len() as u64).sum();
        let mut rng = Pcg64::seed_from_u64(seed);
        let prior_logits = config.prior_logits(&policy.actions);
        let agent = PpoAgent::new(policy, parent.is_some(), prior_logits, &mut rng);
        PolicyTrainer {
            config,
            agent,
            rng,
            cores,
            cached_cost_model: None,
            learning_curve: Vec::new(),
            iteration_count: 0,
        }
    }

    pub fn build_dataset<'b>(&self, database: &'b TrialDatabase) -> Dataset<'b> {
        Dataset::from_trials(&self.config, database, &self.agent.policy.actions)
    }

    /// The number of trials in `database` that this policy can be trained on.
    pub fn count_usable_trials(&self, database: &TrialDatabase) -> usize {
        self.build_dataset(database).observation_count()
    }

    /// Returns the cost model. It is refitted if the number of trials has grown by a factor of more
    /// than `max_growth_factor` since the last fit.
    pub fn refresh_cost_model(
        &mut self,
        database: &TrialDatabase,
        max_growth_factor: usize,
    ) -> Result<Arc<CostModel>> {
        let trial_count = self.count_usable_trials(database);
        if let Some((fitted_count, cost_model)) = &self.cached_cost_model
            && trial_count <= fitted_count * max_growth_factor
        {
            return Ok(cost_model.clone());
        }
        let cost_model =
            Arc::new(CostModel::fit(&self.config, database, &self.agent.policy, self.cores)?);
        self.cached_cost_model = Some((trial_count, cost_model.clone()));
        Ok(cost_model)
    }

    /// Runs the warm-up phase, which is a quarter as long as the final phase.
    pub fn warm_up(
        &mut self,
        database: &TrialDatabase,
        final_iteration_count: usize,
    ) -> Result<()> {
        let iteration_count = final_iteration_count / 4;
        self.train_on_cost_model(database, "warming up", iteration_count, INITIAL_HYPERPARAMETERS)
    }

    /// Runs the final phase, and returns the policy with its confidence gate.
    pub fn finish_training(
        &mut self,
        database: &TrialDatabase,
        iteration_count: usize,
    ) -> Result<Policy> {
        if self.config.preset != Preset::WarmStart {
            self.train_on_cost_model(
                database,
                "annealing",
                iteration_count,
                FINAL_HYPERPARAMETERS,
            )?;
        }
        let mut policy = self.agent.policy.clone();
        if self.config.has_confidence_gate() {
            let (gate, _) =
                fit_confidence_gate(&self.build_dataset(database), &policy, self.cores)?;
            policy.confidence_gate = Some(gate);
        }
        Ok(policy)
    }

    pub fn summarize_policy(
        &mut self,
        policy: &Policy,
        database: &TrialDatabase,
    ) -> Result<PolicySummary> {
        let cost_model = self.refresh_cost_model(database, 1)?;
        let environment = SimulatedEnvironment::new(&self.config, database, &cost_model)?;
        Ok(PolicySummary {
            name: self.config.objective.to_string(),
            trial_count: self.count_usable_trials(database),
            prediction: environment.predict_corpus(|features| policy.select_recipe(features)),
            best_fixed_recipe: environment.find_best_fixed_recipe(&policy.actions),
        })
    }

    /// Runs PPO in the simulated environment, annealing from the initial hyperparameters to
    /// `final_hyperparameters`.
    fn train_on_cost_model(
        &mut self,
        database: &TrialDatabase,
        phase: &'static str,
        iteration_count: usize,
        final_hyperparameters: PpoHyperparameters,
    ) -> Result<()> {
        // A fine-tuned policy starts closer to convergence.
        let iteration_count =
            if self.agent.has_parent() { iteration_count.div_ceil(2) } else { iteration_count };
        tracing::info!(policy = %self.config.objective, phase, iteration_count, "running PPO");
        let progress = Progress::new(phase, iteration_count);
        let cost_model = self.refresh_cost_model(database, 1)?;
        let environment = SimulatedEnvironment::new(&self.config, database, &cost_model)?;
        for iteration in 0..iteration_count {
            let fraction = iteration as f32 / iteration_count as f32;
            let hyperparameters = INITIAL_HYPERPARAMETERS.anneal(final_hyperparameters, fraction);
            let batch: Vec<_> = (0..SIMULATED_BATCH_SIZE)
                .map(|_| environment.sample_trajectory(&self.agent.policy, &mut self.rng))
                .collect();
            self.agent.update(&batch, hyperparameters, &mut self.rng);
            if self.iteration_count.is_multiple_of(CURVE_INTERVAL) {
                self.extend_learning_curve(&environment, &progress);
            }
            self.iteration_count += 1;
            progress.advance();
        }
        Ok(())
    }

    fn extend_learning_curve(&mut self, environment: &SimulatedEnvironment, progress: &Progress) {
        let policy = &self.agent.policy;
        let prediction = environment.predict_corpus(|features| policy.select_recipe(features));
        let percent = 100.0 * prediction.reduction;
        self.learning_curve.push((self.iteration_count as f64, percent.into()));
        let objective = &self.config.objective;
        progress.set_status(&format!("{objective} policy: predicted reduction {percent:.1}%"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_data::{self, HELPFUL_ACTION};

    fn train_policy(iteration_count: usize, core_count: usize) -> (Policy, PolicySummary) {
        let database = test_data::create_database();
        let cores = vec![Core::get_current().unwrap(); core_count];
        let mut trainer = PolicyTrainer::new(test_data::create_config(), None, &database, &cores);
        trainer.warm_up(&database, iteration_count).unwrap();
        let policy = trainer.finish_training(&database, iteration_count).unwrap();
        let summary = trainer.summarize_policy(&policy, &database).unwrap();
        (policy, summary)
    }

    #[test]
    fn applies_the_helpful_action_only_where_it_helps() {
        let (policy, summary) = train_policy(32, 1);
        let recipes = [false, true].map(|has_many_loops| {
            policy.select_recipe(&test_data::create_features(has_many_loops))
        });
        let helpful_recipe: Recipe = HELPFUL_ACTION.parse().unwrap();
        assert_eq!(recipes, [Recipe::default(), helpful_recipe.clone()]);
        assert_eq!(summary.best_fixed_recipe, helpful_recipe);
        // The function that gains 20% takes half of the time.
        assert!((summary.prediction.reduction - 0.1).abs() < 0.03, "{:?}", summary.prediction);
    }

    #[test]
    fn result_does_not_depend_on_the_core_count() {
        assert!(train_policy(1, 1).0 == train_policy(1, 3).0);
    }
}
