//! The result of a search, and its text, C header and HTML forms.

use std::collections::BTreeMap;

use abc_device::DeviceInfo;
use abc_measure::{Ratio, passes_acceptance_test};
use abc_report::{Curve, draw_curves, render_page};
use abc_search::{FailureKind, GridTrial};
use anyhow::Result;
use minijinja::value::Serde;
use serde::Serialize;

use crate::configuration::{Configuration, ParameterSpace};

const MAX_REPORTED_TRIALS: usize = 30;

/// The contents of `NAME.tuned.json`. Times are in seconds.
#[derive(Serialize)]
pub struct KernelSummary {
    pub version: u32,
    pub kernel: String,
    pub device: DeviceInfo,
    /// The best configuration. `threads`, `block` and `time` are its launch dimensions and run time.
    pub parameters: Configuration,
    pub threads: Vec<usize>,
    pub block: Option<Vec<usize>>,
    pub time: f64,
    pub baseline: Configuration,
    /// `None` if the baseline failed.
    pub baseline_time: Option<f64>,
    pub speed_up: Option<Ratio>,
    /// The number of configurations that meet the constraints. `None` if there are too many to enumerate.
    #[serde(rename = "configurations")]
    pub configuration_count: Option<usize>,
    #[serde(rename = "seconds")]
    pub elapsed_seconds: f64,
    #[serde(rename = "recalled")]
    pub resumed_trial_count: usize,
    pub trials: Vec<KernelTrial>,
}

#[derive(Serialize)]
pub struct KernelTrial {
    pub parameters: Configuration,
    /// The time since the start of the search at which the trial ended.
    #[serde(rename = "seconds")]
    pub end_seconds: f64,
    pub time: Option<f64>,
    pub failure: Option<FailureKind>,
    pub message: Option<String>,
}

impl KernelTrial {
    pub(crate) fn from_grid_trial(trial: &GridTrial, space: &ParameterSpace) -> KernelTrial {
        let error = trial.result.as_ref().err();
        KernelTrial {
            parameters: space.get_configuration(&trial.candidate.point),
            end_seconds: trial.elapsed.as_secs_f64(),
            time: trial.result.as_ref().ok().copied(),
            failure: error.map(|error| error.kind),
            message: error.map(|error| error.message.clone()),
        }
    }
}

impl KernelSummary {
    pub(crate) const FORMAT_VERSION: u32 = 1;
    /// Identifies a header that abc wrote, and may therefore overwrite.
    pub(crate) const HEADER_MARKER: &str = "// Written by abc kernel tune.\n";

    pub(crate) fn is_summary_json(bytes: &[u8]) -> bool {
        let has_keys = |json: serde_json::Value| {
            ["kernel", "baseline", "trials"].iter().all(|key| json.get(key).is_some())
        };
        serde_json::from_slice(bytes).is_ok_and(has_keys)
    }

    pub fn format_headline(&self) -> String {
        let comparison = match self.speed_up {
            Some(_) if self.parameters == self.baseline => {
                "the baseline is the fastest configuration".to_owned()
            }
            Some(ratio) if passes_acceptance_test(ratio, None) => {
                format!("speed-up {ratio} over the baseline")
            }
            Some(ratio) => format!("speed-up {ratio} over the baseline, which is not significant"),
            None => "the baseline configuration failed".to_owned(),
        };
        format!("{} takes {:.4} ms on {}: {comparison}", self.kernel, self.time * 1e3, self.device)
    }

    /// The numbers of evaluated, resumed and failed configurations.
    pub fn format_trial_counts(&self) -> String {
        let mut failures = BTreeMap::new();
        for failure in self.trials.iter().filter_map(|trial| trial.failure) {
            *failures.entry(failure).or_insert(0) += 1;
        }
        let failures: String =
            failures.iter().map(|(failure, count)| format!("; {failure}: {count}")).collect();
        let total = self.configuration_count.map_or(String::new(), |count| format!(" of {count}"));
        let resumed = if self.resumed_trial_count > 0 {
            format!(", {} of them resumed from the journal", self.resumed_trial_count)
        } else {
            String::new()
        };
        format!(
            "Evaluated {}{total} configurations in {:.0} s{resumed}{failures}.",
            self.trials.len(),
            self.elapsed_seconds
        )
    }

    pub(crate) fn render_c_header(&self) -> String {
        format!(
            "{}#pragma once\n\n{}",
            KernelSummary::HEADER_MARKER,
            self.parameters.to_c_defines()
        )
    }

    pub(crate) fn render_html_report(&self) -> Result<String> {
        let mut best_time = f64::INFINITY;
        let points = self.trials.iter().filter_map(|trial| {
            best_time = best_time.min(trial.time?);
            Some((trial.end_seconds, self.time / best_time))
        });
        let curve = Curve {
            title: "Best configuration so far".to_owned(),
            x_label: "seconds",
            y_label: "fraction of the final speed",
            points: points.collect(),
        };
        let (mut passed, failed): (Vec<_>, Vec<_>) =
            self.trials.iter().partition(|trial| trial.time.is_some());
        passed.sort_by(|a, b| a.time.partial_cmp(&b.time).expect("times are numbers"));
        let [passed, failed] = [passed, failed]
            .map(|trials| trials.into_iter().take(MAX_REPORTED_TRIALS).collect::<Vec<_>>());
        let data = minijinja::context! {
            headline => self.format_headline(),
            trial_counts => self.format_trial_counts(),
            curve => draw_curves(&[curve])?,
            best => Serde(&self.parameters),
            passed => Serde(passed),
            failed => Serde(failed),
        };
        render_page("abc kernel tune", include_str!("report.html"), data)
    }
}
