//! Measures recipes on one program.
//!
//! In a *variant*, every hot function has its own recipe, so one run gives a trial for each, and
//! the profiler attributes the time.
//!
//! For the size objective, a sample of all functions replaces the hot ones, and the run only checks
//! the program's output.

use std::fs;
use std::path::{Path, PathBuf};

use abc_corpus::ProgramBuilder;
use abc_measure::{Core, ExecutionContext, RunResult, run_round};
use abc_plan::{Action, Plan, Recipe, Stage};
use abc_policy::Policy;
use anyhow::Result;
use rand::RngExt;
use tempfile::TempDir;

use super::profiled_program::ProfiledProgram;
use super::recipe_selector::{PendingTrial, RecipeSelector, count_urgent_functions};
use super::variant_builder::{ReferenceBuild, VariantBuild, VariantBuilder};
use crate::data::to_ppm;
use crate::data::trials::{ProgramRecord, RecipeTrial, TrialDatabase};
use crate::ppo::Rollout;

/// The number of variants in one batch, which share each baseline run.
const TIME_VARIANT_COUNT: usize = 3;
const SIZE_VARIANT_COUNT: usize = 6;
/// The number of timed runs of each variant. A promising recipe is repeated in later batches.
const TIME_RUN_COUNT: u32 = 2;
/// In scheduling, the weight of the time that earlier training runs spent on a program.
const PAST_TIME_WEIGHT: f64 = 0.15;
/// In scheduling, the weight of a function whose program has no urgent trial.
const ROUTINE_FUNCTION_WEIGHT: f64 = 0.01;
/// In scheduling, a generated program's number of hot functions is divided by this.
const GENERATED_PROGRAM_DISCOUNT: f64 = 20.0;

pub struct TrialCollector {
    pub program: ProfiledProgram,
    /// The index of the program's record in the database, once it is stored there.
    record_index: Option<usize>,
    /// The time spent on this program's trials in this training run.
    elapsed_seconds: f64,
    /// Built for the first batch that can use patches.
    reference: Option<ReferenceBuild>,
}

struct Variant {
    pending_trials: Vec<PendingTrial>,
    build: VariantBuild,
    /// For each recorded function, its time relative to the whole baseline, summed over the runs.
    total_times: Vec<f64>,
    /// Why the variant's measurements are invalid.
    error: Option<String>,
}

#[derive(Default)]
pub struct TrialBatch {
    /// Each new trial's index in the record, and the rollout that produced its recipe.
    pub rollouts: Vec<(usize, Rollout)>,
    /// One message for each variant that fell back or changed the program's output.
    pub errors: Vec<String>,
}

impl TrialCollector {
    /// Continues the matching record of `existing_records`, if there is one.
    pub fn new(
        builder: ProgramBuilder,
        existing_records: &[ProgramRecord],
        cpu_name: &str,
        context: &ExecutionContext,
        core: Core,
    ) -> Result<TrialCollector> {
        let (program, record_index) =
            ProfiledProgram::new(builder, existing_records, cpu_name, context, core)?;
        Ok(TrialCollector { program, record_index, elapsed_seconds: 0.0, reference: None })
    }

    pub fn record(&self) -> &ProgramRecord {
        &self.program.record
    }

    /// Inserts or updates this program's record in `database`.
    pub fn store_record(&mut self, database: &mut TrialDatabase) {
        let record_index = *self.record_index.get_or_insert(database.records.len());
        match database.records.get_mut(record_index) {
            Some(stored) => stored.clone_from(self.record()),
            None => database.records.push(self.record().clone()),
        }
    }

    /// The program with the lowest cost is measured next, so the time spent on each program becomes
    /// proportional to the square root of the number of its functions that need trials.
    pub fn compute_scheduling_cost(&self, is_designed: bool) -> f64 {
        let function_count = match is_designed.then(|| count_urgent_functions(&self.program)) {
            None => self.program.find_hot_functions().len() as f64,
            Some(0) => ROUTINE_FUNCTION_WEIGHT * self.program.find_hottest_functions().len() as f64,
            Some(urgent_count) => urgent_count as f64,
        };
        let discount = if self.record().is_generated { GENERATED_PROGRAM_DISCOUNT } else { 1.0 };
        let past_seconds = PAST_TIME_WEIGHT * f64::from(self.record().collection_seconds);
        (1.0 + self.elapsed_seconds + past_seconds) / (function_count / discount).sqrt()
    }

    /// Selects recipes, measures them, and appends the trials to the record. See [`RecipeSelector`].
    pub fn collect_trials(
        &mut self,
        policy: &Policy,
        is_designed: bool,
        core: Core,
        rng: &mut impl RngExt,
    ) -> Result<TrialBatch> {
        let count = if self.record().is_for_size { SIZE_VARIANT_COUNT } else { TIME_VARIANT_COUNT };
        let clock = self.program.context.clock;
        let (start_time, program) = (clock.now(), &mut self.program);
        let trials_by_variant =
            RecipeSelector::new(program, policy, is_designed).select_batch(count, rng);
        let batch = self.measure_variants(trials_by_variant, core, rng)?;
        let elapsed_seconds = clock.elapsed_since(start_time).as_secs_f64();
        self.elapsed_seconds += elapsed_seconds;
        self.program.record.collection_seconds += elapsed_seconds.ceil() as u32;
        Ok(batch)
    }

    /// Returns the recipe's relative time reduction. The inner error says why its build is invalid.
    pub fn measure_recipe(
        &mut self,
        function_index: usize,
        recipe: &Recipe,
        core: Core,
        rng: &mut impl RngExt,
    ) -> Result<Result<f64, String>> {
        let inlined_callees = match recipe.iter().copied().any(Action::inlines_callees) {
            true => self.program.find_inlinable_callees(function_index),
            false => Vec::new(),
        };
        let rollout = Rollout::from_recipe(recipe.clone());
        let trial = PendingTrial { function_index, inlined_callees, rollout, code: None };
        let mut batch = self.measure_variants(vec![vec![trial]], core, rng)?;
        Ok(match batch.rollouts.first() {
            Some(&(index, _)) => Ok(self.record().reduction(&self.record().trials[index])),
            None => Err(batch.errors.remove(0)),
        })
    }

    /// Builds and times the variants, and appends their trials to the record.
    fn measure_variants(
        &mut self,
        trials_by_variant: Vec<Vec<PendingTrial>>,
        core: Core,
        rng: &mut impl RngExt,
    ) -> Result<TrialBatch> {
        if trials_by_variant.is_empty() {
            return Ok(TrialBatch::default());
        }
        let uses_patches = self.prepare_patches(trials_by_variant.iter().flatten(), core)?;
        let reference = self.reference.as_ref().filter(|_| uses_patches);
        let directory = TempDir::new()?;
        let mut variants = Vec::new();
        for (index, trials) in trials_by_variant.into_iter().enumerate() {
            let build_directory = directory.path().join(index.to_string());
            variants.push(self.build_variant(trials, reference, &build_directory, core)?);
        }
        let run_count = if self.record().is_for_size { 1 } else { TIME_RUN_COUNT };
        let baseline = reference.map_or(&self.program.baseline.objects, |it| &it.objects).clone();
        for round_index in 0..run_count as usize {
            let runs =
                self.run_variants(&baseline, &variants, round_index, directory.path(), core, rng)?;
            self.accumulate_round(&mut variants, &runs)?;
        }
        self.append_trials(variants, run_count)
    }

    /// Returns whether patches can apply the recipes of `trials`, and if so builds their reference.
    fn prepare_patches<'a>(
        &mut self,
        mut trials: impl Iterator<Item = &'a PendingTrial> + Clone,
        core: Core,
    ) -> Result<bool> {
        let mut actions = trials.clone().flat_map(|trial| trial.rollout.recipe.iter());
        if self.record().is_for_size || actions.any(|action| action.stage() == Stage::Early) {
            return Ok(false);
        }
        // A function can become hot as the estimate of its time improves.
        let reference = self
            .reference
            .take()
            .filter(|it| trials.all(|trial| it.can_replace(trial.function_index)));
        self.reference =
            Some(reference.map_or_else(|| ReferenceBuild::new(&self.program, core), Ok)?);
        Ok(true)
    }

    fn build_plan(&self, trials: &[PendingTrial]) -> Plan {
        let entries = trials.iter().map(|trial| {
            self.program.create_plan_entry(trial.function_index, &trial.rollout.recipe)
        });
        Plan::new(Some(Recipe::default()), entries.collect())
    }

    fn build_variant(
        &self,
        trials: Vec<PendingTrial>,
        reference: Option<&ReferenceBuild>,
        directory: &Path,
        core: Core,
    ) -> Result<Variant> {
        fs::create_dir(directory)?;
        let builder = VariantBuilder { program: &self.program, core, directory };
        let recipes = trials.iter().map(|trial| (trial.function_index, &trial.rollout.recipe));
        let recipes: Vec<_> = recipes.filter(|(_, recipe)| !recipe.is_empty()).collect();
        let build = match reference {
            Some(reference) => builder.build_patches(reference, &recipes)?,
            None => builder.build_whole_files(&recipes)?,
        };
        let describe_fallback = |log: &String| format!("a compile fell back ({})", log.trim_end());
        Ok(Variant {
            pending_trials: trials,
            total_times: vec![0.0; self.record().functions.len()],
            error: build.fallback_log.as_ref().map(describe_fallback),
            build,
        })
    }

    /// Links the baseline and each variant with a random layout, and runs them interleaved. The
    /// baseline's result is returned first.
    fn run_variants(
        &self,
        baseline: &Vec<PathBuf>,
        variants: &[Variant],
        round_index: usize,
        directory: &Path,
        core: Core,
        rng: &mut impl RngExt,
    ) -> Result<Vec<RunResult>> {
        let ProfiledProgram { context, builder, .. } = &self.program;
        let variant_objects = variants.iter().map(|variant| &variant.build.objects);
        let builds: Vec<_> = [baseline].into_iter().chain(variant_objects).collect();
        run_round(round_index, builds.len(), |order| {
            let mut workloads = Vec::new();
            for &index in order {
                let executable = directory.join(format!("{index}.exe"));
                builder.link(builds[index], rng.random(), &executable)?;
                workloads.push(builder.workload_command(&executable));
            }
            context.run_interleaved(self.program.workload_options(core), workloads)
        })
    }

    /// Checks the outputs of one round, and adds its times to the record and to the variants.
    fn accumulate_round(&mut self, variants: &mut [Variant], runs: &[RunResult]) -> Result<()> {
        let (program, baseline_run, variant_runs) = (&mut self.program, &runs[0], &runs[1..]);
        program.ensure_deterministic(baseline_run)?;
        for (variant, run) in variants.iter_mut().zip(variant_runs) {
            if !run.has_same_output(&program.reference_run) {
                variant.error = Some(format!(
                    "the output differs from the baseline's (the run {})",
                    run.status
                ));
            }
        }
        if program.record.is_for_size {
            return Ok(());
        }
        let baseline_fractions = program.compute_time_fractions(baseline_run)?;
        program.record.add_baseline_run(&baseline_fractions);
        let variants = variants.iter_mut().zip(variant_runs);
        for (variant, run) in variants.filter(|(variant, _)| variant.error.is_none()) {
            let time_ratio = run.cpu_seconds / baseline_run.cpu_seconds;
            let fractions = program.compute_time_fractions(run)?;
            for (total, fraction) in variant.total_times.iter_mut().zip(fractions) {
                *total += fraction * time_ratio;
            }
        }
        Ok(())
    }

    fn append_trials(&mut self, variants: Vec<Variant>, run_count: u32) -> Result<TrialBatch> {
        let mut batch = TrialBatch::default();
        for Variant { pending_trials, build, total_times, error } in variants {
            if let Some(error) = error {
                let (name, plan) = (&self.record().program, self.build_plan(&pending_trials));
                batch.errors.push(format!("{name}: {error}, with this plan:\n{}", plan.to_toml()?));
                continue;
            }
            for pending in pending_trials {
                let PendingTrial { function_index, inlined_callees, rollout, code } = pending;
                let group = inlined_callees.iter().chain([&function_index]);
                let total_time: f64 = group.map(|&index| total_times[index]).sum();
                let trials = &mut self.program.record.trials;
                trials.push(RecipeTrial {
                    function_index,
                    recipe: rollout.recipe.clone(),
                    run_count,
                    time_ppm: to_ppm(total_time / f64::from(run_count)),
                    inlined_callees,
                    code_bytes: build.changed_sizes.get(&function_index).copied(),
                    code,
                });
                batch.rollouts.push((trials.len() - 1, rollout));
            }
        }
        Ok(batch)
    }
}
