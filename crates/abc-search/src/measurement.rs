//! The results of trials.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measurement {
    /// A hash of what the point produces, such as machine code. Points with equal fingerprints
    /// share their measurements.
    pub fingerprint: u64,
    /// Positive, in any unit.
    pub cost: f64,
    /// The standard error, as a fraction of the baseline's cost.
    pub std_error: f64,
}

/// Why a trial has no cost. The serialized names are stored in journals and printed by `--json`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FailureKind {
    #[serde(rename = "did-not-build")]
    #[strum(serialize = "did-not-build")]
    BuildFailed,
    #[serde(rename = "did-not-launch")]
    #[strum(serialize = "did-not-launch")]
    LaunchFailed,
    Crashed,
    #[serde(rename = "hung")]
    #[strum(serialize = "hung")]
    TimedOut,
    #[serde(rename = "differed")]
    #[strum(serialize = "differed")]
    WrongOutput,
}

pub type TrialOutcome = Result<Measurement, FailureKind>;

/// A Gaussian estimate of a change in cost, as a fraction of the baseline's: -0.1 is 10% cheaper.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CostEstimate {
    pub change: f64,
    pub std_error: f64,
}

impl CostEstimate {
    /// The inverse-variance weighted mean of two independent estimates.
    pub(crate) fn combine_with(self, other: CostEstimate) -> CostEstimate {
        let (precision, other_precision) = (self.std_error.powi(-2), other.std_error.powi(-2));
        let total_precision = precision + other_precision;
        CostEstimate {
            change: (self.change * precision + other.change * other_precision) / total_precision,
            std_error: total_precision.powf(-0.5),
        }
    }
}
