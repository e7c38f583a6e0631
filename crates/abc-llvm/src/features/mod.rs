//! The feature extractors. None of them changes the IR or the compiler's cached analyses.

mod branch;
mod early;
mod hotness;
mod instruction_mix;
mod pass_statistics;
mod site_features;
mod static_features;

pub use branch::find_unweighted_branches;
pub use early::extract_early_features;
pub use hotness::extract_hotness_features;
pub use pass_statistics::PassStatistics;
pub use static_features::{ModuleFeatures, extract_static_features};
