//! Selects each function's recipe from the user's plan, or else from the model.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use abc_llvm::{Advisor, SessionOptions};
use abc_plan::env_vars::PgoLtoCheck;
use abc_plan::{
    Action, ActionFamily, CategoricalFeatures, FunctionId, FunctionReport, ModuleReport, Recipe,
    RecipeOrigin, Stage, env_vars,
};
use abc_policy::{CompileSettings, Episode, Model, ProfilePredictor};

use crate::watchdog::{self, Watchdog};

pub struct PlanOrModelAdvisor {
    settings: CompileSettings,
    watchdog: Watchdog,
    report_directory: Option<PathBuf>,
    pgo_lto_check: Option<PgoLtoCheck>,
}

impl PlanOrModelAdvisor {
    pub fn from_environment() -> PlanOrModelAdvisor {
        let settings = CompileSettings::from_environment();
        let settings =
            settings.unwrap_or_else(|error| watchdog::request_fallback(&format!("{error:#}")));
        PlanOrModelAdvisor {
            report_directory: env_vars::get_path(env_vars::REPORT_DIRECTORY),
            pgo_lto_check: std::env::var(env_vars::PGO_LTO_CHECK)
                .ok()
                .and_then(|name| name.parse().ok()),
            ..PlanOrModelAdvisor::new(settings)
        }
    }

    pub fn new(settings: CompileSettings) -> PlanOrModelAdvisor {
        PlanOrModelAdvisor {
            watchdog: Watchdog::new(settings.timeout),
            settings,
            report_directory: None,
            pgo_lto_check: None,
        }
    }
}

/// Ends the compile, and passes the module's report to the wrapper.
fn exit_with_report(report: &ModuleReport) -> ! {
    let summary = ModuleReport { functions: Vec::new(), ..report.clone() };
    let json = serde_json::to_string(&summary).expect("a report can be serialized");
    watchdog::exit_with_status(env_vars::STATUS_REPORT, &json)
}

impl Advisor for PlanOrModelAdvisor {
    fn options(&self) -> SessionOptions {
        SessionOptions {
            mode: std::env::var(env_vars::REPLAY_MODE).ok().and_then(|mode| mode.parse().ok()),
            tags_functions: self.report_directory.is_some() || self.settings.plan.is_some(),
            pins_floats: env_vars::get_path(env_vars::PIN_FLOATS).is_some(),
            is_interposable: env_vars::get_path(env_vars::INTERPOSABLE).is_some(),
            reports_pgo_lto_hazards: self.report_directory.is_some()
                || self.pgo_lto_check.is_some(),
            verifies_ir: env_vars::get_path(env_vars::VERIFY).is_some(),
            first_counter: std::env::var(env_vars::FIRST_COUNTER)
                .ok()
                .and_then(|index| index.parse().ok()),
        }
    }

    fn check_module(&self, report: &ModuleReport, uses_lto: bool) {
        let must_exit = self.pgo_lto_check.is_some_and(|check| match check {
            PgoLtoCheck::ExitIfUnsafe => {
                report.has_foldable_floats
                    || report.rejects_pgo_lto
                    || (uses_lto && report.rejects_lto)
            }
            PgoLtoCheck::Fingerprint => !report.has_foldable_floats,
        });
        if must_exit {
            exit_with_report(report);
        }
    }

    /// A tag can end up in an LTO object, so it must not contain the absolute source path.
    fn select_tag(&self, id: FunctionId) -> Option<FunctionId> {
        if self.report_directory.is_some() {
            return Some(id);
        }
        Some(FunctionId { file: self.settings.plan.as_ref()?.find_entry(&id)?.path_suffix(), ..id })
    }

    fn has_plan_entry(&self, id: &FunctionId) -> bool {
        self.settings.plan.as_ref().is_some_and(|plan| plan.find_entry(id).is_some())
    }

    fn needs_transform_matches(&self, id: &FunctionId) -> bool {
        let CompileSettings { plan, model, .. } = &self.settings;
        let recipe = plan.iter().flat_map(|plan| {
            plan.find_entry(id).map(|entry| &entry.recipe).or(plan.default.as_ref())
        });
        self.report_directory.is_some()
            || model.as_ref().is_some_and(Model::depends_on_transforms)
            || recipe
                .flat_map(|recipe| recipe.iter())
                .any(|action| action.family() == ActionFamily::Transform)
    }

    fn symbol_suffix(&self) -> String {
        std::env::var(env_vars::SYMBOL_SUFFIX).unwrap_or_default()
    }

    fn create_snapshot_path(&self) -> PathBuf {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("{}-{}.bc", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        self.report_directory.clone().unwrap_or_default().join(name)
    }

    fn resolve_source_path(&self, source_file: Option<&Path>) -> PathBuf {
        let last_argument = || std::env::args_os().last().unwrap_or_default().into();
        let file = source_file.map_or_else(last_argument, PathBuf::from);
        abc_support::paths::normalize(&std::path::absolute(&file).unwrap_or(file))
    }

    fn predict_hotness(&self, features: &CategoricalFeatures) -> f32 {
        ProfilePredictor::embedded().hotness.predict_probability(features)
    }

    fn predict_branch_probability(&self, features: &CategoricalFeatures) -> f32 {
        ProfilePredictor::embedded().branches.predict_probability(features)
    }

    fn select_recipe(&self, function: &FunctionReport, stage: Stage) -> (RecipeOrigin, Recipe) {
        let CompileSettings { plan, model, disabled, .. } = &self.settings;
        if let Some(recipe) = plan.as_ref().and_then(|plan| plan.select_recipe(&function.id)) {
            let enabled = recipe.iter().copied().filter(|&action| !disabled.contains(action));
            return (RecipeOrigin::Plan, enabled.collect());
        }
        let Some((_, policy)) = model.as_ref().and_then(|model| model.select_policy(function))
        else {
            return (RecipeOrigin::Baseline, Recipe::default());
        };
        let recipe = function.recipe.clone();
        let mut episode =
            Episode { features: &function.features, stage, recipe, disabled: *disabled };
        policy.decide_stage(&mut episode);
        (RecipeOrigin::Model, episode.recipe)
    }

    fn set_current_function(&mut self, function: &FunctionReport) {
        self.watchdog.set_current_function(function);
    }

    fn request_fallback(&self, reason: &str) -> ! {
        watchdog::request_fallback(reason)
    }

    fn submit_report(&mut self, mut report: ModuleReport) {
        if self.pgo_lto_check == Some(PgoLtoCheck::Fingerprint) {
            exit_with_report(&report);
        }
        report
            .disabled
            .extend(Action::all().filter(|&action| self.settings.disabled.contains(action)));
        if let Some(Err(error)) =
            self.report_directory.as_ref().map(|directory| report.write_into(directory))
        {
            watchdog::request_fallback(&format!("cannot write the module's report: {error:#}"));
        }
    }
}
