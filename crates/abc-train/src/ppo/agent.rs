//! The actor, the critic, and the PPO update.

use abc_policy::{Mlp, Policy};
use rand::RngExt;
use rand::seq::SliceRandom;

use super::rollout::{Trajectory, Transition};
use crate::models::optimizer::{Adam, initialize_weights};

const CRITIC_HIDDEN_SIZE: usize = 32;
/// The probability ratio is clipped to `1 ± CLIP_EPSILON`.
const CLIP_EPSILON: f32 = 0.2;
/// The λ of generalised advantage estimation (GAE). The discount factor is 1.
const GAE_LAMBDA: f32 = 0.6;
const EPOCH_COUNT: usize = 2;
const MINIBATCH_SIZE: usize = 512;
const L2_WEIGHT: f32 = 1e-5;
/// Rewards are fractions of a function's time. They are divided by this before they reach a network.
const REWARD_SCALE: f32 = 0.05;
/// The weight of the parent's expected rewards in a fine-tuned policy's prior.
const PARENT_PRIOR_WEIGHT: f32 = 0.5;

/// This temperature is high enough that every action keeps being sampled.
pub const INITIAL_HYPERPARAMETERS: PpoHyperparameters =
    PpoHyperparameters { learning_rate: 2e-3, temperature: 0.012 };
pub const FINAL_HYPERPARAMETERS: PpoHyperparameters =
    PpoHyperparameters { learning_rate: 2e-4, temperature: 0.002 };

#[derive(Clone, Copy)]
pub struct PpoHyperparameters {
    pub learning_rate: f32,
    /// The weight of the KL penalty. At the optimum, a reward that is higher by this much makes an
    /// action e times more probable.
    pub temperature: f32,
}

impl PpoHyperparameters {
    /// Interpolates geometrically from `self` at `fraction` 0 to `end` at 1.
    pub fn anneal(self, end: PpoHyperparameters, fraction: f32) -> PpoHyperparameters {
        let interpolate = |start: f32, end: f32| start * libm::powf(end / start, fraction);
        PpoHyperparameters {
            learning_rate: interpolate(self.learning_rate, end.learning_rate),
            temperature: interpolate(self.temperature, end.temperature),
        }
    }
}

pub struct PpoAgent {
    pub policy: Policy,
    critic: Mlp,
    prior_logits: Vec<f32>,
    /// The network that `policy` is fine-tuned from.
    parent: Option<Mlp>,
    policy_optimizer: Adam,
    critic_optimizer: Adam,
}

struct TrainingSample<'a> {
    transition: &'a Transition,
    advantage: f32,
    value_target: f32,
    weight: f32,
}

/// The weight of the parent's logits in the prior. They scale as reward divided by the parent's
/// final temperature, so they are rescaled to `temperature`.
fn compute_parent_weight(temperature: f32) -> f32 {
    PARENT_PRIOR_WEIGHT * FINAL_HYPERPARAMETERS.temperature / temperature
}

impl PpoAgent {
    /// `policy` is the parent if `is_fine_tuning`, and otherwise has zero weights. Its output layer
    /// is initialised so that its action distribution equals the prior.
    pub fn new(
        mut policy: Policy,
        is_fine_tuning: bool,
        prior_logits: Vec<f32>,
        rng: &mut impl RngExt,
    ) -> PpoAgent {
        let parent = is_fine_tuning.then(|| policy.network.clone());
        let network = &mut policy.network;
        let parent_weight = if is_fine_tuning {
            compute_parent_weight(INITIAL_HYPERPARAMETERS.temperature)
        } else {
            initialize_weights(network, rng);
            0.0
        };
        let output_layer_offset = network.output_layer_offset();
        for weight in &mut network.weights[output_layer_offset..] {
            *weight *= parent_weight;
        }
        let bias_offset = network.weights.len() - prior_logits.len();
        for (bias, logit) in network.weights[bias_offset..].iter_mut().zip(&prior_logits) {
            *bias += (1.0 - parent_weight) * logit;
        }
        let mut critic = Mlp::zeroed(network.input_size, CRITIC_HIDDEN_SIZE, 1);
        initialize_weights(&mut critic, rng);
        PpoAgent {
            policy_optimizer: Adam::new(network),
            critic_optimizer: Adam::new(&critic),
            policy: Policy { confidence_gate: None, ..policy },
            critic,
            prior_logits,
            parent,
        }
    }

    pub fn has_parent(&self) -> bool {
        self.parent.is_some()
    }

    /// `batch` must have been sampled from the current policy.
    pub fn update(
        &mut self,
        batch: &[Trajectory],
        hyperparameters: PpoHyperparameters,
        rng: &mut impl RngExt,
    ) {
        let PpoHyperparameters { learning_rate, temperature } = hyperparameters;
        let mean_weight =
            batch.iter().map(|trajectory| trajectory.weight).sum::<f32>() / batch.len() as f32;
        let mut samples: Vec<TrainingSample> = batch
            .iter()
            .flat_map(|trajectory| self.estimate_advantages(trajectory, mean_weight))
            .collect();
        for _ in 0..EPOCH_COUNT {
            samples.shuffle(rng);
            for minibatch in samples.chunks(MINIBATCH_SIZE) {
                for sample in minibatch {
                    self.accumulate_policy_gradient(sample, temperature);
                    self.accumulate_critic_gradient(sample);
                }
                let l2_weight = L2_WEIGHT * minibatch.len() as f32;
                self.policy_optimizer.add_l2_gradient(&self.policy.network, l2_weight);
                self.policy_optimizer.step(&mut self.policy.network, learning_rate);
                self.critic_optimizer.step(&mut self.critic, learning_rate);
            }
        }
    }

    /// Generalised advantage estimation. The samples are returned in reverse order.
    fn estimate_advantages<'a>(
        &self,
        trajectory: &'a Trajectory,
        mean_weight: f32,
    ) -> Vec<TrainingSample<'a>> {
        let weight = trajectory.weight / mean_weight;
        let (mut next_value, mut advantage) = (0.0, 0.0);
        let create_sample = |(transition, reward): (&'a Transition, &f32)| {
            let value = self.critic.forward(&transition.observation).output[0];
            advantage = reward / REWARD_SCALE + next_value - value + GAE_LAMBDA * advantage;
            next_value = value;
            TrainingSample { transition, advantage, value_target: value + advantage, weight }
        };
        let steps = trajectory.rollout.transitions.iter().zip(&trajectory.rewards);
        steps.rev().map(create_sample).collect()
    }

    /// The loss is the negated clipped surrogate objective plus `temperature * KL(policy ‖ prior)`.
    fn accumulate_policy_gradient(&mut self, sample: &TrainingSample, temperature: f32) {
        let Transition { observation, action_mask, action_index, probability, .. } =
            sample.transition;
        let activations = self.policy.network.forward(observation);
        let probabilities = Policy::softmax(&activations.output, action_mask);
        let prior =
            Policy::softmax(&self.compute_prior_logits(observation, temperature), action_mask);

        let ratio = probabilities[*action_index] / probability;
        let is_clipped = match sample.advantage > 0.0 {
            true => ratio > 1.0 + CLIP_EPSILON,
            false => ratio < 1.0 - CLIP_EPSILON,
        };
        let surrogate = if is_clipped { 0.0 } else { sample.weight * sample.advantage * ratio };

        let compute_log_ratio = |(&p, q): (&f32, &f32)| {
            if p > 0.0 { libm::logf(p / q.max(f32::MIN_POSITIVE)) } else { 0.0 }
        };
        let log_ratios: Vec<f32> =
            probabilities.iter().zip(&prior).map(compute_log_ratio).collect();
        let terms = probabilities.iter().zip(&log_ratios);
        let kl_divergence: f32 = terms.clone().map(|(p, log_ratio)| p * log_ratio).sum();
        let kl_weight = temperature / REWARD_SCALE;
        let mut logit_gradients: Vec<f32> = terms
            .map(|(p, log_ratio)| p * (surrogate + kl_weight * (log_ratio - kl_divergence)))
            .collect();
        logit_gradients[*action_index] -= surrogate;
        let network = &self.policy.network;
        self.policy_optimizer.backpropagate(network, observation, &activations, &logit_gradients);
    }

    /// The loss is the weighted squared error of the value estimate.
    fn accumulate_critic_gradient(&mut self, sample: &TrainingSample) {
        let observation = &sample.transition.observation;
        let activations = self.critic.forward(observation);
        let gradient = sample.weight * (activations.output[0] - sample.value_target);
        self.critic_optimizer.backpropagate(&self.critic, observation, &activations, &[gradient]);
    }

    fn compute_prior_logits(&self, observation: &[f32], temperature: f32) -> Vec<f32> {
        let Some(parent) = &self.parent else { return self.prior_logits.clone() };
        let parent_weight = compute_parent_weight(temperature);
        let parent_logits = parent.forward(observation).output;
        let logits = parent_logits.iter().zip(&self.prior_logits);
        logits
            .map(|(parent, prior)| parent_weight * parent + (1.0 - parent_weight) * prior)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use abc_plan::{ActionSet, Feature, Recipe};
    use abc_policy::{Episode, FeatureScaler};
    use rand::SeedableRng;
    use rand_pcg::Pcg64;

    use super::*;
    use crate::ppo::rollout::Rollout;
    use crate::test_data;

    fn create_agent(rng: &mut Pcg64) -> PpoAgent {
        let config = test_data::create_config();
        let actions = config.list_actions();
        let prior_logits = config.prior_logits(&actions);
        let scalers = vec![FeatureScaler { feature: Feature::LoopCount, mean: 3.0, std_dev: 3.0 }];
        PpoAgent::new(Policy::zeroed(scalers, actions, 4, 64), false, prior_logits, rng)
    }

    fn sample_rollout(agent: &PpoAgent, has_many_loops: bool, rng: &mut Pcg64) -> Rollout {
        let features = test_data::create_features(has_many_loops);
        Rollout::sample(&agent.policy, Episode::new(&features, ActionSet::default()), rng)
    }

    /// A function with many loops gains most from two passes in one order. Every action has a cost.
    fn compute_true_reward(has_many_loops: bool, recipe: &Recipe) -> f32 {
        let find_action = |name: &str| recipe.iter().position(|action| action.name() == name);
        let reduction = match (find_action("pass=sink"), find_action("pass=gvn")) {
            (Some(sink_index), Some(gvn_index)) if sink_index < gvn_index => 0.3,
            (Some(_), _) => 0.15,
            _ => 0.0,
        };
        f32::from(has_many_loops) * reduction - 0.03 * recipe.len() as f32
    }

    #[test]
    fn learns_the_actions_their_order_and_when_to_stop_from_noisy_terminal_rewards() {
        let rng = &mut Pcg64::seed_from_u64(1);
        let mut agent = create_agent(rng);
        for iteration in 0..90 {
            let sample_trajectory = |index: usize| {
                let has_many_loops = index % 2 == 1;
                let rollout = sample_rollout(&agent, has_many_loops, rng);
                let reward = compute_true_reward(has_many_loops, &rollout.recipe);
                Trajectory::with_terminal_reward(rollout, reward + rng.random_range(-0.1..0.1), 1.0)
            };
            let batch: Vec<_> = (0..512).map(sample_trajectory).collect();
            let temperature = if iteration < 50 { 0.02 } else { 0.004 };
            agent.update(&batch, PpoHyperparameters { learning_rate: 3e-3, temperature }, rng);
        }
        let recipes = [false, true].map(|has_many_loops| {
            agent.policy.select_recipe(&test_data::create_features(has_many_loops))
        });
        assert_eq!(recipes, [Recipe::default(), "pass=sink,pass=gvn".parse().unwrap()]);
    }

    #[test]
    fn advantages_decay_by_lambda_from_a_terminal_reward() {
        let rng = &mut Pcg64::seed_from_u64(1);
        // An untrained critic estimates every value as 0.
        let agent = create_agent(rng);
        let rollout = sample_rollout(&agent, true, rng);
        let trajectory = Trajectory::with_terminal_reward(rollout, REWARD_SCALE, 1.0);
        let samples = agent.estimate_advantages(&trajectory, 1.0);
        assert!(samples.len() > 1);
        for (sample, steps_to_end) in samples.iter().zip(0..) {
            assert!((sample.advantage - GAE_LAMBDA.powi(steps_to_end)).abs() < 1e-6);
        }
    }
}
