//! `abc train`: loads the trials, optionally collects more, trains each policy, and writes the model.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use abc_corpus::{ExtraFlags, Program, ProgramBuilder};
use abc_driver::detect_cpu_name;
use abc_measure::{Core, ExecutionContext, map_on_cores};
use abc_policy::{Model, Policy, PolicyObjective};
use abc_report::{Curve, Progress, draw_curves, is_generated_chart};
use abc_support::{Budget, files};
use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::collector::TrialCollector;
use crate::data::journal_import::import_journal;
use crate::data::trials::TrialDatabase;
use crate::online_training::OnlineTrainer;
use crate::policy_config::{PolicyConfig, Preset};
use crate::trainer::{PolicySummary, PolicyTrainer};

/// With trials from fewer packages, the built-in policy is fine-tuned instead of replaced.
const MIN_PACKAGES_FROM_SCRATCH: usize = 20;

pub struct TrainConfig {
    /// The programs to collect new trials on. If it is empty, only recorded trials are used.
    pub programs: Vec<Program>,
    pub extra_flags: ExtraFlags,
    pub preset: Preset,
    /// The time limit for building `programs` and collecting trials.
    pub budget: Duration,
    /// The number of PPO iterations in the final phase.
    pub iteration_count: usize,
    pub trials_path: PathBuf,
    /// Journals of `abc tune` to train on too. Their trials reach `trials_path` only if new trials
    /// are collected.
    pub journal_paths: Vec<PathBuf>,
    pub model_path: PathBuf,
    /// Where to draw the learning curves, if at all.
    pub curve_path: Option<PathBuf>,
    pub cache_directory: PathBuf,
    pub cores: Vec<Core>,
    pub context: ExecutionContext,
}

#[derive(Serialize)]
pub struct TrainingSummary {
    #[serde(rename = "programs")]
    pub program_count: usize,
    #[serde(rename = "trials")]
    pub trial_count: usize,
    /// The builds that fell back or changed a program's output. Their trials are not recorded.
    #[serde(rename = "faults")]
    pub failed_build_count: usize,
    /// The policies that had trials. The others are copied from the built-in model.
    pub policies: Vec<PolicySummary>,
}

struct TrainedPolicy {
    objective: PolicyObjective,
    policy: Policy,
    summary: PolicySummary,
    learning_curve: Curve,
}

pub fn train_model(config: &TrainConfig) -> Result<TrainingSummary> {
    let budget = config.start_budget()?;
    config.check_output_paths()?;
    let is_online = !config.programs.is_empty();
    let _lock = is_online.then(|| files::lock_for_update(&config.trials_path)).transpose()?;
    let mut database = config.load_database()?;
    let online_result = is_online.then(|| config.train_online(&mut database, budget));
    let (online_trainer, failed_build_count) = online_result.transpose()?.unzip();
    let trained_policies = config.train_all_policies(online_trainer, &database)?;
    let policies = config.save_model(trained_policies, &database)?;
    let programs: BTreeSet<_> =
        database.records.iter().map(|record| (&record.program, &record.digest)).collect();
    Ok(TrainingSummary {
        program_count: programs.len(),
        trial_count: database.trial_count(),
        failed_build_count: failed_build_count.unwrap_or(0),
        policies,
    })
}

impl TrainConfig {
    fn start_budget(&self) -> Result<Budget> {
        ensure!(
            self.context.clock.now().checked_add(self.budget).is_some(),
            "--budget of {} seconds is too long for the system clock",
            self.budget.as_secs()
        );
        Ok(self.context.start_budget(self.budget))
    }

    fn check_output_paths(&self) -> Result<()> {
        let inputs = self.journal_paths.iter().chain([&self.trials_path]);
        files::check_distinct_files(inputs, self.curve_path.iter().chain([&self.model_path]))
            .context("--trials, --out and the .svg next to --out must be different files")?;
        files::check_writable(&self.model_path)?;
        let check_curve = |path: &PathBuf| files::check_replaceable_if(path, is_generated_chart);
        self.curve_path.iter().try_for_each(check_curve)
    }

    fn load_database(&self) -> Result<TrialDatabase> {
        let mut database = TrialDatabase::load(&self.trials_path)?;
        for path in &self.journal_paths {
            import_journal(path, &mut database)?;
        }
        tracing::info!(trials = database.trial_count(), "loaded {}", self.trials_path.display());
        Ok(database)
    }

    /// Collects trials on `programs`. Returns the trainer of the policy that sampled the recipes,
    /// and the number of failed builds.
    fn train_online(
        &self,
        database: &mut TrialDatabase,
        budget: Budget,
    ) -> Result<(PolicyTrainer<'_>, usize)> {
        let cpu_name = detect_cpu_name(&self.context)?;
        let collectors = self.create_collectors(database, &cpu_name)?;
        let objective = match self.preset {
            _ if self.extra_flags.optimize_for_size() => PolicyObjective::Size,
            Preset::Standard => PolicyObjective::SpeedOnCpu(cpu_name),
            _ => PolicyObjective::Speed,
        };
        let mut trainer = self.create_trainer(objective, &Model::embedded()?, database);
        if trainer.count_usable_trials(database) > 0 {
            trainer.warm_up(database, self.iteration_count)?;
        }
        let (trials_path, cores) = (&self.trials_path, &self.cores);
        let failed_build_count =
            OnlineTrainer { collectors, database, trials_path, cores, budget }.run(&mut trainer)?;
        Ok((trainer, failed_build_count))
    }

    /// Builds and profiles each program, and stores its record in `database`.
    fn create_collectors(
        &self,
        database: &mut TrialDatabase,
        cpu_name: &str,
    ) -> Result<Vec<TrialCollector>> {
        let TrainConfig { programs, extra_flags, cache_directory, cores, context, .. } = self;
        Program::ensure_training_split(programs)?;
        let builders = ProgramBuilder::open_all(programs, extra_flags, cache_directory, cores)?;
        let progress = Progress::new("building", builders.len());
        let mut collectors = map_on_cores(cores, builders, |builder, core| {
            let name = builder.program.name.clone();
            progress.set_status(&name);
            let collector =
                TrialCollector::new(builder, &database.records, cpu_name, context, core);
            progress.advance();
            collector.with_context(|| format!("cannot train on {name}"))
        })?;
        collectors.iter_mut().for_each(|collector| collector.store_record(database));
        Ok(collectors)
    }

    /// Trains the size policy in parallel with the speed policies. Those are trained in sequence,
    /// because each CPU's policy is fine-tuned from the generic one.
    fn train_all_policies<'a>(
        &'a self,
        online_trainer: Option<PolicyTrainer<'a>>,
        database: &TrialDatabase,
    ) -> Result<Vec<TrainedPolicy>> {
        let (size_trainer, speed_trainer) = match online_trainer {
            Some(trainer) if trainer.config.is_for_size() => (Some(trainer), None),
            trainer => (None, trainer),
        };
        let jobs = [
            (self.list_speed_objectives(database), speed_trainer),
            (vec![PolicyObjective::Size], size_trainer),
        ];
        let results = map_on_cores(&self.cores, jobs, |(objectives, online_trainer), _| {
            self.train_policies(objectives, online_trainer, database)
        })?;
        let policies: Vec<_> = results.into_iter().flatten().collect();
        ensure!(
            !policies.is_empty(),
            "--trials {} has no trials for the {} preset; collect some with --budget, or pass \
             models/trials.json.gz from a checkout of abc",
            self.trials_path.display(),
            self.preset
        );
        Ok(policies)
    }

    /// The generic objective, followed by one for each CPU that has timing trials.
    fn list_speed_objectives(&self, database: &TrialDatabase) -> Vec<PolicyObjective> {
        let records = database.records.iter();
        let cpu_names: BTreeSet<_> = records
            .filter(|record| !record.is_for_size && self.preset == Preset::Standard)
            .map(|record| record.cpu_name.clone())
            .collect();
        let cpu_objectives = cpu_names.into_iter().map(PolicyObjective::SpeedOnCpu);
        [PolicyObjective::Speed].into_iter().chain(cpu_objectives).collect()
    }

    /// Trains a policy for each of `objectives` that has trials, in order. `online_trainer` is
    /// already warmed up, and is continued for its objective.
    fn train_policies<'a>(
        &'a self,
        objectives: Vec<PolicyObjective>,
        mut online_trainer: Option<PolicyTrainer<'a>>,
        database: &TrialDatabase,
    ) -> Result<Vec<TrainedPolicy>> {
        let (mut parents, mut trained_policies) = (Model::embedded()?, Vec::new());
        for objective in objectives {
            let warm_trainer = online_trainer.take_if(|it| it.config.objective == objective);
            let needs_warm_up = warm_trainer.is_none();
            let mut trainer = warm_trainer
                .unwrap_or_else(|| self.create_trainer(objective.clone(), &parents, database));
            if trainer.count_usable_trials(database) == 0 {
                continue;
            }
            if needs_warm_up {
                trainer.warm_up(database, self.iteration_count)?;
            }
            let policy = trainer.finish_training(database, self.iteration_count)?;
            let summary = trainer.summarize_policy(&policy, database)?;
            let learning_curve = Curve {
                title: format!("Predicted for the {objective} policy"),
                x_label: "PPO iterations",
                y_label: "saved (%)",
                points: trainer.learning_curve,
            };
            parents.insert_policy(objective.clone(), policy.clone());
            trained_policies.push(TrainedPolicy { objective, policy, summary, learning_curve });
        }
        Ok(trained_policies)
    }

    /// `parents` holds the policies that may be fine-tuned.
    fn create_trainer(
        &self,
        objective: PolicyObjective,
        parents: &Model,
        database: &TrialDatabase,
    ) -> PolicyTrainer<'_> {
        let config = PolicyConfig { objective, preset: self.preset };
        let packages: BTreeSet<_> =
            config.select_records(database).map(|record| &record.package).collect();
        let parent = match config.objective {
            PolicyObjective::SpeedOnCpu(_) => parents.find_policy(&PolicyObjective::Speed),
            _ if packages.len() < MIN_PACKAGES_FROM_SCRATCH && self.preset == Preset::Standard => {
                parents.find_policy(&config.objective)
            }
            _ => None,
        };
        PolicyTrainer::new(config, parent, database, &self.cores)
    }

    /// Writes the built-in model with `trained_policies` inserted, and the learning curves.
    fn save_model(
        &self,
        trained_policies: Vec<TrainedPolicy>,
        database: &TrialDatabase,
    ) -> Result<Vec<PolicySummary>> {
        let mut model = Model::embedded()?;
        let (mut summaries, mut curves) = (Vec::new(), vec![build_measured_curve(database)]);
        for TrainedPolicy { objective, policy, summary, learning_curve } in trained_policies {
            model.insert_policy(objective, policy);
            summaries.push(summary);
            curves.push(learning_curve);
        }
        model.save(&self.model_path)?;
        if let Some(path) = &self.curve_path {
            files::write_atomically(path, draw_curves(&curves)?.as_bytes())?;
        }
        Ok(summaries)
    }
}

fn build_measured_curve(database: &TrialDatabase) -> Curve {
    let rounds = database.rounds.iter();
    let points = rounds.map(|round| (round.trial_count as f64, 100.0 * f64::from(round.reduction)));
    Curve {
        title: "Measured in online training".to_owned(),
        x_label: "trials",
        y_label: "time saved (%)",
        points: points.collect(),
    }
}
