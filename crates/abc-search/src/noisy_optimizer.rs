//! An ask-and-tell optimizer for noisy costs: `propose` a point, measure it, and `observe` it.

use std::collections::VecDeque;

use rand::{RngExt, SeedableRng};

use crate::history::{BASELINE_INDEX, Trial, TrialHistory};
use crate::measurement::{CostEstimate, Measurement, TrialOutcome};
use crate::space::{SearchSpace, SeededRng};
use crate::strategy::Strategy;
use crate::surrogate::{Surrogate, TermEffects};

/// The L0 penalty: each term must reduce the cost by this fraction to be kept.
const TERM_PENALTY: f64 = 0.002;
/// Refinement tries to remove a term whose predicted benefit is below this many penalties.
const SIMPLIFICATION_PENALTY_FACTOR: f64 = 3.0;
/// The best point is selected by an upper confidence bound with this many standard errors.
const SELECTION_STD_ERRORS: f64 = 1.0;
/// The point to measure again is selected by a lower confidence bound with this many standard errors.
const REMEASUREMENT_STD_ERRORS: f64 = 1.5;

/// The number of variations from which the guided strategy selects one.
const CANDIDATE_POOL_SIZE: usize = 24;
/// The variations are derived from this many of the best points.
const PARENT_COUNT: usize = 4;
/// The selected variation is then improved by hill climbing on the surrogate model. A trial with
/// several changes is more informative than a trial with one.
const HILL_CLIMB_STEP_COUNT: usize = 3;
const HILL_CLIMB_NEIGHBOR_COUNT: usize = 12;

const POPULATION_SIZE: usize = 12;
const INITIAL_TEMPERATURE: f64 = 0.05;
const COOLING_RATE: f64 = 0.96;

pub struct NoisyOptimizer<S: SearchSpace> {
    pub space: S,
    pub(crate) strategy: Strategy,
    pub(crate) rng: SeededRng,
    history: TrialHistory<S::Point>,
    surrogate: Surrogate,
    proposal_count: u32,
    /// The index of the trial that is simulated annealing's current state.
    annealing_trial: usize,
    suggestions: VecDeque<S::Point>,
}

impl<S: SearchSpace> NoisyOptimizer<S> {
    pub fn new(space: S, strategy: Strategy, seed: u64) -> NoisyOptimizer<S> {
        let mut optimizer = NoisyOptimizer {
            space,
            strategy,
            rng: SeededRng::seed_from_u64(seed),
            history: TrialHistory { trials: Vec::new(), classes: Vec::new() },
            surrogate: Surrogate::default(),
            proposal_count: 0,
            annealing_trial: BASELINE_INDEX,
            suggestions: VecDeque::new(),
        };
        optimizer.find_or_insert_trial(&optimizer.space.baseline());
        optimizer
    }

    /// Queues `point` ahead of the strategy's proposals. It is skipped if it has a result by then.
    pub fn suggest_point(&mut self, point: S::Point) {
        self.suggestions.push_back(point);
    }

    /// The next point to measure. The guided strategy treats pending proposals as already tried.
    pub fn propose(&mut self) -> S::Point {
        self.refit_surrogate();
        self.proposal_count += 1;
        let has_no_result = |point: &S::Point| {
            let trial = self.history.find_trial(point).map(|index| &self.history.trials[index]);
            trial.is_none_or(|trial| trial.class_index.is_none() && !trial.has_failed)
        };
        let suggestion = std::iter::from_fn(|| self.suggestions.pop_front()).find(has_no_result);
        let point = suggestion.unwrap_or_else(|| self.propose_by_strategy());
        self.find_or_insert_trial(&point);
        point
    }

    /// A proposal for the last phase of a search. It cycles through three kinds: a promising point
    /// to measure again, the best point with fewer terms, and a predicted improvement of it.
    pub fn propose_refinement(&mut self) -> S::Point {
        self.refit_surrogate();
        self.proposal_count += 1;
        let best_point = self.get_point(self.rank_trials()[0]).clone();
        let point = match self.proposal_count % 3 {
            0 if self.strategy == Strategy::Guided => {
                Some(self.run_hill_climb(best_point, |surrogate| &surrogate.posterior_mean))
            }
            1 => None,
            _ => self.simplify_point(&best_point),
        };
        let point = point.unwrap_or_else(|| self.select_point_to_remeasure());
        self.find_or_insert_trial(&point);
        point
    }

    pub fn observe(&mut self, point: &S::Point, outcome: TrialOutcome) {
        let trial_index = self.find_or_insert_trial(point);
        match outcome {
            Ok(measurement) => {
                self.history.add_measurement(trial_index, measurement);
                self.update_annealing_state(trial_index);
            }
            // One build can contain the points of several searches. A point that has worked before
            // is assumed not to be the cause of its failure.
            Err(_) => {
                let trial = &mut self.history.trials[trial_index];
                trial.has_failed = trial.class_index.is_none();
            }
        }
    }

    pub fn has_measured_fingerprint(&self, fingerprint: u64) -> bool {
        self.history.classes.iter().any(|class| class.fingerprint == fingerprint)
    }

    pub fn has_measured_point(&self, point: &S::Point) -> bool {
        let trial_index = self.history.find_trial(point);
        trial_index.is_some_and(|index| self.history.trials[index].class_index.is_some())
    }

    /// Records that `point` has an already measured `fingerprint`, without adding a measurement.
    pub fn record_equivalent_point(&mut self, point: &S::Point, fingerprint: u64) {
        self.observe(point, Ok(Measurement { fingerprint, cost: 0.0, std_error: f64::INFINITY }));
    }

    /// The allowed point with the lowest upper confidence bound on its penalized cost.
    pub fn select_best(
        &mut self,
        is_allowed: impl Fn(&S::Point) -> bool,
    ) -> (S::Point, CostEstimate) {
        self.refit_surrogate();
        let allowed =
            self.rank_trials().into_iter().filter(|&index| is_allowed(self.get_point(index)));
        let upper_bound =
            |&index: &usize| self.compute_confidence_bound(index, SELECTION_STD_ERRORS);
        let best_index = find_minimum(allowed, upper_bound).unwrap_or(BASELINE_INDEX);
        (self.get_point(best_index).clone(), self.estimate_cost(best_index))
    }

    /// The expected relative change in cost. `point` need not have been measured.
    pub fn estimate_change(&self, point: &S::Point) -> f64 {
        match self.history.find_trial(point) {
            Some(trial_index) => self.estimate_cost(trial_index).change,
            None => self.surrogate.predict(&self.space.list_terms(point)).change,
        }
    }

    fn get_point(&self, trial_index: usize) -> &S::Point {
        &self.history.trials[trial_index].point
    }

    fn find_or_insert_trial(&mut self, point: &S::Point) -> usize {
        self.history.find_trial(point).unwrap_or_else(|| {
            self.history.trials.push(Trial {
                point: point.clone(),
                terms: self.space.list_terms(point),
                class_index: None,
                has_failed: false,
            });
            self.history.trials.len() - 1
        })
    }

    fn refit_surrogate(&mut self) {
        self.surrogate.update(&self.space, &self.history, &mut self.rng);
    }

    /// Shrinks the measured change towards the prediction, in proportion to its noise. This reduces
    /// the selection bias of taking the best of many noisy measurements.
    fn estimate_cost(&self, trial_index: usize) -> CostEstimate {
        let predicted = self.surrogate.predict(&self.history.trials[trial_index].terms);
        let measured = self.history.compute_measured_change(trial_index);
        measured.map_or(predicted, |measured| measured.combine_with(predicted))
    }

    fn compute_penalized_cost(&self, trial_index: usize) -> f64 {
        self.estimate_cost(trial_index).change
            + compute_penalty(&self.history.trials[trial_index].terms)
    }

    fn compute_confidence_bound(&self, trial_index: usize, std_error_count: f64) -> f64 {
        self.compute_penalized_cost(trial_index)
            + std_error_count * self.estimate_cost(trial_index).std_error
    }

    /// The simplest trial of each equivalence class, and the baseline, by ascending penalized cost.
    fn rank_trials(&self) -> Vec<usize> {
        let representatives = self.history.classes.iter().map(|class| class.simplest_trial);
        let mut ranking: Vec<_> = representatives
            .filter(|&index| index != BASELINE_INDEX)
            .chain([BASELINE_INDEX])
            .map(|index| (self.compute_penalized_cost(index), index))
            .collect();
        ranking.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranking.into_iter().map(|(_, index)| index).collect()
    }

    /// The measured point with the lowest lower confidence bound, so never a clearly worse one.
    fn select_point_to_remeasure(&self) -> S::Point {
        let lower_bound =
            |&index: &usize| self.compute_confidence_bound(index, -REMEASUREMENT_STD_ERRORS);
        let trial_index = find_minimum(self.rank_trials(), lower_bound);
        self.get_point(trial_index.unwrap_or(BASELINE_INDEX)).clone()
    }

    /// Removes the term with the least predicted benefit, and then every term whose predicted
    /// benefit is too small. `None` if every simplification has been tried.
    fn simplify_point(&self, point: &S::Point) -> Option<S::Point> {
        let compute_score = |point: &S::Point| {
            let terms = self.space.list_terms(point);
            self.surrogate.predict(&terms).change
                + SIMPLIFICATION_PENALTY_FACTOR * compute_penalty(&terms)
        };
        let remove_term = |point: &S::Point| {
            let simpler_points = self.space.list_simplifications(point).into_iter();
            let untried = simpler_points
                .filter(|simpler| simpler != point && !self.history.contains(simpler));
            find_minimum(untried, compute_score)
        };
        let remove_weak_term = |point: &S::Point| {
            remove_term(point).filter(|simpler| compute_score(simpler) < compute_score(point))
        };
        std::iter::successors(remove_term(point), remove_weak_term).last()
    }
}

/// The strategies.
impl<S: SearchSpace> NoisyOptimizer<S> {
    fn propose_by_strategy(&mut self) -> S::Point {
        match self.strategy {
            Strategy::Guided => self.propose_guided(),
            Strategy::Random => self.space.sample_point(&mut self.rng),
            Strategy::Genetic => self.propose_genetic(),
            Strategy::Annealing => {
                self.space.mutate(&self.history.trials[self.annealing_trial].point, &mut self.rng)
            }
        }
    }

    /// Applies the Metropolis criterion to a newly measured trial.
    fn update_annealing_state(&mut self, trial_index: usize) {
        // The baseline is measured in every round, without having been proposed.
        if trial_index == BASELINE_INDEX {
            return;
        }
        let get_change = |index| {
            self.history.compute_measured_change(index).map_or(0.0, |estimate| estimate.change)
        };
        let improvement = get_change(self.annealing_trial) - get_change(trial_index);
        let temperature = INITIAL_TEMPERATURE * COOLING_RATE.powf(self.proposal_count.into());
        if self.rng.random::<f64>() < (improvement / temperature).exp() {
            self.annealing_trial = trial_index;
        }
    }

    /// Thompson sampling: minimizes the cost under one sample from the surrogate's posterior.
    fn propose_guided(&mut self) -> S::Point {
        let ranking = self.rank_trials();
        let variations = (0..CANDIDATE_POOL_SIZE).filter_map(|_| self.sample_variation(&ranking));
        match find_minimum(variations, |&(score, _)| score) {
            Some((_, point)) => self.run_hill_climb(point, |surrogate| &surrogate.posterior_sample),
            None => self.select_point_to_remeasure(),
        }
    }

    /// Moves to untried neighbors whose penalized cost is lower under the selected coefficients.
    fn run_hill_climb(
        &mut self,
        mut point: S::Point,
        select_effects: fn(&Surrogate) -> &TermEffects,
    ) -> S::Point {
        let compute_score = |point: &S::Point| {
            let terms = self.space.list_terms(point);
            select_effects(&self.surrogate).sum(&terms) + compute_penalty(&terms)
        };
        for _ in 0..HILL_CLIMB_STEP_COUNT {
            let neighbors = (0..HILL_CLIMB_NEIGHBOR_COUNT)
                .map(|_| self.space.mutate(&point, &mut self.rng))
                .filter(|neighbor| !self.history.contains(neighbor));
            if let Some(neighbor) = find_minimum(neighbors, compute_score)
                && compute_score(&neighbor) < compute_score(&point)
            {
                point = neighbor;
            }
        }
        point
    }

    /// A random variation of a top-ranked point, with its penalized cost under the posterior sample.
    /// `None` if the variation has been tried.
    fn sample_variation(&mut self, ranking: &[usize]) -> Option<(f64, S::Point)> {
        let (space, rng) = (&self.space, &mut self.rng);
        let parent_indices =
            [(); 2].map(|()| ranking[run_tournament(PARENT_COUNT, rng) % ranking.len()]);
        let [parent, second_parent] = parent_indices.map(|index| &self.history.trials[index]);
        let point = match rng.random_range(0..10) {
            0 => space.sample_point(rng),
            1 | 2 => space.crossover(&parent.point, &second_parent.point, rng),
            3..6 => space.mutate(&parent.point, rng),
            _ => space.mutate(&space.mutate(&parent.point, rng), rng),
        };
        let (terms, effects) = (space.list_terms(&point), &self.surrogate.posterior_sample);
        let score = self.estimate_cost(parent_indices[0]).change + effects.sum(&terms)
            - effects.sum(&parent.terms)
            + compute_penalty(&terms);
        (!self.history.contains(&point)).then_some((score, point))
    }

    /// The population is the [`POPULATION_SIZE`] points with the lowest measured costs.
    fn propose_genetic(&mut self) -> S::Point {
        let mut ranking: Vec<_> = (0..self.history.trials.len())
            .filter_map(|index| Some((self.history.compute_measured_change(index)?.change, index)))
            .collect();
        let (space, rng) = (&self.space, &mut self.rng);
        if ranking.len() < POPULATION_SIZE {
            return space.sample_point(rng);
        }
        ranking.sort_by(|a, b| a.0.total_cmp(&b.0));
        let parent_indices = [(); 2].map(|()| ranking[run_tournament(POPULATION_SIZE, rng)].1);
        let [first, second] = parent_indices.map(|index| &self.history.trials[index].point);
        space.mutate(&space.crossover(first, second, rng), rng)
    }
}

fn compute_penalty(terms: &[usize]) -> f64 {
    TERM_PENALTY * terms.len() as f64
}

/// Binary tournament selection: the better of two random ranks below `population_size`.
fn run_tournament(population_size: usize, rng: &mut SeededRng) -> usize {
    rng.random_range(0..population_size).min(rng.random_range(0..population_size))
}

/// The first of `items` with the lowest score.
pub(crate) fn find_minimum<T>(
    items: impl IntoIterator<Item = T>,
    compute_score: impl Fn(&T) -> f64,
) -> Option<T> {
    let scored_items = items.into_iter().map(|item| (compute_score(&item), item));
    scored_items.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, item)| item)
}
