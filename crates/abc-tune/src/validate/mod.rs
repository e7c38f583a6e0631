//! Builds the best plan in full, and compares it with the baseline, the model and any existing plan.
//!
//! The search's estimates are biased towards the recipes that it selected, and the functions'
//! speedups need not add up. So only this comparison decides what is written and reported.

pub mod decision;
pub mod new_plan;
pub mod reference_builds;
pub mod stages;
