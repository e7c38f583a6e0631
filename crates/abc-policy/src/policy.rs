//! Policy inference: from a function's features to its recipe.

use abc_plan::{Action, ActionSet, Feature, Features, Recipe, Stage};
use serde::{Deserialize, Serialize};

use crate::{
    ConfidenceGate, EFFECTS_PER_ACTION, EffectTerms, Episode, FeatureScaler, Mlp, PolicyAction,
};

/// No training function is larger, and cloning such a function could double the compile time.
const MAX_INSTRUCTION_COUNT: u32 = 30_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    /// The features that the network reads, in input order.
    pub scalers: Vec<FeatureScaler>,
    /// The actions that the network can choose, in output order.
    pub actions: Vec<Action>,
    /// Unused. The file format is positional, so the field must stay.
    pub reserved: Vec<Action>,
    pub max_actions_per_stage: usize,
    /// A function with a lower [`Feature::Hotness`] keeps the baseline.
    pub min_hotness: u32,
    /// Maps [`Policy::encode_state`] to a logit for `Stop`, followed by one for each action.
    pub network: Mlp,
    pub confidence_gate: Option<ConfidenceGate>,
}

/// Whether a function gets its recipe. The serialised names are those of `abc explain --json`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase", tag = "verdict", content = "confidence")]
pub enum GateDecision {
    /// The function's predicted hotness is below the policy's minimum.
    Cold,
    /// The function has too many instructions.
    #[serde(rename = "huge")]
    TooLarge,
    /// The recipe's probability of a speed-up, which is below the gate's minimum.
    #[serde(rename = "unsure")]
    Rejected(f32),
    /// The recipe's probability of a speed-up.
    #[serde(rename = "sure")]
    Accepted(f32),
}

/// One step, with the probability that the policy assigned to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PolicyStep {
    pub action: PolicyAction,
    pub probability: f32,
}

impl Policy {
    /// A policy whose weights are all zero.
    pub fn zeroed(
        scalers: Vec<FeatureScaler>,
        actions: Vec<Action>,
        max_actions_per_stage: usize,
        hidden_size: usize,
    ) -> Policy {
        let input_size = scalers.len() + Stage::ALL.len() + actions.len();
        let network = Mlp::zeroed(input_size, hidden_size, 1 + actions.len());
        Policy {
            scalers,
            actions,
            reserved: Vec::new(),
            max_actions_per_stage,
            min_hotness: 0,
            network,
            confidence_gate: None,
        }
    }

    pub(crate) fn is_well_formed(&self) -> bool {
        let action_count = self.actions.len();
        let input_size = self.scalers.len() + Stage::ALL.len() + action_count;
        self.network.is_valid(input_size, 1 + action_count)
            && self.confidence_gate.iter().all(|gate| {
                gate.effect_network.is_valid(gate.scalers.len(), EFFECTS_PER_ACTION * action_count)
            })
    }

    /// The step that corresponds to the network's output `index`.
    pub fn decode_action(&self, index: usize) -> PolicyAction {
        index
            .checked_sub(1)
            .map_or(PolicyAction::Stop, |action| PolicyAction::Apply(self.actions[action]))
    }

    /// The network's input: the scaled features, the stage as one-hot, and the recipe as multi-hot.
    ///
    /// Features of later stages are 0. So are back-end features after a middle-stage action, because
    /// the training trials record them only for the baseline build.
    pub fn encode_state(&self, episode: &Episode) -> Vec<f32> {
        let has_middle_action = episode.recipe.actions_at(Stage::Middle).next().is_some();
        let last_stage = if has_middle_action { Stage::Middle } else { episode.stage };
        let features = self.scalers.iter().map(|scaler| {
            if scaler.feature.stage() <= last_stage { scaler.scale(episode.features) } else { 0.0 }
        });
        let chosen = self.actions.iter().map(|action| episode.recipe.contains(action));
        let flags = Stage::ALL.map(|stage| stage == episode.stage).into_iter().chain(chosen);
        features.chain(flags.map(f32::from)).collect()
    }

    /// For each of the network's outputs, whether it may be chosen now.
    pub fn compute_mask(&self, episode: &Episode) -> Vec<bool> {
        let is_below_limit =
            episode.recipe.actions_at(episode.stage).count() < self.max_actions_per_stage;
        let is_allowed = |action: &Action| is_below_limit && episode.allows(*action);
        [true].into_iter().chain(self.actions.iter().map(is_allowed)).collect()
    }

    pub fn has_allowed_action(&self, episode: &Episode) -> bool {
        self.compute_mask(episode)[1..].contains(&true)
    }

    /// Outputs whose `mask` is false get a probability of 0.
    pub fn softmax(logits: &[f32], mask: &[bool]) -> Vec<f32> {
        let allowed = logits.iter().zip(mask).filter(|(_, allowed)| **allowed);
        let max_logit = allowed.fold(f32::MIN, |max_logit, (&logit, _)| max_logit.max(logit));
        let weight = |(logit, &allowed)| if allowed { libm::expf(logit - max_logit) } else { 0.0 };
        let weights: Vec<f32> = logits.iter().zip(mask).map(weight).collect();
        let total: f32 = weights.iter().sum();
        weights.iter().map(|weight| weight / total).collect()
    }

    pub fn compute_probabilities(&self, episode: &Episode) -> Vec<f32> {
        Self::softmax(
            &self.network.forward(&self.encode_state(episode)).output,
            &self.compute_mask(episode),
        )
    }

    /// The output index that inference chooses.
    ///
    /// Several good actions divide the probability between them, so `Stop` is compared with their
    /// total probability, not with the most probable one.
    fn select_greedy(probabilities: &[f32]) -> usize {
        let continues = 1.0 - probabilities[0] > probabilities[0];
        let candidates =
            (1..probabilities.len()).filter(|&index| continues && probabilities[index] > 0.0);
        candidates.max_by(|&a, &b| probabilities[a].total_cmp(&probabilities[b])).unwrap_or(0)
    }

    pub fn select_step(&self, episode: &Episode) -> PolicyStep {
        if !self.has_allowed_action(episode) {
            return PolicyStep { action: PolicyAction::Stop, probability: 1.0 };
        }
        let probabilities = self.compute_probabilities(episode);
        let index = Self::select_greedy(&probabilities);
        PolicyStep { action: self.decode_action(index), probability: probabilities[index] }
    }

    /// Appends the actions of the episode's current stage to its recipe, unless it returns `Cold`,
    /// `TooLarge` or `Rejected`. The confidence gate runs once, at the stage of the recipe's first action.
    pub fn decide_stage(&self, episode: &mut Episode) -> Option<GateDecision> {
        if let Some(decision) = self.check_eligibility(episode) {
            return Some(decision);
        }
        let mut proposal = episode.clone();
        while let PolicyAction::Apply(action) = self.select_step(&proposal).action {
            proposal.recipe.push(action);
        }
        let starts_recipe = episode.recipe.is_empty() && !proposal.recipe.is_empty();
        let gate = self.confidence_gate.as_ref().filter(|_| starts_recipe);
        let decision = gate.map(|gate| self.apply_gate(gate, proposal.clone()));
        if !matches!(decision, Some(GateDecision::Rejected(_))) {
            *episode = proposal;
        }
        decision
    }

    /// `None` unless the function is too cold or too large for any action.
    fn check_eligibility(&self, episode: &Episode) -> Option<GateDecision> {
        let Episode { features, stage, .. } = *episode;
        if stage >= Feature::Hotness.stage() && features[Feature::Hotness] < self.min_hotness {
            return Some(GateDecision::Cold);
        }
        let size_feature = match stage {
            Stage::Early => Feature::EarlyInstructionCount,
            _ => Feature::InstructionCount,
        };
        (features[size_feature] > MAX_INSTRUCTION_COUNT).then_some(GateDecision::TooLarge)
    }

    /// Completes `episode` through all later stages, and compares the whole recipe's confidence with
    /// `gate.min_confidence`.
    fn apply_gate(&self, gate: &ConfidenceGate, mut episode: Episode) -> GateDecision {
        while episode.advance(self.select_step(&episode).action) {}
        let terms = EffectTerms::from_recipe(&episode.recipe, episode.features, &self.actions);
        let confidence = gate.compute_confidence(episode.features, &terms);
        if confidence < gate.min_confidence {
            GateDecision::Rejected(confidence)
        } else {
            GateDecision::Accepted(confidence)
        }
    }

    /// The recipe for all stages, with no action disabled.
    pub fn select_recipe(&self, features: &Features) -> Recipe {
        let mut episode = Episode::new(features, ActionSet::default());
        for stage in Stage::ALL {
            episode.stage = stage;
            self.decide_stage(&mut episode);
        }
        episode.recipe
    }
}
