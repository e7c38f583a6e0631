//! Feature attribution for the policy's decisions.
//!
//! A feature's influence on a step is the decrease in the step's log-odds when that feature alone
//! is replaced by its mean over the training functions.

use abc_plan::{Action, Feature, Stage};
use serde::Serialize;

use crate::{Episode, GateDecision, Policy, PolicyAction, PolicyStep};

const MAX_ATTRIBUTION_COUNT: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub struct FeatureAttribution {
    pub feature: Feature,
    pub value: u32,
    pub above_average: bool,
    /// In log-odds.
    pub influence: f32,
}

#[derive(Clone, Debug)]
pub struct StepExplanation {
    pub step: PolicyStep,
    /// The features with the largest positive influence, in decreasing order.
    pub attributions: Vec<FeatureAttribution>,
}

impl Policy {
    /// Replays `episode` from its start. Returns each step's attributions, and the last gate decision.
    /// The compiler removed the `rejected` actions from the recipe, so later stages did not see them.
    pub fn explain(
        &self,
        mut episode: Episode,
        rejected: &[Action],
    ) -> (Vec<StepExplanation>, Option<GateDecision>) {
        let (mut explanations, mut last_decision) = (Vec::new(), None);
        for stage in Stage::ALL {
            episode.stage = stage;
            let stage_start = episode.clone();
            let decision = self.decide_stage(&mut episode);
            last_decision = decision.or(last_decision);
            if matches!(decision, None | Some(GateDecision::Accepted(_))) {
                explanations.extend(self.explain_stage(stage_start));
            }
            episode.recipe = episode
                .recipe
                .iter()
                .copied()
                .filter(|action| !rejected.contains(action))
                .collect();
        }
        explanations.retain(|explanation| {
            rejected.iter().all(|&action| explanation.step.action != PolicyAction::Apply(action))
        });
        (explanations, last_decision)
    }

    /// Omits a final `Stop` that had no alternative.
    fn explain_stage(&self, mut episode: Episode) -> Vec<StepExplanation> {
        let mut explanations = Vec::new();
        while self.has_allowed_action(&episode) {
            let explanation = self.explain_step(&episode);
            let step = explanation.step.action;
            explanations.push(explanation);
            let PolicyAction::Apply(action) = step else { break };
            episode.recipe.push(action);
        }
        explanations
    }

    fn explain_step(&self, episode: &Episode) -> StepExplanation {
        let step = self.select_step(episode);
        let (input, mask) = (self.encode_state(episode), self.compute_mask(episode));
        let log_odds = self.compute_log_odds(&input, &mask, step.action);
        let mut attributions = Vec::new();
        for (index, scaler) in self.scalers.iter().enumerate() {
            let mut ablated_input = input.clone();
            ablated_input[index] = 0.0;
            let influence = log_odds - self.compute_log_odds(&ablated_input, &mask, step.action);
            if influence > 0.0 {
                let (feature, above_average) = (scaler.feature, input[index] > 0.0);
                let value = episode.features[feature];
                attributions.push(FeatureAttribution { feature, value, above_average, influence });
            }
        }
        attributions.sort_by(|a, b| b.influence.total_cmp(&a.influence));
        attributions.truncate(MAX_ATTRIBUTION_COUNT);
        StepExplanation { step, attributions }
    }

    /// The log-odds of an action against `Stop`, or of `Stop` against the most probable action.
    fn compute_log_odds(&self, input: &[f32], mask: &[bool], step: PolicyAction) -> f32 {
        let logits = self.network.forward(input).output;
        let allowed_indices = (1..logits.len()).filter(|&index| mask[index]);
        let compared_indices = allowed_indices
            .filter(|&index| step == PolicyAction::Stop || self.decode_action(index) == step);
        let margin =
            compared_indices.map(|index| logits[index] - logits[0]).reduce(f32::max).unwrap_or(0.0);
        if step == PolicyAction::Stop { -margin } else { margin }
    }
}
