//! Combines the functions' proposals into variants, and passes each run's costs back to their searches.
//!
//! A recipe that inlines is timed together with the function's callees, so the callees' own
//! proposals cannot be in the same variant.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;

use abc_plan::Recipe;
use abc_search::{CostEstimate, FailureKind, JournalEntry, Measurement};

use super::function_search::{CostFractions, FunctionCosts, FunctionSearch, Proposal};
use super::recipe_space::{has_clone_action, has_inlining_action};
use crate::config::Objective;

/// A function's compile time is estimated as its code size plus this constant.
const FIXED_COMPILE_COST_BYTES: f64 = 500.0;
/// A function's density is its cost fraction divided by its compile time. A function with at least
/// this multiple of the mean density is in every variant, and the others in proportionally fewer.
const FULL_RATE_DENSITY_RATIO: f64 = 0.8;
/// Every function is in at least one of this many variants.
const MAX_SCHEDULING_INTERVAL: f64 = 6.0;

struct SchedulingState {
    /// The fraction of the variants that include the function.
    rate: f64,
    /// Increases by `rate` with each variant. The function is included when it reaches 1.
    accumulator: f64,
    /// Whether its last proposal was deferred by an inlining conflict.
    was_deferred: bool,
}

#[derive(Clone, Default)]
pub struct BestRecipe {
    pub recipe: Recipe,
    /// The relative change of the function's cost.
    pub estimate: CostEstimate,
}

pub struct SearchScheduler {
    objective: Objective,
    pub functions: Vec<FunctionSearch>,
    /// Parallel to `functions`.
    scheduling_states: Vec<SchedulingState>,
    /// The running mean over `reference_run_count` runs of the reference.
    reference_fractions: CostFractions,
    reference_run_count: f64,
    pub variant_count: usize,
    pub failure_counts: BTreeMap<FailureKind, usize>,
    /// The trials that are not yet in the journal.
    unsaved_entries: Vec<JournalEntry>,
}

impl SearchScheduler {
    pub fn new(
        objective: Objective,
        functions: Vec<FunctionSearch>,
        reference_fractions: CostFractions,
    ) -> SearchScheduler {
        let estimate_compile_cost = |function: &FunctionSearch| {
            FIXED_COMPILE_COST_BYTES + f64::from(function.reference_code.size)
        };
        let mean_density = functions.iter().map(|function| function.cost_fraction).sum::<f64>()
            / functions.iter().map(estimate_compile_cost).sum::<f64>();
        let create_state = |function: &FunctionSearch| {
            let density = function.cost_fraction / estimate_compile_cost(function);
            let rate = density / (FULL_RATE_DENSITY_RATIO * mean_density);
            SchedulingState {
                rate: rate.clamp(1.0 / MAX_SCHEDULING_INTERVAL, 1.0),
                // The first variant includes every function.
                accumulator: 1.0 - f64::EPSILON,
                was_deferred: false,
            }
        };
        SearchScheduler {
            objective,
            scheduling_states: functions.iter().map(create_state).collect(),
            functions,
            reference_fractions,
            reference_run_count: 1.0,
            variant_count: 0,
            failure_counts: BTreeMap::new(),
            unsaved_entries: Vec::new(),
        }
    }

    /// Adds an earlier run's trials. It skips those of unknown functions or actions.
    pub fn resume_from_journal(&mut self, entries: &[JournalEntry]) {
        let mut optimizers: HashMap<_, _> = (self.functions.iter_mut())
            .map(|function| (function.journal_key.as_str(), &mut function.optimizer))
            .collect();
        for entry in entries {
            if let Some(optimizer) = optimizers.get_mut(entry.target_key.as_str())
                && let Ok(recipe) = entry.point.parse()
            {
                optimizer.observe(&recipe, entry.outcome);
            }
        }
    }

    pub fn drain_new_entries(&mut self) -> Vec<JournalEntry> {
        mem::take(&mut self.unsaved_entries)
    }

    /// Returns one proposal for each function that is scheduled in the next variant. With
    /// `is_refining`, the proposals simplify or repeat the best recipes instead of exploring.
    pub fn propose_variant(&mut self, is_refining: bool) -> Vec<Proposal> {
        self.variant_count += 1;
        let mut proposals = Vec::new();
        for (search_index, function) in self.functions.iter_mut().enumerate() {
            let state = &mut self.scheduling_states[search_index];
            state.accumulator += state.rate;
            if state.accumulator >= 1.0 {
                state.accumulator -= 1.0;
                let optimizer = &mut function.optimizer;
                let recipe =
                    if is_refining { optimizer.propose_refinement() } else { optimizer.propose() };
                proposals.push(create_proposal(search_index, function, recipe));
            }
        }
        self.defer_inlining_conflicts(proposals)
    }

    /// Removes each proposal whose function or inlined callees overlap those of an earlier one. It
    /// is queued again, and has priority in the next variant.
    fn defer_inlining_conflicts(&mut self, mut proposals: Vec<Proposal>) -> Vec<Proposal> {
        proposals
            .sort_by_key(|proposal| !self.scheduling_states[proposal.search_index].was_deferred);
        let mut claimed_functions = BTreeSet::new();
        proposals.retain(|proposal| {
            let function = &mut self.functions[proposal.search_index];
            let mut group = function.get_inlined_callees(&proposal.recipe).to_vec();
            group.push(function.function_index);
            let has_conflict = group.iter().any(|index| claimed_functions.contains(index));
            self.scheduling_states[proposal.search_index].was_deferred = has_conflict;
            if has_conflict {
                function.optimizer.suggest_point(proposal.recipe.clone());
            } else {
                claimed_functions.extend(group);
            }
            !has_conflict
        });
        proposals
    }

    /// Whether a built variant has machine code that was never measured, or a recipe that was
    /// proposed again for re-timing. If not, each recipe inherits the measurements of its code.
    pub fn needs_measurement(&mut self, proposals: &[Proposal]) -> bool {
        let is_informative = |Proposal { search_index, recipe, code, .. }: &Proposal| {
            let optimizer = &self.functions[*search_index].optimizer;
            let can_be_retimed = self.objective == Objective::Speed && !recipe.is_empty();
            !optimizer.has_measured_fingerprint(code.hash)
                || (can_be_retimed && optimizer.has_measured_point(recipe))
        };
        if proposals.iter().any(is_informative) {
            return true;
        }
        for Proposal { search_index, recipe, code, .. } in proposals {
            self.functions[*search_index].optimizer.record_equivalent_point(recipe, code.hash);
        }
        false
    }

    /// Records a trial of the empty recipe for every function.
    pub fn record_reference_run(&mut self, run: &FunctionCosts) {
        let proposals: Vec<_> = (self.functions.iter().enumerate())
            .map(|(index, function)| create_proposal(index, function, Recipe::default()))
            .collect();
        self.record_result(&proposals, Ok(run));
        self.reference_run_count += 1.0;
        for (&function_index, mean) in &mut self.reference_fractions {
            *mean += (run.costs[function_index] - *mean) / self.reference_run_count;
        }
    }

    /// Records a trial for each of a variant's proposals.
    pub fn record_result(
        &mut self,
        proposals: &[Proposal],
        result: Result<&FunctionCosts, FailureKind>,
    ) {
        if let Err(failure) = result {
            *self.failure_counts.entry(failure).or_default() += 1;
        }
        for proposal @ Proposal { recipe, code, .. } in proposals {
            let function = &mut self.functions[proposal.search_index];
            let outcome = result.map(|run| match self.objective {
                Objective::Size => {
                    Measurement { fingerprint: code.hash, cost: code.size.into(), std_error: 0.0 }
                }
                Objective::Speed => {
                    function.attribute_cost(proposal, run, &self.reference_fractions)
                }
            });
            function.optimizer.observe(recipe, outcome);
            // A real build also has the clone's fallback body, which a variant does not optimise.
            let fallback_size = u32::from(has_clone_action(recipe)) * function.reference_code.size;
            self.unsaved_entries.push(JournalEntry {
                target_key: function.journal_key.clone(),
                point: recipe.to_comma_separated(),
                outcome,
                code_size: code.size + fallback_size,
            });
        }
    }

    /// Estimates the speedup over the reference of all best recipes together.
    pub fn estimate_speedup(&mut self) -> f64 {
        let best_recipes = self.select_best_recipes();
        let cost_changes = (self.functions.iter().zip(best_recipes))
            .map(|(function, best)| function.cost_fraction * best.estimate.change);
        1.0 / (1.0 + cost_changes.sum::<f64>())
    }

    /// Returns the best recipe of each of `functions`. Inlining a callee bypasses the callee's own
    /// recipe, so a recipe that inlines must save more than the callees' recipes do.
    pub fn select_best_recipes(&mut self) -> Vec<BestRecipe> {
        let select_best = |function: &mut FunctionSearch, allows_inlining: bool| {
            let is_allowed = |recipe: &Recipe| allows_inlining || !has_inlining_action(recipe);
            let (recipe, estimate) = function.optimizer.select_best(is_allowed);
            BestRecipe { recipe, estimate }
        };
        let mut best_recipes: Vec<_> =
            self.functions.iter_mut().map(|function| select_best(function, false)).collect();
        let savings: HashMap<usize, f64> = (self.functions.iter().zip(&best_recipes))
            .map(|(function, best)| {
                (function.function_index, -best.estimate.change * function.cost_fraction)
            })
            .collect();
        for (function, best) in self.functions.iter_mut().zip(&mut best_recipes) {
            let unrestricted = select_best(function, true);
            let inlining_saving =
                (best.estimate.change - unrestricted.estimate.change) * function.cost_fraction;
            let callee_saving: f64 =
                function.inlinable_callees.iter().filter_map(|callee| savings.get(callee)).sum();
            if has_inlining_action(&unrestricted.recipe) && inlining_saving > callee_saving {
                *best = unrestricted;
            }
        }
        best_recipes
    }
}

fn create_proposal(search_index: usize, function: &FunctionSearch, recipe: Recipe) -> Proposal {
    let (function_index, code) = (function.function_index, function.reference_code);
    Proposal { search_index, function_index, recipe, code }
}

#[cfg(test)]
mod tests {
    use abc_measure::CodeFingerprint;

    use super::*;
    use crate::simulation::{compute_fingerprint, create_function_search, parse_recipe};

    const INLINE: &str = "inline=500";

    /// Function 0 can inline function 1.
    fn create_scheduler(objective: Objective, fractions: [f64; 2]) -> SearchScheduler {
        let mut functions = [0, 1].map(|index| create_function_search(index, fractions[index], 0));
        functions[0].inlinable_callees = vec![1];
        SearchScheduler::new(
            objective,
            functions.into(),
            fractions.into_iter().enumerate().collect(),
        )
    }

    fn create_built_proposal(index: usize, actions: &str) -> Proposal {
        let recipe = parse_recipe(actions);
        Proposal {
            search_index: index,
            function_index: index,
            code: compute_fingerprint(&recipe),
            recipe,
        }
    }

    fn create_run(costs: [f64; 2]) -> FunctionCosts {
        FunctionCosts { costs: costs.into(), sample_count: 1e6 }
    }

    #[test]
    fn a_function_with_a_small_cost_fraction_is_in_one_of_six_variants() {
        let mut scheduler = create_scheduler(Objective::Speed, [0.99, 0.01]);
        let mut proposal_counts = [0, 0];
        for _ in 0..57 {
            for proposal in scheduler.propose_variant(false) {
                proposal_counts[proposal.function_index] += 1;
            }
        }
        assert_eq!(proposal_counts, [57, 10]);
    }

    #[test]
    fn an_inlining_recipe_and_its_callee_alternate() {
        let mut scheduler = create_scheduler(Objective::Speed, [0.5, 0.5]);
        let mut list_scheduled = |caller_actions| {
            let proposals =
                vec![create_built_proposal(0, caller_actions), create_built_proposal(1, "clone")];
            let scheduled = scheduler.defer_inlining_conflicts(proposals);
            scheduled.iter().map(|proposal| proposal.function_index).collect::<Vec<_>>()
        };
        assert_eq!(list_scheduled("clone"), [0, 1]);
        assert_eq!([INLINE; 3].map(list_scheduled), [[0], [1], [0]]);
    }

    #[test]
    fn an_inlining_recipe_must_save_more_than_the_callees_own_recipe() {
        let select_caller_recipe = |callee_cost| {
            let mut scheduler = create_scheduler(Objective::Speed, [0.5, 0.5]);
            for _ in 0..20 {
                scheduler.record_reference_run(&create_run([0.5, 0.5]));
                // Inlining saves 0.1 of the total cost.
                scheduler.record_result(
                    &[create_built_proposal(0, INLINE)],
                    Ok(&create_run([0.9, 0.0])),
                );
                let callee_run = create_run([0.5, callee_cost]);
                scheduler.record_result(&[create_built_proposal(1, "clone")], Ok(&callee_run));
            }
            scheduler.select_best_recipes().remove(0).recipe
        };
        assert_eq!(select_caller_recipe(0.45), parse_recipe(INLINE));
        assert_eq!(select_caller_recipe(0.3), Recipe::default());
    }

    #[test]
    fn known_machine_code_is_timed_again_only_for_a_repeated_recipe_with_noisy_costs() {
        for (objective, is_retimed) in [(Objective::Speed, true), (Objective::Size, false)] {
            let mut scheduler = create_scheduler(objective, [0.5, 0.5]);
            let clone = [create_built_proposal(0, "clone")];
            assert!(scheduler.needs_measurement(&clone));
            scheduler.record_result(&clone, Ok(&create_run([0.4, 0.5])));
            assert_eq!(scheduler.needs_measurement(&clone), is_retimed);
            let same_code =
                Proposal { code: clone[0].code, ..create_built_proposal(0, "clone,weights") };
            assert!(!scheduler.needs_measurement(&[same_code]));
        }
    }

    #[test]
    fn the_size_objective_ranks_recipes_by_bytes_and_not_by_time() {
        let mut scheduler = create_scheduler(Objective::Size, [0.5, 0.5]);
        scheduler.record_reference_run(&create_run([0.5, 0.5]));
        for (actions, size, time) in [("lsr=off", 300, 0.9), ("unroll=2", 500, 0.1)] {
            let mut proposal = create_built_proposal(0, actions);
            proposal.code = CodeFingerprint { size, ..proposal.code };
            scheduler.record_result(&[proposal], Ok(&create_run([time, 0.5])));
        }
        assert_eq!(scheduler.select_best_recipes()[0].recipe, parse_recipe("lsr=off"));
    }
}
