//! The subcommands: one file each, which parses flags, calls a library and prints the result.

mod actions;
#[cfg(feature = "full")]
mod bisect;
#[cfg(feature = "full")]
mod campaign;
#[cfg(feature = "full")]
mod conv;
mod doctor;
mod eval;
#[cfg(feature = "full")]
mod evidence;
mod explain;
#[cfg(feature = "full")]
mod graph;
#[cfg(feature = "full")]
mod kernel;
#[cfg(feature = "full")]
mod man;
mod options;
#[cfg(feature = "full")]
mod port;
#[cfg(feature = "full")]
mod train;
#[cfg(feature = "full")]
mod train_predictor;
mod tune;

use std::ffi::OsString;

use abc_driver::{Compiler, compile_worker, run_as_wrapper};
use anyhow::{Result, ensure};
use clap::{Arg, CommandFactory, Parser, Subcommand};

/// The subcommands that exist only with the `full` feature.
const FULL_SUBCOMMANDS: [&str; 11] = [
    "bisect",
    "campaign",
    "train",
    "train-predictor",
    "evidence",
    "kernel",
    "conv",
    "graph",
    "port",
    "completions",
    "man",
];

const AFTER_HELP: &str = "\
Other ways to run the compiler:
  abc clang-22 ARGS         As a compiler launcher
  abc-cc, abc-cxx, abc-fc   For build systems that need the compiler to be a single path

Environment variables:
  ABC_PLAN=FILE         Apply this plan
  ABC_MODEL=FILE|off    Use this model instead of the built-in one, or no model
  ABC_DISABLE=NAME,...  Disable these actions
  ABC_TIMEOUT=SECONDS   Fall back to the baseline compiler after this much CPU time on one file (600)
  ABC_LOG=FILE          Log fallbacks to this file

Exit status:
  0    Success
  1    An error, or a failed check
  2    An invalid command line; from `abc port check`, any error other than a mismatch
  130  Interrupted by Ctrl-C
  As a compiler or as cargo, abc returns that program's exit status.

Example:
  CC=\"abc cc\" CXX=\"abc c++\" make";

#[derive(Parser)]
#[command(name = "abc", version, about, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Log each stage, subprocess and decision to stderr
    #[arg(long, global = true, display_order = 1000)]
    pub verbose: bool,
}

/// Defines every command and flag, for parsing, the help, the man pages and completions.
pub fn create_cli() -> clap::Command {
    let wrappers = [
        ("cc", "clang-22", "-O3 -c scale.c"),
        ("c++", "clang++-22", "-O3 -c shapes.cpp"),
        ("fc", "flang-22", "-O3 -c relax.f"),
        ("cargo", "cargo", "build --release"),
    ];
    Cli::command().subcommands(wrappers.map(|(name, program, example)| {
        let arguments = Arg::new("ARGS").num_args(0..).allow_hyphen_values(true);
        // These commands pass every argument on, so the global --verbose is not theirs.
        let verbose = Arg::new("verbose").long("verbose").help("Passed on").hide(true);
        clap::Command::new(name)
            .about(format!("Drop-in replacement for {program}"))
            .after_help(format!("Example:\n  abc {name} {example}"))
            .arg(arguments.help(format!("The arguments of {program}")))
            .arg(verbose.action(clap::ArgAction::SetTrue))
            .disable_help_flag(true)
            .display_order(0)
    }))
}

#[derive(Subcommand)]
pub enum Command {
    /// Search for the plan that makes a program fastest on a workload
    Tune(Box<tune::Tune>),
    /// Show each function's recipe, and why the model chose it
    Explain(explain::Explain),
    /// Benchmark programs built by abc against the baseline compiler's builds
    Eval(eval::Eval),
    /// List the actions that a recipe can contain
    Actions(actions::Actions),
    /// Check the installation, and report what is missing
    Doctor(doctor::Doctor),
    #[cfg(feature = "full")]
    #[command(flatten)]
    Full(FullCommand),
    #[command(name = compile_worker::SUBCOMMAND, hide = true)]
    CompileWorker,
    #[command(name = abc_measure::slurm::WORKER_SUBCOMMAND, hide = true)]
    SlurmWorker,
    /// `abc clang-22 ARGS`, as CMake's compiler launcher runs it.
    #[command(external_subcommand)]
    Launcher(Vec<OsString>),
}

impl Command {
    /// Returns the exit status.
    pub fn run(self) -> Result<u8> {
        match self {
            Command::Doctor(command) => return command.run(),
            Command::Launcher(arguments) => return run_as_launcher(&arguments),
            #[cfg(feature = "full")]
            Command::Full(command) => return command.run(),
            Command::Actions(command) => command.run(),
            Command::Eval(command) => command.run(),
            Command::Explain(command) => command.run(),
            Command::Tune(command) => command.run(),
            Command::CompileWorker => compile_worker::serve_requests(),
            Command::SlurmWorker => abc_measure::slurm::serve_requests(),
        }?;
        Ok(0)
    }
}

fn run_as_launcher(arguments: &[OsString]) -> Result<u8> {
    let name = &arguments[0];
    ensure!(
        !FULL_SUBCOMMANDS.iter().any(|subcommand| name == subcommand),
        "`abc {}` is not in this build, which was made with --no-default-features. \
         Run `cargo build --release` to build every command.",
        name.display()
    );
    run_as_wrapper(&Compiler::from_name(name)?, &arguments[1..])
}

#[cfg(feature = "full")]
#[derive(Subcommand)]
pub enum FullCommand {
    /// Find the function and the action that changed a program's output
    Bisect(bisect::Bisect),
    /// Differentially test abc against the baseline compiler, on generated programs
    Campaign(campaign::Campaign),
    /// Train a model on recorded trials, and optionally measure new ones
    Train(train::Train),
    /// Train the predictor of branch probabilities and function hotness on the corpus's profiles
    TrainPredictor(train_predictor::TrainPredictor),
    /// Run the ablation study: the model against fixed recipes, random recipes and reduced models
    Evidence(evidence::Evidence),
    /// Tune an OpenCL or CUDA kernel
    #[command(subcommand)]
    Kernel(kernel::Kernel),
    /// Convolve an image, on the CPU or with OpenCL or CUDA
    Conv(Box<conv::Conv>),
    /// Compile a frozen TensorFlow graph through MLIR to native code
    #[command(subcommand)]
    Graph(graph::Graph),
    /// Port Fortran routines to C and CUDA, and check each step
    #[command(subcommand)]
    Port(port::Port),
    /// Print a shell completion script
    Completions(man::Completions),
    /// Write the man pages
    Man(man::Man),
    #[command(name = abc_kernel::worker::SUBCOMMAND, hide = true)]
    KernelWorker,
}

#[cfg(feature = "full")]
impl FullCommand {
    fn run(self) -> Result<u8> {
        match self {
            FullCommand::Campaign(command) => return command.run(),
            FullCommand::Port(command) => return command.run(),
            FullCommand::Bisect(command) => command.run(),
            FullCommand::Completions(command) => command.run(create_cli()),
            FullCommand::Conv(command) => command.run(),
            FullCommand::Evidence(command) => command.run(),
            FullCommand::Graph(command) => command.run(),
            FullCommand::Kernel(command) => command.run(),
            FullCommand::Man(command) => command.run(create_cli()),
            FullCommand::Train(command) => command.run(),
            FullCommand::TrainPredictor(command) => command.run(),
            FullCommand::KernelWorker => abc_kernel::worker::serve(),
        }?;
        Ok(0)
    }
}

#[cfg(all(test, feature = "full"))]
mod tests {
    use super::*;

    #[test]
    fn full_subcommands_lists_every_optional_command() {
        let cli = FullCommand::augment_subcommands(clap::Command::new("abc"));
        let visible = cli.get_subcommands().filter(|command| !command.is_hide_set());
        assert_eq!(visible.map(clap::Command::get_name).collect::<Vec<_>>(), FULL_SUBCOMMANDS);
    }
}
