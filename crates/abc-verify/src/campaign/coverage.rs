//! Records which functions a run executes. A recipe counts as tested only if its function ran.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use abc_measure::read_function_addresses;
use abc_plan::{Action, ActionFamily, FunctionReport, Recipe};
use anyhow::Result;

pub const LIBRARY_SOURCE: &str = include_str!("coverage.c");
/// The environment variable that gives the library the path of the breakpoint file.
const BREAKPOINTS_VARIABLE: &str = "ABC_COVERAGE_FILE";
/// The size of the library's `struct Breakpoint`, and the offset of its `was_hit` field.
const BREAKPOINT_SIZE: usize = 16;
const WAS_HIT_OFFSET: usize = 8;

pub struct FunctionCoverage {
    breakpoints_path: PathBuf,
    /// The recipe of the function at each breakpoint.
    recipes: Vec<Recipe>,
}

impl FunctionCoverage {
    /// Writes a breakpoint for each function that has a recipe. Static functions that share a name
    /// are indistinguishable, so they are left out unless their recipes are equal.
    pub fn new(executable: &Path, functions: &[FunctionReport]) -> Result<FunctionCoverage> {
        let effective_recipes: Vec<_> = functions.iter().map(list_effective_actions).collect();
        let mut recipes_by_symbol: HashMap<&str, Option<&Recipe>> = HashMap::new();
        for (FunctionReport { symbol, .. }, recipe) in functions.iter().zip(&effective_recipes) {
            let unique_recipe = recipes_by_symbol.entry(symbol).or_insert(Some(recipe));
            *unique_recipe = unique_recipe.filter(|&other| other == recipe && !recipe.is_empty());
        }
        let find_recipe = |symbol: &str| recipes_by_symbol.get(symbol).copied().flatten();
        let mut breakpoints: Vec<_> = read_function_addresses(executable)?
            .into_iter()
            .filter_map(|(address, symbol)| Some((address, find_recipe(&symbol.name)?)))
            .collect();
        breakpoints.dedup_by_key(|&mut (address, _)| address);
        let breakpoints_path = executable.with_extension("breakpoints");
        // Widening an address to 16 bytes zeroes the other fields of its struct.
        let bytes = breakpoints.iter().flat_map(|&(address, _)| u128::from(address).to_le_bytes());
        fs::write(&breakpoints_path, bytes.collect::<Vec<u8>>())?;
        let recipes = breakpoints.into_iter().map(|(_, recipe)| recipe.clone()).collect();
        Ok(FunctionCoverage { breakpoints_path, recipes })
    }

    /// Makes `workload` preload the coverage `library`.
    pub fn attach(&self, workload: &mut Command, library: &Path) {
        workload.env("LD_PRELOAD", library).env(BREAKPOINTS_VARIABLE, &self.breakpoints_path);
    }

    /// Returns the recipe of each function that was executed.
    pub fn read_covered_recipes(self) -> Result<Vec<Recipe>> {
        let bytes = fs::read(&self.breakpoints_path)?;
        let was_hit =
            bytes.chunks(BREAKPOINT_SIZE).map(|breakpoint| breakpoint[WAS_HIT_OFFSET] != 0);
        let recipes = self.recipes.into_iter().zip(was_hit);
        Ok(recipes.filter_map(|(recipe, was_hit)| was_hit.then_some(recipe)).collect())
    }
}

/// The function's actions without their sites. A transformation counts only if it rewrote a site.
fn list_effective_actions(function: &FunctionReport) -> Recipe {
    let is_effective = |action: &Action| {
        action.family() != ActionFamily::Transform || function.rewrites.contains(action)
    };
    function.recipe.iter().map(|action| action.with_site(None)).filter(is_effective).collect()
}
