//! `abc tune`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use abc_report::{Table, format_symbol_name};
use abc_search::Strategy;
use abc_support::{files, paths, signals};
use abc_tune::{Objective, PlanComponent, TuneConfig, TuneSummary, Workload, tune};
use anyhow::{Result, ensure};
use clap::builder::{OsStringValueParser, TypedValueParser};

use super::options::{ExecutionArgs, FormatArgs, create_enum_parser};

const DEFAULT_CONFIG_PATH: &str = "abc.toml";
const MAX_PRINTED_FUNCTIONS: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Each COMMAND is run by the shell. Flags override abc.toml.\n\n\
    Example:\n  abc tune --build make --run './prog input' --budget 180s --out abc.plan.toml\n  \
    make clean; ABC_PLAN=$PWD/abc.plan.toml make CC='abc cc'")]
pub struct Tune {
    /// The command that builds the program at -O2, -O3, -Os or -Oz, with the CC, CXX and FC that abc sets
    #[arg(long, value_name = "COMMAND", value_parser = parse_shell_command())]
    build: Option<String>,
    /// A workload: a command that runs the built program; repeatable
    #[arg(long, value_name = "COMMAND", value_parser = parse_shell_command())]
    run: Vec<String>,
    /// The weight of each --run, in the same order [default: 1 each]
    #[arg(long, value_name = "NUMBER")]
    weight: Vec<f64>,
    /// A workload that the search does not use; a plan that slows it down is rejected
    #[arg(long, value_name = "COMMAND", value_parser = parse_shell_command())]
    holdout: Option<String>,
    /// The limit on the total wall time, such as 90s or 10m [default: 180s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    budget: Option<Duration>,
    /// End the search after this many variants [default: when the budget ends]
    #[arg(long, value_name = "N")]
    max_variants: Option<usize>,
    /// Time each comparison of builds at most this many times; 2 or more [default: up to 30]
    #[arg(long, value_name = "N")]
    max_rounds: Option<usize>,
    /// The plan to write; its profile, journal and HTML report go next to it [default: abc.plan.toml]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// What to optimise [default: speed]
    #[arg(long, value_parser = create_enum_parser::<Objective>())]
    objective: Option<Objective>,
    /// Minimise the number that this regular expression's first group matches in the output, instead of the time
    #[arg(long, value_name = "PATTERN")]
    metric: Option<String>,
    /// Maximise the metric instead of minimising it
    #[arg(long)]
    maximize: bool,
    /// A regular expression for output that may vary between runs; repeatable
    #[arg(long, value_name = "PATTERN")]
    ignore: Vec<String>,
    /// A command that reads each run's stdout and exits with 0 if it is correct; replaces the comparison with the baseline's stdout
    #[arg(long, value_name = "COMMAND", value_parser = parse_shell_command())]
    check: Option<String>,
    /// A file that the workload writes, which must equal the baseline's; repeatable
    #[arg(long, value_name = "FILE")]
    output_file: Vec<PathBuf>,
    /// The search strategy [default: guided]
    #[arg(long, value_parser = create_enum_parser::<Strategy>())]
    strategy: Option<Strategy>,
    /// Leave these out of the plan, separated by commas
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = create_enum_parser::<PlanComponent>())]
    without: Vec<PlanComponent>,
    /// A TOML file of these settings [default: abc.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    execution: ExecutionArgs,
    #[command(flatten)]
    format: FormatArgs,
}

/// Accepts any bytes. A command that is not UTF-8 becomes an equivalent `eval` of its escaped bytes.
pub(super) fn parse_shell_command() -> impl TypedValueParser<Value = String> {
    OsStringValueParser::new().map(|command| {
        command
            .into_string()
            .unwrap_or_else(|bytes| format!("eval {}", paths::quote_argument(bytes)))
    })
}

impl Tune {
    pub fn run(self) -> Result<()> {
        let config = self.build_config()?;
        let (context, cores) = self.execution.create_context(signals::install_handlers()?)?;
        let summary = tune(&config, &context, &cores, &self.execution.get_cache_directory()?)?;
        self.format.print(&summary, || format_summary(&summary, &config))
    }

    /// Loads the settings file, and overrides its values with the flags.
    fn build_config(&self) -> Result<TuneConfig> {
        fn override_list<T: Clone>(flag_values: &[T], file_values: Vec<T>) -> Vec<T> {
            if flag_values.is_empty() { file_values } else { flag_values.to_vec() }
        }

        let default_path = Some(Path::new(DEFAULT_CONFIG_PATH)).filter(|path| path.exists());
        let config_path = self.config.as_deref().or(default_path);
        let file = config_path.map(TuneConfig::load).transpose()?.unwrap_or_default();
        ensure!(
            self.weight.is_empty() || self.weight.len() == self.run.len(),
            "found {} --weight values for {} --run commands: give one for each, or none",
            self.weight.len(),
            self.run.len()
        );
        let weights =
            self.weight.iter().copied().chain(std::iter::repeat_with(Workload::default_weight));
        let runs: Vec<_> = self
            .run
            .iter()
            .cloned()
            .zip(weights)
            .map(|(command, weight)| Workload { command, weight })
            .collect();
        Ok(TuneConfig {
            version: file.version,
            build: self.build.clone().unwrap_or(file.build),
            runs: override_list(&runs, file.runs),
            holdout: self.holdout.clone().or(file.holdout),
            budget: self.budget.unwrap_or(file.budget),
            max_variants: self.max_variants.or(file.max_variants),
            max_rounds: self.max_rounds.or(file.max_rounds),
            out: self.out.clone().unwrap_or(file.out),
            objective: self.objective.unwrap_or(file.objective),
            strategy: self.strategy.unwrap_or(file.strategy),
            without: override_list(&self.without, file.without),
            check: self.check.clone().or(file.check),
            ignore: override_list(&self.ignore, file.ignore),
            outputs: override_list(&self.output_file, file.outputs),
            metric: self.metric.clone().or(file.metric),
            maximize: self.maximize || file.maximize,
        })
    }
}

fn format_summary(summary: &TuneSummary, config: &TuneConfig) -> String {
    let mut table = Table::new(["function", "before", "after", "recipe"]);
    for function in summary.functions.iter().take(MAX_PRINTED_FUNCTIONS) {
        let [before, after] = [function.fraction_before, function.fraction_after]
            .map(|fraction| format!("{:5.1}%", 100.0 * fraction));
        table.add_row([
            format_symbol_name(&function.name),
            before,
            after,
            function.recipe.to_string(),
        ]);
    }
    let factor_lines: String = summary
        .speedup_factors
        .iter()
        .map(|(source, factor)| format!("  {source}: {factor:.3}×\n"))
        .collect();
    let failure_list: String = summary
        .failure_counts
        .iter()
        .map(|(failure, count)| format!("; {failure}: {count}"))
        .collect();
    let file_advice = match config.has_side_files() {
        true => format!(
            "\nThe report is {}. To apply the plan, build from clean with ABC_PLAN={}",
            paths::quote_argument(config.report_path()),
            paths::quote_argument(files::resolve_path(&config.out))
        ),
        false => String::new(),
    };
    format!(
        "{table}\n\n{}\n{factor_lines}Tried {} variants in {:.0} s{failure_list}.{file_advice}",
        summary.format_headline(),
        summary.variant_count,
        summary.elapsed_seconds,
    )
}
