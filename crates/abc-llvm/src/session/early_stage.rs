//! The early stage, before LLVM's inliner and simplification pipeline.

use abc_plan::{Feature, Stage};

use super::function_state::FunctionState;
use super::{LtoPhase, Session};
use crate::analysis::PassContext;
use crate::features::extract_early_features;
use crate::ir::Module;
use crate::legality::guards;
use crate::transforms::rewriter::RecipeTarget;

impl Session {
    /// Returns whether the module may have changed.
    pub fn run_early_stage(&mut self, context: PassContext, module: Module) -> bool {
        // At an LTO link or in a snapshot, the simplification pipeline has already run.
        if self.phase != LtoPhase::NoLto || self.is_resumed() {
            return false;
        }
        let (is_allowed, goal) = (guards::allows_early_actions(context, module), self.goal);
        let mut targets = Vec::new();
        for function in module.definitions().filter(|&function| guards::is_eligible(function, goal))
        {
            let mut features = extract_early_features(function);
            features[Feature::AllowsEarlyActions] = is_allowed.into();
            let (index, target) =
                (self.functions.len(), RecipeTarget { original: function, function });
            self.functions.push(FunctionState::new(function, &self.report.file, features));
            self.select_and_rewrite(context, index, Stage::Early, target);
            targets.push((index, target));
        }
        self.index_recipes(targets);
        self.finish_stage(Stage::Early, module);
        self.has_recipes()
    }
}
