//! Searches for the best plan: first PGO and LTO, which apply to whole files, and then the recipe
//! of each hot function.
//!
//! A *variant* is a build with one proposed recipe for each of several functions. It is timed
//! against the *reference*: the build with the selected PGO and LTO, and no recipes.
//!
//! [`driver`] and [`scheduler`] hold the recipe search. They reach the compiler and the workloads
//! only through [`driver::VariantEvaluator`], which [`evaluator`] implements.

pub mod driver;
pub mod evaluator;
pub mod function_search;
pub mod pgo_lto;
mod pgo_lto_scope;
mod pgo_profile;
pub mod recipe_space;
pub mod scheduler;
mod site_actions;
mod variant_builder;
