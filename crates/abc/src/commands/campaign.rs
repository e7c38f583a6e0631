use std::path::PathBuf;

use abc_corpus::Program;
use abc_measure::ExecutionContext;
use abc_plan::Action;
use abc_report::{Table, format_symbol_name};
use abc_support::signals;
use abc_verify::campaign::{CampaignConfig, CampaignState, Finding, FindingEntry, run_campaign};
use anyhow::Result;

use super::options::{CacheArgs, FormatArgs, JobArgs};

const ACTIONS_PER_ROW: usize = 3;

#[derive(clap::Args)]
#[command(
    after_help = "The same command resumes from the state file. The exit status is 1 while that file has an open finding.\n\n\
    Example:\n  abc campaign --programs 10000 --corpus corpus"
)]
pub struct Campaign {
    /// The total number of generated programs to test, including those in the state file
    #[arg(long, value_name = "N", default_value_t = 1000)]
    programs: u64,
    /// Also test each of abc's own transformations on its family of programs, until this many functions that it rewrote have run
    #[arg(long, value_name = "N", default_value_t = 0)]
    rewrites: u64,
    /// The number of builds with random recipes for each program, in addition to the model's build
    #[arg(long, value_name = "N", default_value_t = 1)]
    variants: u32,
    /// Also test the programs in this directory, which has a NAME/program.toml for each
    #[arg(long, value_name = "DIR")]
    corpus: Option<PathBuf>,
    /// The number of times to test each corpus program: at -O3, then with -march, with LTO, and at -Os
    #[arg(long, value_name = "N", default_value_t = 1, requires = "corpus")]
    rounds: usize,
    /// The CPU for the programs that are built with -march; this machine must be able to run its code
    #[arg(long, value_name = "CPU", default_value = "native")]
    march: String,
    /// The state file, which records the counts and findings
    #[arg(long, short, value_name = "FILE", default_value = "abc.campaign.toml")]
    out: PathBuf,
    #[command(flatten)]
    cache: CacheArgs,
    #[command(flatten)]
    jobs: JobArgs,
    #[command(flatten)]
    format: FormatArgs,
}

impl Campaign {
    pub fn run(self) -> Result<u8> {
        let corpus = self.corpus.as_deref().map(Program::load_corpus).transpose()?;
        let state = run_campaign(&CampaignConfig {
            state_path: self.out,
            program_count: self.programs,
            idiom_pair_count: self.rewrites,
            variant_count: self.variants,
            corpus: corpus.unwrap_or_default(),
            round_count: self.rounds,
            march: self.march,
            cache_directory: self.cache.get_directory()?,
            cores: self.jobs.list_cores()?,
            context: ExecutionContext::local(signals::install_handlers()?),
        })?;
        self.format.print(&state, || format_state(&state))?;
        Ok((state.count_open_findings() > 0).into())
    }
}

fn format_state(state: &CampaignState) -> String {
    let findings: String = state.findings.iter().map(format_finding).collect();
    let program_counts: Vec<_> =
        state.program_counts.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    format!(
        "{}\n\n{findings}Programs: {}.\n{} functions ran with a recipe. Open findings: {}.",
        build_coverage_table(state),
        program_counts.join(", "),
        state.covered_function_count,
        state.count_open_findings()
    )
}

fn build_coverage_table(state: &CampaignState) -> Table {
    let mut table = Table::new(["action", "functions"].repeat(ACTIONS_PER_ROW));
    let format_cells = |action: &Action| {
        let count = state.pair_counts_by_action.get(action.name()).unwrap_or(&0);
        [action.to_string(), count.to_string()]
    };
    let actions: Vec<_> = Action::all().filter(|action| !action.is_alias()).collect();
    for row in actions.chunks(ACTIONS_PER_ROW) {
        table.add_row(row.iter().flat_map(format_cells));
    }
    table
}

fn format_finding(finding: &Finding) -> String {
    let Finding { case, flags, symptom, failing_entries, .. } = finding;
    let status = match &finding.external_cause {
        Some(cause) => format!("not caused by abc ({cause})"),
        None if finding.is_open => "OPEN".to_owned(),
        None => "fixed".to_owned(),
    };
    let format_entry = |FindingEntry { function, file, actions }: &FindingEntry| {
        format!(
            "  {} in {}: {}\n",
            format_symbol_name(function),
            file.display(),
            actions.join(", ")
        )
    };
    let entries: String = failing_entries.iter().map(format_entry).collect();
    format!("{case} at {flags}: {symptom}; {status}\n{entries}")
}
