//! The backend stage, after LLVM's last IR pass and before code generation.

use abc_plan::{Feature, ModuleReport, RecipeOrigin, Stage};

use super::{Session, module_setup};
use crate::analysis::PassContext;
use crate::idioms::{SUPPORT_ATTRIBUTE, lower_unpredictable_selects};
use crate::ir::{Function, Module};
use crate::legality::{avx512_workarounds, float_exceptions, fold_check, sse41};
use crate::transforms::attributes::apply_attribute_actions;
use crate::transforms::cloning::{self, ClonePair};
use crate::transforms::loop_hints;
use crate::transforms::rewriter::RecipeTarget;

/// Each function that still exists, with its index in `Session::functions`.
type Targets = Vec<(usize, RecipeTarget)>;

impl Session {
    /// Returns whether the module may have changed.
    pub fn run_backend_stage(&mut self, context: PassContext, module: Module) -> bool {
        self.active = None;
        self.revert_folded_functions(context, module);
        let (targets, unused_clones) = self.find_targets(module);
        for &(index, target) in &targets {
            if let Some(candidate) = &mut self.candidate {
                candidate.record_loop_versions(context, target);
            }
            self.add_backend_features(index, target.function);
            self.select_and_rewrite(context, index, Stage::Backend, target);
            self.prepare_for_codegen(context, index, target);
        }
        for function in module.definitions().filter(|it| it.has_attribute(SUPPORT_ATTRIBUTE)) {
            float_exceptions::prepare_support_function_for_codegen(context, function);
        }
        erase_functions(context, unused_clones);
        float_exceptions::remove_declarations(module);
        if self.is_resumed() {
            self.prepare_for_patching(context, module, &targets);
        }
        install_clones(context, module, &targets);
        self.index_recipes(targets);
        self.finish_stage(Stage::Backend, module);
        self.submit_report(module);
        self.has_recipes() || self.is_resumed()
    }

    /// Gives the baseline code to each function in which the baseline folds a float inexactly.
    fn revert_folded_functions(&mut self, context: PassContext, module: Module) {
        for state in self.functions.iter_mut().filter(|state| state.has_middle_actions()) {
            if fold_check::resolve_probes(context, module, &state.original_name) {
                let is_cloned = state.target_name != state.original_name;
                let clone = module.find_function(&state.target_name).filter(|_| is_cloned);
                erase_functions(context, clone.into_iter().collect());
                state.revert_middle_actions();
            }
        }
    }

    /// Returns the targets, and the clones whose original LLVM has deleted.
    fn find_targets(&self, module: Module) -> (Targets, Vec<Function>) {
        let find_definition =
            |name: &[u8]| module.find_function(name).filter(|function| function.is_defined());
        let (mut targets, mut unused_clones) = (Vec::new(), Vec::new());
        for (index, state) in self.functions.iter().enumerate() {
            let Some(function) = find_definition(&state.target_name) else { continue };
            match find_definition(&state.original_name) {
                Some(original) => targets.push((index, RecipeTarget { original, function })),
                None => unused_clones.push(function),
            }
        }
        (targets, unused_clones)
    }

    fn add_backend_features(&mut self, index: usize, function: Function) {
        let features = &mut self.functions[index].report.features;
        features.copy_stage_from(&self.statistics.take_features(function), Stage::Backend);
        features[Feature::FinalInstructionCount] = function.count_instructions();
        features[Feature::FinalBlockCount] = function.blocks().count() as u32;
    }

    fn prepare_for_codegen(&self, context: PassContext, index: usize, target: RecipeTarget) {
        let (state, function) = (&self.functions[index], target.function);
        if sse41::is_added(target.original, function) {
            sse41::freeze_conversions(function);
        }
        apply_attribute_actions(context, function, state.report.recipe.actions_at(Stage::Backend));
        loop_hints::apply_hints(context, function, &state.report.recipe, Stage::Backend);
        if state.has_middle_actions() {
            float_exceptions::prepare_for_codegen(context, function);
        }
        if !state.report.rewrites.is_empty() {
            lower_unpredictable_selects(function);
        }
        if state.has_recipe() && avx512_workarounds::apply_mask_workarounds(function) {
            context.invalidate_analyses(function);
        }
    }

    /// A patch can replace the functions that the plan names.
    fn prepare_for_patching(&self, context: PassContext, module: Module, targets: &Targets) {
        let replaceable: Vec<_> = targets
            .iter()
            .filter(|&&(index, _)| self.functions[index].report.origin == RecipeOrigin::Plan)
            .flat_map(|(_, target)| [target.original, target.function])
            .collect();
        let suffix = self.advisor.symbol_suffix();
        context.prepare_for_patching(module, &suffix, &replaceable, self.is_patch());
    }

    fn submit_report(&mut self, module: Module) {
        module_setup::finalize_module(module, &mut self.report);
        let functions = self.functions.iter().map(|state| state.report.clone()).collect();
        self.advisor.submit_report(ModuleReport { functions, ..std::mem::take(&mut self.report) });
    }
}

fn erase_functions(context: PassContext, functions: Vec<Function>) {
    for function in functions {
        context.invalidate_analyses(function);
        function.erase();
    }
}

fn install_clones(context: PassContext, module: Module, targets: &Targets) {
    let pairs: Vec<_> = targets
        .iter()
        .filter(|(_, target)| target.is_clone())
        .map(|(_, target)| ClonePair { original: target.original, clone: target.function })
        .collect();
    cloning::install_clones(module, &pairs);
    pairs.iter().for_each(|pair| context.invalidate_analyses(pair.clone));
}
