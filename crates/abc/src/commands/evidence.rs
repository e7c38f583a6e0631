use std::path::PathBuf;

use abc_corpus::Split;
use abc_eval::EvalConfig;
use abc_report::Table;
use abc_support::CancellationToken;
use abc_train::{AblationConfig, AblationReport, run_ablation_study};
use anyhow::Result;

use super::eval::describe_method;
use super::options::{CorpusArgs, ExtraFlagArgs, FormatArgs};

#[derive(clap::Args)]
#[command(after_help = "If no PROGRAM is given, it evaluates the corpus's test split.\n\n\
    Examples:\n  abc evidence --out speed\n  abc evidence --flags=-Oz --runs 2 --out size")]
pub struct Evidence {
    #[command(flatten)]
    corpus: CorpusArgs,
    #[command(flatten)]
    flags: ExtraFlagArgs,
    /// Evaluate this model instead of the built-in one
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// The trials that the model was trained on
    #[arg(long, value_name = "FILE", default_value = "models/trials.json.gz")]
    trials: PathBuf,
    /// The number of PPO iterations in each ablated policy's final phase
    #[arg(long, value_name = "N", default_value_t = 400)]
    iterations: usize,
    /// The number of timed runs of each build
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u16).range(2..))]
    runs: u16,
    /// The output directory for evidence.json and the charts
    #[arg(long, short, value_name = "DIR", default_value = "evidence")]
    out: PathBuf,
    #[command(flatten)]
    format: FormatArgs,
}

impl Evidence {
    pub fn run(self) -> Result<()> {
        AblationReport::check_directory(&self.out)?;
        let programs = self.corpus.load_programs(Split::Test)?;
        let (context, cores) = self.corpus.execution.create_context(CancellationToken::new())?;
        let report = run_ablation_study(&AblationConfig {
            programs,
            model_path: self.model,
            trials_path: self.trials,
            iteration_count: self.iterations,
            evaluation: EvalConfig {
                extra_flags: self.flags.split_flags(),
                round_count: self.runs.into(),
                run_separately: false,
                cache_directory: self.corpus.execution.get_cache_directory()?,
                cores,
                // With --slurm, the context owns the temporary directory, which `save` may need.
                context: context.clone(),
            },
        })?;
        self.format.print(&report, || format_report(&report))?;
        report.save(&self.out)
    }
}

fn format_report(report: &AblationReport) -> String {
    let mut table =
        Table::new(["configuration", "speed-up", "faster", "worst", "compile time", "code size"])
            .with_numeric_columns();
    for result in &report.evaluation.results {
        table.add_row([
            result.configuration.clone(),
            result.mean.speedup.to_string(),
            format!("{:.0}%", 100.0 * result.faster_fraction),
            format!("{:.3}", result.worst_speedup.estimate),
            format!("{:.2}", result.mean.compile_time),
            format!("{:.3}", result.mean.code_size),
        ]);
    }
    let method = describe_method(&report.evaluation);
    format!("{table}\n\nThe best fixed recipe: {}.\n{method}", report.best_fixed_recipe)
}
