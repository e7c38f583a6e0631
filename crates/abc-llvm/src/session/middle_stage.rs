//! The middle stage, after LLVM's inliner and simplification pipeline and before the vectorizer.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use abc_plan::env_vars::ReplayMode;
use abc_plan::{Feature, Features, FunctionReport, RecipeOrigin, Stage, Transform};
use strum::VariantArray;

use super::function_state::FunctionState;
use super::{Session, module_setup};
use crate::analysis::PassContext;
use crate::features::{ModuleFeatures, extract_hotness_features, extract_static_features};
use crate::function_id::identify_function;
use crate::idioms::expand_nearest_rounding;
use crate::ir::{Function, Module, Value};
use crate::legality::recursion::Recursion;
use crate::legality::{alignment, float_exceptions, fold_check, fp_exactness, recursion, sse41};
use crate::transforms::attributes::apply_attribute_actions;
use crate::transforms::instrumentation::instrument_functions;
use crate::transforms::nest_budget::{self, NestBudget};
use crate::transforms::rewriter::RecipeTarget;
use crate::transforms::{cloning, loop_hints, site_rewriter};

impl Session {
    /// Returns whether the module may have changed.
    pub fn run_middle_stage(&mut self, context: PassContext, module: Module) -> bool {
        if self.options.mode == Some(ReplayMode::SnapshotAtMiddle) {
            self.report.snapshot = Some(module_setup::write_snapshot(&*self.advisor, module));
        }
        if let Some(candidate) = &mut self.candidate {
            candidate.record_source_loops(context, module);
        }
        let ModuleFeatures { functions, mut sites, inlinable } =
            self.extract_features(context, module);
        if let Some(first_counter) = self.options.first_counter {
            self.report.instrumented = instrument_functions(context, &functions, first_counter);
            return true;
        }
        self.active = None;
        let originals = self.register_functions(context, module, functions, &inlinable);
        for (state, original) in self.functions.iter_mut().zip(&originals) {
            state.report.sites = sites.remove(original).unwrap_or_default();
            let hotness = state.report.features[Feature::Hotness];
            for site in &mut state.report.sites {
                site.hotness = hotness * site.fraction / 1000;
            }
        }
        let targets = self.select_recipes(context, module, &originals);
        self.rewrite_functions(context, &targets, &inlinable);
        self.prepare_for_late_passes(context, &targets);
        self.index_recipes(targets.into_iter().enumerate());
        self.finish_stage(Stage::Middle, module);
        self.has_recipes()
    }

    /// A patch holds only the functions that the plan names, so it needs only their features.
    fn extract_features(&self, context: PassContext, module: Module) -> ModuleFeatures {
        let identify = |function| identify_function(function, &self.report.file);
        extract_static_features(
            context,
            module,
            self.goal,
            |function| !self.is_patch() || self.advisor.has_plan_entry(&identify(function)),
            |function| self.advisor.needs_transform_matches(&identify(function)),
        )
    }

    /// Rebuilds `self.functions`, since LLVM has deleted and created functions after the early
    /// stage. Returns their handles, in the same order.
    fn register_functions(
        &mut self,
        context: PassContext,
        module: Module,
        functions: Vec<(Function, Features)>,
        inlinable: &HashSet<Function>,
    ) -> Vec<Function> {
        let mut early_reports: BTreeMap<_, _> =
            self.functions.drain(..).map(|state| (state.original_name, state.report)).collect();
        let recursive_functions = recursion::find_recursive_functions(context, module);
        let mut originals = Vec::new();
        for (function, mut features) in functions {
            features.add_all(&self.statistics.take_features(function));
            features[Feature::Hotness] = self.estimate_hotness(function, &features);
            let recursion = match &self.candidate {
                Some(candidate) => candidate.recursion,
                None => recursive_functions.get(&function).copied(),
            };
            recursion.inspect(|recursion| recursion.set_features(&mut features));
            let mut state = FunctionState::new(function, &self.report.file, features);
            state.recursion = recursion;
            // `early-exit` and `sort` copy code that no `inline=` action would.
            let copies_callees = Transform::VARIANTS.iter().any(|transform| {
                transform.inlines_callees() && state.report.features[transform.feature()] > 0
            });
            let operands = function.calls().flat_map(|call| call.0.operands());
            let callees: Vec<Function> = match copies_callees {
                true => operands.filter_map(Value::as_defined_function).collect(),
                false => function.callees().filter(|callee| inlinable.contains(callee)).collect(),
            };
            state.report.inlinable_callees =
                callees.into_iter().map(Function::display_name).collect();
            if let Some(early_report) = early_reports.remove(function.name()) {
                state.inherit_early_stage(early_report);
            }
            self.functions.push(state);
            originals.push(function);
        }
        self.report.fully_inlined =
            early_reports.into_values().filter(|report| !report.recipe.is_empty()).collect();
        originals
    }

    /// The probability that `function` is hot, in thousandths.
    fn estimate_hotness(&self, function: Function, features: &Features) -> u32 {
        let probability = match function.is_profiled() {
            true => f32::from(function.is_hot_by_profile()),
            false => self.advisor.predict_hotness(&extract_hotness_features(function, features)),
        };
        (1000.0 * probability) as u32
    }

    /// Selects the recipes in order of priority, since those from the model share one [`NestBudget`].
    fn select_recipes(
        &mut self,
        context: PassContext,
        module: Module,
        originals: &[Function],
    ) -> Vec<RecipeTarget> {
        let mut budget = NestBudget::new(module);
        let mut targets: Vec<_> = originals
            .iter()
            .map(|&original| RecipeTarget { original, function: original })
            .collect();
        let mut indexes: Vec<usize> = (0..originals.len()).collect();
        indexes.sort_by_key(|&index| {
            Reverse(nest_budget::compute_priority(&self.functions[index].report.features))
        });
        for index in indexes {
            let mut requested = self.request_recipe(index, Stage::Middle);
            let (state, original) = (&mut self.functions[index], originals[index]);
            if state.report.origin == RecipeOrigin::Model {
                let (accepted, over_budget) =
                    budget.charge(context, original, &state.report, &requested);
                over_budget.iter().for_each(|&action| state.report.rejected.push(action));
                state.requested = accepted.clone();
                requested = accepted;
            }
            targets[index] = state.accept_recipe(original, &requested);
        }
        targets
    }

    fn rewrite_functions(
        &mut self,
        context: PassContext,
        targets: &[RecipeTarget],
        inlinable: &HashSet<Function>,
    ) {
        for (index, &target) in targets.iter().enumerate() {
            let state = &self.functions[index];
            site_rewriter::tag_sites(
                context,
                target.function,
                &state.report.sites,
                &state.requested,
            );
            if state.has_middle_actions() {
                if state.report.features[Feature::HasFoldableFloats] > 0 {
                    // Few probes fail, so a candidate is compiled without them.
                    if self.candidate.is_none() {
                        fold_check::create_probes(target.original);
                    }
                    fp_exactness::lower_multiply_adds(target.function);
                    fp_exactness::pin_library_calls(target.function);
                }
                float_exceptions::prepare_for_actions(target.function);
            }
            self.rewrite_function(context, index, Stage::Middle, target, inlinable);
        }
    }

    /// Runs after all inlining, since the inliner rejects a callee that is tuned for another CPU.
    fn prepare_for_late_passes(&self, context: PassContext, targets: &[RecipeTarget]) {
        for (state, &target) in self.functions.iter().zip(targets) {
            apply_attribute_actions(
                context,
                target.function,
                state.report.recipe.actions_at(Stage::Middle),
            );
            loop_hints::apply_hints(context, target.function, &state.report.recipe, Stage::Middle);
            apply_legality_rewrites(context, state, target);
            // The frame check needs the optimized baseline body.
            let may_fail_frame_check = match state.recursion {
                Some(Recursion::Possible) => !state.report.rewrites.is_empty(),
                recursion => recursion.is_some(),
            };
            let is_replaced = target.is_clone() && !may_fail_frame_check;
            if self.is_resumed() && (is_replaced || self.is_untimed(&state.report)) {
                target.original.disable_optimization();
            }
        }
    }

    /// Whether the tuner ignores the function's run time, so that it need not be optimized. Outside
    /// a patch, a function whose results may depend on the pipeline is still optimized.
    fn is_untimed(&self, report: &FunctionReport) -> bool {
        let is_pipeline_independent = report.features[Feature::AllowsMiddleActions] > 0
            && report.features[Feature::HasFoldableFloats] == 0;
        report.origin == RecipeOrigin::Baseline && (is_pipeline_independent || self.is_patch())
    }
}

fn apply_legality_rewrites(context: PassContext, state: &FunctionState, target: RecipeTarget) {
    let RecipeTarget { original, function } = target;
    if state.has_recipe() {
        context.disable_wrap_check_versioning(function);
    }
    if state.has_middle_actions() {
        if sse41::is_added(original, function) {
            sse41::hide_divisors(function);
            expand_nearest_rounding(function);
        }
        alignment::lower_alignments(original, function);
        float_exceptions::prepare_for_vectorizer(context, function, &state.report.recipe);
        context.invalidate_analyses(function);
    }
    if let Some(recursion) = state.recursion.filter(|_| target.is_clone()) {
        recursion.limit_frame(context, function, original);
        // The check costs a call, which only a transformation's gain is likely to repay.
        if !state.report.rewrites.is_empty() {
            cloning::allow_depth_check(function);
        }
    }
}
