//! The state of the decision process that builds one function's recipe, one action at a time.

use abc_plan::{Action, ActionSet, Effect, Features, Recipe, Stage};

/// One step of an episode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PolicyAction {
    /// End the current stage.
    Stop,
    Apply(Action),
}

/// The state from which the policy chooses its next step.
#[derive(Clone)]
pub struct Episode<'a> {
    pub features: &'a Features,
    pub stage: Stage,
    /// The actions chosen so far.
    pub recipe: Recipe,
    pub disabled: ActionSet,
}

impl<'a> Episode<'a> {
    pub fn new(features: &'a Features, disabled: ActionSet) -> Self {
        Episode { features, stage: Stage::Early, recipe: Recipe::default(), disabled }
    }

    /// Whether the policy may add `action` now. Only a plan may drop the user's profile.
    pub fn allows(&self, action: Action) -> bool {
        action.stage() == self.stage
            && !matches!(action.effect(), Effect::DropProfile)
            && !self.disabled.contains(action)
            && action.is_applicable_to(self.features)
            && !self.recipe.iter().any(|&chosen| action.conflicts_with(chosen))
    }

    /// Applies `step`. Returns false once the last stage has ended.
    pub fn advance(&mut self, step: PolicyAction) -> bool {
        match (step, self.stage) {
            (PolicyAction::Apply(action), _) => self.recipe.push(action),
            (PolicyAction::Stop, Stage::Early) => self.stage = Stage::Middle,
            (PolicyAction::Stop, Stage::Middle) => self.stage = Stage::Backend,
            (PolicyAction::Stop, Stage::Backend) => return false,
        }
        true
    }
}
