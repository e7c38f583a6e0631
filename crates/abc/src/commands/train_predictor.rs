use std::path::PathBuf;

use abc_corpus::Split;
use abc_support::CancellationToken;
use abc_train::{PredictorAccuracy, PredictorConfig, train_predictor};
use anyhow::Result;

use super::options::{CorpusArgs, FormatArgs};

#[derive(clap::Args)]
#[command(after_help = "The next build of abc embeds models/default.abcpredictor.\n\n\
    Example:\n  abc train-predictor --out models/default.abcpredictor")]
pub struct TrainPredictor {
    #[command(flatten)]
    corpus: CorpusArgs,
    /// The file of recorded execution counts; those of new programs are added to it
    #[arg(long, value_name = "FILE", default_value = "models/counts.json.gz")]
    counts: PathBuf,
    /// The predictor file to write
    #[arg(long, short, value_name = "FILE", default_value = "trained.abcpredictor")]
    out: PathBuf,
    #[command(flatten)]
    format: FormatArgs,
}

impl TrainPredictor {
    pub fn run(self) -> Result<()> {
        let programs = self.corpus.load_programs(Split::Train)?;
        let (context, cores) = self.corpus.execution.create_context(CancellationToken::new())?;
        let accuracy = train_predictor(&PredictorConfig {
            programs,
            counts_path: self.counts,
            predictor_path: self.out,
            cache_directory: self.corpus.execution.get_cache_directory()?,
            cores,
            context,
        })?;
        self.format.print(&accuracy, || format_accuracy(&accuracy))
    }
}

fn format_accuracy(accuracy: &PredictorAccuracy) -> String {
    let format_percent = |fraction: f64| format!("{:.1}%", 100.0 * fraction);
    format!(
        "Cross-validated on {} programs:\n\
         Branch miss rate: {}; with LLVM's heuristics {}, with the true profile {}.\n\
         The functions predicted to be cold have {} of the code and {} of the executed instructions.",
        accuracy.program_count,
        format_percent(accuracy.miss_rate),
        format_percent(accuracy.baseline_miss_rate),
        format_percent(accuracy.oracle_miss_rate),
        format_percent(accuracy.cold_code_fraction),
        format_percent(accuracy.cold_execution_fraction),
    )
}
