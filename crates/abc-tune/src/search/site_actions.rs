//! Selects the actions on single sites that a function's search tries.

use std::cmp::Reverse;

use abc_plan::{Action, ActionFamily, SiteReport};

/// A search has time for a few dozen variants, so it tries only an action's heaviest sites.
const MAX_TRANSFORM_SITE_COUNT: usize = 4;
const MAX_OTHER_SITE_COUNT: usize = 2;

/// Restricts each of `actions` to each of its heaviest sites. An action with one site is omitted,
/// since the function-wide action has the same effect.
pub fn list_site_actions(sites: &[SiteReport], actions: &[Action]) -> Vec<Action> {
    let mut sites: Vec<_> = sites.iter().collect();
    sites.sort_by_key(|site| Reverse(site.fraction));
    let restrict_action = |&action: &Action| {
        let matching = sites.iter().filter(move |site| site.matches.contains(&action));
        let site_count = match action.family() {
            _ if matching.clone().count() < 2 => 0,
            ActionFamily::Transform => MAX_TRANSFORM_SITE_COUNT,
            _ => MAX_OTHER_SITE_COUNT,
        };
        matching.take(site_count).map(move |site| action.with_site(Some(site.id)))
    };
    actions.iter().flat_map(restrict_action).collect()
}
