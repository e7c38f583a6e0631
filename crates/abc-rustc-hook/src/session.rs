//! Applies a module's recipes at the middle and backend stages, and writes its report.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex};

use abc_plan::rust::{HookRequest, STATUS_FOLDABLE_FLOATS, STATUS_OPTIMIZING};
use abc_plan::{
    Action, Features, FunctionId, FunctionReport, ModuleReport, Recipe, RecipeOrigin, Stage,
    env_vars,
};

use crate::analysis::{
    CallGraph, add_search_features, compute_guards, has_ambiguous_zero, has_foldable_floats,
};
use crate::ir::{Function, Module};
use crate::transform::apply_effect;

/// The inliner and the simplifier, without the vectorizer.
const SIMPLIFICATION_PIPELINE: &str = "thinlto-pre-link<O2>";
/// Deletes a module's definitions.
const DISCARDING_PIPELINE: &str = "internalize,globaldce";
const NEVER_POISONED: &str = "the lock is never poisoned, since a panic aborts the process";

/// A panic aborts rustc, and the wrapper then runs rustc again without the hook.
pub static SESSION: LazyLock<Session> = LazyLock::new(|| {
    let path = env_vars::get_path(env_vars::RUSTC_HOOK).expect("the wrapper sets ABC_RUSTC_HOOK");
    let bytes = fs::read(path).expect("the wrapper holds the request open");
    let request = serde_json::from_slice(&bytes).expect("the wrapper writes valid JSON");
    Session { request, modules: Mutex::default(), is_rejected: AtomicBool::new(false) }
});

/// The kinds of pipeline that rustc runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LtoPhase {
    /// An LTO pipeline follows. It may be the ThinLTO between the codegen units of one crate.
    PreLink,
    /// The LTO pipeline. Its input is already simplified.
    PostLink,
    /// The only pipeline for its module, as with `codegen-units = 1`.
    NoLto,
}

pub struct Session {
    request: HookRequest,
    /// Keyed by module identifier, since rustc moves modules between threads and contexts.
    modules: Mutex<HashMap<String, ModuleState>>,
    /// The wrapper will compile the crate again, without the plan's PGO and LTO.
    is_rejected: AtomicBool,
}

#[derive(Default)]
struct ModuleState {
    /// A profile or LTO could change one of its float results.
    has_unstable_floats: bool,
    may_transform: bool,
    /// The middle-stage actions that were applied, by symbol.
    applied: HashMap<String, Recipe>,
}

impl Session {
    pub fn write_status(&self, line: &str) {
        let file = File::options().append(true).open(&self.request.status_path);
        file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()))
            .expect("the wrapper holds the status file open");
    }

    /// Runs the middle stage, before the last of rustc's IR pipelines.
    pub fn prepare_optimization(&self, module: Module, phase: LtoPhase) {
        self.write_status(STATUS_OPTIMIZING);
        let has_foldable_floats = module.list_definitions().any(has_foldable_floats);
        let has_unstable_floats =
            has_foldable_floats || module.list_definitions().any(has_ambiguous_zero);
        if has_unstable_floats && self.request.rejects_foldable_floats {
            self.write_status(STATUS_FOLDABLE_FLOATS);
            self.is_rejected.store(true, Ordering::Relaxed);
        }
        if self.is_rejected.load(Ordering::Relaxed) {
            // An empty module compiles quickly. Exiting here instead would leak the jobserver
            // tokens that rustc holds.
            return module.run_passes(DISCARDING_PIPELINE);
        }
        let may_transform = !has_foldable_floats
            && (phase == LtoPhase::PostLink
                || (phase == LtoPhase::NoLto && !self.request.has_profile));
        let mut state = ModuleState { has_unstable_floats, may_transform, applied: HashMap::new() };
        let has_actions = |function| {
            let recipe = self.find_recipe(&self.identify_function(module, function));
            recipe.is_some_and(|recipe| {
                recipe.actions_at(Stage::Middle).any(|action| self.is_enabled(action))
            })
        };
        if may_transform && module.list_definitions().any(has_actions) {
            if phase == LtoPhase::NoLto {
                module.run_passes(SIMPLIFICATION_PIPELINE);
            }
            let functions: Vec<_> = module.list_definitions().collect();
            let graph = CallGraph::new(&functions);
            for function in functions.into_iter().filter(|&function| has_actions(function)) {
                let guards = compute_guards(function, graph.may_transform(function));
                let applied = self.apply_stage(Stage::Middle, module, function, &guards, &graph);
                state.applied.insert(function.get_name(), applied);
            }
        }
        self.modules.lock().expect(NEVER_POISONED).insert(module.get_identifier(), state);
    }

    /// Runs the backend stage, and writes the report.
    pub fn prepare_code_generation(&self, module: Module) {
        if self.request.plan.is_none() && self.request.report_directory.is_none() {
            return;
        }
        let state = self.modules.lock().expect(NEVER_POISONED).remove(&module.get_identifier());
        let mut state = state.unwrap_or_default();
        let functions: Vec<_> = module.list_definitions().collect();
        let graph = CallGraph::new(&functions);
        let mut report = ModuleReport {
            file: self.get_crate_name(module),
            disabled: Action::all().filter(|&action| !self.is_enabled(action)).collect(),
            has_foldable_floats: state.has_unstable_floats,
            ..ModuleReport::default()
        };
        for function in functions {
            let id = self.identify_function(module, function);
            let requested = self.find_recipe(&id);
            if requested.is_none_or(|recipe| recipe.is_empty())
                && self.request.report_directory.is_none()
            {
                continue;
            }
            let may_transform = state.may_transform && graph.may_transform(function);
            let mut features = compute_guards(function, may_transform);
            let inlinable = add_search_features(function, &graph, &mut features);
            let symbol = function.get_name();
            let middle = state.applied.remove(&symbol).unwrap_or_default();
            let backend = self.apply_stage(Stage::Backend, module, function, &features, &graph);
            let recipe: Recipe = middle.iter().chain(backend.iter()).copied().collect();
            let rejected = requested.into_iter().flat_map(|requested| requested.iter().copied());
            report.functions.push(FunctionReport {
                id,
                symbol,
                cpu_name: function.get_string_attribute("target-cpu").unwrap_or_default(),
                features,
                origin: if requested.is_some() {
                    RecipeOrigin::Plan
                } else {
                    RecipeOrigin::Baseline
                },
                rejected: rejected.filter(|action| !recipe.contains(action)).collect(),
                recipe,
                inlinable_callees: inlinable,
                sites: Vec::new(),
                rewrites: Vec::new(),
            });
        }
        if let Some(directory) = &self.request.report_directory {
            report.write_into(Path::new(directory)).expect("the report directory is writable");
        }
    }

    /// Returns the actions that were applied.
    fn apply_stage(
        &self,
        stage: Stage,
        module: Module,
        function: Function,
        guards: &Features,
        graph: &CallGraph,
    ) -> Recipe {
        let mut applied = Recipe::default();
        let recipe = self.find_recipe(&self.identify_function(module, function));
        for action in recipe.into_iter().flat_map(|recipe| recipe.actions_at(stage)) {
            let is_allowed = self.is_enabled(action)
                && action.is_legal_for(guards)
                && !function.has_attribute("optnone");
            if let Some(effect) = action.get_rust_effect().filter(|_| is_allowed) {
                apply_effect(effect, function, graph);
                applied.push(action);
            }
        }
        applied
    }

    fn is_enabled(&self, action: Action) -> bool {
        !self.request.disabled.contains(&action)
    }

    fn find_recipe(&self, id: &FunctionId) -> Option<&Recipe> {
        self.request.plan.as_ref()?.find_recipe(id)
    }

    /// ThinLTO appends `.llvm.HASH` to the internal symbols that it shares.
    fn identify_function(&self, module: Module, function: Function) -> FunctionId {
        let symbol = function.get_name();
        let name = symbol.split_once(".llvm.").map_or(&*symbol, |(name, _)| name).to_owned();
        let id = FunctionId { name, file: self.get_crate_name(module), structural_hash: None };
        // The structural hash cannot be computed at this stage, so an entry matches regardless of
        // its hash.
        let entry = self.request.plan.as_ref().and_then(|plan| plan.find_entry(&id));
        FunctionId { structural_hash: entry.and_then(|entry| entry.structural_hash.clone()), ..id }
    }

    /// Codegen units are named `CRATE.HASH-cgu.N`, except in an incremental build. Under LTO, rustc
    /// also compiles those of other crates.
    fn get_crate_name(&self, module: Module) -> PathBuf {
        match module.get_source_name().split_once('.') {
            Some((name, rest)) if rest.contains("-cgu.") => name.into(),
            _ => PathBuf::from(&self.request.crate_name),
        }
    }
}
