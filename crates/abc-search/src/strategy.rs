//! The search strategies that users can select.

use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Strategy {
    /// Bayesian optimization: a surrogate model selects among variations of the best points.
    #[default]
    Guided,
    Random,
    /// A steady-state genetic algorithm with tournament selection.
    Genetic,
    /// Simulated annealing.
    Annealing,
}
