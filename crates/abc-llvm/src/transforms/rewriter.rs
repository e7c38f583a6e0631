//! Runs the actions that rewrite a function's IR, in the order of its recipe.

use std::collections::HashSet;

use abc_plan::env_vars::STATUS_GROWTH_LIMIT;
use abc_plan::{
    Action, CallSiteFilter, Effect, Feature, FunctionReport, LlvmOptions, SiteId, Stage,
};

use super::inlining::Inliner;
use super::{branch_weights, polly, site_rewriter};
use crate::advisor::Advisor;
use crate::analysis::PassContext;
use crate::ir::Function;
use crate::legality::{float_exceptions, fp_exactness, guards, shields};
use crate::options::OptionOverrides;

/// A recipe may grow a function to this multiple of its instruction count, plus the allowance.
/// Beyond that, the compile falls back to the baseline compiler.
const MAX_GROWTH_FACTOR: u32 = 20;
const GROWTH_ALLOWANCE: u32 = 20_000;

/// The function that a recipe was selected for, and the one that gets its actions.
#[derive(Clone, Copy)]
pub struct RecipeTarget {
    pub original: Function,
    /// `original`, or its clone.
    pub function: Function,
}

impl RecipeTarget {
    pub fn is_clone(self) -> bool {
        self.function != self.original
    }
}

pub struct Rewriter<'a> {
    pub context: PassContext,
    pub advisor: &'a mut dyn Advisor,
    pub stage: Stage,
    pub target: RecipeTarget,
    /// The functions that the guards allow to be inlined.
    pub inlinable_callees: &'a HashSet<Function>,
    /// The function may be recursive, and has no clone whose frame could be checked.
    pub must_keep_frame: bool,
}

impl Rewriter<'_> {
    /// Runs the stage's actions in order, except that `weights` always runs first.
    pub fn apply_recipe(&mut self, report: &mut FunctionReport) {
        let actions: Vec<_> = report.recipe.actions_at(self.stage).collect();
        if actions.is_empty() {
            return;
        }
        self.advisor.set_current_function(report);
        let function = self.target.function;
        let size_limit = compute_size_limit(report, function);
        let has_weights =
            actions.iter().any(|action| matches!(action.effect(), Effect::SetBranchWeights));
        if has_weights {
            branch_weights::set_predicted_weights(self.context, self.advisor, function);
            branch_weights::disable_unrolling_of_cold_loops(function);
        }
        let rewrites: Vec<_> = actions.into_iter().filter(|action| action.rewrites_ir()).collect();
        if rewrites.is_empty() {
            return;
        }
        guards::prepare_for_rewrites(self.context, function);
        shields::add_shields(function, report.features[Feature::AllowsMiddleActions] == 0);
        let mut tiled_sites = Vec::new();
        for action in rewrites {
            self.run_action(action, has_weights, &mut tiled_sites, report);
            if function.count_instructions() > size_limit {
                let reason = format!("`{action}` {STATUS_GROWTH_LIMIT} {size_limit} instructions");
                self.advisor.request_fallback(&reason);
            }
        }
        shields::remove_shields(function);
        self.context.invalidate_analyses(function);
    }

    /// `tiled_sites` has the site of each `nest=` action that has changed the function.
    fn run_action(
        &self,
        action: Action,
        has_weights: bool,
        tiled_sites: &mut Vec<Option<SiteId>>,
        report: &mut FunctionReport,
    ) {
        let (function, site) = (self.target.function, action.site());
        let may_overlap = |tiled: &Option<SiteId>| tiled.zip(site).is_none_or(|(a, b)| a == b);
        let is_tiled = tiled_sites.iter().any(may_overlap);
        match action.effect() {
            Effect::Inline { threshold, call_sites } => {
                self.inline_calls(threshold, call_sites, site, has_weights)
            }
            // Tile loops have constant trip counts, so full unrolling would multiply the code size
            // by the tile size.
            Effect::RunPasses(pipeline, _) if is_tiled && pipeline.contains("loop-unroll-full") => {
            }
            Effect::RunPasses(pipeline, options) => self.run_passes(pipeline, options),
            // Scheduling a tiled nest again can take hours.
            Effect::RunPolly(steps) if !is_tiled => {
                self.protect_conditional_floats();
                if polly::optimize_nests(self.context, function, steps, site) {
                    tiled_sites.push(site);
                }
            }
            Effect::Transform(..) => {
                for id in site_rewriter::rewrite_sites(self.context, function, action) {
                    report.record_rewrite(action, id);
                }
            }
            _ => {}
        }
    }

    fn inline_calls(
        &self,
        threshold: u32,
        call_sites: CallSiteFilter,
        site: Option<SiteId>,
        has_weights: bool,
    ) {
        let Rewriter { context, inlinable_callees, must_keep_frame, target, .. } = *self;
        let inliner =
            Inliner { context, inlinable_callees, threshold, call_sites, site, must_keep_frame };
        if !inliner.inline_calls(target.function, target.original) {
            return;
        }
        fp_exactness::lower_multiply_adds(target.function);
        fp_exactness::pin_library_calls(target.function);
        self.protect_conditional_floats();
        context.run_pipeline(target.function, "function-simplification<O3>");
        if has_weights {
            branch_weights::set_predicted_weights(context, self.advisor, target.function);
        }
    }

    fn run_passes(&self, pipeline: &str, options: LlvmOptions) {
        let function = self.target.function;
        fp_exactness::lower_multiply_adds(function);
        self.protect_conditional_floats();
        self.context.disable_wrap_check_versioning(function);
        let _options = OptionOverrides::new(options);
        self.context.run_pipeline(function, pipeline);
    }

    fn protect_conditional_floats(&self) {
        if self.stage == Stage::Middle {
            float_exceptions::protect_conditional_operations(self.context, self.target.function);
        }
    }
}

fn compute_size_limit(report: &FunctionReport, function: Function) -> u32 {
    let instruction_count =
        report.features[Feature::InstructionCount].max(function.count_instructions());
    instruction_count.saturating_mul(MAX_GROWTH_FACTOR).saturating_add(GROWTH_ALLOWANCE)
}
