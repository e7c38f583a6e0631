//! Applies one of abc's own transformations to the sites that it matches.

use abc_plan::{Action, ActionFamily, Effect, Recipe, SiteId, SiteReport};

use crate::analysis::{Analyses, PassContext, Site};
use crate::idioms::{Transformation, get_transformation};
use crate::ir::Function;
use crate::legality::shields::GuardedBlocks;
use crate::legality::{float_exceptions, fp_exactness};

/// 1 while a site waits for the current action.
const PENDING_TAG: &str = "abc.pending";
/// Each rewrite recomputes the function's analyses, so this bounds an action's compile time.
const MAX_REWRITE_COUNT: usize = 64;
const CANONICALIZATION: &str = "loop-simplify,lcssa";

/// Records the IDs of the sites that `requested` names, or that one of its transformations matches.
/// It runs before the first action.
pub fn tag_sites(
    context: PassContext,
    function: Function,
    sites: &[SiteReport],
    requested: &Recipe,
) {
    let is_affected = |site: &&SiteReport| {
        requested.iter().any(|action| match action.site() {
            Some(id) => id == site.id,
            None => action.family() == ActionFamily::Transform && site.matches.contains(action),
        })
    };
    let affected_ids: Vec<SiteId> = sites.iter().filter(is_affected).map(|site| site.id).collect();
    if affected_ids.is_empty() {
        return;
    }
    let analyses = Analyses::new(context, function);
    for (site, id) in Site::list_with_ids(&analyses) {
        if affected_ids.contains(&id) {
            site.set_id(id);
        }
    }
}

/// Returns the ID, if it has one, of each site that `action` rewrote.
pub fn rewrite_sites(
    context: PassContext,
    function: Function,
    action: Action,
) -> Vec<Option<SiteId>> {
    let Effect::Transform(transform, parameter) = action.effect() else { return Vec::new() };
    let transformation = get_transformation(transform);
    let rewriter = SiteRewriter { context, function, transformation, parameter };
    // An earlier action's masks would hide the idioms.
    let had_masks = float_exceptions::remove_masks(context, function);
    let has_matches = rewriter.mark_matches(action);
    let max_rewrite_count = if has_matches { MAX_REWRITE_COUNT } else { 0 };
    let rewritten = (0..max_rewrite_count).map_while(|_| rewriter.rewrite_next_site()).collect();
    if has_matches {
        fp_exactness::lower_multiply_adds(function);
    }
    if has_matches || had_masks {
        float_exceptions::protect_conditional_operations(context, function);
    }
    if has_matches {
        context.disable_wrap_check_versioning(function);
        context.run_pipeline(function, transformation.cleanup);
    }
    rewritten
}

struct SiteRewriter {
    context: PassContext,
    function: Function,
    transformation: Transformation,
    parameter: u32,
}

impl SiteRewriter {
    /// Marks the most frequent sites that match as pending. Returns whether there are any.
    fn mark_matches(&self, action: Action) -> bool {
        let analyses = Analyses::new(self.context, self.function);
        let mut sites = Site::list_all(&analyses);
        for site in sites.iter().filter(|site| site.get_tag(PENDING_TAG) == Some(1)) {
            site.set_tag(PENDING_TAG, 0);
        }
        let guarded = GuardedBlocks::find_shielded(self.function);
        sites.retain(|&site| {
            action.site().is_none_or(|id| site.get_id() == Some(id))
                && self.transformation.match_site(&analyses, site, self.parameter).is_ok()
                && guarded.check_site(&analyses, site).is_none()
        });
        if sites.len() > MAX_REWRITE_COUNT {
            let get_frequency = |site: &Site| analyses.get_frequency(site.block());
            sites.sort_by(|left, right| get_frequency(right).total_cmp(&get_frequency(left)));
            sites.truncate(MAX_REWRITE_COUNT);
        }
        sites.iter().for_each(|site| site.set_tag(PENDING_TAG, 1));
        !sites.is_empty()
    }

    /// Rewrites the first pending site that still matches. Returns its ID, if there was one.
    fn rewrite_next_site(&self) -> Option<Option<SiteId>> {
        self.context.run_pipeline(self.function, CANONICALIZATION);
        let analyses = Analyses::new(self.context, self.function);
        let sites = Site::list_all(&analyses).into_iter();
        let rewrite = sites.filter(|site| site.get_tag(PENDING_TAG) == Some(1)).find_map(|site| {
            site.set_tag(PENDING_TAG, 0);
            let rewrite = self.transformation.match_site(&analyses, site, self.parameter).ok()?;
            Some((site.get_id(), rewrite))
        });
        let (id, rewrite) = rewrite?;
        rewrite();
        self.context.invalidate_analyses(self.function);
        self.function.remove_unreachable_blocks();
        Some(id)
    }
}
