//! Samples random recipes, which cover the actions that the model rarely chooses.

use abc_plan::{Action, ActionFamily, Features, FunctionReport, Recipe};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::Rng;

const MAX_SAMPLED_ACTION_COUNT: usize = 7;
/// This is high because a clone's wider vectors exercise LLVM code that the baseline does not reach.
const CLONE_PROBABILITY: f64 = 0.4;
/// The probability of adding an action without checking that it is applicable, as a user's plan can.
const UNCHECKED_ACTION_PROBABILITY: f64 = 0.15;

/// An idiom's recipe has other actions with this probability, and names one site with the next.
const MIXED_RECIPE_PROBABILITY: f64 = 0.6;
const SITE_PROBABILITY: f64 = 0.2;
const MAX_MIXED_ACTION_COUNT: usize = 4;

pub fn sample_recipe(features: &Features, rng: &mut Rng) -> Recipe {
    let (clone_actions, other_actions): (Vec<Action>, Vec<Action>) = Action::all()
        .filter(|action| action.is_applicable_to(features))
        .partition(|action| action.family() == ActionFamily::Clone);
    let mut actions = Vec::<Action>::new();
    actions.extend(clone_actions.choose(rng).filter(|_| rng.random_bool(CLONE_PROBABILITY)));
    for _ in 0..rng.random_range(1..=MAX_SAMPLED_ACTION_COUNT) {
        actions.extend(other_actions.choose_weighted(rng, get_sampling_weight).ok());
    }
    if rng.random_bool(UNCHECKED_ACTION_PROBABILITY) {
        actions.extend(Action::all().nth(rng.random_range(0..Action::COUNT)));
    }
    actions.into_iter().collect()
}

/// Samples a recipe with one of the actions whose stem is `family`, at a random position.
pub fn sample_idiom_recipe(function: &FunctionReport, family: &str, rng: &mut Rng) -> Recipe {
    let mut actions = Vec::new();
    if rng.random_bool(MIXED_RECIPE_PROBABILITY) {
        let others = sample_recipe(&function.features, rng);
        actions.extend(others.iter().take(rng.random_range(1..=MAX_MIXED_ACTION_COUNT)));
    }
    let variants: Vec<Action> = Action::all().filter(|action| action.stem() == family).collect();
    if let Some(&action) = variants.choose(rng) {
        actions.insert(rng.random_range(0..=actions.len()), action);
    }
    let restrict_to_site = |action: Action| {
        let sites: Vec<_> =
            function.sites.iter().filter(|site| site.matches.contains(&action)).collect();
        let site = sites.choose(rng).filter(|_| rng.random_bool(SITE_PROBABILITY));
        action.with_site(site.map(|site| site.id))
    };
    actions.into_iter().map(restrict_to_site).collect()
}

/// Actions that are applicable to few functions get higher weights.
fn get_sampling_weight(action: &Action) -> i32 {
    match action.family() {
        ActionFamily::Inlining => 16,
        ActionFamily::Nest => 6,
        ActionFamily::Transform => 12,
        ActionFamily::Insert | ActionFamily::Parameter => 4,
        ActionFamily::First => 1,
        _ if action.stem() == "profile" => 16,
        _ => 2,
    }
}

pub fn sample_rust_recipe(rng: &mut Rng) -> Recipe {
    let actions: Vec<Action> = Action::all().filter(|action| action.applies_to_rust()).collect();
    let action_count = rng.random_range(1..=MAX_SAMPLED_ACTION_COUNT);
    actions.sample(rng, action_count).copied().collect()
}
