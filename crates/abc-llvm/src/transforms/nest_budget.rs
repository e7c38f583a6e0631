//! Limits the number of loop nests that Polly processes for a model's recipes in one file.
//!
//! Polly spends about as long on one nest as the baseline pipeline spends on 1,500 instructions. An
//! action is accepted, rejected, or restricted to named sites, so a plan with the resulting recipe
//! gives the same code.

use std::cmp::Reverse;

use abc_plan::{Action, Effect, Feature, Features, FunctionReport, Recipe};

use super::polly::count_nests;
use crate::analysis::PassContext;
use crate::ir::{Function, Module};

const INSTRUCTIONS_PER_NEST: usize = 1500;
/// The minimum limit for the first function, so that a small file's hot kernel fits the budget.
const MIN_FIRST_NEST_COUNT: usize = 6;
/// In thousandths of a function's executed instructions. If its nests exceed this fraction, the
/// recipe was selected for its nest actions, so the other actions are rejected with them.
const DOMINANT_NEST_FRACTION: u32 = 500;

/// In the same unit. A lighter nest is not worth a run of Polly on its own.
const MIN_SITE_FRACTION: u32 = 100;

pub struct NestBudget {
    max_nest_count: usize,
    used_nest_count: usize,
}

/// Functions with a higher priority are charged first.
pub fn compute_priority(features: &Features) -> u128 {
    [Feature::Hotness, Feature::InstructionsPerCall, Feature::NestFraction]
        .map(|feature| u128::from(features[feature]))
        .iter()
        .product()
}

impl NestBudget {
    pub fn new(module: Module) -> NestBudget {
        let instruction_count: usize =
            module.definitions().map(|function| function.count_instructions() as usize).sum();
        NestBudget {
            max_nest_count: 1 + instruction_count / INSTRUCTIONS_PER_NEST,
            used_nest_count: 0,
        }
    }

    /// Charges the nest actions of `recipe` while they fit. Returns the actions to apply, and the
    /// actions to reject.
    pub fn charge(
        &mut self,
        context: PassContext,
        function: Function,
        report: &FunctionReport,
        recipe: &Recipe,
    ) -> (Recipe, Recipe) {
        let used_before = self.used_nest_count;
        let max_nest_count = match used_before {
            0 => self.max_nest_count.max(MIN_FIRST_NEST_COUNT),
            _ => self.max_nest_count,
        };
        let (mut accepted, mut rejected) = (Recipe::default(), Recipe::default());
        for &action in recipe.iter() {
            let Effect::RunPolly(steps) = action.effect() else {
                accepted.push(action);
                continue;
            };
            // Charge for at least one nest, which inlining may still expose.
            let nest_count = count_nests(context, function, steps).max(1);
            let remaining_count = max_nest_count.saturating_sub(self.used_nest_count);
            if nest_count <= remaining_count {
                self.used_nest_count += nest_count;
                accepted.push(action);
                continue;
            }
            rejected.push(action);
            for restricted in restrict_to_heavy_nests(action, report).take(remaining_count) {
                self.used_nest_count += 1;
                accepted.push(restricted);
            }
        }
        let rejects_whole_recipe = !rejected.is_empty()
            && self.used_nest_count == used_before
            && report.features[Feature::OuterVectorNestFraction] > DOMINANT_NEST_FRACTION;
        if rejects_whole_recipe {
            (Recipe::default(), recipe.clone())
        } else {
            (accepted, rejected)
        }
    }
}

/// `action` at each heavy nest that it matches, heaviest first. So the nests of a function's set-up
/// code do not cost its kernel the budget.
fn restrict_to_heavy_nests(
    action: Action,
    report: &FunctionReport,
) -> impl Iterator<Item = Action> {
    let mut sites: Vec<_> = report.sites.iter().collect();
    sites.retain(|site| site.fraction >= MIN_SITE_FRACTION && site.matches.contains(&action));
    sites.sort_by_key(|site| Reverse(site.fraction));
    sites.into_iter().map(move |site| action.with_site(Some(site.id)))
}
