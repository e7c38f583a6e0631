//! A session's state for one function, and the check of the actions that are requested for it.

use std::path::Path;

use abc_plan::{
    Action, ActionFamily, Feature, Features, FunctionReport, Recipe, RecipeOrigin, Stage,
};

use crate::function_id;
use crate::ir::Function;
use crate::legality::recursion::Recursion;
use crate::legality::{call_abi, float_exceptions, shields};
use crate::transforms::rewriter::RecipeTarget;
use crate::transforms::{action_options, cloning};

/// It holds names and no handles, since LLVM's passes may delete functions between two stages.
pub struct FunctionState {
    pub report: FunctionReport,
    pub original_name: Vec<u8>,
    /// The name of the clone if there is one, and otherwise `original_name`.
    pub target_name: Vec<u8>,
    pub recursion: Option<Recursion>,
    /// The advisor's last answer. A plan's includes the actions of later stages.
    pub requested: Recipe,
}

impl FunctionState {
    pub fn new(function: Function, source_path: &Path, features: Features) -> FunctionState {
        let report = FunctionReport {
            id: function_id::identify_function(function, source_path),
            symbol: function.display_name(),
            cpu_name: function.tune_cpu(),
            features,
            origin: RecipeOrigin::Baseline,
            recipe: Recipe::default(),
            rejected: Recipe::default(),
            inlinable_callees: Vec::new(),
            sites: Vec::new(),
            rewrites: Vec::new(),
        };
        let name = function.name().to_vec();
        FunctionState {
            report,
            original_name: name.clone(),
            target_name: name,
            recursion: None,
            requested: Recipe::default(),
        }
    }

    pub fn has_recipe(&self) -> bool {
        !self.report.recipe.is_empty()
    }

    pub fn has_middle_actions(&self) -> bool {
        self.report.recipe.actions_at(Stage::Middle).next().is_some()
    }

    /// Reports the middle stage's actions as rejected, after the baseline code has replaced the
    /// function. Its clone, if it has one, is then unused.
    pub fn revert_middle_actions(&mut self) {
        let report = &mut self.report;
        report.recipe.actions_at(Stage::Middle).for_each(|action| report.rejected.push(action));
        report.recipe = report.recipe.actions_at(Stage::Early).collect();
        report.rewrites.clear();
        report.sites.iter_mut().for_each(|site| site.rewrites.clear());
        self.target_name = self.original_name.clone();
    }

    /// Copies the early stage's features and actions from `early`, the function's report from then.
    pub fn inherit_early_stage(&mut self, early: FunctionReport) {
        self.report.features.copy_stage_from(&early.features, Stage::Early);
        (self.report.recipe, self.report.rejected) = (early.recipe, early.rejected);
    }

    /// Appends the legal actions of `requested` to the recipe, and reports the others as rejected.
    /// Creates the clone if the recipe now has that action, or a transformation that needs its frame
    /// checked.
    pub fn accept_recipe(&mut self, original: Function, requested: &Recipe) -> RecipeTarget {
        let is_legal = |action| self.is_legal(action, original);
        let needs_clone = requested
            .iter()
            .any(|&action| action.family() == ActionFamily::Clone && is_legal(action));
        let needs_frame_check = |&action: &Action| {
            action.family() == ActionFamily::Transform
                && is_legal(action)
                && !self.is_frame_safe(action)
        };
        let needs_plain_clone = !needs_clone
            && requested.iter().any(needs_frame_check)
            && call_abi::accepts_dispatch_prologue(original)
            && !shields::forbids_duplication(original);
        let is_checked = needs_clone || needs_plain_clone;
        let (accepted, rejected): (Vec<Action>, Vec<Action>) = requested
            .iter()
            .partition(|&&action| is_legal(action) && (is_checked || self.is_frame_safe(action)));
        accepted.into_iter().for_each(|action| self.report.recipe.push(action));
        rejected.into_iter().for_each(|action| self.report.rejected.push(action));

        let function = match (needs_clone, needs_plain_clone) {
            (true, _) => cloning::create_clone(original),
            (_, true) => cloning::create_plain_clone(original),
            _ => original,
        };
        self.target_name = function.name().to_vec();
        RecipeTarget { original, function }
    }

    fn is_legal(&self, action: Action, function: Function) -> bool {
        action.is_legal_for(&self.report.features)
            && self.has_matching_site(action)
            && !action_options::conflicts_with_user_options(action)
            && float_exceptions::allows_action(action, function)
    }

    /// Whether the site of `action`, if it names one, exists and can match. A clone or another
    /// rewrite may turn a site into a match for a rewrite.
    fn has_matching_site(&self, action: Action) -> bool {
        let Some(id) = action.site() else {
            // Where only sites may change, an action without one would just add the protections.
            let needs_site = action.stage() == Stage::Middle
                && self.report.features[Feature::AllowsMiddleActions] == 0;
            return !needs_site
                || self.report.sites.iter().any(|site| site.matches.contains(&action));
        };
        let changes_sites =
            |other: &Action| other.rewrites_ir() || other.family() == ActionFamily::Clone;
        let may_match_later = action.rewrites_ir()
            && self.requested.iter().take_while(|&&other| other != action).any(changes_sites);
        self.report.sites.iter().any(|site| {
            site.id == id && (may_match_later || site.matches.contains(&action.with_site(None)))
        })
    }

    /// A clone may have any action, since its frame is checked after frame layout.
    fn is_frame_safe(&self, action: Action) -> bool {
        self.target_name != self.original_name
            || self.recursion.is_none_or(|recursion| recursion.allows_without_clone(action))
    }
}
