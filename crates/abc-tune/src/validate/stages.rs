//! Runs the validation's two stages.
//!
//! The *selection* rounds pick the better new plan. The *fresh* rounds then time it against the
//! reference builds, so that the selection does not bias the reported speedup.

use abc_measure::{Ratio, Rounds};
use abc_support::{Budget, catch_cancelled};
use anyhow::Result;
use tracing::{info, info_span};

use super::decision::{
    Candidate, Round, StageMeasurements, choose_candidate, compute_speedup, is_improvement_over,
    select_best_new_plan,
};
use crate::replay::rounds::{BuildResult, RoundRunner, TimingMode, WorkloadGroup};

struct Stage {
    mode: TimingMode,
    max_round_count: usize,
    /// The stage's fraction of the budget that remains when it starts.
    budget_fraction: f64,
}

const SELECTION_STAGE: Stage =
    Stage { mode: TimingMode::Interleaved, max_round_count: 10, budget_fraction: 0.35 };
const FRESH_STAGE: Stage =
    Stage { mode: TimingMode::Isolated, max_round_count: 30, budget_fraction: 1.0 };
/// The fraction of a stage's budget for the holdout.
const HOLDOUT_FRACTION: f64 = 0.35;

pub struct ValidationResult {
    pub chosen: Candidate,
    pub selection: StageMeasurements,
    pub fresh: StageMeasurements,
}

impl ValidationResult {
    /// Returns the plan whose speedup is reported: the existing one if it is kept, or else the best
    /// new one, even if it was rejected.
    pub fn find_reported_candidate(&self) -> Option<Candidate> {
        match self.chosen {
            Candidate::Existing => Some(Candidate::Existing),
            _ => select_best_new_plan(&self.selection),
        }
    }

    /// Whether the chosen candidate is a plan, new or existing, that beat the baseline.
    pub fn beats_baseline(&self) -> bool {
        let ValidationResult { chosen, selection, fresh } = self;
        chosen.is_new()
            || (*chosen == Candidate::Existing
                && is_improvement_over(selection, fresh, *chosen, Candidate::Baseline))
    }

    pub fn count_fresh_rounds(&self) -> usize {
        self.fresh.workloads.get(&Candidate::Baseline).map_or(0, Vec::len)
    }

    /// Returns the speedup of the recipes alone, in the selection rounds.
    pub fn compute_recipe_speedup(&self) -> Option<Ratio> {
        let compare_with =
            |other| compute_speedup(&self.selection.workloads, Candidate::Tuned, other);
        compare_with(Candidate::PgoLto).or_else(|| compare_with(Candidate::Baseline))
    }
}

/// `builds` starts with the baseline. A stage that is cancelled counts as inconclusive.
pub fn validate_candidates<R: RoundRunner>(
    runner: &R,
    builds: &[(Candidate, &R::Build)],
    budget: Budget,
) -> Result<ValidationResult> {
    let _span = info_span!("validate").entered();
    let selection = run_stage(runner, builds, &SELECTION_STAGE, budget)?;
    let best_new_plan = select_best_new_plan(&selection);
    info!(?best_new_plan, ?selection.failed, "the selection rounds ended");
    let mut fresh_builds = builds.to_vec();
    fresh_builds.retain(|&(candidate, _)| {
        !selection.failed.contains(&candidate)
            && (!candidate.is_new() || Some(candidate) == best_new_plan)
    });
    let fresh = run_stage(runner, &fresh_builds, &FRESH_STAGE, budget)?;
    let references: Vec<_> =
        builds.iter().map(|&(candidate, _)| candidate).filter(|it| !it.is_new()).collect();
    let chosen = choose_candidate(&references, &selection, &fresh);
    info!(?chosen, ?fresh.failed, "the fresh rounds ended");
    Ok(ValidationResult { chosen, selection, fresh })
}

/// Times `builds` on the holdout, and then on the tuned workloads.
fn run_stage<R: RoundRunner>(
    runner: &R,
    builds: &[(Candidate, &R::Build)],
    stage: &Stage,
    budget: Budget,
) -> Result<StageMeasurements> {
    let budget = budget.take_fraction(stage.budget_fraction);
    let (candidates, builds): (Vec<Candidate>, Vec<&R::Build>) = builds.iter().copied().unzip();
    let run_rounds = |workloads, budget| {
        let rounds =
            runner.run_rounds(&builds, workloads, stage.mode, stage.max_round_count, budget)?;
        anyhow::Ok(label_rounds(&candidates, &rounds))
    };
    let measure = || {
        let mut holdout_rounds = Vec::new();
        if runner.has_holdout() {
            holdout_rounds =
                run_rounds(WorkloadGroup::Holdout, budget.take_fraction(HOLDOUT_FRACTION))?;
        }
        let tuned_rounds = run_rounds(WorkloadGroup::Tuned, budget)?;
        Ok(StageMeasurements::from_rounds(&tuned_rounds, &holdout_rounds))
    };
    Ok(catch_cancelled(measure())?.unwrap_or_default())
}

fn label_rounds(candidates: &[Candidate], rounds: &Rounds<BuildResult>) -> Vec<Round> {
    let costs =
        rounds.map(|result| result.as_ref().map(|timing| timing.cost).map_err(|&failure| failure));
    costs.0.into_iter().map(|round| candidates.iter().copied().zip(round).collect()).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use abc_search::FailureKind;

    use super::Candidate::{Baseline, Existing, Model, PgoLto, Tuned};
    use super::*;
    use crate::simulation::{SimulatedBuild, SimulatedProgram};

    fn create_program(budget_seconds: u64) -> SimulatedProgram {
        SimulatedProgram::new(Duration::from_secs(budget_seconds), 0.01, 1)
    }

    /// The baseline and the model cost 1.
    fn validate(
        program: &SimulatedProgram,
        other_builds: &[(Candidate, SimulatedBuild)],
    ) -> ValidationResult {
        let mut builds = vec![(Baseline, &Ok((1.0, 1.0))), (Model, &Ok((1.0, 1.0)))];
        builds.extend(other_builds.iter().map(|(candidate, build)| (*candidate, build)));
        validate_candidates(program, &builds, program.budget).unwrap()
    }

    #[test]
    fn only_the_better_new_plan_reaches_the_fresh_rounds_which_are_isolated() {
        let program = create_program(600);
        let result = validate(&program, &[(PgoLto, Ok((0.8, 0.8))), (Tuned, Ok((0.9, 0.9)))]);
        assert!(result.chosen == PgoLto && result.beats_baseline());
        let selection_rounds = [(TimingMode::Interleaved, WorkloadGroup::Tuned, 4); 10];
        let fresh_rounds = [(TimingMode::Isolated, WorkloadGroup::Tuned, 3); 30];
        assert_eq!(
            *program.round_log.lock().unwrap(),
            [&selection_rounds[..], &fresh_rounds].concat()
        );
    }

    #[test]
    fn a_plan_that_fails_or_regresses_on_the_holdout_loses_to_a_slower_one() {
        for tuned in [Err(FailureKind::WrongOutput), Ok((0.5, 1.2))] {
            let mut program = create_program(600);
            program.has_holdout = true;
            assert_eq!(
                validate(&program, &[(PgoLto, Ok((0.9, 0.9))), (Tuned, tuned)]).chosen,
                PgoLto
            );
        }
    }

    #[test]
    fn an_equally_fast_existing_plan_is_kept_and_reported() {
        let result =
            validate(&create_program(600), &[(Existing, Ok((0.8, 0.8))), (Tuned, Ok((0.8, 0.8)))]);
        assert!(result.chosen == Existing && result.beats_baseline());
        assert_eq!(result.find_reported_candidate(), Some(Existing));
    }

    #[test]
    fn a_budget_that_ends_before_two_fresh_rounds_accepts_no_new_plan() {
        // A round takes 0.75 s.
        let result = validate(&create_program(2), &[(Tuned, Ok((0.5, 0.5)))]);
        assert_eq!((result.chosen, result.count_fresh_rounds()), (Model, 0));
        let result = validate(&create_program(4), &[(Tuned, Ok((0.5, 0.5)))]);
        assert_eq!((result.chosen, result.count_fresh_rounds()), (Tuned, 3));
    }

    #[test]
    fn an_interrupt_in_the_fresh_rounds_keeps_the_completed_ones() {
        let mut program = create_program(600);
        program.interrupt_time = Some(Duration::from_secs(12));
        let result = validate(&program, &[(Tuned, Ok((0.5, 0.5)))]);
        assert_eq!((result.chosen, result.count_fresh_rounds()), (Tuned, 5));
    }
}
