//! `abc completions` and `abc man`, which are generated from the command-line definition.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap_complete::Shell;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  abc completions bash")]
pub struct Completions {
    /// The shell to generate completions for
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut cli: clap::Command) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut cli, "abc", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  abc man --out ~/.local/share/man/man1")]
pub struct Man {
    /// The output directory, for abc.1 and one page per command
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
}

impl Man {
    pub fn run(self, cli: clap::Command) -> Result<()> {
        std::fs::create_dir_all(&self.out)
            .and_then(|()| clap_mangen::generate_to(cli, &self.out))
            .with_context(|| format!("cannot write man pages to --out {}", self.out.display()))
    }
}
