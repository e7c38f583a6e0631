//! Selects the calls to capture.

use std::ops::RangeInclusive;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};

/// The first calls are all captured, until their snapshots total about this size.
const CONSECUTIVE_CAPTURE_BUDGET_BYTES: u64 = 256 << 20;
const MAX_CONSECUTIVE_CALL_COUNT: u64 = 200;
/// After the consecutive calls, the interval to the next captured call is `snapshot_bytes /
/// BYTES_PER_GROWTH_STEP` sixteenths of the number of calls so far.
const BYTES_PER_GROWTH_STEP: u64 = 4 << 20;

#[derive(Clone, Default)]
pub enum CallSelection {
    /// The first calls, and then geometrically spaced ones. Larger snapshots give fewer calls.
    #[default]
    Sample,
    /// Ranges of call numbers.
    Listed(Vec<RangeInclusive<u64>>),
}

impl CallSelection {
    /// Returns the number of the first call to capture after `call_number`, which is 0 at the start.
    pub(in crate::check) fn find_next_call(
        &self,
        call_number: u64,
        snapshot_bytes: u64,
    ) -> Option<u64> {
        match self {
            CallSelection::Sample => {
                let consecutive_count = (CONSECUTIVE_CAPTURE_BUDGET_BYTES / snapshot_bytes.max(1))
                    .clamp(2, MAX_CONSECUTIVE_CALL_COUNT);
                if call_number < consecutive_count {
                    return Some(call_number + 1);
                }
                // The interval is between 1/16 of the calls so far and 9 times their number.
                let sixteenths = (snapshot_bytes / BYTES_PER_GROWTH_STEP).clamp(1, 9 * 16);
                let interval = (call_number - 1).saturating_mul(sixteenths) / 16;
                call_number.checked_add(interval.max(1))
            }
            CallSelection::Listed(ranges) => ranges
                .iter()
                .filter(|range| *range.end() > call_number)
                .map(|range| (call_number + 1).max(*range.start()))
                .min(),
        }
    }
}

impl FromStr for CallSelection {
    type Err = Error;

    fn from_str(text: &str) -> Result<CallSelection> {
        Ok(CallSelection::Listed(match text {
            "all" => std::iter::once(1..=u64::MAX).collect(),
            _ => text.split(',').map(parse_range).collect::<Result<_>>()?,
        }))
    }
}

fn parse_range(text: &str) -> Result<RangeInclusive<u64>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let [first, last] = [first, last].map(|number| number.trim().parse::<u64>().ok());
    let (first, last) =
        first.zip(last).context("expected `all`, or call numbers and ranges such as 1-20,500")?;
    ensure!(
        0 < first && first <= last,
        "the range {text} must be ascending, and start at 1 or later"
    );
    Ok(first..=last)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_calls(selection: &CallSelection, snapshot_bytes: u64, count: usize) -> Vec<u64> {
        let find_next = |&number: &u64| selection.find_next_call(number, snapshot_bytes);
        std::iter::successors(Some(0), find_next).skip(1).take(count).collect()
    }

    #[test]
    fn sample_is_sparser_for_larger_snapshots() {
        assert_eq!(list_calls(&CallSelection::Sample, 1000, 202)[198..], [199, 200, 212, 225]);
        assert_eq!(list_calls(&CallSelection::Sample, 1 << 30, 5), [1, 2, 11, 101, 1001]);
    }

    #[test]
    fn listed_ranges_may_overlap_and_be_unordered() {
        assert_eq!(list_calls(&"9,2-4,3-5".parse().unwrap(), 0, 10), [2, 3, 4, 5, 9]);
        for invalid in ["0", "5-2", "1,", "first"] {
            assert!(invalid.parse::<CallSelection>().is_err(), "{invalid}");
        }
    }
}
