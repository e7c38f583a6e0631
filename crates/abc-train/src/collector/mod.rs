//! Builds and runs corpus programs to collect training data.

mod instrumented_run;
mod profiled_program;
mod recipe_selector;
mod trial_collector;
mod trial_design;
mod variant_builder;

pub use instrumented_run::collect_counts;
pub use trial_collector::{TrialBatch, TrialCollector};

/// The timeout of a compile, and of a workload whose run time is not known yet.
const COMMAND_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(600);
