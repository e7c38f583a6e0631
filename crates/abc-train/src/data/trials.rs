//! The trial database, `trials.json.gz`: every measurement that a model is trained on.
//!
//! The file stores features and actions by name, so it stays valid when either list changes. Times
//! are in parts per million (ppm) of the baseline program's time in the same interleaved run. In a
//! record for size, a function's fraction of the code replaces its time, and trials have no time.

use std::path::Path;

use abc_plan::{CandidateCode, CodeMetric, CodeSummary, Feature, Features, Recipe};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{PARTS_PER_MILLION, json_gz, to_ppm};

const FORMAT_VERSION: u32 = 1;
/// The typical number of profiler samples in one run.
const SAMPLES_PER_RUN: f64 = 3000.0;
/// The relative standard deviation of a function's time between code layouts.
const LAYOUT_STD_DEV: f64 = 0.05;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialDatabase {
    version: u32,
    /// The order of the values in each [`FunctionRecord::features`].
    #[serde(rename = "columns")]
    feature_order: Vec<Feature>,
    /// The order of the values in each [`RecordedCode::summary`].
    #[serde(default)]
    metric_order: Vec<CodeMetric>,
    pub records: Vec<ProgramRecord>,
    /// The learning curve of online training so far.
    #[serde(default)]
    pub rounds: Vec<CollectionRound>,
}

/// One round of online training.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CollectionRound {
    /// The size of the database at the end of the round.
    #[serde(rename = "trials")]
    pub trial_count: usize,
    /// The relative time reduction of the round's sampled recipes, over all their functions.
    #[serde(rename = "saving")]
    pub reduction: f32,
}

/// The measurements of one version of one program, with one set of flags, on one CPU model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProgramRecord {
    pub program: String,
    pub package: String,
    /// Identifies the program's version: see [`abc_corpus::ProgramBuilder::digest`].
    pub digest: String,
    /// LLVM's name for the CPU.
    #[serde(rename = "processor")]
    pub cpu_name: String,
    /// The compiler flags that were added to the manifest's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_for_size: bool,
    /// Whether the program comes from the loop generator.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_generated: bool,
    /// The machine code size of all functions, including those that `functions` omits.
    #[serde(rename = "bytes")]
    pub code_bytes: u64,
    /// While it is 0, each function's time is an estimate from runs that did not share a core.
    #[serde(rename = "stock_runs")]
    pub baseline_run_count: u32,
    /// The wall time spent on collecting `trials`.
    #[serde(rename = "seconds")]
    pub collection_seconds: u32,
    /// Every function that ran, and a sample of the others.
    pub functions: Vec<FunctionRecord>,
    pub trials: Vec<RecipeTrial>,
}

/// A function of the baseline build.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FunctionRecord {
    pub name: String,
    pub file: String,
    pub features: Features,
    #[serde(rename = "bytes")]
    pub code_bytes: u32,
    /// Its time, summed over the record's baseline runs.
    #[serde(rename = "time")]
    pub total_time_ppm: u64,
    /// The number of the program's functions that it represents: above 1 for a sampled cold one.
    #[serde(rename = "represents")]
    pub sample_weight: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<RecordedCode>,
}

/// A function's code when it is compiled in isolation, under the scheduling model of the record's CPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedCode {
    pub hash: u32,
    pub summary: CodeSummary,
}

/// One measurement of one function with one recipe.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RecipeTrial {
    /// An index into [`ProgramRecord::functions`].
    #[serde(rename = "function")]
    pub function_index: usize,
    pub recipe: Recipe,
    /// 0 for a recipe that was not timed, because it gives the baseline's code.
    #[serde(rename = "runs")]
    pub run_count: u32,
    /// The mean time of the function plus its `inlined_callees`.
    #[serde(rename = "time")]
    pub time_ppm: u32,
    /// The indices of the functions that the recipe may have inlined. They had no recipe.
    #[serde(rename = "companions", default, skip_serializing_if = "Vec::is_empty")]
    pub inlined_callees: Vec<usize>,
    /// The machine code size, or `None` if the code is identical to the baseline's.
    #[serde(rename = "bytes")]
    pub code_bytes: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<RecordedCode>,
}

impl RecordedCode {
    /// Keeps the summary for the first CPU.
    pub fn from_candidate(code: CandidateCode) -> Option<RecordedCode> {
        Some(RecordedCode { hash: code.hash, summary: code.summaries.into_iter().next()? })
    }
}

impl ProgramRecord {
    /// The function's fraction of the baseline program's time.
    pub fn time_fraction(&self, function_index: usize) -> f64 {
        self.functions[function_index].total_time_ppm as f64
            / PARTS_PER_MILLION
            / f64::from(self.baseline_run_count.max(1))
    }

    /// The first run replaces the estimates, since sharing a core with the variants changes the
    /// fractions: a memory-bound function's can grow by half.
    pub fn add_baseline_run(&mut self, time_fractions: &[f64]) {
        for (function, &fraction) in self.functions.iter_mut().zip(time_fractions) {
            if self.baseline_run_count == 0 {
                function.total_time_ppm = function.total_time_ppm.min(1);
            }
            function.total_time_ppm += u64::from(to_ppm(fraction));
        }
        self.baseline_run_count += 1;
    }

    /// The fraction of the program's code that the function represents.
    pub fn size_fraction(&self, function_index: usize) -> f64 {
        let FunctionRecord { code_bytes, sample_weight, .. } = self.functions[function_index];
        f64::from(code_bytes) * f64::from(sample_weight) / self.code_bytes.max(1) as f64
    }

    /// The baseline time fraction of the trial's function plus its inlined callees.
    pub fn group_time_fraction(&self, trial: &RecipeTrial) -> f64 {
        let group = trial.inlined_callees.iter().chain([&trial.function_index]);
        group.map(|&function_index| self.time_fraction(function_index)).sum()
    }

    /// The time (or, in a record for size, the code) that the trial saved, as a fraction of its
    /// function's baseline. Time that only moves from a callee into the function cancels out, and
    /// unchanged code gives exactly 0.
    pub fn reduction(&self, trial: &RecipeTrial) -> f64 {
        if trial.code_bytes.is_none() {
            return 0.0;
        }
        if self.is_for_size {
            return -self.size_increase(trial);
        }
        (self.group_time_fraction(trial) - f64::from(trial.time_ppm) / PARTS_PER_MILLION)
            / self.time_fraction(trial.function_index)
    }

    /// The variance of the [`Self::reduction`] that one run of the trial measures.
    pub fn estimate_run_variance(&self, trial: &RecipeTrial) -> f64 {
        if self.is_for_size || trial.run_count == 0 {
            return 0.0;
        }
        let group_fraction = self.group_time_fraction(trial);
        // The noise is relative to the group's time, and the reduction to the function's.
        let amplification = group_fraction / self.time_fraction(trial.function_index);
        (1.0 / (SAMPLES_PER_RUN * group_fraction) + LAYOUT_STD_DEV * LAYOUT_STD_DEV)
            * amplification
            * amplification
    }

    /// The code that the trial added, as a fraction of its function's baseline size.
    pub fn size_increase(&self, trial: &RecipeTrial) -> f64 {
        let baseline_bytes = self.functions[trial.function_index].code_bytes.max(1);
        f64::from(trial.code_bytes.unwrap_or(baseline_bytes)) / f64::from(baseline_bytes) - 1.0
    }

    /// Whether both records have the same program, version, CPU and flags.
    pub fn has_same_configuration(&self, other: &ProgramRecord) -> bool {
        (&self.program, &self.digest, &self.cpu_name, &self.flags)
            == (&other.program, &other.digest, &other.cpu_name, &other.flags)
    }

    /// Whether every function that a trial refers to exists and has a baseline time.
    fn is_consistent(&self) -> bool {
        let has_run = |&index: &usize| {
            self.functions.get(index).is_some_and(|function| function.total_time_ppm > 0)
        };
        self.trials.iter().all(|trial| {
            has_run(&trial.function_index) && trial.inlined_callees.iter().all(has_run)
        })
    }
}

impl Default for TrialDatabase {
    fn default() -> TrialDatabase {
        TrialDatabase::new(Vec::new())
    }
}

impl TrialDatabase {
    pub fn new(records: Vec<ProgramRecord>) -> TrialDatabase {
        TrialDatabase {
            version: FORMAT_VERSION,
            feature_order: Feature::ALL.to_vec(),
            metric_order: CodeMetric::ALL.to_vec(),
            records,
            rounds: Vec::new(),
        }
    }

    /// Returns an empty database if `path` does not exist.
    pub fn load(path: &Path) -> Result<TrialDatabase> {
        if !path.exists() {
            return Ok(TrialDatabase::default());
        }
        TrialDatabase::read(path)
            .with_context(|| format!("cannot load the trials file {}", path.display()))
    }

    fn read(path: &Path) -> Result<TrialDatabase> {
        let TrialDatabase { feature_order, metric_order, mut records, rounds, .. } =
            json_gz::read(path, FORMAT_VERSION)?;
        for record in &mut records {
            ensure!(
                record.is_consistent(),
                "a trial of `{}` refers to a function that is missing or has no baseline time",
                record.program
            );
            for function in &mut record.functions {
                function.features = function.features.reorder(&feature_order);
            }
            let function_codes = record.functions.iter_mut().map(|function| &mut function.code);
            let trial_codes = record.trials.iter_mut().map(|trial| &mut trial.code);
            for code in function_codes.chain(trial_codes).flatten() {
                code.summary = code.summary.reorder(&metric_order);
            }
        }
        Ok(TrialDatabase { rounds, ..TrialDatabase::new(records) })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        json_gz::write(path, self)
    }

    pub fn trial_count(&self) -> usize {
        self.records.iter().map(|record| record.trials.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use tempfile::NamedTempFile;

    use super::*;

    /// A caller with 10% of the time and a callee with 30%, each of 10 bytes.
    fn create_record() -> ProgramRecord {
        let create_function = |total_time_ppm| FunctionRecord {
            name: "f".into(),
            file: "f.c".into(),
            features: Features::default(),
            code_bytes: 10,
            total_time_ppm,
            sample_weight: 1,
            code: None,
        };
        ProgramRecord {
            code_bytes: 20,
            baseline_run_count: 2,
            functions: vec![create_function(200_000), create_function(600_000)],
            ..ProgramRecord::default()
        }
    }

    fn create_inlining_trial(time_ppm: u32) -> RecipeTrial {
        RecipeTrial {
            function_index: 0,
            recipe: "inline=500".parse().unwrap(),
            run_count: 2,
            time_ppm,
            inlined_callees: vec![1],
            code_bytes: Some(20),
            code: None,
        }
    }

    fn save_and_load(database: &TrialDatabase) -> Result<TrialDatabase> {
        let file = NamedTempFile::new()?;
        database.save(file.path())?;
        TrialDatabase::load(file.path())
    }

    #[test]
    fn time_moved_from_callee_to_caller_is_not_a_reduction() {
        let record = create_record();
        assert!(record.reduction(&create_inlining_trial(400_000)).abs() < 1e-9);
        assert!((record.reduction(&create_inlining_trial(380_000)) - 0.2).abs() < 1e-9);
        assert_eq!(record.size_increase(&create_inlining_trial(0)), 1.0);
    }

    #[test]
    fn unchanged_code_has_no_reduction_whatever_its_time() {
        let trial = RecipeTrial { code_bytes: None, ..create_inlining_trial(100_000) };
        assert_eq!(create_record().reduction(&trial), 0.0);
    }

    #[test]
    fn baseline_runs_replace_the_initial_estimate() {
        let mut record = ProgramRecord { baseline_run_count: 0, ..create_record() };
        record.add_baseline_run(&[0.5, 0.0]);
        record.add_baseline_run(&[0.3, 0.0]);
        assert!((record.time_fraction(0) - 0.4).abs() < 1e-5);
        assert!((1e-7..1e-5).contains(&record.time_fraction(1)));
    }

    #[test]
    fn features_are_loaded_by_name() {
        let mut database = TrialDatabase::new(vec![create_record()]);
        database.feature_order.swap(Feature::LoopCount as usize, Feature::BlockCount as usize);
        database.records[0].functions[0].features[Feature::LoopCount] = 7;
        let loaded = save_and_load(&database).unwrap();
        assert_eq!(loaded.records[0].functions[0].features[Feature::BlockCount], 7);
    }

    #[test]
    fn code_metrics_are_loaded_by_name() {
        let mut summary = CodeSummary::default();
        summary[CodeMetric::Loads] = 7;
        let trial = RecipeTrial {
            code: Some(RecordedCode { hash: 0, summary }),
            ..create_inlining_trial(0)
        };
        let mut database =
            TrialDatabase::new(vec![ProgramRecord { trials: vec![trial], ..create_record() }]);
        database.metric_order.swap(CodeMetric::Loads as usize, CodeMetric::Stores as usize);
        let loaded = save_and_load(&database).unwrap().records.remove(0).trials.remove(0);
        assert_eq!(loaded.code.unwrap().summary[CodeMetric::Stores], 7);
    }

    #[test]
    fn newer_format_version_is_rejected() {
        let database = TrialDatabase { version: FORMAT_VERSION + 1, ..TrialDatabase::default() };
        assert!(format!("{:#}", save_and_load(&database).unwrap_err()).contains("newer"));
    }

    #[test]
    fn trial_of_a_missing_function_is_rejected() {
        let trial = RecipeTrial { function_index: 2, ..create_inlining_trial(0) };
        let record = ProgramRecord { trials: vec![trial], ..create_record() };
        let error = save_and_load(&TrialDatabase::new(vec![record])).unwrap_err();
        assert!(format!("{error:#}").contains("function that is missing"), "{error:#}");
    }
}
