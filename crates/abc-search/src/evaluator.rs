//! The interface between a [`SearchDriver`](crate::SearchDriver) and the thing that it tunes.

use std::time::Duration;

use abc_support::Budget;
use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::grid::GridPoint;
use crate::measurement::FailureKind;

/// A point in one of the driver's search spaces.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GridCandidate {
    pub space_index: usize,
    pub point: GridPoint,
}

/// A candidate's failure. It is recorded, and the search continues.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrialError {
    pub kind: FailureKind,
    /// A diagnostic, such as the compiler's stderr. It may be empty.
    pub message: String,
}

impl From<FailureKind> for TrialError {
    fn from(kind: FailureKind) -> TrialError {
        TrialError { kind, message: String::new() }
    }
}

/// A candidate's cost, which is positive. Lower is better.
pub type TrialResult = Result<f64, TrialError>;

#[derive(Clone, Debug)]
pub struct GridTrial {
    pub candidate: GridCandidate,
    pub result: TrialResult,
    /// The time from the start of the budget until the result was recorded.
    pub elapsed: Duration,
}

/// The candidates to evaluate next, and the state of the search.
pub struct Batch<'a> {
    pub candidates: &'a [GridCandidate],
    /// The trials before this batch.
    pub trials: &'a [GridTrial],
    /// The lowest cost in `trials`.
    pub best_cost: Option<f64>,
    /// The evaluator may abort the batch with [`Cancelled`](abc_support::Cancelled) when this
    /// budget is exhausted. `None` if the batch must run to completion.
    pub deadline: Option<Budget>,
}

/// Builds, checks and times candidates.
pub trait Evaluator {
    /// The `target_key` and `point` of the candidate's [`JournalEntry`](crate::JournalEntry).
    fn encode_candidate(&self, candidate: &GridCandidate) -> Result<(String, String)>;

    /// The inverse of `encode_candidate`. `None` if the entry is outside the current spaces.
    fn decode_candidate(&self, target_key: &str, point: &str) -> Result<Option<GridCandidate>>;

    /// Pushes one result for each candidate, in order. The results that were pushed before an error
    /// are still recorded.
    fn evaluate_batch(&mut self, batch: &Batch, results: &mut Vec<TrialResult>) -> Result<()>;

    /// The number of leading points of `ranking` to re-time, which may be 0. `ranking` has the
    /// space's working points with their costs, cheapest first, and is never empty.
    fn count_top_candidates(&self, space_index: usize, ranking: &[(GridPoint, f64)]) -> usize;

    /// Measures `finalists` again, and returns one result for each. They are ordered by space, and
    /// then by rank.
    fn retime_top_candidates(&mut self, finalists: &[GridCandidate]) -> Result<Vec<TrialResult>>;
}
