//! Applies the actions to a function.

pub mod action_options;
pub mod attributes;
mod branch_weights;
pub mod cloning;
mod inlining;
pub mod instrumentation;
pub mod loop_hints;
pub mod nest_budget;
mod polly;
pub mod rewriter;
pub mod site_rewriter;
