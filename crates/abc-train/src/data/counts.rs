//! Execution counts, `counts.json.gz`: the instructions that each function executed, and the
//! direction of each branch. The profile predictor is trained on them.

use std::cmp::Reverse;
use std::path::Path;

use abc_plan::{CategoricalFeatures, InstrumentedBranch, InstrumentedFunction};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{json_gz, to_ppm};

const FORMAT_VERSION: u32 = 1;
/// Only this many of a program's most frequently executed branches are stored.
const MAX_BRANCH_COUNT: usize = 600;
/// At most this many of a program's cold functions are stored.
const COLD_SAMPLE_SIZE: usize = 120;

#[derive(Serialize, Deserialize)]
pub struct ExecutionCounts {
    version: u32,
    /// Sorted by program name.
    pub programs: Vec<ProgramCounts>,
}

#[derive(Serialize, Deserialize)]
pub struct ProgramCounts {
    pub program: String,
    pub package: String,
    /// Identifies the program's version: see [`abc_corpus::ProgramBuilder::digest`].
    pub digest: String,
    pub functions: Vec<FunctionCount>,
    /// Sorted by descending execution count.
    pub branches: Vec<BranchCount>,
}

#[derive(Serialize, Deserialize)]
pub struct FunctionCount {
    #[serde(rename = "cues")]
    pub features: CategoricalFeatures,
    /// Its static size, in IR instructions.
    #[serde(rename = "instructions")]
    pub instruction_count: u32,
    /// Its fraction of the instructions that the program executed.
    #[serde(rename = "share")]
    pub executed_ppm: u32,
    /// The number of the program's functions that it represents: above 1 for a sampled cold one.
    #[serde(rename = "represents")]
    pub sample_weight: u32,
}

#[derive(Serialize, Deserialize)]
pub struct BranchCount {
    #[serde(flatten)]
    pub branch: InstrumentedBranch,
    #[serde(rename = "taken")]
    pub taken_percent: u8,
    /// Its fraction of the branches that the program executed.
    #[serde(rename = "share")]
    pub executed_ppm: u32,
}

impl ExecutionCounts {
    /// Returns empty counts if `path` does not exist.
    pub fn load(path: &Path) -> Result<ExecutionCounts> {
        if !path.exists() {
            return Ok(ExecutionCounts { version: FORMAT_VERSION, programs: Vec::new() });
        }
        json_gz::read(path, FORMAT_VERSION)
            .with_context(|| format!("cannot load the counts file {}", path.display()))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        json_gz::write(path, self)
    }

    /// Replaces the counts of any other version of the same program.
    pub fn insert(&mut self, counts: ProgramCounts) {
        self.programs.retain(|other| other.program != counts.program);
        self.programs.push(counts);
        self.programs.sort_by(|a, b| a.program.cmp(&b.program));
    }
}

/// Decodes the counter array of an instrumented run. For each function in order, it holds the
/// number of executed instructions, and then a `[not taken, taken]` pair for each branch.
pub fn decode_counters(
    instrumented: Vec<InstrumentedFunction>,
    mut counters: &[u64],
) -> (Vec<FunctionCount>, Vec<BranchCount>) {
    let (mut functions, mut branches) = (Vec::new(), Vec::new());
    for mut function in instrumented {
        let function_counters = counters
            .split_off(..function.counter_count())
            .expect("the array was sized for all instrumented functions");
        let direction_counts = function_counters[1..].as_chunks::<2>().0.iter().copied();
        branches.extend(function.branches.drain(..).zip(direction_counts));
        functions.push((function, function_counters[0]));
    }
    (summarize_functions(functions), summarize_branches(branches))
}

/// Keeps each function with over 1 ppm of the executed instructions, and a sample of the others.
fn summarize_functions(functions: Vec<(InstrumentedFunction, u64)>) -> Vec<FunctionCount> {
    let total: u64 = functions.iter().map(|(_, executed)| executed).sum();
    let (warm, cold): (Vec<_>, Vec<_>) =
        functions.into_iter().partition(|&(_, executed)| executed > total / 1_000_000);
    let stride = cold.len().div_ceil(COLD_SAMPLE_SIZE).max(1);
    let summarize =
        |(function, executed): (InstrumentedFunction, u64), sample_weight| FunctionCount {
            features: function.features,
            instruction_count: function.instruction_count,
            executed_ppm: to_ppm(executed as f64 / total as f64),
            sample_weight,
        };
    let cold_sample = cold.into_iter().step_by(stride).map(|cold| summarize(cold, stride as u32));
    warm.into_iter().map(|warm| summarize(warm, 1)).chain(cold_sample).collect()
}

fn summarize_branches(branches: Vec<(InstrumentedBranch, [u64; 2])>) -> Vec<BranchCount> {
    let total: u64 = branches.iter().flat_map(|(_, direction_counts)| direction_counts).sum();
    let summarize = |(branch, [not_taken, taken]): (InstrumentedBranch, [u64; 2])| {
        let executed = (not_taken + taken) as f64;
        BranchCount {
            branch,
            taken_percent: (100.0 * taken as f64 / executed).round() as u8,
            executed_ppm: to_ppm(executed / total as f64),
        }
    };
    let mut counts: Vec<BranchCount> =
        branches.into_iter().map(summarize).filter(|count| count.executed_ppm > 0).collect();
    counts.sort_by_key(|count| Reverse(count.executed_ppm));
    counts.truncate(MAX_BRANCH_COUNT);
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_function(branch_count: usize) -> InstrumentedFunction {
        let create_branch = |_| InstrumentedBranch {
            features: CategoricalFeatures::default(),
            baseline_taken_percent: 50,
        };
        InstrumentedFunction {
            features: CategoricalFeatures::default(),
            instruction_count: 10,
            branches: (0..branch_count).map(create_branch).collect(),
        }
    }

    #[test]
    fn counters_become_fractions_and_unexecuted_branches_are_dropped() {
        let instrumented = vec![create_function(2), create_function(1)];
        let (functions, branches) = decode_counters(instrumented, &[750, 9, 1, 0, 0, 250, 6, 24]);
        let functions: Vec<_> = functions.iter().map(|count| count.executed_ppm).collect();
        assert_eq!(functions, [750_000, 250_000]);
        let branches: Vec<_> =
            branches.iter().map(|count| (count.executed_ppm, count.taken_percent)).collect();
        assert_eq!(branches, [(750_000, 80), (250_000, 10)]);
    }

    #[test]
    fn sample_weights_of_cold_functions_sum_to_their_count() {
        let cold_count = 3 * COLD_SAMPLE_SIZE;
        let instrumented = (0..=cold_count).map(|_| create_function(0)).collect();
        let counters = [vec![1000], vec![0; cold_count]].concat();
        let (functions, _) = decode_counters(instrumented, &counters);
        assert_eq!(functions.len(), 1 + COLD_SAMPLE_SIZE);
        let total_weight: u32 = functions[1..].iter().map(|count| count.sample_weight).sum();
        assert_eq!(total_weight as usize, cold_count);
    }
}
