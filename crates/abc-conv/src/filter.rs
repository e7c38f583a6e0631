//! A filter's weights, and their properties: support, error bounds and separability.

use std::ops::Range;

use anyhow::{Result, ensure};

use crate::image::ImageShape;

/// `f32` represents every integer up to this one.
const MAX_EXACT_INTEGER: f64 = (1 << 24) as f64;
/// The limit on the sum of the weights' absolute values. It keeps every sum finite.
const MAX_L1_NORM: f64 = 1e30;

#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    /// The position of the weight that is aligned with the output pixel.
    pub(crate) anchor_row: usize,
    pub(crate) anchor_column: usize,
    pub(crate) weights: Vec<f32>,
}

/// A separable filter is the outer product of these two vectors.
pub(crate) struct SeparableFactors {
    pub vertical: Vec<f32>,
    pub horizontal: Vec<f32>,
}

impl Filter {
    /// `weights` is in row-major order.
    pub fn new(rows: usize, columns: usize, weights: Vec<f32>) -> Result<Filter> {
        ensure!(!weights.is_empty(), "the filter is empty");
        ensure!(
            rows.checked_mul(columns) == Some(weights.len()),
            "`weights` has {} elements, expected {rows}×{columns}",
            weights.len()
        );
        let filter =
            Filter { rows, columns, anchor_row: rows / 2, anchor_column: columns / 2, weights };
        ensure!(
            filter.l1_norm() <= MAX_L1_NORM,
            "the filter's weights must be finite, and their absolute values must sum to at most {MAX_L1_NORM:e}"
        );
        Ok(filter)
    }

    /// The nonzero weights, as `(row, column, weight)`.
    pub(crate) fn taps(&self) -> impl Iterator<Item = (usize, usize, f32)> {
        let entries = self
            .weights
            .iter()
            .enumerate()
            .map(|(index, &weight)| (index / self.columns, index % self.columns, weight));
        entries.filter(|&(.., weight)| weight != 0.0)
    }

    /// Removes the weights that never overlap an image of this shape.
    pub(crate) fn crop_to_image(&self, shape: ImageShape) -> Filter {
        let get_overlap = |anchor: usize, size: usize, length: usize| {
            anchor.saturating_sub(length - 1)..size.min(anchor + length)
        };
        self.crop(
            get_overlap(self.anchor_row, self.rows, shape.height),
            get_overlap(self.anchor_column, self.columns, shape.width),
        )
    }

    /// The row and column ranges that contain the anchor and every nonzero weight.
    pub(crate) fn find_support(&self) -> (Range<usize>, Range<usize>) {
        let widen =
            |range: Range<usize>, index: usize| range.start.min(index)..range.end.max(index + 1);
        let anchor =
            (self.anchor_row..self.anchor_row + 1, self.anchor_column..self.anchor_column + 1);
        self.taps().fold(anchor, |(rows, columns), (row, column, _)| {
            (widen(rows, row), widen(columns, column))
        })
    }

    pub(crate) fn trim_zero_border(&self) -> Filter {
        let (rows, columns) = self.find_support();
        self.crop(rows, columns)
    }

    fn crop(&self, rows: Range<usize>, columns: Range<usize>) -> Filter {
        let row = |row: usize| &self.weights[row * self.columns..][columns.clone()];
        Filter {
            rows: rows.len(),
            columns: columns.len(),
            anchor_row: self.anchor_row - rows.start,
            anchor_column: self.anchor_column - columns.start,
            weights: rows.flat_map(row).copied().collect(),
        }
    }

    fn l1_norm(&self) -> f64 {
        self.weights.iter().map(|&weight| f64::from(weight.abs())).sum()
    }

    fn has_integer_weights(&self) -> bool {
        self.weights.iter().all(|weight| weight.fract() == 0.0)
    }

    /// Bounds the rounding error of a sum in any order, for samples up to `max_sample`.
    pub(crate) fn compute_error_bound(&self, max_sample: f32) -> f64 {
        let max_sum = f64::from(max_sample) * self.l1_norm();
        if self.has_integer_weights() && max_sum < MAX_EXACT_INTEGER {
            0.0
        } else {
            max_sum * (self.taps().count() + 4) as f64 / MAX_EXACT_INTEGER
        }
    }

    pub(crate) fn sums_fit_16_bits(&self, max_sample: f32) -> bool {
        let sum_with_sign = |sign: f32| {
            self.weights.iter().map(|weight| f64::from((sign * weight).max(0.0))).sum::<f64>()
        };
        self.has_integer_weights()
            && sum_with_sign(1.0).max(sum_with_sign(-1.0)) * f64::from(max_sample)
                <= i16::MAX.into()
    }

    /// `None` unless the filter is separable. Integer weights get integer factors, so exact sums stay
    /// exact. For other weights, the factors' error is at most a weight's rounding error.
    pub(crate) fn factorize(&self) -> Option<SeparableFactors> {
        let (row, column, pivot) = self.taps().max_by(|a, b| a.2.abs().total_cmp(&b.2.abs()))?;
        let (horizontal, is_integer) =
            (&self.weights[row * self.columns..][..self.columns], self.has_integer_weights());
        let divisor = if is_integer {
            horizontal.iter().copied().fold(0.0, greatest_common_divisor)
        } else {
            1.0
        };
        let vertical = self.weights[column..].iter().step_by(self.columns);
        let vertical: Vec<_> = vertical.map(|weight| weight / (pivot / divisor)).collect();
        let horizontal: Vec<_> = horizontal.iter().map(|weight| weight / divisor).collect();
        let products = vertical
            .iter()
            .flat_map(|&a| horizontal.iter().map(move |&b| f64::from(a) * f64::from(b)));
        let error: f64 = products
            .zip(&self.weights)
            .map(|(product, &weight)| (product - f64::from(weight)).abs())
            .sum();
        let max_error = if is_integer { 0.0 } else { 2.0 * self.l1_norm() / MAX_EXACT_INTEGER };
        (error <= max_error).then_some(SeparableFactors { vertical, horizontal })
    }
}

fn greatest_common_divisor(a: f32, b: f32) -> f32 {
    if b == 0.0 { a.abs() } else { greatest_common_divisor(b, a % b) }
}
