//! A search space of discrete parameters with constraints.

use std::collections::HashSet;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::space::{SearchSpace, SeededRng};

/// A grid of up to this many points is enumerated. From a larger one, this many are sampled.
const MAX_ENUMERATED_POINT_COUNT: usize = 100_000;
/// The limit for rejection sampling of a point that is allowed, or that has not been tried.
pub(crate) const MAX_SAMPLING_ATTEMPT_COUNT: usize = 30;

/// One parameter.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// The number of values.
    pub length: usize,
    /// Whether adjacent values are likely to have similar costs.
    pub is_ordered: bool,
}

/// The index of a value on each axis.
pub type GridPoint = Vec<usize>;

pub struct Grid<'a> {
    pub(crate) axes: Vec<Axis>,
    pub(crate) is_allowed: Box<dyn Fn(&GridPoint) -> bool + 'a>,
    /// The enumerated or sampled points that are allowed. The first is the baseline.
    pub(crate) points: Vec<GridPoint>,
    is_fully_enumerated: bool,
}

impl<'a> Grid<'a> {
    /// The baseline is `default_point` if that is allowed, and otherwise the first allowed point.
    /// Returns `None` if no allowed point is found.
    pub fn new(
        axes: Vec<Axis>,
        default_point: GridPoint,
        is_allowed: impl Fn(&GridPoint) -> bool + 'a,
    ) -> Option<Grid<'a>> {
        let size = axes.iter().fold(1, |size: usize, axis| size.saturating_mul(axis.length));
        let is_fully_enumerated = size <= MAX_ENUMERATED_POINT_COUNT;
        let mut rng = SeededRng::seed_from_u64(0);
        let generate_point = |mut linear_index: usize| -> GridPoint {
            let generate_coordinate = |axis: &Axis| {
                let digit = linear_index % axis.length;
                linear_index /= axis.length;
                if is_fully_enumerated { digit } else { rng.random_range(0..axis.length) }
            };
            axes.iter().map(generate_coordinate).collect()
        };
        let mut seen_points = HashSet::new();
        let points: Vec<_> = std::iter::once(default_point)
            .chain((0..size.min(MAX_ENUMERATED_POINT_COUNT)).map(generate_point))
            .filter(|point| is_allowed(point) && seen_points.insert(point.clone()))
            .collect();
        let is_allowed = Box::new(is_allowed);
        (!points.is_empty()).then_some(Grid { axes, is_allowed, points, is_fully_enumerated })
    }

    /// Every allowed point, or `None` if the grid is too large to enumerate.
    pub fn all_points(&self) -> Option<&[GridPoint]> {
        self.is_fully_enumerated.then_some(&self.points)
    }

    /// Rejection sampling from `sample`, with a uniformly random point as the fallback.
    fn sample_allowed_point(
        &self,
        rng: &mut SeededRng,
        sample: impl Fn(&mut SeededRng) -> GridPoint,
    ) -> GridPoint {
        let point = (0..MAX_SAMPLING_ATTEMPT_COUNT).map(|_| sample(rng)).find(&self.is_allowed);
        point.unwrap_or_else(|| self.sample_point(rng))
    }
}

impl SearchSpace for Grid<'_> {
    type Point = GridPoint;

    fn baseline(&self) -> GridPoint {
        self.points[0].clone()
    }

    fn sample_point(&self, rng: &mut SeededRng) -> GridPoint {
        self.points.choose(rng).expect("a grid has an allowed point").clone()
    }

    fn mutate(&self, point: &GridPoint, rng: &mut SeededRng) -> GridPoint {
        // Several coordinates may change at once, because a constraint can couple two parameters.
        let probability = 1.5 / (self.axes.len() as f64 + 1.0);
        self.sample_allowed_point(rng, |rng| {
            let mutate_coordinate = |(&index, axis): (&usize, &Axis)| {
                if rng.random_bool(probability) { rng.random_range(0..axis.length) } else { index }
            };
            point.iter().zip(&self.axes).map(mutate_coordinate).collect()
        })
    }

    fn crossover(&self, first: &GridPoint, second: &GridPoint, rng: &mut SeededRng) -> GridPoint {
        self.sample_allowed_point(rng, |rng| {
            first.iter().zip(second).map(|(&a, &b)| if rng.random() { a } else { b }).collect()
        })
    }

    // Parameters interact too strongly for an additive model. A Gaussian process models them.
    fn list_terms(&self, _point: &GridPoint) -> Vec<usize> {
        Vec::new()
    }

    fn term_count(&self) -> usize {
        0
    }

    fn list_simplifications(&self, _point: &GridPoint) -> Vec<GridPoint> {
        Vec::new()
    }
}
