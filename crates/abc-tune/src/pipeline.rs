//! Runs the stages of `abc tune`, from the user's settings to the written plan.

use std::path::Path;

use abc_driver::detect_cpu_name;
use abc_measure::function_table::FunctionTable;
use abc_measure::{Core, ExecutionContext};
use abc_policy::CompileSettings;
use abc_report::Progress;
use abc_search::Journal;
use abc_support::{Budget, Cancelled, catch_cancelled, files};
use anyhow::{Result, anyhow};
use humantime_serde::re::humantime::format_duration;
use tracing::{info, info_span};

use crate::budget::{MIN_BUILD_COUNT, MIN_RUN_COUNT, SearchBudget, reserve_cleanup_time};
use crate::config::{Objective, PlanComponent, TuneConfig};
use crate::journal;
use crate::plan_file::save_plan;
use crate::record::{Recording, record_build};
use crate::replay::benchmark_runner::BenchmarkRunner;
use crate::replay::full_build::{BaselineBuild, create_tuned_plan};
use crate::replay::objects::{ObjectOverrides, ReplayedBuild};
use crate::replay::replayer::BuildReplayer;
use crate::replay::rounds::RoundRunner;
use crate::search::driver::{RecipeSearch, SearchReport};
use crate::search::evaluator::ReplayEvaluator;
use crate::search::pgo_lto::{PgoLtoSelection, select_pgo_lto};
use crate::search::scheduler::SearchScheduler;
use crate::summary::TuneSummary;
use crate::validate::decision::Candidate;
use crate::validate::new_plan::NewPlan;
use crate::validate::reference_builds::{build_references, create_model_plan};
use crate::validate::stages::{ValidationResult, validate_candidates};
use crate::work_directory::WorkDirectory;

/// Tunes the program of `config`, and writes the plan and its side files. Temporary files go under
/// `cache_directory`.
///
/// If the budget ends or `context` is cancelled after the build is recorded, it still succeeds, and
/// the plan is the best one that has been validated.
pub fn tune(
    config: &TuneConfig,
    context: &ExecutionContext,
    cores: &[Core],
    cache_directory: &Path,
) -> Result<TuneSummary> {
    let _span = info_span!("tune").entered();
    config.validate()?;
    let budget = reserve_cleanup_time(context.start_budget(config.budget));
    let view = context.create_view()?;
    let work_directory = WorkDirectory::acquire(cache_directory, &config.out)?;
    files::create_parent_directory(&config.out)?;
    let journal = journal::open_journal(config)?;
    let settings = CompileSettings::from_environment_without_plan()?;
    let cpu_name = detect_cpu_name(context)?;
    let progress = Progress::with_deadline("tuning", config.budget);

    progress.set_status("recording the build");
    let recording =
        catch_cancelled(record_build(config, context, budget, view, &work_directory.path))?
            .ok_or_else(|| create_cancelled_recording_error(config, context))?;
    let replay_directory = work_directory.path.join("replayed");
    let session = TuningSession {
        config,
        recording: &recording,
        replayer: BuildReplayer::new(&recording.build, context, cores, budget, replay_directory),
        journal_key: journal::compute_journal_key(config, &recording.build, &cpu_name)?,
        journal,
        cpu_name,
        settings,
        progress,
    };
    let mut summary = match catch_cancelled(session.run())? {
        Some(summary) => summary,
        None => session.keep_current_plan()?,
    };
    summary.record_resource_usage(budget.elapsed())?;
    if config.has_side_files() {
        files::write_atomically(&config.report_path(), summary.render_html()?.as_bytes())?;
    }
    Ok(summary)
}

fn create_cancelled_recording_error(
    config: &TuneConfig,
    context: &ExecutionContext,
) -> anyhow::Error {
    if context.cancellation.is_cancelled() {
        return anyhow!(
            "{} while recording the build, so no plan was written",
            Cancelled::Interrupted
        );
    }
    anyhow!(
        "--budget {} ran out while recording the build, so no plan was written. Use a budget that \
         allows {MIN_BUILD_COUNT} builds and {MIN_RUN_COUNT} runs of the workloads",
        format_duration(config.budget)
    )
}

/// The stages after the recording.
struct TuningSession<'a> {
    config: &'a TuneConfig,
    recording: &'a Recording,
    replayer: BuildReplayer<'a>,
    journal: Journal,
    journal_key: String,
    /// The CPU that runs the workloads.
    cpu_name: String,
    /// The model and the disabled actions, from the environment.
    settings: CompileSettings,
    progress: Progress,
}

impl TuningSession<'_> {
    /// Fails with [`Cancelled`] only before the search starts. Later stages handle it themselves.
    fn run(&self) -> Result<TuneSummary> {
        let TuningSession { config, replayer, .. } = self;
        let recorded = replayer.recorded;
        let resumed_trials = self.journal.read_entries(&self.journal_key)?;
        // The seed differs in each resumed run, so that it does not repeat the same code layouts.
        let layout_seed = resumed_trials.len() as u64;
        let runner = BenchmarkRunner::new(config, replayer, &self.recording.workloads, layout_seed);

        let baseline = BaselineBuild::new(replayer)?;
        let (selection, pgo_lto_build) = self.select_or_resume_pgo_lto(&runner, &baseline)?;
        let references = self.build_references(&baseline, &selection)?;

        if !config.allows(PlanComponent::Recipes) {
            return self.finish_without_recipes(
                &runner,
                &selection,
                &baseline,
                &pgo_lto_build,
                &references,
            );
        }

        let evaluator = ReplayEvaluator::new(&runner, &pgo_lto_build)?;
        let mut scheduler = evaluator.create_scheduler(&self.settings, config.strategy);
        scheduler.resume_from_journal(&resumed_trials);
        let search_budget = SearchBudget::new(
            self.budget(),
            config.objective,
            pgo_lto_build.duration,
            references.len(),
        );
        let search = self.search_recipes(&evaluator, &mut scheduler, search_budget, &selection)?;

        let best_recipes = scheduler.select_best_recipes();
        let (function_table, functions) = (evaluator.function_table(), &scheduler.functions);
        let new_plan = NewPlan::new(recorded, &selection, function_table, functions, &best_recipes);
        let validation =
            self.validate(&runner, &new_plan, &baseline, &pgo_lto_build, &references)?;
        if let Some(plan) = new_plan.create_plan_for(validation.chosen) {
            save_plan(plan, config)?;
        }

        let mut summary = self.create_summary();
        summary.resumed_trial_count = resumed_trials.len();
        summary.record_search(search, &scheduler);
        summary.record_validation(&validation, runner.max_round_count());
        summary.record_functions(recorded, function_table, functions, &best_recipes);
        summary.record_speedup_factors(&selection, &validation, functions, &best_recipes);
        Ok(summary)
    }

    fn finish_without_recipes(
        &self,
        runner: &BenchmarkRunner,
        selection: &PgoLtoSelection,
        baseline: &BaselineBuild,
        pgo_lto_build: &ReplayedBuild,
        references: &[(Candidate, ObjectOverrides)],
    ) -> Result<TuneSummary> {
        let new_plan =
            NewPlan::new(self.replayer.recorded, selection, &FunctionTable::default(), &[], &[]);
        let validation = self.validate(runner, &new_plan, baseline, pgo_lto_build, references)?;
        if let Some(plan) = new_plan.create_plan_for(validation.chosen) {
            save_plan(plan, self.config)?;
        }
        let mut summary = self.create_summary();
        summary.expected_speedup_curve =
            vec![(self.budget().elapsed().as_secs_f64(), selection.compute_speedup())];
        summary.record_validation(&validation, runner.max_round_count());
        summary.record_speedup_factors(selection, &validation, &[], &[]);
        Ok(summary)
    }

    fn select_or_resume_pgo_lto(
        &self,
        runner: &BenchmarkRunner,
        baseline: &BaselineBuild,
    ) -> Result<(PgoLtoSelection, ReplayedBuild)> {
        let _span = info_span!("select_pgo_lto").entered();
        self.progress.set_status("selecting PGO and LTO");
        let (journal, key) = (&self.journal, &self.journal_key);
        let profile_directory = self.replayer.create_directory()?;
        if let Some(selection) = journal::read_pgo_lto_selection(journal, key, &profile_directory)?
        {
            info!(?selection.speedup_factors, "resumed the selection from the journal");
            return selection.build(&self.replayer, baseline).map(|build| (selection, build));
        }
        let (selection, build) =
            select_pgo_lto(self.config, runner, baseline, &|text| self.warn(text))?;
        info!(?selection.speedup_factors, "selected PGO and LTO");
        journal::write_pgo_lto_selection(journal, key, &selection)?;
        Ok((selection, build))
    }

    fn build_references(
        &self,
        baseline: &BaselineBuild,
        selection: &PgoLtoSelection,
    ) -> Result<Vec<(Candidate, ObjectOverrides)>> {
        self.progress.set_status("building with the model and any existing plan");
        let sampled_units = selection.list_sampled_units(self.replayer.recorded);
        build_references(self.config, &self.replayer, baseline, &sampled_units, &|text| {
            self.warn(text)
        })
    }

    fn search_recipes(
        &self,
        evaluator: &ReplayEvaluator,
        scheduler: &mut SearchScheduler,
        budget: SearchBudget,
        selection: &PgoLtoSelection,
    ) -> Result<SearchReport> {
        self.progress.set_status("searching for recipes");
        let TuningSession { journal, journal_key, progress, .. } = self;
        if self.config.objective == Objective::Speed {
            let function_table = evaluator.function_table();
            journal::write_training_metadata(
                journal,
                journal_key,
                &self.cpu_name,
                function_table,
                &scheduler.functions,
            )?;
        }
        let search = RecipeSearch {
            context: self.replayer.context,
            cores: self.replayer.cores,
            budget,
            max_variant_count: self.config.max_variants,
            journal,
            journal_key,
            progress,
            reference_speedup: selection.compute_speedup(),
        };
        search.run(evaluator, scheduler)
    }

    fn validate(
        &self,
        runner: &BenchmarkRunner,
        new_plan: &NewPlan,
        baseline: &BaselineBuild,
        pgo_lto_build: &ReplayedBuild,
        references: &[(Candidate, ObjectOverrides)],
    ) -> Result<ValidationResult> {
        self.progress.set_status("validating the best plan");
        let tuned_build = new_plan.build(&self.replayer, baseline)?;
        let mut builds: Vec<_> =
            references.iter().map(|(candidate, build)| (*candidate, build)).collect();
        builds.extend(new_plan.pgo_lto().map(|_| (Candidate::PgoLto, &pgo_lto_build.objects)));
        builds.extend(tuned_build.as_ref().map(|build| (Candidate::Tuned, build)));
        validate_candidates(runner, &builds, self.budget())
    }

    /// For a run that is cancelled before the search: keeps the existing plan, or writes the model's.
    fn keep_current_plan(&self) -> Result<TuneSummary> {
        let mut summary = self.create_summary();
        if self.config.load_existing_plan().is_some() {
            summary.chosen = Candidate::Existing;
        } else if !self.config.allows(PlanComponent::Recipes) {
            summary.chosen = Candidate::Baseline;
            save_plan(create_tuned_plan(Vec::new()), self.config)?;
        } else {
            summary.chosen = Candidate::Model;
            save_plan(create_model_plan(), self.config)?;
        }
        summary.is_budget_too_small = true;
        summary.expected_speedup_curve = vec![(self.budget().elapsed().as_secs_f64(), 1.0)];
        Ok(summary)
    }

    fn create_summary(&self) -> TuneSummary {
        TuneSummary {
            objective: self.config.objective,
            was_interrupted: self.replayer.context.cancellation.is_cancelled(),
            ran_serially: self.recording.workloads.is_exclusive,
            budget: self.config.budget,
            command_durations: self.recording.durations,
            ..TuneSummary::default()
        }
    }

    fn budget(&self) -> Budget {
        self.replayer.budget
    }

    fn warn(&self, message: &str) {
        self.progress.log_message(&format!("warning: {message}"));
    }
}
