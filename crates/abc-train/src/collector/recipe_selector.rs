//! Selects the recipes of a batch of variants.
//!
//! Inlining moves time from callee to caller. A function whose recipe inlines is therefore timed
//! together with its callees, which in that variant have no recipe and are in no other caller's
//! group. Each time difference then has exactly one cause.

use std::collections::BTreeSet;

use abc_driver::compile_worker::CompileWorkerClient;
use abc_plan::{Action, ActionSet, CandidateCode, Recipe, WorkerQuery, WorkerRequest};
use abc_policy::{Episode, Policy};
use rand::RngExt;
use rand::seq::SliceRandom;

use super::profiled_program::ProfiledProgram;
use super::trial_design::{TrialChoice, TrialDesign};
use crate::data::trials::{RecipeTrial, RecordedCode};
use crate::ppo::Rollout;

/// A function is left out of a variant after this many recipes that give the baseline's code.
const MAX_ATTEMPT_COUNT: usize = 4;

/// A trial that has not been timed yet. Its rollout has transitions only if the policy sampled it.
pub struct PendingTrial {
    pub function_index: usize,
    pub inlined_callees: Vec<usize>,
    pub rollout: Rollout,
    pub code: Option<RecordedCode>,
}

pub struct RecipeSelector<'a> {
    program: &'a mut ProfiledProgram,
    policy: &'a Policy,
    is_designed: bool,
    has_usable_trial: bool,
    worker: CompileWorkerClient,
}

/// See [`TrialDesign::has_urgent_trial`].
pub fn count_urgent_functions(program: &ProfiledProgram) -> usize {
    let is_urgent = |&index: &usize| {
        TrialDesign::new(&program.record, index, &[], program.disabled).has_urgent_trial(&[])
    };
    program.find_hottest_functions().into_iter().filter(is_urgent).count()
}

impl<'a> RecipeSelector<'a> {
    /// With `is_designed`, it follows a [`TrialDesign`] and records each recipe's code. Otherwise
    /// every recipe is sampled from `policy`.
    pub fn new(program: &'a mut ProfiledProgram, policy: &'a Policy, is_designed: bool) -> Self {
        let worker = CompileWorkerClient::default();
        RecipeSelector { program, policy, is_designed, has_usable_trial: false, worker }
    }

    /// While a program has urgent trials, it gets no others, which take longer to compile.
    pub fn select_batch(
        &mut self,
        variant_count: usize,
        rng: &mut impl RngExt,
    ) -> Vec<Vec<PendingTrial>> {
        let mut variants = Vec::new();
        for _ in 0..variant_count {
            // Urgent trials that give the baseline's code are finished without a variant.
            let is_urgent = self.is_designed && count_urgent_functions(self.program) > 0;
            let variant = self.select_variant(&variants, is_urgent, rng);
            variants.extend(Some(variant).filter(|trials| !trials.is_empty()));
        }
        variants
    }

    fn select_variant(
        &mut self,
        other_variants: &[Vec<PendingTrial>],
        is_urgent: bool,
        rng: &mut impl RngExt,
    ) -> Vec<PendingTrial> {
        let mut functions = match self.is_designed {
            true => self.program.find_hottest_functions(),
            false => self.program.find_hot_functions(),
        };
        functions.shuffle(rng);
        let (mut assigned, mut trials) = (BTreeSet::<usize>::new(), Vec::new());
        for function_index in functions {
            if assigned.contains(&function_index) {
                continue;
            }
            let mut inlined_callees = self.program.find_inlinable_callees(function_index);
            let can_inline = !inlined_callees.iter().any(|callee| assigned.contains(callee));
            let is_disabled = |&action: &Action| {
                self.program.disabled.contains(action) || (action.inlines_callees() && !can_inline)
            };
            let disabled = Action::all().filter(is_disabled).collect();
            let pending =
                other_variants.iter().flatten().filter(|it| it.function_index == function_index);
            let pending: Vec<Recipe> = pending.map(|it| it.rollout.recipe.clone()).collect();
            let selected = (0..MAX_ATTEMPT_COUNT).find_map(|_| {
                self.select_recipe(function_index, disabled, &pending, is_urgent, rng)
            });
            let Some((rollout, code)) = selected else { continue };
            if !rollout.recipe.iter().copied().any(Action::inlines_callees) {
                inlined_callees.clear();
            }
            assigned.extend(inlined_callees.iter().chain([&function_index]));
            trials.push(PendingTrial { function_index, inlined_callees, rollout, code });
        }
        trials
    }

    /// Returns `None` if the function has no urgent trial, or after recording that the recipe gives
    /// the baseline's code.
    fn select_recipe(
        &mut self,
        function_index: usize,
        disabled: ActionSet,
        pending: &[Recipe],
        is_urgent: bool,
        rng: &mut impl RngExt,
    ) -> Option<(Rollout, Option<RecordedCode>)> {
        let record = &self.program.record;
        let episode = Episode::new(&record.functions[function_index].features, disabled);
        if !self.is_designed {
            return Some((Rollout::sample(self.policy, episode, rng), None));
        }
        let design = TrialDesign::new(record, function_index, &self.policy.actions, disabled);
        // The policy can be trained only once it has a trial of its own actions.
        let actions = &self.policy.actions;
        let is_usable =
            |recipe: &Recipe| !recipe.is_empty() && recipe.iter().all(|it| actions.contains(it));
        self.has_usable_trial |= record.trials.iter().any(|trial| is_usable(&trial.recipe));
        if is_urgent && self.has_usable_trial && !design.has_urgent_trial(pending) {
            return None;
        }
        let choice = if self.has_usable_trial {
            design.choose_trial(pending, rng)
        } else {
            TrialChoice::Sample
        };
        let rollout = match choice {
            TrialChoice::Sample => Rollout::sample(self.policy, episode, rng),
            TrialChoice::New(recipe) => Rollout::from_recipe(recipe),
            TrialChoice::Repeat(recipe) => {
                let mut trials = record.trials.iter();
                let earlier =
                    trials.find(|it| it.function_index == function_index && it.recipe == recipe);
                return Some((
                    Rollout::from_recipe(recipe),
                    earlier.and_then(|it| it.code.clone()),
                ));
            }
        };
        self.has_usable_trial |= is_usable(&rollout.recipe);
        // A function that cannot be isolated is timed all the same.
        let Some((baseline_hash, code)) = self.describe_baseline(function_index).and_then(|hash| {
            Some((hash, self.compile_candidate(function_index, &rollout.recipe)?))
        }) else {
            return Some((rollout, None));
        };
        if code.hash == baseline_hash || code.is_disabled {
            let function = &self.program.record.functions[function_index].name;
            tracing::debug!(function, recipe = %rollout.recipe, code.is_disabled, "no effect");
            let trial =
                RecipeTrial { function_index, recipe: rollout.recipe, ..RecipeTrial::default() };
            self.program.record.trials.push(trial);
            return None;
        }
        Some((rollout, RecordedCode::from_candidate(code)))
    }

    /// Records the function's baseline code, and returns its hash.
    fn describe_baseline(&mut self, function_index: usize) -> Option<u32> {
        if self.program.record.functions[function_index].code.is_none() {
            let code = self.compile_candidate(function_index, &Recipe::default())?;
            self.program.record.functions[function_index].code = RecordedCode::from_candidate(code);
        }
        self.program.record.functions[function_index].code.as_ref().map(|code| code.hash)
    }

    fn compile_candidate(
        &mut self,
        function_index: usize,
        recipe: &Recipe,
    ) -> Option<CandidateCode> {
        let entry = self.program.table_entry(function_index);
        let request = WorkerRequest {
            report_directory: self.program.baseline.report_directories[entry.object_index].clone(),
            symbol: entry.report.symbol.clone(),
            recipe: recipe.clone(),
            query: WorkerQuery::Code {
                features: entry.report.features.clone(),
                cpu_names: vec![self.program.record.cpu_name.clone()],
            },
        };
        let result = self.worker.compile_function(&request);
        result.inspect_err(|error| tracing::debug!(%recipe, "no code summary: {error:#}")).ok()
    }
}
