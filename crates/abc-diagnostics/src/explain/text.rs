//! The text form of `abc explain`: a table for each file, a legend, and a summary.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use abc_plan::{Recipe, RecipeOrigin};
use abc_policy::{FeatureAttribution, GateDecision};
use abc_report::{Table, format_symbol_name};

use super::report::{ActionExplanation, ExplainReport, FunctionExplanation, StalePlanEntry};
use super::sites::write_site_table;

const NO_FUNCTIONS: &str = "The plugin reported no function. It runs at -O2, -O3, -Os and -Oz, for \
    x86-64 Linux, without sanitizers. Under LTO it runs only at the link.";

const SITE_BUDGET_REASON: &str = "the heaviest nests that fit the Polly budget";

const LEGEND: &str = "\
P(speed-up) is the calibrated probability that the whole recipe is faster than the baseline.
P(action) is the probability that the policy assigned to the action.
The reason lists the features that raised P(action) most, as high or low against the training mean.
Fractions are of the function's estimated executed instructions.";

impl Display for ExplainReport {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for functions in self.functions.chunk_by(|a, b| a.file == b.file) {
            write_file_table(f, functions)?;
            functions.iter().try_for_each(|function| write_site_table(f, function))?;
        }
        write_legend(f, &self.functions)?;
        write_summary(f, &self.functions)?;
        self.stale_entries.iter().try_for_each(|entry| write!(f, "\n{entry}"))
    }
}

impl Display for StalePlanEntry {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let cause = match self.is_edited {
            true if !self.site_actions.is_empty() => {
                "the function was edited, so only the actions that name a site apply"
            }
            true => "the function was edited, so the model decides for it",
            false => "its file no longer defines the function",
        };
        write!(f, "The plan's entry for {} is stale: {cause}.", format_symbol_name(&self.name))
    }
}

fn write_file_table(f: &mut Formatter, functions: &[FunctionExplanation]) -> fmt::Result {
    let mut table = Table::new(["function", "P(speed-up)", "action", "P(action)", "reason"]);
    for function in functions {
        let confidence = match function.gate_decision {
            Some(GateDecision::Accepted(confidence) | GateDecision::Rejected(confidence)) => {
                format_probability(confidence)
            }
            _ => String::new(),
        };
        let mut function_cells = Some([format_symbol_name(&function.name), confidence]);
        for action_cells in format_actions(function) {
            table
                .add_row(function_cells.take().unwrap_or_default().into_iter().chain(action_cells));
        }
    }
    let policies: BTreeSet<_> = functions.iter().flat_map(|function| &function.policy).collect();
    let policies: String = policies.iter().map(|name| format!(" ({name} policy)")).collect();
    write!(f, "{}{policies}\n\n{table}\n\n", functions[0].file.display())
}

/// Defines the columns and the features that the tables show. It is omitted if they show no feature.
fn write_legend(f: &mut Formatter, functions: &[FunctionExplanation]) -> fmt::Result {
    let attributions = functions.iter().flat_map(select_steps).flat_map(|step| &step.attributions);
    let mut features: Vec<_> = attributions.map(|attribution| attribution.feature).collect();
    if features.is_empty() {
        return Ok(());
    }
    features.sort_by_key(|feature| feature.name());
    features.dedup();
    let mut table = Table::new(["feature", "meaning"]);
    for feature in features {
        table.add_row([feature.name(), feature.description()].map(str::to_owned));
    }
    write!(f, "{LEGEND}\n\n{table}\n\n")
}

fn write_summary(f: &mut Formatter, functions: &[FunctionExplanation]) -> fmt::Result {
    if functions.is_empty() {
        return f.write_str(NO_FUNCTIONS);
    }
    let recipes =
        functions.iter().map(|function| &function.recipe).filter(|recipe| !recipe.is_empty());
    let (recipe_count, distinct_count) =
        (recipes.clone().count(), recipes.collect::<BTreeSet<_>>().len());
    write!(
        f,
        "{recipe_count} of {} functions have a recipe ({distinct_count} distinct).",
        functions.len()
    )
}

/// The steps to show: those whose action was applied. If there are none and no gate decided, it is
/// the step with the lowest probability.
fn select_steps(function: &FunctionExplanation) -> Vec<&ActionExplanation> {
    let is_applied = |step: &&ActionExplanation| {
        step.action.is_some_and(|action| function.recipe.contains(&action))
    };
    let mut steps: Vec<_> = function.steps.iter().filter(is_applied).collect();
    if steps.is_empty() && function.gate_decision.is_none() {
        steps.extend(function.steps.iter().min_by(|a, b| a.probability.total_cmp(&b.probability)));
    }
    steps
}

/// The `action`, `P(action)` and `reason` cells of each of the function's rows.
fn format_actions(function: &FunctionExplanation) -> Vec<[String; 3]> {
    let mut rows: Vec<_> = select_steps(function).into_iter().map(format_step).collect();
    if rows.is_empty() {
        rows.push([
            function.recipe.to_string(),
            String::new(),
            describe_origin(function).to_owned(),
        ]);
    }
    let site_actions: Recipe =
        function.recipe.iter().copied().filter(|action| action.site().is_some()).collect();
    if function.origin == RecipeOrigin::Model
        && !site_actions.is_empty()
        && site_actions != function.recipe
    {
        rows.push([site_actions.to_string(), String::new(), SITE_BUDGET_REASON.to_owned()]);
    }
    if !function.rejected.is_empty() {
        let reason = match function.origin {
            RecipeOrigin::Model => "a legality check, a compiler flag or the Polly budget",
            _ if function.rejected.iter().any(|action| action.site().is_some()) => {
                "no matching site, a legality check, a compiler flag or no Rust support"
            }
            _ => "a legality check, a compiler flag or no Rust support",
        };
        rows.push([format!("{} (rejected)", function.rejected), String::new(), reason.to_owned()]);
    }
    rows
}

/// The `reason` cell for a recipe that no step of the policy explains.
fn describe_origin(function: &FunctionExplanation) -> &'static str {
    match (function.origin, function.gate_decision) {
        (RecipeOrigin::Plan, _) => "set by the plan",
        (RecipeOrigin::Baseline, _) => "no plan entry and no model",
        (_, Some(GateDecision::Cold)) => "predicted to be cold",
        (_, Some(GateDecision::TooLarge)) => "over the model's instruction limit",
        (_, Some(GateDecision::Rejected(_))) => "P(speed-up) is below the policy's threshold",
        _ if !function.recipe.is_empty() => SITE_BUDGET_REASON,
        _ if !function.rejected.is_empty() => "all of its actions were rejected",
        _ => "no action is applicable",
    }
}

fn format_step(step: &ActionExplanation) -> [String; 3] {
    let attributions: Vec<_> = step.attributions.iter().map(format_attribution).collect();
    let action = step.action.map_or("baseline", |action| action.name());
    [action.to_owned(), format_probability(step.probability), attributions.join(", ")]
}

fn format_attribution(attribution: &FeatureAttribution) -> String {
    let FeatureAttribution { feature, value, above_average, .. } = *attribution;
    let level = if above_average { "high" } else { "low" };
    if feature.is_per_mille() {
        format!("{level} {feature} ({}%)", f64::from(value) / 10.0)
    } else {
        format!("{level} {feature} ({value})")
    }
}

fn format_probability(probability: f32) -> String {
    format!("{:.0}%", 100.0 * probability)
}

#[cfg(test)]
mod tests {
    use abc_plan::Feature;

    use super::*;

    fn create_function(name: &str, origin: RecipeOrigin, recipe: &str) -> FunctionExplanation {
        FunctionExplanation {
            name: name.into(),
            file: "a.c".into(),
            origin,
            recipe: recipe.parse().unwrap(),
            rejected: Default::default(),
            policy: None,
            gate_decision: None,
            steps: Vec::new(),
            sites: None,
        }
    }

    /// With the tables' padding removed.
    fn format_report(functions: Vec<FunctionExplanation>) -> String {
        let text = ExplainReport { functions, stale_entries: Vec::new() }.to_string();
        text.split(' ').filter(|token| !token.is_empty()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn an_action_from_the_model_shows_its_features_and_their_meanings() {
        let attributions = [(Feature::LoopFraction, 977, true), (Feature::BlockCount, 4, false)]
            .map(|(feature, value, above_average)| FeatureAttribution {
                feature,
                value,
                above_average,
                influence: 1.0,
            });
        let step = ActionExplanation {
            action: "clone".parse().ok(),
            probability: 0.96,
            attributions: attributions.into(),
        };
        let text = format_report(vec![FunctionExplanation {
            policy: Some("generic".into()),
            gate_decision: Some(GateDecision::Accepted(0.84)),
            steps: vec![step],
            ..create_function("scale", RecipeOrigin::Model, "clone")
        }]);
        for expected in [
            "a.c (generic policy)",
            "| scale | 84% | clone | 96% | high loop-fraction (97.7%), low block-count (4) |",
            "| block-count | Basic blocks |\n| loop-fraction | Instructions in loops |",
            "1 of 1 functions have a recipe (1 distinct).",
        ] {
            assert!(text.contains(expected), "no `{expected}` in:\n{text}");
        }
    }

    #[test]
    fn other_recipes_show_their_origin_without_a_legend() {
        let text = format_report(vec![
            FunctionExplanation {
                rejected: "clone".parse().unwrap(),
                ..create_function("planned", RecipeOrigin::Plan, "width=4")
            },
            FunctionExplanation {
                gate_decision: Some(GateDecision::Cold),
                ..create_function("cold", RecipeOrigin::Model, "")
            },
        ]);
        let expected = "\
            | planned | | width=4 | | set by the plan |\n\
            | | | clone (rejected) | | a legality check, a compiler flag or no Rust support |\n\
            | cold | | baseline | | predicted to be cold |\n\n\
            1 of 2 functions have a recipe (1 distinct).";
        assert!(text.ends_with(expected), "{text}");
        assert_eq!(format_report(Vec::new()), NO_FUNCTIONS);
    }
}
