//! The timing loop of every comparison in abc.
//!
//! Each round measures every candidate once, and candidates are compared within a round, so slow
//! drift in the machine's speed cancels out. The order changes from round to round, so no candidate
//! always runs first, or always after the same candidate.

use std::ops::Range;
use std::time::Duration;

use abc_support::{Budget, catch_cancelled};
use anyhow::Result;

use crate::cores::{Core, map_on_cores};
use crate::statistics::{Ratio, median};

/// The number of candidates, and the limits on the number of rounds.
#[derive(Clone, Copy, Debug)]
pub struct PairedComparison {
    candidate_count: usize,
    required_round_count: usize,
    max_round_count: usize,
    extra_round_budget: Option<Budget>,
    timeout: Option<Budget>,
}

impl PairedComparison {
    /// A comparison of exactly `round_count` rounds.
    pub fn new(candidate_count: usize, round_count: usize) -> PairedComparison {
        PairedComparison {
            candidate_count,
            required_round_count: round_count,
            max_round_count: round_count,
            extra_round_budget: None,
            timeout: None,
        }
    }

    /// After the required rounds, continues up to `max_round_count` while the longest round so far
    /// fits in `budget`. A [`Cancelled`](abc_support::Cancelled) error in an extra round ends the
    /// comparison with the completed rounds.
    pub fn with_extra_rounds(self, max_round_count: usize, budget: Budget) -> PairedComparison {
        PairedComparison {
            max_round_count: max_round_count.max(self.required_round_count),
            extra_round_budget: Some(budget),
            ..self
        }
    }

    /// Once `timeout` is exhausted, skips even the required rounds, except for the first.
    pub fn with_deadline(self, timeout: Budget) -> PairedComparison {
        PairedComparison { timeout: Some(timeout), ..self }
    }

    /// Calls `measure_candidate` with one candidate index at a time.
    pub fn run_sequentially<T>(
        &self,
        mut measure_candidate: impl FnMut(usize) -> Result<T>,
    ) -> Result<Rounds<T>> {
        self.run_batched(|order| order.iter().map(|&index| measure_candidate(index)).collect())
    }

    /// Calls `measure_round` with each round's order of candidates, as [`run_round`] does.
    pub fn run_batched<T>(
        &self,
        mut measure_round: impl FnMut(&[usize]) -> Result<Vec<T>>,
    ) -> Result<Rounds<T>> {
        self.run_round_groups(1, |round_indices| {
            round_indices
                .map(|round_index| run_round(round_index, self.candidate_count, &mut measure_round))
                .collect()
        })
    }

    /// Like [`PairedComparison::run_batched`], with a concurrent round on each of `cores`.
    pub fn run_on_cores<T: Send>(
        &self,
        cores: &[Core],
        measure_round: impl Fn(&[usize], Core) -> Result<Vec<T>> + Sync,
    ) -> Result<Rounds<T>> {
        assert!(!cores.is_empty(), "a comparison needs at least one core");
        self.run_round_groups(cores.len(), |round_indices| {
            map_on_cores(cores, round_indices, |round_index, core| {
                run_round(round_index, self.candidate_count, |order| measure_round(order, core))
            })
        })
    }

    /// `run_group` runs up to `group_size` rounds concurrently.
    fn run_round_groups<T>(
        &self,
        group_size: usize,
        mut run_group: impl FnMut(Range<usize>) -> Result<Vec<Vec<T>>>,
    ) -> Result<Rounds<T>> {
        let clock = self.extra_round_budget.map(|budget| budget.clock()).unwrap_or_default();
        let (mut rounds, mut max_duration) = (Vec::new(), Duration::ZERO);
        while self.should_continue(rounds.len(), max_duration) {
            let start_time = clock.now();
            let end_index = (rounds.len() + group_size).min(self.max_round_count);
            let result = run_group(rounds.len()..end_index);
            let is_required = rounds.len() < self.required_round_count;
            match if is_required { Some(result?) } else { catch_cancelled(result)? } {
                Some(group) => rounds.extend(group),
                None => break,
            }
            max_duration = max_duration.max(clock.elapsed_since(start_time));
        }
        Ok(Rounds(rounds))
    }

    fn should_continue(&self, round_count: usize, max_duration: Duration) -> bool {
        let has_timed_out =
            round_count > 0 && self.timeout.is_some_and(|timeout| timeout.is_exhausted());
        let has_time_for_extra_round =
            self.extra_round_budget.is_some_and(|budget| budget.remaining() > max_duration);
        !has_timed_out
            && round_count < self.max_round_count
            && (round_count < self.required_round_count || has_time_for_extra_round)
    }
}

/// Runs one round. `measure_round` gets a permutation of the candidate indices, and returns one
/// result for each in that order. The returned results are indexed by candidate.
///
/// Each odd round reverses the previous order, which cancels linear drift. Each even round rotates
/// the order by one more position.
pub fn run_round<T>(
    round_index: usize,
    candidate_count: usize,
    measure_round: impl FnOnce(&[usize]) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let mut order: Vec<usize> = (0..candidate_count).collect();
    order.rotate_left((round_index / 2).checked_rem(candidate_count).unwrap_or(0));
    if round_index % 2 == 1 {
        order.reverse();
    }
    let results = measure_round(&order)?;
    assert_eq!(results.len(), candidate_count, "a round must give one result per candidate");
    let mut indexed_results: Vec<_> = order.into_iter().zip(results).collect();
    indexed_results.sort_by_key(|&(candidate, _)| candidate);
    Ok(indexed_results.into_iter().map(|(_, result)| result).collect())
}

/// The results of a comparison, indexed by round and then by candidate.
#[derive(Clone, Debug, PartialEq)]
pub struct Rounds<T>(pub Vec<Vec<T>>);

impl<T> Default for Rounds<T> {
    fn default() -> Rounds<T> {
        Rounds(Vec::new())
    }
}

impl<T> Rounds<T> {
    /// The result of `candidate` in each round.
    pub fn samples(&self, candidate: usize) -> impl Iterator<Item = &T> {
        self.0.iter().map(move |round| &round[candidate])
    }

    pub fn map<U>(&self, mut convert: impl FnMut(&T) -> U) -> Rounds<U> {
        Rounds(self.0.iter().map(|round| round.iter().map(&mut convert).collect()).collect())
    }
}

impl Rounds<f64> {
    pub fn compute_median(&self, candidate: usize) -> f64 {
        median(&self.samples(candidate).copied().collect::<Vec<_>>())
    }

    /// The cost of `baseline` divided by the cost of `candidate`.
    pub fn compute_speedup(&self, candidate: usize, baseline: usize) -> Ratio {
        Ratio::from_paired_costs(self.samples(baseline).copied(), self.samples(candidate).copied())
    }
}
