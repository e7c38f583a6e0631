//! The surrogate model of a [`NoisyOptimizer`](crate::NoisyOptimizer), fitted incrementally.
//!
//! It is a Bayesian linear regression: a point's change in cost is the sum of its terms' effects,
//! plus a residual. Gauss-Seidel sweeps, which solve for one effect given the others, update the
//! posterior mean. The same sweeps with added noise are a Gibbs sampler, which provides the
//! posterior samples for Thompson sampling.

use rand::RngExt;
use rand_distr::StandardNormal;

use crate::history::{BASELINE_INDEX, TrialHistory};
use crate::measurement::CostEstimate;
use crate::space::{SearchSpace, SeededRng};

/// The standard deviation of the change in cost that the terms do not explain.
const RESIDUAL_STD_DEV: f64 = 0.03;
/// Larger regressions are clipped, so that an outlier does not dominate the fit.
const MAX_COST_CHANGE: f64 = 0.3;
const SWEEP_COUNT: usize = 3;

#[derive(Default)]
pub(crate) struct Surrogate {
    pub posterior_mean: TermEffects,
    pub posterior_sample: TermEffects,
}

/// The regression coefficient of each term.
#[derive(Default)]
pub(crate) struct TermEffects(Vec<f64>);

/// One row of the regression.
struct Observation<'a> {
    terms: &'a [usize],
    change: f64,
    precision: f64,
}

impl Surrogate {
    pub fn update<S: SearchSpace>(
        &mut self,
        space: &S,
        history: &TrialHistory<S::Point>,
        rng: &mut SeededRng,
    ) {
        let rows = list_observations(history);
        let mut rows_by_term = vec![Vec::new(); space.term_count()];
        for (row_index, row) in rows.iter().enumerate() {
            row.terms.iter().for_each(|&term| rows_by_term[term].push(row_index));
        }
        self.posterior_mean.run_sweeps(space, &rows, &rows_by_term, || 0.0);
        self.posterior_sample
            .run_sweeps(space, &rows, &rows_by_term, || rng.sample(StandardNormal));
    }

    pub fn predict(&self, terms: &[usize]) -> CostEstimate {
        CostEstimate { change: self.posterior_mean.sum(terms), std_error: RESIDUAL_STD_DEV }
    }
}

fn list_observations<P: PartialEq>(history: &TrialHistory<P>) -> Vec<Observation<'_>> {
    let baseline_class = history.trials[BASELINE_INDEX].class_index;
    let observations = history.trials.iter().enumerate().filter_map(|(trial_index, trial)| {
        let CostEstimate { change, std_error } = history.compute_measured_change(trial_index)?;
        // A point that is equivalent to the baseline is strong evidence that its terms do nothing.
        let residual_std_dev =
            RESIDUAL_STD_DEV / if trial.class_index == baseline_class { 3.0 } else { 1.0 };
        Some(Observation {
            terms: &trial.terms,
            change: change.min(MAX_COST_CHANGE),
            precision: 1.0 / (std_error * std_error + residual_std_dev * residual_std_dev),
        })
    });
    observations.collect()
}

impl TermEffects {
    pub fn sum(&self, terms: &[usize]) -> f64 {
        terms.iter().filter_map(|&term| self.0.get(term)).sum()
    }

    /// Sets each effect to its conditional mean, plus `sample_noise()` standard deviations.
    fn run_sweeps(
        &mut self,
        space: &impl SearchSpace,
        rows: &[Observation],
        rows_by_term: &[Vec<usize>],
        mut sample_noise: impl FnMut() -> f64,
    ) {
        self.0.resize(rows_by_term.len(), 0.0);
        let mut residuals: Vec<f64> =
            rows.iter().map(|row| row.change - self.sum(row.terms)).collect();
        for _ in 0..SWEEP_COUNT {
            for (term, (effect, row_indices)) in self.0.iter_mut().zip(rows_by_term).enumerate() {
                let prior = space.prior(term);
                let mut precision = prior.std_error.powi(-2);
                let mut weighted_sum = precision * prior.change;
                for &index in row_indices {
                    precision += rows[index].precision;
                    weighted_sum += rows[index].precision * (residuals[index] + *effect);
                }
                let step = weighted_sum / precision + sample_noise() / precision.sqrt() - *effect;
                *effect += step;
                row_indices.iter().for_each(|&index| residuals[index] -= step);
            }
        }
    }
}
