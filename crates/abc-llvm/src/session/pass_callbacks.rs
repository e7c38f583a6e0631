//! The callbacks around LLVM's own passes, which set options, skip passes and collect statistics.

use abc_plan::{Effect, Feature};

use super::Session;
use crate::ir::Function;
use crate::legality::float_exceptions;
use crate::transforms::action_options::override_stage_options;

/// When a compile resumes from a snapshot, it skips all passes before the middle stage except
/// these, which compute the analyses that the later passes expect.
const PASSES_KEPT_ON_RESUME: [&[u8]; 2] = [b"ModuleInlinerWrapperPass", b"RecomputeGlobalsAAPass"];

impl Session {
    /// Makes `function` the active one, and sets the options that its recipe has for this stage.
    pub fn enter_function(&mut self, function: Option<Function>) {
        let index = function.and_then(|function| self.recipe_indexes.get(function.name()).copied());
        if index == self.active.as_ref().map(|&(index, _)| index) {
            return;
        }
        // The previous options must be reset before the new ones are set.
        self.active = None;
        if let (Some(index), Some(stage)) = (index, self.stage) {
            let report = &self.functions[index].report;
            self.advisor.set_current_function(report);
            self.active = Some((index, override_stage_options(&report.recipe, stage)));
        }
    }

    pub fn has_active_recipe(&self) -> bool {
        self.active.is_some()
    }

    /// Whether LLVM's `pass` should run on the active function.
    pub fn allows_pass(&self, pass: &[u8]) -> bool {
        if self.is_resumed() && self.stage.is_none() {
            return PASSES_KEPT_ON_RESUME.contains(&pass);
        }
        let Some((index, _)) = self.active else { return true };
        let report = &self.functions[index].report;
        // A function that allows these actions has no pragma, so the warning would be about a hint
        // that an action added.
        if pass == b"WarnMissedTransformationsPass" {
            return report.features[Feature::AllowsMiddleActions] == 0;
        }
        report.recipe.iter().all(|action| match action.effect() {
            _ if action.site().is_some() => true,
            Effect::SkipPasses(names) => names.iter().all(|name| name.as_bytes() != pass),
            _ => true,
        })
    }

    /// Called after [`Session::enter_function`].
    pub fn before_pass(&mut self, pass: &[u8], function: Function) {
        // It follows the loop vectorizer in every pipeline, and runs even if a recipe skips that.
        if pass == b"InferAlignmentPass" && self.has_active_recipe() {
            float_exceptions::release_scalar_masks(function);
        }
        self.statistics.before_pass(pass, function);
    }

    pub fn after_change(&mut self, pass: &[u8], function: Function) {
        self.statistics.after_change(pass, function);
    }

    pub fn record_remark(&mut self, remark: &[u8], function: Function, callee: &[u8]) {
        self.statistics.record_remark(remark, function, callee);
    }
}
