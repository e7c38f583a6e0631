//! The search space of one function: the recipes that can apply to it.

use std::cmp::Reverse;

use abc_plan::rust::is_crate_name;
use abc_plan::{
    Action, ActionFamily, ActionSet, Effect, Feature, Features, FunctionReport, Recipe, Stage,
};
use abc_policy::{Episode, Policy, PolicyAction};
use abc_search::{CostEstimate, SearchSpace, SeededRng};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::site_actions::list_site_actions;
use crate::config::Objective;

const MAX_RECIPE_LENGTH: usize = 14;
/// The cost model has one term for each action, then this one that all kinds of clone share, and
/// then one for each site action.
const ANY_CLONE_TERM: usize = Action::COUNT;
const ANY_CLONE_PRIOR: CostEstimate = CostEstimate { change: -0.01, std_error: 0.08 };
/// The prior of an action's relative cost change is `PRIOR_COST - PRIOR_SAVING * preference`.
const PRIOR_COST: f64 = 0.004;
const PRIOR_SAVING: f64 = 0.04;
/// An action's sampling weight is proportional to `1 + PREFERENCE_WEIGHT * preference`.
const PREFERENCE_WEIGHT: f64 = 4.0;

/// A site action's sampling weight, and its effect, relative to those of the function-wide action.
const SITE_WEIGHT_FACTOR: f64 = 0.25;
const SITE_EFFECT_FACTOR: f64 = 0.7;
/// The search starts with at most this many recipes that each try one transformation.
const MAX_INITIAL_TRANSFORM_COUNT: usize = 6;

/// How strongly the policy prefers each action, from 0 to 1, by [`Action::index`].
type PolicyPreferences = [f64; Action::COUNT];

pub struct RecipeSpace {
    /// The applicable actions, each with its sampling weight.
    weighted_actions: Vec<(Action, f64)>,
    /// The prior of each term of the cost model, by term index.
    priors: Vec<CostEstimate>,
    /// The alignment action of every recipe that has no other. Without one, the linker's placement
    /// would change the function's time by a few percent, and differently in the user's build.
    default_alignment: Option<Action>,
    policy_recipe: Recipe,
    /// The actions of `weighted_actions` that name a site, in the order of their terms.
    site_actions: Vec<Action>,
    /// One action for each transformation that matches, the one with the heaviest sites first.
    transform_actions: Vec<Action>,
}

/// The standard deviation of an action's effect across functions, rounded from the training trials.
fn get_effect_std_dev(action: Action) -> f64 {
    match action.stem() {
        "nest" | "jam" => 0.2,
        _ if action.family() == ActionFamily::Transform => 0.1,
        "clone" | "width" | "interleave" | "unroll" | "tune" | "cmov" | "profile" | "inline" => {
            0.05
        }
        _ if matches!(action.name(), "pass=unroll-full" | "ordered-sums") => 0.05,
        _ => 0.025,
    }
}

fn is_alignment(action: Action) -> bool {
    matches!(action.effect(), Effect::AlignFunction(_))
}

impl RecipeSpace {
    /// The actions that the policy prefers get a better prior, and are sampled more often.
    pub fn new(
        function: &FunctionReport,
        objective: Objective,
        settings: &abc_policy::CompileSettings,
    ) -> RecipeSpace {
        let (features, is_speed) = (&function.features, objective == Objective::Speed);
        let model =
            settings.model.as_ref().filter(|_| is_speed == (features[Feature::SizeLevel] == 0));
        // Rust functions lack most of the model's features.
        let is_rust = is_crate_name(&function.id.file);
        let model = model.filter(|_| !is_rust);
        let policy =
            model.and_then(|model| model.select_policy(function)).map(|(_, policy)| policy);
        let is_allowed = |action: &Action| {
            let is_for_speed = action.duplicates_code() || is_alignment(*action);
            action.is_applicable_to(features)
                && (!is_rust || action.applies_to_rust())
                && !settings.disabled.contains(*action)
                && action.is_supported_by_host()
                // Variants resume from a snapshot that is taken after the early stage.
                && action.stage() != Stage::Early
                && if is_speed { action.family() != ActionFamily::Size } else { !is_for_speed }
        };
        let preferences = policy.map_or([0.0; _], |policy| {
            compute_policy_preferences(policy, features, settings.disabled)
        });
        let policy_actions =
            policy.iter().flat_map(|policy| policy.select_recipe(features).to_vec());
        let actions: Vec<Action> = Action::all().filter(is_allowed).collect();
        let policy_recipe = policy_actions.filter(is_allowed).collect();
        RecipeSpace {
            transform_actions: list_transform_actions(&actions, features),
            ..RecipeSpace::from_actions(&actions, &preferences, policy_recipe)
        }
        .with_site_actions(list_site_actions(&function.sites, &actions))
    }

    fn with_site_actions(mut self, site_actions: Vec<Action>) -> RecipeSpace {
        for &action in &site_actions {
            let std_dev = get_effect_std_dev(action);
            self.weighted_actions.push((action, SITE_WEIGHT_FACTOR * std_dev));
            self.priors
                .push(CostEstimate { change: PRIOR_COST, std_error: SITE_EFFECT_FACTOR * std_dev });
        }
        RecipeSpace { site_actions, ..self }
    }

    pub fn from_actions(
        actions: &[Action],
        preferences: &PolicyPreferences,
        policy_recipe: Recipe,
    ) -> RecipeSpace {
        let compute_prior = |action: Action| CostEstimate {
            change: PRIOR_COST - PRIOR_SAVING * preferences[action.index()],
            std_error: get_effect_std_dev(action),
        };
        let compute_weight = |action: Action| {
            get_effect_std_dev(action) * (1.0 + PREFERENCE_WEIGHT * preferences[action.index()])
        };
        RecipeSpace {
            weighted_actions: actions
                .iter()
                .map(|&action| (action, compute_weight(action)))
                .collect(),
            priors: Action::all().map(compute_prior).chain([ANY_CLONE_PRIOR]).collect(),
            default_alignment: actions.iter().copied().find(|&action| is_alignment(action)),
            policy_recipe,
            site_actions: Vec::new(),
            transform_actions: Vec::new(),
        }
    }

    /// Lists the first proposals: the policy's recipe, that recipe with each clone action added,
    /// each transformation alone, and a recipe with only the default alignment.
    pub fn list_initial_recipes(&self) -> Vec<Recipe> {
        let clone_actions = self
            .weighted_actions
            .iter()
            .map(|&(action, _)| action)
            .filter(|action| action.family() == ActionFamily::Clone);
        let cloned_recipes =
            clone_actions.map(|clone| [&[clone][..], &self.policy_recipe].concat());
        [self.policy_recipe.to_vec()]
            .into_iter()
            .chain(cloned_recipes)
            .chain(self.transform_actions.iter().map(|&action| vec![action]))
            .chain([Vec::new()])
            .map(|actions| self.canonicalize(actions))
            .collect()
    }

    /// Drops each action that conflicts with an earlier one, and sorts the actions whose order has
    /// no effect, so that equivalent recipes compare equal.
    fn canonicalize(&self, actions: Vec<Action>) -> Recipe {
        let mut canonical: Vec<Action> = Vec::new();
        for action in actions.into_iter().take(MAX_RECIPE_LENGTH).chain(self.default_alignment) {
            if !canonical.iter().any(|&other| action.conflicts_with(other)) {
                canonical.push(action);
            }
        }
        canonical.sort_by_key(|&action| {
            (
                action.stage(),
                action.family() != ActionFamily::Clone,
                (!action.rewrites_ir()).then_some(action),
            )
        });
        canonical.into_iter().collect()
    }

    /// Returns `None` if the function has no applicable action.
    fn sample_action(&self, rng: &mut SeededRng) -> Option<Action> {
        let &(action, _) =
            self.weighted_actions.choose_weighted(rng, |&(_, weight)| weight).ok()?;
        Some(action)
    }
}

fn list_transform_actions(actions: &[Action], features: &Features) -> Vec<Action> {
    let get_fraction = |action: &Action| match action.effect() {
        Effect::Transform(transform, _) => features[transform.feature()],
        _ => 0,
    };
    let mut transform_actions = actions.to_vec();
    transform_actions.retain(|action| get_fraction(action) > 0);
    transform_actions.dedup_by_key(|action| action.stem());
    transform_actions.sort_by_key(|action| Reverse(get_fraction(action)));
    transform_actions.truncate(MAX_INITIAL_TRANSFORM_COUNT);
    transform_actions
}

/// An action's preference is the square root of the probability that the policy selects it first
/// in its stage.
fn compute_policy_preferences(
    policy: &Policy,
    features: &Features,
    disabled: ActionSet,
) -> PolicyPreferences {
    let mut preferences = [0.0; _];
    for stage in Stage::ALL {
        let probabilities =
            policy.compute_probabilities(&Episode { stage, ..Episode::new(features, disabled) });
        for (index, &probability) in probabilities.iter().enumerate() {
            if let PolicyAction::Apply(action) = policy.decode_action(index) {
                preferences[action.index()] += f64::from(probability).sqrt();
            }
        }
    }
    preferences
}

/// Whether the recipe may move work from the function's callees into the function.
pub fn has_inlining_action(recipe: &Recipe) -> bool {
    recipe.iter().copied().any(Action::inlines_callees)
}

pub fn has_clone_action(recipe: &Recipe) -> bool {
    recipe.iter().any(|action| action.family() == ActionFamily::Clone)
}

impl SearchSpace for RecipeSpace {
    type Point = Recipe;

    fn baseline(&self) -> Recipe {
        Recipe::default()
    }

    fn sample_point(&self, rng: &mut SeededRng) -> Recipe {
        let length = rng.random_range(1..=5);
        self.canonicalize((0..length).filter_map(|_| self.sample_action(rng)).collect())
    }

    /// Removes an action (30%), swaps two IR rewrites (10%), or inserts an action.
    fn mutate(&self, recipe: &Recipe, rng: &mut SeededRng) -> Recipe {
        let mut actions = recipe.to_vec();
        let rewrite_indices: Vec<usize> =
            (0..actions.len()).filter(|&index| actions[index].rewrites_ir()).collect();
        match (rng.random_range(0..10), self.sample_action(rng)) {
            (0..3, _) if !actions.is_empty() => {
                actions.remove(rng.random_range(0..actions.len()));
            }
            (3, _) if rewrite_indices.len() > 1 => actions.swap(
                rewrite_indices[0],
                rewrite_indices[rng.random_range(1..rewrite_indices.len())],
            ),
            (_, Some(action)) => {
                actions.retain(|&other| !action.conflicts_with(other));
                actions.insert(rng.random_range(0..=actions.len()), action);
            }
            (_, None) => {}
        }
        self.canonicalize(actions)
    }

    fn crossover(&self, a: &Recipe, b: &Recipe, rng: &mut SeededRng) -> Recipe {
        self.canonicalize(
            a.iter()
                .chain(b.iter())
                .copied()
                .filter(|action| (a.contains(action) && b.contains(action)) || rng.random())
                .collect(),
        )
    }

    fn list_terms(&self, recipe: &Recipe) -> Vec<usize> {
        let action_terms = recipe.iter().map(|action| {
            let site_index = self.site_actions.iter().position(|other| other == action);
            site_index.map_or(action.index(), |index| ANY_CLONE_TERM + 1 + index)
        });
        action_terms.chain(has_clone_action(recipe).then_some(ANY_CLONE_TERM)).collect()
    }

    fn term_count(&self) -> usize {
        self.priors.len()
    }

    fn prior(&self, term: usize) -> CostEstimate {
        self.priors[term]
    }

    fn list_simplifications(&self, recipe: &Recipe) -> Vec<Recipe> {
        let remove_action = |removed| {
            self.canonicalize(recipe.iter().copied().filter(|action| action != removed).collect())
        };
        recipe.iter().map(remove_action).collect()
    }
}

#[cfg(test)]
mod tests {
    use abc_plan::Transform;
    use rand::SeedableRng;

    use super::*;
    use crate::simulation::parse_recipe;

    #[test]
    fn site_actions_have_their_own_terms_and_exclude_the_function_wide_action() {
        let space =
            RecipeSpace::from_actions(&parse_recipe("scan,weights"), &[0.0; _], Recipe::default())
                .with_site_actions(parse_recipe("scan@00000001,scan@00000002").to_vec());
        let both_sites = parse_recipe("scan@00000001,scan@00000002");
        assert_eq!(space.list_terms(&both_sites), [space.term_count() - 2, space.term_count() - 1]);
        let rng = &mut SeededRng::seed_from_u64(0);
        let recipes: Vec<_> = (0..200).map(|_| space.mutate(&both_sites, rng)).collect();
        assert!(recipes.contains(&parse_recipe("scan")));
        let function_wide = parse_recipe("scan")[0];
        for recipe in recipes.iter().filter(|recipe| recipe.contains(&function_wide)) {
            assert!(recipe.iter().all(|action| action.site().is_none()), "{recipe}");
        }
    }

    #[test]
    fn the_transformation_with_the_heaviest_sites_is_tried_first() {
        let mut features = Features::default();
        (features[Transform::Scan.feature()], features[Transform::Divide.feature()]) = (10, 500);
        let actions = list_transform_actions(&parse_recipe("scan,weights,divide"), &features);
        assert_eq!(actions, *parse_recipe("divide,scan"));
    }
}
