//! The ways of building one program for comparison, and the plugin's reports of such a build.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use abc_plan::{FunctionReport, ModuleReport, PgoLtoConfig, Plan, PlanEntry, Recipe, env_vars};
use anyhow::Result;

#[derive(Clone, Copy)]
pub enum BuildMode<'a> {
    /// With no model and no plan.
    Baseline,
    /// With the inherited `ABC_*` variables, or else the built-in model.
    Default,
    /// With only these recipes, and with these PGO and LTO settings.
    WithEntries(&'a [PlanEntry], Option<&'a PgoLtoConfig>),
    /// The baseline, with this `-fsanitize` list.
    Sanitized(&'a str),
}

impl BuildMode<'_> {
    /// `report_directory` must be empty. It receives the plugin's reports, the fallback log and any
    /// plan.
    pub fn configure_command(self, command: &mut Command, report_directory: &Path) -> Result<()> {
        command.env(env_vars::LOG, report_directory.join("log"));
        match self {
            BuildMode::Baseline => command.env_remove(env_vars::PLAN).env(env_vars::MODEL, "off"),
            BuildMode::Default => command.env(env_vars::REPORT_DIRECTORY, report_directory),
            BuildMode::WithEntries(entries, pgo_lto) => {
                let plan = Plan::new(Some(Recipe::default()), entries.to_vec());
                let plan_path = report_directory.join("plan.toml");
                fs::write(&plan_path, plan.with_pgo_lto(pgo_lto.cloned()).to_toml()?)?;
                command.env(env_vars::PLAN, plan_path);
                command.env(env_vars::REPORT_DIRECTORY, report_directory)
            }
            BuildMode::Sanitized(sanitizers) => {
                BuildMode::Baseline.configure_command(command, report_directory)?;
                command.env(env_vars::SANITIZE, sanitizers)
            }
        };
        Ok(())
    }
}

/// Returns every function of the build, including those that were fully inlined.
pub fn read_function_reports(report_directory: &Path) -> Result<Vec<FunctionReport>> {
    let modules = ModuleReport::read_all(report_directory)?.into_iter();
    Ok(modules
        .flat_map(|module| module.functions.into_iter().chain(module.fully_inlined))
        .collect())
}

/// Returns one entry for each file and function name that has a non-empty recipe.
pub fn create_plan_entries<'a>(
    recipes: impl Iterator<Item = (&'a FunctionReport, Recipe)>,
) -> Vec<PlanEntry> {
    let recipes_by_function: BTreeMap<_, _> = recipes
        .filter(|(_, recipe)| !recipe.is_empty())
        .map(|(function, recipe)| ((&function.id.file, &function.id.name), recipe))
        .collect();
    let create_entry = |((file, name), recipe): ((&PathBuf, &String), Recipe)| PlanEntry {
        name: name.clone(),
        file: Some(file.clone()),
        structural_hash: None,
        recipe,
    };
    recipes_by_function.into_iter().map(create_entry).collect()
}

/// Returns the entries that reproduce the recipes which `functions` were compiled with.
pub fn create_replay_entries(functions: &[FunctionReport]) -> Vec<PlanEntry> {
    create_plan_entries(functions.iter().map(|function| (function, function.recipe.clone())))
}
