//! The noisy optimizer, on simulated timings with a known optimum.

use abc_search::{FailureKind, Measurement, NoisyOptimizer, SearchSpace, SeededRng, Strategy};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

const FLAG_COUNT: usize = 40;
/// Flags 0 to 3 reduce the cost, 4 to 19 increase it, and the others do not change the code.
const BENEFICIAL_FLAGS: u64 = 0xf;
const HARMFUL_FLAGS: u64 = 0xffff0;
const EFFECTIVE_FLAGS: u64 = BENEFICIAL_FLAGS | HARMFUL_FLAGS;
const NOISE_STD_DEV: f64 = 0.04;
const SEED_COUNT: u64 = 30;

/// A point is a bit set of flags.
struct FlagSpace;

impl SearchSpace for FlagSpace {
    type Point = u64;

    fn baseline(&self) -> u64 {
        0
    }

    fn sample_point(&self, rng: &mut SeededRng) -> u64 {
        (0..4).fold(0, |point, _| self.mutate(&point, rng))
    }

    fn mutate(&self, point: &u64, rng: &mut SeededRng) -> u64 {
        point ^ 1 << rng.random_range(0..FLAG_COUNT)
    }

    fn crossover(&self, first: &u64, second: &u64, rng: &mut SeededRng) -> u64 {
        let mask: u64 = rng.random();
        first & mask | second & !mask
    }

    fn list_terms(&self, point: &u64) -> Vec<usize> {
        (0..FLAG_COUNT).filter(|flag| point >> flag & 1 == 1).collect()
    }

    fn term_count(&self) -> usize {
        FLAG_COUNT
    }

    fn list_simplifications(&self, point: &u64) -> Vec<u64> {
        self.list_terms(point).into_iter().map(|flag| point ^ 1 << flag).collect()
    }
}

fn compute_true_cost(point: u64) -> f64 {
    1.0 - 0.07 * f64::from((point & BENEFICIAL_FLAGS).count_ones())
        + 0.04 * f64::from((point & HARMFUL_FLAGS).count_ones())
}

/// The best point after 100 rounds, each of which measures the baseline and one proposal.
fn run_search(strategy: Strategy, seed: u64) -> u64 {
    let mut optimizer = NoisyOptimizer::new(FlagSpace, strategy, seed);
    let mut rng = SeededRng::seed_from_u64(!seed);
    for round in 0..100 {
        let proposal =
            if round < 80 { optimizer.propose() } else { optimizer.propose_refinement() };
        for point in [0, proposal] {
            let noise = NOISE_STD_DEV * rng.sample::<f64, _>(StandardNormal);
            let (fingerprint, cost) = (point & EFFECTIVE_FLAGS, compute_true_cost(point) + noise);
            optimizer
                .observe(&point, Ok(Measurement { fingerprint, cost, std_error: NOISE_STD_DEV }));
        }
    }
    optimizer.select_best(|_| true).0
}

#[test]
fn every_strategy_reduces_the_cost_and_the_guided_one_most() {
    let compute_mean_cost = |strategy| {
        let costs = (0..SEED_COUNT).map(|seed| compute_true_cost(run_search(strategy, seed)));
        costs.sum::<f64>() / SEED_COUNT as f64
    };
    let strategies = [Strategy::Guided, Strategy::Random, Strategy::Genetic, Strategy::Annealing];
    let [guided_cost, other_costs @ ..] = strategies.map(compute_mean_cost);
    assert!(
        other_costs.iter().all(|&cost| guided_cost < cost && cost < 0.95),
        "{guided_cost} {other_costs:?}"
    );
}

#[test]
fn flags_without_an_effect_are_removed() {
    let best_points = (0..SEED_COUNT).map(|seed| run_search(Strategy::Guided, seed));
    let flag_count: u32 = best_points.map(|point| (point & !EFFECTIVE_FLAGS).count_ones()).sum();
    assert!(flag_count <= 6, "{flag_count}");
}

#[test]
fn a_failed_point_is_neither_selected_nor_proposed_again() {
    let mut optimizer = NoisyOptimizer::new(FlagSpace, Strategy::Guided, 0);
    optimizer.observe(&0, Ok(Measurement { fingerprint: 0, cost: 1.0, std_error: 0.01 }));
    optimizer.observe(&1, Err(FailureKind::WrongOutput));
    optimizer.suggest_point(1);
    assert!((0..200).all(|_| optimizer.propose() != 1));
    assert_eq!(optimizer.select_best(|_| true).0, 0);
}
