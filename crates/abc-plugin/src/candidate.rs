//! Compiles an isolated function with a given recipe.

use std::path::{Path, PathBuf};

use abc_llvm::{Advisor, IsolatedFunction, SessionOptions};
use abc_plan::env_vars::ReplayMode;
use abc_plan::{
    ActionFamily, CandidateCode, CategoricalFeatures, Features, FunctionId, FunctionReport,
    ModuleReport, Recipe, RecipeOrigin, Stage,
};
use abc_policy::ProfilePredictor;

use crate::watchdog;

struct CandidateAdvisor {
    symbol: String,
    recipe: Recipe,
}

pub fn compile_candidate(
    function: &IsolatedFunction,
    features: &Features,
    recipe: &Recipe,
    cpu_names: &[String],
) -> Option<CandidateCode> {
    let advisor = CandidateAdvisor { symbol: function.symbol(), recipe: recipe.clone() };
    function.compile_candidate(features, cpu_names, Box::new(|| Box::new(advisor)))
}

impl Advisor for CandidateAdvisor {
    fn options(&self) -> SessionOptions {
        SessionOptions { mode: Some(ReplayMode::Patch), ..SessionOptions::default() }
    }

    fn resolve_source_path(&self, source_file: Option<&Path>) -> PathBuf {
        source_file.map(PathBuf::from).unwrap_or_default()
    }

    fn has_plan_entry(&self, _: &FunctionId) -> bool {
        true
    }

    fn needs_transform_matches(&self, _: &FunctionId) -> bool {
        self.recipe.iter().any(|action| action.family() == ActionFamily::Transform)
    }

    fn predict_branch_probability(&self, features: &CategoricalFeatures) -> f32 {
        ProfilePredictor::embedded().branches.predict_probability(features)
    }

    fn select_recipe(&self, function: &FunctionReport, _: Stage) -> (RecipeOrigin, Recipe) {
        match function.symbol == self.symbol {
            true => (RecipeOrigin::Plan, self.recipe.clone()),
            false => (RecipeOrigin::Baseline, Recipe::default()),
        }
    }

    fn request_fallback(&self, reason: &str) -> ! {
        watchdog::request_fallback(reason)
    }

    fn submit_report(&mut self, _: ModuleReport) {}
}
