//! The interface between the interactive environment and its reward back ends.

use std::path::PathBuf;

use abc_plan::{Features, Plan, PlanEntry, Recipe};
use anyhow::Result;

/// A function that an episode can optimise.
pub struct EnvironmentFunction {
    /// Identifies the function in a plan. Its recipe is empty.
    pub entry: PlanEntry,
    pub source: PathBuf,
    /// Its machine code size when the baseline compiler compiles its whole file.
    pub baseline_bytes: u32,
    pub(super) features: Features,
}

/// The measured effect of a recipe on a function.
#[derive(Clone, Copy, Default)]
pub struct RecipeScore {
    /// The relative reduction of its code size or its time.
    pub reduction: f64,
    /// Its code size. Only the size objective reports it.
    pub bytes: Option<u32>,
}

/// A `function_index` refers to the list of functions that was created with the scorer.
pub trait RecipeScorer: Send {
    /// The inner error means that the recipe is invalid, and the outer one that the scorer failed.
    fn score_recipe(
        &mut self,
        function_index: usize,
        recipe: &Recipe,
    ) -> Result<Result<RecipeScore, String>>;

    /// Returns those of `function_indices` that `plan` also improves in a compile of the whole file.
    fn confirm_improvements(
        &self,
        function_indices: Vec<usize>,
        _plan: &Plan,
    ) -> Result<Vec<usize>> {
        Ok(function_indices)
    }
}
