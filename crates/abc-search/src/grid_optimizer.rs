//! An ask-and-tell optimizer that tries each point of a grid at most once.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rand::seq::{IndexedRandom, SliceRandom};

use crate::gaussian_process::GaussianProcess;
use crate::grid::{Grid, GridPoint, MAX_SAMPLING_ATTEMPT_COUNT};
use crate::measurement::{FailureKind, Measurement};
use crate::noisy_optimizer::NoisyOptimizer;
use crate::space::SearchSpace;
use crate::strategy::Strategy;

/// The number of points after the baseline that are tried before the Gaussian process is used.
const INITIAL_RANDOM_POINT_COUNT: usize = 5;
/// The Gaussian process selects from this many random points and as many neighbors of the best.
const CANDIDATE_POOL_SIZE: usize = 500;
/// The number of best points whose neighbors are in the pool.
const PARENT_COUNT: usize = 4;

/// An optimizer for costs that vary by much more than their noise. The guided strategy uses a
/// Gaussian process, and the others are delegated to a [`NoisyOptimizer`].
pub struct GridOptimizer<'a> {
    optimizer: NoisyOptimizer<Grid<'a>>,
    gaussian_process: GaussianProcess,
    /// The points that have been proposed or observed.
    visited: HashSet<GridPoint>,
    /// The points that have been proposed, but not yet observed.
    pending: Vec<GridPoint>,
    /// In order of observation. A failed point has infinite cost.
    costs: Vec<(GridPoint, f64)>,
    /// A stack of the grid's points in random order, for when the strategy has no proposal.
    shuffled_points: Vec<GridPoint>,
    /// A stack of the points to propose first.
    suggestions: Vec<GridPoint>,
}

impl<'a> GridOptimizer<'a> {
    /// The baseline is proposed first, followed by the allowed `suggestions`.
    pub fn new(grid: Grid<'a>, suggestions: Vec<GridPoint>, strategy: Strategy, seed: u64) -> Self {
        let gaussian_process = GaussianProcess::new(grid.axes.clone());
        let allowed_suggestions = suggestions.into_iter().filter(&grid.is_allowed);
        let suggestions = [grid.baseline()].into_iter().chain(allowed_suggestions).rev().collect();
        let mut optimizer = NoisyOptimizer::new(grid, strategy, seed);
        let mut shuffled_points = optimizer.space.points.clone();
        shuffled_points.shuffle(&mut optimizer.rng);
        GridOptimizer {
            optimizer,
            gaussian_process,
            visited: HashSet::new(),
            pending: Vec::new(),
            costs: Vec::new(),
            shuffled_points,
            suggestions,
        }
    }

    pub fn grid(&self) -> &Grid<'a> {
        &self.optimizer.space
    }

    /// The next point to measure, or `None` if there is no untried point.
    pub fn propose(&mut self) -> Option<GridPoint> {
        let point = pop_unvisited(&mut self.suggestions, &self.visited)
            .or_else(|| self.propose_by_strategy())
            .or_else(|| pop_unvisited(&mut self.shuffled_points, &self.visited))?;
        self.visited.insert(point.clone());
        self.pending.push(point.clone());
        Some(point)
    }

    /// Records the cost of `point`, replacing any earlier one.
    pub fn observe(&mut self, point: &GridPoint, outcome: Result<f64, FailureKind>) {
        self.visited.insert(point.clone());
        self.pending.retain(|pending_point| pending_point != point);
        self.costs.retain(|(observed_point, _)| observed_point != point);
        self.costs.push((point.clone(), outcome.unwrap_or(f64::INFINITY)));
        let fingerprint = BuildHasherDefault::<DefaultHasher>::new().hash_one(point);
        let outcome = outcome.map(|cost| Measurement { fingerprint, cost, std_error: 0.0 });
        self.optimizer.observe(point, outcome);
    }

    /// The points that did not fail, cheapest first.
    pub fn rank_points(&self) -> Vec<GridPoint> {
        self.rank_points_with_costs().into_iter().map(|(point, _)| point).collect()
    }

    pub(crate) fn rank_points_with_costs(&self) -> Vec<(GridPoint, f64)> {
        let mut ranking: Vec<_> =
            self.costs.iter().filter(|(_, cost)| cost.is_finite()).cloned().collect();
        ranking.sort_by(|a, b| a.1.total_cmp(&b.1));
        ranking
    }

    pub(crate) fn has_working_point(&self) -> bool {
        self.costs.iter().any(|(_, cost)| cost.is_finite())
    }

    fn propose_by_strategy(&mut self) -> Option<GridPoint> {
        let is_unvisited = |point: &GridPoint| !self.visited.contains(point);
        if self.optimizer.strategy != Strategy::Guided {
            let mut proposals = (0..MAX_SAMPLING_ATTEMPT_COUNT).map(|_| self.optimizer.propose());
            return proposals.find(is_unvisited);
        }
        let ranking = self.rank_points();
        if self.visited.len() <= INITIAL_RANDOM_POINT_COUNT || ranking.len() < 2 {
            return None;
        }
        let (grid, rng) = (&self.optimizer.space, &mut self.optimizer.rng);
        let mut pool: Vec<_> = grid.points.sample(rng, CANDIDATE_POOL_SIZE).cloned().collect();
        if grid.points.len() > CANDIDATE_POOL_SIZE {
            let parents = ranking.iter().take(PARENT_COUNT).cycle().take(CANDIDATE_POOL_SIZE);
            pool.extend(parents.map(|parent| grid.mutate(parent, rng)));
        }
        pool.retain(is_unvisited);
        self.gaussian_process.select_next_point(&self.costs, &self.pending, pool)
    }
}

fn pop_unvisited(stack: &mut Vec<GridPoint>, visited: &HashSet<GridPoint>) -> Option<GridPoint> {
    std::iter::from_fn(|| stack.pop()).find(|point| !visited.contains(point))
}
