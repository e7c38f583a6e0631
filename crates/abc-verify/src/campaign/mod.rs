//! The differential testing campaign: builds many programs with the model and with random recipes,
//! and compares their output with the baseline compiler's.
//!
//! The `runner` takes a batch of `case`s. The `program_factory` turns each into a `test_program`,
//! a `differential_test` checks it, and the counts and findings are added to the `state` file.

mod artifacts;
mod cargo_build;
mod case;
mod coverage;
mod diagnosis;
mod differential_test;
mod program_factory;
mod random_recipes;
mod runner;
mod slowdown;
mod state;
mod test_program;

pub use runner::{CampaignConfig, run_campaign};
pub use state::{CampaignState, Finding, FindingEntry};
