//! The test that decides whether a candidate is better than its baseline.

use crate::statistics::Ratio;

/// The speedup that the selection rounds must demonstrate. It exceeds 1 because the best of several
/// candidates is biased upwards in the rounds that selected it.
const MIN_SELECTION_SPEEDUP: f64 = 1.005;

/// Whether a candidate is accepted. `validation` is its speedup in fresh rounds, which did not
/// influence its selection. It passes if the whole 95% confidence interval is above 1.
///
/// Fresh rounds can be too noisy to confirm a speedup of a few percent. So a caller whose selection
/// rounds are more precise can pass their speedup as `selection`. If that interval is above 1.005,
/// the point estimate of `validation` only has to be above 1.
pub fn passes_acceptance_test(validation: Ratio, selection: Option<Ratio>) -> bool {
    let has_clear_selection =
        selection.is_some_and(|speedup| speedup.is_above(MIN_SELECTION_SPEEDUP));
    validation.is_above(1.0) || (has_clear_selection && validation.estimate > 1.0)
}
