//! The interface through which a session gets its recipes and options, and returns its report.

use std::path::{Path, PathBuf};

use abc_plan::env_vars::ReplayMode;
use abc_plan::{
    CategoricalFeatures, FunctionId, FunctionReport, ModuleReport, Recipe, RecipeOrigin, Stage,
};

/// The session's options, other than the recipes.
#[derive(Clone, Copy, Default)]
pub struct SessionOptions {
    /// Set if the tuner or the trainer needs a bitcode snapshot, or compiles from one.
    pub mode: Option<ReplayMode>,
    /// Record each function's [`FunctionId`] in its attributes before the first pass.
    pub tags_functions: bool,
    /// Prevent inexact constant folding, since PGO or LTO will inline differently from the
    /// baseline.
    pub pins_floats: bool,
    /// The link produces a shared library whose symbols can be interposed.
    pub is_interposable: bool,
    /// Record in the report whether PGO and LTO are safe for the module.
    pub reports_pgo_lto_hazards: bool,
    /// Run the IR verifier after each stage.
    pub verifies_ir: bool,
    /// If set, instrument the module instead of optimizing it, with counters from this index on.
    pub first_counter: Option<usize>,
}

/// The source of a session's recipes and predictions. `abc-plugin` implements it. The default
/// methods suit a session that compiles a candidate.
pub trait Advisor {
    fn options(&self) -> SessionOptions;
    /// The absolute path of the source file. `source_file` is the module's `source_filename`, or
    /// `None` for flang, which does not set it to a path.
    fn resolve_source_path(&self, source_file: Option<&Path>) -> PathBuf;
    /// Inspects the initial report before any pass has run, and may terminate the compiler.
    fn check_module(&self, _report: &ModuleReport, _uses_lto: bool) {}
    /// The identifier to record in the function's attributes, if it needs one.
    fn select_tag(&self, _id: FunctionId) -> Option<FunctionId> {
        None
    }
    fn has_plan_entry(&self, id: &FunctionId) -> bool;
    /// Whether a report, the function's recipe or the model needs to know which of abc's own
    /// transformations match. Otherwise their matchers do not run.
    fn needs_transform_matches(&self, id: &FunctionId) -> bool;
    /// The suffix of the internal symbols that a reference object exports to its patches.
    /// `shim/patches.cpp` describes both.
    fn symbol_suffix(&self) -> String {
        String::new()
    }
    /// Returns an unused path for a bitcode snapshot of the module.
    fn create_snapshot_path(&self) -> PathBuf {
        PathBuf::new()
    }
    /// The probability that a function with these `features` is hot.
    fn predict_hotness(&self, _features: &CategoricalFeatures) -> f32 {
        1.0
    }
    /// The probability that a branch with these `features` is taken.
    fn predict_branch_probability(&self, features: &CategoricalFeatures) -> f32;
    /// Selects the actions for `stage`. `function.recipe` holds those of the earlier stages.
    fn select_recipe(&self, function: &FunctionReport, stage: Stage) -> (RecipeOrigin, Recipe);
    /// Called before a function that has a recipe is transformed or compiled.
    fn set_current_function(&mut self, _function: &FunctionReport) {}
    /// Terminates the compiler. The wrapper then logs `reason` and runs the baseline compiler.
    fn request_fallback(&self, reason: &str) -> !;
    fn submit_report(&mut self, report: ModuleReport);
}
