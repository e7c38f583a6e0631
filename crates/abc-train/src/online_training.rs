//! On-policy PPO with measured rewards. Each round samples recipes for some programs, measures
//! them, saves the trials, and updates the policy.

use std::path::Path;

use abc_measure::{Core, map_on_cores};
use abc_report::Progress;
use abc_support::Budget;
use anyhow::{Context, Result, ensure};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::collector::{TrialBatch, TrialCollector};
use crate::data::trials::{CollectionRound, TrialDatabase};
use crate::models::dataset::compute_trial_weight;
use crate::ppo::{INITIAL_HYPERPARAMETERS, PpoHyperparameters, Trajectory};
use crate::trainer::PolicyTrainer;

/// Measured batches are small and noisy, so the learning rate is low.
const ONLINE_HYPERPARAMETERS: PpoHyperparameters =
    PpoHyperparameters { learning_rate: 3e-4, ..INITIAL_HYPERPARAMETERS };
const PROGRAMS_PER_CORE_PER_ROUND: usize = 6;
/// Measured rewards are clamped to this, because a few functions become several times slower.
const MAX_REWARD_MAGNITUDE: f32 = 0.5;
/// The cost model is refitted whenever the number of trials has grown by this factor.
const REFIT_GROWTH_FACTOR: usize = 2;

pub struct OnlineTrainer<'a> {
    pub collectors: Vec<TrialCollector>,
    pub database: &'a mut TrialDatabase,
    pub trials_path: &'a Path,
    pub cores: &'a [Core],
    pub budget: Budget,
}

impl OnlineTrainer<'_> {
    /// Runs one round, and then more until less than a second of the budget remains. Returns the
    /// number of builds that fell back or changed a program's output.
    pub fn run(mut self, trainer: &mut PolicyTrainer) -> Result<usize> {
        let total_seconds = self.budget.remaining().as_secs() as usize;
        let progress = Progress::new("measuring", total_seconds);
        let (initial_trial_count, mut failed_build_count) = (self.database.trial_count(), 0);
        for round_number in 1.. {
            let batches = self.collect_batches(trainer, &progress)?;
            for error in batches.iter().flat_map(|batch| &batch.errors) {
                progress.log_message(&format!("warning: {error}"));
                failed_build_count += 1;
            }
            ensure!(
                self.database.trial_count() > 0,
                "no trials were collected: {failed_build_count} builds failed, and only a function \
                 with at least 3% of a workload's time gets trials"
            );
            let round = self.update_policy(trainer, batches)?;
            // The stored learning curve excludes the size policy and the 2018 preset.
            self.database.rounds.extend(trainer.config.has_confidence_gate().then_some(round));
            self.database.save(self.trials_path)?;
            progress.log_message(&format!(
                "round {round_number}: {} new trials so far; this round's recipes saved {:.1}%",
                round.trial_count - initial_trial_count,
                100.0 * round.reduction
            ));
            let remaining_seconds = self.budget.remaining().as_secs() as usize;
            progress.set_position(total_seconds - remaining_seconds);
            if remaining_seconds == 0 {
                break;
            }
        }
        Ok(failed_build_count)
    }

    /// Measures the programs with the lowest scheduling cost, and stores their records. Batch `i`
    /// belongs to `self.collectors[i]`.
    fn collect_batches(
        &mut self,
        trainer: &mut PolicyTrainer,
        progress: &Progress,
    ) -> Result<Vec<TrialBatch>> {
        let is_designed = trainer.config.has_confidence_gate();
        // A cost is not negative, so its bits have the same order.
        self.collectors.sort_by_cached_key(|it| it.compute_scheduling_cost(is_designed).to_bits());
        let scheduled =
            self.collectors.iter_mut().take(PROGRAMS_PER_CORE_PER_ROUND * self.cores.len());
        let jobs: Vec<_> = scheduled.map(|collector| (collector, trainer.rng.random())).collect();
        // The iterator is lazy, so the budget is checked when a core becomes free.
        let budget = self.budget;
        let jobs =
            jobs.into_iter().enumerate().filter(|&(index, _)| index == 0 || !budget.is_exhausted());
        let batches = map_on_cores(self.cores, jobs, |(_, (collector, seed)), core| {
            progress.set_status(&collector.record().program);
            collector
                .collect_trials(
                    &trainer.agent.policy,
                    is_designed,
                    core,
                    &mut Pcg64::seed_from_u64(seed),
                )
                .with_context(|| format!("cannot train on {}", collector.record().program))
        })?;
        for collector in &mut self.collectors[..batches.len()] {
            collector.store_record(self.database);
        }
        Ok(batches)
    }

    fn update_policy(
        &self,
        trainer: &mut PolicyTrainer,
        batches: Vec<TrialBatch>,
    ) -> Result<CollectionRound> {
        let cost_model = trainer.refresh_cost_model(self.database, REFIT_GROWTH_FACTOR)?;
        let (mut trajectories, mut saved_time, mut total_time) =
            (Vec::new(), 0.0, f64::MIN_POSITIVE);
        for (collector, batch) in self.collectors.iter().zip(batches) {
            let record = collector.record();
            for (trial_index, rollout) in batch.rollouts {
                let trial = &record.trials[trial_index];
                let (reduction, size_increase) =
                    (record.reduction(trial), record.size_increase(trial));
                let reward = cost_model
                    .predict_function(&record.functions[trial.function_index].features)
                    .compute_reward(&trial.recipe, reduction as f32, size_increase as f32)
                    .clamp(-MAX_REWARD_MAGNITUDE, MAX_REWARD_MAGNITUDE);
                let weight = compute_trial_weight(record, trial) as f32;
                if !rollout.transitions.is_empty() {
                    trajectories.push(Trajectory::with_terminal_reward(rollout, reward, weight));
                }
                saved_time += reduction * record.time_fraction(trial.function_index);
                total_time += record.group_time_fraction(trial);
            }
        }
        trainer.agent.update(&trajectories, ONLINE_HYPERPARAMETERS, &mut trainer.rng);
        let reduction = (saved_time / total_time) as f32;
        Ok(CollectionRound { trial_count: self.database.trial_count(), reduction })
    }
}
