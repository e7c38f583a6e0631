//! The grid optimizer, on a cost function with a known minimum.

use std::collections::HashSet;

use abc_search::{Axis, FailureKind, Grid, GridOptimizer, GridPoint, Strategy};

const STRATEGIES: [Strategy; 4] =
    [Strategy::Guided, Strategy::Random, Strategy::Genetic, Strategy::Annealing];

fn is_allowed(point: &GridPoint) -> bool {
    point[0] + point[1] >= 1
}

fn create_grid(axis_lengths: &[usize]) -> Grid<'static> {
    let axes = axis_lengths.iter().map(|&length| Axis { length, is_ordered: true }).collect();
    Grid::new(axes, vec![0; axis_lengths.len()], is_allowed).unwrap()
}

/// Axes 0 and 1 interact, axis 2 is independent, and the others have no effect. The minimum is 1.
fn compute_cost(point: &GridPoint) -> Result<f64, FailureKind> {
    if point[0] == 0 && point[2] == 0 {
        return Err(FailureKind::Crashed);
    }
    let distance = (point[0] + point[1]).abs_diff(7) + point[1].abs_diff(2) + point[2].abs_diff(4);
    Ok(1.4f64.powi(distance as i32))
}

fn is_optimal(point: &GridPoint) -> bool {
    compute_cost(point) == Ok(1.0)
}

/// Evaluates batches of two points until `is_done` or the grid is exhausted. Returns the points.
fn run_search(
    axis_lengths: &[usize],
    strategy: Strategy,
    seed: u64,
    is_done: fn(&[GridPoint]) -> bool,
) -> Vec<GridPoint> {
    let mut optimizer = GridOptimizer::new(create_grid(axis_lengths), Vec::new(), strategy, seed);
    let mut points = Vec::new();
    while !is_done(&points) {
        let batch: Vec<_> = (0..2).map_while(|_| optimizer.propose()).collect();
        if batch.is_empty() {
            break;
        }
        batch.iter().for_each(|point| optimizer.observe(point, compute_cost(point)));
        points.extend(batch);
    }
    points
}

#[test]
fn every_strategy_tries_each_allowed_point_once() {
    for strategy in STRATEGIES {
        let points = run_search(&[4, 3, 5], strategy, 1, |_| false);
        assert_eq!(points[0], [1, 0, 0], "the baseline is the first allowed point");
        let distinct_count = points.iter().collect::<HashSet<_>>().len();
        assert_eq!((points.len(), distinct_count), (55, 55), "{strategy}");
    }
}

#[test]
fn guided_search_needs_a_fifth_of_the_trials_of_random_search() {
    let (axis_lengths, seed_count) = ([8, 8, 6, 4, 4], 10);
    let points = create_grid(&axis_lengths).all_points().unwrap().to_vec();
    // The expected number of draws without replacement until the first success.
    let random_mean =
        (points.len() + 1) / (points.iter().filter(|point| is_optimal(point)).count() + 1);
    let count_trials = |seed| {
        run_search(&axis_lengths, Strategy::Guided, seed, |points| points.iter().any(is_optimal))
            .len()
    };
    let guided_total: usize = (0..seed_count).map(count_trials).sum();
    assert!(5 * guided_total < seed_count as usize * random_mean, "{guided_total} {random_mean}");
}

#[test]
fn a_grid_that_is_too_large_to_enumerate_is_sampled() {
    assert!(create_grid(&[8; 30]).all_points().is_none());
    let points = run_search(&[8; 30], Strategy::Guided, 0, |points| points.len() >= 40);
    assert_eq!(points.into_iter().filter(is_allowed).collect::<HashSet<_>>().len(), 40);
}
