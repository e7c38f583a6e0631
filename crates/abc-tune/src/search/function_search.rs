//! One hot function's search, and the attribution of a run's cost to its recipe.

use std::collections::BTreeMap;

use abc_measure::CodeFingerprint;
use abc_plan::Recipe;
use abc_search::{Measurement, NoisyOptimizer, Strategy};

use super::recipe_space::{RecipeSpace, has_inlining_action};

/// The relative standard deviation of a function's time across runs and code layouts, which more
/// samples do not reduce.
const NOISE_FLOOR: f64 = 0.025;

/// Fractions of the reference's cost, by function index.
pub type CostFractions = BTreeMap<usize, f64>;

pub struct FunctionSearch {
    /// The index in the function table.
    pub function_index: usize,
    /// The function's machine code without a recipe.
    pub reference_code: CodeFingerprint,
    /// Identifies the function in the journal.
    pub journal_key: String,
    /// The function's fraction of the reference's cost.
    pub cost_fraction: f64,
    pub optimizer: NoisyOptimizer<RecipeSpace>,
    /// The function indices of the callees that a recipe could inline, directly or transitively.
    pub inlinable_callees: Vec<usize>,
}

/// One function's recipe in one variant.
#[derive(Clone)]
pub struct Proposal {
    /// The index in [`super::scheduler::SearchScheduler::functions`].
    pub search_index: usize,
    pub function_index: usize,
    pub recipe: Recipe,
    /// The function's machine code. Until the variant is built, it is the reference's.
    pub code: CodeFingerprint,
}

/// The profile of one run of one variant.
pub struct FunctionCosts {
    /// By function index, as fractions of the reference's total cost in the same round.
    pub costs: Vec<f64>,
    pub sample_count: f64,
}

/// Returns an optimizer that first proposes the initial recipes of `space`.
pub fn create_optimizer(
    space: RecipeSpace,
    strategy: Strategy,
    seed: u64,
) -> NoisyOptimizer<RecipeSpace> {
    let initial_recipes = space.list_initial_recipes();
    let mut optimizer = NoisyOptimizer::new(space, strategy, seed);
    for recipe in initial_recipes {
        optimizer.suggest_point(recipe);
    }
    optimizer
}

impl FunctionSearch {
    /// Returns the callees whose work `recipe` may move into this function.
    pub fn get_inlined_callees(&self, recipe: &Recipe) -> &[usize] {
        if has_inlining_action(recipe) { &self.inlinable_callees } else { &[] }
    }

    /// Returns the function's cost under `proposal`. The change in its inlined callees' cost is
    /// added, so that work which only moved into the function does not count as a slowdown.
    pub fn attribute_cost(
        &self,
        proposal: &Proposal,
        run: &FunctionCosts,
        reference_fractions: &CostFractions,
    ) -> Measurement {
        let callees = self.get_inlined_callees(&proposal.recipe);
        let callee_cost: f64 = callees.iter().map(|&callee| run.costs[callee]).sum();
        let callee_fraction: f64 = callees.iter().map(|callee| reference_fractions[callee]).sum();
        let group_fraction = self.cost_fraction + callee_fraction;
        // The sample count of the function and its callees has Poisson noise.
        let relative_variance =
            1.0 / (group_fraction * run.sample_count.max(1.0)) + NOISE_FLOOR * NOISE_FLOOR;
        Measurement {
            fingerprint: proposal.code.hash,
            cost: run.costs[self.function_index] + callee_cost - callee_fraction,
            std_error: relative_variance.sqrt() * group_fraction / self.cost_fraction,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulation::{create_function_search, parse_recipe};

    /// Function 0 has 20% of the reference's cost, its callee 1 has 30%, and function 2 the rest.
    fn attribute_cost(actions: &str, costs: [f64; 3], sample_count: f64) -> Measurement {
        let search =
            FunctionSearch { inlinable_callees: vec![1], ..create_function_search(0, 0.2, 0) };
        let (recipe, code) = (parse_recipe(actions), search.reference_code);
        let proposal = Proposal { search_index: 0, function_index: 0, recipe, code };
        let run = FunctionCosts { costs: costs.into(), sample_count };
        search.attribute_cost(&proposal, &run, &[(0, 0.2), (1, 0.3), (2, 0.5)].into())
    }

    #[track_caller]
    fn assert_close(actual: f64, expected: f64) {
        assert!((actual - expected).abs() < 1e-9, "{actual} is not {expected}");
    }

    #[test]
    fn changes_in_other_functions_are_not_attributed_to_a_recipe() {
        assert_close(attribute_cost("clone", [0.15, 0.1, 0.9], 1000.0).cost, 0.15);
    }

    #[test]
    fn work_that_inlining_moves_from_a_callee_is_not_a_slowdown() {
        assert_close(attribute_cost("inline=500", [0.5, 0.0, 0.5], 1000.0).cost, 0.2);
        assert_close(attribute_cost("inline=500", [0.4, 0.0, 0.9], 1000.0).cost, 0.1);
    }

    #[test]
    fn the_error_falls_to_the_noise_floor_with_more_samples_and_includes_the_callees() {
        let get_error = |actions, sample_count| {
            attribute_cost(actions, [0.2, 0.3, 0.5], sample_count).std_error
        };
        // The function has 100 of 500 samples.
        assert_close(get_error("clone", 500.0), 0.1_f64.hypot(NOISE_FLOOR));
        assert_close(get_error("clone", f64::INFINITY), NOISE_FLOOR);
        assert_close(get_error("inline=500", f64::INFINITY), NOISE_FLOOR * 0.5 / 0.2);
    }
}
