//! The result of `abc tune`: its `--json` data, its headline and its HTML report.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use abc_measure::Ratio;
use abc_measure::function_table::FunctionTable;
use abc_plan::{ActionFamily, Recipe};
use abc_report::{Curve, draw_curves, format_symbol_name, render_page};
use abc_search::FailureKind;
use anyhow::Result;
use humantime_serde::re::humantime::format_duration;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde::Serialize;

use crate::budget::CommandDurations;
use crate::config::Objective;
use crate::record::recorded_build::RecordedBuild;
use crate::search::driver::{SearchOutcome, SearchReport};
use crate::search::function_search::FunctionSearch;
use crate::search::pgo_lto::PgoLtoSelection;
use crate::search::scheduler::{BestRecipe, SearchScheduler};
use crate::validate::decision::{Candidate, Costs, compute_speedup};
use crate::validate::stages::ValidationResult;

/// With fewer fresh rounds, an inconclusive result is attributed to the budget.
const MIN_CONCLUSIVE_FRESH_ROUNDS: usize = 6;

#[derive(Serialize)]
pub struct FunctionResult {
    pub name: String,
    #[serde(with = "abc_support::paths")]
    pub file: PathBuf,
    /// The function's fraction of the cost of the build with PGO and LTO, without its recipe.
    #[serde(rename = "before")]
    pub fraction_before: f64,
    /// The same with its recipe, as the search estimated it.
    #[serde(rename = "after")]
    pub fraction_after: f64,
    pub recipe: Recipe,
}

/// For the size objective, a speedup is the ratio of the code sizes.
#[derive(Default, Serialize)]
pub struct TuneSummary {
    pub objective: Objective,
    /// The candidate that the plan file now holds.
    pub chosen: Candidate,
    /// Whether `chosen` is a tuned plan, new or existing, that beat the baseline.
    #[serde(rename = "wins")]
    pub beats_baseline: bool,
    /// Whether the user interrupted before a new plan was accepted.
    #[serde(rename = "is_unconfirmed")]
    pub was_interrupted: bool,
    /// Whether the budget allowed no variant, or too few fresh rounds for a conclusive result.
    #[serde(rename = "lacked_time")]
    pub is_budget_too_small: bool,
    /// The best plan's speedup over the baseline, in the fresh rounds.
    #[serde(rename = "gain")]
    pub speedup: Option<Ratio>,
    /// Its speedup over plain `abc cc`, in the fresh rounds.
    #[serde(rename = "gain_over_model")]
    pub speedup_over_model: Option<Ratio>,
    /// Its speedup over the baseline in the selection rounds. Interleaving makes them less noisy.
    #[serde(rename = "gain_while_choosing")]
    pub selection_speedup: Option<Ratio>,
    /// Its speedup over the baseline on the holdout, in the fresh rounds.
    #[serde(rename = "holdout")]
    pub holdout_speedup: Option<Ratio>,
    #[serde(rename = "fresh_runs")]
    pub fresh_round_count: usize,
    /// The named factors of the speedup, from the rounds that selected the plan.
    #[serde(rename = "sources")]
    pub speedup_factors: Vec<(String, f64)>,
    pub functions: Vec<FunctionResult>,
    /// The elapsed seconds and the search's expected speedup, after each batch of variants.
    #[serde(rename = "curve")]
    pub expected_speedup_curve: Vec<(f64, f64)>,
    #[serde(rename = "variants")]
    pub variant_count: usize,
    /// The trials that were read from the journal. A variant has one trial for each function.
    #[serde(rename = "resumed_trials")]
    pub resumed_trial_count: usize,
    #[serde(rename = "failures")]
    pub failure_counts: BTreeMap<FailureKind, usize>,
    /// Whether the workloads were exclusive, so that no two runs overlapped.
    #[serde(rename = "ran_one_at_a_time")]
    pub ran_serially: bool,
    #[serde(rename = "seconds")]
    pub elapsed_seconds: f64,
    /// The CPU time of abc itself, without the compilers and workloads.
    #[serde(rename = "own_seconds")]
    pub tuner_cpu_seconds: f64,
    #[serde(rename = "own_memory")]
    pub tuner_peak_memory_bytes: u64,
    #[serde(skip)]
    pub(crate) budget: Duration,
    #[serde(skip)]
    pub(crate) command_durations: CommandDurations,
}

impl TuneSummary {
    pub(crate) fn record_search(&mut self, report: SearchReport, scheduler: &SearchScheduler) {
        self.expected_speedup_curve = report.speedup_curve;
        self.variant_count = scheduler.variant_count;
        self.failure_counts.clone_from(&scheduler.failure_counts);
        self.is_budget_too_small |=
            scheduler.variant_count == 0 && report.outcome == SearchOutcome::BudgetExhausted;
    }

    pub(crate) fn record_validation(
        &mut self,
        validation: &ValidationResult,
        max_round_count: usize,
    ) {
        let ValidationResult { chosen, selection, fresh } = validation;
        let reported = validation.find_reported_candidate();
        let compare_with = |costs: &Costs, other| compute_speedup(costs, reported?, other);
        self.chosen = *chosen;
        self.beats_baseline = validation.beats_baseline();
        self.was_interrupted &= !chosen.is_new();
        self.speedup = compare_with(&fresh.workloads, Candidate::Baseline);
        self.speedup_over_model = compare_with(&fresh.workloads, Candidate::Model);
        self.selection_speedup = compare_with(&selection.workloads, Candidate::Baseline);
        self.holdout_speedup = compare_with(&fresh.holdout, Candidate::Baseline);
        self.fresh_round_count = validation.count_fresh_rounds();
        let conclusive_round_count = match self.objective {
            Objective::Speed => MIN_CONCLUSIVE_FRESH_ROUNDS.min(max_round_count),
            Objective::Size => 1,
        };
        self.is_budget_too_small |= self.fresh_round_count < conclusive_round_count;
    }

    /// Lists the searched functions, with their recipes only if the tuned plan is `chosen`.
    pub(crate) fn record_functions(
        &mut self,
        recorded: &RecordedBuild,
        function_table: &FunctionTable,
        searches: &[FunctionSearch],
        best_recipes: &[BestRecipe],
    ) {
        for (search, best) in searches.iter().zip(best_recipes) {
            let id = &function_table.entries[search.function_index].report.id;
            let BestRecipe { recipe, estimate } =
                if self.chosen == Candidate::Tuned { best.clone() } else { BestRecipe::default() };
            self.functions.push(FunctionResult {
                name: id.name.clone(),
                file: recorded.source_patterns.compute_pattern(&id.file),
                fraction_before: search.cost_fraction,
                fraction_after: search.cost_fraction * (1.0 + estimate.change),
                recipe,
            });
        }
    }

    /// Splits the recipes' measured speedup between clones and other actions, in the proportion
    /// that the searches' cost models estimate.
    pub(crate) fn record_speedup_factors(
        &mut self,
        selection: &PgoLtoSelection,
        validation: &ValidationResult,
        searches: &[FunctionSearch],
        best_recipes: &[BestRecipe],
    ) {
        if validation.chosen.is_new() {
            self.speedup_factors.clone_from(&selection.speedup_factors);
        }
        if validation.chosen == Candidate::Tuned {
            let speedup = validation.compute_recipe_speedup().map_or(1.0, |ratio| ratio.estimate);
            let clone_fraction = estimate_clone_saving_fraction(searches, best_recipes);
            self.speedup_factors.extend([
                ("clones".to_owned(), speedup.powf(clone_fraction)),
                ("other actions".to_owned(), speedup.powf(1.0 - clone_fraction)),
            ]);
        }
    }

    pub(crate) fn record_resource_usage(&mut self, elapsed: Duration) -> Result<()> {
        let usage = getrusage(UsageWho::RUSAGE_SELF)?;
        self.elapsed_seconds = elapsed.as_secs_f64();
        self.tuner_cpu_seconds =
            (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6;
        self.tuner_peak_memory_bytes = usage.max_rss() as u64 * 1024;
        Ok(())
    }

    /// Says what the plan file holds, and what speedup was measured.
    pub fn format_headline(&self) -> String {
        let fallback = match self.chosen {
            Candidate::Existing => Some("The existing plan is kept."),
            Candidate::Model => {
                Some("The plan lets the model decide for every function, as plain `abc cc` does.")
            }
            Candidate::Baseline => Some("The plan gives the baseline's code."),
            Candidate::PgoLto | Candidate::Tuned => None,
        };
        let mut sentences = Vec::new();
        sentences.extend(
            fallback.map(|fallback| format!("{} {fallback}", self.format_fallback_reason())),
        );
        sentences.extend(self.speedup.map(|speedup| self.format_speedup(speedup)));
        sentences.extend(
            self.holdout_speedup.map(|speedup| format!("On the holdout workload: {speedup}.")),
        );
        sentences.join(" ")
    }

    /// Says why no new plan was accepted.
    fn format_fallback_reason(&self) -> String {
        if self.was_interrupted {
            return "Interrupted before the validation ended; run the same command to resume."
                .to_owned();
        }
        if !self.is_budget_too_small {
            return "No new plan was significantly better.".to_owned();
        }
        format!(
            "--budget {} allowed {} variants and {} fresh rounds: one build takes {:.1} s and one run \
             {:.2} s. Use --budget {} or more.",
            format_duration(self.budget),
            self.variant_count,
            self.fresh_round_count,
            self.command_durations.build.as_secs_f64(),
            self.command_durations.run.as_secs_f64(),
            format_duration(self.command_durations.recommend_budget(self.budget)),
        )
    }

    fn format_speedup(&self, speedup: Ratio) -> String {
        let comparative = if self.objective == Objective::Size { "smaller" } else { "faster" };
        let mut text = match self.chosen {
            Candidate::Model | Candidate::Baseline => "The best new plan was".to_owned(),
            _ => "The plan is".to_owned(),
        };
        text += &format!(" {speedup} times {comparative} than the baseline");
        if let Some(speedup_over_model) = self.speedup_over_model {
            text += &format!(", and {speedup_over_model} times {comparative} than plain `abc cc`");
        }
        text += &format!(", in {} fresh rounds.", self.fresh_round_count);
        if let Some(selection_speedup) = self.selection_speedup
            && self.beats_baseline
            && !speedup.is_above(1.0)
        {
            text += &format!(
                " That interval includes 1, but the selection rounds gave {selection_speedup}."
            );
        }
        text
    }

    /// Returns a self-contained HTML page.
    pub fn render_html(&self) -> Result<String> {
        let to_percent = |&(seconds, speedup): &(f64, f64)| (seconds, 100.0 * (speedup - 1.0));
        let chart = draw_curves(&[Curve {
            title: "Expected speedup during the search".to_owned(),
            x_label: "seconds",
            y_label: "speedup (%)",
            points: self.expected_speedup_curve.iter().map(to_percent).collect(),
        }])?;
        let function_names: Vec<_> =
            self.functions.iter().map(|function| format_symbol_name(&function.name)).collect();
        let variables = serde_json::json!({
            "summary": self,
            "headline": self.format_headline(),
            "chart": chart,
            "function_names": function_names,
        });
        render_page("abc tune", include_str!("report.html"), variables)
    }
}

/// Estimates the fraction of the recipes' total saving that their clone actions give.
fn estimate_clone_saving_fraction(searches: &[FunctionSearch], best_recipes: &[BestRecipe]) -> f64 {
    let (mut total_saving, mut clone_saving) = (0.0, 0.0);
    for (search, BestRecipe { recipe, estimate }) in searches.iter().zip(best_recipes) {
        if recipe.is_empty() {
            continue;
        }
        let other_actions =
            recipe.iter().copied().filter(|action| action.family() != ActionFamily::Clone);
        let change_without_clone = search.optimizer.estimate_change(&other_actions.collect());
        total_saving -= search.cost_fraction * estimate.change;
        clone_saving += search.cost_fraction * (change_without_clone - estimate.change);
    }
    (clone_saving / total_saving).clamp(0.0, 1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_that_is_too_small_is_quoted_with_a_sufficient_one() {
        let summary = TuneSummary {
            is_budget_too_small: true,
            budget: Duration::from_secs(30),
            command_durations: CommandDurations {
                build: Duration::from_secs(25),
                run: Duration::from_secs(2),
            },
            ..TuneSummary::default()
        };
        let expected = "--budget 30s allowed 0 variants and 0 fresh rounds: one build takes 25.0 s \
                        and one run 2.00 s. Use --budget 5m or more.";
        assert!(summary.format_headline().starts_with(expected), "{}", summary.format_headline());
    }

    #[test]
    fn an_accepted_plan_with_a_wide_interval_also_quotes_the_selection_rounds() {
        let create_headline = |low| {
            let summary = TuneSummary {
                chosen: Candidate::Tuned,
                beats_baseline: true,
                speedup: Some(Ratio { estimate: 1.05, low, high: 1.2 }),
                selection_speedup: Some(Ratio { estimate: 1.04, low: 1.03, high: 1.05 }),
                ..TuneSummary::default()
            };
            summary.format_headline()
        };
        assert!(create_headline(0.9).ends_with("the selection rounds gave 1.040 [1.030, 1.050]."));
        assert!(!create_headline(1.01).contains("selection"));
    }
}
