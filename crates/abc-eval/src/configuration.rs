//! The ways of building a program with abc that can be evaluated.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use abc_corpus::{BaselineCompilation, ProgramBuilder};
use abc_measure::function_table::FunctionEntry;
use abc_plan::{ActionSet, Plan, Recipe, env_vars};
use abc_policy::Model;
use anyhow::Result;

/// Takes the baseline functions of one source file, and returns a recipe for each.
pub type Planner<'a> = &'a (dyn Fn(&[FunctionEntry]) -> Vec<Recipe> + Sync);

/// Environment variables for the compiler wrapper.
pub(crate) type WrapperEnvironment = Vec<(&'static str, OsString)>;

pub enum BuildConfiguration<'a> {
    /// A model chooses the recipes.
    Model {
        /// `None` selects the built-in model, and `off` no model.
        path: Option<PathBuf>,
        /// A comma-separated list, as for `ABC_DISABLE`.
        disabled_actions: Option<String>,
    },
    /// Every function gets the same recipe.
    Fixed(Recipe),
    /// A callback chooses the recipes.
    Planned(Planner<'a>),
}

impl fmt::Display for BuildConfiguration<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            BuildConfiguration::Model { path, disabled_actions } => {
                write!(f, "{}", path.as_deref().unwrap_or(Path::new("abc")).display())?;
                disabled_actions.iter().try_for_each(|actions| write!(f, " without {actions}"))
            }
            BuildConfiguration::Fixed(recipe) => write!(f, "fixed: {recipe}"),
            BuildConfiguration::Planned(_) => write!(f, "planned"),
        }
    }
}

impl BuildConfiguration<'_> {
    /// Returns the variables that select this configuration. If it needs a plan, that is written to
    /// `plan_path`. Only [`BuildConfiguration::Planned`] calls `build_baseline`.
    pub(crate) fn prepare_environment(
        &self,
        builder: &ProgramBuilder,
        plan_path: PathBuf,
        build_baseline: impl FnOnce() -> Result<BaselineCompilation>,
    ) -> Result<WrapperEnvironment> {
        let plan = match self {
            BuildConfiguration::Model { path, disabled_actions } => {
                return create_model_environment(path.as_deref(), disabled_actions.as_deref());
            }
            BuildConfiguration::Fixed(recipe) => Plan::new(Some(recipe.clone()), Vec::new()),
            BuildConfiguration::Planned(planner) => {
                build_plan(planner, builder, &build_baseline()?)
            }
        };
        plan.save(&plan_path)?;
        Ok(vec![(env_vars::PLAN, plan_path.into())])
    }
}

/// Validates both settings, so that an error in them is reported before any compile.
fn create_model_environment(
    model_path: Option<&Path>,
    disabled_actions: Option<&str>,
) -> Result<WrapperEnvironment> {
    let mut environment = WrapperEnvironment::new();
    match model_path {
        None => {}
        Some(path) if path.as_os_str() == "off" => environment.push((env_vars::MODEL, path.into())),
        Some(path) => {
            Model::load(path)?;
            environment.push((env_vars::MODEL, std::path::absolute(path)?.into()));
        }
    }
    if let Some(actions) = disabled_actions {
        actions.parse::<ActionSet>()?;
        environment.push((env_vars::DISABLE, actions.into()));
    }
    Ok(environment)
}

fn build_plan(planner: Planner, builder: &ProgramBuilder, baseline: &BaselineCompilation) -> Plan {
    let functions = &baseline.function_table.entries;
    let recipes = functions.chunk_by(|a, b| a.object_index == b.object_index).flat_map(planner);
    let entries = recipes
        .enumerate()
        .filter(|(_, recipe)| !recipe.is_empty())
        .map(|(table_index, recipe)| baseline.create_plan_entry(builder, table_index, &recipe));
    Plan::new(Some(Recipe::default()), entries.collect())
}
