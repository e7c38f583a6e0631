//! Connects the recipe search to the real compiler and workloads.

use std::collections::BTreeSet;
use std::time::Duration;

use abc_measure::function_table::{FunctionEntry, FunctionTable};
use abc_measure::{CodeFingerprint, Core, run_round};
use abc_plan::{Feature, FunctionReport, PlanEntry, Recipe};
use abc_policy::CompileSettings;
use abc_search::Strategy;
use anyhow::Result;
use tempfile::TempDir;

use super::driver::{BatchCosts, VariantEvaluator};
use super::function_search::{
    CostFractions, FunctionCosts, FunctionSearch, Proposal, create_optimizer,
};
use super::recipe_space::RecipeSpace;
use super::scheduler::SearchScheduler;
use super::variant_builder::VariantBuilder;
use crate::config::{MIN_ROUND_COUNT, Objective};
use crate::record::recorded_build::RecordedBuild;
use crate::replay::benchmark_runner::BenchmarkRunner;
use crate::replay::objects::{ObjectOverrides, ReplayedBuild};
use crate::replay::rounds::{BuildTiming, RoundRunner, TimingMode, WorkloadGroup};

/// A function with a smaller fraction of the run time gets no search.
const MIN_SEARCHED_FRACTION: f64 = 0.004;
/// A function with a smaller fraction of the run time gets minimal optimisation in variants.
const MIN_OPTIMIZED_FRACTION: f64 = 0.001;
const MAX_SEARCHED_FUNCTION_COUNT: usize = 1000;

pub struct ReplayEvaluator<'a> {
    runner: &'a BenchmarkRunner<'a>,
    builder: VariantBuilder<'a>,
    /// The cost fractions of the functions that variants optimise fully.
    cost_fractions: CostFractions,
}

pub struct Variant {
    objects: ObjectOverrides,
    /// The directory of the variant's object files, which is removed on drop.
    _directory: TempDir,
}

impl<'a> ReplayEvaluator<'a> {
    /// Profiles `pgo_lto_build` to find its hot functions, and builds the reference.
    pub fn new(
        runner: &'a BenchmarkRunner,
        pgo_lto_build: &'a ReplayedBuild,
    ) -> Result<ReplayEvaluator<'a>> {
        let mut function_table = FunctionTable::default();
        for (index, snapshot) in pgo_lto_build.snapshots.iter().enumerate() {
            // `VariantBuilder::new` replaces these placeholder fingerprints.
            let functions = snapshot.report.functions.clone();
            function_table.add_object(index, functions, |_| Some(CodeFingerprint::default()));
        }
        let cost_fractions = match runner.objective {
            Objective::Speed => measure_time_fractions(runner, pgo_lto_build, &function_table)?,
            Objective::Size => compute_size_fractions(&function_table),
        };
        let optimized_functions = cost_fractions.keys().copied();
        let builder = VariantBuilder::new(
            runner.replayer,
            pgo_lto_build,
            function_table,
            optimized_functions,
        )?;
        Ok(ReplayEvaluator { runner, builder, cost_fractions })
    }

    pub fn function_table(&self) -> &FunctionTable {
        &self.builder.function_table
    }

    /// Returns a scheduler with one search for each hot function, the hottest first.
    pub fn create_scheduler(
        &self,
        settings: &CompileSettings,
        strategy: Strategy,
    ) -> SearchScheduler {
        let objective = self.runner.objective;
        let min_fraction = if objective == Objective::Size { 0.0 } else { MIN_SEARCHED_FRACTION };
        let mut hot_functions: Vec<_> = self.cost_fractions.clone().into_iter().collect();
        hot_functions.retain(|&(index, fraction)| {
            fraction >= min_fraction && self.function_table().entries[index].code.size > 0
        });
        hot_functions.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut journal_keys = BTreeSet::new();
        let searches = (hot_functions.into_iter().take(MAX_SEARCHED_FUNCTION_COUNT))
            .map(|(index, _)| self.create_function_search(index, settings, strategy))
            .filter(|search| journal_keys.insert(search.journal_key.clone()));
        SearchScheduler::new(objective, searches.collect(), self.cost_fractions.clone())
    }

    fn create_function_search(
        &self,
        function_index: usize,
        settings: &CompileSettings,
        strategy: Strategy,
    ) -> FunctionSearch {
        let FunctionEntry { report, code, .. } = &self.function_table().entries[function_index];
        let PlanEntry { name, file, .. } =
            create_plan_entry(self.runner.replayer.recorded, report, Recipe::default());
        let space = RecipeSpace::new(report, self.runner.objective, settings);
        let callees = self.function_table().find_inlinable_callees(function_index).into_iter();
        FunctionSearch {
            function_index,
            reference_code: *code,
            journal_key: format!("{name} {}", file.unwrap_or_default().display()),
            cost_fraction: self.cost_fractions[&function_index],
            optimizer: create_optimizer(space, strategy, function_index as u64),
            inlinable_callees: callees
                .filter(|index| self.cost_fractions.contains_key(index))
                .collect(),
        }
    }
}

impl VariantEvaluator for ReplayEvaluator<'_> {
    type Variant = Variant;

    fn build_variant(&self, proposals: &mut Vec<Proposal>) -> Result<Option<Variant>> {
        let directory = self.runner.replayer.create_temporary_directory()?;
        let objects = self.builder.build(proposals, directory.path())?;
        Ok(objects.map(|objects| Variant { objects, _directory: directory }))
    }

    fn run_round(
        &self,
        variants: &[&Variant],
        core: Core,
        round_index: usize,
    ) -> Result<BatchCosts> {
        let mut builds = vec![&self.builder.reference];
        builds.extend(variants.iter().map(|variant| &variant.objects));
        // For the size objective, a round only checks the variants' output.
        let mode = if self.is_noisy() { TimingMode::Profiled } else { TimingMode::Interleaved };
        let results = run_round(round_index, builds.len(), |order| {
            self.runner.run_round(&builds, order, WorkloadGroup::Tuned, mode, core)
        })?;
        let mut costs = (results.into_iter()).map(|result| {
            result.map(|timing| compute_function_costs(self.function_table(), &timing))
        });
        let reference =
            costs.next().and_then(Result::ok).expect("a failed reference fails the round");
        Ok(BatchCosts { reference, variants: costs.collect() })
    }

    fn estimate_run_duration(&self) -> Duration {
        self.runner.estimate_run_duration()
    }

    fn is_exclusive(&self) -> bool {
        self.runner.workloads.is_exclusive
    }

    fn is_noisy(&self) -> bool {
        self.runner.objective == Objective::Speed
    }
}

/// The entry names the function's source file, unless the linker merges copies from several files.
pub fn create_plan_entry(
    recorded: &RecordedBuild,
    function: &FunctionReport,
    recipe: Recipe,
) -> PlanEntry {
    let has_unique_definition =
        function.features[Feature::IsMergeable] == 0 || function.features[Feature::IsInternal] > 0;
    PlanEntry {
        name: function.id.name.clone(),
        file: has_unique_definition
            .then(|| recorded.source_patterns.compute_pattern(&function.id.file)),
        structural_hash: function.id.structural_hash.clone(),
        recipe,
    }
}

/// Returns every function's fraction of the IR instructions.
fn compute_size_fractions(function_table: &FunctionTable) -> CostFractions {
    let instruction_counts = (function_table.entries.iter())
        .map(|function| f64::from(function.report.features[Feature::FinalInstructionCount]));
    let total_count: f64 = instruction_counts.clone().sum();
    instruction_counts.map(|count| count / total_count).enumerate().collect()
}

/// Profiles `build`, and returns the time fractions that reach [`MIN_OPTIMIZED_FRACTION`].
fn measure_time_fractions(
    runner: &BenchmarkRunner,
    build: &ReplayedBuild,
    function_table: &FunctionTable,
) -> Result<CostFractions> {
    let rounds = runner.run_rounds(
        &[&build.objects],
        WorkloadGroup::Tuned,
        TimingMode::Profiled,
        MIN_ROUND_COUNT,
        runner.replayer.budget,
    )?;
    let runs: Vec<_> = rounds
        .samples(0)
        .flatten()
        .map(|timing| compute_function_costs(function_table, timing))
        .collect();
    let compute_mean =
        |index: usize| runs.iter().map(|run| run.costs[index]).sum::<f64>() / runs.len() as f64;
    Ok((0..function_table.entries.len())
        .map(|index| (index, compute_mean(index)))
        .filter(|&(_, fraction)| fraction >= MIN_OPTIMIZED_FRACTION)
        .collect())
}

/// Divides each workload's cost among the functions, in proportion to their samples.
fn compute_function_costs(function_table: &FunctionTable, timing: &BuildTiming) -> FunctionCosts {
    let mut run =
        FunctionCosts { costs: vec![0.0; function_table.entries.len()], sample_count: 0.0 };
    for (workload_cost, profile) in &timing.profiles {
        let time_fractions = function_table.compute_time_fractions(profile);
        for (cost, fraction) in run.costs.iter_mut().zip(time_fractions) {
            *cost += workload_cost * fraction;
        }
        run.sample_count += f64::from(profile.total_sample_count);
    }
    run
}
