//! Turns the search's best recipes into a plan, and builds it in full.

use abc_measure::function_table::FunctionTable;
use abc_plan::{PgoLtoConfig, Plan, PlanEntry, Recipe};
use abc_support::catch_cancelled;
use anyhow::Result;
use tracing::info_span;

use super::decision::Candidate;
use super::reference_builds::create_model_plan;
use crate::record::recorded_build::RecordedBuild;
use crate::replay::full_build::{BaselineBuild, build_with_plan, create_tuned_plan};
use crate::replay::objects::ObjectOverrides;
use crate::replay::replayer::BuildReplayer;
use crate::search::evaluator::create_plan_entry;
use crate::search::function_search::FunctionSearch;
use crate::search::pgo_lto::PgoLtoSelection;
use crate::search::scheduler::BestRecipe;

pub struct NewPlan<'a> {
    selection: &'a PgoLtoSelection,
    entries: Vec<PlanEntry>,
}

impl<'a> NewPlan<'a> {
    /// `best_recipes` is parallel to `functions`.
    pub fn new(
        recorded: &RecordedBuild,
        selection: &'a PgoLtoSelection,
        function_table: &FunctionTable,
        functions: &[FunctionSearch],
        best_recipes: &[BestRecipe],
    ) -> NewPlan<'a> {
        let create_entry = |(function, best): (&FunctionSearch, &BestRecipe)| {
            let report = &function_table.entries[function.function_index].report;
            create_plan_entry(recorded, report, best.recipe.clone())
        };
        let mut entries: Vec<_> = (functions.iter().zip(best_recipes))
            .filter(|(_, best)| !best.recipe.is_empty())
            .map(create_entry)
            .collect();
        exclude_same_named_functions(recorded, &mut entries);
        NewPlan { selection, entries }
    }

    /// Returns `None` if the plan has no recipes, or if the build is cancelled.
    pub fn build(
        &self,
        replayer: &BuildReplayer,
        baseline: &BaselineBuild,
    ) -> Result<Option<ObjectOverrides>> {
        let _span = info_span!("build_new_plan").entered();
        if self.entries.is_empty() {
            return Ok(None);
        }
        let units = self.selection.list_sampled_units(replayer.recorded);
        let plan = create_tuned_plan(self.entries.clone());
        let result = build_with_plan(replayer, baseline, &units, &plan, &self.selection.config);
        Ok(catch_cancelled(result)?.map(|build| build.objects))
    }

    pub fn pgo_lto(&self) -> Option<&PgoLtoConfig> {
        Some(&self.selection.config).filter(|config| !config.is_empty())
    }

    /// Returns the plan to write for `chosen`, or `None` to keep the existing one.
    pub fn create_plan_for(&self, chosen: Candidate) -> Option<Plan> {
        let pgo_lto = self.pgo_lto().cloned();
        match chosen {
            Candidate::Existing => None,
            Candidate::Model => Some(create_model_plan()),
            Candidate::Baseline => Some(create_tuned_plan(Vec::new())),
            Candidate::PgoLto => Some(create_tuned_plan(Vec::new()).with_pgo_lto(pgo_lto)),
            Candidate::Tuned => Some(create_tuned_plan(self.entries.clone()).with_pgo_lto(pgo_lto)),
        }
    }
}

/// An entry's file pattern may also match another source that defines a function of the same name.
/// This adds an entry with an empty recipe for each such function.
fn exclude_same_named_functions(recorded: &RecordedBuild, entries: &mut Vec<PlanEntry>) {
    for PlanEntry { name, file, .. } in entries.clone() {
        let Some(pattern) = file else { continue };
        for (source, source_pattern) in recorded.source_patterns.find_unintended_matches(&pattern) {
            let file = Some(source_pattern);
            let has_entry = entries.iter().any(|entry| entry.name == name && entry.file == file);
            if !has_entry && recorded.defines_symbol(source, &name) {
                let recipe = Recipe::default();
                entries.push(PlanEntry { name: name.clone(), file, structural_hash: None, recipe });
            }
        }
    }
}
