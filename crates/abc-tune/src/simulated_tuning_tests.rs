//! Runs the recipe search and the validation on a simulated program whose best plan is known.

use std::time::Duration;

use abc_plan::Recipe;
use abc_report::Progress;
use abc_search::{FailureKind, Journal};

use crate::budget::SearchBudget;
use crate::config::Objective;
use crate::search::driver::{RecipeSearch, SearchOutcome};
use crate::search::scheduler::SearchScheduler;
use crate::simulation::{BUILD_DURATION, SimulatedFunction, SimulatedProgram, parse_recipe};
use crate::validate::decision::{Candidate, compute_speedup};
use crate::validate::stages::{ValidationResult, validate_candidates};

const JOURNAL_KEY: &str = "key";
const NOISE: f64 = 0.025;

/// The best recipes are `clone,unroll=2`, `lsr=off` and the empty recipe.
fn create_improvable_program(budget_seconds: u64, seed: u64) -> SimulatedProgram {
    let mut program = SimulatedProgram::new(Duration::from_secs(budget_seconds), NOISE, seed);
    program.functions = vec![
        SimulatedFunction {
            cost_fraction: 0.5,
            cost_factors: &[("clone", 0.8), ("unroll=2", 0.85), ("lsr=off", 1.2)],
        },
        SimulatedFunction { cost_fraction: 0.3, cost_factors: &[("lsr=off", 0.8), ("clone", 1.2)] },
        SimulatedFunction { cost_fraction: 0.2, cost_factors: &[("unroll=2", 1.3)] },
    ];
    program
}

/// Resumes from `journal` and searches, as the pipeline does.
fn run_search(
    program: &SimulatedProgram,
    journal: &Journal,
    max_variant_count: Option<usize>,
) -> (SearchOutcome, SearchScheduler) {
    let mut scheduler = program.create_scheduler();
    scheduler.resume_from_journal(&journal.read_entries(JOURNAL_KEY).unwrap());
    let search = RecipeSearch {
        context: &program.context,
        cores: &program.cores,
        budget: SearchBudget::new(program.budget, Objective::Speed, BUILD_DURATION, 2),
        max_variant_count,
        journal,
        journal_key: JOURNAL_KEY,
        progress: &Progress::new_unbounded("test"),
        reference_speedup: 1.0,
    };
    (search.run(program, &mut scheduler).unwrap().outcome, scheduler)
}

fn run_new_search(program: &SimulatedProgram) -> (SearchOutcome, SearchScheduler) {
    run_search(program, &Journal::in_memory().unwrap(), None)
}

fn list_best_recipes(scheduler: &mut SearchScheduler) -> Vec<Recipe> {
    scheduler.select_best_recipes().into_iter().map(|best| best.recipe).collect()
}

/// Validates the search's plan against a baseline and a model build of equal cost.
fn validate_best_plan(
    program: &SimulatedProgram,
    scheduler: &mut SearchScheduler,
) -> ValidationResult {
    let recipes = list_best_recipes(scheduler);
    let cost = program.compute_true_cost(&recipes);
    let (reference, tuned) = (Ok((1.0, 1.0)), Ok((cost, cost)));
    let mut builds = vec![(Candidate::Baseline, &reference), (Candidate::Model, &reference)];
    if recipes.iter().any(|recipe| !recipe.is_empty()) {
        builds.push((Candidate::Tuned, &tuned));
    }
    validate_candidates(program, &builds, program.budget).unwrap()
}

#[test]
fn the_known_optimal_recipes_are_found_and_accepted() {
    for seed in 0..5 {
        let program = create_improvable_program(90, seed);
        let (_, mut scheduler) = run_new_search(&program);
        let optimal_cost =
            program.compute_true_cost(&["clone,unroll=2", "lsr=off", ""].map(parse_recipe));
        let recipes = list_best_recipes(&mut scheduler);
        assert_eq!(program.compute_true_cost(&recipes), optimal_cost, "seed {seed}: {recipes:?}");
        assert!((scheduler.estimate_speedup() * optimal_cost - 1.0).abs() < 0.04, "seed {seed}");

        let validation = validate_best_plan(&program, &mut scheduler);
        assert_eq!(validation.chosen, Candidate::Tuned, "seed {seed}");
        let speedup =
            compute_speedup(&validation.fresh.workloads, Candidate::Tuned, Candidate::Baseline);
        assert!((speedup.unwrap().estimate * optimal_cost - 1.0).abs() < 0.04, "seed {seed}");
    }
}

#[test]
fn noise_alone_gives_an_empty_plan_in_at_least_19_of_20_runs() {
    let (mut proposed_count, mut accepted_count) = (0, 0);
    for seed in 0..20 {
        let mut program = SimulatedProgram::new(Duration::from_secs(30), 2.0 * NOISE, seed);
        let create_function = |_| SimulatedFunction { cost_fraction: 0.5, cost_factors: &[] };
        program.functions = (0..2).map(create_function).collect();
        let (_, mut scheduler) = run_new_search(&program);
        let validation = validate_best_plan(&program, &mut scheduler);
        proposed_count +=
            usize::from(validation.selection.workloads.contains_key(&Candidate::Tuned));
        accepted_count += usize::from(validation.chosen.is_new());
    }
    // The search often selects recipes from noise alone, so this tests the validation.
    assert!(proposed_count >= 10, "{proposed_count}");
    assert!(accepted_count <= 1, "{accepted_count}");
}

#[test]
fn the_search_uses_its_budget_and_leaves_time_for_a_conclusive_validation() {
    for budget_seconds in [12, 25, 60] {
        let program = create_improvable_program(budget_seconds, 1);
        let (outcome, mut scheduler) = run_new_search(&program);
        assert_eq!(outcome, SearchOutcome::BudgetExhausted);
        assert!(scheduler.variant_count > 0);
        let validation = validate_best_plan(&program, &mut scheduler);
        assert!(validation.count_fresh_rounds() >= 6, "--budget {budget_seconds}s");
        // The simulation cancels a command at the deadline, which would leave exactly 0.
        let remaining = program.budget.remaining();
        assert!(Duration::ZERO < remaining && remaining < Duration::from_secs(1), "{remaining:?}");
    }
}

#[test]
fn a_budget_that_only_covers_the_validation_allows_no_variant() {
    let program = create_improvable_program(8, 1);
    let (outcome, scheduler) = run_new_search(&program);
    assert_eq!((outcome, scheduler.variant_count), (SearchOutcome::BudgetExhausted, 0));
    assert_eq!(program.budget.elapsed(), Duration::ZERO);
}

#[test]
fn the_variant_limit_ends_the_search_after_the_last_variant_is_timed() {
    for limit in [0, 2, 9] {
        let (program, journal) = (create_improvable_program(600, 1), Journal::in_memory().unwrap());
        let (outcome, scheduler) = run_search(&program, &journal, Some(limit));
        assert_eq!((outcome, scheduler.variant_count), (SearchOutcome::VariantLimitReached, limit));
        // The second initial recipe is the clone.
        let entries = journal.read_entries(JOURNAL_KEY).unwrap();
        assert_eq!(entries.iter().any(|entry| entry.point == "clone"), limit >= 2);
    }
}

#[test]
fn an_action_that_fails_is_counted_and_never_selected() {
    for failure in [FailureKind::BuildFailed, FailureKind::Crashed, FailureKind::WrongOutput] {
        let mut program = create_improvable_program(60, 1);
        program.functions.truncate(1);
        program.failing_action = Some(("clone", failure));
        let (_, mut scheduler) = run_new_search(&program);
        assert_eq!(Vec::from_iter(scheduler.failure_counts.keys()), [&failure]);
        let recipe = &list_best_recipes(&mut scheduler)[0];
        let has_action = |name| recipe.iter().any(|action| action.name() == name);
        assert!(has_action("unroll=2") && !has_action("clone"), "{failure}: {recipe}");
    }
}

#[test]
fn an_interrupted_search_resumes_from_the_journal_with_the_same_best_recipes() {
    let (mut program, journal) = (create_improvable_program(600, 1), Journal::in_memory().unwrap());
    program.interrupt_time = Some(Duration::from_secs(50));
    let (outcome, mut scheduler) = run_search(&program, &journal, None);
    assert_eq!(outcome, SearchOutcome::Interrupted);
    assert!(program.budget.elapsed() < Duration::from_secs(52));
    assert_eq!(validate_best_plan(&program, &mut scheduler).chosen, Candidate::Model);

    let resumed_program = create_improvable_program(600, 2);
    let (_, mut resumed_scheduler) = run_search(&resumed_program, &journal, Some(0));
    let [cost, resumed_cost] = [&mut scheduler, &mut resumed_scheduler]
        .map(|scheduler| program.compute_true_cost(&list_best_recipes(scheduler)));
    assert!(cost < 0.85 && resumed_cost == cost, "{cost} {resumed_cost}");
}

#[test]
fn a_program_without_hot_functions_is_not_searched() {
    let program = SimulatedProgram::new(Duration::from_secs(60), NOISE, 1);
    assert_eq!(run_new_search(&program).0, SearchOutcome::NoHotFunctions);
}
