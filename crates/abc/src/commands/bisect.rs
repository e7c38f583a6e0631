//! `abc bisect`.

use abc_measure::ExecutionContext;
use abc_plan::{OPT_OUT_ANNOTATION, PlanEntry};
use abc_report::format_symbol_name;
use abc_support::signals;
use abc_verify::bisect::{
    BisectConfig, BisectResult, SanitizerDiagnostic, SanitizerResult, bisect,
};
use anyhow::Result;
use serde_json::json;

use super::options::FormatArgs;
use super::tune::parse_shell_command;

#[derive(clap::Args)]
#[command(
    after_help = "Each COMMAND is run by the shell. A run's result is its exit status, stdout and stderr.\n\
    abc exits with 0 if it found the cause or no difference, and with 1 after an error.\n\n\
    Example:\n  abc bisect --build make --run './prog input'"
)]
pub struct Bisect {
    /// The command that builds the program, with the CC, CXX and FC that abc sets
    #[arg(long, value_name = "COMMAND", value_parser = parse_shell_command())]
    build: String,
    /// The command that runs the built program
    #[arg(long, value_name = "COMMAND", value_parser = parse_shell_command())]
    run: String,
    /// A regular expression for output that may vary between runs; repeatable
    #[arg(long, value_name = "PATTERN")]
    ignore: Vec<String>,
    #[command(flatten)]
    format: FormatArgs,
}

impl Bisect {
    pub fn run(self) -> Result<()> {
        let Bisect { build, run, ignore, format } = self;
        let context = ExecutionContext::local(signals::install_handlers()?);
        let result = bisect(&BisectConfig { build, run, ignore }, &context)?;
        format.print(&json!({ "differs": result.is_some(), "diagnosis": result }), || match &result
        {
            None => "abc's build gives the same result as the baseline.".to_owned(),
            Some(result) => {
                format!("{}\n\n{}", format_cause(result), format_sanitizer_result(result))
            }
        })
    }
}

/// Lists the actions that change the result, and says how to disable them.
fn format_cause(result: &BisectResult) -> String {
    let Some(disable_list) = &result.disable_list else {
        return "The plan's PGO or LTO changes the result, even without recipes.\n\
                To disable them, remove the [base] table from the plan."
            .to_owned();
    };
    let format_entry = |PlanEntry { name, file, recipe, .. }: &PlanEntry| {
        let file = file.clone().unwrap_or_default();
        format!("  {} in {}: {recipe}\n", format_symbol_name(name), file.display())
    };
    let entries: String = result.failing_entries.iter().map(format_entry).collect();
    let effect = if result.is_fixed_by_disabling {
        "That restores the baseline's result."
    } else {
        "The result then still differs, from a second cause: set the variable and bisect again."
    };
    let opt_out = if result.is_c_or_cxx {
        format!("__attribute__((annotate(\"{OPT_OUT_ANNOTATION}\")))")
    } else {
        "a plan entry that has `recipe = []`; --json gives the function's name".to_owned()
    };
    format!(
        "These actions are enough to change the result:\n{entries}\n\
         To disable the cause, build from clean with\n  ABC_DISABLE={disable_list}\n{effect}\n\
         Or exclude the function from abc with\n  {opt_out}"
    )
}

fn format_sanitizer_result(result: &BisectResult) -> String {
    let message = match &result.sanitizers {
        SanitizerResult::UndefinedBehavior(SanitizerDiagnostic {
            summary,
            is_in_failing_function,
        }) => {
            let heading = if *is_in_failing_function {
                "The cause is your program's undefined behaviour, which a sanitizer reports in that function"
            } else {
                "A sanitizer reports undefined behaviour elsewhere in your program, which may be the cause"
            };
            return format!("{heading}:\n  {summary}");
        }
        SanitizerResult::Clean => {
            "The sanitizers found nothing. This may be a bug in abc or LLVM: please report it."
        }
        SanitizerResult::Unknown if !result.is_c_or_cxx => {
            "The sanitizers do not support this language, so check the code for undefined behaviour."
        }
        SanitizerResult::Unknown => {
            "The sanitized program failed to build or timed out, so undefined behaviour is not ruled out."
        }
    };
    message.to_owned()
}
