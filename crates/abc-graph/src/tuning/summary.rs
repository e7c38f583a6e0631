//! The result of a tuning run. Its serialized form is the output of `abc graph tune --json`.

use abc_measure::Ratio;
use serde::Serialize;

use crate::Schedule;

#[derive(Serialize)]
pub struct GraphTuningSummary {
    /// The seconds for one run with the default schedules.
    #[serde(rename = "usual_time")]
    pub default_time: f64,
    /// The seconds for one run with the best schedules, even if they were not accepted.
    pub tuned_time: f64,
    #[serde(rename = "speed_up")]
    pub speedup: Ratio,
    /// The number of kernel classes.
    #[serde(rename = "kernels")]
    pub kernel_count: usize,
    #[serde(rename = "changed")]
    pub changed_kernel_count: usize,
    #[serde(rename = "trials")]
    pub trial_count: usize,
    /// The trials that were read from the journal.
    #[serde(rename = "recalled")]
    pub resumed_trial_count: usize,
    /// The trials in whose build an output was outside the tolerance.
    #[serde(rename = "rejected")]
    pub rejected_trial_count: usize,
    /// The hot kernel classes, slowest first.
    #[serde(rename = "tuned")]
    pub tuned_kernels: Vec<KernelResult>,
}

#[derive(Serialize)]
pub struct KernelResult {
    #[serde(rename = "kernel")]
    pub label: String,
    /// The total time of the class's kernels in the default build.
    pub seconds: f64,
    pub schedule: Schedule,
}
