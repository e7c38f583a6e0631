use std::path::PathBuf;
use std::time::Duration;

use abc_corpus::Split;
use abc_support::paths::quote_argument;
use abc_support::{CancellationToken, files};
use abc_train::{PolicySummary, Preset, TrainConfig, TrainingSummary, train_model};
use anyhow::Result;

use super::options::{CorpusArgs, ExtraFlagArgs, FormatArgs, create_enum_parser};

#[derive(clap::Args)]
#[command(
    after_help = "New trials are saved after every round, so the same command resumes after an interruption.\n\n\
    Examples:\n  abc train --out mine.abcmodel\n  abc train --budget 1h --trials mine.json.gz --out mine.abcmodel"
)]
pub struct Train {
    #[command(flatten)]
    corpus: CorpusArgs,
    #[command(flatten)]
    flags: ExtraFlagArgs,
    /// Train an ablated model, for comparison
    #[arg(long, default_value_t, value_parser = create_enum_parser::<Preset>())]
    preset: Preset,
    /// The time for building programs and collecting new trials, such as 90s or 2h
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = humantime::parse_duration)]
    budget: Duration,
    /// The file of recorded trials; new trials are added to it
    #[arg(long, value_name = "FILE", default_value = "models/trials.json.gz")]
    trials: PathBuf,
    /// Also train on this journal of `abc tune`; repeatable
    #[arg(long, value_name = "FILE")]
    journal: Vec<PathBuf>,
    /// The model file to write; the learning curves are written next to it, as an .svg
    #[arg(long, short, value_name = "FILE", default_value = "trained.abcmodel")]
    out: PathBuf,
    /// The number of PPO iterations in the final phase, which trains on the cost model
    #[arg(long, value_name = "N", default_value_t = 400)]
    iterations: usize,
    #[command(flatten)]
    format: FormatArgs,
}

impl Train {
    pub fn run(self) -> Result<()> {
        let programs = match self.budget.is_zero() {
            true => Vec::new(),
            false => self.corpus.load_programs(Split::Train)?,
        };
        let (context, cores) = self.corpus.execution.create_context(CancellationToken::new())?;
        let config = TrainConfig {
            programs,
            extra_flags: self.flags.split_flags(),
            preset: self.preset,
            budget: self.budget,
            iteration_count: self.iterations,
            trials_path: self.trials,
            journal_paths: self.journal,
            curve_path: (!files::is_special_file(&self.out))
                .then(|| self.out.with_extension("svg")),
            model_path: self.out,
            cache_directory: self.corpus.execution.get_cache_directory()?,
            cores,
            context,
        };
        let summary = train_model(&config)?;
        self.format.print(&summary, || format_summary(&summary, &config))
    }
}

fn format_summary(summary: &TrainingSummary, config: &TrainConfig) -> String {
    let TrainingSummary { program_count, trial_count, failed_build_count, policies } = summary;
    let policies: String = policies.iter().map(format_policy).collect();
    let model = quote_argument(&config.model_path);
    let curves: String =
        config.curve_path.iter().map(|path| format!(" and {}", quote_argument(path))).collect();
    format!(
        "Trained on {trial_count} trials of {program_count} programs; {failed_build_count} new builds failed or changed a result.\n\
         {policies}\
         Wrote {model}{curves}. -mtune or -march selects a CPU's policy.\n\
         To measure the model: abc eval --model {model}"
    )
}

fn format_policy(summary: &PolicySummary) -> String {
    let PolicySummary { name, trial_count, prediction, best_fixed_recipe } = summary;
    format!(
        "The {name} policy, from {trial_count} trials: predicted reduction {:.1}%, code size {:+.0}%.\n  \
         Best fixed recipe: {best_fixed_recipe}.\n",
        100.0 * prediction.reduction,
        100.0 * prediction.size_increase
    )
}
