//! The state of one module's compilation, from the first pass to code generation.
//!
//! Each of the three stages extracts features, requests each function's actions from the advisor,
//! and applies the legal ones. Between the stages, the callbacks in `pass_callbacks.rs` set options
//! and skip passes for the active function: the one that LLVM's current pass runs on.

mod backend_stage;
mod candidate_state;
mod early_stage;
mod function_state;
mod middle_stage;
mod module_setup;
mod pass_callbacks;

use std::collections::{HashMap, HashSet};

use abc_plan::env_vars::ReplayMode;
use abc_plan::{Action, ModuleReport, Recipe, Stage};

pub use self::candidate_state::CandidateState;
use self::function_state::FunctionState;
pub use self::module_setup::LtoPhase;
use crate::advisor::{Advisor, SessionOptions};
use crate::analysis::PassContext;
use crate::features::PassStatistics;
use crate::ir::{Function, Module};
use crate::legality::guards::OptimizationGoal;
use crate::options::OptionOverrides;
use crate::transforms::rewriter::{RecipeTarget, Rewriter};

pub struct Session {
    advisor: Box<dyn Advisor>,
    options: SessionOptions,
    report: ModuleReport,
    phase: LtoPhase,
    goal: OptimizationGoal,
    statistics: PassStatistics,
    /// The functions that may have a recipe.
    functions: Vec<FunctionState>,
    /// The index in `functions` of each one that has a recipe, by its target's name.
    recipe_indexes: HashMap<Vec<u8>, usize>,
    /// The last stage that has run. LLVM's passes for that stage follow it.
    stage: Option<Stage>,
    /// The index and option overrides of the active function, if it has a recipe.
    active: Option<(usize, OptionOverrides)>,
    /// Set if the module is one isolated function.
    candidate: Option<CandidateState>,
}

impl Session {
    /// Prepares `module`. A pre-link pipeline has no session, since recipes apply at the link.
    pub fn start(
        mut advisor: Box<dyn Advisor>,
        module: Module,
        phase: LtoPhase,
        is_for_size: bool,
        candidate: Option<CandidateState>,
    ) -> Option<Session> {
        let report = module_setup::prepare_module(&*advisor, module, phase);
        if phase == LtoPhase::PreLink {
            advisor.submit_report(report);
            return None;
        }
        let options = advisor.options();
        let is_resumed = options.mode.is_some_and(ReplayMode::resumes_from_snapshot);
        let goal = match is_for_size {
            _ if phase == LtoPhase::PostLink || is_resumed => OptimizationGoal::PerFunction,
            true => OptimizationGoal::Size,
            false => OptimizationGoal::Speed,
        };
        Some(Session {
            advisor,
            options,
            report,
            phase,
            goal,
            statistics: PassStatistics::default(),
            functions: Vec::new(),
            recipe_indexes: HashMap::new(),
            stage: None,
            active: None,
            candidate,
        })
    }

    /// Whether the module is the tuner's snapshot from just before the middle stage.
    fn is_resumed(&self) -> bool {
        self.options.mode.is_some_and(ReplayMode::resumes_from_snapshot)
    }

    /// Whether the module becomes a patch object, which `shim/patches.cpp` describes.
    fn is_patch(&self) -> bool {
        self.options.mode == Some(ReplayMode::Patch)
    }

    /// Requests the actions of `stage` for the function at `index` from the advisor.
    fn request_recipe(&mut self, index: usize, stage: Stage) -> Recipe {
        let state = &mut self.functions[index];
        (state.report.origin, state.requested) = self.advisor.select_recipe(&state.report, stage);
        state.requested.actions_at(stage).map(Action::resolve_alias).collect()
    }

    /// Selects and runs the actions of the early or the backend stage, which neither clone nor
    /// inline.
    fn select_and_rewrite(
        &mut self,
        context: PassContext,
        index: usize,
        stage: Stage,
        target: RecipeTarget,
    ) {
        let requested = self.request_recipe(index, stage);
        self.functions[index].accept_recipe(target.function, &requested);
        self.rewrite_function(context, index, stage, target, &HashSet::new());
    }

    fn rewrite_function(
        &mut self,
        context: PassContext,
        index: usize,
        stage: Stage,
        target: RecipeTarget,
        inlinable_callees: &HashSet<Function>,
    ) {
        let state = &mut self.functions[index];
        let must_keep_frame = state.recursion.is_some() && !target.is_clone();
        let advisor = &mut *self.advisor;
        Rewriter { context, advisor, stage, target, inlinable_callees, must_keep_frame }
            .apply_recipe(&mut state.report);
    }

    /// Records which functions have a recipe. `targets` has the function for each index.
    fn index_recipes(&mut self, targets: impl IntoIterator<Item = (usize, RecipeTarget)>) {
        let targets = targets.into_iter().filter(|&(index, _)| self.functions[index].has_recipe());
        self.recipe_indexes =
            targets.map(|(index, target)| (target.function.name().to_vec(), index)).collect();
    }

    fn has_recipes(&self) -> bool {
        !self.recipe_indexes.is_empty()
    }

    fn finish_stage(&mut self, stage: Stage, module: Module) {
        self.stage = Some(stage);
        if self.options.verifies_ir
            && let Some(error) = module.find_verifier_error()
        {
            self.advisor.request_fallback(&format!("invalid IR after the {stage} stage: {error}"));
        }
    }
}
