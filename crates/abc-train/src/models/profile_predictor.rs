//! Fits the static profile predictor to execution counts, and cross-validates it over packages.

use std::collections::{BTreeMap, BTreeSet};

use abc_measure::{Core, map_on_cores};
use abc_plan::CategoricalFeatures;
use abc_policy::{Classifier, ProfilePredictor, Vocabulary, sigmoid};
use anyhow::Result;
use rand::SeedableRng;
use rand_pcg::Pcg64;
use serde::Serialize;

use super::regression::{FitConfig, fit_network};
use crate::data::PARTS_PER_MILLION;
use crate::data::counts::{BranchCount, FunctionCount, ProgramCounts};
use crate::policy_config::MIN_HOTNESS;

const FOLD_COUNT: usize = 5;
/// A feature that occurs in fewer packages is dropped, because the model would overfit to them.
const MIN_PACKAGES_PER_FEATURE: usize = 5;
/// A function that executes this fraction of a program's instructions has the hotness label 1.
const HOT_FRACTION_THRESHOLD: f64 = 0.003;
/// A branch's fraction of all executed branches is capped at this in its example weight.
const MAX_BRANCH_FRACTION: f64 = 0.01;
const FIT_CONFIG: FitConfig = FitConfig {
    hidden_size: 16,
    epoch_count: 12,
    batch_size: 128,
    learning_rate: 0.004,
    dropout: 0.2,
    l2_weight: 0.002,
};

/// Cross-validation results. Each fraction is a mean over the programs.
#[derive(Default, Serialize)]
pub struct PredictorAccuracy {
    #[serde(rename = "programs")]
    pub program_count: usize,
    /// The fraction of executed branches that go against the predicted direction.
    #[serde(rename = "misses")]
    pub miss_rate: f64,
    /// The miss rate of LLVM's static heuristics.
    #[serde(rename = "stock_misses")]
    pub baseline_miss_rate: f64,
    /// The miss rate of the true profile, which bounds that of any static prediction.
    #[serde(rename = "least_misses")]
    pub oracle_miss_rate: f64,
    /// The fraction of the code that is in functions predicted to be cold.
    #[serde(rename = "cold_code")]
    pub cold_code_fraction: f64,
    /// The fraction of the executed instructions that is in those functions.
    #[serde(rename = "cold_work")]
    pub cold_execution_fraction: f64,
}

struct LabeledExample<'a> {
    package: &'a str,
    features: &'a CategoricalFeatures,
    probability: f32,
    weight: f32,
}

/// Returns the predictor that is fitted to all `programs`, and the cross-validated accuracy.
pub fn fit_predictor(
    programs: &[ProgramCounts],
    cores: &[Core],
) -> Result<(ProfilePredictor, PredictorAccuracy)> {
    let packages: BTreeSet<_> = programs.iter().map(|program| &program.package).collect();
    let assign_fold = |program: &ProgramCounts| {
        packages.range::<&String, _>(..&program.package).count() % FOLD_COUNT
    };
    // The last predictor holds out no fold.
    let mut predictors = map_on_cores(cores, 0..FOLD_COUNT + 1, |held_out_fold, _| {
        let training_set = programs.iter().filter(|program| assign_fold(program) != held_out_fold);
        Ok(ProfilePredictor {
            branches: fit_classifier(training_set.clone().flat_map(label_branches).collect()),
            hotness: fit_classifier(training_set.flat_map(label_functions).collect()),
        })
    })?;
    let held_out: Vec<_> =
        programs.iter().map(|program| (program, &predictors[assign_fold(program)])).collect();
    let accuracy = compute_accuracy(&held_out);
    Ok((predictors.remove(FOLD_COUNT), accuracy))
}

fn label_branches(program: &ProgramCounts) -> impl Iterator<Item = LabeledExample<'_>> {
    program.branches.iter().map(|count| {
        let executed_fraction = f64::from(count.executed_ppm) / PARTS_PER_MILLION;
        LabeledExample {
            package: &program.package,
            features: &count.branch.features,
            probability: f32::from(count.taken_percent) / 100.0,
            weight: executed_fraction.min(MAX_BRANCH_FRACTION).sqrt() as f32,
        }
    })
}

fn label_functions(program: &ProgramCounts) -> impl Iterator<Item = LabeledExample<'_>> {
    let function_count: u32 = program.functions.iter().map(|count| count.sample_weight).sum();
    program.functions.iter().map(move |count| {
        let executed_fraction = f64::from(count.executed_ppm) / PARTS_PER_MILLION;
        LabeledExample {
            package: &program.package,
            features: &count.features,
            probability: (executed_fraction / HOT_FRACTION_THRESHOLD).min(1.0) as f32,
            weight: count.sample_weight as f32 / (function_count as f32).sqrt(),
        }
    })
}

/// Minimises the weighted cross-entropy.
fn fit_classifier(examples: Vec<LabeledExample>) -> Classifier {
    let feature_names = select_features(&examples);
    let vocabulary = Vocabulary::from_features(feature_names.iter().copied());
    let total_weight: f32 = examples.iter().map(|example| example.weight).sum();
    let network = fit_network(
        (feature_names.len(), 1),
        examples.len(),
        &FIT_CONFIG,
        &mut Pcg64::seed_from_u64(0),
        |index| vocabulary.encode(examples[index].features),
        |index, logits, gradients| {
            let LabeledExample { probability, weight, .. } = examples[index];
            gradients[0] = (sigmoid(logits[0]) - probability) * weight / total_weight;
        },
    );
    Classifier { vocabulary, network }
}

/// Returns the sorted names of the features that occur in enough packages.
fn select_features<'a>(examples: &[LabeledExample<'a>]) -> Vec<&'a str> {
    let mut packages_by_feature: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for example in examples {
        for feature in example.features.iter() {
            packages_by_feature.entry(feature).or_default().insert(example.package);
        }
    }
    // A small corpus may have no feature that reaches the usual minimum.
    let highest_count = packages_by_feature.values().map(BTreeSet::len).max().unwrap_or(0);
    let min_count = highest_count.min(MIN_PACKAGES_PER_FEATURE);
    packages_by_feature.retain(|_, packages| packages.len() >= min_count);
    packages_by_feature.into_keys().collect()
}

/// `held_out` pairs each program with a predictor that was not fitted to its package.
fn compute_accuracy(held_out: &[(&ProgramCounts, &ProfilePredictor)]) -> PredictorAccuracy {
    let average = |metric: fn(&ProgramCounts, &ProfilePredictor) -> f64| {
        let values = held_out.iter().map(|(program, predictor)| metric(program, predictor));
        values.sum::<f64>() / held_out.len() as f64
    };
    PredictorAccuracy {
        program_count: held_out.len(),
        miss_rate: average(|program, predictor| {
            compute_miss_rate(&program.branches, |count| {
                predictor.branches.predict_probability(&count.branch.features)
            })
        }),
        baseline_miss_rate: average(|program, _| {
            compute_miss_rate(&program.branches, |count| {
                f32::from(count.branch.baseline_taken_percent) / 100.0
            })
        }),
        oracle_miss_rate: average(|program, _| {
            compute_miss_rate(&program.branches, |count| f32::from(count.taken_percent) / 100.0)
        }),
        cold_code_fraction: average(|program, predictor| {
            compute_cold_fraction(program, predictor, |count| {
                count.instruction_count * count.sample_weight
            })
        }),
        cold_execution_fraction: average(|program, predictor| {
            compute_cold_fraction(program, predictor, |count| count.executed_ppm)
        }),
    }
}

/// `predict_taken` returns the probability that a branch is taken. A prediction of exactly 0.5
/// counts as a miss rate of 50%.
fn compute_miss_rate(branches: &[BranchCount], predict_taken: impl Fn(&BranchCount) -> f32) -> f64 {
    let count_misses = |count: &BranchCount| {
        let miss_percent = match predict_taken(count) {
            ..0.5 => count.taken_percent,
            0.5 => 50,
            _ => 100 - count.taken_percent,
        };
        f64::from(count.executed_ppm) * f64::from(miss_percent) / 100.0
    };
    branches.iter().map(count_misses).sum::<f64>()
        / branches.iter().map(|count| f64::from(count.executed_ppm)).sum::<f64>().max(1.0)
}

/// The fraction of the program's total `get_amount` that is in functions predicted to be cold.
fn compute_cold_fraction(
    program: &ProgramCounts,
    predictor: &ProfilePredictor,
    get_amount: impl Fn(&FunctionCount) -> u32,
) -> f64 {
    let is_cold = |count: &&FunctionCount| {
        1000.0 * predictor.hotness.predict_probability(&count.features) < MIN_HOTNESS as f32
    };
    let get_amount = |count| f64::from(get_amount(count));
    program.functions.iter().filter(is_cold).map(get_amount).sum::<f64>()
        / program.functions.iter().map(get_amount).sum::<f64>().max(1.0)
}

#[cfg(test)]
mod tests {
    use abc_plan::InstrumentedBranch;

    use super::*;

    fn create_features(names: &[&str]) -> CategoricalFeatures {
        let mut features = CategoricalFeatures::default();
        names.iter().for_each(|name| features.add(format_args!("{name}")));
        features
    }

    /// LLVM's estimate is 50%.
    fn create_branch(feature: &str, taken_percent: u8, executed_ppm: u32) -> BranchCount {
        let features = create_features(&[feature]);
        let branch = InstrumentedBranch { features, baseline_taken_percent: 50 };
        BranchCount { branch, taken_percent, executed_ppm }
    }

    #[test]
    fn miss_rate_is_weighted_by_execution_count() {
        let branches = [create_branch("a", 90, 750_000), create_branch("b", 20, 250_000)];
        let miss_rates = [1.0, 0.5, 0.0].map(|taken| compute_miss_rate(&branches, |_| taken));
        assert_eq!(miss_rates, [0.275, 0.5, 0.725]);
    }

    #[test]
    fn features_of_few_packages_are_dropped() {
        let (common, rare) = (create_features(&["common"]), create_features(&["common", "rare"]));
        let examples = ["a", "b", "c", "d", "e"].map(|package| LabeledExample {
            package,
            features: if package == "a" { &rare } else { &common },
            probability: 0.0,
            weight: 1.0,
        });
        assert_eq!(select_features(&examples), ["common"]);
    }

    #[test]
    fn branch_direction_generalizes_to_held_out_packages() {
        let create_program = |index: usize| ProgramCounts {
            program: index.to_string(),
            package: index.to_string(),
            digest: String::new(),
            functions: vec![FunctionCount {
                features: create_features(&["main"]),
                instruction_count: 10,
                executed_ppm: 1_000_000,
                sample_weight: 1,
            }],
            branches: (0..50)
                .flat_map(|_| {
                    [create_branch("loop", 90, 10_000), create_branch("null", 10, 10_000)]
                })
                .collect(),
        };
        let programs: Vec<_> = (0..10).map(create_program).collect();
        let (_, accuracy) =
            fit_predictor(&programs, &Core::list_available(Some(1)).unwrap()).unwrap();
        assert_eq!(accuracy.miss_rate, accuracy.oracle_miss_rate);
        assert!((accuracy.miss_rate - 0.1).abs() < 1e-9);
        assert_eq!(accuracy.baseline_miss_rate, 0.5);
        assert_eq!(accuracy.cold_execution_fraction, 0.0);
    }
}
