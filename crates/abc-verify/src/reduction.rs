//! Reduces the recipes of a failing build to a minimal set of actions that still fails.

use abc_plan::{Action, PlanEntry};
use anyhow::Result;

/// `fails` builds and tests a subset of the actions. It must return true for the whole of
/// `entries`, and false for the empty subset.
pub fn minimize_failing_entries(
    entries: &[PlanEntry],
    mut fails: impl FnMut(&[PlanEntry]) -> Result<bool>,
) -> Result<Vec<PlanEntry>> {
    let actions: Vec<(usize, Action)> = (entries.iter().enumerate())
        .flat_map(|(entry_index, entry)| {
            entry.recipe.iter().map(move |&action| (entry_index, action))
        })
        .collect();
    // `subset` holds sorted indices into `actions`.
    let create_entries = |subset: &[usize]| -> Vec<PlanEntry> {
        let create_entry = |indices: &[usize]| PlanEntry {
            recipe: indices.iter().map(|&index| actions[index].1).collect(),
            ..entries[actions[indices[0]].0].clone()
        };
        subset.chunk_by(|&a, &b| actions[a].0 == actions[b].0).map(create_entry).collect()
    };
    let subset =
        find_minimal_failing_subset(actions.len(), |subset| fails(&create_entries(subset)))?;
    Ok(create_entries(&subset))
}

/// Returns a minimal subset of `0..count` that fails. The last index of the shortest failing prefix
/// is required, so one binary search finds each required index, from the highest to the lowest.
fn find_minimal_failing_subset(
    count: usize,
    mut fails: impl FnMut(&[usize]) -> Result<bool>,
) -> Result<Vec<usize>> {
    let (mut required, mut failing_length) = (Vec::new(), count);
    while failing_length > 0 && (required.is_empty() || !fails(&required)?) {
        let mut passing_length = 0;
        while failing_length - passing_length > 1 {
            let middle = passing_length.midpoint(failing_length);
            let subset: Vec<usize> = (0..middle).chain(required.iter().copied()).collect();
            *(if fails(&subset)? { &mut failing_length } else { &mut passing_length }) = middle;
        }
        failing_length -= 1;
        required.insert(0, failing_length);
    }
    Ok(required)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn keeps_only_the_actions_of_two_functions_that_fail_together() {
        let create_entry = |name: &str, actions: &str| PlanEntry {
            name: name.to_owned(),
            file: None,
            structural_hash: None,
            recipe: actions.parse().unwrap(),
        };
        let entries = ["a", "b", "c"].map(|name| create_entry(name, "weights,clone,lsr=off"));
        let expected = [create_entry("a", "weights,lsr=off"), create_entry("c", "clone")];
        let fails = |subset: &[PlanEntry]| {
            let is_included = |required: &PlanEntry| {
                let entry = subset.iter().find(|entry| entry.name == required.name);
                entry.is_some_and(|entry| {
                    required.recipe.iter().all(|action| entry.recipe.contains(action))
                })
            };
            Ok(expected.iter().all(is_included))
        };
        assert_eq!(minimize_failing_entries(&entries, fails).unwrap(), expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn finds_exactly_the_indices_that_fail_together(expected in prop::collection::btree_set(0..1000_usize, 1..4)) {
            let mut build_count = 0;
            let actual = find_minimal_failing_subset(1000, |subset| {
                build_count += 1;
                assert!(subset.is_sorted());
                Ok(expected.iter().all(|index| subset.contains(index)))
            });
            prop_assert!(build_count <= 11 * expected.len());
            prop_assert_eq!(actual.unwrap(), Vec::from_iter(expected));
        }
    }
}
