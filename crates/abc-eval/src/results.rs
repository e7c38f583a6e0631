//! The results of an evaluation, and their aggregation over programs.

use abc_measure::{Ratio, passes_acceptance_test};
use serde::Serialize;

#[derive(Serialize)]
pub struct Evaluation {
    #[serde(rename = "processor")]
    pub cpu_name: String,
    pub flags: Vec<String>,
    #[serde(rename = "runs")]
    pub round_count: usize,
    #[serde(rename = "separate")]
    pub run_separately: bool,
    /// One for each configuration, in the order given.
    #[serde(rename = "standings")]
    pub results: Vec<ConfigurationResult>,
}

/// One configuration on all programs.
#[derive(Serialize)]
pub struct ConfigurationResult {
    #[serde(rename = "contender")]
    pub configuration: String,
    pub programs: Vec<ProgramResult>,
    /// The geometric means over `programs`.
    pub mean: ProgramResult,
    /// The fraction of `programs` whose speed-up is significant.
    #[serde(rename = "share_faster")]
    pub faster_fraction: f64,
    pub worst_program: String,
    pub worst_speedup: Ratio,
}

/// One configuration on one program. Every number is relative to the baseline.
#[derive(Serialize)]
pub struct ProgramResult {
    pub program: String,
    pub speedup: Ratio,
    /// The A/A control: the speed-up of the baseline over itself, in the same rounds.
    pub control: Ratio,
    pub compile_time: f64,
    pub peak_memory: f64,
    pub code_size: f64,
}

impl ConfigurationResult {
    pub(crate) fn aggregate(configuration: String, programs: Vec<ProgramResult>) -> Self {
        let mean = compute_geometric_means(&programs);
        let is_faster = |result: &&ProgramResult| passes_acceptance_test(result.speedup, None);
        let faster_fraction =
            programs.iter().filter(is_faster).count() as f64 / programs.len() as f64;
        let worst = programs
            .iter()
            .min_by(|a, b| a.speedup.estimate.total_cmp(&b.speedup.estimate))
            .unwrap_or(&mean);
        let (worst_program, worst_speedup) = (worst.program.clone(), worst.speedup);
        Self { configuration, programs, mean, faster_fraction, worst_program, worst_speedup }
    }
}

fn compute_geometric_means(programs: &[ProgramResult]) -> ProgramResult {
    let average_ratios = |get_field: fn(&ProgramResult) -> Ratio| {
        Ratio::geometric_mean(&programs.iter().map(get_field).collect::<Vec<_>>())
    };
    let average_numbers = |get_field: fn(&ProgramResult) -> f64| {
        Ratio::from_samples(programs.iter().map(get_field)).estimate
    };
    ProgramResult {
        program: "geometric mean".to_owned(),
        speedup: average_ratios(|result| result.speedup),
        control: average_ratios(|result| result.control),
        compile_time: average_numbers(|result| result.compile_time),
        peak_memory: average_numbers(|result| result.peak_memory),
        code_size: average_numbers(|result| result.code_size),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The samples of the speed-up are `speedup` multiplied and divided by `noise`.
    fn create_result(program: &str, speedup: f64, noise: f64, cost: f64) -> ProgramResult {
        let create_ratio = |mean: f64| Ratio::from_samples([mean * noise, mean / noise].repeat(5));
        ProgramResult {
            program: program.to_owned(),
            speedup: create_ratio(speedup),
            control: create_ratio(1.0),
            compile_time: cost,
            peak_memory: cost * cost,
            code_size: 1.0 / cost,
        }
    }

    #[test]
    fn means_are_geometric() {
        let programs = vec![create_result("a", 4.0, 1.01, 1.0), create_result("b", 1.0, 1.01, 9.0)];
        let mean = ConfigurationResult::aggregate("abc".into(), programs).mean;
        let ProgramResult { speedup, control, compile_time, peak_memory, code_size, .. } = mean;
        let actual = [speedup.estimate, control.estimate, compile_time, peak_memory, code_size];
        for (actual, expected) in actual.iter().zip([2.0, 1.0, 3.0, 9.0, 1.0 / 3.0]) {
            assert!((actual - expected).abs() < 1e-9, "{actual}, expected {expected}");
        }
    }

    #[test]
    fn only_significant_speedups_count_as_faster() {
        let programs = vec![
            create_result("clear", 1.1, 1.01, 1.0),
            create_result("noisy", 1.1, 2.0, 1.0),
            create_result("slower", 0.9, 1.01, 1.0),
            create_result("equal", 1.0, 1.01, 1.0),
        ];
        let result = ConfigurationResult::aggregate("abc".into(), programs);
        assert_eq!((result.faster_fraction, result.worst_program.as_str()), (0.25, "slower"));
    }
}
