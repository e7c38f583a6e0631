//! `abc tune`: finds the plan that makes a user's program fastest, or smallest, on their workloads.
//!
//! [`tune`] runs these modules in order, and each depends only on those before it:
//!
//! 1. `record` runs the user's build once, records its commands, and calibrates the workloads.
//! 2. `replay` repeats the recorded compiles and links under other plans, and times the results.
//! 3. `search` selects PGO and LTO, and then searches for the best recipe of each hot function.
//! 4. `validate` compares the best plan with the baseline, plain `abc cc` and any existing plan.

mod budget;
mod config;
mod journal;
mod pipeline;
mod plan_file;
mod record;
mod replay;
mod search;
#[cfg(test)]
mod simulated_tuning_tests;
#[cfg(test)]
mod simulation;
mod summary;
mod validate;
mod work_directory;

pub use config::{Objective, PlanComponent, TuneConfig, Workload};
pub use pipeline::tune;
pub use summary::{FunctionResult, TuneSummary};
pub use validate::decision::Candidate;
