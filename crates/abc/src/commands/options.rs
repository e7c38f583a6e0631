//! The flags that several commands share.

use std::fmt::Display;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use abc_corpus::{ExtraFlags, Program, ProgramSelection, Split};
use abc_measure::slurm::SlurmExecutor;
use abc_measure::{Core, ExecutionContext};
use abc_support::CancellationToken;
use abc_support::files::get_default_cache_directory;
use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;

/// The size of the Slurm array if `--jobs` is not given.
const DEFAULT_SLURM_JOB_COUNT: usize = 8;

#[derive(Args)]
pub struct FormatArgs {
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

impl FormatArgs {
    /// Prints `data` with `--json`, and otherwise the result of `format_text`.
    pub fn print<T: Display>(
        &self,
        data: &impl Serialize,
        format_text: impl FnOnce() -> T,
    ) -> Result<()> {
        let output =
            if self.json { serde_json::to_string_pretty(data)? } else { format_text().to_string() };
        Ok(writeln!(io::stdout(), "{output}")?)
    }
}

#[derive(Args)]
pub struct CorpusArgs {
    /// Use only these programs of the corpus
    #[arg(value_name = "PROGRAM")]
    names: Vec<String>,
    /// The directory with a NAME/program.toml for each program
    #[arg(long, value_name = "DIR", default_value = "corpus")]
    corpus: PathBuf,
    #[command(flatten)]
    pub execution: ExecutionArgs,
}

#[derive(Args)]
pub struct CacheArgs {
    /// The directory for downloads, builds and tuning results [default: ~/.cache/abc]
    #[arg(long, value_name = "DIR")]
    pub cache: Option<PathBuf>,
}

impl CacheArgs {
    pub fn get_directory(&self) -> Result<PathBuf> {
        self.cache.clone().map_or_else(get_default_cache_directory, Ok)
    }
}

#[derive(Args, Default)]
pub struct JobArgs {
    /// The number of cores to use [default: all]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
}

impl JobArgs {
    pub fn list_cores(&self) -> Result<Vec<Core>> {
        Core::list_available(self.jobs.map(usize::from))
    }
}

#[derive(Args)]
pub struct ExecutionArgs {
    #[command(flatten)]
    cache: CacheArgs,
    #[command(flatten)]
    jobs: JobArgs,
    /// Run builds and timings in a Slurm array of --jobs jobs (default 8), passing OPTIONS to sbatch
    #[arg(long, value_name = "OPTIONS", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    slurm: Option<String>,
}

#[derive(Args)]
pub struct ExtraFlagArgs {
    /// Additional compiler flags, such as -Oz or -march=native
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    flags: Vec<String>,
}

impl ExtraFlagArgs {
    pub fn split_flags(&self) -> ExtraFlags {
        ExtraFlags(
            self.flags.iter().flat_map(|list| list.split_whitespace()).map(str::to_owned).collect(),
        )
    }
}

/// Parses the name of one of `T`'s variants. The help lists them.
pub fn create_enum_parser<T>() -> impl TypedValueParser<Value = T>
where
    T: strum::VariantNames
        + std::str::FromStr<Err = strum::ParseError>
        + Clone
        + Send
        + Sync
        + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse())
}

impl CorpusArgs {
    pub fn load_programs(&self, split: Split) -> Result<Vec<Program>> {
        ProgramSelection { corpus_directory: self.corpus.clone(), names: self.names.clone() }
            .load_programs(split)
    }
}

impl ExecutionArgs {
    pub fn get_cache_directory(&self) -> Result<PathBuf> {
        self.cache.get_directory()
    }

    /// The context that `--slurm` selects, and one core for each concurrent job.
    pub fn create_context(
        &self,
        cancellation: CancellationToken,
    ) -> Result<(ExecutionContext, Vec<Core>)> {
        let mut context = ExecutionContext::local(cancellation);
        let Some(sbatch_options) = &self.slurm else {
            return Ok((context, self.jobs.list_cores()?));
        };
        let job_count = self.jobs.jobs.map_or(DEFAULT_SLURM_JOB_COUNT, usize::from);
        let directory = self.get_cache_directory()?.join("slurm");
        let executor =
            SlurmExecutor::allocate(job_count, sbatch_options, &directory, &context.cancellation)?;
        context.executor = Arc::new(executor);
        // The cores are placeholders: a worker pins each command to a core of its own job.
        Ok((context, vec![Core::get_current()?; job_count]))
    }
}
