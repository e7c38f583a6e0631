//! Decides which plan to write, from the costs that the validation measured.

use std::collections::{BTreeMap, BTreeSet};

use abc_measure::{Ratio, passes_acceptance_test};
use abc_search::FailureKind;
use serde::Serialize;

/// A build in the validation. If the measurements are inconclusive, the earlier one is chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Candidate {
    /// The plan that is already at `--out`.
    Existing,
    /// Plain `abc cc`.
    #[default]
    Model,
    /// The unmodified compiler's build.
    #[serde(rename = "stock")]
    Baseline,
    /// The new plan's PGO and LTO, without recipes.
    #[serde(rename = "base")]
    PgoLto,
    /// The new plan with its recipes.
    Tuned,
}

impl Candidate {
    /// Whether this run of the tuner produced the candidate.
    pub(crate) fn is_new(self) -> bool {
        self > Candidate::Baseline
    }
}

/// Each candidate's cost in each round. Lower is better.
pub type Costs = BTreeMap<Candidate, Vec<f64>>;

/// Each candidate's cost in one round.
pub type Round = BTreeMap<Candidate, Result<f64, FailureKind>>;

/// The results of one stage. It is empty if the stage was cancelled.
#[derive(Default)]
pub struct StageMeasurements {
    pub workloads: Costs,
    pub holdout: Costs,
    /// The candidates that failed to link, crashed, timed out or gave a wrong result.
    pub failed: BTreeSet<Candidate>,
}

impl StageMeasurements {
    /// An overloaded machine also causes timeouts. So a timeout disqualifies a reference build only
    /// if that build fails in most rounds. Otherwise the rounds with a timeout are dropped.
    pub fn from_rounds(workloads: &[Round], holdout: &[Round]) -> StageMeasurements {
        let mut failed = BTreeSet::new();
        for rounds in [workloads, holdout] {
            for (&candidate, &result) in rounds.iter().flatten() {
                let failure_count =
                    rounds.iter().filter(|round| round[&candidate].is_err()).count();
                let may_be_transient = result == Err(FailureKind::TimedOut)
                    && !candidate.is_new()
                    && 2 * failure_count <= rounds.len();
                failed.extend((result.is_err() && !may_be_transient).then_some(candidate));
            }
        }
        let [workloads, holdout] = [workloads, holdout].map(|rounds| {
            let mut costs = Costs::new();
            for round in rounds {
                let results = round.iter().filter(|(candidate, _)| !failed.contains(candidate));
                let complete_round: Option<Vec<_>> =
                    results.map(|(&candidate, cost)| Some((candidate, cost.ok()?))).collect();
                for (candidate, cost) in complete_round.into_iter().flatten() {
                    costs.entry(candidate).or_default().push(cost);
                }
            }
            costs
        });
        StageMeasurements { workloads, holdout, failed }
    }
}

/// Returns the speedup of `candidate` over `other`, if both were measured.
pub fn compute_speedup(costs: &Costs, candidate: Candidate, other: Candidate) -> Option<Ratio> {
    Some(Ratio::from_paired_costs(
        costs.get(&other)?.iter().copied(),
        costs.get(&candidate)?.iter().copied(),
    ))
}

fn regresses_on_holdout(
    measurements: &StageMeasurements,
    candidate: Candidate,
    other: Candidate,
) -> bool {
    compute_speedup(&measurements.holdout, candidate, other)
        .is_some_and(|speedup| speedup.is_below(1.0))
}

/// Returns the new plan with the highest speedup, among those that do not regress on the holdout.
pub fn select_best_new_plan(selection: &StageMeasurements) -> Option<Candidate> {
    let (new_plans, references): (Vec<Candidate>, Vec<Candidate>) =
        selection.workloads.keys().partition(|candidate| candidate.is_new());
    let passes_holdout = |&candidate: &Candidate| {
        !references.iter().any(|&other| regresses_on_holdout(selection, candidate, other))
    };
    let pair_with_speedup = |candidate| {
        let speedup = compute_speedup(&selection.workloads, candidate, Candidate::Baseline)?;
        Some((candidate, speedup.estimate))
    };
    let speedups = new_plans.into_iter().filter(passes_holdout).filter_map(pair_with_speedup);
    speedups.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(candidate, _)| candidate)
}

/// Whether `candidate` passes the acceptance test against `other`, and does not regress on the holdout.
pub fn is_improvement_over(
    selection: &StageMeasurements,
    fresh: &StageMeasurements,
    candidate: Candidate,
    other: Candidate,
) -> bool {
    let selection_speedup = compute_speedup(&selection.workloads, candidate, other);
    compute_speedup(&fresh.workloads, candidate, other)
        .is_some_and(|fresh_speedup| passes_acceptance_test(fresh_speedup, selection_speedup))
        && !regresses_on_holdout(selection, candidate, other)
        && !regresses_on_holdout(fresh, candidate, other)
}

/// Returns the last candidate that improves on all earlier ones, ignoring those that failed.
/// `references` are the candidates that are not new.
pub fn choose_candidate(
    references: &[Candidate],
    selection: &StageMeasurements,
    fresh: &StageMeasurements,
) -> Candidate {
    let candidates: Vec<_> = references
        .iter()
        .copied()
        .chain(select_best_new_plan(selection))
        .filter(|candidate| {
            !selection.failed.contains(candidate) && !fresh.failed.contains(candidate)
        })
        .collect();
    let beats_earlier = |&candidate: &Candidate| {
        candidates.iter().all(|&other| {
            other >= candidate || is_improvement_over(selection, fresh, candidate, other)
        })
    };
    candidates.iter().copied().filter(beats_earlier).max().unwrap_or(Candidate::Baseline)
}

#[cfg(test)]
mod tests {
    use abc_search::FailureKind::{TimedOut, WrongOutput};

    use super::Candidate::{Baseline, Existing, Model, PgoLto, Tuned};
    use super::*;

    /// Returns eight rounds around the costs in `means`. Adjacent candidates get opposite `noise`.
    fn create_costs(means: &[(Candidate, f64)], noise: f64) -> Costs {
        let create_rounds = |&(candidate, mean): &(Candidate, f64)| {
            let get_sign = |round: usize| [1.0, -1.0][(round + candidate as usize) % 2];
            (candidate, (0..8).map(|round| mean * (noise * get_sign(round)).exp()).collect())
        };
        means.iter().map(create_rounds).collect()
    }

    fn create_measurements(means: &[(Candidate, f64)], noise: f64) -> StageMeasurements {
        StageMeasurements { workloads: create_costs(means, noise), ..StageMeasurements::default() }
    }

    fn list_references(has_existing_plan: bool) -> &'static [Candidate] {
        if has_existing_plan { &[Existing, Model, Baseline] } else { &[Model, Baseline] }
    }

    fn choose_by_means(means: &[(Candidate, f64)], noise: f64) -> Candidate {
        let measurements = create_measurements(means, noise);
        choose_candidate(list_references(means[0].0 == Existing), &measurements, &measurements)
    }

    #[test]
    fn a_new_plan_must_beat_the_model_and_the_existing_plan() {
        assert_eq!(choose_by_means(&[(Model, 0.7), (Baseline, 1.0), (Tuned, 0.5)], 0.01), Tuned);
        assert_eq!(choose_by_means(&[(Model, 0.7), (Baseline, 1.0), (Tuned, 0.8)], 0.01), Model);
        assert_eq!(choose_by_means(&[(Model, 1.2), (Baseline, 1.0), (Tuned, 1.1)], 0.01), Baseline);
        let create_means = |existing| {
            [(Existing, existing), (Model, 0.7), (Baseline, 1.0), (PgoLto, 0.6), (Tuned, 0.65)]
        };
        assert_eq!(choose_by_means(&create_means(0.5), 0.01), Existing);
        assert_eq!(choose_by_means(&create_means(0.6), 0.01), Existing);
        assert_eq!(choose_by_means(&create_means(0.65), 0.01), PgoLto);
        assert_eq!(choose_by_means(&[(Existing, 1.0), (Model, 0.7), (Baseline, 1.0)], 0.01), Model);
    }

    #[test]
    fn an_inconclusive_comparison_keeps_the_existing_plan_or_the_model() {
        let means = [(Model, 0.7), (Baseline, 1.0), (PgoLto, 0.65)];
        assert_eq!(choose_by_means(&means, 0.3), Model);
        let (empty, significant) =
            (StageMeasurements::default(), create_measurements(&means, 0.001));
        for selection in [&empty, &significant] {
            assert_eq!(choose_candidate(list_references(false), selection, &empty), Model);
            assert_eq!(choose_candidate(list_references(true), selection, &empty), Existing);
        }
        // Noisy fresh rounds only need to agree with a significant result of the selection rounds.
        assert_eq!(
            choose_candidate(
                list_references(false),
                &significant,
                &create_measurements(&means, 0.3)
            ),
            PgoLto
        );
    }

    #[test]
    fn without_the_model_the_fallback_is_the_baseline() {
        let measurements = create_measurements(&[(Baseline, 1.0), (PgoLto, 0.95)], 0.3);
        assert_eq!(choose_candidate(&[Baseline], &measurements, &measurements), Baseline);
    }

    #[test]
    fn a_failure_or_a_slower_holdout_disqualifies() {
        let means = [(Model, 0.7), (Baseline, 1.0), (Tuned, 0.5)];
        let selection = create_measurements(&means, 0.01);
        let holdout = create_costs(&[(Model, 0.7), (Baseline, 1.0), (Tuned, 0.9)], 0.01);
        let fresh = StageMeasurements { holdout, ..create_measurements(&means, 0.01) };
        assert_eq!(choose_candidate(list_references(false), &selection, &fresh), Model);

        let choose_by_results = |results: [_; 3]| {
            let rounds = results
                .map(|result| [(Existing, result), (Model, result), (Baseline, Ok(1.0))].into());
            let measurements = StageMeasurements::from_rounds(&rounds, &[]);
            choose_candidate(list_references(true), &measurements, &measurements)
        };
        assert_eq!(choose_by_results([Ok(0.5), Err(WrongOutput), Ok(0.5)]), Baseline);
        assert_eq!(choose_by_results([Err(TimedOut), Ok(0.5), Err(TimedOut)]), Baseline);
        assert_eq!(choose_by_results([Ok(0.5), Err(TimedOut), Ok(0.5)]), Existing);
    }

    #[test]
    fn the_chosen_candidate_is_the_users_current_build_or_a_cheaper_one() {
        let candidates = [Existing, Model, Baseline, PgoLto, Tuned];
        // Each base-3 digit of `case` selects one candidate's cost.
        let get_costs =
            |case: usize| [1, 3, 9, 27, 81].map(|divisor| [0.9, 1.0, 1.5][case / divisor % 3]);
        for case in 0..243 {
            let costs = get_costs(case);
            // In the last case the selection rounds disagree with the fresh rounds.
            for (selection_costs, noise) in
                [(costs, 0.01), (costs, 0.3), (get_costs(case * 7 + 1), 0.01)]
            {
                for current_index in [0, 1] {
                    let [selection, fresh] = [selection_costs, costs].map(|costs| {
                        let means: Vec<_> =
                            candidates.into_iter().zip(costs).skip(current_index).collect();
                        create_measurements(&means, noise)
                    });
                    let chosen =
                        choose_candidate(list_references(current_index == 0), &selection, &fresh);
                    let is_better = costs[chosen as usize] < costs[current_index];
                    assert!(
                        chosen == candidates[current_index] || is_better,
                        "{chosen:?} of {costs:?}"
                    );
                }
            }
        }
    }
}
