//! Ratios with confidence intervals.
//!
//! Each pair of runs gives one ratio. Timing noise is multiplicative, so the statistics use the
//! ratios' logarithms: their mean gives the geometric mean, and Student's t its 95% interval.

use std::fmt;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// The lower median of `values`, or 0 if there are none.
pub fn median(values: &[f64]) -> f64 {
    let mut sorted_values = values.to_vec();
    sorted_values.sort_by(f64::total_cmp);
    sorted_values.get(values.len().saturating_sub(1) / 2).copied().unwrap_or_default()
}

/// A point estimate, and the bounds of its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Ratio {
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
}

impl Ratio {
    /// From independent samples of one ratio. With fewer than two, the interval is unbounded.
    pub fn from_samples(samples: impl IntoIterator<Item = f64>) -> Ratio {
        let logarithms: Vec<f64> = samples.into_iter().map(f64::ln).collect();
        let sample_count = logarithms.len() as f64;
        let std_error = (&logarithms).std_dev() / sample_count.sqrt();
        let half_width = StudentsT::new(0.0, 1.0, sample_count - 1.0)
            .map_or(f64::INFINITY, |distribution| distribution.inverse_cdf(0.975) * std_error);
        Ratio::from_log_interval(logarithms.mean(), half_width)
    }

    /// The candidate's speedup: each baseline cost divided by the candidate's in the same round.
    pub fn from_paired_costs(
        baseline_costs: impl IntoIterator<Item = f64>,
        candidate_costs: impl IntoIterator<Item = f64>,
    ) -> Ratio {
        let pairs = baseline_costs.into_iter().zip(candidate_costs);
        Ratio::from_samples(pairs.map(|(baseline, candidate)| baseline / candidate))
    }

    /// The interval covers the measurement errors of `ratios`. It treats the set of benchmarks as
    /// fixed, not as a sample from a population.
    pub fn geometric_mean(ratios: &[Ratio]) -> Ratio {
        let squared_half_width_sum: f64 =
            ratios.iter().map(|ratio| (ratio.high / ratio.estimate).ln().powi(2)).sum();
        let log_mean = ratios.iter().map(|ratio| ratio.estimate.ln()).mean();
        Ratio::from_log_interval(log_mean, squared_half_width_sum.sqrt() / ratios.len() as f64)
    }

    fn from_log_interval(log_mean: f64, half_width: f64) -> Ratio {
        Ratio {
            estimate: log_mean.exp(),
            low: (log_mean - half_width).exp(),
            high: (log_mean + half_width).exp(),
        }
    }

    /// Whether the whole interval is above `threshold`.
    pub fn is_above(&self, threshold: f64) -> bool {
        self.low > threshold
    }

    /// Whether the whole interval is below `threshold`.
    pub fn is_below(&self, threshold: f64) -> bool {
        self.high < threshold
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:.3} [{:.3}, {:.3}]", self.estimate, self.low, self.high)
    }
}
