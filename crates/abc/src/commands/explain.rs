use std::ffi::OsString;

use abc_diagnostics::explain::{explain_build, explain_sources};
use anyhow::Result;

use super::options::FormatArgs;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  abc explain src/filter.c -Iinclude\n  abc explain --build 'make clean all'"
)]
pub struct Explain {
    /// Explain everything that this shell command compiles; CC, CXX and FC are set for it
    #[arg(long, value_name = "COMMAND", conflicts_with = "arguments")]
    build: Option<String>,
    /// Also list each function's loops and calls, with their IDs and the actions that match them
    #[arg(long)]
    sites: bool,
    #[command(flatten)]
    format: FormatArgs,
    /// Source files and compiler flags; the default level is -O3
    #[arg(
        value_name = "SOURCE OR FLAG",
        allow_hyphen_values = true,
        required_unless_present = "build"
    )]
    arguments: Vec<OsString>,
}

impl Explain {
    pub fn run(mut self) -> Result<()> {
        // clap treats every argument after the first source as the compiler's.
        let mut take_flag =
            |flag: &str| self.arguments.extract_if(.., |argument| argument == flag).count() > 0;
        self.format.json |= take_flag("--json");
        self.sites |= take_flag("--sites");
        let report = match &self.build {
            Some(shell_command) => explain_build(shell_command, self.sites)?,
            None => explain_sources(&self.arguments, self.sites)?,
        };
        self.format.print(&report, || &report)
    }
}
