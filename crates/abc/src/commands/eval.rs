use std::path::PathBuf;

use abc_corpus::Split;
use abc_eval::{BuildConfiguration, ConfigurationResult, EvalConfig, Evaluation, evaluate};
use abc_plan::{Recipe, env_vars};
use abc_report::Table;
use abc_support::{CancellationToken, files};
use anyhow::Result;

use super::options::{CorpusArgs, ExtraFlagArgs, FormatArgs};

#[derive(clap::Args)]
#[command(after_help = "If no PROGRAM is given, it evaluates the corpus's test split.\n\n\
    Example:\n  abc eval --without clone --recipe clone,tail-dup=10 --out results.json")]
pub struct Eval {
    #[command(flatten)]
    corpus: CorpusArgs,
    #[command(flatten)]
    flags: ExtraFlagArgs,
    /// Evaluate this model instead of the built-in one; repeat it to compare several
    #[arg(long, value_name = "FILE", env = env_vars::MODEL)]
    model: Vec<PathBuf>,
    /// Disable these actions in every model
    #[arg(long, value_name = "ACTION,...", env = env_vars::DISABLE)]
    disable: Option<String>,
    /// Also evaluate each model with these actions disabled
    #[arg(long, value_name = "NAME,...")]
    without: Vec<String>,
    /// Also evaluate this recipe, applied to every function
    #[arg(long, value_name = "ACTION,...")]
    recipe: Vec<Recipe>,
    /// The number of timed runs of each build
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u16).range(2..))]
    runs: u16,
    /// Run the builds one after another instead of interleaved on one core
    #[arg(long)]
    separate: bool,
    /// Also write the results to this file, as JSON
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArgs,
}

impl Eval {
    pub fn run(self) -> Result<()> {
        files::check_distinct_files(&self.model, &self.out)?;
        self.out.as_deref().map(files::check_writable).transpose()?;
        let programs = self.corpus.load_programs(Split::Test)?;
        let (context, cores) = self.corpus.execution.create_context(CancellationToken::new())?;
        let config = EvalConfig {
            extra_flags: self.flags.split_flags(),
            round_count: self.runs.into(),
            run_separately: self.separate,
            cache_directory: self.corpus.execution.get_cache_directory()?,
            cores,
            context,
        };
        let evaluation = evaluate(&programs, &self.list_configurations(), &config)?;
        self.format.print(&evaluation, || format_evaluation(&evaluation))?;
        if let Some(path) = &self.out {
            files::write_atomically(path, &serde_json::to_vec_pretty(&evaluation)?)?;
        }
        Ok(())
    }

    /// Each model as it is and with each `--without`, followed by each `--recipe`.
    fn list_configurations(&self) -> Vec<BuildConfiguration<'static>> {
        let always_disabled = self.disable.clone().filter(|actions| !actions.is_empty());
        let mut disabled_lists = vec![always_disabled.clone()];
        disabled_lists.extend(self.without.iter().map(|actions| match &always_disabled {
            Some(always_disabled) => Some(format!("{always_disabled},{actions}")),
            None => Some(actions.clone()),
        }));
        let built_in_model = self.model.is_empty().then_some(None);
        let mut configurations = Vec::new();
        for path in self.model.iter().cloned().map(Some).chain(built_in_model) {
            for disabled_actions in disabled_lists.iter().cloned() {
                configurations
                    .push(BuildConfiguration::Model { path: path.clone(), disabled_actions });
            }
        }
        configurations.extend(self.recipe.iter().cloned().map(BuildConfiguration::Fixed));
        configurations
    }
}

fn format_evaluation(evaluation: &Evaluation) -> String {
    evaluation.results.iter().map(format_result).collect::<String>() + &describe_method(evaluation)
}

pub fn describe_method(evaluation: &Evaluation) -> String {
    let Evaluation { cpu_name, flags, round_count, run_separately, .. } = evaluation;
    let schedule = if *run_separately { "sequential" } else { "interleaved" };
    let flags: String = flags.iter().map(|flag| format!(" {flag}")).collect();
    format!(
        "Ratios to the baseline compiler at -O3{flags}, with 95% confidence intervals.\n\
         {round_count} {schedule} runs of each build on {cpu_name}; all outputs were equal."
    )
}

fn format_result(result: &ConfigurationResult) -> String {
    let mut table =
        Table::new(["program", "speed-up", "A/A control", "compile time", "memory", "code size"])
            .with_numeric_columns();
    for row in result.programs.iter().chain([&result.mean]) {
        table.add_row([
            row.program.clone(),
            row.speedup.to_string(),
            row.control.to_string(),
            format!("{:.2}", row.compile_time),
            format!("{:.2}", row.peak_memory),
            format!("{:.3}", row.code_size),
        ]);
    }
    let ConfigurationResult { configuration, worst_program, worst_speedup, .. } = result;
    let faster_percent = 100.0 * result.faster_fraction;
    format!(
        "{configuration}\n\n{table}\n\n\
         Faster: {faster_percent:.0}% of the programs. Worst: {worst_program}, {worst_speedup}.\n\n"
    )
}
