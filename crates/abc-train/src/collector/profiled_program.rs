//! The baseline of one program: its build, its reference output, and the functions to record.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use abc_corpus::{BaselineCompilation, ProgramBuilder};
use abc_measure::function_table::FunctionEntry;
use abc_measure::{Core, ExecutionContext, RunOptions, RunResult, SamplingClock};
use abc_plan::env_vars::ReplayMode;
use abc_plan::{ActionSet, PlanEntry, Recipe};
use abc_policy::CompileSettings;
use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::COMMAND_TIMEOUT;
use crate::data::to_ppm;
use crate::data::trials::{FunctionRecord, ProgramRecord};

/// A function with a smaller fraction of the time has too few profiler samples to compare recipes.
const MIN_HOT_TIME_FRACTION: f64 = 0.005;
/// A function with a smaller fraction needs too many runs to confirm a gain.
const MIN_HOTTEST_TIME_FRACTION: f64 = 0.03;
const PROFILING_RUN_COUNT: u32 = 5;
/// At most this many of the functions without a profiler sample are recorded.
const COLD_SAMPLE_SIZE: usize = 80;
/// About this many functions are recorded for the size objective.
const SIZE_SAMPLE_SIZE: usize = 150;

/// In this module, a `function_index` refers to `record.functions`, and a `table_index` to the
/// baseline's function table, which also holds the functions that are not recorded.
pub struct ProfiledProgram {
    pub context: ExecutionContext,
    pub builder: ProgramBuilder,
    pub baseline: BaselineCompilation,
    /// The baseline's first run, whose output every later run must reproduce.
    pub reference_run: RunResult,
    pub record: ProgramRecord,
    /// The actions that `ABC_DISABLE` excludes from the selected recipes.
    pub disabled: ActionSet,
    /// Maps a `function_index` to its `table_index`.
    table_indices: Vec<usize>,
}

impl ProfiledProgram {
    /// Builds the baseline and runs it. If one of `existing_records` matches, it is continued and
    /// its index is returned too. Otherwise a new record is started.
    pub fn new(
        builder: ProgramBuilder,
        existing_records: &[ProgramRecord],
        cpu_name: &str,
        context: &ExecutionContext,
        core: Core,
    ) -> Result<(ProfiledProgram, Option<usize>)> {
        let options = RunOptions { core: Some(core), ..RunOptions::new(COMMAND_TIMEOUT) };
        let mode = ReplayMode::SnapshotAtMiddle;
        let mut baseline =
            BaselineCompilation::build_with_snapshots(mode, &builder, cpu_name, context, options)?;
        baseline.function_table.add_exported_symbols();
        let directory = TempDir::new()?;
        let executable = directory.path().join("baseline");
        builder.link(&baseline.objects, 0, &executable)?;
        let reference_run = context.run_command(options, builder.workload_command(&executable))?;
        let mut program = ProfiledProgram {
            context: context.clone(),
            reference_run: reference_run.check_success().context("the baseline workload failed")?,
            record: create_empty_record(&builder, &baseline, cpu_name),
            disabled: CompileSettings::from_environment_without_plan()?.disabled,
            builder,
            baseline,
            table_indices: Vec::new(),
        };
        let record_index = existing_records.iter().position(|record| program.try_resume(record));
        match record_index {
            Some(_) => {}
            None if program.record.is_for_size => program.select_functions_for_size(),
            None => program.select_functions_by_profile(core, &executable)?,
        }
        Ok((program, record_index))
    }

    /// Adopts `existing` if it has the same configuration, and each of its functions still exists
    /// with the same code size. The features are updated to those of the current compiler.
    fn try_resume(&mut self, existing: &ProgramRecord) -> bool {
        if !existing.has_same_configuration(&self.record) {
            return false;
        }
        let entries = &self.baseline.function_table.entries;
        let indices_by_name: HashMap<_, _> =
            (0..entries.len()).map(|index| (self.get_name_and_file(index), index)).collect();
        let find_table_index = |function: &FunctionRecord| {
            let &index = indices_by_name.get(&(function.name.clone(), function.file.clone()))?;
            (entries[index].code.size == function.code_bytes).then_some(index)
        };
        let table_indices: Option<_> = existing.functions.iter().map(find_table_index).collect();
        let Some(table_indices) = table_indices else { return false };
        (self.record, self.table_indices) = (existing.clone(), table_indices);
        for (function, &table_index) in self.record.functions.iter_mut().zip(&self.table_indices) {
            function.features = entries[table_index].report.features.clone();
        }
        true
    }

    /// Records every function that has a profiler sample, and a sample of the others.
    fn select_functions_by_profile(&mut self, core: Core, executable: &Path) -> Result<()> {
        let mut total_times = vec![0; self.baseline.function_table.entries.len()];
        for _ in 0..PROFILING_RUN_COUNT {
            let workload = self.builder.workload_command(executable);
            let run = self.context.run_command(self.workload_options(core), workload)?;
            self.ensure_deterministic(&run)?;
            for (total, fraction) in total_times.iter_mut().zip(self.attribute_samples(&run)?) {
                *total += u64::from(to_ppm(fraction));
            }
        }
        let (warm, cold): (Vec<usize>, Vec<usize>) =
            (0..total_times.len()).partition(|&table_index| total_times[table_index] > 0);
        let stride = cold.len().div_ceil(COLD_SAMPLE_SIZE).max(1);
        for table_index in warm {
            let mean_time = total_times[table_index].div_ceil(PROFILING_RUN_COUNT.into());
            self.add_function(table_index, mean_time, 1);
        }
        for table_index in cold.into_iter().step_by(stride) {
            self.add_function(table_index, 0, stride as u32);
        }
        Ok(())
    }

    /// Records functions from a subset of the source files, so that a variant recompiles only those.
    fn select_functions_for_size(&mut self) {
        let entries = &self.baseline.function_table.entries;
        let compute_stride = |count: usize| (count / SIZE_SAMPLE_SIZE).max(1);
        let sources: BTreeSet<_> = entries.iter().map(|entry| entry.object_index).collect();
        let sources: Vec<_> = sources.into_iter().step_by(compute_stride(entries.len())).collect();
        let candidates: Vec<_> = (0..entries.len())
            .filter(|&table_index| sources.contains(&entries[table_index].object_index))
            .map(|table_index| (table_index, u64::from(entries[table_index].code.size)))
            .collect();
        let selected = candidates.iter().step_by(compute_stride(candidates.len()));
        self.record.code_bytes = selected.clone().map(|(_, code_bytes)| code_bytes).sum();
        for &(table_index, code_bytes) in selected {
            let size_ppm = to_ppm(code_bytes as f64 / self.record.code_bytes as f64).max(1);
            self.add_function(table_index, size_ppm.into(), 1);
        }
        self.record.baseline_run_count = 1;
    }

    fn add_function(&mut self, table_index: usize, total_time_ppm: u64, sample_weight: u32) {
        let (name, file) = self.get_name_and_file(table_index);
        let entry = &self.baseline.function_table.entries[table_index];
        self.table_indices.push(table_index);
        self.record.functions.push(FunctionRecord {
            name,
            file,
            features: entry.report.features.clone(),
            code_bytes: entry.code.size,
            total_time_ppm,
            sample_weight,
            code: None,
        });
    }

    fn get_name_and_file(&self, table_index: usize) -> (String, String) {
        let entry = &self.baseline.function_table.entries[table_index];
        let (source, _) = &self.builder.sources[entry.object_index];
        (entry.report.id.name.clone(), source.display().to_string())
    }

    pub fn table_entry(&self, function_index: usize) -> &FunctionEntry {
        &self.baseline.function_table.entries[self.table_indices[function_index]]
    }

    pub fn source_path(&self, function_index: usize) -> PathBuf {
        self.builder.source_directory.join(&self.record.functions[function_index].file)
    }

    pub fn create_plan_entry(&self, function_index: usize, recipe: &Recipe) -> PlanEntry {
        self.baseline.create_plan_entry(&self.builder, self.table_indices[function_index], recipe)
    }

    /// The functions that get trials. For the size objective, that is every recorded function.
    pub fn find_hot_functions(&self) -> Vec<usize> {
        let is_hot = |&function_index: &usize| {
            self.record.is_for_size
                || self.record.time_fraction(function_index) >= MIN_HOT_TIME_FRACTION
        };
        (0..self.record.functions.len()).filter(is_hot).collect()
    }

    /// The functions whose trials are designed.
    pub fn find_hottest_functions(&self) -> Vec<usize> {
        let indices = 0..self.record.functions.len();
        indices
            .filter(|&index| self.record.time_fraction(index) >= MIN_HOTTEST_TIME_FRACTION)
            .collect()
    }

    /// The recorded functions that ran and that could be inlined into this one.
    pub fn find_inlinable_callees(&self, function_index: usize) -> Vec<usize> {
        let table = &self.baseline.function_table;
        let inlinable = table.find_inlinable_callees(self.table_indices[function_index]);
        let is_callee = |&index: &usize| {
            self.record.functions[index].total_time_ppm > 0
                && inlinable.contains(&self.table_indices[index])
        };
        (0..self.record.functions.len()).filter(is_callee).collect()
    }

    /// The options of a workload run. It is profiled unless the objective is size.
    pub fn workload_options(&self, core: Core) -> RunOptions {
        let RunResult { cpu_seconds, wall_seconds, .. } = self.reference_run;
        RunOptions {
            core: Some(core),
            timeout: Duration::from_secs_f64(5.0 + 20.0 * cpu_seconds),
            sampling_clock: (!self.record.is_for_size)
                .then(|| SamplingClock::select_for_workload(cpu_seconds, wall_seconds)),
        }
    }

    pub fn ensure_deterministic(&self, baseline_run: &RunResult) -> Result<()> {
        ensure!(
            baseline_run.has_same_output(&self.reference_run),
            "the baseline's output differs from run to run (this run {}); the workload must not \
             print times or addresses",
            baseline_run.status
        );
        Ok(())
    }

    /// Each recorded function's fraction of the run's time.
    pub fn compute_time_fractions(&self, run: &RunResult) -> Result<Vec<f64>> {
        let fractions = self.attribute_samples(run)?;
        Ok(self.table_indices.iter().map(|&table_index| fractions[table_index]).collect())
    }

    /// The fraction of the run's profiler samples for each `table_index`.
    fn attribute_samples(&self, run: &RunResult) -> Result<Vec<f64>> {
        let profile = run.profile.as_ref().filter(|profile| profile.total_sample_count > 0);
        let profile = profile.context(
            "the profiler took no samples; lengthen the workload, and link the program dynamically",
        )?;
        Ok(self.baseline.function_table.compute_time_fractions(profile))
    }
}

fn create_empty_record(
    builder: &ProgramBuilder,
    baseline: &BaselineCompilation,
    cpu_name: &str,
) -> ProgramRecord {
    let entries = baseline.function_table.entries.iter();
    ProgramRecord {
        program: builder.program.name.clone(),
        package: builder.program.package().to_owned(),
        digest: builder.digest.clone(),
        cpu_name: cpu_name.to_owned(),
        flags: builder.extra_flags.0.clone(),
        is_for_size: builder.extra_flags.optimize_for_size(),
        is_generated: builder.program.manifest.generate.is_some(),
        code_bytes: entries.map(|entry| u64::from(entry.code.size)).sum(),
        ..ProgramRecord::default()
    }
}
