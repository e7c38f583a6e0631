//! Samples a recipe from a policy, and records the transitions that PPO needs.

use abc_plan::Recipe;
use abc_policy::{Episode, Policy, PolicyAction};
use rand::RngExt;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;

/// One step of an episode.
pub struct Transition {
    pub observation: Vec<f32>,
    pub action_mask: Vec<bool>,
    /// An index into the network's outputs.
    pub action_index: usize,
    /// The probability of that action under the policy that sampled it.
    pub probability: f32,
    /// The length of the recipe after this step.
    pub recipe_length: usize,
}

/// A complete episode, before it is rewarded.
pub struct Rollout {
    pub transitions: Vec<Transition>,
    pub recipe: Recipe,
}

impl Rollout {
    /// For a recipe that the policy did not sample.
    pub fn from_recipe(recipe: Recipe) -> Rollout {
        Rollout { transitions: Vec::new(), recipe }
    }

    pub fn sample(policy: &Policy, mut episode: Episode, rng: &mut impl RngExt) -> Rollout {
        let mut transitions = Vec::new();
        loop {
            // A stage with no allowed action is skipped without a transition, unless it is the last.
            if !policy.has_allowed_action(&episode) && episode.advance(PolicyAction::Stop) {
                continue;
            }
            let observation = policy.encode_state(&episode);
            let action_mask = policy.compute_mask(&episode);
            let logits = policy.network.forward(&observation).output;
            let probabilities = Policy::softmax(&logits, &action_mask);
            let action_index = WeightedIndex::new(&probabilities)
                .map_or(0, |distribution| distribution.sample(rng));
            let is_terminal = !episode.advance(policy.decode_action(action_index));
            transitions.push(Transition {
                observation,
                action_mask,
                action_index,
                probability: probabilities[action_index],
                recipe_length: episode.recipe.len(),
            });
            if is_terminal {
                return Rollout { transitions, recipe: episode.recipe };
            }
        }
    }
}

/// A rollout with its rewards.
pub struct Trajectory {
    pub rollout: Rollout,
    /// One for each transition.
    pub rewards: Vec<f32>,
    /// Its weight relative to the other trajectories of its batch.
    pub weight: f32,
}

impl Trajectory {
    pub fn with_terminal_reward(rollout: Rollout, reward: f32, weight: f32) -> Trajectory {
        let mut rewards = vec![0.0; rollout.transitions.len() - 1];
        rewards.push(reward);
        Trajectory { rollout, rewards, weight }
    }
}
