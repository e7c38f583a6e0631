//! The coverage of confidence intervals, on simulated timings.

use abc_measure::{Ratio, TimingNoise, median};

fn simulate_ratio(true_ratio: f64, round_count: usize, noise: &TimingNoise) -> Ratio {
    Ratio::from_samples((0..round_count).map(|_| noise.perturb(true_ratio) / noise.perturb(1.0)))
}

fn interval_contains(ratio: Ratio, value: f64) -> bool {
    !ratio.is_above(value) && !ratio.is_below(value)
}

#[test]
fn the_interval_of_a_ratio_has_95_percent_coverage() {
    let noise = TimingNoise::new(0.03, 1);
    for round_count in [3, 20] {
        let ratios = (0..2000).map(|_| simulate_ratio(1.1, round_count, &noise));
        let covered_count = ratios.filter(|&ratio| interval_contains(ratio, 1.1)).count();
        assert!((1860..1940).contains(&covered_count), "{covered_count} with {round_count} rounds");
    }
}

#[test]
fn the_interval_of_a_geometric_mean_has_at_least_95_percent_coverage() {
    let noise = TimingNoise::new(0.03, 2);
    let simulate_mean =
        |_| Ratio::geometric_mean(&[0.5, 1.0, 2.0].map(|ratio| simulate_ratio(ratio, 20, &noise)));
    let means = (0..1000).map(simulate_mean);
    let covered_count = means.filter(|&mean| interval_contains(mean, 1.0)).count();
    assert!((930..985).contains(&covered_count), "{covered_count}");
}

#[test]
fn one_sample_gives_an_unbounded_interval() {
    assert!(interval_contains(Ratio::from_samples([3.0]), 1.0));
}

#[test]
fn the_median_of_an_even_count_is_the_lower_middle_value() {
    assert_eq!((median(&[4.0, 1.0, 3.0, 2.0]), median(&[])), (2.0, 0.0));
}
