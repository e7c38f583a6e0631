//! Runs, times and profiles commands, and compares the results.
//!
//! An [`ExecutionContext`] runs each [`CommandSpec`] through an [`Executor`]: locally, in a Slurm
//! job, or in a simulation. A [`PairedComparison`] times several candidates in interleaved rounds,
//! and [`passes_acceptance_test`] decides whether a speedup is real.

mod acceptance;
mod command_spec;
mod comparison;
mod context;
mod cores;
mod elf;
mod executor;
pub mod function_table;
#[path = "../../abc-sampler/src/layout.rs"]
mod layout;
mod local_executor;
mod mock_executor;
mod process_tree;
mod profile;
mod run_result;
mod sampler;
mod sampler_library;
pub mod sandbox;
pub mod slurm;
pub mod staleness;
mod statistics;

pub use acceptance::passes_acceptance_test;
pub use command_spec::CommandSpec;
pub use comparison::{PairedComparison, Rounds, run_round};
pub use context::ExecutionContext;
pub use cores::{Core, map_on_cores};
pub use elf::{
    CodeFingerprint, Symbol, read_code_fingerprints, read_code_size, read_function_addresses,
};
pub use executor::{Executor, RunOptions};
pub use local_executor::LocalExecutor;
pub use mock_executor::{MockExecutor, TimingNoise};
pub use profile::{Profile, SamplingClock};
pub use run_result::{RunResult, RunStatus};
pub use statistics::{Ratio, median};
