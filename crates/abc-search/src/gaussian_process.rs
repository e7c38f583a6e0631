//! Gaussian process regression over a grid, with a lower-confidence-bound acquisition function.
//!
//! The covariance is a product of exponential kernels, with one length scale for each axis. The
//! length scales maximize the posterior (automatic relevance determination), so parameters without
//! an effect are soon ignored. Costs are warped to resolve differences near the minimum.

use crate::grid::{Axis, GridPoint};
use crate::noisy_optimizer::find_minimum;

/// Bounds the time for one proposal. Half are the latest points, and half the best of the others.
const MAX_TRAINING_POINT_COUNT: usize = 160;
/// The variance of noise and model error, as a fraction of the signal's variance.
const NUGGET: f64 = 0.01;
/// The median of the log-normal prior on each inverse length scale.
const PRIOR_INVERSE_LENGTH_SCALE: f64 = 0.5;
const PRIOR_LOG_STD_DEV: f64 = 1.0;
/// One step of coordinate descent multiplies or divides an inverse length scale by this.
const COORDINATE_STEP_FACTOR: f64 = 1.6;
/// The regression target is `ln(ln(cost / min_cost) + WARP_OFFSET)`.
const WARP_OFFSET: f64 = 0.5;
/// The exploration weight of the acquisition function: `mean - LCB_BETA * std_dev`.
const LCB_BETA: f64 = 1.0;

pub(crate) struct GaussianProcess {
    axes: Vec<Axis>,
    inverse_length_scales: Vec<f64>,
}

/// The lower-triangular Cholesky factor `L` of the correlation matrix of `points`.
struct CholeskyFactor<'a> {
    points: Vec<&'a GridPoint>,
    /// Each row ends at the diagonal.
    rows: Vec<Vec<f64>>,
}

impl GaussianProcess {
    pub fn new(axes: Vec<Axis>) -> GaussianProcess {
        GaussianProcess {
            inverse_length_scales: vec![PRIOR_INVERSE_LENGTH_SCALE; axes.len()],
            axes,
        }
    }

    /// The point in `pool` with the lowest lower confidence bound. Each `pending` point is assumed to
    /// have its predicted cost (the kriging believer heuristic), which diversifies a batch.
    pub fn select_next_point(
        &mut self,
        costs: &[(GridPoint, f64)],
        pending: &[GridPoint],
        pool: Vec<GridPoint>,
    ) -> Option<GridPoint> {
        let (points, targets) = build_training_set(costs);
        if pending.is_empty() {
            self.fit_length_scales(&points, &targets);
        }
        let factor = self.factorize(points.iter().copied().chain(pending));
        let (whitened_targets, variance) = factor.whiten(&targets);
        find_minimum(pool, |point| {
            let row = self.compute_cholesky_row(&factor, point);
            dot_product(&row, &whitened_targets) - LCB_BETA * variance.sqrt() * row[row.len() - 1]
        })
    }

    /// One pass of coordinate descent, starting from the previous call's result.
    fn fit_length_scales(&mut self, points: &[&GridPoint], targets: &[f64]) {
        let mut min_loss = self.compute_negative_log_posterior(points, targets);
        for axis_index in 0..self.axes.len() {
            for step in [COORDINATE_STEP_FACTOR, 1.0 / COORDINATE_STEP_FACTOR] {
                self.inverse_length_scales[axis_index] *= step;
                let loss = self.compute_negative_log_posterior(points, targets);
                if loss < min_loss {
                    min_loss = loss;
                    break;
                }
                self.inverse_length_scales[axis_index] /= step;
            }
        }
    }

    /// The loss of the current length scales, up to a constant, at the maximum-likelihood signal
    /// variance.
    fn compute_negative_log_posterior(&self, points: &[&GridPoint], targets: &[f64]) -> f64 {
        let factor = self.factorize(points.iter().copied());
        let half_log_determinant: f64 = factor.rows.iter().map(|row| row[row.len() - 1].ln()).sum();
        let data_fit = targets.len() as f64 / 2.0 * factor.whiten(targets).1.ln();
        let prior_penalties = self.inverse_length_scales.iter().map(|value| {
            ((value / PRIOR_INVERSE_LENGTH_SCALE).ln() / PRIOR_LOG_STD_DEV).powi(2) / 2.0
        });
        data_fit + half_log_determinant + prior_penalties.sum::<f64>()
    }

    fn factorize<'a>(&self, points: impl Iterator<Item = &'a GridPoint>) -> CholeskyFactor<'a> {
        let mut factor = CholeskyFactor { points: Vec::new(), rows: Vec::new() };
        for point in points {
            factor.rows.push(self.compute_cholesky_row(&factor, point));
            factor.points.push(point);
        }
        factor
    }

    /// The row that `point` would add to `factor`. Its last entry is the point's posterior standard
    /// deviation, relative to the signal's.
    fn compute_cholesky_row(&self, factor: &CholeskyFactor, point: &GridPoint) -> Vec<f64> {
        let correlations = factor.points.iter().map(|other| self.compute_correlation(point, other));
        let mut row = factor.solve_lower(correlations);
        row.push((1.0 + NUGGET - dot_product(&row, &row)).max(NUGGET).sqrt());
        row
    }

    fn compute_correlation(&self, first: &GridPoint, second: &GridPoint) -> f64 {
        let compute_scaled_distance = |(index, axis): (usize, &Axis)| {
            let difference = first[index].abs_diff(second[index]);
            let distance = if axis.is_ordered {
                difference as f64 / (axis.length.max(2) - 1) as f64
            } else {
                difference.min(1) as f64
            };
            self.inverse_length_scales[index] * distance
        };
        (-self.axes.iter().enumerate().map(compute_scaled_distance).sum::<f64>()).exp()
    }
}

impl CholeskyFactor<'_> {
    /// Solves `L x = values` by forward substitution.
    fn solve_lower(&self, values: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut solution = Vec::with_capacity(self.rows.len() + 1);
        for (row, value) in self.rows.iter().zip(values) {
            solution.push((value - dot_product(row, &solution)) / row[solution.len()]);
        }
        solution
    }

    /// The decorrelated targets, and their variance.
    fn whiten(&self, targets: &[f64]) -> (Vec<f64>, f64) {
        let whitened = self.solve_lower(targets.iter().copied());
        let variance = dot_product(&whitened, &whitened) / targets.len() as f64;
        (whitened, variance.max(f64::MIN_POSITIVE))
    }
}

/// The training points, and their warped and centered costs. A failure gets the highest finite cost.
fn build_training_set(costs: &[(GridPoint, f64)]) -> (Vec<&GridPoint>, Vec<f64>) {
    let mut selected: Vec<_> = costs.iter().rev().collect();
    selected[costs.len().min(MAX_TRAINING_POINT_COUNT / 2)..].sort_by(|a, b| a.1.total_cmp(&b.1));
    selected.truncate(MAX_TRAINING_POINT_COUNT);
    let finite_costs = || costs.iter().map(|&(_, cost)| cost).filter(|cost| cost.is_finite());
    let min_cost = finite_costs().fold(f64::MAX, f64::min);
    let max_cost = finite_costs().fold(0.0, f64::max);
    let warp_cost = |cost: f64| ((cost.min(max_cost) / min_cost).ln() + WARP_OFFSET).ln();
    let mean =
        selected.iter().map(|(_, cost)| warp_cost(*cost)).sum::<f64>() / selected.len() as f64;
    selected.into_iter().map(|(point, cost)| (point, warp_cost(*cost) - mean)).unzip()
}

/// Ignores the extra elements of the longer vector.
fn dot_product(first: &[f64], second: &[f64]) -> f64 {
    first.iter().zip(second).map(|(a, b)| a * b).sum()
}
