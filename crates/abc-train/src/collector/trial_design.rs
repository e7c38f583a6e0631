//! Chooses the recipe of a function's next trial, from the trials that it has had.
//!
//! Most sampled recipes change nothing that a timing can resolve. So the actions with large effects
//! are first *screened* alone, a recipe that may be a gain is repeated until that is clear, and the
//! best recipe is then extended.

use std::collections::BTreeMap;

use abc_plan::{Action, ActionFamily, ActionSet, Effect, Recipe};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::data::trials::ProgramRecord;

/// The probability of repeating a recipe, or of extending the best one, if there is one.
const REPEAT_PROBABILITY: f64 = 0.4;
const EXTEND_PROBABILITY: f64 = 0.6;
/// A batch repeats a recipe in at most this many variants.
const MAX_BATCH_REPEAT_COUNT: usize = 2;
/// In thousandths. A transformation whose sites have less of a function's work is not tried.
const MIN_SITE_FRACTION: u32 = 20;
/// A smaller time reduction is not worth confirming.
const MIN_PROMISING_REDUCTION: f64 = 0.08;
/// A promising recipe gets this many runs, so that its estimate is not just the one that chose it.
const MIN_CONFIRMING_RUN_COUNT: u32 = 8;
/// It gets up to this many while its reduction is below `CLEAR_SCORE` standard errors.
const MAX_CONFIRMING_RUN_COUNT: u32 = 16;
const CLEAR_SCORE: f64 = 3.0;

#[derive(Debug, PartialEq)]
pub enum TrialChoice {
    /// Time this recipe again, although its code is known.
    Repeat(Recipe),
    New(Recipe),
    /// Sample a recipe from the policy.
    Sample,
}

/// The mean of a recipe's trials on one function.
struct Estimate<'a> {
    recipe: &'a Recipe,
    run_count: u32,
    reduction: f64,
    std_error: f64,
}

pub struct TrialDesign<'a> {
    estimates: Vec<Estimate<'a>>,
    /// The enabled actions that apply to the function.
    actions: Vec<Action>,
    disabled: ActionSet,
}

impl<'a> TrialDesign<'a> {
    /// `policy_actions` are the actions to extend a recipe with, besides the screened ones.
    pub fn new(
        record: &'a ProgramRecord,
        function_index: usize,
        policy_actions: &[Action],
        disabled: ActionSet,
    ) -> TrialDesign<'a> {
        let features = &record.functions[function_index].features;
        let is_allowed = |action: &Action| {
            (is_screened(*action) || policy_actions.contains(action))
                && action.is_applicable_to(features)
                && action.is_supported_by_host()
                && !matches!(action.effect(), Effect::Transform(it, _) if features[it.feature()] < MIN_SITE_FRACTION)
                && !disabled.contains(*action)
        };
        let actions = Action::all().filter(is_allowed).collect();
        TrialDesign { estimates: estimate_recipes(record, function_index), actions, disabled }
    }

    /// `pending` has the function's recipes in the other variants of the batch.
    pub fn choose_trial(&self, pending: &[Recipe], rng: &mut impl RngExt) -> TrialChoice {
        let is_new = |recipe: &Recipe| {
            !pending.contains(recipe) && self.estimates.iter().all(|it| it.recipe != recipe)
        };
        let unscreened = self.list_unscreened(pending);
        let unconfirmed = self.list_unconfirmed(pending);
        let has_transforms = unscreened.iter().any(is_transform);
        if let Some(estimate) = unconfirmed.choose(rng)
            && (!has_transforms || rng.random_bool(REPEAT_PROBABILITY))
        {
            return TrialChoice::Repeat(estimate.recipe.clone());
        }
        let recipe = unscreened.choose(rng).cloned().or_else(|| {
            self.extend_best_recipe(rng)
                .filter(|it| is_new(it) && rng.random_bool(EXTEND_PROBABILITY))
        });
        recipe.map_or(TrialChoice::Sample, TrialChoice::New)
    }

    /// Transformations come first. An action's other values wait until one value has been a gain, or has had no effect.
    fn list_unscreened(&self, pending: &[Recipe]) -> Vec<Recipe> {
        let has_stem = |recipe: &Recipe, stem| matches!(recipe[..], [it] if it.stem() == stem);
        let is_due = |&action: &Action| {
            let mut siblings =
                self.estimates.iter().filter(|it| has_stem(it.recipe, action.stem()));
            is_screened(action)
                && !pending.iter().any(|recipe| has_stem(recipe, action.stem()))
                && siblings.clone().all(|it| it.recipe[..] != [action])
                && (siblings.clone().all(|it| it.run_count == 0)
                    || siblings.any(|it| it.lower_bound() > MIN_PROMISING_REDUCTION))
        };
        let (transforms, others): (Vec<Action>, Vec<Action>) = (self.actions.iter().copied())
            .filter(is_due)
            .partition(|action| action.family() == ActionFamily::Transform);
        let actions = if transforms.is_empty() { others } else { transforms };
        actions.into_iter().map(|action| Recipe::from_iter([action])).collect()
    }

    /// Whether a transformation has yet to be screened, or a gain to be confirmed.
    pub fn has_urgent_trial(&self, pending: &[Recipe]) -> bool {
        self.list_unscreened(pending).iter().any(is_transform)
            || !self.list_unconfirmed(pending).is_empty()
    }

    fn list_unconfirmed(&self, pending: &[Recipe]) -> Vec<&Estimate<'a>> {
        let count_pending =
            |recipe: &Recipe| pending.iter().filter(|&other| other == recipe).count();
        let is_due =
            |it: &&Estimate| it.needs_runs() && count_pending(it.recipe) < MAX_BATCH_REPEAT_COUNT;
        self.list_usable().filter(is_due).collect()
    }

    fn list_usable(&self) -> impl Iterator<Item = &Estimate<'a>> {
        let estimates = self.estimates.iter();
        estimates.filter(|it| !it.recipe.iter().any(|&action| self.disabled.contains(action)))
    }

    /// Adds an action to the best recipe. Half of the time, that is one of another gainful recipe.
    fn extend_best_recipe(&self, rng: &mut impl RngExt) -> Option<Recipe> {
        let gains: Vec<_> = self.list_usable().filter(|it| it.lower_bound() > 0.0).collect();
        let best = gains.iter().max_by(|a, b| a.lower_bound().total_cmp(&b.lower_bound()))?.recipe;
        let is_compatible = |action: &Action| !best.iter().any(|it| it.conflicts_with(*action));
        let mut choices: Vec<Action> =
            gains.iter().flat_map(|it| it.recipe.iter().copied()).filter(is_compatible).collect();
        if choices.is_empty() || rng.random() {
            choices = self.actions.iter().copied().filter(is_compatible).collect();
        }
        let mut actions = [best, &[*choices.choose(rng)?][..]].concat();
        actions.sort_by_key(|action| (action.stage(), action.family() != ActionFamily::Clone));
        Some(actions.into_iter().collect())
    }
}

impl Estimate<'_> {
    fn lower_bound(&self) -> f64 {
        self.reduction - self.std_error
    }

    fn needs_runs(&self) -> bool {
        let is_clear = self.reduction > CLEAR_SCORE * self.std_error;
        let run_limit = if is_clear { MIN_CONFIRMING_RUN_COUNT } else { MAX_CONFIRMING_RUN_COUNT };
        self.reduction > MIN_PROMISING_REDUCTION.max(self.std_error) && self.run_count < run_limit
    }
}

fn is_transform(recipe: &Recipe) -> bool {
    recipe.iter().all(|action| action.family() == ActionFamily::Transform)
}

fn is_screened(action: Action) -> bool {
    matches!(action.family(), ActionFamily::Clone | ActionFamily::Nest | ActionFamily::Transform)
}

fn estimate_recipes(record: &ProgramRecord, function_index: usize) -> Vec<Estimate<'_>> {
    // For each recipe: its runs, the sum of their reductions, and the variance of one.
    let mut totals: BTreeMap<&Recipe, (u32, f64, f64)> = BTreeMap::new();
    for trial in record.trials.iter().filter(|trial| trial.function_index == function_index) {
        let (run_count, sum, variance) = totals.entry(&trial.recipe).or_default();
        *run_count += trial.run_count;
        *sum += f64::from(trial.run_count) * record.reduction(trial);
        *variance = record.estimate_run_variance(trial);
    }
    let create_estimate = |(recipe, (run_count, sum, variance)): (_, (u32, f64, f64))| {
        let divisor = f64::from(run_count.max(1));
        Estimate {
            recipe,
            run_count,
            reduction: sum / divisor,
            std_error: (variance / divisor).sqrt(),
        }
    };
    totals.into_iter().map(create_estimate).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use abc_plan::Features;
    use rand::SeedableRng;
    use rand_pcg::Pcg64;

    use super::*;
    use crate::data::to_ppm;
    use crate::data::trials::RecipeTrial;
    use crate::test_data;

    /// Follows the design for `trial_count` trials of a function that `scan` and `compact` match.
    /// `scan` saves 30% of its time, and no other action has an effect.
    fn simulate_trials(trial_count: usize) -> Vec<Recipe> {
        let mut record = test_data::create_database().records.remove(0);
        record.trials.clear();
        let mut features = Features::default();
        for name in ["allows-site-rewrite", "scan-site-fraction", "compact-site-fraction"] {
            features[name.parse().unwrap()] = 500;
        }
        features[abc_plan::Feature::InstructionCount] = 1;
        record.functions[0].features = features;
        let (policy_actions, rng) = (["sched=off".parse().unwrap()], &mut Pcg64::seed_from_u64(1));
        for _ in 0..trial_count {
            let design = TrialDesign::new(&record, 0, &policy_actions, ActionSet::default());
            let recipe = match design.choose_trial(&[], rng) {
                TrialChoice::Repeat(recipe) | TrialChoice::New(recipe) => recipe,
                TrialChoice::Sample => Recipe::default(),
            };
            let has_scan = recipe.iter().any(|action| action.name() == "scan");
            record.trials.push(RecipeTrial {
                function_index: 0,
                recipe,
                run_count: 2,
                time_ppm: to_ppm(if has_scan { 0.35 } else { 0.5 }),
                code_bytes: Some(100),
                ..RecipeTrial::default()
            });
        }
        record.trials.into_iter().map(|trial| trial.recipe).collect()
    }

    #[test]
    fn screens_each_match_once_confirms_the_gain_and_then_extends_it() {
        let recipes: Vec<String> =
            simulate_trials(40).iter().map(Recipe::to_comma_separated).collect();
        let count = |recipe: &str| recipes.iter().filter(|it| *it == recipe).count();
        assert_eq!(["compact", "scan=sparse", "scan"].map(count), [1, 1, 4]);
        let extended: BTreeSet<_> = recipes.iter().filter(|it| it.contains(',')).collect();
        assert!(
            !extended.is_empty() && extended.iter().all(|it| it.starts_with("scan,")),
            "{extended:?}"
        );
    }
}
